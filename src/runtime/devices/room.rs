//! How much memory the devices have for states, alone and together.

use std::sync::atomic::Ordering::Relaxed;

use super::division::Load;
use super::engine::Engine;
use super::log::Unit;
use super::options::Split;
use crate::backend::Amplitudes;
use crate::backend::gpu::GpuKind;
use crate::runtime::ranks::Ranks;
use crate::support::diagnostic::counted;
use crate::support::error::Result;
use crate::support::memory;

impl Unit {
    fn uses_host_memory(&self) -> bool {
        !matches!(self, Self::Adapter(adapter) if adapter.facts.kind == GpuKind::Discrete)
    }

    /// Its memory, if so many devices want the host's at once.
    fn room(&self, sharers: usize) -> u64 {
        match self {
            Self::Cpu => memory::share(sharers),
            Self::Adapter(adapter) => {
                adapter.driver.memory() / if self.uses_host_memory() { sharers as u64 } else { 1 }
            }
        }
    }
}

impl Engine {
    /// That of the first named device, or else of the host.
    pub fn own_room(&self) -> u64 {
        self.first_named().map_or(&Unit::Cpu, |named| &named.unit).room(self.ranks_here())
    }

    /// The ranks decide by the least room that any has, since they must all decide alike.
    pub fn agree_on_room(&self, bytes: u64) {
        self.agreed_room.store(bytes, Relaxed);
    }

    /// Whether there is room for states of this size, on one device or on all together.
    pub fn can_hold(&self, bytes: u128) -> bool {
        let is_distributable = self.options.split != Split::Batch && self.devices_in_all() > 1;
        let holders = self.most_holders();
        let for_a_part = || match self.ranks() {
            Some(_) => self.agreed_room.load(Relaxed),
            None => {
                self.named[..holders].iter().map(|named| self.room_for_a_part(&named.unit)).min().unwrap_or(0)
            }
        };
        self.has_room_on_one(bytes) || is_distributable && bytes <= u128::from(for_a_part()) * holders as u128
    }

    /// On every rank, or else on some device.
    pub(super) fn fits_on_one(&self, load: Load) -> bool {
        self.has_room_on_one(self.bytes(load))
    }

    pub(super) fn fits_on(&self, unit: &Unit, load: Load) -> bool {
        memory::is_small(self.bytes(load)) || self.bytes(load) <= unit.room(1).into()
    }

    /// What a device has while the others hold their parts of a state.
    pub(super) fn room_for_a_part(&self, unit: &Unit) -> u64 {
        let named = self.named.iter().take(self.most_holders());
        let of_process = || named.filter(|named| named.unit.uses_host_memory()).count();
        unit.room(self.ranks().and_then(Ranks::neighbours).map_or_else(of_process, |it| it.holders).max(1))
    }

    /// Refuses whole states unless the host has room for them on each of its ranks.
    pub(super) fn admit_copies(&self, rows: usize, qubits: usize) -> Result<()> {
        let (ranks, bytes) =
            (self.ranks_here(), memory::state_bytes(rows, qubits, self.precision().amplitude_bytes()));
        if memory::is_small(bytes) {
            return Ok(());
        }
        let each =
            if ranks > 1 { format!(" for each of this machine's {ranks} ranks") } else { String::new() };
        let what = format!("a copy of {} of {qubits} qubits{each}", counted(rows, "whole state"));
        memory::admit(bytes, what, memory::CPU, memory::share(ranks))
    }

    /// Zeros for such states.
    pub(super) fn room_for_copies(&self, rows: usize, qubits: usize) -> Result<Amplitudes> {
        self.admit_copies(rows, qubits)?;
        Amplitudes::zeros(self.precision(), rows << qubits, "a copy of the whole state")
    }

    fn has_room_on_one(&self, bytes: u128) -> bool {
        let room = || match self.ranks() {
            Some(_) => self.agreed_room.load(Relaxed),
            None => self.named.iter().map(|named| named.unit.room(1)).max().unwrap_or_else(memory::available),
        };
        memory::is_small(bytes) || bytes <= room().into()
    }

    fn ranks_here(&self) -> usize {
        self.ranks().and_then(Ranks::neighbours).map_or(1, |machine| machine.count)
    }

    fn bytes(&self, load: Load) -> u128 {
        memory::state_bytes(load.states, load.qubits, self.precision().amplitude_bytes())
    }
}
