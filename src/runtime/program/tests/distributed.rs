//! States that lie on several devices, and work that is dealt among ranks.

use std::cell::RefCell;

use super::dynamic::{self, ALL_WAYS};
use super::{check, cpu, numbers, on_ranks};
use crate::backend::gpu;
use crate::ir::circuit::Qubit;
use crate::testing::dynamic::dynamic;
use crate::testing::{Sketch, Trial};
use crate::{
    Amplitudes, Array, Circuit, InspectOptions, Kernels, Method, Options, Precision, Program, Request,
    Results, Source, Split, Values,
};

fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("QCC_SWEEP").map_or(usual, |_| 40 * usual)
}

/// Mostly with every state distributed, and on any number of ranks.
fn on_some_ranks(seed: u64, work: impl Fn(&Options) + Sync) {
    let precision = if seed % 3 == 1 { Precision::F32 } else { Precision::F64 };
    let split =
        [Split::State, Split::State, Split::Auto, Split::State, Split::Batch, Split::State, Split::State];
    let options =
        cpu().threads(1).precision(precision).optimize(seed % 11 != 10).split(split[seed as usize % 7]);
    on_ranks([2, 4, 8, 3, 4][seed as usize % 5], |ranks| work(&options.clone().ranks(ranks)));
}

fn noisy(seed: u64, qubits: usize) -> Trial {
    let mut sketch = Sketch::new(seed, qubits);
    let all: Vec<Qubit> = (0..qubits as Qubit).collect();
    sketch.add_prepare(&all[..seed as usize % 2 + 1]);
    sketch.add_gates(&all, 3 * qubits);
    sketch.add_outputs(2, 2);
    sketch.add_noise(0.3, 0.4);
    sketch.with_batch(2)
}

fn check_noisy(trial: &Trial, options: &Options) {
    let program = Program::new(trial.circuit.clone(), &options.clone().method(Method::Density)).unwrap();
    trial.check_outputs(&program);
    trial.check_gradients(&program);
    trial.check_shots(&program, 2000);
}

#[test]
fn static_circuits_match_the_oracle() {
    for seed in seeds(10) {
        let qubits = 4 + seed as usize % 4;
        let trial = || {
            if seed % 3 == 2 {
                Trial::random(seed, qubits)
            } else {
                Trial::entangled(seed, qubits, 1 + seed as usize % 2)
            }
        };
        on_some_ranks(seed, |options| check(&trial(), options));
    }
}

#[test]
fn dynamic_circuits_match_the_oracle() {
    seeds(5).for_each(|seed| {
        on_some_ranks(seed, |options| _ = dynamic::check(seed, 3 + seed as usize % 2, options, ALL_WAYS))
    });
}

#[test]
fn noisy_circuits_match_the_oracle() {
    for seed in seeds(5) {
        on_some_ranks(seed, |options| {
            let trial = noisy(seed, 3);
            check_noisy(&trial, options);
            trial.check_shots(
                &Program::new(trial.circuit.clone(), &options.clone().method(Method::Trajectories)).unwrap(),
                300,
            );
        });
    }
}

/// The CPU beside each adapter. Small buffers cut a GPU's sub-state again.
fn unlike_devices(kernels: Kernels) -> Option<Options> {
    gpu::test_adapter()?;
    Some(Options::new().device("gpu,cpu").split(Split::State).kernels(kernels).threads(1))
}

#[test]
fn the_devices_of_one_process_share_a_state() {
    let Some(options) = unlike_devices(Kernels::Table) else { return };
    assert_like_the_cpu(&Trial::entangled(2, 7, 1), &options.clone().max_buffer(128));
    assert_like_the_cpu(&noisy(2, 3), &options.clone().method(Method::Density));
    let trial = dynamic(5, 4).with_batch(1);
    trial.check_outputs(&Program::new(trial.circuit.clone(), &options).unwrap());
}

#[test]
fn the_signs_that_generated_kernels_leave_stay_on_their_own_device() {
    let Some(options) = unlike_devices(Kernels::Generated) else { return };
    assert_like_the_cpu(&Trial::entangled(3, 4, 1), &options);
}

fn assert_like_the_cpu(trial: &Trial, options: &Options) {
    let (values, weights) = (trial.values(), Array::from(vec![1.0; trial.circuit.outputs()]));
    let request = Request::new().outputs().vjp(&weights);
    let request = if trial.circuit.channels() == 0 { request.state() } else { request };
    let [shared, alone] =
        [options, &cpu()].map(|options| Program::new(trial.circuit.clone(), options).unwrap());
    let [found, expected] = [&shared, &alone].map(|program| program.run(&values, &request).unwrap());
    assert!(found.devices.len() == 2 && found.stats.exchanges > 0, "seed {}: {:?}", trial.seed, found.stats);
    trial.assert_close(&shared, "the results", &numbers(found), &numbers(expected));
}

const LAYERS: &str = "const n = 6; const depth = 3; qubits n; param w[n]
    for k in 0..depth { for i in 0..n { ry(w[i] + k) i; rz(0.3 * w[i]) i; cx i, (i + 1) % n } }\n";

#[test]
fn strings_evolutions_and_higher_derivatives_match_one_device() {
    let strings = "t 1; rx(0.4) 0..n; expect X(0) * Y(1) * X(2) * X(3) * Y(4) * X(5); expect Y(0) * Y(1) * X(2) * X(3) * Y(4) * Y(5)
        expect X(0) * X(1) * X(2) * X(3) + Y(2) * X(3) * Y(4) * X(5) + Z(0) * Z(5) + Y(0) * Z(1) * X(5); probs 5, 0, 3, 4, 1; probs 5";
    let evolution = "evolve(w[0]) X(0) * X(5) + w[1] * Z(0) + Y(2) * Z(3) * Y(4) + Z(5) * Z(4) + X(3) * X(1); expect Z(5) * X(0)";
    let values =
        Values::new().with("w", [0.3, 1.1, -0.7, 0.2, 2.0, 0.9]).with("v", [1.0, -0.5, 0.2, 0.0, 0.3, 0.7]);
    let plain = Values::new().with("w", [0.3, 1.1, -0.7, 0.2, 2.0, 0.9]);
    let seeds = Array::from(Vec::from_iter((0..128).map(|at| f64::from(at).sin())));
    for (ending, size) in [(strings, 8), (evolution, 2)] {
        let answers = |options: &Options| {
            let program = Program::new(
                Circuit::parse(&[LAYERS, ending].concat()).unwrap(),
                &options.clone().precision(Precision::F64),
            )
            .unwrap();
            let none = Request::new();
            let requests =
                [none.outputs().jacobian().state(), none.state_vjp(&seeds), none.density_matrix(&[5, 1])];
            let mut all = Vec::from_iter(
                requests.iter().flat_map(|request| numbers(program.run(&plain, request).unwrap())),
            );
            all.extend(numbers(
                program.run(&values, &none.along(&[&[("w", "v")]]).outputs().jacobian()).unwrap(),
            ));
            all
        };
        let expected = answers(&cpu());
        for found in on_ranks(size, |ranks| answers(&cpu().threads(1).split(Split::State).ranks(ranks))) {
            let error = found.iter().zip(&expected).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max);
            assert!(found.len() == expected.len() && error < 1e-9, "{error} on {size} ranks");
        }
    }
}

#[test]
fn second_derivatives_of_a_density_matrix_keep_their_digits() {
    let source =
        "qubits 2; param w[2]; ry(w[0]) 0; rx(w[1]) 1; cx 0, 1; amplitude_damp(0.3) 1; expect Y(1) * Z(0)";
    let values = Values::new().with("w", [0.4, 0.9]).with("v", [1.0, 0.5]);
    let answer = |options: Options| {
        let program =
            Program::new(Circuit::parse(source).unwrap(), &options.precision(Precision::F64)).unwrap();
        numbers(program.run(&values, &Request::new().along(&[&[("w", "v")]]).jacobian()).unwrap())
    };
    let (expected, found) =
        (answer(cpu()), on_ranks(2, |ranks| answer(cpu().split(Split::State).ranks(ranks))));
    assert!(
        found[1].iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-12),
        "{found:?}, not {expected:?}"
    );
}

#[test]
fn a_run_makes_the_exchanges_of_its_plan() {
    let circuit = || {
        Source::text(format!("{LAYERS} expect X(n - 1) * Y(0) + Z(2)"))
            .define("n", 9.0)
            .define("depth", 9.0)
            .parse()
            .unwrap()
    };
    let (values, weights) = (Values::new().with("w", [0.4; 9]), Array::from([1.0]));
    for with_gradients in [false, true] {
        let request =
            || if with_gradients { Request::new().outputs().vjp(&weights) } else { Request::new().outputs() };
        let plan = Program::new(circuit(), &cpu())
            .unwrap()
            .inspect(&request(), &InspectOptions::new().ranks(4))
            .unwrap();
        let run =
            |ranks| Program::new(circuit(), &cpu().ranks(ranks)).unwrap().run(&values, &request()).unwrap();
        for Results { stats, devices, .. } in on_ranks(4, run) {
            assert_eq!((stats.exchanges, stats.exchanged_bytes), (plan.exchanges(), plan.exchanged_bytes()));
            assert!(
                stats.exchanges > 1
                    && (stats.forward_runs, stats.backward_runs) == (1, with_gradients.into())
            );
            assert!(devices[0].reason.ends_with("it holds 1/4 of the state; on 4 of 4 ranks"), "{devices:?}");
        }
    }
}

#[test]
fn diagonal_gates_and_controls_on_global_qubits_move_nothing() {
    let exchanges = |body: &str| {
        let source = format!(
            "qubits 40; param t; h 0..40; for k in 0..5 {{ for i in 2..40 {{ {body}; ry(t) i; cz i, i - 1 }} }}"
        );
        let program = Program::new(Circuit::parse(&source).unwrap(), &cpu()).unwrap();
        program.inspect(&Request::new().top(1), &InspectOptions::new().ranks(4)).unwrap().exchanges()
    };
    assert_eq!(exchanges("crx(t) 0, i; rzz(t) 1, i; rz(t) 0; ccx 0, 1, i; cp(t) 0, 1"), 0);
    assert!(exchanges("crx(t) i, 0; rzz(t) 1, i; ry(t) 1") > 1);
}

#[test]
fn a_state_comes_to_the_first_rank_in_pieces() {
    // Some qubits are idle, and a swap renames two.
    let source =
        "qubits 11; input t; for i in [1, 2, 4, 5, 6, 7, 8, 9] { ry(t + i) i; cx i, 0; rz(t) 0 }; swap 1, 9";
    check_pieces(source, Split::Auto);
    check_pieces(&format!("{source}; postselect(1) 4; h 4"), Split::State);
}

fn check_pieces(source: &str, split: Split) {
    let (circuit, values) =
        (|| Circuit::parse(source).unwrap(), Values::new().with("t", [0.3, 1.2, -0.5, 0.8]));
    let expected = Program::new(circuit(), &cpu()).unwrap().state(&values).unwrap().amplitudes.widened();
    let pieces = on_ranks(4, |ranks| {
        let pieces = RefCell::new(Vec::new());
        let take = |shape: &[usize], piece: &Amplitudes| {
            assert_eq!(shape, [4, 2048]);
            pieces.borrow_mut().push(piece.clone().widened());
            Ok(())
        };
        let program = Program::new(circuit(), &cpu().split(split).ranks(ranks)).unwrap();
        assert!(program.run(&values, &Request::new().state_to(&take)).unwrap().state.is_none());
        pieces.into_inner()
    });
    assert!(pieces[1..].iter().all(Vec::is_empty) && pieces[0].iter().all(|piece| piece.len() <= 64));
    let found = pieces[0].concat();
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(|(a, b)| (a - b).norm() < 1e-6));
}

#[test]
fn batches_and_trajectories_that_fit_are_dealt_out() {
    let source =
        format!("{LAYERS} depolarize(0.05) 0..n; ry(0.2) 0..n; amplitude_damp(0.1) 0; cx 0, 1; expect Z(1)");
    let values = Values::new()
        .with("w", Array::new([7, 6], Vec::from_iter((0..42).map(|at| f64::from(at).cos()))).unwrap());
    let run = |source: &str, options: Options| {
        Program::new(Circuit::parse(source).unwrap(), &options)
            .unwrap()
            .run(&values, &Request::new().outputs().standard_errors())
            .unwrap()
    };
    for Results { stats, .. } in
        on_ranks(3, |ranks| run(&format!("{LAYERS} expect Z(5)"), cpu().ranks(ranks)))
    {
        assert_eq!((stats.exchanges, stats.forward_runs), (0, 7));
    }
    let trajectories = cpu().method(Method::Trajectories).trajectories(3000);
    let (exact, alone) =
        (run(&source, cpu().method(Method::Density)).outputs.unwrap(), run(&source, trajectories.clone()));
    let all = on_ranks(3, |ranks| run(&source, trajectories.clone().ranks(ranks)));
    assert!(all.iter().all(|results| results.outputs == all[0].outputs && results.stats.exchanges == 0));
    let [means, errors, expected] = [&all[0].outputs, &all[0].standard_errors, &alone.standard_errors]
        .map(|it| it.as_ref().unwrap().data());
    for sample in 0..7 {
        assert!((means[sample] - exact.data()[sample]).abs() < 6.0 * errors[sample]);
        assert!((errors[sample] / expected[sample]).ln().abs() < 0.4, "{errors:?}, not {expected:?}");
    }
}
