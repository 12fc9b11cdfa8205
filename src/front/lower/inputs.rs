//! Declarations of inputs and params, whose numbers come with each run.

use rustc_hash::FxHashMap;

use super::Lowerer;
use super::report::{At, Lowered};
use super::scope::Mutability;
use super::types::Scalar;
use super::value::Value;
use crate::front::build::whole_inputs::EXACT_BITS;
use crate::front::syntax::ast::{Base, Declaration, Role};
use crate::ir::circuit::classical::IntegerSize;
use crate::ir::circuit::expr::{Node, Unary};
use crate::support::diagnostic::Fault;
use crate::support::limits;

#[derive(Default)]
pub(super) struct Inputs<'a> {
    /// The circuit's values by name, each with whether it was put together from elements such as `_w_0_`.
    named: FxHashMap<&'a str, (u32, bool)>,
    /// The types of those that are not plain reals.
    types: FxHashMap<u32, Scalar>,
}

pub(super) fn is_whole(base: Base) -> bool {
    matches!(base, Base::Bit | Base::Bool | Base::Int | Base::Uint)
}

/// The numbers that can be given for a whole type. They come as `f64`s, which hold no wider ones.
fn whole_size(kind: Scalar) -> Option<IntegerSize> {
    let signed = kind.base == Base::Int;
    let bits = kind.bits().filter(|_| is_whole(kind.base))? - u32::from(signed);
    Some(IntegerSize { bits: bits.min(EXACT_BITS), signed })
}

/// The least and the greatest of them.
pub(super) fn whole_range(kind: Scalar) -> Option<(f64, f64)> {
    whole_size(kind).map(range)
}

fn range(IntegerSize { bits, signed }: IntegerSize) -> (f64, f64) {
    let bound = f64::from(bits).exp2();
    (if signed { -bound } else { 0.0 }, bound - 1.0)
}

/// An integer input without a width has 32 bits, which leaves an `f64` room to compute with it.
fn input_size(kind: Scalar) -> Option<IntegerSize> {
    let is_unsized = matches!(kind.base, Base::Int | Base::Uint) && kind.width.is_none();
    whole_size(if is_unsized { Scalar { width: Some(32), ..kind } } else { kind })
}

impl<'a> Lowerer<'a> {
    pub(super) fn input_element(&mut self, value: u32, index: u32) -> Result<Value, Fault> {
        let number = self.draft.node(Node::Element { value, index })?;
        let Some(kind) = self.inputs.types.get(&value).copied() else { return Ok(Value::Real(number)) };
        let element = match input_size(kind) {
            // It is whole already, but so it has no derivative.
            Some(size) => Value::whole_input(self.draft.unary(Unary::Floor, number)?, size, None),
            None => Value::Real(number),
        };
        self.convert(element, kind)
    }

    pub(super) fn input(&mut self, declaration: &Declaration<'a>) -> Lowered<'a, ()> {
        let Declaration { name, role, kind, shape, .. } = declaration;
        self.require_top_level("inputs and params are declared").at(name)?;
        let kind = kind.as_ref().map(|kind| self.scalar_type(kind)).transpose()?;
        if kind.is_some_and(|kind| kind.bits().is_none() && kind.base != Base::Float) {
            return Err(Fault::unsupported("an `input` that is not a real number, an integer or bits"))
                .at(name);
        }
        let whole = kind.and_then(input_size).map(range);
        let shape = shape.iter().map(|axis| self.eval_count(axis)).collect::<Lowered<Vec<_>>>()?;
        let is_scalar = shape.is_empty();
        let trainable = *role == Role::Param;
        let joins = |(value, joined): &(u32, bool)| {
            *joined && self.draft.circuit.values[*value as usize].trainable == trainable
        };
        let element = element_name(name).filter(|(array, _)| {
            is_scalar && whole.is_none() && self.inputs.named.get(array).is_none_or(joins)
        });
        let (value, index) = match element {
            Some((array, index)) => {
                (self.array_element(array, trainable, index, name).at(name)?, index as u32)
            }
            None => {
                let value = self.draft.add_value(name, trainable, shape).at(name)?;
                if let Some((joined, true)) = self.inputs.named.insert(name, (value, false)) {
                    self.draft.circuit.values[joined as usize].name = format!("{name}[]");
                }
                self.draft.circuit.values[value as usize].whole = whole;
                self.inputs
                    .types
                    .extend(kind.filter(|kind| kind.base != Base::Float).map(|kind| (value, kind)));
                (value, 0)
            }
        };
        if !is_scalar {
            return self.scope.declare(name, Value::Input { value, axis: 0, offset: 0 }, Mutability::Fixed);
        }
        let number = self.input_element(value, index).at(name)?;
        let Some(kind) = kind else { return self.scope.declare(name, number, Mutability::Fixed) };
        let variable = self.new_variable(kind, number).at(name)?;
        self.scope.declare(name, Value::Variable(variable), Mutability::Variable)
    }

    /// Makes the input `name` an element of the array that its name points to, and returns that array.
    fn array_element(
        &mut self,
        array: &'a str,
        trainable: bool,
        index: usize,
        name: &str,
    ) -> Result<u32, Fault> {
        let value = match self.inputs.named.get(array) {
            Some((value, _)) => *value,
            None => self.draft.add_value(array, trainable, vec![0])?,
        };
        self.inputs.named.insert(array, (value, true));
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
