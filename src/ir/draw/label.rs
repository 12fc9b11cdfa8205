//! Short, rounded text for angles, conditions and outputs. It is for eyes, not for parsers.

use std::f64::consts::PI;

use crate::ir::circuit::classical::{Classical, ClassicalOp};
use crate::ir::circuit::expr::{Angle, Binary, Node, Unary};
use crate::ir::circuit::output::{Output, PartForm, Term};
use crate::ir::circuit::{Bit, Circuit, Qubit};
use crate::support::labels::element_name;

/// Expressions share nodes, so spelled out in full they can be exponentially long.
const DEEPEST: usize = 5;

/// How tightly an expression binds. One that binds less tightly than its place demands gets brackets.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Precedence {
    Sum,
    Product,
    Power,
    Atom,
}

pub(super) fn angle(circuit: &Circuit, angle: Angle) -> String {
    expression(circuit, angle, Precedence::Sum, 0)
}

fn expression(circuit: &Circuit, angle: Angle, needed: Precedence, depth: usize) -> String {
    let inner = |angle, needed| expression(circuit, angle, needed, depth + 1);
    let (text, binding) = match angle {
        Angle::Constant(value) => {
            let text = multiple_of_pi(value).unwrap_or_else(|| number(value));
            let binding = if text.contains(['-', '/', 'π']) && text != "π" {
                Precedence::Product
            } else {
                Precedence::Atom
            };
            (text, binding)
        }
        Angle::Symbol(index) => match circuit.exprs.nodes()[index as usize] {
            Node::Element { value, index } => (element(circuit, value, index), Precedence::Atom),
            _ if depth == DEEPEST => ("…".to_owned(), Precedence::Atom),
            Node::Unary(Unary::Negate, a) => {
                (format!("-{}", inner(a, Precedence::Product)), Precedence::Product)
            }
            Node::Unary(function, a) => {
                (format!("{}({})", function.name(), inner(a, Precedence::Sum)), Precedence::Atom)
            }
            Node::Binary(op, a, b) => {
                let infix = |left, right, binding| (inner(a, left) + op.symbol() + &inner(b, right), binding);
                match op {
                    Binary::Add => infix(Precedence::Sum, Precedence::Sum, Precedence::Sum),
                    Binary::Subtract => infix(Precedence::Sum, Precedence::Power, Precedence::Sum),
                    Binary::Multiply => infix(Precedence::Product, Precedence::Power, Precedence::Product),
                    Binary::Divide => infix(Precedence::Product, Precedence::Power, Precedence::Product),
                    Binary::Power => infix(Precedence::Atom, Precedence::Atom, Precedence::Power),
                    Binary::Atan2 | Binary::Least | Binary::Greatest => (
                        format!(
                            "{}({}, {})",
                            op.symbol(),
                            inner(a, Precedence::Sum),
                            inner(b, Precedence::Sum)
                        ),
                        Precedence::Atom,
                    ),
                }
            }
        },
    };
    if binding < needed { format!("({text})") } else { text }
}

fn element(circuit: &Circuit, value: u32, flat: u32) -> String {
    let declared = &circuit.values[value as usize];
    element_name(&declared.name, &declared.shape, flat as usize)
}

fn multiple_of_pi(value: f64) -> Option<String> {
    let turns = value / PI;
    let divisor = (1..=12).chain((4..=16).map(|power| 1 << power)).find(|divisor| {
        let times = turns * f64::from(*divisor);
        (0.5..32.5).contains(&times.abs()) && (times - times.round()).abs() < 1e-9
    })?;
    let times = match (turns * f64::from(divisor)).round() as i32 {
        1 => String::new(),
        -1 => "-".to_owned(),
        times => times.to_string(),
    };
    Some(if divisor == 1 { format!("{times}π") } else { format!("{times}π/{divisor}") })
}

/// About three significant digits.
fn number(value: f64) -> String {
    if value != 0.0 && !(1e-3..1e5).contains(&value.abs()) {
        return format!("{value:.2e}");
    }
    let decimals = (2.0 - value.abs().log10().floor()).clamp(1.0, 5.0) as usize;
    format!("{value:.decimals$}").trim_end_matches('0').trim_end_matches('.').to_owned()
}

/// A whole register by its name, a variable by its first bit, and other bits one by one, the most significant first.
pub(super) fn bits(circuit: &Circuit, bits: &[Bit]) -> String {
    let register_of =
        |bit: &Bit| circuit.registers.iter().find(|r| (r.first..r.first + r.width).contains(bit));
    let name = |bit: &Bit| {
        register_of(bit).map_or(format!("var{bit}"), |r| format!("{}[{}]", r.name, bit - r.first))
    };
    let whole = circuit.registers.iter().find(|r| bits.iter().copied().eq(r.first..r.first + r.width));
    match (whole, bits) {
        (Some(register), _) => register.name.clone(),
        (None, [bit]) => name(bit),
        (None, [first, ..]) if bits.iter().all(|bit| register_of(bit).is_none()) => name(first),
        (None, [first, .., last]) if bits.iter().copied().eq(*first..=*last) => {
            format!("{}..{}", name(first), name(last))
        }
        (None, _) => format!("{{{}}}", bits.iter().rev().take(8).map(name).collect::<Vec<_>>().join(" ")),
    }
}

pub(super) fn classical(circuit: &Circuit, value: &Classical) -> String {
    nested_classical(circuit, value, 0)
}

fn nested_classical(circuit: &Circuit, value: &Classical, depth: usize) -> String {
    match value {
        Classical::Constant(value) => value.to_string(),
        Classical::Bits { bits: read, .. } => bits(circuit, read),
        Classical::Symbol { node, .. } => angle(circuit, Angle::Symbol(*node)),
        Classical::Binary(..) if depth == DEEPEST => "…".to_owned(),
        Classical::Binary(ClassicalOp::Place, index, _) => nested_classical(circuit, index, depth + 1),
        Classical::Binary(op, left, right) => {
            let [left, right] = [left, right].map(|side| nested_classical(circuit, side, depth + 1));
            let text = format!("{left}{}{right}", op.symbol());
            if depth == 0 { text } else { format!("({text})") }
        }
    }
}

impl Circuit {
    /// A short label for each of the [`outputs`](Self::outputs), such as `<Z0 Z1>`, `P(q1 q0 = 10)` or
    /// `<Z0> at snapshot 2`. Snapshots are counted from 1.
    pub fn output_labels(&self) -> impl Iterator<Item = String> {
        self.snapshot_numbers().into_iter().enumerate().flat_map(move |(at, snapshot)| {
            let when = snapshot.map_or_else(String::new, |number| format!(" at snapshot {number}"));
            (0..self.outputs[at].width()).map(move |outcome| output(self, at, Some(outcome)) + &when)
        })
    }
}

/// One of an output's numbers, or all of them.
pub(super) fn output(circuit: &Circuit, at: usize, outcome: Option<usize>) -> String {
    let names =
        |qubits: &[Qubit]| Vec::from_iter(qubits.iter().rev().map(|qubit| format!("q{qubit}"))).join(" ");
    let parts = circuit.parts_of(at);
    match (&circuit.outputs[at], parts.first().map(|part| &part.form)) {
        (_, Some(PartForm::Overlap(state))) => format!("overlap({})", names(&state.qubits)),
        (Output::Expect(own), Some(PartForm::Weighted(weight, terms))) => {
            let rest = if own.is_empty() && parts.len() == 1 { "" } else { " + …" };
            format!("<({}) ({}){rest}>", angle(circuit, *weight), observable(terms))
        }
        (Output::Expect(terms), None) => format!("<{}>", observable(terms)),
        (Output::Probs(qubits), _) => {
            let value = outcome.map(|outcome| format!(" = {outcome:0width$b}", width = qubits.len()));
            format!("P({}{})", names(qubits), value.unwrap_or_default())
        }
    }
}

fn observable(terms: &[Term]) -> String {
    const SHOWN: usize = 3;
    let mut text = String::new();
    for term in terms.iter().take(SHOWN) {
        text += match (text.is_empty(), term.weight < 0.0) {
            (true, false) => "",
            (true, true) => "-",
            (false, false) => " + ",
            (false, true) => " - ",
        };
        let weight = (term.weight.abs() != 1.0 || term.factors.is_empty()).then(|| number(term.weight.abs()));
        let factors = term.factors.iter().map(|(qubit, factor)| match format!("{factor:?}") {
            pauli if pauli.len() == 1 => format!("{pauli}{qubit}"),
            projector => format!("{projector}({qubit})"),
        });
        text += &weight.into_iter().chain(factors).collect::<Vec<_>>().join(" ");
    }
    match terms.len() {
        0 => "0".to_owned(),
        1..=SHOWN => text,
        count => format!("{text} + {} more", count - SHOWN),
    }
}
