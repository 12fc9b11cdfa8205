//! Turns operations into steps: it gathers gates into segments, and reads into readings.

use super::readings::{GradualReads, OutputReading, Tag};
use super::{ExactCode, ExactStep};
use crate::compile::dynamic::access::{can_end, is_readout_error, postselects};
use crate::compile::dynamic::reuse::{Operation, OutputPart};
use crate::compile::dynamic::{ReadoutErrors, Segment};
use crate::ir::channels::Channel;
use crate::ir::circuit::classical::Classical;
use crate::ir::circuit::gate::Gate;
use crate::ir::circuit::{Instruction, Qubit};
use crate::support::interrupt;

pub(super) struct StepWriter {
    code: ExactCode,
    /// A qubit that the circuit does not have. Readout errors act on a copy of the measured qubit there.
    spare: Qubit,
    errors: ReadoutErrors,
    /// The gates that are in no step yet, or else the reads and the finished qubits.
    gates: Vec<Gate>,
    reads: Vec<(Tag, OutputPart)>,
    finished: Vec<Qubit>,
    gradual: GradualReads,
    /// The operations with postselections that are still to come. Final outputs wait for those.
    postselections: usize,
}

impl StepWriter {
    pub fn new(code: ExactCode, spare: Qubit) -> Self {
        let (errors, gates, reads, finished, gradual) = Default::default();
        Self { code, spare, errors, gates, reads, finished, gradual, postselections: 0 }
    }

    pub fn write(mut self, mut operations: Vec<Operation>) -> ExactCode {
        let postselects =
            |instruction: &Instruction| usize::from(postselects(std::slice::from_ref(instruction)));
        operations.retain(|operation| {
            match operation {
                Operation::Instruction(instruction) => self.postselections += postselects(instruction),
                Operation::Read(part) if part.is_gradual && self.code.reuses_qubits => {
                    self.gradual.add(part.clone());
                    return false;
                }
                _ => {}
            }
            true
        });
        for operation in operations {
            match operation {
                Operation::Instruction(instruction) => {
                    self.end_reads();
                    self.postselections -= postselects(&instruction);
                    self.add(instruction);
                }
                Operation::Read(part) => self.reads.push((0, part)),
                Operation::Finish(qubit) => self.finished.push(qubit),
            }
        }
        self.reads.extend(self.gradual.take_all());
        self.finished.clear();
        self.end_reads();
        self.end_segment();
        self.code
    }

    fn add(&mut self, instruction: Instruction) {
        interrupt::poll();
        match instruction {
            Instruction::Gate(gate) if is_readout_error(&gate) => {
                self.errors.entry(gate.targets[0]).or_default().push(gate);
            }
            Instruction::Gate(gate) => self.gates.push(gate),
            Instruction::Prepare(_) | Instruction::Snapshot { .. } => {}
            Instruction::Measure { qubit, bit } => {
                self.measure(qubit, |qubit| ExactStep::Measure { qubit, bit })
            }
            Instruction::Postselect { qubit: named, value } => {
                self.measure(named, |qubit| ExactStep::Postselect { qubit, value, named });
            }
            Instruction::Reset { qubit } => self.push(ExactStep::Reset(qubit)),
            Instruction::Assign { bits, value } => {
                self.note_integers(&value);
                self.push(ExactStep::Assign { bits, value });
            }
            Instruction::If { condition, then, otherwise } => {
                self.note_integers(&condition);
                let (then, otherwise) = (self.block(then), self.block(otherwise));
                self.push(ExactStep::If { condition, then, otherwise });
            }
            Instruction::While { condition, body } => {
                self.note_integers(&condition);
                self.code.has_loops = true;
                let (can_end, body) = (can_end(&condition, &body), self.block(body));
                self.push(ExactStep::While { condition, body, can_end });
            }
        }
    }

    fn measure(&mut self, qubit: Qubit, step: impl FnOnce(Qubit) -> ExactStep) {
        let (Some(errors), spare) = (self.errors.get(&qubit), self.spare) else {
            return self.push(step(qubit));
        };
        self.gates.push(Gate::standard("cx", &[], &[qubit, spare]));
        self.gates.extend(errors.iter().map(|error| error.moved(|_| spare)));
        self.push(step(spare));
        self.push(ExactStep::Reset(spare));
    }

    fn block(&mut self, body: Vec<Instruction>) -> Vec<ExactStep> {
        self.end_segment();
        let outer = std::mem::take(&mut self.code.steps);
        body.into_iter().for_each(|instruction| self.add(instruction));
        self.end_segment();
        std::mem::replace(&mut self.code.steps, outer)
    }

    fn note_integers(&mut self, expression: &Classical) {
        expression.for_each_node(&mut |node| self.code.integers.push(node));
    }

    fn push(&mut self, step: ExactStep) {
        self.end_segment();
        self.code.steps.push(step);
    }

    fn end_segment(&mut self) {
        if !self.gates.is_empty() {
            self.code.gates += self.gates.len();
            let segment = self.code.segments.share(Segment::new(std::mem::take(&mut self.gates)));
            self.code.steps.push(ExactStep::Gates(segment));
        }
    }

    fn end_reads(&mut self) {
        if self.reads.is_empty() && self.finished.is_empty() {
            return;
        }
        self.end_segment();
        let (mut reads, finished) = (std::mem::take(&mut self.reads), std::mem::take(&mut self.finished));
        if self.postselections == 0 {
            reads.extend(self.gradual.take_within(&finished));
        }
        if !reads.is_empty() {
            let mut reading = OutputReading::new(reads);
            let errors: Vec<Gate> =
                reading.qubits.ones().flat_map(|qubit| self.output_errors(qubit)).collect();
            reading.errors = (!errors.is_empty()).then(|| self.code.segments.share(Segment::new(errors)));
            self.push(ExactStep::Read(Box::new(reading)));
        }
        self.code.steps.extend(self.gradual.close());
        for qubit in finished {
            if let Some(step) = self.gradual.open(qubit) {
                self.gates = self.output_errors(qubit).collect();
                self.push(step);
                self.code.steps.extend(self.gradual.close());
            }
        }
    }

    fn output_errors(&self, qubit: Qubit) -> impl Iterator<Item = Gate> {
        let errors = self.errors.get(&qubit).into_iter().flatten();
        errors.filter(|error| error.channel().is_some_and(Channel::spoils_outputs)).cloned()
    }
}
