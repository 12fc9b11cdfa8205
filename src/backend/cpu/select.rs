//! The memory behind a handle of states, and the making of new states from it.

use std::ops::Range;

use super::buffer::{AlignedBuffer, SharedSlice};
use super::code::LaneLayout;
use super::real::Real;
use super::threads::ThreadPool;
use crate::backend::{RowSource, Selection, Summand};
use crate::ir::job::Condition;
use crate::support::bits::{low_bits, move_bits};
use crate::support::error::Result;
use crate::support::linalg::C64;

/// The qubits whose addresses come from a table.
const NEAR_BITS: usize = 8;
/// A thread takes the amplitudes of this many qubits at a time.
const SHARE_BITS: usize = 14;

/// State after state, each with one row or with a row in each lane.
pub(super) struct CpuStorage<T> {
    pub numbers: AlignedBuffer<T>,
    pub geometry: LaneLayout,
}

/// A selection with its addresses worked out.
pub(super) struct AddressedSelection<'a, T> {
    pub selection: &'a Selection<'a>,
    /// The position of each new qubit.
    layout: Vec<u8>,
    geometry: LaneLayout,
    sources: Vec<Addresses<'a, T>>,
}

/// Offsets come in pairs: in the source, and in the new state.
struct Addresses<'a, T> {
    storage: Option<&'a CpuStorage<T>>,
    /// Those of each value of the first carried qubits.
    near: Vec<(usize, usize)>,
    /// What each of the other carried qubits adds.
    far: Vec<(usize, usize)>,
}

impl<'a, T: Real> AddressedSelection<'a, T> {
    pub fn new(selection: &'a Selection<'a>, layout: Vec<u8>, geometry: LaneLayout) -> Result<Self> {
        let addresses = |source: &RowSource<'a>| {
            let storage = source.states.map(|states| states.storage::<CpuStorage<T>>()).transpose()?;
            let old = storage.map_or(geometry, |storage| storage.geometry);
            let step = |(from, to): (u8, u8)| (old.offset(1 << from, 0), geometry.offset(1 << to, 0));
            let (mut near, mut far) =
                (vec![(0, 0)], Vec::from_iter(source.moves(&layout).into_iter().map(step)));
            for (from, to) in far.drain(..far.len().min(NEAR_BITS)) {
                (0..near.len()).for_each(|at| near.push((near[at].0 + from, near[at].1 + to)));
            }
            Ok(Addresses { storage, near, far })
        };
        let sources = selection.sources.iter().map(addresses).collect::<Result<_>>()?;
        Ok(Self { selection, layout, geometry, sources })
    }

    /// Fills a state with these rows, each times its weight.
    pub fn write(
        &self,
        rows: Range<usize>,
        weights: Option<&[C64]>,
        state: &mut [T],
        pool: &ThreadPool<'_>,
    ) -> Result<()> {
        if weights.is_none() && self.copy_rows(rows.clone(), state, pool)? {
            return Ok(());
        }
        state.fill(T::default());
        let weight = |lane: usize| weights.map_or(C64::ONE, |weights| weights[lane]);
        rows.enumerate().try_for_each(|(lane, row)| self.add_row((row, weight(lane)), lane, state, pool))
    }

    /// Adds a multiple of a new row to its lane of a state.
    fn add_row(
        &self,
        (row, weight): (usize, C64),
        lane: usize,
        state: &mut [T],
        pool: &ThreadPool<'_>,
    ) -> Result<()> {
        let (state, lanes, one) =
            (SharedSlice::new(state), self.geometry.lanes, [T::narrow(1.0), T::default()]);
        self.selection.row(row).iter().filter(|summand| summand.factor != C64::ZERO).try_for_each(|summand| {
            let factor = summand.factor * weight;
            let (numbers, old_lanes) = self.numbers(summand).unwrap_or((&one, 1));
            let first = self.geometry.offset(move_bits(summand.to, &self.layout) as usize, lane);
            self.sources[summand.source].for_each(pool, |old, new| {
                let value = factor * C64::new(numbers[old].into(), numbers[old + old_lanes].into());
                for (at, part) in [(first + new, value.re), (first + new + lanes, value.im)] {
                    // SAFETY: each address comes once, on one thread.
                    let number = unsafe { &mut state.part(at, 1)[0] };
                    *number += T::narrow(part);
                }
            })
        })
    }

    /// Fills a whole state with these rows, if they are plain copies that need no arithmetic, and says so.
    fn copy_rows(&self, rows: Range<usize>, state: &mut [T], pool: &ThreadPool<'_>) -> Result<bool> {
        let ([source], lanes) = (&self.sources[..], self.geometry.lanes) else { return Ok(false) };
        let is_whole = (source.near.len() << source.far.len()) * 2 * self.geometry.samples() == state.len();
        if self.selection.summands_in_a_row != 1 || !is_whole {
            return Ok(false);
        }
        let plain = |summand: &Summand| (summand.factor == C64::ONE).then(|| self.numbers(summand))?;
        let Some(rows) = self.selection.summands[rows].iter().map(plain).collect::<Option<Vec<_>>>() else {
            return Ok(false);
        };
        let (numbers, old_lanes) = rows[0];
        if self.geometry.lane_qubits > 0 {
            let is_unmoved =
                old_lanes == lanes && source.near.iter().chain(&source.far).all(|(old, new)| old == new);
            if is_unmoved {
                state.copy_from_slice(&numbers[..state.len()]);
            }
            return Ok(is_unmoved);
        }
        let (state, is_one_row) =
            (SharedSlice::new(state), rows.iter().all(|row| std::ptr::eq(row.0, numbers)));
        source.for_each(pool, |old, new| {
            // SAFETY: each slot comes once, on one thread.
            let (real, imaginary) = unsafe { state.part(new / (2 * lanes), 2 * lanes) }.split_at_mut(lanes);
            for (part, at) in [(real, old), (imaginary, old + old_lanes)] {
                part.fill(numbers[at]);
                if !is_one_row {
                    part.iter_mut().zip(&rows).for_each(|(lane, row)| *lane = row.0[at]);
                }
            }
        })?;
        Ok(true)
    }

    /// A summand's row from its first amplitude on, and how far an imaginary part lies from its real one.
    fn numbers(&self, summand: &Summand) -> Option<(&'a [T], usize)> {
        let source = &self.selection.sources[summand.source];
        let CpuStorage { numbers, geometry } = self.sources[summand.source].storage?;
        let first = summand.row / geometry.samples() * geometry.state_len(source.states?.qubits());
        let within =
            geometry.offset(source.positions(summand.from) as usize, summand.row % geometry.samples());
        Some((&numbers[first + within..], geometry.lanes))
    }
}

impl<T: Real> Addresses<'_, T> {
    /// Calls `visit` with the offsets of each value of the carried qubits.
    fn for_each(&self, pool: &ThreadPool<'_>, visit: impl Fn(usize, usize) + Sync) -> Result<()> {
        let visit_block = |block: usize| {
            let steps = self.far.iter().enumerate().filter(|(bit, _)| block >> bit & 1 == 1);
            let (from, to) = steps.fold((0, 0), |sum, (_, step)| (sum.0 + step.0, sum.1 + step.1));
            self.near.iter().for_each(|(old, new)| visit(from + old, to + new));
        };
        let each = self.far.len().min(SHARE_BITS - NEAR_BITS);
        if each == self.far.len() {
            (0..1 << each).for_each(visit_block);
            return Ok(());
        }
        let visit_share = |(): &mut (), share: usize, pool: &ThreadPool<'_>| {
            (share << each..(share + 1) << each).for_each(visit_block);
            pool.advance(0)
        };
        pool.map(1 << (self.far.len() - each), || Ok(()), visit_share).map(drop)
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
