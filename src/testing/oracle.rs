//! The meaning of a whole circuit, worked out the slow way: one full state for each history of measurements.

use std::collections::BTreeMap;

use super::reference;
use crate::ir::circuit::classical::Classical;
use crate::ir::circuit::expr::{Angle, Node};
use crate::ir::circuit::output::{Factor, Output, Term};
use crate::ir::circuit::{Circuit, Instruction, Prepare, Qubit};
use crate::support::linalg::C64;

/// Histories less likely than this are dropped, which also ends loops.
const NEGLIGIBLE: f64 = 1e-14;

/// One sequence of measurement results. Its probability is the squared norm of its state.
#[derive(Debug, Clone)]
pub(crate) struct History {
    pub bits: Vec<bool>,
    pub state: Vec<C64>,
}

/// The number of each expression node. `values` holds one sample's elements of each declaration.
pub(super) fn nodes(circuit: &Circuit, values: &[Vec<f64>]) -> Vec<f64> {
    let mut nodes = Vec::new();
    for node in circuit.exprs.nodes() {
        nodes.push(match *node {
            Node::Element { value, index } => values[value as usize][index as usize],
            Node::Unary(op, a) => op.apply(number(a, &nodes)),
            Node::Binary(op, a, b) => op.apply(number(a, &nodes), number(b, &nodes)),
        });
    }
    nodes
}

pub(crate) fn histories(circuit: &Circuit, values: &[Vec<f64>]) -> Vec<History> {
    let (nodes, mut state) = (nodes(circuit, values), vec![C64::ZERO; 1 << circuit.qubits]);
    state[0] = C64::ONE;
    follow(&circuit.body, &nodes, vec![History { bits: vec![false; circuit.bits], state }])
}

/// The circuit's outputs, averaged over its histories.
pub(crate) fn outputs(circuit: &Circuit, values: &[Vec<f64>]) -> Vec<f64> {
    let histories = histories(circuit, values);
    let of_output = |output: &Output| match output {
        Output::Expect(terms) => {
            let of_history =
                |it: &History| terms.iter().map(|term| expectation(term, &it.state)).sum::<f64>();
            vec![histories.iter().map(of_history).sum()]
        }
        Output::Probs(qubits) => marginal(&histories, qubits),
    };
    circuit.outputs.iter().flat_map(of_output).collect()
}

pub(crate) fn marginal(histories: &[History], qubits: &[Qubit]) -> Vec<f64> {
    let each = histories.iter().map(|history| reference::marginal(qubits, &history.state));
    each.reduce(|a, b| a.iter().zip(b).map(|(a, b)| a + b).collect()).unwrap()
}

/// The probability of each shot, as it is printed: of the one register if there is one, else of the qubits.
pub(crate) fn shots(circuit: &Circuit, values: &[Vec<f64>]) -> BTreeMap<String, f64> {
    let mut shots = BTreeMap::new();
    for History { bits, state } in histories(circuit, values) {
        for (index, amplitude) in state.iter().enumerate().filter(|(_, amplitude)| **amplitude != C64::ZERO) {
            let text = match circuit.registers.len() {
                0 => format!("{index:0width$b}", width = circuit.qubits),
                _ => bits.iter().rev().map(|bit| if *bit { '1' } else { '0' }).collect(),
            };
            *shots.entry(text).or_default() += amplitude.norm_sqr();
        }
    }
    shots
}

pub(super) fn number(angle: Angle, nodes: &[f64]) -> f64 {
    match angle {
        Angle::Constant(value) => value,
        Angle::Symbol(node) => nodes[node as usize],
    }
}

fn follow(body: &[Instruction], nodes: &[f64], mut all: Vec<History>) -> Vec<History> {
    let value = |expression: &Classical, it: &History| {
        expression.evaluate(&|bit| it.bits[bit as usize], &|node| nodes[node as usize]).unwrap()
    };
    let part = |condition, all: Vec<History>| -> (Vec<_>, Vec<_>) {
        all.into_iter().partition(|history| value(condition, history) != 0.into())
    };
    for instruction in body {
        match instruction {
            Instruction::Gate(gate) => {
                all.iter_mut().for_each(|it| reference::apply(&mut it.state, gate, nodes))
            }
            Instruction::Prepare(amplitudes) => {
                all.iter_mut().for_each(|it| prepare(&mut it.state, amplitudes, nodes))
            }
            Instruction::Measure { qubit, bit } => {
                all = measure(&all, *qubit, |history, result| history.bits[*bit as usize] = result);
            }
            Instruction::Reset { qubit } => {
                // The amplitudes that are left all have the qubit at 1, so this moves each to its partner.
                all = measure(&all, *qubit, |it, result| it.state.rotate_left(usize::from(result) << qubit));
            }
            Instruction::Assign { bits, value: expression } => {
                for history in &mut all {
                    let value = value(expression, history);
                    (0..).zip(bits).for_each(|(place, bit)| history.bits[*bit as usize] = value.bit(place));
                }
            }
            Instruction::If { condition, then, otherwise } => {
                let (taken, others) = part(condition, all);
                all = [follow(then, nodes, taken), follow(otherwise, nodes, others)].concat();
            }
            Instruction::While { condition, body } => {
                let mut looping;
                (looping, all) = part(condition, all);
                while !looping.is_empty() {
                    let ended;
                    (looping, ended) = part(condition, follow(body, nodes, looping));
                    all.extend(ended);
                }
            }
        }
    }
    all
}

fn measure(all: &[History], qubit: Qubit, finish: impl Fn(&mut History, bool)) -> Vec<History> {
    let projected = |(history, result): (&History, bool)| {
        let mut history = history.clone();
        let others =
            history.state.iter_mut().enumerate().filter(|(index, _)| (index >> qubit & 1 == 1) != result);
        others.for_each(|(_, amplitude)| *amplitude = C64::ZERO);
        finish(&mut history, result);
        (history.state.iter().map(C64::norm_sqr).sum::<f64>() > NEGLIGIBLE).then_some(history)
    };
    all.iter().flat_map(|history| [(history, false), (history, true)]).filter_map(projected).collect()
}

pub(super) fn prepare(state: &mut [C64], prepare: &Prepare, nodes: &[f64]) {
    let part = |angles: &[Angle], at: usize| angles.get(at).map_or(0.0, |angle| number(*angle, nodes));
    let given = |at| C64::new(part(&prepare.real, at), part(&prepare.imaginary, at));
    let norm = (0..prepare.real.len()).map(|at| given(at).norm_sqr()).sum::<f64>().sqrt();
    let (old, mask) = (state.to_vec(), reference::scatter(usize::MAX, &prepare.qubits));
    for (index, amplitude) in state.iter_mut().enumerate() {
        *amplitude = old[index & !mask] * given(reference::gather(index, &prepare.qubits)) / norm;
    }
}

fn expectation(term: &Term, state: &[C64]) -> f64 {
    let product = |index: usize| {
        let (mut image, mut amplitude) = (index, state[index]);
        for &(qubit, factor) in &term.factors {
            let one = index >> qubit & 1 == 1;
            let sign = if one { -1.0 } else { 1.0 };
            image ^= usize::from(matches!(factor, Factor::X | Factor::Y)) << qubit;
            amplitude *= match factor {
                Factor::X => C64::ONE,
                Factor::Y => C64::I * sign,
                Factor::Z => sign.into(),
                Factor::P0 | Factor::P1 => f64::from(one == (factor == Factor::P1)).into(),
            };
        }
        (state[image].conj() * amplitude).re
    };
    term.weight * (0..state.len()).map(product).sum::<f64>()
}
