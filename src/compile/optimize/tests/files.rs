//! Runs the cases in `tests/filetests/`, whose README gives the format.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use super::{has_scale, job, meaning, optimize, rewrite};
use crate::ir::circuit::Qubit;
use crate::ir::circuit::expr::Angle;
use crate::ir::circuit::gate::{Gate, Operator, Pauli};
use crate::ir::elements::ElementCircuit;
use crate::ir::elements::parse::{self, Line};
use crate::ir::elements::verify::Bounds;
use crate::ir::gates;
use crate::ir::plan::Linear;

const UNCHANGED: &str = "unchanged";

#[test]
fn rewrites_give_the_expected_text() {
    let update = std::env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always");
    let (mut failures, mut count) = (String::new(), 0);
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/filetests")).unwrap() {
        let path = entry.unwrap().path();
        if path.extension().is_none_or(|extension| extension != "txt") {
            continue;
        }
        let text = fs::read_to_string(&path).unwrap().replace("\r\n", "\n");
        let mut updated = Vec::new();
        for case in text.split("=== ").skip(1) {
            let (input, expected) = case.split_once("\n---\n").expect("each case has a line `---`");
            let (title, body) = input.split_once('\n').expect("each case has a title and an input");
            let place = format!("{}: {title}", path.display());
            let (found, expected) = (run(&place, body), expected.trim());
            // That a rule does not fire is the point of its case, so no update may overwrite it.
            let kept = if update && expected != UNCHANGED { &found } else { expected };
            if found != kept {
                failures += &format!("\n{place}\n--- expected\n{expected}\n--- found\n{found}\n");
            }
            updated.push(format!("=== {input}\n---\n{kept}\n"));
            count += 1;
        }
        if update {
            fs::write(&path, updated.join("\n")).unwrap();
        }
    }
    assert!(count > 0 && failures.is_empty(), "of {count} cases, these differ:{failures}");
}

/// The text of a case's result, after checking that it means the same as the input.
fn run(place: &str, body: &str) -> String {
    let lines: Vec<&str> = body.lines().filter(|line| !line.starts_with('#')).collect();
    let names = lines[0].strip_prefix("rewrites ").unwrap_or_else(|| panic!("{place}: name the rewrites"));
    let (names, allow_dense) = names.strip_suffix(", no dense").map_or((names, true), |names| (names, false));
    let mut names = names.split(' ').peekable();
    let (mut circuit, expected, before) = match names.next_if(|name| ["decompose", "all"].contains(name)) {
        Some(name) => {
            let ElementCircuit { qubits, initial, columns, .. } = parse::circuit(lines[1]);
            let job = job(qubits, initial, columns, lines[2..].iter().map(|line| gate(line)).collect());
            let circuit = optimize(&job, name == "all", allow_dense);
            (circuit.unwrap_or_else(|error| panic!("{place}: {error}")), meaning::of_job(&job), None)
        }
        None => {
            let circuit = parse::circuit(&lines[1..].join("\n"));
            let bounds =
                Bounds { qubits: circuit.qubits, columns: circuit.columns, is_unitary: !has_scale(&circuit) };
            let mut verdicts =
                circuit.elements.iter().map(|held| bounds.verify_element(&held.element, held.gate));
            assert_eq!(verdicts.find(Result::is_err), None, "{place}");
            (circuit.clone(), meaning::of_circuit(&circuit), Some(circuit))
        }
    };
    for name in names {
        circuit = rewrite(name, &circuit, allow_dense).unwrap_or_else(|error| panic!("{place}: {error}"));
    }
    assert!(meaning::same(&meaning::of_circuit(&circuit), &expected), "{place}: wrong unitary\n{circuit}");
    assert_eq!(parse::circuit(&circuit.to_string()), circuit, "{place}: the text does not parse back");
    if before.as_ref() == Some(&circuit) {
        return UNCHANGED.to_owned();
    }
    // Whether rounding leaves a trace of a cancelled global phase depends on the platform.
    if (circuit.global_phase.constant / 2.0).sin().abs() < 1e-14 {
        circuit.global_phase.constant = 0.0;
    }
    // No rewrite changes the header.
    let text = format!("{circuit:.4}").lines().skip(1).collect::<Vec<_>>().join("\n");
    if text.is_empty() { "empty".to_owned() } else { text }
}

/// A built-in gate, a Pauli rotation such as `XZ(a0) 0 1`, or `unitary 0 [0 1; 1 0]`, perhaps after `inv`.
fn gate(text: &str) -> Gate {
    let line = Line::parse(text.trim_start_matches("inv "));
    let pauli = |letter| [Pauli::X, Pauli::Y, Pauli::Z]["XYZ".find(letter).expect("a known gate")];
    let operator = match (line.matrix, gates::find(line.name)) {
        (Some(matrix), _) => Operator::Unitary(Arc::new(matrix)),
        (None, Some(definition)) => Operator::Standard(definition),
        (None, None) => Operator::Evolve(line.name.chars().map(pauli).collect()),
    };
    let angle = |angle: &Linear| match (angle.constant, &angle.terms[..]) {
        (constant, []) => Angle::Constant(constant),
        (0.0, &[(column, 1.0)]) => Angle::Symbol(column),
        _ => panic!("in `{text}`: a gate's angle is a number or one column"),
    };
    Gate {
        operator,
        angles: line.angles.iter().map(angle).collect(),
        targets: line.operands.into_iter().map(Qubit::from).collect(),
        controls: meaning::controls(line.support.controls).collect(),
        inverse: text.starts_with("inv "),
    }
}
