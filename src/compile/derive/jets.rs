//! The derivatives of expressions along some directions.
//!
//! A *jet* has one for each subset of the directions, and a subset is a mask of their numbers.

use rustc_hash::FxHashMap;

use crate::ir::circuit::algebra::ZERO;
use crate::ir::circuit::expr::{Angle, Exprs, Node};
use crate::ir::circuit::{Circuit, ValueDecl};
use crate::support::error::{Error, Result};
use crate::support::{interrupt, limits, memory};

/// The name of the last value of every derived circuit: the steps in a tangent circuit, and the measured numbers in
/// a formula.
pub(crate) const EXTRA: &str = "the derived numbers";

/// The names of the values that move, each with that of the new value which says how fast. A direction may move the
/// tangents of earlier ones.
pub(crate) type Direction = Vec<(String, String)>;

/// Numbers that the host computes from values.
#[derive(Debug)]
pub(crate) struct Formula {
    /// It has only values and expressions.
    pub circuit: Circuit,
    pub results: Vec<Angle>,
}

#[derive(Clone)]
pub(crate) struct Jets {
    pub(super) exprs: Exprs,
    /// The circuit's, and then the tangents.
    pub values: Vec<ValueDecl>,
    /// For each direction, the tangent of each value that it moves.
    tangents: Vec<FxHashMap<u32, u32>>,
    known: FxHashMap<(u32, usize), Angle>,
    /// For each element of the extra value, a reading and the subset that it is differentiated by.
    pub(super) leaves: Vec<(usize, usize)>,
    known_leaves: FxHashMap<(usize, usize), u32>,
    /// For each reading, the directions that move its state.
    pub(super) moving: Vec<usize>,
}

impl Jets {
    pub fn new(circuit: &Circuit, directions: &[Direction]) -> Result<Self> {
        if directions.len() > limits::DIRECTIONS {
            let (most, order) = (limits::DIRECTIONS, limits::DIRECTIONS + 1);
            return Err(Error::Circuit(format!(
                "the order of this derivative is too high: qcc takes {most} directions, and with a gradient that is \
                 the order {order}"
            )));
        }
        let (mut values, mut tangents) = (circuit.values.clone(), Vec::new());
        let mut places: FxHashMap<String, u32> = values.iter().map(|it| it.name.clone()).zip(0..).collect();
        let declare = |values: &[ValueDecl], name: &str, places: &mut FxHashMap<String, u32>| {
            let is_new = places.insert(name.to_owned(), values.len() as u32).is_none();
            is_new
                .then_some(())
                .ok_or_else(|| Error::Value(format!("a derivative needs the name `{name}` for itself")))
        };
        for direction in directions {
            let mut own = FxHashMap::default();
            for (name, tangent) in direction {
                let unknown = || {
                    Error::Value(format!(
                        "there is a tangent for `{name}`, but the circuit has no such input or param"
                    ))
                };
                let moved = *places.get(name).ok_or_else(unknown)?;
                declare(&values, tangent, &mut places)?;
                own.insert(moved, values.len() as u32);
                values.push(plain_value(tangent, values[moved as usize].shape.clone()));
            }
            tangents.push(own);
        }
        declare(&values, EXTRA, &mut places)?;
        // A product's jet has a term for each pair of subsets.
        let nodes = circuit.exprs.nodes().len() as u128 * 3u128.pow(directions.len() as u32);
        memory::check(nodes * Exprs::BYTES_FOR_A_NODE as u128, "the derivatives of the angles")?;
        let (known, leaves, known_leaves, moving) = Default::default();
        Ok(Self { exprs: circuit.exprs.clone(), values, tangents, known, leaves, known_leaves, moving })
    }

    pub fn directions(&self) -> usize {
        self.tangents.len()
    }

    /// The values of a derived circuit whose extra one has this many numbers.
    pub(super) fn declared(&self, extra: usize) -> Vec<ValueDecl> {
        self.values.iter().cloned().chain([plain_value(EXTRA, vec![extra])]).collect()
    }

    pub(super) fn extra(&mut self, index: u32) -> Angle {
        self.exprs.add(Node::Element { value: self.values.len() as u32, index })
    }

    pub(super) fn formula(&self, mut results: Vec<Angle>, extra: usize) -> Formula {
        let exprs = self.exprs.pruned(&mut results);
        Formula { circuit: Circuit { values: self.declared(extra), exprs, ..Circuit::default() }, results }
    }

    /// The measured derivative of a reading. It is measured only if a formula turns out to need it.
    pub(super) fn leaf(&mut self, reading: usize, subset: usize) -> Angle {
        let index = *self.known_leaves.entry((reading, subset)).or_insert_with(|| {
            self.leaves.push((reading, subset));
            self.leaves.len() as u32 - 1
        });
        self.extra(index)
    }

    pub(super) fn jet(&mut self, angle: Angle) -> Vec<Angle> {
        let mut jet = vec![angle];
        for direction in 0..self.directions() {
            for subset in 0..jet.len() {
                jet.push(self.derivative(jet[subset], direction));
            }
        }
        jet
    }

    /// The derivative along all the directions.
    pub(super) fn highest(&mut self, angle: Angle) -> Angle {
        (0..self.directions()).fold(angle, |angle, direction| self.derivative(angle, direction))
    }

    fn derivative(&mut self, angle: Angle, direction: usize) -> Angle {
        let Angle::Symbol(root) = angle else { return ZERO };
        // A stack rather than recursion: a sum over many features is a deep expression.
        let mut pending = vec![root];
        while let Some(&index) = pending.last() {
            interrupt::poll();
            let node = self.exprs.nodes()[index as usize];
            if let Some(operand) = node.operands().find(|it| !self.known.contains_key(&(*it, direction))) {
                pending.push(operand);
                continue;
            }
            if !self.known.contains_key(&(index, direction)) {
                let found = self.by_the_chain_rule(index, node, direction);
                self.known.insert((index, direction), found);
            }
            pending.pop();
        }
        self.known[&(root, direction)]
    }

    fn by_the_chain_rule(&mut self, index: u32, node: Node, direction: usize) -> Angle {
        let operands = match node {
            Node::Element { value, index } if value as usize == self.values.len() => {
                let (reading, subset) = self.leaves[index as usize];
                let moves = self.moving[reading] >> direction & 1 == 1;
                return if moves { self.leaf(reading, subset | 1 << direction) } else { ZERO };
            }
            Node::Element { value, index } => {
                let tangent = self.tangents[direction].get(&value);
                return tangent.map_or(ZERO, |&value| self.exprs.add(Node::Element { value, index }));
            }
            Node::Unary(_, a) => [a, ZERO],
            Node::Binary(_, a, b) => [a, b],
        };
        let mut sum = ZERO;
        for (operand, by_second) in operands.into_iter().zip([false, true]) {
            let speed = operand.node().map_or(ZERO, |node| self.known[&(node, direction)]);
            if speed != ZERO {
                let slope = self.exprs.slope(index, by_second);
                let share = self.exprs.times(slope, speed);
                sum = self.exprs.plus(sum, share);
            }
        }
        sum
    }
}

fn plain_value(name: &str, shape: Vec<usize>) -> ValueDecl {
    ValueDecl { name: name.to_owned(), trainable: false, shape, element_names: Vec::new(), whole: None }
}
