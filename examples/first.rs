//! Compile a circuit once, then ask it for expectations, gradients and samples: `cargo run --example first`.

use qcc::{Array, Circuit, Options, Program, Values};

const SOURCE: &str = "
    qubits 2
    input t
    ry(t) 0
    cx 0, 1
    expect Z(1)
";

pub fn main() -> qcc::Result<()> {
    let program = Program::new(Circuit::parse(SOURCE)?, &Options::new())?;

    // Three values of `t` make a batch of three samples.
    let angles = [0.0, 1.0, 2.0];
    let batch = Values::new().with("t", angles);
    let outputs = program.expect(&batch)?;
    let gradients = program.vjp(&batch, &Array::from([1.0]))?;
    let slopes = gradients.get("t").expect("every value has a gradient");
    for ((t, z), slope) in angles.iter().zip(outputs.data()).zip(slopes.data()) {
        println!("t = {t}: <Z1> = {z:+.4}, with the slope {slope:+.4}");
        assert!((z - f64::cos(*t)).abs() < 1e-4 && (slope + f64::sin(*t)).abs() < 1e-4);
    }

    let samples = program.sample(&Values::new().with("t", 1.0), 1000, Some(7))?;
    println!("{:?}", samples[0].counts());
    for device in program.devices() {
        println!("ran on {}: {}", device.name, device.reason);
    }
    Ok(())
}
