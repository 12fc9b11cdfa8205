//! The kernels of constant operations: controlled X gates that cannot fold into addresses, and dense blocks.

use fearless_simd::{Simd, SimdBase};

use super::rotations::Visit;
use super::vector::{Complex, Exchange, Vector, lanes};
use super::walker::{IMAGINARY, REAL};
use crate::backend::cpu::real::Real;

/// Exchanges partners along the first axis, or with `WITHIN` along a lane qubit, in the lanes that the
/// coefficient marks: it holds 1 for those that stay and i for the others.
///
/// Products with 0 and 1 are exact. A blend would compile to masked stores, which are slow on AMD.
#[inline(never)]
pub(super) fn cx<S: Simd, T: Real, const WITHIN: bool>(simd: S, visit: Visit<'_, T>, tile: &mut [T]) {
    simd.vectorize(
        #[inline(always)]
        move || {
            let Complex { re: stay, im: go } = Complex::<S, T>::read(simd, visit.coefficients, 0);
            let exchange =
                Exchange::<S, T>::new(simd, if WITHIN { visit.block_loop.lane_targets[0] } else { 0 });
            let mut slots = visit.vectors::<S, 4>(tile);
            for next in 1..visit.block_loop.visits + 1 {
                for part in [REAL, IMAGINARY] {
                    let mut values = slots.parts(part);
                    if WITHIN {
                        exchange.pair(
                            &mut values,
                            #[inline(always)]
                            |_, own, other| fused::<S, T>(other, go, own * stay),
                        );
                    } else {
                        let others = values;
                        for (partner, value) in values.iter_mut().enumerate() {
                            *value = fused::<S, T>(others[partner ^ 1], go, *value * stay);
                        }
                    }
                    slots.set_parts(part, values);
                }
                slots.advance(next);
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
            let target = |place: usize| visit.block_loop.lane_targets.get(place).copied().unwrap_or(0);
            let (first, second) = (Exchange::new(simd, target(0)), Exchange::new(simd, target(1)));
            let mut vectors = visit.vectors::<S, N>(tile);
            for next in 1..visit.block_loop.visits + 1 {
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
