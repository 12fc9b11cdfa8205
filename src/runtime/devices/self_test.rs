//! A small job whose answer on an adapter is compared with the CPU's.

use std::sync::Arc;

use super::compiled::CompiledJob;
use super::log::Recorder;
use super::options::Kernels;
use crate::backend::Start;
use crate::backend::cpu::{Cpu, CpuOptions};
use crate::backend::wgsl::Settings;
use crate::backend::{Amplitudes, Answer, Call, Executable, Monitor, Reads, Rows};
use crate::ir::circuit::Qubit;
use crate::ir::circuit::expr::Angle;
use crate::ir::circuit::gate::{Gate, Operator};
use crate::ir::gates;
use crate::ir::job::{Job, ObservableTerm, Precision, Readout};
use crate::support::error::Result;

/// More than any tile holds, so that workgroups, barriers and several passes all take part.
const QUBITS: Qubit = 13;
const BATCH: usize = 2;

pub(super) fn name(settings: Settings, gradients: bool) -> String {
    let kernels = if settings.optimize { Kernels::of(settings.tier).to_string() } else { "plain".to_owned() };
    format!("{kernels} kernels, {}{}", settings.precision, if gradients { ", gradients" } else { "" })
}

/// Layers of rotations and chains of CX gates. The rotations' angles are constants or the one column.
pub(super) fn layered_job(qubits: Qubit, layers: u32, gradients: bool) -> Arc<Job> {
    let gate = |name, angles: &[Angle], targets: &[Qubit]| {
        gates::find(name).map(|definition| Gate::new(Operator::Standard(definition), angles, targets))
    };
    let mut gates = Vec::new();
    for layer in 0..layers {
        for qubit in 0..qubits {
            let constant = Angle::Constant(0.7 + 0.1 * f64::from(qubit + layer));
            let angle = if qubit % 4 == 0 { Angle::Symbol(0) } else { constant };
            gates.extend(gate(if (qubit + layer) % 3 == 1 { "rx" } else { "ry" }, &[angle], &[qubit]));
        }
        gates.extend((1..qubits).filter_map(|qubit| gate("cx", &[], &[qubit - 1, qubit])));
    }
    let last = 1 << (qubits - 1);
    let terms = vec![
        ObservableTerm { z: 1, ..ObservableTerm::default() },
        ObservableTerm { x: last, z: 2, ..ObservableTerm::default() },
    ];
    let readout = Readout { terms, marginals: Vec::new() };
    Arc::new(Job { qubits: qubits as usize, gates, columns: vec![gradients], readout, ..Job::default() })
}

/// The largest difference from the CPU in f64, over amplitudes, expectations and gradients.
pub(super) fn deviation(
    compile: impl Fn(Arc<Job>) -> Result<Arc<dyn Executable>>,
    gradients: bool,
    monitor: &dyn Monitor,
) -> Result<f64> {
    let job = layered_job(QUBITS, 1, gradients);
    let cotangent = gradients.then_some(Rows { data: &[0.75, -0.25], width: 2 });
    let reads = Reads { readout: true, state: true, cotangent, ..Reads::default() };
    // The caller may stop the test, but it is no part of the caller's progress.
    let progress = |_| monitor.progress(0.0);
    let monitor = &Recorder::new(&progress, false);
    let call = Call { batch: BATCH, columns: &[&[0.4, -2.3]], reads, keeps: false, monitor };
    let run = |executable: &dyn Executable| executable.run(Start::Upload(Rows::NONE), &call).map(numbers);
    let cpu = Cpu::new(CpuOptions { precision: Precision::F64, threads: Some(1), optimize: false });
    let expected = run(&*on_cpu(&cpu, job.clone())?)?;
    let found = run(&*compile(job)?)?;
    if found.len() != expected.len() || found.iter().any(|number| !number.is_finite()) {
        return Ok(f64::INFINITY);
    }
    Ok(found.iter().zip(expected).map(|(found, expected)| (found - expected).abs()).fold(0.0, f64::max))
}

pub(super) fn on_cpu(cpu: &Cpu, job: Arc<Job>) -> Result<Arc<dyn Executable>> {
    CompiledJob::new(job).on_cpu(cpu, BATCH, || Ok(()))
}

/// What is wrong with a deviation, if anything.
pub(super) fn judge(deviation: f64, precision: Precision) -> Result<(), String> {
    let tolerance = if precision == Precision::F32 { 2e-5 } else { 1e-10 };
    if deviation <= tolerance {
        return Ok(());
    }
    Err(format!("it differs from the CPU by {deviation:.1e}, and {tolerance:.0e} is allowed"))
}

fn numbers(answer: Answer) -> Vec<f64> {
    let amplitudes: Vec<f64> = match answer.amplitudes {
        Amplitudes::F32(all) => all.iter().flat_map(|a| [a.re.into(), a.im.into()]).collect(),
        Amplitudes::F64(all) => all.iter().flat_map(|a| [a.re, a.im]).collect(),
    };
    [amplitudes, answer.readout, answer.column_gradients].concat()
}
