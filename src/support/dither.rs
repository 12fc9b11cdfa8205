//! Rounding to f32 whose errors cancel along a circuit.
//!
//! A gate that repeats would otherwise be rounded the same way each time, and its errors would add up.

/// The bits of an f64's fraction that an f32 lacks.
const LOST_BITS: u32 = f64::MANTISSA_DIGITS - f32::MANTISSA_DIGITS;
/// The golden ratio as a fraction of 2^32. Its multiples spread evenly, also when some are skipped regularly.
const GOLDEN: u32 = 0x9e37_79b9;

/// One of the two f32 numbers around `value`, so that their mean over many places is `value`.
#[inline(always)]
pub(crate) fn dithered(value: f64, place: u32) -> f64 {
    let threshold = (place.wrapping_mul(GOLDEN) ^ 1 << 31) >> (u32::BITS - LOST_BITS);
    f64::from_bits((value.to_bits() + u64::from(threshold)) >> LOST_BITS << LOST_BITS)
}
