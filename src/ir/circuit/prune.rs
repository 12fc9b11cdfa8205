//! Leaves out the expressions that no operation uses, which would otherwise be evaluated in every call.

use super::classical::Classical;
use super::expr::{Angle, Exprs, Node};
use super::{Circuit, Instruction};
use crate::support::error::Result;
use crate::support::{interrupt, memory};

impl Circuit {
    /// A copy whose nodes are numbered in the order of their first use. So copies are equal whatever else
    /// was computed on the way to their angles, and in whatever order.
    pub(crate) fn pruned(&self) -> Result<Self> {
        let nodes = self.exprs.nodes();
        let bytes = size_of_val(&*self.body)
            + nodes.len() * (size_of::<Node>() + size_of::<Option<Angle>>())
            + self.most_used_nodes() * Exprs::BYTES_FOR_A_NODE;
        memory::check(bytes as u128, "a copy of the circuit")?;
        let mut pruner = Pruner { nodes, kept: Exprs::default(), numbers: vec![None; nodes.len()] };
        let mut copy = self.clone();
        pruner.block(&mut copy.body);
        copy.parts.iter_mut().flat_map(|part| part.form.angles_mut()).for_each(|angle| pruner.keep(angle));
        Ok(Self { exprs: pruner.kept, ..copy })
    }

    /// A large input costs little unless it is prepared or computed with.
    fn most_used_nodes(&self) -> usize {
        let angles = |instruction: &Instruction| match instruction {
            Instruction::Prepare(prepare) => prepare.real.len() + prepare.imaginary.len(),
            Instruction::Gate(gate) => gate.angles.len(),
            _ => 1,
        };
        let nodes = self.exprs.nodes();
        let computed = nodes.iter().filter(|node| !matches!(node, Node::Element { .. })).count();
        let in_outputs = self.parts.iter().flat_map(|part| part.form.angles()).count();
        nodes.len().min(self.body.iter().map(angles).sum::<usize>() + in_outputs + 2 * computed)
    }
}

impl Exprs {
    /// Only the nodes that these angles need. The angles are renumbered for them.
    pub fn pruned(&self, angles: &mut [Angle]) -> Self {
        let nodes = self.nodes();
        let mut pruner = Pruner { nodes, kept: Self::default(), numbers: vec![None; nodes.len()] };
        angles.iter_mut().for_each(|angle| pruner.keep(angle));
        pruner.kept
    }
}

struct Pruner<'a> {
    nodes: &'a [Node],
    kept: Exprs,
    /// What each of `nodes` has become.
    numbers: Vec<Option<Angle>>,
}

impl Pruner<'_> {
    fn block(&mut self, body: &mut [Instruction]) {
        for instruction in body {
            match instruction {
                Instruction::Gate(gate) => gate.angles.iter_mut().for_each(|angle| self.keep(angle)),
                Instruction::Prepare(prepare) => {
                    prepare.real.iter_mut().chain(&mut prepare.imaginary).for_each(|angle| self.keep(angle));
                }
                Instruction::If { condition, then, otherwise } => {
                    self.classical(condition);
                    self.block(then);
                    self.block(otherwise);
                }
                Instruction::While { condition, body } => {
                    self.classical(condition);
                    self.block(body);
                }
                Instruction::Assign { value, .. } => self.classical(value),
                Instruction::Measure { .. }
                | Instruction::Reset { .. }
                | Instruction::Postselect { .. }
                | Instruction::Snapshot { .. } => {}
            }
        }
    }

    fn classical(&mut self, value: &mut Classical) {
        match value {
            Classical::Symbol { node, .. } => {
                let mut angle = Angle::Symbol(*node);
                self.keep(&mut angle);
                if let Angle::Symbol(kept) = angle {
                    *node = kept;
                }
            }
            Classical::Binary(_, left, right) => {
                self.classical(left);
                self.classical(right);
            }
            Classical::Constant(_) | Classical::Bits { .. } => {}
        }
    }

    fn keep(&mut self, angle: &mut Angle) {
        interrupt::poll();
        // A stack rather than recursion: a sum over many features is a deep expression.
        let mut pending = Vec::new();
        *angle = loop {
            let node = match (pending.pop(), self.renumbered(*angle)) {
                (_, Ok(kept)) => break kept,
                (next, Err(root)) => next.unwrap_or(root),
            };
            match self.with_kept_operands(self.nodes[node]) {
                Ok(renumbered) => self.numbers[node] = Some(self.kept.add(renumbered)),
                Err(operand) => pending.extend([node, operand]),
            }
        };
    }

    /// The error is a node that has to be kept first.
    fn renumbered(&self, angle: Angle) -> Result<Angle, usize> {
        match angle {
            Angle::Constant(_) => Ok(angle),
            Angle::Symbol(node) => self.numbers[node as usize].ok_or(node as usize),
        }
    }

    fn with_kept_operands(&self, node: Node) -> Result<Node, usize> {
        Ok(match node {
            Node::Element { .. } => node,
            Node::Unary(op, a) => Node::Unary(op, self.renumbered(a)?),
            Node::Binary(op, a, b) => Node::Binary(op, self.renumbered(a)?, self.renumbered(b)?),
        })
    }
}
