//! The linear readout: single amplitudes of the final state, and the lambda that their weights make.

use super::launch::{Buffer, Cost, Launch};
use super::limits::Geometry;
use super::table::Table;
use super::tools::Tools;
use crate::backend::Step;
use crate::support::bits::low_bits;

#[derive(Debug)]
pub(super) struct Entries {
    /// Each shard that holds some, with where they start in the table and how many they are.
    shards: Vec<(u32, usize, u64)>,
    pub count: u64,
}

impl Entries {
    pub fn new(indices: &[u64], geometry: &Geometry, table: &mut Table) -> Self {
        let bits = geometry.shard_bits();
        let mut sorted: Vec<(u64, u32)> = indices.iter().copied().zip(0..).collect();
        sorted.sort_unstable();
        let describe = |run: &[(u64, u32)]| {
            let start = table.len();
            table.extend(run.iter().map(|(index, place)| [(index & low_bits(bits)) as u32, *place, 0, 0]));
            ((run[0].0 >> bits) as u32, start, run.len() as u64)
        };
        let shards = sorted.chunk_by(|a, b| a.0 >> bits == b.0 >> bits).map(describe).collect();
        Self { shards, count: indices.len() as u64 }
    }

    /// Copies them from psi to [`Buffer::Entries`] or, if `inward`, adds [`Buffer::EntryWeights`] to lambda.
    pub fn copy(&self, inward: bool, samples: u64, tools: &Tools, geometry: &Geometry) -> Vec<Launch> {
        let launches = self.shards.iter().flat_map(|&(shard, start, count)| {
            let buffers = match inward {
                true => vec![Buffer::EntryWeights, Buffer::Lambda(shard), Buffer::Table],
                false => vec![Buffer::Psi(shard), Buffer::Entries, Buffer::Table],
            };
            Launch::new(&tools.entries, buffers, Step::Readout)
                .set("table_at", start)
                .set("count", count)
                .set("state_bits", geometry.shard_bits())
                .set("row_length", self.count)
                .set("inward", inward)
                .for_items(0..samples * count, Cost::traffic(2), geometry)
        });
        launches.collect()
    }
}
