//! The numerical side of unitaries: checking them, and finding their eigenvectors.

use std::f64::consts::PI;

use crate::support::diagnostic::Fault;
use crate::support::linalg::{C64, Matrix};

/// How far from unitary a matrix may be: `0.7071` stands for the root of a half.
const TYPED_ERROR: f64 = 1e-3;
const ROUNDING_ERROR: f64 = 1e-13;
/// Rounding may put an eigenvalue of -1 this far on the wrong side of the cut. It belongs at +pi.
pub(super) const CUT_TOLERANCE: f64 = 1e-11;

/// The unitary that a matrix with rounded entries stands for.
pub(super) fn nearest_unitary(mut matrix: Matrix) -> Result<Matrix, Fault> {
    if !matrix.entries.iter().all(|entry| entry.is_finite() && entry.norm() < 2.0) {
        return Err(Fault::new(
            "the matrix is not unitary: its entries must be finite, and at most 1 in size",
        ));
    }
    let identity = Matrix::identity(matrix.size);
    // Newton-Schulz steps towards the polar factor; each squares the error.
    for _ in 0..8 {
        let gram = times_adjoint(&matrix, &matrix);
        let error = gram.distance(&identity);
        if error > TYPED_ERROR {
            let fault = format!("the matrix is not unitary: U U^H differs from the identity by {error:.2e}");
            return Err(Fault::new(fault).hint("its rows must be orthonormal to about four digits"));
        }
        if error < ROUNDING_ERROR {
            break;
        }
        let correction = Matrix::from_fn(gram.size, |i, j| identity[(i, j)] * 1.5 - gram[(i, j)] * 0.5);
        matrix = times_adjoint(&correction, &matrix.adjoint());
    }
    Ok(matrix)
}

/// `left * right^H`, which reads both along their rows.
pub(super) fn times_adjoint(left: &Matrix, right: &Matrix) -> Matrix {
    let size = left.size;
    Matrix::from_fn(size, |i, j| {
        let pairs = left.entries[i * size..][..size].iter().zip(&right.entries[j * size..][..size]);
        pairs.map(|(a, b)| a * b.conj()).sum()
    })
}

/// A unitary as `vectors * diag(exp(i phases)) * vectors^H`.
pub(super) struct Spectrum {
    pub vectors: Matrix,
    /// In (-pi, pi].
    pub phases: Vec<f64>,
}

/// Jacobi's method for normal matrices, which keeps the eigenvectors of a repeated eigenvalue orthogonal.
pub(super) fn spectrum(mut matrix: Matrix) -> Result<Spectrum, Fault> {
    let size = matrix.size;
    let mut vectors = Matrix::identity(size);
    let pairs = || (0..size).flat_map(|p| (p + 1..size).map(move |q| (p, q)));
    let coupling = |matrix: &Matrix, p, q| matrix[(p, q)].l1_norm() + matrix[(q, p)].l1_norm();
    for _ in 0..60 {
        let mut settled = true;
        for (p, q) in pairs() {
            if coupling(&matrix, p, q) > ROUNDING_ERROR {
                settled = false;
                rotate(&mut matrix, &mut vectors, p, q);
            }
        }
        if settled {
            break;
        }
    }
    if pairs().any(|(p, q)| coupling(&matrix, p, q) > 1e-10) {
        return Err(Fault::new("the eigenvectors that this power needs could not be found"));
    }
    Ok(Spectrum { vectors, phases: (0..size).map(|i| principal(matrix[(i, i)].arg())).collect() })
}

fn principal(phase: f64) -> f64 {
    if phase < CUT_TOLERANCE - PI { PI } else { phase }
}

/// Applies the plane rotation that makes rows and columns `p` and `q` as diagonal as they can be.
fn rotate(matrix: &mut Matrix, vectors: &mut Matrix, p: usize, q: usize) {
    // The block is a multiple of the identity plus `pauli` . (X, Y, Z). The best new Z axis is the
    // real direction along which that complex vector is longest.
    let (upper, lower) = (matrix[(p, q)], matrix[(q, p)]);
    let pauli = [upper + lower, (upper - lower) * C64::I, matrix[(p, p)] - matrix[(q, q)]];
    let turn = C64::cis(-pauli.iter().map(|part| part * part).sum::<C64>().arg() / 2.0);
    let [x, y, z] = pauli.map(|part| (part * turn).re);
    let length = (x * x + y * y + z * z).sqrt().copysign(z);
    let cos = ((1.0 + z / length) / 2.0).sqrt();
    let sin = C64::new(x, y) / (2.0 * length * cos);
    for i in 0..matrix.size {
        for target in [&mut *matrix, &mut *vectors] {
            let (a, b) = (target[(i, p)], target[(i, q)]);
            (target[(i, p)], target[(i, q)]) = (a * cos + b * sin, b * cos - a * sin.conj());
        }
    }
    for j in 0..matrix.size {
        let (a, b) = (matrix[(p, j)], matrix[(q, j)]);
        (matrix[(p, j)], matrix[(q, j)]) = (a * cos + b * sin.conj(), b * cos - a * sin);
    }
}
