//! OpenQASM 2 and 3, and their dialects.

use qcc::{Circuit, Error, Values};

use super::{assert_close, assert_refused, ir, parse, state};

fn three(body: &str) -> String {
    format!("OPENQASM 3.0; include \"stdgates.inc\"; qubit[6] q;\n{body}")
}

#[test]
fn a_file_without_a_version_is_version_2_unless_it_uses_version_3() {
    assert_eq!(ir("// qubits 3\nqreg q[1]; rx(1/2) q[0]; rx(2^3) q;"), "rx(0.5) 0; rx(8.0) 0");
    assert_eq!(ir("qubit q; rx(1/2) q; rx(2^3) q;"), "rx(0.0) 0; rx(1.0) 0");
    assert_eq!(ir("qreg q[2]; ctrl @ x q[0], q[1];"), "ctrl @ x 0, 1");
    assert_eq!(ir("h $1;"), "h 1");
}

#[test]
fn a_gates_parameters_are_real() {
    assert_eq!(
        ir(&three("gate g(a) p { rx(a / 2) p; } g(1) q[0]; pow(1/2) @ p(1) q[0];")),
        "rx(0.5) 0; p(0.5) 0"
    );
}

#[test]
fn slices_and_aliases() {
    for (operand, want) in [
        ("q[1:3]", "123"),
        ("q[:1]", "01"),
        ("q[4:]", "45"),
        ("q[-2:]", "45"),
        ("q[0:2:5]", "024"),
        ("q[5:-2:0]", "531"),
        ("q[:-1:]", "543210"),
        ("q[{4, 0, -1}]", "405"),
        ("q[2:5][1:2][1]", "4"),
        ("q[4:5] ++ q[0] ++ q[{2}]", "4502"),
        ("q[3:2]", ""),
    ] {
        assert_eq!(
            ir(&three(&format!("let a = {operand}; x a;"))).replace(['x', ' ', ';'], ""),
            want,
            "{operand}"
        );
    }
    assert_refused(&three("x q[0:6];"), "index 6 is out of range");
    assert_refused("qreg q[2]; x q[-1];", "index -1 is out of range");
}

#[test]
fn registers_broadcast() {
    assert_eq!(
        ir(&three("cx q[0:1], q[2:3]; ctrl @ x q[5], q[0:1];")),
        "cx 0, 2; cx 1, 3; ctrl @ x 5, 0; ctrl @ x 5, 1"
    );
    assert_eq!(
        ir(&three("ctrl @ gphase(1) q[0:1]; gphase(2) q;")),
        "ctrl @ gphase(1.0) 0; ctrl @ gphase(1.0) 1; gphase(2.0)"
    );
}

#[test]
fn known_variables_stay_out_of_the_circuit() {
    let text = "int i = 0; float a = 1; while (i < 3) { rx(a) q[i]; i += 2; a /= 2; }
        const uint[3] k = 13; for int j in [0:2] if (k[j]) x q[j];
        switch (i) { case 1, 4 { y q[0]; } default { z q[0]; } }";
    assert_eq!(ir(&three(text)), "rx(1.0) 0; rx(0.5) 2; x 0; x 2; y 0");
}

#[test]
fn types_convert_their_values() {
    for (declaration, want) in [
        ("int[4] v = 9", -7.0),
        ("uint[4] v = -1", 15.0),
        ("int v = int(-2.7)", -2.0),
        ("int v = -7 / 2", -3.0),
        ("int v = -7 % 2", -1.0),
        ("bool v = 5", 1.0),
        ("const bit[4] v = ~\"0011\"", 12.0),
        ("const bit[4] v = \"0110\" << 2", 8.0),
        ("const bit[4] v = rotr(\"0011\", 1)", 9.0),
        ("uint[4] w = 6; int v = w[1:2]", 3.0),
        ("angle[2] v = -pi / 2 - 0.1", 1.5 * std::f64::consts::PI),
        ("float[32] v = 0.1", f64::from(0.1f32)),
        ("float v = -7.5 % 2", -1.5),
        ("complex[float[64]] z = 1 + 2im; z *= z; float v = real(z) + 10 * imag(z)", 37.0),
        ("duration d = 2us - 500ns; float v = 2 * d / 1us", 3.0),
        ("int[32] w = 15; w[4:7] = \"1010\"; int v = w", 175.0),
        ("int v = int(\"01\" ++ \"11\")", 13.0),
        ("int v; for int i in [1:2] { i *= 10; v += i; }", 30.0),
        ("array[int, 2, 3] w = {{1, 2, 3}, {4, 5, 6}}; int v = sizeof(w, 1) + w[1, 0]", 7.0),
    ] {
        assert_eq!(
            ir(&three(&format!("{declaration}; rx(v) q[0];"))),
            format!("rx({want:?}) 0"),
            "{declaration}"
        );
    }
}

#[test]
fn timing_and_harmless_pragmas_do_nothing() {
    let text = "stretch s; duration d = durationof({ x q[0]; }) + 2.5us; delay[d / 2 + s] q; barrier;
        pragma compiler level 3\n@hint fast\nbox[10ns] { x q[0]; }\n#pragma braket result sample z(q[0])\n";
    assert_eq!(ir(&three(text)), "x 0");
}

#[test]
fn brakets_unitary_has_its_first_qubit_most_significant() {
    let text = "#pragma braket unitary([[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1], [0, 0, 1.0 + 0im, 0]]) q[0], q[1]\n";
    assert!(ir(&three(text)).ends_with("]]) 1, 0"));
}

#[test]
fn valid_programs_that_cannot_run_say_so() {
    for statement in [
        "extern f(int) -> int;",
        "defcal x $0 { }",
        "cal { }",
        "defcalgrammar \"openpulse\";",
        "output float e;",
        "input duration d;",
        "#pragma braket crosstalk(0.1) q[0]",
        "pragma ibm.noise_model device",
        "bit c = measure q[0]; rx(sin(c)) q[0];",
        "bit c = measure q[0]; x q[c:3];",
        "bit c = measure q[0]; float a = 1; while (c) { a += 1; c = measure q[1]; }",
        "opaque magic a; magic q[0];",
        "x $0;",
        "rx(10ns / 5dt) q[0];",
    ] {
        let Err(Error::Source(errors)) = Circuit::parse(&three(statement)) else { panic!("{statement}") };
        let first = errors.iter().next().unwrap();
        assert!(first.message().starts_with("not supported: ") && first.line() == 2, "{errors}");
    }
}

#[test]
fn a_files_own_gate_beats_a_built_in_one() {
    assert_eq!(
        ir("qreg q[2]; gate swap a, b { x a; } gate r a { y a; } swap q[0], q[1]; r q[1];"),
        "x 0; y 1"
    );
    // A dialect's gate keeps its meaning, whatever the file does with the names that it uses.
    assert_eq!(ir("qreg pi[2]; gate rzz(t) a, b { } ZZ pi[0], pi[1];"), "rzz(1.5707963267948966) 0, 1");
}

#[test]
fn qiskits_inputs_form_an_array() {
    let circuit = parse(&three("input float _w_1_; input float a; input float _w_0_; rx(_w_1_) q[0];"));
    let shapes: Vec<_> = circuit.values().map(|value| (value.name(), value.shape())).collect();
    assert_eq!(shapes, [("w", &[2][..]), ("a", &[])]);
    assert_eq!(
        Vec::from_iter(circuit.values().next().unwrap().element_names()),
        [("_w_1_", 1), ("_w_0_", 0)]
    );
}

#[test]
fn a_file_includes_its_neighbours() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("lib")).unwrap();
    let load = |name: &str, text: &str| {
        std::fs::write(folder.path().join(name), text).unwrap();
        Circuit::load(folder.path().join(name))
            .map(|circuit| circuit.gates())
            .map_err(|error| error.to_string())
    };
    let _ = load("lib/inner.inc", "gate inner(t) a { rx(1 / t) a; }");
    let _ = load("lib/outer.inc", "include \"inner.inc\"; gate outer(t) a { inner(t) a; h a; }");
    assert_eq!(load("a.qasm", "include \"lib/outer.inc\"; qreg q[2]; outer(1) q;"), Ok(4));
    let through = load("a.qasm", "include \"lib/outer.inc\"; qreg q[2]; outer(0) q;").unwrap_err();
    assert!(
        ["inner.inc:1:22", "outer.inc:1:40", "a.qasm:1:37"].iter().all(|it| through.contains(it)),
        "{through}"
    );
    assert!(load("b.qasm", "include \"b.qasm\";").unwrap_err().contains("includes itself"));
    assert!(load("c.qasm", "include \"lib\";").unwrap_err().contains("no such file"));
    assert_refused("include \"Cargo.toml\";", "did not come from a file");
}

#[test]
fn a_loop_variable_is_a_copy_in_the_declared_type() {
    let same = |typed: &str, plain: &str| {
        let lowered = |body: &str| crate::ir(&format!("OPENQASM 3; qubit q; {body}"));
        assert_eq!(lowered(typed), lowered(plain));
    };
    same("for float t in {1, 3} rx(t / 2) q;", "rx(0.5) q; rx(1.5) q;");
    same("for float t in [1:1] rx(t / 4) q;", "rx(0.25) q;");
    same("for uint[2] k in {1} { if (~k == 2) x q; }", "x q;");
    let copied = "OPENQASM 3; qubit[2] q; bit[2] c; x q[0]; c[0] = measure q[0];
        for bit b in {c[0]} { c[0] = 0; if (b) x q[1]; } c[1] = measure q[1];";
    assert_eq!(Vec::from_iter(crate::counts(crate::parse(copied), 10).into_keys()), ["10"]);
}

#[test]
fn a_whole_constant_refuses_a_fraction() {
    let source =
        |n: f64| qcc::Source::text("OPENQASM 3; const int n = 2; qubit[n] q;").define("n", n).parse();
    assert_eq!(source(3.0).unwrap().qubits(), 3);
    assert!(source(2.7).unwrap_err().to_string().contains("2.7 is not a whole number"));
}

#[test]
fn u_has_its_specified_phase_under_a_control_or_a_power() {
    let after = |body: &str| state(&three(&format!("h q[0]; ry(1) q[1]; {body}")), &Values::new());
    let own_x = "gate g a { U(pi, 0, pi) a; gphase(-pi / 2); }";
    for (text, same) in [
        (&*format!("{own_x} ctrl @ g q[0], q[1];"), "cx q[0], q[1];"),
        (&format!("{own_x} negctrl @ inv @ g q[0], q[1];"), "negctrl @ x q[0], q[1];"),
        (&format!("{own_x} pow(0.5) @ g q[1];"), "sx q[1];"),
        ("ctrl @ U(1, 2, 3) q[0], q[1];", "cu(1, 2, 3, 0.5) q[0], q[1];"),
        ("ctrl @ u3(1, 2, 3) q[0], q[1];", "cu(1, 2, 3, -2.5) q[0], q[1];"),
        ("ctrl @ u2(2, 3) q[0], q[1];", "cu(pi / 2, 2, 3, -2.5) q[0], q[1];"),
        ("ctrl @ gpi(0) q[0], q[1];", "cx q[0], q[1];"),
        // Qiskit's exports keep Qiskit's phases.
        ("U(pi, 0, pi) q[1]; u3(pi, 0, pi) q[0];", "x q[0:1];"),
        ("gate cx c, t { ctrl @ U(pi, 0, pi) c, t; } cx q[0], q[1];", "cx q[0], q[1];"),
    ] {
        assert_close(&after(text), &after(same), text);
    }
    assert_eq!(ir("qubits 2; ctrl @ U(1, 2, 3) 0, 1"), "ctrl @ u(1.0, 2.0, 3.0) 0, 1");
}
