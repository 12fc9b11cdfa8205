//! Exporters' files, and circuits that other tools have got wrong, with answers from independent simulators.

use qcc::{Circuit, Values};
use serde_json::{Map, Value};

use super::{counts, parse, program, read};

const SHOTS: u64 = 20_000;

fn expected() -> Map<String, Value> {
    serde_json::from_str(&read("tests/language/corpus/expected.json")).unwrap()
}

fn entries<'a>(case: &'a Value, key: &str) -> impl Iterator<Item = (&'a String, f64)> {
    case[key].as_object().into_iter().flatten().map(|(name, number)| (name, number.as_f64().unwrap()))
}

/// Checks the file, and the text that its circuit prints.
fn check(name: &str) {
    let circuit = Circuit::load(format!("tests/language/corpus/{name}")).unwrap();
    let case = &expected()[name];
    for mut circuit in [parse(&circuit.to_string()), circuit] {
        if case["distribution"].is_object() {
            let counts = counts(circuit, SHOTS);
            assert!(counts.keys().all(|bits| case["distribution"][bits].is_number()), "{name}: {counts:?}");
            for (bits, p) in entries(case, "distribution") {
                let frequency = counts.get(bits).map_or(0.0, |count| *count as f64 / SHOTS as f64);
                let five_sigma = 5.0 * (p * (1.0 - p) / SHOTS as f64).sqrt() + 2.0 / SHOTS as f64;
                assert!((frequency - p).abs() < five_sigma, "{name}: {bits} has {frequency}, not {p}");
            }
            continue;
        }
        entries(case, "expval")
            .for_each(|(pauli, _)| circuit.add_expectation(&pauli.parse().unwrap()).unwrap());
        let values =
            entries(case, "params").fold(Values::new(), |values, (name, value)| values.with(name, value));
        for (got, (pauli, want)) in
            program(circuit).expect(&values).unwrap().data().iter().zip(entries(case, "expval"))
        {
            assert!((got - want).abs() < 1e-9, "{name}: {pauli} is {got}, not {want}");
        }
    }
}

macro_rules! pitfalls {
    ($($name:ident),+) => {
        const PITFALLS: &[&str] = &[$(concat!(stringify!($name), ".qasm")),+];
        $(#[test]
        fn $name() {
            check(concat!(stringify!($name), ".qasm"));
        })+
    };
}

pitfalls! {
    clbit_overwrite, controlled_gphase, cu3_phase, diagonal_fusion, float_literals, if_broadcast,
    keyword_prefixes, precedence
}

#[test]
fn exported_files() {
    expected().keys().filter(|name| !PITFALLS.contains(&name.as_str())).for_each(|name| check(name));
}
