//! Sorts probes into families that one sweep over the state serves.

use std::collections::BTreeMap;

use super::CHUNK;
use crate::backend::cpu::route::Geometry;
use crate::ir::job::{Condition, Probe};
use crate::support::bits::{low_bits, odd};

/// Probes that pair the same amplitudes. Masks count vectors, so their low bits lie within a chunk.
#[derive(Debug, Clone)]
pub(crate) struct Family {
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
    pub probe: usize,
    pub z: usize,
    /// The chunks that its projector keeps.
    pub chunks: Condition,
}

#[derive(Debug, Clone)]
pub(crate) struct Probes {
    pub families: Vec<Family>,
    /// For each probe and lane, the sign or zero that the kernels leave out.
    pub lane_factors: Vec<f64>,
}

impl Probes {
    pub fn new(probes: &[Probe], geometry: &Geometry) -> Self {
        let (lane_qubits, lane_mask) = (geometry.lane_qubits, low_bits(geometry.lane_qubits));
        let above = |condition: Condition, shift: usize| Condition {
            mask: condition.mask >> shift,
            value: condition.value >> shift,
        };
        let mut families: BTreeMap<_, Vec<Member>> = BTreeMap::new();
        let mut lane_factors = Vec::new();
        for (index, probe) in probes.iter().enumerate() {
            let (y_count, vectors) = ((probe.x & probe.z).count_ones(), above(probe.projector, lane_qubits));
            let chunks = above(vectors, CHUNK.ilog2() as usize);
            let member = Member { probe: index, z: (probe.z >> lane_qubits) as usize, chunks };
            families
                .entry((probe.x, y_count & 1 == 1, vectors.within(CHUNK as u64 - 1)))
                .or_default()
                .push(member);
            lane_factors.extend((0..geometry.lanes as u64).map(|lane| {
                let sign = if odd(lane & lane_mask & probe.z) ^ (y_count & 2 != 0) { -1.0 } else { 1.0 };
                sign * f64::from(probe.projector.within(lane_mask).holds(lane))
            }));
        }
        let family = |((x, imaginary, kept), members): ((u64, bool, Condition), _)| Family {
            x: (x >> lane_qubits) as usize,
            lane_x: (x & lane_mask) as u8,
            imaginary,
            excluded: (0..CHUNK as u64).fold(0, |excluded, at| excluded | u64::from(!kept.holds(at)) << at),
            members,
        };
        Self { families: families.into_iter().map(family).collect(), lane_factors }
    }
}
