//! A circuit as text in the qcc language, which parses back to the same circuit.

use std::fmt::{self, Formatter, Write};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::channels::Channel;
use crate::ir::circuit::classical::{Classical, ClassicalOp};
use crate::ir::circuit::expr::{Angle, Binary, Node, Unary};
use crate::ir::circuit::gate::{Gate, Operator};
use crate::ir::circuit::named::{EdgeCursor, NamedRun};
use crate::ir::circuit::output::{Output, PartForm, Term};
use crate::ir::circuit::sum::SumOperator;
use crate::ir::circuit::{Bit, Circuit, Instruction, Prepare, Register};
use crate::ir::spelling::is_plain_name;
use crate::support::interrupt;
use crate::support::labels::unravel;
use crate::support::limits;
use crate::support::linalg::Matrix;

/// An expression that is longer than this, or that others share, gets a name.
const LONGEST_INLINED: usize = 60;

/// Prints the circuit in the qcc language, with loops unrolled and definitions inlined. The text parses back.
impl fmt::Display for Circuit {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (names, edges) = (Names::default(), EdgeCursor::new(&self.named));
        let mut printer =
            Printer { circuit: self, names, runs: Vec::new(), nodes: Vec::new(), edges, outputs: 0 };
        writeln!(f, "qubits {}", self.qubits)?;
        let values = printer.declare_values(f)?;
        printer.declare_bits(f)?;
        printer.name_nodes(f, &values)?;
        printer.block(f, &self.body, 0)?;
        (printer.outputs..self.outputs.len()).try_for_each(|at| writeln!(f, "{}", printer.output(at)))
    }
}

/// The names in use. Values and registers share them in text, though not in a builder.
#[derive(Default)]
struct Names {
    taken: FxHashSet<String>,
    made: usize,
}

impl Names {
    fn claim(&mut self, name: &str) -> String {
        let mut name = name.replace(|c: char| c == '`' || c.is_control(), "_");
        while name.is_empty() || !self.taken.insert(name.clone()) {
            name.push('_');
        }
        if name.len() > limits::NAME_BYTES {
            return self.fresh("name");
        }
        quoted(&name)
    }

    fn fresh(&mut self, stem: &str) -> String {
        self.made += 1;
        self.claim(&format!("{stem}{}", self.made))
    }
}

/// The name of each value by its number, or of each of its elements by index.
type ValueNames = FxHashMap<(u32, Option<u32>), String>;

struct Printer<'c> {
    circuit: &'c Circuit,
    names: Names,
    /// Registers and the hidden bits between them, which cover all bits in order.
    runs: Vec<Register>,
    /// The text of each node, and whether it needs brackets as an operand.
    nodes: Vec<(String, bool)>,
    edges: EdgeCursor<'c>,
    /// How many of the circuit's outputs have been printed.
    outputs: usize,
}

impl Printer<'_> {
    fn declare_values(&mut self, f: &mut Formatter) -> Result<ValueNames, fmt::Error> {
        let mut names = ValueNames::default();
        for (value, number) in self.circuit.values.iter().zip(0..) {
            let keyword = if value.trainable { "param" } else { "input" };
            for (name, index) in &value.element_names {
                let name = self.names.claim(name);
                writeln!(f, "{keyword} {name}")?;
                names.insert((number, Some(*index as u32)), name);
            }
            if value.element_names.is_empty() {
                let name = self.names.claim(&value.name);
                let shape = if value.shape.is_empty() { String::new() } else { format!("{:?}", value.shape) };
                writeln!(f, "{keyword} {name}{shape}")?;
                names.insert((number, None), name);
            }
        }
        Ok(names)
    }

    fn declare_bits(&mut self, f: &mut Formatter) -> fmt::Result {
        let shown: Vec<String> = self.circuit.registers.iter().map(|it| self.names.claim(&it.name)).collect();
        let mut registers = self.circuit.registers.iter().zip(shown).peekable();
        // Every condition is printed with a bit in it.
        let has_condition =
            |it: &Instruction| matches!(it, Instruction::If { .. } | Instruction::While { .. });
        let bits = self.circuit.bits.max(self.circuit.body.iter().any(has_condition).into()) as Bit;
        let mut first = 0;
        while first < bits {
            let (keyword, name, width) = match registers.next_if(|(register, _)| register.first == first) {
                Some((register, name)) => ("bits", name, register.width),
                None => {
                    let end = registers.peek().map_or(bits, |(register, _)| register.first);
                    ("var", self.names.fresh("v"), end - first)
                }
            };
            writeln!(f, "{keyword} {name}[{width}]")?;
            self.runs.push(Register { name, first, width });
            first += width;
        }
        Ok(())
    }

    fn name_nodes(&mut self, f: &mut Formatter, values: &ValueNames) -> fmt::Result {
        let nodes = self.circuit.exprs.nodes();
        let mut uses = vec![0u32; nodes.len()];
        let count = |uses: &mut [u32], angle: &Angle| {
            if let Angle::Symbol(node) = angle {
                uses[*node as usize] = uses[*node as usize].saturating_add(1);
            }
        };
        crate::ir::circuit::inspect::walk(&self.circuit.body, &mut |instruction| match instruction {
            Instruction::Gate(gate) => gate.angles.iter().for_each(|angle| count(&mut uses, angle)),
            Instruction::Prepare(it) => {
                it.real.iter().chain(&it.imaginary).for_each(|angle| count(&mut uses, angle))
            }
            Instruction::Assign { value, .. }
            | Instruction::If { condition: value, .. }
            | Instruction::While { condition: value, .. } => {
                value.for_each_node(&mut |node| count(&mut uses, &Angle::Symbol(node)))
            }
            _ => {}
        });
        self.circuit
            .parts
            .iter()
            .flat_map(|part| part.form.angles())
            .for_each(|angle| count(&mut uses, angle));
        for (index, node) in nodes.iter().enumerate().rev() {
            match node {
                Node::Unary(_, a) if uses[index] > 0 => count(&mut uses, a),
                Node::Binary(_, a, b) if uses[index] > 0 => {
                    [a, b].into_iter().for_each(|it| count(&mut uses, it))
                }
                _ => {}
            }
        }
        for (node, uses) in nodes.iter().zip(uses) {
            let mut printed = if uses == 0 { (String::new(), false) } else { self.node(node, values) };
            if !matches!(node, Node::Element { .. }) && (uses > 1 || printed.0.len() > LONGEST_INLINED) {
                let name = self.names.fresh("t");
                writeln!(f, "let {name} = {}", printed.0)?;
                printed = (name, false);
            }
            self.nodes.push(printed);
        }
        Ok(())
    }

    fn node(&self, node: &Node, values: &ValueNames) -> (String, bool) {
        match *node {
            Node::Element { value, index } => {
                let Some(name) = values.get(&(value, None)) else {
                    return (values[&(value, Some(index))].clone(), false);
                };
                let indices = unravel(index as usize, &self.circuit.values[value as usize].shape);
                (if indices.is_empty() { name.clone() } else { format!("{name}{indices:?}") }, false)
            }
            Node::Unary(Unary::Negate, a) => (format!("-{}", self.operand(a)), true),
            Node::Unary(op, a) => (format!("{}({})", op.name(), self.angle(a)), false),
            Node::Binary(op @ (Binary::Atan2 | Binary::Least | Binary::Greatest), a, b) => {
                (format!("{}({})", op.symbol(), self.angles(&[a, b])), false)
            }
            Node::Binary(op, a, b) => {
                (format!("{} {} {}", self.operand(a), op.symbol(), self.operand(b)), true)
            }
        }
    }

    fn angle(&self, angle: Angle) -> String {
        match angle {
            Angle::Constant(value) => format!("{value:?}"),
            Angle::Symbol(node) => self.nodes[node as usize].0.clone(),
        }
    }

    fn operand(&self, angle: Angle) -> String {
        let needed = match angle {
            Angle::Constant(value) => value.is_sign_negative(),
            Angle::Symbol(node) => self.nodes[node as usize].1,
        };
        bracketed(self.angle(angle), needed)
    }

    fn angles(&self, angles: &[Angle]) -> String {
        joined(angles.iter().map(|angle| self.angle(*angle)), ", ")
    }

    fn block(&mut self, f: &mut Formatter, body: &[Instruction], mut depth: usize) -> fmt::Result {
        for instruction in body {
            interrupt::poll();
            self.edges(f, &mut depth)?;
            let indent = "    ".repeat(depth);
            f.write_str(&indent)?;
            match instruction {
                Instruction::Gate(gate) => self.gate(f, gate)?,
                Instruction::Prepare(prepare) => f.write_str(&self.state("prepare", prepare))?,
                Instruction::Measure { qubit, bit } => write!(f, "measure {qubit} -> {}", self.bit(*bit))?,
                Instruction::Reset { qubit } => write!(f, "reset {qubit}")?,
                Instruction::Postselect { qubit, value } => {
                    write!(f, "postselect({}) {qubit}", u8::from(*value))?
                }
                Instruction::Snapshot { output } => {
                    // Outputs are numbered in the order of the text, so earlier ones of the final state come first.
                    let own = *output as usize;
                    for earlier in self.outputs..own {
                        write!(f, "{}\n{indent}", self.output(earlier))?;
                    }
                    write!(f, "snapshot {}", self.output(own))?;
                    self.outputs = own + 1;
                }
                Instruction::Assign { bits, value } => {
                    let mut target = self.bits(bits);
                    if target.starts_with('[') {
                        let name = self.names.fresh("b");
                        write!(f, "let {name} = {}; ", std::mem::replace(&mut target, name.clone()))?;
                    }
                    write!(f, "{target} = {}", self.classical(value))?;
                }
                Instruction::If { condition, then, otherwise } => {
                    writeln!(f, "if {} {{", self.condition(condition))?;
                    self.block(f, then, depth + 1)?;
                    if !otherwise.is_empty() || self.edges.has_more_here() {
                        writeln!(f, "{indent}}} else {{")?;
                    }
                    self.block(f, otherwise, depth + 1)?;
                    write!(f, "{indent}}}")?;
                }
                Instruction::While { condition, body } => {
                    writeln!(f, "while {} {{", self.condition(condition))?;
                    self.block(f, body, depth + 1)?;
                    write!(f, "{indent}}}")?;
                }
            }
            f.write_char('\n')?;
        }
        self.edges(f, &mut depth)
    }

    /// Opens and closes the named runs that start and end here.
    fn edges(&mut self, f: &mut Formatter, depth: &mut usize) -> fmt::Result {
        for edge in self.edges.advance() {
            let Some(NamedRun { name, qubits, whole }) = &edge.starts else {
                *depth = depth.saturating_sub(1);
                writeln!(f, "{}}}", "    ".repeat(*depth))?;
                continue;
            };
            let keyword = if *whole { "named" } else { "inlined" };
            let head = format!("{keyword} {} {}", quoted(name), joined(qubits, ", "));
            writeln!(f, "{}{} {{", "    ".repeat(*depth), head.trim_end())?;
            *depth += 1;
        }
        Ok(())
    }

    fn gate<'g>(&self, f: &mut Formatter, gate: &'g Gate) -> fmt::Result {
        for run in gate.controls.chunk_by(|a, b| a.value == b.value) {
            let count = if run.len() == 1 { String::new() } else { format!("({})", run.len()) };
            write!(f, "{}{count} @ ", if run[0].value { "ctrl" } else { "negctrl" })?;
        }
        f.write_str(if gate.inverse { "inv @ " } else { "" })?;
        let mut operands: Vec<String> = gate.qubits().map(|qubit| qubit.to_string()).collect();
        match &gate.operator {
            Operator::Standard(definition) if gate.angles.is_empty() => f.write_str(definition.written)?,
            Operator::Standard(definition) => {
                write!(f, "{}({})", definition.written, self.angles(&gate.angles))?
            }
            Operator::Unitary(matrix) => write!(f, "unitary({})", rows(matrix))?,
            Operator::Channel(Channel::Standard(definition)) => {
                write!(f, "{}({})", definition.name, self.angles(&gate.angles))?
            }
            Operator::Channel(Channel::Kraus(operators)) => {
                write!(f, "kraus([{}])", joined(operators.iter().map(rows), ", "))?
            }
            Operator::NonUnitary(_) | Operator::Sum(SumOperator::Matrix { conjugated: true }) => {
                return Err(fmt::Error);
            }
            Operator::Sum(SumOperator::Matrix { .. }) => {
                let size = 1 << gate.targets.len();
                let row = |row| format!("[{}]", self.angles(row));
                let part = |part: &'g [Angle]| format!("[{}]", joined(part.chunks(size).map(row), ", "));
                write!(f, "unitary({})", joined(gate.angles.chunks(size * size).map(part), ", "))?;
            }
            Operator::Sum(SumOperator::Evolution(strings)) => {
                write!(f, "evolve({})", self.angle(gate.angles[0]))?;
                let term = |(term, weight): (&Term, &Angle)| {
                    let factors = term.factors.iter().map(|&(place, it)| (gate.targets[place as usize], it));
                    self.weighted(*weight, &[Term { factors: factors.collect(), ..*term }])
                };
                let terms = joined(strings.iter().zip(&gate.angles[1..]).map(term), " + ");
                operands.splice(gate.controls.len().., [terms]);
            }
            Operator::Evolve(paulis) => {
                write!(f, "evolve({})", self.angles(&gate.angles))?;
                let factors =
                    paulis.iter().zip(&gate.targets).map(|(pauli, qubit)| format!("{pauli:?}({qubit})"));
                operands.splice(gate.controls.len().., [joined(factors, " * ")]);
            }
        }
        if operands.is_empty() { Ok(()) } else { write!(f, " {}", operands.join(", ")) }
    }

    fn output(&self, at: usize) -> String {
        let own = match &self.circuit.outputs[at] {
            Output::Expect(terms) => terms,
            Output::Probs(qubits) => return format!("probs {}", joined(qubits, ", ")),
        };
        let parts = self.circuit.parts_of(at);
        let mut summands = Vec::from_iter((!own.is_empty() || parts.is_empty()).then(|| sum(own)));
        for part in parts {
            match &part.form {
                PartForm::Weighted(weight, terms) => summands.push(self.weighted(*weight, terms)),
                PartForm::Overlap(state) => return self.state("overlap", state),
            }
        }
        format!("expect {}", summands.join(" + "))
    }

    fn weighted(&self, weight: Angle, terms: &[Term]) -> String {
        match weight {
            Angle::Constant(1.0) => sum(terms),
            _ => format!("{} * ({})", self.operand(weight), sum(terms)),
        }
    }

    fn state(&self, statement: &str, state: &Prepare) -> String {
        let parts = [&state.real, &state.imaginary].into_iter().filter(|part| !part.is_empty());
        let parts = joined(parts.map(|part| format!("[{}]", self.angles(part))), ", ");
        format!("{statement}({parts}) {}", joined(&state.qubits, ", "))
    }

    fn run(&self, bit: Bit) -> &Register {
        &self.runs[self.runs.partition_point(|run| run.first <= bit) - 1]
    }

    fn bit(&self, bit: Bit) -> String {
        let run = self.run(bit);
        format!("{}[{}]", run.name, bit - run.first)
    }

    fn bits(&self, bits: &[Bit]) -> String {
        let Some(&first) = bits.first() else { return "[]".to_owned() };
        let run = self.run(first);
        let (start, count) = (first - run.first, bits.len() as u32);
        match start + count <= run.width && bits.iter().copied().eq(first..first + count) {
            true if count == run.width => run.name.clone(),
            true if count == 1 => self.bit(first),
            true => format!("{}[{start}..{}]", run.name, start + count),
            false => format!("[{}]", joined(bits.iter().map(|bit| self.bit(*bit)), ", ")),
        }
    }

    /// A condition that reads no bit would be decided when the text is parsed, so it is made to read one.
    fn condition(&self, condition: &Classical) -> String {
        let mut reads = false;
        condition.for_each_bit(&mut |_| reads = true);
        match self.runs.first().filter(|_| !reads) {
            Some(run) => format!("0 * {}[0] + ({})", run.name, self.classical(condition)),
            None => self.classical(condition),
        }
    }

    /// Long chains lean to the left, so that side is followed in a loop.
    fn classical(&self, mut value: &Classical) -> String {
        use ClassicalOp::{Add, Divide, Place, Remainder, Subtract};
        let mut links = Vec::new();
        let mut text = loop {
            match value {
                Classical::Constant(number) if number.bits() > 64 => break format!("{number:#x}"),
                Classical::Constant(number) => break number.to_string(),
                Classical::Bits { bits, .. } if bits.is_empty() => break "0".to_owned(),
                Classical::Bits { bits, signed: true } => break format!("signed({})", self.bits(bits)),
                Classical::Bits { bits, signed: false } => break self.bits(bits),
                Classical::Symbol { node, .. } => break format!("integer({})", self.nodes[*node as usize].0),
                Classical::Binary(op, left, right) => {
                    links.push((*op, right));
                    value = left;
                }
            }
        };
        let mut previous = None;
        for (op, right) in links.into_iter().rev() {
            let chains = match (previous.replace(op), op) {
                (None | Some(Divide | Remainder | Place), _) | (Some(Add | Subtract), Add | Subtract) => true,
                (Some(previous), _) => previous == op && !op.compares(),
            };
            let operand = self.classical(right);
            text = match op {
                Divide => format!("quotient({text}, {operand})"),
                Place => format!("place({text}, {operand})"),
                Remainder => format!("remainder({text}, {operand})"),
                _ => {
                    let symbol = op.symbol();
                    let nested = matches!(**right, Classical::Binary(..));
                    format!("{} {symbol} {}", bracketed(text, !chains), bracketed(operand, nested))
                }
            };
        }
        text
    }
}

fn quoted(name: &str) -> String {
    if is_plain_name(name) { name.to_owned() } else { format!("`{name}`") }
}

fn bracketed(text: String, needed: bool) -> String {
    if needed { format!("({text})") } else { text }
}

fn joined(items: impl IntoIterator<Item = impl ToString>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

fn rows(matrix: &Matrix) -> String {
    let entry = |entry: &crate::support::linalg::C64| match entry.im {
        0.0 => format!("{:?}", entry.re),
        im => format!("{:?} {} {:?}j", entry.re, if im < 0.0 { '-' } else { '+' }, im.abs()),
    };
    let row = |row: &[_]| format!("[{}]", joined(row.iter().map(entry), ", "));
    format!("[{}]", joined(matrix.entries.chunks(matrix.size).map(row), ", "))
}

fn sum(terms: &[Term]) -> String {
    let term = |term: &Term| {
        let weight = (term.weight != 1.0 || term.factors.is_empty()).then(|| format!("{:?}", term.weight));
        let factors = term.factors.iter().map(|(qubit, factor)| format!("{factor:?}({qubit})"));
        joined(weight.into_iter().chain(factors), " * ")
    };
    if terms.is_empty() { "0".to_owned() } else { joined(terms.iter().map(term), " + ").replace("+ -", "- ") }
}
