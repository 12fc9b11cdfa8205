//! Traces each qubit out, and forgets each bit, right after its last use. That keeps matrices small and records few.

use super::ExactStep;
use crate::ir::circuit::{Bit, Qubit};
use crate::support::bits::BitSet;
use crate::support::interrupt;

/// The qubits and bits that later steps need.
#[derive(Clone, Default)]
struct NeededWires {
    qubits: BitSet,
    bits: BitSet,
}

pub(super) fn with_releases(steps: Vec<ExactStep>, prepared: &[Qubit]) -> Vec<ExactStep> {
    let mut needed = NeededWires::default();
    let mut steps = needed.release_in(steps);
    let unused = prepared.iter().filter(|qubit| !needed.qubits.get(**qubit));
    steps.splice(..0, unused.map(|qubit| ExactStep::Reset(*qubit)));
    steps
}

impl NeededWires {
    /// Goes from the end of the steps, where these wires are needed, to their start.
    fn release_in(&mut self, steps: Vec<ExactStep>) -> Vec<ExactStep> {
        let mut all = Vec::with_capacity(steps.len());
        for mut step in steps.into_iter().rev() {
            interrupt::poll();
            let (mut qubits, mut bits) = (Vec::new(), Vec::new());
            step.mention(&mut qubits, &mut bits);
            all.extend(self.forgetting(bits));
            qubits.retain(|qubit| !self.qubits.get(*qubit));
            qubits.sort_unstable();
            qubits.dedup();
            all.extend(qubits.into_iter().map(ExactStep::Reset));
            let mut read = Vec::new();
            match &mut step {
                ExactStep::If { condition, then, otherwise } => {
                    condition.for_each_bit(&mut |bit| read.push(bit));
                    let mut other = self.clone();
                    self.release_in_block(then, &read);
                    other.release_in_block(otherwise, &read);
                    self.add(&other);
                    read.into_iter().for_each(|bit| self.bits.set(bit, true));
                }
                ExactStep::While { condition, body, .. } => {
                    condition.for_each_bit(&mut |bit| read.push(bit));
                    read.iter().for_each(|bit| self.bits.set(*bit, true));
                    self.add(&Self::default().before(body));
                    self.clone().release_in_block(body, &read);
                }
                _ => self.pass(&step),
            }
            all.push(step);
        }
        all.reverse();
        all
    }

    /// The block starts by forgetting what only its condition needed.
    fn release_in_block(&mut self, block: &mut Vec<ExactStep>, read: &[Bit]) {
        *block = self.release_in(std::mem::take(block));
        block.splice(..0, self.forgetting(read.to_vec()));
    }

    fn forgetting(&self, mut bits: Vec<Bit>) -> Option<ExactStep> {
        bits.retain(|bit| !self.bits.get(*bit));
        (!bits.is_empty()).then_some(ExactStep::Forget(bits))
    }

    /// What is needed before the steps, if these are needed after them.
    fn before(mut self, steps: &[ExactStep]) -> Self {
        steps.iter().rev().for_each(|step| self.pass(step));
        self
    }

    fn pass(&mut self, step: &ExactStep) {
        let read = match step {
            ExactStep::Reset(qubit) => return self.qubits.set(*qubit, false),
            ExactStep::Assign { bits, value } => {
                bits.iter().for_each(|bit| self.bits.set(*bit, false));
                value
            }
            ExactStep::If { condition, then, otherwise } => {
                let other = self.clone().before(otherwise);
                *self = std::mem::take(self).before(then);
                self.add(&other);
                condition
            }
            ExactStep::While { condition, body, .. } => {
                self.add(&Self::default().before(body));
                condition
            }
            _ => {
                let (mut qubits, mut bits) = (Vec::new(), Vec::new());
                step.mention(&mut qubits, &mut bits);
                qubits.into_iter().for_each(|qubit| self.qubits.set(qubit, true));
                return bits.into_iter().for_each(|bit| self.bits.set(bit, false));
            }
        };
        read.for_each_bit(&mut |bit| self.bits.set(bit, true));
    }

    fn add(&mut self, other: &Self) {
        self.qubits.add(&other.qubits);
        self.bits.add(&other.bits);
    }
}

impl ExactStep {
    /// Lists the qubits that it uses, and the bits that it reads or sets.
    fn mention(&self, qubits: &mut Vec<Qubit>, bits: &mut Vec<Bit>) {
        let (read, blocks): (_, [&[Self]; 2]) = match self {
            Self::Gates(segment) => return qubits.extend(segment.touched.ones()),
            Self::Read(reading) => return qubits.extend(reading.qubits.ones()),
            Self::Postselect { qubit, .. } | Self::Open(qubit, _) => return qubits.push(*qubit),
            Self::Measure { qubit, bit } => {
                bits.push(*bit);
                return qubits.push(*qubit);
            }
            Self::Reset(_) | Self::Forget(_) | Self::Close(_) => return,
            Self::Assign { bits: stored, value } => {
                bits.extend(stored);
                (value, [&[], &[]])
            }
            Self::If { condition, then, otherwise } => (condition, [then, otherwise]),
            Self::While { condition, body, .. } => (condition, [body, &[]]),
        };
        read.for_each_bit(&mut |bit| bits.push(bit));
        blocks.into_iter().flatten().for_each(|step| step.mention(qubits, bits));
    }
}
