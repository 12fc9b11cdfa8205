//! The kernels of constant operations: flips that cannot fold into addresses, and dense blocks.

use fearless_simd::{Select, Simd, SimdBase};

use super::turns::Visit;
use super::vector::{Complex, Exchange, Vector, lanes};
use crate::cpu::real::Real;

/// Exchanges two vectors, or with `N` of 1 two halves of one, in the lanes where the coefficient is 1.
#[inline(never)]
pub(super) fn flip<S: Simd, T: Real, const N: usize>(simd: S, visit: Visit<'_, T>, tile: &mut [T]) {
    simd.vectorize(
        #[inline(always)]
        move || {
            let marks = Complex::<S, T>::read(simd, visit.coefficients, 0);
            let chosen = marks.re.simd_gt(marks.im);
            let exchange = Exchange::new(simd, visit.sweep.lane_targets.first().copied().unwrap_or(0));
            let mut vectors = visit.vectors::<S, N>(tile);
            for next in 1..visit.sweep.visits + 1 {
                let values = vectors.all();
                let others = if N == 1 { exchange.apply(values) } else { values };
                for (partner, own) in values.iter().enumerate() {
                    let other = others[N - 1 - partner];
                    vectors.set(
                        partner,
                        Complex { re: chosen.select(other.re, own.re), im: chosen.select(other.im, own.im) },
                    );
                }
                vectors.advance(next);
            }
        },
    );
}

/// A two-qubit matrix on `N` vectors; the targets that they lack are lanes.
///
/// Each entry a + ib comes as a, -(a + b) and b - a, which multiplies with three products in place of four.
#[inline(never)]
pub(super) fn dense<S: Simd, T: Real, const N: usize>(simd: S, visit: Visit<'_, T>, tile: &mut [T]) {
    simd.vectorize(
        #[inline(always)]
        move || {
            let lanes = lanes::<S, T>();
            let coefficients = &visit.coefficients[..48 * lanes];
            let target = |place: usize| visit.sweep.lane_targets.get(place).copied().unwrap_or(0);
            let (first, second) = (Exchange::new(simd, target(0)), Exchange::new(simd, target(1)));
            let mut vectors = visit.vectors::<S, N>(tile);
            for next in 1..visit.sweep.visits + 1 {
                let mut inputs = [vectors.get(0); 4];
                inputs[..N].copy_from_slice(&vectors.all());
                if N == 2 {
                    [inputs[2], inputs[3]] = first.apply([inputs[0], inputs[1]]);
                } else if N == 1 {
                    [inputs[1]] = first.apply([inputs[0]]);
                    [inputs[2], inputs[3]] = second.apply([inputs[0], inputs[1]]);
                }
                for row in 0..N {
                    let entries = &coefficients[12 * lanes * row..][..12 * lanes];
                    let mut common = entry::<S, T>(simd, entries, 0) * (inputs[0].re + inputs[0].im);
                    for (column, input) in inputs.iter().enumerate().skip(1) {
                        common = fused::<S, T>(
                            entry::<S, T>(simd, entries, 3 * column),
                            input.re + input.im,
                            common,
                        );
                    }
                    let mut output = Complex { re: common, im: common };
                    for (column, input) in inputs.iter().enumerate() {
                        output.re =
                            fused::<S, T>(entry::<S, T>(simd, entries, 3 * column + 1), input.im, output.re);
                        output.im =
                            fused::<S, T>(entry::<S, T>(simd, entries, 3 * column + 2), input.re, output.im);
                    }
                    vectors.set(row, output);
                }
                vectors.advance(next);
            }
        },
    );
}

#[inline(always)]
fn entry<S: Simd, T: Real>(simd: S, entries: &[T], place: usize) -> Vector<S, T> {
    SimdBase::from_slice(simd, &entries[place * lanes::<S, T>()..][..lanes::<S, T>()])
}

#[inline(always)]
fn fused<S: Simd, T: Real>(a: Vector<S, T>, b: Vector<S, T>, sum: Vector<S, T>) -> Vector<S, T> {
    fearless_simd::SimdFloat::mul_add(a, b, sum)
}
