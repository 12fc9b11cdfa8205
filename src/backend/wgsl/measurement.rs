//! Packs terms into measurement groups: sweeps whose tiles are closed under the bit flips of all their terms.
//!
//! A tile here is a subspace of the index's bits, spanned by the run and by the terms' own X masks,
//! so a Pauli string of any weight takes one dimension, and products of such strings take none.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::bitwise::{Basis, combine, packed};
use super::kernel::{Kernel, KernelSource, shader};
use super::limits::{FIXED_STAGE, Geometry};
use super::table::Table;
use super::tiling::Tiling;
use crate::ir::job::ObservableTerm;
use crate::support::bits::{bits, low_bits, odd};

/// Keeps a thread's loops far below the 65535 iterations at which some drivers end them in silence.
const MOST_TERMS: usize = 256;

#[derive(Debug, Clone)]
pub(super) struct MeasurementGroup {
    pub tiling: Tiling,
    pub columns_at: u32,
    pub terms_at: u32,
    /// Its terms' places in a sample's sums and weights.
    pub slots: Range<usize>,
}

/// The measurement groups of these terms, and the term's number in each slot. The first term, which must be the
/// identity, gets slot 0.
pub(super) fn measurement_groups(
    terms: &[ObservableTerm],
    geometry: &Geometry,
    table: &mut Table,
) -> (Vec<MeasurementGroup>, Vec<usize>) {
    let mut by_flips = BTreeMap::<u64, Vec<usize>>::new();
    for (number, term) in terms.iter().enumerate() {
        by_flips.entry(term.x).or_default().push(number);
    }
    let mut waiting: Vec<(u64, Vec<usize>)> = by_flips.into_iter().collect();
    let (mut measurement_groups, mut order) = (Vec::new(), Vec::new());
    while !waiting.is_empty() {
        let basis = subspace(waiting.iter().map(|group| group.0), geometry);
        let mut served = Vec::new();
        for (_, mut group) in waiting.extract_if(.., |group| basis.remainder(group.0) == 0) {
            group.sort_by_key(|&number| is_imaginary(&terms[number]));
            served.extend(group);
        }
        let tile = GroupTile::new(basis, geometry);
        let columns_at = tile.push_columns(table);
        for numbers in served.chunks(MOST_TERMS) {
            let terms_at = tile.push_terms(numbers.iter().map(|&number| &terms[number]), table);
            let slots = order.len()..order.len() + numbers.len();
            measurement_groups.push(MeasurementGroup {
                tiling: tile.tiling.clone(),
                columns_at,
                terms_at,
                slots,
            });
            order.extend(numbers);
        }
    }
    (measurement_groups, order)
}

fn is_imaginary(term: &ObservableTerm) -> bool {
    odd(term.x & term.z)
}

/// The kernels leave out a factor of -1 for every two Ys.
pub(super) fn sign(term: &ObservableTerm) -> f64 {
    if (term.x & term.z).count_ones() & 2 == 0 { 1.0 } else { -1.0 }
}

/// A tile that holds the run and as many of these masks as fit, with at most one direction across buffers.
fn subspace(masks: impl Iterator<Item = u64>, geometry: &Geometry) -> Basis {
    let size = geometry.double_tile.min(geometry.width);
    let run = (0..geometry.target.run.min(size - FIXED_STAGE)).map(|position| 1 << position);
    let padding = (0..geometry.shard_bits()).map(|position| 1 << position);
    let crosses = |vector: u64| vector >> geometry.shard_bits() != 0;
    let mut basis = Basis::default();
    for mask in run.chain(masks).chain(padding) {
        if basis.vectors.len() == size {
            break;
        }
        if !(crosses(basis.remainder(mask)) && crosses(basis.pivots())) {
            basis.extend(mask);
        }
    }
    basis
}

struct GroupTile {
    tiling: Tiling,
    /// The vectors of the thread's bits, then of the register's.
    basis: Basis,
    outer: u64,
    shard_bits: usize,
}

impl GroupTile {
    fn new(basis: Basis, geometry: &Geometry) -> Self {
        let (outer, shard_bits) = (low_bits(geometry.width) & !basis.pivots(), geometry.shard_bits());
        let crossing = basis.vectors.iter().map(|vector| vector >> shard_bits).filter(|&shard| shard != 0);
        let bound = std::iter::once(0).chain(crossing).collect();
        let tiling = Tiling::new(geometry, basis.vectors.len() - FIXED_STAGE, outer, bound);
        Self { tiling, basis, outer, shard_bits }
    }

    /// An index as the shaders hold it: its part within a shard, and the shard.
    fn halves(&self, index: u64) -> [u32; 2] {
        [(index & low_bits(self.shard_bits)) as u32, (index >> self.shard_bits) as u32]
    }

    /// The offset of each register's index from the first's.
    fn registers(&self) -> impl Iterator<Item = u64> {
        (0..1 << FIXED_STAGE).map(|register| combine(&self.basis.vectors[self.tiling.team_bits..], register))
    }

    /// The offset of each register, then the column of each bit of `who`.
    fn push_columns(&self, table: &mut Table) -> u32 {
        let at = table.len() as u32;
        let inner = self.registers().chain(self.basis.vectors[..self.tiling.team_bits].iter().copied());
        for [offset, shard] in inner.map(|vector| self.halves(vector)) {
            table.push([offset | u32::from(shard != 0) << self.shard_bits, shard, 0, 0]);
        }
        table.extend(
            bits(self.outer).map(|position| self.halves(1 << position)).map(|[low, high]| [low, high, 0, 0]),
        );
        at
    }

    fn push_terms<'a>(&self, terms: impl Iterator<Item = &'a ObservableTerm>, table: &mut Table) -> u32 {
        let (at, mut group) = (table.len() as u32, None);
        for term in terms {
            let starts_group = group.replace((term.x, is_imaginary(term))) != group;
            let signs = self
                .registers()
                .enumerate()
                .map(|(register, offset)| u32::from(odd(offset & term.z)) << register);
            let flags =
                signs.sum::<u32>() << 2 | u32::from(is_imaginary(term)) << 1 | u32::from(starts_group);
            let partner = (packed(term.x, self.basis.pivots()) as u32) << self.tiling.local_tile_bits;
            let [z, mask, value] =
                [term.z, term.projector.mask, term.projector.value].map(|mask| self.halves(mask));
            table.extend([[z[0], z[1], partner, flags], [mask[0], mask[1], value[0], value[1]]]);
        }
        at
    }
}

fn draft(
    name: &'static str,
    tiling: &Tiling,
    geometry: &Geometry,
    writes: &[bool],
    tiles: usize,
) -> KernelSource {
    tiling
        .draft(name, geometry, writes, tiles << FIXED_STAGE)
        .any_team()
        .parameters(&["columns_at", "terms_at", "terms"])
        .reads("table", "vec4<u32>")
        .code(shader!("measurement"))
}

/// The kernel that sums a measurement group's terms.
pub(super) fn expect_kernel(tiling: &Tiling, geometry: &Geometry) -> Arc<Kernel> {
    draft("expect", tiling, geometry, &[false], 2).sums(1 << FIXED_STAGE).code(shader!("expect")).finish()
}

/// The kernel that adds a measurement group's weighted terms, applied to psi, to lambda.
pub(super) fn observe_kernel(tiling: &Tiling, geometry: &Geometry) -> Arc<Kernel> {
    draft("observe", tiling, geometry, &[false, true], 1)
        .parameters(&["weights_at", "weights_stride"])
        .reads("weights", "real")
        .code(shader!("observe"))
        .finish()
}
