//! Joins branches that have come to the same bits and the same state, as after a reset or a failed try.
//! The states are compared on their device.

use std::collections::BTreeMap;

use super::Machine;
use super::branch::{Branch, PauliFrame};
use super::calls::select;
use super::jobs::{JobGates, JobKey};
use super::waves::rows_at_once;
use crate::backend::{Reads, Start};
use crate::ir::circuit::Qubit;
use crate::ir::job::{Condition, Invariant, ObservableTerm, Precision, Readout};
use crate::runtime::devices::Used;
use crate::support::bits::{BitSet, low_bits};
use crate::support::error::{Error, Result};
use crate::support::linalg::C64;

/// How many tolerances apart, relative to their usual size, the fingerprints of equal states may come out.
const FINGERPRINT_SLACK: f64 = 50.0;
/// Rounding hides a smaller squared distance from the first comparison, and pairs further apart need no second.
const ROUGH_DISTANCE: f64 = 1e-4;

/// Two branches, by their places in a list.
type Pair = [usize; 2];

impl Machine<'_> {
    pub(super) fn merge_alike(&mut self, mut branches: Vec<Branch>) -> Result<Vec<Branch>> {
        if branches.len() < 2 {
            return Ok(branches);
        }
        branches.sort_by(|a, b| record(a).cmp(&record(b)));
        let (mut kept, mut contested) = (Vec::new(), BTreeMap::<BitSet, Vec<Branch>>::new());
        for (branch, has_twin) in with_twins(branches) {
            if has_twin { contested.entry(branch.live().collect()).or_default() } else { &mut kept }
                .push(branch);
        }
        for (live, branches) in contested {
            let mut group = Vec::new();
            for (branch, has_twin) in with_twins(branches) {
                if has_twin { &mut group } else { &mut kept }.push(branch);
            }
            let equal = match self.equal_states(&Vec::from_iter(live.ones()), &mut group) {
                // The branches may still fit one after the other.
                Err(Error::Memory { .. }) => {
                    self.engine.agree_to_retry(self.device.is_distributed()).map(|()| Vec::new())?
                }
                equal => equal?,
            };
            for [first, twin] in equal {
                group[first].weight += std::mem::take(&mut group[twin].weight);
                group[first].iterations = group[first].iterations.max(group[twin].iterations);
            }
            kept.extend(group.into_iter().filter(|branch| branch.weight > 0.0));
        }
        Ok(kept)
    }

    /// Sorts branches whose states have these qubits, and pairs each with the first that differs from it by no
    /// more than a global phase. A miss only leaves two apart.
    fn equal_states(&mut self, qubits: &[Qubit], group: &mut [Branch]) -> Result<Vec<Pair>> {
        // A few rounding errors: no more than the gates between two merges would add anyway.
        let tolerance = if self.engine.precision() == Precision::F32 { 2e-7 } else { 1e-14 };
        if group.is_empty() {
            return Ok(Vec::new());
        }
        let device = self.gather_on_one_device(group, qubits.len())?;
        // Fingerprints sort out whom to compare with whom, so two branches need none.
        let mut unknown = Vec::new();
        for alike in group.chunk_by_mut(|a, b| record(a) == record(b)).filter(|alike| alike.len() > 2) {
            unknown.extend(
                alike.iter_mut().filter(|it| it.view.as_ref().is_some_and(|view| view.fingerprint.is_none())),
            );
        }
        for chunk in unknown.chunks_mut(rows_at_once(qubits.len())) {
            self.fingerprint(&device, qubits, chunk)?;
        }
        let fingerprint = |branch: &Branch| branch.view.as_ref()?.fingerprint;
        group.sort_by(|a, b| {
            record(a)
                .cmp(&record(b))
                .then(fingerprint(a).unwrap_or(0.0).total_cmp(&fingerprint(b).unwrap_or(0.0)))
        });
        let usual = (-0.5 * qubits.len() as f64).exp2();
        let is_near = |(low, high): (f64, f64)| high - low <= FINGERPRINT_SLACK * tolerance * (high + usual);
        let (mut pairs, mut first) = (Vec::new(), 0);
        for at in 1..group.len() {
            let (a, b) = (&group[first], &group[at]);
            if record(a) == record(b) && fingerprint(a).zip(fingerprint(b)).is_none_or(is_near) {
                pairs.push([first, at]);
            } else {
                first = at;
            }
        }
        if qubits.is_empty() {
            return Ok(pairs);
        }
        let mut equal = Vec::new();
        for chunk in pairs.chunks(rows_at_once(qubits.len() + 1)) {
            let mut candidates: Vec<(Pair, C64)> = chunk.iter().map(|pair| (*pair, C64::ZERO)).collect();
            for limit in [ROUGH_DISTANCE, tolerance * tolerance] {
                let compared = self.compare(&device, qubits, group, &candidates)?;
                let close = candidates.iter().zip(compared).filter(|(_, (_, distance))| *distance <= limit);
                candidates = close.map(|((pair, _), (overlap, _))| (*pair, overlap)).collect();
            }
            equal.extend(candidates.into_iter().map(|candidate| candidate.0));
        }
        Ok(equal)
    }

    /// A state's fingerprint is the size of its overlap with one fixed product state.
    fn fingerprint(&mut self, device: &Used, qubits: &[Qubit], branches: &mut [&mut Branch]) -> Result<()> {
        let all_zeros =
            ObservableTerm { projector: Condition { mask: low_bits(qubits.len()), value: 0 }, x: 0, z: 0 };
        let key = JobKey {
            qubits: qubits.len(),
            initial: qubits.len(),
            gates: JobGates::Scrambling,
            readout: Readout { terms: vec![all_zeros], ..Default::default() },
            ..JobKey::default()
        };
        let rows = branches.iter().map(|branch| &**branch);
        let selection = select(qubits, rows.clone().map(|branch| (branch, 0, C64::ONE)), 1);
        let found = self.run(device, key, Start::Select(&selection), (rows, None, READOUT, false))?.readout;
        for (view, probability) in branches.iter_mut().flat_map(|branch| &mut branch.view).zip(found) {
            view.fingerprint = Some(probability.max(0.0).sqrt());
        }
        Ok(())
    }

    /// For states a and b and a number c, the overlap of a with r = b - c a, and the squared distance of r from
    /// the multiples of a. With c close to the overlap of a and b, r is small, and so is the distance's rounding.
    fn compare(
        &mut self,
        device: &Used,
        qubits: &[Qubit],
        group: &[Branch],
        pairs: &[(Pair, C64)],
    ) -> Result<Vec<(C64, f64)>> {
        if pairs.is_empty() {
            return Ok(Vec::new());
        }
        // One more qubit holds a where it is 0 and r where it is 1, so its X and Y give the overlap.
        let side = 1 << qubits.len();
        let summands = pairs.iter().flat_map(|&([a, b], c)| {
            [(&group[a], 0, C64::ONE), (&group[b], side, C64::ONE), (&group[a], side, -c)]
        });
        let terms = [(side, 0, 0), (side, side, 0), (0, 0, side)].map(|(x, z, ones)| ObservableTerm {
            x,
            z,
            projector: Condition::ones(ones),
        });
        let key = JobKey {
            qubits: qubits.len() + 1,
            initial: qubits.len() + 1,
            readout: Readout { terms: terms.into(), ..Default::default() },
            invariant: Invariant::None,
            ..JobKey::default()
        };
        let (selection, rows) = (select(qubits, summands, 3), pairs.iter().map(|(pair, _)| &group[pair[0]]));
        let sums = self.run(device, key, Start::Select(&selection), (rows, None, READOUT, false))?.readout;
        let compared = |sums: &[f64]| {
            let overlap = C64::new(sums[0], sums[1]) / 2.0;
            (overlap, sums[2] - overlap.norm_sqr())
        };
        Ok(sums.chunks(terms.len()).map(compared).collect())
    }
}

const READOUT: Reads<'static> = Reads {
    readout: true,
    cotangent: None,
    cotangent_states: None,
    draws: None,
    top: 0,
    state: false,
    streams: false,
    omits_norms: false,
};

/// What the host knows of a branch.
fn record(branch: &Branch) -> (usize, &BitSet, &BitSet, &PauliFrame) {
    (branch.sample, &*branch.bits, &branch.ones, &branch.frame)
}

/// Says of each sorted branch whether a neighbour has the same record.
fn with_twins(branches: Vec<Branch>) -> impl Iterator<Item = (Branch, bool)> {
    let runs = branches.chunk_by(|a, b| record(a) == record(b));
    let flags: Vec<bool> = runs.flat_map(|run| std::iter::repeat_n(run.len() > 1, run.len())).collect();
    branches.into_iter().zip(flags)
}
