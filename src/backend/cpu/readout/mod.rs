//! Reads results from a final state. Work is cut the same way for any number of threads, so sums repeat exactly.

mod amplitudes;
mod groups;
mod marginals;
mod outcomes;
mod values;

use std::ops::Range;

pub(crate) use groups::{GroupedTerms, TermGroup};
pub(crate) use marginals::Outcomes;

use smallvec::SmallVec;

use super::code::{LaneLayout, MOST_LANES};
use super::real::Real;
use super::simd::SimdKernels;
use super::threads::ThreadPool;
use crate::ir::plan::Plan;
use crate::support::error::Result;
use crate::support::linalg::{C64, add};

/// The vectors that are read together.
pub(crate) const CHUNK: usize = 64;

/// Sums, which for a tiny state take less time to find than to allocate.
type SmallSums = SmallVec<[f64; 2 * MOST_LANES]>;

/// A final state, which holds one sample or one in each lane.
pub(super) struct Final<'a, T> {
    plan: &'a Plan,
    geometry: LaneLayout,
    kernels: &'a dyn SimdKernels<T>,
    state: &'a [T],
    /// The squared norm of each chunk of each sample, with the sample varying fastest.
    weights: SmallSums,
    /// The squared norm of each sample.
    pub norms: [f64; MOST_LANES],
}

impl<'a, T: Real> Final<'a, T> {
    /// Without the sweep that finds the norms, which only some reads need.
    pub fn unweighed(
        plan: &'a Plan,
        geometry: LaneLayout,
        kernels: &'a dyn SimdKernels<T>,
        state: &'a [T],
    ) -> Self {
        Self { plan, geometry, kernels, state, weights: SmallSums::new(), norms: [0.0; MOST_LANES] }
    }

    pub fn new(
        plan: &'a Plan,
        geometry: LaneLayout,
        kernels: &'a dyn SimdKernels<T>,
        state: &'a [T],
        pool: &ThreadPool<'_>,
    ) -> Result<Self> {
        let mut this = Self::unweighed(plan, geometry, kernels, state);
        let weigh = |chunks: Range<usize>, _: &ThreadPool<'_>| {
            let mut weights = SmallSums::with_capacity(chunks.len() * geometry.samples());
            for chunk in chunks {
                let lanes = &mut [0.0; MOST_LANES][..geometry.lanes];
                kernels.weigh(this.chunk(chunk), lanes);
                weights.extend((0..geometry.samples()).map(|sample| geometry.total(lanes, sample)));
            }
            Ok(weights)
        };
        this.weights = this.each_share(pool, weigh, |all, more| all.extend_from_slice(&more))?;
        for weights in this.weights.chunks_exact(geometry.samples()) {
            add(&mut this.norms, weights);
        }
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

    fn chunks(&self) -> usize {
        self.state.len() >> self.chunk_len().trailing_zeros()
    }

    /// The results of `work` on consecutive ranges of chunks, merged in their order.
    fn each_share<R: Send + Default>(
        &self,
        pool: &ThreadPool<'_>,
        work: impl Fn(Range<usize>, &ThreadPool<'_>) -> Result<R> + Sync,
        merge: impl Fn(&mut R, R),
    ) -> Result<R> {
        let chunks = self.chunks();
        let shares = (chunks / 32).min(128);
        if shares <= 1 {
            return work(0..chunks, pool);
        }
        let share = |(): &mut (), share: usize, pool: &ThreadPool<'_>| {
            pool.advance(0)?;
            work(share * chunks / shares..(share + 1) * chunks / shares, pool)
        };
        let mut parts = pool.map(shares, || Ok(()), share)?.into_iter();
        let mut all = parts.next().unwrap_or_default();
        parts.for_each(|part| merge(&mut all, part));
        Ok(all)
    }
}
