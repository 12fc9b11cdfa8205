//! The jobs of the self-tests and of the calibration.

use std::f64::consts::FRAC_PI_2;
use std::sync::Arc;

use super::{SelfTest, Subject};
use crate::ir::circuit::Qubit;
use crate::ir::circuit::expr::Angle;
use crate::ir::circuit::gate::{Control, Gate, Operator};
use crate::ir::gates;
use crate::ir::job::{Condition, Invariant, Job, ObservableTerm, Readout};
use crate::support::bits::low_bits;
use crate::support::linalg::{C64, Matrix};

fn gate(name: &str, angles: &[Angle], targets: &[Qubit]) -> Option<Gate> {
    gates::find(name).map(|definition| Gate::new(Operator::Standard(definition), angles, targets))
}

/// Layers of rotations and chains of CX gates. The rotations' angles are constants or the one column.
pub(in super::super) fn layered_job(qubits: Qubit, layers: u32, gradients: bool) -> Arc<Job> {
    let mut gates = Vec::new();
    for layer in 0..layers {
        for qubit in 0..qubits {
            let constant = Angle::Constant(0.7 + 0.1 * f64::from(qubit + layer));
            let angle = if qubit % 4 == 0 { Angle::Symbol(0) } else { constant };
            gates.extend(gate(if (qubit + layer) % 3 == 1 { "rx" } else { "ry" }, &[angle], &[qubit]));
        }
        gates.extend((1..qubits).filter_map(|qubit| gate("cx", &[], &[qubit - 1, qubit])));
    }
    let last = 1 << (qubits - 1);
    let terms = vec![
        ObservableTerm { z: 1, ..ObservableTerm::default() },
        ObservableTerm { x: last, z: 2, ..ObservableTerm::default() },
    ];
    let readout = Readout { terms, ..Default::default() };
    Arc::new(Job { qubits: qubits as usize, gates, columns: vec![gradients], readout, ..Job::default() })
}

pub(super) fn job(test: &SelfTest) -> Job {
    let job = match test.subject {
        Subject::Passes | Subject::SplitStates => every_element(test.qubits as Qubit, test.gradients),
        Subject::Entries => with_checkpoint(test),
        _ => without_gates(test),
    };
    // No division by the norm may hide a fault.
    Job { invariant: Invariant::None, ..job }
}

/// Every kind of element and of term. Column 0 differs between samples, and column 1 does not.
fn every_element(qubits: Qubit, gradients: bool) -> Job {
    let (mut job, last) = (Arc::unwrap_or_clone(layered_job(qubits, 1, gradients)), qubits - 1);
    let fourier = Matrix::from_fn(4, |row, column| C64::cis(FRAC_PI_2 * (row * column) as f64) / 2.0);
    let [own, shared] = [0, 1].map(|column| [Angle::Symbol(column)]);
    let more = [
        gate("rzz", &own, &[0, last]),
        Some(Gate::new(Operator::Unitary(Arc::new(fourier)), &[], &[last, last - 1])),
        gate("crz", &shared, &[last - 1, 2]),
        gate("ccx", &[], &[0, 2, last]),
        gate("cry", &shared, &[last, 2]),
        gate("rx", &own, &[0]),
    ];
    job.gates.extend(more.into_iter().flatten());
    job.columns.push(gradients);
    job.readout.terms.extend([
        ObservableTerm { x: 1, z: 1, projector: Condition::ones(1 << last) },
        // Whatever the layout is, this one joins the buffers of a split state.
        ObservableTerm { x: low_bits(qubits as usize), ..ObservableTerm::default() },
    ]);
    // Of a wide state, the last pass sums some of these and leaves the others to a sweep.
    job.readout
        .terms
        .extend((0..qubits).map(|qubit| ObservableTerm { x: 1 << qubit, ..ObservableTerm::default() }));
    job
}

/// A scale between two rotations, so that its gradient needs a checkpoint.
fn with_checkpoint(test: &SelfTest) -> Job {
    let scale = Gate::scale(Angle::Symbol(1), &[Control { qubit: 0, value: true }]);
    let rotation = Gate::standard("ry", &[Angle::Symbol(0)], &[0]);
    let readout = Readout { entries: vec![low_bits(test.qubits), 0, 5, 18], ..Readout::default() };
    let (gates, columns) = (vec![rotation.clone(), scale, rotation], vec![test.gradients; 2]);
    Job { gates, columns, readout, ..without_gates(test) }
}

/// Its final states are the ones that it is given, so that each test can choose states that show a fault.
fn without_gates(test: &SelfTest) -> Job {
    let qubits = test.qubits as Qubit;
    // A wide state sums the first in parts, and the second at once.
    let marginals = match test.subject {
        Subject::Marginals => vec![vec![qubits - 1, 0, 3, 1, 2], (0..qubits.min(8)).collect()],
        _ => Vec::new(),
    };
    Job {
        qubits: test.qubits,
        initial: test.qubits,
        initial_gradient: test.gradients,
        readout: Readout { marginals, ..Readout::default() },
        ..Job::default()
    }
}
