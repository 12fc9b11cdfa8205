//! A kernel that sweeps the state tile by tile, and the launches that cover a chunk of samples with it.

use std::ops::Range;
use std::sync::Arc;

use super::kernel::Kernel;
use super::launch::{Buffer, Cost, Launch, slices};
use super::limits::Geometry;
use super::tiling::Tiling;
use super::tools::{Fold, Tools};
use crate::backend::Step;

/// The most partial sums that one launch leaves to be folded.
const MOST_PARTIALS: u64 = 1 << 22;

#[derive(Debug, Clone)]
pub(super) struct Tiled {
    /// Its first buffers, those of the states, are filled in for each group of shards.
    launch: Launch,
    tiling: Tiling,
    states: usize,
    /// Of one tile.
    cost: Cost,
    /// The slots of a sample's sums that it computes.
    sums: Range<u64>,
    /// Where its sums go if each tile's stay apart.
    by_tile: Option<Buffer>,
}

/// What a tiled kernel does with memory.
pub(super) struct Access<'a> {
    pub states: usize,
    /// The buffers after those of the states, without that of the sums.
    pub others: &'a [Buffer],
    pub sums: Range<usize>,
    pub cost: Cost,
}

impl Tiled {
    pub fn new(
        kernel: &Arc<Kernel>,
        tiling: &Tiling,
        access: Access<'_>,
        step: Step,
        geometry: &Geometry,
    ) -> Self {
        let mut buffers = vec![Buffer::Psi(0); access.states * tiling.bound.len()];
        buffers.extend(access.others);
        if buffers.len() < kernel.bindings.len() {
            buffers.push(Buffer::Partials);
        }
        let launch = Launch::new(kernel, buffers, step)
            .set("outer_bits", tiling.outer_bits)
            .set("state_bits", geometry.shard_bits())
            .set("team_bits", tiling.team_bits);
        let sums = access.sums.start as u64..access.sums.end as u64;
        Self { launch, tiling: tiling.clone(), states: access.states, cost: access.cost, sums, by_tile: None }
    }

    pub fn with(self, change: impl FnOnce(Launch) -> Launch) -> Self {
        Self { launch: change(self.launch), ..self }
    }

    /// The same kernel, with its sums this many slots later.
    pub fn after(self, slots: u64) -> Self {
        Self { sums: self.sums.start + slots..self.sums.end + slots, ..self }
    }

    /// The same pass, which also sums into the first slots, with this much more arithmetic for each tile.
    pub fn summing(self, slots: usize, arithmetic: u64, by_tile: Option<Buffer>) -> Self {
        let cost = Cost { arithmetic: self.cost.arithmetic + arithmetic, ..self.cost };
        Self { sums: 0..slots as u64, cost, by_tile, ..self }
    }

    pub fn slots(&self) -> u64 {
        self.sums.end - self.sums.start
    }

    /// The tiles of one launch: a power of two, so that sums are folded in the same order in any batch.
    fn slice(&self, geometry: &Geometry) -> u64 {
        let by_time = self.cost.slice(geometry, 1 << self.tiling.local_tile_bits);
        by_time.min(1 << (MOST_PARTIALS / self.slots().max(1)).ilog2())
    }

    /// How many partial sums it leaves at a time.
    pub fn partials(&self, samples: u64, geometry: &Geometry) -> u64 {
        match self.tiling.outer_bits {
            0 => 0,
            outer_bits => self.slots() * self.slice(geometry).min(samples << outer_bits),
        }
    }

    /// A state that is split over buffers runs one sample at a time.
    pub fn launches(
        &self,
        samples: u64,
        sums_stride: u64,
        tools: &Tools,
        geometry: &Geometry,
    ) -> Vec<Launch> {
        let Tiling { outer_bits, local_tile_bits, .. } = self.tiling;
        let per_group = samples << (outer_bits - self.tiling.group_bits());
        let mut launches = Vec::new();
        for group in 0..1 << self.tiling.group_bits() {
            let mut bound = self.launch.clone();
            let states = [Buffer::Psi, Buffer::Lambda].into_iter().take(self.states);
            let shards = states.flat_map(|state| self.tiling.shards(group).map(state));
            bound.buffers.iter_mut().zip(shards).for_each(|(buffer, shard)| *buffer = shard);
            for tiles in slices(group * per_group..(group + 1) * per_group, self.slice(geometry)) {
                let launch = bound.over(tiles.clone(), 1 << local_tile_bits, self.cost, geometry);
                let (slots, sums_at) =
                    (self.slots(), (tiles.start >> outer_bits) * sums_stride + self.sums.start);
                if slots == 0 {
                    launches.push(launch);
                } else if let Some(buffer) = self.by_tile {
                    launches.push(into(launch, buffer, tiles.start * slots, slots));
                } else if outer_bits == 0 {
                    // A sample with one tile needs no folding.
                    launches.push(into(launch, Buffer::Sums, sums_at, sums_stride));
                } else {
                    launches.push(into(launch, Buffer::Partials, 0, slots));
                    let count = tiles.end - tiles.start;
                    let parts = count.min(1 << outer_bits);
                    let fold = Fold {
                        samples: count / parts,
                        parts,
                        slots,
                        sums: Buffer::Sums,
                        sums_at,
                        sums_stride,
                    };
                    launches.extend(tools.fold(fold, self.launch.step, geometry));
                }
            }
        }
        launches
    }
}

/// Has a launch write the sums of its tiles from `at` on, `stride` apart.
fn into(mut launch: Launch, buffer: Buffer, at: u64, stride: u64) -> Launch {
    launch.buffers.pop();
    launch.buffers.push(buffer);
    launch.set("sums_at", at).set("sums_stride", stride)
}
