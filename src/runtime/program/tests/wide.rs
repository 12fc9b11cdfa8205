//! Circuits that no state vector holds.

use super::super::choice::FORCED_REUSE;
use crate::compile::dynamic::reuse::Reuse;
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
fn known_shapes_need_few_live_qubits() {
    let shots = Request::new().shots(1_000_000);
    for (source, most) in [(bricks(100, 12), 13), (tree(10), 11), (fourier(40, 12345), 9)] {
        let live = live_qubits(&compiled(&source), &shots).unwrap();
        assert!(live <= most, "{live} in {source}");
    }
    assert_eq!(live_qubits(&compiled(&bricks(10, 6)), &shots), None);
}

#[test]
fn finished_qubits_control_later_gates() {
    let number = 0x9e37_79b9_7f4a;
    let results = compiled(&fourier(48, number)).run(&Values::new(), &Request::new().shots(100)).unwrap();
    assert_eq!(Vec::from_iter(results.samples[0].counts()), [(format!("{number:048b}"), 100)]);
    assert_eq!(results.method, Method::Branches);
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
