//! The memory behind a handle of states, and the making of new states from it.

use std::ops::Range;

use smallvec::SmallVec;

use super::buffer::{AlignedBuffer, SharedSlice};
use super::code::{LaneLayout, MOST_LANES};
use super::real::Real;
use super::simd::{LaneCopy, OldAndNew, SimdKernels};
use super::threads::ThreadPool;
use crate::backend::{RowSource, Selection, Summand};
use crate::ir::job::Condition;
use crate::support::bits::{bits, low_bits, move_bits};
use crate::support::error::Result;
use crate::support::linalg::C64;

/// All copies work through the slots of this many steps before any goes on, so that they meet in the cache.
const NEAR_BITS: usize = 6;
/// A thread takes the amplitudes of about this many qubits at a time.
const SHARE_BITS: usize = 14;

/// State after state, each with one row or with a row in each lane.
pub(super) struct CpuStorage<T> {
    pub numbers: AlignedBuffer<T>,
    pub geometry: LaneLayout,
}

/// A selection with its addresses worked out.
pub(super) struct AddressedSelection<'a, T> {
    pub selection: &'a Selection<'a>,
    kernels: &'a dyn SimdKernels<T>,
    /// The position of each new qubit, unless that is its number.
    layout: Option<&'a [u8]>,
    geometry: LaneLayout,
    sources: Vec<Addresses<'a, T>>,
}

type Steps = SmallVec<[OldAndNew; NEAR_BITS + 1]>;

struct Addresses<'a, T> {
    /// `None` stands for the number 1.
    numbers: Option<&'a [T]>,
    geometry: LaneLayout,
    /// The slots of one old state, as a power of two.
    slot_bits: usize,
    /// The carries of the carried qubits that choose a lane on either side, as indices of amplitudes.
    within: Steps,
    /// Those of the first others, as slots.
    near: Steps,
    /// The step of each of the rest.
    far: Steps,
    /// Whether it fills every new position, from the same old one.
    is_unmoved: bool,
}

/// The XOR of the first steps, for each number of them from 1 up, and one more to end on.
fn carries(steps: impl Iterator<Item = OldAndNew>) -> Steps {
    let sums = steps.scan((0, 0), |sum, step| {
        *sum = (sum.0 ^ step.0, sum.1 ^ step.1);
        Some(*sum)
    });
    sums.chain([(0, 0)]).collect()
}

impl<'a, T: Real> AddressedSelection<'a, T> {
    /// The new states have these positions.
    pub fn new(
        selection: &'a Selection<'a>,
        (layout, positions): (Option<&'a [u8]>, usize),
        (geometry, kernels): (LaneLayout, &'a dyn SimdKernels<T>),
    ) -> Result<Self> {
        let addresses = |source: &RowSource<'a>| {
            let storage = source.states.map(|states| states.storage::<CpuStorage<T>>()).transpose()?;
            let old = storage.map_or(geometry, |storage| storage.geometry);
            let moves = source.moves(layout);
            let steps = moves
                .iter()
                .map(|(from, to)| (1 << from >> old.lane_qubits, 1 << to >> geometry.lane_qubits));
            let lanes = |(from, to): &(u8, u8)| {
                usize::from(usize::from(*from) < old.lane_qubits)
                    + usize::from(usize::from(*to) < geometry.lane_qubits)
            };
            // Lanes that stay in one slot come first, so that the parts of a copy are neighbours.
            let within =
                [2, 1].into_iter().flat_map(|count| moves.iter().filter(move |it| lanes(it) == count));
            let mut across = steps.filter(|step| step.0 != 0 && step.1 != 0);
            Ok(Addresses {
                numbers: storage.map(|storage| &*storage.numbers),
                geometry: old,
                slot_bits: source.states.map_or(0, |states| states.qubits.saturating_sub(old.lane_qubits)),
                within: carries(within.map(|(from, to)| (1 << from, 1 << to))),
                near: carries(across.by_ref().take(NEAR_BITS)),
                far: across.collect(),
                is_unmoved: old == geometry
                    && moves.len() == positions
                    && moves.iter().all(|(from, to)| from == to),
            })
        };
        let sources = selection.sources.iter().map(addresses).collect::<Result<_>>()?;
        Ok(Self { selection, kernels, layout, geometry, sources })
    }

    /// Fills a state with these rows, each times its weight.
    pub fn write(
        &self,
        rows: Range<usize>,
        weights: Option<&[C64]>,
        state: &mut [T],
        pool: &ThreadPool<'_>,
    ) -> Result<()> {
        if let Some(numbers) = self.plain_copy(rows.start).filter(|_| weights.is_none()) {
            state.copy_from_slice(&numbers[..state.len()]);
            return Ok(());
        }
        state.fill(T::default());
        let (state, mut copies) = (SharedSlice::new(state), SmallVec::<[LaneCopy<T>; 8]>::new());
        // Rows write to different lanes, so those that read the same slots share a copy. The summands of a row do not.
        for place in 0..self.selection.summands_in_a_row {
            let mut source = 0;
            for (lane, row) in rows.clone().enumerate() {
                let summand = &self.selection.row(row)[place];
                if summand.factor != C64::ZERO {
                    if summand.source != source {
                        self.flush(std::mem::replace(&mut source, summand.source), &mut copies, state, pool)?;
                    }
                    let factor = weights.map_or(summand.factor, |weights| summand.factor * weights[lane]);
                    self.push((summand, factor), lane, &mut copies);
                }
            }
            self.flush(source, &mut copies, state, pool)?;
        }
        Ok(())
    }

    /// The numbers from which on a state of one row lies in its source just as it is needed, if it does.
    fn plain_copy(&self, row: usize) -> Option<&'a [T]> {
        let [summand @ Summand { factor: C64::ONE, .. }] = self.selection.row(row) else { return None };
        let source = &self.sources[summand.source];
        // Smaller states share their slot with qubits that are not carried.
        let fills_lanes = self.geometry.lane_qubits > 0 && source.within.len() > self.geometry.lane_qubits;
        let numbers = source.numbers.filter(|_| source.is_unmoved && fills_lanes)?;
        let from = self.selection.sources[summand.source].positions(summand.from) as usize;
        Some(&numbers[source.locate(summand.row, from).0 * 2 * self.geometry.lanes..])
    }

    /// Adds a summand of the row in this lane to the copies.
    #[inline]
    fn push(&self, (summand, factor): (&Summand, C64), lane: usize, copies: &mut SmallVec<[LaneCopy<T>; 8]>) {
        let (source, LaneLayout { lanes, lane_qubits, .. }) = (&self.sources[summand.source], self.geometry);
        let mut from = self.selection.sources[summand.source].positions(summand.from) as usize;
        let mut to = self.layout.map_or(summand.to, |layout| move_bits(summand.to, layout)) as usize;
        for count in 0..1usize << (source.within.len() - 1) {
            let (old_slot, old_lane) = source.locate(summand.row, from);
            let (slots, lane) = ((old_slot, to >> lane_qubits), lane | to & low_bits(lane_qubits) as usize);
            // A search through them all would take longer than a copy that it spared.
            let recent = copies.len().saturating_sub(lanes);
            let known = copies[recent..].iter().rposition(|copy| copy.slots == slots);
            let at = known.map_or(copies.len(), |at| recent + at);
            if known.is_none() {
                copies.push(LaneCopy { slots, exchanges: [0; MOST_LANES], factors: Default::default() });
            }
            let copy = &mut copies[at];
            copy.exchanges[lane] = (old_lane ^ lane) as u8;
            (copy.factors[lane], copy.factors[lanes + lane]) = (T::narrow(factor.re), T::narrow(factor.im));
            let carry = source.within[count.trailing_ones() as usize];
            (from, to) = (from ^ carry.0, to ^ carry.1);
        }
    }

    /// Makes the copies from one source, and forgets them.
    fn flush(
        &self,
        source: usize,
        pending: &mut SmallVec<[LaneCopy<T>; 8]>,
        state: SharedSlice<'_, T>,
        pool: &ThreadPool<'_>,
    ) -> Result<()> {
        if pending.is_empty() {
            return Ok(());
        }
        let (Addresses { numbers, near, far, .. }, copies) = (&self.sources[source], &pending[..]);
        let mut one = [T::default(); 2 * MOST_LANES];
        one[0] = T::narrow(1.0);
        let add_block = |block: usize| {
            let steps = bits(block as u64).map(|bit| far[usize::from(bit)]);
            let origin = steps.fold((0, 0), |sum, step| (sum.0 ^ step.0, sum.1 ^ step.1));
            // SAFETY: blocks differ in steps that no copy's first slot has, and each goes to one thread.
            unsafe { self.kernels.add_copies(copies, (origin, near), numbers.unwrap_or(&one), state) };
        };
        let each = far.len().min(SHARE_BITS - NEAR_BITS - self.geometry.lanes.ilog2() as usize);
        if each == far.len() {
            (0..1 << each).for_each(add_block);
        } else {
            let add_share = |(): &mut (), share: usize, pool: &ThreadPool<'_>| {
                (share << each..(share + 1) << each).for_each(add_block);
                pool.advance(0)
            };
            pool.map(1 << (far.len() - each), || Ok(()), add_share)?;
        }
        pending.clear();
        Ok(())
    }
}

impl<T> Addresses<'_, T> {
    /// The slot and the lane of an amplitude of a row.
    #[inline]
    fn locate(&self, row: usize, index: usize) -> (usize, usize) {
        let (lane_qubits, samples) = (self.geometry.lane_qubits, self.geometry.samples());
        let slot = row >> samples.trailing_zeros() << self.slot_bits | index >> lane_qubits;
        (slot, row & (samples - 1) | index & low_bits(lane_qubits) as usize)
    }
}

/// Multiplies the amplitudes that meet the condition by `factor`, and clears the others.
pub(super) fn project<T: Real>(
    state: &mut [T],
    geometry: LaneLayout,
    (condition, factor): (Condition, f64),
    pool: &ThreadPool<'_>,
) -> Result<()> {
    let (size, in_lanes) = (2 * geometry.lanes, low_bits(geometry.lane_qubits));
    let of_lane = |at: usize| T::narrow(factor * f64::from(condition.within(in_lanes).holds(at as u64)));
    let factors: Vec<T> = (0..size).map(of_lane).collect();
    let len = state.len().min(2 << SHARE_BITS);
    let (shares, state) = (state.len() / len, SharedSlice::new(state));
    let project_share = |(): &mut (), share: usize, pool: &ThreadPool<'_>| {
        // SAFETY: each share goes to one thread.
        let slots = unsafe { state.part(share, len) }.chunks_exact_mut(size);
        for (slot, index) in slots.zip((share * len / size) as u64..) {
            match condition.within(!in_lanes).holds(index << geometry.lane_qubits) {
                true => slot.iter_mut().zip(&factors).for_each(|(number, factor)| *number *= *factor),
                false => slot.fill(T::default()),
            }
        }
        pool.advance(0)
    };
    pool.map(shares, || Ok(()), project_share).map(drop)
}
