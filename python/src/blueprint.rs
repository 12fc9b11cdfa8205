//! Builds the circuit that a blueprint describes. qcc/_blueprint.py gives the vocabulary.

use numpy::Complex64;
use qcc::{Block, Builder, Circuit, Error, Expr, Integer, Observable, Result};
use serde::Deserialize;

#[derive(Deserialize)]
pub struct Blueprint {
    qubits: usize,
    values: Vec<(String, Vec<usize>)>,
    nodes: Vec<Node>,
    steps: Vec<Step>,
    outputs: Vec<Output>,
    registers: Vec<(String, usize)>,
    hidden_bits: usize,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Angle {
    Element(usize, usize),
    Node([usize; 1]),
    Constant(f64),
}

// Serde reads each of these tagged variants from an array: the tag, then the fields in order.
#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Node {
    Unary { function: String, operand: Angle },
    Binary { operator: String, left: Angle, right: Angle },
}

type Controls = Vec<(usize, bool)>;

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Step {
    Gate { name: String, angles: Vec<Angle>, targets: Vec<usize>, controls: Controls, inverse: bool },
    Evolve { paulis: String, angle: Angle, targets: Vec<usize>, controls: Controls, inverse: bool },
    Unitary { real: Vec<f64>, imaginary: Vec<f64>, targets: Vec<usize>, controls: Controls, inverse: bool },
    Prepare { real: Amplitudes, imaginary: Amplitudes, qubits: Vec<usize> },
    Measure { qubit: usize, bit: usize },
    Reset { qubit: usize },
    Assign { bits: Vec<usize>, value: Classical },
    If { condition: Classical, then: Vec<Step>, otherwise: Vec<Step> },
    While { condition: Classical, body: Vec<Step> },
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Amplitudes {
    WholeValue(usize),
    Listed(Vec<Angle>),
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Classical {
    Constant { digits: String },
    Bits { bits: Vec<usize> },
    Binary { operator: String, left: Box<Classical>, right: Box<Classical> },
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Output {
    Expect { terms: Terms },
    Probs { qubits: Vec<usize> },
}

#[derive(Deserialize)]
pub struct Terms(Vec<(f64, Vec<(usize, char)>)>);

impl Terms {
    pub fn observable(&self) -> Result<Observable> {
        let mut observable = Observable::new();
        for (weight, word) in &self.0 {
            let (qubits, letters): (Vec<usize>, String) = word.iter().copied().unzip();
            observable.add_term(*weight, &letters, &qubits)?;
        }
        Ok(observable)
    }
}

impl Classical {
    fn integer(&self) -> Result<Integer> {
        match self {
            Self::Constant { digits } => digits.parse(),
            Self::Bits { bits } => Ok(Integer::bits(bits)),
            Self::Binary { operator, left, right } => left.integer()?.apply(operator, right.integer()?),
        }
    }
}

impl Blueprint {
    pub fn build(&self) -> Result<Circuit> {
        let mut builder = Builder::new(self.qubits)?;
        for (name, width) in &self.registers {
            builder.register(name, *width)?;
        }
        if self.hidden_bits > 0 {
            builder.variable(self.hidden_bits)?;
        }
        let values =
            self.values.iter().map(|(name, shape)| builder.input(name, shape)).collect::<Result<_>>()?;
        let mut site = Site { builder, values, nodes: Vec::new() };
        for node in &self.nodes {
            site.nodes.push(site.node(node)?);
        }
        site.steps(&self.steps)?;
        for output in &self.outputs {
            match output {
                Output::Expect { terms } => site.builder.expect(&terms.observable()?)?,
                Output::Probs { qubits } => site.builder.probs(qubits)?,
            }
        }
        site.builder.finish()
    }
}

/// A builder, with the expressions that a blueprint refers to by number.
struct Site {
    builder: Builder,
    values: Vec<Vec<Expr>>,
    nodes: Vec<Expr>,
}

impl Site {
    fn angle(&self, angle: &Angle) -> Result<Expr> {
        match angle {
            Angle::Constant(value) => Ok(Expr::from(*value)),
            Angle::Node([node]) => at(&self.nodes, *node).cloned(),
            Angle::Element(value, index) => at(at(&self.values, *value)?, *index).cloned(),
        }
    }

    fn angles(&self, angles: &[Angle]) -> Result<Vec<Expr>> {
        angles.iter().map(|angle| self.angle(angle)).collect()
    }

    fn amplitudes(&self, amplitudes: &Amplitudes) -> Result<Vec<Expr>> {
        match amplitudes {
            Amplitudes::WholeValue(value) => at(&self.values, *value).cloned(),
            Amplitudes::Listed(angles) => self.angles(angles),
        }
    }

    fn node(&self, node: &Node) -> Result<Expr> {
        match node {
            Node::Unary { function, operand } => Expr::call(function, &[self.angle(operand)?]),
            Node::Binary { operator, left, right } => {
                let (left, right) = (self.angle(left)?, self.angle(right)?);
                match operator.as_str() {
                    "+" => Ok(left + right),
                    "-" => Ok(left - right),
                    "*" => Ok(left * right),
                    "/" => Ok(left / right),
                    function => Expr::call(function, &[left, right]),
                }
            }
        }
    }

    fn steps(&mut self, steps: &[Step]) -> Result<()> {
        steps.iter().try_for_each(|step| self.step(step))
    }

    fn step(&mut self, step: &Step) -> Result<()> {
        match step {
            Step::Gate { name, angles, targets, controls, inverse } => {
                let angles = self.angles(angles)?;
                self.modified(controls, *inverse, |builder| builder.gate(name, &angles, targets))
            }
            Step::Evolve { paulis, angle, targets, controls, inverse } => {
                let angle = self.angle(angle)?;
                self.modified(controls, *inverse, |builder| builder.evolve(&angle, paulis, targets))
            }
            Step::Unitary { real, imaginary, targets, controls, inverse } => {
                let matrix: Vec<_> =
                    real.iter().zip(imaginary).map(|(re, im)| Complex64::new(*re, *im)).collect();
                self.modified(controls, *inverse, |builder| builder.unitary(&matrix, targets))
            }
            Step::Prepare { real, imaginary, qubits } => {
                self.builder.prepare(&self.amplitudes(real)?, &self.amplitudes(imaginary)?, qubits)
            }
            Step::Measure { qubit, bit } => self.builder.measure(*qubit, *bit),
            Step::Reset { qubit } => self.builder.reset(*qubit),
            Step::Assign { bits, value } => self.builder.assign(bits, &value.integer()?),
            Step::If { condition, then, otherwise } => {
                self.builder.begin(Block::If(condition.integer()?))?;
                self.steps(then)?;
                self.builder.otherwise()?;
                self.steps(otherwise)?;
                self.builder.end()
            }
            Step::While { condition, body } => {
                self.builder.begin(Block::While(condition.integer()?))?;
                self.steps(body)?;
                self.builder.end()
            }
        }
    }

    fn modified(
        &mut self,
        controls: &Controls,
        inverse: bool,
        add: impl FnOnce(&mut Builder) -> Result<()>,
    ) -> Result<()> {
        let control = |&(qubit, value)| if value { Block::Control(qubit) } else { Block::NegControl(qubit) };
        let mut blocks = controls.iter().map(control).chain(inverse.then_some(Block::Inverse));
        blocks.clone().try_for_each(|block| self.builder.begin(block))?;
        add(&mut self.builder)?;
        blocks.try_for_each(|_| self.builder.end())
    }
}

fn at<T>(items: &[T], index: usize) -> Result<&T> {
    items.get(index).ok_or_else(|| Error::Value("the stored circuit is damaged".to_owned()))
}
