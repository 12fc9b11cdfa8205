//! Takes all branches through a step.

use std::rc::Rc;

use super::ExactRun;
use super::branch::{ExactBranch, KeptRows, add_alike, live_in};
use crate::backend::Monitor;
use crate::compile::dynamic::Segment;
use crate::compile::dynamic::exact::ExactStep;
use crate::compile::reduce::Tail;
use crate::ir::circuit::Qubit;
use crate::ir::circuit::classical::Classical;
use crate::ir::job::Precision;
use crate::runtime::branches::{
    endless_loop, evaluate, impossible, least_probability, long_loop, too_many_branches,
};
use crate::support::error::{Error, Result};
use crate::support::limits::LOOP_ITERATIONS;

/// A call gathers the branches once one has so many parts, or a state vector has lost so many qubits. The latter
/// finds the results that cannot come.
const MOST_PARTS: usize = 8;
const MOST_NARROWED: usize = 4;

/// A postselection that no run may have passed.
#[derive(Clone, Copy)]
pub(super) struct DoubtfulPostselection {
    /// The base-2 logarithm of the probability that rounding can explain.
    log_weight: f64,
    wanted: (Qubit, bool),
}

impl<'a> ExactRun<'a> {
    pub(super) fn step(&mut self, step: &'a ExactStep, branches: &mut Vec<ExactBranch>) -> Result<()> {
        if branches.is_empty() {
            return Ok(());
        }
        self.watch.progress(0.0)?;
        let is_mixed = self.jobs.code.is_mixed;
        let results = |branches: &[ExactBranch], qubit: Qubit| -> Vec<ExactBranch> {
            let both =
                |branch: &ExactBranch| [false, true].map(|value| branch.collapsed(qubit, value, is_mixed));
            branches.iter().flat_map(both).flatten().collect()
        };
        match step {
            ExactStep::Gates(segment) => {
                let is_outside =
                    |_: &&Tail| !live_in(branches).ones().any(|qubit| segment.touched.get(qubit));
                let Some(permutation) = self.jobs.code.permutation(segment).filter(is_outside) else {
                    return self.apply(Some(segment), branches);
                };
                self.bound.check_finite(segment.nodes())?;
                branches.iter_mut().for_each(|branch| permutation.apply_to(&mut branch.record.ones));
            }
            ExactStep::Read(reading) => return self.read(reading, branches),
            &ExactStep::Postselect { qubit, value, named } => {
                return self.postselect((qubit, value, named), branches);
            }
            &ExactStep::Measure { qubit, bit } => {
                *branches = results(branches, qubit);
                branches.iter_mut().for_each(|it| it.record.bits.set(bit, it.record.ones.get(qubit)));
            }
            &ExactStep::Reset(qubit) => {
                *branches = match is_mixed {
                    true => branches.iter().filter_map(|branch| branch.traced(qubit, None, true)).collect(),
                    false => results(branches, qubit),
                };
                branches.iter_mut().for_each(|branch| branch.record.ones.set(qubit, false));
            }
            ExactStep::Forget(bits) => {
                branches
                    .iter_mut()
                    .for_each(|it| bits.iter().for_each(|bit| it.record.bits.set(*bit, false)));
            }
            ExactStep::Assign { bits, value } => {
                for (value, branch) in self.values(value, branches)?.into_iter().zip(&mut *branches) {
                    (0..).zip(bits).for_each(|(place, bit)| branch.record.bits.set(*bit, value.bit(place)));
                }
            }
            ExactStep::If { condition, then, otherwise } => {
                let mut others = self.part_off(condition, branches)?;
                then.iter().try_for_each(|step| self.step(step, branches))?;
                otherwise.iter().try_for_each(|step| self.step(step, &mut others))?;
                branches.extend(others);
            }
            ExactStep::While { condition, body, can_end } => {
                self.repeat((condition, body, *can_end), branches)?
            }
            ExactStep::Open(qubit, openings) => {
                for at in 0..branches.len() {
                    let tag = branches[at].record.tag;
                    let own = &openings[openings.partition_point(|opening| opening.from < tag)..];
                    for opening in own.iter().take_while(|opening| opening.from == tag) {
                        let mut opened = branches[at].traced(*qubit, Some(opening.factor), true);
                        opened.iter_mut().for_each(|branch| branch.record.tag = opening.to);
                        branches.extend(opened);
                    }
                }
            }
            ExactStep::Close(tags) => {
                branches.retain(|branch| tags.binary_search(&branch.record.tag).is_err())
            }
        }
        self.tidy(branches)
    }

    /// Keeps the branches few, and each of them short.
    fn tidy(&mut self, branches: &mut Vec<ExactBranch>) -> Result<()> {
        let is_due = if self.jobs.code.is_mixed {
            add_alike(branches);
            branches.iter().any(|branch| branch.parts.len() > MOST_PARTS)
        } else {
            branches.len() > self.most_branches
                || branches.len() > 1
                    && branches.iter().any(|branch| branch.parts[0].narrowed() >= MOST_NARROWED)
        };
        if is_due {
            self.apply(None, branches)?;
        }
        if branches.len() > self.most_branches { Err(too_many_branches()) } else { Ok(()) }
    }

    /// Makes a call. State vectors that only rounding has made are dropped, and so are those too light to matter.
    /// A density matrix is dropped only if it is exactly 0 and has no slope.
    fn apply(&mut self, gates: Option<&Segment>, branches: &mut Vec<ExactBranch>) -> Result<()> {
        let (code, samples) = (&self.jobs.code, self.samples.len());
        if code.is_mixed || branches.len() == 1 {
            let (kept, may_drop) =
                (self.advance(gates, branches)?, code.is_mixed && !self.jobs.trains_strengths);
            let mut norms = kept.squared_norms.chunks(samples);
            branches
                .retain(|_| !may_drop || norms.next().is_some_and(|own| own.iter().any(|norm| *norm != 0.0)));
            return Ok(());
        }
        let (least, lightest) = (self.least_probability().log2(), self.negligible().log2());
        let bounds = |branch: &ExactBranch| {
            let part = branch.parts[0].clone();
            (0..samples).map(move |sample| {
                let whole = part.kept.as_ref().map_or(0.0, |kept| kept.log_weight([part.block], sample));
                if code.postselects { whole + least } else { lightest.max(whole + least) }
            })
        };
        let bounds: Vec<f64> = branches.iter().flat_map(bounds).collect();
        let (kept, mut blocks) = (self.advance(gates, branches)?, bounds.chunks(samples).enumerate());
        branches.retain(|_| {
            blocks.next().is_some_and(|(block, bounds)| {
                (0..samples).any(|it| kept.log_weight([block], it) > bounds[it])
            })
        });
        Ok(())
    }

    /// Makes each branch one block of the same rows, which it gives unless there is no branch.
    fn weighed(&mut self, branches: &mut Vec<ExactBranch>) -> Result<Option<Rc<KeptRows>>> {
        let Some(first) = branches.first() else { return Ok(None) };
        let is_among = |kept: &&Rc<KeptRows>| {
            branches.iter().all(|branch| branch.block().is_some_and(|(own, _)| Rc::ptr_eq(own, kept)))
        };
        if first.block().map(|block| block.0).filter(is_among).is_none() {
            self.apply(None, branches)?;
        }
        Ok(branches.first().and_then(|branch| branch.parts[0].kept.clone()))
    }

    /// For each sample, the base-2 logarithm of the branches' probability.
    pub(super) fn log_weights(&mut self, branches: &mut Vec<ExactBranch>) -> Result<Vec<f64>> {
        let kept = self.weighed(branches)?;
        let blocks =
            || branches.iter().filter(|branch| branch.record.tag == 0).map(|branch| branch.parts[0].block);
        let of_sample =
            |sample| kept.as_ref().map_or(f64::NEG_INFINITY, |kept| kept.log_weight(blocks(), sample));
        Ok((0..self.samples.len()).map(of_sample).collect())
    }

    fn postselect(
        &mut self,
        (qubit, value, named): (Qubit, bool, Qubit),
        branches: &mut Vec<ExactBranch>,
    ) -> Result<()> {
        let (before, is_mixed) = (self.log_weights(branches)?, self.jobs.code.is_mixed);
        *branches = branches.iter().filter_map(|branch| branch.collapsed(qubit, value, is_mixed)).collect();
        let (after, least) = (self.log_weights(branches)?, self.least_probability().log2());
        for (sample, (before, after)) in before.into_iter().zip(after).enumerate() {
            if after > before + least {
                self.log_kept[sample] += (after - before).min(0.0);
                self.least_postselected = self.least_postselected.min((after - before).exp2());
            } else if self.doubts[sample].is_none_or(|doubt| doubt.log_weight < before + least) {
                self.doubts[sample] =
                    Some(DoubtfulPostselection { log_weight: before + least, wanted: (named, value) });
            }
        }
        Ok(())
    }

    /// At the top level, refuses to go on with nothing but rounding errors.
    pub(super) fn check_doubts(&mut self, branches: &mut Vec<ExactBranch>) -> Result<()> {
        if self.doubts.iter().any(Option::is_some) {
            for (at, left) in self.log_weights(branches)?.into_iter().enumerate() {
                if let Some(doubt) = self.doubts[at].take().filter(|doubt| left <= doubt.log_weight) {
                    return Err(impossible(
                        doubt.wanted,
                        (self.bound, self.samples[at]),
                        self.engine.precision(),
                    ));
                }
            }
        }
        Ok(())
    }

    /// A postselection divides the rounding errors by its probability, or by the root of that in a state vector.
    pub(super) fn warn_of_rare_results(&self) {
        let (share, is_f32) =
            (self.least_probability() / self.least_postselected, self.engine.precision() == Precision::F32);
        let bound = if self.jobs.code.is_mixed { share / 2.0 } else { share.sqrt() };
        // Errors are usually a tenth of their bound.
        if self.least_postselected < 0.1 && bound > if is_f32 { 1e-3 } else { 1e-8 } {
            let advice = if is_f32 { "; the precision f64 keeps more" } else { "" };
            let power = self.least_postselected.log10().ceil();
            self.engine.warn(format!(
                "a postselection has a probability below 1e{power}, so results may have lost digits{advice}"
            ));
        }
    }

    fn repeat(
        &mut self,
        (condition, body, can_end): (&Classical, &'a [ExactStep], bool),
        branches: &mut Vec<ExactBranch>,
    ) -> Result<()> {
        let (code, mut looping) = (&self.jobs.code, std::mem::take(branches));
        // Later postselections may favour what is light now. Only a loop that measures has an endless tail to cut.
        let negligible = match (code.postselects, measures(body)) {
            (false, _) => self.negligible().log2(),
            (true, true) => 2.0 * self.negligible().log2(),
            (true, false) => f64::NEG_INFINITY,
        };
        let mut references = vec![if code.postselects { f64::NEG_INFINITY } else { 0.0 }; self.samples.len()];
        while self.weighed(&mut looping)?.is_some() {
            let mut ended = self.part_off(condition, &mut looping)?;
            let weights = self.log_weights(&mut ended)?;
            references
                .iter_mut()
                .zip(weights)
                .for_each(|(reference, weight)| *reference = reference.max(weight));
            if !ended.is_empty() {
                branches.extend(ended);
                self.tidy(branches)?;
            }
            self.drop_lighter(&mut looping, |sample| references[sample] + negligible)?;
            if !can_end {
                self.fail_unless_light(std::mem::take(&mut looping), endless_loop())?;
            }
            let late = looping.extract_if(.., |branch| branch.iterations >= LOOP_ITERATIONS).collect();
            self.fail_unless_light(late, long_loop())?;
            looping.iter_mut().for_each(|branch| branch.iterations += 1);
            body.iter().try_for_each(|step| self.step(step, &mut looping))?;
        }
        Ok(())
    }

    /// Drops the records whose states have no more than this logarithm of a weight in each sample.
    fn drop_lighter(&mut self, branches: &mut Vec<ExactBranch>, bound: impl Fn(usize) -> f64) -> Result<()> {
        let Some(kept) = self.weighed(branches)? else { return Ok(()) };
        // Tagged branches follow the state that has their bits.
        let mut is_heavy = true;
        branches.retain(|branch| {
            if branch.record.tag == 0 {
                is_heavy = (0..self.samples.len())
                    .any(|it| kept.log_weight([branch.parts[0].block], it) > bound(it));
            }
            is_heavy
        });
        Ok(())
    }

    /// Branches are followed although they may be impossible, and those must not fail the run.
    fn fail_unless_light(&mut self, mut failing: Vec<ExactBranch>, error: Error) -> Result<()> {
        let (least, kept) = (self.least_probability().max(self.negligible()).log2(), self.log_kept.clone());
        self.drop_lighter(&mut failing, |sample| kept[sample] + least)?;
        if failing.iter().any(|branch| branch.record.tag == 0) { Err(error) } else { Ok(()) }
    }

    /// The expression's value in each branch that is left.
    fn values(
        &mut self,
        expression: &Classical,
        branches: &mut Vec<ExactBranch>,
    ) -> Result<Vec<num_bigint::BigInt>> {
        let (mut values, mut fault, sample) = (Vec::new(), None, (self.bound, self.samples[0]));
        let fails = |branch: &mut ExactBranch| match evaluate(expression, &branch.record.bits, sample) {
            Ok(value) => {
                values.push(value);
                false
            }
            Err(error) => {
                fault = Some(error);
                true
            }
        };
        let failing = branches.extract_if(.., fails).collect();
        fault.map_or(Ok(()), |error| self.fail_unless_light(failing, error))?;
        Ok(values)
    }

    /// Takes out the branches in which the condition does not hold.
    fn part_off(
        &mut self,
        condition: &Classical,
        branches: &mut Vec<ExactBranch>,
    ) -> Result<Vec<ExactBranch>> {
        let mut values = self.values(condition, branches)?.into_iter();
        Ok(branches.extract_if(.., |_| values.next().is_some_and(|value| value.bits() == 0)).collect())
    }

    /// The least share of a branch's weight that can be told from rounding errors. Those of a density matrix are not
    /// squared.
    fn least_probability(&self) -> f64 {
        let squared = least_probability(self.engine.precision(), self.jobs.code.gates);
        if self.jobs.code.is_mixed { 2.0 * squared.sqrt() } else { squared }
    }

    /// A probability that no result feels. Gradients feel its root.
    fn negligible(&self) -> f64 {
        match (self.engine.precision(), self.tape.is_some()) {
            (Precision::F32, _) => 1e-12,
            (_, false) => 1e-16,
            (_, true) => 1e-23,
        }
    }
}

fn measures(steps: &[ExactStep]) -> bool {
    steps.iter().any(|step| match step {
        ExactStep::If { then, otherwise, .. } => measures(then) || measures(otherwise),
        ExactStep::While { body, .. } => measures(body),
        _ => matches!(step, ExactStep::Measure { .. }),
    })
}
