//! The unoptimised schedule: gate after gate, one operation to a pass, and no qubit ever moves.

use super::ops::Emitter;
use super::queue::Footprint;
use crate::ir::plan::{Op, Pass, Stage, Target};
use crate::support::bits::low_bits;
use crate::support::interrupt;

pub(super) fn passes(qubits: usize, target: &Target, emitter: &mut Emitter<'_>) -> Vec<Pass> {
    let (sourced, unmoved): (_, Vec<u8>) = (emitter.sourced, (0..qubits as u8).collect());
    let pass = |op: Option<Op>, gate: Option<u32>| {
        interrupt::poll();
        let targets = op.as_ref().map_or(0, Op::targets);
        let tile = filled(targets | low_bits(target.run.min(qubits)), low_bits(qubits), target.tile);
        let held = filled(targets | low_bits(target.lanes) & tile, tile, target.lanes + target.stage);
        let stages = op.map(|op| Stage { moves: Vec::new(), held, ops: vec![op] }).into_iter().collect();
        let gates = gate.into_iter().collect();
        Pass {
            live_before: qubits,
            live: qubits,
            tile,
            stages,
            store: unmoved.clone(),
            gates,
            reversal: Default::default(),
        }
    };
    let gate = |element: &Footprint| element.index().map(|index| sourced[index].gate);
    let mut passes = Vec::new();
    for elements in Footprint::all(sourced).chunk_by(|a, b| gate(a) == gate(b)) {
        passes
            .extend(emitter.ops(elements, &unmoved).into_iter().map(|op| pass(Some(op), gate(&elements[0]))));
    }
    if passes.is_empty() {
        passes.push(pass(None, None));
    }
    passes
}

/// Adds the lowest positions of `among` to `set` until it has `size` of them, or all.
fn filled(mut set: u64, among: u64, size: usize) -> u64 {
    while (set.count_ones() as usize) < size && among & !set != 0 {
        set |= 1 << (among & !set).trailing_zeros();
    }
    set
}
