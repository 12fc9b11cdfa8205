//! The runtime and the kernels on a real adapter, against the reference simulator.

mod failures;
mod kernels;
mod runtime;
mod steps;
mod sums;

use std::sync::Arc;

use super::{Gpu, GpuExecutable, test_adapter};
use crate::backend::wgsl::{Limits, Settings, Tier};
use crate::backend::{Amplitudes, Answer, Executable, Monitor, Reads};
use crate::ir::job::{Job, Precision};
use crate::support::error::{Error, Result};
use crate::testing::{Case, Shape, check};

const TABLE: Settings = Settings {
    precision: Precision::F32,
    tier: Tier::Table,
    max_buffer: None,
    optimize: true,
    subgroups: true,
};
const GENERATED: Settings = Settings { tier: Tier::Generated, ..TABLE };

impl Gpu {
    fn compile(&'static self, job: Arc<Job>, settings: Settings) -> Result<Arc<GpuExecutable>> {
        let plan = crate::compile::schedule::plan(&job, &self.target(&job, &settings)?)?;
        Ok(self.load(Arc::new(plan), settings))
    }
}

/// A private copy of the adapter whose tiles are so small that short circuits take many passes.
fn with_tiles(adapter: &Gpu, workgroup_bytes: u32) -> &'static Gpu {
    adapter.twin(Limits { workgroup_bytes, ..adapter.limits }, false)
}

fn verify(adapter: &'static Gpu, case: &Case, settings: Settings) {
    let compiled = adapter
        .compile(case.job.clone(), settings)
        .unwrap_or_else(|error| panic!("seed {}: {error}", case.seed));
    check(&*compiled, case, settings.precision);
}

fn run(compiled: &dyn Executable, case: &Case, reads: Reads<'_>, monitor: &dyn Monitor) -> Result<Answer> {
    case.run(compiled, reads, monitor)
}

/// A job with gradients, one of whose columns differs between samples.
fn training(qubits: usize, batch: usize) -> Case {
    let mut job =
        (*Case::shaped(7, Shape { qubits, gates: 4 * qubits, batch, columns: 4, initial: 0 }).job).clone();
    job.columns.fill(true);
    let mut case = Case::of_job(7, job, batch);
    case.columns[0] = (0..batch).map(|sample| 0.3 + sample as f64).collect();
    case
}

/// What a step of training asks for.
fn step(case: &Case) -> Reads<'_> {
    Reads { readout: true, cotangent: Some(case.cotangent_rows()), ..Reads::default() }
}
