//! `qcc compile --emit plan`: what is simulated, and each pass.

use std::io::Write;

use serde::Serialize;

use super::{Outcome, json, table};
use crate::compile::reduce::Summary;
use crate::ir::circuit::Qubit;
use crate::runtime::program::inspect::{Inspection, Simulated, Sweeps};
use crate::support::bits::bits;
use crate::support::diagnostic::counted;
use crate::support::error::rounded_bytes;
use crate::support::units::passes;

const MOST_COPIES_LISTED: usize = 4;

#[derive(Serialize)]
struct Document<'a> {
    passes: usize,
    #[serde(flatten)]
    sweeps: Sweeps,
    target: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    reduction: Option<&'a Summary>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dynamic: Option<&'a str>,
    states: Vec<State<'a>>,
}

#[derive(Serialize)]
struct State<'a> {
    qubits: usize,
    /// The circuit's qubits in each copy.
    copies: Vec<&'a [Qubit]>,
    #[serde(flatten)]
    sweeps: Sweeps,
    schedule: Vec<Pass>,
}

#[derive(Serialize)]
struct Pass {
    live_qubits: usize,
    tile: Vec<u8>,
    gates: usize,
    stages: usize,
}

pub(super) fn print_json(inspection: &Inspection, out: &mut dyn Write) -> Outcome {
    let states = inspection.states.iter().map(|state| State {
        qubits: state.plan.qubits,
        copies: state.copies.iter().map(|copy| &copy.qubits[..]).collect(),
        sweeps: state.sweeps,
        schedule: (state.plan.passes.iter())
            .map(|pass| Pass {
                live_qubits: pass.live,
                tile: bits(pass.tile).collect(),
                gates: pass.gates.len(),
                stages: pass.stages.len(),
            })
            .collect(),
    });
    let document = Document {
        passes: inspection.sweeps().total(),
        sweeps: inspection.sweeps(),
        target: inspection.target.to_string(),
        reduction: inspection.reduction.as_ref(),
        dynamic: inspection.dynamic.as_deref(),
        states: states.collect(),
    };
    json::print(&document, out)
}

pub(super) fn print_text(inspection: &Inspection, out: &mut dyn Write) -> Outcome {
    let mut fields = vec![("target", inspection.target.to_string())];
    if let Some(cause) = &inspection.dynamic {
        fields.push(("dynamic", format!("{cause}; each run of gates is planned here on its own qubits")));
    }
    if let Some(summary) = &inspection.reduction {
        let savings = [
            (summary.idle_qubits, "qubit", "idle"),
            (summary.gates_outside_light_cones, "gate", "outside the light cones of what is asked"),
            (summary.gates_moved_into_observables, "gate", "moved into the observables"),
            (summary.gates_applied_to_samples, "gate", "applied to the sampled bits"),
        ];
        let made = savings.into_iter().filter(|(count, ..)| *count > 0);
        fields
            .extend(made.map(|(count, noun, how)| ("left out", format!("{}, {how}", counted(count, noun)))));
    }
    let largest = inspection.states.iter().map(|state| state.plan.qubits).max().unwrap_or(0);
    let size = rounded_bytes((inspection.target.precision().amplitude_bytes() as u128) << largest);
    let copies = inspection.states.iter().map(|state| state.copies.len()).sum();
    let of = if copies > 1 { ", the largest" } else { "" };
    fields.push((
        "simulated",
        format!("{}{of} of {} ({size})", counted(copies, "state"), counted(largest, "qubit")),
    ));
    fields.push(("sweeps", sweeps_text(inspection.sweeps())));
    table::print_fields(&fields, out)?;
    for (state, number) in inspection.states.iter().zip(1..) {
        writeln!(out, "\nstate {number}: {}\n{}", placements(state), state.plan.to_string().trim_end())?;
    }
    Ok(())
}

fn sweeps_text(sweeps: Sweeps) -> String {
    let Sweeps { forward_passes, backward_passes, readout_passes } = sweeps;
    let backward =
        if backward_passes > 0 { format!(", {backward_passes} to undo them") } else { String::new() };
    format!(
        "{}: {forward_passes} to apply gates{backward}, {readout_passes} to read results",
        passes(sweeps.total())
    )
}

/// The circuit's qubits in each copy of a state.
fn placements(state: &Simulated) -> String {
    let lists = state.copies.iter().take(MOST_COPIES_LISTED).map(|copy| format!("{:?}", copy.qubits));
    let lists = lists.collect::<Vec<_>>().join(", ");
    match state.copies.len() {
        1 => format!("qubits {lists}"),
        count @ ..=MOST_COPIES_LISTED => format!("{count} copies in one batch, on qubits {lists}"),
        count => format!("{count} copies in one batch, on qubits {lists}, …"),
    }
}
