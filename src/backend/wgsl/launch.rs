//! One dispatch of a kernel, with the buffers it binds.

use std::ops::Range;
use std::sync::Arc;

use super::kernel::Kernel;
use super::limits::Geometry;
use crate::backend::Step;

/// Every device can dispatch 65535 workgroups along one axis. Longer ranges are cut into several launches.
pub(super) const MOST_WORKGROUPS: u64 = 1 << 15;
/// Reading and writing one amplitude takes about as long as this many multiply-adds.
pub(super) const MEMORY_WORK: u64 = 100;

/// A device buffer, by what it holds. Per-sample data comes sample after sample.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Buffer {
    /// A shard of the state.
    Psi(u32),
    /// A shard of the adjoint state.
    Lambda(u32),
    /// A shard of the initial amplitudes, and at the end of their gradient.
    Initial(u32),
    /// A shard of that gradient, if it stays on the device.
    Gradient(u32),
    /// What [`Buffer::Blocks`] is to the state.
    GradientBlocks,
    /// A checkpoint's number, and a shard of it.
    Checkpoint(u32, u32),
    /// The amplitudes that the readout's entries name, and what lambda starts with there.
    Entries,
    EntryWeights,
    /// A buffer of older states that the call selects rows from.
    Source(u32),
    /// Amplitudes of a held state on their way to or from the host.
    Slice,
    /// Where a selection reads and writes, and what it multiplies by.
    Addresses,
    Factors,
    /// The same for the selection of cotangent states.
    SeedAddresses,
    SeedFactors,
    /// A marginal's number, and a piece of its probabilities.
    Marginal(u32, u32),
    /// The cotangent of such a piece.
    MarginalWeights(u32, u32),
    /// The operations and addresses that the fixed kernels read.
    Table,
    SharedValues,
    OwnValues,
    /// Those that the call needs of the norm, the terms and the gradients of the angles, in this order.
    Sums,
    /// The cotangent of the terms, laid out like their sums.
    Weights,
    /// Sums over single tiles, before they are folded.
    Partials,
    /// The total probability of each block of amplitudes, with the largest unless the last pass sums them.
    Blocks,
    /// The addresses of blocks to look into.
    Starts,
    /// How far into its block each draw lies.
    Rests,
    /// What was found in those blocks.
    Found,
    /// The small buffers that the host fills for one chunk, side by side.
    Inputs,
    /// The parameters of recent launches.
    Parameters,
    /// The count of finished submissions.
    Stamps,
    /// What the host writes. Submissions take them in turn.
    Outbox(u32),
    /// What the host reads.
    Staging,
    Timestamps,
}

#[derive(Debug, Clone)]
pub(crate) struct Launch {
    pub kernel: Arc<Kernel>,
    /// One for each of the kernel's bindings.
    pub buffers: Vec<Buffer>,
    /// One for each of the kernel's parameters.
    pub parameters: Vec<u32>,
    /// Where in [`Buffer::SharedValues`] its binding starts, in bytes.
    pub shared_offset: u32,
    pub workgroups: u32,
    pub step: Step,
    /// The bytes of state that it reads and writes.
    pub bytes: u64,
    /// An estimate, in multiply-adds.
    pub work: u64,
}

/// What one item or tile of a launch costs.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Cost {
    /// Amplitudes read, plus amplitudes written.
    pub traffic: u64,
    pub arithmetic: u64,
}

impl Cost {
    pub fn traffic(traffic: u64) -> Self {
        Self { traffic, arithmetic: 0 }
    }

    fn work(self, geometry: &Geometry) -> u64 {
        // Most GPUs have one double-precision unit for sixteen or more single-precision ones.
        let slowdown = if geometry.real_bytes() == 8 { 16 } else { 1 };
        (self.traffic * MEMORY_WORK / 2 + self.arithmetic * slowdown).max(1)
    }

    /// How many items one launch may take, a power of two, so that it ends well within a watchdog's patience.
    pub fn slice(self, geometry: &Geometry, per_workgroup: u64) -> u64 {
        let workgroups = geometry.submission_work / (self.work(geometry) * per_workgroup);
        per_workgroup << workgroups.clamp(1, MOST_WORKGROUPS).ilog2()
    }
}

impl Launch {
    /// A launch over nothing yet, with every parameter 0.
    pub(super) fn new(kernel: &Arc<Kernel>, buffers: Vec<Buffer>, step: Step) -> Self {
        debug_assert_eq!(buffers.len(), kernel.bindings.len(), "the bindings of {}", kernel.name);
        let (kernel, parameters) = (kernel.clone(), vec![0; kernel.parameters.len()]);
        Self { kernel, buffers, parameters, shared_offset: 0, workgroups: 0, step, bytes: 0, work: 0 }
    }

    fn place(&self, name: &str) -> usize {
        self.kernel.parameters.iter().position(|known| *known == name).expect("a parameter of the kernel")
    }

    pub(super) fn get(&self, name: &str) -> u32 {
        self.parameters[self.place(name)]
    }

    pub(super) fn set(mut self, name: &str, value: impl TryInto<u32>) -> Self {
        let place = self.place(name);
        self.parameters[place] = value.try_into().ok().expect("parameters count within one buffer");
        self
    }

    /// The same launch over these items, `per_workgroup` at a time.
    pub(super) fn over(
        &self,
        items: Range<u64>,
        per_workgroup: u64,
        cost: Cost,
        geometry: &Geometry,
    ) -> Self {
        let count = items.end - items.start;
        let launch = Self {
            workgroups: count.div_ceil(per_workgroup) as u32,
            bytes: count * cost.traffic * 2 * geometry.real_bytes(),
            work: count * cost.work(geometry),
            ..self.clone()
        };
        launch.set("first", items.start).set("end", items.end)
    }

    /// The launches that give each of these items a thread.
    pub(super) fn for_items(&self, items: Range<u64>, cost: Cost, geometry: &Geometry) -> Vec<Self> {
        let threads = self.kernel.threads.into();
        slices(items, cost.slice(geometry, threads))
            .map(|items| self.over(items, threads, cost, geometry))
            .collect()
    }
}

pub(crate) fn slices(range: Range<u64>, length: u64) -> impl Iterator<Item = Range<u64>> {
    let end = range.end;
    range.step_by(length as usize).map(move |start| start..end.min(start + length))
}
