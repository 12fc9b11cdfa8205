//! Every SIMD kernel, written once over the width of a vector and compiled for each instruction set.

mod bind;
mod mixers;
mod probes;
mod tile;
mod turns;
mod vector;
mod walker;

use std::sync::Arc;

use fearless_simd::{Level, Simd};

use super::angles::Angles;
use super::buffer::Shared;
use super::readout::Family;
use super::real::Real;
use super::route::Route;

/// A route's coefficients for one direction and the samples of one state.
pub(super) struct Binding<'a, T> {
    pub backward: bool,
    /// Has room for the route's coefficients.
    pub coefficients: &'a mut [T],
    /// One for each sweep, or none before the first binding.
    pub settings: &'a mut Vec<Setting>,
}

impl<T> Binding<'_, T> {
    /// What the store still has to multiply by.
    fn scale(&self) -> f64 {
        let last = if self.backward { self.settings.first() } else { self.settings.last() };
        last.map_or(1.0, |setting| setting.scale_after)
    }
}

/// How one sweep was bound. Scales are in the order of the binding's direction.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Setting {
    scale_before: f64,
    scale_after: f64,
    /// Whether its turns multiply by their cosines.
    full: bool,
    /// Whether it has to be bound anew for other samples.
    varies: bool,
}

pub(super) struct Tile<'a, T> {
    pub route: &'a Route,
    pub binding: &'a Binding<'a, T>,
    /// The index of the tile's first vector, and that of the tile that this thread takes next.
    pub first: u64,
    pub next: Option<u64>,
}

/// Room for a tile of both states, and a real vector for each of the route's coefficients.
pub(super) struct Scratch<'a, T> {
    pub psi: &'a mut [T],
    pub lambda: &'a mut [T],
    pub sums: &'a mut [T],
}

/// The kernels of one instruction set. Each is described where it is defined.
pub(super) trait Kernels<T>: Send + Sync {
    fn lanes(&self) -> usize;

    fn bind(&self, route: &Route, angles: &Angles<'_>, binding: &mut Binding<'_, T>);

    /// # Safety
    /// No other thread may use this tile of the state.
    unsafe fn forward(&self, tile: &Tile<'_, T>, state: Shared<'_, T>, scratch: &mut [T]);

    /// # Safety
    /// No other thread may use this tile of either state.
    unsafe fn backward(
        &self,
        tile: &Tile<'_, T>,
        states: [Shared<'_, T>; 2],
        scratch: Scratch<'_, T>,
        gradients: &mut [f64],
    );

    fn weigh(&self, chunk: &[T], total: &mut [f64]);

    fn measure(&self, families: &[Family], state: &[T], chunk: usize, totals: &mut [f64]);

    fn observe(&self, families: &[Family], weights: &[T], state: &[T], chunk: usize, lambda: &mut [T]);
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

impl<S: Simd, T: Real> Kernels<T> for S {
    fn lanes(&self) -> usize {
        vector::lanes::<S, T>()
    }

    fn bind(&self, route: &Route, angles: &Angles<'_>, binding: &mut Binding<'_, T>) {
        vectorized!(self, bind::bind(*self, route, angles, binding));
    }

    unsafe fn forward(&self, tile: &Tile<'_, T>, state: Shared<'_, T>, scratch: &mut [T]) {
        // SAFETY: the caller's promise.
        vectorized!(self, unsafe { tile::forward(*self, tile, state, scratch) });
    }

    unsafe fn backward(
        &self,
        tile: &Tile<'_, T>,
        states: [Shared<'_, T>; 2],
        scratch: Scratch<'_, T>,
        gradients: &mut [f64],
    ) {
        // SAFETY: the caller's promise.
        vectorized!(self, unsafe { tile::backward(*self, tile, states, scratch, gradients) });
    }

    fn weigh(&self, chunk: &[T], total: &mut [f64]) {
        vectorized!(self, probes::weigh(*self, chunk, total));
    }

    fn measure(&self, families: &[Family], state: &[T], chunk: usize, totals: &mut [f64]) {
        vectorized!(self, probes::measure(*self, families, state, chunk, totals));
    }

    fn observe(&self, families: &[Family], weights: &[T], state: &[T], chunk: usize, lambda: &mut [T]) {
        vectorized!(self, probes::observe(*self, families, weights, state, chunk, lambda));
    }
}

/// An instruction set that this processor has.
#[derive(Clone)]
pub(super) struct InstructionSet {
    pub name: &'static str,
    pub single: Arc<dyn Kernels<f32>>,
    pub double: Arc<dyn Kernels<f64>>,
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
            level.as_avx512().map(|simd| Self::new("AVX-512", simd)),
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
