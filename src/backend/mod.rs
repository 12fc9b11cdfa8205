//! What the CPU and the GPU have in common: a compiled job that can be called.

pub(crate) mod cpu;
pub(crate) mod gpu;
pub(crate) mod wgsl;

use std::time::Instant;

use crate::ir::plan::Plan;
use crate::support::error::Result;
use crate::support::linalg::C64;

/// A job compiled for one device. Calls may come from several threads at once.
pub(crate) trait Executable: Send + Sync {
    /// The plan that a call with this batch runs.
    fn plan(&self, batch: usize) -> Result<std::sync::Arc<Plan>>;

    /// Runs the whole batch, in chunks if memory demands it. A state that cannot fit even alone is
    /// refused with `Error::Memory` before anything is allocated.
    fn run(&self, call: &Call<'_>) -> Result<Answer>;
}

/// Data for each sample, or one row that all samples share.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Rows<'a, T> {
    pub data: &'a [T],
    pub width: usize,
}

impl<'a, T> Rows<'a, T> {
    pub const NONE: Self = Self { data: &[], width: 0 };

    pub fn is_shared(&self) -> bool {
        self.data.len() == self.width
    }

    pub fn row(&self, sample: usize) -> &'a [T] {
        let start = if self.is_shared() { 0 } else { sample * self.width };
        &self.data[start..start + self.width]
    }
}

pub(crate) struct Call<'a> {
    /// At least 1.
    pub batch: usize,
    /// Each of the job's columns, finite: one number for all samples, or one for each.
    pub columns: &'a [&'a [f64]],
    /// `2^initial` normalised amplitudes to a row; [`Rows::NONE`] when the job has none.
    pub initial: Rows<'a, C64>,
    pub ask: Ask<'a>,
    pub monitor: &'a dyn Monitor,
}

impl Call<'_> {
    pub fn column(&self, index: u32, sample: usize) -> f64 {
        let column = self.columns[index as usize];
        column[if column.len() == 1 { 0 } else { sample }]
    }
}

/// What to take from the final states. Any combination shares one forward run.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Ask<'a> {
    pub readout: bool,
    /// The weight of each number of the readout. Asks for the gradients of the weighted sum, with
    /// the norm taken as constant.
    pub cotangent: Option<Rows<'a, f64>>,
    /// Rising numbers in [0, 1), each of which picks the basis state at that point of the cumulative
    /// distribution. The order of states in it is the back end's own. A state of probability 0 is never picked.
    pub draws: Option<Rows<'a, f64>>,
    /// How many of the likeliest basis states to find.
    pub top: usize,
    pub state: bool,
}

/// Sample after sample, holding only what was asked for. Indices count the job's qubits, not positions.
#[derive(Debug, Clone, Default)]
pub(crate) struct Answer {
    /// `readout.width()` to a sample.
    pub readout: Vec<f64>,
    /// One for each column to a sample. Those that were not wanted are meaningless.
    pub column_gradients: Vec<f64>,
    /// `2^initial` to a sample, if wanted.
    pub initial_gradients: Vec<C64>,
    /// One index for each draw.
    pub draws: Vec<u64>,
    /// `min(top, 2^qubits)` to a sample: an index and its probability, likeliest first.
    pub top: Vec<(u64, f64)>,
    /// `2^qubits` to a sample, global phase included.
    pub states: Amplitudes,
}

/// Amplitudes in the precision that computed them.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Amplitudes {
    /// From a program in f32.
    F32(Vec<num_complex::Complex32>),
    /// From a program in f64.
    F64(Vec<C64>),
}

impl Default for Amplitudes {
    fn default() -> Self {
        Self::F32(Vec::new())
    }
}

/// Watches a run. Back ends call it on the calling thread only.
pub(crate) trait Monitor {
    /// Called several times a second with the share of the call that is done. An error stops the run.
    fn progress(&self, _done: f64) -> Result<()> {
        Ok(())
    }

    /// Whether the back end should time its steps, which may slow it down.
    fn is_profiling(&self) -> bool {
        false
    }

    fn record(&self, _span: Span) {}
}

/// A monitor that does nothing.
impl Monitor for () {}

/// One timed step of a run.
#[derive(Debug, Clone)]
pub(crate) struct Span {
    pub step: Step,
    pub start: Instant,
    pub seconds: f64,
    /// Bytes of device memory read and written.
    pub bytes: u64,
    /// Whether `seconds` comes from the GPU's own timestamps.
    pub device_clock: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Step {
    Compile,
    /// Opening, testing and calibrating an adapter.
    DeviceStart,
    ShaderBuild,
    Upload,
    Pass(usize),
    BackwardPass(usize),
    /// Small states run from start to finish on one thread each, so their passes are not timed apart.
    WholeSamples,
    Readout,
    ReadBack,
}
