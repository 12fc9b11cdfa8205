//! A training step runs forwards once.

use crate::backend::gpu;
use crate::{Array, Circuit, Kernels, Options, Program, Request, Results, Values};

const BATCH: u64 = 3;
const ENTANGLED: &str = "qubits 6; input x[6]; param w[6]
    for i in 0..6 { rx(x[i]) i }; for i in 0..6 { cry(w[i]) i, (i + 1) % 6 }; for i in 0..6 { crx(0.7) i, (i + 2) % 6 }
    expect Z(0); expect X(3) * Z(5); expect Y(4)";
/// Two groups of qubits whose readouts are multiplied, so the gradients need the forward values too.
const PRODUCT: &str = "qubits 16; input x[6]; param w[6]
    for i in 0..16 { rx(x[i % 6]) i }; for r in 0..2 { for i in 0..8 { cry(w[i % 6]) i, (i + 1) % 8; crx(w[i % 6]) 8 + i, 8 + (i + 3) % 8 } }
    expect Z(0) * Z(15); expect Z(1) * X(9); expect Y(4)";

fn every_device() -> Vec<Options> {
    let tiers = [Kernels::Table, Kernels::Generated].into_iter().filter(|_| gpu::test_adapter().is_some());
    tiers
        .map(|kernels| Options::new().device("gpu").kernels(kernels))
        .chain([Options::new().device("cpu")])
        .collect()
}

fn program(source: &str, options: &Options) -> Program {
    Program::new(Circuit::parse(source).unwrap(), options).unwrap()
}

fn values(seed: f64) -> Values<'static> {
    let numbers = |count: u64| (0..count).map(|at| (seed + at as f64).sin()).collect::<Vec<_>>();
    Values::new()
        .with("x", Array::new(vec![BATCH as usize, 6], numbers(6 * BATCH)).unwrap())
        .with("w", numbers(6))
}

fn forward(program: &Program, seed: f64) -> Results {
    program.run(&values(seed), &Request::new().outputs().gradients_of(&["x", "w"])).unwrap()
}

/// Checks a request's gradients against those of a program that saves nothing, and returns its forward runs.
fn check(program: &Program, seed: f64, request: &Request<'_>) -> u64 {
    let fresh = Program::new(program.circuit().clone(), &Options::new().device("cpu").max_saved(0)).unwrap();
    let [found, expected] = [program, &fresh].map(|it| it.run(&values(seed), request).unwrap());
    let numbers = |results: &Results| -> Vec<f64> {
        let gradients = results.vjp.iter().chain(&results.jacobian).flat_map(|all| all.iter());
        gradients.flat_map(|(_, array)| array.data()).copied().collect()
    };
    assert!(numbers(&expected).iter().any(|number| number.abs() > 0.01));
    assert!(numbers(&found).iter().zip(numbers(&expected)).all(|(a, b)| (a - b).abs() < 1e-4));
    found.stats.forward_runs
}

fn backward(program: &Program, seed: f64) -> u64 {
    check(program, seed, &Request::new().vjp(&vec![0.5, -1.0, 2.0].into()))
}

#[test]
fn a_training_step_runs_forwards_once_on_every_device() {
    for options in every_device() {
        let program = program(ENTANGLED, &options);
        for step in [0.0, 1.0] {
            assert_eq!((forward(&program, step).stats.forward_runs, backward(&program, step)), (BATCH, 0));
        }
        // The adjoint method has used the states up.
        assert_eq!(backward(&program, 1.0), BATCH);
    }
}

#[test]
fn a_product_of_groups_runs_forwards_once_in_two_calls_or_in_one() {
    let program = program(PRODUCT, &Options::new().device("cpu"));
    let runs = forward(&program, 0.0).stats.forward_runs;
    assert!(runs >= 2 * BATCH);
    assert_eq!([backward(&program, 0.0), backward(&program, 0.0)], [0, runs]);
}

#[test]
fn states_serve_only_the_values_that_made_them() {
    let program = program(ENTANGLED, &Options::new().device("cpu"));
    forward(&program, 0.0);
    assert_eq!([backward(&program, 1e-3), backward(&program, 0.0)], [BATCH, 0]);
}

#[test]
fn several_calls_wait_at_once_while_their_results_are_held() {
    for options in every_device() {
        let program = program(ENTANGLED, &options);
        let _held = forward(&program, 0.0).saved;
        forward(&program, 1.0);
        forward(&program, 2.0);
        assert_eq!([2.0, 1.0, 0.0].map(|seed| backward(&program, seed)), [0, BATCH, 0]);
    }
}

#[test]
fn the_oldest_states_beyond_the_budget_are_computed_again() {
    for (budget, expected) in [(0, [BATCH; 3]), (128 << 10, [BATCH, 0, 0])] {
        let program = program(ENTANGLED, &Options::new().device("cpu").max_saved(budget));
        let _held = [0.0, 1.0, 2.0].map(|seed| forward(&program, seed));
        assert_eq!([0.0, 1.0, 2.0].map(|seed| backward(&program, seed)), expected);
    }
}

#[test]
fn a_jacobian_shares_one_forward_run() {
    let jacobian = Request::new().jacobian();
    for options in every_device() {
        let sharing = program(ENTANGLED, &options);
        assert_eq!([jacobian, jacobian.outputs()].map(|request| check(&sharing, 0.0, &request)), [BATCH; 2]);
        forward(&sharing, 0.0);
        assert_eq!(check(&sharing, 0.0, &jacobian), 0);
        assert_eq!(check(&program(ENTANGLED, &options.max_saved(0)), 0.0, &jacobian), 3 * BATCH);
    }
}

#[test]
fn a_vjp_is_the_same_to_the_last_bit_with_and_without_saved_states() {
    const SAMPLES: usize = 16;
    let numbers = |count: usize| (0..count).map(|at| (at as f64).sin()).collect::<Vec<_>>();
    let values = Values::new()
        .with("x", Array::new([SAMPLES, 6], numbers(6 * SAMPLES)).unwrap())
        .with("w", numbers(6));
    for (options, source) in every_device().iter().flat_map(|it| [(it, ENTANGLED), (it, PRODUCT)]) {
        let program = program(source, options);
        for weighted in [1, 5, SAMPLES - 1, SAMPLES] {
            let mut cotangent = vec![0.7; 3 * weighted];
            cotangent.resize(3 * SAMPLES, 0.0);
            let cotangent = Array::new([SAMPLES, 3], cotangent).unwrap();
            program.run(&values, &Request::new().outputs().gradients_of(&["x", "w"])).unwrap();
            let [first, second] =
                [(); 2].map(|()| program.run(&values, &Request::new().vjp(&cotangent)).unwrap());
            assert_eq!(first.stats.forward_runs == 0, weighted >= SAMPLES - 1);
            assert_eq!(first.vjp, second.vjp);
        }
    }
}
