//! Divides branches between the results of a measurement.

use rand::rngs::Xoshiro256PlusPlus;

use super::Machine;
use super::branch::Branch;
use crate::compile::dynamic::FlatInstruction;
use crate::ir::circuit::{Bit, Qubit};
use crate::ir::job::Precision;
use crate::runtime::bind::Bound;
use crate::support::draws::binomial;
use crate::support::error::{Error, Result};

/// How a measurement divides a branch's weight between its two results, given their odds.
pub(super) type Divide<'a> = dyn FnMut(&Branch, [f64; 2]) -> Result<[f64; 2]> + 'a;

/// What decides the course of a branch.
pub(super) enum Chance<'a> {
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

    pub fn generator(&mut self) -> Result<&mut Xoshiro256PlusPlus> {
        match self {
            Self::Weighed(_) => Err(Error::Internal("exact branches were given noise".to_owned())),
            Self::Drawn(generator) => Ok(generator),
        }
    }
}

impl Machine<'_> {
    /// Carries out the measurement at an instruction. The branches know the odds of its qubit, if it is in their states.
    pub(super) fn measure(
        &self,
        branches: &mut Vec<Branch>,
        (at, qubit, bit): (usize, Qubit, Option<Bit>),
        chance: &mut Chance<'_>,
    ) -> Result<()> {
        let code = &self.jobs.code;
        // Postselections would magnify what only rounding has made possible.
        let least =
            if code.postselects { least_probability(self.engine.precision(), code.gates) } else { 0.0 };
        let wanted = match code.instructions.get(at + 1) {
            Some(FlatInstruction::Require { value, .. }) => Some(usize::from(*value)),
            _ => None,
        };
        for place in 0..branches.len() {
            let branch = &mut branches[place];
            let Some(mut odds) = branch.odds(qubit) else { continue };
            odds = odds.map(|own| if own < least * (odds[0] + odds[1]) { 0.0 } else { own });
            // Where all runs share one state, drawing the rejected ones again would only repeat this.
            if let Some(wanted) = wanted.filter(|wanted| branch.is_certain && odds[*wanted] > 0.0) {
                odds[1 - wanted] = 0.0;
            }
            branch.is_certain &= odds.contains(&0.0);
            let [zeros, ones] = chance.divide(branch, odds)?;
            let other = (zeros > 0.0 && ones > 0.0).then(|| Branch { weight: ones, ..branch.clone() });
            branch.weight = if zeros > 0.0 { zeros } else { ones };
            branch.collapse(qubit, zeros <= 0.0);
            if let Some(mut other) = other {
                other.collapse(qubit, true);
                branches.push(other);
            }
        }
        branches.retain(|branch| branch.weight > 0.0);
        for branch in branches {
            match bit {
                Some(bit) => branch.set_bit(bit, branch.ones.get(qubit)),
                None => branch.ones.set(qubit, false),
            }
        }
        Ok(())
    }
}

/// The least probability of a result that a state vector can tell from its rounding errors, after so many gates.
pub(crate) fn least_probability(precision: Precision, gates: usize) -> f64 {
    let epsilon = if precision == Precision::F32 { f32::EPSILON.into() } else { f64::EPSILON };
    epsilon * epsilon * (64 + gates) as f64
}

/// The error of a postselection that no run of a sample passes.
pub(crate) fn impossible(
    (qubit, value): (Qubit, bool),
    (bound, sample): (&Bound<'_>, usize),
    precision: Precision,
) -> Error {
    let advice =
        if precision == Precision::F32 { "; the precision f64 tells rarer results from that" } else { "" };
    Error::Circuit(format!(
        "the circuit postselects what cannot happen{}: qubit {qubit} never reads {} there, to within rounding{advice}",
        bound.sample_text(sample),
        u8::from(value),
    ))
}
