//! Notes the calls of a run, and takes gradients back through them.
//!
//! Each call is made again, now with the adjoint method, so the tape holds the rows that calls started from. It is cut
//! into *sections*, and of all but the last it holds only the rows that a later section reads. The others are computed
//! again. A section is as large as all those rows, so memory grows with the square root of the calls.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::ExactRun;
use super::branch::DeviceRows;
use super::calls::{ExactCall, SampleColumns};
use super::gathering::{LinkedRows, selection};
use super::reading::ReadRows;
use crate::backend::{Answer, Reads, Rows};
use crate::ir::circuit::expr::Angle;
use crate::runtime::bind::Adjoints;
use crate::runtime::density::add_amplitude_gradients;
use crate::support::error::Result;

#[cfg(test)]
thread_local! {
    /// Lets tests cut short tapes.
    pub(crate) static SECTION_BYTES: std::cell::Cell<Option<u128>> = const { std::cell::Cell::new(None) };
}

/// No section is ended before it holds this much.
fn least_section_bytes() -> u128 {
    #[cfg(test)]
    if let Some(bytes) = SECTION_BYTES.get() {
        return bytes;
    }
    128 << 20
}

/// It has only the calls that depend on something trained.
#[derive(Default)]
pub(super) struct Tape<'a> {
    entries: Vec<TapeEntry<'a>>,
    /// The first entry of each section but the first.
    sections: Vec<usize>,
    /// What the rows of the last section take, and those that are held of the others.
    section_bytes: u128,
    checkpoint_bytes: u128,
}

struct TapeEntry<'a> {
    call: ExactCall,
    /// The rows of those sources that are not on the tape.
    constants: Vec<Option<Rc<DeviceRows>>>,
    /// A call either reads or keeps its rows.
    read: Option<ReadRows<'a>>,
    rows: Option<Rc<DeviceRows>>,
    bytes: u128,
    /// Whether a later section reads its rows.
    is_checkpoint: bool,
}

/// The gradient by the initial rows of a later call, with its place on the tape and that of one of its sources.
type LaterGradient = (Rc<DeviceRows>, usize, usize);

impl<'a> Tape<'a> {
    /// The call's place, if it is noted.
    pub fn add_kept(
        &mut self,
        call: ExactCall,
        inputs: &[Option<Rc<DeviceRows>>],
        (rows, bytes): (&Rc<DeviceRows>, u128),
    ) -> Option<usize> {
        let place = self.add(call, inputs)?;
        (self.entries[place].rows, self.entries[place].bytes) = (Some(rows.clone()), bytes);
        self.section_bytes += bytes;
        Some(place)
    }

    pub fn add_read(&mut self, (call, read): (ExactCall, ReadRows<'a>), inputs: &[Option<Rc<DeviceRows>>]) {
        if let Some(place) = self.add(call, inputs) {
            self.entries[place].read = Some(read);
        }
    }

    fn add(&mut self, call: ExactCall, inputs: &[Option<Rc<DeviceRows>>]) -> Option<usize> {
        if !call.job.compiled.job().wants_gradients() {
            return None;
        }
        if self.section_bytes > self.checkpoint_bytes.max(least_section_bytes()) {
            self.release(self.sections.last().copied().unwrap_or(0)..self.entries.len());
            self.sections.push(self.entries.len());
            self.section_bytes = 0;
        }
        let (first, mut constants) = (self.sections.last().copied().unwrap_or(0), Vec::new());
        for (source, rows) in call.gathering.sources.iter().zip(inputs) {
            constants.push(rows.clone().filter(|_| source.call.is_none()));
            if let Some(earlier) =
                source.call.filter(|place| *place < first).map(|place| &mut self.entries[place])
            {
                self.checkpoint_bytes += if earlier.is_checkpoint { 0 } else { earlier.bytes };
                (earlier.is_checkpoint, earlier.rows) = (true, rows.clone());
            }
        }
        self.entries.push(TapeEntry {
            call,
            constants,
            read: None,
            rows: None,
            bytes: 0,
            is_checkpoint: false,
        });
        Some(self.entries.len() - 1)
    }

    fn release(&mut self, section: std::ops::Range<usize>) {
        self.entries[section]
            .iter_mut()
            .filter(|entry| !entry.is_checkpoint)
            .for_each(|entry| entry.rows = None);
    }

    fn inputs(&self, place: usize) -> Vec<Option<Rc<DeviceRows>>> {
        let entry = &self.entries[place];
        let sources = entry.call.gathering.sources.iter().zip(&entry.constants);
        sources
            .map(|(source, constant)| source.call.map_or(constant, |it| &self.entries[it].rows).clone())
            .collect()
    }
}

impl ExactRun<'_> {
    /// Finds one of the `each` rows of gradients that every sample has.
    pub(super) fn backward(
        &mut self,
        tape: &mut Tape<'_>,
        adjoints: &mut Adjoints<'_, '_>,
        (row, each): (usize, usize),
    ) -> Result<()> {
        let (mut later, mut end) = (FxHashMap::<usize, Vec<LaterGradient>>::default(), tape.entries.len());
        for first in Vec::from_iter([0].into_iter().chain(tape.sections.iter().copied())).into_iter().rev() {
            for place in first..end {
                let entry = &tape.entries[place];
                if entry.rows.is_none() && entry.read.is_none() {
                    let columns = self.columns(&entry.call.job)?;
                    let answer =
                        self.call((&entry.call, &tape.inputs(place)), &columns, Reads::default(), true)?;
                    tape.entries[place].rows = Some(DeviceRows::of(answer)?);
                }
            }
            for place in (first..end).rev() {
                let seeds = later.remove(&place).unwrap_or_default();
                let Some(rows) = self.undo((tape, place), &seeds, adjoints, (row, each))? else { continue };
                for (at, source) in tape.entries[place].call.gathering.sources.iter().enumerate() {
                    source
                        .call
                        .inspect(|call| later.entry(*call).or_default().push((rows.clone(), place, at)));
                }
            }
            if end < tape.entries.len() {
                tape.release(first..end);
            }
            end = first;
        }
        Ok(())
    }

    /// Takes the gradients through one call. It gives those by its initial rows, if earlier calls need them.
    fn undo(
        &mut self,
        (tape, place): (&Tape<'_>, usize),
        seeds: &[LaterGradient],
        adjoints: &mut Adjoints<'_, '_>,
        (row, each): (usize, usize),
    ) -> Result<Option<Rc<DeviceRows>>> {
        let (TapeEntry { call, read, .. }, mut reads) = (&tape.entries[place], Reads::default());
        let (cotangent, selected);
        if let Some(read) = read {
            let output = adjoints.sink.output(row);
            let weight = |sample: usize, slot: usize| match output {
                Some(output) => f64::from(slot == output),
                None => self.bound.cotangent(self.samples[sample]).get(slot).copied().unwrap_or(0.0),
            };
            let Some(found) = read.cotangent(weight, self.jobs.code.postselects)? else { return Ok(None) };
            cotangent = found;
            reads.cotangent = Some(Rows { data: &cotangent, width: call.job.width });
        } else if seeds.is_empty() {
            return Ok(None);
        } else {
            let linked = seeds.iter().map(|(rows, later, at)| LinkedRows {
                rows: Some(rows),
                gathering: &tape.entries[*later].call.gathering,
                source: *at,
            });
            selected = selection(&Vec::from_iter(linked), (call.gathering.blocks, self.samples.len()), true)?;
            reads.cotangent_states = Some(&selected);
        }
        let keeps = call.gathering.sources.iter().any(|source| source.call.is_some());
        let columns = self.columns(&call.job)?;
        let answer = self.call((call, &tape.inputs(place)), &columns, reads, keeps)?;
        self.add_gradients((call, &columns), &answer, adjoints, |sample| sample * each + row)?;
        keeps.then(|| DeviceRows::of(answer)).transpose()
    }

    /// Hands the gradients of a call's columns and prepared amplitudes on to the expressions.
    fn add_gradients(
        &self,
        (call, SampleColumns { columns, nodes }): (&ExactCall, &SampleColumns),
        answer: &Answer,
        adjoints: &mut Adjoints<'_, '_>,
        row_of: impl Fn(usize) -> usize,
    ) -> Result<()> {
        let (job, code, samples) = (&call.job, &self.jobs.code, self.samples.len());
        let is_trained = job.compiled.job().columns.contains(&true);
        for (at, sample) in self.samples.iter().enumerate().filter(|_| is_trained) {
            let mut sums = vec![0.0; columns.len()];
            for row in answer.column_gradients.chunks(columns.len()).skip(at).step_by(samples) {
                sums.iter_mut().zip(row).for_each(|(sum, gradient)| *sum += gradient);
            }
            if let Some((nodes, density)) = nodes.as_ref().zip(job.density.as_ref()) {
                sums = nodes.gradients(density, (columns, &sums), at);
            }
            job.symbols
                .iter()
                .zip(sums)
                .for_each(|(node, sum)| adjoints.add(Angle::Symbol(*node), row_of(*sample), sum));
        }
        if call.gathering.sources.is_empty() {
            let (amplitudes, mut by_amplitude) = (self.prepared()?, Vec::new());
            let states = Rows { data: &amplitudes, width: 1 << code.prepared.len() };
            let gradients = answer.initial_gradients.chunks(1 << code.index_bits(code.prepared.len()));
            for (at, (sample, gradient)) in self.samples.iter().zip(gradients).enumerate() {
                by_amplitude.clear();
                if code.is_mixed {
                    add_amplitude_gradients(states.row(at), gradient, &mut by_amplitude);
                }
                adjoints.add_prepared(
                    &code.prepares,
                    row_of(*sample),
                    if code.is_mixed { &by_amplitude } else { gradient },
                );
            }
        }
        Ok(())
    }
}
