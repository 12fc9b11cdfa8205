//! No call uses a kernel that has not given the CPU's answer.

use std::collections::BTreeSet;

use Subject::{Draws, Marginals, Passes, Project, Select, SplitStates, Top};

use super::super::compiled::CompiledJob;
use super::super::log::Log;
use super::super::self_test::{SelfTest, Subject, layered_job};
use super::*;
use crate::Kernels;
use crate::backend::gpu::LaunchFilter;
use crate::backend::wgsl::{Buffer, Chunk, KernelSet, Launch, Origin};
use crate::backend::{Reads, Rows, Selection};
use crate::ir::job::Condition;
use crate::support::linalg::C64;
use crate::testing::{Case, Shape};

/// A call that needs the kernels of this subject, on a job with gradients. Every call before it needs only passes.
fn call(adapter: Arc<Adapter>, options: Options, subject: Subject, qubits: usize) -> Result<Answer> {
    let mut job = Job { initial: qubits, ..(*layered_job(qubits as u32, 1, true)).clone() };
    job.readout.marginals.extend((subject == Marginals).then(|| (0..5).collect()));
    if subject == Subject::Entries {
        job.readout = crate::ir::job::Readout { entries: vec![0, 3], ..crate::ir::job::Readout::default() };
        job.invariant = crate::ir::job::Invariant::None;
    }
    let options = if subject == SplitStates { options.max_buffer(2 << qubits) } else { options };
    let engine = Engine::on(system_of(vec![adapter], Variables::default()), &options.device("gpu"))?;
    let (weights, compiled) = (vec![0.5; job.readout.width()], CompiledJob::new(Arc::new(job)));
    let run = |start, reads, keeps| {
        let call = Call { batch: 1, columns: &[&[0.3]], reads, keeps, monitor: &() };
        engine.run_on(&engine.named[0], &compiled, (start, &call), &mut Log::new(false))
    };
    let amplitudes = vec![C64::from((-0.5 * qubits as f64).exp2()); 1 << qubits];
    let (upload, none) = (Start::Upload(Rows { data: &amplitudes, width: 1 << qubits }), Reads::default());
    let (states, selection);
    let (start, reads) = match subject {
        Draws => (upload, Reads { draws: Some(Rows { data: &[0.5], width: 1 }), ..none }),
        Top => (upload, Reads { top: 1, ..none }),
        Select => {
            states = run(upload, none, true)?.states.unwrap();
            selection = Selection::copies(&states, 0..1);
            (Start::Select(&selection), none)
        }
        Project => {
            let states = run(upload, none, true)?.states.unwrap();
            (Start::Project { states, condition: Condition::ALWAYS, factor: 1.0 }, none)
        }
        _ => {
            let cotangent = Some(Rows { data: &weights, width: weights.len() });
            (upload, Reads { readout: true, cotangent, ..none })
        }
    };
    run(start, reads, false)
}

/// The real adapter with no record.
fn unproven(gpu: &'static gpu::Gpu) -> Arc<Adapter> {
    Arc::new(Adapter::new(0, Facts::of(gpu), Box::new(gpu), None))
}

fn is(launch: &Launch, kernel: &str) -> bool {
    launch.kernel.name == kernel
}

fn shards(launch: &Launch) -> usize {
    launch.buffers.iter().filter(|buffer| matches!(buffer, Buffer::Psi(_))).count()
}

fn sums(launch: &Launch) -> bool {
    launch
        .kernel
        .parameters
        .iter()
        .zip(&launch.parameters)
        .any(|(name, value)| *name == "terms" && *value > 0)
}

/// Each case has the launches to break, a call that makes such launches, and the test that must fail.
fn assert_caught(options: Options, cases: &[(LaunchFilter, Subject, usize, &str)]) {
    let Some(gpu) = gpu::test_adapter().filter(|gpu| gpu.has_f64 || options.precision == Precision::F32)
    else {
        return;
    };
    let twin = gpu.twin(gpu.limits, false);
    for (number, &(broken, subject, qubits, name)) in cases.iter().enumerate() {
        twin.break_launches(Some(broken));
        let error = call(unproven(twin), options.clone(), subject, qubits).err();
        let expected = format!("failed its self-test ({name}");
        assert!(
            matches!(&error, Some(Error::Device(text)) if text.contains(&expected)),
            "{number}: {error:?}"
        );
    }
    twin.break_launches(None);
    let adapter = unproven(twin);
    for &(_, subject, qubits, _) in cases {
        call(adapter.clone(), options.clone(), subject, qubits).unwrap();
    }
}

fn table() -> Options {
    Options::new().kernels(Kernels::Table)
}

#[test]
fn a_fault_in_a_fixed_kernel_of_the_passes_is_caught() {
    let (narrow, wide) = ("table kernels, f32, 5 qubits", "table kernels, f32, 15 qubits");
    assert_caught(
        table(),
        &[
            (|it| is(it, "copy"), Passes, 6, narrow),
            (|it| is(it, "table"), Passes, 6, narrow),
            (|it| is(it, "table_backward"), Passes, 6, narrow),
            (|it| is(it, "expect"), Passes, 6, narrow),
            (|it| is(it, "observe"), Passes, 6, narrow),
            (|it| is(it, "table"), Passes, 13, wide),
            (|it| is(it, "fold"), Passes, 13, wide),
            (|it| is(it, "table") && sums(it), Passes, 13, wide),
        ],
    );
    assert_caught(table().optimize(false), &[(|it| is(it, "plain"), Passes, 6, "plain kernels")]);
}

#[test]
fn a_fault_in_a_generated_kernel_is_caught() {
    assert_caught(
        Options::new().kernels(Kernels::Generated),
        &[
            (|it| is(it, "pass"), Passes, 6, "generated kernels"),
            (|it| is(it, "pass") && it.buffers.contains(&Buffer::Blocks), Draws, 6, "draws after generated"),
            (|it| is(it, "backward"), Passes, 6, "generated kernels"),
        ],
    );
}

#[test]
fn a_fault_that_only_split_states_meet_is_caught() {
    let name = "table kernels on split states";
    assert_caught(
        table(),
        &[
            (|it| is(it, "table") && shards(it) > 1, SplitStates, 7, name),
            (|it| is(it, "table_backward") && shards(it) > 1, SplitStates, 7, name),
            (|it| is(it, "expect") && shards(it) > 1, SplitStates, 7, name),
            (|it| is(it, "observe") && shards(it) > 1, SplitStates, 7, name),
        ],
    );
}

#[test]
fn a_fault_in_a_kernel_that_reads_or_selects_is_caught() {
    assert_caught(
        table(),
        &[
            (|it| is(it, "marginal"), Marginals, 6, "marginals"),
            (|it| is(it, "weigh"), Marginals, 6, "marginals"),
            (|it| is(it, "entries"), Subject::Entries, 6, "entries"),
            (|it| it.buffers.contains(&Buffer::Checkpoint(0, 0)), Subject::Entries, 6, "entries"),
            (|it| is(it, "blocks"), Draws, 6, "draws"),
            (|it| is(it, "pick"), Draws, 6, "draws"),
            (|it| is(it, "blocks"), Top, 13, "likeliest states"),
            (|it| is(it, "gather"), Top, 6, "likeliest states"),
            (|it| is(it, "select"), Select, 6, "selection"),
            (|it| is(it, "project"), Project, 6, "projection"),
        ],
    );
}

#[test]
fn an_adapter_whose_subgroups_fail_sums_without_them() {
    let Some(gpu) = gpu::test_adapter().filter(|gpu| gpu.limits.subgroups) else { return };
    let twin = gpu.twin(gpu.limits, false);
    let expected = call(unproven(twin), table(), Passes, 10).unwrap();
    twin.break_launches(Some(|it| it.kernel.uses_subgroups));
    let adapter = unproven(twin);
    let found = call(adapter.clone(), table(), Passes, 10).unwrap();
    let numbers = |answer: Answer| [answer.norms, answer.readout, answer.column_gradients].concat();
    assert!(numbers(found).iter().zip(numbers(expected)).all(|(a, b)| (a - b).abs() < 1e-5));
    call(adapter.clone(), table(), Draws, 10).unwrap();
    let test = SelfTest::new(Passes, table().settings(Tier::Table), 10, true);
    assert!(matches!(adapter.verdict(&test), Some(Err(_))));
}

#[test]
fn subgroups_that_fail_only_for_draws_are_given_up_too() {
    let Some(gpu) = gpu::test_adapter().filter(|gpu| gpu.limits.subgroups) else { return };
    let twin = gpu.twin(gpu.limits, false);
    twin.break_launches(Some(|it| it.kernel.uses_subgroups && it.buffers.contains(&Buffer::Blocks)));
    let adapter = unproven(twin);
    call(adapter.clone(), table(), Draws, 10).unwrap();
    let verdict = |subject| adapter.verdict(&SelfTest::new(subject, table().settings(Tier::Table), 10, true));
    assert!(matches!([Passes, Draws].map(verdict), [Some(Ok(())), Some(Err(_))]));
}

#[test]
fn a_fault_that_only_f64_meets_is_caught() {
    assert_caught(
        table().precision(Precision::F64),
        &[
            (|it| is(it, "table") && it.kernel.source.contains("f64"), Passes, 6, "table kernels, f64"),
            (
                |it| is(it, "pick") && it.kernel.source.contains("f64"),
                Draws,
                6,
                "draws after table kernels, f64",
            ),
        ],
    );
}

#[test]
fn the_self_tests_of_a_call_build_its_fixed_kernels_and_leave_others_alone() {
    let Some(gpu) = gpu::test_adapter() else { return };
    let twin = gpu.twin(gpu.limits, false);
    let adapter = unproven(twin);
    for subject in Subject::TOOLS {
        assert!(!call(adapter.clone(), table(), subject, 9).unwrap().is_cold, "{subject:?}");
    }
    twin.break_launches(Some(|it| is(it, "pick")));
    let adapter = unproven(twin);
    call(adapter.clone(), table(), Top, 9).unwrap();
    call(adapter, table(), Draws, 9).unwrap_err();
}

/// The kernels of a training step. Those that bind several buffers of a state have the size of one in their
/// source, so they are told apart by their shape.
fn kernels(job: &Job, limits: &Limits, settings: &Settings) -> BTreeSet<(&'static str, u32, usize, u128)> {
    let plan = super::super::plan_for_gpu(job, limits, settings).unwrap();
    let varying = (0..plan.columns).map(|column| column == 0).collect();
    let kernel_set = &KernelSet::new(&plan, limits, settings, varying).unwrap();
    let reads = Reads { readout: true, cotangent: Some(Rows::NONE), ..Reads::default() };
    let chunk = Chunk::single(kernel_set, reads);
    let identity = |it: &Launch| {
        (it.kernel.name, it.kernel.threads, shards(it), if shards(it) > 1 { 0 } else { it.kernel.key })
    };
    let resumed = Chunk { origin: Origin::InPlace { is_final: true }, ..chunk };
    [chunk.forward(), resumed.forward(), chunk.backward()].iter().flatten().map(identity).collect()
}

#[test]
fn every_fixed_kernel_of_a_job_of_any_size_is_one_of_its_self_tests() {
    let card =
        Limits { workgroup_bytes: 48 << 10, invocations: 1024, binding_bytes: 1 << 20, ..Limits::WEBGPU };
    let settings =
        [table(), table().precision(Precision::F64), table().optimize(false), table().max_buffer(1 << 13)];
    let mut cases = Vec::new();
    for (limits, options) in
        [&card, &Limits::WEBGPU].into_iter().flat_map(|it| settings.iter().map(move |own| (it, own)))
    {
        cases.extend([false, true].map(|gradients| (limits, options.settings(Tier::Table), gradients)));
    }
    for (seed, (limits, settings, gradients)) in (0..).zip(cases) {
        for qubits in (2..=14).chain([20]) {
            let shape = Shape { qubits, gates: 4 * qubits, batch: 1, columns: 4, initial: 0 };
            let job = &Job {
                columns: vec![gradients; 4],
                initial_gradient: false,
                ..(*Case::shaped(seed, shape).job).clone()
            };
            let plan = super::super::plan_for_gpu(job, limits, &settings).unwrap();
            let tests =
                Subject::of_plan(&plan).map(|it| SelfTest::new(it, settings, qubits, job.wants_gradients()));
            let proven = tests.flat_map(|test| kernels(&test.job(), limits, &test.settings)).collect();
            let unproven = &kernels(job, limits, &settings) - &proven;
            assert!(
                unproven.is_empty(),
                "{qubits} qubits, {gradients}, {settings:?}, {limits:?}: {unproven:?}"
            );
        }
    }
}

#[test]
fn a_job_keeps_to_the_table_driven_kernel_if_generated_ones_fail() {
    let described = [Described::new("card", GpuKind::Discrete, 8, DISCRETE)];
    described[0].behaviour.miscompiles.store(true, Relaxed);
    let trial = busy_trial();
    let program = program(&trial, system(&described), &eager().device("gpu"));
    for warnings in [1, 0] {
        trial.check_outputs(&program);
        assert_eq!(
            (program.devices()[0].kernels, program.take_warnings().len()),
            (Some(Kernels::Table), warnings)
        );
    }
}

#[test]
fn a_passed_test_is_remembered_for_its_driver_and_precision_and_a_failed_one_is_not() {
    let (folder, described) = (tempfile::tempdir().unwrap(), Described::instant("card"));
    let is_run = |driver: &str, precision| {
        let facts = Facts { driver: driver.to_owned(), ..described.facts.clone() };
        let adapter =
            Adapter::new(0, facts, Box::new(described.behaviour.clone()), Some(folder.path().into()));
        let test = SelfTest::new(Passes, eager().precision(precision).settings(Tier::Table), 3, false);
        let is_sound = !described.behaviour.wrong.load(Relaxed);
        (0..2).for_each(|_| assert_eq!(adapter.prove(&test, &()).is_ok(), is_sound));
        described.behaviour.runs.swap(0, Relaxed)
    };
    let runs = [("1", Precision::F32), ("1", Precision::F32), ("1", Precision::F64), ("2", Precision::F32)];
    assert_eq!(runs.map(|(driver, precision)| is_run(driver, precision)), [2, 0, 2, 2]);
    described.behaviour.wrong.store(true, Relaxed);
    assert_eq!([is_run("3", Precision::F32), is_run("3", Precision::F32)], [2, 2]);
}
