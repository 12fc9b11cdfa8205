//! Turns the cost of a call into its time on each device, and says what starting one takes.
//! `docs/devices.md` says which figures are measured and which assumed.

use serde::{Deserialize, Serialize};

use super::compiled::CompiledJob;
use crate::backend::gpu::GpuKind;
use crate::backend::wgsl::Tier;
use crate::backend::{Call, Start};
use crate::ir::job::Precision;
use crate::support::cost::{BACKWARD_RUNS, GATE_SECONDS};

/// Loading the drivers, opening an adapter and building the fixed kernels.
pub(super) const OPEN_SECONDS: f64 = 0.3;
/// A GPU's round trip takes at least this long, so no call this short can gain.
pub(super) const SHORTEST_CALL_SECONDS: f64 = 1e-4;
/// The work on the CPU that justifies calibrating an adapter, which happens once.
pub(super) const CALIBRATION_SECONDS: f64 = 1.0;
/// The time that a job runs elsewhere before `auto` doubts an adapter's cached calibration, or its lack of memory.
pub(super) const SECOND_CHANCE_SECONDS: f64 = 60.0;
/// How much faster generated kernels compute than the table-driven one.
const GENERATED_SPEED_UP: f64 = 4.0;
const TRANSFER_BYTES_PER_SECOND: f64 = 8e9;
/// Of a consumer card, until a calibration has measured it.
const GPU_F64_SLOWDOWN: f64 = 32.0;
const CPU_F64_SLOWDOWN: f64 = 2.0;
/// Without the optimiser each gate is a sweep over memory.
const CPU_UNOPTIMISED_SLOWDOWN: f64 = 10.0;
/// What a gate costs the CPU however small the state, in amplitudes.
const CPU_GATE_OVERHEAD: f64 = 1024.0;
/// The share of a thread's speed that each further one adds.
const THREAD_EFFICIENCY: f64 = 0.8;

/// An adapter's speed in one precision.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Rates {
    /// The shortest call.
    pub latency_seconds: f64,
    /// One gate on one amplitude, in the table-driven kernel.
    pub gate_seconds: f64,
    /// Read plus written.
    pub copy_bytes_per_second: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct CpuRates {
    /// One gate on one f32 amplitude, on one thread.
    pub gate_seconds: f64,
}

impl Rates {
    pub fn assumed(kind: GpuKind, precision: Precision) -> Self {
        let (gate_seconds, copy_bytes_per_second) = match kind {
            GpuKind::Discrete => (3e-12, 300e9),
            GpuKind::Integrated | GpuKind::Other => (3e-11, 50e9),
            GpuKind::Software => (3e-9, 5e9),
        };
        let slowdown = if precision == Precision::F64 { GPU_F64_SLOWDOWN } else { 1.0 };
        Self { latency_seconds: 3e-4, gate_seconds: slowdown * gate_seconds, copy_bytes_per_second }
    }

    /// The better of each figure, since noise only adds time.
    pub fn best(self, other: Self) -> Self {
        Self {
            latency_seconds: self.latency_seconds.min(other.latency_seconds),
            gate_seconds: self.gate_seconds.min(other.gate_seconds),
            copy_bytes_per_second: self.copy_bytes_per_second.max(other.copy_bytes_per_second),
        }
    }

    pub fn is_plausible(&self) -> bool {
        (1e-7..10.0).contains(&self.latency_seconds)
            && (1e-16..1e-4).contains(&self.gate_seconds)
            && (1e6..1e15).contains(&self.copy_bytes_per_second)
    }
}

impl CpuRates {
    pub const ASSUMED: Self = Self { gate_seconds: GATE_SECONDS };

    pub fn is_plausible(&self) -> bool {
        (1e-13..1e-6).contains(&self.gate_seconds)
    }
}

/// The size of one call.
#[derive(Debug, Clone, Copy)]
pub(super) struct Work {
    /// Of the whole batch.
    pub amplitudes: f64,
    /// Of a forward run, for each amplitude.
    pub cost: f64,
    /// How often each state is taken forwards, and backwards.
    pub forward: f64,
    pub backward: f64,
    /// The amplitudes that travel to or from the host.
    pub transferred: f64,
    pub precision: Precision,
}

impl Work {
    /// One forward run of some states, with nothing sent or fetched.
    pub fn forward(compiled: &CompiledJob, rows: f64, precision: Precision) -> Self {
        let amplitudes = rows * (compiled.job().qubits as f64).exp2();
        Self { amplitudes, cost: compiled.cost(), forward: 1.0, backward: 0.0, transferred: 0.0, precision }
    }

    pub fn of(compiled: &CompiledJob, start: &Start<'_>, call: &Call<'_>, precision: Precision) -> Self {
        let plain = Self::forward(compiled, call.batch as f64, precision);
        let uploaded = call.batch as f64 * (compiled.job().initial as f64).exp2();
        Self {
            forward: f64::from(!start.is_final()),
            backward: f64::from(call.reads.differentiates()),
            transferred: f64::from(matches!(start, Start::Upload(_))) * uploaded
                + f64::from(call.reads.state) * plain.amplitudes,
            ..plain
        }
    }

    /// The same call on a share of its batch.
    pub fn part(&self, share: f64) -> Self {
        Self { amplitudes: self.amplitudes * share, transferred: self.transferred * share, ..*self }
    }

    fn runs(&self) -> f64 {
        self.forward + BACKWARD_RUNS * self.backward
    }

    /// Its whole cost.
    pub fn volume(&self) -> f64 {
        self.runs() * self.amplitudes * self.cost
    }

    pub fn cpu_seconds(&self, rates: CpuRates, threads: usize, optimize: bool) -> f64 {
        let precision = if self.precision == Precision::F64 { CPU_F64_SLOWDOWN } else { 1.0 };
        let plain = if optimize { 1.0 } else { CPU_UNOPTIMISED_SLOWDOWN };
        let padded = Self { amplitudes: self.amplitudes + CPU_GATE_OVERHEAD, ..*self };
        padded.volume() * rates.gate_seconds * precision * plain
            / (1.0 + THREAD_EFFICIENCY * (threads - 1) as f64)
    }

    /// A GPU is bound by its arithmetic or by its memory, whichever is slower.
    pub fn gpu_seconds(&self, rates: Rates, tier: Tier, passes: usize) -> f64 {
        let speed_up = if tier == Tier::Generated { GENERATED_SPEED_UP } else { 1.0 };
        let bytes = self.precision.amplitude_bytes() as f64;
        let moved = (2.0 * passes as f64 * self.runs() + 1.0) * self.amplitudes * bytes;
        let arithmetic = self.volume() * rates.gate_seconds / speed_up;
        rates.latency_seconds
            + arithmetic.max(moved / rates.copy_bytes_per_second)
            + self.transferred * bytes / TRANSFER_BYTES_PER_SECOND
    }

    /// The driver's time to compile generated kernels.
    pub fn build_seconds(&self, kind: GpuKind, passes: usize) -> f64 {
        let kernels = passes * if self.backward > 0.0 { 2 } else { 1 };
        kernels as f64 * if kind == GpuKind::Software { 0.7 } else { 0.05 }
    }
}
