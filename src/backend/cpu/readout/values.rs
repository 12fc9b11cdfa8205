//! The differentiable readout: terms, marginals and entries, and the state that starts the adjoint sweep.

use std::ops::Range;

use super::{Final, GroupedTerms, Outcomes, SmallSums};
use crate::backend::Rows;
use crate::backend::cpu::angles::Angles;
use crate::backend::cpu::buffer::SharedSlice;
use crate::backend::cpu::real::Real;
use crate::backend::cpu::select::AddressedSelection;
use crate::backend::cpu::threads::ThreadPool;
use crate::support::error::Result;
use crate::support::linalg::{C64, add};

impl<T: Real> Final<'_, T> {
    /// Appends the readout of the first `samples` samples.
    pub fn readout(
        &self,
        terms: &GroupedTerms,
        (samples, angles): (usize, &Angles<'_>),
        pool: &ThreadPool<'_>,
        all: &mut Vec<f64>,
    ) -> Result<()> {
        let (readout, geometry) = (&self.plan.readout, self.geometry);
        let (start, width, mut first) = (all.len(), readout.width(), readout.terms.len());
        all.resize(start + samples * width, 0.0);
        let rows = &mut all[start..];
        if !readout.terms.is_empty() {
            for (term, lanes) in self.term_totals(terms, pool)?.chunks_exact(geometry.lanes).enumerate() {
                (0..samples).for_each(|sample| rows[sample * width + term] = geometry.total(lanes, sample));
            }
        }
        for qubits in &readout.marginals {
            self.marginal(qubits, pool, |outcome, sample, probability| {
                if sample < samples {
                    rows[sample * width + first + outcome] += probability;
                }
            })?;
            first += 1 << qubits.len();
        }
        if !readout.entries.is_empty() {
            for (sample, phase) in angles.phases(samples).enumerate() {
                for (value, index) in rows[sample * width + first..].iter_mut().zip(&readout.entries) {
                    *value = (self.amplitude(*index as usize, sample) * phase).re;
                }
            }
        }
        for sample in 0..samples {
            let unit = self.divisor(sample).recip();
            rows[sample * width..][..width].iter_mut().for_each(|value| *value *= unit);
        }
        Ok(())
    }

    /// The lanes of each term's sum.
    fn term_totals(&self, terms: &GroupedTerms, pool: &ThreadPool<'_>) -> Result<SmallSums> {
        let measure = |chunks: Range<usize>, pool: &ThreadPool<'_>| {
            let mut totals = SmallSums::from_elem(0.0, terms.lane_factors.len());
            for chunk in chunks {
                self.kernels.measure(&terms.groups, self.state, chunk, &mut totals);
                if chunk % 64 == 63 {
                    pool.advance(0)?;
                }
            }
            Ok(totals)
        };
        let mut totals = self.each_share(pool, measure, |totals, part| add(totals, &part))?;
        totals.iter_mut().zip(&terms.lane_factors).for_each(|(total, factor)| *total *= factor);
        Ok(totals)
    }

    /// Sets `lambda` to the observable that a cotangent makes of the readout, applied to this state.
    /// It is scaled to keep within the range of `f32`: each sample's gradients lack the factor returned.
    /// If it `adds` to lambda instead, it is not scaled.
    pub fn observe(
        &self,
        terms: &GroupedTerms,
        (cotangent, adds): (Rows<'_, f64>, bool),
        (samples, angles): (Range<usize>, &Angles<'_>),
        pool: &ThreadPool<'_>,
        lambda: &mut [T],
    ) -> Result<Vec<f64>> {
        let (geometry, length) = (self.geometry, self.chunk_len());
        let rows: Vec<&[f64]> = samples.clone().map(|sample| cotangent.row(sample)).collect();
        let scales: Vec<f64> =
            samples.map(|sample| if adds { 1.0 } else { cotangent.scale(sample) }).collect();
        let weight = |sample: usize, at: usize| rows.get(sample).map_or(0.0, |row| row[at] / scales[sample]);
        let lane_weight = |(at, factor): (usize, &f64)| {
            T::narrow(factor * weight((at % geometry.lanes) >> geometry.lane_qubits, at / geometry.lanes))
        };
        let weights: Vec<T> = terms.lane_factors.iter().enumerate().map(lane_weight).collect();
        let shared = SharedSlice::new(lambda);
        let observe = |chunks: Range<usize>, pool: &ThreadPool<'_>| {
            let mut earlier = Vec::new();
            for chunk in chunks {
                // SAFETY: each chunk belongs to one share.
                let part = unsafe { shared.part(chunk, length) };
                if adds {
                    part.clone_into(&mut earlier);
                }
                self.kernels.observe(&terms.groups, &weights, self.state, chunk, part);
                part.iter_mut().zip(&earlier).for_each(|(number, earlier)| *number += *earlier);
                let (mut first, own) = (self.plan.readout.terms.len(), self.chunk(chunk));
                for qubits in &self.plan.readout.marginals {
                    for (index, outcome) in Outcomes::new(qubits, self.indices(chunk..chunk + 1), 0) {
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
        };
        self.each_share(pool, observe, |(), ()| ())?;
        for (sample, phase) in angles.phases(rows.len()).enumerate() {
            let half = phase.conj() / 2.0;
            for (place, index) in self.plan.readout.entries.iter().enumerate() {
                let (at, value) = (geometry.offset(*index as usize, sample), half * weight(sample, place));
                lambda[at] += T::narrow(value.re);
                lambda[at + geometry.lanes] += T::narrow(value.im);
            }
        }
        Ok(scales.iter().enumerate().map(|(sample, scale)| scale / self.divisor(sample)).collect())
    }

    /// The same from cotangent states.
    pub fn seed(
        &self,
        seeds: &AddressedSelection<'_, T>,
        (samples, angles): (Range<usize>, &Angles<'_>),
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
