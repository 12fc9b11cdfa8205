//! Operations that all ranks take part in. They run along a binomial tree, so any number of ranks will do, and sums
//! are always added in the same order.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Ranks;
use crate::support::error::{Error, Result};
use crate::support::linalg::add;
use crate::support::memory;

/// The longest message. It stays in a processor's cache, and far below the 2³¹ - 1 elements that MPI can count. Tests
/// cut small states into pieces too.
pub(crate) const MESSAGE_BYTES: usize = if cfg!(test) { 512 } else { 1 << 20 };
/// A value's first message has its length and as much of it as fits, which is usually all.
const HEAD_BYTES: usize = 256;
const LENGTH_BYTES: usize = size_of::<u64>();

impl Ranks {
    /// All ranks' values, merged from the first to the last.
    #[track_caller]
    pub(crate) fn reduce<T: Serialize + DeserializeOwned>(
        &self,
        own: T,
        merge: impl Fn(T, T) -> T,
    ) -> Result<T> {
        self.agree()?;
        self.fold(own, merge)
    }

    /// Each rank's value.
    #[track_caller]
    pub(crate) fn gather<T: Serialize + DeserializeOwned>(&self, own: T) -> Result<Vec<T>> {
        self.reduce(vec![own], |mut all, more| {
            all.extend(more);
            all
        })
    }

    /// The value of rank 0.
    #[track_caller]
    pub(crate) fn first<T: Serialize + DeserializeOwned>(&self, own: T) -> Result<T> {
        self.agree()?;
        self.pass_value_down(own)
    }

    /// Gives every rank the bytes of rank 0, which are as many as its own.
    #[track_caller]
    pub(crate) fn broadcast(&self, bytes: &mut [u8]) -> Result<()> {
        self.agree()?;
        self.pass_down(bytes)
    }

    /// The sums of all ranks' numbers. Unlike [`Self::reduce`], it needs no second copy of them.
    #[track_caller]
    pub(crate) fn sum(&self, mut numbers: Vec<f64>) -> Result<Vec<f64>> {
        self.agree()?;
        let mut more = vec![0.0; numbers.len().min(MESSAGE_BYTES / size_of::<f64>())];
        for piece in numbers.chunks_mut(more.len().max(1)) {
            for child in self.children() {
                self.swap(child, &[], bytemuck::cast_slice_mut(&mut more[..piece.len()]))?;
                add(piece, &more);
            }
            self.parent().map_or(Ok(()), |parent| self.swap(parent, bytemuck::cast_slice(piece), &mut []))?;
        }
        self.pass_down(bytemuck::cast_slice_mut(&mut numbers)).map(|()| numbers)
    }

    /// Gives every rank all of these bytes. Each has filled its own, which begin at its `start` and end at the next.
    #[track_caller]
    pub(crate) fn complete(&self, bytes: &mut [u8], start: impl Fn(usize) -> usize) -> Result<()> {
        self.agree()?;
        let subtree =
            |rank: usize| start(rank)..start((rank + (1 << rank.trailing_zeros())).min(self.size()));
        self.children().try_for_each(|child| self.swap(child, &[], &mut bytes[subtree(child)]))?;
        self.parent().map_or(Ok(()), |parent| self.swap(parent, &bytes[subtree(self.rank())], &mut []))?;
        self.pass_down(bytes)
    }

    fn pass_down(&self, bytes: &mut [u8]) -> Result<()> {
        for piece in bytes.chunks_mut(MESSAGE_BYTES) {
            self.parent().map_or(Ok(()), |parent| self.swap(parent, &[], piece))?;
            self.children().rev().try_for_each(|child| self.swap(child, piece, &mut []))?;
        }
        Ok(())
    }

    /// Sends and receives any number of bytes. The ranks must have agreed that they have come this far.
    pub(crate) fn swap(&self, peer: usize, mut outgoing: &[u8], mut incoming: &mut [u8]) -> Result<()> {
        while !(outgoing.is_empty() && incoming.is_empty()) {
            let sent = outgoing.split_off(..outgoing.len().min(MESSAGE_BYTES)).unwrap_or_default();
            let received = incoming.split_off_mut(..incoming.len().min(MESSAGE_BYTES)).unwrap_or_default();
            self.0
                .communicator
                .exchange(peer, sent, received)
                .map_err(|error| self.0.protocol.break_off(error))?;
        }
        Ok(())
    }

    pub(super) fn fold<T: Serialize + DeserializeOwned>(
        &self,
        mut own: T,
        merge: impl Fn(T, T) -> T,
    ) -> Result<T> {
        for child in self.children() {
            own = merge(own, self.decode(&self.receive(child)?)?);
        }
        if let Some(parent) = self.parent() {
            self.send(parent, &self.encode(&own)?)?;
        }
        self.pass_value_down(own)
    }

    fn pass_value_down<T: Serialize + DeserializeOwned>(&self, own: T) -> Result<T> {
        let message = self.parent().map_or_else(|| self.encode(&own), |parent| self.receive(parent))?;
        self.children().rev().try_for_each(|child| self.send(child, &message))?;
        if self.rank() == 0 { Ok(own) } else { self.decode(&message) }
    }

    fn parent(&self) -> Option<usize> {
        self.rank().checked_sub(1).map(|before| self.rank() & before)
    }

    /// Rising. Each stands for the ranks from it up to the next.
    fn children(&self) -> impl DoubleEndedIterator<Item = usize> {
        let bits = 0..self.rank().trailing_zeros().min(self.size().ilog2() + 1);
        bits.map(|bit| self.rank() + (1 << bit)).filter(|child| *child < self.size())
    }

    fn send(&self, peer: usize, message: &[u8]) -> Result<()> {
        let (start, rest) = message.split_at(message.len().min(HEAD_BYTES - LENGTH_BYTES));
        let mut head = [&(message.len() as u64).to_le_bytes(), start].concat();
        head.resize(HEAD_BYTES, 0);
        self.swap(peer, &head, &mut [])?;
        self.swap(peer, rest, &mut [])
    }

    fn receive(&self, peer: usize) -> Result<Vec<u8>> {
        let mut head = [0; HEAD_BYTES];
        self.swap(peer, &[], &mut head)?;
        let length = u64::from_le_bytes(head.as_chunks().0[0]) as usize;
        let mut message =
            memory::zeros(length, "the results of all ranks").map_err(|it| self.0.protocol.break_off(it))?;
        let (start, rest) = message.split_at_mut(length.min(HEAD_BYTES - LENGTH_BYTES));
        start.copy_from_slice(&head[LENGTH_BYTES..][..start.len()]);
        self.swap(peer, &[], rest)?;
        Ok(message)
    }

    fn encode(&self, value: &impl Serialize) -> Result<Vec<u8>> {
        postcard::to_allocvec(value).map_err(|error| self.garbled(error))
    }

    fn decode<T: DeserializeOwned>(&self, message: &[u8]) -> Result<T> {
        postcard::from_bytes(message).map_err(|error| self.garbled(error))
    }

    fn garbled(&self, error: postcard::Error) -> Error {
        self.0.protocol.break_off(Error::Internal(format!("a message between ranks is garbled: {error}")))
    }
}
