//! Whatever fails, a call ends in the right answer or a typed error.

use super::*;
use crate::backend::gpu::InjectedFault;
use crate::{Array, Kernels, Request};

#[test]
fn auto_reruns_on_the_cpu_with_a_warning_and_a_named_device_fails() {
    let (trial, described) = (busy_trial(), [Described::instant("card")]);
    let [auto, named] =
        [eager(), eager().device("gpu")].map(|options| program(&trial, system(&described), &options));
    for program in [&auto, &named] {
        trial.check_outputs(program);
        assert_eq!((ids(program), program.take_warnings()), (vec!["gpu:0".to_owned()], Vec::new()));
    }
    described[0].behaviour.lost.store(true, Relaxed);
    assert!(matches!(named.expect(&trial.values()), Err(Error::Device(_))));
    described[0].behaviour.runs.store(0, Relaxed);
    for warnings in [1, 0] {
        trial.check_outputs(&auto);
        assert_eq!((auto.take_warnings().len(), described[0].behaviour.runs.load(Relaxed)), (warnings, 1));
        assert!(ids(&auto) == ["cpu"] && auto.devices()[0].reason.contains("lost"));
    }
}

#[test]
fn an_adapter_that_fails_its_self_test_is_never_used() {
    let (trial, described) = (busy_trial(), [Described::instant("faulty"), Described::instant("sound")]);
    described[0].behaviour.wrong.store(true, Relaxed);
    let named = program(&trial, system(&described), &eager().device("faulty")).expect(&trial.values());
    assert!(matches!(&named, Err(Error::Device(message)) if message.contains("self-test")), "{named:?}");
    let auto = program(&trial, system(&described), &eager());
    (0..2).for_each(|_| trial.check_outputs(&auto));
    assert!(auto.take_warnings()[0].contains("self-test"));
    assert_eq!(ids(&auto), ["gpu:1"]);
}

#[test]
fn real_faults_of_a_device_end_in_the_right_answer_or_a_typed_error() {
    let Some(gpu) = gpu::test_adapter() else { return };
    let trial = busy_trial();
    let (values, cotangent) = (trial.values(), Array::from(vec![0.3; trial.circuit.outputs()]));
    let step = |program: &Program| {
        let results = program.run(&values, &Request::new().outputs().vjp(&cotangent))?;
        Ok::<_, Error>(
            [results.outputs.unwrap().data(), results.vjp.unwrap().get("x").unwrap().data()].concat(),
        )
    };
    let expected =
        step(&program(&trial, system(&[]), &Options::new().device("cpu").precision(Precision::F64))).unwrap();
    let (twin, adapter) = disguised(gpu, 0);
    let fresh = |device| {
        program(
            &trial,
            system_of(vec![adapter.clone()], Variables::default()),
            &eager().kernels(Kernels::Table).device(device),
        )
    };
    step(&fresh("gpu")).unwrap();
    for (device, fault) in [
        ("gpu", InjectedFault::Silence(0)),
        ("auto", InjectedFault::Silence(0)),
        ("gpu", InjectedFault::Loss(0)),
        ("auto", InjectedFault::Loss(0)),
    ] {
        twin.order_fault(Some(fault));
        let program = fresh(device);
        match step(&program) {
            Ok(found) if device == "auto" => {
                trial.assert_close(&program, "the results", &found, &expected);
                assert_eq!(
                    (ids(&program), program.take_warnings().len()),
                    (vec!["cpu".to_owned()], 1),
                    "{fault:?}"
                );
            }
            other => assert!(
                device == "gpu" && matches!(other, Err(Error::Device(_))),
                "{device}, {fault:?}: {other:?}"
            ),
        }
    }
    // The device was lost, so its successor has every buffer still to allocate.
    twin.order_fault(Some(InjectedFault::Allocation(1)));
    let named = fresh("gpu");
    trial.assert_close(&named, "the results", &step(&named).unwrap(), &expected);
}

#[test]
fn eight_threads_share_one_program() {
    let trial = Trial::entangled(3, 8, 3);
    for device in std::iter::once("cpu").chain(gpu::test_adapter().map(|_| "gpu")) {
        let program =
            Program::new(trial.circuit.clone(), &Options::new().device(device).kernels(Kernels::Table))
                .unwrap();
        std::thread::scope(|scope| {
            for thread in 0..8 {
                let (trial, program) = (&trial, &program);
                scope.spawn(move || match thread % 4 {
                    0 => trial.check_gradients(program),
                    1 => trial.check_states(program),
                    _ => (0..10).for_each(|_| trial.check_outputs(program)),
                });
            }
        });
    }
}
