//! Constant two-qubit matrices, and the forms in which kernels multiply by them.

use std::sync::Arc;

use crate::support::linalg::C64;

/// A constant two-qubit matrix. `targets[0]` is the least significant bit of a row or column.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Dense {
    pub targets: [u8; 2],
    pub matrix: Arc<[[C64; 4]; 4]>,
}

/// A [`Dense`] block as a 3 x 3 matrix on the amplitudes 1 to 3, and then a real rotation of 0 and 3.
#[derive(Debug, Clone)]
pub(crate) struct DenseFactors {
    pub matrix: [[C64; 3]; 3],
    /// `[c, s, t]`: with `y` from the matrix's last row, amplitude 0 becomes `c a0 + t y`, and amplitude 3 `s a0 + y`.
    pub rotation: [f64; 3],
}

impl Dense {
    /// Whether its imaginary parts are only rounding errors.
    pub fn is_real(&self) -> bool {
        self.matrix.as_flattened().iter().all(|entry| entry.im.abs() < 1e-15)
    }

    /// Its cheaper form, if it takes 00 to a real sum of 00 and 11 in which 00 has the larger share.
    pub fn factors(&self) -> Option<DenseFactors> {
        let rows = &*self.matrix;
        let (cosine, sine) = (rows[0][0].re, rows[3][0].re);
        if rows.map(|row| row[0]) != [cosine, 0.0, 0.0, sine].map(C64::from) || cosine < 0.7 {
            return None;
        }
        let matrix = std::array::from_fn(|row| std::array::from_fn(|column| rows[1 + row][1 + column]));
        let tangent = -sine / cosine;
        // This follows for an exact unitary, but a user's matrix may be a little off.
        let is_exact = (1..4).all(|at| (rows[0][at] - rows[3][at] * tangent).l1_norm() < 1e-14);
        is_exact.then_some(DenseFactors { matrix, rotation: [cosine, sine, tangent] })
    }
}

/// The `[k, p, q]` with which `entry * (x + iy)` is `k (x + y) + p y + i (k (x + y) + q x)`: three products, not four.
pub(crate) fn three_products(entry: C64) -> [f64; 3] {
    [entry.re, -entry.re - entry.im, entry.im - entry.re]
}
