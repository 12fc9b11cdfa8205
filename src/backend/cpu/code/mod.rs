//! A pass's code: one pass of a plan, worked out for SIMD vectors but free of any instruction set or angle's value.
//!
//! A *slot* holds one vector of real parts and one of imaginary parts. A tile is copied to slots of a
//! scratch buffer, where each stage works through it a block at a time, and then copied back. Where they can, the
//! first and the last stage copy each block as they come to it, while it is in the first-level cache.

mod draft;
mod frame;
mod loops;

use std::ops::{BitXor, Range};

use draft::Drafter;
pub(crate) use draft::{DenseForm, LoopAction};
pub(crate) use loops::{BlockLoop, Constraint, Walk, entry_at};

use crate::ir::plan::{AngleId, Pass, Plan, Reversal};
use crate::support::bits::{bits, low_bits};

/// A set of lanes.
pub(crate) type Lanes = u16;
pub(crate) const MOST_LANES: usize = Lanes::BITS as usize;
/// The coefficients of a dense block are not vectors: three numbers for each entry leave more of the cache to the block.
pub(crate) const DENSE_NUMBERS: usize = 3 * 16;
/// The most rotations across vectors in one loop, which registers limit.
const MOST_AXES: usize = 3;

/// Whether the slots are those of AVX-512. Its 32 registers let a loop do more.
pub(crate) const fn has_many_registers(slot_bytes: usize) -> bool {
    slot_bytes >= 128
}

/// What each bit of a tile above the sixth adds to the slot's number. Slots whose numbers agree in
/// their low six bits compete for one set of the first-level cache; these keep a block's slots apart.
const SWIZZLE: [u32; 10] =
    [0b001111, 0b110011, 0b010101, 0b101001, 0b111110, 0b100110, 0b011010, 0b101100, 0b110100, 0b011001];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct LaneLayout {
    /// The numbers in a vector.
    pub lanes: usize,
    /// The positions that select a lane: all that a vector has room for, or 0 when each lane is a sample.
    pub lane_qubits: usize,
    pub slot_bytes: usize,
}

impl LaneLayout {
    pub fn all_lanes(&self) -> Lanes {
        low_bits(self.lanes) as Lanes
    }

    /// The samples that one state holds.
    pub fn samples(&self) -> usize {
        self.lanes >> self.lane_qubits
    }

    /// The numbers in one state of this many qubits.
    pub fn state_len(&self, qubits: usize) -> usize {
        (2 * self.lanes) << qubits.saturating_sub(self.lane_qubits)
    }

    /// Where the real part of one sample's amplitude lies. The imaginary part is `lanes` further on.
    #[inline]
    pub fn offset(&self, index: usize, sample: usize) -> usize {
        (index >> self.lane_qubits) * 2 * self.lanes + (index & ((1 << self.lane_qubits) - 1)) + sample
    }

    /// The sum of the lanes that belong to one sample.
    #[inline]
    pub fn total(&self, lanes: &[f64], sample: usize) -> f64 {
        if self.lane_qubits == 0 { lanes[sample] } else { lanes.iter().sum() }
    }
}

/// A vector's index in the state with the byte offset of its slot, or a step between two such.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Point {
    pub index: u64,
    pub slot: u32,
}

impl BitXor for Point {
    type Output = Self;

    #[inline(always)]
    fn bitxor(self, other: Self) -> Self {
        Self { index: self.index ^ other.index, slot: self.slot ^ other.slot }
    }
}

/// Every combination of some steps, in the order of counting.
#[derive(Debug, Clone)]
pub(crate) struct Lattice {
    /// The sum of the first steps, which is what changes when a carry runs that far. The last is 0.
    carries: Vec<Point>,
    /// From the first point to each of the first few.
    near: [Point; NEAR],
}

const NEAR: usize = 8;

impl Lattice {
    fn new(steps: impl Iterator<Item = Point>) -> Self {
        let (mut carries, mut sum) = (Vec::with_capacity(16), Point::default());
        for step in steps {
            sum = sum ^ step;
            carries.push(sum);
        }
        carries.push(Point::default());
        let (mut lattice, mut near) = (Self { carries, near: Default::default() }, [Point::default(); NEAR]);
        near.iter_mut().zip(lattice.from(Point::default())).for_each(|(place, point)| *place = point);
        lattice.near = near;
        lattice
    }

    #[inline(always)]
    pub fn near(&self) -> &[Point] {
        &self.near[..self.len().min(NEAR)]
    }

    pub fn len(&self) -> usize {
        1 << (self.carries.len() - 1)
    }

    #[inline(always)]
    pub fn from(&self, mut next: Point) -> impl Iterator<Item = Point> {
        (1..self.len() + 1).map(move |count| {
            let point = next;
            next = next ^ self.step_to(count);
            point
        })
    }

    /// The step that leads to point number `count` from the one before.
    #[inline(always)]
    pub fn step_to(&self, count: usize) -> Point {
        self.carries[count.trailing_zeros() as usize]
    }
}

#[derive(Debug, Clone)]
pub(crate) struct BlockStage {
    /// A point of each block.
    pub blocks: Lattice,
    pub loops: Range<usize>,
}

#[derive(Debug, Clone)]
pub(crate) struct PassCode {
    /// The bits of a vector's index that number the tiles.
    pub outer: Vec<u8>,
    pub slots: usize,
    /// The vectors that the pass loads. Any other slot starts as zeros.
    pub entry: Lattice,
    /// The slots in the order in which they are stored, with the indices that they go to.
    pub exit: Lattice,
    /// Leads from a tile's first vector to the one that is stored first.
    pub exit_origin: Vec<Constraint>,
    /// The vectors of a block of the first stage, unless the state grows.
    pub entry_block: Option<Lattice>,
    /// The same for the last stage, unless storing one would overwrite what is still to be loaded.
    pub exit_block: Option<Lattice>,
    /// Each bit of the tile in the index at which a vector is stored, with its value.
    exit_bits: Vec<(u64, frame::Form)>,
    pub stages: Vec<BlockStage>,
    pub loops: Vec<BlockLoop>,
    /// The complex vectors of coefficients that all loops take.
    pub coefficients: usize,
    /// The angle of each gradient that the loops gather, in their order: rotations, then patches.
    pub gradients: Vec<AngleId>,
    /// Whether going back through it has to restore psi. Otherwise only lambda is loaded and stored.
    pub restores_psi: bool,
}

impl PassCode {
    pub fn new(plan: &Plan, pass: &Pass, geometry: &LaneLayout) -> Self {
        let lane_qubits = geometry.lane_qubits;
        let tile = pass.tile >> lane_qubits;
        let mut slot_steps = [0; 64];
        for (place, bit) in bits(tile).enumerate() {
            let swizzle = place.checked_sub(6).map_or(0, |high| SWIZZLE[high % SWIZZLE.len()]);
            slot_steps[usize::from(bit)] = (1 << place | swizzle) * geometry.slot_bytes as u32;
        }
        let slot = |index: u64| bits(index & tile).fold(0, |slot, bit| slot ^ slot_steps[usize::from(bit)]);
        let point = |index| Point { index, slot: slot(index) };

        let mut drafter = Drafter::new(geometry, pass.live);
        let (mut blocks, mut stages) = (Vec::new(), Vec::new());
        for (index, stage) in pass.stages.iter().enumerate() {
            drafter.stage = index;
            stage.moves.iter().for_each(|cx| drafter.add(&crate::ir::plan::Op::ControlledX(*cx)));
            let steps = |positions| drafter.frame.axes(positions).map(|axis| point(axis.direction));
            blocks.push(steps(stage.held).collect::<Vec<_>>());
            stages.push(BlockStage { blocks: Lattice::new(steps(pass.tile & !stage.held)), loops: 0..0 });
            stage.ops.iter().for_each(|op| drafter.add(op));
        }
        let (drafts, frame) = drafter.finish();

        let loaded = low_bits(pass.live_before) >> lane_qubits;
        let exit_bits: Vec<_> = (bits(pass.tile).skip(lane_qubits).zip(frame.axes(pass.tile)))
            .map(|(position, axis)| (1 << pass.store[usize::from(position)] >> lane_qubits, axis.value))
            .collect();
        let stored_step = |step: &Point| {
            let seen = exit_bits.iter().filter(|(_, value)| value.sees(step.index));
            Point { index: seen.map(|(bit, _)| bit).sum(), slot: step.slot }
        };
        let mut stored: Vec<Point> =
            frame.axes(pass.tile).map(|axis| stored_step(&point(axis.direction))).collect();
        let ends = drafts.first().zip(drafts.last()).map(|(first, last)| (first.stage, last.stage));
        let grows = tile & !loaded != 0;
        let entry_block =
            ends.filter(|_| !grows).map(|(first, _)| Lattice::new(blocks[first].iter().copied()));
        let exit_block = (ends.filter(|(first, last)| grows || first != last))
            .map(|(_, last)| Lattice::new(blocks[last].iter().map(stored_step)));
        stored.sort_by_key(|step| step.index);
        let origin = |axis: frame::Axis| Constraint {
            form: axis.value.equals(false),
            remedy: Some(point(axis.direction)),
        };
        let mut code = Self {
            outer: bits(low_bits(pass.live) >> lane_qubits & !tile).collect(),
            slots: 1 << tile.count_ones(),
            entry: Lattice::new(bits(tile & loaded).map(|bit| point(1 << bit))),
            exit: Lattice::new(stored.into_iter()),
            exit_origin: frame.axes(pass.tile).map(origin).collect(),
            entry_block,
            exit_block,
            exit_bits,
            stages,
            loops: Vec::with_capacity(drafts.len()),
            coefficients: 0,
            gradients: Vec::new(),
            restores_psi: pass.reversal != Reversal::Adjoint,
        };
        let mut zero = tile & !loaded;
        for draft in drafts {
            zero &= !draft.axes.iter().fold(0, |touched, axis| touched | axis.direction);
            let stage = draft.stage;
            code.push(BlockLoop::new(draft, &blocks[stage], zero, geometry, slot), stage, plan);
        }
        code.stages.retain(|stage| !stage.loops.is_empty());
        code
    }

    fn push(&mut self, mut block_loop: BlockLoop, stage: usize, plan: &Plan) {
        let wanted = |angle: AngleId| plan.angles[angle as usize].wanted;
        block_loop.rotation_gradients = block_loop.rotations().iter().any(|angle| wanted(*angle));
        block_loop.table_gradients = block_loop.patches.iter().any(|patch| wanted(patch.angle));
        self.gradients.extend(block_loop.rotations().iter().filter(|_| block_loop.rotation_gradients));
        self.gradients.extend(
            block_loop.patches.iter().filter(|_| block_loop.table_gradients).map(|patch| patch.angle),
        );
        block_loop.first_coefficient = self.coefficients;
        self.coefficients = block_loop.coefficients().end;
        let loops = &mut self.stages[stage].loops;
        let first = if Range::is_empty(loops) { self.loops.len() } else { loops.start };
        self.loops.push(block_loop);
        *loops = first..self.loops.len();
    }

    /// The point with the index at which it is stored, in the tile that starts at `first`.
    #[inline(always)]
    pub fn stored(&self, first: u64, point: Point) -> Point {
        let set = self.exit_bits.iter().filter(|(_, value)| value.at(point.index));
        Point { index: set.fold(first, |index, (bit, _)| index | bit), slot: point.slot }
    }

    pub fn tiles(&self) -> usize {
        1 << self.outer.len()
    }
}
