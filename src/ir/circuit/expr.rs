//! Symbolic angles: a shared graph of expressions over inputs and params, with their derivatives.

use std::f64::consts::{PI, TAU};
use std::ops::Range;

use rustc_hash::FxHashMap;

/// A number, or one that is known only when values are bound.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Angle {
    /// Always finite.
    Constant(f64),
    /// In a circuit, the index of a node of its [`Exprs`]. In a job, the index of a column.
    Symbol(u32),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Node {
    /// The element at a flat, row-major index of one of the circuit's values.
    Element {
        value: u32,
        index: u32,
    },
    Unary(Unary, Angle),
    Binary(Binary, Angle, Angle),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Unary {
    Negate,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Tanh,
    Exp,
    Ln,
    Sqrt,
    Abs,
    Floor,
    Ceil,
    /// The same angle in (-pi, pi]: the principal branch.
    Wrap,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Binary {
    Add,
    Subtract,
    Multiply,
    Divide,
    Power,
    /// The angle of the point (right, left).
    Atan2,
    Least,
    Greatest,
}

/// Nodes in an order where operands come first. Equal expressions share a node.
#[derive(Debug, Clone, Default)]
pub(crate) struct Exprs {
    nodes: Vec<Node>,
    known: FxHashMap<Key, u32>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Key {
    Element(u32, u32),
    Unary(Unary, (bool, u64)),
    Binary(Binary, (bool, u64), (bool, u64)),
}

impl Angle {
    pub fn constant(self) -> Option<f64> {
        if let Self::Constant(number) = self { Some(number) } else { None }
    }

    pub fn node(self) -> Option<u32> {
        if let Self::Symbol(node) = self { Some(node) } else { None }
    }

    /// Something that can be hashed, and is equal for equal angles.
    pub fn key(self) -> (bool, u64) {
        match self {
            Self::Constant(value) => (false, value.to_bits()),
            Self::Symbol(index) => (true, index.into()),
        }
    }
}

impl Node {
    /// The nodes that it reads.
    pub fn operands(self) -> impl Iterator<Item = u32> {
        let nodes = match self {
            Self::Element { .. } => [None, None],
            Self::Unary(_, a) => [a.node(), None],
            Self::Binary(_, a, b) => [a.node(), b.node()],
        };
        nodes.into_iter().flatten()
    }
}

impl PartialEq for Exprs {
    fn eq(&self, other: &Self) -> bool {
        self.nodes == other.nodes
    }
}

impl Exprs {
    /// What [`add`](Self::add) takes for each, while its table grows.
    pub const BYTES_FOR_A_NODE: usize = size_of::<Node>() + 3 * size_of::<(Key, u32)>();

    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// For each node, whether it depends on an element that is `chosen` by its value and its index.
    pub fn depending_on(&self, chosen: impl Fn(u32, u32) -> bool) -> Vec<bool> {
        let mut depends = Vec::with_capacity(self.nodes.len());
        for &node in &self.nodes {
            depends.push(match node {
                Node::Element { value, index } => chosen(value, index),
                _ => node.operands().any(|operand| depends[operand as usize]),
            });
        }
        depends
    }

    /// Adds elements of a value at once, and returns their nodes if they fit. `add` does not know of them.
    pub fn add_elements(&mut self, value: u32, indices: Range<u32>) -> Option<Range<u32>> {
        let first = self.nodes.len() as u32;
        let end = first.checked_add(indices.len() as u32).filter(|end| *end <= u32::MAX / 2)?;
        self.nodes.try_reserve(indices.len()).ok()?;
        self.nodes.extend(indices.map(|index| Node::Element { value, index }));
        Some(first..end)
    }

    /// Adds a node, or folds it if its operands are constant. The caller checks that a folded result is finite.
    pub fn add(&mut self, node: Node) -> Angle {
        let key = match node {
            Node::Unary(op, Angle::Constant(a)) => return Angle::Constant(op.apply(a)),
            Node::Binary(op, Angle::Constant(a), Angle::Constant(b)) => {
                return Angle::Constant(op.apply(a, b));
            }
            Node::Element { value, index } => Key::Element(value, index),
            Node::Unary(op, a) => Key::Unary(op, a.key()),
            Node::Binary(op, a, b) => Key::Binary(op, a.key(), b.key()),
        };
        Angle::Symbol(*self.known.entry(key).or_insert_with(|| {
            self.nodes.push(node);
            self.nodes.len() as u32 - 1
        }))
    }
}

impl Unary {
    pub fn apply(self, a: f64) -> f64 {
        match self {
            Self::Negate => -a,
            Self::Sin => a.sin(),
            Self::Cos => a.cos(),
            Self::Tan => a.tan(),
            Self::Asin => a.asin(),
            Self::Acos => a.acos(),
            Self::Atan => a.atan(),
            Self::Sinh => a.sinh(),
            Self::Cosh => a.cosh(),
            Self::Tanh => a.tanh(),
            Self::Exp => a.exp(),
            Self::Ln => a.ln(),
            Self::Sqrt => a.sqrt(),
            Self::Abs => a.abs(),
            Self::Floor => a.floor(),
            Self::Ceil => a.ceil(),
            Self::Wrap => PI - (PI - a).rem_euclid(TAU),
        }
    }

    pub fn derivative(self, a: f64) -> f64 {
        match self {
            Self::Negate => -1.0,
            Self::Sin => a.cos(),
            Self::Cos => -a.sin(),
            Self::Tan => a.cos().powi(-2),
            Self::Asin => (1.0 - a * a).sqrt().recip(),
            Self::Acos => -(1.0 - a * a).sqrt().recip(),
            Self::Atan => (1.0 + a * a).recip(),
            Self::Sinh => a.cosh(),
            Self::Cosh => a.sinh(),
            Self::Tanh => a.cosh().powi(-2),
            Self::Exp => a.exp(),
            Self::Ln => a.recip(),
            Self::Sqrt => 0.5 / a.sqrt(),
            Self::Abs if a == 0.0 => 0.0,
            Self::Abs => a.signum(),
            Self::Floor | Self::Ceil => 0.0,
            Self::Wrap => 1.0,
        }
    }
}

impl Binary {
    pub fn apply(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Divide => a / b,
            Self::Power => a.powf(b),
            Self::Atan2 => a.atan2(b),
            _ if a.is_nan() || b.is_nan() => f64::NAN,
            Self::Least => a.min(b),
            Self::Greatest => a.max(b),
        }
    }

    /// The partial derivatives by the left and the right operand.
    pub fn derivatives(self, a: f64, b: f64) -> (f64, f64) {
        match self {
            Self::Add => (1.0, 1.0),
            Self::Subtract => (1.0, -1.0),
            Self::Multiply => (b, a),
            Self::Divide => (b.recip(), -a / b / b),
            Self::Power => (
                if b == 0.0 { 0.0 } else { b * a.powf(b - 1.0) },
                if a == 0.0 && b > 0.0 { 0.0 } else { a.powf(b) * a.ln() },
            ),
            Self::Atan2 => (b / (a * a + b * b), -a / (a * a + b * b)),
            _ if a == b => (0.5, 0.5),
            Self::Least => (f64::from(a < b), f64::from(b < a)),
            Self::Greatest => (f64::from(a > b), f64::from(b > a)),
        }
    }
}
