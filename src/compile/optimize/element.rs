//! The four kinds of operation that every gate becomes, and the stream that carries them.

use crate::ir::job::Condition;
use crate::ir::plan::{ControlledX, Dense, Linear, Support};
use crate::support::bits::odd;

#[derive(Debug, Clone)]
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
}

/// An element with the index of the gate that it came from.
#[derive(Debug, Clone)]
pub(crate) struct Node {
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

    /// The qubits whose values it mixes or exchanges.
    pub fn targets(&self) -> u64 {
        match self {
            Self::Rotation { target, .. } | Self::ControlledX(ControlledX { target, .. }) => 1 << target,
            Self::Phase { .. } => 0,
            Self::Dense(dense) => 1 << dense.targets[0] | 1 << dense.targets[1],
        }
    }

    /// The qubits on which it is diagonal.
    pub fn reads(&self) -> u64 {
        match self {
            Self::Rotation { controls, .. } | Self::ControlledX(ControlledX { controls, .. }) => {
                controls.mask
            }
            Self::Phase { support, .. } => support.mask(),
            Self::Dense(_) => 0,
        }
    }

    pub fn qubits(&self) -> u64 {
        self.targets() | self.reads()
    }

    pub fn is_constant(&self) -> bool {
        match self {
            Self::Rotation { angle, .. } | Self::Phase { angle, .. } => angle.terms.is_empty(),
            Self::ControlledX(_) | Self::Dense(_) => true,
        }
    }
}

/// One step of the optimiser. Steps are chained, so a long circuit is never held twice.
pub(super) trait Sink {
    fn push(&mut self, element: Element, gate: u32);

    /// Passes on whatever is held back.
    fn finish(&mut self);
}

/// The indices where `controls` hold and the bits of `parity` have the parity `odd`.
#[derive(Debug, Clone, Copy)]
pub(super) struct Selection {
    pub controls: Condition,
    pub parity: u64,
    pub odd: bool,
}

impl From<Support> for Selection {
    fn from(Support { controls, parity }: Support) -> Self {
        Self { controls, parity, odd: parity != 0 }
    }
}

impl Selection {
    /// Spells a phase on these indices with at most two terms, in the one form in which equal terms meet.
    pub fn phase(self, angle: Linear, mut emit: impl FnMut(Element)) {
        let Self { mut controls, mut parity, odd: mut wanted } = self;
        wanted ^= odd(parity & controls.value);
        parity &= !controls.mask;
        if parity == 0 && wanted {
            return;
        }
        if parity.count_ones() == 1 {
            controls = controls.and(Condition { mask: parity, value: if wanted { parity } else { 0 } });
            parity = 0;
        }
        let mut term = |controls, parity, angle| {
            emit(Element::Phase { support: Support { controls, parity }, angle });
        };
        if parity != 0 && !wanted {
            term(controls, parity, angle.scaled(-1.0));
            term(controls, 0, angle);
        } else if parity == 0 && controls.mask.count_ones() == 1 && controls.value == 0 {
            term(Condition::ones(controls.mask), 0, angle.scaled(-1.0));
            term(Condition::ALWAYS, 0, angle);
        } else {
            term(controls, parity, angle);
        }
    }
}
