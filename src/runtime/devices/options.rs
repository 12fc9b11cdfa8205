//! The user's choices of how a program runs.

use std::fmt::{self, Display, Formatter};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::backend::wgsl::{Settings, Tier};
use crate::ir::job::Precision;
use crate::ir::noise_model::NoiseModel;
use crate::runtime::ranks::Ranks;
use crate::support::error::{Error, Result};
use crate::support::limits::SHOTS;

const MOST_THREADS: usize = 4096;

/// How a [`Program`](crate::Program) runs. The defaults suit most uses.
///
/// ```
/// let options = qcc::Options::new().device("cpu").precision(qcc::Precision::F64).threads(2);
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct Options {
    pub(super) device: Option<String>,
    pub(crate) split: Split,
    ranks: Option<Ranks>,
    pub(super) precision: Precision,
    pub(super) threads: Option<usize>,
    pub(super) kernels: Kernels,
    pub(crate) optimize: bool,
    max_buffer: Option<u64>,
    pub(super) max_saved: Option<u64>,
    pub(super) repeats: usize,
    pub(crate) noise: Option<NoiseModel>,
    pub(crate) method: Option<Method>,
    pub(crate) trajectories: Option<u64>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            device: None,
            split: Split::Auto,
            ranks: None,
            precision: Precision::F32,
            threads: None,
            kernels: Kernels::Auto,
            optimize: true,
            max_buffer: None,
            max_saved: None,
            repeats: 1,
            noise: None,
            method: None,
            trajectories: None,
        }
    }
}

impl Options {
    /// The defaults: the device in `QCC_DEVICE` or else `auto`, in f32, on every core.
    pub fn new() -> Self {
        Self::default()
    }

    /// `auto`, `cpu`, `gpu`, `gpu:N` or part of an adapter's name. A comma list or `all` [splits](Self::split) the work.
    pub fn device(self, device: impl AsRef<str>) -> Self {
        Self { device: Some(device.as_ref().to_owned()), ..self }
    }

    /// How several devices, or ranks, divide the work.
    pub fn split(self, split: Split) -> Self {
        Self { split, ..self }
    }

    /// Shares the work with other processes, each of which uses one device.
    pub fn ranks(self, ranks: Ranks) -> Self {
        Self { ranks: Some(ranks), ..self }
    }

    /// The floating-point type of the amplitudes.
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// The number of threads that the CPU uses. Results do not depend on it.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Which kernels a GPU runs.
    pub fn kernels(self, kernels: Kernels) -> Self {
        Self { kernels, ..self }
    }

    /// With `false`, each gate is one plain sweep over memory: the baseline, and the way to suspect the optimiser.
    pub fn optimize(self, optimize: bool) -> Self {
        Self { optimize, ..self }
    }

    /// Lowers the size in bytes at which a GPU's state is split over buffers.
    pub fn max_buffer(self, bytes: u64) -> Self {
        Self { max_buffer: Some(bytes), ..self }
    }

    /// Limits the final states that the program holds for its gradients. Those beyond the limit are computed
    /// again. Without it, all programs together may fill a quarter of a device's memory, and 1 GiB on the CPU.
    pub fn max_saved(self, bytes: u64) -> Self {
        Self { max_saved: Some(bytes), ..self }
    }

    /// How many calls to expect, so that `auto` can pay for a GPU's start at once instead of waiting to see.
    pub fn repeats(self, calls: usize) -> Self {
        Self { repeats: calls, ..self }
    }

    /// Adds a device's errors to the circuit.
    pub fn noise(self, model: NoiseModel) -> Self {
        Self { noise: Some(model), ..self }
    }

    /// Fixes how noise is simulated: [`Method::Density`] or [`Method::Trajectories`]. Otherwise each request
    /// takes the cheaper one that can answer it.
    pub fn method(self, method: Method) -> Self {
        Self { method: Some(method), ..self }
    }

    /// Allows outputs to be estimated, from this many trajectories for each sample.
    pub fn trajectories(self, count: u64) -> Self {
        Self { trajectories: Some(count), ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        if let Some(method @ (Method::Statevector | Method::Branches)) = self.method {
            return Err(unknown_method(&method.to_string()));
        }
        if let Some(count) = self.trajectories.filter(|count| !(2..=SHOTS).contains(count)) {
            return Err(Error::Value(format!("the trajectories must number from 2 to {SHOTS}, not {count}")));
        }
        if let Some(threads) = self.threads.filter(|threads| !(1..=MOST_THREADS).contains(threads)) {
            return Err(Error::Value(format!(
                "the threads must number from 1 to {MOST_THREADS}, not {threads}"
            )));
        }
        if self.max_buffer == Some(0) {
            return Err(Error::Value("the largest buffer cannot be 0 bytes".to_owned()));
        }
        Ok(())
    }

    /// `None` for a process that works alone.
    pub(crate) fn several_ranks(&self) -> Option<&Ranks> {
        self.ranks.as_ref().filter(|ranks| ranks.size() > 1)
    }

    pub(super) fn settings(&self, tier: Tier) -> Settings {
        Settings {
            precision: self.precision,
            tier,
            max_buffer: self.max_buffer,
            optimize: self.optimize,
            subgroups: true,
        }
    }
}

/// What several devices, or ranks, divide among them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Split {
    /// A state that fits on no device alone, and otherwise the batch. Ranks also share a state that has no batch to
    /// go with it.
    #[default]
    Auto,
    /// The samples, the shots and the trajectories. Each state stays on one device.
    Batch,
    /// Every state.
    State,
}

impl Display for Split {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Auto => "auto",
            Self::Batch => "batch",
            Self::State => "state",
        })
    }
}

impl FromStr for Split {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let known = [Self::Auto, Self::Batch, Self::State].into_iter().find(|it| it.to_string() == name);
        known.ok_or_else(|| Error::Value(format!("the split is `auto`, `batch` or `state`, not `{name}`")))
    }
}

/// A way to simulate a circuit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Method {
    /// One state vector for each sample, or a few smaller ones. It answers every static circuit.
    #[default]
    Statevector,
    /// One state vector for each history of measurement results. It answers dynamic circuits, and draws the shots of
    /// wide ones.
    Branches,
    /// One density matrix for each sample, or a few smaller ones. It answers circuits with noise exactly, and
    /// gives outputs where branches would be too many or a circuit too wide.
    Density,
    /// One state vector for each history of errors that is drawn. Its shots follow the exact distribution, and
    /// its outputs are estimates.
    Trajectories,
}

impl Display for Method {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Statevector => "statevector",
            Self::Branches => "branches",
            Self::Density => "density",
            Self::Trajectories => "trajectories",
        })
    }
}

/// Reads the methods that can be chosen. To leave the choice to qcc, as `auto` does, set none.
impl FromStr for Method {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let known = [Self::Density, Self::Trajectories].into_iter().find(|it| it.to_string() == name);
        known.ok_or_else(|| unknown_method(name))
    }
}

fn unknown_method(name: &str) -> Error {
    Error::Value(format!("the method is `auto`, `density` or `trajectories`, not `{name}`"))
}

/// The kernels that a GPU runs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Kernels {
    /// Whichever costs less. A program that keeps running moves to generated kernels.
    #[default]
    Auto,
    /// Written for the circuit: the fastest, once the driver has compiled them.
    Generated,
    /// One fixed kernel that reads the circuit from a table, and starts at once.
    Table,
}

impl Kernels {
    pub(super) fn tier(self) -> Option<Tier> {
        match self {
            Self::Auto => None,
            Self::Generated => Some(Tier::Generated),
            Self::Table => Some(Tier::Table),
        }
    }

    pub(super) fn of(tier: Tier) -> Self {
        match tier {
            Tier::Generated => Self::Generated,
            Tier::Table => Self::Table,
        }
    }
}

impl Display for Kernels {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Auto => "auto",
            Self::Generated => "generated",
            Self::Table => "table",
        })
    }
}

impl FromStr for Kernels {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let known = [Self::Auto, Self::Generated, Self::Table].into_iter().find(|it| it.to_string() == name);
        known.ok_or_else(|| {
            Error::Value(format!("the kernels are `auto`, `generated` or `table`, not `{name}`"))
        })
    }
}

impl Display for Precision {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::F32 => "f32",
            Self::F64 => "f64",
        })
    }
}

impl FromStr for Precision {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let known = [Self::F32, Self::F64].into_iter().find(|it| it.to_string() == name);
        known.ok_or_else(|| Error::Value(format!("the precision is `f32` or `f64`, not `{name}`")))
    }
}
