//! Whole programs, through the public API.

mod distributed;
mod dynamic;
mod noise;
mod profile;
mod rank_faults;
mod saved;
mod values;
mod wide;

use std::cell::Cell;

use crate::backend::gpu;
use crate::ir::circuit::Qubit;
use crate::testing::{Sketch, Trial, on_ranks};
use crate::{Array, Circuit, Error, Kernels, Options, Precision, Program, Request, Results, Values};

fn cpu() -> Options {
    Options::new().device("cpu")
}

fn compiled(source: &str) -> Program {
    Program::new(Circuit::parse(source).unwrap(), &cpu().precision(Precision::F64)).unwrap()
}

/// The CPU, and an adapter's table-driven kernel if there is one.
fn every_device() -> impl Iterator<Item = Options> {
    std::iter::once(cpu())
        .chain(gpu::test_adapter().map(|_| Options::new().device("gpu").kernels(Kernels::Table)))
}

fn numbers(results: Results) -> Vec<f64> {
    let states =
        results.state.into_iter().chain(results.density_matrix).flat_map(|it| it.amplitudes.widened());
    let gradients = results.vjp.into_iter().chain(results.jacobian).flatten().map(|(_, array)| array);
    let arrays = results
        .outputs
        .into_iter()
        .chain(results.probabilities)
        .chain(results.metric_tensor)
        .chain(gradients);
    states.flat_map(|it| [it.re, it.im]).chain(arrays.flat_map(Array::into_data)).collect()
}

fn check(trial: &Trial, options: &Options) {
    let program = Program::new(trial.circuit.clone(), options).unwrap();
    trial.check_outputs(&program);
    trial.check_gradients(&program);
    trial.check_states(&program);
    trial.check_shots(&program, 20_000);
}

#[test]
fn random_circuits_match_the_oracle_on_the_cpu() {
    for seed in 0..160 {
        let precision = if seed % 3 == 0 { Precision::F32 } else { Precision::F64 };
        check(
            &Trial::random(seed, 1 + seed as usize % 8),
            &cpu().precision(precision).optimize(seed % 7 > 0),
        );
    }
}

#[test]
fn random_circuits_match_the_oracle_on_a_gpu() {
    for options in every_device().skip(1) {
        (0..6).for_each(|seed| check(&Trial::random(seed, 2 + seed as usize), &options));
    }
}

#[test]
fn ten_thousand_gates_hold_the_stated_accuracy_in_f32() {
    let mut sketch = Sketch::new(7, 9);
    let all: Vec<Qubit> = (0..9).collect();
    sketch.add_gates(&all, 10_000);
    sketch.add_outputs(6, 2);
    let trial = sketch.with_batch(1);
    let state = &crate::testing::oracle::histories(&trial.circuit, &trial.sample(0))[0].state;
    for options in every_device() {
        let program = Program::new(trial.circuit.clone(), &options).unwrap();
        trial.check_outputs(&program);
        // The distance between the states bounds the error of every observable, not only of these.
        let crate::Amplitudes::F32(found) = program.state(&trial.values()).unwrap().amplitudes else {
            panic!("not f32")
        };
        let overlap: crate::support::linalg::C64 = found
            .iter()
            .zip(state)
            .map(|(a, b)| b.conj() * crate::support::linalg::C64::new(a.re.into(), a.im.into()))
            .sum();
        let norm: f64 = found.iter().map(|a| f64::from(a.re).powi(2) + f64::from(a.im).powi(2)).sum();
        let worst = 2.0 * (1.0 - overlap.norm_sqr() / norm).abs().sqrt();
        assert!(worst < 1e-4, "{options:?}: an expectation could be off by {worst}");
    }
}

const RING: &str = "const n = 40; qubits n; param t
    for k in 0..n { for i in 0..n { ry(t) i; cx i, (i + 1) % n } }
    expect Z(0)";

#[test]
fn a_state_that_cannot_fit_is_refused_with_the_bytes_needed() {
    for (options, qubits) in
        every_device().flat_map(|options| [45, 100].map(|qubits| (options.clone(), qubits)))
    {
        let circuit = crate::Source::text(RING).define("n", f64::from(qubits)).parse().unwrap();
        let error =
            Program::new(circuit, &options).unwrap().state(&Values::new().with("t", 0.3)).unwrap_err();
        let Error::Memory { needed, available, .. } = &error else { panic!("{error}") };
        assert!(*needed >= 8 << qubits && *needed > u128::from(*available), "{error}");
        assert!(error.to_string().contains(&format!("{qubits} qubits")), "{error}");
    }
    let idle = compiled("qubits 70; h 69");
    assert!(matches!(idle.state(&Values::new()), Err(Error::Memory { .. })));
    assert_eq!(idle.top(&Values::new(), 2).unwrap()[0].len(), 2);
}

#[test]
fn the_hook_stops_a_long_run_and_the_program_stays_usable() {
    let source =
        "qubits 16; input t; for k in 0..30 { for i in 0..16 { ry(t) i; cx i, (i + 1) % 16 } }; expect Z(0)";
    for options in every_device() {
        let program = Program::new(Circuit::parse(source).unwrap(), &options).unwrap();
        let reports = Cell::new(0);
        let hook = |done: f64| {
            assert!((0.0..0.5).contains(&done), "{done}");
            reports.set(reports.get() + 1);
            reports.get() < 3
        };
        let outcome = program
            .run(&Values::new().with("t", vec![0.3; 100_000]), &Request::new().outputs().progress(&hook));
        assert!(matches!(outcome, Err(Error::Interrupted)) && reports.get() == 3, "{outcome:?}");
        assert!((program.expect(&Values::new().with("t", 0.0)).unwrap().data()[0] - 1.0).abs() < 1e-4);
    }
}

#[test]
fn shots_follow_the_seed_and_the_registers() {
    let program = compiled("qubits 3; bits a[2]; bits b[1]; h 0; x 2; measure 0 -> a[1]; measure 2 -> b[0]");
    let shots = |seed| program.sample(&Values::new(), 200, seed).unwrap().remove(0);
    let samples = shots(Some(1));
    assert_eq!(Vec::from_iter(samples.counts().into_keys()), ["1 00", "1 10"]);
    assert_eq!(Vec::from_iter(samples.registers()), [("a", 0..2), ("b", 2..3)]);
    let packed = samples.packed().unwrap();
    assert_eq!(packed.iter().filter(|row| **row == 0b110).count() as u64, samples.counts()["1 10"]);
    assert!(packed.windows(2).filter(|pair| pair[0] != pair[1]).count() > 50, "the shots are in order");
    assert_eq!(packed, shots(Some(1)).packed().unwrap());
    assert_ne!(packed, shots(Some(2)).packed().unwrap());
    assert_ne!(shots(None).packed().unwrap(), shots(None).packed().unwrap());
    assert!(program.sample(&Values::new(), 0, None).unwrap()[0].counts().is_empty());
    assert_eq!(program.sample(&Values::new(), 1_000_000_000, None).unwrap()[0].shots(), 1_000_000_000);
    assert!(program.sample(&Values::new(), u64::MAX, None).unwrap_err().to_string().contains("limit"));
}

#[test]
fn a_circuit_with_no_gates_still_answers() {
    let program = compiled("qubits 2; expect Z(1) + 2; expect X(0); probs 1");
    assert_eq!(program.expect(&Values::new()).unwrap().data(), [3.0, 0.0, 1.0, 0.0]);
    assert_eq!(program.top(&Values::new(), 1).unwrap(), [[("00".to_owned(), 1.0)]]);
    assert_eq!(program.sample(&Values::new(), 5, None).unwrap()[0].counts()["00"], 5);
    assert_eq!(program.state(&Values::new()).unwrap().shape, [4]);
    assert_eq!(program.probabilities(&Values::new(), &[]).unwrap().data(), [1.0]);
    assert!(compiled("qubits 1").expect(&Values::new()).unwrap_err().to_string().contains("no outputs"));
}
