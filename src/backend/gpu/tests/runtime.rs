//! What the runtime promises besides right numbers.

use std::cell::{Cell, RefCell};
use std::sync::atomic::Ordering;

use super::*;
use crate::backend::gpu::adapter::Identity;
use crate::backend::{Call, Rows, Span, Start, Step};

#[test]
fn a_larger_batch_takes_no_more_launches_or_reads_and_a_second_step_allocates_nothing() {
    let Some(adapter) = test_adapter() else { return };
    let adapter = with_tiles(adapter, 512);
    let costs = [2, 1000].map(|batch| {
        let case = training(4, batch);
        let compiled = adapter.compile(case.job.clone(), TABLE).unwrap();
        let first = run(&*compiled, &case, step(&case), &()).unwrap();
        adapter.order_fault(None);
        let second = run(&*compiled, &case, step(&case), &()).unwrap();
        assert!(!second.is_cold && (first.is_cold || batch > 2));
        assert_eq!((first.readout, first.column_gradients), (second.readout, second.column_gradients));
        let faults = &adapter.opened().unwrap().faults;
        [&faults.allocations, &faults.reads, &faults.launches].map(|count| count.load(Ordering::Relaxed))
    });
    assert_eq!(costs[0], costs[1]);
    assert_eq!(costs[0][..2], [0, 1]);
}

#[test]
fn sums_do_not_depend_on_how_a_batch_is_chunked() {
    let Some(adapter) = test_adapter() else { return };
    let (adapter, case) = (with_tiles(adapter, 512), training(8, 7));
    let answers = [None, Some(8 << 9), Some(8 << 8)].map(|max_buffer| {
        let compiled = adapter.compile(case.job.clone(), Settings { max_buffer, ..TABLE }).unwrap();
        let answer = run(&*compiled, &case, step(&case), &()).unwrap();
        (answer.readout, answer.column_gradients)
    });
    assert!(answers[0].1.iter().any(|gradient| *gradient != 0.0));
    assert!(answers.iter().all(|answer| *answer == answers[0]));
}

#[test]
fn an_upload_larger_than_the_outboxes_arrives_whole() {
    let Some(adapter) = test_adapter() else { return };
    let case = Case::shaped(3, Shape { qubits: 12, gates: 4, batch: 200, columns: 1, initial: 12 });
    let compiled = adapter.compile(case.job.clone(), TABLE).unwrap();
    let reads = Reads { readout: true, ..Reads::default() };
    let traffic = run(&*compiled, &case, reads, &()).unwrap().traffic;
    assert!(traffic.uploaded_bytes > 3 * crate::backend::gpu::outbox::BYTES, "{traffic:?}");
    crate::testing::check_reads(&*compiled, &case, Precision::F32, &[reads]);
}

#[test]
fn eight_threads_share_one_job() {
    let Some(adapter) = test_adapter() else { return };
    let job = training(6, 1).job;
    let compiled = with_tiles(adapter, 512).compile(job.clone(), TABLE).unwrap();
    std::thread::scope(|scope| {
        for seed in 0..8 {
            let (case, compiled) = (Case::of_job(seed, (*job).clone(), 1 + seed as usize), &compiled);
            scope.spawn(move || (0..5).for_each(|_| check(&**compiled, &case, Precision::F32)));
        }
    });
}

#[test]
fn two_jobs_hold_their_states_at_once_and_their_next_step_allocates_nothing() {
    let Some(adapter) = test_adapter() else { return };
    let (adapter, cases) = (with_tiles(adapter, 512), [training(6, 3), training(8, 2)]);
    let compiled = cases.each_ref().map(|case| adapter.compile(case.job.clone(), TABLE).unwrap());
    let call = |at: usize, start: Start<'_>, reads: Reads<'_>| {
        let (columns, keeps) = (&cases[at].column_slices(), reads.cotangent.is_none());
        compiled[at]
            .run(start, &Call { batch: cases[at].batch, columns, reads, keeps, monitor: &() })
            .unwrap()
    };
    let expected =
        [0, 1].map(|at| run(&*compiled[at], &cases[at], step(&cases[at]), &()).unwrap().column_gradients);
    for _ in 0..2 {
        adapter.order_fault(None);
        let held =
            [0, 1].map(|at| (at, call(at, Start::Upload(Rows::NONE), Reads::default()).states.unwrap()));
        for (at, states) in held.into_iter().rev() {
            assert_eq!(call(at, Start::Resume(states), step(&cases[at])).column_gradients, expected[at]);
        }
    }
    assert_eq!(adapter.opened().unwrap().faults.allocations.load(Ordering::Relaxed), 0);
}

#[test]
fn kept_states_leave_the_pool_with_their_job_even_after_another_has_run() {
    let Some(adapter) = test_adapter() else { return };
    let (adapter, other) = (with_tiles(adapter, 16 << 10), training(4, 1));
    let [large, small] = [Job { qubits: 14, ..Job::default() }.into(), other.job.clone()]
        .map(|job| adapter.compile(job, Settings { max_buffer: Some(8 << 20), ..TABLE }).unwrap());
    let call = Call { batch: 640, columns: &[], reads: Reads::default(), keeps: true, monitor: &() };
    drop(large.run(Start::Upload(Rows::NONE), &call).unwrap());
    run(&*small, &other, step(&other), &()).unwrap();
    assert!(adapter.opened().unwrap().held_bytes() >= 80 << 20);
    drop(large);
    assert_eq!(adapter.opened().unwrap().held_bytes(), 0);
}

#[test]
fn a_damaged_or_unwritable_pipeline_cache_is_harmless() {
    let Some(adapter) = test_adapter() else { return };
    let (folder, case) = (tempfile::tempdir().unwrap(), training(4, 2));
    let run_with = |cache: &std::path::Path| {
        let adapter = with_tiles(adapter, 512);
        adapter.open(Some(cache)).unwrap();
        verify(adapter, &case, TABLE);
    };
    run_with(folder.path());
    let files: Vec<_> =
        std::fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!(files.len(), usize::from(adapter.raw.features().contains(wgpu::Features::PIPELINE_CACHE)));
    for file in files {
        let mut bytes = std::fs::read(&file).unwrap();
        run_with(folder.path());
        *bytes.last_mut().unwrap() ^= 1;
        std::fs::write(&file, &bytes).unwrap();
        run_with(folder.path());
        assert_ne!(std::fs::read(&file).unwrap(), bytes);
        run_with(&file.join("not-a-folder"));
    }
}

#[derive(Default)]
struct Profile(RefCell<Vec<Span>>);

impl Monitor for Profile {
    fn is_profiling(&self) -> bool {
        true
    }

    fn record(&self, span: Span) {
        self.0.borrow_mut().push(span);
    }
}

#[test]
fn a_profile_times_every_pass_with_timestamps_or_without() {
    let Some(adapter) = test_adapter() else { return };
    // The long job has more steps than one set of timestamps holds.
    let long = Case::shaped(1, Shape { qubits: 5, gates: 1500, batch: 1, columns: 0, initial: 0 });
    for (case, optimize) in [(training(8, 2), true), (long, false)] {
        for timestamps in [adapter.has_timestamps, false] {
            let (adapter, profile) = (with_tiles(adapter, 512), Profile::default());
            adapter.opened().unwrap().has_timestamps.store(timestamps, Ordering::Relaxed);
            let compiled = adapter.compile(case.job.clone(), Settings { optimize, ..TABLE }).unwrap();
            let answer = run(&*compiled, &case, step(&case), &profile).unwrap();
            assert_eq!(answer.readout, run(&*compiled, &case, step(&case), &()).unwrap().readout);

            let (spans, plan) = (profile.0.into_inner(), compiled.plan());
            let backward =
                (plan.first_backward_pass.unwrap_or(usize::MAX)..plan.passes.len()).map(Step::BackwardPass);
            for step in (0..plan.passes.len()).map(Step::Pass).chain(backward).chain([Step::Readout]) {
                let span =
                    spans.iter().find(|span| span.step == step).unwrap_or_else(|| panic!("no {step:?}"));
                assert!(
                    span.bytes > 0 && span.seconds >= 0.0 && (timestamps || !span.device_clock),
                    "{span:?}"
                );
            }
            for step in [Step::Compile, Step::ShaderBuild, Step::Upload, Step::ReadBack] {
                assert!(spans.iter().any(|span| span.step == step), "no {step:?}");
            }
        }
    }
}

#[test]
fn a_driver_that_loses_the_device_over_timestamps_is_profiled_by_the_host() {
    let Some(adapter) = test_adapter().filter(|adapter| adapter.has_timestamps) else { return };
    let mut refusing = Gpu::new(adapter.raw.clone(), false);
    refusing.refuses_timestamps = true;
    let (refusing, case, profile) = (&*Box::leak(Box::new(refusing)), training(5, 2), Profile::default());
    let compiled = refusing.compile(case.job.clone(), TABLE).unwrap();
    check(&*compiled, &case, Precision::F32);
    let device = refusing.opened().unwrap();
    run(&*compiled, &case, step(&case), &profile).unwrap();
    let spans = profile.0.into_inner();
    assert!(
        spans.iter().any(|span| span.step == Step::Pass(0)) && spans.iter().all(|span| !span.device_clock)
    );
    assert!(!device.is_lost() && adapter.opened().unwrap().queries.is_some());
}

#[test]
fn a_monitor_sees_progress_and_stops_a_run_between_submissions() {
    struct Impatient(Cell<f64>);
    impl Monitor for Impatient {
        fn progress(&self, done: f64) -> Result<()> {
            assert!(self.0.replace(done) <= done);
            if done > 0.3 { Err(Error::Interrupted) } else { Ok(()) }
        }
    }
    let Some(adapter) = test_adapter() else { return };
    let adapter = adapter.twin(Limits { workgroup_bytes: 512, submission_work: 1, ..adapter.limits }, false);
    let (case, monitor) = (training(9, 4), Impatient(Cell::new(0.0)));
    let compiled = adapter.compile(case.job.clone(), TABLE).unwrap();
    assert!(matches!(run(&*compiled, &case, step(&case), &monitor), Err(Error::Interrupted)));
    assert!(monitor.0.get() < 0.6);
    check(&*compiled, &case, Precision::F32);
}

#[test]
fn a_copy_has_a_rate_and_leaves_no_buffers() {
    let Some(adapter) = test_adapter() else { return };
    let adapter = with_tiles(adapter, 512);
    assert!(!adapter.is_open());
    assert!(adapter.copy_rate().unwrap().is_normal());
    assert!(adapter.is_open());
    assert_eq!(adapter.opened().unwrap().held_bytes(), 0);
}

#[test]
fn one_card_is_listed_once_and_identical_cards_apart() {
    let card = |backend, pci_bus_id, uuid| Identity { backend, model: (0x10de, 0x2330), pci_bus_id, uuid };
    let first = card("Vulkan", "0000:01:00.0", Some([1; 16]));
    assert!(first.is_same_card(&card("DX12", "", None)));
    assert!(first.is_same_card(&card("Vulkan", "0000:01:00.0", Some([2; 16]))));
    assert!(first.is_same_card(&card("Vulkan", "", Some([1; 16]))));
    assert!(!first.is_same_card(&card("Vulkan", "0000:02:00.0", Some([2; 16]))));
    assert!(!first.is_same_card(&Identity { model: (0x8086, 1), ..card("DX12", "", None) }));
    for twin in [card("DX12", "0000:01:00.0", None), card("Metal", "", None), card("Vulkan", "", None)] {
        assert!(!twin.is_same_card(&twin));
    }
}
