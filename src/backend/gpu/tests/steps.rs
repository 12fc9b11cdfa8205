//! What a step of training costs besides its passes.

use std::sync::atomic::Ordering;

use super::*;
use crate::backend::gpu::stream::CommandStream;
use crate::backend::wgsl::{Buffer, KernelSet};
use crate::backend::{Call, Start};
use crate::testing::check_reads;

/// A forward call that keeps its states, and the call for the gradients.
fn two_calls(compiled: &dyn Executable, case: &Case) -> [Answer; 2] {
    let reads = Reads { readout: true, ..Reads::default() };
    let call = Call { batch: case.batch, columns: &case.column_slices(), reads, keeps: true, monitor: &() };
    let mut forward = compiled.run(Start::Upload(case.initial_rows()), &call).unwrap();
    let reads = Reads { cotangent: Some(case.cotangent_rows()), ..Reads::default() };
    let resumed = Start::Resume(forward.states.take().unwrap());
    [forward, compiled.run(resumed, &Call { reads, keeps: false, ..call }).unwrap()]
}

/// The first column and any initial amplitudes are each sample's own, and all share the other columns.
fn layer(seed: u64, qubits: usize, initial: usize, batch: usize) -> Case {
    let mut random = crate::testing::Random::new(seed);
    let mut gates: Vec<_> = (0..qubits as u32).map(|qubit| random.named("ry", &[qubit], 0)).collect();
    gates.extend((1..qubits as u32).map(|qubit| random.named("crx", &[qubit - 1, qubit], 0)));
    for (gate, column) in gates.iter_mut().zip((0..3).cycle()) {
        gate.angles[0] = crate::ir::circuit::expr::Angle::Symbol(column);
    }
    let readout = random.readout(qubits);
    let job = Job { qubits, initial, gates, columns: vec![true; 3], readout, ..Job::default() };
    let mut case = Case::of_job(seed, job, batch);
    case.columns = vec![(0..batch).map(|sample| 0.3 + sample as f64).collect(), vec![0.7], vec![-1.1]];
    case
}

#[test]
fn a_warm_step_takes_one_upload_and_one_read_for_each_call() {
    let Some(adapter) = test_adapter() else { return };
    // With so little work in a submission, a call takes several.
    let adapter = adapter.twin(Limits { workgroup_bytes: 512, submission_work: 1, ..adapter.limits }, false);
    let faults = &adapter.opened().unwrap().faults;
    for settings in [TABLE, GENERATED] {
        let mut cases = [layer(1, 7, 0, 5), layer(2, 5, 2, 9)];
        Arc::make_mut(&mut cases[1].job).readout.marginals.push((0..5).collect());
        cases[1] = Case { columns: cases[1].columns.clone(), ..Case::of_job(2, (*cases[1].job).clone(), 9) };
        let compiled = cases.each_ref().map(|case| adapter.compile(case.job.clone(), settings).unwrap());
        // The two jobs take turns, as two layers do.
        for (round, at) in (0..3).flat_map(|round| [(round, 0), (round, 1)]) {
            let (case, compiled) = (&mut cases[at], &*compiled[at]);
            case.columns.iter_mut().flatten().for_each(|angle| *angle += 0.25);
            adapter.order_fault(None);
            let [forward, backward] = two_calls(compiled, case);
            let counts = [&faults.uploads, &faults.reads].map(|count| count.load(Ordering::Relaxed));
            if round == 2 {
                assert_eq!(counts, [2, 2], "{settings:?}");
                let whole = run(compiled, case, step(case), &()).unwrap();
                assert_eq!(
                    (forward.readout, backward.column_gradients),
                    (whole.readout, whole.column_gradients)
                );
                check_reads(compiled, case, Precision::F32, &[step(case)]);
            }
        }
    }
}

#[test]
fn each_call_of_a_step_moves_only_its_own_numbers() {
    let Some(adapter) = test_adapter() else { return };
    let (adapter, mut case) = (with_tiles(adapter, 512), layer(1, 7, 0, 64));
    let terms = (0..7).map(|qubit| crate::ir::job::ObservableTerm { z: 1 << qubit, ..Default::default() });
    Arc::make_mut(&mut case.job).readout =
        crate::ir::job::Readout { terms: terms.collect(), ..Default::default() };
    case.cotangent = vec![0.5; 7];
    let compiled = adapter.compile(case.job.clone(), TABLE).unwrap();
    let cold = run(&*compiled, &case, step(&case), &()).unwrap().traffic;
    let whole = run(&*compiled, &case, step(&case), &()).unwrap().traffic;
    let kernel_set =
        KernelSet::new(compiled.plan(), &adapter.limits, &TABLE, vec![true, false, false]).unwrap();
    assert!(whole.uploaded_bytes + size_of_val(kernel_set.table()) as u64 <= cold.uploaded_bytes);
    two_calls(&*compiled, &case);
    let [forward, backward] = two_calls(&*compiled, &case).map(|answer| answer.traffic);
    assert_eq!(forward.uploaded_bytes + backward.uploaded_bytes, whole.uploaded_bytes);
    // Each read has the stamp's 16 bytes, and the first the norm and the terms of each sample.
    assert_eq!(forward.downloaded_bytes, 16 + 64 * 8 * 4);
    assert_eq!(forward.downloaded_bytes + backward.downloaded_bytes, whole.downloaded_bytes + 16);
}

#[test]
fn gradients_repeat_to_the_last_bit_whichever_call_made_their_states() {
    let Some(adapter) = test_adapter() else { return };
    let (adapter, case) = (with_tiles(adapter, 4096), layer(4, 10, 0, 24));
    let compiled = adapter.compile(case.job.clone(), TABLE).unwrap();
    let backward = Reads { readout: false, ..step(&case) };
    let expected = run(&*compiled, &case, backward, &()).unwrap().column_gradients;
    let none = Reads::default();
    for reads in
        [none, Reads { readout: true, ..none }, Reads { state: true, ..none }, Reads { top: 1, ..none }]
    {
        let call =
            Call { batch: case.batch, columns: &case.column_slices(), reads, keeps: true, monitor: &() };
        let states = compiled.run(Start::Upload(case.initial_rows()), &call).unwrap().states.unwrap();
        let resumed = compiled.run(Start::Resume(states), &Call { reads: backward, keeps: false, ..call });
        assert_eq!(resumed.unwrap().column_gradients, expected, "{reads:?}");
    }
}

#[test]
fn a_job_with_gradients_has_whole_tiles() {
    let Some(adapter) = test_adapter() else { return };
    // Eleven qubits fill its workgroup memory, so the two states of a backward pass take turns there.
    let (adapter, case) = (adapter.twin(Limits::WEBGPU, false), layer(5, 11, 0, 2));
    for settings in [TABLE, GENERATED] {
        let compiled = adapter.compile(case.job.clone(), settings).unwrap();
        assert_eq!((compiled.plan().target.tile, compiled.plan().passes.len()), (11, 1));
        check_reads(&*compiled, &case, Precision::F32, &[step(&case)]);
    }
}

#[test]
fn a_table_that_was_never_submitted_is_sent_again() {
    let Some(adapter) = test_adapter() else { return };
    let (device, table) = (with_tiles(adapter, 512).opened().unwrap(), [[1, 2, 3, 4]]);
    for submits in [false, true] {
        let mut stream = CommandStream::begin(device, 0, &()).unwrap();
        stream.reserve(&[(Buffer::Table, 16)], 16).unwrap();
        stream.use_table(&table).unwrap();
        if submits {
            assert_eq!(
                stream.read(&[(Buffer::Table, 16)]).unwrap()[0],
                bytemuck::cast_slice::<_, u8>(&table)
            );
        }
    }
}

#[test]
fn no_call_waits_for_kernels_after_the_first_whatever_its_batch() {
    let Some(adapter) = test_adapter() else { return };
    for settings in [TABLE, Settings { optimize: false, ..TABLE }, GENERATED] {
        let adapter = with_tiles(adapter, 512);
        let compiled = adapter.compile(layer(3, 4, 0, 1).job, settings).unwrap();
        let builds = || adapter.opened().unwrap().faults.builds.load(Ordering::Relaxed);
        two_calls(&*compiled, &layer(3, 4, 0, 1));
        let first = builds();
        assert!(first > 0);
        for case in [8, 3, 1, 8].map(|batch| layer(3, 4, 0, batch)) {
            let [forward, backward] = two_calls(&*compiled, &case);
            check_reads(&*compiled, &case, Precision::F32, &[step(&case)]);
            // The kernels for the batch arrive, and then take it in one chunk with the same results.
            // A software driver's first run of a kernel has a submission to itself.
            let answers = std::iter::repeat_with(|| run(&*compiled, &case, step(&case), &()).unwrap());
            let warm = answers.filter(|answer| !answer.is_cold).nth(1).unwrap();
            assert_eq!((warm.traffic.submissions, builds()), (1, first), "{settings:?}");
            assert_eq!((forward.readout, backward.column_gradients), (warm.readout, warm.column_gradients));
        }
    }
}
