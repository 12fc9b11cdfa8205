//! Makes jobs of pieces. Pieces with the same structure become one job, and share its batch axis.

use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHasher};

use super::combine::CombinationBuilder;
use super::cone::Query;
use super::split::Piece;
use super::static_circuit::StaticCircuit;
use crate::ir::circuit::Qubit;
use crate::ir::circuit::expr::Angle;
use crate::ir::circuit::gate::Gate;
use crate::ir::circuit::output::Factor;
use crate::ir::job::{Invariant, Job, ObservableTerm, Readout};
use crate::support::interrupt;

/// A job, and the places in the circuit that it stands for.
#[derive(Debug)]
pub(crate) struct Part {
    pub job: Arc<Job>,
    /// Whether samples and the likeliest states come from it.
    pub sampled: bool,
    /// Whether it runs on a density matrix. Only then can its job have channels.
    pub is_mixed: bool,
    pub copies: Vec<Placement>,
}

impl Part {
    /// The real numbers that one sample's initial state takes on the host.
    pub fn initial_numbers(&self) -> usize {
        2 << (self.job.initial << u8::from(self.is_mixed))
    }
}

/// How one copy of a job relates to the circuit.
#[derive(Debug)]
pub(crate) struct Placement {
    /// The circuit's qubit for each of the job's. Empty for the stand-in of a circuit that has only idle ones.
    pub qubits: Vec<Qubit>,
    /// The expression node behind each column.
    pub nodes: Vec<u32>,
    /// The `prepare`s that give the first qubits, least significant first, as indices of the circuit's body.
    pub prepares: Vec<usize>,
    /// For each gate, the index of the top-level instruction that holds it.
    pub origins: Vec<u32>,
    /// Where its readout lies among the slots.
    pub slots: Range<usize>,
}

#[derive(Default)]
pub(super) struct Parts {
    pub parts: Vec<Part>,
    by_fingerprint: FxHashMap<u64, usize>,
}

impl Parts {
    /// Adds a piece, and returns the slots of each of its queries. `trainable` says which nodes need a gradient,
    /// and `with_state` that it may be that of the state itself.
    pub fn add(
        &mut self,
        unrolled: &StaticCircuit<'_>,
        piece: &Piece,
        (trainable, with_state): (&[bool], bool),
        builder: &mut CombinationBuilder,
    ) -> Vec<Range<usize>> {
        let prepares = || piece.prepares.iter().map(|index| unrolled.prepares[*index]);
        let mut qubits: Vec<Qubit> =
            prepares().flat_map(|(_, prepare)| prepare.qubits.iter().copied()).collect();
        let initial = qubits.len();
        qubits.extend(piece.qubits.iter().filter(|qubit| !qubits.contains(qubit)).collect::<Vec<_>>());
        let local: FxHashMap<Qubit, Qubit> = qubits.iter().copied().zip(0..).collect();
        let listed = || piece.gates.iter().map(|gate| &unrolled.gates[*gate as usize]);
        let (gates, nodes) = renumber(listed().map(|listed| listed.gate), |qubit| local[&qubit]);
        let (readout, offsets) = readout(&piece.queries, &local);

        let moves = |angle: &Angle| matches!(angle, Angle::Symbol(node) if trainable[*node as usize]);
        let differentiable = readout.width() > 0 || with_state;
        let job = Job {
            elements: None,
            qubits: qubits.len().max(1),
            initial,
            gates,
            columns: nodes.iter().map(|node| differentiable && trainable[*node as usize]).collect(),
            initial_gradient: differentiable
                && prepares().any(|(_, p)| p.real.iter().chain(&p.imaginary).any(moves)),
            readout,
            invariant: Invariant::Norm,
        };
        let slots = builder.reserve(job.readout.width());
        let first = slots.start;
        let prepares = prepares().map(|(origin, _)| origin).collect();
        let origins = listed().map(|listed| listed.origin).collect();
        self.insert(job, piece, Placement { qubits, nodes, prepares, origins, slots });
        offsets
            .iter()
            .zip(&piece.queries)
            .map(|(offset, query)| first + offset..first + offset + query.width())
            .collect()
    }

    fn insert(&mut self, job: Job, &Piece { sampled, is_mixed, .. }: &Piece, placement: Placement) {
        let index = *self.by_fingerprint.entry(fingerprint(&job)).or_insert(self.parts.len());
        match self.parts.get_mut(index) {
            Some(part) if part.sampled == sampled && same(&part.job, &job) => part.copies.push(placement),
            _ => self.parts.push(Part { job: Arc::new(job), sampled, is_mixed, copies: vec![placement] }),
        }
    }
}

/// The gates on a job's own qubits and columns, and the expression node behind each column.
pub(crate) fn renumber<'a>(
    gates: impl Iterator<Item = &'a Gate>,
    local: impl Fn(Qubit) -> Qubit,
) -> (Vec<Gate>, Vec<u32>) {
    let (mut nodes, mut columns) = (Vec::new(), FxHashMap::default());
    let renumbered = |gate: &Gate| {
        interrupt::poll();
        let mut gate = gate.moved(&local);
        for angle in &mut gate.angles {
            if let Angle::Symbol(node) = angle {
                *node = *columns.entry(*node).or_insert_with(|| {
                    nodes.push(*node);
                    nodes.len() as u32 - 1
                });
            }
        }
        gate
    };
    (gates.map(renumbered).collect(), nodes)
}

/// The readout, and where each query starts in it.
fn readout(queries: &[Query], local: &FxHashMap<Qubit, Qubit>) -> (Readout, Vec<usize>) {
    let mut readout = Readout::default();
    let mut next_marginal = queries.iter().filter(|query| matches!(query, Query::Product(_))).count();
    let add = |query: &Query| match query {
        Query::Product(factors) => {
            readout
                .terms
                .push(observable_term(factors.iter().map(|(qubit, factor)| (local[qubit], *factor))));
            readout.terms.len() - 1
        }
        Query::Marginal(qubits) => {
            readout.marginals.push(qubits.iter().map(|qubit| local[qubit]).collect());
            next_marginal += query.width();
            next_marginal - query.width()
        }
    };
    let offsets = queries.iter().map(add).collect();
    (readout, offsets)
}

/// The term of factors on qubits below 64.
pub(crate) fn observable_term(factors: impl Iterator<Item = (Qubit, Factor)>) -> ObservableTerm {
    let mut term = ObservableTerm::default();
    for (qubit, factor) in factors {
        let bit = |factors: &[Factor]| u64::from(factors.contains(&factor)) << qubit;
        term.x |= bit(&[Factor::X, Factor::Y]);
        term.z |= bit(&[Factor::Y, Factor::Z]);
        term.projector.mask |= bit(&[Factor::P0, Factor::P1]);
        term.projector.value |= bit(&[Factor::P1]);
    }
    term
}

fn fingerprint(job: &Job) -> u64 {
    let mut hasher = FxHasher::default();
    (job.qubits, job.initial, &job.columns, &job.readout.terms, &job.readout.marginals).hash(&mut hasher);
    hash_gates(&job.gates, hasher)
}

/// Equal gates give equal numbers.
pub(crate) fn hash_gates(gates: &[Gate], mut hasher: FxHasher) -> u64 {
    for gate in gates {
        gate.targets.hash(&mut hasher);
        gate.controls.iter().for_each(|control| control.qubit.hash(&mut hasher));
        if let crate::ir::circuit::gate::Operator::Standard(definition) = gate.operator {
            definition.name.hash(&mut hasher);
        }
        for angle in &gate.angles {
            match *angle {
                Angle::Constant(value) => value.to_bits().hash(&mut hasher),
                Angle::Symbol(column) => column.hash(&mut hasher),
            }
        }
    }
    hasher.finish()
}

fn same(a: &Job, b: &Job) -> bool {
    let Job { qubits, initial, gates, elements: _, columns, initial_gradient, readout, invariant } = a;
    (*qubits, *initial, *initial_gradient, *invariant)
        == (b.qubits, b.initial, b.initial_gradient, b.invariant)
        && (columns, readout, gates) == (&b.columns, &b.readout, &b.gates)
}
