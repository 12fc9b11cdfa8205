//! The scheduler: groups a job's optimised elements into passes over memory and stages within them.
//! It serves every back end, and knows each only by its [`Target`].

mod beam;
mod layout;
mod ops;
mod plain;
mod queue;
mod search;
mod stages;
#[cfg(test)]
mod tests;
mod tiles;

use crate::compile::optimize::optimize;
use crate::ir::job::{Job, ObservableTerm, Readout};
use crate::ir::plan::{Pass, Plan, Target};
use crate::support::bits::move_bits;
use crate::support::error::{Error, Result};
use crate::support::memory;

/// About what its elements, its operations and their code take.
const BYTES_FOR_A_GATE: u128 = 256;

/// Optimises and schedules a job. The plan is verified, so back ends can trust its indices.
pub(crate) fn plan(job: &Job, target: &Target) -> Result<Plan> {
    memory::check(job.gates.len() as u128 * BYTES_FOR_A_GATE, "planning the circuit")?;
    let allow_dense = target.crossing >= 2 || job.qubits <= target.buffer.saturating_add(1);
    let optimized = optimize(job, target.optimize, allow_dense)?;
    let mut emitter = ops::Emitter { sourced: &optimized.elements, wanted: &job.columns, angles: Vec::new() };
    let (mut passes, positions) = match target.optimize {
        true => tiles::passes(job, target, &mut emitter),
        false => (plain::passes(job.qubits, target, &mut emitter), (0..job.qubits as u8).collect()),
    };
    assign_gates(job, &mut passes);
    let angles = emitter.angles;
    let has_gradient = |pass: &Pass| pass.angles().any(|angle| angles[angle as usize].wanted);
    let first_backward_pass = job.wants_gradients().then(|| match job.initial_gradient {
        true => 0,
        false => passes.iter().position(has_gradient).unwrap_or(passes.len()),
    });
    let layout: Vec<u8> = optimized.wires.iter().map(|wire| positions[usize::from(*wire)]).collect();
    let plan = Plan {
        target: *target,
        invariant: job.invariant,
        qubits: job.qubits,
        initial: job.initial,
        passes,
        angles,
        columns: job.columns.len(),
        initial_gradient: job.initial_gradient,
        first_backward_pass,
        global_phase: optimized.global_phase,
        readout: placed(&job.readout, &layout),
        layout,
    };
    plan.verify(target)
        .map_err(|fault| Error::Internal(format!("the scheduler made a bad plan: {fault}")))?;
    Ok(plan)
}

fn placed(readout: &Readout, layout: &[u8]) -> Readout {
    let term = |term: &ObservableTerm| ObservableTerm {
        x: move_bits(term.x, layout),
        projector: term.projector.moved(layout),
        z: move_bits(term.z, layout),
    };
    let marginal = |qubits: &Vec<u32>| qubits.iter().map(|qubit| layout[*qubit as usize].into()).collect();
    Readout {
        terms: readout.terms.iter().map(term).collect(),
        marginals: readout.marginals.iter().map(marginal).collect(),
    }
}

/// Lists each gate once, in the pass that finishes it. One that was merged away or cancelled goes
/// with the gates before it on its qubits.
fn assign_gates(job: &Job, passes: &mut [Pass]) {
    let mut finished = vec![None; job.gates.len()];
    for (pass, index) in passes.iter_mut().zip(0u32..) {
        std::mem::take(&mut pass.gates).into_iter().for_each(|gate| finished[gate as usize] = Some(index));
    }
    let mut latest = vec![0; job.qubits];
    for ((gate, finished), index) in job.gates.iter().zip(finished).zip(0..) {
        let pass = finished.or_else(|| gate.qubits().map(|qubit| latest[qubit as usize]).max()).unwrap_or(0);
        gate.qubits().for_each(|qubit| latest[qubit as usize] = pass);
        passes[pass as usize].gates.push(index);
    }
}
