//! Draws and the likeliest states are first narrowed down to blocks of amplitudes.

use super::bitwise::spread;
use super::limits::Geometry;
use crate::support::bits::{bits, low_bits};

/// The device looks through a block for about this many draws in the time that the host takes to read one.
const DRAWS_TO_A_READ: usize = 64;

/// How states are cut into blocks. No block crosses from one buffer to another.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct BlockLayout {
    /// The positions in which a block's amplitudes differ.
    pub inner: u64,
    /// The positions that the lowest bits of a block's number stand for. Its other bits stand for the rest.
    pub(super) parts: u64,
}

impl BlockLayout {
    /// Blocks of neighbours. The host goes through all the blocks, and each lookup through one, so blocks are
    /// longer the fewer lookups there are.
    pub(super) fn consecutive(geometry: &Geometry, draws: usize, top: usize) -> Self {
        let lookups = (draws / DRAWS_TO_A_READ).saturating_add(top).max(1);
        let balanced = geometry.width.saturating_sub(lookups.ilog2() as usize) / 2;
        let bits = balanced.max(geometry.width.saturating_sub(20)).clamp(8, 12).min(geometry.shard_bits());
        Self { inner: low_bits(bits), parts: 0 }
    }

    /// The amplitudes of a block, as a power of two.
    pub fn bits(self) -> usize {
        self.inner.count_ones() as usize
    }

    /// The index of a block's first amplitude. Both count through a whole chunk.
    pub fn start(self, block: u64) -> u64 {
        let with_zero_at = |index: u64, position: u8| index + (index & !low_bits(position.into()));
        let rest = block >> self.parts.count_ones();
        bits(self.inner | self.parts).fold(rest, with_zero_at) | spread(block, self.parts)
    }
}
