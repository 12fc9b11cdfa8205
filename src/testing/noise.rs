//! Seeded random noise.

use super::noisy_oracle::{pauli, scaled};
use super::{Random, Sketch};
use crate::compile::density::DensityJob;
use crate::ir::channels::{CHANNELS, Channel, ChannelDef, ChannelKind, MEASURED_BIT_ERROR};
use crate::ir::circuit::expr::{Angle, Binary, Node, Unary};
use crate::ir::circuit::gate::{Gate, Operator};
use crate::ir::circuit::{Instruction, Qubit};
use crate::ir::job::Job;
use crate::support::linalg::{C64, Matrix};

impl Sketch {
    /// Puts channels of up to the strength `most` after about this share of the instructions so far.
    pub fn add_noise(&mut self, share: f64, most: f64) {
        let body = std::mem::take(&mut self.circuit.body);
        self.circuit.body = add_noise(self, body, (share, most), true);
    }
}

/// The job of a random circuit's density matrix. It reads every probability, and most of its gradients are wanted.
pub(crate) fn density_job(seed: u64, qubits: usize) -> DensityJob {
    let (mut sketch, all) = (Sketch::new(seed, qubits), Vec::from_iter(0..qubits as Qubit));
    sketch.add_gates(&all, 8);
    sketch.add_named(&["rx", "ry", "h", "cx"], &all, 6);
    sketch.add_noise(0.4, 0.5);
    let gates = sketch.circuit.body.iter().filter_map(|instruction| match instruction {
        Instruction::Gate(gate) => Some(gate.clone()),
        _ => None,
    });
    let gates = gates.collect();
    let columns = (0..sketch.symbols()).map(|_| sketch.random.chance(0.6)).collect();
    DensityJob::new(&Job { qubits, gates, columns, ..Job::default() }, true).unwrap()
}

/// From 0 to `most`, and in half the cases an expression of the values, which may differ between samples.
fn strength(sketch: &mut Sketch, most: f64) -> Angle {
    if sketch.random.chance(0.5) {
        let share = sketch.random.unit();
        return Angle::Constant(most * sketch.random.pick(&[share, share, share, 0.0, 1.0]));
    }
    let symbol = Angle::Symbol(sketch.random.below(6) as u32);
    let exprs = &mut sketch.circuit.exprs;
    let sine = exprs.add(Node::Unary(Unary::Sin, symbol));
    let share = exprs.add(Node::Unary(Unary::Abs, sine));
    exprs.add(Node::Binary(Binary::Multiply, Angle::Constant(most), share))
}

pub(crate) fn standard(
    sketch: &mut Sketch,
    definition: &'static ChannelDef,
    qubits: &[Qubit],
    most: f64,
) -> Instruction {
    let strengths: Vec<Angle> = match definition.name {
        "thermal_relax" => {
            let t2 = Angle::Constant(sketch.random.pick(&[0.4, 1.0, 1.5, 2.0]));
            vec![Angle::Constant(1.0), t2, strength(sketch, 2.0 * most), strength(sketch, 1.0)]
        }
        "generalized_amplitude_damp" => vec![strength(sketch, most), strength(sketch, 1.0)],
        "pauli_channel" | "reset_error" => definition
            .strengths
            .iter()
            .map(|_| strength(sketch, most / definition.strengths.len() as f64))
            .collect(),
        _ => definition.strengths.iter().map(|_| strength(sketch, most)).collect(),
    };
    let channel = Operator::Channel(Channel::Standard(definition));
    Instruction::Gate(Gate::new(channel, &strengths, &qubits[..definition.qubits]))
}

/// Blocks of an isometry, mixtures of unitaries, projections, or Pauli strings after diagonals.
pub(crate) fn kraus(random: &mut Random, qubits: usize, most: f64) -> Channel {
    let (size, share) = (1 << qubits, most * random.unit());
    let mut operators: Vec<Matrix> = match random.below(5) {
        0 => {
            let whole = random.unitary(qubits + 1);
            (0..2).map(|block| Matrix::from_fn(size, |i, j| whole[(block * size + i, j)])).collect()
        }
        1 => [0.7f64, 0.3].iter().map(|p| scaled(&random.unitary(qubits), p.sqrt())).collect(),
        2 => {
            let (basis, images) = (random.unitary(qubits), random.unitary(qubits));
            (0..size).map(|k| Matrix::from_fn(size, |i, j| images[(i, k / 2)] * basis[(k, j)])).collect()
        }
        kind => {
            let shared = random.amplitudes(2);
            let column = |_| match kind {
                3 => random.amplitudes(2),
                _ => shared.iter().map(|entry| entry * C64::cis(random.number())).collect(),
            };
            let columns: Vec<Vec<C64>> = (0..size).map(column).collect();
            let operator = |k: usize| {
                let factors: Vec<Matrix> = (0..qubits).map(|_| pauli(random.below(4))).collect();
                let string = |i: usize, j: usize| {
                    factors
                        .iter()
                        .enumerate()
                        .map(|(bit, it)| it[(i >> bit & 1, j >> bit & 1)])
                        .product::<C64>()
                };
                Matrix::from_fn(size, |i, j| string(i, j) * columns[j][k])
            };
            (0..4).map(operator).collect()
        }
    };
    if most < 1.0 {
        operators.iter_mut().for_each(|operator| *operator = scaled(operator, share.sqrt()));
        operators.push(scaled(&Matrix::identity(size), (1.0 - share).sqrt()));
    }
    Channel::kraus(operators).unwrap()
}

/// Puts channels after about this share of the instructions, and readout errors at the top level.
fn add_noise(
    sketch: &mut Sketch,
    body: Vec<Instruction>,
    (share, most): (f64, f64),
    is_top: bool,
) -> Vec<Instruction> {
    let mut noisy = Vec::new();
    for mut instruction in body {
        let mut inner =
            |body: &mut Vec<_>| *body = add_noise(sketch, std::mem::take(body), (share, most), false);
        match &mut instruction {
            Instruction::If { then, otherwise, .. } => [then, otherwise].into_iter().for_each(inner),
            Instruction::While { body, .. } => inner(body),
            _ => {}
        }
        let is_prepare = matches!(instruction, Instruction::Prepare(_));
        noisy.push(instruction);
        if is_prepare || !sketch.random.chance(share) {
            continue;
        }
        let qubits = sketch.random.qubits(sketch.circuit.qubits, 3);
        match CHANNELS.get(sketch.random.below(CHANNELS.len() + 4)) {
            Some(definition) if definition.qubits > qubits.len() => {}
            Some(definition) if definition.kind != ChannelKind::ReadoutError => {
                noisy.push(standard(sketch, definition, &qubits, most))
            }
            Some(definition) if is_top => {
                for _ in 0..2 {
                    let definition = sketch.random.pick(&[definition, definition, &MEASURED_BIT_ERROR]);
                    noisy.push(standard(sketch, definition, &qubits, most.max(0.3)));
                }
            }
            _ => {
                let count = sketch.random.pick(&[1, 1, 2, 2, 3]).min(qubits.len());
                let channel = Operator::Channel(kraus(&mut sketch.random, count, most));
                noisy.push(Instruction::Gate(Gate::new(channel, &[], &qubits[..count])));
            }
        }
    }
    noisy
}
