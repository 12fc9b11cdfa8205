//! Overlaps and reduced density matrices of one sample's state, on the host.
//!
//! A state comes with its derivative by each subset of the directions. The highest derivative of a product then pairs
//! each subset with the rest.

use super::tangent::TangentProgram;
use crate::compile::reduce::spread;
use crate::ir::circuit::Qubit;
use crate::support::interrupt;
use crate::support::linalg::C64;

/// Some qubits of a state.
pub(super) struct Subsystem {
    /// The part of an amplitude's index for each basis state of those qubits, and of the others.
    inside: Vec<usize>,
    outside: Vec<usize>,
    subsets: usize,
}

impl Subsystem {
    pub fn new(program: &TangentProgram, qubits: &[Qubit]) -> Self {
        let count = (program.program.circuit.qubits - program.directions) as u8;
        let inside: Vec<u8> = qubits.iter().map(|qubit| *qubit as u8).collect();
        let outside: Vec<u8> = (0..count).filter(|qubit| !inside.contains(qubit)).collect();
        Self {
            inside: spread(&inside).collect(),
            outside: spread(&outside).collect(),
            subsets: 1 << program.directions,
        }
    }

    /// The amplitudes of one sample's state, with its derivatives.
    pub fn state_numbers(&self) -> usize {
        self.own_numbers() * self.outside.len()
    }

    /// The same for a state of the subsystem alone.
    pub fn own_numbers(&self) -> usize {
        self.subsets * self.inside.len()
    }

    /// The indices of one derivative's amplitudes, for one basis state of the other qubits.
    fn column(&self, subset: usize, rest: usize) -> impl Iterator<Item = usize> {
        let first = subset * self.inside.len() * self.outside.len() + rest;
        self.inside.iter().map(move |index| first + index)
    }

    /// Each subset, with each subset of it.
    fn splits(&self) -> impl Iterator<Item = (usize, usize)> {
        (0..self.subsets).flat_map(|whole| {
            (0..=whole).filter(move |part| part & !whole == 0).map(move |part| (whole, part))
        })
    }

    /// The derivatives of <own|state>.
    fn products(&self, state: &[C64], own: &[C64], rest: usize) -> Vec<C64> {
        interrupt::poll();
        let mut products = vec![C64::ZERO; self.subsets];
        for (whole, part) in self.splits() {
            let pairs = self.column(whole ^ part, rest).zip(&own[part * self.inside.len()..]);
            products[whole] += pairs.map(|(index, own)| own.conj() * state[index]).sum::<C64>();
        }
        products
    }

    pub fn overlap(&self, state: &[C64], own: &[C64]) -> f64 {
        let share = |rest: &usize| {
            let products = self.products(state, own, *rest);
            products.iter().zip(products.iter().rev()).map(|(a, b)| (a.conj() * b).re).sum::<f64>()
        };
        self.outside.iter().map(share).sum()
    }

    /// Adds the gradients of `weight` times the overlap.
    pub fn pull_back_overlap(
        &self,
        (state, own): (&[C64], &[C64]),
        weight: f64,
        (by_state, by_own): (&mut [C64], &mut [C64]),
    ) {
        for &rest in &self.outside {
            let products = self.products(state, own, rest);
            for (whole, part) in self.splits() {
                let by_product = 2.0 * weight * products[(self.subsets - 1) ^ whole];
                for (index, at) in self.column(whole ^ part, rest).zip(part * self.inside.len()..) {
                    by_state[index] += by_product * own[at];
                    by_own[at] += by_product.conj() * state[index];
                }
            }
        }
    }

    /// Adds the density matrix, row by row.
    pub fn add_matrix(&self, state: &[C64], matrix: &mut [C64]) {
        for (&rest, subset) in
            self.outside.iter().flat_map(|rest| (0..self.subsets).map(move |subset| (rest, subset)))
        {
            let bra: Vec<C64> =
                self.column((self.subsets - 1) ^ subset, rest).map(|index| state[index].conj()).collect();
            for (index, row) in self.column(subset, rest).zip(matrix.chunks_mut(bra.len())) {
                interrupt::poll();
                row.iter_mut().zip(&bra).for_each(|(entry, bra)| *entry += state[index] * bra);
            }
        }
    }

    /// Sets the gradient by the state, given that by the density matrix.
    pub fn pull_back_matrix(&self, state: &[C64], by_matrix: &[C64], by_state: &mut [C64]) {
        let size = self.inside.len();
        let both = |at: usize| by_matrix[at] + by_matrix[at % size * size + at / size].conj();
        let hermitian: Vec<C64> = (0..size * size).map(both).collect();
        for (&rest, subset) in
            self.outside.iter().flat_map(|rest| (0..self.subsets).map(move |subset| (rest, subset)))
        {
            let ket: Vec<C64> =
                self.column((self.subsets - 1) ^ subset, rest).map(|index| state[index]).collect();
            for (index, row) in self.column(subset, rest).zip(hermitian.chunks(size)) {
                interrupt::poll();
                by_state[index] = row.iter().zip(&ket).map(|(entry, ket)| entry * ket).sum();
            }
        }
    }
}
