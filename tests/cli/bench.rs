use serde_json::Value;

use super::Folder;

const MODEL: &str =
    "const n = 3; qubits n; input x[n]; param w; for i in 0..n { ry(w * x[i]) i }; cx 0, 1; expect Z(1)";

#[test]
fn results_are_checked_written_and_merged() {
    let folder = Folder::new();
    let table = folder
        .qcc("bench --device cpu --workloads qft-v1,train-deep-v1 --qubits 6 --label <here>", "")
        .text();
    assert!(
        table.contains("train-deep-v1, batch 32, with gradients") && table.contains("of copy"),
        "{table}"
    );
    let own = folder.qcc("bench - -D n=4 --batch 5 --grad --device cpu --json", MODEL).json();
    assert_eq!(folder.list(""), ["qcc-bench-2.json", "qcc-bench.json"]);
    assert_eq!(own, folder.text("qcc-bench-2.json").parse::<Value>().unwrap());
    assert_eq!(
        (own["schema"].as_u64(), own["qcc_version"].as_str()),
        (Some(1), Some(env!("CARGO_PKG_VERSION")))
    );
    let result = &own["devices"][0]["results"][0];
    assert_eq!((result["qubits"].as_u64(), result["batch"].as_u64()), (Some(4), Some(5)));
    assert_eq!((result["gradients"].as_bool(), result["check"].as_str()), (Some(true), Some("passed")));

    folder.qcc("bench report qcc-bench.json qcc-bench-2.json", "").text();
    let page = folder.text("qcc-bench.html");
    assert_eq!(page.matches("<figure>").count(), 2 * 3);
    assert!(page.contains("&lt;here&gt;") && !page.contains("<here>"));
}

#[test]
fn what_cannot_be_measured_is_refused() {
    let folder = Folder::new();
    folder.write("other.json", "[1, 2]");
    folder.qcc("bench report other.json", "").assert_fails(1, "other.json: this is not a result");
    folder.qcc("bench - --grad", "qubits 1; h 0").assert_fails(1, "--grad needs");
    folder.qcc("bench - --batch 4", "qubits 1; h 0").assert_fails(1, "batch of 4");
    folder.qcc("bench --device no-such-card", "").assert_fails(1, "no-such-card");
    folder.qcc("bench -D n=3", "").assert_fails(2, "need a FILE");
    assert_eq!(folder.list(""), ["other.json"]);
}
