//! Saved states and branches stay on the device that made them, and nothing is lost with it.

use std::time::{Duration, Instant};

use super::super::self_test::{SelfTest, Subject};
use super::*;
use crate::backend::gpu::InjectedFault;
use crate::testing::{Case, Shape, check};
use crate::{Array, Circuit, Kernels, Request, Results, Values};

const NAMES: [&str; 2] = ["x", "w"];

fn forward(program: &Program, trial: &Trial) -> Results {
    program.run(&trial.values(), &Request::new().outputs().gradients_of(&NAMES)).unwrap()
}

/// Checks the gradients against a fresh program's, and returns the forward runs that they took.
fn backward(program: &Program, trial: &Trial) -> u64 {
    let cotangent = Array::from(vec![0.3; trial.circuit.outputs()]);
    let run = |program: &Program| program.run(&trial.values(), &Request::new().vjp(&cotangent)).unwrap();
    let exact =
        Program::new(trial.circuit.clone(), &Options::new().device("cpu").precision(Precision::F64)).unwrap();
    let [found, expected] = [run(program), run(&exact)];
    for name in NAMES {
        let [found, expected] =
            [&found, &expected].map(|it| it.vjp.as_ref().unwrap().get(name).unwrap().data());
        trial.assert_close(program, name, found, expected);
    }
    found.stats.forward_runs
}

#[test]
fn each_of_several_devices_keeps_its_share_of_the_batch() {
    let described = [Described::instant("first"), Described::instant("second")];
    let trial = Trial::entangled(4, 6, 8);
    let program = program(&trial, system(&described), &Options::new().device("all"));
    forward(&program, &trial);
    assert_eq!(backward(&program, &trial), 0);
    assert_eq!(ids(&program), ["gpu:0", "gpu:1"]);
}

#[test]
fn states_that_were_lost_with_their_device_are_computed_again() {
    let Some(gpu) = gpu::test_adapter() else { return };
    let (trial, (twin, adapter)) = (Trial::entangled(2, 7, 3), disguised(gpu, 0));
    let options = Options::new().device("gpu").kernels(Kernels::Table);
    let program = program(&trial, system_of(vec![adapter], Variables::default()), &options);
    for is_lost_before in [true, false] {
        forward(&program, &trial);
        twin.order_fault(Some(InjectedFault::Loss(0)));
        if is_lost_before {
            assert!(matches!(program.expect(&trial.values()), Err(Error::Device(_))));
        }
        assert!(backward(&program, &trial) > 0);
        assert!(program.take_warnings()[0].contains("the forward run is repeated"));
    }
}

#[test]
fn saved_states_make_way_for_a_run_that_lacks_memory() {
    let Some(gpu) = gpu::test_adapter() else { return };
    let (twin, adapter) = disguised(gpu, 0);
    let options = Options::new().device("gpu").kernels(Kernels::Table);
    let on_gpu = |trial| program(trial, system_of(vec![adapter.clone()], Variables::default()), &options);
    let (small, large) = (Trial::entangled(2, 7, 3), Trial::entangled(3, 17, 1));
    let (saving, needy) = (on_gpu(&small), on_gpu(&large));
    small.check_outputs(&saving);
    // The fault is meant for the run, and not for its self-test.
    adapter.prove(&SelfTest::new(Subject::Passes, options.settings(Tier::Table), 17, false), &()).unwrap();
    forward(&saving, &small);
    twin.order_fault(Some(InjectedFault::Allocation(0)));
    large.check_outputs(&needy);
    assert!(backward(&saving, &small) > 0);
}

#[test]
fn a_job_moves_to_generated_kernels_and_stays_right() {
    let Some(gpu) = gpu::test_adapter() else { return };
    let case = Case::shaped(7, Shape { qubits: 4, gates: 16, batch: 3, columns: 4, initial: 0 });
    let job = Driver::compile(&gpu, case.job.clone(), Options::new().settings(Tier::Table)).unwrap();
    check(&*job.current().0, &case, Precision::F32);
    assert_eq!(job.current().1, Tier::Table);
    job.promote();
    let deadline = Instant::now() + Duration::from_secs(120);
    while job.current().1 == Tier::Table {
        assert!(Instant::now() < deadline, "the kernels were never built");
        check(&*job.current().0, &case, Precision::F32);
    }
    check(&*job.current().0, &case, Precision::F32);
}

#[test]
fn auto_gives_a_dynamic_circuit_one_device_and_starts_again_on_the_cpu_if_that_fails() {
    let source = "qubits 16; bits c[1]; h 0; measure 0 -> c[0]
        for round in 0..4 { ry(0.3) 0..16; for i in 0..16 { cx i, (i + 1) % 16 }; reset 15 }; expect Z(14)";
    let (circuit, described) = (Arc::new(Circuit::parse(source).unwrap()), [Described::instant("card")]);
    let program = Program::on(circuit, Engine::on(system(&described), &eager()).unwrap());
    let on_gpu = program.expect(&Values::new()).unwrap().data()[0];
    assert_eq!(ids(&program), ["gpu:0"]);
    described[0].behaviour.lost.store(true, Relaxed);
    assert!((program.expect(&Values::new()).unwrap().data()[0] - on_gpu).abs() < 1e-5);
    assert_eq!((ids(&program), program.take_warnings().len()), (vec!["cpu".to_owned()], 1));
}
