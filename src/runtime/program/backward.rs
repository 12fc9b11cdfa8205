//! Vector-Jacobian products of a static circuit.

use std::borrow::Cow;
use std::ops::Range;

use super::forward::in_order;
use super::request::RequestKey;
use super::results::Gradients;
use super::statevector::{JobRow, StateVectorRun, gather_gradients};
use crate::backend::{Reads, Rows};
use crate::compile::reduce::{Part, spread};
use crate::runtime::bind::{Adjoints, GradientSink};
use crate::runtime::devices::Ticket;
use crate::support::cost::BACKWARD_RUNS;
use crate::support::error::{Error, Result};
use crate::support::linalg::C64;
use crate::support::memory;

/// The most numbers that a run of rows holds on the host.
pub(super) const CHUNK_NUMBERS: usize = 1 << 24;

/// The cotangents of the slots, for a run of rows.
pub(super) struct Weights {
    numbers: Vec<f64>,
    first_row: usize,
    slots: usize,
}

impl Weights {
    fn of(&self, part: &Part, pick: JobRow) -> &[f64] {
        &self.numbers[(pick.row - self.first_row) * self.slots..][part.copies[pick.copy].slots.clone()]
    }

    /// The rows of a part whose backward runs are needed, and whether they start from saved states.
    fn rows_to_run(&self, part: &Part, rows: &Range<usize>) -> (Vec<JobRow>, bool) {
        let of_copy = |copy| rows.clone().map(move |row| JobRow { copy, sample: row, row });
        let all = (0..part.copies.len()).flat_map(of_copy);
        // After a split, most outputs do not depend on most parts.
        let needed: Vec<_> =
            all.clone().filter(|pick| self.of(part, *pick).iter().any(|weight| *weight != 0.0)).collect();
        let total = part.copies.len() * rows.len();
        // Rounding depends on the batch, and a VJP must repeat to the last bit whether its states were saved or
        // not. So it takes all rows, or computes the few that it needs again.
        match needed.len() as f64 * (1.0 + BACKWARD_RUNS) < total as f64 * BACKWARD_RUNS {
            true => (needed, false),
            false => (all.collect(), true),
        }
    }

    /// The cotangent of a part's readout, a row for each pick.
    pub fn gather(&self, part: &Part, picks: &[JobRow]) -> Vec<f64> {
        let mut rows = Vec::with_capacity(picks.len() * part.job.readout.width());
        picks.iter().for_each(|pick| rows.extend(self.of(part, *pick)));
        rows
    }
}

impl StateVectorRun<'_> {
    /// How many rows are differentiated together.
    pub fn chunk_rows(&self) -> usize {
        let numbers = |part: &Part| part.copies.len() * (part.job.columns.len() + part.initial_numbers());
        let largest = self.method.reduction.parts.iter().map(numbers).max().unwrap_or(0);
        (CHUNK_NUMBERS
            / (2 * largest + self.method.trainable.len() + self.method.reduction.combination.slots))
            .max(1)
    }

    /// `slots` are those of a forward run, and may be empty if the combination is linear.
    pub fn weights(&self, adjoints: &Adjoints<'_, '_>, slots: &[f64]) -> Result<Weights> {
        let combination = &self.method.reduction.combination;
        let mut numbers = memory::filled(adjoints.rows.len(), combination.slots, 0.0, "the cotangent")?;
        for (sample, weights) in adjoints.rows.clone().zip(numbers.chunks_mut(combination.slots)) {
            let slots = slots.get(sample * combination.slots..).unwrap_or(&[]);
            combination.backward(slots, self.bound.cotangent(sample), weights);
        }
        Ok(Weights { numbers, first_row: adjoints.rows.start, slots: combination.slots })
    }

    /// The gradients of a loss of the state, whose own gradient is the bound cotangent.
    pub fn state_vjp(&mut self, key: &RequestKey) -> Result<Gradients> {
        let (engine, method, bound) = (self.engine, self.method, self.bound);
        let (part, batch, chunk) = (&method.reduction.parts[0], bound.batch(), self.chunk_rows());
        let mut sink = GradientSink::vjp(bound, key.gradients.as_deref().unwrap_or_default())?;
        bound.check_prepares(&method.prepares)?;
        self.meter.expect(batch as f64);
        let earlier = method.waiting.take(bound).filter(|_| batch <= chunk);
        let ticket = earlier.as_ref().and_then(|earlier| earlier.tickets.first()?.as_ref());
        // The job has no idle qubits, and its prepared ones come first.
        let places: Vec<u8> = part.copies[0].qubits.iter().map(|qubit| *qubit as u8).collect();
        for first in (0..batch).step_by(chunk).filter(|_| part.job.wants_gradients()) {
            let (samples, width) = (first..batch.min(first + chunk), 1 << part.job.qubits);
            self.meter.begin(samples.len() as f64)?;
            let given =
                bound.cotangents(&samples).filter(|_| in_order(&part.copies[0].qubits, bound.qubits()));
            let gathered = || {
                let mut seeds = memory::filled(samples.len(), width, C64::ZERO, "the cotangent")?;
                for (sample, row) in samples.clone().zip(seeds.chunks_mut(width)) {
                    let given: &[C64] = bytemuck::cast_slice(bound.cotangent(sample));
                    row.iter_mut().zip(spread(&places)).for_each(|(seed, index)| *seed = given[index]);
                }
                Ok::<_, Error>(Cow::Owned(seeds))
            };
            let seeds = given.map_or_else(gathered, |given| Ok(bytemuck::cast_slice(given).into()))?;
            let picks: Vec<_> =
                samples.clone().map(|sample| JobRow { copy: 0, sample, row: sample }).collect();
            let (initial, initial_width) = self.initial(part, &picks)?;
            let (initial, seeds) =
                (Rows { data: &initial, width: initial_width }, Rows { data: &seeds, width });
            let answer = self.with_call(0, &picks, Reads::default(), |call, log| {
                engine.run_seeded(&method.compiled[0], (initial, call), seeds, ticket, log)
            })?;
            let mut adjoints = Adjoints::new(&mut sink, &method.trainable, samples);
            gather_gradients(part, &picks, answer.gradients(), &mut adjoints);
            adjoints.flush();
        }
        sink.finish().map(Gradients)
    }

    /// `tickets` has the saved states of each part, or is empty.
    pub fn backward(
        &mut self,
        sink: &mut GradientSink<'_>,
        slots: &[f64],
        tickets: &[Option<Ticket>],
    ) -> Result<()> {
        let (method, total, chunk) = (self.method, sink.rows(), self.chunk_rows());
        for first in (0..total).step_by(chunk) {
            let rows = first..total.min(first + chunk);
            let mut adjoints = Adjoints::new(sink, &method.trainable, rows.clone());
            let weights = self.weights(&adjoints, slots)?;
            for (index, part) in method.reduction.parts.iter().enumerate() {
                self.meter.begin(BACKWARD_RUNS * method.work(index) * rows.len() as f64)?;
                if !part.job.wants_gradients() {
                    continue;
                }
                let (picks, resumes) = weights.rows_to_run(part, &rows);
                if !picks.is_empty() {
                    let cotangent = weights.gather(part, &picks);
                    let cotangent = Some(Rows { data: &cotangent, width: part.job.readout.width() });
                    let ticket = tickets.get(index).and_then(Option::as_ref).filter(|_| resumes);
                    let answer =
                        self.resume(index, &picks, Reads { cotangent, ..Reads::default() }, ticket)?;
                    gather_gradients(part, &picks, answer.gradients(), &mut adjoints);
                }
            }
            adjoints.flush();
        }
        Ok(())
    }
}
