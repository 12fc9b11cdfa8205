//! The numerical side of unitaries: checking them, and finding their eigenvectors.

use std::f64::consts::PI;

use crate::support::diagnostic::Fault;
use crate::support::interrupt;
use crate::support::linalg::{Eigen, Matrix};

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
        interrupt::poll();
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

pub(super) fn spectrum(matrix: &Matrix) -> Result<Spectrum, Fault> {
    let Eigen { values, vectors } = matrix
        .unitary_eigen()
        .ok_or_else(|| Fault::new("the eigenvectors that this power needs could not be found"))?;
    Ok(Spectrum { vectors, phases: values.into_iter().map(principal).collect() })
}

fn principal(phase: f64) -> f64 {
    if phase < CUT_TOLERANCE - PI { PI } else { phase }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::support::linalg::C64;
    use crate::testing::Random;

    #[test]
    fn an_eigenvalue_of_minus_one_has_the_phase_plus_pi() {
        for seed in 0..70 {
            let mut random = Random::new(seed);
            let (basis, mix) = (random.unitary(seed as usize % 7), random.pick(&[0, 1, 3]));
            let choices = [(-PI, PI), (1e-12 - PI, PI), (1e-9 - PI, 1e-9 - PI), (0.0, 0.0)];
            let (written, mut expected): (Vec<f64>, Vec<f64>) =
                (0..basis.size).map(|_| random.pick(&choices[..=mix])).unzip();
            let scaled = Matrix::from_fn(basis.size, |i, j| basis[(i, j)] * C64::cis(written[j]));
            let mut found = spectrum(&times_adjoint(&scaled, &basis)).ok().unwrap().phases;
            found.sort_by(f64::total_cmp);
            expected.sort_by(f64::total_cmp);
            assert!(
                found.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-14),
                "seed {seed}: {found:?}"
            );
        }
    }
}
