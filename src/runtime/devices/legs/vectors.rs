//! Linear algebra on batches of states that a device holds.

use std::rc::Rc;
use std::sync::Arc;

use super::unexpected;
use crate::backend::{Answer, Call, Reads, RowSource, Rows, Selection, Start, States, Summand};
use crate::compile::sums::SumGate;
use crate::ir::circuit::expr::Angle;
use crate::runtime::devices::{CompiledJob, Engine, Log, Used};
use crate::support::error::Result;
use crate::support::interrupt;
use crate::support::linalg::C64;

/// A sum of multiples of held states, row by row. The next call adds them up as it starts.
#[derive(Clone)]
pub(in crate::runtime::devices) struct Combined(Vec<Multiple>);

#[derive(Clone)]
struct Multiple {
    states: Rc<States>,
    /// One for each row.
    factors: Vec<C64>,
    /// Whether they fill the upper half of a state that has one more qubit.
    is_upper: bool,
}

impl Combined {
    pub fn kept(mut answer: Answer) -> Result<Self> {
        Self::taken(&mut answer)
    }

    /// What the call has kept, which the answer then lacks.
    pub fn taken(answer: &mut Answer) -> Result<Self> {
        let (states, factors) =
            (answer.states.take().ok_or_else(unexpected)?, std::mem::take(&mut answer.factors));
        answer.gradient_norms.clear();
        let is_whole = factors.len() == states.rows;
        is_whole
            .then(|| Self(vec![Multiple { states: Rc::new(states), factors, is_upper: false }]))
            .ok_or_else(unexpected)
    }

    pub fn scaled(&self, factor: impl Fn(usize) -> C64) -> Self {
        let mut scaled = self.clone();
        for multiple in &mut scaled.0 {
            multiple.factors.iter_mut().enumerate().for_each(|(row, own)| *own *= factor(row));
        }
        scaled
    }

    pub fn times(&self, sizes: &[f64]) -> Self {
        self.scaled(|row| sizes[row].into())
    }

    pub fn over(&self, sizes: &[f64]) -> Self {
        self.scaled(|row| sizes[row].recip().into())
    }

    /// Divides each row by a size, so that it stays within the range of `f32`.
    pub fn levelled(self) -> (Self, Vec<f64>) {
        let sizes: Vec<f64> =
            self.0[0].factors.iter().map(|it| it.l1_norm().max(f64::MIN_POSITIVE)).collect();
        (self.over(&sizes), sizes)
    }

    pub fn plus(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    pub fn selection(&self) -> Selection<'_> {
        let source =
            |multiple: &'_ Multiple| (0..multiple.states.qubits as u8).map(|qubit| (qubit, qubit)).collect();
        let sources = self.0.iter().map(|it| RowSource { states: Some(&*it.states), carried: source(it) });
        let of_row = |row: usize| {
            self.0.iter().enumerate().map(move |(source, Multiple { states, factors, is_upper })| Summand {
                source,
                row,
                from: 0,
                to: u64::from(*is_upper) << states.qubits,
                factor: factors[row],
            })
        };
        let summands = (0..self.0[0].states.rows).flat_map(of_row).collect();
        Selection { sources: sources.collect(), summands, summands_in_a_row: self.0.len() }
    }
}

/// What the calls for one of the caller's share.
pub(super) struct LegCalls<'a> {
    pub engine: &'a Engine,
    pub device: &'a Used,
    pub jobs: &'a [Arc<CompiledJob>],
    pub call: &'a Call<'a>,
    pub log: &'a mut Log,
}

impl LegCalls<'_> {
    pub fn run(
        &mut self,
        job: usize,
        columns: &[&[f64]],
        start: Start<'_>,
        reads: Reads<'_>,
        keeps: bool,
    ) -> Result<Answer> {
        interrupt::poll();
        self.engine.run_on(
            self.device,
            &self.jobs[job],
            (start, &Call { columns, reads, keeps, ..*self.call }),
            self.log,
        )
    }

    /// The samples that may differ in the gate: all of them, or the first alone.
    pub fn distinct(&self, sum: &SumGate) -> usize {
        let varies =
            |angle: &Angle| angle.node().is_some_and(|column| self.call.columns[column as usize].len() > 1);
        if sum.gate.angles.iter().any(varies) { self.call.batch } else { 1 }
    }

    pub fn number(&self, angle: Angle, sample: usize) -> f64 {
        match angle {
            Angle::Constant(number) => number,
            Angle::Symbol(column) => self.call.column(column, sample),
        }
    }

    /// The gate's strings and the identity, each times its weight, applied to the states.
    pub fn product(&mut self, sum: &SumGate, weights: &[f64], states: &Combined) -> Result<Combined> {
        let width = self.jobs[sum.product].job().readout.width();
        let reads = Reads { cotangent: Some(Rows { data: weights, width }), ..Reads::default() };
        let doubled =
            Combined::kept(self.run(sum.product, &[], Start::Select(&states.selection()), reads, true)?)?;
        Ok(doubled.scaled(|_| 0.5.into()))
    }

    /// Adds the sum up, so that its summands can be freed.
    pub fn settled(&mut self, sum: &SumGate, states: &Combined) -> Result<Combined> {
        Combined::kept(self.run(
            sum.product,
            &[],
            Start::Select(&states.selection()),
            Reads::default(),
            true,
        )?)
    }

    /// For each row, twice the imaginary part of <lambda|P|psi> for each of the gate's strings P. For a matrix, twice
    /// the real parts follow.
    pub fn crossed(&mut self, crossing: usize, psi: &Combined, lambda: &Combined) -> Result<Vec<f64>> {
        let upper = psi.0.iter().map(|multiple| Multiple { is_upper: true, ..multiple.clone() });
        let (both, reads) =
            (lambda.clone().plus(Combined(upper.collect())), Reads { readout: true, ..Reads::default() });
        Ok(self.run(crossing, &[], Start::Select(&both.selection()), reads, false)?.readout)
    }
}

/// Takes the gradient by the gate's angle at some place, for one row.
pub(super) type AngleSink<'a> = &'a mut dyn FnMut(usize, usize, f64);
