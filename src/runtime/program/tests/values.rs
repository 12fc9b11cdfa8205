//! Binding, broadcasting and the shapes of gradients.

use super::compiled;
use crate::{Array, Error, Request, Values};

const LAYER: &str = "qubits 2; input x[2]; param w; rx(x[0] * w) 0; ry(x[1]) 1; expect Z(0); expect Z(1)";

fn filled(shape: &[usize]) -> Array {
    Array::new(shape, Vec::from_iter((0..shape.iter().product()).map(|at: usize| 0.1 + 0.2 * at as f64)))
        .unwrap()
}

#[test]
fn batch_axes_broadcast_and_gradients_are_summed_back() {
    let (program, x, w) = (compiled(LAYER), filled(&[3, 1, 2]), filled(&[4]));
    let values = Values::new().with("x", x.clone()).with("w", w.clone());
    let (outputs, gradients) =
        (program.expect(&values).unwrap(), program.vjp(&values, &[1.0, 0.0].into()).unwrap());
    let (by_x, by_w) = (gradients.get("x").unwrap(), gradients.get("w").unwrap());
    assert_eq!([outputs.shape(), by_x.shape(), by_w.shape()], [&[3, 4, 2][..], &[3, 1, 2], &[4]]);
    let (x, w) = (|row: usize| x.data()[2 * row], w.data());
    for (row, column) in (0..3).flat_map(|row| (0..4).map(move |column| (row, column))) {
        assert!((outputs.data()[2 * (4 * row + column)] - (x(row) * w[column]).cos()).abs() < 1e-9);
        assert!((by_x.data()[2 * row] + w.iter().map(|w| w * (x(row) * w).sin()).sum::<f64>()).abs() < 1e-9);
        assert!(
            (by_w.data()[column] + (0..3).map(|row| x(row) * (x(row) * w[column]).sin()).sum::<f64>()).abs()
                < 1e-9
        );
    }
    let jacobian = program.jacobian(&values).unwrap();
    assert_eq!(
        [jacobian.get("x").unwrap().shape(), jacobian.get("w").unwrap().shape()],
        [&[3, 4, 2, 2][..], &[3, 4, 2]]
    );
}

#[test]
fn an_empty_batch_gives_empty_results() {
    let (program, values) = (compiled(LAYER), Values::new().with("x", filled(&[0, 2])).with("w", 0.5));
    let cotangent = filled(&[0, 2]);
    let results = program
        .run(&values, &Request::new().outputs().vjp(&cotangent).jacobian().state().shots(4).top(1))
        .unwrap();
    assert_eq!(
        (results.outputs.unwrap().shape(), &results.state.unwrap().shape[..]),
        (&[0, 2][..], &[0, 4][..])
    );
    assert_eq!(results.vjp.unwrap().get("w").unwrap().data(), [0.0]);
    assert!(results.samples.is_empty() && results.top.is_empty());
}

#[test]
fn gradients_that_nobody_asked_for_are_not_computed() {
    let source = "qubits 20; input x; param w
        for k in 0..6 { for i in 0..20 { ry(sqrt(x) + i) i; cx i, (i + k + 1) % 20 } }
        rx(w) 0; expect sum i in 0..20 { Z(i) }";
    let (program, cotangent) = (compiled(source), Array::from([1.0]));
    let run = |x: f64, names| {
        program.run(
            &Values::new().with("x", x).with("w", 0.4),
            &Request::new().vjp(&cotangent).gradients_of(names),
        )
    };
    let (both, one) = (run(0.3, &["x", "w"]).unwrap(), run(0.3, &["w"]).unwrap());
    assert!(one.stats.passes < both.stats.passes, "{:?} against {:?}", one.stats, both.stats);
    let (both, one) = (both.vjp.unwrap(), one.vjp.unwrap());
    assert!(
        one.get("x").is_none()
            && (one.get("w").unwrap().data()[0] - both.get("w").unwrap().data()[0]).abs() < 1e-9
    );
    assert!(run(0.0, &["w"]).is_ok());
    assert!(run(0.0, &["x"]).unwrap_err().to_string().contains("gradient of `x` is not finite"));
}

#[test]
fn a_batch_of_gradients_larger_than_one_chunk_is_summed_whole() {
    let program =
        compiled("qubits 1; input x; param w[4000]; rx(x) 0; for i in 0..4000 { rx(w[i]) 0 }; expect Z(0)");
    let x: Vec<f64> = (0..1500).map(|sample| f64::from(sample) / 1000.0).collect();
    let gradients =
        program.vjp(&Values::new().with("x", x.clone()).with("w", vec![1e-4; 4000]), &[1.0].into()).unwrap();
    let slopes: Vec<f64> = x.iter().map(|x| -(x + 0.4).sin()).collect();
    assert!(
        gradients
            .get("x")
            .unwrap()
            .data()
            .iter()
            .zip(&slopes)
            .all(|(found, slope)| (found - slope).abs() < 1e-9)
    );
    assert!((gradients.get("w").unwrap().data()[3999] - slopes.iter().sum::<f64>()).abs() < 1e-6);
}

#[test]
fn prepared_states_that_outgrow_one_chunk_keep_their_order() {
    let source =
        "qubits 32; input a[2]; input b[2]; prepare(a) 0..16; prepare(b) 16..32; expect P1(0); expect P1(16)";
    let rows = |scale: f64| {
        Array::new([100, 2], Vec::from_iter((0..100).flat_map(|row| [50.0, scale * f64::from(row)]))).unwrap()
    };
    let outputs = compiled(source).expect(&Values::new().with("a", rows(1.0)).with("b", rows(2.0))).unwrap();
    let expected =
        (0..100).flat_map(|row| [row, 2 * row]).map(|one| f64::from(one * one) / f64::from(2500 + one * one));
    assert!(outputs.data().iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-9));
}

#[test]
fn bad_values_are_named() {
    let good = || Values::new().with("x", [0.1, 0.2]).with("w", 0.3);
    let encoder = "qubits 2; input x[2]; param w; prepare(x) 0; rx(ln(w)) 1; expect Z(0) * Z(1)";
    for (source, values, expected) in [
        (LAYER, Values::new().with("x", [0.1, 0.2]), "the param `w` has no value"),
        (LAYER, good().with("ww", 1.0), "no input or param `ww`"),
        (LAYER, good().with("x", [0.1, 0.2, 0.3]), "`x` has the shape (3,), but it must be (2,)"),
        (LAYER, good().with("x", [[0.1, 0.2], [f64::NAN, 0.0]]), "`x[1, 0]` is NaN"),
        (LAYER, good().with("x", filled(&[3, 2])).with("w", [0.1, 0.2]), "do not broadcast"),
        (encoder, good().with("x", [[0.1, 0.2], [0.0, 0.0]]), "zero vector in sample 1"),
        (encoder, good().with("w", -1.0), "gives NaN where `w` is -1"),
    ] {
        let error = compiled(source).expect(&values).unwrap_err();
        assert!(matches!(&error, Error::Value(message) if message.contains(expected)), "{error}");
    }
    let error = compiled(LAYER).vjp(&good(), &[1.0].into()).unwrap_err();
    assert!(error.to_string().contains("`cotangent` has the shape (1,)"), "{error}");
    assert!(compiled(LAYER).probabilities(&good(), &[1, 1]).unwrap_err().to_string().contains("twice"));
}

#[test]
fn elements_exported_by_qiskit_bind_by_either_name() {
    let mut circuit = crate::Circuit::parse(
        "OPENQASM 3; input float _w_0_; input float _w_1_; qubit q; U(_w_0_ - 2 * _w_1_, 0, 0) q;",
    )
    .unwrap();
    circuit.add_expectation(&"Z0".parse().unwrap()).unwrap();
    let program = crate::Program::new(circuit, &super::cpu()).unwrap();
    let whole = program.vjp(&Values::new().with("w", [0.9, 0.2]), &[1.0].into()).unwrap();
    let apart = program.vjp(&Values::new().with("_w_0_", 0.9).with("_w_1_", 0.2), &[1.0].into()).unwrap();
    assert_eq!(whole.get("w").unwrap().data()[1..], *apart.get("_w_1_").unwrap().data());
    assert!((apart.get("_w_1_").unwrap().data()[0] - 2.0 * 0.5f64.sin()).abs() < 1e-4);
}

#[test]
fn huge_angles_lose_nothing_when_gates_merge() {
    for dynamic in ["", "h 1; reset 1;"] {
        let program =
            super::compiled(&format!("qubits 2; param t; {dynamic} ry(t) 0; ry(1) 0; ry(t) 0; expect Z(0)"));
        for t in [1e9f64, -1e17, 1e308] {
            let (sin, cos) = t.sin_cos();
            let expected = (cos * cos - sin * sin) * 1f64.cos() - 2.0 * sin * cos * 1f64.sin();
            let found = program.expect(&crate::Values::new().with("t", t)).unwrap().data()[0];
            assert!((found - expected).abs() < 1e-9, "{t}: {found}");
        }
    }
}
