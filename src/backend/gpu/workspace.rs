//! The buffers of a device and their bind groups, which are kept from one run to the next.

use std::num::NonZeroU64;

use rustc_hash::FxHashMap;
use wgpu::BufferUsages as Usages;

use super::constants::Constants;
use super::device::OpenDevice;
use super::lock;
use super::pipelines::Pipeline;
use super::pool::Lease;
use crate::backend::wgsl::{Buffer, FIRST_STORAGE_BINDING, PARAMETER_BYTES, SHARED_VALUE_BYTES};
use crate::support::error::Result;

/// A state that is split over many buffers can bind them in very many ways.
const MOST_BIND_GROUPS: usize = 4096;

pub(super) const STORAGE: Usages = Usages::STORAGE.union(Usages::COPY_SRC).union(Usages::COPY_DST);

#[derive(Default)]
pub(super) struct Workspace {
    buffers: FxHashMap<Buffer, wgpu::Buffer>,
    /// The buffers of states, which it binds during one chunk and does not own.
    pub states: FxHashMap<Buffer, wgpu::Buffer>,
    /// The buffers that are part of another during one chunk, and where they start in it.
    pub parts: FxHashMap<Buffer, (Buffer, u64)>,
    /// What [`Buffer::Parameters`] and [`Buffer::Table`] hold once the stream's writes are submitted.
    pub constants: FxHashMap<Buffer, Constants>,
    /// By the signature of a pipeline's layout, then by each binding's buffer and offset.
    bind_groups: FxHashMap<u32, FxHashMap<Vec<(wgpu::Buffer, u64)>, wgpu::BindGroup>>,
    /// What [`Buffer::Stamps`] holds once every submission has ended.
    pub stamps: u32,
    /// The job that used it last.
    pub job: u64,
}

fn usage(buffer: Buffer) -> Usages {
    match buffer {
        Buffer::Parameters | Buffer::SharedValues => Usages::UNIFORM | Usages::COPY_DST,
        Buffer::Inputs => Usages::UNIFORM | Usages::STORAGE | Usages::COPY_DST,
        Buffer::Outbox(_) => Usages::MAP_WRITE | Usages::COPY_SRC,
        Buffer::Staging => Usages::MAP_READ | Usages::COPY_DST,
        Buffer::Timestamps => Usages::QUERY_RESOLVE | Usages::COPY_SRC,
        _ => STORAGE,
    }
}

impl Workspace {
    fn bytes(&self) -> u64 {
        self.buffers.values().map(wgpu::Buffer::size).sum()
    }

    pub fn get(&self, buffer: Buffer) -> &wgpu::Buffer {
        self.states.get(&buffer).unwrap_or_else(|| &self.buffers[&buffer])
    }

    /// The buffer that holds this one, and the offset in it.
    pub fn place(&self, buffer: Buffer) -> (Buffer, u64) {
        self.parts.get(&buffer).copied().unwrap_or((buffer, 0))
    }

    /// A buffer for states from the device's pool.
    pub fn lease(&mut self, device: &'static OpenDevice, bytes: u64, stays: bool) -> Result<Lease> {
        Lease::new(device, bytes, stays, || self.bind_groups.clear())
    }

    /// How many bytes it would have to allocate to have these buffers.
    pub fn missing(&self, sizes: &[(Buffer, u64)]) -> u64 {
        sizes.iter().filter(|size| !self.has(size)).map(|size| size.1).sum()
    }

    fn has(&self, (buffer, bytes): &(Buffer, u64)) -> bool {
        self.place(*buffer).0 != *buffer
            || self.buffers.get(buffer).is_some_and(|found| found.size() >= *bytes)
    }

    /// Makes sure of buffers of at least these sizes. Those that it replaces lose their contents.
    pub fn reserve(&mut self, device: &OpenDevice, sizes: &[(Buffer, u64)]) -> Result<()> {
        for size @ &(buffer, bytes) in sizes {
            if !self.has(size) {
                self.bind_groups.clear();
                self.constants.remove(&buffer);
                self.buffers.remove(&buffer).inspect(|old| old.destroy());
                self.buffers
                    .insert(buffer, device.allocate(bytes.max(1).next_multiple_of(16), usage(buffer))?);
                device.set_held_bytes(self.bytes());
            }
        }
        Ok(())
    }

    /// Gives all its memory back, and that of the pool.
    pub fn empty(&mut self, device: &OpenDevice) {
        let old = std::mem::replace(self, Self { job: self.job, ..Self::default() });
        // A device that fails here has freed them already.
        drop(device.guarded(|| {
            old.buffers.values().for_each(wgpu::Buffer::destroy);
            lock(&device.spare).drain(..).for_each(|spare| spare.destroy());
            drop(old);
            device.raw.poll(wgpu::PollType::Poll)
        }));
        device.set_held_bytes(0);
    }

    /// Call it under [`OpenDevice::guarded`].
    pub fn bind_group(
        &mut self,
        device: &OpenDevice,
        pipeline: &Pipeline,
        storage: &[Buffer],
    ) -> &wgpu::BindGroup {
        let uniforms: [_; FIRST_STORAGE_BINDING as usize] = [Buffer::Parameters, Buffer::SharedValues];
        let places = uniforms.iter().chain(storage).map(|buffer| self.place(*buffer));
        let places: Vec<_> = places.map(|(buffer, offset)| (self.get(buffer).clone(), offset)).collect();
        #[expect(clippy::mutable_key_type, reason = "a buffer is hashed by its identity")]
        let groups = self.bind_groups.entry(pipeline.signature).or_default();
        if !groups.contains_key(&places) {
            if groups.len() >= MOST_BIND_GROUPS {
                groups.clear();
            }
            let entry = |(binding, (buffer, offset)): (u32, _)| {
                let size = [PARAMETER_BYTES, SHARED_VALUE_BYTES].get(binding as usize).copied();
                let range = wgpu::BufferBinding { buffer, offset, size: size.and_then(NonZeroU64::new) };
                wgpu::BindGroupEntry { binding, resource: wgpu::BindingResource::Buffer(range) }
            };
            let entries: Vec<_> =
                (0..).zip(places.iter().map(|place| (&place.0, place.1))).map(entry).collect();
            let descriptor =
                wgpu::BindGroupDescriptor { label: None, layout: &pipeline.layout, entries: &entries };
            groups.insert(places.clone(), device.raw.create_bind_group(&descriptor));
        }
        &groups[&places]
    }
}
