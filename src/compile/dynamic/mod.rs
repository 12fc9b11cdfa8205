//! A dynamic circuit as a flat list of instructions with jumps, so that branches can meet again at an index.

mod liveness;

use std::sync::Arc;

use rustc_hash::FxHashMap;

use self::liveness::without_unused_measurements;
use crate::compile::reduce::{Tail, renumber, shows_registers};
use crate::ir::circuit::classical::Classical;
use crate::ir::circuit::gate::Gate;
use crate::ir::circuit::{Bit, Circuit, Instruction, Qubit};
use crate::ir::job::Job;

use crate::support::bits::BitSet;

/// How many instructions are searched for the measurements to come.
const LOOKAHEAD: usize = 64;

#[derive(Default)]
pub(crate) struct DynamicCode {
    pub instructions: Vec<FlatInstruction>,
    /// The `prepare`s, as indices of the circuit's body. Their qubits are fresh, so they can all act first.
    pub prepares: Vec<usize>,
    pub prepared: Vec<Qubit>,
    /// The bits of a shot, least significant first.
    pub shown: Vec<Bit>,
    /// Whether the last instruction may take in more gates: no jump leads past it.
    open: bool,
}

pub(crate) enum FlatInstruction {
    Gates(Segment),
    /// Without a bit it is a reset.
    Measure {
        qubit: Qubit,
        bit: Option<Bit>,
    },
    Assign {
        bits: Vec<Bit>,
        value: Box<Classical>,
    },
    JumpUnless {
        condition: Box<Classical>,
        to: usize,
    },
    Jump {
        to: usize,
    },
    /// Stands for the body of a loop that cannot end once it is entered.
    Endless,
    /// The jump back to a loop's condition.
    Repeat {
        to: usize,
    },
}

/// Gates that every branch which comes here applies in full.
#[derive(Default)]
pub(crate) struct Segment {
    pub gates: Vec<Gate>,
    pub touched: BitSet,
    /// What the gates do to qubits that are outside the state, if they can stay outside it.
    pub permutation: Option<Tail>,
}

impl DynamicCode {
    pub fn for_shots(circuit: &Circuit) -> Self {
        let mut code = Self::new(circuit, &circuit.body);
        if shows_registers(circuit) {
            code.shown = circuit.registers.iter().flat_map(|own| own.first..own.first + own.width).collect();
        } else {
            code.shown = (circuit.bits as Bit..).take(circuit.qubits).collect();
            code.instructions.extend(
                (0..)
                    .zip(&code.shown)
                    .map(|(qubit, bit)| FlatInstruction::Measure { qubit, bit: Some(*bit) }),
            );
        }
        code
    }

    /// Leaves out each measurement whose qubit and bit nothing later uses.
    pub fn for_outputs(circuit: &Circuit) -> Self {
        Self::new(circuit, &without_unused_measurements(&circuit.body))
    }

    /// The job of each run of gates, on the qubits that it touches.
    pub fn jobs(&self) -> impl Iterator<Item = (Vec<Qubit>, Arc<Job>)> {
        let mut initial = !self.prepares.is_empty();
        self.instructions.iter().filter_map(move |op| {
            let FlatInstruction::Gates(segment) = op else { return None };
            let qubits: Vec<Qubit> = segment.touched.ones().collect();
            let prepared = if std::mem::replace(&mut initial, true) { qubits.len() } else { 0 };
            Some((qubits.clone(), Arc::new(Job { initial: prepared, ..segment.job(&qubits).0 })))
        })
    }

    /// The qubits that are likely to be measured from instruction `at` on, before any gates mix amplitudes again.
    pub fn measured_from(&self, at: usize) -> impl Iterator<Item = Qubit> {
        let mixes = |instruction: &FlatInstruction| {
            matches!(instruction, FlatInstruction::Gates(Segment { permutation: None, .. }))
        };
        let ahead =
            self.instructions[at..].iter().take(LOOKAHEAD).take_while(move |instruction| !mixes(instruction));
        ahead.filter_map(|instruction| match instruction {
            FlatInstruction::Measure { qubit, .. } => Some(*qubit),
            _ => None,
        })
    }

    fn new(circuit: &Circuit, body: &[Instruction]) -> Self {
        let mut code = Self::default();
        for (index, instruction) in circuit.body.iter().enumerate() {
            if let Instruction::Prepare(prepare) = instruction {
                code.prepares.push(index);
                code.prepared.extend(&prepare.qubits);
            }
        }
        body.iter().for_each(|instruction| code.add(instruction));
        for instruction in &mut code.instructions {
            if let FlatInstruction::Gates(segment) = instruction {
                segment.permutation = Tail::of(&segment.gates);
            }
        }
        code
    }

    fn add(&mut self, instruction: &Instruction) {
        match instruction {
            Instruction::Gate(gate) => self.add_gate(gate),
            Instruction::Prepare(_) => {}
            Instruction::Measure { qubit, bit } => {
                self.instructions.push(FlatInstruction::Measure { qubit: *qubit, bit: Some(*bit) })
            }
            Instruction::Reset { qubit } => {
                self.instructions.push(FlatInstruction::Measure { qubit: *qubit, bit: None })
            }
            Instruction::Assign { bits, value } => {
                self.instructions.push(FlatInstruction::Assign { bits: bits.clone(), value: value.clone() })
            }
            Instruction::If { condition, then, otherwise } => {
                let mut jump =
                    self.block(FlatInstruction::JumpUnless { condition: condition.clone(), to: 0 }, then);
                if !otherwise.is_empty() {
                    let past_then = self.block(FlatInstruction::Jump { to: 0 }, otherwise);
                    self.aim(jump, past_then + 1);
                    jump = past_then;
                }
                self.aim(jump, self.instructions.len());
            }
            Instruction::While { condition, body } if !can_change(condition, body) => {
                let head =
                    self.block(FlatInstruction::JumpUnless { condition: condition.clone(), to: 0 }, &[]);
                self.instructions.push(FlatInstruction::Endless);
                self.aim(head, self.instructions.len());
            }
            Instruction::While { condition, body } => {
                let head =
                    self.block(FlatInstruction::JumpUnless { condition: condition.clone(), to: 0 }, body);
                self.instructions.push(FlatInstruction::Repeat { to: head });
                self.aim(head, self.instructions.len());
            }
        }
    }

    fn add_gate(&mut self, gate: &Gate) {
        // A global phase shows in no shot and no expectation.
        if gate.qubits().next().is_none() {
            return;
        }
        if !(self.open && matches!(self.instructions.last(), Some(FlatInstruction::Gates(_)))) {
            self.instructions.push(FlatInstruction::Gates(Segment::default()));
            self.open = true;
        }
        if let Some(FlatInstruction::Gates(segment)) = self.instructions.last_mut() {
            gate.qubits().for_each(|qubit| segment.touched.set(qubit, true));
            segment.gates.push(gate.clone());
        }
    }

    /// Adds a jump that is still to be aimed and the instructions that it skips, and returns its index.
    fn block(&mut self, jump: FlatInstruction, body: &[Instruction]) -> usize {
        let index = self.instructions.len();
        self.instructions.push(jump);
        body.iter().for_each(|instruction| self.add(instruction));
        self.open = false;
        index
    }

    fn aim(&mut self, jump: usize, target: usize) {
        if let FlatInstruction::JumpUnless { to, .. } | FlatInstruction::Jump { to } =
            &mut self.instructions[jump]
        {
            *to = target;
        }
    }
}

impl Segment {
    /// Its gates as a job on these qubits, which include the touched ones, and the node behind each column.
    pub fn job(&self, qubits: &[Qubit]) -> (Job, Vec<u32>) {
        let local: FxHashMap<Qubit, Qubit> = qubits.iter().copied().zip(0..).collect();
        let (gates, nodes) = renumber(self.gates.iter(), |qubit| local[&qubit]);
        (Job { qubits: qubits.len(), gates, columns: vec![false; nodes.len()], ..Job::default() }, nodes)
    }
}

/// Whether the body stores into a bit that the condition reads.
fn can_change(condition: &Classical, body: &[Instruction]) -> bool {
    fn stores(body: &[Instruction], read: &BitSet) -> bool {
        body.iter().any(|instruction| match instruction {
            Instruction::Measure { bit, .. } => read.get(*bit),
            Instruction::Assign { bits, .. } => bits.iter().any(|bit| read.get(*bit)),
            Instruction::If { then, otherwise, .. } => stores(then, read) || stores(otherwise, read),
            Instruction::While { body, .. } => stores(body, read),
            _ => false,
        })
    }
    let mut read = BitSet::default();
    condition.for_each_bit(&mut |bit| read.set(bit, true));
    stores(body, &read)
}
