//! The jobs of one kind of request on a static circuit, and the calls that feed them. A part with noise runs on
//! its density matrix, which to a back end is a state vector too.

use std::sync::Arc;

use super::meter::Meter;
use super::request::RequestKey;
use super::saved::Waiting;
use crate::backend::{Answer, Call, Reads, Rows};
use crate::compile::density::DensityJob;
use crate::compile::reduce::{Part, Reduction, StaticCircuit, TooWide, reduce};
use crate::ir::circuit::expr::Angle;
use crate::ir::circuit::{Circuit, Instruction};
use crate::runtime::bind::{Adjoints, Bound};
use crate::runtime::density;
use crate::runtime::devices::{CompiledJob, Engine, Log, Ticket};
use crate::support::error::Result;
use crate::support::linalg::C64;
use crate::support::memory;

/// A larger density matrix takes terabytes, and only listing its readout would take long.
const LARGEST_MATRIX_QUBITS: usize = 18;

pub(super) struct StateVector {
    pub reduction: Reduction,
    /// One for each part.
    pub compiled: Vec<Arc<CompiledJob>>,
    /// For each part that has noise, what it is compiled from.
    pub densities: Vec<Option<DensityJob>>,
    /// For each expression node, whether its gradient is wanted.
    pub trainable: Vec<bool>,
    /// Every `prepare` of the circuit's body, also those that no part needs.
    pub prepares: Vec<usize>,
    pub waiting: Waiting,
}

impl StateVector {
    pub fn new(
        circuit: &Circuit,
        unrolled: &StaticCircuit<'_>,
        key: &RequestKey,
        engine: &Engine,
    ) -> Result<Self> {
        let trainable = key.trainable(circuit);
        let refusal = |TooWide { qubits, is_mixed }| match is_mixed {
            true => density::of_matrix(engine.too_wide(2 * qubits), qubits, key.gradients.is_some()),
            false => engine.too_wide(qubits),
        };
        let reduction =
            reduce(unrolled, &key.needs, &trainable, engine.options().optimize).map_err(refusal)?;
        let (mut compiled, mut densities) = (Vec::new(), Vec::new());
        for part in &reduction.parts {
            let too_wide = || refusal(TooWide { qubits: part.job.qubits, is_mixed: true });
            if part.is_mixed && part.job.qubits > LARGEST_MATRIX_QUBITS {
                return Err(too_wide());
            }
            let density = part.is_mixed.then(|| DensityJob::new(&part.job, part.sampled)).transpose()?;
            compiled
                .push(Arc::new(CompiledJob::new(density.as_ref().map_or(&part.job, |it| &it.job).clone())));
            densities.push(density);
        }
        let prepares =
            (0..circuit.body.len()).filter(|at| matches!(circuit.body[*at], Instruction::Prepare(_)));
        Ok(Self {
            reduction,
            compiled,
            densities,
            trainable,
            prepares: prepares.collect(),
            waiting: Waiting::default(),
        })
    }

    /// The relative time of one sample's forward run.
    pub fn total_work(&self) -> f64 {
        (0..self.compiled.len()).map(|part| self.work(part)).sum()
    }

    /// The index bits of its largest state.
    pub fn widest(&self) -> usize {
        self.compiled.iter().map(|compiled| compiled.job().qubits).max().unwrap_or(0)
    }

    /// The relative time of one sample's forward run of all copies of a part.
    pub fn work(&self, index: usize) -> f64 {
        let (copies, compiled) = (self.reduction.parts[index].copies.len(), &self.compiled[index]);
        copies as f64 * compiled.cost() * (compiled.job().qubits as f64).exp2()
    }
}

/// One row of a back end's batch: a copy of the part, for one sample.
#[derive(Clone, Copy)]
pub(super) struct JobRow {
    pub copy: usize,
    pub sample: usize,
    /// The row of the gradient that it serves. In a forward run, the sample.
    pub row: usize,
}

/// What the calls of one request share.
pub(super) struct StateVectorRun<'a> {
    pub engine: &'a Engine,
    pub method: &'a StateVector,
    pub bound: &'a Bound<'a>,
    pub meter: &'a Meter<'a>,
    pub log: &'a mut Log,
}

impl StateVectorRun<'_> {
    /// Runs one part from its start, and saves its states if `later_runs` backward runs are to follow each.
    pub fn call(
        &mut self,
        index: usize,
        picks: &[JobRow],
        reads: Reads<'_>,
        later_runs: f64,
    ) -> Result<(Answer, Option<Ticket>)> {
        let (engine, method) = (self.engine, self.method);
        let (initial, width) = self.initial(&method.reduction.parts[index], picks)?;
        let initial = Rows { data: &initial, width };
        self.with_call(index, picks, reads, |call, log| {
            let compiled = &method.compiled[index];
            let Some(job) = &method.densities[index] else {
                return engine.run(compiled, (initial, call), later_runs, log);
            };
            // Its gradients start from checkpoints, so saving its final states would gain nothing.
            let run = |initial: Rows<'_, C64>, call: &Call<'_>| {
                Ok(engine.run(compiled, (initial, call), 0.0, log)?.0)
            };
            match call.reads.is_empty() {
                true => Ok((Answer::default(), None)),
                false => Ok((density::call(job, (initial, call), run)?, None)),
            }
        })
    }

    /// Runs one part from the states that its forward call saved, or from its start if they are gone.
    pub fn resume(
        &mut self,
        index: usize,
        picks: &[JobRow],
        reads: Reads<'_>,
        ticket: Option<&Ticket>,
    ) -> Result<Answer> {
        let (engine, compiled, batch) = (self.engine, &self.method.compiled[index], self.bound.batch());
        if let Some(ticket) = ticket {
            let rows: Vec<usize> = picks.iter().map(|pick| pick.copy * batch + pick.sample).collect();
            let resume = |call: &Call<'_>, log: &mut Log| engine.resume(compiled, (ticket, &rows), call, log);
            if let Some(answer) = self.with_call(index, picks, reads, resume)? {
                return Ok(answer);
            }
        }
        Ok(self.call(index, picks, reads, 0.0)?.0)
    }

    /// `picks` is not empty, and holds each copy's rows together.
    pub fn with_call<T>(
        &mut self,
        index: usize,
        picks: &[JobRow],
        reads: Reads<'_>,
        run: impl FnOnce(&Call<'_>, &mut Log) -> Result<T>,
    ) -> Result<T> {
        let (part, compiled, bound) =
            (&self.method.reduction.parts[index], &self.method.compiled[index], self.bound);
        bound.check_finite(part.copies.iter().flat_map(|copy| copy.nodes.iter().copied()))?;
        // The strength of a channel is no angle.
        let modest = |number| if part.is_mixed { number } else { compiled.modest(number) };
        let shared = |column: usize| {
            let number = bound.shared(part.copies[0].nodes[column]).filter(|it| modest(**it) == **it)?;
            part.copies[1..]
                .iter()
                .all(|copy| bound.shared(copy.nodes[column]) == Some(number))
                .then_some(number)
        };
        let mut columns: Vec<&[f64]> = (0..part.job.columns.len())
            .map(|column| shared(column).map_or(&[][..], std::slice::from_ref))
            .collect();
        let varying = columns.iter().filter(|column| column.is_empty()).count();
        let mut gathered = memory::filled(varying, picks.len(), 0.0, "the angles of the batch")?;
        let unfilled = columns.iter_mut().enumerate().filter(|(_, column)| column.is_empty());
        for ((index, column), numbers) in unfilled.zip(gathered.chunks_mut(picks.len())) {
            for (number, pick) in numbers.iter_mut().zip(picks) {
                let node = Angle::Symbol(part.copies[pick.copy].nodes[index]);
                *number = modest(bound.number(node, pick.sample));
            }
            *column = numbers;
        }
        run(
            &Call { batch: picks.len(), columns: &columns, reads, keeps: false, monitor: self.meter },
            self.log,
        )
    }

    /// With the amplitudes in a row.
    pub fn initial(&self, part: &Part, picks: &[JobRow]) -> Result<(Vec<C64>, usize)> {
        if part.job.initial == 0 {
            return Ok((Vec::new(), 0));
        }
        let shared = part.copies.len() == 1 && !self.bound.prepares_vary(&part.copies[0].prepares);
        let picks = if shared { &picks[..1] } else { picks };
        memory::check(
            memory::state_bytes(picks.len() + 1, part.job.initial, size_of::<C64>()),
            "the prepared states",
        )?;
        let mut initial = Vec::with_capacity(picks.len() << part.job.initial);
        picks.iter().for_each(|pick| {
            self.bound.push_prepared(&part.copies[pick.copy].prepares, pick.sample, &mut initial)
        });
        Ok((initial, 1 << part.job.initial))
    }
}

/// Hands the gradients of a part's columns and initial amplitudes on to the expressions.
pub(super) fn gather_gradients(
    part: &Part,
    picks: &[JobRow],
    (columns, initial): (&[f64], &[C64]),
    adjoints: &mut Adjoints<'_, '_>,
) {
    let width = part.job.columns.len();
    let mut rest = columns;
    let mut totals = vec![0.0; width];
    for picks in picks.chunk_by(|a, b| a.copy == b.copy).take_while(|_| width > 0) {
        let (rows, later) = rest.split_at(picks.len() * width);
        rest = later;
        totals.fill(0.0);
        rows.chunks(width).for_each(|row| totals.iter_mut().zip(row).for_each(|(total, by)| *total += by));
        for (column, &node) in part.copies[picks[0].copy].nodes.iter().enumerate() {
            if adjoints.sums(node) {
                adjoints.add(Angle::Symbol(node), picks[0].row, totals[column]);
            } else if part.job.columns[column] {
                let rows = picks.iter().zip(rows.chunks(width));
                rows.for_each(|(pick, row)| adjoints.add(Angle::Symbol(node), pick.row, row[column]));
            }
        }
    }
    for (pick, gradient) in picks.iter().zip(initial.chunks(1 << part.job.initial)) {
        adjoints.add_prepared(&part.copies[pick.copy].prepares, pick.row, gradient);
    }
}
