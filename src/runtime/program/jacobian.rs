//! The Jacobian of a static circuit. It puts the outputs on the batch axis, where each starts from a copy of its
//! sample's final state. After a split most outputs do not depend on most parts, so the work follows the pairs
//! that do.

use std::ops::Range;

use super::backward::CHUNK_NUMBERS;
use super::statevector::{JobRow, StateVectorRun, gather_gradients};
use crate::backend::{Answer, Reads, Rows};
use crate::compile::reduce::{Part, Reduction};
use crate::runtime::bind::{Adjoints, GradientSink};
use crate::runtime::devices::Ticket;
use crate::support::cost::BACKWARD_RUNS;
use crate::support::error::Result;
use crate::support::interrupt;

/// The copy of a part that fills some slots.
struct Owner {
    slots: Range<usize>,
    part: usize,
    copy: usize,
}

/// A backward run of one copy for one row.
struct RowRun {
    pick: JobRow,
    cotangent: Vec<f64>,
}

impl StateVectorRun<'_> {
    /// `slots` are those of a forward run, and `tickets` has the saved states of each part, or is empty.
    pub fn jacobian(
        &mut self,
        sink: &mut GradientSink<'_>,
        slots: &[f64],
        tickets: &[Option<Ticket>],
    ) -> Result<()> {
        let (method, mut rows) = (self.method, 0..sink.rows());
        let (parts, owners) = (&method.reduction.parts, owners(&method.reduction));
        let mut adjoints = Adjoints::new(sink, &method.trainable, 0..1);
        while !rows.is_empty() {
            let first = rows.start;
            let runs = next_runs(&method.reduction, &owners, (adjoints.sink, slots), &mut rows);
            let (mut answers, mut order) = (Vec::new(), Vec::new());
            for (index, runs) in runs.into_iter().enumerate() {
                self.meter.begin(BACKWARD_RUNS * method.work(index) * (rows.start - first) as f64)?;
                let (picks, answer) =
                    self.run_all(index, runs, tickets.get(index).and_then(Option::as_ref))?;
                order.extend(picks.into_iter().enumerate().map(|(at, pick)| (pick, index, at)));
                answers.push(answer);
            }
            order.sort_by_key(|(pick, ..)| pick.row);
            for row in order.chunk_by(|a, b| a.0.row == b.0.row) {
                adjoints.rows = row[0].0.row..row[0].0.row + 1;
                for &(pick, index, at) in row {
                    let (part, answer) = (&parts[index], &answers[index]);
                    let columns = nth_row(&answer.column_gradients, at, part.job.columns.len());
                    let initial = nth_row(&answer.initial_gradients, at, 1 << part.job.initial);
                    gather_gradients(part, &[pick], (columns, initial), &mut adjoints);
                }
                adjoints.flush();
            }
        }
        Ok(())
    }

    fn run_all(
        &mut self,
        index: usize,
        mut runs: Vec<RowRun>,
        ticket: Option<&Ticket>,
    ) -> Result<(Vec<JobRow>, Answer)> {
        let Some(width) = runs.first().map(|run| run.cotangent.len()) else {
            return Ok((Vec::new(), Answer::default()));
        };
        runs.sort_by_key(|run| run.pick.copy);
        let picks: Vec<_> = runs.iter().map(|run| run.pick).collect();
        let data: Vec<_> = runs.into_iter().flat_map(|run| run.cotangent).collect();
        let reads = Reads { cotangent: Some(Rows { data: &data, width }), ..Reads::default() };
        let answer = self.resume(index, &picks, reads, ticket)?;
        Ok((picks, answer))
    }
}

/// Those with gradients, in the order of their slots.
fn owners(reduction: &Reduction) -> Vec<Owner> {
    let mut owners = Vec::new();
    for (part, own) in reduction.parts.iter().enumerate().filter(|(_, part)| part.job.wants_gradients()) {
        let copies = own.copies.iter().enumerate();
        owners.extend(copies.map(|(copy, own)| Owner { slots: own.slots.clone(), part, copy }));
    }
    owners.sort_by_key(|owner| (owner.slots.start, owner.slots.end));
    owners
}

/// Takes as many of `rows` as the host should hold together, and lists the runs of each part for them.
fn next_runs(
    reduction: &Reduction,
    owners: &[Owner],
    (sink, slots): (&GradientSink<'_>, &[f64]),
    rows: &mut Range<usize>,
) -> Vec<Vec<RowRun>> {
    let held = |part: &Part| 2 * (part.job.columns.len() + part.initial_numbers() + part.job.readout.width());
    let combination = &reduction.combination;
    let mut runs: Vec<Vec<RowRun>> = reduction.parts.iter().map(|_| Vec::new()).collect();
    let mut numbers = 0;
    while numbers < CHUNK_NUMBERS
        && let Some(row) = rows.next()
    {
        interrupt::poll_at(row);
        let (sample, output) = (sink.sample(row), row % combination.width);
        let slots = slots.get(sample * combination.slots..).unwrap_or(&[]);
        combination.for_each_slope(slots, output, |slot, slope| {
            let owner = owners.get(owners.partition_point(|owner| owner.slots.end <= slot));
            let Some(owner) = owner.filter(|owner| slope != 0.0 && owner.slots.contains(&slot)) else {
                return;
            };
            let runs = &mut runs[owner.part];
            if runs.last().is_none_or(|run| (run.pick.copy, run.pick.row) != (owner.copy, row)) {
                numbers += held(&reduction.parts[owner.part]) + size_of::<RowRun>();
                let pick = JobRow { copy: owner.copy, sample, row };
                runs.push(RowRun { pick, cotangent: vec![0.0; owner.slots.len()] });
            }
            if let Some(run) = runs.last_mut() {
                run.cotangent[slot - owner.slots.start] = slope;
            }
        });
    }
    runs
}

/// Empty where the answer has no such gradients.
fn nth_row<T>(numbers: &[T], at: usize, width: usize) -> &[T] {
    numbers.get(at * width..(at + 1) * width).unwrap_or(&[])
}
