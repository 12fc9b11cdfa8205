//! A job compiled for the CPU: checks memory, and shares a call's states among threads.

use std::cell::Cell;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use super::Cpu;
use super::arrangement::{Arrangement, Prepared};
use super::buffer::Shared;
use super::kept::{Kept, MOST_KEPT_BYTES};
use super::passes::BACKWARD_WORK;
use super::real::Real;
use super::simd::SimdKernels;
use super::threads::{self, Progress, ThreadPool};
use super::worker::{Task, Worker};
use crate::backend::{Answer, Call, Executable, Span, Step};
use crate::ir::job::Job;
use crate::ir::plan::Plan;
use crate::support::error::Result;
use crate::support::memory;

/// Less work than this is done before another thread would have woken.
const LEAST_SHARED_WORK: u64 = 12_000;
/// Threads work on states of their own only while each is at most this large.
const MOST_PRIVATE_BYTES: u128 = 16 << 20;
/// Asking the system for its free memory takes longer than a run that needs less than this.
const UNCHECKED_BYTES: u128 = 32 << 20;

pub(super) struct CpuExecutable<T> {
    cpu: Cpu,
    job: Arc<Job>,
    kernels: Arc<dyn SimdKernels<T>>,
    /// A batch has one of four arrangements, by what its lanes are and whether it has several states.
    prepared: [OnceLock<Arc<Prepared>>; 4],
    /// Only ever tried, never waited for: a forked child may inherit it locked.
    kept: Mutex<Option<Kept<T>>>,
}

impl<T: Real> CpuExecutable<T> {
    pub fn new(cpu: Cpu, job: Arc<Job>, kernels: Arc<dyn SimdKernels<T>>) -> Self {
        Self { cpu, job, kernels, prepared: Default::default(), kept: Mutex::new(None) }
    }

    fn arrangement(&self, batch: usize) -> Arrangement {
        let (lanes, optimize) = (self.kernels.lanes(), self.cpu.options.optimize);
        Arrangement::new(&self.job, batch, lanes, size_of::<T>(), self.cpu.caches, optimize)
    }

    fn prepared(&self, arrangement: Arrangement) -> Result<Arc<Prepared>> {
        let known =
            self.prepared.iter().filter_map(OnceLock::get).find(|known| known.arrangement == arrangement);
        if let Some(known) = known {
            return Ok(known.clone());
        }
        let prepared = Arc::new(Prepared::new(&self.job, arrangement)?);
        self.prepared.iter().any(|place| place.set(prepared.clone()).is_ok());
        Ok(prepared)
    }

    /// For gradients, the states that the forward call left. For a forward call, room to leave them.
    fn kept(&self, call: &Call<'_>, bytes: u128) -> Option<Kept<T>> {
        let mut kept = self.kept.try_lock().ok().filter(|_| self.job.wants_gradients())?;
        if call.ask.cotangent.is_some() {
            return kept.take_if(|kept| kept.serves(call));
        }
        *kept = None;
        let has_room = || match self.cpu.options.memory {
            None if bytes <= UNCHECKED_BYTES => true,
            limit => 4 * bytes <= limit.unwrap_or_else(memory::available).into(),
        };
        (bytes <= MOST_KEPT_BYTES && has_room()).then(|| Kept::new(call, bytes as usize / size_of::<T>()))?
    }

    /// How many workers fit in memory at once, and the bytes that each takes.
    fn room(&self, call: &Call<'_>, arrangement: Arrangement) -> Result<(usize, u128)> {
        let (qubits, geometry, ask) = (self.job.qubits, arrangement.geometry, call.ask);
        let state = (geometry.slot_bytes as u128) << (qubits - geometry.lane_qubits);
        let each = state << u32::from(ask.cotangent.is_some());
        let amplitudes = u128::from(ask.state) * ((2 * size_of::<T>() as u128) << qubits);
        let readout = u128::from(ask.readout) * 16 * self.job.readout.width() as u128;
        let results = (amplitudes + readout + 48 * (ask.top as u128).min(1 << qubits))
            .saturating_mul(call.batch as u128);
        let (needed, threads) = (each.saturating_add(results), self.cpu.threads());
        let available = match self.cpu.options.memory {
            Some(limit) => limit,
            None if needed <= UNCHECKED_BYTES && each * threads as u128 <= 2 * UNCHECKED_BYTES => u64::MAX,
            None => memory::available(),
        };
        if needed > available.min(isize::MAX as u64).into() {
            let extra = match (ask.cotangent.is_some(), results > 0) {
                (true, _) => " with its gradients",
                (false, true) if results > each / 8 => " with its results",
                _ => "",
            };
            return Err(memory::refusal(&format!("a state of {qubits} qubits{extra}"), needed, available));
        }
        Ok((((u128::from(available) - results) / each).min(threads as u128) as usize, each))
    }
}

impl<T: Real> Executable for CpuExecutable<T> {
    fn plan(&self, batch: usize) -> Result<Arc<Plan>> {
        Ok(self.prepared(self.arrangement(batch))?.plan.clone())
    }

    fn run(&self, call: &Call<'_>) -> Result<Answer> {
        let Call { batch, columns, initial, ask, monitor } = *call;
        let arrangement = self.arrangement(batch);
        let (workers, worker_bytes) = self.room(call, arrangement)?;
        let timer = monitor.is_profiling().then_some(monitor);
        let record = |step, start: Instant| {
            let seconds = start.elapsed().as_secs_f64();
            timer.inspect(|timer| timer.record(Span { step, start, seconds, bytes: 0, device_clock: false }));
        };
        let start = Instant::now();
        let prepared = &*self.prepared(arrangement)?;
        record(Step::Compile, start);

        let states = batch.div_ceil(arrangement.geometry.samples());
        let work = total_work(prepared, ask.cotangent.is_some()).saturating_mul(states as u64);
        let loops =
            (prepared.terms.groups.len() as u64) << (self.job.qubits - arrangement.geometry.lane_qubits);
        let shares_work = work.saturating_add(loops.saturating_mul(states as u64)) >= LEAST_SHARED_WORK;
        let helpers = (shares_work && self.cpu.threads() > 1)
            .then(|| threads::helpers(self.cpu.threads() - 1))
            .flatten();
        let (progress, reported) = (Progress::new(work), Cell::new(Instant::now()));
        let pool = ThreadPool {
            helpers: helpers.as_deref(),
            progress: &progress,
            monitor: Some((monitor, &reported)),
        };

        let mut amplitudes =
            memory::zeros(if ask.state { batch << self.job.qubits } else { 0 }, "the state vectors")?;
        let state_bytes = worker_bytes >> u32::from(ask.cotangent.is_some());
        let mut kept = self.kept(call, state_bytes * states as u128);
        let task = Task {
            kept: kept.as_mut().map(|kept| Shared::new(&mut kept.states)),
            prepared,
            kernels: &*self.kernels,
            batch,
            columns,
            initial,
            ask,
            states: Shared::new(&mut amplitudes),
        };
        let tiles = 1 << (self.job.qubits - prepared.plan.passes[0].tile.count_ones() as usize);
        let private = worker_bytes <= MOST_PRIVATE_BYTES && workers >= pool.size().min(states);
        let mut answer = if states > 1 && private && (states >= pool.size() || states >= tiles) {
            let (start, shares) = (Instant::now(), states.min(8 * pool.size()));
            let parts = pool.map(
                shares,
                || Worker::new(&task),
                |worker, share, pool| {
                    // SAFETY: the shares do not overlap.
                    unsafe { worker.run(share * states / shares..(share + 1) * states / shares, pool, None) }
                },
            )?;
            record(Step::WholeSamples, start);
            joined(parts)
        } else {
            // SAFETY: there is no other worker.
            unsafe { Worker::new(&task)?.run(0..states, &pool, timer)? }
        };
        answer.states = T::amplitudes(amplitudes);
        if ask.cotangent.is_none()
            && kept.is_some()
            && let Ok(mut place) = self.kept.try_lock()
        {
            *place = kept;
        }
        Ok(answer)
    }
}

fn total_work(prepared: &Prepared, backward: bool) -> u64 {
    let undone = prepared.plan.first_backward_pass.filter(|_| backward).unwrap_or(usize::MAX);
    let times = |pass| if pass >= undone { 1 + BACKWARD_WORK } else { 1 };
    (0..prepared.plan.passes.len())
        .fold(0, |work: u64, pass| work.saturating_add(prepared.work(pass).saturating_mul(times(pass))))
}

fn joined(parts: Vec<Answer>) -> Answer {
    fn all<V: Clone>(parts: &[Answer], field: impl Fn(&Answer) -> &[V]) -> Vec<V> {
        parts.iter().map(field).collect::<Vec<_>>().concat()
    }
    Answer {
        readout: all(&parts, |part| &part.readout),
        column_gradients: all(&parts, |part| &part.column_gradients),
        initial_gradients: all(&parts, |part| &part.initial_gradients),
        draws: all(&parts, |part| &part.draws),
        top: all(&parts, |part| &part.top),
        ..Answer::default()
    }
}
