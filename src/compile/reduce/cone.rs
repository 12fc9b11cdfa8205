//! Light cones that know which gates commute.
//!
//! Two operators commute if, on every qubit that they share, both commute with the same Pauli. Walking
//! back from an observable, a gate that passes this test can be dropped; any other widens the observable.

use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use super::static_circuit::{Operand, StaticCircuit};
use crate::ir::circuit::Qubit;
use crate::ir::circuit::gate::Pauli;
use crate::ir::circuit::output::Factor;

/// One thing to read from the final state.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Query {
    /// The expectation of factors on distinct qubits, in rising order.
    Product(Vec<(Qubit, Factor)>),
    /// The distribution of distinct qubits, the first least significant.
    Marginal(Vec<Qubit>),
}

impl Query {
    /// How many qubits it reads.
    pub fn qubits(&self) -> usize {
        match self {
            Self::Product(factors) => factors.len(),
            Self::Marginal(qubits) => qubits.len(),
        }
    }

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
                        .for_each(|&(qubit, factor)| reach.widen(&[(qubit, Some(axis_of(factor)))], lane));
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

    /// The qubits that some lane acts on, rising, each with its lanes.
    pub fn qubits(&self) -> Vec<(Qubit, u64)> {
        let mut qubits: Vec<_> = self.clashes.keys().map(|qubit| (*qubit, self.lanes(*qubit))).collect();
        qubits.sort_unstable();
        qubits
    }

    /// Moves the operators back to the start of `gates`, and returns those that some lane depends on.
    pub fn cone(&mut self, unrolled: &StaticCircuit<'_>, gates: &[u32]) -> Vec<u32> {
        let mut needed = Vec::new();
        for &gate in gates.iter().rev() {
            let lanes = self.clashes(unrolled.operands(gate));
            if lanes != 0 {
                self.widen(unrolled.operands(gate), lanes);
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
        unrolled: &StaticCircuit<'_>,
        gates: &[u32],
        mut take: impl FnMut(u32) -> bool,
    ) -> Vec<u32> {
        let mut staying = Vec::new();
        for &gate in gates.iter().rev() {
            if self.clashes(unrolled.operands(gate)) != 0 || !take(gate) {
                self.widen(unrolled.operands(gate), 1);
                staying.push(gate);
            }
        }
        staying.reverse();
        staying
    }
}

/// The gates on each qubit, so that many small cones cost no walk over the whole circuit each.
pub(super) struct Wires<'s, 'c> {
    unrolled: &'s StaticCircuit<'c>,
    gates: FxHashMap<Qubit, Vec<WireGate>>,
    /// The steps that are left, which bound the time spent on cones that turn out to be large.
    allowance: usize,
}

struct WireGate {
    gate: u32,
    axis: Option<Pauli>,
    /// The latest gate before it on the wire that has another axis.
    other: Option<u32>,
}

impl<'s, 'c> Wires<'s, 'c> {
    /// `gates` rise. The usual allowance grows by `extra` steps.
    pub fn new(unrolled: &'s StaticCircuit<'c>, gates: &[u32], extra: usize) -> Self {
        let mut wires =
            Self { unrolled, gates: FxHashMap::default(), allowance: (1 << 22) + 32 * gates.len() + extra };
        for &gate in gates {
            for &(qubit, axis) in unrolled.operands(gate) {
                let wire = wires.gates.entry(qubit).or_default();
                let other =
                    wire.last().and_then(|last| if last.axis == axis { last.other } else { Some(last.gate) });
                wire.push(WireGate { gate, axis, other });
            }
        }
        wires
    }

    /// Takes steps from the allowance, unless it is used up.
    pub fn spend(&mut self, steps: usize) -> Option<()> {
        self.allowance = self.allowance.checked_sub(steps)?;
        Some(())
    }

    /// The same as [`Reach::cone`], or `None` if the allowance is used up.
    pub fn cone(&mut self, reach: &mut Reach) -> Option<Vec<u32>> {
        // For each qubit that has been reached, the latest gate that is needed because of it.
        let mut next: BinaryHeap<_> =
            reach.clashes.keys().filter_map(|qubit| self.clash_before(reach, *qubit, u32::MAX)).collect();
        let mut needed = Vec::new();
        while let Some(gate) = next.pop() {
            if needed.last() != Some(&gate) {
                let operands = self.unrolled.operands(gate);
                self.spend(operands.len())?;
                reach.widen(operands, reach.clashes(operands));
                next.extend(operands.iter().filter_map(|(qubit, _)| self.clash_before(reach, *qubit, gate)));
                needed.push(gate);
            }
        }
        needed.reverse();
        Some(needed)
    }

    /// The latest gate before `gate` that fails to commute with `reach` on a qubit that it has reached. There it
    /// commutes with at most one axis, so a whole run of gates is passed in one step.
    fn clash_before(&self, reach: &Reach, qubit: Qubit, gate: u32) -> Option<u32> {
        let wire = self.gates.get(&qubit)?;
        let latest = wire[..wire.partition_point(|own| own.gate < gate)].last()?;
        if reach.clashes(&[(qubit, latest.axis)]) == 0 { latest.other } else { Some(latest.gate) }
    }
}

/// The Pauli that a factor is a function of.
pub(crate) fn axis_of(factor: Factor) -> Pauli {
    match factor {
        Factor::X => Pauli::X,
        Factor::Y => Pauli::Y,
        Factor::Z | Factor::P0 | Factor::P1 => Pauli::Z,
    }
}
