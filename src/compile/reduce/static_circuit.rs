//! A circuit as one list of gates, which it is unless its course depends on a measurement.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::ir::channels::Channel;
use crate::ir::circuit::classical::Classical;
use crate::ir::circuit::expr::Angle;
use crate::ir::circuit::gate::{Gate, Operator, Pauli};
use crate::ir::circuit::sum::SumOperator;
use crate::ir::circuit::{Bit, Circuit, Instruction, Prepare, Qubit};
use crate::ir::gates::GateDef;
use crate::support::interrupt;
use crate::support::limits;
use crate::support::linalg::{C64, Matrix};

/// A qubit that a gate acts on, with the Pauli that the gate commutes with there, if there is one.
pub(crate) type Operand = (Qubit, Option<Pauli>);

/// What a classical bit holds when the circuit ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum BitSource {
    Constant(bool),
    Measured(Qubit),
}

pub(crate) struct StaticCircuit<'c> {
    pub(super) circuit: &'c Circuit,
    pub(super) gates: Vec<Listed<'c>>,
    operands: Vec<Operand>,
    /// Each with its index in the circuit's body.
    pub(super) prepares: Vec<(usize, &'c Prepare)>,
    pub(super) bits: Vec<BitSource>,
    uses: Vec<Use>,
    /// Whether every state is to be a density matrix, also those that meet no channel.
    pub is_mixed: bool,
    /// Each with the index of its instruction. They are not among the gates.
    readout_errors: Vec<(usize, &'c Gate)>,
    /// For each qubit that has readout errors so far, their probabilities.
    pub(super) qubit_errors: FxHashMap<Qubit, Vec<[Angle; 2]>>,
    /// The same for the measurement that a bit holds.
    pub(super) bit_errors: FxHashMap<Bit, Vec<[Angle; 2]>>,
    /// The iterations of `while` loops so far, and the instructions in them.
    rounds: u32,
    unrolled: u64,
}

pub(super) struct Listed<'c> {
    pub gate: &'c Gate,
    /// The index of the top-level instruction that holds it.
    pub origin: u32,
    operands: Range<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Use {
    Fresh,
    Touched,
    Measured,
}

impl<'c> StaticCircuit<'c> {
    /// The static circuit, or what makes the circuit dynamic.
    pub fn of(circuit: &'c Circuit) -> Result<Self, String> {
        let mut this = Self {
            circuit,
            gates: Vec::new(),
            operands: Vec::new(),
            prepares: Vec::new(),
            bits: vec![BitSource::Constant(false); circuit.bits],
            uses: vec![Use::Fresh; circuit.qubits],
            is_mixed: false,
            readout_errors: Vec::new(),
            qubit_errors: FxHashMap::default(),
            bit_errors: FxHashMap::default(),
            rounds: 0,
            unrolled: 0,
        };
        for (origin, instruction) in circuit.body.iter().enumerate() {
            this.add(origin, instruction)?;
        }
        Ok(this)
    }

    /// Whether a gradient is wanted by the entries of a matrix. It need not keep the matrix unitary, so it sees
    /// gates that are outside every light cone.
    pub(super) fn trains_a_matrix(&self, trainable: &[bool]) -> bool {
        let is_trained = |angle: &Angle| angle.node().is_some_and(|node| trainable[node as usize]);
        self.gates.iter().any(|Listed { gate, .. }| {
            matches!(gate.operator, Operator::Sum(SumOperator::Matrix { .. }))
                && gate.angles.iter().any(is_trained)
        })
    }

    pub fn has_channels(&self) -> bool {
        self.gates.iter().any(|listed| listed.gate.channel().is_some())
    }

    /// Lets the readout errors that spoil outputs act on the final state. Shots must then not be taken from it.
    pub fn append_readout_errors(&mut self) {
        for (origin, gate) in std::mem::take(&mut self.readout_errors) {
            let (qubit, first) = (gate.targets[0], self.operands.len() as u32);
            self.uses[qubit as usize] = Use::Touched;
            self.operands.push((qubit, None));
            self.gates.push(Listed { gate, origin: origin as u32, operands: first..first + 1 });
        }
    }

    pub(super) fn operands(&self, gate: u32) -> &[Operand] {
        // Every walk of the reduction comes by here.
        interrupt::poll();
        let range = &self.gates[gate as usize].operands;
        &self.operands[range.start as usize..range.end as usize]
    }

    /// The qubits that are not idle, in rising order.
    pub fn active_qubits(&self) -> Vec<Qubit> {
        (0..).zip(&self.uses).filter(|(_, used)| **used != Use::Fresh).map(|(qubit, _)| qubit).collect()
    }

    fn add(&mut self, origin: usize, instruction: &'c Instruction) -> Result<(), String> {
        match instruction {
            Instruction::Gate(gate) if gate.channel().is_some_and(Channel::is_readout_error) => {
                self.qubit_errors.entry(gate.targets[0]).or_default().push([gate.angles[0], gate.angles[1]]);
                self.readout_errors
                    .extend(gate.channel().filter(|it| it.spoils_outputs()).map(|_| (origin, gate)));
            }
            Instruction::Gate(gate) => self.add_gate(origin, gate)?,
            Instruction::Prepare(prepare) => {
                prepare.qubits.iter().for_each(|qubit| self.uses[*qubit as usize] = Use::Touched);
                self.prepares.push((origin, prepare));
            }
            Instruction::Measure { qubit, bit } => {
                match self.qubit_errors.get(qubit) {
                    Some(errors) => self.bit_errors.insert(*bit, errors.clone()),
                    None => self.bit_errors.remove(bit),
                };
                self.bits[*bit as usize] = match &mut self.uses[*qubit as usize] {
                    Use::Fresh => BitSource::Constant(false),
                    used => {
                        *used = Use::Measured;
                        BitSource::Measured(*qubit)
                    }
                };
            }
            Instruction::Reset { qubit } if self.uses[*qubit as usize] == Use::Fresh => {}
            Instruction::Reset { qubit } => return Err(format!("it resets qubit {qubit}")),
            Instruction::Postselect { qubit, .. } => return Err(format!("it postselects qubit {qubit}")),
            Instruction::Snapshot { .. } => return Err("it takes a snapshot".to_owned()),
            Instruction::Assign { bits, value } => {
                let value = self.constant(value)?;
                for (place, bit) in (0..).zip(bits) {
                    self.bits[*bit as usize] = BitSource::Constant(value.bit(place));
                    self.bit_errors.remove(bit);
                }
            }
            Instruction::If { condition, then, otherwise } => {
                let taken = if self.constant(condition)?.bits() > 0 { then } else { otherwise };
                taken.iter().try_for_each(|instruction| self.add(origin, instruction))?;
            }
            Instruction::While { condition, body } => {
                while self.constant(condition)?.bits() > 0 {
                    (self.rounds, self.unrolled) = (self.rounds + 1, self.unrolled + size(body));
                    if self.rounds > limits::LOOP_ITERATIONS || self.unrolled > limits::OPERATIONS {
                        return Err("it has a `while` loop that is too long to unroll".to_owned());
                    }
                    body.iter().try_for_each(|instruction| self.add(origin, instruction))?;
                }
            }
        }
        Ok(())
    }

    fn add_gate(&mut self, origin: usize, gate: &'c Gate) -> Result<(), String> {
        interrupt::poll();
        if is_idle(gate) {
            return Ok(());
        }
        let first = self.operands.len();
        for_each_operand(gate, |operand| self.operands.push(operand));
        for &(qubit, _) in &self.operands[first..] {
            if std::mem::replace(&mut self.uses[qubit as usize], Use::Touched) == Use::Measured {
                return Err(format!("it uses qubit {qubit} after measuring it"));
            }
        }
        let operands = first as u32..self.operands.len() as u32;
        self.gates.push(Listed { gate, origin: origin as u32, operands });
        Ok(())
    }

    fn constant(&self, expression: &Classical) -> Result<num_bigint::BigInt, String> {
        let (mut measured, mut is_misread) = (None, false);
        expression.for_each_bit(&mut |bit| {
            is_misread |= self.bit_errors.contains_key(&bit);
            if let BitSource::Measured(qubit) = self.bits[bit as usize] {
                measured = Some(qubit);
            }
        });
        let mut bound = false;
        expression.for_each_node(&mut |_| bound = true);
        match measured {
            None if bound => Err("its course depends on an integer input".to_owned()),
            None if is_misread => Err("it reads a bit that has a readout error".to_owned()),
            Some(qubit) => Err(format!("it reads the result of measuring qubit {qubit}")),
            None => expression
                .evaluate(&|bit| self.bits[bit as usize] == BitSource::Constant(true), &|_| f64::NAN)
                .map_err(|fault| format!("a classical expression fails: {fault}")),
        }
    }
}

/// Whether the gate does nothing, as `id` does.
pub(crate) fn is_idle(gate: &Gate) -> bool {
    matches!(gate.operator, Operator::Standard(definition) if definition.steps.is_empty())
}

#[inline]
pub(crate) fn for_each_operand(gate: &Gate, mut visit: impl FnMut(Operand)) {
    gate.controls.iter().for_each(|control| visit((control.qubit, Some(Pauli::Z))));
    let targets = gate.targets.iter().copied();
    match &gate.operator {
        Operator::Standard(definition) => {
            targets.enumerate().for_each(|(at, qubit)| visit((qubit, axis(definition, at))));
        }
        Operator::Evolve(paulis) => targets.zip(paulis.iter().copied().map(Some)).for_each(visit),
        Operator::Channel(_) | Operator::NonUnitary(_) | Operator::Sum(_) => {
            targets.for_each(|qubit| visit((qubit, None)))
        }
        Operator::Unitary(matrix) => {
            let axis = is_diagonal(matrix).then_some(Pauli::Z);
            targets.for_each(|qubit| visit((qubit, axis)));
        }
    }
}

/// The instructions in a body, apart from those of inner loops.
fn size(body: &[Instruction]) -> u64 {
    let inner = |instruction: &Instruction| match instruction {
        Instruction::If { then, otherwise, .. } => size(then) + size(otherwise),
        _ => 0,
    };
    body.len() as u64 + body.iter().map(inner).sum::<u64>()
}

/// The Pauli on this operand that every step of the gate commutes with.
fn axis(definition: &GateDef, operand: usize) -> Option<Pauli> {
    let mut axes = definition.steps.iter().filter_map(|step| match step.roles[operand] {
        b'.' => None,
        b'0' | b'1' | b'Z' => Some(Some(Pauli::Z)),
        b'X' | b'+' => Some(Some(Pauli::X)),
        b'Y' => Some(Some(Pauli::Y)),
        _ => Some(None),
    });
    let first = axes.next()?;
    first.filter(|_| axes.all(|axis| axis == first))
}

fn is_diagonal(matrix: &Matrix) -> bool {
    matrix.entries.iter().enumerate().all(|(at, entry)| at % (matrix.size + 1) == 0 || *entry == C64::ZERO)
}
