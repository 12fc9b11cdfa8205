//! What the Python adapters need to translate the templates and the noise of other frameworks. It may change in any release.

use super::builder::{Block, Builder};
use super::draft::weight;
use super::expr::Expr;
use crate::ir::channels::Channel;
use crate::ir::circuit::expr::{Angle, Node};
use crate::ir::circuit::named::SWITCHED;
use crate::ir::circuit::{Circuit, Instruction};
use crate::ir::noise_model::NoiseModel;
use crate::support::diagnostic::Fault;
use crate::support::error::{Error, Result};

impl Builder {
    /// Applies a circuit of plain gates to these qubits, with `elements` in place of those of its one value.
    #[doc(hidden)]
    pub fn append(&mut self, circuit: &Circuit, elements: &[Expr], qubits: &[usize]) -> Result<()> {
        let (elements, qubits) = (self.angles(elements)?, self.qubits(qubits)?);
        let misfit = || Fault::new("the circuit does not fit where it is appended");
        self.write(2 * circuit.exprs.nodes().len(), |draft| {
            let mut nodes = Vec::with_capacity(circuit.exprs.nodes().len());
            let own = |nodes: &[Angle], angle: Angle| angle.node().map_or(angle, |node| nodes[node as usize]);
            for node in circuit.exprs.nodes() {
                nodes.push(match *node {
                    Node::Element { index, .. } => *elements.get(index as usize).ok_or_else(misfit)?,
                    Node::Unary(op, a) => draft.unary(op, own(&nodes, a))?,
                    Node::Binary(op, a, b) => draft.binary(op, own(&nodes, a), own(&nodes, b))?,
                });
            }
            circuit.body.iter().try_for_each(|instruction| match instruction {
                Instruction::Gate(gate) if qubits.len() == circuit.qubits => {
                    let mut gate = gate.moved(|qubit| qubits[qubit as usize]);
                    gate.angles.iter_mut().for_each(|angle| *angle = own(&nodes, *angle));
                    draft.budget.grant(weight(&gate), 0);
                    draft.gate(gate)
                }
                _ => Err(misfit()),
            })
        })
    }

    /// Applies the errors that the model has for an operation of this name on any qubits, without the operation.
    #[doc(hidden)]
    pub fn errors_of(&mut self, model: &NoiseModel, name: &str, qubits: &[usize]) -> Result<()> {
        let mut alone = Self::new(qubits.len())?;
        alone.begin(Block::Named {
            name: name.to_owned(),
            qubits: (0..qubits.len()).collect(),
            whole: true,
        })?;
        alone.end()?;
        let unexpected = || Error::Internal("a noise model added something besides constant channels".into());
        for instruction in &model.applied_to(&alone.finish()?, false)?.body {
            let Instruction::Gate(gate) = instruction else { return Err(unexpected()) };
            let targets: Vec<usize> = gate.targets.iter().map(|target| qubits[*target as usize]).collect();
            match gate.channel().ok_or_else(unexpected)? {
                Channel::Standard(definition) => {
                    let strengths = gate.angles.iter().map(|strength| match strength {
                        Angle::Constant(value) => Ok(Expr::from(*value)),
                        Angle::Symbol(_) => Err(unexpected()),
                    });
                    self.channel(definition.name, &strengths.collect::<Result<Vec<_>>>()?, &targets)?;
                }
                Channel::Kraus(operators) => {
                    self.kraus(&operators.iter().map(|it| &it.entries).collect::<Vec<_>>(), &targets)?;
                }
            }
        }
        Ok(())
    }
}

impl Circuit {
    /// Whether it was written with a `delay`, whose duration it does not keep.
    #[doc(hidden)]
    pub fn has_delays(&self) -> bool {
        let mut runs = self.named.iter().filter_map(|edge| edge.starts.as_ref());
        runs.any(|run| run.name.trim_start_matches(SWITCHED) == "delay")
    }
}
