//! What the tests of every layer share: a slow reference simulator, seeded random jobs, and the
//! comparison of a back end with that reference.

mod check;
mod circuits;
mod handles;
mod matrices;
pub(crate) mod noisy_oracle;
pub(crate) mod oracle;
mod random;
pub(crate) mod reference;

pub(crate) use check::{check, check_reads};
pub(crate) use circuits::{CLIFFORDS, Sketch, Trial};
pub(crate) use handles::check_handles;
pub(crate) use random::{Case, Random, Shape};
