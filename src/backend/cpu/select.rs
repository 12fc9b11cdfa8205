//! The memory behind a handle of states, and the making of new states from it.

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
const SHARE_BITS: usize = 16;

/// State after state, each with one row or with a row in each lane.
pub(super) struct CpuStorage<T> {
    pub numbers: AlignedBuffer<T>,
    pub geometry: LaneLayout,
}

/// A selection with its addresses worked out.
pub(super) struct AddressedSelection<'a, T> {
    selection: &'a Selection<'a>,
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

    /// Adds a new row to its lane of a state.
    pub fn add_row(&self, row: usize, lane: usize, state: &mut [T], pool: &ThreadPool<'_>) -> Result<()> {
        self.selection
            .row(row)
            .iter()
            .try_for_each(|summand| self.add(summand, lane, SharedSlice::new(state), pool))
    }

    fn add(
        &self,
        summand: &Summand,
        lane: usize,
        state: SharedSlice<'_, T>,
        pool: &ThreadPool<'_>,
    ) -> Result<()> {
        let (source, Addresses { storage, near, far }) =
            (&self.selection.sources[summand.source], &self.sources[summand.source]);
        let one = [T::narrow(1.0), T::default()];
        let (numbers, old_lanes) = match storage.zip(source.states) {
            None => (&one[..], 1),
            Some((CpuStorage { numbers, geometry }, states)) => {
                let first = summand.row / geometry.samples() * geometry.state_len(states.plan.qubits);
                let within = geometry
                    .offset(source.positions(summand.from) as usize, summand.row % geometry.samples());
                (&numbers[first + within..], geometry.lanes)
            }
        };
        let (first, lanes) =
            (self.geometry.offset(move_bits(summand.to, &self.layout) as usize, lane), self.geometry.lanes);
        let factor = summand.factor;
        let add_block = |block: usize| {
            let steps = far.iter().enumerate().filter(|(bit, _)| block >> bit & 1 == 1);
            let (from, to) = steps.fold((0, first), |sum, (_, step)| (sum.0 + step.0, sum.1 + step.1));
            for (old, new) in near {
                let value =
                    factor * C64::new(numbers[from + old].into(), numbers[from + old + old_lanes].into());
                for (at, part) in [(to + new, value.re), (to + new + lanes, value.im)] {
                    // SAFETY: each block has addresses of its own, and goes to one thread.
                    let number = unsafe { &mut state.part(at, 1)[0] };
                    *number += T::narrow(part);
                }
            }
        };
        let each = far.len().min(SHARE_BITS - NEAR_BITS);
        if each == far.len() {
            (0..1 << each).for_each(add_block);
            return Ok(());
        }
        let add_share = |(): &mut (), share: usize, pool: &ThreadPool<'_>| {
            (share << each..(share + 1) << each).for_each(add_block);
            pool.advance(0)
        };
        pool.map(1 << (far.len() - each), || Ok(()), add_share).map(drop)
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
