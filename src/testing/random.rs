//! Seeded random jobs that favour the cases an optimiser gets wrong.

use std::f64::consts::{FRAC_PI_2, FRAC_PI_4, PI, TAU};
use std::sync::Arc;

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use crate::backend::{Answer, Call, Executable, Monitor, Reads, Rows, Start};
use crate::ir::circuit::Qubit;
use crate::ir::circuit::expr::Angle;
use crate::ir::circuit::gate::{Control, Gate, Operator, Pauli};
use crate::ir::gates::{self, GATES};
use crate::ir::job::{Job, ObservableTerm, Readout};
use crate::support::error::Result;
use crate::support::linalg::{C64, Matrix};

/// The size of a random job.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Shape {
    pub qubits: usize,
    /// At least this many; a ladder may add a few.
    pub gates: usize,
    pub batch: usize,
    /// With 0, every angle is constant.
    pub columns: usize,
    /// The qubits that start from initial amplitudes.
    pub initial: usize,
}

/// A job with the data of one call.
#[derive(Debug, Clone)]
pub(crate) struct Case {
    pub seed: u64,
    pub job: Arc<Job>,
    pub batch: usize,
    /// Each has one number, or one for each sample.
    pub columns: Vec<Vec<f64>>,
    /// Empty, one shared row, or a row for each sample.
    pub initial: Vec<C64>,
    /// One shared row, or a row for each sample.
    pub cotangent: Vec<f64>,
}

impl Case {
    /// The seed also picks the batch, the number of columns and whether amplitudes are given.
    pub fn random(seed: u64, qubits: usize, gates: usize) -> Self {
        let mut random = Random::new(!seed);
        let initial = if random.chance(0.3) { 1 + random.below(qubits) } else { 0 };
        let (batch, columns) = (random.pick(&[1, 1, 2, 3, 5]), random.pick(&[0, 2, 4, 7]));
        Self::shaped(seed, Shape { qubits, gates, batch, columns, initial })
    }

    pub fn shaped(seed: u64, shape: Shape) -> Self {
        let mut random = Random::new(seed);
        let job = Job {
            qubits: shape.qubits,
            initial: shape.initial,
            gates: random.gates(shape.qubits, shape.gates, shape.columns),
            columns: (0..shape.columns).map(|_| random.chance(0.75)).collect(),
            initial_gradient: shape.initial > 0 && random.chance(0.7),
            readout: random.readout(shape.qubits),
            ..Job::default()
        };
        Self::of_job(seed, job, shape.batch)
    }

    /// Random data for a job that the test wrote itself.
    pub fn of_job(seed: u64, job: Job, batch: usize) -> Self {
        let mut random = Random::new(seed ^ 0x5eed);
        let rows = |random: &mut Random| 0..random.pick(&[1, batch]);
        let column = |_| rows(&mut random).map(|_| random.number()).collect();
        let columns = (0..job.columns.len()).map(column).collect();
        let initial = match job.initial {
            0 => Vec::new(),
            qubits => rows(&mut random).flat_map(|_| random.amplitudes(qubits)).collect(),
        };
        let weights = rows(&mut random).len() * job.readout.width();
        let cotangent =
            (0..weights).map(|_| if random.chance(0.1) { 0.0 } else { random.signed() }).collect();
        Self { seed, job: Arc::new(job), batch, columns, initial, cotangent }
    }

    pub fn column_slices(&self) -> Vec<&[f64]> {
        self.columns.iter().map(Vec::as_slice).collect()
    }

    /// The value of every column for one sample.
    pub fn column_values(&self, sample: usize) -> Vec<f64> {
        self.columns.iter().map(|column| column[sample % column.len()]).collect()
    }

    pub fn initial_rows(&self) -> Rows<'_, C64> {
        if self.job.initial == 0 {
            Rows::NONE
        } else {
            Rows { data: &self.initial, width: 1 << self.job.initial }
        }
    }

    /// One call from its initial amplitudes.
    pub fn run(
        &self,
        executable: &dyn Executable,
        reads: Reads<'_>,
        monitor: &dyn Monitor,
    ) -> Result<Answer> {
        let call = Call { batch: self.batch, columns: &self.column_slices(), reads, keeps: false, monitor };
        executable.run(Start::Upload(self.initial_rows()), &call)
    }

    pub fn cotangent_rows(&self) -> Rows<'_, f64> {
        Rows { data: &self.cotangent, width: self.job.readout.width() }
    }
}

/// A seeded source of the parts of a job.
pub(crate) struct Random(Xoshiro256PlusPlus);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(seed))
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.0.random_range(0..limit)
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        self.0.random_bool(probability)
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// Uniform in [0, 1).
    pub fn unit(&mut self) -> f64 {
        self.0.random()
    }

    /// Uniform in [-1, 1).
    pub fn signed(&mut self) -> f64 {
        2.0 * self.unit() - 1.0
    }

    /// An angle's value: often one where a sine or cosine vanishes, or one beyond a full turn.
    pub fn number(&mut self) -> f64 {
        match self.below(10) {
            0..=2 => self.pick(&[0.0, PI, -PI, FRAC_PI_2, -FRAC_PI_2, FRAC_PI_4, TAU, -TAU, 3.0 * PI]),
            3 => 20.0 * self.signed(),
            _ => PI * self.signed(),
        }
    }

    /// `count` distinct qubits below `qubits`, in any order.
    pub fn qubits(&mut self, qubits: usize, count: usize) -> Vec<Qubit> {
        let mut all: Vec<Qubit> = (0..qubits as Qubit).collect();
        all.shuffle(&mut self.0);
        all.truncate(count);
        all
    }

    /// A normalised state.
    pub fn amplitudes(&mut self, qubits: usize) -> Vec<C64> {
        normalised((0..1 << qubits).map(|_| C64::new(self.signed(), self.signed())).collect())
    }

    pub fn unitary(&mut self, qubits: usize) -> Matrix {
        let size = 1 << qubits;
        if self.chance(0.25) {
            // A diagonal, or a permutation with phases: the degenerate inputs of a decomposition.
            let image = if self.chance(0.5) { self.qubits(size, size) } else { (0..size as Qubit).collect() };
            let phases: Vec<C64> = (0..size).map(|_| C64::cis(self.number())).collect();
            return Matrix::from_fn(size, |row, column| {
                phases[row] * f64::from(image[column] as usize == row)
            });
        }
        let mut entries: Vec<C64> = Vec::new();
        for _ in 0..size {
            let mut row = self.amplitudes(qubits);
            // Twice, so that the rows are orthogonal to the last digit.
            for earlier in entries.chunks(size).chain(entries.chunks(size)) {
                let overlap: C64 = earlier.iter().zip(&row).map(|(a, b)| a.conj() * b).sum();
                row.iter_mut().zip(earlier).for_each(|(entry, a)| *entry -= overlap * a);
            }
            entries.extend(normalised(row));
        }
        Matrix { size, entries }
    }

    /// Gates whose symbolic angles count up to `symbols`.
    pub fn gates(&mut self, qubits: usize, count: usize, symbols: usize) -> Vec<Gate> {
        let mut gates = Vec::new();
        if self.chance(0.6) {
            // Without superposition, most controlled gates would do nothing.
            for qubit in self.qubits(qubits, qubits.min(count / 2)) {
                let name = self.pick(&["h", "ry", "u3"]);
                gates.push(self.named(name, &[qubit], symbols));
            }
        }
        while gates.len() < count {
            match self.below(12) {
                0 => gates.extend(self.ladder(qubits, symbols)),
                1 => {
                    let gate = self.gate(qubits, symbols);
                    gates.push(Gate { inverse: !gate.inverse, ..gate.clone() });
                    if self.chance(0.5) {
                        gates.push(self.gate(qubits, symbols));
                    }
                    gates.push(gate);
                }
                2..=6 => {
                    let common =
                        ["h", "x", "s", "rx", "ry", "rz", "rot", "cx", "cx", "cz", "cp", "rzz", "swap"];
                    gates.push(self.one_of(&common, qubits, symbols));
                }
                _ => gates.push(self.gate(qubits, symbols)),
            }
        }
        gates
    }

    /// One of these built-in gates that fits, with no modifier.
    pub fn one_of(&mut self, names: &[&str], qubits: usize, symbols: usize) -> Gate {
        loop {
            let name = self.pick(names);
            let arity = gates::find(name).expect("a built-in gate").qubits;
            if arity <= qubits {
                let targets = self.qubits(qubits, arity);
                return self.named(name, &targets, symbols);
            }
        }
    }

    /// Any gate, with any modifiers.
    pub fn gate(&mut self, qubits: usize, symbols: usize) -> Gate {
        let mut gate = match self.below(8) {
            0 => {
                let count = 1 + self.below(qubits.min(5));
                let paulis = (0..count).map(|_| self.pick(&[Pauli::X, Pauli::Y, Pauli::Z])).collect();
                Gate::new(Operator::Evolve(paulis), &[self.angle(symbols)], &self.qubits(qubits, count))
            }
            1 => {
                let count = 1 + self.below(qubits.min(3));
                Gate::new(Operator::Unitary(Arc::new(self.unitary(count))), &[], &self.qubits(qubits, count))
            }
            _ => self.one_of(&GATES.iter().map(|gate| gate.name).collect::<Vec<_>>(), qubits, symbols),
        };
        let free = self.qubits(qubits, qubits).into_iter().filter(|qubit| !gate.targets.contains(qubit));
        let controls = self.pick(&[0, 0, 0, 0, 1, 1, 2, 3]);
        gate.controls = free.take(controls).map(|qubit| Control { qubit, value: self.chance(0.6) }).collect();
        gate.inverse = self.chance(0.25);
        gate
    }

    pub fn named(&mut self, name: &str, targets: &[Qubit], symbols: usize) -> Gate {
        let definition = gates::find(name).expect("a built-in gate");
        let angles: Vec<Angle> = (0..definition.angles).map(|_| self.angle(symbols)).collect();
        Gate::new(Operator::Standard(definition), &angles, targets)
    }

    fn angle(&mut self, symbols: usize) -> Angle {
        if symbols > 0 && self.chance(0.6) {
            Angle::Symbol(self.below(symbols) as u32)
        } else {
            Angle::Constant(self.number())
        }
    }

    /// A rotation between a ladder of CX gates and its mirror image.
    fn ladder(&mut self, qubits: usize, symbols: usize) -> Vec<Gate> {
        let length = 2 + self.below(3);
        let rungs = self.qubits(qubits, length);
        let up: Vec<Gate> = rungs.windows(2).map(|pair| self.named("cx", pair, 0)).collect();
        let name = self.pick(&["rz", "rz", "p", "rx"]);
        let middle = self.named(name, &rungs[rungs.len() - 1..], symbols);
        up.iter().chain([&middle]).chain(up.iter().rev()).cloned().collect()
    }

    /// Two-qubit matrices on random pairs: most are generic, and the others entangle fully or not at all.
    pub fn blocks(&mut self, qubits: usize, count: usize) -> Vec<Gate> {
        let block = |_| {
            let (name, angle) =
                (self.pick(&["cx", "swap", "rxx", "crx"]), self.pick(&[0.0, 1e-9, PI / 2.0, PI]));
            let matrix = match self.chance(0.6) {
                true => self.unitary(2),
                false => gates::find(name).unwrap().matrix(&[angle]),
            };
            Gate::new(Operator::Unitary(Arc::new(matrix)), &[], &self.qubits(qubits, 2))
        };
        (0..count).map(block).collect()
    }

    pub fn readout(&mut self, qubits: usize) -> Readout {
        let mut terms: Vec<ObservableTerm> = (0..1 + self.below(6)).map(|_| self.term(qubits)).collect();
        if self.chance(0.3) {
            terms.extend(
                (0..qubits).map(|qubit| ObservableTerm { z: 1 << qubit, ..ObservableTerm::default() }),
            );
        }
        let marginals = (0..self.pick(&[0, 0, 1, 2]))
            .map(|_| {
                let count = 1 + self.below(qubits.min(6));
                self.qubits(qubits, count)
            })
            .collect();
        Readout { terms, marginals, entries: Vec::new() }
    }

    fn term(&mut self, qubits: usize) -> ObservableTerm {
        let (weight, letters) =
            (self.pick(&[1, 1, 2, 2, 3, qubits]), self.pick(&["Z", "Z01", "XYZ", "XYZ01"]));
        let mut term = ObservableTerm::default();
        for qubit in self.qubits(qubits, weight) {
            let letter = self.pick(letters.as_bytes());
            let bit = |letters: &[u8]| u64::from(letters.contains(&letter)) << qubit;
            term.x |= bit(b"XY");
            term.z |= bit(b"YZ");
            term.projector.mask |= bit(b"01");
            term.projector.value |= bit(b"1");
        }
        term
    }
}

fn normalised(amplitudes: Vec<C64>) -> Vec<C64> {
    let norm = amplitudes.iter().map(C64::norm_sqr).sum::<f64>().sqrt();
    amplitudes.into_iter().map(|amplitude| amplitude / norm).collect()
}
