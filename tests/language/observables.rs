//! Observables in `expect` statements and as text.

use qcc::{Observable, Source};

use super::{assert_refused, ir, parse};

fn printed(text: &str) -> String {
    let mut circuit = parse("qubits 13");
    circuit.add_expectation(&text.parse().unwrap_or_else(|error| panic!("{error}"))).unwrap();
    circuit.to_string()["qubits 13\nexpect ".len()..].trim().to_owned()
}

#[test]
fn products_are_multiplied_out() {
    for (text, want) in [
        ("(X(0) + 2) * (Z(1) - 1) / 2", "0.5 * X(0) * Z(1) - 0.5 * X(0) + Z(1) - 1.0"),
        ("X(0) * Y(0) * X(1) * Y(1)", "-1.0 * Z(0) * Z(1)"),
        ("(Z(0) + Z(1)) ** 2", "2.0 + 2.0 * Z(0) * Z(1)"),
        ("P1(0) * Z(0) * I(1)", "-1.0 * P1(0)"),
        ("sum i in 0..0 { Z(i) }", "0.0"),
    ] {
        assert_eq!(ir(&format!("qubits 2; expect {text}")), format!("expect {want}"));
    }
    assert_refused("qubits 1; expect X(0) * Y(0)", "not Hermitian");
    assert_refused("qubits 1; param w; expect w * X(0) * Y(0)", "not Hermitian");
}

#[test]
fn typed_forms() {
    for text in [
        "0.5 Z0 Z12 - X2",
        "0.5*Z(0)*Z(12) + -1 * X(2)",
        "Z12Z0/2−X_2",
        "# H\n0.5 z0 z12\n-1 x2\n",
        "5e-1 Z0 Z12 - 1X2",
    ] {
        assert_eq!(printed(text), "0.5 * Z(0) * Z(12) - 1.0 * X(2)", "{text}");
    }
    assert_eq!(printed("0.5 Z0\n2 P1(3)"), "0.5 * Z(0) + 2.0 * P1(3)");
    assert_eq!(printed("H(1)"), "0.7071067811865476 * X(1) + 0.7071067811865476 * Z(1)");
    assert_eq!(printed("Projector(array([1, 0]), wires=[3, 2])"), "P0(2) * P1(3)");
}

#[test]
fn hamiltonians_as_openfermion_and_pennylane_print_them() {
    let want: Observable = "-0.09706626816762856 - 0.045 X0 X1 Y2 Y3 + 0.17 Z0 + 0.12 Z0 Z2".parse().unwrap();
    for name in ["openfermion", "pennylane"] {
        assert_eq!(Observable::load(format!("tests/language/samples/{name}.txt")).unwrap(), want, "{name}");
    }
    assert_eq!(printed("  (-0.5) [I0]\n+ (0.25) [Z0 Z1]"), "-0.5 + 0.25 * Z(0) * Z(1)");
    assert_eq!(printed("0.5 * X(0) @ Z(1)\n+ -1.0 * I()"), "0.5 * X(0) * Z(1) - 1.0");
}

#[test]
fn ambiguous_text_is_refused() {
    for text in ["", "ZZ", "Z", "P01", "Z0 2", "Z0\nZ1", "0.5j Z0", "Z(0, 1)", "X('a')", "1e999 Z0", "Z0 / 0"]
    {
        assert!(Source::text(text).parse_observable().is_err(), "{text}");
    }
}
