//! What a finished circuit tells about itself, and the few ways to change it.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::observable::Observable;
use super::output::Output;
use super::{Circuit, Instruction, Qubit, ValueDecl};
use crate::ir::channels::Channel;
use crate::support::diagnostic::{Fault, counted};
use crate::support::error::{Error, Result};
use crate::support::limits;

/// An `input` or a `param` of a circuit.
#[derive(Debug, Clone, Copy)]
pub struct ValueInfo<'a>(&'a ValueDecl);

impl<'a> ValueInfo<'a> {
    /// The name that binds it.
    pub fn name(&self) -> &'a str {
        &self.0.name
    }

    /// The declared shape. Empty for a scalar.
    pub fn shape(&self) -> &'a [usize] {
        &self.0.shape
    }

    /// Whether it is a `param`, which a layer owns, rather than an `input`.
    pub fn is_param(&self) -> bool {
        self.0.trainable
    }

    /// Other names that bind single elements, as Qiskit's `_w_0_` does, each with its row-major index.
    pub fn element_names(&self) -> impl ExactSizeIterator<Item = (&'a str, usize)> + use<'a> {
        self.0.element_names.iter().map(|(name, index)| (name.as_str(), *index))
    }
}

impl Circuit {
    /// The number of qubits, idle ones included.
    pub fn qubits(&self) -> usize {
        self.qubits
    }

    /// The number of gates, once loops are unrolled and definitions inlined. Noise channels count too.
    pub fn gates(&self) -> usize {
        let mut count = 0;
        walk(&self.body, &mut |instruction| {
            count += usize::from(matches!(instruction, Instruction::Gate(_)))
        });
        count
    }

    /// The number of noise channels among its [`gates`](Self::gates).
    pub fn channels(&self) -> usize {
        let mut count = 0;
        walk(&self.body, &mut |instruction| {
            count += usize::from(matches!(instruction, Instruction::Gate(gate) if gate.channel().is_some()))
        });
        count
    }

    /// The longest chain of operations that share qubits. Each branch and loop body counts once.
    pub fn depth(&self) -> usize {
        let mut reached = vec![0; self.qubits];
        let mut qubits = Vec::new();
        walk(&self.body, &mut |instruction| {
            qubits.clear();
            match instruction {
                Instruction::Gate(gate) => qubits.extend(gate.qubits()),
                Instruction::Prepare(prepare) => qubits.extend(&prepare.qubits),
                Instruction::Measure { qubit, .. }
                | Instruction::Reset { qubit }
                | Instruction::Postselect { qubit, .. } => qubits.push(*qubit),
                _ => {}
            }
            let layer = qubits.iter().map(|qubit| reached[*qubit as usize]).max().unwrap_or(0) + 1;
            qubits.iter().for_each(|qubit| reached[*qubit as usize] = layer);
        });
        reached.into_iter().max().unwrap_or(0)
    }

    /// The inputs and params, in declaration order.
    pub fn values(&self) -> impl ExactSizeIterator<Item = ValueInfo<'_>> {
        self.values.iter().map(ValueInfo)
    }

    /// The name and width of each classical register, in declaration order.
    pub fn registers(&self) -> impl ExactSizeIterator<Item = (&str, usize)> {
        self.registers.iter().map(|register| (register.name.as_str(), register.width as usize))
    }

    /// How many numbers the `expect` and `probs` statements give for each sample, those of snapshots included.
    pub fn outputs(&self) -> usize {
        self.outputs.iter().map(Output::width).sum()
    }

    /// For each snapshot, the places of its numbers among the [`outputs`](Self::outputs).
    pub fn snapshots(&self) -> impl Iterator<Item = Range<usize>> {
        let places = self.outputs.iter().scan(0, |end, output| {
            *end += output.width();
            Some(*end - output.width()..*end)
        });
        places.zip(self.snapshot_numbers()).filter_map(|(places, number)| number.map(|_| places))
    }

    /// Whether the circuit resets a used qubit, uses one after measuring it, postselects, or computes with its
    /// bits. Unless it only postselects, such a circuit has no single final state.
    pub fn is_dynamic(&self) -> bool {
        let (mut used, mut measured) = (vec![false; self.qubits], vec![false; self.qubits]);
        let uses_measured = |qubit: Qubit, measured: &[bool], used: &mut [bool]| {
            used[qubit as usize] = true;
            measured[qubit as usize]
        };
        self.body.iter().any(|instruction| match instruction {
            Instruction::Gate(gate) if gate.channel().is_some_and(Channel::is_readout_error) => false,
            Instruction::Gate(gate) => gate.qubits().any(|qubit| uses_measured(qubit, &measured, &mut used)),
            Instruction::Prepare(prepare) => {
                prepare.qubits.iter().any(|qubit| uses_measured(*qubit, &measured, &mut used))
            }
            Instruction::Reset { qubit } => used[*qubit as usize],
            Instruction::Measure { qubit, .. } => {
                measured[*qubit as usize] = true;
                false
            }
            Instruction::Snapshot { .. } => false,
            _ => true,
        })
    }

    /// Adds one output after the others: the expectation of `observable`.
    pub fn add_expectation(&mut self, observable: &Observable) -> Result<()> {
        self.outputs.push(self.expectation_of(observable)?);
        Ok(())
    }

    /// Adds 2^n outputs after the others: the distribution of `qubits`, the first least significant.
    pub fn add_probabilities(&mut self, qubits: &[usize]) -> Result<()> {
        self.outputs.push(self.probabilities_of(qubits)?);
        Ok(())
    }

    /// Turns the `input` of this name into a `param`, which is how OpenQASM gets any.
    pub fn make_param(&mut self, name: &str) -> Result<()> {
        if let Some(value) = self.values.iter_mut().find(|value| value.name == name) {
            value.trainable = true;
            return Ok(());
        }
        let names: Vec<&str> = self.values().map(|value| value.name()).collect();
        let whole = self.values.iter().find(|value| value.element_names.iter().any(|(it, _)| it == name));
        let fault = Fault::new(format!("the circuit has no input `{name}`"));
        let fault = match whole {
            Some(value) => fault.hint(format!("it is an element of `{}`, so name that", value.name)),
            None if names.is_empty() => fault.hint("it has none at all"),
            None => fault.hint(format!("it has {}", names.join(", "))).suggest(name, names),
        };
        Err(Error::Value(fault.to_string()))
    }

    /// Gives the inputs and params new names, one for each in declaration order.
    pub fn rename_values(&mut self, names: Vec<String>) -> Result<()> {
        if names.len() != self.values.len() || names.iter().collect::<FxHashSet<_>>().len() != names.len() {
            let needed = counted(self.values.len(), "different name");
            return Err(Error::Value(format!("the circuit's values need {needed}, not {names:?}")));
        }
        self.values.iter_mut().zip(names).for_each(|(value, name)| value.name = name);
        Ok(())
    }

    /// Whether samples show the circuit's registers rather than its qubits.
    pub(crate) fn shows_registers(&self) -> bool {
        let mut measures = false;
        walk(&self.body, &mut |instruction| measures |= matches!(instruction, Instruction::Measure { .. }));
        measures && !self.registers.is_empty()
    }

    /// For each entry of `outputs`, the number of the snapshot that takes it, counted from 1.
    pub(crate) fn snapshot_numbers(&self) -> Vec<Option<usize>> {
        let taken = self.body.iter().filter_map(|instruction| match instruction {
            Instruction::Snapshot { output } => Some(*output as usize),
            _ => None,
        });
        let mut numbers = vec![None; self.outputs.len()];
        taken.zip(1..).for_each(|(output, number)| numbers[output] = Some(number));
        numbers
    }

    pub(crate) fn expectation_of(&self, observable: &Observable) -> Result<Output, Fault> {
        let output = Output::Expect(observable.terms.clone());
        output.qubits().try_for_each(|qubit| self.qubit(qubit as usize).map(drop))?;
        Ok(output)
    }

    pub(crate) fn probabilities_of(&self, qubits: &[usize]) -> Result<Output, Fault> {
        let qubits = qubits.iter().map(|qubit| self.qubit(*qubit)).collect::<Result<Vec<_>, _>>()?;
        check_amplitude_qubits(&qubits, "probs")?;
        Ok(Output::Probs(qubits))
    }

    /// The qubit with this number, if the circuit has it.
    pub(crate) fn qubit(&self, number: usize) -> Result<Qubit, Fault> {
        if number < self.qubits {
            return Ok(number as Qubit);
        }
        let hint = format!("the circuit has {}, numbered from 0", counted(self.qubits, "qubit"));
        Err(Fault::new(format!("qubit {number} is out of range")).hint(hint))
    }
}

/// Checks the operands of a statement that deals in one number for each of their basis states.
pub(crate) fn check_amplitude_qubits(qubits: &[Qubit], statement: &str) -> Result<(), Fault> {
    if qubits.is_empty() {
        return Err(Fault::new(format!("`{statement}` needs at least one qubit")));
    }
    if qubits.len() > limits::AMPLITUDE_QUBITS {
        return Err(Fault::limit(&format!("too many qubits in `{statement}`"), limits::AMPLITUDE_QUBITS));
    }
    check_distinct(qubits)
}

pub(crate) fn check_distinct(qubits: &[Qubit]) -> Result<(), Fault> {
    let repeated = if qubits.len() <= 8 {
        qubits.iter().enumerate().find(|(i, qubit)| qubits[..*i].contains(qubit)).map(|(_, qubit)| *qubit)
    } else {
        let mut sorted = qubits.to_vec();
        sorted.sort_unstable();
        sorted.windows(2).find(|pair| pair[0] == pair[1]).map(|pair| pair[0])
    };
    repeated.map_or(Ok(()), |qubit| {
        Err(Fault::new(format!("qubit {qubit} is given twice")).hint("the operands must be different qubits"))
    })
}

/// Visits every instruction in order, those inside branches and loops too.
pub(crate) fn walk(body: &[Instruction], visit: &mut impl FnMut(&Instruction)) {
    for instruction in body {
        visit(instruction);
        match instruction {
            Instruction::If { then, otherwise, .. } => {
                walk(then, visit);
                walk(otherwise, visit);
            }
            Instruction::While { body, .. } => walk(body, visit),
            _ => {}
        }
    }
}
