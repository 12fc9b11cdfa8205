//! The buffers that hold states. A call leases them, and a handle of states keeps them after it.

use std::sync::Arc;

use super::device::{KEPT_BYTES, OpenDevice};
use super::lock;
use super::workspace::STORAGE;
use crate::backend::States;
use crate::backend::wgsl::KernelSet;
use crate::support::error::{Error, Result};

/// More spare buffers than this make way for a new one, however small they are.
const MOST_SPARE: usize = 256;

/// What is behind a handle of states.
pub(super) struct GpuStorage {
    /// The positions within one buffer of one state.
    pub shard_bits: usize,
    pub chunks: Vec<StoredChunk>,
    /// The squared norm of each row, so that a call that resumes them need not sum it again. Gradients have none.
    pub norms: Vec<f64>,
    /// Those of the job that made the states, which also copy slices of them.
    pub kernel_set: Arc<KernelSet>,
    pub job: u64,
}

/// Consecutive rows, with a buffer for each shard.
pub(super) struct StoredChunk {
    pub samples: u64,
    pub shards: Vec<Lease>,
}

impl GpuStorage {
    /// Refuses states whose device has been lost, and replaced by this one.
    pub fn of<'a>(states: &'a States, device: &OpenDevice) -> Result<&'a Self> {
        let storage: &Self = states.storage()?;
        let is_here = |chunk: &StoredChunk| std::ptr::eq(chunk.shards[0].device, device);
        if storage.chunks.iter().all(is_here) {
            return Ok(storage);
        }
        Err(Error::Device(format!("{} was lost, and the states on it", device.name)))
    }
}

/// A buffer that goes back to its device's pool when it is dropped.
pub(super) struct Lease {
    buffer: wgpu::Buffer,
    device: &'static OpenDevice,
}

impl Lease {
    /// A buffer of at least `bytes`, with any contents. One that `stays` after the call is not much larger.
    /// `freeing` is called before any buffer is destroyed.
    pub fn new(device: &'static OpenDevice, bytes: u64, stays: bool, freeing: impl FnOnce()) -> Result<Self> {
        let bytes = bytes.next_multiple_of(16);
        let mut spare = lock(&device.spare);
        let fitting = (0..spare.len()).filter(|at| fits(&spare[*at], bytes, stays));
        if let Some(at) = fitting.min_by_key(|at| spare[*at].size()) {
            return Ok(Self { buffer: spare.remove(at), device });
        }
        if spare.len() > MOST_SPARE || total(&spare) + bytes > KEPT_BYTES && !spare.is_empty() {
            freeing();
            spare.drain(..).for_each(|old| old.destroy());
        }
        drop(spare);
        Ok(Self { buffer: device.allocate(bytes, STORAGE)?, device })
    }

    pub fn device(&self) -> &'static OpenDevice {
        self.device
    }

    pub fn buffer(&self) -> &wgpu::Buffer {
        &self.buffer
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if super::is_forked() {
            // A forked process must not release its parent's buffer.
            std::mem::forget(self.buffer.clone());
        } else if !self.device.is_lost() {
            lock(&self.device.spare).push(self.buffer.clone());
        }
    }
}

fn fits(buffer: &wgpu::Buffer, bytes: u64, stays: bool) -> bool {
    buffer.size() >= bytes && !(stays && buffer.size() >= 2 * bytes)
}

pub(super) fn total(buffers: &[wgpu::Buffer]) -> u64 {
    buffers.iter().map(wgpu::Buffer::size).sum()
}

/// How many bytes `count` leases of this size would allocate.
pub(super) fn missing(device: &OpenDevice, count: usize, bytes: u64, stays: bool) -> u64 {
    let spare = lock(&device.spare).iter().filter(|buffer| fits(buffer, bytes, stays)).count();
    count.saturating_sub(spare) as u64 * bytes
}
