//! Times workloads on devices, within a budget.

use std::time::{Duration, Instant, SystemTime};

use rustc_hash::FxHashMap;

use super::answer;
use super::record::{BenchRecord, Case, Check, DeviceRecord, Measurement, Missing, SCHEMA};
use super::workloads::Workload;
use crate::{
    Circuit, Device, DeviceKind, Error, InspectOptions, Kernels, Options, Precision, Program, Request,
    Result, Results, Values,
};

/// Up to this much work the reference runs without the optimiser, so that it checks the optimiser too.
const PLAIN_REFERENCE_SIZE: f64 = 65_536.0;
const WARM_TIME: Duration = Duration::from_millis(150);
/// One run alone is noisy, so this many are made if they take less than the longest time.
const STEADY_RUNS: usize = 3;
const LONGEST_WARM_TIME: Duration = Duration::from_millis(600);
const MOST_WARM_RUNS: usize = 200;
const OUT_OF_TIME: &str = "left out to keep within the time allowed";

pub(crate) struct Setup<'a> {
    /// Everything but the device and the kernel tier.
    pub options: Options,
    pub precision: Precision,
    pub optimized: bool,
    /// `Auto` measures both tiers.
    pub kernels: Kernels,
    pub devices: Vec<Device>,
    /// The cheapest first.
    pub workloads: Vec<Workload>,
    pub budget: Duration,
    pub label: String,
    /// Hears of each step. An error stops the benchmark.
    pub listen: &'a dyn Fn(BenchEvent<'_>) -> Result<()>,
}

pub(crate) enum BenchEvent<'a> {
    Starting(&'a DeviceRecord, &'a Case),
    /// The share of the budget that is spent.
    Progress(f64),
    Finished(&'a DeviceRecord),
}

pub(crate) fn measure(setup: &Setup<'_>) -> Result<BenchRecord> {
    let tiers = |device: &Device| match (device.kind, setup.kernels) {
        (DeviceKind::Cpu, _) => vec![None],
        (_, Kernels::Auto) => vec![Some(Kernels::Table), Some(Kernels::Generated)],
        (_, tier) => vec![Some(tier)],
    };
    let targets: Vec<_> =
        setup.devices.iter().flat_map(|it| tiers(it).into_iter().map(move |tier| (it, tier))).collect();
    let start = Instant::now();
    let mut benchmark = Benchmark { setup, start, deadline: start, references: FxHashMap::default() };
    let mut devices = Vec::new();
    for (index, (device, tier)) in targets.iter().enumerate() {
        // What one device leaves of its share goes to the others.
        let weights: f64 = targets[index..].iter().map(|(device, _)| weight(device)).sum();
        let left = setup.budget.saturating_sub(start.elapsed());
        benchmark.deadline = Instant::now() + left.mul_f64(weight(device) / weights);
        let record = benchmark.device(device, *tier)?;
        (setup.listen)(BenchEvent::Finished(&record))?;
        devices.push(record);
    }
    Ok(BenchRecord {
        schema: SCHEMA,
        qcc_version: env!("CARGO_PKG_VERSION").to_owned(),
        label: setup.label.clone(),
        system: format!("{} {}", std::env::consts::OS, std::env::consts::ARCH),
        unix_time: SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs()),
        devices,
    })
}

/// A device's claim on the budget. A software adapter's times are of little use to anyone.
fn weight(device: &Device) -> f64 {
    if device.kind == DeviceKind::SoftwareGpu { 0.4 } else { 1.0 }
}

/// The copy rate, and a first use, so that no workload's cold time holds the device's start and self-test.
fn start_device(device: &Device, options: &Options) -> Result<f64> {
    let circuit = Circuit::parse("qubits 1; param t; rx(t) 0; expect Z(0)")?;
    Program::new(circuit, options)?.vjp(&Values::new().with("t", 1.0), &[1.0].into())?;
    device.copy_rate()
}

/// What a workload's latest case took, to foresee the next.
#[derive(Clone, Copy, Default)]
struct WorkloadCost {
    /// Compilation and shader builds, which hardly grow with the size.
    fixed_seconds: f64,
    /// The seconds of one run and of the reference, for each unit of size.
    run: f64,
    reference: f64,
}

struct Benchmark<'a> {
    setup: &'a Setup<'a>,
    start: Instant,
    /// When the present device's share of the budget ends.
    deadline: Instant,
    /// The CPU's answer in f64 and the seconds that it took, by the workload's index.
    references: FxHashMap<usize, (Results, f64)>,
}

impl Benchmark<'_> {
    fn device(&mut self, device: &Device, tier: Option<Kernels>) -> Result<DeviceRecord> {
        let setup = self.setup;
        let options = setup.options.clone().device(&device.id).kernels(tier.unwrap_or(Kernels::Auto));
        let copy_rate = start_device(device, &options);
        let mut record = DeviceRecord {
            id: device.id.clone(),
            kind: device.kind.to_string(),
            name: device.name.clone(),
            backend: device.limits.as_ref().map_or(String::new(), |limits| limits.backend.to_string()),
            driver: device.limits.as_ref().map_or(String::new(), |limits| limits.driver.clone()),
            kernels: tier.map(|tier| tier.to_string()),
            copy_gb_per_s: copy_rate.as_ref().ok().map(|rate| rate / 1e9),
            results: Vec::new(),
            missing: Vec::new(),
        };
        let lacks_f64 =
            setup.precision == Precision::F64 && device.limits.as_ref().is_some_and(|limits| !limits.f64);
        let mut paces: FxHashMap<&str, WorkloadCost> = FxHashMap::default();
        for (index, workload) in setup.workloads.iter().enumerate() {
            let case = self.case(workload);
            let pace = paces.get(workload.name.as_str()).copied().unwrap_or_default();
            let reference = if self.references.contains_key(&index) { 0.0 } else { pace.reference };
            let foreseen = pace.fixed_seconds + (2.0 * pace.run + reference) * workload.size();
            let left = self.deadline.saturating_duration_since(Instant::now()).as_secs_f64();
            let measured = match &copy_rate {
                _ if lacks_f64 => Err(("the device has no f64".to_owned(), false)),
                Err(error) => Err((error.to_string(), true)),
                Ok(_) if foreseen >= left => Err((OUT_OF_TIME.to_owned(), false)),
                Ok(copy_rate) => {
                    (setup.listen)(BenchEvent::Starting(&record, &case))?;
                    match self.time(index, device, &options, *copy_rate) {
                        Ok(measurement) => Ok(measurement),
                        Err(error) => Err(self.excuse(error)?),
                    }
                }
            };
            match measured {
                Ok(measurement) => {
                    let pace = WorkloadCost {
                        fixed_seconds: (measurement.cold_ms - measurement.warm_ms).max(0.0) / 1e3,
                        run: measurement.warm_ms / 1e3 / workload.size(),
                        reference: self.references[&index].1 / workload.size(),
                    };
                    paces.insert(&workload.name, pace);
                    record.results.push(measurement);
                }
                Err((reason, fault)) => record.missing.push(Missing { case, reason, fault }),
            }
        }
        record.results.sort_by_key(|it| {
            (super::workloads::names().position(|name| name == it.case.workload), it.case.qubits)
        });
        Ok(record)
    }

    /// Why a case is missing and whether the device is at fault, unless the error ends the benchmark.
    fn excuse(&self, error: Error) -> Result<(String, bool)> {
        self.report_progress()?;
        match error {
            Error::Interrupted => Ok((OUT_OF_TIME.to_owned(), false)),
            Error::Memory { .. } => Ok((error.to_string(), false)),
            Error::Device(_) | Error::Internal(_) => Ok((error.to_string(), true)),
            other => Err(other),
        }
    }

    fn case(&self, workload: &Workload) -> Case {
        Case {
            workload: workload.name.clone(),
            qubits: workload.circuit.qubits(),
            batch: workload.batch,
            gradients: workload.cotangent.is_some(),
            precision: self.setup.precision.to_string(),
            optimized: self.setup.optimized,
        }
    }

    fn time(
        &mut self,
        index: usize,
        device: &Device,
        options: &Options,
        copy_rate: f64,
    ) -> Result<Measurement> {
        let (setup, workload) = (self.setup, &self.setup.workloads[index]);
        let start = Instant::now();
        let program = Program::new(workload.circuit.clone(), options)?;
        let first = self.run(&program, workload)?;
        let cold = start.elapsed();
        let mut warm = Vec::new();
        let last = loop {
            let start = Instant::now();
            let results = self.run(&program, workload)?;
            warm.push(start.elapsed());
            let enough = if warm.len() < STEADY_RUNS { LONGEST_WARM_TIME } else { WARM_TIME };
            if warm.len() == MOST_WARM_RUNS || warm.iter().sum::<Duration>() > enough {
                break results;
            }
        };
        let warm = warm.into_iter().min().unwrap_or(cold).as_secs_f64();

        let optimize_reference = workload.size() > PLAIN_REFERENCE_SIZE;
        let is_reference = device.kind == DeviceKind::Cpu
            && setup.precision == Precision::F64
            && setup.optimized == optimize_reference;
        if !self.references.contains_key(&index) {
            let options = Options::new().device("cpu").precision(Precision::F64).optimize(optimize_reference);
            let reference = self.run(&Program::new(workload.circuit.clone(), &options)?, workload)?;
            let seconds = reference.stats.run_ms / 1e3;
            self.references.insert(index, (reference, seconds));
        }
        let agrees = |found| answer::agrees(workload, found, &self.references[&index].0, setup.precision);
        let check = match (agrees(&first) && agrees(&last), is_reference) {
            (false, _) => Check::Failed,
            (true, true) => Check::Reference,
            (true, false) => Check::Passed,
        };
        // A dynamic circuit's passes depend on what it measures.
        let inspection = (!workload.circuit.is_dynamic()).then(|| {
            program.inspect(&answer::request(workload), &InspectOptions::new().batch(workload.batch))
        });
        Ok(Measurement {
            case: self.case(workload),
            gates: last.stats.gates,
            passes: last.stats.passes,
            cold_ms: cold.as_secs_f64() * 1e3,
            warm_ms: warm * 1e3,
            copy_share: inspection
                .transpose()?
                .map(|inspection| workload.batch as f64 * inspection.bytes_moved() / warm / copy_rate),
            check,
        })
    }

    fn run(&self, program: &Program, workload: &Workload) -> Result<Results> {
        let proceed = |_| self.report_progress().is_ok() && Instant::now() < self.deadline;
        let run = |request: Request<'_>| program.run(&workload.values, &request.progress(&proceed));
        let Some(cotangent) = &workload.cotangent else { return run(answer::request(workload)) };
        // A framework learns the cotangent only from the outputs, so its step takes two calls.
        let names: Vec<&str> = workload.circuit.values().map(|value| value.name()).collect();
        let forward = run(Request::new().outputs().gradients_of(&names))?;
        let mut step = run(Request::new().vjp(cotangent))?;
        step.outputs = forward.outputs;
        step.stats.passes += forward.stats.passes;
        step.stats.run_ms += forward.stats.run_ms;
        Ok(step)
    }

    fn report_progress(&self) -> Result<()> {
        (self.setup.listen)(BenchEvent::Progress(
            self.start.elapsed().div_duration_f64(self.setup.budget).min(1.0),
        ))
    }
}
