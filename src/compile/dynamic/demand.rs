//! Estimates what flat code takes, from one walk in which every measurement doubles the branches.

use super::{DynamicCode, FlatInstruction};
use crate::support::bits::BitSet;
use crate::support::cost;

/// A guess at one sample's run.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Demand {
    pub cost: f64,
    /// The most qubits in a state that every run has.
    pub live_qubits: usize,
}

impl DynamicCode {
    pub fn demand(&self, shots: u64) -> Demand {
        let (mut demand, most) = (Demand::default(), shots.max(1) as f64);
        let mut live = BitSet::from_iter(self.prepared.iter().copied());
        // Those that are live whichever way the conditions go, and the first instruction after the open blocks.
        let (mut surely_live, mut top_level) = (live.clone(), 0);
        let (mut rows, mut errors) = (1.0, 0.0);
        demand.live_qubits = live.len();
        for (at, instruction) in self.instructions.iter().enumerate() {
            demand.cost += rows * cost::MEASUREMENT;
            match instruction {
                FlatInstruction::Gates(segment) => {
                    let joins = |live: &BitSet| {
                        segment.permutation.is_none() || segment.touched.ones().any(|it| live.get(it))
                    };
                    if at >= top_level && joins(&surely_live) {
                        surely_live.add(&segment.touched);
                        demand.live_qubits = demand.live_qubits.max(surely_live.len());
                    }
                    let channels =
                        segment.gates.iter().filter_map(|it| Some(it.channel()?.error_rate(&it.angles)));
                    errors += channels.sum::<f64>();
                    rows = f64::max(rows, -most * f64::exp_m1(-errors));
                    if joins(&live) {
                        live.add(&segment.touched);
                        let state = cost::per_amplitude(segment.gates.len(), 1, 0) * amplitudes(live.len());
                        let switches = segment.switches.len() as f64 * cost::SHOT;
                        demand.cost += cost::CALL + rows * (cost::BRANCH + switches + state);
                    }
                }
                FlatInstruction::Measure { qubit, .. } => {
                    if live.get(*qubit) {
                        rows = f64::min(2.0 * rows, most);
                    }
                    live.set(*qubit, false);
                    surely_live.set(*qubit, false);
                }
                FlatInstruction::JumpUnless { to, .. } | FlatInstruction::Jump { to } => {
                    top_level = top_level.max(*to);
                }
                _ => {}
            }
        }
        demand
    }
}

/// It stays finite, so that costs can be added and compared.
pub(super) fn amplitudes(index_bits: usize) -> f64 {
    (index_bits.min(400) as f64).exp2()
}
