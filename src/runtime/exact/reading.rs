//! Reads outputs from the branches. Each is divided by the branches' total weight, which makes it conditional on the
//! postselections so far.

use super::ExactRun;
use super::branch::{BranchRecord, ExactBranch, live_in};
use super::jobs::ExactKey;
use super::units::RowUnits;
use crate::backend::{Answer, Reads};
use crate::compile::dynamic::exact::OutputReading;
use crate::compile::reduce::spread;
use crate::ir::circuit::Qubit;
use crate::ir::circuit::output::Output;
use crate::runtime::branches::{outcome_places, outside, readout};
use crate::support::bits::BitSet;
use crate::support::error::{Error, Result};
use crate::support::{interrupt, memory};

/// What a reading found. Its rows have `width` numbers each.
pub(super) struct ReadRows<'a> {
    reading: &'a OutputReading,
    qubits: Vec<Qubit>,
    /// One for each block.
    records: Vec<BranchRecord>,
    numbers: Vec<f64>,
    width: usize,
    /// The weight of each sample.
    totals: Vec<f64>,
}

/// The states of some samples, on these qubits. Of the other qubits some are 1, and the rest 0.
pub(crate) struct FinalStates {
    pub qubits: Vec<Qubit>,
    pub ones: Vec<Qubit>,
    pub answer: Answer,
}

impl<'a> ExactRun<'a> {
    pub(super) fn read(&mut self, reading: &'a OutputReading, branches: &[ExactBranch]) -> Result<()> {
        let (code, samples) = (&self.jobs.code, self.samples.len());
        let mut read: Vec<_> =
            branches.iter().filter(|it| reading.uses.contains_key(&it.record.tag)).cloned().collect();
        for qubit in live_in(&read).ones().filter(|qubit| code.is_mixed && !reading.qubits.get(*qubit)) {
            read = read.iter().filter_map(|branch| branch.traced(qubit, None, true)).collect();
        }
        let errors = reading.errors.as_deref();
        let (qubits, initial) = self.qubits_for(&read, errors, &BitSet::default());
        self.check_width(qubits.len())?;
        let key = ExactKey { initial, readout: readout(&reading.queries, &qubits), ..ExactKey::default() };
        let planned = self.plan(read.iter().zip(0..), errors, (qubits, key), true)?;
        let (columns, reads) =
            (self.columns(&planned.call.job)?, Reads { readout: true, ..Reads::default() });
        let numbers = self.call((&planned.call, &planned.inputs), &columns, reads, false)?.readout;

        let (records, width) =
            (Vec::from_iter(read.into_iter().map(|branch| branch.record)), planned.call.job.width);
        let total = |sample| {
            let blocks = records.iter().enumerate().filter(|(_, record)| record.tag == 0);
            blocks.map(|(block, _)| numbers[(block * samples + sample) * width]).sum()
        };
        let totals = (0..samples).map(total).collect();
        let found = ReadRows { reading, qubits: planned.qubits, records, numbers, width, totals };
        if !found.totals.iter().all(|total| total.is_normal()) {
            return Err(Error::Internal("the branches of a circuit have lost their weight".to_owned()));
        }
        found.for_each_share(|first, slot, weight| {
            for (at, (sample, total)) in self.samples.iter().zip(&found.totals).enumerate() {
                self.outputs[sample * code.width + slot] +=
                    weight * found.numbers[first + at * width] / total;
            }
        });
        self.tape
            .iter_mut()
            .zip([(planned.call, found)])
            .for_each(|(tape, it)| tape.add_read(it, &planned.inputs));
        Ok(())
    }

    /// Reads the state of the one branch, on all qubits below `listed` and the others that are in it.
    pub(super) fn read_states(
        &mut self,
        mut branches: Vec<ExactBranch>,
        listed: usize,
        reads: Reads<'_>,
    ) -> Result<FinalStates> {
        let weights = self.log_weights(&mut branches)?;
        self.drop_idle_qubit(&mut branches);
        let (qubits, initial) = self.qubits_for(&branches, None, &(0..listed.max(1) as Qubit).collect());
        let ones = branches.iter().flat_map(|branch| branch.record.ones.ones());
        let ones = ones.filter(|qubit| !qubits.contains(qubit)).collect();
        let key = ExactKey { initial, is_normalised: true, ..ExactKey::default() };
        let mut planned = self.plan(branches.iter().zip(0..), None, (qubits, key), true)?;
        // In these units each state has the norm 1.
        planned.call.gathering.units = RowUnits::new(weights);
        let reads = Reads { top: reads.top.min(1 << initial), ..reads };
        let answer =
            self.call((&planned.call, &planned.inputs), &self.columns(&planned.call.job)?, reads, false)?;
        Ok(FinalStates { qubits: planned.qubits, ones, answer })
    }
}

impl ReadRows<'_> {
    /// The weight of each number, given that of each output's number in each of the samples. `None` if all are 0.
    /// Without postselections the total is constant.
    pub fn cotangent(
        &self,
        weights: impl Fn(usize, usize) -> f64,
        postselects: bool,
    ) -> Result<Option<Vec<f64>>> {
        let (samples, width) = (self.totals.len(), self.width);
        let mut cotangent = memory::filled(self.numbers.len(), 1, 0.0, "the cotangent")?;
        let mut sums = vec![0.0; samples];
        self.for_each_share(|first, slot, weight| {
            for (sample, total) in self.totals.iter().enumerate() {
                let (at, slope) = (first + sample * width, weights(sample, slot) * weight / total);
                cotangent[at] += slope;
                sums[sample] += slope * self.numbers[at] / total;
            }
        });
        for (block, _) in self.records.iter().enumerate().filter(|(_, record)| postselects && record.tag == 0)
        {
            (0..samples).for_each(|sample| cotangent[(block * samples + sample) * width] -= sums[sample]);
        }
        Ok(cotangent.iter().any(|weight| *weight != 0.0).then_some(cotangent))
    }

    /// Visits each number of a block's first row, by its place, with an output's number that it adds to and its weight.
    fn for_each_share(&self, mut visit: impl FnMut(usize, usize, f64)) {
        let OutputReading { queries, uses, .. } = self.reading;
        // The readout has the terms first, and then the marginals.
        let mut next = [0, queries.iter().filter(|query| matches!(query, Output::Expect(_))).count()];
        let start = |query: &Output| {
            let inside = query.qubits().filter(|qubit| self.qubits.contains(qubit));
            let (kind, width) = if let Output::Expect(_) = query { (0, 1) } else { (1, 1 << inside.count()) };
            next[kind] += width;
            next[kind] - width
        };
        let starts: Vec<usize> = queries.iter().map(start).collect();
        for (block, BranchRecord { ones, tag, .. }) in self.records.iter().enumerate() {
            interrupt::poll();
            for own in &uses[tag] {
                let first = block * self.totals.len() * self.width + starts[own.query];
                match &queries[own.query] {
                    Output::Expect(terms) => {
                        visit(first, own.slot, own.weight * outside(&terms[0], ones, &self.qubits))
                    }
                    Output::Probs(listed) => {
                        let (inside, known) = outcome_places(listed, ones, &self.qubits);
                        (first..)
                            .zip(spread(&inside))
                            .for_each(|(at, outcome)| visit(at, own.slot + (known | outcome), 1.0));
                    }
                }
            }
        }
    }
}
