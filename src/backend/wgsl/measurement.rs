//! Packs terms into measurement groups: sweeps whose tiles are closed under the bit flips of all their terms.
//!
//! A tile here is a subspace of the index's bits, spanned by the run and by the terms' own X masks,
//! so a Pauli string of any weight takes one dimension, and products of such strings take none.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::bitwise::{AffineMap, Basis, combine};
use super::kernel::{Kernel, KernelSource, shader};
use super::launch::Launch;
use super::limits::{FIXED_STAGE, Geometry};
use super::table::Table;
use super::tiling::Tiling;
use crate::ir::job::ObservableTerm;
use crate::support::bits::{bits, low_bits, odd};

/// Keeps a thread's loops far below the 65535 iterations at which some drivers end them in silence.
pub(super) const MOST_TERMS: usize = 256;
/// More than the dimensions of any tile.
const PLACES: usize = 16;

#[derive(Debug, Clone)]
pub(super) struct MeasurementGroup {
    pub tiling: Tiling,
    columns_at: u32,
    terms_at: u32,
    /// How many of its terms flip no bit. They come first.
    diagonal_terms: usize,
    /// Its terms' places in a sample's sums and weights.
    pub slots: Range<usize>,
}

impl MeasurementGroup {
    /// Points a kernel at the terms.
    pub fn describe(&self, launch: Launch) -> Launch {
        launch
            .set("columns_at", self.columns_at)
            .set("terms_at", self.terms_at)
            .set("terms", self.slots.len())
            .set("diagonal_terms", self.diagonal_terms)
    }

    /// Multiply-adds for each amplitude, roughly.
    pub fn arithmetic(&self) -> u64 {
        24 * self.slots.len() as u64
    }
}

/// Measurement groups whose slots follow each other.
#[derive(Default)]
pub(super) struct Grouping {
    pub groups: Vec<MeasurementGroup>,
    /// The term's number in each slot.
    pub order: Vec<usize>,
}

impl Grouping {
    /// Adds groups for the terms with these numbers. The first diagonal one gets the first new slot.
    pub fn add(
        &mut self,
        terms: &[ObservableTerm],
        numbers: &[usize],
        geometry: &Geometry,
        table: &mut Table,
    ) {
        let mut by_flips = BTreeMap::<u64, Vec<usize>>::new();
        for &number in numbers {
            by_flips.entry(terms[number].x).or_default().push(number);
        }
        let mut waiting: Vec<(u64, Vec<usize>)> = by_flips.into_iter().collect();
        while !waiting.is_empty() {
            let basis = subspace(waiting.iter().map(|group| group.0), geometry);
            let mut served = Vec::new();
            for (_, mut group) in waiting.extract_if(.., |group| basis.remainder(group.0) == 0) {
                group.sort_by_key(|&number| is_imaginary(&terms[number]));
                served.extend(group);
            }
            let tile = GroupTile::spanned(&basis, geometry, table);
            for numbers in served.chunks(MOST_TERMS) {
                let own: Vec<_> = numbers.iter().map(|&number| terms[number]).collect();
                self.groups.push(tile.group(&own, self.order.len(), table));
                self.order.extend(numbers);
            }
        }
    }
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
    let size = geometry.readout_tile.min(geometry.width);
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

/// Which amplitudes the threads of a team hold.
pub(super) struct GroupTile {
    tiling: Tiling,
    /// The offset of each register's index from the part that they share.
    registers: Vec<u64>,
    /// The columns of the member's bits and then of the register's, each followed by a bit for its place.
    coordinates: Basis,
    columns_at: u32,
    shard_bits: usize,
}

impl GroupTile {
    fn spanned(basis: &Basis, geometry: &Geometry, table: &mut Table) -> Self {
        let (outer, shard_bits) = (low_bits(geometry.width) & !basis.pivots(), geometry.shard_bits());
        let crossing = basis.vectors.iter().map(|vector| vector >> shard_bits).filter(|&shard| shard != 0);
        let bound = std::iter::once(0).chain(crossing).collect();
        let (members, registers) = basis.vectors.split_at(basis.vectors.len() - FIXED_STAGE);
        let who = members.iter().copied().chain(bits(outer).map(|position| 1 << position));
        let indices = AffineMap { constant: 0, columns: registers.iter().copied().chain(who).collect() };
        Self::new(Tiling::new(geometry, members.len(), outer, bound), &indices, geometry, table)
    }

    /// `indices` takes the bits of a register's number, and after them those of `who`, to an index in the state.
    pub fn new(tiling: Tiling, indices: &AffineMap, geometry: &Geometry, table: &mut Table) -> Self {
        let (held, who) = indices.columns.split_at(geometry.width - tiling.team_bits - tiling.outer_bits);
        let (members, outer) = who.split_at(tiling.team_bits);
        let registers =
            (0..1 << held.len()).map(|register| indices.constant ^ combine(held, register)).collect();
        let mut coordinates = Basis::default();
        for (place, column) in members.iter().chain(held).enumerate() {
            coordinates.extend(column << PLACES | 1 << place);
        }
        let (columns_at, shard_bits) = (table.len() as u32, geometry.shard_bits());
        let tile = Self { tiling, registers, coordinates, columns_at, shard_bits };
        for [offset, shard] in tile.registers.iter().chain(members).map(|&vector| tile.halves(vector)) {
            table.push([offset | u32::from(shard != 0) << shard_bits, shard, 0, 0]);
        }
        table.extend(outer.iter().map(|&column| tile.halves(column)).map(|[low, high]| [low, high, 0, 0]));
        tile
    }

    /// An index as the shaders hold it: its part within a shard, and the shard.
    fn halves(&self, index: u64) -> [u32; 2] {
        [(index & low_bits(self.shard_bits)) as u32, (index >> self.shard_bits) as u32]
    }

    /// Adds terms whose flips stay within the tile to the table. The diagonal ones must come first.
    pub fn group(&self, terms: &[ObservableTerm], first_slot: usize, table: &mut Table) -> MeasurementGroup {
        let (terms_at, mut group) = (table.len() as u32, None);
        for term in terms {
            let starts_group = group.replace((term.x, is_imaginary(term))) != group;
            let signs = (0u32..)
                .zip(&self.registers)
                .map(|(register, offset)| u32::from(odd(offset & term.z)) << register);
            let flags =
                signs.sum::<u32>() << 2 | u32::from(is_imaginary(term)) << 1 | u32::from(starts_group);
            let partner =
                (self.coordinates.remainder(term.x << PLACES) as u32) << self.tiling.local_tile_bits;
            let [z, mask, value] =
                [term.z, term.projector.mask, term.projector.value].map(|mask| self.halves(mask));
            table.extend([[z[0], z[1], partner, flags], [mask[0], mask[1], value[0], value[1]]]);
        }
        MeasurementGroup {
            tiling: self.tiling.clone(),
            columns_at: self.columns_at,
            terms_at,
            diagonal_terms: terms.iter().take_while(|term| term.x == 0).count(),
            slots: first_slot..first_slot + terms.len(),
        }
    }
}

impl KernelSource {
    /// Adds the terms of a measurement group, for a kernel that binds the table and declares `held`.
    fn terms(self, registers: usize) -> Self {
        self.parameters(&["columns_at", "terms_at", "terms", "diagonal_terms"])
            .code(format!("const REGISTERS = {registers}u;\n"))
            .code(shader!("measurement"))
    }

    /// Also adds `sum_terms`, and binds the sums.
    pub fn term_sums(self, registers: usize, tiling: &Tiling, geometry: &Geometry) -> Self {
        self.terms(registers).sums(tiling, geometry).code(shader!("expect"))
    }
}

fn sweep(name: &'static str, tiling: &Tiling, geometry: &Geometry, writes: &[bool]) -> KernelSource {
    let draft = tiling.draft(name, geometry, writes, 1 << FIXED_STAGE).any_tiling();
    draft.reads("table", "vec4<u32>").code(shader!("sweep"))
}

/// The kernel that sums a measurement group's terms.
pub(super) fn expect_kernel(tiling: &Tiling, geometry: &Geometry) -> Arc<Kernel> {
    sweep("expect", tiling, geometry, &[false])
        .term_sums(1 << FIXED_STAGE, tiling, geometry)
        .main("    load_tile();\n    sum_terms();\n")
}

/// The kernel that adds a measurement group's weighted terms, applied to psi, to lambda.
pub(super) fn observe_kernel(tiling: &Tiling, geometry: &Geometry) -> Arc<Kernel> {
    sweep("observe", tiling, geometry, &[false, true])
        .terms(1 << FIXED_STAGE)
        .parameters(&["weights_at", "weights_stride", "adds"])
        .reads("weights", "real")
        .code(shader!("observe"))
        .main("    load_tile();\n    observe_terms();\n")
}
