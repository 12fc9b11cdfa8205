//! Reads results from a final state. Work is cut the same way for any number of threads, so sums repeat exactly.

mod amplitudes;
mod groups;
mod outcomes;
mod values;

use std::ops::Range;

pub(crate) use groups::{GroupedTerms, TermGroup};

use super::code::LaneLayout;
use super::real::Real;
use super::simd::SimdKernels;
use super::threads::ThreadPool;
use crate::ir::plan::Plan;
use crate::support::error::Result;
use crate::support::linalg::C64;

/// The vectors that are read together.
pub(crate) const CHUNK: usize = 64;

/// A final state, which holds one sample or one in each lane.
pub(super) struct Final<'a, T> {
    plan: &'a Plan,
    geometry: LaneLayout,
    kernels: &'a dyn SimdKernels<T>,
    state: &'a [T],
    /// The squared norm of each chunk of each sample, with the sample varying fastest.
    weights: Vec<f64>,
    /// The squared norm of each sample.
    pub norms: Vec<f64>,
}

impl<'a, T: Real> Final<'a, T> {
    pub fn new(
        plan: &'a Plan,
        geometry: LaneLayout,
        kernels: &'a dyn SimdKernels<T>,
        state: &'a [T],
        pool: &ThreadPool<'_>,
    ) -> Result<Self> {
        let mut this = Self { plan, geometry, kernels, state, weights: Vec::new(), norms: Vec::new() };
        let parts = this.each_share(pool, |chunks, _| {
            let mut weights = Vec::with_capacity(chunks.len() * geometry.samples());
            for chunk in chunks {
                let lanes = &mut [0.0; super::code::MOST_LANES][..geometry.lanes];
                kernels.weigh(this.chunk(chunk), lanes);
                weights.extend((0..geometry.samples()).map(|sample| geometry.total(lanes, sample)));
            }
            Ok(weights)
        })?;
        this.weights = parts.concat();
        this.norms = (0..geometry.samples()).map(|sample| this.chunk_weights(sample).sum()).collect();
        Ok(this)
    }

    /// What a sample's sums are divided by.
    fn divisor(&self, sample: usize) -> f64 {
        self.plan.invariant.divisor(self.norms[sample])
    }

    /// The numbers in a chunk.
    fn chunk_len(&self) -> usize {
        self.state.len().min(2 * CHUNK * self.geometry.lanes)
    }

    fn chunk(&self, chunk: usize) -> &[T] {
        &self.state[chunk * self.chunk_len()..][..self.chunk_len()]
    }

    fn chunk_weights(&self, sample: usize) -> impl Iterator<Item = f64> {
        self.weights.iter().skip(sample).step_by(self.geometry.samples()).copied()
    }

    /// The indices of one sample's amplitudes in some chunks.
    fn indices(&self, chunks: Range<usize>) -> Range<usize> {
        let each = self.chunk_len() / 2 / self.geometry.samples();
        chunks.start * each..chunks.end * each
    }

    fn amplitude(&self, index: usize, sample: usize) -> C64 {
        let at = self.geometry.offset(index, sample);
        C64::new(self.state[at].into(), self.state[at + self.geometry.lanes].into())
    }

    /// The results of `work` on consecutive ranges of chunks.
    fn each_share<R: Send>(
        &self,
        pool: &ThreadPool<'_>,
        work: impl Fn(Range<usize>, &ThreadPool<'_>) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let chunks = self.state.len() / self.chunk_len();
        let shares = (chunks / 32).clamp(1, 128);
        pool.map(
            shares,
            || Ok(()),
            |(), share, pool| {
                pool.advance(0)?;
                work(share * chunks / shares..(share + 1) * chunks / shares, pool)
            },
        )
    }
}
