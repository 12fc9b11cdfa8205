//! Noise on the command line.

use serde_json::json;

use super::{Folder, assert_close};

const FLIPPED: &str = "qubits 2; x 0; expect Z(0)";

/// A folder with a model in which `x` fails a quarter of the time, and every 1 reads as 0.
fn with_model() -> Folder {
    let step = |name| json!([{"name": name, "qubits": [0]}]);
    let errors = json!([
        {"type": "qerror", "operations": ["x"], "probabilities": [0.75, 0.25], "instructions": [step("id"), step("x")]},
        {"type": "roerror", "operations": ["measure"], "probabilities": [[1, 0], [1, 0]]},
    ]);
    let folder = Folder::new();
    folder.write("noise.json", json!({ "errors": errors }).to_string());
    folder
}

#[test]
fn exact_outputs_have_no_standard_errors_and_no_readout_errors() {
    let run = with_model()
        .qcc("run - --noise noise.json --expect Z1 --shots 50 --device cpu --json", FLIPPED)
        .json();
    assert_close(&run["rows"], &json!([{"expectations": [-0.5, 1], "counts": {"00": 50}}]));
    let run = with_model().qcc("run - --noise noise.json --device cpu --json", FLIPPED).json();
    assert_eq!(run["stats"]["method"], "density");
    assert!(run["stats"]["method_reason"].is_string());
}

#[test]
fn estimates_are_shown_as_such_and_repeat_with_a_seed() {
    let line = "run - --noise noise.json --method trajectories --trajectories 4000 --seed 1 --device cpu";
    let run = || with_model().qcc(&format!("{line} --json"), FLIPPED).json();
    let (first, second) = (run(), run());
    assert_eq!((&first["rows"], &first["stats"]["method"]), (&second["rows"], &json!("trajectories")));
    let [mean, error] =
        ["expectations", "standard_errors"].map(|key| first["rows"][0][key][0].as_f64().unwrap());
    assert!((error - (0.75f64 / 4000.0).sqrt()).abs() < 0.002 && (mean + 0.5).abs() < 4.0 * error, "{first}");
    let text = with_model().qcc(line, FLIPPED).text();
    assert!(text.contains(&format!("{mean:.6} ± {error:.6}")) && text.contains("trajectories"), "{text}");
}

#[test]
fn the_density_matrix_is_written() {
    let folder = with_model();
    for (keep, shape, diagonal) in
        [("", "(4, 4", &[0.25, 0.75, 0.0, 0.0][..]), ("--keep 0", "(2, 2", &[0.25, 0.75])]
    {
        folder
            .qcc(&format!("run - --noise noise.json --density-matrix m.npy --device cpu {keep}"), FLIPPED)
            .text();
        let (bytes, size) = (folder.read("m.npy"), diagonal.len());
        let (header, data) = bytes.split_at(bytes.len() - 8 * size * size);
        assert!(String::from_utf8_lossy(header).contains(shape));
        let entry = |i: usize| f32::from_le_bytes(data[8 * i * (size + 1)..][..4].try_into().unwrap());
        assert_close(&json!(Vec::from_iter((0..size).map(entry))), &json!(diagonal));
    }
}

#[test]
fn the_tools_show_the_models_errors() {
    let folder = with_model();
    let ir = |flags| folder.qcc(&format!("compile - --emit ir --noise noise.json {flags}"), FLIPPED).text();
    assert_eq!(ir(""), "qubits 2\nx 0\npauli_channel(0.25, 0.0, 0.0) 0\nexpect Z(0)\n");
    assert_eq!(ir("--shots 1").matches("readout_error(0.0, 1.0)").count(), 2);
    assert!(folder.qcc("draw - --noise noise.json", FLIPPED).text().contains("╢pauli_channel(0.25, 0, 0)╟"));
    let summary = folder.qcc("check - --noise noise.json --json", FLIPPED).json();
    assert_eq!(
        ["gates", "channels", "density_matrix_bytes"].map(|key| summary[key].as_u64().unwrap()),
        [1, 1, 32]
    );
    for command in ["run --device cpu", "check", "draw", "compile"] {
        let errors = folder.qcc(&format!("{command} - --noise noise.json"), "qubits 1; h 0").errors;
        assert_eq!(errors.matches("no gate of the circuit gets an error").count(), 1, "{command}: {errors}");
    }
}

#[test]
fn a_bad_model_is_named_and_a_good_one_is_never_overwritten() {
    let folder = with_model();
    let model = folder.text("noise.json");
    for line in ["run - --density-matrix", "run - --trace", "draw - -o"] {
        folder
            .qcc(&format!("{line} noise.json --noise ./noise.json"), FLIPPED)
            .assert_fails(1, "the same file");
    }
    assert_eq!(folder.text("noise.json"), model);
    folder.write("cut.json", &model[..40]);
    folder.qcc("run - --noise cut.json", FLIPPED).assert_fails(1, "cannot use the noise model cut.json");
    folder.qcc("run - --noise none.json", FLIPPED).assert_fails(1, "cannot read the noise model none.json");
    folder.qcc("run - --method exact", FLIPPED).assert_fails(2, "auto, density, trajectories");
}
