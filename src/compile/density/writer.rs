//! Collects the gates of a density matrix's job. Constant maps of one qubit wait, and are multiplied together.

use std::f64::consts::FRAC_1_SQRT_2;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::DensityColumn;
use super::channels::KrausForm;
use super::transfer::{ROUNDING, X, Y, Z, to_paulis};
use crate::ir::circuit::Qubit;
use crate::ir::circuit::expr::{Angle, Exprs, Node};
use crate::ir::circuit::gate::{Control, Gate, NonUnitary, Operator};
use crate::ir::job::Job;
use crate::support::linalg::{C64, Matrix};

pub(super) struct JobWriter {
    gates: Vec<Gate>,
    /// The symbols of the gates that it is given are nodes of these.
    pub exprs: Exprs,
    columns: Vec<DensityColumn>,
    known_columns: FxHashMap<DensityColumn, u32>,
    /// By the address of the operators, which the original job keeps alive.
    pub kraus_forms: FxHashMap<*const Matrix, Arc<KrausForm>>,
    pub waiting: Vec<WaitingMap>,
}

/// What still has to be applied to a qubit's two bits, for them to hold its expectations.
#[derive(Clone)]
pub(super) struct WaitingMap {
    pub matrix: Matrix,
    /// Whether the bits are a row and a column, so that the matrix includes the change of basis.
    pub holds_entries: bool,
}

pub(super) fn bits_of(qubit: Qubit) -> [Qubit; 2] {
    [2 * qubit, 2 * qubit + 1]
}

impl JobWriter {
    pub fn new(original: &Job, starts_from_entries: bool) -> Self {
        let mut exprs = Exprs::default();
        // So column `i` is node `i`.
        exprs.add_elements(0, 0..original.columns.len() as u32);
        let matrix = if starts_from_entries { to_paulis() } else { Matrix::identity(4) };
        let prepared = WaitingMap { matrix, holds_entries: starts_from_entries };
        // The state 0 has the expectation 1 for I and for Z.
        let spread = Matrix::from_fn(4, |row, column| match (row ^ column, row & Z) {
            (0, _) | (Z, Z) => FRAC_1_SQRT_2.into(),
            (Z, _) => (-FRAC_1_SQRT_2).into(),
            _ => C64::ZERO,
        });
        let mut waiting = vec![prepared; original.initial];
        waiting.resize(original.qubits, WaitingMap { matrix: spread, holds_entries: false });
        let (gates, columns, known_columns, kraus_forms) = Default::default();
        Self { gates, exprs, columns, known_columns, kraus_forms, waiting }
    }

    pub fn finish(mut self) -> (Vec<Gate>, Exprs, Vec<DensityColumn>) {
        (0..self.waiting.len() as Qubit).for_each(|qubit| self.use_paulis(qubit));
        (self.gates, self.exprs, self.columns)
    }

    pub fn compute(&mut self, node: Node) -> Angle {
        self.exprs.add(node)
    }

    /// Adds a gate on bits, whose symbols are nodes.
    pub fn push(&mut self, mut gate: Gate) {
        let is_factor = gate.operator == Operator::NonUnitary(NonUnitary::Scale);
        for angle in &mut gate.angles {
            if let Angle::Symbol(node) = angle {
                let column = DensityColumn { node: *node, is_factor };
                *node = *self.known_columns.entry(column).or_insert_with(|| {
                    self.columns.push(column);
                    self.columns.len() as u32 - 1
                });
            }
        }
        self.gates.push(gate);
    }

    /// Lets a transfer matrix follow what waits on a qubit.
    pub fn delay(&mut self, qubit: Qubit, transfer: &Matrix) {
        let waiting = &mut self.waiting[qubit as usize].matrix;
        *waiting = transfer.times(waiting);
    }

    /// Makes a qubit's bits hold its expectations.
    pub fn use_paulis(&mut self, qubit: Qubit) {
        let settled = WaitingMap { matrix: Matrix::identity(4), holds_entries: false };
        let waiting = std::mem::replace(&mut self.waiting[qubit as usize], settled);
        self.block(qubit, waiting.matrix);
    }

    /// Makes them hold its row and its column.
    pub fn use_entries(&mut self, qubit: Qubit) {
        let settled = WaitingMap { matrix: to_paulis(), holds_entries: true };
        let waiting = std::mem::replace(&mut self.waiting[qubit as usize], settled);
        self.block(qubit, to_paulis().adjoint().times(&waiting.matrix));
    }

    fn block(&mut self, qubit: Qubit, mut matrix: Matrix) {
        let clean = |part: f64| if (part - part.round()).abs() < ROUNDING { part.round() } else { part };
        matrix.entries.iter_mut().for_each(|entry| *entry = C64::new(clean(entry.re), clean(entry.im)));
        let (bits, diagonal) = (bits_of(qubit), [0, X, Z, Y].map(|at| matrix[(at, at)].re));
        let scales = Matrix::from_fn(4, |row, column| (f64::from(row == column) * diagonal[row]).into());
        let is_unitary = matrix.times(&matrix.adjoint()).distance(&Matrix::identity(4)) < 100.0 * ROUNDING;
        if matrix != scales {
            let matrix = Arc::new(matrix);
            let operator = if is_unitary {
                Operator::Unitary(matrix)
            } else {
                Operator::NonUnitary(NonUnitary::Matrix(matrix))
            };
            self.push(Gate::new(operator, &[], &bits));
        } else if is_unitary && diagonal[0] == 1.0 && diagonal[Y] == diagonal[X] * diagonal[Z] {
            // A Pauli gate, which gradients can undo as long as it is no scale.
            let negated = bits.into_iter().zip([X, Z]).filter(|(_, at)| diagonal[*at] < 0.0);
            negated.for_each(|(bit, _)| self.push(Gate::standard("z", &[], &[bit])));
        } else {
            self.scale(&[qubit], &diagonal.map(Angle::Constant));
        }
    }

    /// Multiplies the expectation of each Pauli string on these qubits by its factor. The qubits must hold those.
    pub fn scale(&mut self, qubits: &[Qubit], factors: &[Angle]) {
        let bits: Vec<Qubit> = qubits.iter().flat_map(|qubit| bits_of(*qubit)).collect();
        self.scale_where(&bits, factors, &[]);
    }

    /// Splits the strings by one bit after the other, until those that are left have one factor.
    fn scale_where(&mut self, bits: &[Qubit], factors: &[Angle], controls: &[Control]) {
        let is_alike = |a: &Angle, b: &Angle| match (a, b) {
            (Angle::Constant(a), Angle::Constant(b)) => (a - b).abs() < ROUNDING,
            _ => a == b,
        };
        let Some((bit, rest)) = bits.split_first() else {
            if !is_alike(&factors[0], &Angle::Constant(1.0)) {
                self.push(Gate::scale(factors[0], controls));
            }
            return;
        };
        let halves = [0, 1].map(|first| Vec::from_iter(factors.iter().copied().skip(first).step_by(2)));
        if halves[0].iter().zip(&halves[1]).all(|(a, b)| is_alike(a, b)) {
            return self.scale_where(rest, &halves[0], controls);
        }
        for (half, value) in halves.iter().zip([false, true]) {
            self.scale_where(rest, half, &[controls, &[Control { qubit: *bit, value }]].concat());
        }
    }
}
