//! `postselect` and `snapshot`, as they are read, built and printed.

use qcc::{Block, Builder, Integer};

use super::{assert_refused, ir, parse};

#[test]
fn postselections_broadcast_and_stand_in_branches() {
    let text = "qubits 3; bits c[1]; const v = 1; postselect(v) 0..2; measure 2 -> c
        while c == 1 { postselect(1 - v) 2; measure 0 -> c }";
    assert_eq!(
        ir(text),
        "bits c[1]; postselect(1) 0; postselect(1) 1; measure 2 -> c[0]; while c == 1 {; postselect(0) 2; \
         measure 0 -> c[0]; }"
    );
    assert_eq!(parse(&parse(text).to_string()), parse(text));
    let circuit = parse("qubits 1; h 0; postselect(0) 0");
    assert_eq!((circuit.is_dynamic(), circuit.depth(), circuit.gates()), (true, 2, 1));
}

#[test]
fn snapshots_are_outputs_in_the_order_of_the_text() {
    let text = "qubits 2; gate g q { h q }; expect X(1); probs 0
        for step in 0..2 { g 0; if step == 0 { snapshot expect Z(0) } else { snapshot probs 1 }; expect Y(step) }
        named step 0 { expect 2; snapshot expect 3 }";
    let mut circuit = parse(text);
    assert_eq!(parse(&circuit.to_string()), circuit);
    assert_eq!((circuit.is_dynamic(), circuit.depth()), (false, 2));
    circuit.add_expectation(&"Z1".parse().unwrap()).unwrap();
    assert_eq!(Vec::from_iter(circuit.snapshots()), [3..4, 5..7, 9..10]);
    assert_eq!(
        Vec::from_iter(circuit.output_labels()).join(", "),
        "<X1>, P(q0 = 0), P(q0 = 1), <Z0> at snapshot 1, <Y0>, P(q1 = 0) at snapshot 2, P(q1 = 1) at snapshot 2, \
         <Y1>, <2>, <3> at snapshot 3, <Z1>"
    );
}

#[test]
fn a_definition_holds_both() {
    let text =
        "qubits 2; gate step(v) a, b { cx a, b; postselect(v) b; snapshot expect Z(a); snapshot probs b }
        for i in 0..2 { step(i) i, 1 - i }";
    let circuit = parse(text);
    let printed = circuit.to_string();
    assert_eq!(parse(&printed), circuit);
    assert!(printed.contains("postselect(0) 1") && printed.contains("postselect(1) 0"), "{printed}");
    assert_eq!(Vec::from_iter(circuit.snapshots()), [0..1, 1..3, 3..4, 4..6]);
}

#[test]
fn their_keywords_stay_free_as_names() {
    let values =
        "qubits 1; input snapshot; bits postselect[1]; rx(snapshot) 0; postselect = 1; postselect[0] ^= 1
        postselect(0) 0; snapshot probs 0";
    assert_eq!(parse(&parse(values).to_string()), parse(values));
    let gates = "qubits 2; const probs = 1; gate postselect(t) q { rx(t) q }; gate snapshot q { h q }
        postselect(1) 0; snapshot probs; ctrl @ snapshot 0, 1; snapshot probs 0";
    assert_eq!(ir(gates), "rx(1.0) 0; h 1; ctrl @ h 0, 1; snapshot probs 0");
}

#[test]
fn misplaced_and_malformed_ones_are_refused() {
    for (text, cause) in [
        ("postselect 0", "write `postselect(0)` or `postselect(1)`"),
        ("postselect(2) 0", "cannot be postselected on 2"),
        ("postselect(t) 0", "use a `const` here"),
        ("postselect(c) 0", "measured bits"),
        ("postselect(0) 2", "out of range"),
        ("ctrl @ { postselect(0) 1 } 0", "cannot stand under `ctrl`"),
        ("inv @ postselect(0) 1", "cannot be modified"),
        ("gate g q { postselect(0) q }; inv @ g 0", "cannot stand under `ctrl`"),
        ("gate unused q { postselect(v) q }", "`v`"),
        ("postselect(0) 0; prepare([1, 1]) 0", "needs fresh qubits"),
        ("snapshot Z(0)", "expected `expect` or `probs`"),
        ("snapshot probs 0, 0", "given twice"),
        ("if c == 1 { snapshot probs 0 }", "a snapshot cannot be modified, or depend on a measurement"),
        ("while c == 1 { snapshot probs 0 }", "a snapshot cannot"),
        ("for i in 0..2 { snapshot probs 0; if c == 1 { break } }", "a snapshot cannot"),
        ("inv @ { snapshot expect Z(0) }", "a snapshot cannot"),
        ("gate g q { snapshot probs q }; if c == 1 { g 0 }", "a snapshot cannot"),
        ("gate g q { snapshot probs q }; pow(2) @ g 0", "a snapshot cannot"),
        ("gate unused q { snapshot expect Z(r) }", "`r`"),
        ("snapshot expect Z(0); prepare([1, 1]) 0", "needs fresh qubits"),
    ] {
        assert_refused(&format!("qubits 2; input t; bits c[1]; {text}"), cause);
    }
}

#[test]
fn the_builder_makes_what_the_text_does() -> qcc::Result<()> {
    let mut builder = Builder::new(2)?;
    builder.register("c", 1)?;
    builder.probs(&[1])?;
    builder.snapshot_expect(&"X0".parse()?)?;
    builder.begin(Block::If(Integer::bits(&[0])))?;
    builder.postselect(1, true)?;
    assert!(builder.snapshot_probs(&[0]).is_err());
    builder.end()?;
    assert!(builder.snapshot_probs(&[2]).is_err() && builder.snapshot_expect(&"Z2".parse()?).is_err());
    assert!(builder.postselect(2, false).is_err());
    let mut resumed = Builder::from(builder.to_circuit()?);
    assert!(resumed.prepare(&[1.0.into()], &[], &[0]).is_err());
    resumed.snapshot_probs(&[1, 0])?;
    let text =
        "qubits 2; bits c[1]; probs 1; snapshot expect X(0); if c { postselect(1) 1 }; snapshot probs 1, 0";
    assert_eq!(resumed.finish()?.to_string(), parse(text).to_string());
    Ok(())
}
