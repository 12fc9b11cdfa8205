//! The kernels of constant operations: controlled X gates that cannot fold into addresses, and dense blocks.

use fearless_simd::{Simd, SimdBase};

use super::rotations::Visit;
use super::vector::{Complex, Exchange, Vector, lanes, transpose};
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

/// A two-qubit matrix, or with `FACTORED` its [factors](crate::ir::plan::DenseFactors).
///
/// Each target that is a lane first trades places with an idle axis.
#[inline(never)]
pub(super) fn dense<S: Simd, T: Real, const FACTORED: bool>(simd: S, visit: Visit<'_, T>, tile: &mut [T]) {
    simd.vectorize(
        #[inline(always)]
        move || match visit.block_loop.lane_targets[..] {
            [] => dense_at::<S, T, FACTORED>(simd, visit, tile, [0, 0]),
            [1] => dense_at::<S, T, FACTORED>(simd, visit, tile, [0, 1]),
            [2] if lanes::<S, T>() > 2 => dense_at::<S, T, FACTORED>(simd, visit, tile, [0, 2]),
            [4] if lanes::<S, T>() > 4 => dense_at::<S, T, FACTORED>(simd, visit, tile, [0, 4]),
            [8] if lanes::<S, T>() > 8 => dense_at::<S, T, FACTORED>(simd, visit, tile, [0, 8]),
            [first, .., second] | [first @ second] => {
                dense_at::<S, T, FACTORED>(simd, visit, tile, [first, second]);
            }
        },
    );
}

#[inline(always)]
fn dense_at<S: Simd, T: Real, const FACTORED: bool>(
    simd: S,
    visit: Visit<'_, T>,
    tile: &mut [T],
    lane_targets: [u8; 2],
) {
    let coefficients = &visit.coefficients[..48 * lanes::<S, T>()];
    let mut slots = visit.vectors::<S, 4>(tile);
    for next in 1..visit.block_loop.visits + 1 {
        let inputs = transposed(simd, slots.all(), lane_targets);
        let mut outputs = inputs;
        if FACTORED {
            let [a0, rest @ ..] = inputs;
            [outputs[1], outputs[2], outputs[3]] = product(simd, coefficients, rest);
            let (cosine, sine) =
                (entry::<S, T>(simd, coefficients, 27), entry::<S, T>(simd, coefficients, 28));
            outputs[0] = outputs[3].scaled(entry::<S, T>(simd, coefficients, 29)).plus(a0, cosine);
            outputs[3] = outputs[3].plus(a0, sine);
        } else {
            outputs = product(simd, coefficients, inputs);
        }
        for (partner, output) in transposed(simd, outputs, lane_targets).into_iter().enumerate() {
            slots.set(partner, output);
        }
        slots.advance(next);
    }
}

/// A matrix, whose entries come as their [`three_products`](crate::ir::plan::three_products), times a vector.
#[inline(always)]
fn product<S: Simd, T: Real, const N: usize>(
    simd: S,
    entries: &[T],
    inputs: [Complex<S, T>; N],
) -> [Complex<S, T>; N] {
    let mut outputs = inputs;
    for (row, output) in outputs.iter_mut().enumerate() {
        let entries = &entries[3 * N * lanes::<S, T>() * row..];
        let mut common = entry::<S, T>(simd, entries, 0) * (inputs[0].re + inputs[0].im);
        for (column, input) in inputs.iter().enumerate().skip(1) {
            common = fused::<S, T>(entry::<S, T>(simd, entries, 3 * column), input.re + input.im, common);
        }
        *output = Complex { re: common, im: common };
        for (column, input) in inputs.iter().enumerate() {
            output.re = fused::<S, T>(entry::<S, T>(simd, entries, 3 * column + 1), input.im, output.re);
            output.im = fused::<S, T>(entry::<S, T>(simd, entries, 3 * column + 2), input.re, output.im);
        }
    }
    outputs
}

/// Exchanges each axis of a visit with a lane qubit, or with none for the mask 0.
#[inline(always)]
fn transposed<S: Simd, T: Real>(
    simd: S,
    [a, b, c, d]: [Complex<S, T>; 4],
    [first, second]: [u8; 2],
) -> [Complex<S, T>; 4] {
    let ([a, b], [c, d]) = (transpose(simd, [a, b], first), transpose(simd, [c, d], first));
    let ([a, c], [b, d]) = (transpose(simd, [a, c], second), transpose(simd, [b, d], second));
    [a, b, c, d]
}

#[inline(always)]
fn entry<S: Simd, T: Real>(simd: S, entries: &[T], place: usize) -> Vector<S, T> {
    SimdBase::from_slice(simd, &entries[place * lanes::<S, T>()..][..lanes::<S, T>()])
}

#[inline(always)]
fn fused<S: Simd, T: Real>(a: Vector<S, T>, b: Vector<S, T>, sum: Vector<S, T>) -> Vector<S, T> {
    fearless_simd::SimdFloat::mul_add(a, b, sum)
}
