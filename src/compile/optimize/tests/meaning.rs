//! What gates and elements do, by the reference simulator.

use std::sync::Arc;

use crate::ir::circuit::Qubit;
use crate::ir::circuit::expr::Angle;
use crate::ir::circuit::gate::{Control, Gate, Operator};
use crate::ir::elements::{Element, ElementCircuit};
use crate::ir::gates;
use crate::ir::job::{Condition, Job};
use crate::ir::plan::Linear;
use crate::support::bits::bits;
use crate::support::linalg::{C64, Matrix};
use crate::testing::{Random, reference};

pub(super) fn controls(condition: Condition) -> impl Iterator<Item = Control> {
    bits(condition.mask).map(move |bit| Control { qubit: bit.into(), value: condition.value >> bit & 1 == 1 })
}

pub(super) fn same(found: &[C64], expected: &[C64]) -> bool {
    found.len() == expected.len() && found.iter().zip(expected).all(|(a, b)| (a - b).norm() < 1e-12)
}

pub(super) fn of_job(job: &Job) -> Vec<C64> {
    images(job.qubits, job.initial, job.columns.len(), |state, columns| {
        job.gates.iter().for_each(|gate| reference::apply(state, gate, columns));
    })
}

pub(super) fn of_circuit(circuit: &ElementCircuit) -> Vec<C64> {
    let wires: Vec<Qubit> = circuit.wires.iter().map(|wire| Qubit::from(*wire)).collect();
    images(circuit.qubits, circuit.initial, circuit.columns, |state, columns| {
        circuit.elements.iter().for_each(|held| apply(state, &held.element, columns));
        apply(state, &Element::global_phase(circuit.global_phase.clone()), columns);
        *state = (0..state.len()).map(|index| state[reference::scatter(index, &wires)]).collect();
    })
}

/// The image of every basis state in which only the initial qubits may be 1, at two points of the columns.
/// With every qubit initial, that is the whole unitary, global phase included.
fn images(qubits: usize, initial: usize, columns: usize, run: impl Fn(&mut Vec<C64>, &[f64])) -> Vec<C64> {
    let (mut random, mut all) = (Random::new(0), Vec::new());
    for _ in 0..2 {
        let values: Vec<f64> = (0..columns).map(|_| 7.0 * random.signed()).collect();
        for start in 0..1 << initial {
            let mut state = vec![C64::ZERO; 1 << qubits];
            state[start] = C64::ONE;
            run(&mut state, &values);
            all.extend(state);
        }
    }
    all
}

fn apply(state: &mut [C64], element: &Element, columns: &[f64]) {
    let value = |angle: &Linear| angle.evaluate(|column| columns[column as usize]);
    let standard = |name, angles: &[Angle], target: u8, condition| Gate {
        controls: controls(condition).collect(),
        ..Gate::new(Operator::Standard(gates::find(name).unwrap()), angles, &[target.into()])
    };
    let gate = match element {
        Element::Rotation { target, angle, controls } => {
            standard("ry", &[Angle::Constant(value(angle))], *target, *controls)
        }
        Element::ControlledX(cx) => standard("x", &[], cx.target, cx.controls),
        Element::Scale { controls, factor } => {
            let factor = factor.evaluate(|column| columns[column as usize]);
            let chosen = state.iter_mut().zip(0..).filter(|(_, index)| controls.holds(*index));
            return chosen.for_each(|(amplitude, _)| *amplitude *= factor);
        }
        Element::Dense(dense) => {
            let matrix = Matrix::from_fn(4, |row, column| dense.matrix[row][column]);
            Gate::new(Operator::Unitary(Arc::new(matrix)), &[], &dense.targets.map(Qubit::from))
        }
        Element::Phase { support, angle } => {
            let chosen = state.iter_mut().zip(0..).filter(|(_, index)| support.holds(*index));
            return chosen.for_each(|(amplitude, _)| *amplitude *= C64::cis(value(angle)));
        }
    };
    reference::apply(state, &gate, &[]);
}
