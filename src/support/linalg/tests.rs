//! Eigenvectors of the matrices that trouble solvers: permutations, and repeated or clustered eigenvalues.

use std::f64::consts::PI;

use super::{C64, Eigen, Matrix};
use crate::testing::Random;

fn diagonal(values: &[C64]) -> Matrix {
    Matrix::from_fn(values.len(), |row, column| values[row] * f64::from(row == column))
}

fn in_basis(vectors: &Matrix, values: impl Iterator<Item = C64>) -> Matrix {
    vectors.times(&diagonal(&values.collect::<Vec<_>>())).times(&vectors.adjoint())
}

fn permutation(size: usize, image: impl Fn(usize) -> usize) -> Matrix {
    Matrix::from_fn(size, |row, column| f64::from(image(column) == row).into())
}

fn assert_close(found: &Matrix, expected: &Matrix, tolerance: f64, what: &str) {
    let distance = found.distance(expected);
    assert!(found.entries.iter().all(|entry| entry.is_finite()), "{what} is not finite");
    assert!(distance <= tolerance, "{what} of size {} is off by {distance:e}", found.size);
}

fn assert_orthonormal(vectors: &Matrix) {
    assert_close(&vectors.adjoint().times(vectors), &Matrix::identity(vectors.size), 2e-14, "the basis");
}

fn checked(unitary: &Matrix) -> Eigen {
    let eigen = unitary.unitary_eigen().expect("a unitary has eigenvectors");
    assert_orthonormal(&eigen.vectors);
    let product = in_basis(&eigen.vectors, eigen.values.iter().map(|phase| C64::cis(*phase)));
    assert_close(&product, unitary, 1e-13, "the product");
    eigen
}

#[test]
fn permutations_and_the_fourier_transform_are_decomposed() {
    let mut random = Random::new(0);
    for size in (0..=6).map(|qubits| 1usize << qubits) {
        checked(&permutation(size, |state| (state + 1) % size));
        checked(&permutation(size, |state| size - 1 - state));
        for _ in 0..10 {
            let image = random.qubits(size, size);
            checked(&permutation(size, |state| image[state] as usize));
        }
        let root = |power: usize| C64::cis(2.0 * PI * (power % size) as f64 / size as f64);
        checked(&Matrix::from_fn(size, |row, column| root(row * column) / (size as f64).sqrt()));
        checked(&Matrix::from_fn(size, |row, column| (2.0 / size as f64 - f64::from(row == column)).into()));
    }
}

#[test]
fn clustered_eigenvalues_give_the_right_square_root() {
    for seed in 0..280 {
        let mut random = Random::new(seed);
        let basis = random.unitary(seed as usize % 7);
        let centres: Vec<f64> = (0..random.pick(&[1, 2, 3, 64])).map(|_| 3.0 * random.signed()).collect();
        let width = random.pick(&[0.0, 1e-16, 1e-15, 1e-14, 1e-12, 1e-8, 1e-4]);
        // Opposite phases have the same real part.
        let phase = |_| random.pick(&centres) * random.pick(&[1.0, -1.0]) + width * random.signed();
        let phases: Vec<f64> = (0..basis.size).map(phase).collect();
        let Eigen { values, vectors } = checked(&in_basis(&basis, phases.iter().map(|a| C64::cis(*a))));
        let root = |vectors, phases: &[f64]| in_basis(vectors, phases.iter().map(|a| C64::cis(a / 2.0)));
        assert_close(&root(&vectors, &values), &root(&basis, &phases), 1e-13, "the root");
    }
}

#[test]
fn states_that_a_matrix_does_not_connect_stay_apart() {
    for values in [[C64::ONE; 4], [-C64::ONE; 4], [C64::I, -C64::ONE, C64::ONE, C64::I]] {
        let mut matrix = diagonal(&values);
        (matrix[(0, 3)], matrix[(3, 0)]) = (2e-16.into(), 1e-170.into());
        assert_eq!(checked(&matrix).vectors, Matrix::identity(4));
    }
    let vectors = checked(&permutation(64, |state| state ^ 0b100101)).vectors;
    assert_eq!(vectors.entries.iter().filter(|entry| **entry != C64::ZERO).count(), 2 * 64);
}

#[test]
fn hermitian_matrices_of_any_rank_and_scale_are_decomposed() {
    for seed in 0..210 {
        let mut random = Random::new(seed);
        let (basis, scale) = (random.unitary(seed as usize % 7), random.pick(&[0.0, 1e-200, 1.0, 1e200]));
        let zeros = random.pick(&[0.0, 0.5, 0.95]);
        let value = |_| if random.chance(zeros) { 0.0 } else { scale * random.number() / 20.0 };
        let matrix = match seed % 5 {
            0 => Matrix::from_fn(basis.size, |_, _| (scale / basis.size as f64).into()),
            _ => in_basis(&basis, (0..basis.size).map(value).map(C64::from)),
        };
        let Eigen { values, vectors } = matrix.hermitian_eigen().expect("it is Hermitian");
        assert_orthonormal(&vectors);
        assert_close(&in_basis(&vectors, values.into_iter().map(C64::from)), &matrix, scale * 1e-14, "it");
    }
}

#[test]
fn entries_that_are_not_finite_are_refused() {
    for bad in [f64::NAN, f64::INFINITY] {
        let mut matrix = Matrix::identity(4);
        matrix[(2, 1)] = bad.into();
        assert!(matrix.hermitian_eigen().is_none() && matrix.unitary_eigen().is_none());
    }
}

#[test]
fn singular_values_rebuild_matrices_of_any_rank() {
    for seed in 0..120 {
        let mut random = crate::testing::Random::new(seed);
        let [left, right] = [(); 2].map(|()| random.unitary(1 + seed as usize % 5));
        let values = Vec::from_iter((0..left.size).map(|_| random.pick(&[0.0, 0.0, 1.0, 0.5, 1e-9, 1e-15])));
        let matrix = Matrix::from_fn(left.size, |i, j| left[(i, j)] * values[j]).times(&right);
        let (left, found, right) = matrix.singular_values().unwrap_or_else(|| panic!("seed {seed}"));
        for unitary in [&left, &right] {
            assert!(
                unitary.times(&unitary.adjoint()).distance(&Matrix::identity(matrix.size)) < 1e-13,
                "seed {seed}"
            );
        }
        let rebuilt = Matrix::from_fn(left.size, |i, j| left[(i, j)] * found[j]).times(&right);
        assert!(rebuilt.distance(&matrix) < 1e-13, "seed {seed}");
    }
}
