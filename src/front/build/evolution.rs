//! Exact evolution under a sum of Pauli strings.

use super::draft::Draft;
use super::memo::Memo;
use crate::ir::circuit::Qubit;
use crate::ir::circuit::expr::{Angle, Binary};
use crate::ir::circuit::gate::{Gate, Operator};
use crate::ir::circuit::output::Term;
use crate::ir::circuit::pauli;
use crate::support::diagnostic::Fault;
use crate::support::interrupt;
use crate::support::limits;
use crate::support::linalg::C64;

impl Draft {
    /// exp(-i angle/2 H): a rotation for each term if they commute, and otherwise for each term of H in its
    /// eigenbasis, where all are products of Z. Either way the angle stays symbolic.
    pub(super) fn evolve_sum(&mut self, angle: Angle, terms: &[Term]) -> Result<(), Fault> {
        let mut qubits: Vec<Qubit> = terms.iter().flat_map(|term| &term.factors).map(|it| it.0).collect();
        qubits.sort_unstable();
        qubits.dedup();
        qubits.last().map(|last| self.circuit.qubit(*last as usize)).transpose()?;
        let strings = pauli::strings(terms)?;
        if pauli::commute(&strings) {
            return self.rotations(angle, &strings);
        }
        if qubits.len() > limits::UNITARY_QUBITS {
            let what = "too many qubits in an evolution whose terms do not commute";
            let hint = "give each term its own `evolve`, which makes a Trotter step";
            return Err(Fault::limit(what, limits::UNITARY_QUBITS).hint(hint));
        }
        static EIGENBASES: Memo<Vec<f64>> = Memo::new();
        let matrix = pauli::matrix(&strings, &qubits);
        let (vectors, energies) = EIGENBASES.get(&matrix, || {
            // The solver cannot be stopped, and takes seconds for a large matrix.
            let eigen = if matrix.size > 128 {
                let matrix = matrix.clone();
                let solved =
                    interrupt::on_thread(std::thread::Builder::new(), move || Ok(matrix.hermitian_eigen()));
                solved.map_err(|error| Fault::new(error.to_string()))?
            } else {
                matrix.hermitian_eigen()
            };
            let eigen = eigen.map(|eigen| (eigen.vectors, eigen.values));
            eigen.ok_or_else(|| Fault::new("the eigenvectors that this evolution needs could not be found"))
        })?;
        let diagonal = energies.into_iter().enumerate().map(|(i, energy)| (i, i, C64::from(energy)));
        let diagonal = pauli::decompose(diagonal, &qubits)?;
        let basis = Gate::new(Operator::Unitary(vectors), &[], &qubits);
        self.budget.grant(8, 0);
        self.gate(Gate { inverse: true, ..basis.clone() })?;
        self.rotations(angle, &diagonal)?;
        self.gate(basis)
    }

    fn rotations(&mut self, angle: Angle, strings: &[Term]) -> Result<(), Fault> {
        strings.iter().try_for_each(|term| {
            self.budget.grant(6 + term.factors.len() as u64, 64);
            let scaled = self.binary(Binary::Multiply, Angle::Constant(term.weight), angle)?;
            self.evolve(scaled, &term.factors)
        })
    }
}
