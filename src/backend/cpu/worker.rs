//! Takes the samples of one state from their start to their results.

use std::ops::Range;
use std::time::Instant;

use num_complex::Complex;

use super::angles::Angles;
use super::arrangement::Prepared;
use super::buffer::{Buffer, Shared};
use super::passes::Passes;
use super::readout::Final;
use super::real::Real;
use super::simd::SimdKernels;
use super::threads::ThreadPool;
use crate::backend::{Answer, Ask, Monitor, Rows, Span, Step};
use crate::support::error::Result;
use crate::support::linalg::C64;

/// The part of a call that threads share.
pub(super) struct Task<'a, T> {
    pub prepared: &'a Prepared,
    pub kernels: &'a dyn SimdKernels<T>,
    pub batch: usize,
    pub columns: &'a [&'a [f64]],
    pub initial: Rows<'a, C64>,
    pub ask: Ask<'a>,
    /// Room for every sample's state vector, if they are asked for.
    pub states: Shared<'a, Complex<T>>,
    /// Every state of the batch: for a forward call to fill, or, with a cotangent, already final.
    pub kept: Option<Shared<'a, T>>,
}

pub(super) struct Worker<'a, T> {
    task: &'a Task<'a, T>,
    passes: Passes<'a, T>,
    /// The numbers in a state.
    len: usize,
    /// `None` if the states are kept.
    psi: Option<Buffer<T>>,
    lambda: Option<Buffer<T>>,
}

impl<'a, T: Real> Worker<'a, T> {
    pub fn new(task: &'a Task<'a, T>) -> Result<Self> {
        let geometry = task.prepared.arrangement.geometry;
        let len = (2 * geometry.lanes) << (task.prepared.plan.qubits - geometry.lane_qubits);
        let reuses = geometry.lane_qubits == 0 && task.batch > geometry.lanes;
        let passes = Passes::new(task.prepared, task.kernels, reuses);
        let lambda = task.ask.cotangent.map(|_| Buffer::new(len)).transpose()?;
        let psi = task.kept.is_none().then(|| Buffer::new(len)).transpose()?;
        Ok(Self { task, passes, len, psi, lambda })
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
        let (plan, geometry) = (&*task.prepared.plan, task.prepared.arrangement.geometry);
        let mut own = self.psi.take();
        for state in states {
            let psi = match task.kept {
                // SAFETY: this state belongs to this worker alone.
                Some(kept) => unsafe { kept.part(state, self.len) },
                None => own.as_deref_mut().unwrap_or_default(),
            };
            let first_sample = state * geometry.samples();
            let samples = first_sample..task.batch.min(first_sample + geometry.samples());
            let angles =
                Angles { plan, columns: task.columns, first_sample, per_lane: geometry.lane_qubits == 0 };
            if task.kept.is_none() || task.ask.cotangent.is_none() {
                self.start(first_sample, psi);
                self.passes.forward(&angles, psi, pool, timer)?;
            }

            let start = Instant::now();
            let last = Final::new(plan, geometry, task.kernels, psi, pool)?;
            if task.ask.readout {
                last.readout(&task.prepared.terms, samples.len(), pool, &mut answer.readout)?;
            }
            for (lane, sample) in samples.clone().enumerate() {
                if let Some(points) = task.ask.draws {
                    last.draw(lane, points.row(sample), &mut answer.draws);
                }
                if task.ask.top > 0 {
                    last.top(lane, task.ask.top, &mut answer.top);
                }
                if task.ask.state {
                    // SAFETY: this sample belongs to this worker alone.
                    let output = unsafe { task.states.part(sample, 1 << plan.qubits) };
                    last.amplitudes(lane, angles.global_phase(lane), pool, output)?;
                }
            }
            let adjoint = task.ask.cotangent.zip(self.lambda.as_mut());
            let factors = adjoint
                .map(|(weights, lambda)| last.observe(&task.prepared.terms, weights, samples, pool, lambda));
            if let Some(monitor) = timer {
                let (seconds, bytes) = (start.elapsed().as_secs_f64(), size_of_val(&*psi) as u64);
                monitor.record(Span { step: Step::Readout, start, seconds, bytes, device_clock: false });
            }
            if let Some(factors) = factors.transpose()? {
                self.differentiate(psi, &angles, &factors, pool, timer, &mut answer)?;
            }
        }
        self.psi = own;
        Ok(answer)
    }

    fn start(&self, first_sample: usize, psi: &mut [T]) {
        let Task { prepared, initial, batch, .. } = *self.task;
        let geometry = prepared.arrangement.geometry;
        let live = prepared.plan.passes[0].live_before.saturating_sub(geometry.lane_qubits);
        let psi = &mut psi[..(2 * geometry.lanes) << live];
        psi.fill(T::default());
        for lane in 0..geometry.samples() {
            let row = if prepared.plan.initial == 0 {
                &[C64::ONE]
            } else {
                initial.row((first_sample + lane).min(batch - 1))
            };
            for (index, amplitude) in row.iter().enumerate() {
                let at = geometry.offset(index, lane);
                (psi[at], psi[at + geometry.lanes]) = (T::narrow(amplitude.re), T::narrow(amplitude.im));
            }
        }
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
        let (plan, geometry) = (angles.plan, self.task.prepared.arrangement.geometry);
        let Some(lambda) = &mut self.lambda else { return Ok(()) };
        let mut columns = vec![0.0; plan.columns * geometry.lanes];
        self.passes.backward(angles, [psi, lambda], pool, timer, &mut columns)?;
        for (lane, factor) in factors.iter().enumerate() {
            let gradients =
                columns.chunks_exact(geometry.lanes).map(|lanes| factor * geometry.total(lanes, lane));
            answer.column_gradients.extend(gradients);
            if plan.initial_gradient {
                let lambda: &[T] = lambda;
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
