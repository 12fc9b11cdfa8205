//! The bytes that go to the device with one submission.
//!
//! `Queue::write_buffer` would allocate for each write, which asks the driver for its budget every time,
//! and loses the device if the host-visible heap is full.

use std::ops::Range;

use super::workspace::Workspace;
use crate::backend::wgsl::{ALIGNMENT, Buffer};

/// The size of each [`Buffer::Outbox`].
pub(super) const BYTES: u64 = 2 << 20;

#[derive(Default)]
pub(super) struct Outbox {
    bytes: Vec<u8>,
    /// A buffer, the offset in it, and which of the bytes go there.
    writes: Vec<(Buffer, u64, Range<u64>)>,
}

impl Outbox {
    pub fn len(&self) -> u64 {
        self.bytes.len() as u64
    }

    /// A write that follows the one before, but for the padding up to its alignment, shares its copy.
    pub fn push(&mut self, buffer: Buffer, offset: u64, bytes: &[u8]) {
        let follows = |(last, start, range): &(Buffer, u64, Range<u64>)| {
            let end = start + range.end - range.start;
            *last == buffer && (offset == end || offset == end.next_multiple_of(ALIGNMENT))
        };
        let joined = self.writes.pop_if(|last| follows(last));
        let (start, first) = joined.map_or((offset, self.len()), |last| (last.1, last.2.start));
        self.bytes.resize((first + offset - start) as usize, 0);
        self.bytes.extend_from_slice(bytes);
        self.writes.push((buffer, start, first..self.len()));
    }

    /// How many copies it takes.
    pub fn copies(&self) -> usize {
        self.writes.len()
    }

    /// Fills `mapped`, and encodes the copies from it, if there are any. Call it under `OpenDevice::guarded`.
    pub fn send(
        self,
        mapped: &wgpu::Buffer,
        workspace: &Workspace,
        encoder: &mut wgpu::CommandEncoder,
    ) -> Option<()> {
        if self.writes.is_empty() {
            return Some(());
        }
        mapped.get_mapped_range_mut(..self.len()).ok()?.copy_from_slice(&self.bytes);
        mapped.unmap();
        for (buffer, offset, bytes) in self.writes {
            let length = bytes.end - bytes.start;
            encoder.copy_buffer_to_buffer(mapped, bytes.start, workspace.get(buffer), offset, length);
        }
        Some(())
    }
}
