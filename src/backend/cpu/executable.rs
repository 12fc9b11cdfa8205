//! A plan loaded for the CPU: checks memory, and shares a call's states among threads.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Instant;

use super::Cpu;
use super::arrangement::Prepared;
use super::buffer::{AlignedBuffer, SharedSlice, prefer_huge_pages};
use super::code::LaneLayout;
use super::real::Real;
use super::select::{AddressedSelection, CpuStorage};
use super::simd::SimdKernels;
use super::threads::{self, Progress, ThreadPool};
use super::undo::undo;
use super::worker::{Fill, Task, Worker};
use crate::backend::{Answer, Call, Executable, Selection, Span, Start, States, Step};
use crate::ir::job::{Condition, Invariant, Readout};
use crate::ir::plan::{AdjointSweep, Plan, SweepStep};
use crate::support::cost::BACKWARD_RUNS;
use crate::support::error::{Error, Result};
use crate::support::memory;

/// Less work than this is done before another thread would have woken.
const LEAST_SHARED_WORK: u64 = 12_000;
/// Threads work on states of their own only while each is at most this large.
const MOST_PRIVATE_BYTES: usize = 16 << 20;

pub(super) struct CpuExecutable<T> {
    cpu: Cpu,
    kernels: Arc<dyn SimdKernels<T>>,
    prepared: Prepared,
}

impl<T: Real> CpuExecutable<T> {
    pub fn new(cpu: Cpu, plan: Arc<Plan>, kernels: Arc<dyn SimdKernels<T>>) -> Self {
        let geometry = cpu.lane_layout(&plan.target);
        Self { cpu, kernels, prepared: Prepared::new(plan, geometry) }
    }

    /// How each state is filled, and the memory of all states if they lie in a handle.
    fn begin<'a>(
        &'a self,
        start: Start<'a>,
        call: &Call<'_>,
        len: usize,
    ) -> Result<(Fill<'a, T>, Option<AlignedBuffer<T>>)> {
        let (geometry, is_final) = (&self.prepared.geometry, start.is_final());
        let (fill, states) = match start {
            Start::Upload(rows) => (Fill::Upload(rows), None),
            Start::Select(selection) | Start::ResumeCopies(selection) => {
                (Fill::Select(self.address(selection, is_final)?), None)
            }
            Start::Project { states, condition: Condition::ALWAYS, factor: 1.0 } => {
                (Fill::Nothing, Some(states))
            }
            Start::Project { states, condition, factor } => (Fill::Project(condition, factor), Some(states)),
            Start::Resume(states) => (Fill::Nothing, Some(states)),
            Start::Undo(_) => {
                return Err(Error::Internal("states that are borrowed were to be used up".to_owned()));
            }
        };
        let numbers = match states.map(States::into_storage::<CpuStorage<T>>).transpose()? {
            Some(storage) if storage.geometry == *geometry => Some(storage.numbers),
            Some(_) => return Err(Error::Internal("states were to change their lanes in place".to_owned())),
            None => call.keeps_states().then(|| AlignedBuffer::new(len)).transpose()?,
        };
        Ok((fill, numbers))
    }

    /// A selection of states before the first pass or, if `is_final`, after the last.
    fn address<'a>(
        &'a self,
        selection: &'a Selection<'a>,
        is_final: bool,
    ) -> Result<AddressedSelection<'a, T>> {
        let Prepared { plan, geometry, .. } = &self.prepared;
        let positions =
            if is_final { (Some(&plan.layout[..]), plan.qubits) } else { (None, plan.passes[0].live_before) };
        AddressedSelection::new(selection, positions, (*geometry, &*self.kernels))
    }

    /// The work of one state's passes.
    fn work(&self, forward: bool, backward: bool) -> u64 {
        let AdjointSweep { forward: there, backward: back, .. } = &self.prepared.sweep;
        let work = |step: &SweepStep| match *step {
            SweepStep::Apply(pass) => self.prepared.work(pass),
            SweepStep::Undo(pass) => self.prepared.work(pass).saturating_mul(BACKWARD_RUNS as u64),
            SweepStep::Save { .. } | SweepStep::Restore { .. } => 0,
        };
        let steps = there.iter().filter(|_| forward).chain(back.iter().filter(|_| backward));
        steps.map(work).fold(0, u64::saturating_add)
    }
}

/// How many workers fit in memory at once. `in_place` says that the call's states are there already, and `gradient`
/// has the qubits of the gradient by the initial amplitudes.
pub(super) fn room(
    cpu: &Cpu,
    geometry: LaneLayout,
    (qubits, gradient, readout, checkpoints): (usize, Option<usize>, &Readout, usize),
    call: &Call<'_>,
    in_place: bool,
) -> Result<usize> {
    let (reads, threads) = (call.reads, cpu.threads());
    let bytes = |qubits: usize| (geometry.slot_bytes as u128) << qubits.saturating_sub(geometry.lane_qubits);
    let (state, adjoint) = (bytes(qubits), u128::from(reads.differentiates()) * (1 + checkpoints as u128));
    let each = state * (u128::from(!in_place && !call.keeps_states()) + adjoint);
    let kept = match gradient {
        Some(initial) if call.keeps_gradients(true) => bytes(initial),
        _ => state * u128::from(call.keeps_states() && !in_place),
    };
    let answer = reads.answer_bytes(qubits, readout.width(), cpu.options.precision.amplitude_bytes());
    let results = answer.saturating_mul(call.batch as u128);
    let shared = kept.saturating_mul(call.batch.div_ceil(geometry.samples()) as u128).saturating_add(results);
    if memory::is_small(shared.saturating_add(each * threads as u128)) {
        return Ok(threads);
    }
    let extra = match reads.differentiates() {
        true => " with its gradients",
        false if results > state / 8 => " with its results",
        false => "",
    };
    let (needed, available) = (shared.saturating_add(each), memory::available());
    memory::admit(needed, format_args!("a state of {qubits} qubits{extra}"), memory::CPU, available)?;
    Ok(((u128::from(available) - shared) / each.max(1)).min(threads as u128) as usize)
}

impl<T: Real> Executable for CpuExecutable<T> {
    fn plan(&self) -> &Arc<Plan> {
        &self.prepared.plan
    }

    fn run(&self, start: Start<'_>, call: &Call<'_>) -> Result<Answer> {
        let Call { batch, columns, reads, monitor, .. } = *call;
        let prepared @ Prepared { plan, geometry, .. } = &self.prepared;
        start.check(plan, call)?;
        let (is_final, in_place) =
            (start.is_final(), matches!(start, Start::Project { .. } | Start::Resume(_)));
        let timer = monitor.is_profiling().then_some(monitor);

        let (states, len) = (batch.div_ceil(geometry.samples()), geometry.state_len(plan.qubits));
        let work = self.work(!is_final, reads.differentiates()).saturating_mul(states as u64);
        let sweeps = (prepared.terms.groups.len() as u64) << (plan.qubits - geometry.lane_qubits);
        let shares_work = work.saturating_add(sweeps.saturating_mul(states as u64)) >= LEAST_SHARED_WORK;
        let helpers = (shares_work && self.cpu.threads() > 1)
            .then(|| threads::helpers(self.cpu.threads() - 1))
            .flatten();
        let (progress, reported) = (Progress::new(work), Cell::new(Instant::now()));
        let pool = ThreadPool {
            helpers: helpers.as_deref(),
            progress: &progress,
            monitor: Some((monitor, &reported)),
        };

        pool.rouse();
        if let Start::Undo(pair) = start {
            return undo((prepared, &*self.kernels), pair, call, (&pool, timer));
        }
        let workers = room(
            &self.cpu,
            *geometry,
            (
                plan.qubits,
                plan.initial_gradient.then_some(plan.initial),
                &plan.readout,
                prepared.sweep.checkpoints,
            ),
            call,
            in_place,
        )?;

        let (mut amplitudes, amplitude_count) =
            (Vec::new(), if reads.state { batch << plan.qubits } else { 0 });
        memory::reserve(&mut amplitudes, amplitude_count, "the state vectors")?;
        prefer_huge_pages(amplitudes.spare_capacity_mut());
        let (fill, mut numbers) = self.begin(start, call, states * len)?;
        let are_gradients = call.keeps_gradients(plan.initial_gradient);
        let mut gradients = are_gradients
            .then(|| AlignedBuffer::new(states * geometry.state_len(plan.initial)))
            .transpose()?;
        let task = Task {
            prepared,
            kernels: &*self.kernels,
            batch,
            columns,
            fill,
            is_final,
            reads,
            amplitudes: SharedSlice::new(amplitudes.spare_capacity_mut()),
            states: numbers.as_deref_mut().map(SharedSlice::new),
            seeds: reads.cotangent_states.map(|seeds| self.address(seeds, true)).transpose()?,
            gradients: gradients.as_deref_mut().map(SharedSlice::new),
            reports_phases: call.keeps_states() && plan.invariant == Invariant::None,
        };
        let tiles = 1 << (plan.qubits - plan.passes[0].tile.count_ones() as usize);
        let worker_bytes = (len * size_of::<T>()) << u32::from(reads.differentiates());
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
            if let Some(timer) = timer {
                timer.record(Span::until_now(Step::WholeSamples, start, 0));
            }
            Answer::join(parts)
        } else {
            // SAFETY: there is no other worker.
            unsafe { Worker::new(&task)?.run(0..states, &pool, timer)? }
        };
        // SAFETY: every sample has run, and has written all of its amplitudes.
        unsafe { amplitudes.set_len(amplitude_count) };
        answer.amplitudes = T::amplitudes(amplitudes);
        answer.states = numbers.filter(|_| call.keeps_states()).or(gradients).map(|numbers| States {
            plan: (!are_gradients).then(|| plan.clone()),
            qubits: if are_gradients { plan.initial } else { plan.qubits },
            rows: batch,
            gradient_norms: answer.gradient_norms.clone(),
            storage: Box::new(CpuStorage { numbers, geometry: *geometry }),
        });
        Ok(answer)
    }
}
