//! Takes the samples of one state from their start to their results.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::time::Instant;

use num_complex::Complex;

use super::angles::Angles;
use super::arrangement::Prepared;
use super::buffer::{AlignedBuffer, SharedSlice};
use super::code::MOST_LANES;
use super::passes::Passes;
use super::readout::Final;
use super::real::Real;
use super::select::{self, AddressedSelection};
use super::simd::SimdKernels;
use super::threads::ThreadPool;
use crate::backend::{Answer, Monitor, Reads, Rows, Span, Step};
use crate::ir::job::Condition;
use crate::ir::plan::SweepStep;
use crate::support::error::Result;
use crate::support::linalg::C64;

/// The part of a call that threads share.
pub(super) struct Task<'a, T> {
    pub prepared: &'a Prepared,
    pub kernels: &'a dyn SimdKernels<T>,
    pub batch: usize,
    pub columns: &'a [&'a [f64]],
    pub fill: Fill<'a, T>,
    /// Whether a state needs no passes once it is filled.
    pub is_final: bool,
    pub reads: Reads<'a>,
    /// Room for every sample's state vector, if they are asked for.
    pub amplitudes: SharedSlice<'a, MaybeUninit<Complex<T>>>,
    /// Every state of the batch, if they lie in a handle. Otherwise each worker reuses a state of its own.
    pub states: Option<SharedSlice<'a, T>>,
    /// The cotangent states.
    pub seeds: Option<AddressedSelection<'a, T>>,
    /// Room for every state's gradient by its initial amplitudes, if those are kept.
    pub gradients: Option<SharedSlice<'a, T>>,
    /// Whether the answer has the global phases as its factors.
    pub reports_phases: bool,
}

/// How a state gets its first amplitudes.
pub(super) enum Fill<'a, T> {
    Upload(Rows<'a, C64>),
    Select(AddressedSelection<'a, T>),
    Project(Condition, f64),
    Nothing,
}

pub(super) struct Worker<'a, T> {
    task: &'a Task<'a, T>,
    passes: Passes<'a, T>,
    /// The numbers in a state.
    len: usize,
    /// `None` if the states lie in a handle.
    psi: Option<AlignedBuffer<T>>,
    lambda: Option<AlignedBuffer<T>>,
    /// One after the other.
    checkpoints: Option<AlignedBuffer<T>>,
}

impl<'a, T: Real> Worker<'a, T> {
    pub fn new(task: &'a Task<'a, T>) -> Result<Self> {
        let geometry = task.prepared.geometry;
        let len = geometry.state_len(task.prepared.plan.qubits);
        let reuses = geometry.lane_qubits == 0 && task.batch > geometry.lanes;
        let passes = Passes::new(task.prepared, task.kernels, reuses);
        let lambda = task.reads.differentiates().then(|| AlignedBuffer::new(len)).transpose()?;
        let psi = task.states.is_none().then(|| AlignedBuffer::new(len)).transpose()?;
        let count = if lambda.is_some() { task.prepared.sweep.checkpoints } else { 0 };
        let checkpoints = (count > 0).then(|| AlignedBuffer::new(count * len)).transpose()?;
        Ok(Self { task, passes, len, psi, lambda, checkpoints })
    }

    /// The results of these states of the batch, all but the state vectors.
    ///
    /// # Safety
    /// No other thread may run the same states.
    pub unsafe fn run(
        &mut self,
        states: Range<usize>,
        pool: &ThreadPool<'_>,
        timer: Option<&dyn Monitor>,
    ) -> Result<Answer> {
        let (task, mut answer) = (self.task, Answer::default());
        let (plan, geometry) = (&*task.prepared.plan, task.prepared.geometry);
        let mut own = self.psi.take();
        let rows = states.len() * geometry.samples();
        answer.norms.reserve(rows.min(task.batch));
        for state in states {
            pool.advance(0)?;
            let psi = match task.states {
                // SAFETY: this state belongs to this worker alone.
                Some(all) => unsafe { all.part(state, self.len) },
                None => own.as_deref_mut().unwrap_or_default(),
            };
            let first_sample = state * geometry.samples();
            let samples = first_sample..task.batch.min(first_sample + geometry.samples());
            let angles =
                Angles { plan, columns: task.columns, first_sample, per_lane: geometry.lane_qubits == 0 };
            self.fill(first_sample, psi, pool)?;
            if !task.is_final {
                self.sweep(&task.prepared.sweep.forward, &angles, psi, (pool, timer), &mut [])?;
            }

            let clock = timer.map(|timer| (timer, Instant::now()));
            let last = match task.reads.omits_norms {
                true => Final::unweighed(plan, geometry, task.kernels, psi),
                false => Final::new(plan, geometry, task.kernels, psi, pool)?,
            };
            answer.norms.extend(&last.norms[..samples.len()]);
            if task.reads.readout {
                last.readout(&task.prepared.terms, (samples.len(), &angles), pool, &mut answer.readout)?;
            }
            for (lane, sample) in samples.clone().enumerate() {
                if let Some(points) = task.reads.draws {
                    last.draw(lane, points.row(sample), &mut answer.draws);
                }
                if task.reads.top > 0 {
                    last.top(lane, task.reads.top, &mut answer.top);
                }
                if task.reads.state {
                    // SAFETY: this sample belongs to this worker alone.
                    let output = unsafe { task.amplitudes.part(sample, 1 << plan.qubits) };
                    last.amplitudes(lane, angles.global_phase(lane), pool, output)?;
                }
            }
            if task.reports_phases {
                answer.factors.extend(angles.phases(samples.len()));
            }
            let factors = self.lambda.as_mut().map(|lambda| match &task.seeds {
                Some(seeds) => last.seed(seeds, (samples.clone(), &angles), pool, lambda),
                None => {
                    let weights = task.reads.cotangent.unwrap_or(Rows::NONE);
                    last.observe(
                        &task.prepared.terms,
                        (weights, false),
                        (samples.clone(), &angles),
                        pool,
                        lambda,
                    )
                }
            });
            if let Some((monitor, start)) = clock {
                monitor.record(Span::until_now(Step::Readout, start, size_of_val(&*psi) as u64));
            }
            if let Some(factors) = factors.transpose()? {
                self.differentiate(psi, &angles, &factors, pool, timer, &mut answer)?;
            }
            if let Some((all, lambda)) = task.gradients.zip(self.lambda.as_deref()) {
                let (gradient, mut norms) = (&lambda[..geometry.state_len(plan.initial)], [0.0; MOST_LANES]);
                // SAFETY: this state belongs to this worker alone.
                unsafe { all.part(state, gradient.len()) }.copy_from_slice(gradient);
                task.kernels.weigh(gradient, &mut norms);
                answer.gradient_norms.extend((0..samples.len()).map(|lane| geometry.total(&norms, lane)));
            }
        }
        self.psi = own;
        Ok(answer)
    }

    fn fill(&self, first_sample: usize, psi: &mut [T], pool: &ThreadPool<'_>) -> Result<()> {
        let Task { prepared: Prepared { plan, geometry, .. }, fill, batch, is_final, .. } = self.task;
        let live = geometry.state_len(if *is_final { plan.qubits } else { plan.passes[0].live_before });
        let samples = first_sample..(first_sample + geometry.samples()).min(*batch);
        let lanes = samples.clone().enumerate();
        match fill {
            Fill::Upload(rows) => {
                psi[..live].fill(T::default());
                for (lane, sample) in lanes {
                    let row = if plan.initial == 0 { &[C64::ONE] } else { rows.row(sample) };
                    for (index, amplitude) in row.iter().enumerate() {
                        let at = geometry.offset(index, lane);
                        (psi[at], psi[at + geometry.lanes]) =
                            (T::narrow(amplitude.re), T::narrow(amplitude.im));
                    }
                }
            }
            Fill::Select(selection) => selection.write(samples, None, &mut psi[..live], pool)?,
            Fill::Project(condition, factor) => select::project(psi, *geometry, (*condition, *factor), pool)?,
            Fill::Nothing => {}
        }
        Ok(())
    }

    /// `columns` has the lanes of each column's gradient.
    fn sweep(
        &mut self,
        steps: &[SweepStep],
        angles: &Angles<'_>,
        psi: &mut [T],
        watchers: (&ThreadPool<'_>, Option<&dyn Monitor>),
        columns: &mut [f64],
    ) -> Result<()> {
        let (geometry, saved) =
            (self.task.prepared.geometry, self.checkpoints.as_deref_mut().unwrap_or_default());
        for step in steps {
            match (*step, self.lambda.as_deref_mut()) {
                (SweepStep::Apply(pass), _) => self.passes.forward(pass, angles, psi, watchers)?,
                (_, None) => {}
                (SweepStep::Undo(pass), Some(lambda)) => {
                    self.passes.backward(pass, angles, [psi, lambda], watchers, columns)?;
                }
                (SweepStep::Save { checkpoint, live }, _) => {
                    let len = geometry.state_len(live);
                    saved[checkpoint * self.len..][..len].copy_from_slice(&psi[..len]);
                }
                (SweepStep::Restore { checkpoint, live, for_probes }, _) => {
                    let psi = &mut psi[..geometry.state_len(live)];
                    psi.copy_from_slice(&saved[checkpoint * self.len..][..psi.len()]);
                    for slot in psi.chunks_exact_mut(2 * geometry.lanes).filter(|_| for_probes) {
                        let (real, imaginary) = slot.split_at_mut(geometry.lanes);
                        real.iter_mut().zip(imaginary).for_each(|(re, im)| (*re, *im) = (*im, -*re));
                    }
                }
            }
        }
        Ok(())
    }

    /// `factors` has what each sample's gradients must be multiplied by.
    fn differentiate(
        &mut self,
        psi: &mut [T],
        angles: &Angles<'_>,
        factors: &[f64],
        pool: &ThreadPool<'_>,
        timer: Option<&dyn Monitor>,
        answer: &mut Answer,
    ) -> Result<()> {
        let (plan, geometry) = (angles.plan, self.task.prepared.geometry);
        let mut columns = vec![0.0; plan.columns * geometry.lanes];
        self.sweep(&self.task.prepared.sweep.backward, angles, psi, (pool, timer), &mut columns)?;
        let Some(lambda) = self.lambda.as_deref() else { return Ok(()) };
        for (lane, factor) in factors.iter().enumerate() {
            let gradients =
                columns.chunks_exact(geometry.lanes).map(|lanes| factor * geometry.total(lanes, lane));
            answer.column_gradients.extend(gradients);
            if self.task.gradients.is_some() {
                answer.factors.push((2.0 * factor).into());
            } else if plan.initial_gradient {
                let gradient = |at: usize| {
                    C64::new(lambda[at].into(), lambda[at + geometry.lanes].into()) * 2.0 * factor
                };
                answer
                    .initial_gradients
                    .extend((0..1 << plan.initial).map(|index| gradient(geometry.offset(index, lane))));
            }
        }
        Ok(())
    }
}
