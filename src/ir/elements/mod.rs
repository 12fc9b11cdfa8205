//! The optimiser's IR: the four kinds of operation that every gate becomes, and a fifth for noise.
//!
//! Elements speak of *wires*. Wire `i` starts as the job's qubit `i`, and a swap only exchanges two names.

#[cfg(test)]
pub(crate) mod parse;
#[cfg(test)]
mod tests;
mod text;
pub(crate) mod verify;

use crate::ir::job::Condition;
use crate::ir::plan::{ControlledX, Dense, Linear, Support};

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct ElementCircuit {
    pub qubits: usize,
    /// The wires from this one up start at 0.
    pub initial: usize,
    /// The number of the job's columns.
    pub columns: usize,
    pub elements: Vec<Sourced>,
    pub global_phase: Linear,
    /// The wire on which each of the job's qubits ends.
    pub wires: Vec<u8>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Element {
    /// RY on `target` where the controls hold.
    Rotation {
        target: u8,
        angle: Linear,
        controls: Condition,
    },
    ControlledX(ControlledX),
    Phase {
        support: Support,
        angle: Linear,
    },
    Dense(Dense),
    /// Multiplies by a real number where the controls hold.
    Scale {
        controls: Condition,
        factor: Linear,
    },
}

/// An element with the index of the gate that it came from.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Sourced {
    pub element: Element,
    pub gate: u32,
}

impl Element {
    /// A phase where one qubit is 1.
    pub fn phase_on(qubit: u8, angle: Linear) -> Self {
        Self::Phase { support: Support { controls: Condition::ones(1 << qubit), parity: 0 }, angle }
    }

    pub fn global_phase(angle: Linear) -> Self {
        Self::Phase { support: Support::default(), angle }
    }

    /// The wires whose values it mixes or exchanges.
    #[inline]
    pub fn targets(&self) -> u64 {
        match self {
            Self::Rotation { target, .. } | Self::ControlledX(ControlledX { target, .. }) => 1 << target,
            Self::Phase { .. } | Self::Scale { .. } => 0,
            Self::Dense(dense) => 1 << dense.targets[0] | 1 << dense.targets[1],
        }
    }

    /// The wires on which it is diagonal.
    #[inline]
    pub fn reads(&self) -> u64 {
        match self {
            Self::Rotation { controls, .. }
            | Self::Scale { controls, .. }
            | Self::ControlledX(ControlledX { controls, .. }) => controls.mask,
            Self::Phase { support, .. } => support.mask(),
            Self::Dense(_) => 0,
        }
    }

    #[inline]
    pub fn qubits(&self) -> u64 {
        self.targets() | self.reads()
    }

    /// Its angle or its factor.
    #[inline]
    pub fn form(&self) -> Option<&Linear> {
        match self {
            Self::Rotation { angle, .. } | Self::Phase { angle, .. } => Some(angle),
            Self::Scale { factor, .. } => Some(factor),
            Self::ControlledX(_) | Self::Dense(_) => None,
        }
    }

    #[inline]
    pub fn is_constant(&self) -> bool {
        self.form().is_none_or(|form| form.terms.is_empty())
    }
}
