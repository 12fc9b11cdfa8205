//! Circuits of thousands of qubits, whose answers need only small states. The compiler's searches are bounded by
//! counts of steps, so one that grew with the square of the qubits would end in a refusal here.

use qcc::{Array, Values};

use super::{Dice, compile, distance, in_f64};

const ANGLE: f64 = 0.004;

fn outputs(qubits: usize, body: &str) -> Vec<f64> {
    let text = format!("const n = {qubits}; const t = {ANGLE}; qubits n; {body}");
    compile(&text, &in_f64()).expect(&Values::new()).unwrap().into_data()
}

#[track_caller]
fn assert_powers(found: &[f64], exponent: impl Fn(usize) -> usize) {
    let want: Vec<f64> = (0..found.len()).map(|at| ANGLE.cos().powi(exponent(at) as i32)).collect();
    assert!(distance(found, &want) < 1e-9);
}

#[test]
fn a_chain_of_cx_gates_runs_at_the_limit_of_qubits() {
    let chain = "ry(t) 0..n; for i in 1..n { cx i - 1, i }; for i in 0..n { expect Z(i) }";
    assert_powers(&outputs(100_000, chain), |at| at + 1);
}

#[test]
fn the_direction_the_order_and_the_kinds_of_the_outputs_do_not_matter() {
    const N: usize = 6000;
    let shuffled =
        "ry(t) 0..n; for i in 1..n { cx n - i, n - i - 1 }; for i in 0..n { expect Z(i * 7919 % n) }";
    assert_powers(&outputs(N, shuffled), |at| N - at * 7919 % N);
    let ring = "ry(t) 0..n; for i in 0..n { cx i, (i + 1) % n }; for i in 0..n { expect Z(i) }";
    assert_powers(&outputs(N, ring), |at| if at == 0 { N - 1 } else { at + 1 });
    let mixed = "ry(t) 0..n; for i in 1..n { cx i - 1, i }; h 0..n; for i in 1..n { expect X(i); expect X(0) * X(i) }";
    assert_powers(&outputs(N, mixed), |at| at / 2 + 2 - at % 2);
}

#[test]
fn marginals_and_projectors_are_read_through_a_chain() {
    let found =
        outputs(200, "ry(t) 0..n; for i in 1..n { cx i - 1, i }; probs 199, 99; expect P1(150) * Z(9)");
    let z = |qubits: i32| ANGLE.cos().powi(qubits);
    let want = [(1.0, 1.0), (-1.0, 1.0), (1.0, -1.0), (-1.0, -1.0)]
        .map(|(last, middle)| (1.0 + last * z(200) + middle * z(100) + last * middle * z(100)) / 4.0);
    assert!(distance(&found, &[&want[..], &[(z(10) - z(141)) / 2.0]].concat()) < 1e-12);
}

#[test]
fn each_of_thousands_of_cones_finds_its_own_prepares() {
    let body = "for i in 0..n { prepare([3, 4]) i }; for i in 1..n { cp(1) i - 1, i }; for i in 0..n { expect X(i) }";
    let neighbour = qcc::Complex64::cis(1.0) * 0.64 + 0.36;
    assert!((outputs(5000, body)[2500] - 0.96 * (neighbour * neighbour).re).abs() < 1e-12);
}

#[test]
fn cones_that_share_a_qubit_pass_over_its_other_gates() {
    let body = "h 0..n; for i in 1..n { cp(1) 0, i }; for i in 1..n { expect X(i) }";
    assert!(distance(&outputs(20_000, body), &[(1.0 + 1f64.cos()) / 2.0; 19_999]) < 1e-12);
}

/// The strings are long enough to be shared, yet each output alone has a whole string that is short enough.
#[test]
fn shared_products_agree_with_whole_strings_in_value_and_gradient() {
    const N: usize = 240;
    for seed in 0..2 {
        let mut dice = Dice::new(seed);
        let mut gates = format!("qubits {N}; input x[{N}]; for i in 0..{N} {{ ry(x[i]) i; rx(x[i] / 3) i }}");
        let mut outputs = Vec::new();
        for qubit in (1..N).step_by(7) {
            gates += &format!("; crx(0.1) {qubit}, {}", qubit - 1);
        }
        for qubit in 1..N {
            gates += &format!("; {} {qubit}; cx {}, {qubit}", dice.pick(&["id", "x", "y", "s"]), qubit - 1);
        }
        for qubit in 0..N {
            // Each pair of a gate and a Pauli leads back to Z, with one sign or the other.
            let (gate, pauli) =
                dice.pick(&[("id", "Z"), ("id", "Z"), ("h", "X"), ("sx", "Y"), ("sxdg", "Y")]);
            gates += &format!("; {gate} {qubit}");
            let other =
                dice.pick(&["", "", "", " * X(#)", " * Y(#)"]).replace('#', &format!("{}", (qubit + 1) % N));
            outputs.push(format!("{pauli}({qubit}){other}"));
        }
        let values = Values::new().with("x", (0..N).map(|_| dice.between(-0.2, 0.2)).collect::<Vec<_>>());
        let all = compile(&format!("{gates}; expect {}", outputs.join("; expect ")), &in_f64());
        let found = all.expect(&values).unwrap();
        for at in (seed as usize..N).step_by(8) {
            let alone = compile(&format!("{gates}; expect {}", outputs[at]), &in_f64());
            assert!((found.data()[at] - alone.expect(&values).unwrap().data()[0]).abs() < 1e-12, "{at}");
            let unit = Array::from((0..N).map(|place| f64::from(place == at)).collect::<Vec<_>>());
            let [own, want] =
                [all.vjp(&values, &unit), alone.vjp(&values, &[1.0].into())].map(Result::unwrap);
            assert!(distance(own.get("x").unwrap().data(), want.get("x").unwrap().data()) < 1e-12, "{at}");
        }
    }
}
