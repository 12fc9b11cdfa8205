//! OpenQASM's typed variables, and assignments.
//!
//! A variable stays a known value, which may be an angle or a loop's bound, for as long as no measurement
//! decides it. From then on it lives in hidden bits.

use std::f64::consts::TAU;
use std::rc::Rc;

use super::Lowerer;
use super::report::{At, Lowered};
use super::scope::Mutability;
use super::value::{Bits, Value};
use crate::front::syntax::ast::{
    Base, Declaration, Expression, ExpressionKind, Infix, Statement, StatementKind, Type,
};
use crate::ir::circuit::Bit;
use crate::ir::circuit::classical::ClassicalOp::NotEqual;
use crate::ir::circuit::expr::Angle;
use crate::support::diagnostic::{Fault, counted};
use crate::support::limits;

#[derive(Clone, Copy)]
pub(super) struct Scalar {
    pub base: Base,
    /// At least 1.
    width: Option<u32>,
}

#[derive(Clone)]
pub(super) struct Variable {
    kind: Scalar,
    /// How many branches on measured bits were open where it was declared.
    branches: usize,
    storage: Option<Rc<Bits>>,
}

impl<'a> Lowerer<'a> {
    pub(super) fn scalar_type(&mut self, kind: &Type<'a>) -> Lowered<'a, Scalar> {
        let Some(expr) = &kind.width else { return Ok(Scalar { base: kind.base, width: None }) };
        match self.eval_count(expr)? {
            0 => Err(Fault::new("a type's width is at least 1")).at(expr.span),
            width if width > limits::BITS => {
                Err(Fault::limit("too many classical bits", limits::BITS)).at(expr.span)
            }
            width => Ok(Scalar { base: kind.base, width: Some(width as u32) }),
        }
    }

    /// What a cast to the type makes of a value.
    pub(super) fn convert(&mut self, value: Value, Scalar { base, width }: Scalar) -> Result<Value, Fault> {
        match (base, &value) {
            (Base::Duration, Value::Duration) => Ok(value),
            (Base::Duration, _) => Err(value.mismatch("a duration")),
            (Base::Qubit, _) => Err(Fault::new("a qubit cannot be given a value")),
            (Base::Bool, _) if value.is_measured() => self.integers(NotEqual, value, Value::Int(0)),
            (Base::Bool, _) => Ok(Value::word(value.holds()?.into(), Some(1))),
            (Base::Float | Base::Angle, Value::Real(Angle::Symbol(_))) => Ok(value),
            (Base::Float, _) if width == Some(32) => {
                crate::front::build::draft::finite((value.number()? as f32).into()).map(Value::Real)
            }
            (Base::Float, _) => Ok(Value::real(value.number()?)),
            (Base::Angle, Value::Word(word)) if width.is_some() && word.width == width => {
                Err(Fault::unsupported("an `angle` made from bits"))
            }
            (Base::Angle, _) => {
                let angle = value.number()?.rem_euclid(TAU);
                let parts = width.filter(|width| *width < 53).map(|width| f64::from(width).exp2());
                Ok(Value::real(
                    parts
                        .map_or(angle, |parts| (angle / TAU * parts).round_ties_even() % parts / parts * TAU),
                ))
            }
            (Base::Bit, Value::Real(_)) => Err(Fault::unsupported("bits made from a `float` or an `angle`")),
            (_, Value::Real(_)) => {
                let whole = Value::word(Value::real(value.number()?.trunc()).big()?, None);
                self.convert(whole, Scalar { base, width })
            }
            (Base::Bit, _) => self.truncated(value, width.unwrap_or(1), false),
            _ => match width {
                Some(width) => self.truncated(value, width, base == Base::Int),
                None if value.is_measured() => Ok(value),
                None if base == Base::Uint && value.big()? < 0.into() => self.truncated(value, 64, false),
                None => Ok(Value::word(value.big()?, None)),
            },
        }
    }

    pub(super) fn convert_array(
        &mut self,
        value: Value,
        kind: Scalar,
        shape: &[usize],
    ) -> Result<Value, Fault> {
        let [length, inner @ ..] = shape else { return self.convert(value, kind) };
        let items = self.items(&value)?;
        if items.len() != *length {
            return Err(Fault::new(format!(
                "expected {}, found {}",
                counted(*length, "element"),
                items.len()
            )));
        }
        Value::list(
            items.into_iter().map(|item| self.convert_array(item, kind, inner)).collect::<Result<_, _>>()?,
        )
    }

    pub(super) fn variable(&mut self, declaration: &Declaration<'a>, kind: &Type<'a>) -> Lowered<'a, ()> {
        let (name, kind) = (declaration.name, self.scalar_type(kind)?);
        let measurement =
            declaration.value.as_ref().filter(|expr| matches!(expr.kind, ExpressionKind::Measure(_)));
        let value = match &declaration.value {
            Some(expr) if measurement.is_none() => self.eval(expr)?,
            _ if kind.base == Base::Duration => Value::Duration,
            _ => Value::Int(0),
        };
        self.declare_variable(name, kind, value, declaration.value.as_ref().map_or(name, |expr| expr.span))?;
        measurement.map_or(Ok(()), |expr| {
            self.assign(&Expression { span: name, kind: ExpressionKind::Name(name) }, None, expr)
        })
    }

    /// Holds a copy of the item, in the loop's type.
    pub(super) fn loop_variable(&mut self, name: &'a str, kind: Scalar, item: Value) -> Lowered<'a, ()> {
        if !item.is_measured() {
            let item = self.convert(item, kind).at(name)?;
            return self.scope.declare(name, item, Mutability::Fixed);
        }
        // Declared bits are registers, which samples would show.
        let kind = match kind.base {
            Base::Bit => Scalar { base: Base::Uint, width: kind.width.or(Some(1)) },
            _ => kind,
        };
        self.declare_variable(name, kind, item, name)
    }

    /// `span` is where a value that does not suit the type is reported.
    fn declare_variable(
        &mut self,
        name: &'a str,
        kind: Scalar,
        value: Value,
        span: &'a str,
    ) -> Lowered<'a, ()> {
        let variable = Variable { kind, branches: self.draft.branches, storage: None };
        self.scope.declare(name, Value::Int(0), Mutability::Variable(Box::new(variable)))?;
        self.set(name, value).at(span)
    }

    fn find_variable(&self, name: &str) -> Option<(Variable, bool)> {
        let binding = self.scope.find(name)?;
        let Mutability::Variable(variable) = &binding.mutability else { return None };
        Some((Variable::clone(variable), binding.value.is_measured()))
    }

    fn set(&mut self, name: &str, value: Value) -> Result<(), Fault> {
        let Some((variable, _)) = self.find_variable(name) else { return Ok(()) };
        let value = self.convert(value, variable.kind)?;
        if value.is_measured()
            || (variable.branches != self.draft.branches && variable.kind.base != Base::Duration)
        {
            return self.store_variable(name, variable, value);
        }
        if let Some(binding) = self.scope.find_mut(name) {
            binding.value = value;
        }
        Ok(())
    }

    fn store_variable(&mut self, name: &str, mut variable: Variable, value: Value) -> Result<(), Fault> {
        let Scalar { base, width } = variable.kind;
        let storage = match (variable.storage.take(), base) {
            (Some(storage), _) => storage,
            (None, Base::Bool | Base::Int | Base::Uint) => {
                // Qiskit copies a register of any width into a plain `int` to switch on it.
                let widest = self.draft.circuit.registers.iter().map(|register| register.width + 1).max();
                self.draft.budget.work(self.draft.circuit.registers.len() as u64)?;
                let natural = if base == Base::Bool { 1 } else { widest.unwrap_or(0).max(64) };
                let bits = self.draft.add_bits(None, width.unwrap_or(natural) as usize)?.collect();
                Rc::new(Bits { bits, signed: base == Base::Int })
            }
            (None, _) => return Err(Fault::unsupported("a real variable that depends on a measurement")),
        };
        self.store(storage.bits.clone(), value)?;
        if let Some(binding) = self.scope.find_mut(name) {
            binding.value = Value::Bits(storage.clone());
            binding.mutability =
                Mutability::Variable(Box::new(Variable { storage: Some(storage), ..variable }));
        }
        Ok(())
    }

    /// Moves a known integer variable into bits.
    fn spill(&mut self, name: &str) -> Result<(), Fault> {
        match (self.find_variable(name), self.scope.find(name).map(|binding| binding.value.clone())) {
            (Some((variable, false)), Some(value)) if value.is_integer() => {
                self.store_variable(name, variable, value)
            }
            _ => Ok(()),
        }
    }

    /// Moves into bits the variables that these statements change, before a measurement decides whether they run.
    pub(super) fn spill_changed(&mut self, statements: &[Statement<'a>]) -> Lowered<'a, ()> {
        for statement in statements {
            self.draft.budget.work(2).at(statement.span)?;
            let targets = match &statement.kind {
                StatementKind::Assign(assignment) => std::slice::from_ref(&assignment.0),
                StatementKind::Measure { bits: Some(bits), .. } => bits,
                _ => &[],
            };
            targets
                .iter()
                .filter_map(Expression::root_name)
                .try_for_each(|name| self.spill(name).at(name))?;
            statement.blocks().into_iter().try_for_each(|block| self.spill_changed(block))?;
        }
        Ok(())
    }

    pub(super) fn assign(
        &mut self,
        target: &Expression<'a>,
        op: Option<Infix>,
        expr: &Expression<'a>,
    ) -> Lowered<'a, ()> {
        if let ExpressionKind::Measure(qubits) = &expr.kind {
            let bits = self.writable(std::slice::from_ref(target))?;
            return self.measure(expr.span, qubits, Some(bits));
        }
        let mut value = self.eval(expr)?;
        if let Some(op) = op {
            let before = self.eval(target)?;
            value = self.binary(op, before, value).at(expr.span)?;
        }
        match target.kind {
            ExpressionKind::Name(name) if self.find_variable(name).is_some() => {
                self.set(name, value).at(expr.span)
            }
            _ => {
                let bits = self.writable(std::slice::from_ref(target))?;
                self.store(bits, value).at(expr.span)
            }
        }
    }

    /// Gives new bits their first value. They are 0 already, unless a loop comes by again.
    pub(super) fn initialize(&mut self, bits: &[Bit], expr: &Expression<'a>) -> Lowered<'a, ()> {
        if let ExpressionKind::Measure(qubits) = &expr.kind {
            return self.measure(expr.span, qubits, Some(bits.to_vec()));
        }
        match self.eval(expr)? {
            value if self.draft.branches == 0 && value.is_integer() && value.holds() == Ok(false) => Ok(()),
            value => self.store(bits.to_vec(), value).at(expr.span),
        }
    }

    pub(super) fn store(&mut self, bits: Vec<Bit>, value: Value) -> Result<(), Fault> {
        let value = self.integer(value)?.value;
        self.draft.assign(bits, value)
    }

    /// The bits that expressions name as the target of a measurement or an assignment.
    pub(super) fn writable(&mut self, targets: &[Expression<'a>]) -> Lowered<'a, Vec<Bit>> {
        let mut bits = Vec::new();
        for target in targets {
            target.root_name().map_or(Ok(()), |name| self.spill(name).at(name))?;
            let binding = target.root_name().and_then(|name| self.scope.find(name));
            let in_array = !self.is_qcc() && binding.is_some_and(|binding| binding.value.is_array());
            match self.eval(target)? {
                Value::Bits(part) => {
                    self.draft.budget.work(part.bits.len() as u64).at(target.span)?;
                    bits.extend(&part.bits);
                }
                Value::List(list) if list.items.is_empty() => {}
                _ if in_array => return Err(Fault::unsupported("changing an array")).at(target.span),
                other => {
                    let fault = Fault::new(format!("{} cannot be written to", other.description()));
                    return Err(fault.hint("only classical bits and variables change")).at(target.span);
                }
            }
        }
        Ok(bits)
    }
}
