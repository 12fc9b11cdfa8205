//! Joins branches that have come to the same bits and the same state, as after a reset or a failed try.

use std::hash::{Hash, Hasher};

use rustc_hash::{FxHashMap, FxHasher};

use super::branch::Branch;
use crate::ir::job::Precision;
use crate::support::linalg::C64;

pub(super) fn merge_alike(branches: Vec<Branch>, precision: Precision) -> Vec<Branch> {
    // A few rounding errors: no more than the gates between two merges would add anyway.
    let tolerance = if precision == Precision::F32 { 2e-7 } else { 1e-14 };
    let (mut kept, mut places) = (Vec::<Branch>::new(), FxHashMap::<u64, usize>::default());
    for branch in branches {
        let place = *places.entry(fingerprint(&branch)).or_insert(kept.len());
        match kept.get_mut(place).filter(|twin| are_alike(twin, &branch, tolerance)) {
            Some(twin) => {
                twin.weight += branch.weight;
                twin.rounds = twin.rounds.max(branch.rounds);
            }
            None => kept.push(branch),
        }
    }
    kept
}

/// Nearly always equal for branches that are alike. A miss only leaves them apart.
fn fingerprint(branch: &Branch) -> u64 {
    let mut hasher = FxHasher::default();
    branch.sample.hash(&mut hasher);
    for set in [&branch.bits, &branch.live, &branch.ones] {
        set.ones().chain([u32::MAX]).for_each(|member| member.hash(&mut hasher));
    }
    let size = |amplitude: &&C64| amplitude.norm_sqr() * branch.amplitudes.len() as f64 > 0.43;
    let unphase = branch.amplitudes.iter().find(size).map_or(C64::ONE, |large| large.conj() / large.norm());
    for amplitude in branch.amplitudes.iter().map(|amplitude| amplitude * unphase * 1021.0) {
        [amplitude.re, amplitude.im].map(|part| part.round() as i32).hash(&mut hasher);
    }
    hasher.finish()
}

/// Whether they differ by no more than a global phase.
fn are_alike(a: &Branch, b: &Branch, tolerance: f64) -> bool {
    let sets = [(&a.bits, &b.bits), (&a.live, &b.live), (&a.ones, &b.ones)];
    if a.sample != b.sample || !sets.iter().all(|(a, b)| a.ones().eq(b.ones())) {
        return false;
    }
    let pairs = || a.amplitudes.iter().zip(&b.amplitudes);
    let phase = C64::cis(pairs().map(|(a, b)| a.conj() * b).sum::<C64>().arg());
    pairs().map(|(a, b)| (a * phase - b).norm_sqr()).sum::<f64>() <= tolerance * tolerance
}
