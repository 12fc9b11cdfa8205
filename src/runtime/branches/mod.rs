//! The method of branches, which runs circuits whose course depends on measurements.
//!
//! Shots that have seen the same results form one *branch* with one state, and a measurement splits a
//! branch in two. The branches that reach the same gates run as one batch. Their states stay on the device: the
//! host gets the probabilities of the coming measurements, and sends back which results each branch has taken.
//!
//! Trajectories are branches too, which noise splits by the errors that their shots draw.

mod branch;
mod calls;
mod ending;
mod estimates;
mod histories;
mod jobs;
mod merge;
mod noise;
mod outputs;
#[cfg(test)]
mod tests;
mod waves;

pub(crate) use jobs::Jobs;
pub(crate) use noise::BoundNoise;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, RngExt};
use rand_distr::Binomial;

use self::branch::{Branch, live_qubits};
use self::calls::TaskGates;
use self::waves::{Wave, Waves, rows_at_once};
use crate::backend::Monitor;
use crate::compile::dynamic::{FlatInstruction, Segment};
use crate::ir::circuit::classical::Classical;
use crate::ir::circuit::expr::Angle;
use crate::ir::circuit::output::Output;
use crate::ir::circuit::{Bit, Qubit};
use crate::ir::job::Precision;
use crate::runtime::bind::Bound;
use crate::runtime::devices::{Engine, Log, Used};
use crate::support::error::{Error, Result};
use crate::support::limits::LOOP_ITERATIONS;
use crate::support::memory;

/// The most branches of one sample that exact outputs are averaged over.
const MAX_EXACT_BRANCHES: usize = 1 << 20;

/// How a measurement divides a branch's weight between its two results, given their odds.
type Divide<'a> = dyn FnMut(&Branch, [f64; 2]) -> Result<[f64; 2]> + 'a;

/// What decides the course of a branch.
enum Chance<'a> {
    /// Weights are probabilities.
    Weighed(&'a mut Divide<'a>),
    /// Weights are shots.
    Drawn(&'a mut Xoshiro256PlusPlus),
}

impl Chance<'_> {
    fn divide(&mut self, branch: &Branch, [zero, one]: [f64; 2]) -> Result<[f64; 2]> {
        match self {
            Self::Weighed(divide) => divide(branch, [zero, one]),
            Self::Drawn(generator) => {
                let ones = binomial(branch.weight as u64, one / (zero + one), generator) as f64;
                Ok([branch.weight - ones, ones])
            }
        }
    }

    fn generator(&mut self) -> Result<&mut Xoshiro256PlusPlus> {
        match self {
            Self::Weighed(_) => Err(Error::Internal("exact branches were given noise".to_owned())),
            Self::Drawn(generator) => Ok(generator),
        }
    }
}

pub(crate) struct Machine<'a> {
    jobs: &'a Jobs,
    noise: &'a BoundNoise,
    engine: &'a Engine,
    device: &'a Used,
    log: &'a mut Log,
    bound: &'a Bound<'a>,
    watch: Watch<'a>,
}

impl<'a> Machine<'a> {
    pub fn new(
        (jobs, noise): (&'a Jobs, &'a BoundNoise),
        (engine, device, log): (&'a Engine, &'a Used, &'a mut Log),
        bound: &'a Bound<'a>,
        monitor: &'a dyn Monitor,
    ) -> Self {
        Self { jobs, noise, engine, device, log, bound, watch: Watch { monitor, done: 0.0 } }
    }

    /// Calls `found` with a sample, a packed outcome and its count, until all shots are told.
    pub fn sample(
        &mut self,
        shots: u64,
        generator: &mut Xoshiro256PlusPlus,
        mut found: impl FnMut(usize, &[u8], u64) -> Result<()>,
    ) -> Result<()> {
        let mut outcome = Vec::new();
        let shown = &self.jobs.code.shown;
        self.follow(shots as f64, Chance::Drawn(generator), None, |_, branches| {
            branches.iter().try_for_each(|branch| {
                let byte = |bits: &[Bit]| {
                    (0..).zip(bits).map(|(at, bit)| u8::from(branch.bits.get(*bit)) << at).sum::<u8>()
                };
                outcome.clear();
                outcome.extend(shown.chunks(8).map(byte));
                found(branch.sample, &outcome, branch.weight as u64)
            })
        })
    }

    /// The outputs of each sample, `width` to a row, averaged over all branches by their probabilities.
    pub fn average(&mut self, outputs: &[Output], width: usize) -> Result<Vec<f64>> {
        // Rounding noise must not open branches, and all that are dropped must weigh less than the tolerance.
        let negligible = if self.engine.precision() == Precision::F32 { 1e-11 } else { 1e-16 };
        let mut branches = memory::filled(self.bound.batch(), 1, 0, "the batch")?;
        let mut divide = |branch: &Branch, odds: [f64; 2]| {
            let odds = odds.map(|own| own / (odds[0] + odds[1]));
            let weights = odds.map(|own| branch.weight * own);
            branches[branch.sample] +=
                usize::from(weights[1] > 0.0 && weights[0] > 0.0 && odds[0].min(odds[1]) >= negligible);
            if branches[branch.sample] > MAX_EXACT_BRANCHES {
                return Err(Error::Circuit(format!(
                    "the measurements split the circuit into more than {MAX_EXACT_BRANCHES} branches, too many \
                     for exact outputs; ask for shots instead"
                )));
            }
            Ok(weights.map(|weight| if weight < negligible { 0.0 } else { weight }))
        };
        let mut sums = memory::filled(self.bound.batch(), width, 0.0, "the outputs")?;
        let qubits = outputs::readout_width(outputs).ilog2() as usize;
        self.follow(1.0, Chance::Weighed(&mut divide), Some(qubits), |machine, branches| {
            machine.add_outputs(outputs, branches, &mut sums, width)
        })?;
        Ok(sums)
    }

    /// Takes every sample to its end. `finish` gets as many branches as would fit with `finish_qubits` qubits.
    fn follow(
        &mut self,
        weight: f64,
        mut chance: Chance<'_>,
        finish_qubits: Option<usize>,
        mut finish: impl FnMut(&mut Self, &mut [Branch]) -> Result<()>,
    ) -> Result<()> {
        let code = &self.jobs.code;
        self.bound.check_prepares(&code.prepares)?;
        let (batch, together) =
            (if weight > 0.0 { self.bound.batch() } else { 0 }, rows_at_once(code.prepared.len()));
        for first in (0..batch).step_by(together) {
            let mut roots: Vec<Branch> =
                (first..batch.min(first + together)).map(|sample| Branch::new(sample, weight)).collect();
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
                    self.step(instruction, at, branches, &mut waves, &mut chance)?;
                    continue;
                }
                if let Some(least) = finish_qubits {
                    let qubits = live_qubits(&branches).ones().count().max(least);
                    waves.fit(at, &mut branches, qubits);
                }
                finish(self, &mut branches)?;
                self.watch.done +=
                    branches.iter().map(|branch| branch.weight).sum::<f64>() / weight / batch as f64;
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
                    let histories = self.histories(at, std::mem::take(&mut branches))?;
                    self.follow_histories(histories, waves, chance.generator()?)?;
                }
            }
            FlatInstruction::Gates(segment) => {
                waves.add(at + 1, self.permute_known_qubits(segment, &mut branches)?);
                if !branches.is_empty() {
                    let mut live = live_qubits(&branches);
                    live.add(&segment.touched);
                    waves.fit(at, &mut branches, live.ones().count());
                    self.advance(TaskGates::Segment(at, segment), Some(at + 1), &mut branches)?;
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
                branches = measure(branches, *qubit, *bit, chance)?;
                if bit.is_none() {
                    branches = self.merge_alike(branches)?;
                }
            }
            FlatInstruction::Misread { qubit, errors, bit } => {
                waves.fit(at, &mut branches, 0);
                let errors = &self.jobs.code.readout_errors[qubit][..*errors];
                noise::misread(&mut branches, (errors, self.bound), *bit, chance.generator()?);
            }
            FlatInstruction::Assign { bits, value } => {
                for branch in &mut branches {
                    let value = evaluate(value, branch, self.bound)?;
                    (0..).zip(bits).for_each(|(place, bit)| branch.bits.set(*bit, value.bit(place)));
                }
            }
            FlatInstruction::JumpUnless { condition, to } => {
                let mut jumping = Vec::new();
                for branch in std::mem::take(&mut branches) {
                    if evaluate(condition, &branch, self.bound)?.bits() > 0 {
                        &mut branches
                    } else {
                        &mut jumping
                    }
                    .push(branch);
                }
                waves.add(*to, jumping);
            }
            FlatInstruction::Endless => {
                return Err(Error::Circuit(format!(
                    "a `while` loop never ends, since nothing in it changes its condition; the limit for one shot \
                     is {LOOP_ITERATIONS} iterations"
                )));
            }
            FlatInstruction::Jump { to } => waves.add(*to, std::mem::take(&mut branches)),
            FlatInstruction::Repeat { to } => {
                branches.iter_mut().for_each(|branch| branch.iterations += 1);
                if branches.iter().any(|branch| branch.iterations > LOOP_ITERATIONS) {
                    return Err(Error::Circuit(format!(
                        "a `while` loop has not ended after {LOOP_ITERATIONS} iterations, the limit for one shot"
                    )));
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
        self.bound.check_finite(segment.gates.iter().flat_map(|gate| &gate.angles).filter_map(|angle| {
            match angle {
                Angle::Constant(_) => None,
                Angle::Symbol(node) => Some(*node),
            }
        }))?;
        let is_outside = |branch: &mut Branch| !branch.live().any(|qubit| segment.touched.get(qubit));
        let mut permuted: Vec<Branch> = branches.extract_if(.., is_outside).collect();
        permuted.iter_mut().for_each(|branch| permutation.apply_to(&mut branch.ones));
        Ok(permuted)
    }
}

/// The branches know the odds of the qubit, if it is in their states.
fn measure(
    mut branches: Vec<Branch>,
    qubit: Qubit,
    bit: Option<Bit>,
    chance: &mut Chance<'_>,
) -> Result<Vec<Branch>> {
    let mut after = match branches.iter().any(|branch| branch.view.is_some()) {
        true => Vec::with_capacity(2 * branches.len()),
        false => std::mem::take(&mut branches),
    };
    for branch in branches {
        let Some(odds) = branch.odds(qubit) else {
            after.push(branch);
            continue;
        };
        let possible =
            chance.divide(&branch, odds)?.into_iter().zip([false, true]).filter(|(weight, _)| *weight > 0.0);
        after.extend(possible.map(|(weight, value)| branch.collapsed(qubit, value, weight)));
    }
    for branch in &mut after {
        match bit {
            Some(bit) => branch.bits.set(bit, branch.ones.get(qubit)),
            None => branch.ones.set(qubit, false),
        }
    }
    Ok(after)
}

fn evaluate(expression: &Classical, branch: &Branch, bound: &Bound<'_>) -> Result<num_bigint::BigInt> {
    let failed = |fault| Error::Circuit(format!("an expression on classical bits failed: {fault}"));
    let number = |node| bound.number(Angle::Symbol(node), branch.sample);
    expression.evaluate(&|bit| branch.bits.get(bit), &number).map_err(failed)
}

/// The successes among `trials`.
pub(crate) fn binomial(trials: u64, probability: f64, generator: &mut impl Rng) -> u64 {
    match trials {
        0 => 0,
        1 => (generator.random::<f64>() < probability).into(),
        _ => Binomial::new(trials, probability.min(1.0)).map_or(0, |binomial| generator.sample(binomial)),
    }
}

/// Reports the share of the shots that have ended, however far a back end is with its call.
struct Watch<'a> {
    monitor: &'a dyn Monitor,
    done: f64,
}

impl Monitor for Watch<'_> {
    fn progress(&self, _: f64) -> Result<()> {
        self.monitor.progress(self.done)
    }
}
