//! The stored results. Files of every earlier schema must keep opening, so fields are only ever added,
//! each with a default.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::text::{decode, duration};
use crate::{Error, Result};

pub(crate) const SCHEMA: u64 = 1;

/// One run of `qcc bench`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct BenchRecord {
    pub schema: u64,
    pub qcc_version: String,
    pub label: String,
    /// The operating system and the architecture.
    pub system: String,
    pub unix_time: u64,
    pub devices: Vec<DeviceRecord>,
}

/// One device with one kernel tier.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct DeviceRecord {
    pub id: String,
    /// `cpu`, `gpu` or `software-gpu`.
    pub kind: String,
    pub name: String,
    pub backend: String,
    pub driver: String,
    pub kernels: Option<String>,
    /// Bytes read and written; none if the device failed before anything was measured.
    pub copy_gb_per_s: Option<f64>,
    pub results: Vec<Measurement>,
    pub missing: Vec<Missing>,
}

/// What was run. Equal cases are comparable across machines.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Case {
    /// A name with a version, such as `qft-v1`, or a file's name with a hash of its circuit.
    pub workload: String,
    pub qubits: usize,
    pub batch: usize,
    pub gradients: bool,
    pub precision: String,
    pub optimized: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Measurement {
    #[serde(flatten)]
    pub case: Case,
    pub gates: usize,
    pub passes: usize,
    /// Compilation, shader builds and the first run.
    pub cold_ms: f64,
    /// The shortest later run.
    pub warm_ms: f64,
    /// The bytes that the passes and the readout sweeps move in `warm_ms`, over the device's copy rate.
    pub copy_share: Option<f64>,
    pub check: Check,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Check {
    Passed,
    Failed,
    /// This very run is what other devices are compared with.
    Reference,
}

/// A case that has no measurement.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Missing {
    #[serde(flatten)]
    pub case: Case,
    pub reason: String,
    /// Whether the device failed, rather than ran out of time or memory.
    pub fault: bool,
}

impl BenchRecord {
    pub fn load(path: &Path) -> Result<Self> {
        let record = decode(crate::cli::data::read_bytes(path)?).and_then(|text| Self::parse(&text));
        record.map_err(|problem| Error::Value(format!("{}: {problem}", path.display())))
    }

    pub(super) fn parse(text: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct SchemaVersion {
            schema: u64,
        }
        let foreign = |error| format!("this is not a result of `qcc bench`: {error}");
        let SchemaVersion { schema } = serde_json::from_str(text).map_err(foreign)?;
        if schema > SCHEMA {
            return Err(format!("it has schema {schema}, and this qcc reads up to {SCHEMA}; update qcc"));
        }
        let record: Self = serde_json::from_str(text).map_err(foreign)?;
        let is_time = |ms: f64| (1e-9..1e12).contains(&ms);
        let is_odd =
            |it: &&Measurement| !is_time(it.cold_ms) || !is_time(it.warm_ms) || it.case.qubits > 1 << 24;
        if let Some(odd) = record.measurements().find(is_odd) {
            let workload = odd.case.workload.escape_debug();
            return Err(format!("the result of {workload} has an impossible time or size"));
        }
        Ok(record)
    }

    pub fn measurements(&self) -> impl Iterator<Item = &Measurement> {
        self.devices.iter().flat_map(|device| &device.results)
    }
}

impl DeviceRecord {
    /// The device's name, its tier, and a warning if it only imitates a GPU.
    pub fn title(&self) -> String {
        let kernels = self.kernels.as_ref().map_or(String::new(), |kernels| format!(", {kernels} kernels"));
        format!("{}{kernels}{}", self.name, if self.is_software() { " [software adapter]" } else { "" })
    }

    pub fn is_software(&self) -> bool {
        self.kind == "software-gpu"
    }
}

impl Case {
    /// Everything but the size: the cases of one series lie on one curve.
    pub fn series(&self) -> String {
        let notes = [
            (self.batch > 1).then(|| format!("batch {}", self.batch)),
            self.gradients.then(|| "with gradients".to_owned()),
            (self.precision != "f32").then(|| self.precision.clone()),
            (!self.optimized).then(|| "-O0".to_owned()),
        ];
        [self.workload.clone()].into_iter().chain(notes.into_iter().flatten()).collect::<Vec<_>>().join(", ")
    }
}

impl Measurement {
    pub const COLUMNS: [&str; 7] = ["workload", "qubits", "passes", "cold", "warm", "of copy", "check"];

    /// The text under each of [`Self::COLUMNS`].
    pub fn cells(&self) -> [String; 7] {
        let check = match self.check {
            Check::Passed => "ok",
            Check::Failed => "WRONG",
            Check::Reference => "reference",
        };
        [
            self.case.series(),
            self.case.qubits.to_string(),
            self.passes.to_string(),
            duration(self.cold_ms),
            duration(self.warm_ms),
            self.copy_share.map_or("-".to_owned(), |share| format!("{:.0}%", 100.0 * share)),
            check.to_owned(),
        ]
    }
}
