use std::collections::BTreeMap;
use std::sync::Arc;

use super::super::waves::AT_ONCE;
use crate::backend::gpu;
use crate::ir::channels::{CHANNELS, Channel, ChannelKind};
use crate::ir::circuit::gate::{Gate, Operator};
use crate::ir::circuit::output::{Factor, Output, Term};
use crate::ir::circuit::{Instruction, Qubit};
use crate::support::linalg::Matrix;
use crate::testing::noise::{kraus, standard};
use crate::testing::noisy_oracle::{Ensemble, kraus_operators};
use crate::testing::{CLIFFORDS, Sketch, Trial};
use crate::{Circuit, Kernels, Method, Options, Precision, Program, Request, Results, Values};

/// Static for even seeds. The noise is rare and strong, or common and weak.
fn noisy(seed: u64, qubits: usize) -> Trial {
    let mut sketch = match seed % 2 {
        0 => {
            let mut sketch = Sketch::new(seed, qubits);
            let all = sketch.random.qubits(qubits, qubits);
            if seed.is_multiple_of(3) {
                sketch.add_prepare(&all[..2]);
            }
            for _ in 0..2 {
                sketch.add_gates(&all, 2 * qubits);
                sketch.add_named(CLIFFORDS, &all, qubits);
            }
            sketch.add_outputs(3, 3);
            sketch
        }
        _ => super::dynamic(seed / 2, qubits),
    };
    let factors = [Factor::P0, Factor::P1, Factor::P0, Factor::X, Factor::Y, Factor::Z];
    let factors = (0..qubits as Qubit).map(|qubit| (qubit, sketch.random.pick(&factors))).collect();
    sketch.circuit.outputs.push(Output::Expect(vec![Term { weight: 1.0, factors }]));
    let (share, most) = sketch.random.pick(&[(0.1, 1.0), (0.2, 0.5), (0.6, 0.1)]);
    sketch.add_noise(share, most);
    let last = standard(&mut sketch, &CHANNELS[0], &[0], 0.1);
    sketch.circuit.body.push(last);
    sketch.finish()
}

fn options(device: &str) -> Options {
    Options::new().device(device).method(Method::Trajectories)
}

/// Pearson's statistic, over bins that expect ten shots or more, may exceed its mean by about five deviations.
#[track_caller]
fn assert_distributed(counts: &BTreeMap<String, u64>, expected: &BTreeMap<String, f64>, seed: u64) {
    let shots = counts.values().sum::<u64>() as f64;
    for outcome in counts.keys() {
        assert!(expected.get(outcome).is_some_and(|it| *it > 1e-9), "seed {seed}: {outcome} cannot come");
    }
    let mut bins = vec![(0.0, 0.0)];
    for (outcome, probability) in expected {
        bins.extend((bins[bins.len() - 1].1 >= 10.0).then_some((0.0, 0.0)));
        let bin = bins.last_mut().unwrap();
        *bin = (bin.0 + counts.get(outcome).map_or(0.0, |it| *it as f64), bin.1 + probability * shots);
    }
    let statistic: f64 = bins.iter().map(|(count, mean)| (count - mean).powi(2) / mean.max(10.0)).sum();
    let limit = bins.len() as f64 + 5.0 * (2.0 * bins.len() as f64).sqrt() + 10.0;
    assert!(statistic < limit, "seed {seed}: chi-square is {statistic} for {bins:?}");
}

/// Checks outputs, probabilities and shots, and gives the squares of the outputs' errors in standard errors.
fn check(trial: &Trial, options: &Options, count: u64) -> Vec<f64> {
    let program = Program::new(trial.circuit.clone(), &options.clone().trajectories(count)).unwrap();
    let request = Request::new().outputs().probabilities(&[1, 0]).shots(count).seed(trial.seed);
    let results = program.run(&trial.values(), &request).unwrap();
    let (mut outputs, mut probabilities) = (Vec::new(), Vec::new());
    for (sample, found) in results.samples.iter().enumerate() {
        let ensemble = Ensemble::new(&trial.circuit, &trial.sample(sample));
        assert_eq!(found.shots(), count);
        assert_distributed(&found.counts(), &ensemble.shots(), trial.seed);
        outputs.extend(ensemble.outputs());
        probabilities.extend(ensemble.probabilities(&[1, 0], false));
    }
    let mut squares = Vec::new();
    for (found, errors, expected) in [
        (results.outputs.unwrap(), results.standard_errors.unwrap(), outputs),
        (results.probabilities.unwrap(), results.probability_errors.unwrap(), probabilities),
    ] {
        assert_eq!((found.shape(), found.data().len()), (errors.shape(), expected.len()));
        for ((found, error), expected) in found.data().iter().zip(errors.data()).zip(expected) {
            // A history that no trajectory drew leaves no trace in the standard error.
            let allowed = 5.0 * error + 6.0 / count as f64;
            assert!(
                (found - expected).abs() < allowed,
                "seed {}: {found} ± {error}, not {expected}",
                trial.seed
            );
            squares.extend((*error > 4.0 / count as f64).then(|| ((found - expected) / error).powi(2)));
        }
    }
    squares
}

#[test]
fn trajectories_postselect_and_take_snapshots() {
    let mut squares = Vec::new();
    for seed in 0..40 {
        let mut sketch = super::dynamic(seed, 3);
        sketch.add_snapshots(2, 2);
        sketch.add_postselections(seed as usize % 3);
        sketch.add_noise(0.2, 0.4);
        let last = standard(&mut sketch, &CHANNELS[0], &[0], 0.1);
        sketch.circuit.body.push(last);
        let trial = sketch.finish();
        if trial.postselected() > 0.02 {
            squares.extend(check(&trial, &options("cpu"), 2000));
        }
    }
    let mean = squares.iter().sum::<f64>() / squares.len() as f64;
    assert!(squares.len() > 300 && (0.7..1.35).contains(&mean), "{mean} over {}", squares.len());
}

#[test]
fn random_noisy_circuits_match_the_oracle_within_calibrated_errors() {
    let mut squares = Vec::new();
    for seed in 0..120 {
        let precision = if seed % 8 < 4 { Precision::F64 } else { Precision::F32 };
        let options = options("cpu").precision(precision).optimize(seed % 7 > 0);
        squares.extend(check(&noisy(seed, 2 + seed as usize / 2 % 4), &options, 4000));
    }
    let mean = squares.iter().sum::<f64>() / squares.len() as f64;
    assert!(squares.len() > 1000 && (0.8..1.25).contains(&mean), "{mean} over {}", squares.len());
}

/// With room for a few small states, histories take turns, and go on as plain copies or in place as large ones do.
#[test]
fn histories_that_take_turns_match_the_oracle() {
    for seed in 200..240 {
        AT_ONCE.set(Some(if seed % 4 < 2 { 16 } else { 128 }));
        check(&noisy(seed, 3 + seed as usize % 3), &options("cpu"), 1000);
    }
}

/// Nothing is rejected, so few enough shots are drawn by the calls that run the last gates.
#[test]
fn shots_under_pauli_noise_match_the_oracle() {
    for seed in 400..440 {
        AT_ONCE.set((seed % 4 == 0).then_some(16));
        let mut trial = noisy(seed, 5);
        let is_kept = |instruction: &Instruction| match instruction {
            Instruction::Gate(gate) => gate.channel().is_none_or(
                |channel| matches!(channel, Channel::Standard(it) if it.kind != ChannelKind::Relaxation),
            ),
            _ => true,
        };
        Arc::make_mut(&mut trial.circuit).body.retain(is_kept);
        check(&trial, &options("cpu"), 1000);
    }
}

#[test]
fn random_noisy_circuits_match_the_oracle_on_both_gpu_tiers() {
    if gpu::test_adapter().is_some() {
        for seed in 300..306 {
            check(&noisy(seed, 3 + seed as usize % 3), &options("gpu").kernels(Kernels::Table), 2000);
        }
        let paulis = written(&format!("qubits 5\n{}probs 2", bricks(5, 0, "depolarize2(0.05) q, q + 1")));
        check(&paulis, &options("gpu").kernels(Kernels::Table), 1000);
        let source = "qubits 3; bits c[2]; input x[3]; param w[3]
            ry(x[0]) 0..3; cx 0, 1; depolarize2(0.2) 0, 1; amplitude_damp(0.3) 1; crx(w[0]) 1, 2; measure 2 -> c[0]
            if c[0] == 1 { h 0 }; measure 0 -> c[1]; x 0; expect Z(0) * X(1)";
        check(&written(source), &options("gpu").kernels(Kernels::Generated), 4000);
    }
}

/// Its values, if it has any, are those of a sketch.
fn written(source: &str) -> Trial {
    let mut trial = Sketch::new(1, 1).with_batch(2);
    let declarations = if source.contains("input") { "" } else { "input x[3]; param w[3]\n" };
    trial.circuit = Arc::new(Circuit::parse(&format!("{declarations}{source}")).unwrap());
    trial
}

#[test]
fn every_channel_has_its_exact_probabilities_at_any_strength() {
    for definition in CHANNELS {
        for seed in 0..6 {
            let mut sketch = Sketch::new(seed, 2);
            sketch.add_named(&["u3", "u3", "cx", "ry"], &[0, 1], 8);
            let channel = standard(&mut sketch, definition, &[1, 0], 1.0);
            sketch.circuit.body.push(channel);
            let terms = [Factor::X, Factor::Y, Factor::Z].map(|factor| vec![(0, Factor::X), (1, factor)]);
            sketch
                .circuit
                .outputs
                .extend(terms.map(|factors| Output::Expect(vec![Term { weight: 1.0, factors }])));
            check(&sketch.finish(), &options("cpu").precision(Precision::F64), 100_000_000);
        }
    }
}

#[test]
fn any_kraus_set_has_its_exact_probabilities() {
    for seed in 0..40 {
        let mut sketch = Sketch::new(seed, 4);
        let all = sketch.random.qubits(4, 4);
        for count in [1 + seed as usize % 4, 1] {
            sketch.add_gates(&all, 10);
            let before = standard(&mut sketch, &CHANNELS[0], &all, 0.7);
            sketch.circuit.body.push(before);
            let channel = Operator::Channel(kraus(&mut sketch.random, count, 1.0));
            sketch.circuit.body.push(Instruction::Gate(Gate::new(channel, &[], &all[..count])));
        }
        sketch.add_outputs(3, 4);
        check(&sketch.with_batch(1), &options("cpu").precision(Precision::F64), 10_000_000);
    }
}

/// Aer composes a depolarizing error with the relaxation of both qubits in this way.
#[test]
fn products_of_relaxations_have_their_exact_probabilities() {
    let lows = kraus_operators("thermal_relax", &[1.0, 1.2, 0.3, 0.0]);
    let highs = kraus_operators("generalized_amplitude_damp", &[0.5, 0.2]);
    let mut operators = Vec::new();
    for (low, high) in lows.iter().flat_map(|low| highs.iter().map(move |high| (low, high))) {
        let both = Matrix::from_fn(4, |i, j| low[(i % 2, j % 2)] * high[(i / 2, j / 2)]);
        operators.extend(kraus_operators("depolarize2", &[0.2]).iter().map(|error| both.times(error)));
    }
    let channel = Operator::Channel(Channel::kraus(operators).unwrap());
    let mut sketch = Sketch::new(3, 3);
    for targets in [[2, 0], [1, 2]] {
        sketch.add_named(&["u3", "u3", "cx"], &[0, 1, 2], 8);
        sketch.circuit.body.push(Instruction::Gate(Gate::new(channel.clone(), &[], &targets)));
    }
    sketch.add_outputs(4, 3);
    check(&sketch.with_batch(1), &options("cpu").precision(Precision::F64), 1_000_000);
}

#[test]
fn long_terms_feel_frames_and_readout_errors() {
    let source = "qubits 7; bits c[1]; input x[3]; param w[3]
        ry(0.4) 0..6; h 1; s 1; h 2; x 6; for i in 2..5 { cx i, i + 1; depolarize(0.1) i }; bit_flip(0.2) 0
        amplitude_damp(0.2) 3; measure 5 -> c[0]; x 5; bit_flip(0.3) 5; h 2; h 2
        readout_error(abs(sin(x[0])), 0.1) 0; readout_error(0.05, 0.2) 0..7
        expect Z(0) * Y(1) * Z(2) * Z(3) * Z(4) * Z(5) * Z(6); expect X(2) * X(3) * X(4) * X(5) * Z(0); probs 5, 6, 0";
    check(&written(source), &options("cpu"), 1_000_000);
}

fn run(source: &str, request: Request<'_>) -> Results {
    let program = Program::new(Circuit::parse(source).unwrap(), &options("cpu")).unwrap();
    program.run(&Values::new(), &request.seed(1)).unwrap()
}

fn bricks(qubits: usize, first: usize, noise: &str) -> String {
    let end = first + qubits;
    format!(
        "for layer in 0..6 {{
            for q in {first}..{end} {{ ry(0.3 + q - layer) q; rz(q * layer) q }}
            for q in {first}..{end} - 1 {{ if (q + layer) % 2 == 0 {{ cx q, q + 1; {noise} }} }}
        }}\n"
    )
}

#[test]
fn large_states_are_copied_from_piece_to_piece() {
    check_three_blocks("depolarize2(0.02) q, q + 1; thermal_relax(1, 1.2, 0.03) q");
    check_three_blocks("depolarize2(0.03) q, q + 1");
}

fn check_three_blocks(noise: &str) {
    let blocks = [(0, 5), (5, 5), (10, 5)].map(|(first, qubits)| bricks(qubits, first, noise));
    let results = run(&format!("qubits 15\n{}", blocks.concat()), Request::new().shots(800));
    for (block, source) in blocks.iter().enumerate() {
        let mut circuit = Circuit::parse(&format!("qubits 15\n{source}")).unwrap();
        for instruction in &mut circuit.body {
            if let Instruction::Gate(gate) = instruction {
                gate.targets.iter_mut().for_each(|qubit| *qubit %= 5);
            }
        }
        circuit.qubits = 5;
        let mut counts = BTreeMap::new();
        for (outcome, count) in results.samples[0].counts() {
            *counts.entry(outcome[10 - 5 * block..][..5].to_owned()).or_default() += count;
        }
        assert_distributed(&counts, &Ensemble::new(&circuit, &[]).shots(), block as u64);
    }
}

#[test]
fn shots_that_share_a_history_share_its_work() {
    for noise in ["depolarize2(0.0001) q, q + 1", "amplitude_damp(0.0001) q"] {
        let stats = run(&format!("qubits 10\n{}", bricks(10, 0, noise)), Request::new().shots(10_000)).stats;
        assert!((10..200).contains(&stats.forward_runs), "{noise}: {stats:?}");
    }
    // Errors pass through Clifford gates, so all histories have one state.
    let ghz =
        "qubits 12; h 0; for q in 0..11 { cx q, q + 1; depolarize2(0.2) q, q + 1 }; expect Z(0) * Z(11)";
    let results = run(ghz, Request::new().shots(10_000).outputs());
    assert!(
        results.stats.forward_runs <= 12 && results.samples[0].counts().len() > 200,
        "{:?}",
        results.stats
    );
}

#[test]
fn strong_noise_takes_linear_work_and_keeps_its_norm() {
    let source = "qubits 2; for i in 0..300 { h 0; cx 0, 1; amplitude_damp(1) 0; amplitude_damp(0.9) 1 }; ry(1) 0; probs 0";
    for room in [None, Some(16)] {
        AT_ONCE.set(room);
        let program =
            Program::new(Circuit::parse(source).unwrap(), &options("cpu").trajectories(10)).unwrap();
        let results = program.run(&Values::new(), &Request::new().outputs().seed(1)).unwrap();
        assert!((results.outputs.unwrap().data()[1] - 0.5f64.sin().powi(2)).abs() < 1e-4);
        assert!(results.stats.forward_runs < 10 * 600 * 3, "{:?}", results.stats);
    }
}

#[test]
fn only_the_light_cone_is_simulated() {
    let source = "qubits 200; ry(1) 0..200; for i in 0..100 { cz 2 * i, 2 * i + 1 }; amplitude_damp(0.3) 0..200; expect Z(77)";
    let results = run(source, Request::new().outputs());
    let (found, error) = (results.outputs.unwrap().data()[0], results.standard_errors.unwrap().data()[0]);
    assert!((found - (0.7 * 1f64.cos() + 0.3)).abs() < 4.0 * error && error < 0.01, "{found} ± {error}");
    // Pauli errors on idle qubits need no state.
    let flipped = run("qubits 200; bit_flip(1) 0..200", Request::new().shots(5));
    assert_eq!(flipped.samples[0].counts(), [("1".repeat(200), 5)].into());
}

#[test]
fn a_seed_repeats_estimates_and_shots() {
    let trial = noisy(5, 4);
    let answer = |seed, threads| {
        let program = Program::new(trial.circuit.clone(), &options("cpu").threads(threads)).unwrap();
        let results = program.run(&trial.values(), &Request::new().outputs().shots(500).seed(seed)).unwrap();
        (results.outputs, results.standard_errors, results.samples)
    };
    let (first, other) = (answer(1, 1), answer(2, 1));
    assert_eq!(first, answer(1, 3));
    assert!(first.0 != other.0 && first.2 != other.2);
}

#[test]
fn each_run_of_noisy_gates_has_a_plan() {
    let source = "qubits 2; bits c[1]; h 0; amplitude_damp(0.1) 0; ry(1) 0; measure 0 -> c[0]; bit_flip(0.1) 0; measure 0 -> c[0]";
    let program = Program::new(Circuit::parse(source).unwrap(), &options("cpu")).unwrap();
    let plan = program.inspect(&Request::new().shots(10), &crate::InspectOptions::new()).unwrap().to_string();
    assert_eq!(plan.matches("pass 1").count(), 1, "{plan}");
}
