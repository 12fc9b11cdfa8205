//! Seeded circuits that branch, and sparse ones whose qubits can be reused.

use num_bigint::BigInt;

use super::Sketch;
use crate::ir::circuit::classical::{Classical, ClassicalOp};
use crate::ir::circuit::expr::Angle;
use crate::ir::circuit::gate::Gate;
use crate::ir::circuit::output::Output;
use crate::ir::circuit::{Instruction, Qubit};

pub(crate) const BITS: u32 = 4;

fn bits(bits: &[u32]) -> Box<Classical> {
    Box::new(Classical::Bits { bits: bits.to_vec(), signed: false })
}

/// Gates, measurements, resets, assignments, and branches that hold more of the same.
fn block(sketch: &mut Sketch, length: usize, depth: usize) -> Vec<Instruction> {
    let qubits = sketch.circuit.qubits;
    let mut body = Vec::new();
    for _ in 0..length {
        let some = sketch.random.qubits(qubits, 3);
        let (qubit, pair) = (some[0], sketch.random.qubits(BITS as usize, 2));
        let op = sketch.random.pick(&[
            ClassicalOp::Equal,
            ClassicalOp::Less,
            ClassicalOp::Add,
            ClassicalOp::BitAnd,
        ]);
        let constant = Classical::Constant(BigInt::from(sketch.random.below(4)));
        let value = Box::new(Classical::Binary(op, bits(&pair), constant.into()));
        match sketch.random.below(if depth > 0 { 9 } else { 7 }) {
            0..=2 => body.extend(sketch.gates(&some, 3)),
            3 | 4 => body.push(Instruction::Measure { qubit, bit: pair[0] }),
            5 => body.push(Instruction::Reset { qubit }),
            6 => body.push(Instruction::Assign { bits: pair, value }),
            _ => {
                let other = sketch.random.below(3);
                let (then, otherwise) = (block(sketch, 2, depth - 1), block(sketch, other, depth - 1));
                body.push(Instruction::If { condition: value, then, otherwise });
            }
        }
    }
    body
}

/// Repeats until a qubit, turned by a small angle, is found at 0.
fn retry(sketch: &mut Sketch, qubit: Qubit, others: &[Qubit]) -> Instruction {
    let turn = Gate::standard("ry", &[Angle::Constant(-2.6)], &[qubit]);
    let mut body = sketch.gates(others, 2);
    body.extend([Instruction::Gate(turn), Instruction::Measure { qubit, bit: 0 }]);
    Instruction::While { condition: bits(&[0]), body }
}

pub(crate) fn dynamic(seed: u64, qubits: usize) -> Sketch {
    let mut sketch = Sketch::new(seed, qubits);
    let all = sketch.random.qubits(qubits, qubits);
    sketch.add_register(BITS as usize);
    if seed.is_multiple_of(3) {
        sketch.add_prepare(&all[..2]);
    }
    sketch.add_gates(&all, 2 * qubits);
    sketch.circuit.body.push(Instruction::Measure { qubit: all[0], bit: 0 });
    if seed.is_multiple_of(2) {
        let looping = retry(&mut sketch, all[0], &all[1..]);
        sketch.circuit.body.push(looping);
    }
    let body = block(&mut sketch, 8, 2);
    sketch.circuit.body.extend(body);
    // Exact outputs ignore a measurement that nothing uses, and the oracle does not.
    all.iter().for_each(|qubit| sketch.add_named(&["h"], &[*qubit], 1));
    sketch.add_outputs(3, 3);
    sketch
}

/// A chain in which qubits finish at different times, with many gates that are diagonal, permute or act on constants.
/// For every third seed it also branches, and for odd ones it has a register.
pub(crate) fn sparse(seed: u64, qubits: usize) -> Sketch {
    const NAMES: &[&str] =
        &["h", "ry", "x", "cx", "cp", "crz", "rzz", "cry", "swap", "cswap", "ccx", "u3", "cy"];
    let mut sketch = Sketch::new(seed, qubits);
    let (all, has_register) = (sketch.random.qubits(qubits, qubits), seed % 2 == 1 || seed.is_multiple_of(3));
    if has_register {
        sketch.add_register(qubits.max(BITS as usize));
    }
    if seed.is_multiple_of(5) {
        sketch.add_prepare(&all[1..3]);
    }
    for (at, near) in all.windows(3).enumerate() {
        sketch.add_named(NAMES, near, 3);
        sketch.add_gates(&near[1..], 1);
        let earlier = all[sketch.random.below(at + 1)];
        let pair = sketch.random.pick(&[[near[2], earlier], [earlier, near[2]]]);
        let cx = Instruction::Gate(Gate::standard("cx", &[], &pair));
        sketch.circuit.body.push(cx.clone());
        let between = sketch.random.pick(&[&pair[1..], &pair[1..], &pair[..]]);
        sketch.add_named(&["rz", "p", "t", "z", "rz", "sx"], between, 2);
        sketch.circuit.body.push(cx);
        sketch.add_named(&["h", "ry"], &near[2..], 1);
        if seed.is_multiple_of(3) {
            let more = block(&mut sketch, 1, 1);
            sketch.circuit.body.extend(more);
        }
    }
    sketch.add_named(&["cx", "swap", "cz", "ccx", "x"], &all, seed as usize % 4);
    // Exact outputs ignore a measurement that nothing uses, and the oracle does not.
    all.iter().filter(|_| seed.is_multiple_of(3)).for_each(|qubit| sketch.add_named(&["z"], &[*qubit], 1));
    sketch.add_outputs(3, qubits);
    sketch.circuit.outputs.push(Output::Probs(vec![all[qubits - 1], all[0], all[1]]));
    sketch
}
