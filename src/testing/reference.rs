//! A plain f64 simulator: one dense matrix per gate, and gradients by finite differences.

use super::matrices::matrix;
use crate::ir::circuit::Qubit;
use crate::ir::circuit::expr::Angle;
use crate::ir::circuit::gate::Gate;
use crate::ir::job::{Job, ObservableTerm, Readout};
use crate::support::linalg::C64;

/// Applies one gate. A symbolic angle is an index into `symbols`.
pub(crate) fn apply(state: &mut [C64], gate: &Gate, symbols: &[f64]) {
    let value = |angle: &Angle| match *angle {
        Angle::Constant(value) => value,
        Angle::Symbol(index) => symbols[index as usize],
    };
    let forward = matrix(&gate.operator, &gate.angles.iter().map(value).collect::<Vec<_>>());
    let matrix = if gate.inverse { forward.adjoint() } else { forward };
    let offsets: Vec<usize> = (0..matrix.size).map(|local| scatter(local, &gate.targets)).collect();
    let mut old = vec![C64::ZERO; matrix.size];
    for base in (0..state.len()).filter(|base| base & offsets[matrix.size - 1] == 0) {
        if gate.controls.iter().all(|control| (base >> control.qubit & 1 == 1) == control.value) {
            old.iter_mut().zip(&offsets).for_each(|(old, offset)| *old = state[base | offset]);
            for (row, offset) in matrix.entries.chunks(matrix.size).zip(&offsets) {
                state[base | offset] = row.iter().zip(&old).map(|(entry, old)| entry * old).sum();
            }
        }
    }
}

/// The index in which `qubits` spell `local` and all others are 0.
pub(crate) fn scatter(local: usize, qubits: &[Qubit]) -> usize {
    qubits.iter().enumerate().map(|(place, qubit)| (local >> place & 1) << qubit).sum()
}

/// The number that `qubits` spell in `index`.
pub(crate) fn gather(index: usize, qubits: &[Qubit]) -> usize {
    qubits.iter().enumerate().map(|(place, qubit)| (index >> qubit & 1) << place).sum()
}

/// The final state of one sample. `initial` is empty when the job has no initial amplitudes.
pub(crate) fn state(job: &Job, columns: &[f64], initial: &[C64]) -> Vec<C64> {
    let mut state = if initial.is_empty() { vec![C64::ONE] } else { initial.to_vec() };
    state.resize(1 << job.qubits, C64::ZERO);
    job.gates.iter().for_each(|gate| apply(&mut state, gate, columns));
    state
}

/// The readout, not divided by the norm.
pub(crate) fn readout(readout: &Readout, state: &[C64]) -> Vec<f64> {
    let terms = readout.terms.iter().map(|masks| expectation(*masks, state));
    terms.chain(readout.marginals.iter().flat_map(|qubits| marginal(qubits, state))).collect()
}

pub(crate) fn expectation(masks: ObservableTerm, state: &[C64]) -> f64 {
    let y_phase = C64::I.powu((masks.x & masks.z).count_ones());
    let selected = (0..state.len()).filter(|&i| i as u64 & masks.projector.mask == masks.projector.value);
    let term = |i: usize| {
        let sign = if (i as u64 & masks.z).count_ones() % 2 == 1 { -1.0 } else { 1.0 };
        (state[i ^ masks.x as usize].conj() * y_phase * state[i]).re * sign
    };
    selected.map(term).sum()
}

pub(crate) fn marginal(qubits: &[Qubit], state: &[C64]) -> Vec<f64> {
    let mut probabilities = vec![0.0; 1 << qubits.len()];
    for (index, amplitude) in state.iter().enumerate() {
        probabilities[gather(index, qubits)] += amplitude.norm_sqr();
    }
    probabilities
}

/// The derivative at 0 by sixth-order central differences.
pub(crate) fn derivative(f: impl Fn(f64) -> f64) -> f64 {
    const STEP: f64 = 1.0 / 1024.0;
    let difference = |steps: f64| f(steps * STEP) - f(-steps * STEP);
    (45.0 * difference(1.0) - 9.0 * difference(2.0) + difference(3.0)) / (60.0 * STEP)
}

fn weighted(job: &Job, columns: &[f64], initial: &[C64], cotangent: &[f64]) -> f64 {
    let values = readout(&job.readout, &state(job, columns, initial));
    values.iter().zip(cotangent).map(|(value, weight)| value * weight).sum()
}

/// The derivative of the weighted readout by one column.
pub(crate) fn column_gradient(
    job: &Job,
    columns: &[f64],
    initial: &[C64],
    cotangent: &[f64],
    at: usize,
) -> f64 {
    derivative(|step| {
        let mut moved = columns.to_vec();
        moved[at] += step;
        weighted(job, &moved, initial, cotangent)
    })
}

/// The derivatives by the real and the imaginary part of one initial amplitude.
pub(crate) fn initial_gradient(
    job: &Job,
    columns: &[f64],
    initial: &[C64],
    cotangent: &[f64],
    at: usize,
) -> C64 {
    let moved_by = |step: C64| {
        let mut moved = initial.to_vec();
        moved[at] += step;
        weighted(job, columns, &moved, cotangent)
    };
    // The readout is quadratic in the amplitudes, so one central difference is exact.
    let along = |step: C64| (moved_by(step) - moved_by(-step)) / 2.0;
    C64::new(along(C64::ONE), along(C64::I))
}
