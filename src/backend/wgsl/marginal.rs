//! The probabilities of many qubits, which get buffers of their own because they can be as large as the state.

use super::bitwise::{mask_of, packed};
use super::launch::{Buffer, Cost, Launch};
use super::limits::Geometry;
use super::tools::{Fold, Tools};
use crate::backend::Step;
use crate::support::bits::{bits, low_bits, move_bits};

/// A thread sums over at most this many positions.
const LOOPED: usize = 8;

#[derive(Debug, Clone)]
pub(super) struct Marginal {
    pub number: u32,
    /// Where its probabilities start in the readout.
    at: usize,
    /// The device counts outcomes with the positions rising; this has each one's place in the user's list.
    places: Vec<u8>,
    /// Its positions within a shard.
    kept: u64,
    /// Its bits of a shard's number, which choose a piece.
    kept_shards: u64,
    /// The highest other positions within a shard, so that neighbouring threads read neighbouring amplitudes.
    looped: u64,
    /// How many positions within a shard are neither kept nor looped over.
    part_bits: usize,
}

impl Marginal {
    pub fn new(number: usize, at: usize, positions: &[u8], geometry: &Geometry) -> Self {
        let (mask, shard_bits) = (mask_of(positions), geometry.shard_bits());
        let mut places: Vec<u8> = (0..positions.len() as u8).collect();
        places.sort_by_key(|&place| positions[usize::from(place)]);
        let others: Vec<u8> = bits(low_bits(shard_bits) & !mask).collect();
        let part_bits = others.len().saturating_sub(LOOPED);
        let (kept, kept_shards) = (mask & low_bits(shard_bits), mask >> shard_bits);
        Self {
            number: number as u32,
            at,
            places,
            kept,
            kept_shards,
            looped: mask_of(&others[part_bits..]),
            part_bits,
        }
    }

    pub fn pieces(&self) -> u32 {
        1 << self.kept_shards.count_ones()
    }

    /// The outcomes in a piece.
    pub fn outcomes(&self) -> u64 {
        1 << self.kept.count_ones()
    }

    /// The place in the readout of each outcome of a piece.
    pub fn readout_places(&self, piece: u32) -> impl Iterator<Item = usize> {
        let first = u64::from(piece) * self.outcomes();
        (first..first + self.outcomes()).map(|outcome| self.at + move_bits(outcome, &self.places) as usize)
    }

    pub fn partials(&self, samples: u64) -> u64 {
        if self.part_bits == 0 { 0 } else { (samples * self.outcomes()) << self.part_bits }
    }

    fn piece_of(&self, shard: u32) -> u32 {
        packed(shard.into(), self.kept_shards) as u32
    }

    /// Adds a shard's probabilities to their piece.
    pub fn sum(&self, shard: u32, samples: u64, tools: &Tools, geometry: &Geometry) -> Vec<Launch> {
        let (sums, slots) = (Buffer::Marginal(self.number, self.piece_of(shard)), self.outcomes());
        let buffers = vec![Buffer::Psi(shard), if self.part_bits == 0 { sums } else { Buffer::Partials }];
        let cost = Cost { traffic: 1 << self.looped.count_ones(), arithmetic: 200 };
        let mut launches = Launch::new(&tools.marginal, buffers, Step::Readout)
            .set("state_bits", geometry.shard_bits())
            .set("kept", self.kept)
            .set("looped", self.looped)
            .for_items(0..(samples * slots) << self.part_bits, cost, geometry);
        if self.part_bits > 0 {
            let fold =
                Fold { samples, parts: 1 << self.part_bits, slots, sums, sums_at: 0, sums_stride: slots };
            launches.extend(tools.fold(fold, Step::Readout, geometry));
        }
        launches
    }

    /// Adds the marginal's part of the observable, applied to a shard of psi, to lambda.
    pub fn observe(&self, shard: u32, samples: u64, tools: &Tools, geometry: &Geometry) -> Vec<Launch> {
        let weights = Buffer::MarginalWeights(self.number, self.piece_of(shard));
        Launch::new(&tools.weigh, vec![Buffer::Psi(shard), Buffer::Lambda(shard), weights], Step::Readout)
            .set("state_bits", geometry.shard_bits())
            .set("kept", self.kept)
            .for_items(0..samples << geometry.shard_bits(), Cost { traffic: 3, arithmetic: 100 }, geometry)
    }
}
