//! One batch on several devices.

use super::super::share::apportion;
use super::*;
use crate::Kernels;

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
