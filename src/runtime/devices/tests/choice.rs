//! The cost model, the calibration and the names of devices.

use super::super::compiled::CompiledJob;
use super::super::cost::Work;
use super::super::log::Log;
use super::super::self_test::layered_job;
use super::*;
use crate::{Device, DeviceKind, Kernels};

/// Where `auto` sends calls of ten layers, beside a CPU of 8 threads, and on which kernels.
fn decide(
    system: System,
    options: &Options,
    (qubits, batch): (u32, usize),
    calls: f64,
) -> (Device, Option<Tier>) {
    let options = options.clone().threads(8);
    let (engine, compiled) =
        (Engine::on(system, &options).unwrap(), CompiledJob::new(layered_job(qubits, 10, false)));
    let work = Work::forward(&compiled, batch as f64, options.precision);
    let chosen = engine.choose(&compiled, &work, calls, &mut Log::new(false));
    let tier = match &chosen.unit {
        super::super::log::Unit::Cpu => None,
        super::super::log::Unit::Adapter(adapter) => {
            Some(compiled.cheapest_tier(adapter, (&work, calls), &options).unwrap().tier)
        }
    };
    (engine.describe(&chosen), tier)
}

#[test]
fn auto_weighs_the_size_the_batch_and_the_repeats_on_each_kind_of_device() {
    use Tier::{Generated, Table};
    let kinds = [
        (GpuKind::Integrated, 8, INTEGRATED),
        (GpuKind::Discrete, 12, DISCRETE),
        (GpuKind::Discrete, 80, DATA_CENTRE),
    ];
    let cases = [
        ((4, 256), 1e6, [None, None, None]),
        ((16, 32), 1.0, [None, None, None]),
        ((16, 32), 200.0, [None, Some(Table), Some(Table)]),
        ((16, 32), 1e5, [None, Some(Generated), Some(Generated)]),
        ((22, 1), 1.0, [None, None, None]),
        ((29, 1), 1.0, [None, Some(Table), Some(Table)]),
        ((29, 1), 100.0, [None, Some(Generated), Some(Generated)]),
        ((32, 1), 10.0, [None, None, Some(Generated)]),
    ];
    for (size, calls, expected) in cases {
        let on = |(kind, memory, rates)| {
            decide(system(&[Described::new("card", kind, memory, rates)]), &Options::new(), size, calls)
        };
        let found = kinds.map(on);
        assert_eq!(found.clone().map(|it| it.1), expected, "{size:?}, {calls} calls: {found:#?}");
    }
}

#[test]
fn auto_takes_the_fastest_adapter_and_says_why_it_takes_none() {
    let large = |system, options: Options| decide(system, &options, (29, 1), 10.0).0;
    let machine = || {
        [
            Described::new("small", GpuKind::Discrete, 12, DISCRETE),
            Described::new("big", GpuKind::Discrete, 80, DATA_CENTRE),
        ]
    };
    let chosen = large(system(&machine()), Options::new());
    assert!(chosen.name == "big" && chosen.reason.contains("on the CPU"), "{chosen}");

    let only = |kind, memory, rates| system(&[Described::new("card", kind, memory, rates)]);
    let hidden = Variables { cuda_visible_devices: Some(String::new()), ..Variables::default() };
    let f64 = Options::new().precision(Precision::F64);
    for (system, options, reason) in [
        (only(GpuKind::Software, 64, INSTANT), Options::new(), "no hardware GPU found"),
        (only(GpuKind::Discrete, 2, DISCRETE), Options::new(), "does not fit on gpu:0"),
        (only(GpuKind::Integrated, 64, INSTANT), f64.clone(), "no GPU here has f64"),
        (only(GpuKind::Discrete, 64, DISCRETE), f64, "on gpu:0 (card)"),
        (system_of(adapters(&machine()), hidden), Options::new(), "CUDA_VISIBLE_DEVICES"),
        (System { is_forked: || true, ..system(&machine()) }, Options::new(), "forked"),
    ] {
        let chosen = large(system, options);
        assert!(chosen.kind == DeviceKind::Cpu && chosen.reason.contains(reason), "{chosen}");
    }
}

#[test]
fn auto_says_when_only_f64_keeps_a_large_job_off_a_gpu() {
    let f64 = Options::new().precision(Precision::F64);
    let slow = Rates { gate_seconds: 1e-8, ..INTEGRATED };
    for (kind, memory, rates, qubits, is_told) in [
        (GpuKind::Integrated, 64, INSTANT, 29, true),
        (GpuKind::Discrete, 6, INSTANT, 29, true),
        (GpuKind::Discrete, 2, INSTANT, 29, false),
        (GpuKind::Integrated, 64, INSTANT, 14, false),
        (GpuKind::Integrated, 64, slow, 29, false),
        (GpuKind::Software, 64, INSTANT, 29, false),
    ] {
        let machine = system(&[Described::new("card", kind, memory, rates)]);
        let chosen = decide(machine, &f64, (qubits, 1), 10.0).0;
        assert_eq!(chosen.kind, DeviceKind::Cpu);
        assert_eq!(chosen.reason.contains("precision f32 it could use gpu:0"), is_told, "{chosen}");
    }
}

#[test]
fn a_small_job_does_not_even_list_the_adapters() {
    let trial = Trial::entangled(2, 6, 3);
    let program = program(
        &trial,
        System { adapters: Box::new(|| panic!("the adapters were listed")), ..system(&[]) },
        &Options::new(),
    );
    trial.check_gradients(&program);
    assert!(program.devices()[0].reason.contains("too small"));
}

#[test]
fn a_job_that_keeps_running_moves_to_the_gpu_and_then_to_generated_kernels() {
    let described = [Described::new("card", GpuKind::Discrete, 12, DISCRETE)];
    let (options, compiled) = (Options::new().threads(8), CompiledJob::new(layered_job(16, 10, false)));
    let (engine, mut log) = (Engine::on(system(&described), &options).unwrap(), Log::new(false));
    let work = Work::forward(&compiled, 32.0, Precision::F32);
    let call = Call { batch: 32, columns: &[], reads: Default::default(), keeps: false, monitor: &() };
    let mut stages = Vec::new();
    for _ in 0..5000 {
        let calls = compiled.begin_call(1);
        let chosen = engine.choose(&compiled, &work, calls, &mut log);
        stages.push(engine.prepare(&chosen.unit, &compiled, (&work, calls), &call, &mut log).unwrap().1);
    }
    stages.dedup();
    assert_eq!(stages, [None, Some(Kernels::Table), Some(Kernels::Generated)]);
    assert_eq!(described[0].behaviour.promotions.load(Relaxed), 1);
}

#[test]
fn an_adapter_that_proves_slower_than_its_rates_loses_the_job() {
    let (adapter, compiled) = (
        Described::new("card", GpuKind::Discrete, 12, DISCRETE).adapter(0),
        CompiledJob::new(layered_job(24, 10, false)),
    );
    let engine =
        Engine::on(system_of(vec![adapter.clone()], Variables::default()), &Options::new().threads(1))
            .unwrap();
    let work = Work::forward(&compiled, 1.0, Precision::F32);
    let mut chosen = Vec::new();
    for _ in 0..3 {
        chosen.push(engine.choose(&compiled, &work, 100.0, &mut Log::new(false)).unit.id().to_owned());
        compiled.standing(&adapter, |standing| standing.pace.add(1000.0, 1.0));
    }
    assert_eq!(chosen, ["gpu:0", "gpu:0", "cpu"]);
}

#[test]
fn calls_that_build_kernels_do_not_count_against_an_adapter() {
    for is_cold in [true, false] {
        let described = [Described::instant("card")];
        described[0].behaviour.cold.store(is_cold, Relaxed);
        let (adapters, compiled) =
            (adapters(&described), std::sync::Arc::new(CompiledJob::new(layered_job(12, 10, false))));
        let engine = Engine::on(system_of(adapters.clone(), Variables::default()), &eager()).unwrap();
        let reads = crate::backend::Reads { readout: true, ..Default::default() };
        let call = Call { batch: 64, columns: &[&[0.3]], reads, keeps: false, monitor: &() };
        for _ in 0..2 {
            engine.run(&compiled, (crate::backend::Rows::NONE, &call), 0.0, &mut Log::new(false)).unwrap();
        }
        let is_timed = compiled.standing(&adapters[0], |standing| standing.pace.measured().is_some());
        assert_eq!(is_timed, !is_cold);
    }
}

#[test]
fn f64_is_calibrated_apart_and_goes_to_a_card_that_is_fast_in_it() {
    let (described, f64) = (Described::new("card", GpuKind::Discrete, 64, DISCRETE), Precision::F64);
    let adapter = Adapter::new(0, described.facts.clone(), Box::new(described.behaviour.clone()), None);
    adapter.calibrate(Precision::F32).unwrap();
    assert!(adapter.calibration(f64).is_none());
    assert_eq!(adapter.calibrate(f64).ok(), adapter.calibration(f64));

    let adapter = Arc::new(adapter);
    for (slowdown, id) in [(32.0, "cpu"), (2.0, "gpu:0")] {
        let rates = Rates { gate_seconds: slowdown * DISCRETE.gate_seconds, ..DISCRETE };
        adapter.update(|record| *record.calibration(f64) = Some((rates, CpuRates::ASSUMED)));
        let machine = system_of(vec![adapter.clone()], Variables::default());
        assert_eq!(decide(machine, &Options::new().precision(f64), (29, 1), 10.0).0.id, id);
    }
}

#[test]
fn an_adapter_opens_with_submissions_of_the_size_that_its_calibration_gives() {
    let Some(gpu) = gpu::test_adapter() else { return };
    let limits = Limits { submission_work: 1 << 35, ..gpu.limits };
    let first_size = |rates: Option<Rates>| {
        let twin = gpu.twin(limits, false);
        let adapter = Adapter::new(0, Facts::of(twin), Box::new(twin), None);
        adapter
            .update(|record| *record.calibration(Precision::F32) = rates.map(|it| (it, CpuRates::ASSUMED)));
        adapter.open().unwrap();
        let first = twin.submission_work();
        twin.order_fault(Some(gpu::InjectedFault::Loss(0)));
        twin.copy_rate().unwrap_err();
        assert_eq!(twin.submission_work(), first, "after a loss");
        first
    };
    let [unknown, slow, fast] = [None, Some(INTEGRATED), Some(DATA_CENTRE)].map(first_size);
    assert!(slow < unknown && unknown == limits.submission_work && unknown < fast, "{slow}, {fast}");
    let speed_up = INTEGRATED.gate_seconds / DATA_CENTRE.gate_seconds;
    assert!((fast as f64 / slow as f64 - speed_up).abs() < 1e-3, "{slow}, {fast}");
}

#[test]
fn calibration_is_cached_for_each_driver_and_a_bad_cache_is_harmless() {
    let (folder, described) = (tempfile::tempdir().unwrap(), Described::instant("card"));
    let measures = |driver: &str, cache: &Path| {
        let facts = Facts { driver: driver.to_owned(), ..described.facts.clone() };
        let adapter = Adapter::new(0, facts, Box::new(described.behaviour.clone()), Some(cache.to_owned()));
        let (rates, cpu) = adapter.calibrate(Precision::F32).unwrap();
        assert!(rates.is_plausible() && cpu.is_plausible());
        described.behaviour.runs.swap(0, Relaxed) > 0
    };
    assert_eq!([measures("1", folder.path()), measures("1", folder.path())], [true, false]);
    let file = std::fs::read_dir(folder.path()).unwrap().next().unwrap().unwrap().path();
    let text = std::fs::read_to_string(&file).unwrap();
    for damaged in [&text[..text.len() / 2], &text.replace("\"gate_seconds\": ", "\"gate_seconds\": -")] {
        std::fs::write(&file, damaged).unwrap();
        assert!(measures("1", folder.path()));
    }
    assert!(measures("2", folder.path()));
    assert!(measures("1", &file.join("not a folder")));
}

fn selected(described: &[Described], variables: Variables, device: &str) -> Result<(String, Vec<String>)> {
    let engine = Engine::on(system_of(adapters(described), variables), &Options::new().device(device))?;
    let ids: Vec<String> = engine.latest_devices().into_iter().map(|device| device.id).collect();
    Ok((ids.join(","), engine.take_warnings()))
}

fn workstation() -> Vec<Described> {
    let mut all: Vec<Described> = ["Big A", "Big B", "Big C"].map(Described::instant).into();
    (0..).zip(&mut all).for_each(|(index, adapter)| adapter.facts.uuid = Some([0xa0 + index; 16]));
    all.extend([
        Described::new("Onboard", GpuKind::Integrated, 4, INTEGRATED),
        Described::new("Soft", GpuKind::Software, 4, INTEGRATED),
    ]);
    all
}

#[test]
fn devices_are_chosen_by_number_name_and_list() {
    let machine = workstation();
    for (device, ids) in [
        ("gpu", "gpu:0"),
        ("GPU:4", "gpu:4"),
        ("big c", "gpu:2"),
        ("gpu:2, cpu,gpu:0,gpu", "gpu:2,cpu,gpu:0"),
        ("all", "gpu:0,gpu:1,gpu:2,gpu:3"),
    ] {
        assert_eq!(selected(&machine, Variables::default(), device).unwrap(), (ids.to_owned(), Vec::new()));
    }
    for (device, hint) in [
        ("gpu:5", "gpu:4 (Soft)"),
        ("tpu", "no device `tpu`"),
        ("cuda:0", "`gpu`"),
        ("mps", "Metal"),
        ("cpu,", "empty"),
        ("auto,cpu", "list"),
    ] {
        let error = selected(&machine, Variables::default(), device).unwrap_err();
        assert!(matches!(&error, Error::Device(message) if message.contains(hint)), "{error}");
    }
    let (id, warnings) = selected(&machine[4..], Variables::default(), "gpu").unwrap();
    assert!(id == "gpu:0" && warnings[0].contains("software adapter"));
    assert!(selected(&[], Variables::default(), "gpu").unwrap_err().to_string().contains("qcc doctor"));
    let f64 = Options::new().device("onboard").precision(Precision::F64);
    assert!(Engine::on(system(&machine), &f64).is_err_and(|error| error.to_string().contains("no f64")));

    let variables = || Variables { device: Some("gpu:1".to_owned()), ..Variables::default() };
    let from_variable =
        Engine::on(system_of(adapters(&machine), variables()), &Options::new()).unwrap().latest_devices();
    assert!(from_variable[0].id == "gpu:1" && from_variable[0].reason.contains("QCC_DEVICE"));
    assert_eq!(selected(&machine, variables(), "cpu").unwrap().0, "cpu");
}

#[test]
fn cuda_visible_devices_and_the_local_rank_narrow_the_choice() {
    let mut machine = workstation();
    let variables = |visible: &str, local_rank| Variables {
        cuda_visible_devices: Some(visible.to_owned()),
        local_rank,
        ..Variables::default()
    };
    for (visible, rank, device, ids) in [
        ("2,0", None, "all", "gpu:2,gpu:0,gpu:3"),
        ("1,-1,2", None, "all", "gpu:1,gpu:3"),
        ("GPU-a2a2a2a2-a2a2", None, "gpu", "gpu:2"),
        ("", None, "gpu", "gpu:3"),
        ("", None, "gpu:1", "gpu:1"),
        ("2,0", Some(1), "gpu", "gpu:0"),
        ("2,0", Some(2), "gpu", "gpu:2"),
    ] {
        assert_eq!(
            selected(&machine, variables(visible, rank), device).unwrap(),
            (ids.to_owned(), Vec::new()),
            "{visible}"
        );
    }
    let chosen =
        decide(system_of(adapters(&machine), variables("0,1,2", Some(1))), &Options::new(), (29, 1), 10.0).0;
    assert_eq!(chosen.id, "gpu:1");

    machine[1].facts.model = 2;
    assert!(selected(&machine, variables("1", None), "all").unwrap().1[0].contains("uncertain"));
    assert!(
        selected(&machine, Variables { cuda_counts_by_bus: true, ..variables("1", None) }, "all")
            .unwrap()
            .1
            .is_empty()
    );
}
