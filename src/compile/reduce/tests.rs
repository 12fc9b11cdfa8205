//! Each reduction must leave every answer as it was, and must really happen.

use super::{Needs, Reduction, StaticCircuit, reduce};
use crate::ir::circuit::{Circuit, Instruction, Qubit};
use crate::testing::{CLIFFORDS, Sketch, Trial};
use crate::{Array, Builder, Observable, Options, Precision, Program, Values};

const OUTPUTS: Needs = Needs { outputs: true, probabilities: None, shots: None, top: false, state: false };
const SHOTS: Needs =
    Needs { outputs: false, probabilities: None, shots: Some(512), top: false, state: false };

fn reduced(circuit: &Circuit, needs: &Needs) -> Reduction {
    reduce(&StaticCircuit::of(circuit).unwrap(), needs, &vec![false; circuit.exprs.nodes().len()], true)
        .unwrap()
}

fn widest(reduction: &Reduction) -> usize {
    reduction.parts.iter().map(|part| part.job.qubits).max().unwrap_or(0)
}

fn program(trial: &Trial) -> Program {
    Program::new(trial.circuit.clone(), &Options::new().device("cpu").precision(Precision::F64)).unwrap()
}

/// Checks the trials, and that the reduction under test took place in at least a third of them.
fn check(needs: &Needs, trial: impl Fn(u64) -> Trial, happened: impl Fn(&Reduction) -> bool) {
    const TRIALS: u64 = 60;
    let mut count = 0;
    for trial in (0..TRIALS).map(trial) {
        count += u64::from(happened(&reduced(&trial.circuit, needs)));
        match (needs.outputs, trial.seed % 12) {
            (true, 0) => trial.check_gradients(&program(&trial)),
            (true, _) => trial.check_outputs(&program(&trial)),
            (false, _) => trial.check_shots(&program(&trial), 512),
        }
    }
    assert!(3 * count >= TRIALS, "it happened in only {count} of {TRIALS} trials");
}

/// A brick wall of two-qubit blocks, read by local outputs.
fn shallow(seed: u64) -> Trial {
    let mut sketch = Sketch::new(seed, 11);
    let line: Vec<Qubit> = (0..11).collect();
    line.chunks(2).chain(line[1..].chunks(2)).for_each(|pair| sketch.add_gates(pair, 3));
    sketch.add_outputs(2 + seed as usize % 4, 1);
    sketch.with_batch(1)
}

#[test]
fn gates_outside_the_light_cones_are_dropped() {
    check(&OUTPUTS, shallow, |it| it.summary.gates_outside_light_cones > 0 && widest(it) <= 6);
}

#[test]
fn a_cone_followed_along_the_wires_is_the_cone_of_a_full_walk() {
    use super::cone::{Query, Reach, Wires};
    for seed in 0..100 {
        let trial = if seed < 50 { shallow(seed) } else { Trial::random(seed, 9) };
        let unrolled = StaticCircuit::of(&trial.circuit).unwrap();
        let gates: Vec<u32> = (0..unrolled.gates.len() as u32).collect();
        let queries: Vec<Query> = super::distinct_queries(&Vec::from_iter(&trial.circuit.outputs)).0;
        let (mut walked, mut followed) = (Reach::of(&queries), Reach::of(&queries));
        assert_eq!(
            Wires::new(&unrolled, &gates, 0).cone(&mut followed),
            Some(walked.cone(&unrolled, &gates))
        );
        assert_eq!(followed.qubits(), walked.qubits());
    }
}

#[test]
fn thousands_of_small_cones_run_and_thousands_of_large_ones_reuse_their_qubits() {
    let run = |entangler: &str| {
        let source = format!(
            "const n = 20000; qubits n; ry(1) 0..n; for i in 1..n {{ {entangler} i - 1, i }}; ry(0.1) 0..n
             for i in 0..n {{ expect Z(i) }}"
        );
        Program::new(Circuit::parse(&source)?, &Options::new().device("cpu"))?.expect(&Values::new())
    };
    let expected = 0.1f64.cos() * 1f64.cos() - 0.1f64.sin() * 1f64.sin() * 1f64.cos().powi(2);
    assert!((run("cz").unwrap().data()[777] - expected).abs() < 1e-4);
    // Z spreads over all earlier qubits, whose product is 0 to within rounding, and X onto the next one.
    assert!((run("cx").unwrap().data()[777] + 0.1f64.sin() * 1f64.sin().powi(2)).abs() < 1e-4);
}

#[test]
fn trailing_cliffords_move_into_the_observables() {
    let trial = |seed| {
        let mut sketch = Sketch::new(seed, 7);
        let all = sketch.random.qubits(7, 7);
        all.chunks(1 + seed as usize % 3).for_each(|group| sketch.add_gates(group, 4));
        sketch.add_named(CLIFFORDS, &all, 20);
        sketch.add_outputs(4, 3);
        sketch.finish()
    };
    check(&OUTPUTS, trial, |it| it.summary.gates_moved_into_observables >= 10);
}

#[test]
fn every_gate_that_is_taken_for_a_clifford_acts_as_one() {
    use crate::ir::circuit::expr::Angle;
    let trial = |seed| {
        let mut sketch = Sketch::new(seed, 6);
        let all = sketch.random.qubits(6, 6);
        all.chunks(1).for_each(|qubit| sketch.add_named(&["u3"], qubit, 1));
        for _ in 0..2 {
            let mut gate = sketch.random.gate(6, 0);
            let mut quarters = || {
                Angle::Constant(
                    sketch.random.pick(&[1.0, 2.0, 2.0, 4.0, -1.0, -2.0, 3.0]) * std::f64::consts::FRAC_PI_2,
                )
            };
            gate.angles.iter_mut().for_each(|angle| *angle = quarters());
            sketch.circuit.body.push(Instruction::Gate(gate));
        }
        sketch.add_named(&["cx"], &all, 8);
        sketch.add_outputs(6, 4);
        sketch.with_batch(1)
    };
    for round in 0..8 {
        check(
            &OUTPUTS,
            |seed| trial(12 * (60 * round + seed) + 1),
            |it| it.summary.gates_moved_into_observables > 0,
        );
    }
}

fn grouped(seed: u64, qubits: usize) -> Sketch {
    let mut sketch = Sketch::new(seed, qubits);
    let all = sketch.random.qubits(qubits, qubits);
    for group in all[1..].chunks(2 + seed as usize % 3) {
        if sketch.random.chance(0.3) {
            sketch.add_prepare(&group[..1]);
        }
        sketch.add_gates(group, 8);
    }
    sketch
}

#[test]
fn independent_groups_run_apart_and_idle_qubits_not_at_all() {
    let trial = |seed| {
        let mut sketch = grouped(seed, 11);
        sketch.add_outputs(4, 6);
        sketch.with_batch(1)
    };
    check(&OUTPUTS, trial, |it| it.summary.states > 1 && it.summary.idle_qubits > 0 && widest(it) <= 4);
}

#[test]
fn trailing_permutations_act_on_the_shots_of_separate_groups() {
    let trial = |seed| {
        let mut sketch = grouped(seed, 17);
        let all = sketch.random.qubits(17, 17);
        sketch.add_named(&["x", "y", "cx", "ccx", "swap", "cswap", "iswap", "rz", "cp", "rccx"], &all, 15);
        if seed % 4 > 0 {
            sketch.add_register(6);
            let measures = all
                .iter()
                .zip([0, 4, 2, 1, 4])
                .map(|(qubit, bit)| Instruction::Measure { qubit: *qubit, bit });
            sketch.circuit.body.extend(measures);
        }
        sketch.with_batch(1)
    };
    check(&SHOTS, trial, |it| it.summary.gates_applied_to_samples > 0 && it.summary.states > 1);
}

/// RX(x[i]) on each qubit, a Rot on the first, a chain of CX gates, and Z on each qubit.
fn chain(qubits: usize) -> Circuit {
    let mut builder = Builder::new(qubits).unwrap();
    let (x, w) = (builder.input("x", &[qubits]).unwrap(), builder.param("w", &[3]).unwrap());
    (0..qubits).for_each(|qubit| builder.gate("rx", &x[qubit..=qubit], &[qubit]).unwrap());
    builder.gate("rot", &w, &[0]).unwrap();
    (1..qubits).for_each(|qubit| builder.gate("cx", &[], &[qubit - 1, qubit]).unwrap());
    for qubit in 0..qubits {
        let mut observable = Observable::new();
        observable.add_term(1.0, "Z", &[qubit]).unwrap();
        builder.expect(&observable).unwrap();
    }
    builder.finish().unwrap()
}

#[test]
fn the_chain_model_trains_at_100_qubits() {
    let circuit = chain(100);
    let reduction = reduced(&circuit, &OUTPUTS);
    assert_eq!(
        (widest(&reduction), reduction.parts.len(), reduction.summary.gates_moved_into_observables),
        (1, 2, 99)
    );

    let x: Vec<f64> = (0..100).map(|qubit| 0.05 + 0.002 * f64::from(qubit)).collect();
    let (a, b) = (0.4f64, 0.9f64);
    let values = Values::new().with("x", x.clone()).with("w", [a, b, 0.2]);
    let first = x[0].cos() * b.cos() - x[0].sin() * a.sin() * b.sin();
    let expected: Vec<f64> =
        (0..100).map(|last| first * x[1..=last].iter().map(|x| x.cos()).product::<f64>()).collect();
    let program = Program::new(circuit, &Options::new().device("cpu")).unwrap();
    let outputs = program.expect(&values).unwrap();
    assert!(outputs.data().iter().zip(&expected).all(|(found, expected)| (found - expected).abs() < 1e-4));
    let gradients = program.vjp(&values, &Array::from(vec![0.01; 100])).unwrap();
    let slope = -0.01 * x[50].tan() * expected[50..].iter().sum::<f64>();
    assert!((gradients.get("x").unwrap().data()[50] - slope).abs() < 1e-5);
    assert_eq!(program.sample(&values, 10, Some(1)).unwrap()[0].bits(), 100);
}

#[test]
fn without_the_optimiser_only_idle_qubits_are_left_out() {
    let circuit = chain(9);
    let trainable = vec![false; circuit.exprs.nodes().len()];
    let reduction = reduce(&StaticCircuit::of(&circuit).unwrap(), &OUTPUTS, &trainable, false).unwrap();
    assert_eq!(
        (reduction.parts.len(), widest(&reduction), reduction.parts[0].job.gates.len()),
        (1, 9, circuit.gates())
    );
}
