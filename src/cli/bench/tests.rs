use std::time::Duration;

use super::html::{Crossing, crossing};
use super::record::{BenchRecord, Check};
use super::*;
use crate::{Circuit, Kernels, Options, Precision, Program};

/// The first release's format. Its devices and figures are made up.
const SCHEMA_1: &str = include_str!("../../../tests/fixtures/bench-schema-1.json");

#[test]
fn results_of_schema_1_still_open_and_lose_nothing() {
    let record = BenchRecord::parse(SCHEMA_1).unwrap();
    assert_eq!(serde_json::to_value(&record).unwrap(), SCHEMA_1.parse::<serde_json::Value>().unwrap());
    assert_eq!(record.devices[1].results[2].warm_ms, 10.0);
}

#[test]
fn other_files_are_refused_with_the_cause() {
    for (text, part) in [
        (SCHEMA_1.replace("\"schema\": 1", "\"schema\": 99"), "update qcc"),
        (SCHEMA_1.replace("\"warm_ms\": 10.0", "\"warm_ms\": 0"), "impossible time"),
        (SCHEMA_1[..200].to_owned(), "not a result"),
        ("{\"rows\": []}".to_owned(), "missing field `schema`"),
    ] {
        assert!(BenchRecord::parse(&text).is_err_and(|problem| problem.contains(part)), "{part}");
    }
}

#[test]
fn an_adapter_overtakes_where_it_stays_faster() {
    let mut record = BenchRecord::parse(SCHEMA_1).unwrap();
    let of = |record: &BenchRecord, device: usize| crossing(record, &record.devices[device], "qft-v1");
    assert_eq!(of(&record, 1), Crossing::From(20, 10.0));
    assert_eq!(of(&record, 2), Crossing::NotBy(16));
    record.devices[1].results[2].warm_ms = 1000.0;
    assert_eq!(of(&record, 1), Crossing::NotBy(24));
    record.devices[1].results[2].check = Check::Failed;
    assert_eq!(of(&record, 1), Crossing::From(20, 2.0));
    record.devices[0].results.clear();
    assert_eq!(of(&record, 1), Crossing::NoCommonSize);
}

#[test]
fn the_report_labels_software_and_escapes_every_text() {
    fn poison(value: &mut serde_json::Value) {
        match value {
            serde_json::Value::Array(items) => items.iter_mut().for_each(poison),
            serde_json::Value::Object(fields) => {
                fields
                    .iter_mut()
                    .filter(|(key, _)| !["kind", "check"].contains(&key.as_str()))
                    .for_each(|it| poison(it.1));
            }
            serde_json::Value::String(text) => text.push_str("\"><script>"),
            _ => {}
        }
    }
    let mut document = SCHEMA_1.parse().unwrap();
    poison(&mut document);
    let page =
        report(&[BenchRecord::parse(&document.to_string()).unwrap(), BenchRecord::parse(SCHEMA_1).unwrap()]);
    assert!(!page.contains("<script") && page.contains("&quot;&gt;&lt;script&gt;"));
    assert!(page.contains("[software adapter]") && page.contains("<b>from 20 qubits</b>"));
    assert!(!page.contains("NaN") && !page.contains("src=") && !page.contains("href="));
}

/// A change here makes stored results incomparable: give the changed workload a new version instead.
#[test]
fn workloads_keep_their_answers() {
    let options = Options::new().device("cpu").precision(Precision::F64);
    let lines = workloads::built_in(&[], &[7], Some(2)).unwrap().into_iter().map(|workload| {
        let program = Program::new(workload.circuit.clone(), &options).unwrap();
        let first = program.probabilities(&workload.values, &[0, 3, 6]).unwrap().data()[1];
        format!("{}: {} gates, {first:.8}", workload.name, workload.circuit.gates())
    });
    insta::assert_snapshot!(lines.collect::<Vec<_>>().join("\n"));
}

#[test]
fn the_check_tells_a_changed_circuit_from_the_right_one() {
    for ending in [
        "",
        "expect Z(1)",
        "expect Z(1); input t; rx(t) 1",
        "bits c[2]; measure 0 -> c[0]; h 0; measure 1 -> c[1]",
    ] {
        let results = |angle: f64| {
            let circuit = Circuit::parse(&format!("qubits 2; ry({angle}) 0; cx 0, 1; {ending}")).unwrap();
            let workload =
                workloads::own("test", "", circuit, Vec::new(), 1, ending.contains("input")).unwrap();
            let program = Program::new(workload.circuit.clone(), &Options::new().device("cpu")).unwrap();
            (program.run(&workload.values, &answer::request(&workload)).unwrap(), workload)
        };
        let (reference, workload) = results(1.0);
        assert!(answer::agrees(&workload, &results(1.0).0, &reference, Precision::F32), "{ending}");
        assert!(!answer::agrees(&workload, &results(1.4).0, &reference, Precision::F32), "{ending}");
    }
}

#[test]
fn likeliest_states_may_differ_only_in_ties() {
    let list = |states: [(&str, f64); 3]| states.map(|(bits, p)| (bits.to_owned(), p));
    let wanted = list([("00", 0.4), ("01", 0.2), ("10", 0.2)]);
    assert!(answer::same_likeliest(&list([("00", 0.4), ("11", 0.2), ("01", 0.2)]), &wanted, 1e-3));
    assert!(!answer::same_likeliest(&list([("11", 0.4), ("01", 0.2), ("10", 0.2)]), &wanted, 1e-3));
}

#[test]
fn a_spent_budget_leaves_cases_out_and_says_so() {
    let setup = Setup {
        options: Options::new(),
        precision: Precision::F32,
        optimized: true,
        kernels: Kernels::Auto,
        devices: Program::new(Circuit::parse("qubits 1").unwrap(), &Options::new().device("cpu"))
            .unwrap()
            .devices(),
        workloads: workloads::built_in(&["qft-v1".to_owned()], &[4, 30], None).unwrap(),
        budget: Duration::from_nanos(1),
        label: String::new(),
        listen: &|_| Ok(()),
    };
    let device = &measure(&setup).unwrap().devices[0];
    assert!(device.results.is_empty() && device.missing.len() == 2);
    assert!(device.missing.iter().all(|it| !it.fault && it.reason.contains("time")));
}
