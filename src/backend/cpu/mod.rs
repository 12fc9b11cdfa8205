//! The CPU back end: tiled plans, run by SIMD kernels that are chosen at run time, on several threads.

mod angles;
mod arrangement;
mod buffer;
mod chain;
mod circle;
mod code;
mod executable;
mod passes;
mod readout;
mod real;
mod select;
mod simd;
mod slices;
#[cfg(test)]
mod tests;
mod threads;
mod undo;
mod worker;

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use arrangement::Caches;
use buffer::{AlignedBuffer, SharedSlice};
pub(crate) use chain::Isometry;
use code::LaneLayout;
use executable::CpuExecutable;
use simd::InstructionSet;
use threads::{Progress, ThreadPool};

use crate::backend::{Call, Executable};
use crate::ir::job::{Job, Precision};
use crate::ir::plan::{Plan, Target};
use crate::support::error::Result;

#[derive(Debug, Clone, Copy)]
pub(crate) struct CpuOptions {
    pub precision: Precision,
    /// `None` takes every core that this process may use.
    pub threads: Option<usize>,
    pub optimize: bool,
}

/// Cheap to make and to clone: threads start with the first call that needs them.
#[derive(Clone)]
pub(crate) struct Cpu {
    options: CpuOptions,
    instructions: InstructionSet,
    caches: Caches,
}

impl Cpu {
    pub fn new(options: CpuOptions) -> Self {
        Self { options, instructions: InstructionSet::available().swap_remove(0), caches: Caches::default() }
    }

    /// The processor, the instruction set and the number of threads.
    pub fn name(&self) -> String {
        let threads = self.threads();
        let plural = if threads == 1 { "" } else { "s" };
        format!("{}, {}, {threads} thread{plural}", brand(), self.instructions.name)
    }

    pub fn threads(&self) -> usize {
        static CORES: OnceLock<usize> = OnceLock::new();
        let cores = || *CORES.get_or_init(|| std::thread::available_parallelism().map_or(1, usize::from));
        self.options.threads.unwrap_or_else(cores).max(1)
    }

    /// What a plan for this job should be made for. A batch has one of four targets, by what its lanes are
    /// and whether it has several states.
    pub fn target(&self, job: &Job, batch: usize) -> Target {
        arrangement::target(job, batch, self.slot(), self.caches, self.options.optimize)
    }

    pub fn load(&self, plan: Arc<Plan>) -> Arc<dyn Executable> {
        match self.options.precision {
            Precision::F32 => {
                Arc::new(CpuExecutable::new(self.clone(), plan, self.instructions.single.clone()))
            }
            Precision::F64 => {
                Arc::new(CpuExecutable::new(self.clone(), plan, self.instructions.double.clone()))
            }
        }
    }

    /// Refuses a call that cannot fit, so that no time is spent on its plan.
    pub fn admit(&self, job: &Job, call: &Call<'_>) -> Result<()> {
        let geometry = self.lane_layout(&self.target(job, call.batch));
        let gradient = job.initial_gradient.then_some(job.initial);
        executable::room(self, geometry, (job.qubits, gradient, &job.readout, 0), call, false).map(drop)
    }

    /// The numbers in a vector, and the bytes in a slot.
    fn slot(&self) -> (usize, usize) {
        let lanes = match self.options.precision {
            Precision::F32 => self.instructions.single.lanes(),
            Precision::F64 => self.instructions.double.lanes(),
        };
        (lanes, lanes * self.options.precision.amplitude_bytes())
    }

    fn lane_layout(&self, target: &Target) -> LaneLayout {
        let (lanes, slot_bytes) = self.slot();
        LaneLayout { lanes, lane_qubits: target.lanes, slot_bytes }
    }

    /// Measures the bytes a second, read plus written, of copying within main memory on all threads.
    /// It is 0 if there is no room to try.
    pub fn copy_rate(&self) -> f64 {
        self.timed_copy().unwrap_or(0.0)
    }

    fn timed_copy(&self) -> Result<f64> {
        const PART: usize = 1 << 18;
        const PARTS: usize = 64;
        let (mut source, mut copy) =
            (AlignedBuffer::<f32>::new(PART * PARTS)?, AlignedBuffer::<f32>::new(PART * PARTS)?);
        source.fill(1.0);
        let (helpers, progress) =
            ((self.threads() > 1).then(|| threads::helpers(self.threads() - 1)).flatten(), Progress::new(0));
        let (pool, copy) = (
            ThreadPool { helpers: helpers.as_deref(), progress: &progress, monitor: None },
            SharedSlice::new(&mut copy),
        );
        let mut shortest = f64::INFINITY;
        for _ in 0..4 {
            let start = Instant::now();
            pool.map(
                PARTS,
                || Ok(()),
                |(), part, _| {
                    // SAFETY: each part goes to one thread.
                    unsafe { copy.part(part, PART) }.copy_from_slice(&source[part * PART..][..PART]);
                    Ok(())
                },
            )?;
            shortest = shortest.min(start.elapsed().as_secs_f64());
        }
        Ok(2.0 * size_of_val(&*source) as f64 / shortest)
    }
}

fn brand() -> &'static str {
    static BRAND: OnceLock<String> = OnceLock::new();
    BRAND.get_or_init(|| {
        let cpus = sysinfo::RefreshKind::nothing().with_cpu(sysinfo::CpuRefreshKind::nothing());
        let system = sysinfo::System::new_with_specifics(cpus);
        let brand = system.cpus().first().map(|cpu| cpu.brand().trim()).filter(|brand| !brand.is_empty());
        brand.unwrap_or(std::env::consts::ARCH).to_owned()
    })
}
