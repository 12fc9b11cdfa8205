//! Finds the ground energy of the hydrogen molecule by gradient descent: `cargo run --example vqe`.

use qcc::{Array, Circuit, Options, Precision, Program, Values};

/// The lowest eigenvalue of the Hamiltonian in `h2.txt`, in hartrees.
const EXACT: f64 = -1.137_270;
const RATE: f64 = 0.8;

pub fn main() -> qcc::Result<()> {
    let mut circuit = Circuit::parse(include_str!("h2.qcc"))?;
    circuit.add_expectation(&include_str!("h2.txt").parse()?)?;
    let program = Program::new(circuit, &Options::new().precision(Precision::F64))?;

    let mut angles = [0.0, 0.3, -0.2];
    let mut energy = f64::NAN;
    for step in 0..=40 {
        let values = Values::new().with("t", angles);
        energy = program.expect(&values)?.data()[0];
        if step % 5 == 0 {
            println!("step {step:2}: {energy:.6} hartree");
        }
        let gradients = program.vjp(&values, &Array::from([1.0]))?;
        for (angle, slope) in angles.iter_mut().zip(gradients.get("t").expect("t is a param").data()) {
            *angle -= RATE * slope;
        }
    }
    println!("exact:   {EXACT:.6} hartree");
    assert!((energy - EXACT).abs() < 1e-6, "the descent did not reach the ground state");
    Ok(())
}
