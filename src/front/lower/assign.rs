//! References to bits and variables, and what reads and writes through them.

use std::rc::Rc;

use super::Lowerer;
use super::angles::FixedAngle;
use super::report::{At, Lowered};
use super::scope::Mutability;
use super::types::Scalar;
use super::value::Value;
use super::variables::SharedVariable;
use crate::front::syntax::ast::{Base, Expression, ExpressionKind, Infix};
use crate::ir::circuit::Bit;
use crate::support::diagnostic::Fault;

/// Some bits of a variable.
#[derive(Debug)]
pub(super) struct VariablePart {
    pub variable: SharedVariable,
    pub places: Vec<u64>,
}

impl<'a> Lowerer<'a> {
    /// What the expression stands for, with the variables in it not yet read.
    pub(super) fn reference(&mut self, expr: &Expression<'a>) -> Lowered<'a, Value> {
        match &expr.kind {
            ExpressionKind::Name(name) => self.lookup(name),
            ExpressionKind::Index(base, indices) => {
                self.draft.budget.work(1).at(expr.span)?;
                let base = self.reference(base)?;
                self.indexed(&base, indices)
            }
            ExpressionKind::Element(name, index) => {
                let (base, span) = (self.lookup(name)?, &expr.span[name.len() + 1..expr.span.len() - 1]);
                self.indexed(&base, &[Expression { span, kind: ExpressionKind::Integer(*index) }])
            }
            _ => self.eval(expr),
        }
    }

    /// The present value of a reference. An array's elements are read when they are used.
    #[inline]
    pub(super) fn read(&mut self, span: &'a str, reference: Value) -> Lowered<'a, Value> {
        match reference {
            Value::Variable(variable) => Ok(variable.borrow().value.clone()),
            Value::Part(part) => self.read_part(&part).at(span),
            Value::Alternatives(_) => self.chosen(span, reference),
            _ => Ok(reference),
        }
    }

    fn read_part(&mut self, part: &VariablePart) -> Result<Value, Fault> {
        let whole = self.indexable(part.variable.borrow().value.clone())?;
        let bits = part.places.iter().map(|place| self.item(&whole, *place)).collect::<Result<_, _>>()?;
        self.pack(bits)
    }

    /// A reference that may be written through.
    pub(super) fn writable(&mut self, target: &Expression<'a>) -> Lowered<'a, Value> {
        let reference = self.reference(target)?;
        let binding = target.root_name().and_then(|name| self.scope.find(name));
        let is_variable = binding.is_some_and(|binding| binding.mutability == Mutability::Variable);
        let fault = match reference.first_alternative() {
            Value::Bits(_) => return Ok(reference),
            Value::List(list) if list.items.is_empty() => return Ok(reference),
            Value::Variable(_) | Value::Part(_) | Value::List(_) if is_variable => return Ok(reference),
            Value::Variable(_) | Value::Part(_) => Fault::new("the array is read-only here")
                .hint("a subroutine changes only the arrays that it declares `mutable`"),
            other => Fault::new(format!("{} cannot be written to", other.description()))
                .hint("only classical bits and variables change"),
        };
        Err(fault).at(target.span)
    }

    pub(super) fn assign(
        &mut self,
        target: &Expression<'a>,
        op: Option<Infix>,
        expr: &Expression<'a>,
    ) -> Lowered<'a, ()> {
        let target = self.writable(target)?;
        self.assign_to(target, op, expr)
    }

    pub(super) fn assign_to(
        &mut self,
        target: Value,
        op: Option<Infix>,
        expr: &Expression<'a>,
    ) -> Lowered<'a, ()> {
        let span = expr.span;
        if let ExpressionKind::Measure(qubits) = &expr.kind {
            let qubits = self.operands(qubits)?;
            return self.measure(span, qubits, Some(vec![target]));
        }
        let (kind, first_bit) = (target_type(&target), self.draft.circuit.bits as Bit);
        let value = match op {
            None => self.eval_for(kind, expr)?,
            Some(op) => {
                let right =
                    if kind.base == Base::Float { self.eval_for(kind, expr) } else { self.eval(expr) }?;
                let left = self.read(span, target.clone())?;
                self.binary(op, left, right).at(span)?
            }
        };
        if let (Value::Bits(to), Value::Bits(from)) = (&target, &value)
            && (op.is_none() && matches!(expr.kind, ExpressionKind::Call(..)))
            && self.measure_instead(&from.bits, &to.bits, first_bit)
        {
            return Ok(());
        }
        // One element may be written before another is read.
        let value =
            if target.first_alternative().is_array() { self.snapshot(value).at(span)? } else { value };
        self.each_case(span, &mut [target], &mut |this, target| {
            this.write(&target[0], value.clone()).at(span)
        })
    }

    fn write(&mut self, target: &Value, value: Value) -> Result<(), Fault> {
        match target {
            Value::Variable(variable) => self.set(variable, value),
            Value::List(list) if list.items.is_empty() => Ok(()),
            Value::List(list) => {
                let items = self.row(&value, list.items.len())?;
                list.items.iter().zip(items).try_for_each(|(target, item)| self.write(target, item))
            }
            Value::Part(part) if !self.is_outer(&part.variable) => {
                let (kind, before) = (part.variable.borrow().kind, part.variable.borrow().value.clone());
                let (Ok(mut bits), Ok(new)) = (self.bit_pattern(before)?.big(), value.big()) else {
                    return self.target_bits(target).and_then(|bits| self.store(bits, value));
                };
                self.draft.budget.work(part.places.len() as u64 + bits.bits() / 64)?;
                part.places.iter().zip(0..).for_each(|(place, from)| bits.set_bit(*place, new.bit(from)));
                let width = kind.bits().unwrap_or(1);
                let bits = self.truncated(Value::word(bits, None), width, kind.base == Base::Int)?;
                self.set(
                    &part.variable,
                    if kind.base == Base::Angle { FixedAngle::wrap(bits, width) } else { bits },
                )
            }
            _ => {
                let (bits, value) = (self.target_bits(target)?, self.bit_pattern(value)?);
                self.store(bits, value)
            }
        }
    }

    /// The bits that a reference names. A variable moves into bits.
    pub(super) fn target_bits(&mut self, target: &Value) -> Result<Vec<Bit>, Fault> {
        let bits = match target {
            Value::Bits(bits) => bits.bits.clone(),
            Value::Variable(variable) => self.spill(variable)?,
            Value::Part(part) => {
                let all = self.spill(&part.variable)?;
                let bits = part.places.iter().map(|place| all.get(*place as usize).copied());
                bits.collect::<Option<_>>().ok_or_else(|| Fault::new("the variable has no such bit"))?
            }
            Value::List(list) => {
                list.items.iter().map(|item| self.target_bits(item)).collect::<Result<Vec<_>, _>>()?.concat()
            }
            _ => return Err(target.mismatch("classical bits")),
        };
        self.draft.budget.work(bits.len() as u64)?;
        Ok(bits)
    }

    /// Gives new bits their first value. They are 0 already, unless a loop comes by again.
    pub(super) fn initialize(&mut self, bits: &[Bit], expr: &Expression<'a>) -> Lowered<'a, ()> {
        let target = Value::bits(bits.to_vec());
        let is_zero = match &expr.kind {
            ExpressionKind::Integer(number) => *number == 0,
            ExpressionKind::Wide(wide) => wide.0.bits() == 0,
            ExpressionKind::Name(name) => self.lookup(name)?.holds() == Ok(false),
            _ => false,
        };
        if is_zero && self.draft.branches == 0 {
            return self.eval_for(target_type(&target), expr).map(drop);
        }
        self.assign_to(target, None, expr)
    }

    pub(super) fn store(&mut self, bits: Vec<Bit>, value: Value) -> Result<(), Fault> {
        let value = self.integer(value)?.value;
        self.draft.assign(bits, value)
    }
}

impl VariablePart {
    pub fn wrap(variable: &SharedVariable, places: Vec<u64>) -> Value {
        Value::Part(Rc::new(Self { variable: variable.clone(), places }))
    }
}

/// The type of what a reference names, or of its elements.
pub(super) fn target_type(target: &Value) -> Scalar {
    match target.first_alternative() {
        Value::Bits(bits) => Scalar { base: Base::Bit, width: Some(bits.bits.len().max(1) as u32) },
        Value::List(list) => list.items.first().map_or(Scalar::INT, target_type),
        other => Scalar::of(other),
    }
}
