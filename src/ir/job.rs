//! A job: one static circuit on one state, with what to read from it. It is the input of the optimiser.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use crate::ir::circuit::Qubit;
use crate::ir::circuit::gate::{Gate, Operator};
use crate::ir::distributed::LocalElements;
use crate::support::bits::{low_bits, move_bits};
use crate::support::cost;

/// The most qubits in one state: qubit sets are `u64` masks from here on.
pub(crate) const MAX_STATE_QUBITS: usize = 60;

/// The floating-point type of the amplitudes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Precision {
    /// Expectations within 1e-4.
    #[default]
    F32,
    /// Expectations within 1e-9, for twice the memory.
    F64,
}

impl Precision {
    pub(crate) fn amplitude_bytes(self) -> usize {
        match self {
            Self::F32 => 8,
            Self::F64 => 16,
        }
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Job {
    /// From 1 to [`MAX_STATE_QUBITS`].
    pub qubits: usize,
    /// Qubits `0..initial` start from amplitudes that come with each call; the others start at 0.
    pub initial: usize,
    /// A symbolic angle is the index of a column of the call.
    pub gates: Vec<Gate>,
    /// In place of gates, in a rank's job in an epoch.
    pub elements: Option<Arc<LocalElements>>,
    /// For each column, whether its gradient is wanted. A wanted column holds either angles or the factors of
    /// scales. The gradient of a factor is that by its logarithm, so the factor must not be 0.
    pub columns: Vec<bool>,
    /// Whether the gradient of the initial amplitudes is wanted.
    pub initial_gradient: bool,
    pub readout: Readout,
    pub invariant: Invariant,
}

/// What is known of a job's states whatever its angles are.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) enum Invariant {
    /// Their norm is 1. Results are divided by the norm that rounding leaves, and a GPU that leaves a very
    /// different one has failed.
    #[default]
    Norm,
    /// They are density matrices, whose trace is the readout's first entry and has a [known value](Self::trace).
    /// Results are returned as they are, and a GPU that leaves a very different trace has failed.
    Trace,
    /// They are any vectors, such as differences of states. Results are returned as they are summed.
    None,
}

impl Invariant {
    /// What the sums over a state with this squared norm are divided by.
    pub fn divisor(self, norm: f64) -> f64 {
        match self {
            Self::Norm => norm,
            Self::Trace | Self::None => 1.0,
        }
    }

    /// Whether rounding in so many steps can explain this squared norm, or this square of a trace.
    pub fn allows(self, norm: f64, steps: usize) -> bool {
        let drift = 1e-3 + steps as f64 * f64::from(f32::EPSILON);
        match self {
            Self::Norm | Self::Trace => (-drift..drift).contains(&norm.ln()),
            Self::None => norm.is_finite(),
        }
    }

    /// The amplitude that stands for a trace of 1, in a state of this many qubits.
    pub fn trace(qubits: usize) -> f64 {
        (qubits as f64 / -4.0).exp2()
    }
}

impl Job {
    /// The job that leaves any vectors on these qubits as they are.
    pub fn holding(qubits: usize) -> Self {
        Self { qubits, initial: qubits, invariant: Invariant::None, ..Self::default() }
    }

    pub fn wants_gradients(&self) -> bool {
        self.initial_gradient || self.columns.contains(&true)
    }

    pub fn is_unitary(&self) -> bool {
        !self.gates.iter().any(|gate| matches!(gate.operator, Operator::NonUnitary(_)))
    }

    pub fn has_sums(&self) -> bool {
        self.gates.iter().any(|gate| matches!(gate.operator, Operator::Sum(_)))
    }

    /// The cost of a forward run, for each amplitude.
    pub fn cost(&self) -> f64 {
        let Readout { terms, marginals, .. } = &self.readout;
        let groups: FxHashSet<u64> =
            terms.iter().map(|term| term.x).chain(marginals.first().map(|_| 0)).collect();
        // A large matrix becomes many rotations, each of a small part of the state.
        let large = self
            .gates
            .iter()
            .filter(|gate| matches!(gate.operator, Operator::NonUnitary(_)) && gate.targets.len() > 2);
        let sums = self.gates.iter().filter(|gate| matches!(gate.operator, Operator::Sum(_)));
        let gates = self.gates.len()
            + self.elements.as_ref().map_or(0, |it| it.elements.len() / 2)
            + large.map(|gate| 4 << gate.targets.len()).sum::<usize>()
            + sums.map(|gate| cost::SUM_PRODUCTS * (8 + gate.angles.len())).sum::<usize>();
        cost::per_amplitude(gates, groups.len(), terms.len() + marginals.len())
    }
}

/// The differentiable numbers read from the final state: one for each term, 2^n for each marginal, and then
/// one for each entry.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Readout {
    pub terms: Vec<ObservableTerm>,
    /// Distinct qubits, the first least significant.
    pub marginals: Vec<Vec<Qubit>>,
    /// Distinct indices, whose amplitudes must be real once they have their global phase. A readout with
    /// entries has nothing else.
    pub entries: Vec<u64>,
}

impl Readout {
    /// The same after qubit `i` has moved to `places[i]`.
    pub fn moved(&self, places: &[u8]) -> Self {
        let term = |term: &ObservableTerm| ObservableTerm {
            x: move_bits(term.x, places),
            projector: term.projector.moved(places),
            z: move_bits(term.z, places),
        };
        let marginal =
            |qubits: &Vec<Qubit>| qubits.iter().map(|qubit| places[*qubit as usize].into()).collect();
        Self {
            terms: self.terms.iter().map(term).collect(),
            marginals: self.marginals.iter().map(marginal).collect(),
            entries: self.entries.iter().map(|index| move_bits(*index, places)).collect(),
        }
    }

    pub fn width(&self) -> usize {
        self.terms.len()
            + self.marginals.iter().map(|qubits| 1 << qubits.len()).sum::<usize>()
            + self.entries.len()
    }
}

/// A Pauli string times a projector on other qubits: X on `x & !z`, Y on `x & z`, Z on `z & !x`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct ObservableTerm {
    pub x: u64,
    pub projector: Condition,
    pub z: u64,
}

/// Holds for the indices whose bits in `mask` equal `value`. The default always holds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Condition {
    pub mask: u64,
    /// A subset of `mask`.
    pub value: u64,
}

impl ObservableTerm {
    /// The projector on each outcome of these bits. The first is the least significant.
    pub fn projectors(bits: &[u8]) -> impl Iterator<Item = Self> {
        let mask = move_bits(low_bits(bits.len()), bits);
        (0..1 << bits.len()).map(move |outcome| Self {
            projector: Condition { mask, value: move_bits(outcome, bits) },
            x: 0,
            z: 0,
        })
    }
}

impl Condition {
    pub const ALWAYS: Self = Self { mask: 0, value: 0 };

    /// Every bit of `mask` is 1.
    pub fn ones(mask: u64) -> Self {
        Self { mask, value: mask }
    }

    pub fn holds(self, index: u64) -> bool {
        index & self.mask == self.value
    }

    /// Both conditions, which must not contradict each other.
    pub fn and(self, other: Self) -> Self {
        Self { mask: self.mask | other.mask, value: self.value | other.value }
    }

    /// The part of the condition that concerns these bits.
    pub fn within(self, bits: u64) -> Self {
        Self { mask: self.mask & bits, value: self.value & bits }
    }

    /// The same condition after bit `i` has moved to `places[i]`.
    pub fn moved(self, places: &[u8]) -> Self {
        Self { mask: move_bits(self.mask, places), value: move_bits(self.value, places) }
    }
}
