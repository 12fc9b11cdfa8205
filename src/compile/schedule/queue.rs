//! Which waiting elements can run when only some qubits may be targeted.

use smallvec::SmallVec;

use crate::ir::elements::{Element, Sourced};
use crate::support::bits::bits;

pub(super) const MOST_URGENT: u8 = u8::MAX;

/// How an element acts on each wire. Two elements commute if they act alike on every wire that they share.
#[derive(Debug, Clone, Copy)]
pub(super) struct Footprint {
    /// The wires on which it commutes with Z, X and Y. A dense block is in both `x` and `y`.
    pub z: u64,
    pub x: u64,
    pub y: u64,
    /// See [`Self::index`]. An `Option` would make every footprint a quarter larger.
    index: u32,
    /// How much work it is, when sets of qubits are compared.
    pub worth: u8,
    /// The factor by which its worth counts. See [`set_urgencies`].
    pub urgency: u8,
    /// Its share of [`Target::pass_length`](crate::ir::plan::Target::pass_length).
    pub length: u8,
    /// Whether it is a phase whose next neighbour is a rotation, with which it can ride along.
    pub patient: bool,
}

impl Footprint {
    pub fn all(sourced: &[Sourced]) -> Vec<Self> {
        // For each wire, the next element that targets it: its distance from the end, and whether it is
        // a rotation.
        let mut next = [(0, false); 64];
        let backwards = sourced.iter().enumerate().rev().map(|(index, Sourced { element, .. })| {
            let (z, targets) = (element.reads(), element.targets());
            let (x, y, worth, length) = match element {
                Element::Rotation { .. } => (0, targets, 2, 1),
                Element::ControlledX(_) => (targets, 0, 2, 1),
                Element::Phase { .. } | Element::Scale { .. } => (0, 0, 0, 1),
                Element::Dense(_) => (targets, targets, 4, 6),
            };
            let soonest = || bits(z).map(|wire| next[usize::from(wire)]).max();
            let patient = targets == 0 && soonest().is_some_and(|(_, rotation)| rotation);
            bits(targets).for_each(|wire| next[usize::from(wire)] = (sourced.len() - index, x == 0));
            Self { z, x, y, index: index as u32, worth, urgency: MOST_URGENT, length, patient }
        });
        let mut footprints: Vec<Self> = backwards.collect();
        footprints.reverse();
        footprints
    }

    pub fn touch(wire: u8) -> Self {
        Self {
            z: 0,
            x: 1 << wire,
            y: 1 << wire,
            index: u32::MAX,
            worth: 1,
            urgency: MOST_URGENT,
            length: 1,
            patient: false,
        }
    }

    /// Which element it is, or `None` for a wire that only has to become part of the state.
    pub fn index(&self) -> Option<usize> {
        (self.index != u32::MAX).then_some(self.index as usize)
    }

    pub fn targets(&self) -> u64 {
        self.x | self.y
    }

    pub fn score(&self) -> u32 {
        u32::from(self.worth) * u32::from(self.urgency)
    }

    /// Whether it is an X or a CX, which only permutes indices by an affine map.
    pub fn is_affine(&self) -> bool {
        self.x != 0 && self.y == 0 && self.z.count_ones() <= 1
    }
}

/// For each way to act on a wire, a number that the elements so far hand on to those that must follow them.
pub(super) struct Inheritance([[u64; 64]; 3]);

impl Inheritance {
    pub fn new() -> Self {
        Self([[0; 64]; 3])
    }

    pub fn received(&self, element: &Footprint, join: impl Fn(u64, u64) -> u64) -> u64 {
        let ways = self.0.iter().zip([element.z, element.x, element.y]);
        ways.flat_map(|(numbers, wires)| bits(wires).map(|wire| numbers[usize::from(wire)])).fold(0, join)
    }

    pub fn hand_on(&mut self, element: &Footprint, number: u64, join: impl Fn(u64, u64) -> u64) {
        let Footprint { z, x, y, .. } = *element;
        for (numbers, wires) in self.0.iter_mut().zip([x | y, z | y, z | x]) {
            bits(wires).map(usize::from).for_each(|wire| numbers[wire] = join(numbers[wire], number));
        }
    }
}

/// The longer the chain of elements that wait for one, the more it counts, by up to three times. Otherwise
/// a search would finish the easy parts of a circuit and leave its longest chain for passes of its own.
pub(super) fn set_urgencies(waiting: &mut [Footprint]) {
    let mut chains = Inheritance::new();
    let chain = |element: &Footprint| {
        let length = chains.received(element, u64::max) + u64::from(element.worth > 0);
        chains.hand_on(element, length, u64::max);
        length
    };
    let lengths: Vec<u64> = waiting.iter().rev().map(chain).collect();
    let longest = lengths.iter().copied().fold(1, u64::max);
    for (element, length) in waiting.iter_mut().rev().zip(lengths) {
        element.urgency = (u64::from(MOST_URGENT) * (longest + 2 * length) / (3 * longest)) as u8;
    }
}

/// The ways in which each wire is closed by elements that were left waiting.
#[derive(Debug, Default, Clone, Copy)]
pub(super) struct Barrier {
    z: u64,
    x: u64,
    y: u64,
}

impl Barrier {
    pub fn stops(&self, element: &Footprint) -> bool {
        element.z & self.z | element.x & self.x | element.y & self.y != 0
    }

    pub fn add(&mut self, waiting: &Footprint) {
        self.z |= waiting.x | waiting.y;
        self.x |= waiting.z | waiting.y;
        self.y |= waiting.z | waiting.x;
    }

    /// Whether none of these wires can be targeted any more.
    pub fn closes(&self, wires: u64) -> bool {
        wires & !(self.x & self.y) == 0
    }
}

/// Removes, in order, the elements that `accept`, that target only these wires and that commute with all
/// those left before them. It stops when their length reaches `room`, or when only phases could follow.
pub(super) fn take(
    waiting: &mut Vec<Footprint>,
    wires: u64,
    mut room: usize,
    accept: impl Fn(&Footprint) -> bool,
) -> Vec<Footprint> {
    let (mut taken, mut barrier, mut left) = (Vec::new(), Barrier::default(), 0);
    let elements = waiting.as_mut_slice();
    for at in 0..elements.len() {
        let element = elements[at];
        if element.targets() & !wires == 0 && !barrier.stops(&element) && accept(&element) {
            if taken.is_empty() {
                taken.reserve(room.min(elements.len() - at));
            }
            taken.push(element);
            room = room.saturating_sub(element.length.into());
            if room == 0 {
                break;
            }
        } else {
            barrier.add(&element);
            elements[left] = element;
            left += 1;
            if barrier.closes(wires) {
                break;
            }
        }
    }
    waiting.drain(left..left + taken.len());
    taken
}

/// Gives back up to `limit` patient phases that nothing in `taken` has to follow.
pub(super) fn postpone_phases(taken: &mut Vec<Footprint>, waiting: &mut Vec<Footprint>, limit: usize) {
    if waiting.is_empty() || taken.iter().all(|element| element.targets() == 0) {
        return;
    }
    let (mut later, mut postponed) = (0, SmallVec::<[Footprint; 32]>::new());
    let elements = taken.as_mut_slice();
    for at in (0..elements.len()).rev() {
        let element = elements[at];
        later |= element.targets();
        if element.patient && element.z & later == 0 && postponed.len() < limit {
            postponed.push(element);
        } else {
            elements[at + postponed.len()] = element;
        }
    }
    taken.drain(..postponed.len());
    waiting.splice(..0, postponed.iter().rev().copied());
}
