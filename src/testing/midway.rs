//! Seeded postselections and snapshots, put into a circuit that has been drawn already.

use super::Sketch;
use crate::ir::circuit::expr::Angle;
use crate::ir::circuit::gate::Gate;
use crate::ir::circuit::{Instruction, Qubit};

impl Sketch {
    /// Puts `count` postselections of random qubits at random places after the last `prepare`, some of them inside
    /// the branches and loops there. Most follow a rotation, by a constant or a symbol, which makes both values
    /// possible. So some circuits postselect what is unlikely or impossible, which `Trial::least_postselected` tells.
    ///
    /// Call it after the gates are drawn. `add_noise` may come before or after it.
    pub fn add_postselections(&mut self, count: usize) {
        let first = self.after_prepares();
        let mut body = self.circuit.body.split_off(first);
        (0..count).for_each(|_| self.insert_postselection(&mut body));
        self.circuit.body.extend(body);
    }

    /// Puts `count` snapshots at random places of the top level after the last `prepare`, the very end included. They
    /// read what `add_outputs(count, weight)` would, and stand at random places among the circuit's other outputs.
    ///
    /// Call it once, after the gates and the other outputs are drawn. `add_noise` and `add_postselections` may come
    /// before or after it.
    pub fn add_snapshots(&mut self, count: usize, weight: usize) {
        let is_snapshot = |it: &Instruction| matches!(it, Instruction::Snapshot { .. });
        assert!(!self.circuit.body.iter().any(is_snapshot), "the circuit has snapshots already");
        let (finals, first) = (self.circuit.outputs.len(), self.after_prepares());
        self.add_outputs(count, weight);
        let taken = self.circuit.outputs.split_off(finals);
        let places = self.sorted_below(count, self.circuit.body.len() - first + 1);
        let numbers = self.sorted_below(count, finals + 1);
        for (earlier, output) in taken.into_iter().enumerate() {
            let number = numbers[earlier] + earlier;
            self.circuit.outputs.insert(number, output);
            let snapshot = Instruction::Snapshot { output: number as u32 };
            self.circuit.body.insert(first + places[earlier] + earlier, snapshot);
        }
    }

    fn insert_postselection(&mut self, body: &mut Vec<Instruction>) {
        let mut blocks: Vec<&mut Vec<Instruction>> = Vec::new();
        for instruction in body.iter_mut() {
            match instruction {
                Instruction::If { then, otherwise, .. } => blocks.extend([then, otherwise]),
                Instruction::While { body, .. } => blocks.push(body),
                _ => {}
            }
        }
        if !blocks.is_empty() && self.random.chance(0.4) {
            let block = blocks.swap_remove(self.random.below(blocks.len()));
            return self.insert_postselection(block);
        }
        let qubit = self.random.below(self.circuit.qubits) as Qubit;
        let symbol = Angle::Symbol(self.random.below(self.symbols()) as u32);
        let turns = [
            Gate::standard("ry", &[Angle::Constant(1.2)], &[qubit]),
            Gate::standard("rx", &[symbol], &[qubit]),
        ];
        let turns = turns.into_iter().take(self.random.pick(&[0, 1, 2, 2])).map(Instruction::Gate);
        let postselection = Instruction::Postselect { qubit, value: self.random.chance(0.5) };
        let place = self.random.below(body.len() + 1);
        body.splice(place..place, turns.chain([postselection]));
    }

    /// A `prepare` needs qubits that nothing has touched.
    fn after_prepares(&self) -> usize {
        self.circuit
            .body
            .iter()
            .rposition(|it| matches!(it, Instruction::Prepare(_)))
            .map_or(0, |last| last + 1)
    }

    fn sorted_below(&mut self, count: usize, limit: usize) -> Vec<usize> {
        let mut numbers: Vec<usize> = (0..count).map(|_| self.random.below(limit)).collect();
        numbers.sort_unstable();
        numbers
    }
}

#[cfg(test)]
mod tests {
    use std::f64::consts::FRAC_1_SQRT_2;

    use crate::Circuit;
    use crate::ir::circuit::Instruction;
    use crate::ir::circuit::classical::Classical;
    use crate::testing::noisy_oracle::Ensemble;
    use crate::testing::{Sketch, oracle};

    #[track_caller]
    fn assert_close(found: &[f64], expected: &[f64]) {
        let agree =
            found.len() == expected.len() && found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-9);
        assert!(agree, "{found:?}, not {expected:?}");
    }

    #[test]
    fn the_oracles_condition_each_output_on_the_postselections_before_it() {
        let text = "qubits 2; bits c[1]; expect Z(1); h 0; cx 0, 1; snapshot probs 1; measure 0 -> c
            if c == 1 { h 0; postselect(1) 0 }; snapshot expect Z(1); ry(pi / 4) 1; expect X(1)";
        let circuit = Circuit::parse(text).unwrap();
        let (ensemble, turned) = (Ensemble::new(&circuit, &[]), FRAC_1_SQRT_2 / 3.0);
        for outputs in [ensemble.outputs(), oracle::outputs(&circuit, &[])] {
            assert_close(&outputs, &[turned, 0.5, 0.5, 1.0 / 3.0, turned]);
        }
        for shots in [ensemble.shots(), oracle::shots(&circuit, &[])] {
            assert_close(&Vec::from_iter(shots.into_values()), &[2.0 / 3.0, 1.0 / 3.0]);
        }
        assert_close(&[ensemble.least_postselected(), ensemble.postselected()], &[0.75; 2]);
    }

    #[test]
    fn a_postselection_reads_through_readout_errors() {
        let text = "qubits 1; h 0; measured_bit_error(0.1, 0.3) 0; postselect(1) 0; snapshot probs 0
            readout_error(0, 1) 0; probs 0";
        let circuit = Circuit::parse(text).unwrap();
        let ensemble = Ensemble::new(&circuit, &[]);
        assert_close(&ensemble.outputs(), &[0.125, 0.875, 1.0, 0.0]);
        assert_close(&[ensemble.least_postselected()], &[0.4]);
        let never = Circuit::parse("qubits 1; postselect(1) 0; h 0; postselect(0) 0; probs 0").unwrap();
        assert_close(&[Ensemble::new(&never, &[]).least_postselected()], &[0.0]);
    }

    #[test]
    fn the_oracles_agree_on_random_circuits_which_print_as_they_are() {
        let mut possible = 0;
        for seed in 0..30 {
            let (mut sketch, all) = (Sketch::new(seed, 3), [0, 1, 2]);
            sketch.add_register(1);
            sketch.add_prepare(&all[..2]);
            sketch.add_gates(&all, 6);
            let condition = Box::new(Classical::Bits { bits: vec![0], signed: false });
            let branch = Instruction::If { condition, then: sketch.gates(&all, 2), otherwise: Vec::new() };
            sketch.circuit.body.extend([Instruction::Measure { qubit: 0, bit: 0 }, branch]);
            sketch.add_outputs(2, 3);
            sketch.add_snapshots(3, 3);
            sketch.add_postselections(2);
            let trial = sketch.with_batch(1);
            assert!(trial.postselected() <= trial.least_postselected() + 1e-9);
            if trial.least_postselected() > 0.01 {
                let (printed, values) =
                    (Circuit::parse(&trial.circuit.to_string()).unwrap(), trial.sample(0));
                assert_close(&Ensemble::new(&printed, &values).outputs(), &trial.outputs());
                possible += 1;
            }
        }
        assert!(possible > 20, "{possible}");
    }
}
