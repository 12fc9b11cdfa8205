//! Moves trailing Clifford gates into the observables: each turns a Pauli string into another one. A Pauli
//! channel of constant strength among them only scales the string.

use std::f64::consts::{FRAC_PI_2, PI};

use super::cone::{Query, Reach};
use super::differences::{Differences, Products};
use super::split::linked;
use super::static_circuit::StaticCircuit;
use super::strings::{MOST_FACTORS, PauliString, QuarterTurn, Strings};
use super::tail::{controls_of, operands_with};
use crate::ir::channels::{Channel, Transfer};
use crate::ir::circuit::Qubit;
use crate::ir::circuit::expr::{Angle, Exprs};
use crate::ir::circuit::gate::{Control, Gate, Operator, Pauli};
use crate::ir::circuit::output::Factor;
use crate::ir::gates::{Action, StepAngle};

/// An angle this near a multiple of pi/2 counts as one: that covers pi printed to 14 decimals.
const ANGLE_TOLERANCE: f64 = 1e-13;
/// Strings stay whole up to this many factors, and a few more for each factor of their differences.
const MOST_WHOLE_FACTORS: usize = 1 << 14;

pub(super) struct Absorbed {
    /// The gates that are left.
    pub gates: Vec<u32>,
    pub queries: Vec<Query>,
    pub products: Products,
    /// How many gates went into the queries.
    pub moved: usize,
}

/// Absorbs the trailing Clifford gates that `allowed` accepts. `None` if those number `tried` again, or if
/// the queries would grow too large.
pub(super) fn absorb(
    unrolled: &StaticCircuit<'_>,
    gates: &[u32],
    queries: &[Query],
    (allowed, tried): (impl Fn(&Gate) -> bool, usize),
) -> Option<Absorbed> {
    // Projectors and marginals are no Pauli strings, so only gates that leave them alone can move.
    let mut fixed = Reach::default();
    for query in queries {
        match query {
            Query::Marginal(qubits) => fixed.measure(qubits, 1),
            Query::Product(factors) => {
                let projectors =
                    factors.iter().filter(|(_, factor)| matches!(factor, Factor::P0 | Factor::P1));
                projectors.for_each(|(qubit, _)| fixed.measure(&[*qubit], 1));
            }
        }
    }
    let (differences, listed) = Differences::of(queries);
    let mut strings = Strings::new(unrolled.circuit.qubits, &listed);
    let allowance = (1 << 26) + 256 * gates.len();
    let is_spent = |strings: &Strings| strings.steps > allowance || strings.is_too_large();
    let (mut moved, mut weights) = (0, vec![1.0; listed.len()]);
    let gates = fixed.peel(unrolled, gates, |index| {
        let gate = unrolled.gates[index as usize].gate;
        if is_spent(&strings) || strings.commute_with(unrolled.operands(index)) {
            return true;
        }
        if let Some(factors) = pauli_factors(gate) {
            // The strings at hand are differences, so those that were asked are their running products.
            let mut string = 0;
            for (weight, difference) in weights.iter_mut().zip(strings.on(&gate.targets)) {
                string ^= difference;
                *weight *= factors[string];
            }
            moved += 1;
            return true;
        }
        let Some(turns) = quarter_turns(gate).filter(|_| allowed(gate)) else { return false };
        turns.iter().rev().for_each(|turn| strings.pull_back(turn));
        moved += 1;
        true
    });
    if moved == tried || is_spent(&strings) {
        return None;
    }
    let listed = strings.list(listed.len())?;
    let whole = MOST_WHOLE_FACTORS + 8 * listed.iter().map(|(string, _)| string.len()).sum::<usize>();
    let (queries, mut products) =
        differences.rebuild(&listed, (1, |_| 0), whole.min(MOST_FACTORS)).or_else(|| {
            let mut groups = linked(unrolled, &gates, 0..unrolled.prepares.len());
            let roots: Vec<Qubit> =
                (0..unrolled.circuit.qubits as Qubit).map(|qubit| groups.root(qubit)).collect();
            differences.rebuild(
                &listed,
                (roots.len(), |qubit| roots[qubit as usize] as usize),
                2 * MOST_FACTORS,
            )
        })?;
    differences.queries().zip(weights).for_each(|(query, weight)| products.asked[query].1 *= weight);
    Some(Absorbed { gates, queries, products, moved })
}

/// What a Pauli channel multiplies each string on its qubits by, if that is constant.
fn pauli_factors(gate: &Gate) -> Option<Vec<f64>> {
    let Some(Channel::Standard(definition)) = gate.channel() else { return None };
    let Transfer { factors, shift } = definition.transfer(&mut Exprs::default(), &gate.angles);
    (shift == Angle::Constant(0.0)).then(|| factors.iter().map(|factor| factor.constant()).collect())?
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
        Operator::Unitary(_) | Operator::Channel(_) | Operator::NonUnitary(_) | Operator::Sum(_) => {
            return None;
        }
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
