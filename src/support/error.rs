//! The one error type of the library.

use crate::support::diagnostic::Diagnostics;
use crate::support::units::{BEYOND_UNITS, rounded_bytes};

/// The result of anything in qcc that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a circuit could not be read, compiled or run.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The source text has errors, each with its place.
    #[error(transparent)]
    Source(#[from] Diagnostics),
    /// The circuit is malformed, or cannot give what was asked of it.
    #[error("{0}")]
    Circuit(String),
    /// A value, an option or a data file is missing or wrong.
    #[error("{0}")]
    Value(String),
    /// The state does not fit. Nothing was allocated.
    #[error("{what} needs {}, but {device} has {} available", bytes(*.needed), bytes(u128::from(*.available)))]
    #[non_exhaustive]
    Memory {
        /// What was to be held, such as "a state of 40 qubits".
        what: String,
        /// The device's name.
        device: String,
        /// Bytes needed, saturating.
        needed: u128,
        /// Bytes available.
        available: u64,
    },
    /// The device is missing, refused the work or failed during it.
    #[error("{0}")]
    Device(String),
    /// A file could not be read or written.
    #[error("{0}")]
    Io(String),
    /// The caller stopped the run.
    #[error("interrupted")]
    Interrupted,
    /// A fault in qcc itself, caught before it could give a wrong answer.
    #[error("internal error, please report it: {0}")]
    Internal(String),
}

/// A size in binary units, followed by the exact count.
pub(crate) fn bytes(count: u128) -> String {
    match count {
        BEYOND_UNITS.. => rounded_bytes(count),
        0..1024 => format!("{count} bytes"),
        _ => format!("{} ({count} bytes)", rounded_bytes(count)),
    }
}
