//! One batch on several devices.

use super::super::share::apportion;
use super::*;
use crate::runtime::devices::{Division, Load};
use crate::testing::on_ranks;
use crate::{Circuit, Kernels, Split, Values};

#[test]
fn shares_follow_the_speeds_and_cover_the_batch() {
    assert_eq!(apportion(100, &[3.0, 1.0]), [0..75, 75..100]);
    assert_eq!(apportion(1, &[1.0, 5.0, 1.0]), [0..0, 0..1, 1..1]);
    assert_eq!(apportion(7, &[1.0; 3]), [0..3, 3..5, 5..7]);
}

#[test]
fn a_split_batch_gives_every_kind_of_answer() {
    let slow = |gate_seconds| Rates { gate_seconds, ..INSTANT };
    let described = [1e-9, 3e-9].map(|seconds| Described::new("card", GpuKind::Discrete, 8, slow(seconds)));
    let trial = Trial::entangled(4, 6, 8);
    let program = program(&trial, system(&described), &Options::new().device("all"));
    trial.check_gradients(&program);
    trial.check_states(&program);
    trial.check_outputs(&program);
    assert_eq!(described.each_ref().map(|it| it.behaviour.samples.load(Relaxed)), [6, 2]);
    assert!(program.devices()[1].reason.contains("2 of 8 samples"));

    described[1].behaviour.lost.store(true, Relaxed);
    assert!(matches!(program.expect(&trial.values()), Err(Error::Device(_))));
}

#[test]
fn a_state_that_fits_on_no_device_alone_is_distributed() {
    let card = |gibibytes| Described::new("card", GpuKind::Discrete, gibibytes, INSTANT);
    let engine = |split| {
        Engine::on(system(&[card(8), card(16), card(8), card(8)]), &Options::new().device("all").split(split))
            .unwrap()
    };
    let is_distributed = |split, qubits, states| {
        matches!(
            engine(split).divide(Load { qubits, states, rows: 1, is_one_call: true }),
            Division::Distributed(_)
        )
    };
    assert!(
        !is_distributed(Split::Auto, 31, 1)
            && is_distributed(Split::Auto, 32, 1)
            && is_distributed(Split::Auto, 31, 2)
    );
    assert!(is_distributed(Split::State, 5, 1) && !is_distributed(Split::Batch, 32, 1));
    assert!(engine(Split::Auto).can_hold(32 << 30) && !engine(Split::Auto).can_hold(33 << 30));

    let source = "qubits 33; h 0; for i in 1..33 { cry(0.3) i - 1, i }";
    let program = Program::on(Arc::new(Circuit::parse(source).unwrap()), engine(Split::Auto));
    let message = program.top(&Values::new(), 1).unwrap_err().to_string();
    assert!(message.starts_with("each of the 4 parts of a state of 33 qubits needs 16"), "{message}");
}

#[test]
fn under_auto_each_rank_keeps_a_large_part_on_the_adapter_of_its_local_rank() {
    let described = [Described::instant("first"), Described::instant("second")];
    let source = "qubits 21; ry(0.4) 0; for i in 1..21 { cry(pi) i - 1, i }; ry(0.3) 0..21; cry(0.1) 20, 0";
    let top = |system, options: &Options| {
        let program =
            Program::on(Arc::new(Circuit::parse(source).unwrap()), Engine::on(system, options).unwrap());
        (program.top(&Values::new(), 1).unwrap().remove(0).remove(0), ids(&program))
    };
    let expected = top(system(&[]), &Options::new().device("cpu")).0;
    for (found, ids) in on_ranks(2, |ranks| top(system(&described), &Options::new().ranks(ranks))) {
        assert!(found.0 == expected.0 && (found.1 - expected.1).abs() < 1e-5, "{found:?}, not {expected:?}");
        assert_eq!(ids, ["gpu:0", "gpu:1"]);
    }
}

#[test]
fn the_cpu_and_a_real_adapter_share_a_batch() {
    let Some(gpu) = gpu::test_adapter() else { return };
    let rates = Rates { gate_seconds: CpuRates::ASSUMED.gate_seconds, latency_seconds: 1e-7, ..INSTANT };
    let adapter = calibrated(0, Facts::of(gpu), Box::new(gpu), rates);
    let (trial, options) =
        (Trial::entangled(5, 7, 5), Options::new().device("cpu,gpu").threads(1).kernels(Kernels::Table));
    let program = program(&trial, system_of(vec![adapter], Variables::default()), &options);
    trial.check_gradients(&program);
    assert!(
        program.devices().iter().all(|device| !device.reason.contains("took 0")),
        "{:?}",
        program.devices()
    );
}
