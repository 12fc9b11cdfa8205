//! Errors that point into source text.

/// Every error found in one source text.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{rendered}")]
pub struct Diagnostics {
    rendered: String,
}
