//! Measures the rates of the cost model with a few short runs.

use std::sync::Arc;
use std::time::Instant;

use super::adapter::Adapter;
use super::compiled::{CompiledJob, plan_for_gpu};
use super::cost::{CpuRates, Rates, Work};
use super::options::Options;
use super::self_test::{SelfTest, Subject, layered_job};
use crate::backend::Start;
use crate::backend::cpu::{Cpu, CpuOptions};
use crate::backend::wgsl::{self, Limits, Tier};
use crate::backend::{Call, Executable, Reads, Rows};
use crate::ir::job::Precision;
use crate::support::error::Result;

const QUBITS: u32 = 14;
const LAYERS: u32 = 4;
/// The batch grows until a run is this long, or f32 states take 128 MiB.
const LONG_ENOUGH_SECONDS: f64 = 0.01;
const LARGEST_BATCH: usize = 1024;

pub(super) fn measure(adapter: &Adapter, precision: Precision) -> Result<(Rates, CpuRates)> {
    let settings = Options::new().precision(precision).settings(Tier::Table);
    let proof =
        |settings| adapter.prove(&SelfTest::new(Subject::Passes, settings, QUBITS as usize, false), &());
    let (settings, _) = adapter.prove_either_way(settings, proof)?;
    let [tiny, job] = [(3, 1), (QUBITS, LAYERS)]
        .map(|(qubits, layers)| CompiledJob::new(layered_job(qubits, layers, false)));
    let on_adapter =
        |job: &CompiledJob| adapter.driver.compile(job.job().clone(), settings).map(|it| it.current().0);
    let latency_seconds = shortest(&*on_adapter(&tiny)?, 1)?;
    let executable = on_adapter(&job)?;
    let gate_seconds = per_gate(|_| Ok(executable.clone()), &job, latency_seconds)?;
    let rates = Rates { latency_seconds, gate_seconds, copy_bytes_per_second: adapter.copy_rate()? };
    let cpu = Cpu::new(CpuOptions { precision: Precision::F32, threads: Some(1), optimize: true });
    Ok((rates, CpuRates { gate_seconds: per_gate(|batch| job.on_cpu(&cpu, batch, || Ok(())), &job, 0.0)? }))
}

/// The speed that these rates stand for, in the units by which a GPU cuts its work into submissions.
pub(super) fn work_per_second(limits: &Limits, precision: Precision, rates: Rates) -> Result<f64> {
    let settings = Options::new().precision(precision).settings(Tier::Table);
    let job = CompiledJob::new(layered_job(QUBITS, LAYERS, false));
    let work = wgsl::forward_work(&plan_for_gpu(job.job(), limits, &settings)?, limits, &settings)?;
    Ok(work as f64 / (Work::forward(&job, 1.0, precision).volume() * rates.gate_seconds))
}

fn per_gate(
    for_batch: impl Fn(usize) -> Result<Arc<dyn Executable>>,
    job: &CompiledJob,
    latency: f64,
) -> Result<f64> {
    let mut batch = 1;
    loop {
        let seconds = shortest(&*for_batch(batch)?, batch)?;
        if seconds >= LONG_ENOUGH_SECONDS || batch >= LARGEST_BATCH {
            let volume = Work::forward(job, batch as f64, Precision::F32).volume();
            return Ok((seconds - latency).max(seconds / 4.0) / volume);
        }
        batch *= 4;
    }
}

/// The seconds of the shortest of a few runs.
fn shortest(executable: &dyn Executable, batch: usize) -> Result<f64> {
    let reads = Reads { readout: true, ..Reads::default() };
    // With an angle for each sample, a fast GPU would be timed waiting for the host's sines.
    let call = Call { batch, columns: &[&[0.3]], reads, keeps: false, monitor: &() };
    let mut shortest = f64::INFINITY;
    for _ in 0..3 {
        let start = Instant::now();
        executable.run(Start::Upload(Rows::NONE), &call)?;
        shortest = shortest.min(start.elapsed().as_secs_f64());
    }
    Ok(shortest)
}
