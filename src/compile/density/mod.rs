//! Turns a job with noise into one on its density matrix, which the optimiser and the back ends take like any other.
//!
//! The matrix is held as the expectations of all Pauli strings, divided by the root of its dimension. Qubit `q` has
//! the bits `2q` (X) and `2q + 1` (Z) of a string's number, and Y sets both. In this basis a Pauli channel is
//! diagonal, a CX only moves amplitudes and changes signs, every one-qubit channel is a real 4 x 4 block, and an
//! expectation is one amplitude.

mod channels;
mod gates;
mod readout;
mod transfer;
mod writer;

use std::sync::Arc;

pub(crate) use readout::LinearReadout;
pub(crate) use transfer::{string_weights, to_matrix};

use self::writer::JobWriter;
use crate::ir::circuit::expr::Exprs;
use crate::ir::job::{Invariant, Job, Readout};
use crate::support::error::Result;
use crate::support::interrupt;

#[derive(Debug)]
pub(crate) struct DensityJob {
    /// Its initial amplitudes are those of the original times their conjugates, with a qubit's row in its X bit and
    /// its column in its Z bit.
    pub job: Arc<Job>,
    /// Expressions whose elements are the original's columns.
    pub exprs: Exprs,
    /// What each of `job`'s columns holds.
    pub columns: Vec<DensityColumn>,
    pub readout: LinearReadout,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct DensityColumn {
    pub node: u32,
    /// Whether it is the factor of a scale, rather than an angle.
    pub is_factor: bool,
}

impl DensityJob {
    /// If it is `sampled`, its readout also gives the probability of every basis state.
    pub fn new(original: &Job, sampled: bool) -> Result<Self> {
        Self::written(JobWriter::new(original, true), original, sampled)
    }

    /// A job that goes on from the matrices of another, so its initial amplitudes are expectations. Its trace may
    /// be any number.
    pub fn continuing(original: &Job) -> Result<Self> {
        Self::written(JobWriter::new(original, false), original, false)
    }

    fn written(mut writer: JobWriter, original: &Job, sampled: bool) -> Result<Self> {
        for gate in &original.gates {
            interrupt::poll();
            match gate.channel() {
                Some(channel) => writer.channel(channel, gate),
                None => writer.gate(gate),
            }
        }
        let (gates, exprs, columns) = writer.finish();
        let is_wanted = exprs.depending_on(|_, column| original.columns[column as usize]);
        let (readout, entries) = LinearReadout::new(&original.readout, sampled.then_some(original.qubits))?;
        let job = Job {
            elements: None,
            qubits: 2 * original.qubits,
            initial: 2 * original.initial,
            gates,
            columns: columns.iter().map(|column| is_wanted[column.node as usize]).collect(),
            initial_gradient: original.initial_gradient,
            invariant: match original.invariant {
                Invariant::Norm if !entries.is_empty() => Invariant::Trace,
                _ => Invariant::None,
            },
            readout: Readout { entries, ..Readout::default() },
        };
        Ok(Self { job: Arc::new(job), exprs, columns, readout })
    }
}
