//! Cuts a job into sections that share no pass, so that its gradients never have to undo what has no inverse.
//!
//! Three kinds of section take turns: unitaries; gates with no gradient, which may be any matrices; and scales
//! whose gradients are wanted. Each gate joins the earliest section that can take it.

use crate::ir::circuit::expr::Angle;
use crate::ir::circuit::gate::{Gate, Operator};
use crate::ir::job::Job;
use crate::ir::plan::Reversal;

const TURNS: [Reversal; 3] = [Reversal::Inverse, Reversal::Adjoint, Reversal::Probes];

pub(super) struct Section {
    /// Indices of the job's gates.
    pub gates: Vec<u32>,
    /// With [`Reversal::Probes`] it repeats the scales of the section before it, as probes.
    pub reversal: Reversal,
}

/// `None` if the job can be planned whole.
pub(super) fn sections(job: &Job) -> Option<Vec<Section>> {
    if !job.wants_gradients() || job.is_unitary() {
        return None;
    }
    let (mut reached, mut turns) = (vec![0; job.qubits], Vec::<Vec<u32>>::new());
    for (gate, index) in job.gates.iter().zip(0..) {
        let mut turn = gate.qubits().map(|qubit| reached[qubit as usize]).max().unwrap_or(0);
        while !admits(TURNS[turn % TURNS.len()], gate, &job.columns) {
            turn += 1;
        }
        gate.qubits().for_each(|qubit| reached[qubit as usize] = turn);
        turns.resize(turns.len().max(turn + 1), Vec::new());
        turns[turn].push(index);
    }
    let mut sections = Vec::new();
    for (gates, reversal) in turns.into_iter().zip(TURNS.into_iter().cycle()).filter(|it| !it.0.is_empty()) {
        if reversal == Reversal::Probes {
            sections.push(Section { gates: gates.clone(), reversal: Reversal::Adjoint });
        }
        sections.push(Section { gates, reversal });
    }
    Some(sections)
}

fn admits(reversal: Reversal, gate: &Gate, wanted: &[bool]) -> bool {
    let is_wanted =
        gate.angles.iter().any(|it| matches!(it, Angle::Symbol(column) if wanted[*column as usize]));
    let is_unitary = !matches!(gate.operator, Operator::NonUnitary(_));
    match reversal {
        Reversal::Adjoint => !is_wanted,
        Reversal::Probes => is_wanted && !is_unitary,
        Reversal::Inverse => is_unitary,
    }
}
