//! How several devices divide a piece of work: they hold each state together, or its rows are dealt out.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::compiled::CompiledJob;
use super::engine::Engine;
use super::log::{Log, Unit, Used};
use super::options::Split;
use crate::backend::Call;
use crate::backend::gpu::GpuKind;
use crate::ir::distributed::global_qubits;
use crate::runtime::ranks::Ranks;
use crate::support::error::Result;
use crate::support::memory;

/// From this many qubits on, a state's passes take longer than the messages that sharing it needs.
pub(super) const LARGE_QUBITS: usize = 20;

/// About how many states an evolution holds.
const LEG_STATES: usize = 3;

/// The size of a piece of work.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Load {
    /// Of its largest state.
    pub qubits: usize,
    /// How many of those it holds at once.
    pub states: usize,
    /// Its samples, shots or trajectories, which can run apart.
    pub rows: usize,
    /// Whether each row is one call, and not a series of them.
    pub is_one_call: bool,
}

impl Load {
    pub(super) fn of_call(compiled: &CompiledJob, call: &Call<'_>) -> Self {
        let states =
            if compiled.has_sums() { LEG_STATES } else { 1 } * (1 + usize::from(call.reads.differentiates()));
        // States that are streamed must come one after the other.
        let rows = if call.reads.streams { 1 } else { call.batch };
        Self { qubits: compiled.job().qubits, states, rows, is_one_call: true }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Division<'a> {
    /// This process does all of it, with each state on one device.
    Alone(Load),
    /// Each rank takes some of the rows.
    Dealt(&'a Ranks),
    /// Each state, of up to this many qubits, lies on all devices.
    Distributed(usize),
}

impl Division<'_> {
    /// This rank's run of the rows. Those of the first ranks are the longest, and none but an empty one is shorter
    /// than `least`, unless all the rows are fewer.
    pub fn hand(self, rows: u64, least: u64) -> Range<u64> {
        let Self::Dealt(ranks) = self else { return 0..rows };
        let hands = (ranks.size() as u64).min(rows / least).max(1);
        let start = |rank: u64| rank.min(hands) * (rows / hands) + rank.min(rows % hands);
        start(ranks.rank() as u64)..start(ranks.rank() as u64 + 1)
    }

    /// The same for the samples of a batch.
    pub fn samples(self, batch: usize) -> Range<usize> {
        let hand = self.hand(batch as u64, 1);
        hand.start as usize..hand.end as usize
    }

    /// The results of all hands, merged in their order.
    #[track_caller]
    pub fn pool<T: Serialize + DeserializeOwned>(self, own: T, merge: impl Fn(T, T) -> T) -> Result<T> {
        if let Self::Dealt(ranks) = self { ranks.reduce(own, merge) } else { Ok(own) }
    }
}

impl Engine {
    /// `None` for a process that works alone.
    pub fn ranks(&self) -> Option<&Ranks> {
        self.options.ranks.as_ref().filter(|ranks| ranks.size() > 1)
    }

    /// The devices that could hold a state together.
    pub fn devices_in_all(&self) -> usize {
        self.ranks().map_or(self.named.len().max(1), Ranks::size)
    }

    /// It is the same on every rank.
    pub fn divide(&self, load: Load) -> Division<'_> {
        let devices = self.devices_in_all();
        let is_distributed = global_qubits(load.qubits, devices) > 0
            && match self.options.split {
                Split::Auto => {
                    let is_lone = load.qubits >= LARGE_QUBITS || load.rows == 1 && load.is_one_call;
                    self.ranks().is_some() && load.rows < devices && is_lone || !self.fits_on_one(load)
                }
                split => split == Split::State,
            };
        match self.ranks() {
            _ if is_distributed => Division::Distributed(load.qubits),
            Some(ranks) => Division::Dealt(ranks),
            None => Division::Alone(load),
        }
    }

    fn fits_on_one(&self, load: Load) -> bool {
        match self.ranks() {
            Some(_) => {
                memory::is_small(self.bytes(load))
                    || self.bytes(load) <= self.agreed_room.load(Relaxed).into()
            }
            None => self.named.iter().any(|named| self.fits_on(&named.unit, load)),
        }
    }

    pub(super) fn fits_on(&self, unit: &Unit, load: Load) -> bool {
        memory::is_small(self.bytes(load)) || self.bytes(load) <= self.room_on(unit).into()
    }

    fn bytes(&self, load: Load) -> u128 {
        memory::state_bytes(load.states, load.qubits, self.precision().amplitude_bytes())
    }

    /// The memory that this process may take on a device. The ranks of a machine share the host's.
    pub(super) fn room_on(&self, unit: &Unit) -> u64 {
        let sharers = self.ranks().and_then(Ranks::neighbours).map_or(1, |machine| machine.count as u64);
        match unit {
            Unit::Cpu => memory::available() / sharers,
            Unit::Adapter(adapter) if adapter.facts.kind == GpuKind::Discrete => adapter.driver.memory(),
            Unit::Adapter(adapter) => adapter.driver.memory() / sharers,
        }
    }

    /// That of the first named device, or else of the host.
    pub fn own_room(&self) -> u64 {
        self.room_on(self.first_named().map_or(&Unit::Cpu, |named| &named.unit))
    }

    /// The ranks decide by the least room that any has, since they must all decide alike.
    pub fn agree_on_room(&self, bytes: u64) {
        self.agreed_room.store(bytes, Relaxed);
    }

    /// Whether there is room for states of this size, on the first device or on all together.
    pub fn can_hold(&self, bytes: u128) -> bool {
        let room = || {
            let parts = if self.options.split == Split::Batch { 0 } else { self.devices_in_all().ilog2() };
            let own = self.ranks().map_or_else(|| self.own_room(), |_| self.agreed_room.load(Relaxed));
            u128::from(own) << parts
        };
        memory::is_small(bytes) || bytes <= room()
    }

    /// All devices as one, for states of up to this many qubits.
    pub(super) fn together(&self, qubits: usize, log: &mut Log) -> Used {
        let devices = self.devices_in_all();
        let (holders, globals) = (1 << devices.ilog2(), global_qubits(qubits, devices));
        if holders < devices {
            let kind = if self.ranks().is_some() { "ranks" } else { "devices" };
            self.warn(format!("a state is cut into a power of two of parts, so it lies on only {holders} of the {devices} {kind}"));
        }
        let own = if self.named.is_empty() {
            vec![self.choose_for_part(qubits - globals, log)]
        } else {
            self.named.clone()
        };
        let member = |used: Used| {
            Used::new(used.unit, format!("{}; it holds 1/{} of the state", used.reason, 1u64 << globals))
        };
        let members: Arc<[Used]> = own.into_iter().map(member).collect();
        Used { members: Some(members.clone()), ..members[0].clone() }
    }
}
