//! Circuits that no state vector holds.

use super::super::choice::FORCED_REUSE;
use crate::compile::dynamic::reuse::Reuse;
use crate::testing::Sketch;
use crate::testing::dynamic::sparse;
use crate::{Circuit, Error, InspectOptions, Method, Options, Precision, Program, Request, Values};

fn compiled(source: &str) -> Program {
    Program::new(Circuit::parse(source).unwrap(), &Options::new().device("cpu")).unwrap()
}

fn live_qubits(program: &Program, request: &Request<'_>) -> Option<u64> {
    let plan = serde_json::to_value(program.inspect(request, &InspectOptions::new()).unwrap()).unwrap();
    plan["reuse"]["live_qubits"].as_u64()
}

/// The qubits are numbered out of order, so that their numbers tell nothing.
fn bricks(qubits: usize, layers: usize) -> String {
    format!(
        "qubits {qubits}; param t
         for l in 0..{layers} {{
             for q in 0..{qubits} {{ ry(t + q + l) 37 * q % {qubits} }}
             for i in 0..({qubits} - l % 2) // 2 {{ cx 37 * (2 * i + l % 2) % {qubits}, 37 * (2 * i + l % 2 + 1) % {qubits} }}
         }}
         rx(0.4) 0..{qubits}\n"
    )
}

fn tree(levels: usize) -> String {
    let qubits = 1 << levels;
    let mut source = format!("qubits {qubits}; param t; ry(t) 0..{qubits}\n");
    for step in (0..levels).map(|level| 1 << level) {
        for first in (0..qubits).step_by(2 * step) {
            let [a, b] = [first, first + step].map(|qubit| 27 * qubit % qubits);
            source += &format!("cry(0.2) {b}, {a}; crx(0.3) {a}, {b}; ry(0.1) {a}\n");
        }
    }
    source
}

/// The inverse Fourier transform of the state that stands for a number, spelled with CX.
fn fourier(qubits: usize, number: u64) -> String {
    let mut source = format!("qubits {qubits}\n");
    for qubit in 0..qubits {
        let turns = (number % (2 << qubit)) as f64 / (qubit as f64).exp2();
        source += &format!("h {qubit}; p({turns} * pi) {qubit}\n");
    }
    for qubit in 0..qubits {
        for earlier in 0..qubit {
            let half = -std::f64::consts::FRAC_PI_2 / ((qubit - earlier) as f64).exp2();
            let pair = format!("cx {qubit}, {earlier}");
            source +=
                &format!("p({half}) {qubit}; {pair}; p(-({half})) {earlier}; {pair}; p({half}) {earlier}\n");
        }
        source += &format!("h {qubit}\n");
    }
    source
}

#[test]
fn reordered_shots_match_the_oracle() {
    FORCED_REUSE.set(Some(Reuse::Always));
    for seed in 0..150 {
        let trial = sparse(seed, 4 + seed as usize % 5).finish();
        trial.check_shots(
            &Program::new(trial.circuit.clone(), &Options::new().device("cpu")).unwrap(),
            20_000,
        );
    }
}

#[test]
fn chains_match_the_oracle() {
    FORCED_REUSE.set(Some(Reuse::Always));
    for seed in 0..24 {
        let mut sketch = Sketch::new(seed, 8);
        let all = sketch.random.qubits(8, 8);
        for near in all.windows(2 + seed as usize % 2) {
            sketch.add_gates(near, 4);
            sketch.add_named(&["ry"], &near[..1], 1);
        }
        sketch.add_named(&["cx", "x"], &all, seed as usize % 3);
        let (trial, precision) = (sketch.finish(), if seed < 12 { Precision::F32 } else { Precision::F64 });
        let program =
            Program::new(trial.circuit.clone(), &Options::new().device("cpu").precision(precision)).unwrap();
        trial.check_shots(&program, 20_000);
    }
}

#[test]
fn the_gates_of_a_chain_do_not_run_for_each_shot() {
    let outputs = String::from_iter((0..100).map(|qubit| format!("expect P1({qubit})\n")));
    let (program, values) = (compiled(&(bricks(100, 4) + &outputs)), Values::new().with("t", 0.3));
    let results = program.run(&values, &Request::new().shots(40_000).seed(1)).unwrap();
    assert!(results.stats.forward_runs < 4000, "{:?}", results.stats);
    let counts = results.samples[0].counts();
    let alone = Program::new(program.circuit().clone(), &Options::new().device("cpu").threads(1)).unwrap();
    assert!(alone.sample(&values, 40_000, Some(1)).unwrap()[0].counts() == counts);
    for (qubit, expected) in program.expect(&values).unwrap().data().iter().enumerate() {
        let ones: u64 = counts.iter().filter(|it| it.0.as_bytes()[99 - qubit] == b'1').map(|it| it.1).sum();
        assert!((ones as f64 / 40_000.0 - expected).abs() < 0.012, "{ones} at {qubit}");
    }
}

#[test]
fn known_shapes_need_few_live_qubits() {
    let shots = Request::new().shots(1_000_000);
    for (source, most) in [(bricks(100, 12), 13), (tree(10), 11), (fourier(40, 12345), 9)] {
        let live = live_qubits(&compiled(&source), &shots).unwrap();
        assert!(live <= most, "{live} in {source}");
    }
    assert_eq!(live_qubits(&compiled(&bricks(10, 6)), &shots), None);
    // Another order would take less time here, but twice the memory.
    let monitored = "qubits 24; bits c[24]
        for l in 0..24 { ry(1) 0..24; for q in l % 2..23 by 2 { crx(1) q, q + 1 }; measure 7 * l % 24 -> c[l] }
        ry(1) 0..24; for q in 0..23 { crx(1) q, q + 1 }; for q in 0..23 { crx(1) 23 - q, 22 - q }; measure 0..24 -> c";
    assert!(live_qubits(&compiled(monitored), &Request::new().shots(1)).is_none_or(|live| live < 24));
}

#[test]
fn finished_qubits_control_later_gates() {
    let number = 0x9e37_79b9_7f4a;
    let results = compiled(&fourier(48, number)).run(&Values::new(), &Request::new().shots(100)).unwrap();
    assert_eq!(Vec::from_iter(results.samples[0].counts()), [(format!("{number:048b}"), 100)]);
    assert_eq!(results.method, Method::Branches);
}

#[test]
fn noise_keeps_no_finished_qubit_live() {
    for body in [
        "ry(0.7) 0; depolarize(0.01) 0; for q in 0..299 { cry(0.9) q, q + 1 }",
        "ry(0.7) 0; readout_error(0.01, 0.01) 0; for q in 0..299 { cry(0.9) q, q + 1 }",
        "x 299; h 0..300; for q in 0..299 { cx q, 299; depolarize(0.01) 299 }; h 0..300",
    ] {
        let (program, shots) = (compiled(&format!("qubits 300; {body}")), Request::new().shots(100));
        assert!(live_qubits(&program, &shots).unwrap() <= 9);
        assert_eq!(program.run(&Values::new(), &shots).unwrap().samples[0].shots(), 100);
    }
}

#[test]
fn arithmetic_on_known_qubits_is_worked_out_in_any_spelling() {
    let (a, b) = (0x9e37_79b9_7f4a_u64, 0xc2b2_ae3d_27d4_u64);
    let source = format!(
        "qubits 98
         gate flip a, b {{ rz(pi / 2) b; sx b; rz(pi / 2) b; cz a, b; u2(0, pi) b }}
         gate both a, b, c {{
             h c; flip b, c; tdg c; flip a, c; t c; flip b, c; tdg c; flip a, c; t b; t c; h c
             flip a, b; t a; tdg b; flip a, b
         }}
         for i in 0..48 {{ if {a} >> i & 1 == 1 {{ x 2 * i + 2 }}; if {b} >> i & 1 == 1 {{ x 2 * i + 1 }} }}
         for q in 0..96 by 2 {{ flip q + 2, q + 1; flip q + 2, q; both q, q + 1, q + 2 }}
         flip 96, 97
         for i in 0..48 {{ const q = 94 - 2 * i; both q, q + 1, q + 2; flip q + 2, q; flip q, q + 1 }}"
    );
    let counts = compiled(&source).sample(&Values::new(), 10, None).unwrap()[0].counts();
    let sums = counts.keys().map(|bits| u64::from_str_radix(&String::from_iter(bits.chars().step_by(2)), 2));
    assert_eq!(Vec::from_iter(sums), [Ok(a + b)]);
}

#[test]
fn shots_and_outputs_of_a_wide_circuit_agree() {
    let program = compiled(&(tree(6) + "expect Z(0)"));
    let results =
        program.run(&Values::new().with("t", 0.6), &Request::new().outputs().shots(4000).seed(1)).unwrap();
    let ones: u64 = results.samples[0].counts().iter().filter(|it| it.0.ends_with('1')).map(|it| it.1).sum();
    assert!((1.0 - ones as f64 / 2000.0 - results.outputs.unwrap().data()[0]).abs() < 0.06);
    assert_eq!(results.method, Method::Density);
}

#[test]
fn a_term_on_every_qubit_is_exact_and_differentiable() {
    // Undoing the cluster state leaves each qubit turned by t.
    let parity = Vec::from_iter((0..90).map(|qubit| format!("Z({qubit})"))).join(" * ");
    let source = format!(
        "qubits 90; param t; ry(t) 0..90; for q in 0..89 {{ crx(0.5) q, q + 1; crx(-0.5) q, q + 1 }}; expect {parity}"
    );
    let options = Options::new().device("cpu").precision(Precision::F64);
    let program = Program::new(Circuit::parse(&source).unwrap(), &options).unwrap();
    let results = program.run(&Values::new().with("t", 0.1), &Request::new().outputs().jacobian()).unwrap();
    let (value, slope) =
        (results.outputs.unwrap().data()[0], results.jacobian.unwrap().get("t").unwrap().data()[0]);
    assert!(
        (value - 0.1f64.cos().powi(90)).abs() < 1e-9 && (slope + 90.0 * value * 0.1f64.tan()).abs() < 1e-9
    );
}

#[test]
fn a_circuit_that_stays_too_wide_is_refused_with_its_live_qubits() {
    for (source, live) in
        [(bricks(100, 44), 45), (bricks(100, 44) + "reset 0; h 0", 45), (bricks(50, 200), 50)]
    {
        let (program, values) =
            (compiled(&format!("{source}; expect X(13) * Z(49)")), Values::new().with("t", 0.1));
        let error = program.sample(&values, 100, None).unwrap_err();
        let message = error.to_string();
        assert!(
            matches!(error, Error::Memory { .. }) && message.contains(&format!("{live} live qubits")),
            "{message}"
        );
        assert!(program.expect(&values).unwrap_err().to_string().contains("live qubits"));
    }
}
