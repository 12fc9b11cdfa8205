//! Light cones that know which gates commute.
//!
//! Two operators commute if, on every qubit that they share, both commute with the same Pauli. Walking
//! back from an observable, a gate that passes this test can be dropped; any other widens the observable.

use rustc_hash::FxHashMap;

use super::straight::{Operand, Straight};
use crate::circuit::Qubit;
use crate::circuit::gate::Pauli;
use crate::circuit::output::Factor;

/// One thing to read from the final state.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Query {
    /// The expectation of factors on distinct qubits, in rising order.
    Product(Vec<(Qubit, Factor)>),
    /// The distribution of distinct qubits, the first least significant.
    Marginal(Vec<Qubit>),
}

impl Query {
    pub fn width(&self) -> usize {
        match self {
            Self::Product(_) => 1,
            Self::Marginal(qubits) => 1 << qubits.len(),
        }
    }
}

/// Where each of 64 operators, the *lanes*, acts.
#[derive(Default)]
pub(super) struct Reach {
    /// For X, Y and Z on a qubit, the lanes that may fail to commute with it.
    clashes: FxHashMap<Qubit, [u64; 3]>,
}

impl Reach {
    /// Query `i` goes to lane `i % 64`. Sharing a lane only makes a cone larger.
    pub fn of(queries: &[Query]) -> Self {
        let mut reach = Self::default();
        for (index, query) in queries.iter().enumerate() {
            let lane = 1 << (index % 64);
            match query {
                Query::Marginal(qubits) => reach.measure(qubits, lane),
                Query::Product(factors) => {
                    factors
                        .iter()
                        .for_each(|&(qubit, factor)| reach.widen(&[(qubit, Some(axis(factor)))], lane));
                }
            }
        }
        reach
    }

    pub fn measure(&mut self, qubits: &[Qubit], lanes: u64) {
        qubits.iter().for_each(|qubit| self.widen(&[(*qubit, Some(Pauli::Z))], lanes));
    }

    /// The lanes that may fail to commute with a gate.
    pub fn clashes(&self, operands: &[Operand]) -> u64 {
        let lanes = |&(qubit, axis): &Operand| {
            let clashes = self.clashes.get(&qubit)?;
            Some(axis.map_or(clashes[0] | clashes[1], |axis| clashes[axis as usize]))
        };
        operands.iter().filter_map(lanes).fold(0, |all, lanes| all | lanes)
    }

    pub fn widen(&mut self, operands: &[Operand], lanes: u64) {
        for &(qubit, axis) in operands {
            let clashes = self.clashes.entry(qubit).or_default();
            for other in [Pauli::X, Pauli::Y, Pauli::Z].into_iter().filter(|other| Some(*other) != axis) {
                clashes[other as usize] |= lanes;
            }
        }
    }

    /// The lanes that act on a qubit.
    pub fn lanes(&self, qubit: Qubit) -> u64 {
        self.clashes(&[(qubit, None)])
    }

    /// Moves the operators back to the start of `gates`, and returns those that some lane depends on.
    pub fn cone(&mut self, straight: &Straight<'_>, gates: &[u32]) -> Vec<u32> {
        let mut needed = Vec::new();
        for &gate in gates.iter().rev() {
            let lanes = self.clashes(straight.operands(gate));
            if lanes != 0 {
                self.widen(straight.operands(gate), lanes);
                needed.push(gate);
            }
        }
        needed.reverse();
        needed
    }

    /// Offers `take` each gate, last first, that can be moved to the end past the gates that stay and
    /// past what `self` holds already. Returns the gates that stay.
    pub fn peel(
        mut self,
        straight: &Straight<'_>,
        gates: &[u32],
        mut take: impl FnMut(u32) -> bool,
    ) -> Vec<u32> {
        let mut staying = Vec::new();
        for &gate in gates.iter().rev() {
            if self.clashes(straight.operands(gate)) != 0 || !take(gate) {
                self.widen(straight.operands(gate), 1);
                staying.push(gate);
            }
        }
        staying.reverse();
        staying
    }
}

fn axis(factor: Factor) -> Pauli {
    match factor {
        Factor::X => Pauli::X,
        Factor::Y => Pauli::Y,
        Factor::Z | Factor::P0 | Factor::P1 => Pauli::Z,
    }
}
