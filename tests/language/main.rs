//! The three languages and the builder, through the public API.

mod builder;
mod channels;
mod classical;
mod corpus;
mod diagnostics;
mod docs;
mod gates;
mod inputs;
mod limits;
mod midway;
mod mutation;
mod noise_models;
mod observables;
mod openqasm;
mod plain;
mod statements;
mod subroutines;
mod types;
mod warnings;

use std::collections::BTreeMap;
use std::path::PathBuf;

use num_complex::Complex64;
use qcc::{Amplitudes, Circuit, Options, Precision, Program, Values};

#[track_caller]
fn parse(text: &str) -> Circuit {
    Circuit::parse(text).unwrap_or_else(|error| panic!("{error}\n\nin\n{text}"))
}

/// The printed circuit without its first line and the names for noise models, with `; ` for each line end.
#[track_caller]
fn ir(text: &str) -> String {
    let (printed, mut are_names) = (parse(text).to_string(), Vec::new());
    let is_shown = |line: &&str| match *line {
        "}" => are_names.pop() != Some(true),
        _ if line.ends_with('{') && !line.starts_with('}') => {
            are_names.push(line.starts_with("named ") || line.starts_with("inlined "));
            are_names.last() == Some(&false)
        }
        _ => true,
    };
    printed.lines().skip(1).map(str::trim).filter(is_shown).collect::<Vec<_>>().join("; ")
}

#[track_caller]
fn assert_refused(text: &str, cause: &str) {
    let error = Circuit::parse(text).err().unwrap_or_else(|| panic!("accepted: {text:.200}")).to_string();
    assert!(error.contains(cause), "`{cause}` is not in\n{error}");
}

fn program(circuit: Circuit) -> Program {
    Program::new(circuit, &Options::new().device("cpu").precision(Precision::F64).threads(1)).unwrap()
}

#[track_caller]
fn state(text: &str, values: &Values) -> Vec<Complex64> {
    let Amplitudes::F64(amplitudes) = program(parse(text)).state(values).unwrap().amplitudes else {
        panic!("not f64")
    };
    amplitudes
}

fn counts(circuit: Circuit, shots: u64) -> BTreeMap<String, u64> {
    program(circuit).sample(&Values::new(), shots, Some(1)).unwrap()[0].counts()
}

/// The one result of a circuit that leaves nothing to chance.
#[track_caller]
fn only_shot(circuit: Circuit) -> String {
    let counts = counts(circuit, 2);
    assert_eq!(counts.len(), 1, "{counts:?}");
    counts.into_keys().next().unwrap()
}

/// The expectation of each observable, once the text has been checked to give the same when it is printed.
#[track_caller]
fn expectations(text: &str, observables: &[&str], values: &Values) -> Vec<f64> {
    let mut circuit = parse(text);
    observables.iter().for_each(|it| circuit.add_expectation(&it.parse().unwrap()).unwrap());
    let [printed, direct] =
        [parse(&circuit.to_string()), circuit].map(|it| program(it).expect(values).unwrap().data().to_vec());
    assert!(printed.iter().zip(&direct).all(|(a, b)| (a - b).abs() < 1e-9), "{text}");
    direct
}

/// Checks the angle by which a text turns qubit 0 about Y.
#[track_caller]
fn assert_turns(text: &str, values: &Values, angle: f64) {
    let got = expectations(text, &["Z0", "X0"], values);
    assert!(
        (got[0] - angle.cos()).hypot(got[1] - angle.sin()) < 1e-9,
        "{text}\n{} is not {angle}",
        got[1].atan2(got[0])
    );
}

#[track_caller]
fn assert_close(got: &[Complex64], want: &[Complex64], what: &str) {
    assert_eq!(got.len(), want.len(), "{what}");
    assert!(got.iter().zip(want).all(|(a, b)| (a - b).norm() < 1e-9), "{what}\n{got:.4?}\n{want:.4?}");
}

/// The files of a folder that have one of these extensions, in order.
fn files(folder: &str, extensions: &[&str]) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> =
        paths.filter(|path| extensions.iter().any(|it| path.extension() == Some(it.as_ref()))).collect();
    paths.sort();
    assert!(!paths.is_empty(), "{folder}");
    paths
}

fn read(path: impl AsRef<std::path::Path>) -> String {
    std::fs::read_to_string(path).unwrap().replace("\r\n", "\n")
}
