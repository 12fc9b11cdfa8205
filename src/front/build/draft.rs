//! A circuit under construction. It upholds the IR's promises and the limits on size.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::memo::Memo;
use super::naming::RunNames;
use super::noise::KrausSets;
use crate::ir::circuit::array::element_count;
use crate::ir::circuit::classical::Classical;
use crate::ir::circuit::expr::{Angle, Binary, Node, Unary};
use crate::ir::circuit::gate::{Control, Gate, Operator, Pauli};
use crate::ir::circuit::inspect::{check_amplitude_qubits, check_distinct, walk};
use crate::ir::circuit::output::Factor;
use crate::ir::circuit::sum::SumOperator;
use crate::ir::circuit::{Bit, Circuit, Instruction, Prepare, Qubit, Register, ValueDecl};
use crate::support::diagnostic::{Fault, counted};
use crate::support::limits;
use crate::support::linalg::{C64, Matrix};
use crate::support::memory;

/// What unrolling may still spend.
#[derive(Debug)]
pub(crate) struct Budget {
    /// Memory, in units of one plain gate.
    pub operations: u64,
    /// Time, in units of one evaluated operator.
    pub steps: u64,
}

impl Default for Budget {
    fn default() -> Self {
        Self { operations: limits::OPERATIONS, steps: limits::STEPS }
    }
}

impl Budget {
    /// Pays for what the user wrote out, so that only unrolling is limited.
    pub fn grant(&mut self, operations: u64, steps: u64) {
        self.operations += operations;
        self.steps += steps;
    }

    #[inline]
    pub fn store(&mut self, operations: u64) -> Result<(), Fault> {
        self.operations = self.operations.checked_sub(operations).ok_or_else(too_many_operations)?;
        Ok(())
    }

    #[inline]
    pub fn work(&mut self, steps: u64) -> Result<(), Fault> {
        self.steps = self.steps.checked_sub(steps).ok_or_else(too_many_steps)?;
        Ok(())
    }
}

pub(crate) fn too_many_operations() -> Fault {
    Fault::limit("too many operations after unrolling", limits::OPERATIONS)
        .hint("check the bounds of loops, the exponents of `pow`, and gates that call others more than once")
}

pub(crate) fn too_many_steps() -> Fault {
    Fault::limit("unrolling takes too many steps", limits::STEPS)
        .hint("check the bounds of loops, and that each `while` ends")
}

#[derive(Debug, Default)]
pub(crate) struct Draft {
    /// Open blocks lie at the end of its body until they close.
    pub circuit: Circuit,
    pub budget: Budget,
    /// How many `if` and `while` blocks on measured bits are open.
    pub branches: usize,
    /// How many modified blocks are open.
    pub modified: usize,
    touched: Vec<bool>,
    pub(super) run_names: RunNames,
    pub(super) kraus_sets: KrausSets,
}

impl Draft {
    /// Goes on from a finished circuit.
    pub fn resume(&mut self, circuit: Circuit) {
        self.touched = vec![false; circuit.qubits];
        let mut touch = |qubit: Qubit| self.touched[qubit as usize] = true;
        walk(&circuit.body, &mut |instruction| match instruction {
            Instruction::Gate(gate) => gate.qubits().for_each(&mut touch),
            Instruction::Prepare(prepare) => prepare.qubits.iter().copied().for_each(&mut touch),
            Instruction::Measure { qubit, .. }
            | Instruction::Reset { qubit }
            | Instruction::Postselect { qubit, .. } => touch(*qubit),
            Instruction::Snapshot { output } => {
                let parts = circuit.parts_of(*output as usize).iter().flat_map(|part| part.form.qubits());
                circuit.outputs[*output as usize].qubits().chain(parts).for_each(&mut touch)
            }
            _ => {}
        });
        self.circuit = circuit;
    }

    /// Where the next instruction will go. A block is everything from such a mark on.
    pub fn mark(&self) -> usize {
        self.circuit.body.len()
    }

    pub fn take_block(&mut self, mark: usize) -> Vec<Instruction> {
        self.circuit.body.drain(mark..).collect()
    }

    pub fn add_qubits(&mut self, count: usize) -> Result<Range<Qubit>, Fault> {
        let first = self.circuit.qubits;
        if count > limits::QUBITS - first {
            return Err(Fault::limit("too many qubits", limits::QUBITS));
        }
        self.circuit.qubits += count;
        self.touched.resize(first + count, false);
        Ok(first as Qubit..(first + count) as Qubit)
    }

    /// New bits. Samples show them if they have a name.
    pub fn add_bits(&mut self, name: Option<&str>, width: usize) -> Result<Range<Bit>, Fault> {
        if width > limits::BITS - self.circuit.bits {
            return Err(Fault::limit("too many classical bits", limits::BITS));
        }
        let (first, width) = (self.circuit.bits as Bit, width as u32);
        self.circuit.bits += width as usize;
        if let Some(name) = name.filter(|_| width > 0) {
            self.circuit.registers.push(Register { name: name.to_owned(), first, width });
        }
        Ok(first..first + width)
    }

    pub fn add_value(&mut self, name: &str, trainable: bool, shape: Vec<usize>) -> Result<u32, Fault> {
        if shape.len() > limits::AXES {
            return Err(Fault::limit("too many axes", limits::AXES));
        }
        let nonzero: Vec<usize> = shape.iter().map(|axis| (*axis).max(1)).collect();
        if element_count(&nonzero).is_none_or(|count| count > limits::VALUE_ELEMENTS) {
            return Err(Fault::limit(&format!("`{name}` has too many elements"), limits::VALUE_ELEMENTS));
        }
        let name = name.to_owned();
        self.circuit.values.push(ValueDecl {
            name,
            trainable,
            shape,
            element_names: Vec::new(),
            whole: None,
        });
        Ok(self.circuit.values.len() as u32 - 1)
    }

    pub fn node(&mut self, node: Node) -> Result<Angle, Fault> {
        let before = self.circuit.exprs.nodes().len();
        match self.circuit.exprs.add(node) {
            Angle::Constant(value) => finite(value),
            symbol => {
                // A node and its entry in the table of known ones weigh about two gates.
                let added = (self.circuit.exprs.nodes().len() - before) as u64;
                self.budget.store(2 * added)?;
                self.budget.work(4 + 20 * added)?;
                Ok(symbol)
            }
        }
    }

    pub fn unary(&mut self, op: Unary, a: Angle) -> Result<Angle, Fault> {
        self.node(Node::Unary(op, a))
    }

    pub fn binary(&mut self, op: Binary, a: Angle, b: Angle) -> Result<Angle, Fault> {
        use Angle::Constant;
        match (op, a, b) {
            (Binary::Divide, _, Constant(0.0)) => Err(Fault::new("division by zero")),
            (Binary::Add | Binary::Subtract, _, Constant(0.0)) => Ok(a),
            (Binary::Multiply | Binary::Divide | Binary::Power, _, Constant(1.0)) => Ok(a),
            (Binary::Add, Constant(0.0), _) | (Binary::Multiply, Constant(1.0), _) => Ok(b),
            _ => self.node(Node::Binary(op, a, b)),
        }
    }

    /// Adds a gate or a channel whose qubits are in range and distinct.
    #[inline]
    pub fn gate(&mut self, gate: Gate) -> Result<(), Fault> {
        gate.channel().map_or(Ok(()), |channel| self.check_channel(channel, &gate.angles))?;
        self.budget.store(weight(&gate))?;
        gate.qubits().for_each(|qubit| self.touched[qubit as usize] = true);
        self.append(Instruction::Gate(gate))
    }

    #[inline]
    pub(super) fn append(&mut self, instruction: Instruction) -> Result<(), Fault> {
        memory::reserve(&mut self.circuit.body, 1, "the rest of the circuit")
            .map_err(|error| Fault { fatal: true, ..Fault::new(error.to_string()) })?;
        self.circuit.body.push(instruction);
        Ok(())
    }

    /// exp(-i angle/2 P) for a product of Paulis, which may be empty.
    pub fn evolve(&mut self, angle: Angle, factors: &[(Qubit, Factor)]) -> Result<(), Fault> {
        if factors.is_empty() {
            let phase = self.binary(Binary::Multiply, Angle::Constant(-0.5), angle)?;
            return self.gate(Gate::standard("gphase", &[phase], &[]));
        }
        let paulis = factors.iter().map(|(_, factor)| match factor {
            Factor::X => Ok(Pauli::X),
            Factor::Y => Ok(Pauli::Y),
            Factor::Z => Ok(Pauli::Z),
            Factor::P0 | Factor::P1 => Err(Fault::new("`evolve` takes Paulis, not projectors")
                .hint("use `ctrl @` or `negctrl @` to act on one value of a qubit")),
        });
        let qubits: Vec<Qubit> = factors.iter().map(|(qubit, _)| *qubit).collect();
        self.gate(Gate::new(Operator::Evolve(paulis.collect::<Result<_, _>>()?), &[angle], &qubits))
    }

    /// The operator of a row-major matrix that is unitary to the digits that people type.
    pub fn unitary(&mut self, entries: Vec<C64>) -> Result<Operator, Fault> {
        let size = unitary_size(entries.len())?;
        if size > 1 << limits::UNITARY_QUBITS {
            return Err(Fault::limit("too many qubits in one unitary", limits::UNITARY_QUBITS));
        }
        self.budget.store((entries.len() / 4) as u64)?;
        self.budget.work((size.pow(3) / 32) as u64)?;
        static NEAREST: Memo<()> = Memo::new();
        let matrix = Matrix { size, entries };
        let nearest = || Ok((super::eigen::nearest_unitary(matrix.clone())?, ()));
        Ok(Operator::Unitary(NEAREST.get(&matrix, nearest)?.0))
    }

    /// The operator and the angles of a row-major matrix that may depend on values. `imaginary` may be empty.
    pub fn symbolic_unitary(
        &mut self,
        real: &[Angle],
        imaginary: &[Angle],
    ) -> Result<(Operator, Vec<Angle>), Fault> {
        if !imaginary.is_empty() && imaginary.len() != real.len() {
            return Err(Fault::new("the real and imaginary parts of the matrix differ in size"));
        }
        let mut angles = [real, imaginary].concat();
        angles.resize(2 * real.len(), Angle::Constant(0.0));
        let constant =
            |at: usize| Some(C64::new(angles[at].constant()?, angles[real.len() + at].constant()?));
        if let Some(entries) = (0..real.len()).map(constant).collect() {
            return Ok((self.unitary(entries)?, Vec::new()));
        }
        if unitary_size(real.len())? > 1 << limits::SYMBOLIC_UNITARY_QUBITS {
            let what = "too many qubits in a unitary that depends on inputs or params";
            return Err(Fault::limit(what, limits::SYMBOLIC_UNITARY_QUBITS));
        }
        Ok((Operator::Sum(SumOperator::Matrix { conjugated: false }), angles))
    }

    pub fn prepare(&mut self, prepare: Prepare) -> Result<(), Fault> {
        let Prepare { qubits, real, imaginary } = &prepare;
        if self.branches + self.modified > 0 {
            return Err(Fault::new("`prepare` cannot be modified, or depend on a measurement"));
        }
        check_amplitudes(&prepare, "prepare")?;
        if let Some(used) = qubits.iter().find(|qubit| self.touched[**qubit as usize]) {
            let fault = Fault::new(format!("`prepare` needs fresh qubits, but qubit {used} has been used"));
            return Err(fault.hint("move it before every other operation on its qubits"));
        }
        self.budget.store(1 + (real.len() + imaginary.len()) as u64 / 6)?;
        qubits.iter().for_each(|qubit| self.touched[*qubit as usize] = true);
        self.circuit.body.push(Instruction::Prepare(Box::new(prepare)));
        Ok(())
    }

    pub fn measure(&mut self, qubit: Qubit, bit: Bit) -> Result<(), Fault> {
        self.touched[qubit as usize] = true;
        self.push(Instruction::Measure { qubit, bit }, 1)
    }

    pub fn reset(&mut self, qubit: Qubit) -> Result<(), Fault> {
        self.touched[qubit as usize] = true;
        self.push(Instruction::Reset { qubit }, 1)
    }

    pub fn postselect(&mut self, qubit: Qubit, value: bool) -> Result<(), Fault> {
        if self.modified > 0 {
            let fault = Fault::new(
                "`postselect` measures, so it cannot stand under `ctrl`, `negctrl`, `inv` or `pow`",
            );
            return Err(fault.hint("move it out of the block"));
        }
        self.touched[qubit as usize] = true;
        self.push(Instruction::Postselect { qubit, value }, 1)
    }

    pub fn assign(&mut self, bits: Vec<Bit>, value: Classical) -> Result<(), Fault> {
        let size = 1 + bits.len() as u64 / 16 + classical_weight(&value);
        self.push(Instruction::Assign { bits, value: Box::new(value) }, size)
    }

    pub fn branch(
        &mut self,
        condition: Classical,
        then: Vec<Instruction>,
        otherwise: Vec<Instruction>,
    ) -> Result<(), Fault> {
        if self.scale_by_condition(&condition, &then, &otherwise)? {
            return Ok(());
        }
        let size = 1 + classical_weight(&condition);
        self.push(Instruction::If { condition: Box::new(condition), then, otherwise }, size)
    }

    pub fn repeat(&mut self, condition: Classical, body: Vec<Instruction>) -> Result<(), Fault> {
        let size = 1 + classical_weight(&condition);
        self.push(Instruction::While { condition: Box::new(condition), body }, size)
    }

    pub(super) fn touch(&mut self, qubit: Qubit) {
        self.touched[qubit as usize] = true;
    }

    pub(super) fn push(&mut self, instruction: Instruction, size: u64) -> Result<(), Fault> {
        if self.modified > 0 {
            let fault = Fault::new("only gates can stand under `ctrl`, `negctrl`, `inv` or `pow`");
            return Err(fault.hint("move measurements, resets and conditions on bits out of the block"));
        }
        self.budget.store(size)?;
        self.append(instruction)
    }

    /// The gates of a modified block.
    pub(super) fn gates_from(&mut self, mark: usize) -> impl Iterator<Item = &mut Gate> {
        self.circuit.body[mark..].iter_mut().filter_map(|instruction| match instruction {
            Instruction::Gate(gate) => Some(gate),
            _ => None,
        })
    }

    /// Makes the block depend on controls, which are in range.
    pub fn control(&mut self, mark: usize, controls: &[Control]) -> Result<(), Fault> {
        let qubits: smallvec::SmallVec<[Qubit; 8]> = controls.iter().map(|control| control.qubit).collect();
        check_distinct(&qubits)?;
        self.forget_runs(mark);
        qubits.iter().for_each(|qubit| self.touched[*qubit as usize] = true);
        let many: FxHashSet<Qubit> = qubits.iter().copied().skip(8).collect();
        let is_control = |qubit: &Qubit| qubits.iter().take(8).any(|it| it == qubit) || many.contains(qubit);
        for index in mark..self.mark() {
            let Instruction::Gate(gate) = &mut self.circuit.body[index] else { continue };
            if let Some(qubit) = gate.qubits().find(is_control) {
                return Err(Fault::new(format!("qubit {qubit} controls a gate that acts on it")));
            }
            let before = weight(gate);
            gate.controls.insert_from_slice(0, controls);
            self.budget.store(weight(gate) - before)?;
            self.budget.work(weight(gate))?;
        }
        Ok(())
    }

    pub fn invert(&mut self, mark: usize) -> Result<(), Fault> {
        self.budget.work((self.mark() - mark) as u64)?;
        self.circuit.body[mark..].reverse();
        self.gates_from(mark).for_each(|gate| gate.inverse = !gate.inverse);
        Ok(())
    }
}

fn unitary_size(entries: usize) -> Result<usize, Fault> {
    let size = entries.isqrt();
    if size * size != entries || size < 2 || !size.is_power_of_two() {
        return Err(Fault::new("a unitary must be a square matrix with 2, 4, 8, ... rows"));
    }
    Ok(size)
}

/// Checks the operands of a statement that is given a state.
pub(super) fn check_amplitudes(state: &Prepare, statement: &str) -> Result<(), Fault> {
    let Prepare { qubits, real, imaginary } = state;
    check_amplitude_qubits(qubits, statement)?;
    if real.len() > 1 << qubits.len() {
        let fault = format!("{} amplitudes do not fit in {}", real.len(), counted(qubits.len(), "qubit"));
        let needed = real.len().next_power_of_two().ilog2();
        return Err(Fault::new(fault).hint(format!("they need {needed} qubits")));
    }
    if !imaginary.is_empty() && imaginary.len() != real.len() {
        return Err(Fault::new("the real and imaginary parts of the amplitudes differ in length"));
    }
    if real.iter().chain(imaginary).all(|part| *part == Angle::Constant(0.0)) {
        return Err(Fault::new("the amplitudes are all zero, so they cannot be normalised"));
    }
    Ok(())
}

pub(crate) fn finite(value: f64) -> Result<Angle, Fault> {
    if value.is_finite() {
        return Ok(Angle::Constant(value));
    }
    Err(Fault::new(format!("the value is {value}, not a finite number")))
}

/// Checks that a gate is given as many angles or qubits as it takes.
pub(crate) fn check_count(gate: &str, noun: &str, wanted: usize, given: usize) -> Result<(), Fault> {
    if wanted == given { Ok(()) } else { Err(miscounted(gate, noun, wanted, given)) }
}

pub(crate) fn miscounted(gate: &str, noun: &str, wanted: usize, given: usize) -> Fault {
    Fault::new(format!("`{gate}` takes {}, not {given}", counted(wanted, noun)))
}

/// A gate's memory, in units of one plain gate.
pub(super) fn weight(gate: &Gate) -> u64 {
    let spilled = gate.angles.len() > 1 || gate.controls.len() > 2 || gate.targets.len() > 4;
    1 + u64::from(spilled) + ((gate.controls.len() + gate.targets.len()) / 8 + gate.angles.len() / 5) as u64
}

pub(crate) fn classical_weight(value: &Classical) -> u64 {
    match value {
        Classical::Constant(number) => 1 + number.bits() / 512,
        Classical::Bits { bits, .. } => 1 + bits.len() as u64 / 16,
        Classical::Symbol { .. } => 1,
        Classical::Binary(_, left, right) => classical_weight(left) + classical_weight(right),
    }
}
