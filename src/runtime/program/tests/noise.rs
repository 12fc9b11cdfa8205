//! Density matrices, and the choice between them and trajectories.

use super::{compiled, cpu, numbers};
use crate::backend::gpu;
use crate::ir::circuit::Qubit;
use crate::support::linalg::C64;
use crate::testing::noisy_oracle::Ensemble;
use crate::testing::{CLIFFORDS, Random, Sketch, Trial};
use crate::{Amplitudes, Circuit, Error, Kernels, Method, Options, Precision, Program, Request, Values};

fn tiers() -> impl Iterator<Item = Options> {
    let tiers = gpu::test_adapter().map(|_| [Kernels::Table, Kernels::Generated]).into_iter().flatten();
    tiers.map(|kernels| Options::new().device("gpu").kernels(kernels))
}

fn noisy(seed: u64, qubits: usize, batch: usize) -> Trial {
    let mut sketch = Sketch::new(seed, qubits);
    let all = sketch.random.qubits(qubits, qubits);
    if seed.is_multiple_of(4) {
        sketch.add_prepare(&all[..qubits.min(2)]);
    }
    for _ in 0..2 {
        sketch.add_gates(&all, qubits);
        sketch.add_named(
            &["rx", "ry", "rz", "rot", "u3", "p", "cx", "cz", "cy", "h", "iswap"],
            &all,
            2 * qubits,
        );
    }
    sketch.add_noise(0.5, 0.6);
    sketch.add_outputs(3, qubits.min(4));
    sketch.with_batch(batch)
}

fn check(trial: &Trial, options: &Options) {
    let program = Program::new(trial.circuit.clone(), &options.clone().method(Method::Density)).unwrap();
    trial.check_outputs(&program);
    trial.check_gradients(&program);
    trial.check_shots(&program, if trial.seed.is_multiple_of(2) { 20_000 } else { 200 });
    check_matrix(trial, &program);
}

fn check_matrix(trial: &Trial, program: &Program) {
    let (qubits, mut random) = (trial.circuit.qubits, Random::new(trial.seed));
    let count = qubits.saturating_sub(random.below(3));
    let listed = random.qubits(qubits, count);
    let numbers = Vec::from_iter(listed.iter().map(|qubit| *qubit as usize));
    let found = program.density_matrix(&trial.values(), &numbers).unwrap();
    assert_eq!(found.shape, [trial.batch, 1 << count, 1 << count]);
    let found: Vec<f64> = match found.amplitudes {
        Amplitudes::F32(all) => all.iter().flat_map(|it| [it.re.into(), it.im.into()]).collect(),
        Amplitudes::F64(all) => bytemuck::cast_slice(&all).to_vec(),
    };
    let matrix =
        |sample| Ensemble::new(&trial.circuit, &trial.sample(sample)).density_matrix(&listed).entries;
    let expected: Vec<C64> = (0..trial.batch).flat_map(matrix).collect();
    trial.assert_close(program, "the matrix's entries", &found, bytemuck::cast_slice(&expected));
}

#[test]
fn random_noisy_circuits_match_the_oracle_on_the_cpu() {
    for seed in 0..72 {
        let precision = if seed % 3 == 0 { Precision::F32 } else { Precision::F64 };
        let qubits = [1, 2, 2, 3, 3, 4, 5][seed as usize % 7];
        let batch = if seed % 9 == 0 && qubits < 4 { 16 } else { 1 + seed as usize % 2 };
        check(&noisy(seed, qubits, batch), &cpu().precision(precision).optimize(seed % 5 > 0));
    }
}

#[test]
fn random_noisy_circuits_match_the_oracle_on_both_tiers() {
    for (options, seed) in tiers().zip([100, 104]) {
        check(&noisy(seed, 2, 3), &options);
        check(&noisy(seed + 1, 3, 2), &options);
    }
    for options in tiers().take(1) {
        check(&noisy(110, 5, 1), &options);
        check(&noisy(111, 4, 1), &options.clone().max_buffer(512));
        check(&noisy(112, 1, 2), &options.clone().optimize(false));
        check(&noisy(113, 3, 2), &options.precision(Precision::F64));
    }
}

#[test]
fn pauli_channels_among_the_last_cliffords_scale_the_observables() {
    for seed in 0..40 {
        let (mut sketch, all) = (Sketch::new(seed, 5), Vec::<Qubit>::from_iter(0..5));
        sketch.add_named(&["ry", "rx"], &all, 8);
        let start = std::mem::take(&mut sketch.circuit.body);
        sketch.add_named(CLIFFORDS, &all, 10);
        sketch.add_noise(0.3, 0.4);
        sketch.circuit.body.splice(..0, start);
        sketch.add_outputs(4, 3);
        let trial = sketch.with_batch(1);
        trial.check_outputs(&Program::new(trial.circuit.clone(), &cpu().precision(Precision::F64)).unwrap());
    }
    let ghz = compiled(
        "qubits 100; h 0; for i in 0..99 { cx i, i + 1; depolarize2(0.015) i, i + 1 }; expect Z(0) * Z(99)",
    );
    let found = ghz.expect(&Values::new()).unwrap().data()[0];
    assert!((found - 0.984f64.powi(99)).abs() < 1e-12, "{found}");
}

/// The slope of the one output by `name`, towards smaller or larger values.
fn slope(program: &Program, values: &[(&str, f64)], name: &str, step: f64) -> f64 {
    let at = |steps: f64| {
        let moved = values.iter().map(|(own, value)| (*own, value + f64::from(*own == name) * steps * step));
        program.expect(&moved.fold(Values::new(), |all, (own, value)| all.with(own, value))).unwrap().data()
            [0]
    };
    (4.0 * at(1.0) - at(2.0) - 3.0 * at(0.0)) / (2.0 * step)
}

#[test]
fn gradients_are_right_at_no_noise_and_at_channels_without_an_inverse() {
    let cases = [
        ("depolarize(p) 0", &[0.0, 0.75, 1.0][..]),
        ("depolarize2(p) 0, 1", &[0.0, 15.0 / 16.0]),
        ("bit_flip(p) 0; phase_flip(p) 0..2", &[0.0, 0.5]),
        ("reset_error(p, 0) 0", &[0.0, 1.0]),
        ("phase_flip(0.5) 0; amplitude_damp(p) 0", &[0.0, 1.0]),
        ("amplitude_damp(1) 0; thermal_relax(1, 1.5, p) 1", &[0.0, 900.0]),
        ("readout_error(p, 1 - p) 0", &[0.0, 0.5]),
    ];
    for (noise, strengths) in cases {
        let source = format!(
            "qubits 2; param t; param p; ry(t) 0; rx(0.4) 1; cx 0, 1; ry(t) 0..2; {noise}
             rx(t) 0; cx 0, 1; ry(t) 1; expect Z(0) + X(1) + Y(0) * Z(1)"
        );
        let exact = compiled(&source);
        for options in [cpu(), cpu().precision(Precision::F64)].into_iter().chain(tiers().take(1)) {
            let program = Program::new(Circuit::parse(&source).unwrap(), &options).unwrap();
            for &p in strengths {
                let found = program.jacobian(&Values::new().with("t", 0.7).with("p", p)).unwrap();
                for name in ["t", "p"] {
                    let expected =
                        slope(&exact, &[("t", 0.7), ("p", p)], name, if p > 0.0 { -1e-5 } else { 1e-5 });
                    let tolerance = if program.precision() == Precision::F32 { 1e-4 } else { 1e-8 };
                    let found = found.get(name).unwrap().data()[0];
                    assert!(
                        (found - expected).abs() < tolerance,
                        "{noise}, by {name} at {p}: {found}, not {expected}"
                    );
                }
            }
        }
    }
    for gates in
        ["h 0; amplitude_damp(g) 0; expect X(0)", "h 0; cx 0, 1; amplitude_damp(g) 0..2; expect X(0) * X(1)"]
    {
        let refusal =
            compiled(&format!("qubits 2; param g; {gates}")).jacobian(&Values::new().with("g", 1.0));
        assert!(refusal.unwrap_err().to_string().contains("not finite"));
    }
}

#[test]
fn a_matrix_too_large_to_save_at_every_stop_is_computed_again() {
    let source = "const n = 9; qubits n; param t; param p
        for k in 0..5 { ry(t + k) 0..n; for i in 0..n { cx i, (i + 1) % n }; depolarize(p) 0..n }
        expect Z(0) + X(4) + Z(7) * Z(8)";
    let (exact, at) = (compiled(source), [("t", 0.2), ("p", 0.01)]);
    let expected = ["t", "p"].map(|name| (name, slope(&exact, &at, name, 1e-5)));
    for options in [cpu()].into_iter().chain(tiers().take(1)) {
        let program = Program::new(Circuit::parse(source).unwrap(), &options).unwrap();
        let found = program.jacobian(&Values::new().with("t", 0.2).with("p", 0.01)).unwrap();
        for (name, expected) in expected {
            let found = found.get(name).unwrap().data()[0];
            assert!(
                expected.abs() > 1e-3 && (found - expected).abs() < 1e-5,
                "{name}: {found}, not {expected}"
            );
        }
    }
}

fn bricks(qubits: usize, layers: usize) -> String {
    format!(
        "const n = {qubits}; qubits n; param t
         for k in 0..{layers} {{
             ry(t) 0..n; amplitude_damp(0.02) 0..n
             for i in 0..n - 1 {{ if i % 2 == k % 2 {{ cx i, i + 1; depolarize2(0.01) i, i + 1 }} }}
         }}\n"
    )
}

#[test]
fn a_shallow_noisy_circuit_of_a_hundred_qubits_is_exact() {
    let values = Values::new().with("t", 0.4);
    let wide = compiled(&(bricks(100, 3) + "for i in 0..n { expect Z(i) }"));
    let narrow = compiled(&(bricks(8, 3) + "expect Z(4)")).jacobian(&values).unwrap();
    let results = wide.run(&values, &Request::new().jacobian()).unwrap();
    assert_eq!(results.method, Method::Density);
    let [wide, narrow] = [results.jacobian.unwrap(), narrow].map(|it| it.get("t").unwrap().data().to_vec());
    assert!((wide[50] - narrow[0]).abs() < 1e-12 && narrow[0].abs() > 0.1);
}

#[test]
fn an_estimate_never_passes_for_an_exact_number() {
    let values = Values::new().with("t", 0.4);
    let source = |qubits| bricks(qubits, 80) + "expect Z(n / 2)";
    let with_errors = Request::new().outputs().standard_errors();
    let small = compiled(&source(4)).run(&values, &with_errors).unwrap();
    assert!(small.method == Method::Density && small.standard_errors.is_none());

    for qubits in [18, 20, 40] {
        let refusal = compiled(&source(qubits)).expect(&values).unwrap_err();
        let text = refusal.to_string();
        assert!(matches!(refusal, Error::Memory { needed, .. } if needed >= 16 << (2 * qubits)), "{text}");
        assert!(
            text.contains(&format!("matrix of {qubits} qubits")) && text.contains("trajectories"),
            "{text}"
        );
    }
    let allowed = Program::new(Circuit::parse(&source(12)).unwrap(), &cpu().trajectories(4)).unwrap();
    let results = allowed.run(&values, &Request::new().outputs()).unwrap();
    assert!(results.method == Method::Trajectories && results.standard_errors.is_some());
    assert!(results.method_reason.unwrap().contains("against"));

    let dynamic = compiled("qubits 1; bits c[1]; h 0; measure 0 -> c[0]; bit_flip(0.1) 0; expect Z(0)");
    let results = dynamic.run(&Values::new(), &with_errors).unwrap();
    assert!(results.method == Method::Density && results.standard_errors.is_none());
}

#[test]
fn shots_take_the_cheaper_method() {
    let method = |qubits, shots| {
        let results =
            compiled(&bricks(qubits, 2)).run(&Values::new().with("t", 0.4), &Request::new().shots(shots));
        results.unwrap().method
    };
    assert_eq!([method(3, 100_000), method(14, 10)], [Method::Density, Method::Trajectories]);
}

#[test]
fn a_reset_is_a_channel_and_a_noisy_circuit_has_no_state() {
    let program = compiled("qubits 2; h 0; cx 0, 1; reset 0; bit_flip(0.25) 0; probs 0, 1");
    let found = program.expect(&Values::new()).unwrap();
    assert!(found.data().iter().zip([0.375, 0.125, 0.375, 0.125]).all(|(a, b)| (a - b).abs() < 1e-12));
    assert!(program.state(&Values::new()).unwrap_err().to_string().contains("density matrix"));
    assert!((program.top(&Values::new(), 4).unwrap()[0][3].1 - 0.125).abs() < 1e-12);
}

#[test]
fn a_strength_out_of_range_is_named_even_where_no_output_needs_it() {
    let program = compiled("qubits 2; input p; depolarize(2 * p) 1; expect Z(0)");
    let refusal = program.expect(&Values::new().with("p", [0.1, 0.6])).unwrap_err().to_string();
    assert!(
        ["`depolarize`", "1.2", "`p` is 0.6", "sample 1"].iter().all(|it| refusal.contains(it)),
        "{refusal}"
    );
}

#[test]
fn trained_relaxation_and_readout_errors_keep_their_digits_on_many_qubits() {
    for noise in ["amplitude_damp(g)", "readout_error(g, 0.02)"] {
        let source = format!(
            "qubits 9; param g; for i in 0..9 {{ ry(1 + i) i }}; for i in 0..8 {{ crx(0.5) i, i + 1 }}
             {noise} 0..9; rx(0.1) 0..9; expect {}",
            Vec::from_iter((0..9).map(|qubit| format!("Z({qubit})"))).join(" * ")
        );
        let (single, values) =
            (Program::new(Circuit::parse(&source).unwrap(), &cpu()).unwrap(), Values::new().with("g", 0.01));
        let [found, expected] = [single, compiled(&source)].map(|program| {
            let results = program.run(&values, &Request::new().outputs().jacobian()).unwrap();
            [results.outputs.unwrap().data()[0], results.jacobian.unwrap().get("g").unwrap().data()[0]]
        });
        assert!(
            found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-5),
            "{noise}: {found:?}, not {expected:?}"
        );
    }
}

#[test]
fn each_result_is_the_same_alone_and_with_the_others_under_readout_errors() {
    let program = compiled("qubits 1; param t; rx(t) 0; s 0; readout_error(0.3, 0.1) 0; expect Z(0)");
    let (values, none) = (Values::new().with("t", 0.9), Request::new().seed(1));
    let all = program
        .run(&values, &none.outputs().jacobian().state().top(2).shots(50).density_matrix(&[0]))
        .unwrap();
    assert_eq!(
        all.outputs.unwrap(),
        program.run(&values, &none.outputs().jacobian()).unwrap().outputs.unwrap()
    );
    assert_eq!(all.jacobian.unwrap(), program.jacobian(&values).unwrap());
    assert!((all.top[0][0].1 - 0.45f64.cos().powi(2)).abs() < 1e-12);
    assert_eq!(all.samples, program.sample(&values, 50, Some(1)).unwrap());
    assert_eq!(format!("{:?}", all.state.unwrap()), format!("{:?}", program.state(&values).unwrap()));
    assert_eq!(all.density_matrix.unwrap().shape, [2, 2]);
}

#[test]
fn noise_after_the_last_measurements_leaves_shots_static() {
    let source =
        "qubits 60; bits c[60]; x 0..60; amplitude_damp(1) 0; measure 0..60 -> c; amplitude_damp(0.5) 0..60";
    let results = compiled(source).run(&Values::new(), &Request::new().shots(9)).unwrap();
    assert_eq!((results.method, results.samples[0].counts()[&("1".repeat(59) + "0")]), (Method::Density, 9));
}

#[test]
fn a_huge_angle_turns_a_noisy_qubit_as_it_does_any() {
    let at = |noise| {
        compiled(&format!("qubits 1; input t; rx(t) 0; {noise}; expect Z(0)"))
            .expect(&Values::new().with("t", 1e308))
    };
    assert!(
        (at("amplitude_damp(0) 0; rx(0.1) 0").unwrap().data()[0] - at("rx(0.1) 0").unwrap().data()[0]).abs()
            < 1e-12
    );
}

#[test]
fn second_derivatives_keep_their_digits_in_a_matrix_of_many_buffers() {
    let circuits = [
        "ry(w[0]) 0; rx(w[1]) 1; cx 0, 1; amplitude_damp(0.3) 1; expect Y(1) * Z(0)",
        "h 0; rzz(w[0]) 0, 1; depolarize(0.2) 0; u3(w[1], w[0], 0.4) 1; crx(w[1]) 1, 0; expect X(0) + Z(1)",
    ];
    let values = Values::new().with("w", [0.4, 0.9]).with("v", [1.0, 0.5]);
    for (options, gates) in tiers().take(1).flat_map(|it| circuits.map(|gates| (it.clone(), gates))) {
        let answer = |options: Options| {
            let circuit = Circuit::parse(&format!("qubits 2; param w[2]; {gates}")).unwrap();
            let program = Program::new(circuit, &options.precision(Precision::F64)).unwrap();
            numbers(program.run(&values, &Request::new().along(&[&[("w", "v")]]).jacobian()).unwrap())
        };
        let (expected, found) = (answer(cpu()), answer(options.max_buffer(256)));
        assert!(
            found.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-12),
            "{found:?}, not {expected:?}"
        );
    }
}
