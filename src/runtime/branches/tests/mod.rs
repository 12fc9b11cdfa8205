mod trajectories;

use crate::backend::gpu;
use crate::ir::circuit::{Instruction, Qubit};
use crate::testing::dynamic::{BITS, dynamic};
use crate::testing::{Sketch, Trial, on_ranks};
use crate::{Block, Builder, Circuit, Error, Integer, Kernels, Options, Precision, Program, Split, Values};

fn random(seed: u64, qubits: usize) -> Trial {
    dynamic(seed, qubits).finish()
}

fn check(trial: &Trial, options: &Options) {
    let program = Program::new(trial.circuit.clone(), options).unwrap();
    trial.check_outputs(&program);
    trial.check_shots(&program, 20_000);
}

#[test]
fn random_dynamic_circuits_match_the_oracle_on_the_cpu() {
    for seed in 0..120 {
        let precision = if seed % 4 < 2 { Precision::F64 } else { Precision::F32 };
        check(
            &random(seed, 2 + seed as usize % 5),
            &Options::new().device("cpu").precision(precision).optimize(seed % 7 > 0),
        );
    }
}

#[test]
fn random_dynamic_circuits_match_the_oracle_on_a_gpu() {
    if gpu::test_adapter().is_some() {
        (0..6)
            .for_each(|seed| check(&random(seed, 4), &Options::new().device("gpu").kernels(Kernels::Table)));
    }
}

/// With room for one small state, every branch runs alone and in its own memory, as large ones do.
#[test]
fn branches_that_run_in_place_match_the_oracle() {
    super::waves::AT_ONCE.set(Some(16));
    for seed in 0..80 {
        let precision = if seed % 4 < 2 { Precision::F64 } else { Precision::F32 };
        check(
            &random(seed, 2 + seed as usize % 7),
            &Options::new().device("cpu").precision(precision).optimize(seed % 7 > 0),
        );
    }
    for seed in (1..8).step_by(2).filter(|_| gpu::test_adapter().is_some()) {
        check(&random(seed, 5), &Options::new().device("gpu").kernels(Kernels::Table).max_buffer(128));
    }
}

#[test]
fn distributed_branches_that_run_in_place_match_the_oracle() {
    on_ranks(4, |ranks| {
        super::waves::AT_ONCE.set(Some(16));
        let options = Options::new().device("cpu").threads(1).split(Split::State).ranks(ranks);
        (0..10).for_each(|seed| check(&random(seed, 4 + seed as usize % 3), &options));
    });
}

#[test]
fn branches_match_the_oracle_in_generated_kernels() {
    if gpu::test_adapter().is_some() {
        check(&random(1, 3), &Options::new().device("gpu").kernels(Kernels::Generated));
    }
}

#[test]
fn only_probabilities_and_decisions_cross_the_bus() {
    let source = "qubits 18; bits m[6]; bits c[18]
        for r in 0..6 { ry(0.4 + r) 0..18; for i in 0..17 { cx i, i + 1 }; measure 3 * r -> m[r]; if m[r] == 1 { x 3 * r } }
        h 0..18; measure 0..18 -> c";
    for device in std::iter::once("cpu").chain(gpu::test_adapter().map(|_| "gpu")) {
        let options = Options::new().device(device).kernels(Kernels::Table);
        let program = Program::new(Circuit::parse(source).unwrap(), &options).unwrap();
        let results = program.run(&Values::new(), &crate::Request::new().shots(4).seed(1)).unwrap();
        assert_eq!((results.samples[0].shots(), results.method), (4, crate::Method::Branches));
        let crate::Stats { uploaded_bytes, downloaded_bytes, submissions, .. } = results.stats;
        assert!(uploaded_bytes + downloaded_bytes < 1 << 20, "{:?}", results.stats);
        assert_eq!(
            [uploaded_bytes, downloaded_bytes, submissions].map(|count| count > 0),
            [device == "gpu"; 3]
        );
    }
}

#[test]
fn a_long_loop_takes_its_small_state_to_the_cpu_and_back() {
    let source = "OPENQASM 3; qubit[13] q; bit[2] c; int n = 0; U(1, 0, 0) q[0]; c[0] = measure q[1];
        while (n < 300) { U(0.002, 0, 0) q[0]; U(pi, 0, pi) q[1]; c[0] = measure q[1]; n += 1 + c[1]; c[1] = measure q[2]; }
        for int i in [1:12] { U(0.5, 0, 0) q[i]; ctrl @ U(1, 0, 0) q[0], q[i]; } c[0] = measure q[0];";
    if gpu::test_adapter().is_some() {
        let options = Options::new().device("gpu").kernels(Kernels::Table).optimize(false);
        let program = Program::new(Circuit::parse(source).unwrap(), &options).unwrap();
        let counts = program.sample(&Values::new(), 10_000, Some(1)).unwrap()[0].counts();
        assert!((counts["01"] as f64 / 1e4 - 0.8f64.sin().powi(2)).abs() < 0.025, "{counts:?}");
        assert!(program.devices()[1].reason.contains("long `while` loop"));
    }
}

#[test]
fn branches_that_do_not_fit_together_take_turns() {
    let mut sketch = Sketch::new(5, 17);
    let all: Vec<Qubit> = (0..17).collect();
    sketch.add_register(BITS as usize);
    all.iter().for_each(|qubit| sketch.add_named(&["h"], &[*qubit], 1));
    sketch.add_named(&["crx"], &all, 12);
    sketch.circuit.body.extend((0..BITS).map(|bit| Instruction::Measure { qubit: bit, bit }));
    (0..BITS).for_each(|qubit| sketch.add_named(&["rx"], &[qubit], 1));
    sketch.add_outputs(2, 2);
    let trial = sketch.with_batch(1);
    trial.check_outputs(&Program::new(trial.circuit.clone(), &Options::new().device("cpu")).unwrap());
}

fn on_cpu(circuit: Circuit) -> Program {
    Program::new(circuit, &Options::new().device("cpu")).unwrap()
}

fn teleportation() -> crate::Result<Circuit> {
    let mut builder = Builder::new(3)?;
    let angle = builder.param("t", &[])?;
    builder.register("m", 2)?;
    builder.register("out", 1)?;
    builder.gate("ry", &angle, &[0])?;
    for (name, qubits) in [("h", &[1][..]), ("cx", &[1, 2]), ("cx", &[0, 1]), ("h", &[0])] {
        builder.gate(name, &[], qubits)?;
    }
    for (bit, name) in [(1, "x"), (0, "z")] {
        builder.measure(bit, bit)?;
        builder.begin(Block::If(Integer::bits(&[bit])))?;
        builder.gate(name, &[], &[2])?;
        builder.end()?;
    }
    builder.measure(2, 2)?;
    builder.expect(&"X2".parse()?)?;
    builder.finish()
}

#[test]
fn shots_share_their_simulation() {
    let (program, values) = (on_cpu(teleportation().unwrap()), Values::new().with("t", 1.0));
    let results = program.run(&values, &crate::Request::new().shots(1_000_000).seed(3).outputs()).unwrap();
    assert!(results.stats.passes <= 10, "{} passes", results.stats.passes);
    let counts = results.samples[0].counts();
    let ones: u64 = counts.iter().filter(|(outcome, _)| outcome.starts_with("1 ")).map(|entry| entry.1).sum();
    assert!((ones as f64 / 1e6 - 0.5f64.sin().powi(2)).abs() < 0.003);
    // The last measurement is ignored, since nothing uses it.
    assert!((results.outputs.unwrap().data()[0] - 1f64.sin()).abs() < 1e-4);
    assert_eq!(program.sample(&values, 1_000_000, Some(3)).unwrap(), results.samples);
}

#[test]
fn a_dynamic_circuit_has_no_state() {
    let (program, values) = (on_cpu(teleportation().unwrap()), Values::new().with("t", 1.0));
    let errors = [program.state(&values).err(), program.top(&values, 1).err()];
    for (error, missing) in errors.into_iter().zip(["state vector", "state to rank"]) {
        let Some(Error::Circuit(message)) = error else { panic!("{error:?}") };
        assert!(
            message.contains("dynamic") && message.contains("qubit 1") && message.contains(missing),
            "{message}"
        );
    }
}

/// A loop on a bit that stays 0, in which another qubit gives random results.
fn endless(qubits: usize, measures_the_bit: bool) -> crate::Result<Circuit> {
    let mut builder = Builder::new(qubits)?;
    builder.register("c", 2)?;
    builder.begin(Block::While(Integer::bits(&[0]).apply("==", 0)?))?;
    (1..qubits).try_for_each(|qubit| builder.gate("h", &[], &[qubit]))?;
    builder.measure(1, 1)?;
    builder.measure(0, usize::from(!measures_the_bit))?;
    builder.end()?;
    builder.finish()
}

#[test]
fn a_loop_that_does_not_end_stops_at_the_limit() {
    let devices = std::iter::once("cpu").chain(gpu::test_adapter().map(|_| "gpu"));
    for (device, (qubits, measures)) in
        devices.flat_map(|device| [(device, (2, true)), (device, (24, false))])
    {
        let options = Options::new().device(device).kernels(Kernels::Table);
        let program = Program::new(endless(qubits, measures).unwrap(), &options).unwrap();
        let message = program.sample(&Values::new(), 8, Some(1)).unwrap_err().to_string();
        assert!(message.contains("`while` loop") && message.contains("100000 iterations"), "{message}");
    }
}

#[test]
fn a_loop_that_reads_no_measurement_leaves_the_circuit_static() -> crate::Result<()> {
    let mut builder = Builder::new(1)?;
    let (angle, counter) = (builder.param("t", &[])?, Vec::from_iter(builder.variable(3)?));
    builder.begin(Block::While(Integer::bits(&counter).apply("<", 5)?))?;
    builder.gate("rx", &angle, &[0])?;
    builder.assign(&counter, &Integer::bits(&counter).apply("+", 1)?)?;
    builder.end()?;
    builder.probs(&[0])?;
    let jacobian = on_cpu(builder.finish()?).jacobian(&Values::new().with("t", 0.2))?;
    assert!((jacobian.get("t").unwrap().data()[1] - 2.5 * 1f64.sin()).abs() < 1e-4);
    Ok(())
}

fn first_output(source: &str, precision: Precision) -> f64 {
    let options = Options::new().device("cpu").precision(precision);
    Program::new(Circuit::parse(source).unwrap(), &options).unwrap().expect(&Values::new()).unwrap().data()[0]
}

#[test]
fn an_unused_measurement_is_ignored_wherever_it_stands() {
    for (body, expected) in [
        ("h 1; measure 1 -> c[0]; if c[0] == 1 { measure 0 -> c[1] }", 1.0),
        ("measure 0 -> c[0]; id 0; h 1; reset 1", 1.0),
        ("measure 0 -> c[0]; h 1; measure 1 -> c[0]; if c[0] == 1 { x 2 }", 1.0),
        ("h 1; measure 1 -> c[0]; if c[0] == 1 { measure 0 -> c[1] }; if c[1] == 1 { x 2 }", 0.5),
        (
            "measure 0 -> c[1]; h 1; measure 1 -> c[0]; if c[0] == 1 { measure 1 -> c[1] }; if c[1] == 1 { x 2 }",
            0.0,
        ),
    ] {
        let found = first_output(&format!("qubits 3; bits c[2]; h 0; {body}; expect X(0)"), Precision::F64);
        assert!((found - expected).abs() < 1e-9, "{body}: {found}");
    }
}

#[test]
fn branches_that_come_to_the_same_state_merge() {
    let retry = "qubits 3; bits c[2]; ry(1) 2; while c != 3 { reset 0..2; h 0..2; measure 0..2 -> c }; expect Z(0) * Z(2)";
    let resets = "qubits 2; ry(1) 1; for i in 0..40 { h 0; reset 0 }; expect -1 * Z(1)";
    // Each reset leaves four branches with the same bits, in two states.
    let in_pairs =
        "qubits 3; ry(1) 1; h 0; cz 0, 1; reset 0; for i in 0..40 { h 2; reset 2 }; expect -1 * Z(1)";
    let phases = "qubits 9; ry(1) 1; for i in 2..9 { h i; cz 1, i }; for i in 0..40 { ry(0.3 + i) 0; rz(i) 0; reset 0 }; expect -1 * Z(1)";
    for (precision, tolerance) in [(Precision::F32, 1e-4), (Precision::F64, 1e-9)] {
        for source in [retry, resets, phases, in_pairs] {
            assert!((first_output(source, precision) + 1f64.cos()).abs() < tolerance, "{source}");
        }
    }
    if gpu::test_adapter().is_some() {
        let options = Options::new().device("gpu").kernels(Kernels::Table);
        let found = Program::new(Circuit::parse(phases).unwrap(), &options).unwrap().expect(&Values::new());
        assert!((found.unwrap().data()[0] + 1f64.cos()).abs() < 1e-4);
    }
}

#[test]
fn branches_that_differ_only_slightly_stay_apart() {
    let source = "qubits 2; h 0; ry(1) 1; cry(1e-7) 0, 1; reset 0; expect Z(1)";
    let expected = (1f64.cos() + (1.0 + 1e-7f64).cos()) / 2.0;
    assert!((first_output(source, Precision::F64) - expected).abs() < 1e-12);
}

#[test]
fn announced_gradients_do_not_refuse_the_outputs() {
    let program = on_cpu(Circuit::parse("qubits 1; param t; h 0; reset 0; rx(t) 0; expect Z(0)").unwrap());
    let request = crate::Request::new().outputs().gradients_of(&["t"]);
    let outputs = program.run(&Values::new().with("t", 1.0), &request).unwrap().outputs.unwrap();
    assert!((outputs.data()[0] - 1f64.cos()).abs() < 1e-4);
}
