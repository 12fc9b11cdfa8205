//! Cosines and sines of several angles at once, in straight code that the compiler turns into vectors.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2};

/// Up to here, a number of quarter turns times either of their first two parts is exact.
const LARGEST_ANGLE: f64 = 1e6;
/// A quarter turn in three parts. The last is what `f64` leaves out.
const QUARTER: [f64; 3] = {
    let first = f64::from_bits(FRAC_PI_2.to_bits() >> 21 << 21);
    [first, FRAC_PI_2 - first, 6.123_233_995_736_766e-17]
};
/// Adding this rounds to a whole number, which is then in the lowest bits.
const ROUNDER: f64 = (3u64 << 51) as f64;
/// The coefficients of the cosine's series and the sine's in turn. Within an eighth of a turn, the rest is below
/// the last digit.
const SERIES: [f64; 18] = {
    let (mut series, mut power) = ([1.0; 18], 2);
    while power < series.len() {
        series[power] = -series[power - 2] / (power * (power - 1)) as f64;
        power += 1;
    }
    series
};

/// The three slices have the same length.
#[inline(always)]
pub(super) fn cosines_and_sines(angles: &[f64], cosines: &mut [f64], sines: &mut [f64]) {
    for ((angle, cosine), sine) in angles.iter().zip(&mut *cosines).zip(&mut *sines) {
        let rounded = angle * FRAC_2_PI + ROUNDER;
        let (quarters, quadrant) = (rounded - ROUNDER, rounded.to_bits());
        let rest = angle - quarters * QUARTER[0] - quarters * QUARTER[1] - quarters * QUARTER[2];
        let (square, mut even, mut odd) = (rest * rest, 0.0, 0.0);
        for pair in SERIES.chunks_exact(2).rev() {
            (even, odd) = (even * square + pair[0], odd * square + pair[1]);
        }
        let (cos, sin) = if quadrant & 1 == 0 { (even, odd * rest) } else { (-odd * rest, even) };
        (*cosine, *sine) = if quadrant & 2 == 0 { (cos, sin) } else { (-cos, -sin) };
    }
    for (at, angle) in angles.iter().enumerate().filter(|(_, angle)| angle.abs() > LARGEST_ANGLE) {
        (sines[at], cosines[at]) = angle.sin_cos();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Random;

    #[test]
    fn angles_of_every_size_match_the_library_to_the_last_digits() {
        let mut random = Random::new(0);
        let spread = (0..40_000).map(|at| random.signed() * 10f64.powi(at % 20 - 10));
        let eighths = (-40..40).map(|eighths| f64::from(eighths) * FRAC_PI_2 / 2.0);
        let angles = Vec::from_iter(spread.chain(eighths).chain([LARGEST_ANGLE, -1e300]));
        let (mut cosines, mut sines) = (angles.clone(), angles.clone());
        cosines_and_sines(&angles, &mut cosines, &mut sines);
        for ((angle, cosine), sine) in angles.iter().zip(cosines).zip(sines) {
            for (found, expected) in [(cosine, angle.cos()), (sine, angle.sin())] {
                assert!((found - expected).abs() <= 3.0 * f64::EPSILON * expected.abs(), "{angle}");
            }
        }
    }
}
