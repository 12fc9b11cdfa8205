//! Puts a model's errors into a circuit, by the names that its operations were written with.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::ErrorTables;
use super::quantum_error::QuantumError;
use crate::ir::channels::{self, Channel, MEASURED_BIT_ERROR};
use crate::ir::circuit::expr::Angle;
use crate::ir::circuit::gate::{Gate, Operator};
use crate::ir::circuit::inspect::walk;
use crate::ir::circuit::named::{AUXILIARY, EdgeCursor, NamedRun, SWITCHED, UNRECORDED};
use crate::ir::circuit::{Circuit, Instruction, Qubit};
use crate::support::diagnostic::counted;
use crate::support::error::{Error, Result};
use crate::support::{interrupt, limits, memory};

/// Operations that take no time on a device, or are no gates. That a model has no errors for them says nothing.
const OFTEN_PERFECT: [&str; 9] = ["rz", "p", "u1", "id", "u0", "gphase", "delay", "reset", "measure"];

pub(super) fn noisy(model: &ErrorTables, circuit: &Circuit, for_shots: bool) -> Result<Circuit> {
    let mut matcher = Matcher::new(model, circuit, for_shots);
    let mut body = matcher.block(&circuit.body, false)?;
    let samples_qubits = for_shots && !circuit.shows_registers();
    if samples_qubits {
        for qubit in 0..circuit.qubits as Qubit {
            matcher.add_errors("measure", &[qubit], &mut body)?;
        }
    }
    let is_read = |qubit: &Qubit| samples_qubits || matcher.misread[*qubit as usize];
    add_readout_errors(model, (0..circuit.qubits as Qubit).filter(is_read), for_shots, &mut body);
    Ok(Circuit {
        body,
        named: Vec::new(),
        qubits: circuit.qubits,
        qubit_registers: circuit.qubit_registers.clone(),
        bits: circuit.bits,
        registers: circuit.registers.clone(),
        values: circuit.values.clone(),
        exprs: circuit.exprs.clone(),
        outputs: circuit.outputs.clone(),
        parts: circuit.parts.clone(),
        files: circuit.files.clone(),
    })
}

/// They stand before the first measurement or postselection, but after their qubits' `prepare`, which needs
/// those fresh.
fn add_readout_errors(
    model: &ErrorTables,
    qubits: impl Iterator<Item = Qubit>,
    for_shots: bool,
    body: &mut Vec<Instruction>,
) {
    let definition = channels::find("readout_error").filter(|_| for_shots).unwrap_or(&MEASURED_BIT_ERROR);
    let measures = |statement: &Instruction| {
        let mut found = false;
        walk(std::slice::from_ref(statement), &mut |it| {
            found |= matches!(it, Instruction::Measure { .. } | Instruction::Postselect { .. })
        });
        found
    };
    let first = body.iter().position(measures).unwrap_or(body.len());
    let mut later = BTreeMap::new();
    for (place, instruction) in body.iter().enumerate().skip(first) {
        if let Instruction::Prepare(prepare) = instruction {
            later.extend(prepare.qubits.iter().map(|qubit| (*qubit, place + 1)));
        }
    }
    let mut errors = BTreeMap::<usize, Vec<Instruction>>::new();
    for qubit in qubits {
        for flips in model.readout.on(&[qubit]).iter().filter(|flips| **flips != [0.0; 2]) {
            let operator = Operator::Channel(Channel::Standard(definition));
            let error = Instruction::Gate(Gate::new(operator, &flips.map(Angle::Constant), &[qubit]));
            errors.entry(later.get(&qubit).copied().unwrap_or(first)).or_default().push(error);
        }
    }
    errors.into_iter().rev().for_each(|(place, errors)| drop(body.splice(place..place, errors)));
}

pub(super) fn warnings(model: &ErrorTables, circuit: &Circuit) -> Vec<String> {
    let mut matcher = Matcher::new(model, circuit, true);
    // A run reports the error.
    if matcher.block(&circuit.body, false).is_err() {
        return Vec::new();
    }
    let gates = || model.operations.iter().filter(|(name, _)| !matches!(name.as_str(), "measure" | "reset"));
    let known = listed(gates().map(|(name, _)| format!("`{name}`")).collect());
    let advice = "transpile the circuit for the device";
    let mut warnings = Vec::new();
    if model.operations.contains_key("barrier") {
        warnings.push("the noise model's errors for `barrier` are never applied, as in Aer".to_owned());
    }
    if gates().next().is_some() && !matcher.matched && !matcher.unmatched.is_empty() {
        warnings.push(format!(
            "no gate of the circuit gets an error: the noise model has them for {known}; {advice}"
        ));
        return warnings;
    }
    // A model that has errors only for gates of two qubits means the others to be perfect.
    let narrowest = gates().flat_map(|(_, errors)| errors.all()).map(|error| error.qubits).min();
    let (mut unknown, mut unlisted) = (BTreeSet::new(), BTreeSet::new());
    for (name, qubits) in
        matcher.unmatched.iter().filter(|it| narrowest.is_some_and(|least| it.1.len() >= least))
    {
        match model.operations.contains_key(name) {
            true => unlisted.extend((qubits.len() > 1).then(|| format!("`{name}` on {qubits:?}"))),
            false => unknown.extend((!OFTEN_PERFECT.contains(&&**name)).then(|| format!("`{name}`"))),
        }
    }
    if !unknown.is_empty() {
        let unknown = listed(unknown);
        warnings.push(format!("the noise model has no errors for {unknown}, only for {known}; {advice}"));
    }
    if !unlisted.is_empty() {
        let unlisted = listed(unlisted);
        warnings
            .push(format!("the noise model has no errors for {unlisted}, only for other qubits; {advice}"));
    }
    warnings
}

fn listed(items: BTreeSet<String>) -> String {
    const SHOWN: usize = 8;
    let shown = items.iter().take(SHOWN).map(String::as_str).collect::<Vec<_>>().join(", ");
    if items.len() > SHOWN { format!("{shown} and {} more", items.len() - SHOWN) } else { shown }
}

/// Walks a circuit in the order of its text, and copies it with the errors.
struct Matcher<'a> {
    model: &'a ErrorTables,
    edges: EdgeCursor<'a>,
    /// The open runs, each with whether it is matched as one operation.
    open: Vec<(&'a NamedRun, bool)>,
    /// Whether one of them is, so that its gates are not.
    covered: bool,
    /// Absent for shots, to which every measurement matters.
    uses: Option<LaterUses>,
    /// How many instructions have been seen.
    seen: usize,
    /// The qubits that have had an error.
    spoilt: Vec<bool>,
    /// The qubits whose readout errors matter.
    misread: Vec<bool>,
    /// Whether any gate has had an error.
    matched: bool,
    unmatched: FxHashSet<(String, SmallVec<[Qubit; 4]>)>,
}

/// What tells the measurements that the rest of a circuit depends on from those that only end it.
struct LaterUses {
    /// The bits that conditions and assignments read.
    read: Vec<bool>,
    /// For each qubit, the number of the last instruction that depends on its state.
    last: Vec<usize>,
}

impl LaterUses {
    fn of(circuit: &Circuit) -> Self {
        let (mut read, mut last, mut seen) = (vec![false; circuit.bits], vec![0; circuit.qubits], 0);
        walk(&circuit.body, &mut |instruction| match instruction {
            Instruction::Assign { value, .. }
            | Instruction::If { condition: value, .. }
            | Instruction::While { condition: value, .. } => {
                value.for_each_bit(&mut |bit| read[bit as usize] = true)
            }
            _ => {}
        });
        walk(&circuit.body, &mut |instruction| {
            seen += 1;
            match instruction {
                Instruction::Gate(gate) if gate.channel().is_some_and(Channel::is_readout_error) => {}
                Instruction::Gate(gate) => gate.qubits().for_each(|qubit| last[qubit as usize] = seen),
                Instruction::Reset { qubit } | Instruction::Postselect { qubit, .. } => {
                    last[*qubit as usize] = seen
                }
                Instruction::Snapshot { output } => {
                    circuit.outputs[*output as usize].qubits().for_each(|qubit| last[qubit as usize] = seen)
                }
                Instruction::Measure { qubit, bit } if read[*bit as usize] => last[*qubit as usize] = seen,
                _ => {}
            }
        });
        Self { read, last }
    }
}

impl<'a> Matcher<'a> {
    fn new(model: &'a ErrorTables, circuit: &'a Circuit, for_shots: bool) -> Self {
        Self {
            model,
            edges: EdgeCursor::new(&circuit.named),
            open: Vec::new(),
            covered: false,
            uses: (!for_shots).then(|| LaterUses::of(circuit)),
            seen: 0,
            spoilt: vec![false; circuit.qubits],
            misread: vec![false; circuit.qubits],
            matched: false,
            unmatched: FxHashSet::default(),
        }
    }

    fn block(&mut self, body: &[Instruction], in_loop: bool) -> Result<Vec<Instruction>> {
        let mut noisy = Vec::new();
        // Measurements of different qubits that follow each other stay together, after all their errors.
        let (mut measurements, mut measured) = (Vec::new(), FxHashSet::default());
        for instruction in body {
            interrupt::poll();
            self.seen += 1;
            let joins =
                matches!(instruction, Instruction::Measure { qubit, .. } if !measured.contains(qubit));
            if !measurements.is_empty() && (!joins || self.edges.has_more_here()) {
                noisy.append(&mut measurements);
                measured = FxHashSet::default();
            }
            self.cross_edges(&mut noisy)?;
            memory::reserve(&mut noisy, 2, "the circuit with its noise")?;
            match instruction {
                Instruction::Gate(gate) => {
                    noisy.push(instruction.clone());
                    if gate.channel().is_none() && !self.covered {
                        let qubits: SmallVec<[Qubit; 4]> = gate.qubits().collect();
                        self.add_errors(&gate.written_name(), &qubits, &mut noisy)?;
                    }
                }
                Instruction::Reset { qubit } => {
                    noisy.push(instruction.clone());
                    if !self.covered {
                        self.add_errors("reset", &[*qubit], &mut noisy)?;
                    }
                }
                Instruction::Measure { qubit, bit } => {
                    let (uses, at) = (self.uses.as_ref(), *qubit as usize);
                    self.misread[at] |= uses.is_none_or(|uses| uses.read[*bit as usize]);
                    if in_loop || uses.is_none_or(|uses| uses.last[at] >= self.seen) {
                        self.add_errors("measure", &[*qubit], &mut noisy)?;
                    }
                    measurements.push(instruction.clone());
                    measured.insert(*qubit);
                }
                Instruction::Postselect { qubit, .. } => {
                    self.misread[*qubit as usize] = true;
                    self.add_errors("measure", &[*qubit], &mut noisy)?;
                    noisy.push(instruction.clone());
                }
                Instruction::Prepare(prepare) => {
                    if let Some(qubit) = prepare.qubits.iter().find(|qubit| self.spoilt[**qubit as usize]) {
                        return Err(refusal(format!(
                            "it has an error on qubit {qubit} before its `prepare`"
                        )));
                    }
                    noisy.push(instruction.clone());
                }
                Instruction::Assign { .. } | Instruction::Snapshot { .. } => noisy.push(instruction.clone()),
                Instruction::If { condition, then, otherwise } => {
                    let (then, otherwise) = (self.block(then, in_loop)?, self.block(otherwise, in_loop)?);
                    noisy.push(Instruction::If { condition: condition.clone(), then, otherwise });
                }
                Instruction::While { condition, body } => {
                    noisy.push(Instruction::While {
                        condition: condition.clone(),
                        body: self.block(body, true)?,
                    });
                }
            }
        }
        noisy.append(&mut measurements);
        self.cross_edges(&mut noisy)?;
        Ok(noisy)
    }

    /// Enters and leaves the runs that start and end here. A run's errors follow it.
    fn cross_edges(&mut self, noisy: &mut Vec<Instruction>) -> Result<()> {
        for edge in self.edges.advance() {
            match &edge.starts {
                Some(run) => {
                    self.check_run(run)?;
                    let is_one =
                        !self.covered && (run.whole || self.model.operations.contains_key(&*run.name));
                    self.open.push((run, is_one));
                    self.covered |= is_one;
                }
                None => {
                    let Some((run, true)) = self.open.pop() else { continue };
                    self.covered = false;
                    // A measurement has had its errors, and the other two take none.
                    if !matches!(&*run.name, "measure" | "barrier" | AUXILIARY) {
                        self.add_errors(&run.name, &run.qubits, noisy)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Refuses a run whose errors cannot be placed.
    fn check_run(&self, run: &NamedRun) -> Result<()> {
        let operations = &self.model.operations;
        if &*run.name == UNRECORDED && !operations.is_empty() {
            let limit = limits::NAMED_RUNS;
            return Err(refusal(format!(
                "the circuit has more than {limit} calls of defined gates and delays"
            )));
        }
        match run.name.trim_start_matches(SWITCHED) {
            name if name != &*run.name && operations.contains_key(name) && !self.covered => {
                Err(refusal(format!(
                    "it has errors for `{name}`, but whether or where a `{name}` acts is only decided when the circuit \
                 runs; make the condition or the index a `const`"
                )))
            }
            _ => Ok(()),
        }
    }

    fn add_errors(&mut self, name: &str, qubits: &[Qubit], noisy: &mut Vec<Instruction>) -> Result<()> {
        let errors: &[Arc<QuantumError>] = self.model.operations.get(name).map_or(&[], |it| it.on(qubits));
        if !matches!(name, "measure" | "reset") {
            self.matched |= !errors.is_empty();
            if errors.is_empty() && self.uses.is_none() {
                self.unmatched.insert((name.trim_start_matches(SWITCHED).to_owned(), qubits.into()));
            }
        }
        for error in errors {
            if error.qubits != qubits.len() {
                let (own, wanted) = (counted(error.qubits, "qubit"), qubits.len());
                return Err(refusal(format!(
                    "its error for `{name}` acts on {own}, but `{name}` acts on {wanted}"
                )));
            }
            if let Some(channel) = error.channel()? {
                qubits.iter().for_each(|qubit| self.spoilt[*qubit as usize] = true);
                noisy.push(Instruction::Gate(Gate { targets: qubits.into(), ..channel.clone() }));
            }
        }
        Ok(())
    }
}

fn refusal(why: String) -> Error {
    Error::Circuit(format!("cannot apply the noise model: {why}"))
}
