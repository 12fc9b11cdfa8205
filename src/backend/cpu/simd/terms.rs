//! Expectations of Pauli strings, and the state that a weighted sum of them makes, a chunk at a time.
//!
//! The terms of a group differ only in their signs, so a Walsh-Hadamard transform serves them all at once.

use super::floats::{Floats, Simd};
use super::tile::add;
use super::vector::{Complex, LaneSwap, Vector, lanes, splat};
use crate::backend::cpu::code::MOST_LANES;
use crate::backend::cpu::readout::{CHUNK, Outcomes, TermGroup};
use crate::backend::cpu::real::Real;
use crate::support::bits::{bits, odd};
use crate::support::linalg::C64;

/// With more members than this, a group repays the transform.
const MOST_DIRECT: usize = 4;

/// A chunk's signs are the products of those of its rows and its columns. A row of this many stays in registers.
const ROW: usize = 8;

/// Adds the squared norm of each lane to `total`.
#[inline(always)]
pub(super) fn weigh<S: Simd, T: Real>(simd: S, chunk: &[T], total: &mut [f64]) {
    let mut sums = [splat::<S, T>(simd, 0.0); 4];
    let mut vectors = chunk.chunks_exact(4 * lanes::<S, T>());
    for four in &mut vectors {
        for (sum, numbers) in sums.iter_mut().zip(four.chunks_exact(lanes::<S, T>())) {
            let vector = Vector::<S, T>::from_slice(simd, numbers);
            *sum = vector.mul_add(vector, *sum);
        }
    }
    if !vectors.remainder().is_empty() {
        let only = Complex::<S, T>::read(simd, vectors.remainder(), 0);
        sums[0] = only.dot(only, sums[0]);
    }
    add::<S, T>((sums[0] + sums[1]) + (sums[2] + sums[3]), 1.0, total);
}

/// Adds the squared norms in each slot to the lanes of its outcome in `totals`.
#[inline(always)]
pub(super) fn weigh_outcomes<S: Simd, T: Real>(chunk: &[T], outcomes: Outcomes, totals: &mut [f64]) {
    let lanes = lanes::<S, T>();
    for (slot, (_, outcome)) in chunk.chunks_exact(2 * lanes).zip(outcomes) {
        let squares = &mut [0.0; MOST_LANES][..lanes];
        for (lane, square) in squares.iter_mut().enumerate() {
            let (re, im): (f64, f64) = (slot[lane].into(), slot[lanes + lane].into());
            *square = re * re + im * im;
        }
        totals[outcome * lanes..][..lanes]
            .iter_mut()
            .zip(squares)
            .for_each(|(total, square)| *total += *square);
    }
}

/// Adds chunk number `chunk`'s share of each term to its lanes of `totals`.
#[inline(always)]
pub(super) fn measure<S: Simd, T: Real>(
    simd: S,
    groups: &[TermGroup],
    state: &[T],
    chunk: usize,
    totals: &mut [f64],
) {
    let (lanes, zero) = (lanes::<S, T>(), splat::<S, T>(simd, 0.0));
    let size = CHUNK.min(state.len() / (2 * lanes));
    let own = &state[chunk * size * 2 * lanes..][..size * 2 * lanes];
    let mut products = [zero; CHUNK];
    for group in groups {
        // A chunk and its partner give conjugate terms, so one of them counts twice.
        let partner = chunk ^ (group.x / CHUNK);
        if partner < chunk {
            continue;
        }
        let (other, exchange) =
            (&state[partner * own.len()..][..own.len()], LaneSwap::new(simd, group.lane_x));
        for (at, product) in products[..size].iter_mut().enumerate() {
            let bra = Complex::<S, T>::read(simd, own, at);
            let [ket] = exchange.apply([Complex::read(simd, other, at ^ (group.x % CHUNK))]);
            *product = if group.imaginary { bra.cross(ket, zero) } else { bra.dot(ket, zero) };
        }
        for at in bits(group.excluded & u64::MAX >> (CHUNK - size)) {
            products[usize::from(at)] = zero;
        }
        let direct = group.members.len() <= MOST_DIRECT;
        if !direct {
            transform::<S, T>(&mut products[..size]);
        }
        for member in group.members.iter().filter(|member| member.chunks.holds(chunk as u64)) {
            let sum = match direct {
                true => signed_sum::<S, T>(simd, &products[..size], member.z % CHUNK),
                false => products[member.z % CHUNK],
            };
            let factor = sign(chunk & (member.z / CHUNK)) * if partner == chunk { 1.0 } else { 2.0 };
            add::<S, T>(sum, factor, &mut totals[member.term * lanes..]);
        }
    }
}

/// Sets `lambda`, which is chunk number `chunk`, to the sum of each term times its lanes of `weights` on `state`.
#[inline(always)]
pub(super) fn observe<S: Simd, T: Real>(
    simd: S,
    groups: &[TermGroup],
    weights: &[T],
    state: &[T],
    chunk: usize,
    lambda: &mut [T],
) {
    let (lanes, zero) = (lanes::<S, T>(), splat::<S, T>(simd, 0.0));
    let size = lambda.len() / (2 * lanes);
    let mut factors = [zero; CHUNK];
    lambda.fill(T::default());
    for group in groups {
        let direct = group.members.len() <= MOST_DIRECT;
        factors[..size].fill(zero);
        for member in group.members.iter().filter(|member| member.chunks.holds(chunk as u64)) {
            let weight = Vector::<S, T>::from_slice(simd, &weights[member.term * lanes..][..lanes]);
            let signed = weight * splat::<S, T>(simd, sign(chunk & (member.z / CHUNK)));
            if direct {
                add_signed::<S, T>(simd, &mut factors[..size], signed, member.z % CHUNK);
            } else {
                factors[member.z % CHUNK] += signed;
            }
        }
        if !direct {
            transform::<S, T>(&mut factors[..size]);
        }
        for at in bits(group.excluded) {
            factors[usize::from(at)] = zero;
        }
        let other = &state[(chunk ^ (group.x / CHUNK)) * lambda.len()..][..lambda.len()];
        let exchange = LaneSwap::new(simd, group.lane_x);
        for (at, factor) in factors[..size].iter().enumerate() {
            let [ket] = exchange.apply([Complex::<S, T>::read(simd, other, at ^ (group.x % CHUNK))]);
            let ket = if group.imaginary { Complex { re: ket.im, im: -ket.re } } else { ket };
            Complex::read(simd, lambda, at).plus(ket, *factor).write(lambda, at);
        }
    }
}

#[inline(always)]
fn sign(mask: usize) -> f64 {
    if odd(mask as u64) { -1.0 } else { 1.0 }
}

/// The sum of the values, each with the sign of its place within `z`.
#[inline(always)]
fn signed_sum<S: Simd, T: Real>(simd: S, values: &[Vector<S, T>], z: usize) -> Vector<S, T> {
    let (rows, rest) = values.as_chunks::<ROW>();
    let mut sums = [splat::<S, T>(simd, 0.0); ROW];
    for (place, row) in rows.iter().enumerate() {
        let sign = splat::<S, T>(simd, sign(place & (z / ROW)));
        for (sum, value) in sums.iter_mut().zip(row) {
            *sum = value.mul_add(sign, *sum);
        }
    }
    for (sum, value) in sums.iter_mut().zip(rest) {
        *sum = *value;
    }
    for level in (0..ROW.ilog2()).rev() {
        let sign = splat::<S, T>(simd, sign(z & 1 << level));
        for at in 0..1 << level {
            sums[at] = sums[at + (1 << level)].mul_add(sign, sums[at]);
        }
    }
    sums[0]
}

/// Adds the weight to each value, with the sign of its place within `z`.
#[inline(always)]
fn add_signed<S: Simd, T: Real>(simd: S, values: &mut [Vector<S, T>], weight: Vector<S, T>, z: usize) {
    let mut first = [weight; ROW];
    for level in 0..ROW.ilog2() {
        let sign = splat::<S, T>(simd, sign(z & 1 << level));
        for at in 0..1 << level {
            first[at + (1 << level)] = first[at] * sign;
        }
    }
    let (rows, rest) = values.as_chunks_mut::<ROW>();
    for (place, row) in rows.iter_mut().enumerate() {
        let sign = splat::<S, T>(simd, sign(place & (z / ROW)));
        for (value, own) in row.iter_mut().zip(first) {
            *value = own.mul_add(sign, *value);
        }
    }
    for (value, own) in rest.iter_mut().zip(first) {
        *value += own;
    }
}

#[inline(always)]
fn transform<S: Simd, T: Real>(values: &mut [Vector<S, T>]) {
    for level in 0..values.len().ilog2() {
        for block in values.chunks_exact_mut(2 << level) {
            let (low, high) = block.split_at_mut(1 << level);
            for (a, b) in low.iter_mut().zip(high) {
                (*a, *b) = (*a + *b, *a - *b);
            }
        }
    }
}

/// Writes the amplitudes of these vectors, times a factor, each with its real part next to its imaginary part.
#[inline(always)]
pub(super) fn interleave<S: Simd, T: Real>(
    simd: S,
    state: &[T],
    vectors: &[usize],
    factor: C64,
    pairs: &mut [T],
) {
    let factor = Complex::<S, T>::splat(simd, factor.re, factor.im);
    for (place, vector) in vectors.iter().enumerate() {
        let Complex { re, im } = Complex::read(simd, state, *vector).times(factor);
        let [re, im] = re.zip(im);
        Complex::<S, T> { re, im }.write(pairs, place);
    }
}
