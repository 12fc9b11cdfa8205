//! Sorts terms into groups that one sweep over the state serves.

use std::collections::BTreeMap;

use super::CHUNK;
use crate::backend::cpu::code::LaneLayout;
use crate::ir::job::{Condition, ObservableTerm};
use crate::support::bits::{low_bits, odd};

/// Terms that pair the same amplitudes. Masks count vectors, so their low bits lie within a chunk.
#[derive(Debug, Clone)]
pub(crate) struct TermGroup {
    pub x: usize,
    pub lane_x: u8,
    /// Whether the members have an odd number of Y factors.
    pub imaginary: bool,
    /// The vectors of a chunk that the members' projectors leave out.
    pub excluded: u64,
    pub members: Vec<Member>,
}

#[derive(Debug, Clone)]
pub(crate) struct Member {
    pub term: usize,
    pub z: usize,
    /// The chunks that its projector keeps.
    pub chunks: Condition,
}

#[derive(Debug, Clone)]
pub(crate) struct GroupedTerms {
    pub groups: Vec<TermGroup>,
    /// For each term and lane, the sign or zero that the kernels leave out.
    pub lane_factors: Vec<f64>,
}

impl GroupedTerms {
    pub fn new(terms: &[ObservableTerm], geometry: &LaneLayout) -> Self {
        let (lane_qubits, lane_mask) = (geometry.lane_qubits, low_bits(geometry.lane_qubits));
        let above = |condition: Condition, shift: usize| Condition {
            mask: condition.mask >> shift,
            value: condition.value >> shift,
        };
        let mut groups: BTreeMap<_, Vec<Member>> = BTreeMap::new();
        let mut lane_factors = Vec::new();
        for (index, term) in terms.iter().enumerate() {
            let (y_count, vectors) = ((term.x & term.z).count_ones(), above(term.projector, lane_qubits));
            let chunks = above(vectors, CHUNK.ilog2() as usize);
            let member = Member { term: index, z: (term.z >> lane_qubits) as usize, chunks };
            groups
                .entry((term.x, y_count & 1 == 1, vectors.within(CHUNK as u64 - 1)))
                .or_default()
                .push(member);
            lane_factors.extend((0..geometry.lanes as u64).map(|lane| {
                let sign = if odd(lane & lane_mask & term.z) ^ (y_count & 2 != 0) { -1.0 } else { 1.0 };
                sign * f64::from(term.projector.within(lane_mask).holds(lane))
            }));
        }
        let group = |((x, imaginary, kept), members): ((u64, bool, Condition), _)| TermGroup {
            x: (x >> lane_qubits) as usize,
            lane_x: (x & lane_mask) as u8,
            imaginary,
            excluded: (0..CHUNK as u64).fold(0, |excluded, at| excluded | u64::from(!kept.holds(at)) << at),
            members,
        };
        Self { groups: groups.into_iter().map(group).collect(), lane_factors }
    }
}
