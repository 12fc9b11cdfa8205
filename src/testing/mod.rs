//! What the tests of every layer share: a slow reference simulator, seeded random jobs, and the
//! comparison of a back end with that reference.

mod check;
mod circuits;
pub(crate) mod dynamic;
mod handles;
mod matrices;
mod midway;
pub(crate) mod noise;
pub(crate) mod noisy_oracle;
pub(crate) mod oracle;
mod random;
mod ranks;
pub(crate) mod reference;

pub(crate) use check::{check, check_reads};
pub(crate) use circuits::{CLIFFORDS, Sketch, Trial};
pub(crate) use handles::check_handles;
pub(crate) use random::{Case, Random, Shape};
pub(crate) use ranks::on_ranks;

/// The plan of one qubit and no gates, for tests to fill in.
pub(crate) fn empty_plan() -> crate::ir::plan::Plan {
    use crate::backend::cpu::{Cpu, CpuOptions};
    let job = crate::ir::job::Job { qubits: 1, ..Default::default() };
    let cpu = Cpu::new(CpuOptions { precision: Default::default(), threads: Some(1), optimize: true });
    crate::compile::schedule::plan(&job, &cpu.target(&job, 1)).unwrap()
}
