//! Reverse-mode differentiation of the angle expressions.

use std::collections::BinaryHeap;
use std::ops::Range;

use super::Bound;
use super::singular::Orders;
use super::values::element_text;
use crate::ir::circuit::array::Array;
use crate::ir::circuit::expr::{Angle, Node};
use crate::support::error::{Error, Result};
use crate::support::interrupt;
use crate::support::memory;

/// The arrays that gradients are added to. A *row* is one backward run: a sample for a vector-Jacobian
/// product, and one output of a sample for a Jacobian.
pub(crate) struct GradientSink<'a> {
    bound: &'a Bound<'a>,
    wanted: &'a [bool],
    /// For a Jacobian, the number of outputs.
    outputs: Option<usize>,
    /// One for each source, or for each declaration in a Jacobian, with the numbers in one of its rows.
    arrays: Vec<(Vec<f64>, usize)>,
}

impl<'a> GradientSink<'a> {
    /// Each gradient has the shape of the array passed.
    pub fn vjp(bound: &'a Bound<'a>, wanted: &'a [bool]) -> Result<Self> {
        let zeros = |source: &super::PassedValue<'_>| {
            let size = if wanted[source.value] { source.shape.iter().product() } else { 0 };
            Ok((memory::filled(1, size, 0.0, "the gradient")?, 0))
        };
        Ok(Self {
            bound,
            wanted,
            outputs: None,
            arrays: bound.sources.list.iter().map(zeros).collect::<Result<_>>()?,
        })
    }

    /// Each gradient has the batch axes, an axis of outputs, and the declared shape.
    pub fn jacobian(bound: &'a Bound<'a>, wanted: &'a [bool]) -> Result<Self> {
        let outputs = bound.circuit.outputs();
        let zeros = |(declared, wanted): (&crate::ir::circuit::ValueDecl, &bool)| {
            let size = if *wanted { declared.shape.iter().product() } else { 0 };
            Ok((memory::filled(bound.batch().saturating_mul(outputs), size, 0.0, "the Jacobian")?, size))
        };
        let arrays = bound.circuit.values.iter().zip(wanted).map(zeros).collect::<Result<_>>()?;
        Ok(Self { bound, wanted, outputs: Some(outputs), arrays })
    }

    pub fn rows(&self) -> usize {
        self.bound.batch().saturating_mul(self.outputs.unwrap_or(1))
    }

    #[inline]
    pub fn sample(&self, row: usize) -> usize {
        self.outputs.map_or(row, |outputs| row / outputs)
    }

    /// The one output that a Jacobian's row differentiates.
    pub fn output(&self, row: usize) -> Option<usize> {
        self.outputs.map(|outputs| row % outputs)
    }

    /// The wanted gradients by name, in declaration order.
    pub fn finish(self) -> Result<Vec<(String, Array)>> {
        let mut gradients = Vec::new();
        for (index, (data, _)) in self.arrays.into_iter().enumerate() {
            let (value, name, shape) = match self.outputs {
                None => {
                    let source = &self.bound.sources.list[index];
                    (source.value, source.name, source.shape.to_vec())
                }
                Some(outputs) => {
                    let declared = &self.bound.circuit.values[index];
                    (index, &*declared.name, [self.bound.shape(), &[outputs], &declared.shape].concat())
                }
            };
            if let Some(at) = data.iter().position(|number| !number.is_finite()) {
                let element = element_text("", &shape, at);
                return Err(Error::Value(format!(
                    "the gradient of `{name}` is not finite{}{element}: an expression has no derivative there, \
                     as sqrt has none at 0, and acos and a damping channel none at 1",
                    if element.is_empty() { "" } else { " at " },
                )));
            }
            if self.wanted[value] {
                gradients.push((name.to_owned(), Array::new(shape, data)?));
            }
        }
        Ok(gradients)
    }

    #[inline]
    fn add(&mut self, value: u32, index: u32, row: usize, gradient: f64) {
        if self.outputs.is_some() {
            let (data, size) = &mut self.arrays[value as usize];
            data[row * *size + index as usize] += gradient;
        } else if let Ok((source, index)) = self.bound.sources.find(self.bound.circuit, value, index) {
            self.arrays[source].0[self.bound.sources.list[source].start(row) + index as usize] += gradient;
        }
    }
}

/// The gradients of the nodes, for a run of rows.
pub(crate) struct Adjoints<'s, 'a> {
    pub sink: &'s mut GradientSink<'a>,
    pub rows: Range<usize>,
    trainable: &'s [bool],
    /// Where each node's gradients lie in `pending`. Elements go straight to the sink and have none.
    starts: Vec<usize>,
    pending: Vec<f64>,
    /// The nodes that have gradients in `pending`, so that a flush costs no more than those.
    touched: BinaryHeap<u32>,
    is_touched: Vec<bool>,
}

impl<'s, 'a> Adjoints<'s, 'a> {
    pub fn new(sink: &'s mut GradientSink<'a>, trainable: &'s [bool], rows: Range<usize>) -> Self {
        let nodes = sink.bound.circuit.exprs.nodes();
        let mut adjoints = Self {
            sink,
            rows,
            trainable,
            starts: Vec::with_capacity(nodes.len() + 1),
            pending: Vec::new(),
            touched: BinaryHeap::new(),
            is_touched: vec![false; nodes.len()],
        };
        let mut end = 0;
        for (index, node) in (0..).zip(nodes) {
            adjoints.starts.push(end);
            if trainable[index as usize] && !matches!(node, Node::Element { .. }) {
                end += if adjoints.sums(index) { 1 } else { adjoints.rows.len() };
            }
        }
        adjoints.starts.push(end);
        adjoints.pending.resize(end, 0.0);
        adjoints
    }

    /// Whether only the sum of the node's gradients over the rows matters.
    #[inline]
    pub fn sums(&self, node: u32) -> bool {
        self.sink.outputs.is_none() && self.sink.bound.shared(node).is_some()
    }

    #[inline]
    pub fn add(&mut self, angle: Angle, row: usize, gradient: f64) {
        let Angle::Symbol(node) = angle else { return };
        if !self.trainable[node as usize] {
            return;
        }
        match self.sink.bound.circuit.exprs.nodes()[node as usize] {
            Node::Element { value, index } => self.sink.add(value, index, row, gradient),
            _ => {
                let offset = if self.sums(node) { 0 } else { row - self.rows.start };
                self.pending[self.starts[node as usize] + offset] += gradient;
                if !std::mem::replace(&mut self.is_touched[node as usize], true) {
                    self.touched.push(node);
                }
            }
        }
    }

    /// Carries the gradients through the expressions into the sink. As many other rows can follow.
    pub fn flush(&mut self) {
        let (bound, mut orders) = (self.sink.bound, Orders::default());
        while let Some(index) = self.touched.pop().map(|node| node as usize) {
            let node = &bound.circuit.exprs.nodes()[index];
            self.is_touched[index] = false;
            for (at, row) in (self.starts[index]..self.starts[index + 1]).zip(self.rows.start..) {
                interrupt::poll_at(at);
                let (gradient, sample) = (std::mem::take(&mut self.pending[at]), self.sink.sample(row));
                let mut pass_on = |place: usize, operand: Angle, slope: f64| {
                    let share = gradient * slope;
                    let vanishes = !share.is_finite()
                        && operand.node().is_some_and(|operand| self.trainable[operand as usize])
                        && orders.of_operands(bound, self.trainable, index as u32, sample)[place]
                            >= if gradient.is_finite() && !slope.is_finite() { 1.0 } else { f64::INFINITY };
                    if !vanishes {
                        self.add(operand, row, share);
                    }
                };
                match *node {
                    // Skipped so that an infinite derivative that nothing depends on makes no NaN.
                    _ if gradient == 0.0 => {}
                    Node::Element { .. } => {}
                    Node::Unary(op, a) => pass_on(0, a, op.derivative(bound.number(a, sample))),
                    Node::Binary(op, a, b) => {
                        let (by_a, by_b) = op.derivatives(bound.number(a, sample), bound.number(b, sample));
                        pass_on(0, a, by_a);
                        pass_on(1, b, by_b);
                    }
                }
            }
        }
    }

    pub(super) fn bound(&self) -> &'a Bound<'a> {
        self.sink.bound
    }
}
