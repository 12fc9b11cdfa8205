//! Every example runs, and gives what its comments promise.

#[path = "../../examples/first.rs"]
mod first;
#[path = "../../examples/qaoa.rs"]
#[expect(dead_code, reason = "its `main` would read the test runner's arguments")]
mod qaoa;
#[path = "../../examples/vqe.rs"]
mod vqe;

use serde_json::{Value, json};

use super::{assert_close, qcc};

/// The first row of the `qcc run` command in the comments of an example.
fn row(name: &str) -> Value {
    let source = std::fs::read_to_string(format!("examples/{name}")).unwrap();
    let line = source.lines().find_map(|line| line.split_once("  qcc run ")).expect(name).1;
    qcc(&format!("run {line} --json"), "").json()["rows"][0].take()
}

fn outcomes(row: &Value) -> impl Iterator<Item = (&str, u64)> {
    row["counts"].as_object().unwrap().iter().map(|(bits, count)| (bits.as_str(), count.as_u64().unwrap()))
}

#[test]
fn the_circuits_give_their_known_answers() {
    assert!(outcomes(&row("bell.qcc")).map(|it| it.0).eq(["00", "11"]));
    assert!(outcomes(&row("qft.qasm")).map(|it| it.0).eq(["000", "010", "100", "110"]));
    assert!(row("grover.qcc")["probabilities"][format!("{:012b}", 2025)].as_f64().unwrap() > 0.999);
    let ones: u64 = outcomes(&row("teleport.qasm")).filter(|it| it.0.starts_with('1')).map(|it| it.1).sum();
    assert!(ones.abs_diff(250_000) < 3000, "{ones}");
    assert_close(&row("h2.qcc")["expectations"], &json!([-1.13727]));
    // The optimum of one round on a three-regular graph without triangles.
    assert_close(&row("qaoa.qcc")["expectations"], &json!([15.0 * (0.5 + 1.0 / 27f64.sqrt())]));
    assert_eq!(row("layer.qcc")["gradients"]["w"][3][1].as_array().unwrap().len(), 4);
}

#[test]
fn the_first_example_runs() {
    first::main().unwrap();
}

#[test]
fn the_vqe_reaches_the_ground_energy() {
    vqe::main().unwrap();
}

#[test]
fn qaoa_finds_the_largest_cut_of_the_petersen_graph() {
    let (expected, best) = qaoa::solve(include_str!("../../examples/petersen.csv")).unwrap();
    assert!(expected > 11.0 && best == 12.0, "{expected}, {best}");
}
