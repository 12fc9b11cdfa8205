//! Sums of vectors, and small dense complex matrices with their eigenvectors. It alone imports nalgebra.

mod singular;
#[cfg(test)]
mod tests;

use std::f64::consts::{PI, TAU};

use nalgebra::{DMatrix, SymmetricEigen};
pub(crate) use num_complex::Complex64 as C64;

/// An entry this small beside the largest is taken for a zero that rounding has spoilt.
const NOISE: f64 = 1e-15;

pub(crate) fn add(totals: &mut [f64], part: &[f64]) {
    totals.iter_mut().zip(part).for_each(|(total, value)| *total += value);
}

/// A square matrix over qubits, row-major. The first qubit is the least significant bit of an index.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Matrix {
    pub size: usize,
    pub entries: Vec<C64>,
}

impl Matrix {
    pub fn from_fn(size: usize, entry: impl Fn(usize, usize) -> C64) -> Self {
        Self { size, entries: (0..size * size).map(|i| entry(i / size, i % size)).collect() }
    }

    pub fn identity(size: usize) -> Self {
        Self::from_fn(size, |row, column| C64::from(f64::from(row == column)))
    }

    pub fn adjoint(&self) -> Self {
        Self::from_fn(self.size, |row, column| self[(column, row)].conj())
    }

    /// The product `self * right`.
    pub fn times(&self, right: &Self) -> Self {
        Self::from_fn(self.size, |row, column| {
            (0..self.size).map(|k| self[(row, k)] * right[(k, column)]).sum()
        })
    }

    /// The largest difference between corresponding entries.
    pub fn distance(&self, other: &Self) -> f64 {
        self.entries.iter().zip(&other.entries).map(|(a, b)| (a - b).norm()).fold(0.0, f64::max)
    }

    /// The eigenvalues of a Hermitian matrix, in no particular order, with their eigenvectors.
    /// `None` if it is singular.
    pub fn inverse(&self) -> Option<Self> {
        let inverse = DMatrix::from_row_slice(self.size, self.size, &self.entries).lu().try_inverse()?;
        Some(Self::from_fn(self.size, |row, column| inverse[(row, column)]))
    }

    /// exp(-i time H) for a Hermitian matrix. Its entries are NaN where [`Self::hermitian_eigen`] fails.
    pub fn evolution(&self, time: f64) -> Self {
        let Some(Eigen { values, vectors }) = self.hermitian_eigen() else {
            return Self::from_fn(self.size, |_, _| f64::NAN.into());
        };
        Self::from_fn(self.size, |row, column| vectors[(row, column)] * C64::cis(-time * values[column]))
            .times(&vectors.adjoint())
    }

    /// `None` if an entry is not finite or the iteration does not converge.
    ///
    /// Basis states that the matrix does not connect stay apart, so a diagonal matrix gives the identity.
    pub fn hermitian_eigen(&self) -> Option<Eigen> {
        let scale = self.entries.iter().map(|entry| entry.norm()).fold(f64::MIN_POSITIVE, f64::max);
        if !scale.is_finite() || self.entries.iter().any(|entry| entry.is_nan()) {
            return None;
        }
        let entry = |row, column| without_noise(self[(row, column)] / scale);
        let mut eigen = Eigen { values: vec![0.0; self.size], vectors: Self::identity(self.size) };
        let mut left: Vec<usize> = (0..self.size).collect();
        while let Some(first) = left.pop() {
            let (mut block, mut visited) = (vec![first], 0);
            while let Some(&row) = block.get(visited) {
                block.extend(left.extract_if(.., |column| entry(row, *column) != C64::ZERO));
                visited += 1;
            }
            let part = DMatrix::from_fn(block.len(), block.len(), |i, j| entry(block[i], block[j]));
            let found = SymmetricEigen::try_new(part, f64::EPSILON, 30 * block.len())?;
            for (j, &column) in block.iter().enumerate() {
                eigen.values[column] = found.eigenvalues[j] * scale;
                for (i, &row) in block.iter().enumerate() {
                    eigen.vectors[(row, column)] = found.eigenvectors[(i, j)];
                }
            }
        }
        Some(eigen)
    }

    /// As [`Self::hermitian_eigen`]. The solver cannot be stopped, and takes seconds for a large matrix.
    pub fn interruptible_eigen(&self) -> super::error::Result<Option<Eigen>> {
        if self.size <= 128 {
            return Ok(self.hermitian_eigen());
        }
        let matrix = self.clone();
        super::interrupt::on_thread(std::thread::Builder::new(), move || Ok(matrix.hermitian_eigen()))
    }

    /// The same for a unitary matrix, with each eigenvalue given by its phase in [-pi, pi].
    ///
    /// The QR iteration for general matrices stalls on permutations. So this decomposes the Cayley transform
    /// i (1 - U) / (1 + U), which is Hermitian and keeps distinct eigenvalues apart, after a global phase has
    /// put its pole in a wide gap of the spectrum.
    pub fn unitary_eigen(&self) -> Option<Eigen> {
        let size = self.size;
        let real_part = Self::from_fn(size, |i, j| (self[(i, j)] + self[(j, i)].conj()) / 2.0);
        let unsigned = real_part.hermitian_eigen()?.values.into_iter().map(|cos| cos.clamp(-1.0, 1.0).acos());
        let mut possible: Vec<f64> = unsigned.flat_map(|phase| [-phase, phase]).collect();
        possible.sort_by(f64::total_cmp);
        possible.push(possible.first()? + TAU);
        let gap = possible.windows(2).max_by(|a, b| (a[1] - a[0]).total_cmp(&(b[1] - b[0])))?;
        let shift = C64::cis(PI - gap[0].midpoint(gap[1]));
        let plus_one = |i, j| without_noise(self[(i, j)]) * shift + f64::from(i == j);
        let inverse = DMatrix::from_fn(size, size, plus_one).lu().try_inverse()?;
        let cayley = Self::from_fn(size, |i, j| C64::I * (inverse[(i, j)] - inverse[(j, i)].conj()));
        let vectors = cayley.hermitian_eigen()?.vectors;
        let images = self.times(&vectors);
        let phase = |j| (0..size).map(|i| vectors[(i, j)].conj() * images[(i, j)]).sum::<C64>().arg();
        Some(Eigen { values: (0..size).map(phase).collect(), vectors })
    }
}

/// An orthonormal basis of eigenvectors, as the columns of `vectors`, with a number for each.
#[derive(Debug)]
pub(crate) struct Eigen {
    pub values: Vec<f64>,
    pub vectors: Matrix,
}

fn without_noise(entry: C64) -> C64 {
    if entry.l1_norm() < NOISE { C64::ZERO } else { entry }
}

impl std::ops::Index<(usize, usize)> for Matrix {
    type Output = C64;

    fn index(&self, (row, column): (usize, usize)) -> &C64 {
        &self.entries[row * self.size + column]
    }
}

impl std::ops::IndexMut<(usize, usize)> for Matrix {
    fn index_mut(&mut self, (row, column): (usize, usize)) -> &mut C64 {
        &mut self.entries[row * self.size + column]
    }
}
