//! `--distributed`, and plans for several ranks.

use super::*;

const RING: &str = "const n = 10; qubits n; param t
    for k in 0..4 { for i in 0..n { ry(t + k) i; rz(0.3) i; cx i, (i + 1) % n } }; expect X(n - 1) * Z(0); probs 9, 2";

#[test]
fn a_plan_for_ranks_needs_no_mpi_and_no_memory() {
    let plan = |flags: &str| qcc(&format!("compile - -D n=36 --top 1 --json {flags}"), RING).json();
    let (on_four, on_five) = (plan("--ranks 4"), plan("--ranks 5"));
    let exchanges = on_four["exchanges"].as_u64().unwrap();
    assert!((1..=4).contains(&exchanges), "{exchanges}");
    // Each moves a half or three quarters of the state.
    assert!((2 * exchanges..=3 * exchanges).contains(&(on_four["exchanged_bytes"].as_u64().unwrap() >> 37)));
    assert_eq!(
        (&on_four["states"][0]["local_qubits"], &on_four["exchanges"]),
        (&34.into(), &on_five["exchanges"])
    );
    assert!(plan("-D n=38 --ranks 2")["target"].as_str().unwrap().contains("CPU"));
    assert_eq!(plan("--device cpu")["exchanges"], 0);
    assert!(qcc("compile - --ranks 5", RING).text().contains("but for 1 with nothing"));
}

#[cfg(not(feature = "mpi"))]
#[test]
fn a_build_without_mpi_says_how_to_get_it() {
    qcc("run - --distributed", RING).assert_fails(1, "--features mpi");
}

#[cfg(feature = "mpi")]
#[test]
fn four_ranks_give_the_answer_of_one_process_and_an_error_once() {
    let folder = Folder::new();
    folder.write("ring.qcc", RING);
    let launched = |flags: &str| {
        folder.shell(&format!("mpirun -n 4 {} run ring.qcc --distributed {flags}", env!("CARGO_BIN_EXE_qcc")))
    };
    let flags = "--set t=0.4 --grad --top 3 --precision f64 --json";
    let (alone, shared) = (
        folder.qcc(&format!("run ring.qcc {flags}"), "").json(),
        launched(&format!("{flags} --state state.npy")).json(),
    );
    assert!(shared["stats"]["exchanges"].as_u64().unwrap() > 0 && folder.read("state.npy").len() > 16 << 10);
    for key in ["expectations", "gradients", "probabilities"] {
        assert!(!alone["rows"][0][key].is_null(), "{alone}");
        assert_close(&shared["rows"][0][key], &alone["rows"][0][key]);
    }
    let failed = launched("--set t=0.4 --state missing/state.npy");
    assert_eq!(failed.errors.matches("its folder does not exist").count(), 1);
    failed.assert_fails(1, "on rank 0");
}
