//! The runs of gates between measurements and conditions. Equal runs are held and compiled once.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHasher};

use super::switches::Switch;
use crate::compile::reduce::{Tail, hash_gates, renumber};
use crate::ir::circuit::Qubit;
use crate::ir::circuit::gate::Gate;
use crate::ir::job::Job;
use crate::support::bits::BitSet;

/// Gates that every branch which comes here applies in full.
#[derive(Clone, Default)]
pub(crate) struct Segment {
    /// Its place among the distinct segments.
    pub number: usize,
    pub gates: Vec<Gate>,
    /// The angles that depend on known qubits. Their symbols follow those of the circuit's expressions.
    pub switches: Vec<Switch>,
    /// In noisy code, the place among the sources of each gate that is a channel.
    pub sources: Vec<Option<usize>>,
    pub touched: BitSet,
    /// What the gates do to qubits that are outside the state, if they can stay outside it.
    pub permutation: Option<Tail>,
}

#[derive(Default)]
pub(crate) struct Segments {
    pub list: Vec<Arc<Segment>>,
    by_hash: FxHashMap<u64, usize>,
}

impl Segment {
    pub(super) fn new(gates: Vec<Gate>) -> Self {
        let (touched, permutation) = (gates.iter().flat_map(Gate::qubits).collect(), Tail::of(&gates));
        Self { gates, touched, permutation, ..Self::default() }
    }

    /// The expression nodes of its angles.
    pub fn nodes(&self) -> impl Iterator<Item = u32> + Clone {
        self.gates.iter().flat_map(|gate| &gate.angles).filter_map(|angle| angle.node())
    }
}

impl Segments {
    /// The segment, or an equal one that came before.
    pub(super) fn share(&mut self, segment: Segment) -> Arc<Segment> {
        let hash = hash_gates(&segment.gates, FxHasher::default());
        let known = self.list.get(*self.by_hash.entry(hash).or_insert(self.list.len()));
        match known.filter(|known| (&known.gates, &known.switches) == (&segment.gates, &segment.switches)) {
            Some(known) => known.clone(),
            None => self.add(segment),
        }
    }

    /// Adds one that no other will be taken for.
    pub(super) fn add(&mut self, segment: Segment) -> Arc<Segment> {
        let segment = Arc::new(Segment { number: self.list.len(), ..segment });
        self.list.push(segment.clone());
        segment
    }
}

/// The gates as a job on these qubits, which include all of theirs, and the symbol behind each column.
pub(crate) fn job_of(gates: &[Gate], qubits: &[Qubit]) -> (Job, Vec<u32>) {
    let local: FxHashMap<Qubit, Qubit> = qubits.iter().copied().zip(0..).collect();
    let (gates, symbols) = renumber(gates.iter(), |qubit| local[&qubit]);
    (Job { qubits: qubits.len(), gates, columns: vec![false; symbols.len()], ..Job::default() }, symbols)
}
