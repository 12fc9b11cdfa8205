//! The gates that are one rotation or one phase.

use crate::ir::circuit::gate::{Gate, Operator};
use crate::ir::gates::{Action, GateStep, StepAngle};

/// A gate with one angle, whose multiples are its whole powers.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Elementary {
    /// Its eigenvalues are 1 and exp(i angle).
    Phase,
    /// Its eigenvalues are exp(-i angle/2) and exp(i angle/2).
    Rotation,
}

impl Elementary {
    pub fn of(gate: &Gate) -> Option<Self> {
        match &gate.operator {
            Operator::Evolve(_) => Some(Self::Rotation),
            Operator::Standard(definition) => match definition.steps {
                [GateStep { action: Action::Phase(StepAngle::Argument(0)), .. }] => Some(Self::Phase),
                [step @ GateStep { action: Action::Rotate(StepAngle::Argument(0)), .. }] => {
                    (step.operands(b"01") == 0).then_some(Self::Rotation)
                }
                _ => None,
            },
            _ => None,
        }
    }
}
