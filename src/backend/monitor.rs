//! Progress and timings of a call.

use std::time::Instant;

use super::Amplitudes;
use crate::ir::circuit::Qubit;
use crate::support::error::Result;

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

    /// Where the amplitudes of a call that [streams](super::Reads::streams) go.
    fn state_sink(&self) -> Option<StateSink<'_>> {
        None
    }
}

/// Takes states piece by piece, in the order of their indices.
#[derive(Clone, Copy)]
pub(crate) struct StateSink<'a> {
    /// The bit of those indices for each of the job's qubits. Amplitudes are 0 where any other is 1.
    pub bits: &'a [Qubit],
    /// The batch axes, and then the amplitudes of a state.
    pub shape: &'a [usize],
    pub take: StatePieces<'a>,
}

/// Is given the shape of all states, and the next of their amplitudes.
pub(crate) type StatePieces<'a> = &'a dyn Fn(&[usize], &Amplitudes) -> Result<()>;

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

impl Span {
    /// A step that the host's clock has timed, and that has just ended.
    pub fn until_now(step: Step, start: Instant, bytes: u64) -> Self {
        Self { step, start, seconds: start.elapsed().as_secs_f64(), bytes, device_clock: false }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Step {
    Compile,
    /// Opening, testing and calibrating an adapter.
    DeviceStart,
    ShaderBuild,
    Upload,
    /// Making states from others that the device holds.
    Select,
    Pass(usize),
    BackwardPass(usize),
    /// Small states run from start to finish on one thread each, so their passes are not timed apart.
    WholeSamples,
    Readout,
    /// Moving parts of a distributed state between its devices.
    Exchange,
    ReadBack,
}
