//! How several devices divide a piece of work: they hold each state together, or its rows are dealt out.

use std::ops::Range;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::compiled::CompiledJob;
use super::engine::Engine;
use super::options::Split;
use crate::backend::{Answer, Call};
use crate::ir::distributed::global_qubits;
use crate::runtime::ranks::Ranks;
use crate::support::error::Result;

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
    /// A forward run of so many rows.
    pub fn of(compiled: &CompiledJob, rows: usize) -> Self {
        let states = if compiled.has_sums() { LEG_STATES } else { 1 };
        Self { qubits: compiled.job().qubits, states, rows, is_one_call: !compiled.has_sums() }
    }

    pub(super) fn of_call(compiled: &CompiledJob, call: &Call<'_>) -> Self {
        // States that are streamed must come one after the other.
        let forward = Self::of(compiled, if call.reads.streams { 1 } else { call.batch });
        Self { states: forward.states * (1 + usize::from(call.reads.differentiates())), ..forward }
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
        let start = |rank: usize| first_of_hand((rank, ranks.size()), rows, least);
        start(ranks.rank())..start(ranks.rank() + 1)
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

fn first_of_hand((rank, size): (usize, usize), rows: u64, least: u64) -> u64 {
    let (rank, hands) = (rank as u64, (size as u64).min(rows / least).max(1));
    rank.min(hands) * (rows / hands) + rank.min(rows % hands)
}

impl Engine {
    /// The answer to a whole call, from that for this rank's samples.
    pub(super) fn pool_answers(
        &self,
        division: Division<'_>,
        mut own: Answer,
        (compiled, call): (&CompiledJob, &Call<'_>),
    ) -> Result<Answer> {
        let Division::Dealt(ranks) = division else { return Ok(own) };
        let (mut states, qubits) = (std::mem::take(&mut own.amplitudes), compiled.job().qubits);
        if call.reads.state && call.reads.cotangent_states.is_none() {
            let (mut all, bytes) =
                (self.room_for_copies(call.batch, qubits)?, self.precision().amplitude_bytes() << qubits);
            let start = |rank| bytes * first_of_hand((rank, ranks.size()), call.batch as u64, 1) as usize;
            all.bytes_mut()[start(ranks.rank())..start(ranks.rank() + 1)].copy_from_slice(states.bytes_mut());
            states = all;
            ranks.complete(states.bytes_mut(), start)?;
        }
        Ok(Answer { amplitudes: states, ..ranks.reduce(own, Answer::followed_by)? })
    }

    /// `None` for a process that works alone.
    pub fn ranks(&self) -> Option<&Ranks> {
        self.options.several_ranks()
    }

    /// The devices that could hold a state together.
    pub fn devices_in_all(&self) -> usize {
        self.ranks().map_or(self.named.len().max(1), Ranks::size)
    }

    /// The most of them that do, since the parts are a power of two.
    pub(super) fn most_holders(&self) -> usize {
        1 << self.devices_in_all().ilog2()
    }

    /// Where the ranks work in common, all must take another way after a refusal. If only some have met it, this
    /// tells all that they are out of step.
    #[track_caller]
    pub fn agree_to_retry(&self, is_common: bool) -> Result<()> {
        match self.ranks() {
            Some(ranks) if is_common => ranks.agree(),
            _ => Ok(()),
        }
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
}
