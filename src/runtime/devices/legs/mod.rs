//! Answers a call to a job that has sum gates, with many calls to its legs on one device.
//!
//! The adjoint method goes back through the legs with two batches of states, as it goes through a plan's passes. So
//! its memory does not grow with their number, unless they have noise.

mod eigenbasis;
mod evolution;
mod matrix;
mod vectors;

use std::sync::Arc;

pub(super) use self::vectors::Combined;
use self::vectors::LegCalls;
use super::compiled::CompiledJob;
use super::engine::Engine;
use super::log::{Log, Used};
use crate::backend::{Answer, Call, Reads, Selection, Start};
use crate::compile::sums::{CutJob, GateRun, Leg, LegKind, SumGate};
use crate::ir::circuit::expr::Angle;
use crate::ir::circuit::gate::{NonUnitary, Operator};
use crate::ir::circuit::sum::SumOperator;
use crate::ir::gates::modest_angle;
use crate::ir::job::Job;
use crate::support::error::{Error, Result};
use crate::support::memory;

pub(super) struct CompiledLegs {
    legs: Vec<Leg>,
    pub jobs: Vec<Arc<CompiledJob>>,
}

impl CompiledLegs {
    pub fn new(job: &Job) -> Self {
        let CutJob { jobs, legs } = CutJob::new(job);
        Self { legs, jobs: jobs.into_iter().map(|job| Arc::new(CompiledJob::new(job))).collect() }
    }

    /// The job that takes most of the calls.
    pub fn busiest(&self) -> &Arc<CompiledJob> {
        let product = |leg: &Leg| if let LegKind::Sum(sum) = &leg.kind { Some(sum.product) } else { None };
        &self.jobs[self.legs.iter().find_map(product).unwrap_or(0)]
    }
}

impl Engine {
    pub(super) fn run_legs(
        &self,
        device: &Used,
        compiled: &CompiledLegs,
        (start, call): (Start<'_>, &Call<'_>),
        log: &mut Log,
    ) -> Result<Answer> {
        let [first, middle @ .., last] = &compiled.legs[..] else { return Err(unexpected()) };
        let (LegKind::Gates(opening), LegKind::Gates(closing)) = (&first.kind, &last.kind) else {
            return Err(unexpected());
        };
        let goes_back = call.reads.differentiates() && last.passes_back;
        let again = match start {
            Start::Upload(rows) => Some(Start::Upload(rows)),
            Start::Select(selection) => Some(Start::Select(selection)),
            _ => None,
        };
        let numbers = if call.reads.differentiates() { call.columns.len() } else { 0 };
        let gradients = memory::filled(call.batch, numbers, 0.0, "the gradients")?;
        let calls = LegCalls { engine: self, device, jobs: &compiled.jobs, call, log };
        let mut walk = LegWalk { calls, gradients, phase_weights: Vec::new() };

        let mut psi = Combined::kept(walk.run(opening.job, opening, start, Reads::default(), true)?)?;
        let mut checkpoints = Vec::new();
        for leg in middle {
            if goes_back
                && matches!(leg.kind, LegKind::Gates(GateRun { inverse: None, .. }))
                && leg.is_needed()
            {
                checkpoints.push(psi.clone());
            }
            psi = match &leg.kind {
                LegKind::Gates(run) => walk.forward(run.job, run, &psi)?,
                LegKind::Sum(sum) => walk.sum(sum, psi)?,
            };
        }
        let mut answer = walk.run(
            closing.job,
            closing,
            Start::Select(&psi.selection()),
            call.reads,
            call.keeps || goes_back,
        )?;
        if goes_back {
            let (mut lambda, sizes) = Combined::taken(&mut answer)?.levelled();
            for leg in middle.iter().rev().take_while(|leg| leg.is_needed()) {
                (psi, lambda) = match &leg.kind {
                    LegKind::Sum(sum) => walk.back_through_sum(sum, (psi, lambda), &sizes)?,
                    LegKind::Gates(run) => {
                        let earlier = match run.inverse {
                            Some(inverse) => walk.forward(inverse, run, &{ psi })?,
                            None => checkpoints.pop().ok_or_else(unexpected)?,
                        };
                        let seeds = lambda.times(&sizes);
                        let start = Start::Select(&earlier.selection());
                        let mut found = walk.backward(run, start, &seeds.selection(), leg.passes_back)?;
                        let lambda =
                            if leg.passes_back { Combined::taken(&mut found)?.over(&sizes) } else { seeds };
                        (earlier, lambda)
                    }
                };
            }
            if first.is_needed() {
                let (start, seeds) = (again.ok_or_else(unexpected)?, lambda.times(&sizes));
                let found = walk.backward(opening, start, &seeds.selection(), call.keeps)?;
                let Answer { initial_gradients, states, factors, gradient_norms, .. } = found;
                answer = Answer { initial_gradients, states, factors, gradient_norms, ..answer };
            }
        }
        Ok(Answer { column_gradients: walk.gradients, phase_weights: walk.phase_weights, ..answer })
    }
}

fn unexpected() -> Error {
    Error::Internal("a call does not fit the legs of its job".to_owned())
}

impl Leg {
    fn is_needed(&self) -> bool {
        self.is_trained || self.passes_back
    }
}

/// One call on its way through the legs.
struct LegWalk<'a> {
    calls: LegCalls<'a>,
    /// Of the whole job's columns, sample after sample.
    gradients: Vec<f64>,
    phase_weights: Vec<(u32, f32)>,
}

impl LegWalk<'_> {
    /// Calls a run's job or its inverse, and takes in any gradients of its columns.
    fn run(
        &mut self,
        job: usize,
        run: &GateRun,
        start: Start<'_>,
        reads: Reads<'_>,
        keeps: bool,
    ) -> Result<Answer> {
        let (whole, own) = (self.calls.call.columns, self.calls.jobs[job].job());
        // The caller has left all numbers as they are, since a weight is no angle. Neither is a factor.
        let mut is_factor = vec![false; run.columns.len()];
        let scales = own.gates.iter().filter(|gate| gate.operator == Operator::NonUnitary(NonUnitary::Scale));
        scales.filter_map(|gate| gate.angles[0].node()).for_each(|column| is_factor[column as usize] = true);
        let column = |(column, is_factor): (&u32, bool)| -> Vec<f64> {
            whole[*column as usize].iter().map(|it| if is_factor { *it } else { modest_angle(*it) }).collect()
        };
        let columns: Vec<Vec<f64>> = run.columns.iter().zip(is_factor).map(column).collect();
        let answer =
            self.calls.run(job, &Vec::from_iter(columns.iter().map(Vec::as_slice)), start, reads, keeps)?;
        if reads.differentiates() && !columns.is_empty() {
            for (own, all) in
                answer.column_gradients.chunks(columns.len()).zip(self.gradients.chunks_mut(whole.len()))
            {
                run.columns.iter().zip(own).for_each(|(column, gradient)| all[*column as usize] += gradient);
            }
            let weights = answer.phase_weights.iter();
            self.phase_weights
                .extend(weights.map(|&(column, weight)| (run.columns[column as usize], weight)));
        }
        Ok(answer)
    }

    fn forward(&mut self, job: usize, run: &GateRun, psi: &Combined) -> Result<Combined> {
        Combined::kept(self.run(job, run, Start::Select(&psi.selection()), Reads::default(), true)?)
    }

    fn backward(
        &mut self,
        run: &GateRun,
        start: Start<'_>,
        seeds: &Selection<'_>,
        keeps: bool,
    ) -> Result<Answer> {
        self.run(run.job, run, start, Reads { cotangent_states: Some(seeds), ..Reads::default() }, keeps)
    }

    fn sum(&mut self, sum: &SumGate, psi: Combined) -> Result<Combined> {
        match &sum.gate.operator {
            Operator::Sum(SumOperator::Evolution(strings)) => {
                evolution::forward(&mut self.calls, sum, strings, psi)
            }
            Operator::Sum(SumOperator::Matrix { conjugated }) => {
                matrix::forward(&mut self.calls, sum, *conjugated, &psi)
            }
            _ => Err(unexpected()),
        }
    }

    /// The true lambda of each row is its size times the one given.
    fn back_through_sum(
        &mut self,
        sum: &SumGate,
        states: (Combined, Combined),
        sizes: &[f64],
    ) -> Result<(Combined, Combined)> {
        let (gradients, width) = (&mut self.gradients, self.calls.call.columns.len());
        let add = &mut |row: usize, place: usize, gradient: f64| {
            if let Angle::Symbol(column) = sum.gate.angles[place] {
                gradients[row * width + column as usize] += sizes[row] * gradient;
            }
        };
        match &sum.gate.operator {
            Operator::Sum(SumOperator::Evolution(strings)) => {
                evolution::backward(&mut self.calls, sum, strings, states, add)
            }
            Operator::Sum(SumOperator::Matrix { conjugated }) => {
                matrix::backward(&mut self.calls, sum, *conjugated, states, add)
            }
            _ => Err(unexpected()),
        }
    }
}
