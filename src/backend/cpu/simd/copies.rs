//! Adds multiples of old amplitudes to new ones, with the lanes in any order.

use super::floats::{Floats, Simd};
use super::vector::{Complex, Vector, lanes};
use crate::backend::cpu::buffer::SharedSlice;
use crate::backend::cpu::code::MOST_LANES;
use crate::backend::cpu::real::Real;

/// A place among old states and one in a new state, or a step of both.
pub(crate) type OldAndNew = (usize, usize);

/// What one old slot adds to one new slot.
pub(crate) struct LaneCopy<T> {
    pub slots: OldAndNew,
    /// The old lane of each new one, XOR its own number.
    pub exchanges: [u8; MOST_LANES],
    /// Laid out as a slot, with 0 in the lanes that get nothing.
    pub factors: [T; 2 * MOST_LANES],
}

/// Makes each copy at every combination of some steps from `origin`. A *carry* is the XOR of the first steps, and
/// one more follows that of them all.
///
/// # Safety
/// No other thread may use the new slots that this reaches.
#[inline(always)]
pub(super) unsafe fn add<S: Simd, T: Real>(
    simd: S,
    copies: &[LaneCopy<T>],
    (origin, carries): (OldAndNew, &[OldAndNew]),
    old: &[T],
    new: SharedSlice<'_, T>,
) {
    let (lanes, words) = (lanes::<S, T>(), size_of::<T>() / 4);
    for copy in copies {
        let factor = Complex::<S, T>::read(simd, &copy.factors, 0);
        let (mut sources, is_moved) = ([0u32; MOST_LANES], copy.exchanges != [0; MOST_LANES]);
        for (word, bytes) in sources.iter_mut().enumerate().take(lanes * words) {
            let source = (word ^ (usize::from(copy.exchanges[word / words]) * words)) as u32;
            *bytes = u32::from_ne_bytes([0, 1, 2, 3]) + 0x0404_0404 * source;
        }
        let sources = Vector::<S, T>::sources(simd, bytemuck::cast_slice(&sources[..lanes * words]));
        let (mut from, mut to) = (copy.slots.0 ^ origin.0, copy.slots.1 ^ origin.1);
        for count in 0..1usize << (carries.len() - 1) {
            let mut value = Complex::<S, T>::read(simd, old, from);
            if is_moved {
                value = Complex { re: value.re.permute(sources), im: value.im.permute(sources) };
            }
            // SAFETY: the caller's promise.
            let slot = unsafe { new.part(to, 2 * lanes) };
            let turned = Complex { re: -value.im, im: value.re };
            Complex::read(simd, slot, 0).plus(value, factor.re).plus(turned, factor.im).write(slot, 0);
            let carry = carries[count.trailing_ones() as usize];
            (from, to) = (from ^ carry.0, to ^ carry.1);
        }
    }
}
