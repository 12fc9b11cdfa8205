//! How a job is laid on vectors and caches, and the plan that goes with that.

use std::borrow::Cow;
use std::sync::Arc;

use super::code::{LaneLayout, PassCode};
use super::readout::GroupedTerms;
use crate::ir::job::Job;
use crate::ir::plan::{AdjointSweep, Plan, Target};

/// Code is kept for plans with at most this many angles and passes. Longer ones are encoded as they run.
const LONGEST_KEPT: usize = 1 << 16;
/// The largest state, in bytes, whose lanes are samples. Beyond it, caches matter more than shuffles.
const MOST_BYTES_OF_SAMPLES: usize = 8 << 20;

/// Sizes in bytes, each a power of two.
#[derive(Debug, Clone, Copy)]
pub(super) struct Caches {
    /// A tile of one state. The second-level cache holds it three times: its copy, its place and the next tile.
    pub tile: usize,
    /// A block, of both states if there are two: half of the first-level cache.
    pub block: usize,
    /// The shortest stretch of memory that is read at once.
    pub run: usize,
}

impl Default for Caches {
    fn default() -> Self {
        Self { tile: 128 << 10, block: 16 << 10, run: 1 << 10 }
    }
}

/// It does not depend on the number of threads, so neither does any result.
pub(super) fn target(
    job: &Job,
    batch: usize,
    (lanes, slot_bytes): (usize, usize),
    caches: Caches,
    optimize: bool,
) -> Target {
    let lane_bits = lanes.ilog2() as usize;
    let slots = |bytes: usize| (bytes / slot_bytes).max(1).ilog2() as usize;
    let fills_lanes = 4 * batch >= 3 * batch.next_multiple_of(lanes);
    let samples_in_lanes =
        job.qubits < lane_bits + 2 || fills_lanes && job.qubits <= slots(MOST_BYTES_OF_SAMPLES);
    let lane_qubits = if samples_in_lanes { 0 } else { lane_bits };
    let states = usize::from(job.wants_gradients());

    let run = slots(caches.run);
    let mut tile = slots(caches.tile);
    if job.wants_gradients() && batch <= lanes >> lane_qubits && job.qubits - lane_qubits < tile + 2 {
        // Threads have to share this state, and have work enough to repay smaller tiles.
        tile = tile.saturating_sub(1);
    }
    Target {
        tile: lane_qubits + tile.max(run + 2),
        run: lane_qubits + run,
        lanes: lane_qubits,
        stage: slots(caches.block >> states).max(2),
        buffer: usize::MAX,
        crossing: usize::MAX,
        pass_length: 768,
        grow_slowly: true,
        patience: 0,
        spare_run: false,
        optimize,
    }
}

/// A plan with everything that does not depend on values worked out.
pub(super) struct Prepared {
    pub geometry: LaneLayout,
    pub plan: Arc<Plan>,
    pub terms: GroupedTerms,
    /// Empty for a very long plan.
    pub codes: Vec<PassCode>,
    pub sweep: AdjointSweep,
}

impl Prepared {
    pub fn new(plan: Arc<Plan>, geometry: LaneLayout) -> Self {
        let gates: usize = plan.passes.iter().map(|pass| pass.gates.len()).sum();
        let is_short = plan.angles.len() + plan.passes.len() <= LONGEST_KEPT && gates <= 4 * LONGEST_KEPT;
        let kept = plan.passes.iter().filter(|_| is_short);
        let codes = kept.map(|pass| PassCode::new(&plan, pass, &geometry)).collect();
        let sweep =
            AdjointSweep::new(&plan, (geometry.slot_bytes as u128) << (plan.qubits - geometry.lane_qubits));
        Self { geometry, sweep, terms: GroupedTerms::new(&plan.readout.terms, &geometry), codes, plan }
    }

    pub fn code(&self, pass: usize) -> Cow<'_, PassCode> {
        let fresh = || Cow::Owned(PassCode::new(&self.plan, &self.plan.passes[pass], &self.geometry));
        self.codes.get(pass).map_or_else(fresh, Cow::Borrowed)
    }

    /// A measure of the time that a pass takes, in visits to a vector.
    pub fn work(&self, pass: usize) -> u64 {
        let pass = &self.plan.passes[pass];
        let ops: usize = pass.stages.iter().map(|stage| stage.ops.len()).sum();
        (ops as u64 + 4).saturating_mul(1 << (pass.live - self.geometry.lane_qubits))
    }
}
