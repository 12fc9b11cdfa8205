//! Transfer matrices: what a constant map of density matrices does to the expectations of Pauli strings.

use std::f64::consts::FRAC_1_SQRT_2;

use crate::ir::circuit::gate::Pauli;
use crate::support::interrupt;
use crate::support::linalg::{C64, Matrix};

pub(super) const X: usize = 1;
pub(super) const Z: usize = 2;
pub(super) const Y: usize = 3;
/// Numbers that differ by less are equal but for rounding.
pub(super) const ROUNDING: f64 = 1e-14;

/// From one qubit's entries, with the row in the low bit, to its expectations. It is unitary.
pub(super) fn to_paulis() -> Matrix {
    let (o, l, i) = (C64::ZERO, C64::ONE, C64::I);
    let rows = [[l, o, o, l], [o, l, l, o], [l, o, o, -l], [o, -i, i, o]];
    Matrix::from_fn(4, |row, column| rows[row][column] * FRAC_1_SQRT_2)
}

/// A rotation about an axis, as in exp(-i angle/2 P).
pub(super) fn of_rotation(axis: Pauli, angle: f64) -> Matrix {
    let (from, to) = match axis {
        Pauli::X => (Y, Z),
        Pauli::Y => (Z, X),
        Pauli::Z => (X, Y),
    };
    let ((sin, cos), mut matrix) = (angle.sin_cos(), Matrix::identity(4));
    for (at, entry) in [((from, from), cos), ((to, to), cos), ((to, from), sin), ((from, to), -sin)] {
        matrix[at] = entry.into();
    }
    matrix
}

pub(super) fn of_kraus(operators: &[Matrix]) -> Matrix {
    let (size, qubits) = (operators[0].size, operators[0].size.ilog2() as usize);
    let spaced: Vec<usize> =
        (0..size).map(|index| (0..qubits).map(|qubit| (index >> qubit & 1) << (2 * qubit)).sum()).collect();
    let mut matrix = Matrix::from_fn(size * size, |_, _| C64::ZERO);
    for operator in operators {
        interrupt::poll();
        let entries = operator.entries.iter().enumerate().filter(|(_, entry)| **entry != C64::ZERO);
        let entries: Vec<_> =
            entries.map(|(at, entry)| (spaced[at / size], spaced[at % size], *entry)).collect();
        for (left, right) in entries.iter().flat_map(|left| entries.iter().map(move |right| (left, right))) {
            matrix[(left.0 | right.0 << 1, left.1 | right.1 << 1)] += left.2 * right.2.conj();
        }
    }
    let basis = to_paulis();
    let conjugate = Matrix::from_fn(4, |row, column| basis[(row, column)].conj());
    for pair in 0..2 * qubits {
        let basis = if pair < qubits { &conjugate } else { &basis };
        apply(basis, [1 << (2 * pair), 2 << (2 * pair)], &mut matrix.entries, |it| it, |it| it);
    }
    matrix.entries.iter_mut().for_each(|entry| entry.im = 0.0);
    matrix
}

/// Turns expectations into the density matrix of `qubits` qubits, row-major. Each qubit's X bit lies where
/// its row's bit will, and its Z bit where its column's will.
pub(crate) fn to_matrix<T: Copy>(
    entries: &mut [T],
    qubits: usize,
    widen: impl Fn(T) -> C64 + Copy,
    narrow: impl Fn(C64) -> T + Copy,
) {
    let basis = to_paulis().adjoint();
    let halved = Matrix::from_fn(4, |row, column| basis[(row, column)] * FRAC_1_SQRT_2);
    (0..qubits).for_each(|qubit| apply(&halved, [1 << (qubits + qubit), 1 << qubit], entries, widen, narrow));
}

/// The transpose of [`to_matrix`]: the gradient by each expectation, given that by each entry.
pub(crate) fn string_weights(by_entry: &[C64], qubits: usize) -> impl Iterator<Item = f64> + use<> {
    let (basis, mut weights) = (to_paulis(), by_entry.to_vec());
    let halved = Matrix::from_fn(4, |row, column| basis[(row, column)] * FRAC_1_SQRT_2);
    (0..qubits).for_each(|qubit| {
        apply(&halved, [1 << (qubits + qubit), 1 << qubit], &mut weights, |it| it, |it| it)
    });
    weights.into_iter().map(|weight| weight.re)
}

/// Applies a 4 x 4 matrix to two bits of a vector's index, which are given as masks.
fn apply<T: Copy>(
    matrix: &Matrix,
    [low, high]: [usize; 2],
    vector: &mut [T],
    widen: impl Fn(T) -> C64,
    narrow: impl Fn(C64) -> T,
) {
    let rows: [[C64; 4]; 4] = std::array::from_fn(|row| std::array::from_fn(|column| matrix[(row, column)]));
    for (step, base) in (0..vector.len()).filter(|base| base & (low | high) == 0).enumerate() {
        interrupt::poll_at(step);
        let places = [base, base | low, base | high, base | low | high];
        let old = places.map(|place| widen(vector[place]));
        for (place, row) in places.into_iter().zip(rows) {
            vector[place] = narrow(row.iter().zip(old).map(|(entry, old)| entry * old).sum());
        }
    }
}

/// A transfer matrix as one for each qubit, and a diagonal one for them all.
pub(super) struct LocalForm {
    pub blocks: Vec<Matrix>,
    pub diagonal: Vec<f64>,
    pub is_diagonal_first: bool,
}

/// A device's errors have this form: a Pauli channel on the qubits of a gate, and the relaxation of each.
pub(super) fn local_form(matrix: &Matrix) -> Option<LocalForm> {
    let (size, qubits) = (matrix.size, matrix.size.ilog2() as usize / 2);
    let block =
        |qubit: usize| Matrix::from_fn(4, |row, column| matrix[(row << (2 * qubit), column << (2 * qubit))]);
    let candidates = [vec![Matrix::identity(4); qubits], (0..qubits).map(block).collect()];
    candidates.into_iter().find_map(|blocks| {
        let product = Matrix::from_fn(size, |row, column| {
            let entry =
                |(qubit, block): (usize, &Matrix)| block[(row >> (2 * qubit) & 3, column >> (2 * qubit) & 3)];
            blocks.iter().enumerate().map(entry).product()
        });
        [true, false].into_iter().find_map(|is_diagonal_first| {
            let ratio = |line: usize| {
                let places =
                    (0..size).map(|other| if is_diagonal_first { (other, line) } else { (line, other) });
                let pairs = places.map(|at| (matrix[at].re, product[at].re));
                let (whole, part) = pairs.clone().max_by(|a, b| a.1.abs().total_cmp(&b.1.abs()))?;
                let ratio = if part.abs() < ROUNDING { 1.0 } else { whole / part };
                // A large ratio would magnify the rounding of the blocks.
                let fits =
                    ratio.abs() < 16.0 && pairs.into_iter().all(|it| (it.0 - ratio * it.1).abs() < ROUNDING);
                fits.then_some(ratio)
            };
            let diagonal = (0..size).map(ratio).collect::<Option<_>>()?;
            Some(LocalForm { blocks: blocks.clone(), diagonal, is_diagonal_first })
        })
    })
}
