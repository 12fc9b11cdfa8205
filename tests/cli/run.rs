use num_complex::{Complex32, Complex64};
use serde_json::{Value, json};

use super::{Folder, assert_close, command, finish, qcc};

const BELL: &str = "qubits 2; h 0; cx 0, 1";
const MODEL: &str = "qubits 2; input x; param w[1, 2]; ry(x * w[0, 0]) 0; ry(w[0, 1]) 1; expect Z(0)";

fn keys(object: &Value) -> Vec<&str> {
    object.as_object().unwrap().keys().map(String::as_str).collect()
}

#[test]
fn the_json_document_has_its_promised_shape() {
    let document = qcc("run - --json", BELL).json();
    assert_eq!(keys(&document), ["qubits", "precision", "devices", "rows", "stats"]);
    assert_eq!((&document["qubits"], &document["precision"]), (&json!(2), &json!("f32")));
    let device = &document["devices"][0];
    assert_eq!((&device["id"], &device["kind"]), (&json!("cpu"), &json!("cpu")));
    assert!(["name", "reason"].iter().all(|key| !device[key].as_str().unwrap().is_empty()));
    assert_eq!(document["stats"]["gates"], 2);
    assert!(document["stats"]["passes"].is_u64());
    assert!(["compile_ms", "run_ms", "parse_ms"].iter().all(|key| document["stats"][key].is_f64()));
    let counts = &document["rows"][0]["counts"];
    assert_eq!(keys(counts), ["00", "11"]);
    assert_eq!(counts["00"].as_u64().unwrap() + counts["11"].as_u64().unwrap(), 1024);
}

#[test]
fn a_row_holds_only_what_was_asked_for() {
    for (flags, wanted) in [
        ("", &["expectations"][..]),
        ("--seed 1", &["expectations"]),
        ("--shots 5", &["counts"]),
        ("--top 1", &["probabilities"]),
        ("--grad", &["expectations", "gradients"]),
        ("--top 1 --shots 1e3 --expect X1", &["expectations", "probabilities", "counts"]),
    ] {
        let document = qcc(&format!("run - --json --set x=1 --set w=2,3 {flags}"), MODEL).json();
        assert_eq!(keys(&document["rows"][0]), wanted, "{flags}");
    }
}

#[test]
fn a_batch_gives_outputs_and_gradients_for_each_sample() {
    let row = |x: f64| {
        let slope = -(2.0 * x).sin();
        json!({
            "expectations": [(2.0 * x).cos(), -0.5 * 3f64.sin()],
            "gradients": {"x": [2.0 * slope, 0], "w": [[[x * slope, 0]], [[0, -0.5 * 3f64.cos()]]]},
        })
    };
    for device in ["--device cpu", "--device cpu -O0 --threads 1 --precision f64 --repeat 3"] {
        let line = format!("run - --json --grad --set x=0.25,-1 --set w=2,3 --expect \"-0.5 X1\" {device}");
        assert_close(&qcc(&line, MODEL).json()["rows"], &json!([row(0.25), row(-1.0)]));
    }
}

#[test]
fn snapshots_are_labelled_among_the_outputs() {
    let text = "qubits 2; expect Z(1); h 0; cx 0, 1; snapshot probs 1; postselect(1) 0; snapshot expect Z(0)";
    let document = qcc("run - --json --expect X1", text).json();
    assert_eq!(document["snapshots"], json!([{"first": 1, "count": 2}, {"first": 3, "count": 1}]));
    assert_close(&document["rows"][0]["expectations"], &json!([-1, 0.5, 0.5, -1, 0]));
    let shots = qcc("run - --json --shots 50", text).json();
    assert_eq!((&shots["rows"][0]["counts"], shots.get("snapshots")), (&json!({"11": 50}), None));
    let printed = qcc("run -", text).text();
    assert!(
        printed.contains("P(q1 = 1) at snapshot 1") && printed.contains("<Z0> at snapshot 2"),
        "{printed}"
    );
    assert_eq!(qcc("check - --json", text).json()["snapshots"], 2);
}

#[test]
fn values_and_constants_come_from_files() {
    let folder = Folder::new();
    folder.write("x.csv", "\u{feff}Run 3;\r\nx;\r\n0,5;\r\n1,5;\r\n");
    folder.write("w.json", r#"{"w": [[2, 0]]}"#);
    folder.write("h.txt", "0.5 [Z0] +\n1.0 []");
    let document = folder.qcc("run - --json --set x=@x.csv --set w=@w.json --expect @h.txt", MODEL).json();
    let row = |angle: f64| json!({"expectations": [angle.cos(), 0.5 * angle.cos() + 1.0]});
    assert_close(&document["rows"], &json!([row(1.0), row(3.0)]));

    let source = "const n = 1; const flips = [0]; qubits n; for i in 0..len(flips) { x flips[i] }";
    folder.write("flips.csv", "qubit\n1\n3\n");
    let document = folder.qcc("run - --json --top 1 -D n=5 -D flips=@flips.csv", source).json();
    assert_close(&document["rows"], &json!([{"probabilities": {"01010": 1}}]));
}

#[test]
fn a_seed_repeats_the_samples() {
    let counts = |seed: u32| {
        qcc(&format!("run - --json --device cpu --seed {seed}"), "qubits 4; h 0..4").json()["rows"].take()
    };
    assert_eq!(counts(1), counts(1));
    assert_ne!(counts(1), counts(2));
}

#[test]
fn the_state_is_written_in_its_precision_with_idle_qubits_in_place() {
    let folder = Folder::new();
    let source = "qubits 3; input t; rx(t) 2";
    folder.qcc("run - --state one.npy --set t=pi", source).text();
    let bytes = folder.read("one.npy");
    let file = npyz::NpyFile::new(&bytes[..]).unwrap();
    assert_eq!(file.shape(), [8]);
    assert!((file.into_vec::<Complex32>().unwrap()[4] + Complex32::I).norm() < 1e-6);

    let document = folder.qcc("run - --state two.npy --set t=0,1 --precision f64 --json", source).json();
    assert_eq!(document["rows"], json!([{}, {}]));
    let bytes = folder.read("two.npy");
    let file = npyz::NpyFile::new(&bytes[..]).unwrap();
    assert_eq!(file.shape(), [2, 8]);
    assert!((file.into_vec::<Complex64>().unwrap()[12] + Complex64::I * 0.5f64.sin()).norm() < 1e-12);
}

#[test]
fn a_failed_run_leaves_an_old_output_file_alone() {
    let folder = Folder::new();
    folder.write("state.npy", "old");
    folder
        .qcc("run - --state state.npy", "qubits 50; h 0..50; for i in 0..49 { cx i, i + 1 }")
        .assert_fails(1, "available");
    assert_eq!((folder.list(""), folder.text("state.npy")), (vec!["state.npy".to_owned()], "old".to_owned()));
    folder.qcc("run - --state -", BELL).assert_fails(1, "name a file");
    folder.qcc("run - --state missing/state.npy", BELL).assert_fails(1, "its folder does not exist");
}

#[test]
fn a_profile_and_a_trace_are_given_when_asked() {
    let folder = Folder::new();
    assert!(folder.qcc("run - --json --profile", BELL).json()["profile"].is_object());
    assert!(folder.qcc("run - --json --trace t.json", BELL).json()["profile"].is_null());
    let trace: Value = folder.text("t.json").parse().unwrap();
    assert!(!trace["traceEvents"].as_array().unwrap().is_empty());
    assert!(folder.qcc("run - --profile", BELL).text().len() > folder.qcc("run -", BELL).text().len() + 100);
}

#[test]
fn people_get_aligned_values_and_histograms() {
    let results = |flags: &str, source: &str| {
        let text = qcc(&format!("run - {flags}"), source).text();
        let (results, summary) = text.split_once("circuit  ").unwrap();
        assert!(summary.contains("device   cpu: ") && summary.contains("reason   "), "{summary}");
        results.to_owned()
    };
    insta::assert_snapshot!(
        [
            results("--set x=1 --set w=2,0.5 --expect X1 --grad --top 3", MODEL),
            results("--set x=0,1,2 --set w=2,0.5 --expect \"X1 + 2 Z0\"", MODEL),
            results("--shots 10", "qubits 2; bits a[1]; bits b[2]; x 1; measure 1 -> b[1]"),
        ]
        .concat()
    );
    assert!(results("--seed 1", "qubits 8; h 0..8").contains("more outcomes"));
}

#[test]
fn errors_in_the_circuit_or_the_data_end_with_1() {
    qcc("run - --json", "qubits 2\nhh 0").assert_fails(1, "<stdin>:2:1");
    qcc("run no-such-file.qcc", "").assert_fails(1, "cannot read no-such-file.qcc");
    qcc("run - --set x=1", MODEL).assert_fails(1, "--set w=@FILE");
    qcc("run - --set x=1 --set w=1,2,3", MODEL).assert_fails(1, "found 3 numbers");
    qcc("run - --set x=1 --set x=2", MODEL).assert_fails(1, "set twice");
    qcc("run - --set x=1 --set w=1,2 --set y=1", MODEL).assert_fails(1, "`y`");
    qcc("run - --expect Z7", BELL).assert_fails(1, "--expect Z7: qubit 7 is out of range");
    qcc("run - --grad", BELL).assert_fails(1, "--grad needs an output");
    qcc("run - -D n=3", BELL).assert_fails(1, "`const n`");
    qcc("run - --device no-such-card", BELL).assert_fails(1, "no-such-card");
    finish(command("run -").env("QCC_DEVICE", "no-such-card"), BELL).assert_fails(1, "no-such-card");
}

#[test]
fn wrong_usage_ends_with_2() {
    for (line, message) in [
        ("", "Usage"),
        ("run", "<FILE>"),
        ("examples/bell.qcc", "`qcc run examples/bell.qcc`"),
        ("draw - -o bell.png", ".svg and text"),
        ("run - --shots 0", "from 1 up"),
        ("run - --top 1.5", "from 1 up"),
        ("run - --set x", "NAME=VALUE"),
        ("run - --precision f16", "f32, f64"),
        ("run - --max-buffer 3parsecs", "such as"),
        ("run - -O9", "9"),
        ("run - --shot 5", "--shots"),
    ] {
        qcc(line, BELL).assert_fails(2, message);
    }
}
