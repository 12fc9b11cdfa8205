//! A circuit as steps that all its branches take together, for exact outputs and their gradients.
//!
//! In *pure* code each history of results has a state vector. In *mixed* code each *record*, which is the values of the
//! bits that are still needed, has a density matrix. Histories with one record are then added up without comparing them.

mod estimate;
mod lifetimes;
mod readings;
mod writer;

use std::sync::Arc;

pub(crate) use estimate::ExactDemand;
pub(crate) use readings::{Opening, OutputReading, Tag};

use self::writer::StepWriter;
use super::access::postselects;
use super::code::prepares_of;
use super::cone::LightCone;
use super::liveness::without_unused_measurements;
use super::reuse::{self, Operation, OutputPart, Reuse};
use super::segment::{Segment, Segments};
use crate::compile::reduce::Tail;
use crate::ir::circuit::classical::Classical;
use crate::ir::circuit::gate::{Gate, Operator};
use crate::ir::circuit::output::Output;
use crate::ir::circuit::{Bit, Circuit, Instruction, Qubit};
use crate::ir::gates::{Action, GateStep};

/// A distribution of more qubits is read with all of them live, since each of its outcomes would take a matrix.
const MOST_GRADUAL_QUBITS: usize = 12;

#[derive(Default)]
pub(crate) struct ExactCode {
    pub steps: Vec<ExactStep>,
    pub segments: Segments,
    pub is_mixed: bool,
    /// Whether the state itself is read, with its global phase.
    pub keeps_phases: bool,
    /// The `prepare`s, as indices of the circuit's body, and their qubits.
    pub prepares: Vec<usize>,
    pub prepared: Vec<Qubit>,
    /// A qubit that stays 0, for a call that would otherwise have none.
    pub idle_qubit: Qubit,
    /// How many numbers the outputs have.
    pub width: usize,
    pub gates: usize,
    pub postselects: bool,
    pub has_loops: bool,
    /// The nodes that conditions and assignments read. Only samples that agree on those take the same course.
    pub integers: Vec<u32>,
    /// Whether its gates were reordered to reuse qubits.
    pub reuses_qubits: bool,
    pub demand: ExactDemand,
}

pub(crate) enum ExactStep {
    Gates(Arc<Segment>),
    Measure {
        qubit: Qubit,
        bit: Bit,
    },
    /// It reads `qubit`, in the place of the one that is `named` in the circuit.
    Postselect {
        qubit: Qubit,
        value: bool,
        named: Qubit,
    },
    /// A matrix traces the qubit out.
    Reset(Qubit),
    /// Sets bits that nothing needs to 0, so that records meet.
    Forget(Vec<Bit>),
    Assign {
        bits: Vec<Bit>,
        value: Box<Classical>,
    },
    If {
        condition: Box<Classical>,
        then: Vec<ExactStep>,
        otherwise: Vec<ExactStep>,
    },
    While {
        condition: Box<Classical>,
        body: Vec<ExactStep>,
        can_end: bool,
    },
    Read(Box<OutputReading>),
    /// Takes a finished qubit's factors of some terms. Each is a new matrix, until the term's other qubits are finished.
    Open(Qubit, Vec<Opening>),
    /// Drops the matrices with these tags, which rise.
    Close(Vec<Tag>),
}

impl ExactCode {
    /// The circuit's snapshots take some of these outputs, and the others are read at its end.
    pub fn pure(circuit: &Circuit, outputs: &[Output]) -> Self {
        let operations = reuse::within_cone(operations(circuit, outputs), LightCone::default());
        Self::default().filled(circuit, outputs, operations)
    }

    /// All of a circuit that has no snapshots, global phases included.
    pub fn whole(circuit: &Circuit) -> Self {
        Self { keeps_phases: true, ..Self::default() }.filled(circuit, &[], operations(circuit, &[]))
    }

    /// The gates are reordered if that costs less.
    pub fn mixed(circuit: &Circuit, outputs: &[Output], reuse: Reuse) -> Self {
        let all = operations(circuit, outputs);
        let mixed = |reuses_qubits| Self { is_mixed: true, reuses_qubits, ..Self::default() };
        let plain =
            mixed(false).filled(circuit, outputs, reuse::within_cone(all.clone(), LightCone::for_matrices()));
        if !reuse.is_worth_trying(&plain.demand.total, false) {
            return plain;
        }
        let reordered = reuse::for_matrices(all, circuit.qubits, &plain.prepared);
        let other = mixed(true).filled(circuit, outputs, reordered);
        if reuse.prefers(other.demand.total.cost, plain.demand.total.cost) { other } else { plain }
    }

    fn filled(self, circuit: &Circuit, outputs: &[Output], operations: Vec<Operation>) -> Self {
        let ((prepares, prepared), width) = (prepares_of(circuit), outputs.iter().map(Output::width).sum());
        let postselects = postselects(&circuit.body);
        let idle_qubit = circuit.qubits as Qubit + 1;
        let code = Self { idle_qubit, prepares, prepared, width, postselects, ..self };
        let mut code = StepWriter::new(code, circuit.qubits as Qubit).write(operations);
        if code.is_mixed {
            code.steps = lifetimes::with_releases(std::mem::take(&mut code.steps), &code.prepared);
        }
        code.integers.sort_unstable();
        code.integers.dedup();
        code.demand = estimate::demand(&code);
        code
    }

    /// What a segment does to qubits that are outside the state, if they can stay outside it.
    pub fn permutation<'a>(&self, segment: &'a Segment) -> Option<&'a Tail> {
        let flips = |step: &GateStep| matches!(step.action, Action::ControlledX | Action::Swap);
        let has_no_phase =
            |gate: &Gate| matches!(gate.operator, Operator::Standard(it) if it.steps.iter().all(flips));
        segment.permutation.as_ref().filter(|_| !self.keeps_phases || segment.gates.iter().all(has_no_phase))
    }

    /// The index bits of a state of so many qubits.
    pub fn index_bits(&self, qubits: usize) -> usize {
        qubits << usize::from(self.is_mixed)
    }
}

/// The top level of a circuit, with its outputs as reads.
fn operations(circuit: &Circuit, outputs: &[Output]) -> Vec<Operation> {
    let ends = outputs.iter().scan(0, |end, output| {
        *end += output.width();
        Some(*end)
    });
    let mut unread: Vec<_> = outputs.iter().zip(ends).map(|(it, end)| Some((it, end - it.width()))).collect();
    let reads = |output: Option<(&Output, usize)>, is_final: bool| {
        let (parts, slot) = match output {
            None => (Vec::new(), 0),
            Some((Output::Expect(terms), slot)) => {
                (terms.iter().map(|term| Output::Expect(vec![term.clone()])).collect(), slot)
            }
            Some((distribution, slot)) => (vec![distribution.clone()], slot),
        };
        parts.into_iter().map(move |output| {
            let is_gradual = is_final && output.width() <= 1 << MOST_GRADUAL_QUBITS;
            Operation::Read(OutputPart { slot, output, is_gradual })
        })
    };
    let mut operations = Vec::new();
    for instruction in without_unused_measurements(&circuit.body, outputs) {
        match instruction {
            Instruction::Prepare(_) => {}
            Instruction::Snapshot { output } => {
                operations.extend(reads(unread[output as usize].take(), false))
            }
            _ => operations.push(Operation::Instruction(instruction)),
        }
    }
    operations.extend(unread.into_iter().flat_map(|output| reads(output, true)));
    operations
}
