//! The manual's examples and tables are true.

use qcc::{Circuit, Observable};

use super::{parse, read};

/// The language and the text of each fenced block.
fn blocks(page: &str) -> Vec<(&str, &str)> {
    page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n')).collect()
}

/// The name, angles and qubits of each gate in the tables under a heading of the page on gates.
pub fn gates(heading: &str) -> Vec<(String, usize, usize)> {
    let page = read("docs/gates.md");
    let section = page.split_once(heading).unwrap().1.split("\n## ").next().unwrap();
    let rows = section
        .lines()
        .filter(|line| line.starts_with("| `"))
        .map(|line| line.split('|').collect::<Vec<_>>());
    let gates = |cells: Vec<&str>| -> Vec<_> {
        let gate = |call: &str| {
            let (name, angles) =
                call.split_once('(').map_or((call, 0), |(name, rest)| (name, rest.split(',').count()));
            (name.to_owned(), angles, cells[2].trim().parse().unwrap())
        };
        cells[1].split('`').skip(1).step_by(2).map(gate).collect()
    };
    rows.flat_map(gates).collect()
}

/// A block of `text` that follows a program is what it prints as, or its errors.
#[test]
fn the_examples_parse() {
    for page in ["language", "openqasm", "gates"] {
        let page = read(format!("docs/{page}.md"));
        let blocks = blocks(&page);
        assert!(!blocks.is_empty());
        for (place, (language, text)) in blocks.iter().enumerate() {
            match (*language, blocks.get(place + 1)) {
                ("qcc" | "qasm", Some(("text", shown))) => {
                    let result = qcc::Source::text(*text).named(format!("example.{language}")).parse();
                    let printed = result.as_ref().map_or_else(ToString::to_string, Circuit::to_string);
                    assert_eq!(printed.trim(), shown.trim());
                }
                ("qcc" | "qasm", _) => drop(parse(text)),
                ("observable", _) => drop(text.parse::<Observable>().unwrap()),
                _ => assert_eq!(*language, "text"),
            }
        }
    }
}

#[test]
fn every_gate_is_listed_with_its_signature() {
    let listed = [gates("## Built-in gates"), gates("## Gates of OpenQASM's dialects")].concat();
    for (name, angles, qubits) in &listed {
        let operands: Vec<String> = (0..*qubits).map(|i| format!("q[{i}]")).collect();
        parse(&format!("qreg q[5]; {name}({}) {};", vec!["1"; *angles].join(", "), operands.join(", ")));
    }
    let (table, dialects) = (
        read("src/ir/gates.rs").replace("gate(\n        \"", "gate(\""),
        read("src/front/lower/dialects.inc"),
    );
    let names = table.split(" gate(\"").skip(1).chain(dialects.split("\ngate ").skip(1));
    let missing = |name: &&str| !listed.iter().any(|(listed, ..)| listed == name);
    let names: Vec<&str> = names.filter_map(|rest| rest.split(['"', '(', ' ']).next()).collect();
    assert!(names.len() > 70);
    assert_eq!(Vec::from_iter(names.into_iter().filter(missing)), [""; 0]);
}

#[test]
fn every_limit_is_listed() {
    let page = read("docs/limits.md").replace(',', "");
    let source = read("src/support/limits.rs");
    let values = source.lines().filter_map(|line| line.strip_prefix("pub(crate) const ")?.split_once(" = "));
    for (name, value) in values {
        let value = match value.trim_end_matches(';').split(" / ").next().unwrap().replace('_', "") {
            shifted if shifted.ends_with(" << 20") => shifted.replace("<< 20", "MiB"),
            value => qcc::Source::text(value).parse_constant().unwrap().data()[0].to_string(),
        };
        assert!(page.contains(&format!("| {value} |")), "{name} is {value}");
    }
}
