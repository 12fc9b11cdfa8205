use console::measure_text_width;

use super::*;
use crate::{Builder, Expr};

fn drawn(source: &str, width: usize) -> String {
    Circuit::parse(source).unwrap().draw().text(width).unwrap()
}

#[test]
fn every_kind_of_gate_has_its_mark() {
    let source = "qubits 4; input x[2]; param w[2, 3]
        h 0; cx 0, 2; negctrl @ inv @ t 3, 1; cswap 0, 1, 3; cz 2, 3
        rx(-(x[0] + 1) * w[1, 2] / 2) 0; cp(-3 * pi / 4) 1, 2; rzz(0.12345) 0, 1
        single_excitation(1e-5) 3, 2; evolve(sin(x[1])) X(0) * Y(3); ctrl @ gphase(pi) 1
        expect 0.5 * Z(0) * Z(1) - P1(2); probs 3";
    insta::assert_snapshot!(drawn(source, 100));
}

#[test]
fn classical_control_comes_after_its_measurement() {
    let source = "qubits 3; bits c[2]; h 0; h 0; measure 0 -> c[0]
        if c[0] == 1 { x 2 }
        if c[0] == 0 { cx 1, 2 } else { reset 1 }";
    insta::assert_snapshot!(drawn(source, 100));
}

#[test]
fn postselections_and_snapshots_are_drawn() {
    let source = "qubits 2; h 0; snapshot expect Z(0); cx 0, 1; postselect(1) 1; snapshot probs 0, 1; h 0";
    insta::assert_snapshot!(drawn(source, 100));
    let svg = Circuit::parse(source).unwrap().draw().svg(100).unwrap();
    assert!(svg.contains(">postselect(1)<") && svg.contains(">snapshot &lt;Z0&gt;<"), "{svg}");
}

#[test]
fn folding_keeps_every_gate_within_the_width() {
    let source = "qubits 5; bits c[1]; input a_long_name_for_an_input[40]
        for k in 0..40 { ry(a_long_name_for_an_input[k]) k % 5; cx k % 5, (k + 2) % 5 }
        measure 0 -> c[0]; if c[0] == 1 { h 1; h 2 }
        for i in 0..5 { expect Z(i) }";
    for width in [20, 33, 80, 500] {
        let text = drawn(source, width);
        assert!(text.lines().all(|line| measure_text_width(line) <= width), "{width}:\n{text}");
        assert_eq!((text.matches("┤RY").count(), text.matches('⊕').count()), (40, 40));
    }
}

#[test]
fn any_width_is_taken() {
    let drawing = Circuit::parse("qubits 2; for k in 0..9 { h 0; cx 0, 1 }").unwrap().draw();
    assert_eq!(drawing.text(0).unwrap(), drawing.text(20).unwrap());
    assert_eq!(drawing.svg(usize::MAX).unwrap(), drawing.svg(1000).unwrap());
}

#[test]
fn many_idle_wires_are_left_out() {
    let text = drawn("qubits 156; h 120; cx 120, 155", 80);
    assert_eq!(text, "q120: ─┤H├─●─\n           │\nq155: ─────⊕─\n\nNot drawn: 154 idle qubits.\n");
}

#[test]
fn names_stay_text() {
    let mut builder = Builder::new(1).unwrap();
    let angle: Vec<Expr> = builder.input("a", &[]).unwrap();
    builder.gate("rx", &angle, &[0]).unwrap();
    let mut circuit = builder.finish().unwrap();
    circuit.values[0].name = "<script>&\"\u{1b}".to_owned();
    let drawing = circuit.draw();
    assert!(drawing.svg(100).unwrap().contains(">RX(&lt;script&gt;&amp;&quot;\u{fffd})</text>"));
    assert!(!drawing.text(100).unwrap().contains('\u{1b}'));
}

#[test]
fn huge_circuits_are_cut_short_or_refused() {
    assert!(
        drawn("qubits 1; for i in 0..50000 { h 0 }", 200)
            .ends_with("Only the first 10000 operations are drawn.\n")
    );
    let wide = Circuit::parse("qubits 2000; h 0..2000").unwrap();
    assert!(wide.draw().text(80).unwrap_err().to_string().contains("2000 wires"));
}
