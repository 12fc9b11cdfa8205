//! Cuts a job at its sum gates, into jobs that a back end can take.
//!
//! A back end applies a weighted sum of Pauli strings when it starts the adjoint method. So a job with no gates, whose
//! readout is those strings, has twice the sum times its state as the gradient by that state.

use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use super::reduce::{observable_term, renumber};
use crate::ir::circuit::expr::Angle;
use crate::ir::circuit::gate::{Control, Gate, Operator};
use crate::ir::circuit::output::Term;
use crate::ir::circuit::sum::SumOperator;
use crate::ir::job::{Condition, Invariant, Job, ObservableTerm, Readout};
use crate::support::bits::move_bits;
use crate::support::linalg::Eigen;

/// The jobs are named by their places in `jobs`.
#[derive(Debug, Default)]
pub(crate) struct CutJob {
    pub jobs: Vec<Arc<Job>>,
    /// The first and the last are runs of gates, which may be empty.
    pub legs: Vec<Leg>,
}

#[derive(Debug)]
pub(crate) struct Leg {
    pub kind: LegKind,
    /// Whether a gradient is wanted by its own columns.
    pub is_trained: bool,
    /// Whether one is wanted by anything before it.
    pub passes_back: bool,
}

#[derive(Debug)]
pub(crate) enum LegKind {
    Gates(GateRun),
    Sum(SumGate),
}

#[derive(Debug)]
pub(crate) struct GateRun {
    pub job: usize,
    /// What takes its final states back to its initial ones, if it is unitary and that is needed.
    pub inverse: Option<usize>,
    /// The whole job's column for each of its own.
    pub columns: Vec<u32>,
}

#[derive(Debug)]
pub(crate) struct SumGate {
    /// With the whole job's qubits and columns.
    pub gate: Gate,
    /// The job that applies the gate's strings under its controls, and after those the identity.
    pub product: usize,
    /// If the gate is trained, a job with one more qubit, whose halves are two states. It reads each string times Y
    /// on that qubit, and for a matrix then each string times X.
    pub crossing: Option<usize>,
    /// Whether a gradient is wanted by more than its first angle.
    pub trains_weights: bool,
    /// That of a constant sum, once a long evolution has asked for it.
    pub eigen: OnceLock<Option<Eigen>>,
}

impl CutJob {
    pub fn new(whole: &Job) -> Self {
        let mut cutter = LegCutter { whole, cut: Self::default(), gateless: FxHashMap::default() };
        let mut rest = &whole.gates[..];
        loop {
            let end = rest.iter().position(|gate| matches!(gate.operator, Operator::Sum(_)));
            let (gates, later) = rest.split_at(end.unwrap_or(rest.len()));
            if !gates.is_empty() || cutter.cut.legs.is_empty() || end.is_none() {
                cutter.add_run(gates, end.is_none());
            }
            let [sum, later @ ..] = later else { return cutter.cut };
            cutter.add_sum(sum);
            rest = later;
        }
    }
}

struct LegCutter<'a> {
    whole: &'a Job,
    cut: CutJob,
    /// By their qubits and their terms.
    gateless: FxHashMap<(usize, Vec<ObservableTerm>), usize>,
}

impl LegCutter<'_> {
    fn passes_back(&self) -> bool {
        self.cut.legs.last().map_or(self.whole.initial_gradient, |leg| leg.is_trained || leg.passes_back)
    }

    fn add(&mut self, job: Job) -> usize {
        self.cut.jobs.push(Arc::new(job));
        self.cut.jobs.len() - 1
    }

    fn add_run(&mut self, gates: &[Gate], is_last: bool) {
        let (whole, is_first, passes_back) = (self.whole, self.cut.legs.is_empty(), self.passes_back());
        let (gates, columns) = renumber(gates.iter(), |qubit| qubit);
        let is_matrix = |gate: &Gate| matches!(gate.operator, Operator::Sum(SumOperator::Matrix { .. }));
        // A trained matrix has a gradient in the directions that change the norm too.
        let has_norm = whole.invariant != Invariant::Norm || !whole.gates.iter().any(is_matrix);
        let job = Job {
            elements: None,
            qubits: whole.qubits,
            initial: if is_first { whole.initial } else { whole.qubits },
            gates,
            columns: columns.iter().map(|column| whole.columns[*column as usize]).collect(),
            initial_gradient: passes_back,
            readout: if is_last { whole.readout.clone() } else { Readout::default() },
            invariant: if is_last && has_norm { whole.invariant } else { Invariant::None },
        };
        let inverse = (!is_first && !is_last && job.wants_gradients() && job.is_unitary()).then(|| {
            let gates = job.gates.iter().rev().map(|gate| Gate { inverse: !gate.inverse, ..gate.clone() });
            let columns = vec![false; columns.len()];
            self.add(Job {
                gates: gates.collect(),
                columns,
                initial_gradient: false,
                readout: Readout::default(),
                elements: None,
                ..job
            })
        });
        let is_trained = job.columns.contains(&true);
        let kind = LegKind::Gates(GateRun { job: self.add(job), inverse, columns });
        self.cut.legs.push(Leg { kind, is_trained, passes_back });
    }

    fn add_sum(&mut self, gate: &Gate) {
        let (qubits, strings) = (self.whole.qubits, strings(gate));
        let is_wanted =
            |angle: &Angle| angle.node().is_some_and(|column| self.whole.columns[column as usize]);
        let (is_trained, trains_weights) =
            (gate.angles.iter().any(is_wanted), gate.angles[1..].iter().any(is_wanted));
        let crossing = is_trained.then(|| {
            let halves = 1 << qubits;
            let with = |z: u64| {
                strings.iter().map(move |it| ObservableTerm { x: it.x | halves, z: it.z | z, ..*it })
            };
            let is_matrix = matches!(gate.operator, Operator::Sum(SumOperator::Matrix { .. }));
            self.add_gateless(qubits + 1, with(halves).chain(with(0).filter(|_| is_matrix)).collect())
        });
        let product = self.add_gateless(qubits, [&strings[..], &[ObservableTerm::default()]].concat());
        let (kind, passes_back) = (
            LegKind::Sum(SumGate {
                gate: gate.clone(),
                product,
                crossing,
                trains_weights,
                eigen: OnceLock::new(),
            }),
            self.passes_back(),
        );
        self.cut.legs.push(Leg { kind, is_trained, passes_back });
    }

    fn add_gateless(&mut self, qubits: usize, terms: Vec<ObservableTerm>) -> usize {
        let key = (qubits, terms);
        self.gateless.get(&key).copied().unwrap_or_else(|| {
            let job = self.add(Job {
                initial_gradient: qubits == self.whole.qubits,
                readout: Readout { terms: key.1.clone(), ..Readout::default() },
                ..Job::holding(qubits)
            });
            *self.gateless.entry(key).or_insert(job)
        })
    }
}

/// Those of an evolution, or all on a matrix's targets, by their X masks and then by their Z masks.
fn strings(gate: &Gate) -> Vec<ObservableTerm> {
    let bit = |control: &Control| 1 << control.qubit;
    let projector = Condition {
        mask: gate.controls.iter().map(bit).sum(),
        value: gate.controls.iter().filter(|control| control.value).map(bit).sum(),
    };
    if let Operator::Sum(SumOperator::Evolution(strings)) = &gate.operator {
        let placed = |term: &Term| {
            let factors = term.factors.iter().map(|&(place, factor)| (gate.targets[place as usize], factor));
            ObservableTerm { projector, ..observable_term(factors) }
        };
        return strings.iter().map(placed).collect();
    }
    let places: Vec<u8> = gate.targets.iter().map(|qubit| *qubit as u8).collect();
    let masks: Vec<u64> = (0..1 << places.len()).map(|mask| move_bits(mask, &places)).collect();
    masks.iter().flat_map(|&x| masks.iter().map(move |&z| ObservableTerm { x, z, projector })).collect()
}
