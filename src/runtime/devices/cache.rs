//! Keeps an adapter's calibration and passed self-tests between processes. Whatever goes wrong here only
//! means that they are done again.

use std::hash::{Hash, Hasher};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::adapter::Facts;
use super::cost::{CpuRates, Rates};
use crate::ir::job::Precision;

const LONGEST_FILE: u64 = 1 << 16;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Record {
    /// The adapter, its driver and qcc's version. A record of any other is ignored.
    owner: String,
    pub passed: Vec<String>,
    /// In f32 and in f64.
    calibrations: [Option<(Rates, CpuRates)>; 2],
}

impl Record {
    pub fn calibration(&mut self, precision: Precision) -> &mut Option<(Rates, CpuRates)> {
        &mut self.calibrations[usize::from(precision == Precision::F64)]
    }
}

/// `QCC_CACHE_DIR`, or the user's cache folder. An empty variable turns the cache off.
pub(super) fn folder() -> Option<PathBuf> {
    match std::env::var_os("QCC_CACHE_DIR") {
        Some(folder) => (!folder.is_empty()).then(|| folder.into()),
        None => Some(dirs::cache_dir()?.join("qcc")),
    }
}

pub(super) fn load(folder: Option<&Path>, facts: &Facts) -> Record {
    let owner = owner(facts);
    let read = |folder: &Path| {
        let file = std::fs::File::open(path(folder, &owner)).ok()?;
        serde_json::from_reader::<_, Record>(io::BufReader::new(file.take(LONGEST_FILE))).ok()
    };
    let is_sound = |record: &Record| {
        record.owner == owner
            && record.calibrations.iter().flatten().all(|(gpu, cpu)| gpu.is_plausible() && cpu.is_plausible())
    };
    folder.and_then(read).filter(is_sound).unwrap_or(Record { owner, ..Record::default() })
}

pub(super) fn store(folder: Option<&Path>, facts: &Facts, record: &Record) {
    let write = |folder: &Path| -> io::Result<()> {
        std::fs::create_dir_all(folder)?;
        // In place, so that no signal leaves a temporary file. A torn record does not parse.
        std::fs::write(path(folder, &owner(facts)), serde_json::to_vec_pretty(record)?)
    };
    folder.map(write);
}

fn owner(facts: &Facts) -> String {
    let Facts { name, backend, driver, pci_bus_id, .. } = facts;
    format!("qcc {}; {name}; {backend}; {driver}; {pci_bus_id}", env!("CARGO_PKG_VERSION"))
}

fn path(folder: &Path, owner: &str) -> PathBuf {
    let mut hasher = rustc_hash::FxHasher::default();
    owner.hash(&mut hasher);
    folder.join(format!("adapter-{:016x}.json", hasher.finish()))
}
