//! Reorders a circuit so that each qubit is finished as early as it can be. A finished qubit leaves the state, and the
//! next to start takes its place. So a circuit of hundreds of qubits may need only a few *live* ones.

mod graph;
mod known;
mod order;
mod simplify;
mod tail;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use self::graph::Dependencies;
use super::Demand;
use super::access::{Wire, for_each_access, has_noise};
use super::code::prepares_of;
use super::cone::LightCone;
use crate::ir::circuit::output::Output;
use crate::ir::circuit::{Bit, Circuit, Instruction, Qubit};

/// Small states are bound by their calls. So finished qubits wait, and leave together, until so many would be live.
/// Which number is best depends on the circuit and the shots.
const WAITING_FOR_SHOTS: [usize; 3] = [0, 6, 9];
const WAITING_IN_A_MATRIX: usize = 3;
/// No order gains anything on fewer live qubits.
const FEWEST_QUBITS: usize = 5;
/// Postselections cost no shots while nothing was measured before them. So those keep their order, up to this size.
const POSTSELECTED_QUBITS: usize = 26;

/// Whether gates may be reordered.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reuse {
    Never,
    WhereCheaper,
    /// For tests.
    Always,
}

impl Reuse {
    /// Given what the circuit takes in its own order.
    pub(super) fn is_worth_trying(self, plain: &Demand, rejects_shots: bool) -> bool {
        let least = if rejects_shots { POSTSELECTED_QUBITS + 1 } else { FEWEST_QUBITS };
        self == Self::Always || self == Self::WhereCheaper && plain.live_qubits >= least
    }

    /// Whether a reordered circuit is taken, at these costs. Estimates are rough, so a clear gain is needed.
    pub fn prefers(self, reordered: f64, plain: f64) -> bool {
        self == Self::Always || self == Self::WhereCheaper && 2.0 * reordered < plain
    }
}

/// A step of a circuit's top level.
#[derive(Clone)]
pub(super) enum Operation {
    /// Neither a `prepare` nor a snapshot.
    Instruction(Instruction),
    Read(OutputPart),
    /// Nothing later needs the qubit in the state.
    Finish(Qubit),
}

impl Operation {
    /// Those that it uses, some perhaps twice.
    fn qubits(&self) -> SmallVec<[Qubit; 4]> {
        let mut qubits = SmallVec::new();
        match self {
            Self::Instruction(instruction) => for_each_access(instruction, |wire, _| {
                if let Wire::Qubit(qubit) = wire {
                    qubits.push(qubit);
                }
            }),
            Self::Read(part) => qubits.extend(part.output.qubits()),
            Self::Finish(qubit) => qubits.push(*qubit),
        }
        qubits
    }
}

/// One term of an expectation, or a distribution.
#[derive(Clone)]
pub(super) struct OutputPart {
    /// The place among the outputs' numbers that it adds to, or the first.
    pub slot: usize,
    pub output: Output,
    /// Whether it can be read a qubit at a time, as each is finished. It then waits for no qubit.
    pub is_gradual: bool,
}

/// The orders in which a circuit's shots can be drawn. Its finished qubits are measured.
pub(super) struct ShotOrders {
    operations: Vec<Operation>,
    dependencies: Dependencies,
    /// The end of the circuit, which acts on known qubits.
    tail: Vec<Instruction>,
    unread_bit: Bit,
}

impl ShotOrders {
    /// Only the `shown` bits matter at the end of `body`, and nothing uses `unread_bit`.
    pub fn new(circuit: &Circuit, body: &[Instruction], shown: &[Bit], unread_bit: Bit) -> Self {
        let instructions = body.iter().filter(|it| !matches!(it, Instruction::Prepare(_)));
        let (prepared, operations) =
            (prepares_of(circuit).1, instructions.cloned().map(Operation::Instruction));
        let simple = simplify::simplified(operations.collect(), circuit.qubits, &prepared);
        let (mut operations, tail) = tail::peel(within_cone(simple, LightCone::of_bits(shown)));
        add_finishes(&mut operations, &prepared);
        let dependencies = Dependencies::new(&operations, &prepared, !has_noise(body));
        Self { dependencies, operations, tail, unread_bit }
    }

    pub fn bodies(&self) -> impl Iterator<Item = Vec<Instruction>> {
        let mut widest = 0;
        WAITING_FOR_SHOTS.into_iter().filter_map(move |waiting| {
            // Waiting changes little while it allows much less than the circuit needs.
            if waiting > 0 && waiting <= widest {
                return None;
            }
            let order = order::fewest_live(&self.dependencies, waiting);
            widest = order.widest;
            let instruction = |at: &u32| match &self.operations[*at as usize] {
                Operation::Instruction(instruction) => Some(instruction.clone()),
                Operation::Finish(qubit) => {
                    Some(Instruction::Measure { qubit: *qubit, bit: self.unread_bit })
                }
                Operation::Read(_) => None,
            };
            Some(order.operations.iter().filter_map(instruction).chain(self.tail.iter().cloned()).collect())
        })
    }
}

/// The operations in an order for density matrices, which trace finished qubits out. The gradual reads come last.
pub(super) fn for_matrices(operations: Vec<Operation>, qubits: usize, prepared: &[Qubit]) -> Vec<Operation> {
    let mut operations =
        within_cone(simplify::simplified(operations, qubits, prepared), LightCone::for_matrices());
    add_finishes(&mut operations, prepared);
    let is_gradual = |it: &mut Operation| matches!(it, Operation::Read(part) if part.is_gradual);
    let gradual: Vec<Operation> = operations.extract_if(.., is_gradual).collect();
    let order = order::fewest_live(&Dependencies::new(&operations, prepared, false), WAITING_IN_A_MATRIX);
    order.operations.iter().map(|at| operations[*at as usize].clone()).chain(gradual).collect()
}

/// Drops what no read can feel, nor what the cone holds at the end.
pub(super) fn within_cone(operations: Vec<Operation>, mut cone: LightCone) -> Vec<Operation> {
    let keep = |operation| match &operation {
        Operation::Instruction(instruction) => cone.pass(instruction).map(Operation::Instruction),
        Operation::Read(part) => {
            cone.read(&part.output);
            Some(operation)
        }
        Operation::Finish(_) => Some(operation),
    };
    let mut kept: Vec<_> = operations.into_iter().rev().filter_map(keep).collect();
    kept.reverse();
    kept
}

/// Finishes each qubit that is used, in the order of their last uses.
fn add_finishes(operations: &mut Vec<Operation>, prepared: &[Qubit]) {
    let (mut seen, used) = (FxHashSet::default(), operations.iter().rev().flat_map(Operation::qubits));
    let qubits: Vec<Qubit> =
        used.chain(prepared.iter().copied()).filter(|qubit| seen.insert(*qubit)).collect();
    operations.extend(qubits.into_iter().rev().map(Operation::Finish));
}
