//! What a circuit's `expect` and `probs` statements ask for.

use super::Qubit;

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
