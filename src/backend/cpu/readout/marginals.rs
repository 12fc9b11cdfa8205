//! The distribution of some qubits.

use std::ops::Range;

use super::{Final, SmallSums};
use crate::backend::cpu::real::Real;
use crate::backend::cpu::threads::ThreadPool;
use crate::ir::circuit::Qubit;
use crate::support::error::Result;
use crate::support::linalg::add;
use crate::support::memory;

/// A marginal on more qubits than this is summed by one thread, since each would need a copy of it.
const MOST_SHARED_QUBITS: usize = 12;
/// Up to this many qubits, it pays to keep the sums of a sample's lanes apart.
const MOST_QUBITS_IN_LANES: usize = 8;

impl<T: Real> Final<'_, T> {
    /// Calls `found` with an outcome, a sample and a part of its probability, until all parts are told.
    pub(super) fn marginal(
        &self,
        qubits: &[Qubit],
        pool: &ThreadPool<'_>,
        mut found: impl FnMut(usize, usize, f64),
    ) -> Result<()> {
        let lane_qubits = self.geometry.lane_qubits;
        let by_slots = lane_qubits == 0 || qubits.len() <= MOST_QUBITS_IN_LANES;
        let lanes = if by_slots { self.geometry.lanes } else { 1 };
        let sum = |chunks: Range<usize>, pool: &ThreadPool<'_>| {
            let mut totals = match lanes << qubits.len() {
                len if qubits.len() <= MOST_QUBITS_IN_LANES => SmallSums::from_elem(0.0, len),
                len => memory::zeros(len, "the probabilities")?.into(),
            };
            let sums = &mut totals[..];
            for chunk in chunks {
                let indices = self.indices(chunk..chunk + 1);
                if by_slots {
                    self.kernels.weigh_outcomes(
                        self.chunk(chunk),
                        Outcomes::new(qubits, indices, lane_qubits),
                        sums,
                    );
                } else {
                    for (index, outcome) in Outcomes::new(qubits, indices, 0) {
                        sums[outcome] += self.amplitude(index, 0).norm_sqr();
                    }
                }
                if chunk % 1024 == 1023 {
                    pool.advance(0)?;
                }
            }
            Ok(totals)
        };
        let totals = match qubits.len() <= MOST_SHARED_QUBITS {
            true => self.each_share(pool, sum, |totals, part| add(totals, &part))?,
            false => sum(0..self.chunks(), pool)?,
        };
        for lane in 0..lanes {
            let (own, sample) = if lane_qubits == 0 { (0, lane) } else { (gather(qubits, lane), 0) };
            for (outcome, sums) in totals.chunks_exact(lanes).enumerate() {
                found(outcome | own, sample, sums[lane]);
            }
        }
        Ok(())
    }
}

/// The value that these positions have in an index.
#[inline]
fn gather(positions: &[Qubit], index: usize) -> usize {
    positions.iter().rev().fold(0, |outcome, position| outcome << 1 | index >> position & 1)
}

/// Counts through a chunk, and gives each count with the value that some positions have there.
pub(crate) struct Outcomes {
    counts: Range<usize>,
    next: usize,
    /// What changes in the value when the count's carry runs this far.
    carries: [usize; 16],
}

impl Outcomes {
    /// It counts the indices whose lowest `skipped` bits are 0, without those bits.
    #[inline]
    pub(super) fn new(positions: &[Qubit], indices: Range<usize>, skipped: usize) -> Self {
        let (counts, mut carries) = (indices.start >> skipped..indices.end >> skipped, [0; 16]);
        for (bit, carry) in carries.iter_mut().take(counts.len().ilog2() as usize).enumerate() {
            *carry = gather(positions, ((2 << bit) - 1) << skipped);
        }
        Self { counts, next: gather(positions, indices.start), carries }
    }
}

impl Iterator for Outcomes {
    type Item = (usize, usize);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let (count, outcome) = (self.counts.next()?, self.next);
        self.next ^= self.carries[count.trailing_ones() as usize % self.carries.len()];
        Some((count, outcome))
    }
}
