//! Cuts a run of gates and channels into pieces, each of which is one job.
//!
//! A cut costs a copy of every state. It lets histories share the work before their first difference, and lets a
//! rejected history repeat only its last piece. Runs are only ever halved, so other strengths find the same jobs.

use std::ops::Range;

use super::NoiseSource;
use crate::ir::circuit::gate::Gate;
use crate::support::cost;

/// What copying a state and finding its norm take, in gates.
const COPY: f64 = 40.0;
/// The host's work for one row, and for one gate of it, in the cost model's unit.
const HOST_ROW: f64 = 20.0 * cost::STATE;
const HOST_GATE: f64 = cost::STATE / 5.0;
/// The most gates in a piece, which bounds the columns of a row.
const LONGEST: f64 = 8192.0;
/// Sharing keeps a state waiting at each cut, which is not worth the memory beyond this many qubits.
const MOST_SHARED_QUBITS: usize = 25;

pub(crate) struct Cut {
    pub gates: Range<usize>,
    /// About how many rows run them for each sample.
    pub rows: f64,
}

/// Goes through the runs of a circuit in order.
pub(crate) struct Cutter<'a> {
    sources: &'a [NoiseSource],
    /// The greatest error rate and number of proposals that each source has in the batch.
    extremes: &'a [(f64, f64)],
    shots: f64,
    /// The errors that a shot is expected to have had so far.
    errors: f64,
}

/// Sums over the gates before some place.
#[derive(Clone, Copy, Default)]
struct Totals {
    gates: f64,
    errors: f64,
    log_proposals: f64,
}

impl<'a> Cutter<'a> {
    pub fn new(sources: &'a [NoiseSource], extremes: &'a [(f64, f64)], shots: u64) -> Self {
        Self { sources, extremes, shots: shots as f64, errors: 0.0 }
    }

    /// A measurement parts shots as an error does.
    pub fn pass_measurement(&mut self) {
        self.errors += 0.5;
    }

    /// `sources` has an entry for each gate.
    pub fn cut(&mut self, gates: &[Gate], sources: &[Option<usize>], qubits: usize) -> Vec<Cut> {
        let mut totals = vec![Totals { errors: self.errors, ..Totals::default() }];
        for (gate, source) in gates.iter().zip(sources) {
            let mut next = totals[totals.len() - 1];
            next.gates += source.map_or(1.0, |source| self.sources[source].slot().cost(gate.targets.len()));
            if let Some((error_rate, proposals)) = source.map(|source| self.extremes[source]) {
                next.errors += error_rate;
                next.log_proposals += proposals.ln();
            }
            totals.push(next);
        }
        self.errors = totals[gates.len()].errors;
        let mut cuts = Vec::new();
        self.cheapest(&totals, 0..gates.len(), qubits, &mut cuts);
        cuts
    }

    /// Appends the best cuts of these gates, and returns their cost for each amplitude.
    fn cheapest(&self, totals: &[Totals], gates: Range<usize>, qubits: usize, cuts: &mut Vec<Cut>) -> f64 {
        let (before, after, first) = (totals[gates.start], totals[gates.end], cuts.len());
        let parted = if qubits > MOST_SHARED_QUBITS { 1.0 } else { -(-after.errors).exp_m1() };
        let rejected = (after.log_proposals - before.log_proposals).exp_m1();
        let rows = 1.0 + (self.shots - 1.0) * parted + self.shots * rejected;
        let (length, host) = (after.gates - before.gates, (-(qubits as f64)).exp2());
        let whole = rows * (length * (1.0 + host * HOST_GATE) + COPY + host * HOST_ROW);
        if gates.len() > 1 {
            let middle = gates.start.midpoint(gates.end);
            let halves = self.cheapest(totals, gates.start..middle, qubits, cuts)
                + self.cheapest(totals, middle..gates.end, qubits, cuts);
            if halves < whole || length > LONGEST {
                return halves;
            }
        }
        cuts.truncate(first);
        cuts.push(Cut { gates, rows });
        whole
    }
}
