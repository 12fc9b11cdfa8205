//! Splits the elements of one pass into stages.

use super::ops::Emitter;
use super::queue::{self, Footprint};
use super::search::{Effort, QubitSearch};
use crate::ir::plan::{Pass, Stage, Target};
use crate::support::bits::{bits, low_bits, move_bits};

/// `elements` speak of wires, which lie at `positions` during this pass.
pub(super) fn split(
    mut elements: Vec<Footprint>,
    pass: &Pass,
    positions: &[u8],
    target: &Target,
    effort: Effort,
    emitter: &mut Emitter<'_>,
) -> Vec<Stage> {
    let lanes = low_bits(target.lanes) & pass.tile;
    let is_move = |element: &Footprint| element.is_affine() && (element.x | element.z) & lanes == 0;
    elements.retain(|element| element.index.is_some());
    for element in &mut elements {
        [element.z, element.x, element.y] =
            [element.z, element.x, element.y].map(|mask| move_bits(mask, positions));
        // A move costs nothing between stages, so it is no reason to hold a qubit.
        element.worth *= u8::from(!is_move(element));
    }
    let size = (target.lanes + target.stage).min(pass.tile.count_ones() as usize);
    let (mut stages, run) = (Vec::new(), low_bits(target.run));
    while !elements.is_empty() {
        // Threads that leave the run alone can load straight into registers, which saves an exchange.
        let spared = if stages.is_empty() && target.spare_run { run } else { 0 };
        let mut moves = queue::take(&mut elements, usize::MAX, |element| {
            is_move(element) && (element.z & spared == 0 || element.x & spared != 0)
        });
        let best = |elements: &[Footprint], spared: u64| {
            let fits = |held: u64| held.count_ones() as usize <= size && held & spared == 0;
            QubitSearch { waiting: elements, required: lanes, limit: usize::MAX, fits }.best(effort)
        };
        let whole = pass.tile.count_ones() as usize <= size;
        let sparing =
            (spared != 0 && !whole).then(|| best(&elements, spared)).filter(|choice| choice.worth > 0);
        let mut held = sparing.map(|choice| choice.wires).unwrap_or_else(|| {
            moves.extend(queue::take(&mut elements, usize::MAX, is_move));
            if whole { pass.tile } else { best(&elements, 0).wires }
        });
        let mut taken = queue::take(&mut elements, usize::MAX, |element| element.targets() & !held == 0);
        queue::postpone_phases(&mut taken, &mut elements, usize::MAX);
        // High positions fill the stage, so that neighbouring threads keep the low ones.
        while (held.count_ones() as usize) < size {
            held |= 1 << (pass.tile & !held).ilog2();
        }
        layer(&mut taken, pass.live_before);
        stages.push(Stage {
            moves: emitter.moves(&moves, positions),
            held,
            ops: emitter.ops(&taken, positions),
        });
    }
    stages
}

/// Sorts elements into layers of independent rotations, which back ends can apply together. What needs
/// no further fresh position comes first, because it acts on fewer amplitudes.
fn layer(elements: &mut Vec<Footprint>, live_before: usize) {
    let (mut written, mut read) = ([(0, 0); 64], [(0, 0); 64]);
    let mut keyed: Vec<((u32, u32), Footprint)> = Vec::with_capacity(elements.len());
    for element in elements.iter() {
        let targets = element.targets();
        let earlier = bits(targets | element.z).map(|at| written[usize::from(at)]);
        let (growth, depth) =
            earlier.chain(bits(targets).map(|at| read[usize::from(at)])).max().unwrap_or_default();
        let needed = 64 - (targets >> live_before).leading_zeros();
        let key = (growth.max(needed), depth + u32::from(element.worth != 0));
        bits(targets).for_each(|at| written[usize::from(at)] = key);
        bits(element.z).for_each(|at| read[usize::from(at)] = key.max(read[usize::from(at)]));
        keyed.push((key, *element));
    }
    keyed.sort_by_key(|(key, _)| *key);
    *elements = keyed.into_iter().map(|(_, element)| element).collect();
}
