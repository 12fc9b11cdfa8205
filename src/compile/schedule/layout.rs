//! Where each wire lies in memory, and which tiles that allows.

use super::queue::Footprint;
use crate::ir::plan::{Pass, Target};
use crate::support::bits::{bits, low_bits, move_bits};

/// The position of a wire that is not yet part of the state.
const ABSENT: u8 = u8::MAX;

#[derive(Clone)]
pub(super) struct WireLayout<'a> {
    target: &'a Target,
    /// The wire at each live position.
    wires: Vec<u8>,
    /// The position of each wire.
    pub positions: Vec<u8>,
    /// The positions in the previous pass's tile, which it can still store in any order.
    movable: u64,
}

impl<'a> WireLayout<'a> {
    /// The first `live` wires start at their own positions.
    pub fn new(target: &'a Target, qubits: usize, live: usize) -> Self {
        let positions = (0..qubits).map(|wire| if wire < live { wire as u8 } else { ABSENT }).collect();
        Self { target, wires: (0..live as u8).collect(), positions, movable: 0 }
    }

    pub fn live(&self) -> usize {
        self.wires.len()
    }

    pub fn wires_at(&self, positions: u64) -> u64 {
        move_bits(positions & low_bits(self.live()), &self.wires)
    }

    /// The wires that the next tile cannot avoid.
    pub fn required(&self) -> u64 {
        self.wires_at(low_bits(if self.movable == 0 { self.target.run } else { self.target.lanes }))
    }

    /// Tells whether the next tile can hold a set of wires, if the state may grow to `most_live` positions.
    pub fn fits(&self, most_live: usize) -> impl Fn(u64) -> bool + use<> {
        let Target { tile, run, buffer, crossing, .. } = *self.target;
        let (live, in_buffer) = (self.live(), low_bits(buffer.min(63)));
        let (present, shared) = (self.wires_at(u64::MAX), self.wires_at(self.movable));
        let stuck_high = self.wires_at(!in_buffer & !self.movable);
        let low_slots = (self.movable & in_buffer).count_ones() as usize;
        let least_shared = if self.movable == 0 { 0 } else { run };
        move |wires| {
            let count = |among: u64| (wires & among).count_ones() as usize;
            let grown = live + count(!present);
            let high = count(stuck_high)
                + count(shared).saturating_sub(low_slots)
                + grown.saturating_sub(buffer.max(live));
            count(!shared) + count(shared).max(least_shared) <= tile && high <= crossing && grown <= most_live
        }
    }

    /// Has the previous pass store the wires of the next tile in the run, and away from the positions
    /// that select a buffer. Those go to the wires that `waiting` needs last. `busy` has the positions
    /// that the previous pass's last stage holds. Returns where each position is stored.
    pub fn rearrange(&mut self, next: u64, waiting: &[Footprint], busy: u64) -> Vec<u8> {
        let before = self.wires.clone();
        let free = self.movable & !low_bits(self.target.lanes);
        let (run, in_buffer) = (low_bits(self.target.run), low_bits(self.target.buffer.min(63)));
        let delays = delays(self.wires_at(free) & !next, waiting);
        let delay = |wire: u8| delays[usize::from(wire)];
        for high in bits(free & !in_buffer).map(usize::from) {
            let slots = bits(free & in_buffer).map(usize::from).chain([high]);
            let latest = slots.max_by_key(|slot| delay(self.wires[*slot])).unwrap_or(high);
            self.wires.swap(high, latest);
        }
        // A last stage that leaves the run alone can store directly.
        let busy = if self.target.spare_run { move_bits(busy, &before) } else { 0 };
        let rank = |wire: u8| (delay(wire), busy >> wire & 1);
        for low in bits(free & run).map(usize::from) {
            let slots = [low].into_iter().chain(bits(free & in_buffer & !run).map(usize::from));
            let soonest = slots.min_by_key(|slot| rank(self.wires[*slot])).unwrap_or(low);
            self.wires.swap(low, soonest);
        }
        self.wires.iter().zip(0..).for_each(|(wire, position)| self.positions[usize::from(*wire)] = position);
        before.iter().map(|wire| self.positions[usize::from(*wire)]).collect()
    }

    /// Starts a pass whose tile holds the wires that `elements` target. New wires join the state in the
    /// order of their first use, followed by those of `later` if the state is still smaller than a tile.
    pub fn open_pass(&mut self, elements: &[Footprint], later: &[Footprint]) -> Pass {
        let (live_before, qubits) = (self.live(), self.positions.len());
        let size = self.target.tile.min(qubits);
        let mut tile = low_bits(self.target.run.min(qubits));
        for wire in elements.iter().flat_map(|element| bits(element.targets())) {
            tile |= 1 << self.admit(wire);
        }
        let mut fillers = later.iter().flat_map(|element| bits(element.targets())).chain(0..qubits as u8);
        while self.live() < size
            && let Some(wire) = fillers.next()
        {
            self.admit(wire);
        }
        while (tile.count_ones() as usize) < size {
            tile |= tile + 1;
        }
        self.movable = tile;
        let (live, store) = (self.live(), (0..self.live() as u8).collect());
        Pass {
            live_before,
            live,
            tile,
            stages: Vec::new(),
            store,
            gates: Vec::new(),
            reversal: Default::default(),
        }
    }

    fn admit(&mut self, wire: u8) -> u8 {
        let position = &mut self.positions[usize::from(wire)];
        if *position == ABSENT {
            *position = self.wires.len() as u8;
            self.wires.push(wire);
        }
        *position
    }
}

/// For each of these wires, the place of the first element that targets it, counted from 1. 0 for the others.
fn delays(mut wires: u64, waiting: &[Footprint]) -> [usize; 64] {
    let mut delays = [0; 64];
    bits(wires).for_each(|wire| delays[usize::from(wire)] = usize::MAX);
    for (element, place) in waiting.iter().zip(1..) {
        bits(element.targets() & wires).for_each(|wire| delays[usize::from(wire)] = place);
        wires &= !element.targets();
        if wires == 0 {
            break;
        }
    }
    delays
}
