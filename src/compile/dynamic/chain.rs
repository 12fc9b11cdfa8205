//! Finds the code that is a *chain*: runs of gates on a few live qubits and measurements in turn, with nothing that
//! depends on a result. Each run is then a small matrix, which takes a shot less time than its gates would.

use super::{DynamicCode, FlatInstruction};
use crate::ir::circuit::Qubit;
use crate::support::bits::BitSet;
use crate::support::cost;

/// A link's result is one byte, and a history holds those of all links.
const MOST_QUBITS: usize = 8;
const MOST_LINKS: usize = 4096;
/// The most entries of all matrices.
const MOST_ENTRIES: usize = 1 << 22;

pub(crate) struct Chain {
    pub links: Vec<ChainLink>,
    /// A guess at one sample's run.
    pub cost: f64,
}

pub(crate) struct ChainLink {
    /// The instruction with its gates, and their segment.
    pub at: usize,
    pub segment: usize,
    /// Those of its job. The first `initial` come from the link before, in their order there.
    pub qubits: Vec<Qubit>,
    pub initial: usize,
    /// The places among those of the qubits that are measured before the next link.
    pub measured: u64,
}

impl ChainLink {
    /// Those that are measured, or else those that stay.
    pub fn qubits_that(&self, are_measured: bool) -> impl Iterator<Item = Qubit> {
        let places = self.qubits.iter().enumerate();
        places.filter(move |(place, _)| (self.measured >> place & 1 == 1) == are_measured).map(|it| *it.1)
    }
}

impl Chain {
    /// A reset rules it out, since only branches can meet again after one.
    pub(super) fn of(code: &DynamicCode, shots: u64) -> Option<Self> {
        if code.is_noisy() || !code.prepared.is_empty() {
            return None;
        }
        // Qubits that have left the state, or were never in it and may not be 0.
        let (mut links, mut known) = (Vec::<ChainLink>::new(), BitSet::default());
        for (at, instruction) in code.instructions.iter().enumerate() {
            let mut qubits = Vec::from_iter(links.last().iter().flat_map(|link| link.qubits_that(false)));
            match instruction {
                FlatInstruction::Gates(segment)
                    if segment.permutation.is_some() && !qubits.iter().any(|it| segment.touched.get(*it)) =>
                {
                    known.add(&segment.touched);
                }
                FlatInstruction::Gates(segment) => {
                    let (initial, live) = (qubits.len(), BitSet::from_iter(qubits.iter().copied()));
                    qubits.extend(segment.touched.ones().filter(|it| !live.get(*it)).take(MOST_QUBITS + 1));
                    let depends = !segment.switches.is_empty() || qubits.iter().any(|it| known.get(*it));
                    if depends || qubits.len() > MOST_QUBITS || links.len() == MOST_LINKS {
                        return None;
                    }
                    links.push(ChainLink { at, segment: segment.number, qubits, initial, measured: 0 });
                }
                FlatInstruction::Measure { qubit, bit: Some(_) } if qubits.contains(qubit) => {
                    let link = links.last_mut()?;
                    link.measured |= 1 << link.qubits.iter().position(|own| own == qubit)?;
                    known.set(*qubit, true);
                }
                FlatInstruction::Measure { bit: Some(_), .. } => {}
                _ => return None,
            }
        }
        let entries = |link: &ChainLink| 1usize << (link.initial + link.qubits.len());
        let (mut cost, mut histories) = (0.0, 1.0);
        for link in &links {
            let results = f64::from(1u32 << link.measured.count_ones());
            // A lone shot tries about half of the results.
            let draw = (results + 1.0) / 2.0 * (cost::PRODUCT + entries(link) as f64 / results * cost::ENTRY);
            cost += 2.0 * cost::CALL + entries(link) as f64 * cost::SHOT + histories * (cost::PRODUCT + draw);
            histories = f64::min(histories * results, shots as f64);
        }
        let fits = !links.is_empty() && links.iter().map(entries).sum::<usize>() <= MOST_ENTRIES;
        fits.then_some(Self { links, cost })
    }
}
