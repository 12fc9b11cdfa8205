//! Gradients where a part of an angle's expression has an infinite derivative.

use qcc::{Array, Error, Values};

use super::{compile, distance, in_f64};

/// The angle's derivatives by `x` and `y`, found through a VJP and a Jacobian beside an ordinary sample.
fn slopes(angle: &str, x: f64, y: f64) -> Result<[f64; 2], Error> {
    let text = format!("qubits 1; input x; param y; ry(1 + ({angle})) 0; expect Z(0); expect X(0)");
    let program = compile(&text, &in_f64());
    let values = Values::new().with("x", [0.5, x]).with("y", [0.25, y]);
    let outputs = program.expect(&values).unwrap();
    let [cos, sin] = [outputs.data()[2], outputs.data()[3]];
    let vjp = program.vjp(&values, &Array::new([2, 2], vec![1.0, 1.0, -sin, cos]).unwrap())?;
    let jacobian = program.jacobian(&values)?;
    Ok(["x", "y"].map(|name| {
        let (slope, rows) = (vjp.get(name).unwrap().data()[1], jacobian.get(name).unwrap().data());
        assert!(distance(&rows[2..], &[-sin * slope, cos * slope]) < 1e-12, "{angle}");
        slope
    }))
}

#[test]
fn what_is_clamped_or_flat_has_the_gradient_zero() {
    for (angle, x, y, want) in [
        ("asin(max(min(x, 1), -1)) + y", 1.2, 0.0, [0.0, 1.0]),
        ("acos(max(min(x * y, 1), -1))", -3.0, 0.5, [0.0, 0.0]),
        ("2 * asin(sqrt(max(x, 0))) + x * y", -0.1, 2.0, [2.0, -0.1]),
        ("asin(sqrt(min(abs(x), 1)))", -7.0, 0.0, [0.0, 0.0]),
        ("max(x, 0) ** 0.3 + y", -1.0, 0.0, [0.0, 1.0]),
        ("sqrt(floor(x)) + asin(sign(y))", 0.3, -2.0, [0.0, 0.0]),
        ("atan2(max(x, 0), max(y, 0))", -1.0, -1.0, [0.0, 0.0]),
        ("sqrt(max(x, 0) * y)", -1.0, 3.0, [0.0, 0.0]),
        ("sqrt(x ** 4) + y", 0.0, 0.0, [0.0, 1.0]),
        ("x * sqrt(x) + y", 0.0, 0.0, [0.0, 1.0]),
        ("min(1 / x, 1) + max(ln(y), -5)", 0.0, 0.0, [0.0, 0.0]),
        ("x / max(sqrt(x * x + y * y), 0.125)", 0.0, 0.0, [8.0, 0.0]),
        ("(x + 1) / (1 + sqrt(x * x + y * y))", 0.0, 0.0, [1.0, 0.0]),
        // Corners, which get 0 as `abs` does.
        ("abs(x)", 0.0, 0.0, [0.0, 0.0]),
        ("sqrt(x * x + y ** 2)", 0.0, 0.0, [0.0, 0.0]),
        ("(abs(x) ** 3 + abs(y) ** 3) ** (1 / 3)", 0.0, 0.0, [0.0, 0.0]),
        ("acos(cos(x)) + sqrt(1 - cos(y))", 0.0, 0.0, [0.0, 0.0]),
    ] {
        let found = slopes(angle, x, y).unwrap_or_else(|error| panic!("{angle}: {error}"));
        assert!(distance(&found, &want) < 1e-12, "{angle}: {found:?}");
    }
}

#[test]
fn an_unbounded_slope_is_an_error_that_names_its_value() {
    for (angle, x, y, name) in [
        ("sqrt(x)", 0.0, 0.0, "x"),
        ("acos(y)", 0.0, 1.0, "y"),
        ("sqrt(abs(x))", 0.0, 0.0, "x"),
        ("(x * x) ** 0.25", 0.0, 0.0, "x"),
        ("sqrt(max(x, 0))", 0.0, 0.0, "x"),
        ("sqrt(max(x, 0) + y)", -1.0, 0.0, "y"),
        ("sqrt(x * y)", 0.0, 2.0, "x"),
        ("atan2(x, y)", 0.0, 0.0, "x"),
        ("x ** y", -1.0, 2.0, "y"),
    ] {
        let error = slopes(angle, x, y).expect_err(angle).to_string();
        assert!(error.contains(&format!("gradient of `{name}` is not finite")), "{angle}: {error}");
    }
}

#[test]
fn a_value_that_is_not_differentiated_counts_as_constant() {
    let program = compile("qubits 1; input x; param w; ry(1 + w + sqrt(x * w)) 0; expect Z(0)", &in_f64());
    let (values, one) = (Values::new().with("x", 0.0).with("w", 0.5), Array::from(vec![1.0]));
    let results = program.run(&values, &qcc::Request::new().vjp(&one).gradients_of(&["w"])).unwrap();
    assert!(distance(results.vjp.unwrap().get("w").unwrap().data(), &[-1.5f64.sin()]) < 1e-12);
}

#[test]
fn each_row_of_a_split_circuits_jacobian_is_a_vjp() {
    let text = "qubits 9; input x; param w[3]
        for i in 0..8 { ry(sin(x * w[i % 3]) + i) i }
        cx 0, 1; crx(x * x) 4, 5; rx(w[0]) 5
        expect Z(1); expect Z(0) * Z(2) * Z(3) - 0.5 * X(5) * Z(7) + 2; expect Z(8); probs 5, 8, 2, 0";
    let program = compile(text, &in_f64());
    let values = Values::new().with("x", [0.5, -1.2]).with("w", [0.3, 0.9, -0.7]);
    let jacobian = program.jacobian(&values).unwrap();
    for row in 0..2 * 19 {
        let unit: Vec<_> = (0..2 * 19).map(|at| f64::from(at == row)).collect();
        let vjp = program.vjp(&values, &Array::new([2, 19], unit).unwrap()).unwrap();
        let by_w = &jacobian.get("w").unwrap().data()[3 * row..][..3];
        assert!(distance(by_w, vjp.get("w").unwrap().data()) < 1e-13, "{row}");
        let by_x = jacobian.get("x").unwrap().data()[row];
        assert!((by_x - vjp.get("x").unwrap().data()[row / 19]).abs() < 1e-13, "{row}");
    }
}

#[test]
fn derivatives_of_a_rotation_have_their_closed_forms() {
    let program = compile("qubits 2; param w[2]; ry(w[0]) 0; cry(2 * w[1]) 0, 1; expect Z(0)", &in_f64());
    let (values, tangents) = (Values::new().with("w", [0.4, 0.9]), Values::new().with("w", [3.0, 5.0]));
    let (sin, cos) = 0.4f64.sin_cos();
    assert!(distance(program.jvp(&values, &tangents).unwrap().data(), &[-3.0 * sin]) < 1e-13);
    let product = program.hvp(&values, &Array::new([1], vec![2.0]).unwrap(), &tangents).unwrap();
    assert!(distance(product.get("w").unwrap().data(), &[-6.0 * cos, 0.0]) < 1e-13);
    let metric = program.metric_tensor(&values, "w").unwrap();
    assert!(distance(metric.data(), &[0.25, 0.0, 0.0, (1.0 - cos) / 2.0]) < 1e-13);
}
