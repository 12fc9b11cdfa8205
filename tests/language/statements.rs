//! The qcc language.

use qcc::{Array, Circuit, Source};

use super::{assert_refused, files, ir, parse, read};

fn constant(text: &str) -> f64 {
    Source::text(text).parse_constant().unwrap().data()[0]
}

#[test]
fn arithmetic() {
    for (text, want) in [
        ("7 / 2", 3.5),
        ("-7 // 2", -4.0),
        ("7 // -2", -4.0),
        ("7.5 // 2", 3.0),
        ("-7 % 3", 2.0),
        ("-7 % -3", 2.0),
        ("-0.5 % 2", 1.5),
        ("-2 ** 2", -4.0),
        ("2 ** 3 ** 2", 512.0),
        ("2 ** -1", 0.5),
        ("(2 ** 100 + 1) % 2 ** 70", 1.0),
        ("9223372036854775807 + 1 > 0", 1.0),
        ("6 & 3 == 2", 1.0),
        ("1 << 2 + 1", 8.0),
        ("0 && 1 / 0", 0.0),
        ("!0 || 1 / 0", 1.0),
        ("~5", -6.0),
        ("0xff + 0b11 + 0o7 + 1_000", 1265.0),
        ("log2(1024) + log10(1000)", 13.0),
        ("min(2, 3) + max(2, 3) + popcount(7)", 8.0),
        ("len([[1, 2], [3]]) + len(0..7 by 2)", 6.0),
        ("sum i in 5..0 by -2 { i }", 9.0),
        ("([1, 2] * 3 + [10, 20])[1]", 26.0),
        ("[[1, 2], [3, 4]][0..2, 1][1]", 4.0),
        ("sign(-1e300) * 100 + sign(0) * 10 + sign(conj(1e-300))", -99.0),
        ("abs(3 + 4j)", 5.0),
    ] {
        assert_eq!(constant(text), want, "{text}");
    }
}

#[test]
fn statements_end_at_line_ends_unless_something_is_open() {
    let text =
        "qubits 3\nrx(1 +\n 2\n) 0 # comment\ncx 0,\n 1; ctrl @\n x 1, 1 +\n 1\nif 0 { x 0 }\nelse { y 0 }";
    assert_eq!(ir(text), "rx(3.0) 0; cx 0, 1; ctrl @ x 1, 2; y 0");
    assert_eq!(ir("qubits 3; x (1 + 1) % 3"), "x 2");
}

#[test]
fn ranges_fill_operands_or_repeat_a_one_qubit_gate() {
    assert_eq!(
        ir("qubits 4; h 0..2, 3; h 2..2; ccx 3..0 by -1; cx [2, 0]"),
        "h 0; h 1; h 3; ccx 3, 2, 1; cx 2, 0"
    );
    assert_eq!(ir("qubits 3; ctrl(2) @ z 0..3; ctrl(0) @ x 1"), "ctrl(2) @ z 0, 1, 2; x 1");
    assert_refused("qubits 4; cx 0..4", "takes 2 qubits");
}

#[test]
fn modifiers_take_operands_from_the_left_and_apply_from_the_right() {
    assert_eq!(ir("qubits 3; negctrl @ ctrl @ x 2, 0, 1"), "negctrl @ ctrl @ x 2, 0, 1");
    assert_eq!(ir("qubits 3; ctrl @ inv @ { s 0; t 1 } 2"), "ctrl @ inv @ t 2, 1; ctrl @ inv @ s 2, 0");
    assert_eq!(ir("qubits 3; ctrl @ evolve(0.5) 2, -2 * X(0) * Z(1)"), "ctrl @ evolve(-1.0) 2, X(0) * Z(1)");
}

#[test]
fn keywords_are_contextual_and_gates_have_their_own_names() {
    assert_eq!(ir("qubits 1; input x; x 0; rx(x) 0"), "input x; x 0; rx(x) 0");
    assert_eq!(ir("const for = 0; const sum = 1; qubits sum; gate expect q { y q }; expect for"), "y 0");
    assert_eq!(ir("qubits 1; param θ\u{302}; rx(θ\u{302}) 0"), "param θ\u{302}; rx(θ\u{302}) 0");
    assert_eq!(ir("qubits 1; param `a b`; rx(`a b`) 0"), "param `a b`; rx(`a b`) 0");
}

#[test]
fn a_gate_sees_what_precedes_its_definition() {
    let text =
        "qubits 1; const a = 1; gate g q { rx(a) q; h q }; gate h q { h q; z q }; for a in [5] { g 0; h 0 }";
    assert_eq!(ir(text), "rx(1.0) 0; h 0; h 0; z 0");
    assert_refused("qubits 1; gate g q { rx(i) q }; for i in 0..1 { g 0 }", "`i` is not declared");
}

#[test]
fn a_gate_takes_arrays() {
    let text = "qubits 2; param w[2, 2]; gate layer(a, on) { for i in on { ry(a[i]) i } }; layer(w[1], 0..2)";
    assert_eq!(ir(text), "param w[2, 2]; ry(w[1, 0]) 0; ry(w[1, 1]) 1");
}

#[test]
fn known_jumps_leave_no_trace() {
    let text = "qubits 9; const all = 0..10 ** 12; for i in all { if i == 1 { continue }; if i == 3 { break }; x i }";
    assert_eq!(ir(text), "x 0; x 2");
}

#[test]
fn defines_override_constants() {
    let source = Source::text("const n = 1; const e = []; qubits n; for r in e { rzz(r[2]) r[0..2] }");
    let edges = Array::from([[0.0, 2.0, 0.5], [1.0, 0.0, 2.0]]);
    let circuit = source.clone().define("n", 3.0).define("e", edges).parse().unwrap();
    assert_eq!(circuit.to_string(), "qubits 3\nrzz(0.5) 0, 2\nrzz(2.0) 1, 0\n");
    let error = |name, value: f64| source.clone().define(name, value).parse().unwrap_err().to_string();
    assert!(error("N", 1.0).contains("did you mean `n`"));
    assert!(error("n", 1.5).contains("whole number"));
    assert!(error("n", f64::NAN).contains("not a finite number"));
}

#[test]
fn printed_circuits_parse_back_to_themselves() {
    let folders = ["tests/language/samples", "tests/language/corpus", "examples"];
    for path in folders.into_iter().flat_map(|folder| files(folder, &["qcc", "qasm"])) {
        let circuit = Circuit::load(&path).unwrap();
        let again = parse(&circuit.to_string());
        assert_eq!(again.to_string(), circuit.to_string(), "{}", path.display());
        assert_eq!(
            format!("{:?}", Vec::from_iter(again.values())),
            format!("{:?}", Vec::from_iter(circuit.values()))
        );
    }
}

#[test]
fn version_1_keeps_its_meaning() {
    insta::assert_snapshot!(parse(&read("tests/language/samples/version-1.qcc")).to_string());
}

#[test]
fn every_encoding_and_line_end_reads_the_same() {
    let text = "# é\nqubits 2\nh 0\ncx 0, 1\n";
    let wide = |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect::<Vec<u8>>();
    let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    for bytes in [
        marked.clone().into_bytes(),
        text.replace('\n', "\r").into_bytes(),
        text.replace(' ', "\u{a0}").into_bytes(),
        text.chars().map(|c| c as u8).collect(),
        wide(&marked, u16::to_le_bytes),
        wide(&marked, u16::to_be_bytes),
        wide(text, u16::to_le_bytes),
        marked.chars().flat_map(|c| u32::from(c).to_le_bytes()).collect(),
    ] {
        assert_eq!(Source::bytes(bytes).unwrap().parse().unwrap().to_string(), "qubits 2\nh 0\ncx 0, 1\n");
    }
    assert!(Source::bytes(*b"\x93NUMPY\x01\x00v\x00{").unwrap_err().to_string().contains("not text"));
}

#[test]
fn min_and_max_are_exact_beside_a_far_bound() {
    let program =
        crate::program(crate::parse("qubits 1; param t; ry(max(min(t, 1e18), -1e18)) 0; expect Z(0)"));
    let values = qcc::Values::new().with("t", 1.0);
    assert!((program.expect(&values).unwrap().data()[0] - 1f64.cos()).abs() < 1e-9);
    assert!((program.jacobian(&values).unwrap().get("t").unwrap().data()[0] + 1f64.sin()).abs() < 1e-9);
}
