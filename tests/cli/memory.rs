//! Work that does not fit is refused, with figures that make sense.

use super::qcc;

#[test]
fn a_vast_state_is_a_power_of_two() {
    let finished = qcc(
        "run - --device cpu --top 1",
        "qubits 100; for k in 0..2 { h 0..100; for i in 0..99 { crx(1) i, i + 1 } }",
    );
    finished.assert_fails(1, "a state of 100 qubits needs 2^103 bytes, but");
    assert!(qcc("check -", "qubits 58; h 0..58").text().contains("2^61 bytes for the whole state"));
}

#[cfg(target_os = "linux")]
#[test]
fn limits_of_the_process_count() {
    let folder = super::Folder::new();
    folder.write("idle.qcc", "qubits 27; h 0");
    folder.write("full.qcc", "qubits 27; for k in 0..27 { ry(1) 0..27; for i in 0..26 { crx(1) i, i + 1 } }");
    folder.write("wide.qcc", "qubits 100; input t; ry(t) 0..100");
    folder.write("probs.qcc", "qubits 22; h 0; probs 0..22");
    folder.write("batch.csv", "1.5\n".repeat(100));
    folder.write("long.csv", "1\n".repeat(4_000_000));
    for (arguments, what) in [
        ("idle.qcc --state /dev/null", "a state of 27 qubits needs 1.0 GiB"),
        ("full.qcc", "still has 27 live qubits) needs 1.0 GiB"),
        ("wide.qcc --set t=1 --shots 1e8", "the list of shots needs"),
        // Each sample alone is small.
        ("wide.qcc --set t=@batch.csv --shots 5e5", "the list of shots needs"),
        ("wide.qcc --set t=@long.csv", "long.csv: reading its numbers needs"),
        ("probs.qcc", "a table of the results"),
    ] {
        for limit in ["-v", "-d"] {
            let finished =
                folder.shell(&format!("ulimit {limit} 600000; qcc run {arguments} --device cpu --threads 1"));
            let available =
                finished.errors.rsplit_once('(').and_then(|it| it.1.split_once(' ')?.0.parse::<u64>().ok());
            assert!(available.is_some_and(|bytes| bytes < 600_000 << 10), "{arguments}: {}", finished.errors);
            finished.assert_fails(1, what);
        }
    }
}

#[cfg(target_os = "linux")]
#[test]
fn an_allocation_that_nothing_checks_is_an_error_too() {
    let script = "ulimit -d 100000; qcc run - --device cpu < /dev/zero";
    super::Folder::new().shell(script).assert_fails(1, "out of memory");
}
