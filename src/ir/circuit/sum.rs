//! The gates that have no short spelling in rotations. Each is applied as a sum of Pauli strings.

use std::sync::Arc;

use super::gate::Gate;
use super::output::{Factor, Term};
use crate::support::linalg::{C64, Matrix};

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum SumOperator {
    /// exp(-i angle/2 H). The gate's first angle is that one, and each further one multiplies a string of H. The
    /// strings have no projectors, and their qubits are places among the gate's targets.
    Evolution(Arc<[Term]>),
    /// A unitary, or its conjugate. The gate's angles are the real parts of its entries, row by row, and then their
    /// imaginary parts. The first target is the least significant.
    Matrix { conjugated: bool },
}

impl SumOperator {
    /// Its name in the language.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Evolution(_) => "evolve",
            Self::Matrix { .. } => "unitary",
        }
    }

    /// The operator whose matrix has the conjugate entries.
    pub fn conjugate(&self) -> Self {
        let Self::Evolution(strings) = self else {
            return Self::Matrix { conjugated: *self == Self::Matrix { conjugated: false } };
        };
        let conjugate = |term: &Term| {
            let is_real = term.factors.iter().filter(|factor| factor.1 == Factor::Y).count() % 2 == 0;
            Term { weight: if is_real { -term.weight } else { term.weight }, ..term.clone() }
        };
        Self::Evolution(strings.iter().map(conjugate).collect())
    }
}

impl Gate {
    /// The matrix of a [`SumOperator::Matrix`] whose angle at each place is this number. It ignores `inverse`.
    pub fn entries(&self, conjugated: bool, number: impl Fn(usize) -> f64) -> Matrix {
        let (size, sign) = (1 << self.targets.len(), if conjugated { -1.0 } else { 1.0 });
        Matrix::from_fn(size, |row, column| {
            C64::new(number(row * size + column), sign * number((size + row) * size + column))
        })
    }
}
