//! The singular value decomposition, by Jacobi's method. That of nalgebra can be far off for matrices of low
//! rank, as those of channels often are.

use nalgebra::DMatrix;

use super::{C64, Matrix};
use crate::support::interrupt;

const MOST_SWEEPS: usize = 60;

impl Matrix {
    /// The matrix as `left * diag(values) * right`, with two unitaries. `None` unless that is exact but for rounding.
    pub fn singular_values(&self) -> Option<(Self, Vec<f64>, Self)> {
        let (size, identity) = (self.size, Self::identity(self.size));
        // Each column stands above that of the identity, which records the rotations.
        let column =
            |at| [self, &identity].into_iter().flat_map(move |it| (0..size).map(move |row| it[(row, at)]));
        let mut columns: Vec<Vec<C64>> = (0..size).map(|at| column(at).collect()).collect();
        let largest = self.entries.iter().map(|entry| entry.norm()).fold(0.0, f64::max);
        (0..MOST_SWEEPS).find(|_| !orthogonalise(&mut columns, (f64::EPSILON * largest).powi(2)));
        let length = |column: &[C64]| column[..size].iter().map(C64::norm_sqr).sum::<f64>();
        columns.sort_by(|a, b| length(b).total_cmp(&length(a)));

        // The columns are orthogonal, so R is diagonal. Q is complete even where they are 0.
        let (q, r) = DMatrix::from_fn(size, size, |row, at| columns[at][row]).qr().unpack();
        let left = Self::from_fn(size, |row, at| q[(row, at)] * C64::cis(r[(at, at)].arg()));
        let right = Self::from_fn(size, |row, at| columns[row][size + at].conj());
        let values: Vec<f64> = (0..size).map(|at| r[(at, at)].norm()).collect();
        let product = Self::from_fn(size, |row, at| left[(row, at)] * values[at]).times(&right);
        let is_exact =
            product.entries.iter().zip(&self.entries).all(|(a, b)| (a - b).norm() <= 1e-12 * largest);
        is_exact.then_some((left, values, right))
    }
}

/// Rotates each pair of columns so that their upper halves are orthogonal, and tells whether any was not.
fn orthogonalise(columns: &mut [Vec<C64>], negligible: f64) -> bool {
    let (size, mut has_rotated) = (columns.len(), false);
    for second in 1..size {
        interrupt::poll();
        let (earlier, rest) = columns.split_at_mut(second);
        for a in earlier {
            let b = &mut rest[0];
            let dot = |a: &[C64], b: &[C64]| a[..size].iter().zip(b).map(|(a, b)| a.conj() * b).sum::<C64>();
            let (own, other, overlap) = (dot(a, a).re, dot(b, b).re, dot(a, b));
            if own.min(other) <= negligible || overlap.norm() <= 4.0 * f64::EPSILON * (own * other).sqrt() {
                continue;
            }
            let (sin, cos) = ((2.0 * overlap.norm() / (other - own)).atan() / 2.0).sin_cos();
            let sin = overlap * (sin / overlap.norm());
            a.iter_mut()
                .zip(b)
                .for_each(|(a, b)| (*a, *b) = (*a * cos - *b * sin.conj(), *a * sin + *b * cos));
            has_rotated = true;
        }
    }
    has_rotated
}
