//! Decides whether an infinite derivative inside an expression leaves the whole without a gradient.
//!
//! When the wanted values move by h, a node moves by at most a multiple of h^k, and k is its *order*. A clamped
//! node has an infinite order, a sum of squares at 0 has the order 2, and a root at 0 halves the order. Where
//! the order is still above 1 the derivative is 0. At exactly 1 there is a corner, which gets 0 as `abs` does.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::Bound;
use crate::ir::circuit::expr::{Angle, Binary, Node, Unary};

const CONSTANT: f64 = f64::INFINITY;

/// The orders that have been needed so far, by node and sample.
#[derive(Default)]
pub(super) struct Orders(FxHashMap<(u32, usize), f64>);

impl Orders {
    /// For each operand of a node, the order of the motion that it causes there.
    #[cold]
    pub fn of_operands(
        &mut self,
        bound: &Bound<'_>,
        trainable: &[bool],
        node: u32,
        sample: usize,
    ) -> [f64; 2] {
        let nodes = bound.circuit.exprs.nodes();
        let (mut missing, mut pending) = (BTreeSet::new(), Vec::from_iter(nodes[node as usize].operands()));
        while let Some(next) = pending.pop() {
            if trainable[next as usize] && !self.0.contains_key(&(next, sample)) && missing.insert(next) {
                pending.extend(nodes[next as usize].operands());
            }
        }
        for next in missing {
            let [by_a, by_b] = self.caused(bound, nodes[next as usize], sample);
            self.0.insert((next, sample), by_a.min(by_b));
        }
        self.caused(bound, nodes[node as usize], sample)
    }

    /// As `of_operands`, once every operand that moves has its order.
    fn caused(&self, bound: &Bound<'_>, node: Node, sample: usize) -> [f64; 2] {
        let operand = |angle| {
            let order = Angle::node(angle).and_then(|node| self.0.get(&(node, sample)));
            (bound.number(angle, sample), order.copied().unwrap_or(CONSTANT))
        };
        match node {
            Node::Element { .. } => [1.0, CONSTANT],
            Node::Unary(op, a) => {
                let (a, order) = operand(a);
                let slope = op.derivative(a);
                let caused = match op {
                    Unary::Floor | Unary::Ceil => CONSTANT,
                    Unary::Abs => order,
                    Unary::Sqrt | Unary::Asin | Unary::Acos if slope.is_infinite() => order / 2.0,
                    _ => smooth(slope, order, order),
                };
                [caused, CONSTANT]
            }
            Node::Binary(op, a, b) => {
                let ((a, of_a), (b, of_b)) = (operand(a), operand(b));
                let (by_a, by_b) = op.derivatives(a, b);
                match op {
                    Binary::Power if a == 0.0 && b > 0.0 => [of_a * b, CONSTANT],
                    Binary::Least | Binary::Greatest => {
                        [smooth(by_a, of_a, CONSTANT), smooth(by_b, of_b, CONSTANT)]
                    }
                    _ => [smooth(by_a, of_a, of_b), smooth(by_b, of_b, of_a)],
                }
            }
        }
    }
}

/// What an operand of this order causes. With a slope of 0 it acts only in a product with the `other`.
fn smooth(slope: f64, order: f64, other: f64) -> f64 {
    match slope {
        0.0 => order + other,
        _ if slope.is_finite() || order == CONSTANT => order,
        _ => 0.0,
    }
}
