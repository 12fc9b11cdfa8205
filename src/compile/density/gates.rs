//! Gates on a density matrix. The common ones act on the expectations. Any other has its qubits changed to rows
//! and columns, where it acts on the rows and its conjugate on the columns.

use std::f64::consts::PI;
use std::sync::Arc;

use super::transfer::{of_kraus, of_rotation};
use super::writer::{JobWriter, bits_of};
use crate::ir::circuit::Qubit;
use crate::ir::circuit::expr::Angle;
use crate::ir::circuit::gate::{Control, Gate, Operator, Pauli};
use crate::support::linalg::Matrix;

/// A step of a gate that is simple in the basis of Pauli strings.
enum PauliStep {
    GlobalPhase,
    /// With the sign of the angle.
    Rotation(Qubit, Pauli, Angle, f64),
    Block(Qubit, Matrix),
    Cx(Qubit, Qubit),
    Cz(Qubit, Qubit),
    Swap(Qubit, Qubit),
}

impl PauliStep {
    fn of(step: &Gate) -> Option<Self> {
        let sign = if step.inverse { -1.0 } else { 1.0 };
        let name = match &step.operator {
            Operator::Standard(definition) => definition.name,
            _ => "",
        };
        Some(match (name, &step.operator, &step.targets[..], &step.controls[..]) {
            (_, _, [], []) => Self::GlobalPhase,
            ("gphase", _, _, [Control { qubit, value }]) => {
                Self::Rotation(*qubit, Pauli::Z, step.angles[0], if *value { sign } else { -sign })
            }
            ("gphase", _, _, [a, b]) if a.value && b.value && step.angles[0] == Angle::Constant(PI) => {
                Self::Cz(a.qubit, b.qubit)
            }
            ("x", _, [target], []) => Self::Rotation(*target, Pauli::X, Angle::Constant(PI), 1.0),
            ("x", _, [target], [Control { qubit, value: true }]) => Self::Cx(*qubit, *target),
            ("swap", _, [a, b], []) => Self::Swap(*a, *b),
            (_, Operator::Evolve(axes), [target], []) => {
                Self::Rotation(*target, axes[0], step.angles[0], sign)
            }
            (_, Operator::Unitary(matrix), [target], []) => {
                let matrix = if step.inverse { matrix.adjoint() } else { Matrix::clone(matrix) };
                Self::Block(*target, of_kraus(&[matrix]))
            }
            _ => return None,
        })
    }

    /// Whether it only adds to what waits on a qubit.
    fn is_free(&self) -> bool {
        !matches!(self, Self::Cx(..) | Self::Cz(..) | Self::Rotation(_, _, Angle::Symbol(_), _))
    }
}

impl JobWriter {
    pub(super) fn gate(&mut self, gate: &Gate) {
        let steps = gate.steps();
        let holds_entries = gate.qubits().all(|qubit| self.waiting[qubit as usize].holds_entries);
        match steps.iter().map(PauliStep::of).collect::<Option<Vec<_>>>() {
            Some(steps) if !holds_entries || steps.iter().all(PauliStep::is_free) => {
                steps.into_iter().for_each(|step| self.pauli_step(step));
            }
            _ => {
                gate.qubits().for_each(|qubit| self.use_entries(qubit));
                self.push(gate.moved(|qubit| bits_of(qubit)[0]));
                steps.iter().for_each(|step| self.push(conjugate(step.moved(|qubit| bits_of(qubit)[1]))));
            }
        }
    }

    fn pauli_step(&mut self, step: PauliStep) {
        match step {
            PauliStep::GlobalPhase => {}
            PauliStep::Rotation(qubit, axis, Angle::Constant(angle), sign) => {
                self.delay(qubit, &of_rotation(axis, sign * angle));
            }
            PauliStep::Rotation(qubit, axis, angle, sign) => self.rotation(qubit, axis, angle, sign),
            PauliStep::Block(qubit, transfer) => self.delay(qubit, &transfer),
            PauliStep::Cx(control, target) => {
                let [[xc, zc], [xt, zt]] = self.pair(control, target);
                self.push(Gate::standard("cz", &[], &[xc, zt]));
                self.negate_if_odd([xc, zt], [xt, zc]);
                [[xc, xt], [zt, zc]].iter().for_each(|bits| self.push(Gate::standard("cx", &[], bits)));
            }
            PauliStep::Cz(a, b) => {
                let [[xa, za], [xb, zb]] = self.pair(a, b);
                self.negate_if_odd([xa, xb], [za, zb]);
                [[xa, zb], [xb, za]].iter().for_each(|bits| self.push(Gate::standard("cx", &[], bits)));
            }
            PauliStep::Swap(a, b) => {
                self.waiting.swap(a as usize, b as usize);
                (0..2).for_each(|bit| {
                    self.push(Gate::standard("swap", &[], &[bits_of(a)[bit], bits_of(b)[bit]]))
                });
            }
        }
    }

    fn pair(&mut self, a: Qubit, b: Qubit) -> [[Qubit; 2]; 2] {
        [a, b].map(|qubit| {
            self.use_paulis(qubit);
            bits_of(qubit)
        })
    }

    /// Negates the amplitudes in which both controls are 1, and exactly one of the others.
    fn negate_if_odd(&mut self, [a, b]: [Qubit; 2], others: [Qubit; 2]) {
        for other in others {
            let controls = [a, b].map(|qubit| Control { qubit, value: true });
            self.push(Gate { controls: controls.into(), ..Gate::standard("z", &[], &[other]) });
        }
    }

    /// The expectations of the two other Paulis turn by the whole angle, where amplitudes would turn by half.
    fn rotation(&mut self, qubit: Qubit, axis: Pauli, angle: Angle, sign: f64) {
        self.use_paulis(qubit);
        let [x, z] = bits_of(qubit);
        let (bits, sign) = match axis {
            Pauli::X => ([z, x], -sign),
            Pauli::Y => ([z, x], sign),
            Pauli::Z => ([x, z], sign),
        };
        // X and Z differ in both bits, until a CX gives them one in common.
        let aligned = (axis == Pauli::Y).then(|| Gate::standard("cx", &[], &[x, z]));
        // The optimiser joins the halves. Doubling the angle here could overflow.
        let half = Some(Gate { inverse: sign < 0.0, ..Gate::standard("cry", &[angle], &bits) });
        [aligned.clone(), half.clone(), half, aligned].into_iter().flatten().for_each(|gate| self.push(gate));
    }
}

/// The complex conjugate of one of a gate's steps.
fn conjugate(step: Gate) -> Gate {
    match &step.operator {
        Operator::Unitary(matrix) => {
            let matrix = Matrix::from_fn(matrix.size, |row, column| matrix[(row, column)].conj());
            Gate { operator: Operator::Unitary(Arc::new(matrix)), ..step }
        }
        Operator::Sum(sum) => Gate { operator: Operator::Sum(sum.conjugate()), ..step },
        Operator::Evolve(axes) if axes.iter().filter(|axis| **axis == Pauli::Y).count() % 2 == 1 => step,
        _ => Gate { inverse: !step.inverse, ..step },
    }
}
