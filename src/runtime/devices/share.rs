//! Runs the parts of one batch on several devices at once.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use super::log::Recorder;
use crate::backend::{Amplitudes, Answer, Ask, Call, Executable, Monitor, Rows, Span};
use crate::support::error::{Error, Result};
use crate::support::linalg::C64;

const REPORT_EVERY: Duration = Duration::from_millis(50);

pub(super) struct Share {
    pub executable: Arc<dyn Executable>,
    /// Not empty.
    pub samples: Range<usize>,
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

/// The answer for the whole batch, and each share's spans. The first error stops every device.
pub(super) fn run(shares: &[Share], call: &Call<'_>, profiling: bool) -> Result<(Answer, Vec<Vec<Span>>)> {
    let data = Data { columns: call.columns, initial: call.initial, ask: call.ask };
    let stopped = AtomicBool::new(false);
    let done: Vec<AtomicU64> = shares.iter().map(|_| AtomicU64::new(0)).collect();
    let (mut parts, mut failure) = (vec![(Answer::default(), Vec::new()); shares.len()], None);
    std::thread::scope(|scope| {
        let (sender, receiver) = mpsc::channel();
        let mut fail = |error| {
            failure.get_or_insert(error);
            stopped.store(true, Relaxed);
        };
        for (index, (share, done)) in shares.iter().zip(&done).enumerate() {
            let (sender, data, stopped) = (sender.clone(), &data, &stopped);
            let work = move || {
                let progress = |own: f64| {
                    done.store((own * share.samples.len() as f64).to_bits(), Relaxed);
                    if stopped.load(Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
                };
                let recorder = Recorder::new(&progress, profiling);
                let outcome = data.run(share, &recorder).map(|answer| (answer, recorder.spans.take()));
                drop(sender.send((index, outcome)));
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
                    call.monitor.progress(samples / call.batch as f64).unwrap_or_else(&mut fail);
                }
            }
        }
    });
    if let Some(error) = failure {
        return Err(error);
    }
    let (answers, spans): (Vec<Answer>, _) = parts.into_iter().unzip();
    Ok((answers.into_iter().reduce(joined).unwrap_or_default(), spans))
}

/// The part of a call that can cross threads.
struct Data<'a> {
    columns: &'a [&'a [f64]],
    initial: Rows<'a, C64>,
    ask: Ask<'a>,
}

impl Data<'_> {
    fn run(&self, share: &Share, monitor: &dyn Monitor) -> Result<Answer> {
        let samples = &share.samples;
        let columns: Vec<&[f64]> =
            self.columns.iter().map(|data| cut(Rows { data, width: 1 }, samples).data).collect();
        let [cotangent, draws] = [self.ask.cotangent, self.ask.draws].map(|rows| Some(cut(rows?, samples)));
        let (initial, ask) = (cut(self.initial, samples), Ask { cotangent, draws, ..self.ask });
        share.executable.run(&Call { batch: samples.len(), columns: &columns, initial, ask, monitor })
    }
}

fn cut<'a, T>(rows: Rows<'a, T>, samples: &Range<usize>) -> Rows<'a, T> {
    match rows.is_shared() {
        true => rows,
        false => Rows { data: &rows.data[samples.start * rows.width..samples.end * rows.width], ..rows },
    }
}

fn joined(mut all: Answer, next: Answer) -> Answer {
    let Answer { readout, column_gradients, initial_gradients, draws, top, states } = next;
    all.readout.extend(readout);
    all.column_gradients.extend(column_gradients);
    all.initial_gradients.extend(initial_gradients);
    all.draws.extend(draws);
    all.top.extend(top);
    // Devices share one precision, so the variants differ only where no state was asked for.
    match (&mut all.states, states) {
        (Amplitudes::F32(all), Amplitudes::F32(next)) => all.extend(next),
        (Amplitudes::F64(all), Amplitudes::F64(next)) => all.extend(next),
        _ => {}
    }
    all
}
