//! The launches that make a chunk's states from states that the device holds.

use std::collections::BTreeMap;
use std::ops::Range;

use super::kernel_set::KernelSet;
use super::launch::{Buffer, Cost, Launch};
use super::values::{encode, parts};
use crate::backend::{Selection, Slice, Step};
use crate::ir::job::Condition;
use crate::support::bits::{low_bits, move_bits};
use crate::support::linalg::C64;

/// Where the rows of a selection's source lie.
pub(crate) struct SourceBuffers {
    /// The positions within one buffer of one state.
    pub shard_bits: usize,
    /// For each chunk, its first row and the number of its first [`Buffer::Source`]. Its shards follow.
    pub chunks: Vec<(usize, u32)>,
}

impl SourceBuffers {
    fn locate(&self, row: usize, index: u64) -> (Buffer, u32) {
        let (first_row, buffer) = self.chunks[self.chunks.partition_point(|chunk| chunk.0 <= row) - 1];
        let address = ((row - first_row) as u64) << self.shard_bits | index & low_bits(self.shard_bits);
        (Buffer::Source(buffer + (index >> self.shard_bits) as u32), address as u32)
    }
}

#[derive(Default)]
pub(crate) struct Prologue {
    pub launches: Vec<Launch>,
    /// The contents of the buffers that they read.
    pub contents: Vec<(Buffer, Vec<u8>)>,
}

/// An address in a source and one in the new states, with the bits of a step or the factor of a piece.
type AddressPair = ([u32; 4], C64);

/// Where the steps of a copy lie among the address pairs, and the bits that they have in all.
struct CopySteps(Range<usize>, usize);

impl CopySteps {
    /// Positions that are neighbours on both sides take one step together.
    fn add(moves: &[(u8, u8)], entries: &mut Vec<AddressPair>) -> Self {
        let (first, runs) = (entries.len(), moves.chunk_by(|a, b| (a.0 + 1, a.1 + 1) == *b));
        entries.extend(runs.map(|run| ([1 << run[0].0, 1 << run[0].1, run.len() as u32, 0], C64::ZERO)));
        Self(first..entries.len(), moves.len())
    }

    /// The launches that take these steps from each of some pieces, which join the `entries`.
    fn launches(
        &self,
        kernel_set: &KernelSet,
        (buffers, adds): ([Buffer; 4], bool),
        pieces: Vec<AddressPair>,
        entries: &mut Vec<AddressPair>,
    ) -> Vec<Launch> {
        let Self(steps, bits) = self;
        let cost = Cost { traffic: 2, arithmetic: 6 * steps.len() as u64 };
        let launches = Launch::new(&kernel_set.tools.select, buffers.into(), Step::Select)
            .set("pieces_at", entries.len())
            .set("steps_at", steps.start)
            .set("steps", steps.len())
            .set("piece_bits", *bits)
            .set("adds", adds)
            .for_items(0..(pieces.len() as u64) << bits, cost, &kernel_set.geometry);
        entries.extend(pieces);
        launches
    }
}

impl Prologue {
    /// Writes these rows of a selection into states that have been cleared. `layout` has the position of each
    /// new qubit, and `sources` has `None` for the number 1. With a weight for each row, they go to lambda.
    pub fn select(
        kernel_set: &KernelSet,
        (selection, rows): (&Selection<'_>, Range<usize>),
        sources: &[Option<SourceBuffers>],
        layout: &[u8],
        weights: Option<&[C64]>,
    ) -> Self {
        let (state, address_buffer, factor_buffer): (fn(u32) -> Buffer, _, _) = match weights {
            None => (Buffer::Psi, Buffer::Addresses, Buffer::Factors),
            Some(_) => (Buffer::Lambda, Buffer::SeedAddresses, Buffer::SeedFactors),
        };
        let shard_bits = kernel_set.shard_bits();
        // The number 1 is read from the first factor.
        let mut entries: Vec<AddressPair> = vec![([0; 4], C64::ONE)];
        // A qubit that chooses a buffer on either side is no step of the kernel: it doubles the pieces instead.
        let (mut steps, mut across) = (Vec::new(), Vec::new());
        for (source, buffers) in selection.sources.iter().zip(sources) {
            let old_bits = buffers.as_ref().map_or(0, |buffers| buffers.shard_bits);
            let is_step =
                |(from, to): &(u8, u8)| usize::from(*from) < old_bits && usize::from(*to) < shard_bits;
            let (own, others): (Vec<_>, Vec<_>) = source.moves(Some(layout)).into_iter().partition(is_step);
            steps.push(CopySteps::add(&own, &mut entries));
            across.push(others.into_iter().unzip::<_, _, Vec<u8>, Vec<u8>>());
        }

        // The summands of one row write to the same amplitudes, so they go to different launches.
        let mut groups: BTreeMap<(usize, usize, Buffer, Buffer), Vec<AddressPair>> = BTreeMap::new();
        for (sample, row) in (0u64..).zip(rows) {
            let weight = weights.map_or(C64::ONE, |weights| weights[sample as usize]);
            let summands = selection.row(row).iter().filter(|summand| summand.factor != C64::ZERO);
            for (place, summand) in summands.enumerate() {
                let (source, (old, new)) = (summand.source, &across[summand.source]);
                for piece in 0..1 << old.len() {
                    let from = selection.sources[source].positions(summand.from) | move_bits(piece, old);
                    let to = move_bits(summand.to, layout) | move_bits(piece, new);
                    let (buffer, from) = sources[source]
                        .as_ref()
                        .map_or((factor_buffer, 0), |it| it.locate(summand.row, from));
                    let (shard, to) = (to >> shard_bits, sample << shard_bits | to & low_bits(shard_bits));
                    let group = groups.entry((place, source, buffer, state(shard as u32))).or_default();
                    group.push(([from, to as u32, 0, 0], summand.factor * weight));
                }
            }
        }
        let mut launches = Vec::new();
        for ((place, source, from, to), pieces) in groups {
            let buffers = [from, to, address_buffer, factor_buffer];
            launches.extend(steps[source].launches(kernel_set, (buffers, place > 0), pieces, &mut entries));
        }
        Self::of_copies(kernel_set, launches, &entries, [address_buffer, factor_buffer])
    }

    /// Copies a slice of a state to [`Buffer::Slice`] or, if told whether it adds, back.
    pub fn slice(kernel_set: &KernelSet, slice: Slice<'_>, factor: C64, adds: Option<bool>) -> Self {
        let (shard_bits, is_inward) = (kernel_set.shard_bits(), adds.is_some());
        fn ordered<T>(is_inward: bool, state: T, packed: T) -> (T, T) {
            if is_inward { (packed, state) } else { (state, packed) }
        }
        let pairs = slice.positions.iter().copied().zip(0u8..);
        let (own, others): (Vec<_>, Vec<_>) = pairs.partition(|pair| usize::from(pair.0) < shard_bits);
        let moves = Vec::from_iter(own.into_iter().map(|(position, bit)| ordered(is_inward, position, bit)));
        let (mut entries, mut launches) = (Vec::new(), Vec::new());
        let (steps, (positions, bits)): (_, (Vec<u8>, Vec<u8>)) =
            (CopySteps::add(&moves, &mut entries), others.into_iter().unzip());
        for piece in 0..1 << bits.len() {
            let index = slice.start | move_bits(piece, &positions);
            let (from, to) = ordered(is_inward, index & low_bits(shard_bits), move_bits(piece, &bits));
            let (source, goal) = ordered(is_inward, Buffer::Psi((index >> shard_bits) as u32), Buffer::Slice);
            let buffers = ([source, goal, Buffer::Addresses, Buffer::Factors], adds == Some(true));
            launches.extend(steps.launches(
                kernel_set,
                buffers,
                vec![([from as u32, to as u32, 0, 0], factor)],
                &mut entries,
            ));
        }
        Self::of_copies(kernel_set, launches, &entries, [Buffer::Addresses, Buffer::Factors])
    }

    fn of_copies(
        kernel_set: &KernelSet,
        launches: Vec<Launch>,
        entries: &[AddressPair],
        buffers: [Buffer; 2],
    ) -> Self {
        let addresses = entries.iter().flat_map(|entry| entry.0).flat_map(u32::to_le_bytes).collect();
        let factors = encode(kernel_set.precision(), entries.iter().flat_map(|entry| parts(entry.1)));
        Self { launches, contents: buffers.into_iter().zip([addresses, factors]).collect() }
    }

    /// Multiplies the amplitudes that meet the condition by `factor`, and clears the others.
    pub fn project(kernel_set: &KernelSet, samples: u64, condition: Condition, factor: f64) -> Self {
        let (bits, within) = (kernel_set.shard_bits(), low_bits(kernel_set.shard_bits()));
        let launches = kernel_set.shards().flat_map(|shard| {
            let never = Condition { mask: 0, value: 1 };
            let is_kept = condition.within(!within).holds(u64::from(shard) << bits);
            let Condition { mask, value } = if is_kept { condition.within(within) } else { never };
            Launch::new(&kernel_set.tools.project, vec![Buffer::Psi(shard), Buffer::Factors], Step::Select)
                .set("mask", mask)
                .set("expected", value)
                .for_items(0..samples << bits, Cost::traffic(2), &kernel_set.geometry)
        });
        let factors = encode(kernel_set.precision(), [factor, 0.0].into_iter());
        Self { launches: launches.collect(), contents: vec![(Buffer::Factors, factors)] }
    }
}
