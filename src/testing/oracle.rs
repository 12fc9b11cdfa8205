//! The meaning of a whole circuit, worked out the slow way: one full state for each history of measurements.

use std::collections::BTreeMap;
use std::slice;

use super::reference;
use crate::ir::circuit::classical::Classical;
use crate::ir::circuit::expr::{Angle, Node};
use crate::ir::circuit::inspect::walk;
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

/// The final histories that every postselection keeps. Their probabilities add up to 1, unless there are none.
pub(crate) fn histories(circuit: &Circuit, values: &[Vec<f64>]) -> Vec<History> {
    Course::new(circuit, values).histories
}

/// The circuit's outputs, averaged over the histories that the postselections before each of them keep.
pub(crate) fn outputs(circuit: &Circuit, values: &[Vec<f64>]) -> Vec<f64> {
    let Course { histories, mut snapshots } = Course::new(circuit, values);
    let of_output = |(output, number)| snapshots.remove(&number).unwrap_or_else(|| read(output, &histories));
    circuit.outputs.iter().zip(0..).flat_map(of_output).collect()
}

/// What is known at the end of a circuit.
struct Course {
    histories: Vec<History>,
    /// By the number of their output.
    snapshots: BTreeMap<u32, Vec<f64>>,
}

impl Course {
    fn new(circuit: &Circuit, values: &[Vec<f64>]) -> Self {
        let (nodes, mut state) = (nodes(circuit, values), vec![C64::ZERO; 1 << circuit.qubits]);
        state[0] = C64::ONE;
        let (mut histories, mut snapshots) =
            (vec![History { bits: vec![false; circuit.bits], state }], BTreeMap::new());
        for statement in &circuit.body {
            if let Instruction::Snapshot { output } = statement {
                snapshots.insert(*output, read(&circuit.outputs[*output as usize], &histories));
                continue;
            }
            histories = follow(slice::from_ref(statement), &nodes, histories);
            if postselects(statement) {
                let kept: f64 = histories.iter().flat_map(|it| &it.state).map(C64::norm_sqr).sum();
                histories.iter_mut().flat_map(|it| &mut it.state).for_each(|it| *it /= kept.sqrt());
            }
        }
        Self { histories, snapshots }
    }
}

/// Whether it is a postselection or holds one.
pub(super) fn postselects(statement: &Instruction) -> bool {
    let mut found = false;
    walk(slice::from_ref(statement), &mut |it| found |= matches!(it, Instruction::Postselect { .. }));
    found
}

fn read(output: &Output, histories: &[History]) -> Vec<f64> {
    match output {
        Output::Expect(terms) => {
            let of_history =
                |it: &History| terms.iter().map(|term| expectation(term, &it.state)).sum::<f64>();
            vec![histories.iter().map(of_history).sum()]
        }
        Output::Probs(qubits) => marginal(histories, qubits),
    }
}

pub(crate) fn marginal(histories: &[History], qubits: &[Qubit]) -> Vec<f64> {
    let each = histories.iter().map(|history| reference::marginal(qubits, &history.state));
    each.fold(vec![0.0; 1 << qubits.len()], |a, b| a.iter().zip(b).map(|(a, b)| a + b).collect())
}

/// The probability of each shot, as it is printed: of the one register if it is shown, else of the qubits.
pub(crate) fn shots(circuit: &Circuit, values: &[Vec<f64>]) -> BTreeMap<String, f64> {
    let (mut shots, shows_registers) = (BTreeMap::new(), circuit.shows_registers());
    for History { bits, state } in histories(circuit, values) {
        for (index, amplitude) in state.iter().enumerate().filter(|(_, amplitude)| **amplitude != C64::ZERO) {
            let text = match shows_registers {
                false => format!("{index:0width$b}", width = circuit.qubits),
                true => bits.iter().rev().map(|bit| if *bit { '1' } else { '0' }).collect(),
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
            Instruction::Postselect { qubit, value } => {
                // A history with the other result loses its amplitudes, and so is dropped.
                all = measure(&all, *qubit, |it, result| it.state.retain(|_| result == *value));
            }
            Instruction::Snapshot { .. } => unreachable!("a snapshot stands at the top level"),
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
