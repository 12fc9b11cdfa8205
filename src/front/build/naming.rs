//! Named runs of instructions while a circuit is drafted.
//!
//! Each lies between two brackets, which are gates that do nothing, and the opening one is the inverse of the
//! closing one. So they move with their block, and still pair up when it is inverted. A finished circuit has none.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::draft::Draft;
use crate::ir::circuit::expr::Angle;
use crate::ir::circuit::gate::{Gate, Operator};
use crate::ir::circuit::named::{NamedRun, RunEdge, UNRECORDED, spellable};
use crate::ir::circuit::{Circuit, Instruction, Qubit};
use crate::ir::gates::GateDef;
use crate::support::diagnostic::Fault;
use crate::support::error::Result;
use crate::support::{limits, memory};

/// Its angle is the number of the run's name, and its targets are the run's qubits.
static BRACKET: GateDef = GateDef { name: "", written: "", angles: 1, qubits: 0, steps: &[] };

#[derive(Debug, Default)]
pub(super) struct RunNames {
    /// Each with whether its runs are whole.
    names: Vec<(Arc<str>, bool)>,
    numbers: [FxHashMap<Arc<str>, usize>; 2],
    runs: usize,
    /// Whether a whole run is open. What it holds needs no names.
    inside_whole: bool,
}

/// What [`Draft::close_run`] needs.
#[derive(Debug)]
pub(crate) struct OpenRun {
    closing: Option<Gate>,
    inside_whole: bool,
}

impl Draft {
    /// Starts a run that noise models know by this name. Its qubits are in range and distinct.
    pub fn open_run(&mut self, name: &str, qubits: &[Qubit], whole: bool) -> Result<OpenRun, Fault> {
        let inside_whole = self.run_names.inside_whole;
        self.run_names.runs += usize::from(!inside_whole);
        if inside_whole || self.has_too_many_runs() {
            return Ok(OpenRun { closing: None, inside_whole });
        }
        let closing = self.run_names.bracket(name, qubits, whole);
        self.append(Instruction::Gate(Gate { inverse: true, ..closing.clone() }))?;
        self.run_names.inside_whole = whole;
        Ok(OpenRun { closing: Some(closing), inside_whole })
    }

    pub fn has_too_many_runs(&self) -> bool {
        self.run_names.runs > limits::NAMED_RUNS
    }

    pub fn close_run(&mut self, run: OpenRun) -> Result<(), Fault> {
        self.run_names.inside_whole = run.inside_whole;
        run.closing.map_or(Ok(()), |bracket| self.append(Instruction::Gate(bracket)))
    }

    /// Repeats a bracket, with a prefix before its name.
    pub(super) fn prefixed_bracket(&mut self, prefix: &str, bracket: &Gate) -> Result<(), Fault> {
        let (name, whole) = self.run_names.of(bracket).clone();
        let renamed = self.run_names.bracket(&format!("{prefix}{name}"), &bracket.targets, whole);
        self.append(Instruction::Gate(Gate { inverse: bracket.inverse, ..renamed }))
    }

    /// Forgets the names in a block, whose operations are about to become other ones.
    pub(super) fn forget_runs(&mut self, mark: usize) {
        if self.run_names.runs > 0 {
            let brackets = self.circuit.body.extract_if(mark.., |it| as_bracket(it).is_some());
            brackets.for_each(drop);
        }
    }

    /// The circuit, once every block is closed.
    pub fn take_circuit(&mut self) -> Result<Circuit> {
        let circuit = std::mem::take(&mut self.circuit);
        std::mem::take(&mut self.run_names).settle(circuit)
    }

    /// A copy of it, without the expressions that no operation uses.
    pub fn copy_circuit(&self) -> Result<Circuit> {
        self.run_names.settle(self.circuit.pruned()?)
    }
}

impl RunNames {
    fn bracket(&mut self, name: &str, qubits: &[Qubit], whole: bool) -> Gate {
        let (name, numbers) = (spellable(name), &mut self.numbers[usize::from(whole)]);
        let number = numbers.get(&*name).copied().unwrap_or_else(|| {
            let name = Arc::<str>::from(name);
            numbers.insert(name.clone(), self.names.len());
            self.names.push((name, whole));
            self.names.len() - 1
        });
        Gate::new(Operator::Standard(&BRACKET), &[Angle::Constant(number as f64)], qubits)
    }

    fn of(&self, bracket: &Gate) -> &(Arc<str>, bool) {
        let Angle::Constant(number) = bracket.angles[0] else { unreachable!("a bracket holds a number") };
        &self.names[number as usize]
    }

    /// Turns the circuit's brackets into edges.
    fn settle(&self, mut circuit: Circuit) -> Result<Circuit> {
        if self.runs == 0 {
            return Ok(circuit);
        }
        let most_edges = 2 * self.runs.min(limits::NAMED_RUNS + 1);
        memory::reserve(&mut circuit.named, most_edges, "the names of the circuit's operations")?;
        let mut place = 0;
        self.settle_block(&mut circuit.body, &mut place, &mut circuit.named);
        if self.runs > limits::NAMED_RUNS {
            let run = NamedRun { name: UNRECORDED.into(), qubits: Default::default(), whole: true };
            circuit.named.extend([Some(run), None].map(|starts| RunEdge { place: place - 1, starts }));
        }
        circuit.body.shrink_to_fit();
        Ok(circuit)
    }

    fn settle_block(&self, body: &mut Vec<Instruction>, place: &mut usize, edges: &mut Vec<RunEdge>) {
        body.retain_mut(|instruction| {
            if let Some(bracket) = as_bracket(instruction) {
                let (name, whole) = self.of(bracket);
                let run = || NamedRun { name: name.clone(), qubits: bracket.targets.clone(), whole: *whole };
                edges.push(RunEdge { place: *place, starts: bracket.inverse.then(run) });
                return false;
            }
            *place += 1;
            match instruction {
                Instruction::If { then, otherwise, .. } => {
                    self.settle_block(then, place, edges);
                    self.settle_block(otherwise, place, edges);
                }
                Instruction::While { body, .. } => self.settle_block(body, place, edges),
                _ => {}
            }
            true
        });
        *place += 1;
    }
}

pub(super) fn as_bracket(instruction: &Instruction) -> Option<&Gate> {
    match instruction {
        Instruction::Gate(gate @ Gate { operator: Operator::Standard(definition), .. }) => {
            std::ptr::eq(*definition, &BRACKET).then_some(gate)
        }
        _ => None,
    }
}
