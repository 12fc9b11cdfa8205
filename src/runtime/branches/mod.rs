//! Runs circuits whose course depends on measurements.
//!
//! Shots that have seen the same results form one *branch* with one state, and a measurement splits a
//! branch in two. The branches that reach the same gates run as one batch on the back end.

mod branch;
mod merge;
#[cfg(test)]
mod tests;
mod waves;

use num_complex::Complex;
use rand::{Rng, RngExt};
use rand_distr::Binomial;

use self::branch::Branch;
use self::merge::merge_alike;
use self::waves::{AMPLITUDES_AT_ONCE, Waves};
use crate::backend::{Amplitudes, Ask, Call, Monitor, Rows};
use crate::compile::dynamic::{DynamicCode, Segment, Statement};
use crate::compile::reduce::spread;
use crate::ir::circuit::classical::Classical;
use crate::ir::circuit::expr::Angle;
use crate::ir::circuit::output::Output;
use crate::ir::circuit::{Bit, Qubit};
use crate::ir::gates::modest_angle;
use crate::ir::job::Precision;
use crate::runtime::bind::Bound;
use crate::runtime::devices::{Engine, Log};
use crate::support::bits::BitSet;
use crate::support::error::{Error, Result};
use crate::support::limits::LOOP_ITERATIONS;
use crate::support::linalg::C64;
use crate::support::memory;

/// After this many loop iterations, a state of at most this many qubits goes on on the CPU, since a
/// round trip to a GPU for each iteration would take far longer than the work.
const LONG_LOOP_ITERATIONS: u32 = 256;
const LONG_LOOP_QUBITS: usize = 12;
/// The most branches of one sample that exact outputs are averaged over.
const MAX_EXACT_BRANCHES: usize = 1 << 20;
/// The host holds an amplitude as the branch's, as the initial one and as the answer.
const HOST_BYTES_PER_AMPLITUDE: usize = 48;

/// How a measurement shares a branch's weight between its two results, given their probabilities.
type Share<'a> = dyn FnMut(&Branch, [f64; 2]) -> Result<[f64; 2]> + 'a;

pub(crate) struct Machine<'a> {
    pub engine: &'a Engine,
    pub bound: &'a Bound<'a>,
    pub monitor: &'a dyn Monitor,
    pub log: &'a mut Log,
}

impl Machine<'_> {
    /// Calls `found` with a sample, a packed outcome and its count, until all shots are told.
    pub fn sample(
        &mut self,
        code: &DynamicCode,
        shots: u64,
        generator: &mut impl Rng,
        mut found: impl FnMut(usize, &[u8], u64) -> Result<()>,
    ) -> Result<()> {
        let mut share = |branch: &Branch, [zero, one]: [f64; 2]| {
            let ones = binomial(branch.weight as u64, one / (zero + one), generator) as f64;
            Ok([branch.weight - ones, ones])
        };
        let mut outcome = Vec::new();
        self.run(code, shots as f64, &mut share, &mut |branch| {
            let byte = |bits: &[Bit]| {
                (0..).zip(bits).map(|(at, bit)| u8::from(branch.bits.get(*bit)) << at).sum::<u8>()
            };
            outcome.clear();
            outcome.extend(code.shown.chunks(8).map(byte));
            found(branch.sample, &outcome, branch.weight as u64)
        })
    }

    /// The outputs of each sample, `width` to a row, averaged over all branches by their probabilities.
    pub fn average(&mut self, code: &DynamicCode, outputs: &[Output], width: usize) -> Result<Vec<f64>> {
        // Rounding noise must not open branches, and all that are dropped must weigh less than the tolerance.
        let negligible = if self.engine.precision() == Precision::F32 { 1e-11 } else { 1e-16 };
        let mut branches = memory::filled(self.bound.batch(), 1, 0, "the batch")?;
        let mut share = |branch: &Branch, odds: [f64; 2]| {
            let weights = odds.map(|own| branch.weight * own / (odds[0] + odds[1]));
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
        self.run(code, 1.0, &mut share, &mut |branch| {
            branch.add_outputs(outputs, &mut sums[branch.sample * width..][..width]);
            Ok(())
        })?;
        Ok(sums)
    }

    fn run(
        &mut self,
        code: &DynamicCode,
        weight: f64,
        share: &mut Share<'_>,
        finish: &mut dyn FnMut(&Branch) -> Result<()>,
    ) -> Result<()> {
        self.bound.check_prepares(&code.prepares)?;
        check_memory(1, code.prepared.len())?;
        let batch = if weight > 0.0 { self.bound.batch() } else { 0 };
        let together = (AMPLITUDES_AT_ONCE >> code.prepared.len().max(4)).max(1);
        let mut watch = Watch { monitor: self.monitor, done: 0.0 };
        for first in (0..batch).step_by(together) {
            let roots = (first..batch.min(first + together)).map(|sample| self.root(code, sample, weight));
            let mut waves = Waves::new(roots.collect());
            while let Some((at, branches)) = waves.next() {
                watch.progress(0.0)?;
                match code.ops.get(at) {
                    Some(op) => self.step(op, at, branches, &mut waves, share, &watch)?,
                    None => {
                        branches.iter().try_for_each(&mut *finish)?;
                        watch.done +=
                            branches.iter().map(|branch| branch.weight).sum::<f64>() / weight / batch as f64;
                    }
                }
            }
        }
        Ok(())
    }

    fn root(&self, code: &DynamicCode, sample: usize, weight: f64) -> Branch {
        let (mut live, mut prepared) = (BitSet::default(), Vec::new());
        code.prepared.iter().for_each(|qubit| live.set(*qubit, true));
        self.bound.push_prepared(&code.prepares, sample, &mut prepared);
        let rank = |qubit: &Qubit| code.prepared.iter().filter(|other| *other < qubit).count() as u8;
        let mut amplitudes = vec![C64::ZERO; prepared.len()];
        let places: Vec<u8> = code.prepared.iter().map(rank).collect();
        spread(&places).zip(prepared).for_each(|(index, amplitude)| amplitudes[index] = amplitude);
        Branch {
            sample,
            weight,
            bits: BitSet::default(),
            live,
            ones: BitSet::default(),
            amplitudes,
            rounds: 0,
        }
    }

    fn step(
        &mut self,
        op: &Statement,
        at: usize,
        mut branches: Vec<Branch>,
        waves: &mut Waves,
        share: &mut Share<'_>,
        watch: &Watch<'_>,
    ) -> Result<()> {
        match op {
            Statement::Gates(segment) => {
                let mut live = segment.touched.clone();
                branches.iter().for_each(|branch| live.add(&branch.live));
                waves.fit(at, &mut branches, live.ones().count());
                self.apply(segment, &live, &mut branches, watch)?;
            }
            Statement::Measure { qubit, bit } => {
                branches = measure(branches, *qubit, *bit, share)?;
                if bit.is_none() {
                    branches = merge_alike(branches, self.engine.precision());
                }
            }
            Statement::Assign { bits, value } => {
                for branch in &mut branches {
                    let value = evaluate(value, branch)?;
                    (0..).zip(bits).for_each(|(place, bit)| branch.bits.set(*bit, value.bit(place)));
                }
            }
            Statement::JumpUnless { condition, to } => {
                let mut jumping = Vec::new();
                for branch in std::mem::take(&mut branches) {
                    if evaluate(condition, &branch)?.bits() > 0 { &mut branches } else { &mut jumping }
                        .push(branch);
                }
                waves.add(*to, jumping);
            }
            Statement::Endless => {
                return Err(Error::Circuit(format!(
                    "a `while` loop never ends, since nothing in it changes its condition; the limit for one shot \
                     is {LOOP_ITERATIONS} iterations"
                )));
            }
            Statement::Jump { to } => waves.add(*to, std::mem::take(&mut branches)),
            Statement::Repeat { to } => {
                branches.iter_mut().for_each(|branch| branch.rounds += 1);
                if branches.iter().any(|branch| branch.rounds > LOOP_ITERATIONS) {
                    return Err(Error::Circuit(format!(
                        "a `while` loop has not ended after {LOOP_ITERATIONS} iterations, the limit for one shot"
                    )));
                }
                waves.repeat(*to, merge_alike(std::mem::take(&mut branches), self.engine.precision()));
            }
        }
        waves.add(at + 1, branches);
        Ok(())
    }

    /// Applies the gates to all the branches in one call. Afterwards each has the `live` qubits.
    fn apply(
        &mut self,
        segment: &Segment,
        live: &BitSet,
        branches: &mut [Branch],
        watch: &Watch<'_>,
    ) -> Result<()> {
        let qubits: Vec<Qubit> = live.ones().collect();
        check_memory(branches.len(), qubits.len())?;
        let width = 1 << qubits.len();
        let is_blank = |branch: &Branch| {
            branch.amplitudes.len() == 1 && !qubits.iter().any(|qubit| branch.ones.get(*qubit))
        };
        let mut initial =
            vec![C64::ZERO; if branches.iter().all(is_blank) { 0 } else { branches.len() * width }];
        branches
            .iter_mut()
            .zip(initial.chunks_mut(width))
            .for_each(|(branch, row)| branch.move_into(&qubits, row));
        let job = self.log.compiling(|| segment.job(&qubits, !initial.is_empty()));
        self.bound.check_finite(job.nodes.iter().copied())?;
        let column = |node: &u32| match self.bound.shared(*node) {
            Some(number) => vec![modest_angle(*number)],
            None => branches
                .iter()
                .map(|branch| self.bound.number(Angle::Symbol(*node), branch.sample))
                .map(modest_angle)
                .collect(),
        };
        let columns: Vec<Vec<f64>> = job.nodes.iter().map(column).collect();
        let call = Call {
            batch: branches.len(),
            columns: &columns.iter().map(Vec::as_slice).collect::<Vec<_>>(),
            initial: if initial.is_empty() { Rows::NONE } else { Rows { data: &initial, width } },
            ask: Ask { state: true, ..Ask::default() },
            monitor: watch,
        };
        let is_long = branches.iter().any(|branch| branch.rounds > LONG_LOOP_ITERATIONS);
        let answer = if is_long && qubits.len() <= LONG_LOOP_QUBITS {
            let reason = "a long `while` loop on a small state is faster without a GPU's round trips";
            self.engine.run_on_cpu(&job.compiled, &call, reason, self.log)
        } else {
            self.engine.run(&job.compiled, &call, self.log)
        };
        let states = answer?.states;
        drop(initial);
        for (row, branch) in branches.iter_mut().enumerate() {
            let row = row * width..(row + 1) * width;
            branch.live = live.clone();
            branch.amplitudes = match &states {
                Amplitudes::F32(all) => normalised(&all[row]),
                Amplitudes::F64(all) => normalised(&all[row]),
            };
        }
        Ok(())
    }
}

/// Back ends take normalised states, and rounding would add up over a long loop.
fn normalised<T: Copy + Into<f64>>(amplitudes: &[Complex<T>]) -> Vec<C64> {
    let widened = || amplitudes.iter().map(|amplitude| C64::new(amplitude.re.into(), amplitude.im.into()));
    let scale = widened().map(|amplitude| amplitude.norm_sqr()).sum::<f64>().sqrt().recip();
    widened().map(|amplitude| amplitude * scale).collect()
}

fn measure(
    branches: Vec<Branch>,
    qubit: Qubit,
    bit: Option<Bit>,
    share: &mut Share<'_>,
) -> Result<Vec<Branch>> {
    let mut after = Vec::with_capacity(2 * branches.len());
    for branch in branches {
        if !branch.live.get(qubit) {
            after.push(branch);
            continue;
        }
        let odds = branch.odds(qubit);
        let results = share(&branch, odds)?.into_iter().zip(odds).zip([false, true]);
        let possible = results.filter(|((weight, _), _)| *weight > 0.0);
        after.extend(possible.map(|((weight, odds), value)| branch.collapsed(qubit, value, odds, weight)));
    }
    for branch in &mut after {
        match bit {
            Some(bit) => branch.bits.set(bit, branch.ones.get(qubit)),
            None => branch.ones.set(qubit, false),
        }
    }
    Ok(after)
}

fn evaluate(expression: &Classical, branch: &Branch) -> Result<num_bigint::BigInt> {
    let failed = |fault| Error::Circuit(format!("an expression on classical bits failed: {fault}"));
    expression.evaluate(&|bit| branch.bits.get(bit)).map_err(failed)
}

fn check_memory(branches: usize, qubits: usize) -> Result<()> {
    if qubits <= AMPLITUDES_AT_ONCE.ilog2() as usize {
        return Ok(());
    }
    let what = format!("a dynamic circuit with {qubits} qubits in its state");
    memory::check(memory::state_bytes(branches, qubits, HOST_BYTES_PER_AMPLITUDE), &what)
}

/// The successes among `trials`.
pub(crate) fn binomial(trials: u64, probability: f64, generator: &mut impl Rng) -> u64 {
    match trials {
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
