//! The circuits whose shots estimate a circuit's outputs, as a quantum computer would find them.

use std::collections::BTreeMap;

use crate::ir::circuit::gate::{Gate, Pauli};
use crate::ir::circuit::inspect::walk;
use crate::ir::circuit::output::{Factor, Output};
use crate::ir::circuit::{Bit, Circuit, Instruction, Qubit, Register};
use crate::support::bits::BitSet;
use crate::support::interrupt;

/// A term's place among the numbers of the outputs, its weight, and its factors on the register's bits.
type SampledTerm = (usize, f64, Vec<(usize, Factor)>);

/// One choice of a basis for each measured qubit. The terms that agree with it share its shots.
pub(crate) struct ShotSetting {
    /// Its one register has the measured bits.
    pub circuit: Circuit,
    pub terms: Vec<SampledTerm>,
    /// The first place of each `probs`, and its bits.
    pub marginals: Vec<(usize, Vec<usize>)>,
}

/// A setting so far.
#[derive(Default)]
struct Bases {
    /// How many of the circuit's instructions come before it.
    end: usize,
    /// With the bit that the qubit is measured into.
    axes: BTreeMap<Qubit, (Pauli, usize)>,
    terms: Vec<SampledTerm>,
    marginals: Vec<(usize, Vec<usize>)>,
}

/// For a circuit whose outputs have no parts.
pub(crate) fn settings(circuit: &Circuit) -> Vec<ShotSetting> {
    let (mut ends, mut all, mut place) = (vec![circuit.body.len(); circuit.outputs.len()], Vec::new(), 0);
    for (at, instruction) in circuit.body.iter().enumerate() {
        if let Instruction::Snapshot { output } = instruction {
            // Snapshots that follow each other see one state.
            ends[*output as usize] = match circuit.body[..at].last() {
                Some(Instruction::Snapshot { output: earlier }) => ends[*earlier as usize],
                _ => at,
            };
        }
    }
    for (output, end) in circuit.outputs.iter().zip(ends) {
        match output {
            Output::Probs(qubits) => {
                let (bases, bits) =
                    fit(&mut all, end, qubits.iter().map(|qubit| (*qubit, Pauli::Z)).collect());
                bases.marginals.push((place, bits));
            }
            Output::Expect(terms) => {
                for term in terms {
                    let (bases, bits) =
                        fit(&mut all, end, term.factors.iter().map(|it| (it.0, axis(it.1))).collect());
                    bases.terms.push((
                        place,
                        term.weight,
                        bits.into_iter().zip(term.factors.iter().map(|it| it.1)).collect(),
                    ));
                }
            }
        }
        place += output.width();
    }
    all.into_iter().map(|bases| bases.into_setting(circuit)).collect()
}

fn axis(factor: Factor) -> Pauli {
    match factor {
        Factor::X => Pauli::X,
        Factor::Y => Pauli::Y,
        Factor::Z | Factor::P0 | Factor::P1 => Pauli::Z,
    }
}

/// The first setting that can measure these qubits along these axes, and their bits in it.
fn fit(all: &mut Vec<Bases>, end: usize, wanted: Vec<(Qubit, Pauli)>) -> (&mut Bases, Vec<usize>) {
    interrupt::poll();
    let agrees = |bases: &Bases| {
        bases.end == end
            && wanted.iter().all(|(qubit, axis)| bases.axes.get(qubit).is_none_or(|it| it.0 == *axis))
    };
    let at = all.iter().position(agrees).unwrap_or_else(|| {
        all.push(Bases { end, ..Bases::default() });
        all.len() - 1
    });
    let bases = &mut all[at];
    let bit = |(qubit, axis)| {
        let next = bases.axes.len();
        bases.axes.entry(qubit).or_insert((axis, next)).1
    };
    let bits = wanted.into_iter().map(bit).collect();
    (bases, bits)
}

impl Bases {
    fn into_setting(self, original: &Circuit) -> ShotSetting {
        let (mut body, first) = (what_outputs_see(&original.body[..self.end]), original.bits as Bit);
        for (&qubit, (axis, _)) in &self.axes {
            let names: &[&str] = match axis {
                Pauli::X => &["h"],
                Pauli::Y => &["sdg", "h"],
                Pauli::Z => &[],
            };
            body.extend(names.iter().map(|name| Instruction::Gate(Gate::standard(name, &[], &[qubit]))));
        }
        body.extend(
            self.axes
                .iter()
                .map(|(&qubit, &(_, bit))| Instruction::Measure { qubit, bit: first + bit as Bit }),
        );
        let circuit = Circuit {
            qubits: original.qubits,
            bits: original.bits + self.axes.len(),
            registers: vec![Register { name: "setting".to_owned(), first, width: self.axes.len() as u32 }],
            values: original.values.clone(),
            exprs: original.exprs.clone(),
            body,
            ..Circuit::default()
        };
        ShotSetting { circuit, terms: self.terms, marginals: self.marginals }
    }
}

/// The instructions without snapshots, and without the final measurements, which outputs ignore.
fn what_outputs_see(body: &[Instruction]) -> Vec<Instruction> {
    let (mut used, mut read, mut kept) = (BitSet::default(), BitSet::default(), Vec::new());
    for instruction in body.iter().rev() {
        match *instruction {
            Instruction::Snapshot { .. } => continue,
            Instruction::Measure { qubit, bit } if !used.get(qubit) && !read.get(bit) => continue,
            _ => kept.push(instruction.clone()),
        }
        walk(std::slice::from_ref(instruction), &mut |inner| match inner {
            Instruction::Gate(gate) if gate.channel().is_some_and(|it| it.is_readout_error()) => {}
            Instruction::Gate(gate) => gate.qubits().for_each(|qubit| used.set(qubit, true)),
            Instruction::Reset { qubit } | Instruction::Postselect { qubit, .. } => used.set(*qubit, true),
            Instruction::Assign { value, .. }
            | Instruction::If { condition: value, .. }
            | Instruction::While { condition: value, .. } => {
                value.for_each_bit(&mut |bit| read.set(bit, true))
            }
            _ => {}
        });
    }
    kept.reverse();
    kept
}
