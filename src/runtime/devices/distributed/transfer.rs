//! Moves amplitudes between ranks, a piece at a time, through two small buffers.

use std::time::Instant;

use super::rank::RankCall;
use super::substate::SubState;
use crate::backend::{Slice, Traffic};
use crate::runtime::devices::log::{Log, Unit};
use crate::runtime::ranks::{MESSAGE_BYTES, Ranks};
use crate::support::bits::{bits, low_bits, move_bits};
use crate::support::error::{Error, Result};
use crate::support::linalg::C64;

const PIECES_BETWEEN_ROUNDS: u64 = 64;

/// Each piece costs a GPU two round trips.
const MESSAGES_IN_A_GPU_PIECE: usize = 8;

/// A rank whose device fails goes on sending and receiving, so that no peer waits for it, and tells them afterwards.
pub(super) struct SliceTransfer<'a> {
    ranks: &'a Ranks,
    amplitude_bytes: usize,
    /// The qubits of a piece.
    pub piece_bits: usize,
    pub outgoing: Vec<u64>,
    pub incoming: Vec<u64>,
    pub sent_bytes: u64,
    /// Between the host and a GPU.
    traffic: Traffic,
    failure: Option<Error>,
}

impl<'a> RankCall<'a> {
    /// For slices of this many qubits, in pieces of at most so many messages.
    pub(super) fn transfer(&self, qubits: usize, messages: usize) -> SliceTransfer<'a> {
        let amplitude_bytes = self.engine.precision().amplitude_bytes();
        let piece_bits = qubits.min((messages * MESSAGE_BYTES / amplitude_bytes).ilog2() as usize);
        let [outgoing, incoming] =
            [(); 2].map(|()| vec![0; (amplitude_bytes / size_of::<u64>()) << piece_bits]);
        SliceTransfer {
            ranks: self.ranks,
            amplitude_bytes,
            piece_bits,
            outgoing,
            incoming,
            sent_bytes: 0,
            traffic: Traffic::default(),
            failure: None,
        }
    }

    /// Unlike devices have unlike layouts, so rank 0 says in which order of some qubits the amplitudes travel.
    pub(super) fn agree_on_transfer(&self, order: Vec<u8>) -> Result<(Vec<u8>, SliceTransfer<'a>)> {
        let messages = if matches!(self.device.unit, Unit::Cpu) { 1 } else { MESSAGES_IN_A_GPU_PIECE };
        let (order, messages) = self.ranks.first((order, messages))?;
        let transfer = self.transfer(order.len(), messages);
        Ok((order, transfer))
    }

    /// For a loop over pieces that all ranks go through, which stops now and then to learn whether one has failed.
    pub(super) fn pause_before(&mut self, piece: u64, transfer: &mut SliceTransfer<'_>) -> Result<()> {
        if piece % PIECES_BETWEEN_ROUNDS < PIECES_BETWEEN_ROUNDS - 1 {
            return Ok(());
        }
        transfer.settle(self.log)?;
        self.call.monitor.progress(self.done())?;
        self.ranks.agree()
    }

    /// Swaps the positions of some pairs of wires, of which one is local and one global. That is an all-to-all among
    /// the ranks that differ in those bits, and each piece that arrives takes the place of the one that left.
    pub(super) fn exchange(&mut self, state: &mut SubState, pairs: &[(u8, u8)]) -> Result<()> {
        if pairs.is_empty() {
            return Ok(());
        }
        let (placement, rank) = (state.placement.clone(), self.ranks.rank());
        let at = |wire: u8| placement.positions[usize::from(wire)];
        let (places, rank_bits): (Vec<u8>, Vec<u8>) =
            pairs.iter().map(|&(a, b)| (at(a).min(at(b)), at(a).max(at(b)) - placement.local as u8)).unzip();
        let moving = pairs.iter().fold(placement.globals(), |wires, (a, b)| wires | 1 << a | 1 << b);
        let mut staying = Vec::from_iter(bits(low_bits(placement.positions.len()) & !moving));
        staying.sort_by_key(|wire| at(*wire));
        let (staying, mut transfer) = self.agree_on_transfer(staying)?;
        let (positions, start) = (placement.of(staying).positions, Instant::now());
        let pieces = 1 << (positions.len() - transfer.piece_bits);
        for count in 0..pieces * low_bits(pairs.len()) {
            self.pause_before(count, &mut transfer)?;
            let peer = rank ^ move_bits(1 + count / pieces, &rank_bits) as usize;
            let theirs =
                places.iter().zip(&rank_bits).map(|(place, bit)| (peer as u64 >> bit & 1) << place).sum();
            let slice = transfer.piece(Slice { start: theirs, positions: &positions }, count % pieces);
            if state.states.is_some() {
                transfer.read(state, slice, C64::ONE);
                transfer.swap(peer, Some(slice), Some(slice))?;
                transfer.write(state, slice, false);
            }
        }
        transfer.settle(self.log)?;
        state.placement.swap(pairs);
        self.note_exchange(start, transfer.sent_bytes);
        Ok(())
    }
}

impl SliceTransfer<'_> {
    pub fn piece<'s>(&self, slice: Slice<'s>, number: u64) -> Slice<'s> {
        let (positions, others) = slice.positions.split_at(self.piece_bits);
        Slice { start: slice.start | move_bits(number, others), positions }
    }

    /// The words of a slice.
    pub fn words(&self, slice: Slice<'_>) -> usize {
        (self.amplitude_bytes / size_of::<u64>()) << slice.positions.len()
    }

    /// Puts multiples of a slice's true amplitudes in the outgoing buffer.
    pub fn read(&mut self, state: &SubState, slice: Slice<'_>, factor: C64) {
        let (words, states) = (self.words(slice), state.states.as_ref().filter(|_| self.failure.is_none()));
        let read = states
            .map(|states| states.storage.read(slice, factor * state.factor, &mut self.outgoing[..words]));
        read.into_iter().for_each(|outcome| self.note(outcome));
    }

    /// Stores the true amplitudes of the incoming buffer.
    pub fn write(&mut self, state: &mut SubState, slice: Slice<'_>, adds: bool) {
        let (words, states) = (self.words(slice), state.states.as_mut().filter(|_| self.failure.is_none()));
        let written = states
            .map(|states| states.storage.write(slice, state.factor.inv(), adds, &self.incoming[..words]));
        written.into_iter().for_each(|outcome| self.note(outcome));
    }

    /// Sends as much as one slice has, and receives as much as another.
    pub fn swap(&mut self, peer: usize, sent: Option<Slice<'_>>, received: Option<Slice<'_>>) -> Result<()> {
        let [sent, received] = [sent, received].map(|slice| slice.map_or(0, |slice| self.words(slice)));
        self.sent_bytes += (sent * size_of::<u64>()) as u64;
        let incoming = bytemuck::cast_slice_mut(&mut self.incoming[..received]);
        self.ranks.swap(peer, bytemuck::cast_slice(&self.outgoing[..sent]), incoming)
    }

    fn note(&mut self, outcome: Result<Traffic>) {
        match outcome {
            Ok(traffic) => self.traffic += traffic,
            Err(error) => self.failure = Some(error),
        }
    }

    /// Does some work, unless something has failed.
    pub fn attempt(&mut self, work: impl FnOnce() -> Result<()>) {
        self.failure = self.failure.take().or_else(|| work().err());
    }

    /// Hands over its traffic and its failure. Call it only where the peers' next step is a collective.
    pub fn settle(&mut self, log: &mut Log) -> Result<()> {
        log.traffic += std::mem::take(&mut self.traffic);
        self.failure.take().map_or(Ok(()), Err)
    }
}
