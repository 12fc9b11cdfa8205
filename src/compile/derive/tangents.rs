//! Writes the gates that carry a state's derivatives on its tangent qubits.

use super::jets::{Formula, Jets};
use super::parts::normalised;
use crate::ir::circuit::algebra::{ONE, ZERO};
use crate::ir::circuit::expr::{Angle, Binary, Exprs, Node, Unary};
use crate::ir::circuit::gate::{Gate, Operator, Pauli};
use crate::ir::circuit::output::{Factor, Output, Term};
use crate::ir::circuit::sum::SumOperator;
use crate::ir::circuit::{Circuit, Instruction, Prepare, Qubit};
use crate::support::bits::{bits, move_bits};
use crate::support::error::{Error, Result};
use crate::support::{interrupt, limits, memory};

/// Its extra value has the step of each direction.
pub(crate) struct TangentCircuit {
    pub circuit: Circuit,
    /// For each subset of the directions, a bound on how fast it turns a state.
    pub speeds: Formula,
}

impl TangentCircuit {
    /// The tangent qubits follow the circuit's own. It has no outputs.
    pub fn of_state(circuit: &Circuit, jets: &mut Jets) -> Result<Self> {
        let mut writer = TangentWriter::new(jets);
        let mut body = writer.piece(&circuit.body, circuit.qubits as Qubit)?.0;
        body.retain(|instruction| !matches!(instruction, Instruction::Snapshot { .. }));
        let qubits = circuit.qubits + writer.jets.directions();
        writer.finish(circuit, (qubits, body, Vec::new()))
    }
}

pub(super) struct TangentWriter<'a> {
    pub jets: &'a mut Jets,
    /// The product of each subset's steps.
    steps: Vec<Angle>,
    /// The largest speeds of the pieces so far, and those of the current one.
    speeds: [Vec<Angle>; 2],
    /// The current piece's first tangent qubit.
    first: Qubit,
}

impl<'a> TangentWriter<'a> {
    pub fn new(jets: &'a mut Jets) -> Self {
        let mut steps = vec![ONE];
        for direction in 0..jets.directions() {
            let own = jets.extra(direction as u32);
            steps.extend(Vec::from_iter(steps.iter().map(|step| jets.exprs.times(*step, own))));
        }
        let none = vec![ZERO; steps.len()];
        Self { jets, steps, speeds: [none.clone(), none], first: 0 }
    }

    /// The instructions of one state with its tangent qubits from `first` on, and the directions that move it.
    pub fn piece(&mut self, body: &[Instruction], first: Qubit) -> Result<(Vec<Instruction>, usize)> {
        self.first = first;
        let (mut moved, mut rest) = (Vec::new(), Vec::new());
        for instruction in body {
            match instruction {
                Instruction::Prepare(it) if self.moves(it.real.iter().chain(&it.imaginary)) => {
                    moved.push(&**it)
                }
                _ => rest.push(instruction.clone()),
            }
        }
        let mut written = Vec::from_iter((!moved.is_empty()).then(|| self.prepare(&moved)).transpose()?);
        written.extend(self.block(&rest)?);
        let ([most, own], mut moving) = (&mut self.speeds, 0);
        for (subset, (most, own)) in
            most.iter_mut().zip(own).enumerate().filter(|(_, (_, own))| **own != ZERO)
        {
            *most = self.jets.exprs.add(Node::Binary(Binary::Greatest, *most, std::mem::replace(own, ZERO)));
            moving |= subset;
        }
        Ok((written, moving))
    }

    /// The new circuit has the bits of `original`, and these qubits, instructions and outputs.
    pub fn finish(
        self,
        original: &Circuit,
        (qubits, body, outputs): (usize, Vec<Instruction>, Vec<Output>),
    ) -> Result<TangentCircuit> {
        let (Self { jets, speeds: [speeds, _], .. }, bits) = (self, original.bits);
        let (values, exprs) = (jets.declared(jets.directions()), jets.exprs.clone());
        let circuit = Circuit { qubits, bits, values, exprs, body, outputs, ..Circuit::default() };
        Ok(TangentCircuit { circuit: circuit.pruned()?, speeds: jets.formula(speeds, 0) })
    }

    fn moves<'x>(&mut self, mut angles: impl Iterator<Item = &'x Angle>) -> bool {
        angles.any(|angle| angle.node().is_some() && self.jets.jet(*angle)[1..].iter().any(|it| *it != ZERO))
    }

    fn qubits(&self, subset: usize) -> impl Iterator<Item = Qubit> + use<> {
        let first = self.first;
        bits(subset as u64).map(move |direction| first + Qubit::from(direction))
    }

    /// An entry of a jet times its steps. It counts towards the speed with this weight.
    fn stepped(&mut self, jet: &[Angle], subset: usize, weight: f64) -> Angle {
        let exprs = &mut self.jets.exprs;
        let size = exprs.call(Unary::Abs, jet[subset]);
        let size = exprs.times(Angle::Constant(weight.abs()), size);
        self.speeds[1][subset] = exprs.plus(self.speeds[1][subset], size);
        exprs.times(jet[subset], self.steps[subset])
    }

    /// The jets of the numbers of a vector or a matrix, times their steps. Their length counts towards the speed.
    fn stepped_together(&mut self, numbers: &[Angle]) -> Vec<Vec<Angle>> {
        let mut jets: Vec<Vec<Angle>> = numbers.iter().map(|number| self.jets.jet(*number)).collect();
        let exprs = &mut self.jets.exprs;
        for subset in 1..self.steps.len() {
            let square = exprs.sum_of_squares(jets.iter().map(|jet| jet[subset]));
            let length = exprs.call(Unary::Sqrt, square);
            self.speeds[1][subset] = exprs.plus(self.speeds[1][subset], length);
            jets.iter_mut().for_each(|jet| jet[subset] = exprs.times(jet[subset], self.steps[subset]));
        }
        jets
    }

    fn block(&mut self, body: &[Instruction]) -> Result<Vec<Instruction>> {
        let mut written = Vec::new();
        let alike = |a: &Instruction, b: &Instruction| matches!((a, b), (Instruction::Gate(a), Instruction::Gate(b)) if a.mixes_like(b));
        for run in body.chunk_by(alike) {
            interrupt::poll();
            memory::reserve(&mut written, 8 * run.len() * self.steps.len(), "the gates of a derivative")?;
            match run {
                [Instruction::If { condition, then, otherwise }] => {
                    let (then, otherwise) = (self.block(then)?, self.block(otherwise)?);
                    written.push(Instruction::If { condition: condition.clone(), then, otherwise });
                }
                [Instruction::While { condition, body }] => {
                    written
                        .push(Instruction::While { condition: condition.clone(), body: self.block(body)? });
                }
                [Instruction::Gate(gate)] if self.moves(gate.angles.iter()) => {
                    written.extend(self.gate(gate)?.into_iter().map(Instruction::Gate));
                }
                [single] => written.push(single.clone()),
                // These commute, and stay together so that they still share a sweep.
                _ => {
                    written.extend_from_slice(run);
                    let gates = run
                        .iter()
                        .filter_map(|it| if let Instruction::Gate(gate) = it { Some(gate) } else { None });
                    written.extend(self.tangents(&Vec::from_iter(gates)).into_iter().map(Instruction::Gate));
                }
            }
        }
        Ok(written)
    }

    fn gate(&mut self, gate: &Gate) -> Result<Vec<Gate>> {
        match &gate.operator {
            Operator::Channel(channel) => Err(Error::Circuit(format!(
                "qcc gives only the gradient by a strength of `{}`: a tangent, or a derivative of a higher order, must \
                 not move it",
                channel.name()
            ))),
            Operator::Sum(SumOperator::Evolution(strings)) => Ok(vec![self.evolution(gate, strings)]),
            Operator::Sum(SumOperator::Matrix { .. }) => Ok(vec![self.matrix(gate)?]),
            _ => {
                let with_tangents = |step: Gate| [vec![step.clone()], self.tangents(&[&step])].concat();
                Ok(gate.steps().into_iter().flat_map(with_tangents).collect())
            }
        }
    }

    /// What follows some steps that commute.
    fn tangents(&mut self, steps: &[&Gate]) -> Vec<Gate> {
        let jets: Vec<_> =
            steps.iter().filter_map(|step| Some((*step, self.jets.jet(*step.angles.first()?)))).collect();
        let mut gates = Vec::new();
        for subset in 1..self.steps.len() {
            for (step, jet) in jets.iter().filter(|(_, jet)| jet[subset] != ZERO) {
                // A phase is a rotation about the identity, by minus twice its angle.
                let (paulis, factor) = if let Operator::Evolve(own) = &step.operator {
                    (&own[..], 1.0)
                } else {
                    (&[][..], -2.0)
                };
                let angle = self.stepped(jet, subset, factor);
                let angle = self.jets.exprs.times(Angle::Constant(factor), angle);
                let paulis = paulis.iter().copied().chain(self.qubits(subset).map(|_| Pauli::X)).collect();
                let targets = step.targets.iter().copied().chain(self.qubits(subset)).collect();
                gates.push(Gate {
                    operator: Operator::Evolve(paulis),
                    angles: [angle].into(),
                    targets,
                    ..Gate::clone(step)
                });
            }
        }
        gates
    }

    /// The Hamiltonian gains the derivative of each term, times X on the tangent qubits.
    fn evolution(&mut self, gate: &Gate, own: &[Term]) -> Gate {
        let (mut strings, mut angles, count) = (Vec::new(), vec![ONE], gate.targets.len() as Qubit);
        for (term, weight) in own.iter().zip(&gate.angles[1..]) {
            let product = self.jets.exprs.times(gate.angles[0], *weight);
            let jet = self.jets.jet(product);
            for subset in (0..jet.len()).filter(|subset| jet[*subset] != ZERO) {
                angles.push(if subset == 0 { product } else { self.stepped(&jet, subset, term.weight) });
                let flips = bits(subset as u64).map(|direction| (count + Qubit::from(direction), Factor::X));
                strings.push(Term { factors: term.factors.iter().copied().chain(flips).collect(), ..*term });
            }
        }
        let targets = gate.targets.iter().copied().chain(self.qubits(self.steps.len() - 1)).collect();
        let operator = Operator::Sum(SumOperator::Evolution(strings.into()));
        Gate { operator, angles: angles.into(), targets, ..gate.clone() }
    }

    /// The block that takes the tangent qubits from one value to another is the derivative by those that differ.
    fn matrix(&mut self, gate: &Gate) -> Result<Gate> {
        let (jets, size) = (self.stepped_together(&gate.angles), 1usize << gate.targets.len());
        let moving = (1..self.steps.len())
            .filter(|at| jets.iter().any(|jet| jet[*at] != ZERO))
            .fold(0, |all, at| all | at);
        let directions: Vec<u8> = bits(moving as u64).collect();
        if gate.targets.len() + directions.len() > limits::UNITARY_QUBITS {
            return Err(Error::Circuit(format!(
                "the qubits of a trained unitary and the directions of its derivative are more than the limit of {} \
                 together",
                limits::UNITARY_QUBITS
            )));
        }
        let whole = size << directions.len();
        let entry = |at: usize| {
            let (part, row, column) = (at / (whole * whole), at / whole % whole, at % whole);
            let subset = move_bits(((row ^ column) / size) as u64, &directions) as usize;
            jets[(part * size + row % size) * size + column % size][subset]
        };
        let targets = gate.targets.iter().copied().chain(self.qubits(moving)).collect();
        Ok(Gate { angles: (0..2 * whole * whole).map(entry).collect(), targets, ..gate.clone() })
    }

    /// One `prepare` for all that move, since the tangent qubits start entangled with each of them.
    fn prepare(&mut self, moved: &[&Prepare]) -> Result<Instruction> {
        let mut qubits: Vec<Qubit> = moved.iter().flat_map(|it| &it.qubits).copied().collect();
        let numbers = memory::state_bytes(3usize.pow(self.jets.directions() as u32), qubits.len(), 16);
        memory::check(
            numbers.saturating_mul(Exprs::BYTES_FOR_A_NODE as u128),
            "the derivative of a prepared state",
        )?;
        let (exprs, mut product) = (&mut self.jets.exprs, vec![[ONE, ZERO]]);
        for prepare in moved {
            let own = normalised(exprs, prepare);
            let pairs = own.iter().flat_map(|high| product.iter().map(move |low| (*low, *high)));
            product = pairs.map(|(low, high)| exprs.complex_product(low, high)).collect();
        }
        let (jets, subsets) = (self.stepped_together(product.as_flattened()), self.steps.len());
        let part = |first: usize| {
            let jets = &jets[first..];
            (0..subsets).flat_map(|subset| jets.iter().step_by(2).map(move |jet| jet[subset])).collect()
        };
        qubits.extend(self.qubits(subsets - 1));
        Ok(Instruction::Prepare(Box::new(Prepare { qubits, real: part(0), imaginary: part(1) })))
    }
}
