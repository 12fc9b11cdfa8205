//! Reads the text of elements back, for tests. It panics on what it cannot read, and verifies nothing.
//!
//! Written text may be shorter than printed text. `initial` defaults to every qubit, `columns` to 0 and
//! `@` to the element's own index, and an angle may hold `pi` or `pi/4`.

use std::f64::consts::PI;
use std::str::FromStr;
use std::sync::Arc;

use super::{Element, ElementCircuit, Sourced};
use crate::ir::job::Condition;
use crate::ir::plan::{ControlledX, Dense, Linear, Support};
use crate::support::linalg::{C64, Matrix};

/// `name(angles) operands [matrix] on odd parity if controls @gate`, where only the name is required.
pub(crate) struct Line<'a> {
    pub name: &'a str,
    pub angles: Vec<Linear>,
    pub operands: Vec<u8>,
    pub matrix: Option<Matrix>,
    pub support: Support,
    pub gate: Option<u32>,
}

impl<'a> Line<'a> {
    pub fn parse(mut text: &'a str) -> Self {
        let mut suffix = |mark: &str| {
            let (before, after) = text.split_once(mark)?;
            text = before;
            Some(after.trim())
        };
        let gate = suffix("@").map(number);
        let controls = suffix(" if ").map_or(Condition::ALWAYS, condition);
        let parity = suffix(" on odd ").map_or(0, |text| text.split('^').map(bit).sum());
        let matrix = suffix("[").map(|text| matrix(text.trim_end_matches(']')));
        let operands = suffix(")");
        let angles = suffix("(").map_or_else(Vec::new, |text| text.split(',').map(linear).collect());
        let operands =
            operands.or_else(|| suffix(" ")).unwrap_or("").split_whitespace().map(number).collect();
        Self { name: text.trim(), angles, operands, matrix, support: Support { controls, parity }, gate }
    }
}

pub(crate) fn circuit(text: &str) -> ElementCircuit {
    let mut lines = text.lines();
    let header: Vec<(&str, &str)> =
        lines.next().expect("a header").split(", ").filter_map(|part| part.split_once(' ')).collect();
    assert!(header.iter().all(|(key, _)| ["qubits", "initial", "columns"].contains(key)), "in {header:?}");
    let count = |name| header.iter().find(|(key, _)| *key == name).map(|(_, value)| number(value));
    let qubits = count("qubits").expect("a number of qubits");
    let mut circuit = ElementCircuit {
        qubits,
        initial: count("initial").unwrap_or(qubits),
        columns: count("columns").unwrap_or(0),
        elements: Vec::new(),
        global_phase: Linear::default(),
        wires: (0..qubits as u8).collect(),
    };
    for text in lines {
        let Line { name, angles, operands, matrix, support, gate } = Line::parse(text);
        let controls = support.controls;
        let element = match (name, &angles[..], &operands[..], matrix) {
            ("global", [angle], [], None) => {
                circuit.global_phase = angle.clone();
                continue;
            }
            ("wires", [], _, None) => {
                circuit.wires = operands;
                continue;
            }
            ("scale", [factor], [], None) if support.parity == 0 => {
                Element::Scale { controls, factor: factor.clone() }
            }
            ("phase", [angle], [], None) => Element::Phase { support, angle: angle.clone() },
            ("rotation", [angle], &[target], None) if support.parity == 0 => {
                Element::Rotation { target, angle: angle.clone(), controls }
            }
            ("x", [], &[target], None) if support.parity == 0 => {
                Element::ControlledX(ControlledX { target, controls })
            }
            ("dense", [], &[a, b], Some(matrix)) if matrix.size == 4 && support.mask() == 0 => {
                let rows = std::array::from_fn(|row| std::array::from_fn(|column| matrix[(row, column)]));
                Element::Dense(Dense { targets: [a, b], matrix: Arc::new(rows) })
            }
            _ => panic!("`{text}` is no element"),
        };
        circuit.elements.push(Sourced { element, gate: gate.unwrap_or(circuit.elements.len() as u32) });
    }
    circuit
}

fn number<T: FromStr>(text: &str) -> T {
    text.trim().parse().unwrap_or_else(|_| panic!("`{text}` is not the kind of number that belongs here"))
}

fn bit(text: &str) -> u64 {
    1 << number::<u8>(text)
}

fn condition(text: &str) -> Condition {
    text.split(" & ").fold(Condition::ALWAYS, |all, literal| match literal.strip_prefix('!') {
        Some(wire) => all.and(Condition { mask: bit(wire), value: 0 }),
        None => all.and(Condition::ones(bit(literal))),
    })
}

fn matrix(text: &str) -> Matrix {
    let entries: Vec<C64> = text.replace(';', " ").split_whitespace().map(number).collect();
    let size = text.split(';').count();
    assert_eq!(entries.len(), size * size, "`{text}` is not square");
    Matrix { size, entries }
}

fn linear(text: &str) -> Linear {
    let weight = |text: &str| match text.trim() {
        "" => 1.0,
        "-" => -1.0,
        text => number(text),
    };
    let mut sum = Linear::default();
    for term in text.replace(" - ", " + -").split(" + ") {
        if let Some((factor, divisor)) = term.split_once("pi") {
            sum.constant += weight(factor) * PI / weight(divisor.trim_start_matches('/'));
        } else if let Some((factor, column)) = term.split_once('a') {
            sum.terms.push((number(column), weight(factor) as f32));
        } else {
            sum.constant += number::<f64>(term);
        }
    }
    sum
}
