//! Indices that only a run knows. What uses one is written out once for each value that it can have.

use std::rc::Rc;

use super::Lowerer;
use super::control::Flow;
use super::report::{At, Lowered};
use super::types::Scalar;
use super::value::Value;
use crate::ir::circuit::classical::ClassicalOp::{Equal, Place};
use crate::support::diagnostic::Fault;

/// The item at a place that a run computes.
#[derive(Debug)]
pub(super) struct Alternatives {
    pub place: Value,
    /// There is at least one.
    pub items: Vec<Value>,
}

type CaseAction<'s, 'a> = dyn FnMut(&mut Lowerer<'a>, &[Value]) -> Lowered<'a, ()> + 's;

impl<'a> Lowerer<'a> {
    pub(super) fn alternatives(&mut self, index: Value, items: Vec<Value>) -> Result<Value, Fault> {
        if items.is_empty() {
            return Err(Fault::new("the index is out of range").hint("what it indexes is empty"));
        }
        let (size, length) = (self.integer(index.clone())?.value.size(), items.len() as u64);
        let always_fits = !size.signed && size.bits <= length.ilog2();
        let mut place = index;
        if !always_fits {
            place =
                self.unwrapped(place).and_then(|it| self.integers(Place, it, Value::Int(length as i64)))?;
        }
        // The cases may change the bits that the index reads.
        if place.reads_bits() {
            let width = length.ilog2() + 1;
            place = self.with_width(place, width).and_then(|place| self.snapshot(place))?;
        }
        Ok(Value::Alternatives(Rc::new(Alternatives { place, items })))
    }

    /// Calls `act` with the values. It does so in a branch for each combination of those that a run chooses.
    pub(super) fn each_case(
        &mut self,
        span: &'a str,
        values: &mut [Value],
        act: &mut CaseAction<'_, 'a>,
    ) -> Lowered<'a, ()> {
        let open = values.iter().enumerate().find_map(|(at, value)| match value {
            Value::Alternatives(alternatives) => Some((at, alternatives.clone())),
            _ => None,
        });
        let Some((at, alternatives)) = open else { return act(self, values) };
        self.deeper(span, |this| {
            for (place, item) in (0..).zip(&alternatives.items) {
                let chosen = this.integers(Equal, alternatives.place.clone(), Value::Int(place)).at(span)?;
                let repeats = |other: &Value| match (item, other) {
                    (Value::Qubit(qubit), Value::Qubit(other)) => qubit == other,
                    (Value::Qubit(qubit), Value::Qubits(others)) => others.contains(qubit),
                    _ => false,
                };
                if values.iter().any(repeats) {
                    // No index has a place among no items, so a run that comes here fails.
                    let failing = this.integers(Place, alternatives.place.clone(), Value::Int(0)).at(span)?;
                    this.when(span, chosen, |this| this.when(span, failing, |_| Ok(())))?;
                    continue;
                }
                values[at] = item.clone();
                this.when(span, chosen, |this| this.each_case(span, values, act))?;
                values[at] = Value::Alternatives(alternatives.clone());
            }
            Ok(())
        })
    }

    /// Runs `inner` in a branch on an integer that a run computes.
    pub(super) fn when(
        &mut self,
        span: &'a str,
        condition: Value,
        inner: impl FnOnce(&mut Self) -> Lowered<'a, ()>,
    ) -> Lowered<'a, ()> {
        let then = |this: &mut Self| inner(this).map(|()| Flow::Next);
        self.measured_branch(span, condition, then, |_| Ok(Flow::Next)).map(drop)
    }

    /// The number that a run chooses among alternatives. Qubits and arrays stay alternatives.
    pub(super) fn chosen(&mut self, span: &'a str, alternatives: Value) -> Lowered<'a, Value> {
        let first = alternatives.first_alternative();
        if first.is_array() || matches!(first, Value::Qubit(_) | Value::Qubits(_)) {
            return Ok(alternatives);
        }
        let kind = Scalar::of(first);
        let result = self.new_variable(kind, kind.zero()).at(span)?;
        self.each_case(span, &mut [alternatives], &mut |this, item| {
            let value = this.read(span, item[0].clone())?;
            this.set(&result, value).at(span)
        })?;
        Ok(result.borrow().value.clone())
    }
}
