//! The runtime and the kernels on a real adapter, against the reference simulator.

mod kernels;

use super::{Adapter, test_adapter};
use crate::backend::{Answer, Ask, Call, Executable, Monitor};
use crate::codegen::{Limits, Settings, Tier};
use crate::error::Result;
use crate::job::Precision;
use crate::testing::{Case, check};

const TABLE: Settings =
    Settings { precision: Precision::F32, tier: Tier::Table, max_buffer: None, optimize: true };
const GENERATED: Settings = Settings { tier: Tier::Generated, ..TABLE };

/// A private copy of the adapter whose tiles are so small that short circuits take many passes.
fn with_tiles(adapter: &Adapter, workgroup_bytes: u32) -> &'static Adapter {
    adapter.twin(Limits { workgroup_bytes, ..adapter.limits }, false)
}

fn verify(adapter: &'static Adapter, case: &Case, settings: Settings) {
    let compiled = adapter
        .compile(case.job.clone(), settings)
        .unwrap_or_else(|error| panic!("seed {}: {error}", case.seed));
    check(&*compiled, case, settings.precision);
}

fn run(compiled: &dyn Executable, case: &Case, ask: Ask<'_>, monitor: &dyn Monitor) -> Result<Answer> {
    let columns = case.column_slices();
    compiled.run(&Call { batch: case.batch, columns: &columns, given: case.given_rows(), ask, monitor })
}
