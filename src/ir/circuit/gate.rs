//! One application of a unitary or of a noise channel.

use std::sync::Arc;

use smallvec::SmallVec;

use super::Qubit;
use super::expr::Angle;
use super::sum::SumOperator;
use crate::ir::channels::Channel;
use crate::ir::gates::{self, Action, GateDef, GateStep, StepAngle};
use crate::support::linalg::Matrix;

/// `operator(angles)` on `targets`, or its inverse, where every control holds. No qubit appears twice.
#[derive(Debug, PartialEq)]
pub(crate) struct Gate {
    pub operator: Operator,
    pub angles: SmallVec<[Angle; 1]>,
    pub targets: SmallVec<[Qubit; 4]>,
    pub controls: SmallVec<[Control; 2]>,
    pub inverse: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Operator {
    Standard(&'static GateDef),
    /// exp(-i angle/2 P), with one Pauli for each target.
    Evolve(Arc<[Pauli]>),
    /// A constant unitary. The first target is the least significant.
    Unitary(Arc<Matrix>),
    /// A gate that takes several calls to a back end. The runtime cuts its job there.
    Sum(SumOperator),
    /// Noise, whose strengths are the angles. It has no controls and no inverse, and never reaches a back end.
    Channel(Channel),
    /// What noise becomes in a job. No circuit has one.
    NonUnitary(NonUnitary),
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum NonUnitary {
    /// Multiplies by its one angle, a real number, where the controls hold. It has no targets.
    Scale,
    /// Any constant matrix, with no controls. The first target is the least significant.
    Matrix(Arc<Matrix>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Control {
    pub qubit: Qubit,
    /// The value at which the gate acts.
    pub value: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Pauli {
    X,
    Y,
    Z,
}

impl Clone for Gate {
    /// The derived version copies its lists an item at a time.
    fn clone(&self) -> Self {
        let (controls, inverse) = (SmallVec::from_slice(&self.controls), self.inverse);
        Self { controls, inverse, ..Self::new(self.operator.clone(), &self.angles, &self.targets) }
    }
}

impl Gate {
    /// A gate with no modifiers.
    #[inline]
    pub fn new(operator: Operator, angles: &[Angle], targets: &[Qubit]) -> Self {
        Self {
            operator,
            angles: SmallVec::from_slice(angles),
            targets: SmallVec::from_slice(targets),
            controls: SmallVec::new(),
            inverse: false,
        }
    }

    /// A built-in gate, by a name that the table has.
    pub fn standard(name: &str, angles: &[Angle], targets: &[Qubit]) -> Self {
        Self::new(Operator::Standard(gates::find(name).expect("a built-in gate")), angles, targets)
    }

    /// Multiplies by a real number where the controls hold.
    pub fn scale(factor: Angle, controls: &[Control]) -> Self {
        Self {
            controls: controls.into(),
            ..Self::new(Operator::NonUnitary(NonUnitary::Scale), &[factor], &[])
        }
    }

    pub fn channel(&self) -> Option<&Channel> {
        match &self.operator {
            Operator::Channel(channel) => Some(channel),
            _ => None,
        }
    }

    /// The gate as `gphase`, `evolve`, `x` and `swap` under controls. A dense unitary stays whole.
    pub fn steps(&self) -> Vec<Self> {
        let Operator::Standard(definition) = self.operator else { return vec![self.clone()] };
        let angle = |angle| match angle {
            StepAngle::Fixed(value) => Angle::Constant(value),
            StepAngle::Argument(place) => self.angles[place],
        };
        let lower = |step: &GateStep| {
            let with = |wanted: &'static [u8]| {
                step.roles.iter().zip(&self.targets).filter(move |(role, _)| wanted.contains(role))
            };
            let targets: Vec<Qubit> = with(b"XYZ+s").map(|(_, qubit)| *qubit).collect();
            let mut part = match step.action {
                Action::Phase(by) => Self::standard("gphase", &[angle(by)], &[]),
                Action::ControlledX => Self::standard("x", &[], &targets),
                Action::Swap => Self::standard("swap", &[], &targets),
                Action::Rotate(by) => {
                    let paulis = with(b"XYZ")
                        .map(|(role, _)| [Pauli::X, Pauli::Y, Pauli::Z][usize::from(role - b'X')]);
                    Self::new(Operator::Evolve(paulis.collect()), &[angle(by)], &targets)
                }
            };
            part.controls.extend_from_slice(&self.controls);
            part.controls
                .extend(with(b"01").map(|(role, qubit)| Control { qubit: *qubit, value: *role == b'1' }));
            Self { inverse: self.inverse, ..part }
        };
        let mut parts: Vec<Self> = definition.steps.iter().map(lower).collect();
        if self.inverse {
            parts.reverse();
        }
        parts
    }

    /// Whether both rotate about Pauli strings that commute and mix the same pairs of amplitudes, under the same
    /// controls.
    pub fn mixes_like(&self, other: &Self) -> bool {
        let (Operator::Evolve(own), Operator::Evolve(others)) = (&self.operator, &other.operator) else {
            return false;
        };
        let flipped = |gate: &Self, paulis: &[Pauli]| -> SmallVec<[Qubit; 4]> {
            gate.targets.iter().zip(paulis).filter(|it| *it.1 != Pauli::Z).map(|it| *it.0).collect()
        };
        let (qubits, ys) = (flipped(self, own), own.iter().chain(&**others).filter(|it| **it == Pauli::Y));
        !qubits.is_empty()
            && ys.count() % 2 == 0
            && (qubits, &self.controls) == (flipped(other, others), &other.controls)
    }

    /// The same gate on other qubits.
    pub fn moved(&self, place: impl Fn(Qubit) -> Qubit) -> Self {
        let mut gate = self.clone();
        gate.targets.iter_mut().for_each(|qubit| *qubit = place(*qubit));
        gate.controls.iter_mut().for_each(|control| control.qubit = place(control.qubit));
        gate
    }

    /// The controls, then the targets.
    pub fn qubits(&self) -> impl Iterator<Item = Qubit> + '_ {
        self.controls.iter().map(|control| control.qubit).chain(self.targets.iter().copied())
    }
}
