//! Runs the parts of one batch on several devices at once.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use super::log::Recorder;
use crate::backend::{Answer, Call, Executable, Span, Start};
use crate::support::error::{Error, Result};

const REPORT_EVERY: Duration = Duration::from_millis(50);

pub(super) struct Share<'a> {
    pub executable: Arc<dyn Executable>,
    /// Not empty.
    pub samples: Range<usize>,
    /// Of these samples alone.
    pub start: Start<'a>,
}

#[derive(Default)]
pub(super) struct Done {
    pub answer: Answer,
    pub spans: Vec<Span>,
    pub seconds: f64,
}

/// Consecutive runs of samples in proportion to the speeds. Each sample left over by rounding goes where
/// it is finished soonest.
pub(super) fn apportion(batch: usize, speeds: &[f64]) -> Vec<Range<usize>> {
    let total: f64 = speeds.iter().sum();
    let floor = |speed: &f64| ((batch as f64 * speed / total) as usize).saturating_sub(1);
    let mut counts: Vec<usize> = speeds.iter().map(floor).collect();
    for _ in counts.iter().sum()..batch {
        let finish = |device: usize| (counts[device] + 1) as f64 / speeds[device];
        let soonest = (0..speeds.len()).min_by(|a, b| finish(*a).total_cmp(&finish(*b))).unwrap_or(0);
        counts[soonest] += 1;
    }
    let next = |start: &mut usize, count: usize| Some(std::mem::replace(start, *start + count)..*start);
    counts.into_iter().scan(0, next).collect()
}

/// Runs a call on one device, with `progress` in place of its monitor.
pub(super) fn run_one(
    executable: &dyn Executable,
    (start, call): (Start<'_>, Call<'_>),
    progress: &dyn Fn(f64) -> Result<()>,
    profiling: bool,
) -> Result<Done> {
    let (monitor, started) = (&Recorder::new(progress, profiling), Instant::now());
    let mut answer = executable.run(start, &Call { monitor, ..call })?;
    if call.reads.cotangent_states.is_some() {
        answer.phase_weights = executable.plan().global_phase.terms.to_vec();
    }
    Ok(Done { answer, spans: monitor.spans.take(), seconds: started.elapsed().as_secs_f64() })
}

/// What became of each share. The first error stops every device.
pub(super) fn run(shares: Vec<Share<'_>>, call: &Call<'_>, profiling: bool) -> Result<Vec<Done>> {
    let Call { batch, columns, reads, keeps, monitor } = *call;
    let run = |Share { executable, samples, start }, progress: &dyn Fn(f64) -> Result<()>| {
        let whole = Call { batch, columns, reads, keeps, monitor: &() };
        let own_columns = (samples.len() < batch).then(|| whole.columns_of(&samples));
        let own = whole.part(&samples, own_columns.as_deref().unwrap_or(columns));
        run_one(&*executable, (start, own), progress, profiling)
    };
    if shares.len() == 1 {
        return shares.into_iter().map(|share| run(share, &|done| monitor.progress(done))).collect();
    }
    let stopped = AtomicBool::new(false);
    let done: Vec<AtomicU64> = shares.iter().map(|_| AtomicU64::new(0)).collect();
    let (mut parts, mut failure) = (Vec::from_iter(shares.iter().map(|_| Done::default())), None);
    std::thread::scope(|scope| {
        let (sender, receiver) = mpsc::channel();
        let mut fail = |error| {
            failure.get_or_insert(error);
            stopped.store(true, Relaxed);
        };
        for (index, (share, done)) in shares.into_iter().zip(&done).enumerate() {
            let (sender, run, stopped, samples) = (sender.clone(), &run, &stopped, share.samples.len());
            let work = move || {
                let progress = |own: f64| {
                    done.store((own * samples as f64).to_bits(), Relaxed);
                    if stopped.load(Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
                };
                drop(sender.send((index, run(share, &progress))));
            };
            if let Err(error) = std::thread::Builder::new().spawn_scoped(scope, work) {
                fail(Error::Device(format!("no thread could be started to drive a device: {error}")));
            }
        }
        drop(sender);
        loop {
            match receiver.recv_timeout(REPORT_EVERY) {
                Ok((index, Ok(part))) => parts[index] = part,
                Ok((_, Err(error))) => fail(error),
                Err(mpsc::RecvTimeoutError::Disconnected) => break,
                Err(mpsc::RecvTimeoutError::Timeout) if stopped.load(Relaxed) => {}
                Err(mpsc::RecvTimeoutError::Timeout) => {
                    let samples: f64 = done.iter().map(|done| f64::from_bits(done.load(Relaxed))).sum();
                    monitor.progress(samples / batch as f64).unwrap_or_else(&mut fail);
                }
            }
        }
    });
    failure.map_or(Ok(parts), Err)
}
