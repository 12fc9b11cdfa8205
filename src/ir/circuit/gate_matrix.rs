//! Gates as matrices.

use super::Qubit;
use super::expr::Angle;
use super::gate::{Gate, Operator, Pauli};
use super::output::Term;
use super::pauli;
use super::sum::SumOperator;
use crate::support::linalg::{C64, Matrix};

impl Gate {
    /// The product of a unitary gate with constant angles and a matrix over `qubits`, which include the gate's.
    pub fn times(&self, qubits: &[Qubit], matrix: &Matrix) -> Matrix {
        let own = if self.inverse { own_matrix(self).adjoint() } else { own_matrix(self) };
        let bit = |qubit: Qubit| qubits.iter().position(|it| *it == qubit).map_or(0, |place| 1usize << place);
        let spread =
            |local: usize| self.targets.iter().enumerate().map(|(i, it)| (local >> i & 1) * bit(*it)).sum();
        let offsets: Vec<usize> = (0..own.size).map(spread).collect();
        let mut product = matrix.clone();
        for base in (0..matrix.size).filter(|row| row & spread(own.size - 1) == 0) {
            if self.controls.iter().any(|control| (base & bit(control.qubit) != 0) != control.value) {
                continue;
            }
            for (row, column) in
                (0..own.size).flat_map(|row| (0..matrix.size).map(move |column| (row, column)))
            {
                let terms = offsets
                    .iter()
                    .enumerate()
                    .map(|(k, offset)| own[(row, k)] * matrix[(base | offset, column)]);
                product[(base | offsets[row], column)] = terms.sum();
            }
        }
        product
    }
}

fn own_matrix(gate: &Gate) -> Matrix {
    let constant = |angle: &Angle| match angle {
        Angle::Constant(value) => *value,
        Angle::Symbol(_) => f64::NAN,
    };
    let angles: Vec<f64> = gate.angles.iter().map(constant).collect();
    match &gate.operator {
        Operator::Standard(definition) => definition.matrix(&angles),
        Operator::Unitary(matrix) => Matrix::clone(matrix),
        Operator::Sum(SumOperator::Matrix { conjugated }) => gate.entries(*conjugated, |place| angles[place]),
        Operator::Sum(SumOperator::Evolution(strings)) => {
            let weighted =
                |(term, weight): (&Term, &f64)| Term { weight: term.weight * weight, ..term.clone() };
            let strings: Vec<Term> = strings.iter().zip(&angles[1..]).map(weighted).collect();
            let places: Vec<Qubit> = (0..gate.targets.len() as Qubit).collect();
            pauli::matrix(&strings, &places).evolution(angles[0] / 2.0)
        }
        Operator::Channel(_) | Operator::NonUnitary(_) => unreachable!("only unitaries are multiplied"),
        Operator::Evolve(paulis) => {
            let (sin, cos) = (angles[0] / 2.0).sin_cos();
            Matrix::from_fn(1 << paulis.len(), |row, column| {
                let entry = |(i, pauli): (usize, &Pauli)| match (pauli, row >> i & 1, column >> i & 1) {
                    (Pauli::X, 0, 1) | (Pauli::X, 1, 0) | (Pauli::Z, 0, 0) => C64::ONE,
                    (Pauli::Y, 0, 1) => -C64::I,
                    (Pauli::Y, 1, 0) => C64::I,
                    (Pauli::Z, 1, 1) => -C64::ONE,
                    _ => C64::ZERO,
                };
                let pauli: C64 = paulis.iter().enumerate().map(entry).product();
                cos * f64::from(row == column) - C64::I * sin * pauli
            })
        }
    }
}
