//! One history of measurement results, with the state that it leaves.

use smallvec::SmallVec;

use crate::compile::reduce::{observable_term, spread};
use crate::ir::circuit::Qubit;
use crate::ir::circuit::output::{Factor, Output, Term};
use crate::support::bits::{BitSet, odd};
use crate::support::linalg::C64;

/// A measured qubit leaves the state, which halves it, and comes back when a gate next needs it.
#[derive(Debug, Clone)]
pub(super) struct Branch {
    pub sample: usize,
    /// A whole number of shots, or a probability.
    pub weight: f64,
    pub bits: BitSet,
    /// The qubits in `amplitudes`; the lowest is the least significant.
    pub live: BitSet,
    /// Those of the other qubits that are at 1.
    pub ones: BitSet,
    /// Normalised.
    pub amplitudes: Vec<C64>,
    /// The loop iterations so far.
    pub rounds: u32,
}

impl Branch {
    /// The probabilities of 0 and 1 on a live qubit.
    pub fn odds(&self, qubit: Qubit) -> [f64; 2] {
        let mut odds = [0.0; 2];
        for (at, run) in self.amplitudes.chunks(1 << self.live.rank(qubit)).enumerate() {
            odds[at % 2] += run.iter().map(C64::norm_sqr).sum::<f64>();
        }
        odds
    }

    /// The branch in which a live qubit was found at `value`, which had this probability.
    pub fn collapsed(&self, qubit: Qubit, value: bool, probability: f64, weight: f64) -> Self {
        let (scale, mut amplitudes) =
            (probability.sqrt().recip(), Vec::with_capacity(self.amplitudes.len() / 2));
        for run in self.amplitudes.chunks(1 << self.live.rank(qubit)).skip(value.into()).step_by(2) {
            amplitudes.extend(run.iter().map(|amplitude| amplitude * scale));
        }
        let (bits, mut live, mut ones) = (self.bits.clone(), self.live.clone(), self.ones.clone());
        live.set(qubit, false);
        ones.set(qubit, value);
        Self { weight, bits, live, ones, amplitudes, ..*self }
    }

    /// Moves the state into `row`: zeros over these rising qubits, which include the live ones.
    pub fn move_into(&mut self, qubits: &[Qubit], row: &mut [C64]) {
        let (mut places, mut base) = (SmallVec::<[u8; 32]>::new(), 0);
        for (place, qubit) in (0..).zip(qubits) {
            places.extend(self.live.get(*qubit).then_some(place));
            base |= usize::from(self.ones.get(*qubit)) << place;
            self.ones.set(*qubit, false);
        }
        let unmoved = (0..).zip(&places).take_while(|(own, place)| own == *place).count();
        let amplitudes = std::mem::take(&mut self.amplitudes);
        for (at, run) in spread(&places[unmoved..]).zip(amplitudes.chunks(1 << unmoved)) {
            row[base | at..][..run.len()].copy_from_slice(run);
        }
    }

    /// Adds the branch's outputs, times its weight, to `sums`.
    pub fn add_outputs(&self, outputs: &[Output], mut sums: &mut [f64]) {
        let weight = self.weight / self.amplitudes.iter().map(C64::norm_sqr).sum::<f64>();
        for output in outputs {
            let own;
            (own, sums) = sums.split_at_mut(output.width());
            match output {
                Output::Expect(terms) => {
                    own[0] += weight * terms.iter().map(|term| self.expectation(term)).sum::<f64>()
                }
                Output::Probs(qubits) => {
                    let places = qubits.iter().enumerate();
                    let base: usize = places
                        .clone()
                        .map(|(place, qubit)| usize::from(self.ones.get(*qubit)) << place)
                        .sum();
                    let moves: Vec<(u32, usize)> = places
                        .filter(|(_, qubit)| self.live.get(**qubit))
                        .map(|(to, qubit)| (self.live.rank(*qubit), to))
                        .collect();
                    for (index, amplitude) in self.amplitudes.iter().enumerate() {
                        let outcome = moves
                            .iter()
                            .fold(base, |outcome, (from, to)| outcome | (index >> from & 1) << to);
                        own[outcome] += weight * amplitude.norm_sqr();
                    }
                }
            }
        }
    }

    fn expectation(&self, term: &Term) -> f64 {
        let factors =
            |live: bool| term.factors.iter().filter(move |(qubit, _)| self.live.get(*qubit) == live);
        let settled = |&(qubit, factor): &(Qubit, Factor)| match (factor, self.ones.get(qubit)) {
            (Factor::Z | Factor::P0, false) | (Factor::P1, true) => 1.0,
            (Factor::Z, true) => -1.0,
            _ => 0.0,
        };
        let masks = observable_term(factors(true).map(|&(qubit, factor)| (self.live.rank(qubit), factor)));
        let mut sum = C64::ZERO;
        for (index, amplitude) in
            (0..).zip(&self.amplitudes).filter(|(index, _)| masks.projector.holds(*index))
        {
            let product = self.amplitudes[(index ^ masks.x) as usize].conj() * amplitude;
            sum += if odd(index & masks.z) { -product } else { product };
        }
        term.weight
            * factors(false).map(settled).product::<f64>()
            * (sum * C64::I.powu((masks.x & masks.z).count_ones())).re
    }
}
