//! Pictures of circuits and of their plans, as text and as SVG.

mod item;
mod label;
mod layout;
mod svg;
#[cfg(test)]
mod tests;
mod text;

use std::collections::BTreeSet;
use std::slice;

use crate::ir::circuit::gate::Operator;
use crate::ir::circuit::{Circuit, Instruction, Qubit, Register};
use crate::ir::gates::Action;
use crate::ir::plan::Plan;
use crate::support::diagnostic::counted;
use crate::support::error::Result;
use crate::support::labels::fitted;
use item::Item;
use layout::Grid;

const NARROWEST: usize = 20;
const WIDEST: usize = 1_000_000;
const MOST_ITEMS: usize = 10_000;
const MOST_STATES: usize = 12;
const MOST_OUTPUTS: usize = 16;

/// A picture of a circuit, to be rendered as text or as SVG. Its look may change between releases.
///
/// ```
/// let drawing = qcc::Circuit::parse("qubits 2; h 0; cx 0, 1")?.draw();
/// assert!(drawing.text(80)?.contains("┤H├"));
/// assert!(drawing.svg(80)?.starts_with("<svg "));
/// # Ok::<(), qcc::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Drawing {
    /// The names of the wires.
    registers: Vec<Register>,
    panels: Vec<Panel>,
    notes: Vec<String>,
}

/// One set of wires.
#[derive(Debug, Clone)]
struct Panel {
    title: Option<String>,
    qubits: Vec<Qubit>,
    items: Vec<Item>,
}

/// One state that a run simulates: its plan, and the place in the circuit's body of each of the plan's gates.
pub(crate) type Planned<'a> = (&'a Plan, &'a [u32]);

impl Circuit {
    /// A picture of the first 10,000 operations, with definitions inlined and angles rounded.
    pub fn draw(&self) -> Drawing {
        let mut items = Vec::new();
        item::of_instructions(self, &self.body, 0, &mut items);
        let panel = Panel { title: None, qubits: (0..self.qubits as Qubit).collect(), items };
        Drawing::new(self, vec![panel], Vec::new())
    }
}

impl Drawing {
    /// The gates in the order of their passes, with a panel for each state.
    pub(crate) fn of_plans(circuit: &Circuit, states: &[Planned<'_>]) -> Self {
        let panels = states.iter().take(MOST_STATES).enumerate().map(|(index, (plan, origins))| {
            let mut items = Vec::new();
            for (gates, number) in by_pass(circuit, (plan, origins)).into_iter().zip(1..) {
                let tint = number % 2;
                items.push(Item::Divider(format!("pass {number}: {}", counted(gates.len(), "gate")), tint));
                for gate in gates {
                    item::of_instructions(circuit, slice::from_ref(gate), tint, &mut items);
                }
            }
            let title = format!("state {} of {}: {}", index + 1, states.len(), counted(plan.qubits, "qubit"));
            Panel { title: (states.len() > 1).then_some(title), qubits: item::qubits(&items), items }
        });
        let mut notes = Vec::new();
        if states.len() > MOST_STATES {
            notes.push(format!("Only the first {MOST_STATES} states are drawn."));
        }
        let simulated: BTreeSet<u32> =
            states.iter().flat_map(|(_, origins)| origins.iter().copied()).collect();
        let is_left_out = |(it, place): &(&Instruction, u32)| {
            matches!(it, Instruction::Gate(_)) && !simulated.contains(place)
        };
        match circuit.body.iter().zip(0..).filter(is_left_out).count() {
            0 => {}
            count => notes.push(format!(
                "Not simulated: {}; `qcc compile --emit plan` says why.",
                counted(count, "gate")
            )),
        }
        Self::new(circuit, panels.collect(), notes)
    }

    fn new(circuit: &Circuit, mut panels: Vec<Panel>, mut notes: Vec<String>) -> Self {
        if panels.iter().any(|panel| panel.items.len() > MOST_ITEMS) {
            panels.iter_mut().for_each(|panel| panel.items.truncate(MOST_ITEMS));
            notes.push(format!("Only the first {MOST_ITEMS} operations are drawn."));
        }
        let mut outputs: Vec<String> = circuit.output_labels().take(MOST_OUTPUTS).collect();
        if circuit.outputs() > MOST_OUTPUTS {
            outputs.push(format!("and {} more", circuit.outputs() - MOST_OUTPUTS));
        }
        if !outputs.is_empty() {
            notes.push(format!("Outputs: {}", outputs.join(", ")));
        }
        Self { registers: circuit.qubit_registers.clone(), panels, notes }
    }

    /// Box-drawing characters, folded at `width` of them, or at 20 if that is more. It fails for a
    /// picture that is too large to read, such as one of more than 1,000 wires.
    pub fn text(&self, width: usize) -> Result<String> {
        let width = width.clamp(NARROWEST, WIDEST);
        let (layouts, notes) = self.lay_out(width)?;
        let panels = layouts.iter().map(|(title, layout)| {
            title.iter().map(|title| format!("{title}\n")).collect::<String>() + &text::render(layout, width)
        });
        let notes = (!notes.is_empty()).then(|| notes.join("\n") + "\n");
        Ok(panels.chain(notes).collect::<Vec<_>>().join("\n"))
    }

    /// One self-contained `<svg>` element, folded at the pixels that `width` characters take. It fails
    /// where [`text`](Self::text) does.
    pub fn svg(&self, width: usize) -> Result<String> {
        let width = width.clamp(NARROWEST, WIDEST);
        let (layouts, notes) = self.lay_out(width)?;
        Ok(svg::render(&layouts, &notes, width * svg::CHARACTER))
    }

    /// The panels with their titles, and the lines of the notes.
    fn lay_out(&self, width: usize) -> Result<(Vec<Titled>, Vec<String>)> {
        let mut notes = self.notes.clone();
        let mut layouts = Vec::new();
        for panel in &self.panels {
            let layout = Grid::new(&panel.items, &panel.qubits, |qubit| self.wire_name(qubit), width)?;
            if layout.wires.len() < panel.qubits.len() {
                notes.push(format!(
                    "Not drawn: {}.",
                    counted(panel.qubits.len() - layout.wires.len(), "idle qubit")
                ));
            }
            layouts.push((panel.title.as_ref().map(|title| fitted(title, width)), layout));
        }
        Ok((layouts, notes.iter().flat_map(|note| wrapped(note, width)).collect()))
    }

    fn wire_name(&self, qubit: Qubit) -> String {
        match self.registers.iter().find(|it| (it.first..it.first + it.width).contains(&qubit)) {
            Some(register) if register.width == 1 => register.name.clone(),
            Some(register) => format!("{}[{}]", register.name, qubit - register.first),
            None => format!("q{qubit}"),
        }
    }
}

/// The gates of each pass. A plan lists a gate where it ends, but a one-qubit rotation may leave a phase
/// behind for a much later pass, so it is drawn no later than what follows it on its wire.
fn by_pass<'a>(circuit: &'a Circuit, (plan, origins): Planned<'_>) -> Vec<Vec<&'a Instruction>> {
    let mut passes = vec![0; origins.len()];
    for (number, pass) in plan.passes.iter().enumerate() {
        pass.gates.iter().for_each(|gate| passes[*gate as usize] = number);
    }
    let mut earliest = vec![usize::MAX; circuit.qubits];
    let mut gates = vec![Vec::new(); plan.passes.len()];
    for (origin, mut pass) in origins.iter().zip(passes).rev() {
        let instruction = &circuit.body[*origin as usize];
        if let Instruction::Gate(gate) = instruction {
            if let (Operator::Standard(definition), [qubit], []) =
                (&gate.operator, &gate.targets[..], &gate.controls[..])
                && definition
                    .steps
                    .iter()
                    .any(|step| matches!(step.action, Action::Rotate(_)) && step.roles != b"Z")
            {
                pass = pass.min(earliest[*qubit as usize]);
            }
            gate.qubits().for_each(|qubit| earliest[qubit as usize] = pass.min(earliest[qubit as usize]));
        }
        gates[pass].push(instruction);
    }
    gates.iter_mut().for_each(|gates| gates.reverse());
    gates
}

type Titled = (Option<String>, Grid);

fn wrapped(text: &str, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match lines.last_mut().filter(|line| line.chars().count() + word.chars().count() < width) {
            Some(line) => *line += &format!(" {word}"),
            None => lines.push(fitted(word, width)),
        }
    }
    lines
}
