//! Chooses the tile of each pass.

use super::layout::WireLayout;
use super::ops::Emitter;
use super::queue::{self, Footprint};
use super::search::{Effort, QubitSearch};
use super::stages;
use crate::ir::job::Job;
use crate::ir::plan::{Pass, Target};
use crate::support::bits::{bits, low_bits};
use crate::support::interrupt;

/// How many waiting elements a pass may choose from, which keeps scheduling linear in the gates.
const WINDOW: usize = 2048;
/// About how much work, in [`Footprint::worth`], costs as much time as one pass over memory.
const PASS_WORTH: u32 = 12;

/// The passes, and the final position of each wire.
pub(super) fn passes(job: &Job, target: &Target, emitter: &mut Emitter<'_>) -> (Vec<Pass>, Vec<u8>) {
    let sourced = emitter.sourced;
    let footprints = Footprint::all(sourced);
    let touched = footprints.iter().fold(low_bits(job.initial), |wires, element| wires | element.targets());
    let mut stream =
        footprints.into_iter().chain(bits(low_bits(job.qubits) & !touched).map(Footprint::touch));
    let window = if job.qubits <= target.tile { 0 } else { WINDOW }.max(target.pass_length.saturating_add(1));
    let mut layout = WireLayout::new(target, job.qubits, job.initial);
    let (mut waiting, mut passes): (Vec<Footprint>, Vec<Pass>) = Default::default();
    loop {
        interrupt::poll();
        waiting.extend(stream.by_ref().take(window - waiting.len()));
        if waiting.is_empty() && !passes.is_empty() {
            return (passes, layout.positions);
        }
        let effort = effort(job, target);
        let wires = choose(&waiting, &layout, target, effort);
        let mut taken =
            queue::take(&mut waiting, target.pass_length, |element| element.targets() & !wires == 0);
        queue::postpone_phases(&mut taken, &mut waiting, target.pass_length / 4);
        if let Some(previous) = passes.last_mut() {
            layout.rearrange(previous, wires, &waiting);
        }
        let mut pass = layout.open_pass(&taken, &waiting);
        pass.gates = taken.iter().filter_map(|element| Some(sourced[element.index? as usize].gate)).collect();
        pass.stages =
            stages::split(taken, &pass, &layout.positions, target, effort.min(Effort::Refined), emitter);
        passes.push(pass);
    }
}

fn effort(job: &Job, target: &Target) -> Effort {
    // A job with values to bind is run many times, and a GPU's driver takes far longer than any search.
    let repeated = if job.columns.is_empty() && target.grow_slowly { 0 } else { 6 };
    match job.qubits + repeated {
        ..19 => Effort::FirstFit,
        19..22 => Effort::Greedy,
        22..26 => Effort::Refined,
        _ => Effort::Thorough,
    }
}

/// The wires of the next tile. Where passes are cheap to start, the last few qubits stay out of the
/// state for as long as there is work worth a pass without them: each halves the cost of that work.
fn choose(waiting: &[Footprint], layout: &WireLayout<'_>, target: &Target, effort: Effort) -> u64 {
    let qubits = layout.positions.len();
    if qubits <= target.tile {
        return low_bits(qubits);
    }
    let best = |most_live| {
        let fits = layout.fits(most_live);
        QubitSearch { waiting, required: layout.required(), limit: target.pass_length, fits }.best(effort)
    };
    let most_spared = if target.grow_slowly { (qubits - layout.live().max(target.tile)).min(3) } else { 0 };
    let mut frugal = (1..=most_spared).rev().map(|spared| (best(qubits - spared), spared));
    let worthwhile = frugal.find(|(choice, spared)| choice.worth * ((1 << spared) - 1) >= PASS_WORTH);
    worthwhile.map_or_else(|| best(qubits), |(choice, _)| choice).wires
}
