//! One rank's part of a distributed state.

use crate::backend::{States, Storage};
use crate::support::bits::{low_bits, move_bits};
use crate::support::linalg::C64;

/// Where the qubits of a state lie. All ranks agree on the global ones, and each orders the others as it likes.
#[derive(Debug, Clone)]
pub(super) struct QubitPositions {
    /// The positions below this are within a sub-state. The others are the bits of the rank.
    pub local: usize,
    /// That of each qubit. Only amplitudes in which every other position is 0 belong to the state.
    pub positions: Vec<u8>,
}

impl QubitPositions {
    /// The index of a rank's first amplitude.
    pub fn start_of(&self, rank: usize) -> u64 {
        (rank as u64) << self.local
    }

    pub fn is_local(&self, position: u8) -> bool {
        usize::from(position) < self.local
    }

    pub fn is_held_by(&self, rank: usize) -> bool {
        self.start_of(rank) & !move_bits(low_bits(self.positions.len()), &self.positions) == 0
    }

    /// The global qubits.
    pub fn globals(&self) -> u64 {
        self.positions
            .iter()
            .zip(0..)
            .map(|(position, qubit)| u64::from(!self.is_local(*position)) << qubit)
            .sum()
    }

    pub fn swap(&mut self, pairs: &[(u8, u8)]) {
        pairs.iter().for_each(|&(a, b)| self.positions.swap(a.into(), b.into()));
    }

    /// The placement of some of the qubits, in this order.
    pub fn of(&self, qubits: impl IntoIterator<Item = u8>) -> Self {
        let positions = qubits.into_iter().map(|qubit| self.positions[usize::from(qubit)]).collect();
        Self { local: self.local, positions }
    }
}

pub(super) struct SubState {
    /// One row, whose layout counts for nothing. `None` on a rank that holds no part.
    pub states: Option<States>,
    pub placement: QubitPositions,
    /// What its amplitudes must be multiplied by. Each rank has its own, since a GPU's kernels can leave a sign.
    pub factor: C64,
}

/// What is behind the handle of distributed states: for each device of this process, its part of each row.
pub(super) struct SubStates(pub Vec<Vec<SubState>>);

impl Storage for SubStates {}
