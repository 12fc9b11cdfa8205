//! What a circuit's `expect` and `probs` statements ask for.

use super::expr::Angle;
use super::{Circuit, Prepare, Qubit};
use crate::support::error::{Error, Result};

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Output {
    /// One output: the expectation of a sum of terms.
    Expect(Vec<Term>),
    /// 2^n outputs: the distribution of these distinct qubits, the first least significant.
    Probs(Vec<Qubit>),
}

impl Output {
    /// How many numbers this adds to the circuit's outputs.
    pub fn width(&self) -> usize {
        match self {
            Self::Expect(_) => 1,
            Self::Probs(qubits) => 1 << qubits.len(),
        }
    }

    /// The qubits that it reads. One may come several times.
    pub fn qubits(&self) -> impl Iterator<Item = Qubit> {
        let (terms, qubits) = match self {
            Self::Expect(terms) => (&terms[..], &[][..]),
            Self::Probs(qubits) => (&[][..], &qubits[..]),
        };
        terms.iter().flat_map(|term| &term.factors).map(|factor| factor.0).chain(qubits.iter().copied())
    }
}

/// A weighted product of factors on distinct qubits, in rising order. With none it is a constant.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Term {
    pub weight: f64,
    pub factors: Vec<(Qubit, Factor)>,
}

impl Term {
    /// The projector on one outcome of some qubits, the first least significant.
    pub fn projector(qubits: &[Qubit], outcome: usize) -> Self {
        let factor = |(bit, qubit): (usize, &Qubit)| (*qubit, [Factor::P0, Factor::P1][outcome >> bit & 1]);
        let mut factors: Vec<_> = qubits.iter().enumerate().map(factor).collect();
        factors.sort_unstable();
        Self { weight: 1.0, factors }
    }

    /// The Pauli string with these masks over some qubits: X on `x & !z`, Y on `x & z` and Z on `z & !x`.
    pub fn string(qubits: &[Qubit], x: usize, z: usize) -> Self {
        let paulis = [None, Some(Factor::X), Some(Factor::Z), Some(Factor::Y)];
        let factor =
            |(bit, qubit): (usize, &Qubit)| Some((*qubit, paulis[x >> bit & 1 | (z >> bit & 1) << 1]?));
        let mut factors: Vec<_> = qubits.iter().enumerate().filter_map(factor).collect();
        factors.sort_unstable();
        Self { weight: 1.0, factors }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Factor {
    X,
    Y,
    Z,
    /// The projector on 0.
    P0,
    /// The projector on 1.
    P1,
}

/// A share of an `Expect` output that depends on the circuit's values. The output is the sum of its own terms
/// and of its parts. No method of simulation reads these: the runtime derives a circuit without them.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct SymbolicPart {
    pub output: u32,
    pub form: PartForm,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum PartForm {
    /// The expectation of the terms, times a symbol.
    Weighted(Angle, Vec<Term>),
    /// The probability of finding some qubits in the state that this would prepare. It is the whole output.
    Overlap(Prepare),
}

impl PartForm {
    pub fn angles(&self) -> impl Iterator<Item = &Angle> {
        let (first, second) = match self {
            Self::Weighted(weight, _) => (std::slice::from_ref(weight), &[][..]),
            Self::Overlap(state) => (&state.real[..], &state.imaginary[..]),
        };
        first.iter().chain(second)
    }

    pub fn angles_mut(&mut self) -> impl Iterator<Item = &mut Angle> {
        let (first, second) = match self {
            Self::Weighted(weight, _) => (std::slice::from_mut(weight), &mut [][..]),
            Self::Overlap(state) => (&mut state.real[..], &mut state.imaginary[..]),
        };
        first.iter_mut().chain(second)
    }

    /// The qubits that it reads. One may come several times.
    pub fn qubits(&self) -> Vec<Qubit> {
        match self {
            Self::Weighted(_, terms) => terms.iter().flat_map(|term| &term.factors).map(|it| it.0).collect(),
            Self::Overlap(state) => state.qubits.clone(),
        }
    }
}

impl Circuit {
    pub(crate) fn require_outputs(&self) -> Result<()> {
        let refusal = || Error::Circuit("the circuit has no outputs: add an `expect` or `probs`".to_owned());
        self.outputs.first().map(drop).ok_or_else(refusal)
    }

    pub(crate) fn parts_of(&self, output: usize) -> &[SymbolicPart] {
        let [first, end] =
            [output, output + 1].map(|at| self.parts.partition_point(|it| (it.output as usize) < at));
        &self.parts[first..end]
    }
}
