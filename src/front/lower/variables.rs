//! OpenQASM's variables, and the elements of its arrays.
//!
//! A variable stays a known value, which may be an index or a loop's bound, for as long as no measurement
//! decides it. From then on it lives in hidden bits.

use std::cell::RefCell;
use std::rc::Rc;

use super::Lowerer;
use super::angles::FixedAngle;
use super::dependent::DependentReal;
use super::eval::{ALLOCATION, ITEM};
use super::report::{At, Lowered};
use super::scope::Mutability;
use super::types::{MACHINE_BITS, Scalar};
use super::value::{Bits, Value};
use crate::front::build::draft::classical_weight;
use crate::front::build::integer::Integer;
use crate::front::syntax::ast::{Base, Declaration, Expression, Role, Statement, StatementKind, Type};
use crate::ir::circuit::classical::Classical;
use crate::ir::circuit::expr::{Angle, Binary};
use crate::ir::circuit::{Bit, Register};
use crate::support::diagnostic::Fault;
use crate::support::limits;

/// An expression over inputs that is larger than this is stored in bits, so that it stops growing.
const LARGEST_UNSTORED: u64 = 256;

pub(super) type SharedVariable = Rc<RefCell<Variable>>;

#[derive(Debug)]
pub(super) struct Variable {
    pub kind: Scalar,
    pub value: Value,
    /// How many branches on measured bits were open where it was declared.
    branches: usize,
    storage: Vec<Bit>,
    /// Whether `value` reads `storage`.
    stored: bool,
    /// An output's bits follow its value even while that is known.
    shown: bool,
}

impl<'a> Lowerer<'a> {
    /// A variable or an array.
    pub(super) fn variable(&mut self, declaration: &Declaration<'a>, kind: &Type<'a>) -> Lowered<'a, ()> {
        let Declaration { name, role, shape, value, .. } = declaration;
        let kind = self.scalar_type(kind)?;
        let shape = shape.iter().map(|axis| self.eval_count(axis)).collect::<Lowered<Vec<_>>>()?;
        let variable = self.new_array(kind, &shape).at(name)?;
        if *role == Role::Output {
            self.require_top_level("outputs are declared").at(name)?;
            self.show(name, &variable).at(name)?;
        }
        value.iter().try_for_each(|expr| self.assign_to(variable.clone(), None, expr))?;
        self.scope.declare(name, variable, Mutability::Variable)
    }

    fn new_array(&mut self, kind: Scalar, shape: &[usize]) -> Result<Value, Fault> {
        if shape.len() > limits::AXES {
            return Err(Fault::limit("too many axes", limits::AXES));
        }
        let [length, inner @ ..] = shape else {
            return self.new_variable(kind, kind.zero()).map(Value::Variable);
        };
        self.draft.budget.work((*length as u64).saturating_mul(2 * ALLOCATION))?;
        Value::list((0..*length).map(|_| self.new_array(kind, inner)).collect::<Result<_, _>>()?)
    }

    /// A variable that holds a copy of the value.
    pub(super) fn new_variable(&mut self, kind: Scalar, value: Value) -> Result<SharedVariable, Fault> {
        let (branches, storage) = (self.draft.branches, Vec::new());
        let variable =
            Variable { kind, value: Value::Int(0), branches, storage, stored: false, shown: false };
        let variable = Rc::new(RefCell::new(variable));
        self.set(&variable, value)?;
        Ok(variable)
    }

    /// The value as it is now, whatever happens to the bits that it reads.
    pub(super) fn snapshot(&mut self, value: Value) -> Result<Value, Fault> {
        if let Value::List(_) = value {
            let items = self.items(&value)?.into_iter().map(|item| self.snapshot(item));
            return Value::list(items.collect::<Result<_, _>>()?);
        }
        if !value.reads_bits() {
            return Ok(value);
        }
        Ok(self.new_variable(Scalar::of(&value), value)?.borrow().value.clone())
    }

    /// Makes a register of an output's bits.
    fn show(&mut self, name: &str, variable: &Value) -> Result<(), Fault> {
        let first = self.draft.circuit.bits as Bit;
        self.each_variable(variable, &mut |this, variable| {
            let refusal = || {
                Fault::unsupported("an `output` that is not made of bits")
                    .hint("samples hold bits, so use a `bit`, a `bool`, an integer or an `angle`")
            };
            let width = variable.borrow().kind.bits().ok_or_else(refusal)?;
            let mut variable = variable.borrow_mut();
            (variable.storage, variable.shown) = (this.draft.add_bits(None, width as usize)?.collect(), true);
            Ok(())
        })?;
        let width = self.draft.circuit.bits as Bit - first;
        self.outputs.extend((width > 0).then(|| Register { name: name.to_owned(), first, width }));
        Ok(())
    }

    pub(super) fn each_variable(
        &mut self,
        value: &Value,
        visit: &mut impl FnMut(&mut Self, &SharedVariable) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        self.draft.budget.work(1)?;
        match value {
            Value::Variable(variable) => visit(self, variable),
            Value::List(list) => list.items.iter().try_for_each(|item| self.each_variable(item, visit)),
            _ => Ok(()),
        }
    }

    /// Whether a measurement decides that the present statement runs, and not that the variable exists.
    pub(super) fn is_outer(&self, variable: &SharedVariable) -> bool {
        variable.borrow().branches < self.draft.branches
    }

    pub(super) fn set(&mut self, variable: &SharedVariable, value: Value) -> Result<(), Fault> {
        let (kind, shown) = (variable.borrow().kind, variable.borrow().shown);
        let (mut value, outer) = (self.convert(value, kind)?, self.is_outer(variable));
        let is_large = |value: &Value| matches!(value, Value::Measured(it) if classical_weight(&it.integer.value) > LARGEST_UNSTORED);
        let stored = kind.bits().is_some() && (outer || value.reads_bits() || is_large(&value));
        match kind.base {
            Base::Duration if outer => value = Value::Duration(None),
            Base::Complex if outer => {
                return Err(Fault::unsupported("a complex variable that depends on a measurement"));
            }
            Base::Float if outer || value.reads_bits() => value = self.changed_real(variable, &value)?,
            _ if stored || shown => {
                let bits = if outer { self.spill(variable)? } else { self.storage(variable)? };
                let pattern = self.bit_pattern(value.clone())?;
                self.store(bits.clone(), pattern)?;
                value = if stored { stored_value(kind, bits) } else { value };
            }
            _ => {}
        }
        let mut variable = variable.borrow_mut();
        (variable.value, variable.stored) = (value, stored);
        Ok(())
    }

    /// What a real variable holds once the present branch, if it runs, has given it the value. The bits
    /// that the result reads are the variable's own.
    fn changed_real(&mut self, variable: &SharedVariable, value: &Value) -> Result<Value, Fault> {
        let (outer, level) = (self.is_outer(variable), variable.borrow().branches);
        if level < self.loop_floor {
            return Err(Fault::unsupported("a `float` that changes in a loop whose rounds a run decides")
                .hint("use an `angle`, or count the rounds in an integer"));
        }
        let (old, new) = (DependentReal::of(&variable.borrow().value)?, DependentReal::of(value)?);
        self.draft.budget.work(ITEM * (old.terms.len() + new.terms.len()) as u64)?;
        let is_in = |real: &DependentReal, (bit, weight): (&Bit, &Angle)| real.terms.get(bit) == Some(weight);
        let added = new.terms.iter().filter(|term| !is_in(&old, *term));
        let mut added: Vec<_> = added.map(|(bit, weight)| (Value::bits(vec![*bit]), *weight)).collect();
        let mut result = DependentReal::clone(&old);
        if !outer {
            result.constant = new.constant;
            result.terms.retain(|bit, weight| is_in(&new, (bit, weight)));
        } else if new.constant != old.constant {
            added.push((Value::Int(1), self.draft.binary(Binary::Subtract, new.constant, old.constant)?));
        }
        let fresh: Vec<Bit> = self.draft.add_bits(None, added.len())?.collect();
        if outer && level > 0 {
            self.store_before_branch(level, fresh.clone(), Value::Int(0))?;
        }
        for (bit, (source, weight)) in fresh.into_iter().zip(added) {
            self.store(vec![bit], source)?;
            result.terms.insert(bit, weight);
        }
        let dropped: Vec<Bit> =
            old.terms.iter().filter(|term| !is_in(&new, *term)).map(|term| *term.0).collect();
        if outer && !dropped.is_empty() {
            self.store(dropped, Value::Int(0))?;
        }
        Ok(result.into_value())
    }

    fn storage(&mut self, variable: &SharedVariable) -> Result<Vec<Bit>, Fault> {
        let mut variable = variable.borrow_mut();
        if variable.storage.is_empty() {
            let width = match variable.kind {
                // Qiskit copies a register of any width into a plain `int` to switch on it.
                Scalar { base: base @ (Base::Int | Base::Uint), width: None } => {
                    MACHINE_BITS.max(self.widest_register + u32::from(base == Base::Int))
                }
                kind => kind.bits().ok_or_else(|| variable.value.mismatch("bits"))?,
            };
            variable.storage = self.draft.add_bits(None, width as usize)?.collect();
        }
        self.draft.budget.work(variable.storage.len() as u64 / 16)?;
        Ok(variable.storage.clone())
    }

    /// Moves the variable into bits, and returns them.
    pub(super) fn spill(&mut self, variable: &SharedVariable) -> Result<Vec<Bit>, Fault> {
        let was_unused = variable.borrow().storage.is_empty();
        let bits = self.storage(variable)?;
        let Variable { kind, branches: level, stored, shown, .. } = *variable.borrow();
        if stored {
            return Ok(bits);
        }
        // Earlier statements of the loop have taken its value for known.
        if level < self.loop_floor {
            return Err(Fault::unsupported("a subroutine that changes a global variable in this loop")
                .hint("return the new value, and assign it in the loop"));
        }
        let value = self.bit_pattern(variable.borrow().value.clone())?;
        // Bits start at 0, unless a loop comes by again.
        if !(shown || (was_unused && level == 0 && value.holds() == Ok(false))) {
            self.store_before_branch(level, bits.clone(), value)?;
        }
        let mut variable = variable.borrow_mut();
        (variable.value, variable.stored) = (stored_value(kind, bits.clone()), true);
        Ok(bits)
    }

    /// Stores the value at the latest point where only `level` branches were open.
    fn store_before_branch(&mut self, level: usize, bits: Vec<Bit>, value: Value) -> Result<(), Fault> {
        let mark = self.draft.mark();
        self.store(bits, value)?;
        if level < self.draft.branches {
            self.preludes[level].extend(self.draft.take_block(mark));
        }
        Ok(())
    }

    /// Moves into bits the variables that a loop's statements may change, before a run decides its rounds.
    pub(super) fn spill_changed(&mut self, statements: &[Statement<'a>]) -> Lowered<'a, ()> {
        for statement in statements {
            self.draft.budget.work(2).at(statement.span)?;
            match &statement.kind {
                StatementKind::Assign(assignment) => self.spill_root(&assignment.0)?,
                StatementKind::Measure { bits: Some(bits), .. } => {
                    bits.iter().try_for_each(|target| self.spill_root(target))?
                }
                StatementKind::Return(Some(_)) => {
                    if let Some(result) = self.open_call.as_ref().and_then(|call| call.result.clone()) {
                        self.spill_if_movable(&result).at(statement.span)?
                    }
                }
                _ => {}
            }
            self.spill_passed_by(statement)?;
            statement.blocks().into_iter().try_for_each(|block| self.spill_changed(block))?;
        }
        Ok(())
    }

    pub(super) fn spill_root(&mut self, target: &Expression<'a>) -> Lowered<'a, ()> {
        let binding = target.root_name().and_then(|name| self.scope.find(name));
        let Some(binding) = binding.filter(|it| it.mutability == Mutability::Variable) else { return Ok(()) };
        self.each_variable(&binding.value.clone(), &mut Self::spill_if_movable).at(target.span)
    }

    fn spill_if_movable(&mut self, variable: &SharedVariable) -> Result<(), Fault> {
        let movable =
            variable.borrow().kind.bits().is_some() && variable.borrow().branches >= self.loop_floor;
        if movable { self.spill(variable).map(drop) } else { Ok(()) }
    }
}

/// What a variable of this type holds when it lives in these bits.
fn stored_value(kind: Scalar, bits: Vec<Bit>) -> Value {
    let width = bits.len() as u32;
    match kind.base {
        Base::Angle => FixedAngle::wrap(Value::bits(bits), width),
        Base::Int if kind.width.is_none() => {
            Value::measured(Integer::leaf(Classical::Bits { bits, signed: true }), None)
        }
        base => Value::Bits(Rc::new(Bits { bits, signed: base == Base::Int })),
    }
}
