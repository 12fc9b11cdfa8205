//! What a drawing shows of each instruction.

use std::collections::BTreeSet;

use super::label;
use crate::ir::channels::Channel;
use crate::ir::circuit::classical::Classical;
use crate::ir::circuit::gate::{Gate, Operator};
use crate::ir::circuit::sum::SumOperator;
use crate::ir::circuit::{Bit, Circuit, Instruction, Qubit};

/// What stands on one wire.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Mark {
    Gate(String),
    /// A measurement, a postselection, a reset or a prepared state.
    NonUnitary(String),
    Noise(String),
    /// The value at which the gate acts.
    Control(bool),
    ControlledX,
    Swap,
}

#[derive(Debug, Clone)]
pub(super) enum Item {
    /// Marks joined by a line. The bits keep it after whatever wrote or read them before.
    Marks { marks: Vec<(Qubit, Mark)>, bits: Vec<Bit> },
    /// A captioned line across every wire, and how dark the ground is from there on.
    Divider(String, usize),
}

/// Appends the items of these instructions, which stand on a ground of this tint.
pub(super) fn of_instructions(
    circuit: &Circuit,
    instructions: &[Instruction],
    tint: usize,
    items: &mut Vec<Item>,
) {
    let divider = |word: &str, condition, tint| {
        Item::Divider(format!("{word} {}", label::classical(circuit, condition)), tint)
    };
    let alone = |qubit: Qubit, text, bits| Item::Marks { marks: vec![(qubit, Mark::NonUnitary(text))], bits };
    for instruction in instructions {
        let item = match instruction {
            _ if items.len() > super::MOST_ITEMS => return,
            Instruction::Gate(gate) => of_gate(circuit, gate, None, tint),
            Instruction::Prepare(prepare) => {
                let marks =
                    numbered(&prepare.qubits, "prepare").map(|(qubit, text)| (qubit, Mark::NonUnitary(text)));
                Item::Marks { marks: marks.collect(), bits: Vec::new() }
            }
            Instruction::Measure { qubit, bit } => {
                alone(*qubit, format!("M→{}", label::bits(circuit, &[*bit])), vec![*bit])
            }
            Instruction::Reset { qubit } => alone(*qubit, "reset".to_owned(), Vec::new()),
            Instruction::Postselect { qubit, value } => {
                alone(*qubit, format!("postselect({})", u8::from(*value)), Vec::new())
            }
            // It crosses every wire, because earlier postselections of any qubit bear on it.
            Instruction::Snapshot { output } => {
                Item::Divider(format!("snapshot {}", label::output(circuit, *output as usize, None)), tint)
            }
            Instruction::Assign { bits, value } => {
                divider(&format!("{} =", label::bits(circuit, bits)), value, tint)
            }
            Instruction::If { condition, then, otherwise } => match (&then[..], &otherwise[..]) {
                ([Instruction::Gate(gate)], []) if gate.targets.len() == 1 => {
                    of_gate(circuit, gate, Some(condition), tint)
                }
                _ => {
                    items.push(divider("if", condition, tint + 1));
                    of_instructions(circuit, then, tint + 1, items);
                    if !otherwise.is_empty() {
                        items.push(Item::Divider("else".to_owned(), tint + 1));
                        of_instructions(circuit, otherwise, tint + 1, items);
                    }
                    Item::Divider("end".to_owned(), tint)
                }
            },
            Instruction::While { condition, body } => {
                items.push(divider("while", condition, tint + 1));
                of_instructions(circuit, body, tint + 1, items);
                Item::Divider("end".to_owned(), tint)
            }
        };
        items.push(item);
    }
}

fn of_gate(circuit: &Circuit, gate: &Gate, condition: Option<&Classical>, tint: usize) -> Item {
    let (name, own_controls) = match &gate.operator {
        Operator::Standard(definition) => uncontrolled(definition.name),
        Operator::Evolve(_) => ("evolve", 0),
        Operator::Sum(sum) => (sum.name(), 0),
        Operator::Unitary(_) => ("unitary", 0),
        Operator::Channel(channel) => (channel.name(), 0),
        Operator::NonUnitary(_) => ("matrix", 0),
    };
    let mut text = if name.len() <= 4 { name.to_uppercase().replace("DG", "†") } else { name.to_owned() };
    if gate.inverse {
        text = text.strip_suffix('†').map_or_else(|| format!("{text}†"), str::to_owned);
    }
    let shown = match &gate.operator {
        Operator::Sum(SumOperator::Evolution(_)) => &gate.angles[..1],
        Operator::Sum(SumOperator::Matrix { .. }) => &[],
        _ => &gate.angles[..],
    };
    if !shown.is_empty() {
        let angles: Vec<String> = shown.iter().map(|angle| label::angle(circuit, *angle)).collect();
        text += &format!("({})", angles.join(", "));
    }
    if let Operator::Channel(Channel::Kraus(operators)) = &gate.operator {
        text += &format!("[{}]", operators.len());
    }
    let mut bits = Vec::new();
    if let Some(condition) = condition {
        text += &format!(" if {}", label::classical(circuit, condition));
        condition.for_each_bit(&mut |bit| bits.push(bit));
    }
    let (controls, targets) = gate.targets.split_at(own_controls);
    let mut marks: Vec<(Qubit, Mark)> =
        gate.controls.iter().map(|c| (c.qubit, Mark::Control(c.value))).collect();
    marks.extend(controls.iter().map(|qubit| (*qubit, Mark::Control(true))));
    let plain_controlled = !marks.is_empty() && condition.is_none();
    let each = |mark: Mark| targets.iter().map(move |qubit| (*qubit, mark.clone()));
    match (name, &gate.operator) {
        _ if targets.is_empty() => match marks.pop() {
            Some((qubit, control)) => {
                let value = u8::from(control == Mark::Control(true));
                marks.push((qubit, Mark::Gate(format!("{text} on {value}"))));
            }
            None => return Item::Divider(text, tint),
        },
        (_, Operator::Channel(_)) => {
            marks.extend(numbered(targets, &text).map(|(qubit, text)| (qubit, Mark::Noise(text))))
        }
        ("x", _) if plain_controlled => marks.extend(each(Mark::ControlledX)),
        ("z", _) if plain_controlled => marks.extend(each(Mark::Control(true))),
        ("swap", _) if condition.is_none() => marks.extend(each(Mark::Swap)),
        ("rxx" | "ryy" | "rzz" | "iswap", _) => marks.extend(each(Mark::Gate(text))),
        (_, Operator::Evolve(paulis)) => {
            let factors = targets.iter().zip(paulis.iter());
            marks.extend(factors.map(|(qubit, pauli)| (*qubit, Mark::Gate(format!("{pauli:?}: {text}")))));
        }
        _ => marks.extend(numbered(targets, &text).map(|(qubit, text)| (qubit, Mark::Gate(text)))),
    }
    Item::Marks { marks, bits }
}

/// The text for each operand, after its place if there are several.
fn numbered(qubits: &[Qubit], text: &str) -> impl Iterator<Item = (Qubit, String)> {
    qubits.iter().enumerate().map(move |(place, qubit)| {
        (*qubit, if qubits.len() == 1 { text.to_owned() } else { format!("{place}: {text}") })
    })
}

/// The gate that a built-in gate controls, and how many of its first operands are controls.
fn uncontrolled(name: &'static str) -> (&'static str, usize) {
    match name {
        "ccx" => ("x", 2),
        "c3x" => ("x", 3),
        "c4x" => ("x", 4),
        "c3sqrtx" => ("sx", 3),
        "cx" | "cy" | "cz" | "ch" | "csx" | "crx" | "cry" | "crz" | "cp" | "cu3" | "cu" | "cswap" => {
            (&name[1..], 1)
        }
        _ => (name, 0),
    }
}

/// The qubits that carry a mark, in rising order.
pub(super) fn qubits(items: &[Item]) -> Vec<Qubit> {
    let marks = items.iter().flat_map(|item| match item {
        Item::Marks { marks, .. } => &marks[..],
        Item::Divider(..) => &[],
    });
    marks.map(|(qubit, _)| *qubit).collect::<BTreeSet<_>>().into_iter().collect()
}
