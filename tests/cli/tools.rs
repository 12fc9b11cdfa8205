//! `check`, `compile`, `draw`, `devices` and `doctor`.

use serde_json::{Value, json};

use super::{Folder, assert_close, qcc};

const WIDE: &str =
    "qubits 14; param t; for k in 0..2 { for i in 0..14 { ry(t + i) i; cx i, (i + 5) % 14 } }; h 0..14";

#[test]
fn check_describes_the_circuit() {
    let source = "qubits 20; bits c[2]; input x[3]; h 0; cx 0, 9; rx(x[0]) 9; measure 0 -> c[0]; probs 0, 9";
    let wanted = json!({
        "qubits": 20, "used_qubits": 2, "gates": 3, "depth": 3, "dynamic": false, "outputs": 4, "snapshots": 0,
        "values": [{"name": "x", "kind": "input", "shape": [3]}], "registers": [{"name": "c", "bits": 2}],
        "state_bytes": 32, "channels": 0, "density_matrix_bytes": 128,
    });
    assert_eq!(qcc("check - --json", source).json(), wanted);
    assert!(qcc("check -", "qubits 24; h 0..24").text().contains("128.0 MiB"));
    assert!(qcc("check -", "qubits 500; h 0..500").text().contains("2^503 bytes"));
    qcc("check -", "qubits 1\ncx 0, 1").assert_fails(1, "<stdin>:2:");
}

#[test]
fn the_ir_runs_like_its_source() {
    let ir = qcc("compile - --emit ir", WIDE).text();
    assert_eq!(qcc("compile - --emit ir --json", WIDE).json(), json!({"ir": ir}));
    let rows = |source: &str| qcc("run - --json --top 2 --set t=0.3", source).json()["rows"].take();
    assert_close(&rows(&ir), &rows(WIDE));
}

#[test]
fn the_plan_counts_passes_without_values_or_a_device() {
    let passes = |flags: &str| {
        qcc(&format!("compile - --emit plan --json {flags}"), WIDE).json()["passes"].as_u64().unwrap()
    };
    assert!(passes("--workgroup-memory 32KiB") < passes("--workgroup-memory 1KiB"));
    assert!(passes("") < 10 && passes("-O0") >= 56);
    assert!(qcc("compile -", WIDE).text().contains("pass"));
}

#[test]
fn kernels_are_written_in_every_language_with_a_manifest() {
    let folder = Folder::new();
    let source = "qubits 3; param t; ry(t) 0; cx 0, 1; ry(t) 1; cx 1, 2; rx(t) 2; expect Z(2)";
    for (kind, extension, start) in [
        ("wgsl", ".wgsl", &b"@compute"[..]),
        ("spirv", ".spv", b"\x03\x02\x23\x07"),
        ("msl", ".metal", b"kernel"),
        ("hlsl", ".hlsl", b"numthreads"),
    ] {
        let listed =
            folder.qcc(&format!("compile - --grad --json --emit {kind} -o out/{kind}"), source).json();
        let names = folder.list(&format!("out/{kind}"));
        assert_eq!(listed["files"].as_array().unwrap().len(), names.len());
        assert!(
            names.len() > 1 && folder.text(&format!("out/{kind}/manifest.json")).parse::<Value>().is_ok()
        );
        for name in names.iter().filter(|name| *name != "manifest.json") {
            let bytes = folder.read(&format!("out/{kind}/{name}"));
            assert!(name.ends_with(extension) && bytes.windows(start.len()).any(|it| it == start), "{name}");
        }
    }
    assert!(qcc("compile - --emit wgsl", source).text().contains("@compute"));
    qcc("compile - --emit spirv", source).assert_fails(2, "-o DIR");
}

#[test]
fn draw_writes_text_and_svg() {
    let folder = Folder::new();
    let source = "OPENQASM 2.0; qreg a[2]; h a[0]; cx a[0], a[1];";
    assert_eq!(qcc("draw -", source).text(), "a[0]: ─┤H├─●─\n           │\na[1]: ─────⊕─\n");
    assert_eq!(folder.qcc("draw - -o bell.svg", source).text(), "");
    let svg = folder.text("bell.svg");
    assert!(svg.starts_with("<svg ") && svg.ends_with("</svg>\n") && svg.contains(">a[1]</text>"));
}

#[test]
fn a_drawn_plan_shows_each_gate_in_one_pass() {
    let passes = qcc("compile - --json --workgroup-memory 1KiB", WIDE).json()["passes"].as_u64().unwrap();
    let text = qcc("draw - --plan --workgroup-memory 1KiB", WIDE).text();
    assert!((2..=passes as usize).contains(&text.matches("pass ").count()), "{text}");
    assert_eq!((text.matches("┤RY").count(), text.matches('⊕').count()), (28, 28));
    assert!(
        qcc("draw - --plan", "qubits 2; ry(1) 0; rx(2) 1; expect Z(0)")
            .text()
            .contains("Not simulated: 1 gate")
    );
}

#[test]
fn a_drawn_plan_keeps_a_rotation_before_the_gate_that_it_controls() {
    let source = "qubits 9; u3(1, 2, 3) 0..9; for i in 0..8 { cx i, i + 1 }
        for i in 0..9 { h 8 - i; for j in 0..8 - i { cp(0.3) j, 8 - i } }";
    let text = qcc("draw - --plan --workgroup-memory 1KiB --width 10000", source).text();
    let wire = text.lines().find(|line| line.starts_with("q0:")).unwrap();
    assert!(text.contains("pass 2") && wire.find("U3").unwrap() < wire.find('●').unwrap(), "{text}");
}

#[test]
fn devices_and_doctor_start_with_the_cpu() {
    let devices = qcc("devices --json", "").json();
    assert_eq!(devices[0]["id"], "cpu");
    for device in devices.as_array().unwrap() {
        assert!(["cpu", "gpu", "software-gpu"].contains(&device["kind"].as_str().unwrap()));
        assert!(
            !device["reason"].as_str().unwrap().is_empty() && device["max_qubits"].as_u64().unwrap() > 10
        );
    }
    let cpu = devices[0]["name"].as_str().unwrap();
    assert!(qcc("devices", "").text().starts_with(&format!("cpu  {cpu}")));
    assert!(qcc("doctor", "").text().contains(cpu));
}
