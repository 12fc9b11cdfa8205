//! Replaces a run of constant elements on two qubits with one dense matrix, where that is cheaper.

use std::sync::Arc;

use super::sink::Sink;
use crate::ir::elements::{Element, Sourced};
use crate::ir::plan::Dense;
use crate::support::bits::bits;
use crate::support::error::Result;
use crate::support::linalg::C64;

/// Costs in multiply-adds for each amplitude, with a share for loads and stores.
const DENSE_COST: u32 = 16;
const ROTATION_COST: u32 = 3;
const PHASE_COST: u32 = 2;
const CONTROLLED_X_COST: u32 = 1;

pub(super) struct Fusion<S> {
    /// For each wire, the one-qubit elements since its last two-qubit element.
    loose: Vec<Vec<Sourced>>,
    /// For each wire, the other wire of its open block.
    partners: Vec<Option<u8>>,
    /// The open blocks, each under its lower wire.
    blocks: Vec<Vec<Sourced>>,
    enabled: bool,
    next: S,
}

impl<S: Sink> Sink for Fusion<S> {
    fn push(&mut self, element: Element, gate: u32) {
        let wires = element.qubits();
        if !self.enabled || wires == 0 {
            return self.next.push(element, gate);
        }
        if !element.is_constant() || wires.count_ones() > 2 {
            bits(wires).for_each(|wire| self.release(wire));
            return self.next.push(element, gate);
        }
        let (low, high) = (wires.trailing_zeros() as usize, wires.ilog2() as usize);
        if low == high {
            return self.loose[low].push(Sourced { element, gate });
        }
        if self.partners[low] != Some(high as u8) {
            self.close(low as u8);
            self.close(high as u8);
            (self.partners[low], self.partners[high]) = (Some(high as u8), Some(low as u8));
        }
        self.absorb_loose(low, high);
        self.blocks[low].push(Sourced { element, gate });
    }

    fn finish(&mut self) -> Result<()> {
        (0..self.loose.len() as u8).for_each(|wire| self.release(wire));
        self.next.finish()
    }
}

impl<S: Sink> Fusion<S> {
    pub fn new(qubits: usize, enabled: bool, next: S) -> Self {
        let lists = vec![Vec::new(); qubits];
        Self { loose: lists.clone(), partners: vec![None; qubits], blocks: lists, enabled, next }
    }

    fn absorb_loose(&mut self, low: usize, high: usize) {
        self.blocks[low].append(&mut self.loose[low]);
        self.blocks[low].append(&mut self.loose[high]);
    }

    fn release(&mut self, wire: u8) {
        self.close(wire);
        self.loose[usize::from(wire)].drain(..).for_each(|held| self.next.push(held.element, held.gate));
    }

    /// A dense block takes the loose elements after it for nothing; otherwise they wait for the next block.
    fn close(&mut self, wire: u8) {
        let Some(partner) = self.partners[usize::from(wire)] else { return };
        let targets = [wire.min(partner), wire.max(partner)];
        let [low, high] = targets.map(usize::from);
        (self.partners[low], self.partners[high]) = (None, None);
        if self.blocks[low].iter().map(|held| cost(&held.element)).sum::<u32>() <= DENSE_COST {
            return self.blocks[low].drain(..).for_each(|held| self.next.push(held.element, held.gate));
        }
        self.absorb_loose(low, high);
        let gate = self.blocks[low].iter().map(|held| held.gate).min().unwrap_or_default();
        let mut matrix =
            std::array::from_fn(|row| std::array::from_fn(|column| f64::from(row == column).into()));
        self.blocks[low].drain(..).for_each(|held| apply(&held.element, targets, &mut matrix));
        self.next.push(Element::Dense(Dense { targets, matrix: Arc::new(matrix) }), gate);
    }
}

fn cost(element: &Element) -> u32 {
    match element {
        Element::Rotation { .. } => ROTATION_COST,
        Element::ControlledX(_) => CONTROLLED_X_COST,
        Element::Phase { .. } | Element::Scale { .. } => PHASE_COST,
        Element::Dense(_) => DENSE_COST + 1,
    }
}

/// Multiplies `matrix` from the left by a constant element on the wires `targets`.
fn apply(element: &Element, targets: [u8; 2], matrix: &mut [[C64; 4]; 4]) {
    let index = |row: usize| (row as u64 & 1) << targets[0] | (row as u64 >> 1) << targets[1];
    let pairs = |target| if target == targets[0] { [(0, 1), (2, 3)] } else { [(0, 2), (1, 3)] };
    match element {
        Element::Rotation { target, angle, controls } => {
            let (sin, cos) = (angle.constant / 2.0).sin_cos();
            for (zero, one) in pairs(*target).into_iter().filter(|pair| controls.holds(index(pair.0))) {
                let (a0, a1) = (matrix[zero], matrix[one]);
                matrix[zero] = std::array::from_fn(|column| a0[column] * cos - a1[column] * sin);
                matrix[one] = std::array::from_fn(|column| a0[column] * sin + a1[column] * cos);
            }
        }
        Element::ControlledX(cx) => {
            let held = pairs(cx.target).into_iter().filter(|pair| cx.controls.holds(index(pair.0)));
            held.for_each(|(zero, one)| matrix.swap(zero, one));
        }
        Element::Phase { support, angle } => {
            let factor = C64::cis(angle.constant);
            for row in (0..4).filter(|row| support.holds(index(*row))) {
                matrix[row] = matrix[row].map(|entry| entry * factor);
            }
        }
        Element::Scale { controls, factor } => {
            for row in (0..4).filter(|row| controls.holds(index(*row))) {
                matrix[row] = matrix[row].map(|entry| entry * factor.constant);
            }
        }
        Element::Dense(dense) => {
            let order = if dense.targets == targets { [0, 1, 2, 3] } else { [0, 2, 1, 3] };
            let right = *matrix;
            *matrix = order.map(|row| {
                std::array::from_fn(|column| {
                    (0..4).map(|k| dense.matrix[row][order[k]] * right[k][column]).sum()
                })
            });
        }
    }
}
