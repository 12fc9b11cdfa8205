//! A dynamic or noisy circuit as a flat list of instructions with jumps, so that branches can meet again at an index.

mod cone;
mod liveness;

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use self::cone::{drop_trailing_phases, within_light_cone};
use self::liveness::without_unused_measurements;
use crate::compile::reduce::{Tail, renumber};
use crate::compile::trajectories::{NoiseSources, NoisyPiece};
use crate::ir::channels::Channel;
use crate::ir::circuit::classical::Classical;
use crate::ir::circuit::gate::Gate;
use crate::ir::circuit::output::Output;
use crate::ir::circuit::{Bit, Circuit, Instruction, Qubit};
use crate::ir::job::Job;
use crate::support::error::Result;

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
    /// The circuit's number of qubits.
    pub qubits: usize,
    pub noise: NoiseSources,
    /// Those of each qubit, in order. They stand at the top level, so a measurement knows which come before it.
    pub readout_errors: FxHashMap<Qubit, Vec<Gate>>,
    /// In noisy shots, the instruction from which on states are only measured.
    pub ending: Option<usize>,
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
    /// Spoils a bit that was just measured, by so many of its qubit's readout errors.
    Misread {
        qubit: Qubit,
        errors: usize,
        bit: Bit,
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
    /// In noisy code, the place among the sources of each gate that is a channel.
    pub sources: Vec<Option<usize>>,
    pub touched: BitSet,
    /// What the gates do to qubits that are outside the state, if they can stay outside it.
    pub permutation: Option<Tail>,
}

impl DynamicCode {
    pub fn for_shots(circuit: &Circuit) -> Result<Self> {
        let qubits = 0..if circuit.shows_registers() { 0 } else { circuit.qubits as Qubit };
        let mut code = Self::new(circuit, &circuit.body, qubits.clone().collect())?;
        if circuit.shows_registers() {
            code.shown = circuit.registers.iter().flat_map(|own| own.first..own.first + own.width).collect();
        } else {
            code.shown = (circuit.bits as Bit..).take(circuit.qubits).collect();
            qubits.for_each(|qubit| code.add_measurement(qubit, circuit.bits as Bit + qubit));
        }
        let goes_on =
            |it: &FlatInstruction| matches!(it, FlatInstruction::Gates(_) | FlatInstruction::Repeat { .. });
        code.ending =
            code.instructions.iter().rposition(goes_on).filter(|_| code.is_noisy()).map(|at| at + 1);
        if let Some(FlatInstruction::Gates(last)) =
            code.ending.map(|ending| &mut code.instructions[ending - 1])
        {
            drop_trailing_phases(last, &code.noise.list);
        }
        Ok(code)
    }

    /// Leaves out each measurement whose qubit and bit nothing later uses.
    pub fn for_outputs(circuit: &Circuit, outputs: &[Output]) -> Result<Self> {
        let mut read = BitSet::default();
        for output in outputs {
            match output {
                Output::Expect(terms) => {
                    terms.iter().flat_map(|term| &term.factors).for_each(|factor| read.set(factor.0, true))
                }
                Output::Probs(qubits) => qubits.iter().for_each(|qubit| read.set(*qubit, true)),
            }
        }
        Self::new(circuit, &without_unused_measurements(&circuit.body), read)
    }

    /// Whether it has channels that act on states. All its gates then run as [`NoisyPiece`]s.
    pub fn is_noisy(&self) -> bool {
        !self.noise.list.is_empty()
    }

    /// Some of the gates of instruction `at`.
    pub fn piece(&self, at: usize, gates: Range<usize>) -> NoisyPiece {
        let FlatInstruction::Gates(segment) = &self.instructions[at] else { return NoisyPiece::default() };
        let is_first = at == 0 && gates.start == 0;
        NoisyPiece::new(&segment.gates[gates.clone()], &segment.sources[gates], &self.noise.list, is_first)
    }

    /// The job of each run of gates, on the qubits that it touches.
    pub fn jobs(&self) -> impl Iterator<Item = (Vec<Qubit>, Arc<Job>)> {
        let mut initial = !self.prepares.is_empty();
        self.instructions.iter().enumerate().filter_map(move |(at, op)| {
            let FlatInstruction::Gates(segment) = op else { return None };
            let piece = self.is_noisy().then(|| self.piece(at, 0..segment.gates.len()));
            let (gates, touched) =
                piece.as_ref().map_or((&segment.gates, &segment.touched), |it| (&it.gates, &it.touched));
            let qubits: Vec<Qubit> = touched.ones().collect();
            if qubits.is_empty() {
                return None;
            }
            let initial = if std::mem::replace(&mut initial, true) { qubits.len() } else { 0 };
            let invariant = piece.as_ref().map(NoisyPiece::invariant).unwrap_or_default();
            let job = Job { initial, invariant, ..job_of(gates, &qubits).0 };
            Some((qubits, Arc::new(job)))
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

    /// The states of the `read` qubits matter at the end.
    fn new(circuit: &Circuit, body: &[Instruction], mut read: BitSet) -> Result<Self> {
        let mut code = Self { qubits: circuit.qubits, ..Self::default() };
        let cone = (circuit.channels() > 0).then(|| within_light_cone(body, &mut read));
        for (index, instruction) in circuit.body.iter().enumerate() {
            if let Instruction::Prepare(prepare) = instruction {
                code.prepares.push(index);
                code.prepared.extend(&prepare.qubits);
            }
        }
        cone.as_deref().unwrap_or(body).iter().for_each(|instruction| code.add(instruction));
        for instruction in &mut code.instructions {
            if let FlatInstruction::Gates(segment) = instruction {
                segment.permutation = Tail::of(&segment.gates);
                let source =
                    |gate: &Gate| gate.channel().map(|it| code.noise.add(it, &gate.angles)).transpose();
                segment.sources =
                    segment.gates.iter().filter(|_| cone.is_some()).map(source).collect::<Result<_>>()?;
            }
        }
        Ok(code)
    }

    fn add(&mut self, instruction: &Instruction) {
        match instruction {
            Instruction::Gate(gate) => self.add_gate(gate),
            Instruction::Prepare(_) | Instruction::Postselect { .. } | Instruction::Snapshot { .. } => {}
            Instruction::Measure { qubit, bit } => self.add_measurement(*qubit, *bit),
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

    fn add_measurement(&mut self, qubit: Qubit, bit: Bit) {
        self.instructions.push(FlatInstruction::Measure { qubit, bit: Some(bit) });
        let errors = self.readout_errors.get(&qubit).map(Vec::len);
        self.instructions.extend(errors.map(|errors| FlatInstruction::Misread { qubit, errors, bit }));
    }

    fn add_gate(&mut self, gate: &Gate) {
        if gate.channel().is_some_and(Channel::is_readout_error) {
            return self.readout_errors.entry(gate.targets[0]).or_default().push(gate.clone());
        }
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

/// The gates as a job on these qubits, which include all of theirs, and the symbol behind each column.
pub(crate) fn job_of(gates: &[Gate], qubits: &[Qubit]) -> (Job, Vec<u32>) {
    let local: FxHashMap<Qubit, Qubit> = qubits.iter().copied().zip(0..).collect();
    let (gates, symbols) = renumber(gates.iter(), |qubit| local[&qubit]);
    (Job { qubits: qubits.len(), gates, columns: vec![false; symbols.len()], ..Job::default() }, symbols)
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
