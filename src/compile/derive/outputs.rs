//! Says what to measure for the derivative of a circuit's outputs, and how to put that together.
//!
//! A *reading* is an observable on one state. Its derivative by a subset of the directions is its expectation times X
//! on their tangent qubits, divided by their steps.

use super::jets::{Formula, Jets};
use super::parts::{PlainOutputs, with_snapshots};
use super::tangents::{TangentCircuit, TangentWriter};
use crate::compile::dynamic::postselects;
use crate::compile::reduce::Reduction;
use crate::ir::circuit::algebra::{ONE, ZERO};
use crate::ir::circuit::expr::{Angle, Binary, Node, Unary};
use crate::ir::circuit::output::{Factor, Output, Term};
use crate::ir::circuit::{Circuit, Instruction, Prepare, Qubit};
use crate::ir::job::ObservableTerm;
use crate::support::bits::bits;
use crate::support::error::Result;
use crate::support::memory;

/// What a reading's terms and nodes take for one subset.
const BYTES_FOR_A_READING: u128 = 1024;

pub(crate) struct OutputRecipe {
    pub tangents: TangentCircuit,
    /// For each element of the formula's extra value, its place among the outputs of `tangents`, and its subset.
    pub leaves: Vec<(usize, usize)>,
    pub formula: Formula,
}

struct PieceReading {
    terms: Vec<Term>,
    first_tangent: Qubit,
    /// The output whose snapshot it is taken at.
    snapshot: Option<u32>,
}

impl OutputRecipe {
    /// With no directions, the plain outputs are measured as they are.
    pub fn of_values(plain: &PlainOutputs, jets: &mut Jets) -> Result<Self> {
        let count = plain.circuit.outputs();
        let numbers: Vec<Angle> = (0..count as u32).map(|index| jets.extra(index)).collect();
        let results = results(plain, &numbers, jets);
        let (formula, circuit) = (jets.formula(results, count), &plain.circuit);
        let content = (circuit.qubits, circuit.body.clone(), circuit.outputs.clone());
        let tangents = TangentWriter::new(jets).finish(circuit, content)?;
        Ok(Self { tangents, leaves: (0..count).map(|place| (place, 0)).collect(), formula })
    }

    /// A static circuit comes with its reduction, and the circuit which that refers to. Each of its states then has
    /// tangent qubits of its own, because shared ones would join them.
    pub fn of_derivative(
        plain: &PlainOutputs,
        reduced: Option<(&Reduction, &Circuit)>,
        jets: &mut Jets,
    ) -> Result<Self> {
        let count = reduced.map_or(plain.circuit.outputs(), |(reduction, _)| reduction.combination.slots);
        memory::check(
            (count as u128 * BYTES_FOR_A_READING) << jets.directions(),
            "the derivatives of the outputs",
        )?;
        let mut pieces =
            Pieces { writer: TangentWriter::new(jets), readings: Vec::new(), body: Vec::new(), qubits: 0 };
        let numbers = match reduced {
            Some((reduction, circuit)) => pieces.add_reduced(reduction, circuit)?,
            None => pieces.add_whole(&plain.circuit)?,
        };
        let Pieces { writer, readings, body, qubits } = pieces;
        let results = results(plain, &numbers, writer.jets);
        let (formula, mut leaves) =
            (writer.jets.formula(results, writer.jets.leaves.len()), writer.jets.leaves.clone());
        // Most of the lower derivatives were only steps on the way to the highest.
        let mut needed: Vec<usize> = extra_elements(&formula).collect();
        let taken_at = |leaf: &usize| readings[writer.jets.leaves[*leaf].0].snapshot.unwrap_or(u32::MAX);
        needed.sort_by_key(taken_at);
        leaves.iter_mut().for_each(|leaf| leaf.0 = usize::MAX);
        needed.iter().enumerate().for_each(|(place, leaf)| leaves[*leaf].0 = place);
        let body = with_snapshots(&body, |output| {
            let [first, end] =
                [output, output + 1].map(|at| needed.partition_point(|leaf| taken_at(leaf) < at) as u32);
            first..end
        });
        let output = |leaf: &usize| {
            let (reading, subset) = writer.jets.leaves[*leaf];
            let PieceReading { terms, first_tangent, .. } = &readings[reading];
            let flips =
                bits(subset as u64).map(|direction| (first_tangent + Qubit::from(direction), Factor::X));
            let flipped = |term: &Term| Term {
                factors: term.factors.iter().copied().chain(flips.clone()).collect(),
                ..*term
            };
            Output::Expect(terms.iter().map(flipped).collect())
        };
        let outputs = needed.iter().map(output).collect();
        Ok(Self { tangents: writer.finish(&plain.circuit, (qubits, body, outputs))?, leaves, formula })
    }

    /// Whether the formula's gradients are the same for any measured numbers.
    pub fn is_linear(&self) -> bool {
        let extra = self.formula.circuit.values.len() as u32 - 1;
        self.formula.circuit.exprs.nodes().iter().all(|node| match *node {
            Node::Element { value, .. } => value == extra,
            Node::Unary(op, _) => op == Unary::Negate,
            Node::Binary(Binary::Multiply, ..) => node.operands().count() == 1,
            Node::Binary(op, ..) => matches!(op, Binary::Add | Binary::Subtract),
        })
    }
}

fn extra_elements(formula: &Formula) -> impl Iterator<Item = usize> {
    formula.circuit.exprs.nodes().iter().filter_map(|node| match *node {
        Node::Element { value, index } if value as usize + 1 == formula.circuit.values.len() => {
            Some(index as usize)
        }
        _ => None,
    })
}

/// The highest derivative of each of the original's outputs, given the plain ones.
fn results(plain: &PlainOutputs, numbers: &[Angle], jets: &mut Jets) -> Vec<Angle> {
    let result = |sum: &Vec<(Angle, usize)>| {
        let total = sum.iter().fold(ZERO, |total, &(weight, place)| {
            let product = jets.exprs.times(weight, numbers[place]);
            jets.exprs.plus(total, product)
        });
        jets.highest(total)
    };
    plain.sums.iter().map(result).collect()
}

/// States side by side, each followed by its tangent qubits.
struct Pieces<'a> {
    writer: TangentWriter<'a>,
    readings: Vec<PieceReading>,
    body: Vec<Instruction>,
    qubits: usize,
}

impl Pieces<'_> {
    /// Adds a state of this many qubits, and gives its first tangent qubit and the directions that move it.
    fn add(&mut self, body: &[Instruction], qubits: usize) -> Result<(Qubit, usize)> {
        let first = (self.qubits + qubits) as Qubit;
        let (written, moving) = self.writer.piece(body, first)?;
        self.body.extend(written);
        self.qubits += qubits + self.writer.jets.directions();
        Ok((first, moving))
    }

    fn read(
        &mut self,
        terms: Vec<Term>,
        (first_tangent, moving): (Qubit, usize),
        snapshot: Option<u32>,
    ) -> Angle {
        self.readings.push(PieceReading { terms, first_tangent, snapshot });
        self.writer.jets.moving.push(moving);
        self.writer.jets.leaf(self.readings.len() - 1, 0)
    }

    fn add_whole(&mut self, circuit: &Circuit) -> Result<Vec<Angle>> {
        let (piece, is_conditional) = (self.add(&circuit.body, circuit.qubits)?, postselects(&circuit.body));
        let mut numbers = Vec::new();
        for ((output, snapshot), at) in circuit.outputs.iter().zip(circuit.snapshot_numbers()).zip(0..) {
            let snapshot = snapshot.map(|_| at);
            // The probability of the postselections moves too.
            let identity = vec![Term { weight: 1.0, factors: Vec::new() }];
            let total = if is_conditional { self.read(identity, piece, snapshot) } else { ONE };
            let each = match output {
                Output::Expect(terms) => vec![terms.clone()],
                Output::Probs(qubits) => {
                    (0..output.width()).map(|outcome| vec![Term::projector(qubits, outcome)]).collect()
                }
            };
            for terms in each {
                let number = self.read(terms, piece, snapshot);
                numbers.push(self.writer.jets.exprs.over(number, total));
            }
        }
        Ok(numbers)
    }

    fn add_reduced(&mut self, reduction: &Reduction, circuit: &Circuit) -> Result<Vec<Angle>> {
        let mut slots = vec![ONE; reduction.combination.slots];
        for (job, copy) in
            reduction.parts.iter().flat_map(|part| part.copies.iter().map(|copy| (&part.job, copy)))
        {
            let (first, mut body) = (self.qubits as Qubit, Vec::new());
            let mut prepared = first..;
            for index in &copy.prepares {
                if let Instruction::Prepare(prepare) = &circuit.body[*index] {
                    let qubits = prepared.by_ref().take(prepare.qubits.len()).collect();
                    body.push(Instruction::Prepare(Box::new(Prepare { qubits, ..Prepare::clone(prepare) })));
                }
            }
            for gate in &job.gates {
                let mut gate = gate.moved(|qubit| first + qubit);
                for angle in &mut gate.angles {
                    *angle = angle.node().map_or(*angle, |column| Angle::Symbol(copy.nodes[column as usize]));
                }
                body.push(Instruction::Gate(gate));
            }
            let piece = self.add(&body, job.qubits)?;
            let outcomes = job.readout.marginals.iter().flat_map(|qubits| {
                let qubits: Vec<Qubit> = qubits.iter().map(|qubit| first + qubit).collect();
                (0..1 << qubits.len()).map(move |outcome| Term::projector(&qubits, outcome))
            });
            for (slot, term) in
                copy.slots.clone().zip(job.readout.terms.iter().map(|it| term(it, first)).chain(outcomes))
            {
                slots[slot] = self.read(vec![term], piece, None);
            }
        }
        Ok(reduction.combination.symbolic(&mut slots, &mut self.writer.jets.exprs))
    }
}

/// A job's term, where the job's qubits start at `first`.
fn term(&ObservableTerm { x, z, projector }: &ObservableTerm, first: Qubit) -> Term {
    let factor = |bit: u8| match [x, z, projector.value].map(|mask| mask >> bit & 1) {
        [1, 0, _] => Factor::X,
        [1, _, _] => Factor::Y,
        [_, 1, _] => Factor::Z,
        [_, _, 1] => Factor::P1,
        _ => Factor::P0,
    };
    Term {
        weight: 1.0,
        factors: bits(x | z | projector.mask).map(|bit| (first + Qubit::from(bit), factor(bit))).collect(),
    }
}
