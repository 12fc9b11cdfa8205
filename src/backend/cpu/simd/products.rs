//! A small dense matrix times one state, with the state's amplitudes across the lanes.

use super::floats::{Floats, Simd};
use super::vector::{Complex, Vector, lanes, splat};
use crate::backend::cpu::code::MOST_LANES;
use crate::backend::cpu::real::Real;

/// So many slots of a product are summed at once, which keeps eight sums in flight.
pub(crate) const SLOTS_AT_ONCE: usize = 2;

/// Gives the product's squared norm. For each run of its slots, the matrix has those of one column after another.
#[inline(always)]
pub(super) fn multiply<S: Simd, T: Real>(simd: S, matrix: &[T], state: &[T], product: &mut [T]) -> f64 {
    let squares = if product.len() == 2 * lanes::<S, T>() {
        multiply_runs::<S, T, 1>(simd, matrix, state, product)
    } else {
        multiply_runs::<S, T, SLOTS_AT_ONCE>(simd, matrix, state, product)
    };
    let numbers = &mut [T::narrow(0.0); MOST_LANES][..lanes::<S, T>()];
    squares.store_slice(numbers);
    let (low, high) = numbers.split_at(numbers.len() / 2);
    low.iter().zip(high).map(|(low, high)| (*low).into() + (*high).into()).sum()
}

#[inline(always)]
fn multiply_runs<S: Simd, T: Real, const SLOTS: usize>(
    simd: S,
    mut matrix: &[T],
    state: &[T],
    product: &mut [T],
) -> Vector<S, T> {
    let (lanes, mut squares) = (lanes::<S, T>(), splat::<S, T>(simd, 0.0));
    let run = 2 * lanes * SLOTS;
    let of_a_run = matrix.len() >> (product.len() / run).ilog2();
    for slots in product.chunks_exact_mut(run) {
        let columns;
        (columns, matrix) = matrix.split_at(of_a_run);
        let [mut by_re, mut by_im] = [[Complex::<S, T>::splat(simd, 0.0, 0.0); SLOTS]; 2];
        for (input, column) in columns.chunks_exact(run).enumerate() {
            let at = input + input / lanes * lanes;
            let (re, im) = (Floats::splat(simd, state[at]), Floats::splat(simd, state[at + lanes]));
            for slot in 0..SLOTS {
                let entries = Complex::read(simd, column, slot);
                (by_re[slot], by_im[slot]) = (by_re[slot].plus(entries, re), by_im[slot].plus(entries, im));
            }
        }
        for slot in 0..SLOTS {
            let sum =
                Complex::<S, T> { re: by_re[slot].re - by_im[slot].im, im: by_re[slot].im + by_im[slot].re };
            squares = sum.dot(sum, squares);
            sum.write(slots, slot);
        }
    }
    squares
}
