//! Moves trailing Clifford gates into the observables: each turns a Pauli string into another one.

use std::collections::BTreeMap;
use std::f64::consts::{FRAC_PI_2, PI};

use smallvec::SmallVec;

use super::cone::{Query, Reach};
use super::static_circuit::{Operand, StaticCircuit};
use super::tail::{controls_of, operands_with};
use crate::ir::circuit::Qubit;
use crate::ir::circuit::expr::Angle;
use crate::ir::circuit::gate::{Control, Gate, Operator, Pauli};
use crate::ir::circuit::output::Factor;
use crate::ir::gates::{Action, StepAngle};

/// An angle this near a multiple of pi/2 counts as one: that covers pi printed to 14 decimals.
const ANGLE_TOLERANCE: f64 = 1e-13;

pub(super) struct Absorbed {
    /// The gates that are left.
    pub gates: Vec<u32>,
    pub queries: Vec<Query>,
    /// For each query, whether its sign changed.
    pub negated: Vec<bool>,
    /// How many gates went into the queries.
    pub moved: usize,
}

/// Absorbs the trailing Clifford gates that `allowed` accepts.
pub(super) fn absorb(
    unrolled: &StaticCircuit<'_>,
    gates: &[u32],
    queries: &[Query],
    allowed: impl Fn(&Gate) -> bool,
) -> Absorbed {
    let mut strings = Strings::new(queries.len());
    // Projectors and marginals are no Pauli strings, so only gates that leave them alone can move.
    let mut fixed = Reach::default();
    for (index, query) in queries.iter().enumerate() {
        match query {
            Query::Marginal(qubits) => fixed.measure(qubits, 1),
            Query::Product(factors) => {
                for &(qubit, factor) in factors {
                    match factor {
                        Factor::P0 | Factor::P1 => fixed.measure(&[qubit], 1),
                        _ => strings.set(index, qubit, factor),
                    }
                }
            }
        }
    }
    let mut moved = 0;
    let gates = fixed.peel(unrolled, gates, |index| {
        let gate = unrolled.gates[index as usize].gate;
        if strings.commute_with(unrolled.operands(index)) {
            return true;
        }
        let Some(turns) = quarter_turns(gate).filter(|_| allowed(gate)) else { return false };
        turns.iter().rev().for_each(|turn| strings.pull_back(turn));
        moved += 1;
        true
    });
    let (queries, negated) =
        queries.iter().enumerate().map(|(index, query)| strings.rewrite(index, query)).unzip();
    Absorbed { gates, queries, negated, moved }
}

type PauliString = SmallVec<[(Qubit, Pauli); 2]>;

/// exp(-i quarters pi/4 P), for 1, 2 or 3 quarters.
struct QuarterTurn {
    paulis: PauliString,
    quarters: u8,
}

/// The gate, up to a global phase, as quarter turns in the order that they act. `None` unless each of its
/// steps is a Clifford operation.
fn quarter_turns(gate: &Gate) -> Option<Vec<QuarterTurn>> {
    let argument = |place: usize| match gate.angles[place] {
        Angle::Constant(value) => Some(value),
        Angle::Symbol(_) => None,
    };
    let angle = |angle| match angle {
        StepAngle::Fixed(value) => Some(value),
        StepAngle::Argument(place) => argument(place),
    };
    let mut turns = Vec::new();
    match &gate.operator {
        Operator::Unitary(_) => return None,
        Operator::Evolve(paulis) => {
            let paulis = gate.targets.iter().copied().zip(paulis.iter().copied()).collect();
            rotate(paulis, argument(0)?, &gate.controls, &mut turns)?;
        }
        Operator::Standard(definition) => {
            for step in definition.steps {
                let controls = controls_of(gate, step);
                let string = |role, pauli| operands_with(gate, step, role).map(move |qubit| (qubit, pauli));
                let mut add = |paulis, angle| rotate(paulis, angle, &controls, &mut turns);
                let everything = [(b'X', Pauli::X), (b'Y', Pauli::Y), (b'Z', Pauli::Z)];
                match step.action {
                    Action::Phase(by) => add(PauliString::new(), -2.0 * angle(by)?)?,
                    Action::Rotate(by) => {
                        let paulis = everything.into_iter().flat_map(|(role, pauli)| string(role, pauli));
                        add(paulis.collect(), angle(by)?)?;
                    }
                    Action::ControlledX => {
                        add(PauliString::new(), -PI)?;
                        add(string(b'+', Pauli::X).collect(), PI)?;
                    }
                    Action::Swap => {
                        add(PauliString::new(), -FRAC_PI_2)?;
                        for (_, pauli) in everything {
                            add(string(b's', pauli).collect(), FRAC_PI_2)?;
                        }
                    }
                }
            }
        }
    }
    if gate.inverse {
        turns.reverse();
        turns.iter_mut().for_each(|turn| turn.quarters = 4 - turn.quarters);
    }
    Some(turns)
}

/// Adds a controlled rotation. A control is the projector (1 ± Z)/2, so it makes two rotations of one.
fn rotate(paulis: PauliString, angle: f64, controls: &[Control], turns: &mut Vec<QuarterTurn>) -> Option<()> {
    match controls {
        [] if paulis.is_empty() => {}
        [] => {
            let quarters = (angle / FRAC_PI_2).round();
            if quarters.abs() > 64.0 || (angle - quarters * FRAC_PI_2).abs() > ANGLE_TOLERANCE {
                return None;
            }
            let quarters = quarters.rem_euclid(4.0) as u8;
            turns.extend((quarters != 0).then_some(QuarterTurn { paulis, quarters }));
        }
        [_, _, _, ..] => return None,
        [control, others @ ..] => {
            let with_z = paulis.iter().copied().chain([(control.qubit, Pauli::Z)]).collect();
            rotate(with_z, if control.value { -angle / 2.0 } else { angle / 2.0 }, others, turns)?;
            rotate(paulis, angle / 2.0, others, turns)?;
        }
    }
    Some(())
}

/// Signed Pauli strings, 64 to a word.
struct Strings {
    /// For each qubit, the words of X bits and Z bits.
    planes: BTreeMap<Qubit, Vec<(u64, u64)>>,
    negated: Vec<u64>,
}

impl Strings {
    fn new(count: usize) -> Self {
        Self { planes: BTreeMap::new(), negated: vec![0; count.div_ceil(64)] }
    }

    fn plane(&mut self, qubit: Qubit) -> &mut [(u64, u64)] {
        self.planes.entry(qubit).or_insert_with(|| vec![(0, 0); self.negated.len()])
    }

    fn set(&mut self, index: usize, qubit: Qubit, factor: Factor) {
        let (x, z) = &mut self.plane(qubit)[index / 64];
        *x |= u64::from(factor != Factor::Z) << (index % 64);
        *z |= u64::from(factor != Factor::X) << (index % 64);
    }

    fn commute_with(&self, operands: &[Operand]) -> bool {
        operands.iter().all(|&(qubit, axis)| {
            let clashing = |&(x, z): &(u64, u64)| axis.map_or(x | z, |axis| product_phase(x, z, axis).0);
            self.planes.get(&qubit).is_none_or(|plane| plane.iter().all(|word| clashing(word) == 0))
        })
    }

    /// Replaces each string Q by U† Q U. Where Q and the turn's P anticommute, that is Q (cos - i sin P).
    fn pull_back(&mut self, turn: &QuarterTurn) {
        for word in 0..self.negated.len() {
            // The power of i in the product Q P, as two bits. It is odd where they anticommute.
            let (mut odd, mut high) = (0, 0);
            for &(qubit, pauli) in &turn.paulis {
                let (x, z) = self.plane(qubit)[word];
                let (imaginary, negative) = product_phase(x, z, pauli);
                high ^= (odd & imaginary) ^ negative;
                odd ^= imaginary;
            }
            self.negated[word] ^= odd & [high, !0, !high][usize::from(turn.quarters) - 1];
            for &(qubit, pauli) in turn.paulis.iter().filter(|_| turn.quarters != 2) {
                let (x, z) = &mut self.plane(qubit)[word];
                *x ^= if pauli == Pauli::Z { 0 } else { odd };
                *z ^= if pauli == Pauli::X { 0 } else { odd };
            }
        }
    }

    /// The query with its new Pauli string, and whether it changed sign.
    fn rewrite(&self, index: usize, query: &Query) -> (Query, bool) {
        let Query::Product(old) = query else { return (query.clone(), false) };
        let bit = |word: u64| word >> (index % 64) & 1 == 1;
        let mut negated = bit(self.negated[index / 64]);
        let mut factors: BTreeMap<Qubit, Factor> =
            old.iter().copied().filter(|(_, factor)| matches!(factor, Factor::P0 | Factor::P1)).collect();
        for (&qubit, plane) in &self.planes {
            let (x, z) = plane[index / 64];
            let factor = match (bit(x), bit(z)) {
                (false, false) => continue,
                (true, false) => Factor::X,
                (true, true) => Factor::Y,
                (false, true) => Factor::Z,
            };
            // Only Z can reach a projector's qubit, and Z P1 = -P1.
            negated ^= *factors.entry(qubit).or_insert(factor) == Factor::P1;
        }
        (Query::Product(factors.into_iter().collect()), negated)
    }
}

/// The strings whose factor times `pauli` has the phase ±i, and those where it is -i.
fn product_phase(x: u64, z: u64, pauli: Pauli) -> (u64, u64) {
    match pauli {
        Pauli::X => (z, z & x),
        Pauli::Y => (x ^ z, z & !x),
        Pauli::Z => (x, x & !z),
    }
}
