//! An error on its way to the other ranks.

use serde::{Deserialize, Serialize};

use crate::support::error::Error;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum SharedError {
    Circuit(String),
    Value(String),
    Memory { what: String, device: String, needed: u128, available: u64 },
    Device(String),
    Io(String),
    Interrupted,
    Internal(String),
}

impl SharedError {
    pub fn of(error: &Error) -> Self {
        match error.clone() {
            Error::Source(errors) => Self::Circuit(errors.to_string()),
            Error::Circuit(text) => Self::Circuit(text),
            Error::Value(text) => Self::Value(text),
            Error::Memory { what, device, needed, available } => {
                Self::Memory { what, device, needed, available }
            }
            Error::Device(text) => Self::Device(text),
            Error::Io(text) => Self::Io(text),
            Error::Interrupted => Self::Interrupted,
            Error::Internal(text) => Self::Internal(text),
        }
    }

    /// Its message names the rank, if one is given.
    pub fn into_error(self, rank: Option<usize>) -> Error {
        let named = |text: String| rank.iter().fold(text, |text, rank| format!("on rank {rank}: {text}"));
        match self {
            Self::Circuit(text) => Error::Circuit(named(text)),
            Self::Value(text) => Error::Value(named(text)),
            Self::Memory { what, device, needed, available } => {
                Error::Memory { what: named(what), device, needed, available }
            }
            Self::Device(text) => Error::Device(named(text)),
            Self::Io(text) => Error::Io(named(text)),
            Self::Interrupted => Error::Interrupted,
            Self::Internal(text) => Error::Internal(named(text)),
        }
    }
}
