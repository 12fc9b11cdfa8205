//! The method of branches, which runs circuits whose course depends on measurements.
//!
//! Shots that have seen the same results form one *branch* with one state, and a measurement splits a
//! branch in two. The branches that reach the same gates run as one batch. Their states stay on the device: the
//! host gets the probabilities of the coming measurements, and sends back which results each branch has taken.
//!
//! Trajectories are branches too, which noise splits by the errors that their shots draw.

mod branch;
mod calls;
mod chained;
mod chance;
mod ending;
mod estimates;
mod histories;
mod jobs;
mod merge;
mod noise;
mod outputs;
mod rounds;
#[cfg(test)]
mod tests;
mod waves;
mod work;

pub(crate) use chance::{impossible, least_probability};
pub(crate) use jobs::{Jobs, remember};
pub(crate) use noise::BoundNoise;
pub(crate) use outputs::{outcome_places, outside, readout};
pub(crate) use work::{Watch, WorkBudget};

use std::ops::Range;

use self::branch::{Branch, live_qubits};
use self::calls::TaskGates;
use self::chance::Chance;
use self::waves::{Wave, Waves, rows_at_once};
use crate::backend::Monitor;
use crate::compile::dynamic::{FlatInstruction, Segment};
use crate::ir::circuit::Qubit;
use crate::ir::circuit::classical::Classical;
use crate::ir::circuit::expr::Angle;
use crate::ir::circuit::output::Output;
use crate::ir::job::Precision;
use crate::runtime::bind::Bound;
use crate::runtime::devices::{Engine, Log, Used};
use crate::support::bits::BitSet;
use crate::support::error::{Error, Result};
use crate::support::limits::LOOP_ITERATIONS;
use crate::support::memory;

/// The most branches of one sample that exact outputs are averaged over.
pub(crate) const MAX_EXACT_BRANCHES: usize = 1 << 20;

/// Is given the branches that have come to the snapshot at an instruction, or else to the end.
type VisitBranches<'v, 'a> = dyn FnMut(&mut Machine<'a>, Option<usize>, &mut [Branch]) -> Result<()> + 'v;

pub(crate) struct Machine<'a> {
    jobs: &'a Jobs,
    noise: &'a BoundNoise,
    engine: &'a Engine,
    device: &'a Used,
    log: &'a mut Log,
    bound: &'a Bound<'a>,
    watch: Watch<'a>,
    pub work: WorkBudget,
    /// The qubit of the latest postselection that has rejected shots, and the value that it wanted.
    rejecting: Option<(Qubit, bool)>,
}

impl<'a> Machine<'a> {
    pub fn new(
        (jobs, noise): (&'a Jobs, &'a BoundNoise),
        (engine, device, log): (&'a Engine, &'a Used, &'a mut Log),
        bound: &'a Bound<'a>,
        monitor: &'a dyn Monitor,
    ) -> Self {
        let (watch, work) = (Watch { monitor, done: 0.0 }, WorkBudget::UNLIMITED);
        Self { jobs, noise, engine, device, log, bound, watch, work, rejecting: None }
    }

    /// The outputs of each sample, `width` to a row, averaged over all branches by their probabilities.
    /// The code has no snapshots and no postselections. Samples other than these get zeros.
    pub fn average(
        &mut self,
        (outputs, width): (&[Output], usize),
        samples: Range<usize>,
    ) -> Result<Vec<f64>> {
        // Rounding noise must not open branches, and all that are dropped must weigh less than the tolerance.
        let negligible = if self.engine.precision() == Precision::F32 { 1e-11 } else { 1e-16 };
        let mut branches = memory::filled(self.bound.batch(), 1, 0, "the batch")?;
        let mut divide = |branch: &Branch, odds: [f64; 2]| {
            let odds = odds.map(|own| own / (odds[0] + odds[1]));
            let weights = odds.map(|own| branch.weight * own);
            branches[branch.sample] +=
                usize::from(weights[1] > 0.0 && weights[0] > 0.0 && odds[0].min(odds[1]) >= negligible);
            if branches[branch.sample] > MAX_EXACT_BRANCHES {
                return Err(too_many_branches());
            }
            Ok(weights.map(|weight| if weight < negligible { 0.0 } else { weight }))
        };
        let mut sums = memory::filled(self.bound.batch(), width, 0.0, "the outputs")?;
        let qubits = outputs::readout_width(outputs).ilog2() as usize;
        let weight = |sample| f64::from(samples.contains(&sample));
        self.follow(&weight, Chance::Weighed(&mut divide), Some(qubits), &mut |machine, _, branches| {
            machine.add_outputs(outputs, branches, &mut sums, width)
        })?;
        Ok(sums)
    }

    /// Takes each sample's `weight` to its end. `visit` gets as many branches as would fit with `finish_qubits` qubits.
    fn follow(
        &mut self,
        weight: &dyn Fn(usize) -> f64,
        mut chance: Chance<'_>,
        finish_qubits: Option<usize>,
        visit: &mut VisitBranches<'_, 'a>,
    ) -> Result<()> {
        let code = &self.jobs.code;
        self.bound.check_prepares(&code.prepares)?;
        let (batch, together) = (self.bound.batch(), rows_at_once(code.prepared.len()));
        let (total, is_certain) =
            ((0..batch).map(weight).sum::<f64>(), !code.is_noisy() && code.readout_errors.is_empty());
        self.watch.done = 0.0;
        for first in (0..batch).step_by(together) {
            let samples = (first..batch.min(first + together)).filter(|sample| weight(*sample) > 0.0);
            let mut roots: Vec<Branch> =
                samples.map(|sample| Branch { is_certain, ..Branch::new(sample, weight(sample)) }).collect();
            if roots.is_empty() {
                continue;
            }
            if !code.prepared.is_empty() {
                self.prepare(&mut roots)?;
            }
            let mut waves = Waves::new(roots);
            while let Some((at, wave)) = waves.next() {
                self.watch.progress(0.0)?;
                let mut branches = match wave {
                    Wave::Branches(branches) => branches,
                    Wave::Histories(histories) => {
                        self.follow_histories(histories, &mut waves, chance.generator()?)?;
                        continue;
                    }
                };
                if let Some(instruction) = code.instructions.get(at) {
                    if let FlatInstruction::Snapshot { .. } = instruction {
                        visit(self, Some(at), &mut branches.clone())?;
                    }
                    self.step(instruction, at, branches, &mut waves, &mut chance)?;
                    continue;
                }
                if let Some(least) = finish_qubits {
                    let qubits = live_qubits(&branches).ones().count().max(least);
                    waves.fit(at, &mut branches, qubits);
                }
                visit(self, None, &mut branches)?;
                self.watch.done += branches.iter().map(|branch| branch.weight).sum::<f64>() / total;
            }
        }
        Ok(())
    }

    fn step(
        &mut self,
        instruction: &FlatInstruction,
        at: usize,
        mut branches: Vec<Branch>,
        waves: &mut Waves,
        chance: &mut Chance<'_>,
    ) -> Result<()> {
        match instruction {
            FlatInstruction::Gates(segment) if self.jobs.code.is_noisy() => {
                let pieces = branches.iter().map(|branch| branch.pieces).min().unwrap_or(0);
                waves.add(at, branches.extract_if(.., |branch| branch.pieces > pieces).collect());
                if pieces == 0 {
                    waves.add(at + 1, self.permute_known_qubits(segment, &mut branches)?);
                }
                if !branches.is_empty() {
                    let histories = self.histories(at, segment, std::mem::take(&mut branches))?;
                    self.follow_histories(histories, waves, chance.generator()?)?;
                }
            }
            FlatInstruction::Gates(segment) => {
                waves.add(at + 1, self.permute_known_qubits(segment, &mut branches)?);
                if !branches.is_empty() {
                    let mut live = live_qubits(&branches);
                    live.add(&segment.touched);
                    waves.fit(at, &mut branches, live.ones().count());
                    self.advance(TaskGates::Segment(segment), Some(at + 1), &mut branches)?;
                }
            }
            FlatInstruction::Measure { qubit, bit } => {
                let mut lacking: Vec<Branch> =
                    branches.extract_if(.., |branch| branch.lacks_odds(*qubit)).collect();
                if self.jobs.code.ending.is_some_and(|ending| ending <= at) {
                    branches.extend(self.draw_endings(at, &mut lacking, waves, chance.generator()?)?);
                }
                if !lacking.is_empty() {
                    let qubits = live_qubits(&lacking).ones().count();
                    waves.fit(at, &mut lacking, qubits);
                    self.advance(TaskGates::None, Some(at), &mut lacking)?;
                    branches.extend(lacking);
                }
                self.measure(&mut branches, (at, *qubit, *bit), chance)?;
                if bit.is_none() {
                    branches = self.merge_alike(branches)?;
                }
            }
            FlatInstruction::Misread { qubit, errors, bit } => {
                waves.fit(at, &mut branches, 0);
                let errors = &self.jobs.code.readout_errors[qubit][..*errors];
                noise::misread(&mut branches, (errors, self.bound), *bit, chance.generator()?);
            }
            &FlatInstruction::Require { qubit, bit, value } => {
                for rejected in branches.extract_if(.., |branch| branch.bits.get(bit) != value) {
                    if rejected.is_certain {
                        return Err(impossible(
                            (qubit, value),
                            (self.bound, rejected.sample),
                            self.engine.precision(),
                        ));
                    }
                    self.rejecting = Some((qubit, value));
                }
                branches.iter_mut().for_each(|branch| branch.set_bit(bit, false));
            }
            FlatInstruction::Snapshot { .. } => {}
            FlatInstruction::Assign { bits, value } => {
                for branch in &mut branches {
                    let value = evaluate(value, &branch.bits, (self.bound, branch.sample))?;
                    (0..).zip(bits).for_each(|(place, bit)| branch.set_bit(*bit, value.bit(place)));
                }
            }
            FlatInstruction::JumpUnless { condition, to } => {
                let mut jumping = Vec::new();
                for branch in std::mem::take(&mut branches) {
                    if evaluate(condition, &branch.bits, (self.bound, branch.sample))?.bits() > 0 {
                        &mut branches
                    } else {
                        &mut jumping
                    }
                    .push(branch);
                }
                waves.add(*to, jumping);
            }
            FlatInstruction::Endless => return Err(endless_loop()),
            FlatInstruction::Jump { to } => waves.add(*to, std::mem::take(&mut branches)),
            FlatInstruction::Repeat { to } => {
                branches.iter_mut().for_each(|branch| branch.iterations += 1);
                if branches.iter().any(|branch| branch.iterations > LOOP_ITERATIONS) {
                    return Err(long_loop());
                }
                waves.repeat(*to, self.merge_alike(std::mem::take(&mut branches))?);
            }
        }
        waves.add(at + 1, branches);
        Ok(())
    }

    /// Gates that only permute basis states need no device in the branches whose states hold none of their
    /// qubits. This applies them to those branches, and takes those out.
    fn permute_known_qubits(&self, segment: &Segment, branches: &mut Vec<Branch>) -> Result<Vec<Branch>> {
        let Some(permutation) = &segment.permutation else { return Ok(Vec::new()) };
        self.bound.check_finite(segment.nodes())?;
        let is_outside = |branch: &mut Branch| !branch.live().any(|qubit| segment.touched.get(qubit));
        let mut permuted: Vec<Branch> = branches.extract_if(.., is_outside).collect();
        permuted.iter_mut().for_each(|branch| permutation.apply_to(&mut branch.ones));
        Ok(permuted)
    }
}

pub(crate) fn evaluate(
    expression: &Classical,
    bits: &BitSet,
    (bound, sample): (&Bound<'_>, usize),
) -> Result<num_bigint::BigInt> {
    let failed = |fault| Error::Circuit(format!("an expression on classical bits failed: {fault}"));
    let number = |node| bound.number(Angle::Symbol(node), sample);
    expression.evaluate(&|bit| bits.get(bit), &number).map_err(failed)
}

pub(crate) fn too_many_branches() -> Error {
    Error::Circuit(format!(
        "the measurements split the circuit into more than {MAX_EXACT_BRANCHES} branches, too many for exact \
         outputs; ask for shots instead"
    ))
}

pub(crate) fn endless_loop() -> Error {
    Error::Circuit(format!(
        "a `while` loop never ends, since nothing in it changes its condition; the limit for one shot is \
         {LOOP_ITERATIONS} iterations"
    ))
}

pub(crate) fn long_loop() -> Error {
    Error::Circuit(format!(
        "a `while` loop has not ended after {LOOP_ITERATIONS} iterations, the limit for one shot"
    ))
}
