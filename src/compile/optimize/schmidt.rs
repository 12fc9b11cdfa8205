//! Brings a dense block to the [form](Dense::factors) that takes nine multiply-adds for each amplitude.
//!
//! What a block makes of the state 00 has a Schmidt decomposition: it is c|00> + s|11> after a one-qubit gate on
//! each wire. Those two gates cost nothing if the next element on each wire is a block too, which absorbs them.

use std::sync::Arc;

use crate::ir::elements::{Element, Sourced};
use crate::support::linalg::C64;

type OneQubit = [[C64; 2]; 2];
type TwoQubits = [[C64; 4]; 4];

pub(super) fn factor_blocks(elements: &mut [Sourced]) {
    let (mut meets_block, mut blocks) = (0u64, Vec::new());
    for Sourced { element, .. } in elements.iter_mut().rev() {
        let wires = element.qubits();
        if let Element::Dense(dense) = element {
            blocks.push((dense, meets_block & wires == wires));
            meets_block |= wires;
        } else {
            meets_block &= !wires;
        }
    }
    let mut owed: [Option<OneQubit>; 64] = [None; 64];
    for (dense, is_followed) in blocks.into_iter().rev() {
        let (wires, matrix) = (dense.targets.map(usize::from), Arc::make_mut(&mut dense.matrix));
        for (place, wire) in wires.into_iter().enumerate() {
            if let Some(gate) = owed[wire].take() {
                matrix.iter_mut().for_each(|row| *row = times(*row, &gate, place));
            }
        }
        // Factoring would mix what a sparse block keeps apart, and drown the small half of a tangent qubit in rounding.
        if is_followed && !is_sparse(matrix) {
            let gates = split_off_bases(matrix);
            (owed[wires[0]], owed[wires[1]]) = (Some(gates[0]), Some(gates[1]));
        }
    }
}

pub(super) fn is_sparse(matrix: &TwoQubits) -> bool {
    matrix.iter().all(|row| row.iter().filter(|entry| **entry != C64::ZERO).count() <= 2)
}

/// A row vector times a gate on its low (0) or high (1) bit.
fn times(row: [C64; 4], gate: &OneQubit, place: usize) -> [C64; 4] {
    let bit = 1 << place;
    std::array::from_fn(|at| {
        let column = at >> place & 1;
        row[at & !bit] * gate[0][column] + row[at | bit] * gate[1][column]
    })
}

/// Leaves the factored block in `matrix`, and returns the gates that must follow it.
fn split_off_bases(matrix: &mut TwoQubits) -> [OneQubit; 2] {
    let state = matrix.map(|row| row[0]);
    let high = with_first_column(main_axis(state));
    let turned = times(state, &conjugate(high), 1);
    let mut low = with_first_column([turned[0], turned[1]]);
    let second = times(turned, &conjugate(low), 0)[3];
    if second.norm_sqr() > f64::MIN_POSITIVE {
        low.iter_mut().for_each(|row| row[1] *= second / second.norm_sqr().sqrt());
    }
    for column in 0..4 {
        let undone = times(times(matrix.map(|row| row[column]), &conjugate(high), 1), &conjugate(low), 0);
        matrix.iter_mut().zip(undone).for_each(|(row, entry)| row[column] = entry);
    }
    // Only rounding errors are lost.
    (matrix[0][0].im, matrix[1][0], matrix[2][0], matrix[3][0].im) = (0.0, C64::ZERO, C64::ZERO, 0.0);
    [low, high]
}

/// An eigenvector of the high qubit's density matrix, for its larger eigenvalue.
fn main_axis([a, b, c, d]: [C64; 4]) -> [C64; 2] {
    let coherence = a * c.conj() + b * d.conj();
    let bias = (a.norm_sqr() + b.norm_sqr() - c.norm_sqr() - d.norm_sqr()) / 2.0;
    let radius = (bias * bias + coherence.norm_sqr()).sqrt();
    match bias >= 0.0 {
        _ if radius < f64::EPSILON => [C64::ONE, C64::ZERO],
        true => [(radius + bias).into(), coherence.conj()],
        false => [coherence, (radius - bias).into()],
    }
}

/// A unitary whose first column has this direction.
fn with_first_column(column: [C64; 2]) -> OneQubit {
    let length = (column[0].norm_sqr() + column[1].norm_sqr()).sqrt();
    let [a, b] = column.map(|entry| entry / length);
    [[a, -b.conj()], [b, a.conj()]]
}

fn conjugate(gate: OneQubit) -> OneQubit {
    gate.map(|row| row.map(|entry| entry.conj()))
}
