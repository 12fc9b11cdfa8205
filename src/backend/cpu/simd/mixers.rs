//! The kernels of constant operations: controlled X gates that cannot fold into addresses, and dense blocks.

use super::floats::{Floats, Simd};
use super::rotations::Visit;
use super::vector::{Complex, LaneSwap, Vector, is_wide, lanes, transpose};
use super::walker::{IMAGINARY, REAL};
use crate::backend::cpu::code::DENSE_NUMBERS;
use crate::backend::cpu::real::Real;

/// Each [`DenseForm`](crate::backend::cpu::code::DenseForm) as a constant of a kernel.
pub(super) const COMPLEX_ENTRIES: u8 = 0;
pub(super) const REAL_ENTRIES: u8 = 1;
pub(super) const FACTORED: u8 = 2;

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
                LaneSwap::<S, T>::new(simd, if WITHIN { visit.block_loop.lane_targets[0] } else { 0 });
            let mut slots = visit.vectors::<S, 4>(tile);
            for next in 1..visit.block_loop.visits + 1 {
                for part in [REAL, IMAGINARY] {
                    let mut values = slots.parts(part);
                    if WITHIN {
                        exchange.pair(
                            &mut values,
                            #[inline(always)]
                            |_, own, other| other.mul_add(go, own * stay),
                        );
                    } else {
                        let others = values;
                        for (partner, value) in values.iter_mut().enumerate() {
                            *value = others[partner ^ 1].mul_add(go, *value * stay);
                        }
                    }
                    slots.set_parts(part, values);
                }
                slots.advance(next);
            }
        },
    );
}

/// Reorders the lanes. The coefficient holds, for each byte of a vector, the one that it comes from.
#[inline(never)]
pub(super) fn permute<S: Simd, T: Real>(simd: S, visit: Visit<'_, T>, tile: &mut [T]) {
    simd.vectorize(
        #[inline(always)]
        move || {
            let sources =
                Vector::<S, T>::sources(simd, bytemuck::cast_slice(&visit.coefficients[..lanes::<S, T>()]));
            let mut slots = visit.vectors::<S, 4>(tile);
            for next in 1..visit.block_loop.visits + 1 {
                for (partner, Complex { re, im }) in slots.all().into_iter().enumerate() {
                    slots.set(partner, Complex { re: re.permute(sources), im: im.permute(sources) });
                }
                slots.advance(next);
            }
        },
    );
}

/// A two-qubit matrix, in one of the three forms.
///
/// Each target that is a lane first trades places with an idle axis.
#[inline(never)]
pub(super) fn dense<S: Simd, T: Real, const FORM: u8>(simd: S, visit: Visit<'_, T>, tile: &mut [T]) {
    simd.vectorize(
        #[inline(always)]
        move || match visit.block_loop.lane_targets[..] {
            [] => dense_at::<S, T, FORM>(simd, visit, tile, [0, 0]),
            [1] => dense_at::<S, T, FORM>(simd, visit, tile, [0, 1]),
            [2] if lanes::<S, T>() > 2 => dense_at::<S, T, FORM>(simd, visit, tile, [0, 2]),
            [4] if lanes::<S, T>() > 4 => dense_at::<S, T, FORM>(simd, visit, tile, [0, 4]),
            [8] if lanes::<S, T>() > 8 => dense_at::<S, T, FORM>(simd, visit, tile, [0, 8]),
            ref both => dense_at::<S, T, FORM>(simd, visit, tile, [both[0], both[1]]),
        },
    );
}

#[inline(always)]
fn dense_at<S: Simd, T: Real, const FORM: u8>(
    simd: S,
    visit: Visit<'_, T>,
    tile: &mut [T],
    lane_targets: [u8; 2],
) {
    // A copy can stay in registers.
    let entries: [[T; 3]; 16] =
        bytemuck::pod_read_unaligned(bytemuck::cast_slice(&visit.coefficients[..DENSE_NUMBERS]));
    let mut slots = visit.vectors::<S, 4>(tile);
    for next in 1..visit.block_loop.visits + 1 {
        let inputs = transposed(simd, slots.all(), lane_targets);
        let mut outputs = inputs;
        if FORM == FACTORED {
            let ([a0, rest @ ..], [cosine, sine, tangent]) = (inputs, spread::<S, T>(simd, entries[9]));
            [outputs[1], outputs[2], outputs[3]] = product(simd, &entries, rest);
            outputs[0] = outputs[3].scaled(tangent).plus(a0, cosine);
            outputs[3] = outputs[3].plus(a0, sine);
        } else if FORM == REAL_ENTRIES {
            outputs = [
                real_row(simd, &entries, 0, inputs),
                real_row(simd, &entries, 1, inputs),
                real_row(simd, &entries, 2, inputs),
                real_row(simd, &entries, 3, inputs),
            ];
        } else {
            outputs = product(simd, &entries, inputs);
        }
        for (partner, output) in transposed(simd, outputs, lane_targets).into_iter().enumerate() {
            slots.set(partner, output);
        }
        slots.advance(next);
    }
}

/// It is written out because iterators that are not inlined here keep the vectors in memory, at three times the cost.
#[inline(always)]
fn real_row<S: Simd, T: Real>(
    simd: S,
    entries: &[[T; 3]; 16],
    row: usize,
    [a, b, c, d]: [Complex<S, T>; 4],
) -> Complex<S, T> {
    a.scaled(Floats::splat(simd, entries[4 * row][0]))
        .plus(b, Floats::splat(simd, entries[4 * row + 1][0]))
        .plus(c, Floats::splat(simd, entries[4 * row + 2][0]))
        .plus(d, Floats::splat(simd, entries[4 * row + 3][0]))
}

/// A matrix times a vector. Three real products for each complex one are fewer, but need more numbers than
/// registers hold.
#[inline(always)]
fn product<S: Simd, T: Real, const N: usize>(
    simd: S,
    entries: &[[T; 3]; 16],
    inputs: [Complex<S, T>; N],
) -> [Complex<S, T>; N] {
    let mut outputs = inputs;
    for (row, output) in outputs.iter_mut().enumerate() {
        let [first, second, _] = spread::<S, T>(simd, entries[N * row]);
        if const { is_wide::<S, T>() } {
            *output = inputs[0].times(Complex { re: first, im: second });
            for (column, input) in inputs.into_iter().enumerate().skip(1) {
                let [re, im, _] = spread::<S, T>(simd, entries[N * row + column]);
                *output = output.plus(input, re).plus(Complex { re: -input.im, im: input.re }, im);
            }
        } else {
            let mut common = first * (inputs[0].re + inputs[0].im);
            for (column, input) in inputs.iter().enumerate().skip(1) {
                common =
                    spread::<S, T>(simd, entries[N * row + column])[0].mul_add(input.re + input.im, common);
            }
            *output = Complex { re: common, im: common };
            for (column, input) in inputs.iter().enumerate() {
                let [_, p, q] = spread::<S, T>(simd, entries[N * row + column]);
                *output = Complex { re: p.mul_add(input.im, output.re), im: q.mul_add(input.re, output.im) };
            }
        }
    }
    outputs
}

#[inline(always)]
fn spread<S: Simd, T: Real>(simd: S, [a, b, c]: [T; 3]) -> [Vector<S, T>; 3] {
    [Floats::splat(simd, a), Floats::splat(simd, b), Floats::splat(simd, c)]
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
