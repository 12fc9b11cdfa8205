//! Turns gates and channels into jobs that serve every history of errors, so that histories run as one batch.
//!
//! A history picks one Kraus operator of each channel. The Pauli parts of those operators stay on the host, in a
//! *frame*, and all else that tells two histories apart is a column of the job.

mod cuts;
mod givens;
mod piece;
mod sources;
mod unravelling;

pub(crate) use cuts::{Cut, Cutter};
pub(crate) use piece::{ChosenError, NoisyPiece, anticommute};
pub(crate) use sources::{NoiseSource, NoiseSources};
pub(crate) use unravelling::{Unravelling, transfer_at};

use crate::ir::circuit::Qubit;
use crate::ir::circuit::expr::Angle;
use crate::ir::circuit::gate::{Control, Gate};

/// The two bits of a Pauli on one qubit, as in the table of channels. Y has both.
pub(crate) const X: u8 = 1;
pub(crate) const Z: u8 = 2;

/// A built-in gate under controls.
pub(crate) fn standard(name: &str, angles: &[Angle], targets: &[Qubit], controls: &[Control]) -> Gate {
    Gate { controls: controls.into(), ..Gate::standard(name, angles, targets) }
}
