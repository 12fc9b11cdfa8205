//! Exact outputs and gradients of circuits that measure, postselect and take snapshots.

use super::super::averaging::PREFERS_MATRICES;
use super::super::choice::FORCED_REUSE;
use crate::backend::gpu;
use crate::compile::dynamic::reuse::Reuse;
use crate::ir::circuit::Instruction;
use crate::runtime::exact::SECTION_BYTES;
use crate::testing::dynamic::{dynamic, sparse};
use crate::testing::noisy_oracle::Ensemble;
use crate::testing::{Sketch, Trial};
use crate::{Amplitudes, Array, Circuit, Kernels, Method, Options, Precision, Program, Request, Values};

/// With postselections, snapshots and noise in turn. There is none if a postselection is so rare that it costs digits.
fn decorated(mut sketch: Sketch, seed: u64) -> Option<Trial> {
    sketch.add_snapshots(seed as usize / 2 % 3, 2);
    sketch.add_postselections(seed as usize / 3 % 3);
    if seed % 5 < 2 {
        sketch.add_noise(0.15, 0.5);
    }
    Some(sketch.finish()).filter(|trial| trial.postselected() > 0.05)
}

/// Measures each qubit into the register, which the shots then show.
fn measured(mut sketch: Sketch) -> Sketch {
    let count = sketch.circuit.qubits.min(sketch.circuit.bits) as u32;
    sketch.circuit.body.extend((1..count).map(|qubit| Instruction::Measure { qubit, bit: count - qubit }));
    sketch
}

/// On state vectors and on density matrices, with reuse forced on and off.
pub(super) fn check(seed: u64, qubits: usize, options: &Options, ways: &[(Reuse, bool)]) -> usize {
    let sketch = || if seed % 4 < 2 { dynamic(seed, qubits) } else { sparse(seed, qubits + 1) };
    let (for_outputs, for_shots) = (decorated(sketch(), seed), decorated(measured(sketch()), seed));
    for (reuse, matrices) in ways {
        FORCED_REUSE.set(Some(*reuse));
        PREFERS_MATRICES.set(Some(*matrices));
        if let Some(trial) = &for_outputs {
            let program = Program::new(trial.circuit.clone(), options).unwrap();
            trial.check_outputs(&program);
            trial.check_gradients(&program);
        }
        if let Some(trial) = for_shots.as_ref().filter(|_| *matrices) {
            trial.check_shots(&Program::new(trial.circuit.clone(), options).unwrap(), 5000);
        }
    }
    usize::from(for_outputs.is_some() && for_shots.is_some())
}

pub(super) const ALL_WAYS: &[(Reuse, bool)] =
    &[(Reuse::Never, false), (Reuse::Never, true), (Reuse::Always, true)];

#[test]
fn random_circuits_match_the_oracle_on_the_cpu() {
    let seeds = std::env::var("QCC_SWEEP").map_or(90, |_| 3000);
    let of_seed = |seed: u64| {
        SECTION_BYTES.set(Some(0).filter(|_| seed % 7 < 3));
        let precision = if seed % 8 < 5 { Precision::F64 } else { Precision::F32 };
        let options = Options::new().device("cpu").precision(precision).optimize(!seed.is_multiple_of(11));
        check(seed, 2 + seed as usize % 7 % 3, &options, ALL_WAYS)
    };
    assert!((0..seeds).map(of_seed).sum::<usize>() > 60);
}

#[test]
fn random_circuits_match_the_oracle_on_a_gpu() {
    if gpu::test_adapter().is_some() {
        let options = Options::new().device("gpu").kernels(Kernels::Table);
        assert!([3, 5, 6, 15, 17].map(|seed| check(seed, 3, &options, ALL_WAYS)).iter().sum::<usize>() > 3);
    }
}

#[test]
fn random_circuits_match_the_oracle_in_generated_kernels() {
    if gpu::test_adapter().is_some() {
        assert_eq!(check(14, 2, &Options::new().device("gpu").kernels(Kernels::Generated), ALL_WAYS), 1);
    }
}

fn compiled(source: &str, precision: Precision) -> Program {
    Program::new(Circuit::parse(source).unwrap(), &Options::new().device("cpu").precision(precision)).unwrap()
}

/// Each precision with its tolerance, on state vectors and on density matrices.
fn each_way(mut test: impl FnMut(Precision, f64)) {
    for matrices in [false, true] {
        PREFERS_MATRICES.set(Some(matrices));
        test(Precision::F32, 1e-4);
        test(Precision::F64, 1e-9);
    }
}

#[test]
fn the_calls_grow_linearly_with_the_rounds() {
    let teleport = |rounds: usize, precision| {
        let source = format!(
            "qubits 3; bits c[2]; param t; ry(1) 0
             for i in 0..{rounds} {{ h 1; cx 1, 2; cx 0, 1; h 0; measure 0 -> c[0]; measure 1 -> c[1]
                 if c[1] == 1 {{ x 2 }}; if c[0] == 1 {{ z 2 }}; reset 0; reset 1; swap 0, 2; ry(t) 0 }}
             expect Z(0)"
        );
        let (cotangent, values) = ([1.0].into(), Values::new().with("t", 0.01));
        let results =
            compiled(&source, precision).run(&values, &Request::new().outputs().vjp(&cotangent)).unwrap();
        let angle = 1.0 + 0.01 * rounds as f64;
        assert!((results.outputs.unwrap().data()[0] - angle.cos()).abs() < 1e-4);
        let slope = results.vjp.unwrap().get("t").unwrap().data()[0];
        assert!((slope / rounds as f64 + angle.sin()).abs() < 1e-4, "{slope}");
        assert_eq!(results.method, Method::Density);
        results.stats.backward_runs
    };
    for precision in [Precision::F32, Precision::F64] {
        assert!(teleport(200, precision) < 11 * teleport(20, precision));
    }
}

#[test]
fn a_long_chain_of_postselections_keeps_its_digits() {
    // The chain's probability is 2 to the power of -1500, and the loop's 2 to that of -300.
    let step = "h 1; cry(t) 1, 0; postselect(1) 1; reset 1";
    let source = format!(
        "qubits 2; param t; var k[9]; for i in 0..1500 {{ {step} }}; while k < 300 {{ {step}; k += 1 }}; expect Z(0)"
    );
    each_way(|precision, tolerance| {
        let (program, values) = (compiled(&source, precision), Values::new().with("t", 0.001));
        assert!((program.expect(&values).unwrap().data()[0] - 1.8f64.cos()).abs() < tolerance);
        let slope = program.jacobian(&values).unwrap().get("t").unwrap().data()[0];
        assert!((slope / 1800.0 + 1.8f64.sin()).abs() < tolerance, "{slope}");
        assert_eq!(program.sample(&values, 100, Some(1)).unwrap()[0].shots(), 100);
        assert_eq!(program.take_warnings(), [""; 0]);
    });
}

#[test]
fn a_later_postselection_can_favour_a_branch_of_any_weight() {
    let halve = "h 1; postselect(0) 1";
    for first in [format!("for i in 0..200 {{ {halve} }}"), format!("while k < 200 {{ {halve}; k += 1 }}")] {
        let source = format!(
            "qubits 3; bits c[1]; var k[8]; param t; ry(t) 0; measure 0 -> c; if c == 1 {{ {first} }}
             h 2; if c == 0 {{ for i in 0..200 {{ {halve} }} }}; expect Z(0); expect X(2)"
        );
        each_way(|precision, tolerance| {
            let (program, values) = (compiled(&source, precision), Values::new().with("t", 0.8));
            assert!((program.expect(&values).unwrap().data()[0] - 0.8f64.cos()).abs() < tolerance);
            let slope = program.jacobian(&values).unwrap().get("t").unwrap().data()[0];
            assert!((slope + 0.8f64.sin()).abs() < tolerance, "{slope}");
        });
    }
}

#[test]
fn the_rare_tails_of_many_loops_do_not_add_up_to_the_limit() {
    let source = "qubits 2; bits c[1]
        for i in 0..300 { c = 0; while c == 0 { reset 0; ry(0.6435) 0; measure 0 -> c }; rx(0.001) 1 }
        expect Z(1)";
    PREFERS_MATRICES.set(Some(true));
    let found = compiled(source, Precision::F64).expect(&Values::new()).unwrap();
    assert!((found.data()[0] - 0.3f64.cos()).abs() < 1e-9);
}

#[test]
fn qubits_that_only_copy_bits_stay_outside_the_state() {
    let source = "qubits 41; bits c[1]; param t; ry(t) 0; measure 0 -> c; if c == 1 { x 1..41 }; cx 1, 2
        probs 1, 2, 40; expect Z(3) * Z(4) * Z(5)";
    let source =
        format!("{source}; expect {}", Vec::from_iter((1..41).map(|it| format!("Z({it})"))).join(" * "));
    each_way(|precision, tolerance| {
        let found = compiled(&source, precision).expect(&Values::new().with("t", 1.0)).unwrap();
        let one = 0.5f64.sin().powi(2);
        for (at, expected) in [(0, 1.0 - one), (5, one), (8, 1f64.cos()), (9, 1f64.cos())] {
            assert!((found.data()[at] - expected).abs() < tolerance, "{found:?}");
        }
    });
}

#[test]
fn postselecting_what_cannot_happen_is_an_error() {
    each_way(|precision, _| {
        for body in [
            "postselect(1) 1",
            "h 0; cx 0, 1; postselect(0) 0; postselect(1) 1",
            "ry(0.7) 1; rz(0.3) 1; cx 1, 0; cx 1, 0; rz(-0.3) 1; ry(-0.7) 1; postselect(1) 1",
            "h 0; cx 0, 1; measure 0 -> c; if c == 1 { postselect(0) 1 } else { postselect(1) 1 }",
            "ry(0.7) 1; snapshot probs 1; ry(pi - 0.7) 1; measure 1 -> c; if c == 1 { postselect(0) 1 }",
            "h 0; bit_flip(0.1) 0; measure 0 -> c; postselect(1) 1",
            "h 1; swap 0, 1; postselect(1) 1",
        ] {
            let program = compiled(&format!("qubits 2; bits c[1]; {body}; expect Z(0)"), precision);
            for error in
                [program.expect(&Values::new()).err(), program.sample(&Values::new(), 10, Some(1)).err()]
            {
                let message = error.unwrap_or_else(|| panic!("{body} ran in {precision}")).to_string();
                assert!(
                    message.contains("postselects what cannot happen") && message.contains("qubit 1"),
                    "{message}"
                );
            }
        }
        let program = compiled("qubits 1; input t; rx(t) 0; postselect(1) 0; expect Z(0)", precision);
        let message = program.expect(&Values::new().with("t", [0.5, 0.0])).unwrap_err().to_string();
        assert!(message.contains("in sample 1"), "{message}");
    });
}

#[test]
fn a_rare_postselection_is_drawn_and_warned_of() {
    let source = "qubits 3; bits c[2]; h 0; measure 0 -> c[0]; ry(2e-4) 1; cry(2e-4) 0, 1; postselect(1) 1; expect Z(0)";
    let program = compiled(source, Precision::F32);
    let counts = program.sample(&Values::new(), 10_000, Some(1)).unwrap()[0].counts();
    assert!(counts["00"] + counts["01"] == 10_000 && counts["01"].abs_diff(8000) < 200, "{counts:?}");
    assert!((program.expect(&Values::new()).unwrap().data()[0] + 0.6).abs() < 1e-3);
    assert!(program.take_warnings()[0].contains("f64"));
}

#[test]
fn a_postselected_circuit_has_a_state() {
    let source = "qubits 3; input t; gphase(0.3); h 0; cry(t) 0, 1; s 1; postselect(1) 1; reset 1; h 0; x 2; postselect(1) 2";
    let (program, values) = (compiled(source, Precision::F64), Values::new().with("t", [0.4, -2.0]));
    let Amplitudes::F64(found) = program.state(&values).unwrap().amplitudes else { panic!() };
    let amplitude = crate::support::linalg::C64::from_polar(0.5f64.sqrt(), 0.3 + std::f64::consts::FRAC_PI_2);
    for (at, found) in found.iter().enumerate() {
        let sign = [0.0, 0.0, 0.0, 0.0, 1.0, -1.0, 0.0, 0.0][at % 8] * if at < 8 { 1.0 } else { -1.0 };
        assert!((found - amplitude * sign).norm() < 1e-9, "{found} at {at}");
    }
    let top = program.top(&values, 2).unwrap();
    assert!(
        top.iter().flatten().all(|(bits, share)| bits.starts_with("10") && (share - 0.5).abs() < 1e-9),
        "{top:?}"
    );
    let known = compiled("qubits 2; h 0; cx 0, 1; postselect(1) 0, 1", Precision::F64);
    let Amplitudes::F64(found) = known.state(&Values::new()).unwrap().amplitudes else { panic!() };
    assert!(found.len() == 4 && (found[3].re - 1.0).abs() < 1e-9);
    let wide = compiled("qubits 70; input t; x 1..70; postselect(1) 1..70; ry(t) 0", Precision::F64);
    assert_eq!(wide.top(&Values::new().with("t", 0.1), 1).unwrap()[0][0].0, "1".repeat(69) + "0");
    assert!(wide.state(&Values::new().with("t", Array::new([0], Vec::new()).unwrap())).is_err());
    let branching = compiled("qubits 2; h 0..2; postselect(0) 0; reset 1", Precision::F64);
    assert!(branching.state(&Values::new()).unwrap_err().to_string().contains("no single state vector"));
}

#[test]
fn a_dynamic_circuit_has_a_density_matrix() {
    let mut sketch = dynamic(4, 5);
    sketch.add_noise(0.3, 0.5);
    let trial = sketch.with_batch(1);
    let options = Options::new().device("cpu").precision(Precision::F64);
    let program = Program::new(trial.circuit.clone(), &options).unwrap();
    let Amplitudes::F64(found) =
        program.density_matrix(&trial.values(), &[0, 3, 2, 1, 4]).unwrap().amplitudes
    else {
        panic!()
    };
    let expected = Ensemble::new(&trial.circuit, &trial.sample(0)).density_matrix(&[0, 3, 2, 1, 4]);
    trial.assert_close(
        &program,
        "the entries",
        bytemuck::cast_slice(&found),
        bytemuck::cast_slice(&expected.entries),
    );
}

#[test]
fn a_branch_that_cannot_happen_fails_nothing() {
    let source = "OPENQASM 3; qubit[2] q; bit[2] c; int n = 1; U(0.7, 0, 0) q[0]; c[1] = measure q[1];
        U(pi - 0.7, 0, 0) q[0]; c[0] = measure q[0]; n = n / int(c[0]); while (c[0] == 0) { U(1, 0, 0) q[1]; }";
    each_way(|precision, tolerance| {
        let found = compiled(source, precision).probabilities(&Values::new(), &[0, 1]).unwrap();
        assert!((found.data()[1] - 1.0).abs() < tolerance);
        let failing = compiled(&source.replace("pi - 0.7", "1"), precision);
        assert!(
            failing.probabilities(&Values::new(), &[0]).unwrap_err().to_string().contains("division by zero")
        );
    });
}

#[test]
fn a_strength_at_either_end_has_its_slope_through_branches() {
    for body in
        ["if c == 1 { x 1 }", "while c == 1 { x 0..2; measure 0 -> c }", "if c == 1 { h 1; postselect(1) 1 }"]
    {
        let slope = if body.contains("postselect") { -1.0 } else { -2.0 };
        for (start, strength, slope) in [("id", 0.0, slope), ("id", 1e-13, slope), ("x", 1.0, -slope)] {
            let source = format!(
                "qubits 2; bits c[1]; param p; {start} 0; bit_flip(p) 0; measure 0 -> c; {body}; expect Z(1)"
            );
            for precision in [Precision::F32, Precision::F64] {
                let found =
                    compiled(&source, precision).jacobian(&Values::new().with("p", strength)).unwrap();
                assert!((found.get("p").unwrap().data()[0] - slope).abs() < 1e-4, "{source}: {found:?}");
            }
        }
    }
}

#[test]
fn a_branch_without_weight_keeps_the_gradient_right_through_postselections() {
    let chain = "for i in 0..200 { h 1; postselect(0) 1 }";
    let sources = [
        (
            format!("bit_flip(t) 0; measure 0 -> c; if c == 1 {{ {chain} }} else {{ {chain} }}; expect Z(0)"),
            -2.0,
        ),
        (format!("ry(t + 1) 2; cz 2, 0; measure 0 -> c; if c == 0 {{ {chain} }}; expect Z(2)"), -1f64.sin()),
    ];
    each_way(|precision, tolerance| {
        for (source, slope) in &sources {
            let program = compiled(&format!("qubits 3; bits c[1]; param t; {source}"), precision);
            let found = program.jacobian(&Values::new().with("t", 0.0)).unwrap();
            assert!((found.get("t").unwrap().data()[0] - slope).abs() < tolerance, "{source}: {found:?}");
        }
    });
}

#[test]
fn samples_with_different_integers_take_their_own_courses() {
    let source = "OPENQASM 3; input int[8] n; input float t; qubit q; int k = 0; while (k < n) { U(t, 0, 0) q; k += 1; }";
    let mut circuit = Circuit::parse(source).unwrap();
    circuit.add_expectation(&"Z0".parse().unwrap()).unwrap();
    let (program, counts) =
        (Program::new(circuit, &Options::new().device("cpu")).unwrap(), [2.0, 0.0, 3.0, 2.0]);
    let values = Values::new().with("n", Array::new([4], counts.to_vec()).unwrap()).with("t", 0.3);
    let results = program.run(&values, &Request::new().jacobian().gradients_of(&["t"])).unwrap();
    for (slope, count) in results.jacobian.unwrap().get("t").unwrap().data().iter().zip(counts) {
        assert!((slope + count * (0.3 * count).sin()).abs() < 1e-4);
    }
}

#[test]
fn snapshots_take_one_run() {
    let source = "qubits 8; param t; for i in 0..50 { for q in 0..7 { rzz(t) q, q + 1 }; rx(0.3) 0..8; snapshot expect Z(3) }";
    let program = compiled(source, Precision::F32);
    let results = program.run(&Values::new().with("t", 0.0), &Request::new().outputs().shots(10)).unwrap();
    for (found, step) in results.outputs.unwrap().data().iter().zip(1..) {
        assert!((found - (0.3 * f64::from(step)).cos()).abs() < 1e-4);
    }
    assert!(results.stats.passes < 200 && results.samples[0].shots() == 10, "{:?}", results.stats);
}
