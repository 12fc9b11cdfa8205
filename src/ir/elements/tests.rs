//! The verifier against each kind of fault, and the printer against the parser.

use super::verify::Bounds;
use super::{Element, parse};
use crate::ir::job::Condition;
use crate::ir::plan::{ControlledX, Linear};

const BOUNDS: Bounds = Bounds { qubits: 3, columns: 2, is_unitary: true };
const EVERY_FORM: &str = "\
qubits 3, initial 1, columns 2
rotation(a0 - 0.5 a1 + 0.1) 0 if 1 & !2 @0
x 2 @0
x 1 if !0 @4
phase(-a1 - 0.0000001) on odd 0^2 if 1 @2
phase(0) @3
dense 2 0 [0 1 0 0; -1i 0 0 0; 0 0 0.6-0.8i 0; 0 0 0 -0.6+0.8i] @5
global(2 a0 + 3.141592653589793)
wires 2 0 1
";

#[test]
fn every_form_is_valid_and_prints_as_it_was_read() {
    let circuit = parse::circuit(EVERY_FORM);
    assert_eq!(circuit.to_string(), EVERY_FORM);
    assert_eq!(BOUNDS.verify_wires(&circuit.wires), Ok(()));
    circuit.elements.iter().for_each(|held| assert_eq!(BOUNDS.verify_element(&held.element, 0), Ok(())));
}

#[test]
fn each_fault_of_an_element_is_named() {
    for (text, fault) in [
        ("rotation(1) 3", "a wire is out of range"),
        ("x 200", "a wire is out of range"),
        ("x 0 if !3", "a wire is out of range"),
        ("phase(1) on odd 0^63", "a wire is out of range"),
        ("dense 0 3 [1 0 0 0; 0 1 0 0; 0 0 1 0; 0 0 0 1]", "a wire is out of range"),
        ("rotation(1) 0 if 0", "a wire appears twice"),
        ("x 1 if 0 & !1", "a wire appears twice"),
        ("phase(1) on odd 0^1 if 1", "a wire appears twice"),
        ("dense 1 1 [1 0 0 0; 0 1 0 0; 0 0 1 0; 0 0 0 1]", "a wire appears twice"),
        ("rotation(inf) 0", "an angle is not finite"),
        ("phase(inf a0) if 0", "an angle is not finite"),
        ("rotation(a2) 0", "a column is out of range"),
        ("phase(a1 + a0)", "an angle's columns do not rise"),
        ("phase(a0 + a0)", "an angle's columns do not rise"),
        ("phase(0 a0)", "a column has the weight 0"),
        ("dense 0 1 [1 0 0 0; 0 1 0 0; 0 0 1 0; 0 0 0 1.00001]", "the matrix is not unitary"),
        ("dense 0 1 [1 0 0 0; 1 0 0 0; 0 0 1 0; 0 0 0 1]", "the matrix is not unitary"),
        ("dense 0 1 [1 0 0 0; 0 1 0 0; 0 0 1 0; 0 0 0 NaN]", "the matrix is not unitary"),
    ] {
        let element = &parse::circuit(&format!("qubits 3\n{text}")).elements[0].element;
        assert_eq!(BOUNDS.verify_element(element, 7), Err(format!("{fault} in `{text} @7`")));
    }
}

#[test]
fn faults_that_text_cannot_spell_are_named() {
    let stray = Element::ControlledX(ControlledX { target: 0, controls: Condition { mask: 2, value: 6 } });
    assert!(BOUNDS.verify_element(&stray, 0).unwrap_err().starts_with("a control's value lies outside"));
    let undefined = Element::phase_on(0, Linear::constant(f64::NAN));
    assert!(BOUNDS.verify_element(&undefined, 0).unwrap_err().starts_with("an angle is not finite"));
}

#[test]
fn a_wire_map_must_be_a_permutation() {
    for wires in [&[0, 1][..], &[0, 1, 1], &[0, 1, 3], &[0, 1, 200], &[0, 1, 2, 3]] {
        assert_eq!(BOUNDS.verify_wires(wires), Err("the wire map is not a permutation".to_owned()));
    }
}
