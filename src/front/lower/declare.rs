//! Declarations of qubits, bits and constants.

use super::Lowerer;
use super::eval::ITEM;
use super::inputs::{is_whole, whole_range};
use super::report::{At, Lowered};
use super::scope::Mutability;
use super::types::Scalar;
use super::value::Value;
use crate::front::syntax::ast::{Base, Declaration, Expression, Role, Type};
use crate::ir::circuit::expr::Angle;
use crate::ir::circuit::{Qubit, Register};
use crate::support::diagnostic::Fault;

/// How the program has come by its qubits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Numbering {
    Undeclared,
    Declared,
    Physical,
}

impl<'a> Lowerer<'a> {
    pub(super) fn declare(&mut self, declaration: &Declaration<'a>) -> Lowered<'a, ()> {
        let Declaration { name, role, kind, .. } = declaration;
        match (role, kind) {
            (Role::Input, Some(kind))
                if is_whole(kind.base) && self.defines.iter().any(|it| it.0 == *name) =>
            {
                self.constant(declaration)
            }
            (Role::Input | Role::Param, _) => self.input(declaration),
            (Role::Variable, Some(Type { base: Base::Qubit, width })) => {
                match (&declaration.shape[..], width) {
                    ([], _) => self.qubit_register(name, width.as_ref()),
                    ([length], None) => self.qubit_register(name, Some(length)),
                    _ => {
                        Err(Fault::new("a register of qubits has one axis").hint("write `qubit[n]`")).at(name)
                    }
                }
            }
            (Role::Variable | Role::Output | Role::Hidden, Some(kind)) => {
                if kind.base == Base::Bit && declaration.shape.is_empty() {
                    self.bit_register(declaration, kind)
                } else {
                    self.variable(declaration, kind)
                }
            }
            _ => self.constant(declaration),
        }
    }

    pub(super) fn require_top_level(&self, what: &str) -> Result<(), Fault> {
        if self.depth == 1 {
            return Ok(());
        }
        Err(Fault::new(format!("{what} only at the top level")).hint("move it out of every block"))
    }

    /// `qubits n`.
    pub(super) fn qubit_count(&mut self, span: &'a str, count: &Expression<'a>) -> Lowered<'a, ()> {
        self.require_top_level("qubits are declared").at(span)?;
        if self.numbering != Numbering::Undeclared {
            return Err(Fault::new("`qubits` is given twice").hint("give the whole count once")).at(span);
        }
        let qubits = self.eval_count(count)?;
        self.draft.add_qubits(qubits).at(count.span)?;
        self.numbering = Numbering::Declared;
        Ok(())
    }

    fn qubit_register(&mut self, name: &'a str, width: Option<&Expression<'a>>) -> Lowered<'a, ()> {
        self.require_top_level("qubits are declared").at(name)?;
        let count = width.map_or(Ok(1), |width| self.eval_count(width))?;
        self.number_by(Numbering::Declared).at(name)?;
        let qubits = self.draft.add_qubits(count).at(width.map_or(name, |width| width.span))?;
        let register = Register { name: name.to_owned(), first: qubits.start, width: count as u32 };
        self.draft.circuit.qubit_registers.extend((count > 0).then_some(register));
        let value =
            if width.is_some() { Value::Qubits(qubits.collect()) } else { Value::Qubit(qubits.start) };
        self.scope.declare(name, value, Mutability::Fixed)
    }

    pub(super) fn physical_qubit(&mut self, number: usize) -> Result<Qubit, Fault> {
        self.number_by(Numbering::Physical)?;
        self.draft.add_qubits(number.saturating_add(1).saturating_sub(self.draft.circuit.qubits))?;
        Ok(number as Qubit)
    }

    fn number_by(&mut self, numbering: Numbering) -> Result<(), Fault> {
        if ![Numbering::Undeclared, numbering].contains(&self.numbering) {
            return Err(
                Fault::unsupported("physical qubits beside declared ones").hint("use one kind throughout")
            );
        }
        self.numbering = numbering;
        Ok(())
    }

    /// A qubit as the qcc language names it.
    #[inline]
    pub(super) fn numbered_qubit(&self, value: &Value) -> Result<Qubit, Fault> {
        let number = value.whole()?;
        if self.numbering == Numbering::Undeclared {
            let fault = Fault::new("a qubit is used before `qubits` declares it");
            return Err(Fault { fatal: true, ..fault.hint("put a line such as `qubits 2` before this one") });
        }
        let negative =
            |_| Fault::new(format!("qubit {number} is out of range")).hint("qubits are numbered from 0");
        self.draft.circuit.qubit(usize::try_from(number).map_err(negative)?)
    }

    fn bit_register(&mut self, declaration: &Declaration<'a>, kind: &Type<'a>) -> Lowered<'a, ()> {
        let name = declaration.name;
        let shown = declaration.role == Role::Variable && (self.depth == 1 || self.is_qcc());
        if shown {
            let fault = |fault: Fault| {
                fault.hint("move it out of every block, or use `var` for bits that samples omit")
            };
            self.require_top_level("`bits` are declared").map_err(fault).at(name)?;
        }
        let width = kind.width.as_ref().map_or(Ok(1), |width| self.eval_count(width))?;
        let bits: Vec<_> = self.draft.add_bits(shown.then_some(name), width).at(name)?.collect();
        if declaration.role == Role::Output {
            self.require_top_level("outputs are declared").at(name)?;
            let register =
                |first: &u32| Register { name: name.to_owned(), first: *first, width: width as u32 };
            self.outputs.extend(bits.first().map(register));
        }
        if self.depth == 1 {
            self.widest_register = self.widest_register.max(width as u32);
        }
        match &declaration.value {
            Some(value) => self.initialize(&bits, value)?,
            // A loop that runs again must find its own bits clear again.
            None if self.draft.branches > 0 => self.store(bits.clone(), Value::Int(0)).at(name)?,
            None => {}
        }
        self.scope.declare(name, Value::bits(bits), Mutability::Fixed)
    }

    /// A `const`, a `let`, or an integer input that is given when the program is read.
    fn constant(&mut self, declaration: &Declaration<'a>) -> Lowered<'a, ()> {
        let Declaration { name, role, kind, shape, value } = declaration;
        let span = value.as_ref().map_or(*name, |expr| expr.span);
        let kind = kind.as_ref().map(|kind| self.scalar_type(kind)).transpose()?;
        let overridable = *role != Role::Let && self.depth == 1;
        let given = self.defines.iter().position(|(defined, _)| overridable && defined == name);
        let mut value = match (given, value, kind) {
            (Some(place), ..) => self.overriding(place, kind).at(name)?,
            (None, Some(expr), Some(kind)) => self.eval_for(kind, expr)?,
            (None, Some(expr), None) => self.eval(expr)?,
            (None, None, _) => return self.require_top_level("inputs are declared").at(name),
        };
        if let Some(kind) = kind {
            let shape = shape.iter().map(|axis| self.eval_count(axis)).collect::<Lowered<Vec<_>>>()?;
            value =
                self.map_array(value, &shape, &mut |this, element| this.convert(element, kind)).at(span)?;
            if *role == Role::Input && shape.is_empty() {
                let variable = self.new_variable(kind, value).at(name)?;
                return self.scope.declare(name, Value::Variable(variable), Mutability::Variable);
            }
        }
        let is_const = *role == Role::Const;
        let check = &mut |_: &mut Self, element: &Value| match element {
            Value::Bits(_) | Value::Qubit(_) | Value::Qubits(_) | Value::Alternatives(_) if is_const => {
                Err(element.mismatch("a constant"))
            }
            Value::Measured(_) | Value::Dependent(_) | Value::Fixed(_) if element.reads_bits() => {
                Err(Fault::unsupported("a name for a number computed from bits")
                    .hint("store the number in a variable, so that later measurements do not change it"))
            }
            Value::Real(Angle::Symbol(_)) | Value::Measured(_) if is_const => {
                Err(Fault::new("a `const` cannot depend on an input or a param").hint("use `let` for that"))
            }
            _ => Ok(()),
        };
        match &value {
            Value::Range(_) => Ok(()),
            _ if is_const => self.flatten(&value, check),
            _ => check(self, &value),
        }
        .at(span)?;
        self.scope.declare(name, value, if is_const { Mutability::Const } else { Mutability::Fixed })
    }

    /// Takes the override at this place.
    fn overriding(&mut self, place: usize, kind: Option<Scalar>) -> Result<Value, Fault> {
        let (name, array) = self.defines.remove(place);
        let explain =
            |fault: Fault| Fault { message: format!("cannot override `{name}`: {}", fault.message), ..fault };
        let elements = array.data().len() as u64;
        self.draft.budget.grant(elements, 16 * ITEM * elements);
        let value = self.nested(array.shape(), array.data()).map_err(explain)?;
        let Some((least, most)) = kind.and_then(whole_range) else { return Ok(value) };
        match array.data().iter().find(|number| number.fract() != 0.0 || !(least..=most).contains(*number)) {
            Some(number) => {
                Err(explain(Fault::new(format!("{number} is not a whole number from {least} to {most}"))))
            }
            None => Ok(value),
        }
    }
}
