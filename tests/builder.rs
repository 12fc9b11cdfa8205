//! What the builder offers beyond the language's statements: matrices, sums, copies and continuations.

use qcc::{Builder, Circuit, Complex64, Expr, Observable, Options, Precision, Program, Result, Values};

const START: &str = "qubits 3; for i in 0..3 { u3(1 + i, 2, 3 * i) i }; cx 0, 1; ch 1, 2";

fn outputs(circuit: Circuit, values: &Values) -> Result<Vec<f64>> {
    let options = Options::new().precision(Precision::F64).device("cpu");
    Ok(Program::new(circuit, &options)?.expect(values)?.into_data())
}

/// Whether two observables have the same expectation in a state with no symmetry.
fn assert_alike(found: &Observable, expected: &str) -> Result<()> {
    let mut circuit = Circuit::parse(START)?;
    circuit.add_expectation(found)?;
    circuit.add_expectation(&expected.parse()?)?;
    let both = outputs(circuit, &Values::new())?;
    assert!((both[0] - both[1]).abs() < 1e-12 && both[0].abs() > 1e-3, "{expected}: {both:?}");
    Ok(())
}

#[test]
fn a_matrix_becomes_pauli_strings() -> Result<()> {
    let mut observable = Observable::new();
    observable.add_matrix([(2, 3, -Complex64::I), (3, 2, Complex64::I), (1, 1, 2.0.into())], &[2, 0])?;
    assert_alike(&observable, "Y2 P1(0) + 2 P1(2) P0(0)")?;
    for (entry, cause) in [((0, 1, Complex64::ONE), "not Hermitian"), ((2, 2, Complex64::ONE), "no entry")] {
        assert!(observable.add_matrix([entry], &[0]).unwrap_err().to_string().contains(cause), "{cause}");
    }
    Ok(())
}

#[test]
fn observables_add_and_multiply() -> Result<()> {
    let mut sum = Observable::new();
    sum.add_term(4.0, "+l", &[1, 2])?;
    sum.add_scaled(-3.0, &"Z1 P1(0)".parse()?)?;
    let text = "((1 + X1) (1 - Y2) - 3 Z1 P1(0))";
    assert_alike(&sum, text)?;
    assert_alike(&sum.times(&sum)?, &format!("{text} {text}"))
}

#[test]
fn a_sum_that_does_not_commute_evolves_exactly() -> Result<()> {
    let mut builder = Builder::new(1)?;
    let t = builder.input("t", &[])?;
    builder.evolve_sum(&t[0], &"3 X0 + 4 Z0".parse()?)?;
    builder.expect(&"Z0".parse()?)?;
    let found = outputs(builder.finish()?, &Values::new().with("t", 0.3))?;
    assert!((found[0] - (16.0 + 9.0 * 1.5f64.cos()) / 25.0).abs() < 1e-12);
    Ok(())
}

#[test]
fn a_copy_leaves_out_unused_expressions_and_the_builder_goes_on() -> Result<()> {
    let mut builder = Builder::new(1)?;
    let x = builder.input("x", &[3])?;
    Expr::call("ln", &x[..1])?;
    builder.gate("rx", &[&x[2] * &x[1]], &[0])?;
    let copy = builder.to_circuit()?;
    builder.gate("h", &[], &[0])?;
    assert_eq!(copy, Builder::from(Circuit::parse("qubits 1; input x[3]; rx(x[2] * x[1]) 0")?).to_circuit()?);
    assert_ne!(copy, builder.to_circuit()?);
    Ok(())
}

#[test]
fn a_parsed_circuit_is_continued_and_renamed() -> Result<()> {
    let mut builder = Builder::from(Circuit::parse("qubits 1; param w[2]; ry(w[0]) 0")?);
    let (shape, w) = builder.value("w")?;
    assert_eq!((shape, builder.add_qubits(2)?), (vec![2], 1..3));
    assert!(builder.input("w", &[]).is_err() && builder.prepare(&w, &[], &[0]).is_err());
    builder.gate("crx", &w[1..], &[0, 2])?;
    let mut circuit = builder.finish()?;
    assert!(circuit.rename_values(Vec::new()).is_err());
    circuit.rename_values(vec!["v".to_owned()])?;
    assert_eq!(circuit.to_string(), "qubits 3\nparam v[2]\nry(v[0]) 0\ncrx(v[1]) 0, 2\n");
    Ok(())
}
