//! Complex numbers across the lanes of SIMD vectors.

use super::floats::{Floats, Simd};
use crate::backend::cpu::code::{Lanes, has_many_registers};
use crate::backend::cpu::real::Real;

pub(super) type Vector<S, T> = <S as Simd>::Vector<T>;

#[inline(always)]
pub(super) fn lanes<S: Simd, T: Real>() -> usize {
    size_of::<Vector<S, T>>() / size_of::<T>()
}

#[inline(always)]
pub(super) fn splat<S: Simd, T: Real>(simd: S, value: f64) -> Vector<S, T> {
    Floats::splat(simd, T::narrow(value))
}

/// The lanes in which a lane qubit is 1.
#[inline(always)]
pub(super) fn upper_lanes(qubit_mask: u8) -> Lanes {
    [0xAAAA, 0xCCCC, 0xF0F0, 0xFF00][qubit_mask.trailing_zeros() as usize % 4]
}

pub(super) const fn is_wide<S: Simd, T: Real>() -> bool {
    has_many_registers(size_of::<Complex<S, T>>())
}

/// The contents of one slot.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Complex<S: Simd, T: Real> {
    pub re: Vector<S, T>,
    pub im: Vector<S, T>,
}

/// Half a slot.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Sum<S: Simd, T: Real>(pub Vector<S, T>);

impl<S: Simd, T: Real> Complex<S, T> {
    #[inline(always)]
    pub fn splat(simd: S, re: f64, im: f64) -> Self {
        Self { re: splat::<S, T>(simd, re), im: splat::<S, T>(simd, im) }
    }

    #[inline(always)]
    pub fn read(simd: S, numbers: &[T], slot: usize) -> Self {
        let lanes = lanes::<S, T>();
        let (re, im) = numbers[2 * lanes * slot..][..2 * lanes].split_at(lanes);
        Self { re: Floats::from_slice(simd, re), im: Floats::from_slice(simd, im) }
    }

    #[inline(always)]
    pub fn write(self, numbers: &mut [T], slot: usize) {
        let lanes = lanes::<S, T>();
        let (re, im) = numbers[2 * lanes * slot..][..2 * lanes].split_at_mut(lanes);
        self.re.store_slice(re);
        self.im.store_slice(im);
    }

    #[inline(always)]
    pub fn times(self, other: Self) -> Self {
        Self {
            re: self.re.mul_add(other.re, -(self.im * other.im)),
            im: self.im.mul_add(other.re, self.re * other.im),
        }
    }

    #[inline(always)]
    pub fn scaled(self, factor: Vector<S, T>) -> Self {
        Self { re: self.re * factor, im: self.im * factor }
    }

    /// `self + other * factor`.
    #[inline(always)]
    pub fn plus(self, other: Self, factor: Vector<S, T>) -> Self {
        Self { re: other.re.mul_add(factor, self.re), im: other.im.mul_add(factor, self.im) }
    }

    /// `sum` plus the real part of `conj(self) * other`.
    #[inline(always)]
    pub fn dot(self, other: Self, sum: Vector<S, T>) -> Vector<S, T> {
        self.re.mul_add(other.re, self.im.mul_add(other.im, sum))
    }

    /// `sum` plus the imaginary part of `conj(self) * other`.
    #[inline(always)]
    pub fn cross(self, other: Self, sum: Vector<S, T>) -> Vector<S, T> {
        self.re.mul_add(other.im, self.im.mul_add(-other.re, sum))
    }
}

/// Moves each lane to the one whose number differs in some bits.
#[derive(Clone, Copy)]
pub(super) struct LaneSwap<S: Simd, T: Real> {
    sources: <Vector<S, T> as Floats<S, T>>::Sources,
    within: bool,
    across: bool,
}

/// For each XOR of byte offsets in steps of 4, where in its block each byte of a vector comes from.
const fn sources(block: usize) -> [[u8; 64]; 16] {
    let mut sources = [[0; 64]; 16];
    let mut at = 0;
    while at < 16 * 64 {
        sources[at / 64][at % 64] = ((at % block) ^ (at / 64 * 4)) as u8;
        at += 1;
    }
    sources
}

impl<S: Simd, T: Real> LaneSwap<S, T> {
    const WIDTH: usize = size_of::<Vector<S, T>>();

    #[inline(always)]
    pub fn new(simd: S, lane_bits: u8) -> Self {
        let offset = usize::from(lane_bits) * size_of::<T>();
        // AVX2 shuffles bytes only within halves, so exchanging the halves is a step of its own.
        let across = Self::WIDTH == 32 && offset & 16 != 0;
        let offset = if across { offset - 16 } else { offset };
        let sources = const { &sources(if Self::WIDTH == 64 { 64 } else { 16 }) };
        let sources = Vector::<S, T>::sources(simd, &sources[offset / 4][..Self::WIDTH]);
        Self { sources, within: offset != 0, across }
    }

    #[inline(always)]
    pub fn apply<const N: usize>(&self, mut values: [Complex<S, T>; N]) -> [Complex<S, T>; N] {
        if self.across {
            for value in &mut values {
                *value = Complex { re: value.re.swap_halves(), im: value.im.swap_halves() };
            }
        }
        if self.within {
            for value in &mut values {
                *value = Complex { re: value.re.shuffle(self.sources), im: value.im.shuffle(self.sources) };
            }
        }
        values
    }

    /// Replaces each vector by a function of its place, itself and its exchanged self. It serves one lane qubit.
    #[inline(always)]
    pub fn pair(
        &self,
        values: &mut [Vector<S, T>],
        mut combine: impl FnMut(usize, Vector<S, T>, Vector<S, T>) -> Vector<S, T>,
    ) {
        // One branch for all the vectors. A single lane qubit lies either across the halves or within them.
        if self.across {
            for (place, value) in values.iter_mut().enumerate() {
                *value = combine(place, *value, value.swap_halves());
            }
        } else {
            for (place, value) in values.iter_mut().enumerate() {
                *value = combine(place, *value, value.shuffle(self.sources));
            }
        }
    }
}

/// Exchanges a lane qubit with the qubit that tells two values apart. The mask 0 does nothing, and any other
/// constant compiles to one shuffle for each vector.
#[inline(always)]
pub(super) fn transpose<S: Simd, T: Real>(
    simd: S,
    [zero, one]: [Complex<S, T>; 2],
    qubit_mask: u8,
) -> [Complex<S, T>; 2] {
    if qubit_mask == 0 {
        return [zero, one];
    }
    let mut others = [zero.re, zero.im, one.re, one.im];
    LaneSwap::<S, T>::new(simd, qubit_mask).pair(
        &mut others,
        #[inline(always)]
        |_, _, other| other,
    );
    let upper = upper_lanes(qubit_mask);
    [
        Complex {
            re: Floats::select(simd, upper, others[2], zero.re),
            im: Floats::select(simd, upper, others[3], zero.im),
        },
        Complex {
            re: Floats::select(simd, upper, one.re, others[0]),
            im: Floats::select(simd, upper, one.im, others[1]),
        },
    ]
}
