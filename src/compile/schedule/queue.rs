//! Which waiting elements can run when only some qubits may be targeted.

use crate::ir::elements::{Element, Sourced};
use crate::support::bits::bits;

/// How an element acts on each wire. Two elements commute if they act alike on every wire that they share.
#[derive(Debug, Clone, Copy)]
pub(super) struct Footprint {
    /// The wires on which it commutes with Z, X and Y. A dense block is in both `x` and `y`.
    pub z: u64,
    pub x: u64,
    pub y: u64,
    /// Which element it is, or `None` for a wire that only has to become part of the state.
    pub index: Option<u32>,
    /// How much running it counts when sets of qubits are compared.
    pub worth: u8,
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
                Element::Phase { .. } => (0, 0, 0, 1),
                Element::Dense(_) => (targets, targets, 4, 10),
            };
            let soonest = || bits(z).map(|wire| next[usize::from(wire)]).max();
            let patient = targets == 0 && soonest().is_some_and(|(_, rotation)| rotation);
            bits(targets).for_each(|wire| next[usize::from(wire)] = (sourced.len() - index, x == 0));
            Self { z, x, y, index: Some(index as u32), worth, length, patient }
        });
        let mut footprints: Vec<Self> = backwards.collect();
        footprints.reverse();
        footprints
    }

    pub fn touch(wire: u8) -> Self {
        Self { z: 0, x: 1 << wire, y: 1 << wire, index: None, worth: 1, length: 1, patient: false }
    }

    pub fn targets(&self) -> u64 {
        self.x | self.y
    }

    /// Whether it is an X or a CX, which only permutes indices by an affine map.
    pub fn is_affine(&self) -> bool {
        self.x != 0 && self.y == 0 && self.z.count_ones() <= 1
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

/// Removes, in order, the elements that `accept` and that commute with all those left before them, until
/// their length reaches `room`.
pub(super) fn take(
    waiting: &mut Vec<Footprint>,
    mut room: usize,
    accept: impl Fn(&Footprint) -> bool,
) -> Vec<Footprint> {
    let (mut taken, mut barrier) = (Vec::new(), Barrier::default());
    waiting.retain(|element| {
        let runs = room > 0 && !barrier.stops(element) && accept(element);
        if runs {
            room = room.saturating_sub(element.length.into());
            taken.push(*element)
        } else {
            barrier.add(element)
        }
        !runs
    });
    taken
}

/// Gives back up to `limit` patient phases that nothing in `taken` has to follow.
pub(super) fn postpone_phases(taken: &mut Vec<Footprint>, waiting: &mut Vec<Footprint>, limit: usize) {
    if waiting.is_empty() || taken.iter().all(|element| element.targets() == 0) {
        return;
    }
    let (mut later, mut postponed) = (0, Vec::new());
    taken.reverse();
    taken.retain(|element| {
        later |= element.targets();
        let waits = element.patient && element.z & later == 0 && postponed.len() < limit;
        postponed.extend(waits.then_some(*element));
        !waits
    });
    taken.reverse();
    waiting.splice(..0, postponed.into_iter().rev());
}
