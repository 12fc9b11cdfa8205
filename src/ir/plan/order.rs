//! From a plan's final positions back to the job's qubits.

use super::Plan;
use crate::support::bits::{bits, low_bits, move_bits};

/// Amplitudes are moved in blocks that cover this many low bits on both sides, to use whole cache lines.
const LINE_BITS: usize = 5;

/// The basis state, counted in the job's qubits, that lies at this index of the final state.
pub(crate) fn qubit_index(plan: &Plan, position_index: u64) -> u64 {
    plan.layout
        .iter()
        .zip(0..)
        .fold(0, |index, (position, qubit)| index | (position_index >> position & 1) << qubit)
}

/// Reorders one final state in place.
pub(crate) fn to_qubit_order<T>(plan: &Plan, state: &mut [T]) {
    // Every cycle of bits is two reflections, and a reflection only exchanges pairs of amplitudes.
    let unmoved: Vec<u8> = (0..plan.qubits as u8).collect();
    let (mut first, mut second, mut seen) = (unmoved.clone(), unmoved.clone(), 0u64);
    for start in 0..plan.qubits as u8 {
        let follow = |bit: &u8| Some(plan.layout[usize::from(*bit)]).filter(|next| *next != start);
        let cycle: Vec<u8> =
            std::iter::successors((seen >> start & 1 == 0).then_some(start), follow).collect();
        for (place, bit) in cycle.iter().enumerate() {
            seen |= 1 << bit;
            first[usize::from(*bit)] = cycle[(cycle.len() - place) % cycle.len()];
            second[usize::from(*bit)] = cycle[cycle.len() - 1 - place];
        }
    }
    for reflection in [first, second].iter().filter(|reflection| **reflection != unmoved) {
        let blocks = Blocks::new(reflection);
        for block in 0..blocks.count() {
            blocks.pairs(block).filter(|(a, b)| a < b).for_each(|(a, b)| state.swap(a, b));
        }
    }
}

/// Every index paired with its image under a permutation of bits, in an order that suits caches.
struct Blocks<'a> {
    places: &'a [u8],
    inner: Vec<(usize, usize)>,
    outer: Vec<u8>,
}

impl<'a> Blocks<'a> {
    /// Bit `i` of an index moves to `places[i]`.
    fn new(places: &'a [u8]) -> Self {
        let all = low_bits(places.len());
        let is_inner = |bit: &u8| usize::from(*bit.min(&places[usize::from(*bit)])) < LINE_BITS;
        let (inner, outer): (Vec<u8>, Vec<u8>) = bits(all).partition(is_inner);
        let indices = (0..1 << inner.len()).map(|local| move_bits(local, &inner));
        let inner = indices.map(|index| (index as usize, move_bits(index, places) as usize)).collect();
        Self { places, inner, outer }
    }

    fn count(&self) -> usize {
        1 << self.outer.len()
    }

    fn pairs(&self, block: usize) -> impl Iterator<Item = (usize, usize)> {
        let base = move_bits(block as u64, &self.outer);
        let (from, to) = (base as usize, move_bits(base, self.places) as usize);
        self.inner.iter().map(move |(index, image)| (from | index, to | image))
    }
}
