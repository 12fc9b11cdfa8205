//! OpenQASM 3's inputs of whole numbers and of angles.

use std::f64::consts::{PI, TAU};

use qcc::{Source, Values};

use super::{assert_close, assert_refused, assert_turns, expectations, parse, program, state};

#[test]
fn an_input_that_only_switches_gates_leaves_the_circuit_static() {
    let text = |kind: &str, n: &str, bits: &str| {
        format!(
            "OPENQASM 3; qubit[3] q; {kind} int n{n}; {kind} bit[3] b{bits}; h q[2];
            for int i in [0:2] if (b[i]) x q[i];
            if (n > 1 && n % 2 == 1) {{ cu(1, 2, 3, 4) q[2], q[0]; swap q[0], q[1]; }} else h q[1];
            switch ((n ^ b) | 2) {{ case 2 {{ y q[0]; }} case -2, 7 {{ ccx q[2], q[0], q[1]; }} }}
            rx(n * 0.3) q[0]; pow(n / 2) @ t q[2];"
        )
    };
    let bound = text("input", "", "");
    assert!(!parse(&bound).is_dynamic());
    for (n, bits) in [(0, 0), (3, 4), (-3, 1), (2, 7), (5, 2)] {
        let values = Values::new().with("n", f64::from(n)).with("b", f64::from(bits));
        let known = text("const", &format!(" = {n}"), &format!(" = {bits}"));
        assert_close(&state(&bound, &values), &state(&known, &Values::new()), &known);
    }
}

#[test]
fn each_sample_of_a_batch_takes_its_own_course() {
    let text = "OPENQASM 3; qubit[3] q; input uint n; input array[bool, 2] f; bit c;
        for int i in [0:n - 1] x q[i]; if (f[1]) c = measure q[0]; if (c == n) ry(pi / 2) q[2];";
    let values = Values::new().with("n", [0.0, 1.0, 2.0]).with("f", [0.0, 1.0]);
    let got = expectations(text, &["Z0", "Z1", "X2"], &values);
    let want = [1.0, 1.0, 1.0, -1.0, 1.0, 1.0, -1.0, -1.0, 0.0];
    assert!(got.len() == 9 && got.iter().zip(want).all(|(a, b)| (a - b).abs() < 1e-12), "{got:?}");
}

#[test]
fn an_input_must_fit_its_type() {
    let text = "OPENQASM 3; qubit q; input int[4] n; rx(n) q;";
    for wrong in [8.0, -9.0, 0.5] {
        let bound = program(parse(text)).state(&Values::new().with("n", wrong)).unwrap_err();
        let defined = Source::text(text).define("n", wrong).parse().unwrap_err();
        assert!([bound, defined].iter().all(|it| it.to_string().contains("whole number from -8 to 7")));
    }
}

#[test]
fn an_integer_input_can_be_fixed_when_the_program_is_read() {
    let text = "OPENQASM 3; input int n; qubit[n] q; x q[0:n - 2];";
    let circuit = Source::text(text).define("n", 4.0).parse().unwrap();
    assert_eq!((circuit.qubits(), circuit.gates(), circuit.values().len()), (4, 3, 0));
    assert_refused(text, "with `-D` or `define`");
}

#[test]
fn an_angle_wraps_and_only_a_narrow_one_is_rounded() {
    let values = Values::new().with("a", -1.0);
    assert_turns("OPENQASM 3; qubit q; input angle[4] a; ry(a / 2) q;", &values, 6.0 * PI / 8.0);
    assert_turns("OPENQASM 3; qubit q; input angle[32] a; ry(a[31] + 2 * a[29]) q;", &values, 1.0);
    let text = "OPENQASM 3; qubit q; input angle a; ry(3 * a / 2) q;";
    let angle = (TAU - 3.0) / 2.0;
    assert_turns(text, &values, angle);
    let mut circuit = parse(text);
    circuit.add_expectation(&"Z0".parse().unwrap()).unwrap();
    let slope = program(circuit).jacobian(&values).unwrap().get("a").unwrap().data()[0];
    assert!((slope + 1.5 * angle.sin()).abs() < 1e-12);
}

#[test]
fn a_remainder_has_its_slope_at_zero() {
    let text = "OPENQASM 3; qubit q; input float t; ry(mod(t, 2)) q;";
    assert_turns(text, &Values::new().with("t", -7.5), -1.5);
    let mut circuit = parse(text);
    circuit.add_expectation(&"X0".parse().unwrap()).unwrap();
    let slope = program(circuit).jacobian(&Values::new().with("t", 0.0)).unwrap().get("t").unwrap().data()[0];
    assert!((slope - 1.0).abs() < 1e-12);
}
