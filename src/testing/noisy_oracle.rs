//! The meaning of a noisy, perhaps dynamic circuit: one density matrix for each value of the classical bits.
//! Its channels are the textbook's Kraus operators, and owe nothing to the table.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::oracle::{nodes, number, postselects, prepare};
use super::reference;
use crate::ir::channels::Channel;
use crate::ir::circuit::classical::Classical;
use crate::ir::circuit::gate::{Gate, Operator};
use crate::ir::circuit::output::{Factor, Output, Term};
use crate::ir::circuit::{Circuit, Instruction, Qubit};
use crate::support::linalg::{C64, Matrix};

/// Less probability than this is dropped, which also ends loops.
const NEGLIGIBLE: f64 = 1e-12;

/// The trace of each matrix is the probability of its bits.
type Records = BTreeMap<Vec<bool>, Matrix>;

/// The end of a circuit, for one sample. All that it gives is conditional on the postselections, and means nothing
/// if they keep no run.
pub(crate) struct Ensemble<'a> {
    circuit: &'a Circuit,
    nodes: Vec<f64>,
    /// Each so far, with its qubit, its two probabilities, and whether outputs feel it.
    readout_errors: Vec<(Qubit, [f64; 2], bool)>,
    records: Records,
    /// By the number of their output.
    snapshots: BTreeMap<u32, Vec<f64>>,
    /// For each statement of the top level that postselects, the share of the runs before it that it keeps.
    kept: Vec<f64>,
}

impl<'a> Ensemble<'a> {
    pub fn new(circuit: &'a Circuit, values: &[Vec<f64>]) -> Self {
        let start = Matrix::from_fn(1 << circuit.qubits, |row, column| f64::from(row + column == 0).into());
        let mut this = Self {
            circuit,
            nodes: nodes(circuit, values),
            readout_errors: Vec::new(),
            records: [(vec![false; circuit.bits], start)].into(),
            snapshots: BTreeMap::new(),
            kept: Vec::new(),
        };
        for statement in &circuit.body {
            if let Instruction::Snapshot { output } = statement {
                this.snapshots.insert(*output, this.read(&circuit.outputs[*output as usize]));
                continue;
            }
            let before = std::mem::take(&mut this.records);
            this.records = this.follow(std::slice::from_ref(statement), before);
            if postselects(statement) {
                let kept: f64 = this.records.values().map(trace).sum();
                this.records.values_mut().for_each(|matrix| *matrix = scaled(matrix, 1.0 / kept));
                this.kept.push(kept);
            }
        }
        this
    }

    /// The least probability that a postselection keeps a run, given those before it. It is 1 if there is none, and
    /// 0 if the circuit postselects what cannot happen. All those in one `if` or `while` of the top level count as
    /// one, because it does no harm if only some of its branches lose every run.
    pub fn least_postselected(&self) -> f64 {
        self.kept.iter().copied().fold(1.0, f64::min)
    }

    /// The probability that a run passes all postselections. Errors of rounding may grow by its inverse.
    pub fn postselected(&self) -> f64 {
        self.kept.iter().product()
    }

    /// Each snapshot is conditional only on the postselections before it.
    pub fn outputs(&self) -> Vec<f64> {
        let of_output =
            |(output, number)| self.snapshots.get(&number).cloned().unwrap_or_else(|| self.read(output));
        self.circuit.outputs.iter().zip(0..).flat_map(of_output).collect()
    }

    fn read(&self, output: &Output) -> Vec<f64> {
        match output {
            Output::Expect(terms) => vec![terms.iter().map(|term| self.expectation(term, false)).sum()],
            Output::Probs(qubits) => self.probabilities(qubits, false),
        }
    }

    /// The probability of each shot, as it is printed: of the one register if it is shown, else of the qubits.
    pub fn shots(&self) -> BTreeMap<String, f64> {
        if self.circuit.shows_registers() {
            let text = |bits: &[bool]| bits.iter().rev().map(|bit| if *bit { '1' } else { '0' }).collect();
            return self.records.iter().map(|(bits, matrix)| (text(bits), trace(matrix))).collect();
        }
        let width = self.circuit.qubits;
        let all = self.probabilities(&Vec::from_iter(0..width as Qubit), true);
        all.into_iter().enumerate().map(|(index, share)| (format!("{index:0width$b}"), share)).collect()
    }

    pub fn probabilities(&self, qubits: &[Qubit], of_shots: bool) -> Vec<f64> {
        let probability = |outcome: usize| {
            let factor =
                |(bit, qubit): (usize, &Qubit)| (*qubit, [Factor::P0, Factor::P1][outcome >> bit & 1]);
            self.expectation(
                &Term { weight: 1.0, factors: qubits.iter().enumerate().map(factor).collect() },
                of_shots,
            )
        };
        (0..1 << qubits.len()).map(probability).collect()
    }

    /// With the other qubits traced out.
    pub fn density_matrix(&self, qubits: &[Qubit]) -> Matrix {
        let (mut reduced, others) =
            (scaled(&Matrix::identity(1 << qubits.len()), 0.0), !reference::scatter(usize::MAX, qubits));
        for matrix in self.records.values() {
            let places = (0..matrix.size).flat_map(|row| (0..matrix.size).map(move |column| (row, column)));
            for (row, column) in places.filter(|(row, column)| (row ^ column) & others == 0) {
                reduced[(reference::gather(row, qubits), reference::gather(column, qubits))] +=
                    matrix[(column, row)];
            }
        }
        reduced
    }

    fn expectation(&self, term: &Term, of_shots: bool) -> f64 {
        let Some(mut all) = self.records.values().cloned().reduce(|a, b| sum(&a, &b, 1.0)) else {
            return 0.0;
        };
        for &(qubit, factor) in &term.factors {
            let (axis, values) = match factor {
                Factor::X => (1, [1.0, -1.0]),
                Factor::Y => (2, [1.0, -1.0]),
                Factor::Z => (3, [1.0, -1.0]),
                Factor::P0 => (3, [1.0, 0.0]),
                Factor::P1 => (3, [0.0, 1.0]),
            };
            let [up, down] =
                self.readings(qubit, of_shots).map(|one| values[0] * (1.0 - one) + values[1] * one);
            let observable = sum(&scaled(&pauli(0), (up + down) / 2.0), &pauli(axis), (up - down) / 2.0);
            all.entries.chunks_mut(all.size).for_each(|row| apply(row, &observable, &[qubit]));
        }
        term.weight * trace(&all)
    }

    /// The probability of reading 1, for each true value.
    fn readings(&self, qubit: Qubit, of_shots: bool) -> [f64; 2] {
        let errors = self.readout_errors.iter().filter(|error| error.0 == qubit && (of_shots || error.2));
        errors.fold([0.0, 1.0], |ones, (_, [rise, fall], _)| {
            ones.map(|one| one * (1.0 - fall) + (1.0 - one) * rise)
        })
    }

    fn follow(&mut self, body: &[Instruction], mut all: Records) -> Records {
        for instruction in body {
            match instruction {
                Instruction::Gate(gate) => self.gate(gate, &mut all),
                Instruction::Prepare(amplitudes) => all.values_mut().for_each(|matrix| {
                    *matrix = conjugated(matrix, |state| prepare(state, amplitudes, &self.nodes))
                }),
                Instruction::Measure { qubit, bit } => {
                    for (mut bits, matrix) in std::mem::take(&mut all) {
                        for (value, one) in self.readings(*qubit, true).into_iter().enumerate() {
                            let found = conjugated(&matrix, |state| {
                                apply(state, &unit(value, value, 1.0), &[*qubit])
                            });
                            for (read, share) in [(false, 1.0 - one), (true, one)] {
                                bits[*bit as usize] = read;
                                add(&mut all, [(bits.clone(), scaled(&found, share))]);
                            }
                        }
                    }
                }
                Instruction::Postselect { qubit, value } => {
                    let shares = self.readings(*qubit, true).map(|one| if *value { one } else { 1.0 - one });
                    channel(
                        &mut all,
                        &[0, 1].map(|truth| unit(truth, truth, shares[truth].max(0.0))),
                        &[*qubit],
                    );
                    all.retain(|_, matrix| trace(matrix) > NEGLIGIBLE);
                }
                Instruction::Snapshot { .. } => unreachable!("a snapshot stands at the top level"),
                Instruction::Reset { qubit } => {
                    channel(&mut all, &[unit(0, 0, 1.0), unit(0, 1, 1.0)], &[*qubit])
                }
                Instruction::Assign { bits: places, value } => {
                    for (mut bits, matrix) in std::mem::take(&mut all) {
                        let value = self.value(value, &bits);
                        (0..).zip(places).for_each(|(place, bit)| bits[*bit as usize] = value.bit(place));
                        add(&mut all, [(bits, matrix)]);
                    }
                }
                Instruction::If { condition, then, otherwise } => {
                    let (taken, others) = self.part(condition, all);
                    all = self.follow(then, taken);
                    add(&mut all, self.follow(otherwise, others));
                }
                Instruction::While { condition, body } => {
                    let mut looping;
                    (looping, all) = self.part(condition, all);
                    while !looping.is_empty() {
                        let after = self.follow(body, looping);
                        let (again, ended) = self.part(condition, after);
                        looping = again;
                        add(&mut all, ended);
                    }
                }
            }
        }
        all
    }

    fn value(&self, expression: &Classical, bits: &[bool]) -> num_bigint::BigInt {
        expression.evaluate(&|bit| bits[bit as usize], &|node| self.nodes[node as usize]).unwrap()
    }

    fn part(&self, condition: &Classical, all: Records) -> (Records, Records) {
        all.into_iter().partition(|(bits, _)| self.value(condition, bits) != 0.into())
    }

    fn gate(&mut self, gate: &Gate, all: &mut Records) {
        let strengths: Vec<f64> = gate.angles.iter().map(|angle| number(*angle, &self.nodes)).collect();
        match gate.channel() {
            None => all.values_mut().for_each(|matrix| {
                *matrix = conjugated(matrix, |state| reference::apply(state, gate, &self.nodes))
            }),
            Some(error) if error.is_readout_error() => self.readout_errors.push((
                gate.targets[0],
                [strengths[0], strengths[1]],
                error.spoils_outputs(),
            )),
            Some(Channel::Kraus(operators)) => channel(all, operators, &gate.targets),
            Some(standard) => channel(all, &kraus_operators(standard.name(), &strengths), &gate.targets),
        }
    }
}

pub(crate) fn kraus_operators(name: &str, s: &[f64]) -> Vec<Matrix> {
    let paulis = |[x, y, z]: [f64; 3]| {
        [1.0 - x - y - z, x, y, z]
            .iter()
            .enumerate()
            .map(|(at, p)| scaled(&pauli(at), p.max(0.0).sqrt()))
            .collect()
    };
    let damping = |g: f64, excited: f64| {
        let towards = |end: usize, share: f64| {
            let stay = sum(&unit(end, end, share), &unit(1 - end, 1 - end, share * (1.0 - g)), 1.0);
            [stay, unit(end, 1 - end, share * g)]
        };
        [towards(0, 1.0 - excited), towards(1, excited)].concat()
    };
    match name {
        "depolarize" => paulis([s[0] / 3.0; 3]),
        "pauli_channel" => paulis([s[0], s[1], s[2]]),
        "bit_flip" => paulis([s[0], 0.0, 0.0]),
        "phase_flip" => paulis([0.0, 0.0, s[0]]),
        "depolarize2" => Vec::from_iter((0..16).map(|at| {
            let (low, high, p) =
                (pauli(at % 4), pauli(at / 4), if at == 0 { 1.0 - s[0] } else { s[0] / 15.0 });
            Matrix::from_fn(4, |i, j| low[(i % 2, j % 2)] * high[(i / 2, j / 2)] * p.sqrt())
        })),
        "phase_flip2" => Vec::from_iter((0..4usize).map(|at| {
            let size = if at == 0 { 1.0 - s[0] } else { s[0] / 3.0 }.sqrt();
            Matrix::from_fn(4, |i, j| {
                (f64::from(i == j) * size * (-1f64).powi((i & at).count_ones() as i32)).into()
            })
        })),
        "phase_damp" => vec![sum(&unit(0, 0, 1.0), &unit(1, 1, 1.0 - s[0]), 1.0), unit(1, 1, s[0])],
        "amplitude_damp" => damping(s[0], 0.0),
        "generalized_amplitude_damp" => damping(s[0], s[1]),
        "reset_error" => {
            let resets = (0..4).map(|at| unit(at / 2, at % 2, s[at / 2]));
            resets.chain([scaled(&pauli(0), (1.0 - s[0] - s[1]).max(0.0).sqrt())]).collect()
        }
        "thermal_relax" => {
            let flip = (1.0 - (s[2] / (2.0 * s[0]) - s[2] / s[1]).exp()) / 2.0;
            let (damping, flips): (_, Vec<Matrix>) =
                (damping(1.0 - (-s[2] / s[0]).exp(), s[3]), paulis([0.0, 0.0, flip]));
            flips.iter().flat_map(|flip| damping.iter().map(|operator| flip.times(operator))).collect()
        }
        _ => panic!("the oracle lacks `{name}`"),
    }
}

/// I, X, Y or Z.
pub(crate) fn pauli(index: usize) -> Matrix {
    let (o, l, i) = (C64::ZERO, C64::ONE, C64::I);
    Matrix { size: 2, entries: [[l, o, o, l], [o, l, l, o], [o, -i, i, o], [l, o, o, -l]][index].into() }
}

/// One entry, which is the root of `square`.
fn unit(row: usize, column: usize, square: f64) -> Matrix {
    Matrix::from_fn(2, |i, j| (f64::from((i, j) == (row, column)) * square.sqrt()).into())
}

pub(crate) fn scaled(matrix: &Matrix, factor: f64) -> Matrix {
    Matrix::from_fn(matrix.size, |i, j| matrix[(i, j)] * factor)
}

fn sum(a: &Matrix, b: &Matrix, factor: f64) -> Matrix {
    Matrix::from_fn(a.size, |i, j| a[(i, j)] + b[(i, j)] * factor)
}

fn trace(matrix: &Matrix) -> f64 {
    (0..matrix.size).map(|at| matrix[(at, at)].re).sum()
}

fn apply(state: &mut [C64], matrix: &Matrix, qubits: &[Qubit]) {
    reference::apply(state, &Gate::new(Operator::Unitary(Arc::new(matrix.clone())), &[], qubits), &[]);
}

/// A M A† for a Hermitian M, given what A does to a vector. Matrices are held transposed, so that their columns
/// are runs of memory.
fn conjugated(matrix: &Matrix, act: impl Fn(&mut [C64])) -> Matrix {
    let left = |mut matrix: Matrix| {
        matrix.entries.chunks_mut(matrix.size).for_each(&act);
        matrix
    };
    left(left(matrix.clone()).adjoint())
}

fn channel(all: &mut Records, operators: &[Matrix], qubits: &[Qubit]) {
    for matrix in all.values_mut() {
        let each =
            operators.iter().map(|operator| conjugated(matrix, |state| apply(state, operator, qubits)));
        *matrix = each.reduce(|a, b| sum(&a, &b, 1.0)).unwrap();
    }
}

fn add(all: &mut Records, more: impl IntoIterator<Item = (Vec<bool>, Matrix)>) {
    for (bits, matrix) in more.into_iter().filter(|(_, matrix)| trace(matrix) > NEGLIGIBLE) {
        all.entry(bits).and_modify(|known| *known = sum(known, &matrix, 1.0)).or_insert(matrix);
    }
}
