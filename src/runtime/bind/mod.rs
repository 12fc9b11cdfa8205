//! Binds values to a circuit: broadcasts their batch axes, evaluates the angles, and carries the angles'
//! gradients back to the values.

mod adjoint;
mod formula;
mod prepare;
mod singular;
mod strengths;
mod values;

use std::ops::Range;

pub(crate) use adjoint::{Adjoints, GradientSink};
pub(crate) use strengths::SymbolicStrengths;
pub use values::Values;
pub(crate) use values::{PassedValue, unknown_name};

use self::values::{Cotangent, PassedValues, element_text};
use crate::compile::derive::EXTRA;
use crate::ir::circuit::Circuit;
use crate::ir::circuit::array::Array;
use crate::ir::circuit::expr::{Angle, Node};
use crate::support::error::{Error, Result};
use crate::support::{interrupt, memory};

/// A circuit's expressions with the values of one call.
pub(crate) struct Bound<'a> {
    circuit: &'a Circuit,
    sources: PassedValues<'a>,
    /// One for each node.
    numbers: Vec<Numbers>,
    computed: Vec<f64>,
    all_finite: bool,
}

/// Where a node's number is for each sample.
#[derive(Clone, Copy)]
enum Numbers {
    Shared(f64),
    Element {
        source: u32,
        index: u32,
    },
    /// A run of `computed`, as long as the batch.
    Computed(usize),
}

impl<'a> Bound<'a> {
    pub fn new(
        circuit: &'a Circuit,
        values: &'a Values<'_>,
        cotangent: Option<Cotangent<'a>>,
    ) -> Result<Self> {
        let sources = PassedValues::new(circuit, values, cotangent)?;
        let mut numbers = Vec::new();
        memory::reserve(&mut numbers, circuit.exprs.nodes().len(), "the angles")?;
        let mut bound = Self { circuit, sources, numbers, computed: Vec::new(), all_finite: true };
        for node in circuit.exprs.nodes() {
            interrupt::poll_at(bound.numbers.len());
            let numbers = match *node {
                Node::Element { value, index } => bound.element(value, index)?,
                Node::Unary(op, a) => bound.compute(a, a, |a, _| op.apply(a))?,
                Node::Binary(op, a, b) => bound.compute(a, b, |a, b| op.apply(a, b))?,
            };
            bound.numbers.push(numbers);
        }
        Ok(bound)
    }

    /// The broadcast batch axes.
    pub fn shape(&self) -> &[usize] {
        &self.sources.shape
    }

    pub fn batch(&self) -> usize {
        self.sources.batch
    }

    /// A copy of its values.
    pub fn values(&self) -> Result<Values<'static>> {
        let mut values = Values::new();
        for PassedValue { name, shape, data, .. } in &self.sources.list {
            memory::check(size_of_val(*data) as u128, "a copy of the values")?;
            values.set(name, Array::new(shape.to_vec(), data.to_vec())?);
        }
        Ok(values)
    }

    /// Whether these values give the same batch, however they are broadcast to it.
    pub fn has_values(&self, values: &Values<'_>) -> bool {
        let same = |(own, other): (&PassedValue<'_>, &PassedValue<'_>)| {
            own.name == other.name
                && match own.shape == other.shape {
                    true => own.data == other.data,
                    false => (0..self.batch()).all(|sample| own.row(sample) == other.row(sample)),
                }
        };
        PassedValues::new(self.circuit, values, None).is_ok_and(|other| {
            let own = &self.sources;
            (&own.shape, own.list.len()) == (&other.shape, other.list.len())
                && own.list.iter().zip(&other.list).all(same)
        })
    }

    /// The weights of one sample's outputs. Empty if no cotangent was bound.
    pub fn cotangent(&self, sample: usize) -> &[f64] {
        self.sources.cotangent.as_ref().map_or(&[], |source| source.row(sample))
    }

    /// Those of several samples, if they were passed one after the other.
    pub fn cotangents(&self, samples: &Range<usize>) -> Option<&[f64]> {
        let source = self.sources.cotangent.as_ref()?;
        let width = source.row(0).len();
        (source.data.len() == self.batch() * width)
            .then(|| &source.data[samples.start * width..samples.end * width])
    }

    pub fn qubits(&self) -> usize {
        self.circuit.qubits
    }

    /// A cotangent with a row for each sample. It is summed over any batch axes that the `values` lack.
    pub fn own_cotangent(&self, values: &Values<'_>, cotangent: &Array, width: usize) -> Result<Vec<f64>> {
        let wider = Bound::new(self.circuit, values, Some((cotangent, width)))?;
        let mut rows = memory::filled(self.batch(), width, 0.0, "the cotangent")?;
        for (sample, own) in wider.sources.samples_of(self.shape())?.enumerate() {
            rows[own * width..]
                .iter_mut()
                .zip(wider.cotangent(sample))
                .for_each(|(sum, weight)| *sum += weight);
        }
        Ok(rows)
    }

    /// The values of each sample, or of only one, repeated along a new last batch axis. Each is one whole array.
    pub fn repeated(&self, only: Option<usize>, count: usize) -> Result<Values<'static>> {
        let (samples, axes) = only.map_or((0..self.batch(), self.shape()), |only| (only..only + 1, &[]));
        let mut values = Values::new();
        for (value, declared) in (0..).zip(&self.circuit.values) {
            let size: usize = declared.shape.iter().product();
            let mut data =
                memory::filled(samples.len().saturating_mul(count), size, 0.0, "the repeated values")?;
            for (at, number) in data.iter_mut().enumerate() {
                interrupt::poll_at(at);
                // An element that has no name of its own is used by nothing.
                if let Ok((source, index)) = self.sources.find(self.circuit, value, (at % size) as u32) {
                    *number =
                        self.sources.list[source].row(samples.start + at / size / count)[index as usize];
                }
            }
            values.set(&declared.name, Array::new([axes, &[count], &declared.shape].concat(), data)?);
        }
        Ok(values)
    }

    /// The node's number, if all samples share it.
    pub fn shared(&self, node: u32) -> Option<&f64> {
        match &self.numbers[node as usize] {
            Numbers::Shared(number) => Some(number),
            _ => None,
        }
    }

    #[inline]
    pub fn number(&self, angle: Angle, sample: usize) -> f64 {
        let numbers = match angle {
            Angle::Constant(number) => return number,
            Angle::Symbol(node) => self.numbers[node as usize],
        };
        match numbers {
            Numbers::Shared(number) => number,
            Numbers::Element { source, index } => {
                self.sources.list[source as usize].row(sample)[index as usize]
            }
            Numbers::Computed(first) => self.computed[first + sample],
        }
    }

    /// Refuses nodes that are not finite in some sample. Nodes that nothing uses may be anything.
    pub fn check_finite(&self, nodes: impl IntoIterator<Item = u32>) -> Result<()> {
        for node in nodes.into_iter().take_while(|_| !self.all_finite) {
            let number = |sample| self.number(Angle::Symbol(node), sample);
            if let Some(sample) = (0..self.batch()).find(|sample| !number(*sample).is_finite()) {
                return Err(Error::Value(format!(
                    "an expression gives {}{} where {}; angles and amplitudes must be finite",
                    number(sample),
                    self.sample_text(sample),
                    self.elements_text(node, sample),
                )));
            }
        }
        Ok(())
    }

    fn varies(&self, angle: Angle) -> bool {
        matches!(angle, Angle::Symbol(node) if self.shared(node).is_none())
    }

    fn element(&self, value: u32, index: u32) -> Result<Numbers> {
        let (source, index) = self.sources.find(self.circuit, value, index)?;
        let found = &self.sources.list[source];
        Ok(match found.shared_row() {
            Some(row) => Numbers::Shared(row[index as usize]),
            None => Numbers::Element { source: source as u32, index },
        })
    }

    fn compute(&mut self, a: Angle, b: Angle, op: impl Fn(f64, f64) -> f64) -> Result<Numbers> {
        if !self.varies(a) && !self.varies(b) {
            let number = op(self.number(a, 0), self.number(b, 0));
            self.all_finite &= number.is_finite();
            return Ok(Numbers::Shared(number));
        }
        let first = self.computed.len();
        memory::reserve(&mut self.computed, self.sources.batch, "the angles of the batch")?;
        for sample in 0..self.batch() {
            interrupt::poll_at(first + sample);
            let number = op(self.number(a, sample), self.number(b, sample));
            self.all_finite &= number.is_finite();
            self.computed.push(number);
        }
        Ok(Numbers::Computed(first))
    }

    pub fn sample_text(&self, sample: usize) -> String {
        if self.shape().is_empty() { String::new() } else { format!(" in sample {sample}") }
    }

    /// The first few elements that a node depends on, with their numbers.
    fn elements_text(&self, node: u32, sample: usize) -> String {
        const MOST_NAMED: usize = 4;
        let mut pending = std::collections::BTreeSet::from([node]);
        let mut named = Vec::new();
        while let Some(node) = pending.pop_last().filter(|_| named.len() < MOST_NAMED) {
            let found = self.circuit.exprs.nodes()[node as usize];
            pending.extend(found.operands());
            if let Node::Element { value, index } = found {
                let declared = &self.circuit.values[value as usize];
                if declared.name == EXTRA {
                    continue;
                }
                let element = element_text(&declared.name, &declared.shape, index as usize);
                named.push(format!("`{element}` is {}", self.number(Angle::Symbol(node), sample)));
            }
        }
        named.reverse();
        named.join(" and ")
    }
}
