//! Small dense complex matrices.

pub(crate) use num_complex::Complex64 as C64;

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
