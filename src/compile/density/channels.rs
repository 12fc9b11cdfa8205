//! Channels on a density matrix, as scales and constant matrices.

use std::f64::consts::FRAC_PI_2;
use std::sync::Arc;

use super::transfer::{LocalForm, X, Y, Z, local_form, of_kraus};
use super::writer::{JobWriter, bits_of};
use crate::ir::channels::{Channel, ChannelKind, Transfer};
use crate::ir::circuit::Qubit;
use crate::ir::circuit::expr::{Angle, Binary, Node};
use crate::ir::circuit::gate::{Control, Gate, NonUnitary, Operator};
use crate::support::linalg::{C64, Matrix};

const ONE: Angle = Angle::Constant(1.0);

pub(super) enum KrausForm {
    Local(LocalForm),
    Whole(Arc<Matrix>),
}

impl JobWriter {
    pub(super) fn channel(&mut self, channel: &Channel, gate: &Gate) {
        match channel {
            Channel::Standard(definition) => {
                let transfer = definition.transfer(&mut self.exprs, &gate.angles);
                // A readout error shifts whichever axis is read.
                let shifted: &[usize] =
                    if definition.kind == ChannelKind::ReadoutError { &[X, Y, Z] } else { &[Z] };
                self.standard(transfer, shifted, &gate.targets);
            }
            Channel::Kraus(operators) => self.kraus(operators, &gate.targets),
        }
    }

    fn standard(&mut self, Transfer { factors, shift }: Transfer, shifted: &[usize], qubits: &[Qubit]) {
        let constants: Option<Vec<f64>> = factors.iter().map(|factor| factor.constant()).collect();
        match (qubits, constants, shift) {
            ([qubit], Some(factors), Angle::Constant(shift)) => {
                self.delay(*qubit, &affine(&factors, shift, shifted))
            }
            (_, _, Angle::Constant(shift)) => {
                self.diagonal(qubits, &factors);
                self.delay(qubits[0], &affine(&[1.0; 4], shift, shifted));
            }
            _ => {
                self.diagonal(qubits, &factors);
                shifted.iter().for_each(|axis| self.shear(qubits[0], *axis, shift));
            }
        }
    }

    /// Adds a multiple of the trace to one expectation. Only rotations and scales can hold a symbol, so it is written
    /// as its singular value decomposition, which is smooth and magnifies no rounding errors.
    fn shear(&mut self, qubit: Qubit, axis: usize, shift: Angle) {
        let mut binary = |op, a, b| self.compute(Node::Binary(op, a, b));
        let tangent = binary(Binary::Multiply, Angle::Constant(0.5), shift);
        let slope = binary(Binary::Atan2, tangent, ONE);
        let [before, after] =
            [-FRAC_PI_2, FRAC_PI_2].map(|turn| binary(Binary::Add, slope, Angle::Constant(turn)));
        let square = binary(Binary::Multiply, tangent, tangent);
        let square = binary(Binary::Add, square, ONE);
        let secant = binary(Binary::Power, square, Angle::Constant(0.5));
        let mut factors = [ONE; 4];
        [factors[0], factors[axis]] = [Binary::Add, Binary::Subtract].map(|op| binary(op, secant, tangent));

        let [x, z] = bits_of(qubit);
        let (target, other) = if axis == Z { (z, x) } else { (x, z) };
        // I and Y differ in both bits, until a CX gives them one in common.
        let aligned = (axis == Y).then(|| Gate::standard("cx", &[], &[x, z]));
        let rotate = |this: &mut Self, angle| {
            let controls = [Control { qubit: other, value: false }].as_slice().into();
            let rotation = Gate { controls, ..Gate::standard("ry", &[angle], &[target]) };
            [aligned.clone(), Some(rotation), aligned.clone()]
                .into_iter()
                .flatten()
                .for_each(|gate| this.push(gate));
        };
        rotate(self, before);
        self.scale(&[qubit], &factors);
        rotate(self, after);
    }

    fn diagonal(&mut self, qubits: &[Qubit], factors: &[Angle]) {
        qubits.iter().for_each(|qubit| self.use_paulis(*qubit));
        self.scale(qubits, factors);
    }

    fn kraus(&mut self, operators: &Arc<[Matrix]>, qubits: &[Qubit]) {
        let form = self.kraus_forms.entry(operators.as_ptr()).or_insert_with(|| {
            let transfer = of_kraus(operators);
            Arc::new(
                local_form(&transfer).map_or_else(|| KrausForm::Whole(Arc::new(transfer)), KrausForm::Local),
            )
        });
        match (&*form.clone(), qubits) {
            (KrausForm::Local(LocalForm { blocks, diagonal, .. }), [qubit]) => {
                self.delay(*qubit, &blocks[0].times(&affine(diagonal, 0.0, &[])));
            }
            (KrausForm::Local(LocalForm { blocks, diagonal, is_diagonal_first }), _) => {
                let factors = Vec::from_iter(diagonal.iter().copied().map(Angle::Constant));
                for is_diagonal in [*is_diagonal_first, !is_diagonal_first] {
                    match is_diagonal {
                        true => self.diagonal(qubits, &factors),
                        false => {
                            qubits.iter().zip(blocks).for_each(|(qubit, block)| self.delay(*qubit, block))
                        }
                    }
                }
            }
            (KrausForm::Whole(transfer), _) => {
                qubits.iter().for_each(|qubit| self.use_paulis(*qubit));
                let bits: Vec<Qubit> = qubits.iter().flat_map(|qubit| bits_of(*qubit)).collect();
                self.push(Gate::new(Operator::NonUnitary(NonUnitary::Matrix(transfer.clone())), &[], &bits));
            }
        }
    }
}

/// One qubit's transfer matrix with these factors, which then adds the shift to some axes.
fn affine(factors: &[f64], shift: f64, shifted: &[usize]) -> Matrix {
    Matrix::from_fn(4, |row, column| match column {
        _ if row == column => factors[row].into(),
        0 if shifted.contains(&row) => shift.into(),
        _ => C64::ZERO,
    })
}
