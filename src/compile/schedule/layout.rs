//! Where each wire lies in memory, and which tiles that allows.

use super::queue::Footprint;
use crate::ir::plan::{Pass, Target};
use crate::support::bits::{bits, low_bits, move_bits};

/// The position of a wire that is not yet part of the state.
const ABSENT: u8 = u8::MAX;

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
    /// that select a buffer. Those go to the wires that `waiting` needs last.
    pub fn rearrange(&mut self, previous: &mut Pass, next: u64, waiting: &[Footprint]) {
        let before = self.wires.clone();
        let free = self.movable & !low_bits(self.target.lanes);
        let (run, in_buffer) = (low_bits(self.target.run), low_bits(self.target.buffer.min(63)));
        let is_next = |wire: u8| next >> wire & 1 == 1;
        let delay = |wire: u8| match is_next(wire) {
            true => 0,
            false => waiting
                .iter()
                .position(|element| element.targets() >> wire & 1 == 1)
                .map_or(usize::MAX, |at| at + 1),
        };
        for high in bits(free & !in_buffer).map(usize::from) {
            let slots = bits(free & in_buffer).map(usize::from).chain([high]);
            let latest = slots.max_by_key(|slot| delay(self.wires[*slot])).unwrap_or(high);
            self.wires.swap(high, latest);
        }
        for low in bits(free & run).map(usize::from) {
            let wanted = bits(free & !run).map(usize::from).filter(|slot| is_next(self.wires[*slot])).last();
            if let Some(slot) = wanted.filter(|_| !is_next(self.wires[low])) {
                self.wires.swap(low, slot);
            }
        }
        // The rest of the run goes to wires that the last stage leaves alone, so that it can store directly.
        let last = previous.stages.iter().rev().find(|stage| !stage.ops.is_empty());
        let busy = move_bits(last.map_or(0, |stage| stage.held), &before);
        for low in bits(free & run).map(usize::from).filter(|_| self.target.spare_run) {
            let idle = |slot: &usize| busy >> self.wires[*slot] & 1 == 0;
            let spare = bits(free & in_buffer & !run).map(usize::from).find(idle);
            if let Some(slot) = spare.filter(|_| !idle(&low) && !is_next(self.wires[low])) {
                self.wires.swap(low, slot);
            }
        }
        self.wires.iter().zip(0..).for_each(|(wire, position)| self.positions[usize::from(*wire)] = position);
        previous.store = before.iter().map(|wire| self.positions[usize::from(*wire)]).collect();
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
        Pass { live_before, live, tile, stages: Vec::new(), store, gates: Vec::new() }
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
