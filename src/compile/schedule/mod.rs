//! The scheduler: groups a job's optimised elements into passes over memory and stages within them.
//! It serves every back end, and knows each only by its [`Target`].

mod beam;
mod epochs;
mod globals;
mod layout;
mod ops;
mod plain;
mod queue;
mod search;
mod sections;
mod stages;
#[cfg(test)]
mod tests;
mod tiles;

use std::iter::repeat;

pub(crate) use self::epochs::distribute;
use self::sections::{Section, sections};
use crate::compile::optimize::optimize;
use crate::ir::circuit::Qubit;
use crate::ir::circuit::gate::Gate;
use crate::ir::distributed::LocalElements;
use crate::ir::elements::Sourced;
use crate::ir::job::Job;
use crate::ir::plan::{AngleKind, Linear, Pass, Plan, PlanAngle, Reversal, Target};
use crate::support::error::{Error, Result};
use crate::support::memory;

/// About what its elements, its operations and their code take.
const BYTES_FOR_A_GATE: u128 = 256;

/// Optimises and schedules a job. The plan is verified, so back ends can trust its indices.
pub(crate) fn plan(job: &Job, target: &Target) -> Result<Plan> {
    memory::check(job.gates.len() as u128 * BYTES_FOR_A_GATE, "planning the circuit")?;
    let mut draft = PlanDraft { target, passes: Vec::new(), angles: Vec::new(), phase: Linear::default() };
    let layout = match (&job.elements, sections(job)) {
        (Some(local), _) => draft.add_local(job, local),
        (None, None) => draft.add(job, Reversal::Inverse)?,
        (None, Some(sections)) => draft.add_sections(job, &sections)?,
    };
    let PlanDraft { mut passes, angles, phase, .. } = draft;
    if job.elements.is_none() {
        assign_gates(job, &mut passes);
    }
    let has_gradient = |pass: &Pass| pass.angles().any(|angle| angles[angle as usize].wanted);
    let first_backward_pass = job.wants_gradients().then(|| match job.initial_gradient {
        true => 0,
        false => passes.iter().position(has_gradient).unwrap_or(passes.len()),
    });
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
        global_phase: phase,
        readout: job.readout.moved(&layout),
        layout,
    };
    plan.verify(target)
        .map_err(|fault| Error::Internal(format!("the scheduler made a bad plan: {fault}")))?;
    Ok(plan)
}

struct PlanDraft<'a> {
    target: &'a Target,
    passes: Vec<Pass>,
    angles: Vec<PlanAngle>,
    phase: Linear,
}

impl PlanDraft<'_> {
    /// Adds the passes of a job, and returns the final position of each of its qubits.
    fn add(&mut self, job: &Job, reversal: Reversal) -> Result<Vec<u8>> {
        let target = self.target;
        let allow_dense = target.crossing >= 2 || job.qubits <= target.buffer.saturating_add(1);
        let optimized = optimize(job, target.optimize, allow_dense)?;
        let positions = self.schedule(job, (&optimized.elements, &[]), reversal);
        self.phase.add(&optimized.global_phase);
        Ok(optimized.wires.iter().map(|wire| positions[usize::from(*wire)]).collect())
    }

    /// The same for a rank's job in an epoch. Checkpoints lie between epochs, so its passes need none.
    fn add_local(&mut self, job: &Job, local: &LocalElements) -> Vec<u8> {
        let reversal = if local.are_probes { Reversal::Probes } else { Reversal::Inverse };
        let positions = self.schedule(job, (&local.elements, &local.applies), reversal);
        for pass in &mut self.passes {
            pass.reversal = Reversal::Inverse;
            pass.gates.sort_unstable();
            pass.gates.dedup();
        }
        self.phase.add(&local.global_phase);
        positions
    }

    /// Adds the passes of some elements, and returns the final position of each wire.
    fn schedule(
        &mut self,
        job: &Job,
        (sourced, applies): (&[Sourced], &[bool]),
        reversal: Reversal,
    ) -> Vec<u8> {
        let scales = if reversal == Reversal::Probes { AngleKind::Probe } else { AngleKind::Factor };
        let mut emitter =
            ops::Emitter { sourced, applies, wanted: &job.columns, angles: &mut self.angles, scales };
        let (passes, positions) = match self.target.optimize {
            true => tiles::passes(job, self.target, &mut emitter),
            false => (plain::passes(job.qubits, self.target, &mut emitter), (0..job.qubits as u8).collect()),
        };
        self.passes.extend(passes.into_iter().map(|pass| Pass { reversal, ..pass }));
        positions
    }

    /// Each section is a job of its own, whose initial qubits are the positions that those before it have filled.
    fn add_sections(&mut self, job: &Job, sections: &[Section]) -> Result<Vec<u8>> {
        let all = 0..job.qubits as Qubit;
        let mut live = Vec::from_iter(all.clone().take(job.initial));
        for (number, section) in sections.iter().enumerate() {
            let gates = || section.gates.iter().map(|gate| &job.gates[*gate as usize]);
            let is_whole = number + 1 == sections.len() || !self.target.optimize;
            let least = if is_whole { job.qubits } else { self.target.tile };
            let (initial, mut qubits) = (live.len(), live.clone());
            for (qubit, is_touched) in
                gates().flat_map(Gate::qubits).zip(repeat(true)).chain(all.clone().zip(repeat(false)))
            {
                if (is_touched || qubits.len() < least) && !qubits.contains(&qubit) {
                    qubits.push(qubit);
                }
            }
            let place = |qubit| qubits.iter().position(|own| *own == qubit).unwrap_or_default() as Qubit;
            let gates = gates().map(|gate| gate.moved(place)).collect();
            let (columns, invariant, first) = (job.columns.clone(), job.invariant, self.passes.len());
            let own = Job { qubits: qubits.len(), initial, gates, columns, invariant, ..Job::default() };
            let layout = self.add(&own, section.reversal)?;
            let gates = self.passes[first..].iter_mut().flat_map(|pass| &mut pass.gates);
            gates.for_each(|gate| *gate = section.gates[*gate as usize]);
            live.resize(qubits.len(), 0);
            layout.into_iter().zip(qubits).for_each(|(position, qubit)| live[usize::from(position)] = qubit);
        }
        let mut layout = vec![0; job.qubits];
        live.into_iter().zip(0..).for_each(|(qubit, position)| layout[qubit as usize] = position);
        Ok(layout)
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
