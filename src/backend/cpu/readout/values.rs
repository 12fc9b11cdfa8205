//! The differentiable readout: terms, marginals and entries, and the state that starts the adjoint sweep.

use super::{Final, GroupedTerms};
use crate::backend::Rows;
use crate::backend::cpu::angles::Angles;
use crate::backend::cpu::buffer::SharedSlice;
use crate::backend::cpu::real::Real;
use crate::backend::cpu::select::AddressedSelection;
use crate::backend::cpu::threads::ThreadPool;
use crate::ir::circuit::Qubit;
use crate::support::error::Result;
use crate::support::linalg::C64;

/// A marginal on more qubits than this is summed by one thread, since each would need a copy of it.
const MOST_SHARED_QUBITS: usize = 12;

impl<T: Real> Final<'_, T> {
    /// Appends the readout of the first `samples` samples.
    pub fn readout(
        &self,
        terms: &GroupedTerms,
        (samples, angles): (usize, &Angles<'_>),
        pool: &ThreadPool<'_>,
        readout: &mut Vec<f64>,
    ) -> Result<()> {
        let mut totals = sum(self.each_share(pool, |chunks, pool| {
            let mut totals = vec![0.0; terms.lane_factors.len()];
            for chunk in chunks.filter(|_| !terms.groups.is_empty()) {
                self.kernels.measure(&terms.groups, self.state, chunk, &mut totals);
                if chunk % 64 == 63 {
                    pool.advance(0)?;
                }
            }
            Ok(totals)
        })?);
        totals.iter_mut().zip(&terms.lane_factors).for_each(|(total, factor)| *total *= factor);
        for sample in 0..samples {
            let start = readout.len();
            readout.extend(
                totals.chunks_exact(self.geometry.lanes).map(|lanes| self.geometry.total(lanes, sample)),
            );
            for qubits in &self.plan.readout.marginals {
                readout.append(&mut self.marginal(qubits, sample, pool)?);
            }
            let (entries, phase) = (&self.plan.readout.entries, entry_phase(angles, sample));
            readout.extend(entries.iter().map(|index| (self.amplitude(*index as usize, sample) * phase).re));
            let unit = self.divisor(sample).recip();
            readout[start..].iter_mut().for_each(|value| *value *= unit);
        }
        Ok(())
    }

    fn marginal(&self, qubits: &[Qubit], sample: usize, pool: &ThreadPool<'_>) -> Result<Vec<f64>> {
        let add = |chunks: std::ops::Range<usize>, pool: &ThreadPool<'_>| {
            let mut totals = crate::support::memory::zeros(1 << qubits.len(), "the probabilities")?;
            for chunk in chunks {
                for (index, outcome) in outcomes(qubits, self.indices(chunk..chunk + 1)) {
                    totals[outcome] += self.amplitude(index, sample).norm_sqr();
                }
                if chunk % 1024 == 1023 {
                    pool.advance(0)?;
                }
            }
            Ok(totals)
        };
        match qubits.len() <= MOST_SHARED_QUBITS {
            true => Ok(sum(self.each_share(pool, add)?)),
            false => add(0..self.state.len() / self.chunk_len(), pool),
        }
    }

    /// Sets `lambda` to the observable that a cotangent makes of the readout, applied to this state.
    /// It is scaled to keep within the range of `f32`: each sample's gradients lack the factor returned.
    pub fn observe(
        &self,
        terms: &GroupedTerms,
        cotangent: Rows<'_, f64>,
        (samples, angles): (std::ops::Range<usize>, &Angles<'_>),
        pool: &ThreadPool<'_>,
        lambda: &mut [T],
    ) -> Result<Vec<f64>> {
        let (geometry, length) = (self.geometry, self.chunk_len());
        let rows: Vec<&[f64]> = samples.map(|sample| cotangent.row(sample)).collect();
        let largest =
            |row: &&[f64]| row.iter().fold(f64::MIN_POSITIVE, |most, weight| most.max(weight.abs()));
        let scales: Vec<f64> = rows.iter().map(largest).collect();
        let weight = |sample: usize, at: usize| rows.get(sample).map_or(0.0, |row| row[at] / scales[sample]);
        let lane_weight = |(at, factor): (usize, &f64)| {
            T::narrow(factor * weight((at % geometry.lanes) >> geometry.lane_qubits, at / geometry.lanes))
        };
        let weights: Vec<T> = terms.lane_factors.iter().enumerate().map(lane_weight).collect();
        let shared = SharedSlice::new(lambda);
        self.each_share(pool, |chunks, pool| {
            for chunk in chunks {
                // SAFETY: each chunk belongs to one share.
                let part = unsafe { shared.part(chunk, length) };
                self.kernels.observe(&terms.groups, &weights, self.state, chunk, part);
                let (mut first, own) = (self.plan.readout.terms.len(), self.chunk(chunk));
                for qubits in &self.plan.readout.marginals {
                    for (index, outcome) in outcomes(qubits, self.indices(chunk..chunk + 1)) {
                        for sample in 0..rows.len() {
                            let (at, weight) = (
                                geometry.offset(index, sample) - chunk * length,
                                weight(sample, first + outcome),
                            );
                            [at, at + geometry.lanes]
                                .into_iter()
                                .for_each(|at| part[at] += own[at] * T::narrow(weight));
                        }
                    }
                    first += 1 << qubits.len();
                }
                if chunk % 64 == 63 {
                    pool.advance(0)?;
                }
            }
            Ok(())
        })?;
        for sample in 0..rows.len() {
            let half = entry_phase(angles, sample).conj() / 2.0;
            for (place, index) in self.plan.readout.entries.iter().enumerate() {
                let (at, value) = (geometry.offset(*index as usize, sample), half * weight(sample, place));
                (lambda[at], lambda[at + geometry.lanes]) = (T::narrow(value.re), T::narrow(value.im));
            }
        }
        Ok(scales.iter().enumerate().map(|(sample, scale)| scale / self.divisor(sample)).collect())
    }

    /// The same from cotangent states.
    pub fn seed(
        &self,
        seeds: &AddressedSelection<'_, T>,
        (samples, angles): (std::ops::Range<usize>, &Angles<'_>),
        pool: &ThreadPool<'_>,
        lambda: &mut [T],
    ) -> Result<Vec<f64>> {
        let rows = samples.clone().zip(angles.phases(samples.len()));
        let (weights, scales): (Vec<C64>, Vec<f64>) =
            rows.map(|(row, phase)| seeds.selection.seed(row, phase)).unzip();
        seeds.write(samples, Some(&weights), lambda, pool)?;
        Ok(scales.iter().enumerate().map(|(sample, scale)| scale / self.divisor(sample)).collect())
    }
}

/// The global phase, which only entries show.
fn entry_phase(angles: &Angles<'_>, sample: usize) -> C64 {
    if angles.plan.readout.entries.is_empty() { C64::ONE } else { C64::cis(angles.global_phase(sample)) }
}

/// Each index with the value that these positions have in it.
fn outcomes(positions: &[Qubit], indices: std::ops::Range<usize>) -> impl Iterator<Item = (usize, usize)> {
    let gather = |index: usize| {
        positions.iter().rev().fold(0, |outcome, position| outcome << 1 | index >> position & 1)
    };
    let mut carries = [0; 16];
    let needed = indices.len().ilog2() as usize;
    carries.iter_mut().take(needed).enumerate().for_each(|(bit, carry)| *carry = gather((2 << bit) - 1));
    let mut next = gather(indices.start);
    indices.map(move |index| {
        let outcome = next;
        next ^= carries[index.trailing_ones() as usize % carries.len()];
        (index, outcome)
    })
}

fn sum(parts: Vec<Vec<f64>>) -> Vec<f64> {
    let add = |mut totals: Vec<f64>, part: Vec<f64>| {
        totals.iter_mut().zip(part).for_each(|(total, value)| *total += value);
        totals
    };
    parts.into_iter().reduce(add).unwrap_or_default()
}
