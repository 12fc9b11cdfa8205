//! Where a noise model puts its errors, read from the printed circuit, and what it refuses.

use qcc::{Block, Builder, Circuit, NoiseModel, Values};
use serde_json::{Value, json};

use super::{expectations, parse};

fn read(errors: &[Value]) -> qcc::Result<NoiseModel> {
    NoiseModel::from_json(&json!({ "errors": errors }).to_string())
}

/// A Pauli string that strikes with this probability.
fn error(operation: &str, paulis: &str, probability: f64) -> Value {
    let qubits = Vec::from_iter(0..paulis.len());
    let string = |letters: &str| json!([{"name": "pauli", "qubits": qubits, "params": [letters]}]);
    json!({"type": "qerror", "id": "0a", "operations": [operation], "probabilities": [1.0 - probability, probability],
        "instructions": [string(&"I".repeat(paulis.len())), string(paulis)]})
}

/// An error that always takes these steps.
fn certain(operation: &str, steps: Value) -> Value {
    json!({"type": "qerror", "operations": [operation], "probabilities": [1], "instructions": [steps]})
}

fn readout(p01: f64, p10: f64) -> Value {
    json!({"type": "roerror", "operations": ["measure"], "probabilities": [[1.0 - p01, p01], [p10, 1.0 - p10]]})
}

fn with(mut error: Value, field: &str, value: Value) -> Value {
    error[field] = value;
    error
}

/// The noisy circuit's statements. A flip of one qubit is `!` with its probability, and any `kraus` is `!`.
/// The circuit's printed form must take the same errors.
#[track_caller]
fn placed(errors: &[Value], circuit: &Circuit, for_shots: bool) -> String {
    let model = read(errors).unwrap();
    let [printed, direct] = [&parse(&circuit.to_string()), circuit].map(|circuit| {
        let text = model.applied_to(circuit, for_shots).unwrap().to_string();
        parse(&text);
        let short = |line: &str| match line.trim().rsplit_once(')') {
            Some((head, qubits)) if head.starts_with("kraus") => format!("!{qubits}"),
            _ => line.trim().replace("pauli_channel(", "!").replace(", 0.0, 0.0)", ""),
        };
        let declares = |line: &&str| ["qubits", "bits", "var", "input"].iter().any(|it| line.starts_with(it));
        text.lines().filter(|line| !declares(line)).map(short).collect::<Vec<_>>().join("; ")
    });
    assert_eq!(printed, direct);
    direct
}

#[track_caller]
fn for_shots(errors: &[Value], text: &str) -> String {
    placed(errors, &parse(text), true)
}

#[test]
fn listed_qubits_replace_the_default_in_their_order_only() {
    let errors = [
        with(error("x", "X", 0.5), "gate_qubits", json!([[1]])),
        error("x", "X", 0.25),
        with(error("x", "X", 0.125), "gate_qubits", json!([[1], [2]])),
        with(error("cx", "XZ", 0.5), "gate_qubits", json!([[1, 0]])),
    ];
    assert_eq!(
        for_shots(&errors, "qubits 3; x 0..3; cx 0, 1; cx 1, 0; bit_flip(0.1) 0"),
        "x 0; !0.25 0; x 1; !0.5 1; !0.125 1; x 2; !0.125 2; cx 0, 1; cx 1, 0; ! 1, 0; bit_flip(0.1) 0"
    );
}

#[test]
fn gates_go_by_qiskits_names() {
    let errors =
        [error("u", "X", 0.5), error("u1", "X", 0.25), error("sdg", "X", 0.125), error("cx", "XX", 0.5)];
    let calls = "U(1,1,1) q[0]; u3(1,1,1) q[0]; u1(1) q[0]; p(1) q[0]; inv @ s q[0]; s q[0];";
    assert_eq!(
        for_shots(&errors, &format!("OPENQASM 3; qubit[2] q; {calls}")),
        "u(1.0, 1.0, 1.0) 0; !0.5 0; u3(1.0, 1.0, 1.0) 0; u1(1.0) 0; !0.25 0; p(1.0) 0; inv @ s 0; !0.125 0; s 0"
    );
    assert_eq!(for_shots(&[error("mcx", "XXXX", 0.5)], "qubits 4; c3x 0..4"), "c3x 0, 1, 2, 3; ! 0, 1, 2, 3");
    assert_eq!(
        for_shots(&errors, "qubits 2; CX 0, 1; ctrl @ x 1, 0; negctrl @ x 0, 1"),
        "cx 0, 1; ! 0, 1; ctrl @ x 1, 0; ! 1, 0; negctrl @ x 0, 1"
    );
}

#[test]
fn a_definition_is_one_operation_if_the_model_or_qiskit_knows_it() {
    let text =
        "qubits 2; gate inner a { x a }; gate outer a, b { inner b; h a }; outer 1, 0; inv @ outer 0, 1";
    let (x, inner, outer) = (error("x", "X", 0.5), error("inner", "X", 0.25), error("outer", "XZ", 0.5));
    let errors = [x, inner, outer];
    assert_eq!(for_shots(&errors[..1], text), "x 0; !0.5 0; h 1; inv @ h 0; inv @ x 1; !0.5 1");
    assert_eq!(for_shots(&errors[..2], text), "x 0; !0.25 0; h 1; inv @ h 0; inv @ x 1; !0.25 1");
    assert_eq!(for_shots(&errors, text), "x 0; h 1; ! 1, 0; inv @ h 0; inv @ x 1; ! 0, 1");

    let own = "qreg q[2]; gate ecr a, b { x a; } ecr q[1], q[0];";
    assert_eq!(for_shots(&errors, own), "x 1");
    let native = [error("x", "X", 0.5), error("ecr", "XZ", 0.5)];
    assert!(for_shots(&native, "qreg q[2]; ecr q[1], q[0];").ends_with("h 0; x 1; ! 1, 0"));
    assert_eq!(for_shots(&[error("cx", "XZ", 0.5)], "qreg q[2]; cnot q[1], q[0];"), "cx 1, 0; ! 1, 0");
}

#[test]
fn errors_stay_in_the_block_of_their_operation() {
    let errors = [error("delay", "X", 0.5), error("reset", "X", 0.25), error("id", "X", 0.125)];
    let text = "OPENQASM 3; qubit[2] q; bit c; delay[1ns]; c = measure q[0]; barrier q; nop q;
        if (c) { id q[1]; delay[1ns] q[0]; } else { delay[1ns] q[1]; } delay[1ns] q[0];
        while (c) { reset q[0]; c = measure q[0]; }";
    assert_eq!(
        for_shots(&errors, text).replace(" != 0", "").replace("[0]", ""),
        "!0.5 0; !0.5 1; measure 0 -> c; if c {; id 1; !0.125 1; !0.5 0; } else {; !0.5 1; }; !0.5 0; \
         while c {; reset 0; !0.25 0; measure 0 -> c; }"
    );
    assert_eq!(for_shots(&errors, "qreg q[1]; opaque delay(t) a; delay(10) q[0];"), "!0.5 0");
    assert!(!parse("OPENQASM 3; qubit q; bit c; c = measure q; delay[1ns] q;").is_dynamic());
}

#[test]
fn a_gate_whose_angle_is_measured_gets_one_error() {
    let text = "OPENQASM 3; qubit[2] q; bit[2] c; c = measure q; rz(0.5 * uint[2](c)) q[0];";
    let noisy = for_shots(&[error("rz", "X", 0.5)], text);
    assert!(noisy.ends_with("; !0.5 0") && noisy.matches("!0.5").count() == 1, "{noisy}");
}

#[test]
fn a_circuit_with_too_many_names_runs_but_takes_no_model() {
    let circuit = parse("OPENQASM 3; qubit[1000] q; for int i in [0:1000] { delay[1ns]; }");
    let refusal = read(&[error("delay", "X", 0.5)]).unwrap().applied_to(&circuit, true).unwrap_err();
    assert!(refusal.to_string().contains("more than 1000000"), "{refusal}");
}

#[test]
fn a_builder_names_runs_of_gates_with_any_label() {
    let long = format!("exp(-it `{}`)\n", "XX + ".repeat(200));
    let mut builder = Builder::new(2).unwrap();
    for (name, gates) in [(&*long, 2), ("wait", 0), (&long[1..], 1)] {
        builder.begin(Block::Named { name: name.to_owned(), qubits: vec![1], whole: true }).unwrap();
        (0..gates).for_each(|_| builder.gate("x", &[], &[1]).unwrap());
        builder.end().unwrap();
        builder = Builder::from(parse(&builder.to_circuit().unwrap().to_string()));
    }
    let errors = [error(&long, "X", 0.5), error("wait", "X", 0.25), error("x", "X", 0.125)];
    let circuit = builder.finish().unwrap();
    assert_eq!(placed(&errors, &circuit, true), "x 1; x 1; !0.5 1; !0.25 1; x 1");
    assert_eq!(circuit.gates(), 3);
}

#[test]
fn the_errors_of_measurements_spare_the_outputs() {
    let errors = [error("measure", "X", 0.5), with(readout(0.25, 0.125), "gate_qubits", json!([[0]]))];
    let both = |text: &str| [true, false].map(|for_shots| placed(&errors, &parse(text), for_shots));
    assert_eq!(both("qubits 2; h 0"), ["h 0; !0.5 0; !0.5 1; readout_error(0.25, 0.125) 0", "h 0"]);
    let last = "measure 0 -> c[0]; measure 1 -> c[1]";
    assert_eq!(
        both("qubits 2; bits c[2]; measure 0, 1 -> c"),
        [&format!("!0.5 0; !0.5 1; readout_error(0.25, 0.125) 0; {last}"), last]
    );
    let [_, outputs] = both("qubits 3; bits c[3]; measure 0..3 -> c; h 1; if c[0] == 1 { h 1 }");
    let start = format!("!0.5 0; !0.5 1; measured_bit_error(0.25, 0.125) 0; {last}; measure 2");
    assert!(outputs.starts_with(&start), "{outputs}");
    let [shots, _] = both("qubits 2; bits c[2]; measure 1 -> c[1]; prepare([0, 1]) 0; measure 0 -> c[0]");
    assert!(shots.contains("]) 0; readout_error(0.25, 0.125) 0; !0.5 0; measure 0"), "{shots}");
}

#[test]
fn each_kind_of_step_does_what_it_says() {
    let check = |error: Value, text: &str, observables: &[&str], wanted: &[f64]| {
        let noisy = read(&[error]).unwrap().applied_to(&parse(&format!("qubits 2; {text}")), false).unwrap();
        let found = expectations(&noisy.to_string(), observables, &Values::new());
        assert!(found.iter().zip(wanted).all(|(a, b)| (a - b).abs() < 1e-12), "{noisy}\n{found:?}");
    };
    check(error("cz", "IX", 0.25), "cz 1, 0", &["Z0", "Z1"], &[1.0, 0.5]);
    let steps = json!([{"name": "x", "qubits": [1]}, {"name": "cx", "qubits": [1, 0]}, {"name": "reset", "qubits": [1]},
        {"name": "rx", "qubits": [1], "params": [0.5], "label": "drift"}]);
    check(certain("cz", steps), "cz 0, 1", &["Z0", "Y1"], &[-1.0, -0.5f64.sin()]);
    let turn =
        json!([{"name": "unitary", "qubits": [0], "params": [[[0.6, [0, 0.8]], [[0, 0.8], [0.6, 0]]]]}]);
    check(certain("id", turn), "id 0", &["Y0", "Z0"], &[0.96, -0.28]);
    let decay = json!([{"name": "kraus", "qubits": [0], "params": [[[1, 0], [0, 0.6]], [[0, 0.8], [0, 0]]]}]);
    check(certain("h", decay), "h 0", &["X0", "Z0"], &[0.6, 0.64]);
    let string = |letters| json!([{"name": "pauli", "qubits": [0, 1], "params": [letters]}]);
    let lindblad = json!({"type": "plerror", "operations": ["cz"], "instructions": [string("XX"), string("IY")], "rates": [0.1, 0.2]});
    check(lindblad, "cz 0, 1", &["Z0", "Z1", "Z0 Z1"], &[-0.6, -0.2, -0.4].map(f64::exp));
}

#[test]
fn what_cannot_be_applied_is_refused_by_name() {
    let flip = || error("x", "X", 0.5);
    let step = |step: Value| certain("x", json!([step]));
    let resets = vec![json!({"name": "reset", "qubits": [0]}); 20];
    for (error, cause) in [
        (with(flip(), "type", json!("reset")), "error 1, of `x`: its type is `reset`"),
        (with(flip(), "noise_qubits", json!([[1]])), "unknown field `noise_qubits`"),
        (with(flip(), "rates", json!([1, 1])), "and no `rates`"),
        (with(flip(), "operations", json!([])), "names no `operations`"),
        (with(flip(), "gate_qubits", json!([[0, 1]])), "acts on 1 qubit, but `gate_qubits` lists 2"),
        (with(flip(), "gate_qubits", json!([])), "`gate_qubits` is empty"),
        (with(flip(), "probabilities", json!([0.5, 0.25])), "add up to 0.75"),
        (with(flip(), "probabilities", json!([1.5, -0.5])), "the probability 1.5"),
        (with(flip(), "probabilities", json!([1])), "has 2 entries, but `probabilities` has 1"),
        (error("x", "XXXXX", 0.5), "acts on 5 qubits, and the limit is 4"),
        (error("x", "Q", 0.5), "`Q` is not a string of I, X, Y and Z"),
        (step(json!({"name": "measure", "qubits": [0]})), "the instruction `measure` is not supported"),
        (step(json!({"name": "x", "qubits": [0], "conditional": 0})), "unknown field `conditional`"),
        (step(json!({"name": "cx", "qubits": [0]})), "its `cx` acts on 2 qubits, but is given 1"),
        (step(json!({"name": "cx", "qubits": [0, 0]})), "qubit 0 is given twice"),
        (step(json!({"name": "rx", "qubits": [0]})), "`rx` has the wrong `params`"),
        (step(json!({"name": "kraus", "qubits": [0]})), "`kraus` needs at least one"),
        (step(json!({"name": "kraus", "qubits": [0], "params": [[[1, 0], [0, 0]]]})), "not trace-preserving"),
        (step(json!({"name": "unitary", "qubits": [0], "params": [[[1, 0]]]})), "and square"),
        (certain("x", resets.into()), "more than 16384 Kraus operators"),
        (with(readout(0.0, 0.0), "probabilities", json!(vec![[0.25; 4]; 4])), "readout error on 2 qubits"),
        (with(readout(0.0, 0.0), "operations", json!(["x"])), "only belong to `measure`"),
    ] {
        let found = read(&[error]).unwrap_err().to_string();
        assert!(found.contains(cause), "`{cause}` is not in `{found}`");
    }
    for text in ["", "[[]]", "{}", r#"{"errors": [], "x90_gates": ["u3"]}"#] {
        assert!(NoiseModel::from_json(text).is_err(), "{text}");
    }
    for (error, text, cause) in [
        (
            error("cx", "X", 0.5),
            "qubits 2; cx 0, 1",
            "its error for `cx` acts on 1 qubit, but `cx` acts on 2",
        ),
        (flip(), "OPENQASM 3; input bool b; qubit q; if (b) x q;", "whether or where a `x` acts"),
        (error("wait", "X", 0.5), "qubits 1; named wait 0 {}; prepare([1]) 0", "before its `prepare`"),
    ] {
        let found = read(&[error]).unwrap().applied_to(&parse(text), true).unwrap_err().to_string();
        assert!(found.contains(cause), "`{cause}` is not in `{found}`");
    }
}

#[test]
fn a_circuit_that_was_not_written_for_the_model_is_warned_of() {
    let device = [error("sx", "X", 0.5), with(error("cz", "XX", 0.5), "gate_qubits", json!([[0, 1]]))];
    let warnings =
        |errors, text: &str| read(errors).unwrap().warnings(&parse(&format!("qubits 3; {text}"))).concat();
    assert_eq!(warnings(&device, "sx 0; rz(1) 0; cz 0, 1; bit_flip(0.1) 0"), "");
    assert_eq!(warnings(&device[1..], "h 0; cz 0, 1"), "");
    assert!(warnings(&device, "h 0; cx 0, 1").contains("no gate of the circuit gets an error"));
    assert!(warnings(&device, "sx 0; h 0; cx 0, 1").contains("no errors for `cx`, `h`, only for `cz`, `sx`"));
    assert!(warnings(&device, "sx 0; cz 0, 2").contains("no errors for `cz` on [0, 2]"));
}

#[test]
fn models_are_equal_by_their_errors() {
    let [used, fresh, other] =
        [0.5, 0.5, 0.25].map(|probability| read(&[error("x", "X", probability)]).unwrap());
    used.applied_to(&parse("qubits 1; x 0"), true).unwrap();
    assert!(used == fresh && used != other);
}

#[test]
fn a_postselection_takes_the_errors_of_a_measurement() {
    let errors = [error("measure", "X", 0.25), readout(0.125, 0.5)];
    let circuit = parse("qubits 2; bits c[1]; h 0; postselect(1) 0; measure 1 -> c");
    assert_eq!(
        placed(&errors, &circuit, false),
        "h 0; !0.25 0; measured_bit_error(0.125, 0.5) 0; postselect(1) 0; measure 1 -> c[0]"
    );
    assert_eq!(
        placed(&errors, &circuit, true),
        "h 0; !0.25 0; readout_error(0.125, 0.5) 0; readout_error(0.125, 0.5) 1; postselect(1) 0; !0.25 1; \
         measure 1 -> c[0]"
    );
}

#[test]
fn outputs_feel_a_measurement_that_a_snapshot_or_a_postselection_follows() {
    let circuit = parse("qubits 3; bits c[3]; measure 0..3 -> c; snapshot probs 0; postselect(0) 1");
    assert_eq!(
        placed(&[error("measure", "X", 0.25)], &circuit, false),
        "!0.25 0; !0.25 1; measure 0 -> c[0]; measure 1 -> c[1]; measure 2 -> c[2]; snapshot probs 0; !0.25 1; \
         postselect(0) 1"
    );
}
