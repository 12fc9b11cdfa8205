//! Declarations of qubits, bits, constants and inputs.

use rustc_hash::FxHashMap;

use super::Lowerer;
use super::eval::ITEM;
use super::report::{At, Lowered};
use super::scope::Mutability;
use super::value::Value;
use crate::front::syntax::ast::{Base, Declaration, Expression, Role, Type};
use crate::ir::circuit::expr::{Angle, Node};
use crate::ir::circuit::{Qubit, Register};
use crate::support::diagnostic::Fault;
use crate::support::limits;

/// How the program has come by its qubits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Numbering {
    Undeclared,
    Declared,
    Physical,
}

/// The circuit's values by name, each with whether it was put together from elements such as `_w_0_`.
#[derive(Default)]
pub(super) struct Inputs<'a>(FxHashMap<&'a str, (u32, bool)>);

impl<'a> Lowerer<'a> {
    pub(super) fn declare(&mut self, declaration: &Declaration<'a>) -> Lowered<'a, ()> {
        let Declaration { name, role, kind, .. } = declaration;
        match (role, kind) {
            (Role::Input | Role::Param, _) => self.input(declaration),
            (Role::Variable, Some(Type { base: Base::Qubit, width })) => {
                self.qubit_register(name, width.as_ref())
            }
            (Role::Variable | Role::Hidden, Some(kind)) if declaration.shape.is_empty() => {
                if kind.base == Base::Bit {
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
        match &declaration.value {
            Some(value) => self.initialize(&bits, value)?,
            // A loop that runs again must find its own bits clear again.
            None if self.draft.branches > 0 => self.store(bits.clone(), Value::Int(0)).at(name)?,
            None => {}
        }
        self.scope.declare(name, Value::bits(bits), Mutability::Fixed)
    }

    /// A `const`, a `let`, or one of OpenQASM's arrays, which cannot be assigned to.
    fn constant(&mut self, declaration: &Declaration<'a>) -> Lowered<'a, ()> {
        let Declaration { name, role, kind, shape, value } = declaration;
        let expr =
            value.as_ref().ok_or_else(|| Fault::unsupported("an array without its values")).at(name)?;
        let overridable = *role == Role::Const && self.depth == 1;
        let mut fraction = None;
        let mut value = match self.defines.iter().position(|(defined, _)| overridable && defined == name) {
            Some(place) => {
                let (_, array) = self.defines.remove(place);
                fraction = array.data().iter().copied().find(|number| number.fract() != 0.0);
                let elements = array.data().len() as u64;
                self.draft.budget.grant(elements, 16 * ITEM * elements);
                let explain = |fault: Fault| Fault {
                    message: format!("cannot override `{name}`: {}", fault.message),
                    ..fault
                };
                self.nested(array.shape(), array.data()).map_err(explain).at(name)?
            }
            None => self.eval(expr)?,
        };
        if let Some(kind) = kind {
            let kind = self.scalar_type(kind)?;
            if let Some(number) = fraction.filter(|_| matches!(kind.base, Base::Int | Base::Uint)) {
                return Err(Fault::new(format!("cannot override `{name}`: {number} is not a whole number")))
                    .at(name);
            }
            let shape = shape.iter().map(|axis| self.eval_count(axis)).collect::<Lowered<Vec<_>>>()?;
            value = self.convert_array(value, kind, &shape).at(expr.span)?;
        }
        match (&value, role) {
            (Value::Measured(_), _) => Err(Fault::unsupported("a name for a number computed from bits")
                .hint("store the number in a variable, so that later measurements do not change it")),
            (Value::Range(_), _) | (_, Role::Let) => Ok(()),
            _ => self.flatten(&value, &mut |_, element| match element {
                Value::Bits(_) | Value::Qubit(_) | Value::Qubits(_) => Err(element.mismatch("a constant")),
                Value::Real(Angle::Symbol(_)) if *role == Role::Const => {
                    Err(Fault::new("a `const` cannot depend on an input or a param")
                        .hint("use `let` for that"))
                }
                _ => Ok(()),
            }),
        }
        .at(expr.span)?;
        self.scope.declare(
            name,
            value,
            if *role == Role::Const { Mutability::Const } else { Mutability::Fixed },
        )
    }

    fn input(&mut self, declaration: &Declaration<'a>) -> Lowered<'a, ()> {
        let Declaration { name, role, kind, shape, .. } = declaration;
        self.require_top_level("inputs and params are declared").at(name)?;
        if kind.as_ref().is_some_and(|kind| !matches!(kind.base, Base::Float | Base::Angle)) {
            return Err(Fault::unsupported("an `input` that is neither a `float` nor an `angle`")
                .hint("make it a `const`, which `-D` can override"))
            .at(name);
        }
        let shape = shape.iter().map(|axis| self.eval_count(axis)).collect::<Lowered<Vec<_>>>()?;
        let is_scalar = shape.is_empty();
        let trainable = *role == Role::Param;
        let joins = |(value, joined): &(u32, bool)| {
            *joined && self.draft.circuit.values[*value as usize].trainable == trainable
        };
        let element =
            element_name(name).filter(|(array, _)| is_scalar && self.inputs.0.get(array).is_none_or(joins));
        let (value, index) = match element {
            Some((array, index)) => {
                (self.array_element(array, trainable, index, name).at(name)?, index as u32)
            }
            None => {
                let value = self.draft.add_value(name, trainable, shape).at(name)?;
                if let Some((joined, true)) = self.inputs.0.insert(name, (value, false)) {
                    self.draft.circuit.values[joined as usize].name = format!("{name}[]");
                }
                (value, 0)
            }
        };
        let value = match is_scalar {
            true => Value::Real(self.draft.node(Node::Element { value, index }).at(name)?),
            false => Value::Input { value, axis: 0, offset: 0 },
        };
        self.scope.declare(name, value, Mutability::Fixed)
    }

    /// Makes the input `name` an element of the array that its name points to, and returns that array.
    fn array_element(
        &mut self,
        array: &'a str,
        trainable: bool,
        index: usize,
        name: &str,
    ) -> Result<u32, Fault> {
        let value = match self.inputs.0.get(array) {
            Some((value, _)) => *value,
            None => self.draft.add_value(array, trainable, vec![0])?,
        };
        self.inputs.0.insert(array, (value, true));
        let declared = &mut self.draft.circuit.values[value as usize];
        declared.shape[0] = declared.shape[0].max(index + 1);
        declared.element_names.push((name.to_owned(), index));
        Ok(value)
    }
}

/// `w` and 3 from `_w_3_`, which is how Qiskit writes `w[3]`.
fn element_name(name: &str) -> Option<(&str, usize)> {
    let (array, digits) = name.strip_prefix('_')?.strip_suffix('_')?.rsplit_once('_')?;
    let index: usize = digits.parse().ok().filter(|index| *index < limits::VALUE_ELEMENTS)?;
    (!array.is_empty() && index.to_string() == digits).then_some((array, index))
}
