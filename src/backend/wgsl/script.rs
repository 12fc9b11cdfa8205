//! The buffers and launches that run a kernel set on a chunk of samples.

use std::ops::Range;

use super::blocks::BlockLayout;
use super::fusion::FusedSums;
use super::kernel::SHARED_VALUE_BYTES;
use super::kernel_set::{KernelSet, Routine};
use super::launch::{Buffer, Cost, Launch};
use super::tiled::Tiled;
use super::values::ValueRange;
use crate::backend::{Reads, Step};
use crate::ir::job::Precision;
use crate::ir::plan::SweepStep;
use crate::support::bits::low_bits;

/// The most draws, or probabilities of likely blocks, that are looked up at a time.
pub(crate) const MOST_LOOKUPS: usize = 1 << 20;
/// The norms of kept gradients are summed in blocks of this many qubits.
const GRADIENT_BLOCK_BITS: usize = 12;

/// Some samples of a call, which the device holds at once.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Chunk<'a> {
    pub kernel_set: &'a KernelSet,
    pub samples: u64,
    pub reads: Reads<'a>,
    pub origin: Origin,
    /// Whether the gradients by the initial amplitudes go to [`Buffer::Gradient`], and not to the host.
    pub keeps_gradients: bool,
}

/// How a chunk's states come into [`Buffer::Psi`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    /// From the host's initial amplitudes, which all samples may share.
    Host { shared: bool },
    /// A prologue selects them. Final ones need no passes.
    Selected { is_final: bool },
    /// They are there already.
    InPlace { is_final: bool },
    /// They are there and final, and lambda is there too. Both stay, and the observable adds to lambda.
    Undone,
}

impl KernelSet {
    pub fn precision(&self) -> Precision {
        self.geometry.precision
    }

    pub fn real_bytes(&self) -> u64 {
        self.geometry.real_bytes()
    }

    /// The amplitudes that a sample has on the device, as a power of two.
    pub fn state_bits(&self) -> usize {
        self.geometry.width
    }

    pub fn shard_bits(&self) -> usize {
        self.geometry.shard_bits()
    }

    pub fn shards(&self) -> Range<u32> {
        0..1 << (self.state_bits() - self.shard_bits())
    }

    /// As many samples as one buffer holds.
    pub fn most_samples(&self) -> u64 {
        1 << self.geometry.target.buffer.saturating_sub(self.state_bits())
    }

    /// The size of a shard of the initial amplitudes, as a power of two, and the shards.
    pub fn initial_shards(&self) -> (usize, Range<u32>) {
        let bits = self.plan.initial.min(self.shard_bits());
        (bits, 0..1 << (self.plan.initial - bits))
    }
}

impl<'a> Chunk<'a> {
    /// One sample that starts from the host.
    pub fn single(kernel_set: &'a KernelSet, reads: Reads<'a>) -> Self {
        Self { kernel_set, samples: 1, reads, origin: Origin::Host { shared: true }, keeps_gradients: false }
    }

    pub fn differentiates(&self) -> bool {
        self.reads.differentiates() && self.kernel_set.plan.first_backward_pass.is_some()
    }

    pub fn sums_terms(&self) -> bool {
        // Every call finds the norm. A search and the host's copy of a state give it without these sums, but
        // rounded in another way, and gradients must not depend on which call made their states.
        let may_differentiate = self.kernel_set.plan.first_backward_pass.is_some();
        let reads = &self.reads;
        reads.readout || reads.differentiates() || may_differentiate || !(self.searches() || reads.state)
    }

    /// The sweeps of the terms that it needs. Final states come with their norms. Others take all the terms that
    /// are summed with theirs, so that it is rounded in the same way in any call.
    fn expect(&self) -> &[Tiled] {
        let all = &self.kernel_set.expect;
        if self.reads.readout {
            all
        } else {
            &all[..usize::from(self.sums_terms() && !self.is_final()) * self.kernel_set.fused_groups().max(1)]
        }
    }

    /// The slots of a sample's sums before those of the gradients.
    pub(super) fn term_slots(&self) -> usize {
        self.expect().iter().map(Tiled::slots).sum::<u64>() as usize
    }

    /// The slots in a sample's sums.
    fn sums_stride(&self) -> usize {
        self.term_slots() + if self.differentiates() { self.kernel_set.gradients.len() } else { 0 }
    }

    /// The values of the passes that it runs. Its buffers hold no others.
    pub(super) fn values(&self) -> ValueRange {
        let KernelSet { values, forward_values, .. } = self.kernel_set;
        let used = |forward: usize, all: usize| {
            usize::from(self.is_final()) * forward..if self.differentiates() { all } else { forward }
        };
        ValueRange {
            shared: used(forward_values.shared.end, values.shared.len()),
            own: used(forward_values.own.end, values.own.len()),
        }
    }

    pub fn is_final(&self) -> bool {
        matches!(
            self.origin,
            Origin::Selected { is_final: true } | Origin::InPlace { is_final: true } | Origin::Undone
        )
    }

    /// Whether the call neither allocates its states nor can cut them into other chunks.
    pub fn is_in_place(&self) -> bool {
        matches!(self.origin, Origin::InPlace { .. } | Origin::Undone)
    }

    pub fn searches(&self) -> bool {
        self.reads.draws.is_some() || self.reads.top > 0
    }

    fn consecutive_blocks(&self) -> BlockLayout {
        let draws = self.reads.draws.map_or(0, |draws| draws.width);
        BlockLayout::consecutive(&self.kernel_set.geometry, draws, self.reads.top)
    }

    /// The blocks that the last pass sums for this call. They have no maxima, and if they are longer than the
    /// draws would like, looking through them must still cost less than a sweep.
    fn fused_blocks(&self) -> Option<BlockLayout> {
        let Some((_, FusedSums::Blocks(layout))) = self.kernel_set.fused else { return None };
        let draws = self.reads.draws.filter(|_| self.reads.top == 0 && !self.is_final())?.width as u64;
        let longer = (1u64 << layout.bits()).saturating_sub(1 << self.consecutive_blocks().bits());
        (draws.saturating_mul(longer / 2) < 1 << self.kernel_set.state_bits()).then_some(layout)
    }

    /// The blocks of a search.
    pub fn block_layout(&self) -> BlockLayout {
        self.fused_blocks().unwrap_or_else(|| self.consecutive_blocks())
    }

    pub fn block_bits(&self) -> usize {
        self.block_layout().bits()
    }

    /// The numbers that [`Buffer::Blocks`] has for each block.
    pub fn block_numbers(&self) -> u64 {
        if self.fused_blocks().is_some() { 1 } else { 2 }
    }

    pub fn returns_initial(&self) -> bool {
        self.gives_initial() && !self.keeps_gradients
    }

    fn gives_initial(&self) -> bool {
        self.differentiates() && self.kernel_set.plan.initial_gradient && self.origin != Origin::Undone
    }

    /// Each buffer that it uses, with the bytes that it uses of it.
    pub fn buffers(&self) -> Vec<(Buffer, u64)> {
        let (kernel_set, samples) = (self.kernel_set, self.samples);
        let (real, amplitude) = (kernel_set.real_bytes(), 2 * kernel_set.real_bytes());
        let (count, values) = (|length: usize| length as u64, self.values());
        let mut sizes = vec![
            (Buffer::Table, 16 * count(kernel_set.table.len())),
            (Buffer::SharedValues, amplitude * count(values.shared.len()) + SHARED_VALUE_BYTES),
            (Buffer::OwnValues, amplitude * (samples * count(values.own.len())).max(1)),
        ];
        let shard = (amplitude * samples) << kernel_set.shard_bits();
        sizes.extend(kernel_set.shards().map(|number| (Buffer::Psi(number), shard)));
        let (initial_bits, initial_shards) = kernel_set.initial_shards();
        let initial_rows = match self.origin {
            _ if self.returns_initial() => samples,
            Origin::Host { shared } => {
                if shared {
                    1
                } else {
                    samples
                }
            }
            Origin::Selected { .. } | Origin::InPlace { .. } | Origin::Undone => 0,
        };
        let initial = |number| (Buffer::Initial(number), (amplitude * initial_rows) << initial_bits);
        sizes.extend(initial_shards.clone().filter(|_| initial_rows > 0).map(initial));
        let gradient = |number| (Buffer::Gradient(number), (amplitude * samples) << initial_bits);
        if self.keeps_gradients {
            sizes.extend(initial_shards.map(gradient));
            let blocks = samples << (kernel_set.plan.initial - initial_bits.min(GRADIENT_BLOCK_BITS));
            sizes.push((Buffer::GradientBlocks, 2 * real * blocks));
        }

        // A pass that can sum binds this even when it does not.
        let mut partials = 1;
        if self.sums_terms() {
            let fused = kernel_set.fused.iter().map(|fused| &fused.0);
            let tiled = kernel_set.expect.iter().chain(fused).chain(&kernel_set.backward);
            let sizes_of_tiled = tiled.map(|tiled| tiled.partials(samples, &kernel_set.geometry));
            let marginals = kernel_set.marginals.iter().map(|marginal| marginal.partials(samples));
            partials = sizes_of_tiled.chain(marginals).fold(1, u64::max);
            sizes.push((Buffer::Sums, real * samples * count(self.sums_stride())));
        }
        sizes.push((Buffer::Partials, real * partials));
        if self.reads.readout {
            sizes.extend(self.marginal_pieces(Buffer::Marginal));
        }
        let entries = Some(amplitude * samples * kernel_set.entries.count).filter(|bytes| *bytes > 0);
        sizes.extend(entries.map(|bytes| (Buffer::Entries, bytes)));
        if self.differentiates() {
            for checkpoint in 0..kernel_set.sweep.checkpoints as u32 {
                sizes.extend(
                    kernel_set.shards().map(|number| (Buffer::Checkpoint(checkpoint, number), shard)),
                );
            }
            sizes.extend(kernel_set.shards().map(|number| (Buffer::Lambda(number), shard)));
        }
        if self.differentiates() && self.reads.cotangent.is_some() {
            sizes.push((Buffer::Weights, real * samples * count(1 + kernel_set.terms.len())));
            sizes.extend(self.marginal_pieces(Buffer::MarginalWeights));
            sizes.extend(entries.map(|bytes| (Buffer::EntryWeights, bytes)));
        }
        if self.searches() {
            let blocks = 1 << (kernel_set.state_bits() - self.block_bits());
            let draws = self.reads.draws.map_or(0, |draws| count(draws.width));
            let likely = count(self.reads.top).min(blocks) << self.block_bits();
            let lookups = (samples * draws.max(likely)).clamp(1, MOST_LOOKUPS as u64);
            sizes.push((Buffer::Blocks, real * self.block_numbers() * samples * blocks));
            sizes.extend([
                (Buffer::Starts, 4 * lookups),
                (Buffer::Rests, real * lookups),
                (Buffer::Found, real * lookups),
            ]);
        }
        sizes
    }

    /// The buffers that the host fills and the kernels only read, with the bytes and in the order of
    /// [`Self::upload`].
    pub fn inputs(&self) -> Vec<(Buffer, u64)> {
        let (values, amplitude) = (self.values(), 2 * self.kernel_set.real_bytes());
        let input = |(buffer, bytes)| match buffer {
            Buffer::SharedValues => Some((buffer, amplitude * values.shared.len() as u64)),
            Buffer::OwnValues => Some((buffer, amplitude * self.samples * values.own.len() as u64)),
            Buffer::Initial(_) if !self.returns_initial() => Some((buffer, bytes)),
            Buffer::Weights | Buffer::MarginalWeights(..) | Buffer::EntryWeights => Some((buffer, bytes)),
            _ => None,
        };
        self.buffers().into_iter().filter_map(input).collect()
    }

    fn marginal_pieces(&self, buffer: fn(u32, u32) -> Buffer) -> impl Iterator<Item = (Buffer, u64)> {
        self.kernel_set.marginals.iter().flat_map(move |marginal| {
            let bytes = self.kernel_set.real_bytes() * self.samples * marginal.outcomes();
            (0..marginal.pieces()).map(move |piece| (buffer(marginal.number, piece), bytes))
        })
    }

    /// The buffers that must hold zeros before [`Self::forward`].
    pub fn cleared(&self) -> Vec<(Buffer, u64)> {
        let plan = &self.kernel_set.plan;
        let clears_states = match self.origin {
            Origin::Host { .. } => plan.passes[0].live_before > plan.initial,
            Origin::Selected { .. } => true,
            Origin::InPlace { .. } | Origin::Undone => false,
        };
        let mut buffers = self.buffers();
        buffers.retain(|(buffer, _)| match buffer {
            Buffer::Psi(_) => clears_states,
            Buffer::Lambda(_) => self.reads.cotangent_states.is_some(),
            other => matches!(other, Buffer::Sums | Buffer::Marginal(..)),
        });
        buffers
    }

    /// Makes the final states and sums what was asked of them.
    pub fn forward(&self) -> Vec<Launch> {
        let (kernel_set, samples) = (self.kernel_set, self.samples);
        let KernelSet { geometry, tools, .. } = kernel_set;
        let mut launches =
            if matches!(self.origin, Origin::Host { .. }) { self.copy_initial(true) } else { Vec::new() };
        let fused_groups =
            if self.is_final() { 0 } else { kernel_set.fused_groups().min(self.expect().len()) };
        let fuses = fused_groups > 0 || self.fused_blocks().is_some();
        let fused = kernel_set.fused.as_ref().filter(|_| fuses);
        for step in kernel_set.sweep.forward.iter().filter(|_| !self.is_final()) {
            launches.extend(match fused {
                Some((last, _)) if *step == SweepStep::Apply(kernel_set.forward.len() - 1) => {
                    self.pass(last.clone())
                }
                _ => self.step(*step),
            });
        }
        launches.extend(kernel_set.entries.copy(false, samples, tools, geometry));
        launches.extend(
            self.expect()[fused_groups..].iter().flat_map(|measurement_group| self.tiled(measurement_group)),
        );
        if self.reads.readout {
            for marginal in &kernel_set.marginals {
                launches.extend(
                    kernel_set.shards().flat_map(|shard| marginal.sum(shard, samples, tools, geometry)),
                );
            }
        }
        if self.searches() && self.fused_blocks().is_none() {
            let sizes = (kernel_set.shard_bits(), self.block_bits());
            let blocks = |shard| self.blocks([Buffer::Psi(shard), Buffer::Blocks], shard, sizes);
            launches.extend(kernel_set.shards().flat_map(blocks));
        }
        launches
    }

    /// Undoes the passes, which uses up the final states. Cotangent states must be in lambda by then.
    pub fn backward(&self) -> Vec<Launch> {
        if !self.differentiates() {
            return Vec::new();
        }
        let mut launches = if self.reads.cotangent.is_some() { self.observe() } else { Vec::new() };
        launches.extend(self.kernel_set.sweep.backward.iter().flat_map(|step| self.step(*step)));
        if self.gives_initial() {
            launches.extend(self.copy_initial(false));
        }
        if self.keeps_gradients {
            let (bits, shards) = self.kernel_set.initial_shards();
            let sizes = (bits, bits.min(GRADIENT_BLOCK_BITS));
            let blocks = |shard| self.blocks([Buffer::Gradient(shard), Buffer::GradientBlocks], shard, sizes);
            launches.extend(shards.flat_map(blocks));
        }
        launches
    }

    /// Builds lambda from the weights of the readout.
    fn observe(&self) -> Vec<Launch> {
        let kernel_set = self.kernel_set;
        let KernelSet { geometry, tools, .. } = kernel_set;
        let adds = self.origin == Origin::Undone;
        let groups = kernel_set.observe.iter().filter(|_| !adds || !kernel_set.terms.is_empty());
        let observe = |group: &Tiled| self.tiled(&group.clone().with(|launch| launch.set("adds", adds)));
        let mut launches: Vec<Launch> = groups.flat_map(observe).collect();
        for marginal in &kernel_set.marginals {
            launches.extend(
                kernel_set.shards().flat_map(|shard| marginal.observe(shard, self.samples, tools, geometry)),
            );
        }
        launches.extend(kernel_set.entries.copy(true, self.samples, tools, geometry));
        launches
    }

    /// One launch of each kernel that a search may need after [`Self::forward`].
    pub fn lookups(&self) -> Vec<Launch> {
        let picks = self.reads.draws.map(|_| self.pick(&[0]));
        picks.into_iter().chain((self.reads.top > 0).then(|| self.gather(&[0]))).flatten().collect()
    }

    /// Finishes the draws in [`Buffer::Rests`]. `blocks` rise, and count through the whole chunk.
    pub fn pick(&self, blocks: &[u64]) -> Vec<Launch> {
        let kernel_set = self.kernel_set;
        let cost = Cost::traffic(1 << (self.block_bits() - 1));
        let launches = self.by_shard(blocks).flat_map(|(psi, items)| {
            Launch::new(
                &kernel_set.tools.pick,
                vec![psi, Buffer::Starts, Buffer::Rests, Buffer::Found],
                Step::Readout,
            )
            .set("block_mask", self.block_layout().inner)
            .for_items(items, cost, &kernel_set.geometry)
        });
        launches.collect()
    }

    /// Finds the probabilities in these blocks, which rise.
    pub fn gather(&self, blocks: &[u64]) -> Vec<Launch> {
        let (kernel_set, bits) = (self.kernel_set, self.block_bits());
        let launches = self.by_shard(blocks).flat_map(|(psi, items)| {
            Launch::new(&kernel_set.tools.gather, vec![psi, Buffer::Starts, Buffer::Found], Step::Readout)
                .set("block_bits", bits)
                .for_items(items.start << bits..items.end << bits, Cost::traffic(1), &kernel_set.geometry)
        });
        launches.collect()
    }

    /// The contents of [`Buffer::Starts`] for these blocks.
    pub fn starts(&self, blocks: &[u64]) -> Vec<u8> {
        let (layout, within) = (self.block_layout(), low_bits(self.kernel_set.geometry.target.buffer));
        blocks.iter().flat_map(|&block| ((layout.start(block) & within) as u32).to_le_bytes()).collect()
    }

    fn by_shard(&self, blocks: &[u64]) -> impl Iterator<Item = (Buffer, Range<u64>)> {
        let bits = self.kernel_set.geometry.target.buffer - self.block_bits();
        blocks.chunk_by(move |a, b| a >> bits == b >> bits).scan(0, move |end, run| {
            let start = std::mem::replace(end, *end + run.len() as u64);
            Some((Buffer::Psi((run[0] >> bits) as u32), start..*end))
        })
    }

    fn step(&self, step: SweepStep) -> Vec<Launch> {
        let KernelSet { geometry, forward, backward, .. } = self.kernel_set;
        let apply = |routine: &Routine| match routine {
            Routine::Tiled(tiled) => self.pass(tiled.clone()),
            Routine::Plain(launch, amplitudes) => {
                let items = 0..(self.samples << geometry.width) / amplitudes;
                self.at_values(launch.clone()).for_items(items, Cost::traffic(2 * amplitudes), geometry)
            }
        };
        match step {
            SweepStep::Apply(pass) => forward[pass].iter().flat_map(apply).collect(),
            _ if !self.differentiates() => Vec::new(),
            SweepStep::Undo(pass) => {
                self.pass(backward[forward.len() - 1 - pass].clone().after(self.term_slots() as u64))
            }
            SweepStep::Save { checkpoint, live } => self.copy_checkpoint(checkpoint, live, None),
            SweepStep::Restore { checkpoint, live, for_probes } => {
                self.copy_checkpoint(checkpoint, live, Some(for_probes))
            }
        }
    }

    /// Saves psi, or restores it if told whether to turn it.
    fn copy_checkpoint(&self, checkpoint: usize, live: usize, turns: Option<bool>) -> Vec<Launch> {
        let KernelSet { geometry, tools, .. } = self.kernel_set;
        let (bits, stride) = (live.min(geometry.shard_bits()), 1u64 << geometry.shard_bits());
        let launches = (0..1 << (live - bits)).flat_map(|shard| {
            let (psi, saved) = (Buffer::Psi(shard), Buffer::Checkpoint(checkpoint as u32, shard));
            let buffers = if turns.is_some() { vec![saved, psi] } else { vec![psi, saved] };
            Launch::new(&tools.copy, buffers, Step::Select)
                .set("row_bits", bits)
                .set("original_stride", stride)
                .set("copy_stride", stride)
                .set("turns", turns == Some(true))
                .for_items(0..self.samples << bits, Cost::traffic(2), geometry)
        });
        launches.collect()
    }

    fn tiled(&self, tiled: &Tiled) -> Vec<Launch> {
        let kernel_set = self.kernel_set;
        tiled.launches(self.samples, self.sums_stride() as u64, &kernel_set.tools, &kernel_set.geometry)
    }

    fn pass(&self, tiled: Tiled) -> Vec<Launch> {
        self.tiled(&tiled.with(|launch| self.at_values(launch)))
    }

    /// Has a launch count from the first of the chunk's values.
    fn at_values(&self, mut launch: Launch) -> Launch {
        let ValueRange { shared, own } = self.values();
        launch.shared_offset -= (shared.start * self.kernel_set.precision().amplitude_bytes()) as u32;
        let own_at = launch.get("own_at") as usize - own.start;
        launch.set("own_at", own_at).set("own_stride", own.len())
    }

    /// Copies the initial amplitudes to the start of psi, or the start of lambda to where their gradient goes.
    fn copy_initial(&self, inward: bool) -> Vec<Launch> {
        let kernel_set = self.kernel_set;
        let ((bits, shards), state) = (kernel_set.initial_shards(), 1u64 << kernel_set.shard_bits());
        let launches = shards.flat_map(|shard| {
            let (original, copy, step) = if inward {
                let stride = u64::from(self.origin == Origin::Host { shared: false }) << bits;
                ((Buffer::Initial(shard), stride), (Buffer::Psi(shard), state), Step::Upload)
            } else {
                let gradient = if self.keeps_gradients { Buffer::Gradient } else { Buffer::Initial };
                ((Buffer::Lambda(shard), state), (gradient(shard), 1 << bits), Step::ReadBack)
            };
            Launch::new(&kernel_set.tools.copy, vec![original.0, copy.0], step)
                .set("row_bits", bits)
                .set("original_stride", original.1)
                .set("copy_stride", copy.1)
                .for_items(0..self.samples << bits, Cost::traffic(2), &kernel_set.geometry)
        });
        launches.collect()
    }

    /// Sums the blocks of one shard into the second buffer.
    fn blocks(
        &self,
        buffers: [Buffer; 2],
        shard: u32,
        (shard_bits, block_bits): (usize, usize),
    ) -> Vec<Launch> {
        let kernel_set = self.kernel_set;
        // Sixteen neighbours read one run at a time.
        let (blocks, lane_bits) = (self.samples << (shard_bits - block_bits), block_bits.min(4));
        Launch::new(&kernel_set.tools.blocks, buffers.into(), Step::Readout)
            .set("block_bits", block_bits)
            .set("lane_bits", lane_bits)
            .set("blocks_at", u64::from(shard) * blocks)
            .for_items(
                0..blocks << lane_bits,
                Cost::traffic(1 << (block_bits - lane_bits)),
                &kernel_set.geometry,
            )
    }
}
