//! Unchecked access to slots, made safe by one check for a whole loop.
//!
//! A walker only reaches XORs of offsets that were checked when it was made, and the aligned offsets
//! below a power of two are closed under XOR.

use std::marker::PhantomData;

use super::floats::Simd;
use super::vector::{Complex, Sum, Vector};
use crate::backend::cpu::code::Walk;
use crate::backend::cpu::real::Real;

/// The two parts of a slot.
pub(super) const REAL: usize = 0;
pub(super) const IMAGINARY: usize = 1;

pub(super) type Slots<'a, S, T, const N: usize> = Walker<'a, &'a mut [T], Complex<S, T>, N>;

/// Visits `N` values of type `V` at a time, which differ along the walk's axes. With `HALVED`, the
/// values are half as large as slots, and so are all offsets. `B` is the borrow of the memory.
pub(super) struct Walker<'a, B, V, const N: usize, const HALVED: bool = false> {
    memory: *mut u8,
    at: usize,
    steps: &'a [u32; 16],
    partners: [usize; N],
    borrow: PhantomData<(B, V)>,
}

/// Types that any bit pattern fills and that have no padding: SIMD vectors of floats and pairs of them.
///
/// # Safety
/// Implement it for nothing else.
pub(super) unsafe trait Plain: Copy {}

impl<'a, B, V: Plain, const N: usize, const HALVED: bool> Walker<'a, B, V, N, HALVED> {
    #[inline(always)]
    fn checked(memory: *mut u8, bytes: usize, walk: &'a Walk, start: u32) -> Self {
        let mut partners = [0; N];
        for axis in 0..N.ilog2() as usize {
            for known in 0..1 << axis {
                partners[known | 1 << axis] = partners[known] ^ walk.axes[axis] as usize;
            }
        }
        let reach = ((walk.reach() | start) >> u32::from(HALVED)) as usize;
        assert!(
            reach < bytes && reach.is_multiple_of(size_of::<V>()) && bytes.is_multiple_of(size_of::<V>())
        );
        Self { memory, at: start as usize, steps: &walk.steps, partners, borrow: PhantomData }
    }

    /// Goes on to visit number `visit`, from the one before it.
    #[inline(always)]
    pub fn advance(&mut self, visit: u32) {
        self.at ^= self.steps[visit.trailing_zeros() as usize % 16] as usize;
    }

    #[inline(always)]
    fn place(&self, partner: usize) -> *mut V {
        self.memory.wrapping_add((self.at ^ self.partners[partner]) >> u32::from(HALVED)).cast()
    }

    #[inline(always)]
    pub fn get(&self, partner: usize) -> V {
        // SAFETY: the offset is a XOR of checked ones, so it has no bit that their union lacks, and lies
        // inside the borrowed memory. Any bits there are a valid `V`.
        unsafe { self.place(partner).read_unaligned() }
    }

    #[inline(always)]
    pub fn all(&self) -> [V; N] {
        let mut values = [self.get(0); N];
        for (partner, value) in values.iter_mut().enumerate().skip(1) {
            *value = self.get(partner);
        }
        values
    }
}

impl<'a, T: bytemuck::Pod, V: Plain, const N: usize> Walker<'a, &'a [T], V, N> {
    #[inline(always)]
    pub fn reading(memory: &'a [T], walk: &'a Walk, start: u32) -> Self {
        Self::checked(memory.as_ptr().cast_mut().cast(), size_of_val(memory), walk, start)
    }
}

impl<'a, T: bytemuck::Pod, V: Plain, const N: usize, const HALVED: bool>
    Walker<'a, &'a mut [T], V, N, HALVED>
{
    #[inline(always)]
    pub fn writing(memory: &'a mut [T], walk: &'a Walk, start: u32) -> Self {
        Self::checked(memory.as_mut_ptr().cast(), size_of_val(memory), walk, start)
    }

    #[inline(always)]
    pub fn set(&mut self, partner: usize, value: V) {
        // SAFETY: as in `get`, and the borrow is exclusive.
        unsafe { self.place(partner).write_unaligned(value) }
    }
}

// SAFETY: a vector is laid out as an array of its floats; its token has no size, and exists wherever `S` is named.
unsafe impl<S: Simd, T: Real> Plain for Sum<S, T> {}
// SAFETY: two such vectors.
unsafe impl<S: Simd, T: Real> Plain for Complex<S, T> {}

impl<S: Simd, T: Real, const N: usize> Slots<'_, S, T, N> {
    #[inline(always)]
    fn part_place(&self, partner: usize, part: usize) -> *mut Vector<S, T> {
        self.place(partner).cast::<Vector<S, T>>().wrapping_add(part & 1)
    }

    #[inline(always)]
    pub fn part(&self, partner: usize, part: usize) -> Vector<S, T> {
        // SAFETY: as in `get`; a slot is two vectors.
        unsafe { self.part_place(partner, part).read_unaligned() }
    }

    #[inline(always)]
    pub fn set_part(&mut self, partner: usize, part: usize, value: Vector<S, T>) {
        // SAFETY: as in `set`; a slot is two vectors.
        unsafe { self.part_place(partner, part).write_unaligned(value) }
    }

    #[inline(always)]
    pub fn parts(&self, part: usize) -> [Vector<S, T>; N] {
        let mut values = [self.part(0, part); N];
        for (partner, value) in values.iter_mut().enumerate().skip(1) {
            *value = self.part(partner, part);
        }
        values
    }

    #[inline(always)]
    pub fn set_parts(&mut self, part: usize, values: [Vector<S, T>; N]) {
        for (partner, value) in values.into_iter().enumerate() {
            self.set_part(partner, part, value);
        }
    }
}
