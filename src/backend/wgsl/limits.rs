//! What a GPU can hold, and the tiles that follow from it.

use crate::ir::job::Precision;
use crate::ir::plan::Target;
use crate::support::error::{Error, Result};

/// The positions that the fixed kernels hold in registers. Smaller states are padded to this.
pub(super) const FIXED_STAGE: usize = 3;
/// Global memory is touched in runs of this many bytes, which is also one row of workgroup banks.
const RUN_BYTES: u64 = 128;
/// Using more would leave room for only one workgroup on a compute unit.
const MOST_WORKGROUP_BYTES: u32 = 32 << 10;
/// Small states share a workgroup until it has this many threads.
const FULL_WORKGROUP: u32 = 64;
const MOST_BUFFERS: usize = 4096;
/// The bits of an index that a thread does not hold in registers must fit a `u32`.
pub(crate) const MOST_QUBITS: usize = u32::BITS as usize + FIXED_STAGE;

/// The limits of a device that shape its kernels.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Limits {
    pub workgroup_bytes: u32,
    /// Threads in a workgroup.
    pub invocations: u32,
    /// The largest storage buffer that a kernel can address.
    pub binding_bytes: u64,
    pub storage_buffers: u32,
    /// About how many multiply-adds a slow device of this kind does in a tenth of a second.
    pub submission_work: u64,
    /// Whether it has subgroup operations, and tells each thread which subgroup it is in.
    pub subgroups: bool,
}

impl Limits {
    /// What every WebGPU device offers.
    pub const WEBGPU: Self = Self {
        workgroup_bytes: 16 << 10,
        invocations: 256,
        binding_bytes: 128 << 20,
        storage_buffers: 8,
        submission_work: 1 << 33,
        subgroups: false,
    };

    fn buffer_bytes(&self, settings: &Settings) -> u64 {
        settings.max_buffer.map_or(self.binding_bytes, |max| max.min(self.binding_bytes))
    }

    /// The positions within one buffer. Two more bits of a 32-bit address select the binding.
    pub fn buffer_qubits(&self, settings: &Settings) -> usize {
        ((self.buffer_bytes(settings) / settings.precision.amplitude_bytes() as u64).max(1).ilog2() as usize)
            .min(30)
    }
}

/// Which kernels carry out the passes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Tier {
    /// One fixed kernel that reads its operations from a table.
    Table,
    /// A straight-line kernel for each pass.
    Generated,
}

/// The choices of the user, and of the self-test.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Settings {
    pub precision: Precision,
    pub tier: Tier,
    /// Lowers the size at which a state is split over buffers.
    pub max_buffer: Option<u64>,
    pub optimize: bool,
    /// Whether sums may use subgroup operations. Plans do not depend on it.
    pub subgroups: bool,
}

/// The sizes that all the kernels of one job share. Those without a unit count qubits.
#[derive(Debug, Clone, Copy)]
pub(super) struct Geometry {
    pub target: Target,
    pub precision: Precision,
    /// Whether the passes get generated kernels.
    pub generated: bool,
    /// The job's qubits, padded to fill a stage.
    pub width: usize,
    /// The tile of a readout sweep.
    pub readout_tile: usize,
    /// The amplitudes that workgroup memory holds, as a power of two.
    shared: usize,
    /// The base-2 logarithm of the threads that small states fill a workgroup to.
    pub full_workgroup: usize,
    pub submission_work: u64,
    pub subgroups: bool,
}

impl Geometry {
    pub fn new(qubits: usize, gradients: bool, limits: &Limits, settings: &Settings) -> Result<Self> {
        if limits.storage_buffers < Limits::WEBGPU.storage_buffers {
            let found = limits.storage_buffers;
            return Err(Error::Device(format!(
                "the kernels bind 8 storage buffers, and this GPU only {found}"
            )));
        }
        let amplitude = settings.precision.amplitude_bytes() as u64;
        let fitting = |bytes: u64| (bytes / amplitude).max(1).ilog2() as usize;
        let generated = settings.tier == Tier::Generated && settings.optimize;

        let (buffer_bytes, buffer) = (limits.buffer_bytes(settings), limits.buffer_qubits(settings));
        let least_buffer = qubits.saturating_sub(MOST_BUFFERS.ilog2() as usize).max(FIXED_STAGE);
        if qubits > MOST_QUBITS {
            return Err(Error::Device(format!("a GPU state has at most {MOST_QUBITS} qubits, not {qubits}")));
        }
        if buffer < least_buffer {
            return Err(Error::Value(format!(
                "a state of {qubits} qubits needs GPU buffers of at least {} bytes, but the largest allowed is {buffer_bytes}",
                amplitude << least_buffer
            )));
        }

        let shared = fitting(limits.workgroup_bytes.min(MOST_WORKGROUP_BYTES).into());
        let threads = limits.invocations.max(1).ilog2() as usize;
        // Sixteen amplitudes to a thread leave no registers for a second state or for double precision.
        let roomy = generated && !gradients && settings.precision == Precision::F32;
        let stage = if roomy && qubits.min(buffer) > FIXED_STAGE { 4 } else { FIXED_STAGE };
        if shared <= stage {
            return Err(Error::Value(format!(
                "{} bytes of workgroup memory hold no tile",
                limits.workgroup_bytes
            )));
        }
        let tile = shared.min(threads + stage).min(buffer);
        let target = Target {
            tile,
            run: fitting(RUN_BYTES).min(tile - stage).max(1),
            lanes: 0,
            stage,
            buffer,
            crossing: if gradients { 1 } else { 2 },
            // Drivers take time in proportion to a generated kernel's length; some end long loops in silence.
            pass_length: match (generated, gradients) {
                (true, true) => 96,
                (true, false) => 256,
                (false, _) => 384,
            },
            grow_slowly: false,
            // A driver takes longer over a generated kernel than any search does, and a table-driven pass is soon over.
            patience: if generated { 6 } else { -4 },
            spare_run: true,
            optimize: settings.optimize,
        };
        Ok(Self {
            target,
            precision: settings.precision,
            generated,
            width: qubits.max(FIXED_STAGE),
            readout_tile: shared.min(threads + FIXED_STAGE).min(buffer),
            shared,
            full_workgroup: (FULL_WORKGROUP.ilog2() as usize).min(threads).min(shared - 1 - stage),
            submission_work: limits.submission_work,
            subgroups: limits.subgroups && settings.subgroups,
        })
    }

    /// The positions within one buffer of one state.
    pub fn shard_bits(&self) -> usize {
        self.width.min(self.target.buffer)
    }

    /// How many of these states a workgroup of `2^thread_bits` threads exchanges at a time. A whole tile fills
    /// workgroup memory, so the two states of a backward pass then take turns.
    pub fn states_at_once(&self, states: usize, thread_bits: usize) -> usize {
        states.min(1 << (self.shared - self.target.stage - thread_bits))
    }

    pub fn real_bytes(&self) -> u64 {
        self.precision.amplitude_bytes() as u64 / 2
    }

    /// The low bits of an index into workgroup memory that choose its bank.
    pub fn bank_bits(&self) -> usize {
        (RUN_BYTES / (2 * self.real_bytes())).ilog2() as usize
    }
}
