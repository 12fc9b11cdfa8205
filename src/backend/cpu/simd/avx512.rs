//! AVX-512. `fearless_simd` offers it only from Ice Lake on, which leaves out the many Skylake and Cascade Lake servers.

use std::arch::x86_64::*;
use std::marker::PhantomData;
use std::ops::{Add, AddAssign, Mul, Neg, Sub};

use bytemuck::{cast, cast_slice, cast_slice_mut, pod_read_unaligned};

use super::floats::{Floats, Simd};
use crate::backend::cpu::code::Lanes;
use crate::backend::cpu::real::Real;

#[derive(Clone, Copy)]
pub(super) struct Avx512(());

impl Avx512 {
    pub fn detect(_: fearless_simd::Avx2) -> Option<Self> {
        use std::arch::is_x86_feature_detected as has;
        (has!("avx512f") && has!("avx512bw") && has!("avx512dq") && has!("avx512vl")).then_some(Self(()))
    }
}

impl Simd for Avx512 {
    type Vector<T: Real> = Wide<T>;

    #[inline(always)]
    fn vectorize<R>(self, code: impl FnOnce() -> R) -> R {
        #[inline]
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,bmi1,bmi2,lzcnt,popcnt")]
        fn enabled<R>(code: impl FnOnce() -> R) -> R {
            code()
        }
        // SAFETY: `detect` saw the first four, and its AVX2 has the others.
        unsafe { enabled(code) }
    }
}

/// Only an [`Avx512`] can make one.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Wide<T>(__m512, PhantomData<T>);

/// Calls the first intrinsic for `f32` and the second for `f64`. Each argument is cast to the type that it takes.
macro_rules! intrinsic {
    ($single:ident, $double:ident, $($argument:expr),*) => {
        // SAFETY: these touch no memory, and each caller holds an `Avx512` or a `Wide`.
        Wide(
            unsafe { if size_of::<T>() == 4 { cast($single($(cast($argument)),*)) } else { cast($double($(cast($argument)),*)) } },
            PhantomData,
        )
    };
}

impl<T: Real> Floats<Avx512, T> for Wide<T> {
    /// For each four bytes, whatever the size of a number.
    type Sources = __m512i;

    #[inline(always)]
    fn splat(_: Avx512, value: T) -> Self {
        intrinsic!(_mm512_set1_ps, _mm512_set1_pd, value)
    }

    #[inline(always)]
    fn from_slice(_: Avx512, numbers: &[T]) -> Self {
        Self(pod_read_unaligned(cast_slice(numbers)), PhantomData)
    }

    #[inline(always)]
    fn store_slice(self, numbers: &mut [T]) {
        cast_slice_mut(numbers).copy_from_slice(&cast::<_, [u8; 64]>(self.0));
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, sum: Self) -> Self {
        intrinsic!(_mm512_fmadd_ps, _mm512_fmadd_pd, self.0, factor.0, sum.0)
    }

    #[inline(always)]
    fn select(_: Avx512, lanes: Lanes, chosen: Self, other: Self) -> Self {
        #[target_feature(enable = "avx512f")]
        #[inline]
        fn blend_doubles(lanes: Lanes, other: __m512d, chosen: __m512d) -> __m512d {
            _mm512_mask_blend_pd(lanes as u8, other, chosen)
        }
        intrinsic!(_mm512_mask_blend_ps, blend_doubles, lanes, other.0, chosen.0)
    }

    #[inline(always)]
    fn zip(self, other: Self) -> [Self; 2] {
        let [low, high] = const { [zipped(size_of::<T>() / 4, 0), zipped(size_of::<T>() / 4, 8)] };
        [
            intrinsic!(_mm512_permutex2var_ps, _mm512_permutex2var_ps, self.0, low, other.0),
            intrinsic!(_mm512_permutex2var_ps, _mm512_permutex2var_ps, self.0, high, other.0),
        ]
    }

    #[inline(always)]
    fn sources(_: Avx512, bytes: &[u8]) -> Self::Sources {
        // SAFETY: the caller holds an `Avx512`. Only the low four bits of each word count.
        unsafe { _mm512_srli_epi32::<2>(pod_read_unaligned(bytes)) }
    }

    #[inline(always)]
    fn permute(self, sources: Self::Sources) -> Self {
        intrinsic!(_mm512_permutexvar_ps, _mm512_permutexvar_ps, sources, self.0)
    }

    #[inline(always)]
    fn swap_halves(self) -> Self {
        self.permute(cast([8, 9, 10, 11, 12, 13, 14, 15, 0, 1, 2, 3, 4, 5, 6, 7u32]))
    }
}

/// Takes numbers of `size` words from two vectors in turn, from word `first` of each on.
const fn zipped(size: usize, first: usize) -> [u32; 16] {
    let (mut sources, mut at) = ([0; 16], 0);
    while at < 16 {
        sources[at] = (first + at / (2 * size) * size + at % size + at / size % 2 * 16) as u32;
        at += 1;
    }
    sources
}

macro_rules! operator {
    ($trait:ident, $method:ident, $single:ident, $double:ident) => {
        impl<T: Real> $trait for Wide<T> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                intrinsic!($single, $double, self.0, other.0)
            }
        }
    };
}

operator!(Add, add, _mm512_add_ps, _mm512_add_pd);
operator!(Sub, sub, _mm512_sub_ps, _mm512_sub_pd);
operator!(Mul, mul, _mm512_mul_ps, _mm512_mul_pd);

impl<T: Real> AddAssign for Wide<T> {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl<T: Real> Neg for Wide<T> {
    type Output = Self;

    /// The compiler folds this difference into a multiply-add.
    #[inline(always)]
    fn neg(self) -> Self {
        Self::splat(Avx512(()), T::narrow(-0.0)) - self
    }
}
