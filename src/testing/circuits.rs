//! Seeded random circuits with values, and the comparison of a whole program with the oracle.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use super::noisy_oracle::Ensemble;
use super::{Random, oracle, reference};
use crate::ir::circuit::expr::{Angle, Binary, Node, Unary};
use crate::ir::circuit::gate::Gate;
use crate::ir::circuit::output::{Factor, Output, Term};
use crate::ir::circuit::{Circuit, Instruction, Prepare, Qubit, Register, ValueDecl};
use crate::support::linalg::C64;
use crate::{Amplitudes, Array, Precision, Program, Request, Samples, Values};

/// The elements of each of the two values: the input `x` and the param `w`.
const ELEMENTS: usize = 3;
pub(crate) const CLIFFORDS: &[&str] =
    &["h", "s", "sdg", "x", "y", "z", "sx", "cx", "cx", "cy", "cz", "swap", "iswap"];

/// A circuit with a batch of values.
#[derive(Debug, Clone)]
pub(crate) struct Trial {
    pub seed: u64,
    pub circuit: Arc<Circuit>,
    pub batch: usize,
    x: Vec<f64>,
    w: Vec<f64>,
    /// By `x` and by `w`. They are slow to find, and several programs may be checked.
    jacobians: [OnceLock<Vec<f64>>; 2],
}

/// A circuit being drawn. Its symbols are the elements of its values and smooth expressions of them.
pub(crate) struct Sketch {
    pub random: Random,
    pub circuit: Circuit,
    seed: u64,
}

impl Sketch {
    pub fn new(seed: u64, qubits: usize) -> Self {
        let declare = |name: &str, trainable| ValueDecl {
            name: name.to_owned(),
            trainable,
            shape: vec![ELEMENTS],
            element_names: Vec::new(),
            whole: None,
        };
        let mut circuit =
            Circuit { qubits, values: vec![declare("x", false), declare("w", true)], ..Circuit::default() };
        let mut random = Random::new(seed);
        for (value, index) in (0..2).flat_map(|value| (0..ELEMENTS as u32).map(move |index| (value, index))) {
            circuit.exprs.add(Node::Element { value, index });
        }
        for _ in 0..4 {
            let [a, b] = [(); 2].map(|()| Angle::Symbol(random.below(circuit.exprs.nodes().len()) as u32));
            let b = random.pick(&[b, b, Angle::Constant(0.6)]);
            circuit.exprs.add(match random.chance(0.4) {
                true => Node::Unary(random.pick(&[Unary::Negate, Unary::Sin, Unary::Tanh, Unary::Atan]), a),
                false => Node::Binary(random.pick(&[Binary::Add, Binary::Subtract, Binary::Multiply]), a, b),
            });
        }
        Self { random, circuit, seed }
    }

    pub fn symbols(&self) -> usize {
        self.circuit.exprs.nodes().len()
    }

    /// Any gates, on these qubits.
    pub fn gates(&mut self, qubits: &[Qubit], count: usize) -> Vec<Instruction> {
        let gates = self.random.gates(qubits.len(), count, self.symbols());
        gates.into_iter().map(|gate| placed(gate, qubits)).collect()
    }

    pub fn add_gates(&mut self, qubits: &[Qubit], count: usize) {
        let gates = self.gates(qubits, count);
        self.circuit.body.extend(gates);
    }

    /// Gates of these kinds, on these qubits.
    pub fn add_named(&mut self, names: &[&str], qubits: &[Qubit], count: usize) {
        for _ in 0..count {
            let gate = self.random.one_of(names, qubits.len(), self.symbols());
            self.circuit.body.push(placed(Gate { inverse: self.random.chance(0.3), ..gate }, qubits));
        }
    }

    pub fn add_prepare(&mut self, qubits: &[Qubit]) {
        let (count, symbols) = (1 + self.random.below(1 << qubits.len()), self.symbols());
        let mut symbols =
            || (0..count).map(|_| Angle::Symbol(self.random.below(symbols) as u32)).collect::<Vec<_>>();
        let (mut real, mut imaginary) = (symbols(), symbols());
        // Keeps the norm well away from 0.
        real[0] = Angle::Constant(-0.8);
        imaginary.truncate(self.random.pick(&[0, count]));
        self.circuit.body.push(Instruction::Prepare(Box::new(Prepare {
            qubits: qubits.to_vec(),
            real,
            imaginary,
        })));
    }

    /// Outputs whose products have at most `weight` factors.
    pub fn add_outputs(&mut self, count: usize, weight: usize) {
        use Factor::{P0, P1, X, Y, Z};
        let (random, qubits) = (&mut self.random, self.circuit.qubits);
        let factors = random.pick(&[&[Z][..], &[X, Y, Z], &[X, Y, Z], &[X, Y, Z, P0, P1]]);
        for _ in 0..count {
            let size = 1 + random.below(weight.min(3));
            if factors.len() != 3 && random.chance(0.2) {
                self.circuit.outputs.push(Output::Probs(random.qubits(qubits, size)));
                continue;
            }
            let term = |_| {
                let size = random.below(weight + 1).max(random.chance(0.9).into());
                let mut factors: Vec<_> = random
                    .qubits(qubits, size)
                    .into_iter()
                    .map(|qubit| (qubit, random.pick(factors)))
                    .collect();
                factors.sort_unstable();
                Term { weight: random.signed() / size.max(1) as f64, factors }
            };
            self.circuit.outputs.push(Output::Expect((0..size).map(term).collect()));
        }
    }

    pub fn add_register(&mut self, width: usize) {
        self.circuit.bits = width;
        self.circuit.registers = vec![Register { name: "c".to_owned(), first: 0, width: width as u32 }];
    }

    pub fn finish(mut self) -> Trial {
        let batch = self.random.pick(&[1, 2, 3]);
        self.with_batch(batch)
    }

    pub fn with_batch(mut self, batch: usize) -> Trial {
        let mut numbers = |count| (0..count).map(|_| 1.3 * self.random.signed()).collect();
        Trial {
            x: numbers(batch * ELEMENTS),
            w: numbers(ELEMENTS),
            jacobians: Default::default(),
            seed: self.seed,
            circuit: self.circuit.into(),
            batch,
        }
    }
}

fn placed(mut gate: Gate, qubits: &[Qubit]) -> Instruction {
    gate.targets.iter_mut().for_each(|target| *target = qubits[*target as usize]);
    gate.controls.iter_mut().for_each(|control| control.qubit = qubits[control.qubit as usize]);
    Instruction::Gate(gate)
}

impl Trial {
    /// A static circuit: groups of qubits, some idle or prepared, and sometimes Clifford gates that join them.
    pub fn random(seed: u64, qubits: usize) -> Self {
        let mut sketch = Sketch::new(seed, qubits);
        let all = sketch.random.qubits(qubits, qubits);
        for group in all.chunks(1 + sketch.random.below(qubits)) {
            if sketch.random.chance(0.15) {
                continue;
            }
            let prepared = sketch.random.pick(&[0, 0, 1, 2, 3]).min(group.len());
            group[..prepared].chunks(2).for_each(|qubits| sketch.add_prepare(qubits));
            sketch.add_gates(group, 3 * group.len());
        }
        let (names, count) = (
            sketch.random.pick(&[CLIFFORDS, &["cx", "x", "ccx", "swap", "cswap", "rz", "cp"]]),
            sketch.random.below(2 * qubits),
        );
        sketch.add_named(names, &all, count);
        sketch.add_outputs(3, qubits.min(4));
        sketch.finish()
    }

    /// One entangled state with every kind of output.
    pub fn entangled(seed: u64, qubits: usize, batch: usize) -> Self {
        let mut sketch = Sketch::new(seed, qubits);
        let all = sketch.random.qubits(qubits, qubits);
        sketch.add_prepare(&all[..2]);
        sketch.add_gates(&all, 6 * qubits);
        sketch.add_outputs(2, 3);
        sketch.circuit.outputs.push(Output::Probs(all[..2].to_vec()));
        sketch.with_batch(batch)
    }

    pub fn values(&self) -> Values<'static> {
        Values::new()
            .with("x", Array::new([self.batch, ELEMENTS], self.x.clone()).unwrap())
            .with("w", self.w.clone())
    }

    pub fn sample(&self, sample: usize) -> Vec<Vec<f64>> {
        vec![self.x[sample * ELEMENTS..][..ELEMENTS].to_vec(), self.w.clone()]
    }

    /// The least [`Ensemble::least_postselected`] of the batch. Skip a trial where it is small.
    pub fn least_postselected(&self) -> f64 {
        self.least(|ensemble| ensemble.least_postselected())
    }

    /// The least [`Ensemble::postselected`] of the batch.
    pub fn postselected(&self) -> f64 {
        self.least(|ensemble| ensemble.postselected())
    }

    fn least(&self, of: impl Fn(Ensemble<'_>) -> f64) -> f64 {
        (0..self.batch)
            .map(|sample| of(Ensemble::new(&self.circuit, &self.sample(sample))))
            .fold(1.0, f64::min)
    }

    pub fn outputs(&self) -> Vec<f64> {
        (0..self.batch).flat_map(|sample| self.outputs_at(&self.sample(sample))).collect()
    }

    fn outputs_at(&self, values: &[Vec<f64>]) -> Vec<f64> {
        match self.circuit.channels() {
            0 => oracle::outputs(&self.circuit, values),
            _ => Ensemble::new(&self.circuit, values).outputs(),
        }
    }

    #[track_caller]
    pub fn assert_close(&self, program: &Program, what: &str, found: &[f64], expected: &[f64]) {
        let tolerance = if program.precision() == Precision::F32 { 1e-4 } else { 1e-9 };
        let is_close = |(a, b): (&f64, &f64)| (a - b).abs() <= tolerance * b.abs().max(1.0);
        let agree = found.len() == expected.len() && found.iter().zip(expected).all(is_close);
        assert!(agree, "seed {}: {what} are\n{found:?}, not\n{expected:?}", self.seed);
    }

    pub fn check_outputs(&self, program: &Program) {
        let outputs = program.expect(&self.values()).unwrap();
        assert_eq!(outputs.shape(), [self.batch, self.circuit.outputs()]);
        self.assert_close(program, "the outputs", outputs.data(), &self.outputs());
    }

    /// The Jacobian, and a vector-Jacobian product both alone and with the outputs.
    pub fn check_gradients(&self, program: &Program) {
        let (values, width, mut random) = (self.values(), self.circuit.outputs(), Random::new(self.seed));
        let weights: Vec<f64> = (0..self.batch * width).map(|_| random.signed()).collect();
        let cotangent = Array::new([self.batch, width], weights.clone()).unwrap();
        let jacobian = program.jacobian(&values).unwrap();
        let together = program.run(&values, &Request::new().outputs().vjp(&cotangent)).unwrap();
        self.assert_close(program, "the outputs", together.outputs.unwrap().data(), &self.outputs());
        let products = [together.vjp.unwrap(), program.vjp(&values, &cotangent).unwrap()];
        for (value, name) in ["x", "w"].into_iter().enumerate() {
            let find = || (0..self.batch).flat_map(|sample| self.jacobian(sample, value)).collect();
            let expected = self.jacobians[value].get_or_init(find);
            self.assert_close(program, "the Jacobians", jacobian.get(name).unwrap().data(), expected);
            let mut summed = vec![0.0; [self.x.len(), self.w.len()][value]];
            for (at, slope) in expected.iter().enumerate() {
                let place = (at / (width * ELEMENTS) * ELEMENTS + at % ELEMENTS) % summed.len();
                summed[place] += weights[at / ELEMENTS] * slope;
            }
            products
                .iter()
                .for_each(|it| self.assert_close(program, "the VJPs", it.get(name).unwrap().data(), &summed));
        }
    }

    /// Output after output, the derivatives by the elements of one value.
    fn jacobian(&self, sample: usize, value: usize) -> Vec<f64> {
        let by_element = |element: usize| {
            let known = std::cell::RefCell::new(BTreeMap::new());
            let moved = |step: f64, output: usize| {
                let mut values = self.sample(sample);
                values[value][element] += step;
                known.borrow_mut().entry(step.to_bits()).or_insert_with(|| self.outputs_at(&values))[output]
            };
            (0..self.circuit.outputs())
                .map(|output| reference::derivative(|step| moved(step, output)))
                .collect()
        };
        let columns: Vec<Vec<f64>> = (0..ELEMENTS).map(by_element).collect();
        (0..self.circuit.outputs())
            .flat_map(|output| columns.iter().map(move |column| column[output]))
            .collect()
    }

    /// The state, the likeliest states and a marginal: each alone, then all with the outputs and shots.
    pub fn check_states(&self, program: &Program) {
        let (values, qubits) = (self.values(), self.circuit.qubits);
        let listed = Random::new(self.seed).qubits(qubits, 3);
        let numbers: Vec<usize> = listed.iter().map(|qubit| *qubit as usize).collect();
        let histories: Vec<_> =
            (0..self.batch).map(|sample| oracle::histories(&self.circuit, &self.sample(sample))).collect();
        let none = Request::new().seed(self.seed);
        let most = none.outputs().top(5).probabilities(&numbers).shots(300);
        for request in [none.state(), none.top(5), none.probabilities(&numbers), most, most.state()] {
            let results = program.run(&values, &request).unwrap();
            if let Some(state) = results.state {
                let found = match state.amplitudes {
                    Amplitudes::F32(all) => all.iter().flat_map(|a| [a.re.into(), a.im.into()]).collect(),
                    Amplitudes::F64(all) => bytemuck::cast_slice(&all).to_vec(),
                };
                let expected: Vec<C64> = histories.iter().flat_map(|it| it[0].state.clone()).collect();
                self.assert_close(program, "the amplitudes", &found, bytemuck::cast_slice(&expected));
            }
            if let Some(found) = results.probabilities {
                let expected: Vec<f64> =
                    histories.iter().flat_map(|it| oracle::marginal(it, &listed)).collect();
                self.assert_close(program, "the probabilities", found.data(), &expected);
            }
            results
                .outputs
                .inspect(|found| self.assert_close(program, "the outputs", found.data(), &self.outputs()));
            results
                .top
                .iter()
                .zip(&histories)
                .for_each(|(top, it)| self.check_top(program, top, &it[0].state));
            results
                .samples
                .iter()
                .enumerate()
                .for_each(|(sample, found)| self.check_counts(sample, found, 300));
        }
    }

    fn check_top(&self, program: &Program, top: &[(String, f64)], state: &[C64]) {
        let found: Vec<f64> = top.iter().map(|entry| entry.1).collect();
        let own: Vec<f64> =
            top.iter().map(|entry| state[usize::from_str_radix(&entry.0, 2).unwrap()].norm_sqr()).collect();
        let mut best: Vec<f64> = state.iter().map(C64::norm_sqr).collect();
        best.sort_by(|a, b| b.total_cmp(a));
        self.assert_close(program, "the listed probabilities", &found, &own);
        self.assert_close(program, "the largest probabilities", &found, &best[..state.len().min(5)]);
        assert_eq!(
            BTreeMap::from_iter(top.iter().cloned()).len(),
            top.len(),
            "seed {}: a state repeats",
            self.seed
        );
    }

    pub fn check_shots(&self, program: &Program, shots: u64) {
        let samples = program.sample(&self.values(), shots, Some(self.seed)).unwrap();
        assert_eq!(samples.len(), self.batch);
        samples.iter().enumerate().for_each(|(sample, found)| self.check_counts(sample, found, shots));
    }

    /// Each count lies within six standard deviations, and nothing impossible occurs.
    fn check_counts(&self, sample: usize, found: &Samples, shots: u64) {
        let (counts, values) = (found.counts(), self.sample(sample));
        let expected = match self.circuit.channels() {
            0 => oracle::shots(&self.circuit, &values),
            _ => Ensemble::new(&self.circuit, &values).shots(),
        };
        assert_eq!((found.shots(), counts.values().sum::<u64>()), (shots, shots));
        for outcome in counts.keys().chain(expected.keys()) {
            let (count, mean) =
                (*counts.get(outcome).unwrap_or(&0), expected.get(outcome).unwrap_or(&0.0) * shots as f64);
            let allowed = if mean < 1e-6 { 0.5 } else { 6.0 * mean.sqrt() + 4.0 };
            assert!(
                (count as f64 - mean).abs() <= allowed,
                "seed {}: {outcome} came {count} times, not {mean}",
                self.seed
            );
        }
    }
}
