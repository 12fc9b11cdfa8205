//! Spells matrices of one size with the same Givens rotations, so that only their angles differ.

use crate::support::linalg::{C64, Matrix};

/// Basis states go in this order, so that neighbours differ in one qubit.
pub(super) fn gray(index: usize) -> usize {
    index ^ index >> 1
}

/// A rotation that clears an entry in `column`, by mixing two rows.
pub(super) struct Givens {
    column: usize,
    cleared: usize,
    /// The rows, which differ in one bit.
    pub zero: usize,
    pub one: usize,
}

/// The rotations for matrices of this size, last first.
pub(super) fn rotations(size: usize) -> impl DoubleEndedIterator<Item = Givens> {
    (0..size).flat_map(move |done| {
        (done + 1..size).rev().map(move |place| {
            let (kept, cleared) = (gray(place - 1), gray(place));
            Givens { column: gray(done), cleared, zero: kept & cleared, one: kept | cleared }
        })
    })
}

/// Factors a matrix whose columns are orthogonal, and get no longer in Gray order. The diagonal acts first. Then
/// each of the [`rotations`] is an RY and a phase on its row `one`, whose angles come in the order that they act.
pub(super) fn factor(mut matrix: Matrix) -> (Vec<C64>, Vec<f64>) {
    let (size, mut angles) = (matrix.size, Vec::new());
    for Givens { column, cleared, zero, one } in rotations(size) {
        let (a0, a1) = (matrix[(zero, column)], matrix[(one, column)]);
        let shift = a1.arg() - a0.arg();
        let half = if cleared == one { a1.norm().atan2(a0.norm()) } else { -a0.norm().atan2(a1.norm()) };
        let ((sin, cos), unshift) = (half.sin_cos(), C64::cis(-shift));
        for other in 0..size {
            let (b0, b1) = (matrix[(zero, other)], matrix[(one, other)] * unshift);
            (matrix[(zero, other)], matrix[(one, other)]) = (b0 * cos + b1 * sin, b1 * cos - b0 * sin);
        }
        angles.extend([shift, 2.0 * half]);
    }
    angles.reverse();
    ((0..size).map(|state| matrix[(state, state)]).collect(), angles)
}
