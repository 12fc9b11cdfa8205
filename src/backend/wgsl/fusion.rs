//! The last pass has every final amplitude in its registers, so it can take the sums of a readout sweep.

use super::bitwise::{AffineMap, mask_of, spread};
use super::blocks::BlockLayout;
use super::limits::Geometry;
use super::measurement::{GroupTile, Grouping, MOST_TERMS, MeasurementGroup};
use super::table::Table;
use super::thread::ThreadCode;
use crate::ir::job::ObservableTerm;
use crate::ir::plan::Plan;
use crate::support::bits::{bits, low_bits};

/// A kernel serves any number of draws, so its blocks are made for this many.
const USUAL_DRAWS: usize = 1024;

/// What the last pass can sum.
#[derive(Debug, Clone, Copy)]
pub(super) enum FusedSums {
    /// The terms of this many measurement groups, which are the first.
    Terms(usize),
    /// The probability of each block, for draws.
    Blocks(BlockLayout),
}

/// Groups the terms, of which the first is the identity. If that saves a sweep, those whose flips stay within
/// the last pass's tile get groups of their own, and the number of these groups comes back too.
pub(super) fn group_terms(
    plan: &Plan,
    terms: &[ObservableTerm],
    geometry: &Geometry,
    table: &mut Table,
) -> (Grouping, usize) {
    let tile = plan.passes[plan.passes.len() - 1].tile;
    let all: Vec<usize> = (0..terms.len()).collect();
    let (mut inside, mut outside): (Vec<_>, Vec<_>) = all.iter().partition(|&&at| terms[at].x & !tile == 0);
    outside.extend(inside.drain(inside.len().min(MOST_TERMS)..));
    let sweeps = |numbers: &[usize]| {
        let mut trial = Grouping::default();
        trial.add(terms, numbers, geometry, &mut Table::new());
        trial.groups.len()
    };
    let mut grouping = Grouping::default();
    if !geometry.target.optimize || plan.readout.width() == 0 || sweeps(&outside) >= sweeps(&all) {
        grouping.add(terms, &all, geometry, table);
        return (grouping, 0);
    }
    grouping.add(terms, &inside, geometry, table);
    let fused = grouping.groups.len();
    grouping.add(terms, &outside, geometry, table);
    (grouping, fused)
}

/// Blocks within the last pass's tiles, if the plan has no readout and so is probably sampled. A tile is cut
/// along positions that depend on the register alone.
pub(super) fn blocks(plan: &Plan, last: &ThreadCode, geometry: &Geometry) -> Option<BlockLayout> {
    if !geometry.target.optimize || plan.readout.width() > 0 || last.tiling.bound.len() > 1 {
        return None;
    }
    let tile = padded_tile(plan, geometry);
    let moving = last.store.who.iter().fold(0, |mask, &column| mask | u64::from(column));
    let steady: Vec<u8> = bits(tile & !moving).collect();
    let usual = BlockLayout::consecutive(geometry, USUAL_DRAWS, 0);
    let cuts = (tile.count_ones() as usize).saturating_sub(usual.bits());
    let parts = mask_of(&steady[steady.len().saturating_sub(cuts)..]);
    Some(BlockLayout { inner: tile & !parts, parts })
}

/// A measurement group on the amplitudes as the last pass stores them.
pub(super) fn group(
    (plan, last): (&Plan, &ThreadCode),
    terms: &[ObservableTerm],
    geometry: &Geometry,
    table: &mut Table,
) -> MeasurementGroup {
    let (tile, shard) = (padded_tile(plan, geometry), low_bits(geometry.shard_bits()));
    let index = |address: u32| {
        u64::from(address) & shard | spread(u64::from(address) >> geometry.shard_bits(), tile & !shard)
    };
    let (members, tiles) = last.store.who.split_at(last.tiling.team_bits);
    let inner = last.store.registers.iter().chain(members).map(|&column| index(column));
    // An address leaves out the outer positions that choose the bindings.
    let outer = tiles.iter().zip(bits(!tile)).map(|(&column, position)| index(column) | 1 << position);
    let indices = AffineMap { constant: index(last.store.constant), columns: inner.chain(outer).collect() };
    GroupTile::new(last.tiling.clone(), &indices, geometry, table).group(terms, 0, table)
}

fn padded_tile(plan: &Plan, geometry: &Geometry) -> u64 {
    plan.passes[plan.passes.len() - 1].tile | low_bits(geometry.width) & !low_bits(plan.qubits)
}
