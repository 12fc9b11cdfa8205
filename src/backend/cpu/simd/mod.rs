//! Every SIMD kernel, written once over the width of a vector and compiled for each instruction set.

#[cfg(target_arch = "x86_64")]
mod avx512;
mod bind;
mod copies;
mod floats;
mod mixers;
mod products;
mod rotations;
mod terms;
mod tile;
mod vector;
mod walker;

use std::sync::Arc;

pub(super) use copies::{LaneCopy, OldAndNew};
use fearless_simd::Level;
use floats::Simd;
pub(super) use products::SLOTS_AT_ONCE;

use super::angles::Angles;
use super::buffer::SharedSlice;
use super::code::PassCode;
use super::readout::{Outcomes, TermGroup};
use super::real::Real;
use crate::support::linalg::C64;

/// A pass's code's coefficients for one direction and the samples of one state.
pub(super) struct BoundPass<'a, T> {
    pub backward: bool,
    /// Has room for the pass's coefficients.
    pub coefficients: &'a mut [T],
    /// One for each loop, or none before the first binding.
    pub settings: &'a mut Vec<Setting>,
}

impl<T> BoundPass<'_, T> {
    /// What the store still has to multiply by.
    fn scale(&self) -> f64 {
        let last = if self.backward { self.settings.first() } else { self.settings.last() };
        last.map_or(1.0, |setting| setting.scale_after)
    }
}

/// How one loop was bound. Scales are in the order of the binding's direction.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Setting {
    /// The scales at which the gradients of its rotations and of its table are gathered.
    rotation_scale: f64,
    table_scale: f64,
    scale_after: f64,
    /// Whether its rotations multiply by their cosines.
    full: bool,
    /// Whether it has to be bound anew for other samples.
    varies: bool,
}

pub(super) struct Tile<'a, T> {
    pub code: &'a PassCode,
    pub bound: &'a BoundPass<'a, T>,
    /// The index of the tile's first vector, and that of the tile that this thread takes next.
    pub first: u64,
    pub next: Option<u64>,
}

/// Room for a tile of both states, and a real vector for each of the pass's coefficients.
pub(super) struct Scratch<'a, T> {
    pub psi: &'a mut [T],
    pub lambda: &'a mut [T],
    pub sums: &'a mut [T],
}

/// The kernels of one instruction set. Each is described where it is defined.
pub(super) trait SimdKernels<T>: Send + Sync {
    fn lanes(&self) -> usize;

    fn bind(&self, code: &PassCode, angles: &Angles<'_>, bound: &mut BoundPass<'_, T>);

    /// # Safety
    /// No other thread may use this tile of the state.
    unsafe fn forward(&self, tile: &Tile<'_, T>, state: SharedSlice<'_, T>, scratch: &mut [T]);

    /// # Safety
    /// No other thread may use this tile of either state.
    unsafe fn backward(
        &self,
        tile: &Tile<'_, T>,
        states: [SharedSlice<'_, T>; 2],
        scratch: Scratch<'_, T>,
        gradients: &mut [f64],
    );

    /// # Safety
    /// No other thread may use the new slots that this reaches.
    unsafe fn add_copies(
        &self,
        copies: &[LaneCopy<T>],
        steps: (OldAndNew, &[OldAndNew]),
        old: &[T],
        new: SharedSlice<'_, T>,
    );

    fn multiply(&self, matrix: &[T], state: &[T], product: &mut [T]) -> f64;

    fn weigh(&self, chunk: &[T], total: &mut [f64]);

    fn weigh_outcomes(&self, chunk: &[T], outcomes: Outcomes, totals: &mut [f64]);

    fn interleave(&self, state: &[T], vectors: &[usize], factor: C64, pairs: &mut [T]);

    fn measure(&self, groups: &[TermGroup], state: &[T], chunk: usize, totals: &mut [f64]);

    fn observe(&self, groups: &[TermGroup], weights: &[T], state: &[T], chunk: usize, lambda: &mut [T]);
}

/// Runs an expression with the instruction set enabled.
macro_rules! vectorized {
    ($simd:expr, $body:expr) => {
        $simd.vectorize(
            #[inline(always)]
            || $body,
        )
    };
}

impl<S: Simd, T: Real> SimdKernels<T> for S {
    fn lanes(&self) -> usize {
        vector::lanes::<S, T>()
    }

    fn bind(&self, code: &PassCode, angles: &Angles<'_>, bound: &mut BoundPass<'_, T>) {
        vectorized!(self, bind::bind(*self, code, angles, bound));
    }

    unsafe fn forward(&self, tile: &Tile<'_, T>, state: SharedSlice<'_, T>, scratch: &mut [T]) {
        // SAFETY: the caller's promise.
        vectorized!(self, unsafe { tile::forward(*self, tile, state, scratch) });
    }

    unsafe fn backward(
        &self,
        tile: &Tile<'_, T>,
        states: [SharedSlice<'_, T>; 2],
        scratch: Scratch<'_, T>,
        gradients: &mut [f64],
    ) {
        // SAFETY: the caller's promise.
        vectorized!(self, unsafe { tile::backward(*self, tile, states, scratch, gradients) });
    }

    unsafe fn add_copies(
        &self,
        copies: &[LaneCopy<T>],
        steps: (OldAndNew, &[OldAndNew]),
        old: &[T],
        new: SharedSlice<'_, T>,
    ) {
        // SAFETY: the caller's promise.
        vectorized!(self, unsafe { copies::add(*self, copies, steps, old, new) });
    }

    fn multiply(&self, matrix: &[T], state: &[T], product: &mut [T]) -> f64 {
        vectorized!(self, products::multiply(*self, matrix, state, product))
    }

    fn weigh(&self, chunk: &[T], total: &mut [f64]) {
        vectorized!(self, terms::weigh(*self, chunk, total));
    }

    fn weigh_outcomes(&self, chunk: &[T], outcomes: Outcomes, totals: &mut [f64]) {
        vectorized!(self, terms::weigh_outcomes::<S, T>(chunk, outcomes, totals));
    }

    fn interleave(&self, state: &[T], vectors: &[usize], factor: C64, pairs: &mut [T]) {
        vectorized!(self, terms::interleave(*self, state, vectors, factor, pairs));
    }

    fn measure(&self, groups: &[TermGroup], state: &[T], chunk: usize, totals: &mut [f64]) {
        vectorized!(self, terms::measure(*self, groups, state, chunk, totals));
    }

    fn observe(&self, groups: &[TermGroup], weights: &[T], state: &[T], chunk: usize, lambda: &mut [T]) {
        vectorized!(self, terms::observe(*self, groups, weights, state, chunk, lambda));
    }
}

/// An instruction set that this processor has.
#[derive(Clone)]
pub(super) struct InstructionSet {
    pub name: &'static str,
    pub single: Arc<dyn SimdKernels<f32>>,
    pub double: Arc<dyn SimdKernels<f64>>,
}

impl InstructionSet {
    fn new(name: &'static str, simd: impl Simd) -> Self {
        Self { name, single: Arc::new(simd), double: Arc::new(simd) }
    }

    /// The fastest comes first. Never empty.
    pub fn available() -> Vec<Self> {
        let level = Level::new();
        #[cfg(target_arch = "x86_64")]
        let sets = [
            level.as_avx2().and_then(avx512::Avx512::detect).map(|simd| Self::new("AVX-512", simd)),
            level.as_avx2().map(|simd| Self::new("AVX2", simd)),
            level.as_sse2().map(|simd| Self::new("SSE2", simd)),
        ];
        #[cfg(target_arch = "aarch64")]
        let sets = [level.as_neon().map(|simd| Self::new("NEON", simd))];
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        let sets = [Some(fearless_simd::dispatch!(level, simd => Self::new("portable", simd)))];
        sets.into_iter().flatten().collect()
    }
}
