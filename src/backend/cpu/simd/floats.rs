//! What the kernels need of an instruction set. `fearless_simd` provides all sets but [AVX-512](super::avx512).

use std::ops::{Add, AddAssign, Mul, Neg, Sub};

use fearless_simd::{Select, SimdBase, SimdFloat, SimdMask};

use crate::backend::cpu::code::Lanes;
use crate::backend::cpu::real::Real;

/// The proof that this processor has an instruction set.
pub(super) trait Simd: Copy + Send + Sync + 'static {
    type Vector<T: Real>: Floats<Self, T>;

    /// Runs code with the instructions enabled. Only what is inlined into it gets them.
    fn vectorize<R>(self, code: impl FnOnce() -> R) -> R;
}

/// A vector, which is laid out as an array of its numbers. Every slice is as long as the vector.
pub(super) trait Floats<S, T>:
    Copy + Add<Output = Self> + AddAssign + Sub<Output = Self> + Mul<Output = Self> + Neg<Output = Self>
{
    /// An order of lanes.
    type Sources: Copy;

    fn splat(simd: S, value: T) -> Self;

    fn from_slice(simd: S, numbers: &[T]) -> Self;

    fn store_slice(self, numbers: &mut [T]);

    /// `self * factor + sum`.
    fn mul_add(self, factor: Self, sum: Self) -> Self;

    /// `chosen` in these lanes, and `other` in the rest.
    fn select(simd: S, lanes: Lanes, chosen: Self, other: Self) -> Self;

    /// The lanes of both in turn.
    fn zip(self, other: Self) -> [Self; 2];

    /// From the byte that each byte comes from. A number's bytes stay together.
    fn sources(simd: S, bytes: &[u8]) -> Self::Sources;

    fn permute(self, sources: Self::Sources) -> Self;

    /// The same within each 16 bytes of a vector of 32, or in the whole of any other. AVX2 does that much faster.
    #[inline(always)]
    fn shuffle(self, sources: Self::Sources) -> Self {
        self.permute(sources)
    }

    fn swap_halves(self) -> Self;
}

impl<S: fearless_simd::Simd> Simd for S {
    type Vector<T: Real> = T::Native<S>;

    #[inline(always)]
    fn vectorize<R>(self, code: impl FnOnce() -> R) -> R {
        fearless_simd::Simd::vectorize(self, code)
    }
}

impl<S: fearless_simd::Simd, T: Real, V: SimdFloat<S, Element = T>> Floats<S, T> for V {
    type Sources = V::ByteVector;

    #[inline(always)]
    fn splat(simd: S, value: T) -> Self {
        SimdBase::splat(simd, value)
    }

    #[inline(always)]
    fn from_slice(simd: S, numbers: &[T]) -> Self {
        SimdBase::from_slice(simd, numbers)
    }

    #[inline(always)]
    fn store_slice(self, numbers: &mut [T]) {
        SimdBase::store_slice(&self, numbers);
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, sum: Self) -> Self {
        SimdFloat::mul_add(self, factor, sum)
    }

    #[inline(always)]
    fn select(simd: S, lanes: Lanes, chosen: Self, other: Self) -> Self {
        V::Mask::from_bitmask(simd, lanes.into()).select(chosen, other)
    }

    #[inline(always)]
    fn zip(self, other: Self) -> [Self; 2] {
        [self.zip_low(other), self.zip_high(other)]
    }

    #[inline(always)]
    fn sources(simd: S, bytes: &[u8]) -> Self::Sources {
        SimdBase::from_slice(simd, bytes)
    }

    #[inline(always)]
    fn permute(self, sources: Self::Sources) -> Self {
        self.swizzle_dyn(sources)
    }

    #[inline(always)]
    fn shuffle(self, sources: Self::Sources) -> Self {
        self.swizzle_dyn_within_blocks(sources)
    }

    #[inline(always)]
    fn swap_halves(self) -> Self {
        match V::LEN {
            8 => self.slide::<4>(self),
            4 => self.slide::<2>(self),
            _ => self.slide::<1>(self),
        }
    }
}
