//! Measures the rates of the cost model with a few short runs.

use std::time::Instant;

use super::adapter::Adapter;
use super::cost::{CpuRates, Rates, Work};
use super::options::Options;
use super::self_test::layered_job;
use crate::backend::cpu::{Cpu, CpuOptions};
use crate::backend::wgsl::Tier;
use crate::backend::{Ask, Call, Executable, Rows};
use crate::ir::job::{Job, Precision};
use crate::support::error::Result;

const QUBITS: u32 = 14;
const LAYERS: u32 = 4;
/// The batch grows until a run is this long, or the states take 128 MiB.
const LONG_ENOUGH_SECONDS: f64 = 0.01;
const LARGEST_BATCH: usize = 1024;

pub(super) fn measure(adapter: &Adapter) -> Result<(Rates, CpuRates)> {
    let settings = Options::new().settings(Tier::Table);
    adapter.prove(settings, false, &())?;
    let (tiny, job) = (layered_job(3, 1, false), layered_job(QUBITS, LAYERS, false));
    let (latency_seconds, _) = shortest(&*adapter.driver.compile(tiny.clone(), settings)?, &tiny, 1)?;
    let gate_seconds = per_gate(&*adapter.driver.compile(job.clone(), settings)?, &job, latency_seconds)?;
    let rates = Rates { latency_seconds, gate_seconds, copy_bytes_per_second: adapter.copy_rate()? };
    let cpu =
        Cpu::new(CpuOptions { precision: Precision::F32, threads: Some(1), optimize: true, memory: None });
    Ok((rates, CpuRates { gate_seconds: per_gate(&*cpu.compile(job.clone()), &job, 0.0)? }))
}

fn per_gate(executable: &dyn Executable, job: &Job, latency: f64) -> Result<f64> {
    let mut batch = 1;
    loop {
        let (seconds, volume) = shortest(executable, job, batch)?;
        if seconds >= LONG_ENOUGH_SECONDS || batch >= LARGEST_BATCH {
            return Ok((seconds - latency).max(seconds / 4.0) / volume);
        }
        batch *= 4;
    }
}

/// The seconds of the shortest of a few runs, and the volume of one.
fn shortest(executable: &dyn Executable, job: &Job, batch: usize) -> Result<(f64, f64)> {
    let angles: Vec<f64> = (0..batch).map(|sample| 0.3 + sample as f64).collect();
    let ask = Ask { readout: true, ..Ask::default() };
    let call = Call { batch, columns: &[&angles], initial: Rows::NONE, ask, monitor: &() };
    let mut shortest = f64::INFINITY;
    for _ in 0..3 {
        let start = Instant::now();
        executable.run(&call)?;
        shortest = shortest.min(start.elapsed().as_secs_f64());
    }
    Ok((shortest, Work::of(job, &call, Precision::F32).volume()))
}
