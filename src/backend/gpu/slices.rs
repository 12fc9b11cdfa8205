//! Copies parts of a held state to and from the host, through a small buffer in which they lie side by side.

use super::adapter::refuse_if_forked;
use super::pool::GpuStorage;
use super::stream::CommandStream;
use crate::backend::wgsl::{Buffer, Prologue};
use crate::backend::{Slice, Storage, Traffic};
use crate::support::error::Result;
use crate::support::linalg::C64;

impl GpuStorage {
    /// A stream that is ready for the prologue's launches, and for reading `bytes` of [`Buffer::Slice`].
    fn stream(&self, prologue: &Prologue, bytes: usize) -> Result<CommandStream<'static>> {
        refuse_if_forked()?;
        let shards = &self.chunks[0].shards;
        let mut stream = CommandStream::begin(shards[0].device(), self.job, &())?;
        stream.prepare(prologue.launches.iter())?;
        let mut sizes =
            Vec::from_iter(prologue.contents.iter().map(|(buffer, bytes)| (*buffer, bytes.len() as u64)));
        stream.pack(&sizes);
        sizes.push((Buffer::Slice, bytes as u64));
        stream.reserve(&sizes, bytes as u64)?;
        stream.bind((0..).map(Buffer::Psi).zip(shards));
        prologue.contents.iter().try_for_each(|(buffer, bytes)| stream.write(*buffer, 0, bytes))?;
        Ok(stream)
    }
}

impl Storage for GpuStorage {
    fn read(&self, slice: Slice<'_>, factor: C64, words: &mut [u64]) -> Result<Traffic> {
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(words);
        let prologue = Prologue::slice(&self.kernel_set, slice, factor, None);
        let mut stream = self.stream(&prologue, bytes.len())?;
        stream.launch(prologue.launches)?;
        stream.stream(&[(Buffer::Slice, bytes.len() as u64)], |_, offset, piece| {
            bytes[offset as usize..][..piece.len()].copy_from_slice(piece);
        })?;
        Ok(stream.traffic)
    }

    fn write(&mut self, slice: Slice<'_>, factor: C64, adds: bool, words: &[u64]) -> Result<Traffic> {
        let prologue = Prologue::slice(&self.kernel_set, slice, factor, Some(adds));
        let mut stream = self.stream(&prologue, size_of_val(words))?;
        stream.write(Buffer::Slice, 0, bytemuck::cast_slice(words))?;
        stream.launch(prologue.launches)?;
        stream.read(&[]).map(|_| stream.traffic)
    }
}
