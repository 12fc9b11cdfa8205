//! OpenQASM's scalar types, and what a cast or an assignment makes of a value.

use super::Lowerer;
use super::report::{At, Lowered};
use super::value::Value;
use crate::front::build::draft::finite;
use crate::front::syntax::ast::{Base, Type};
use crate::ir::circuit::classical::ClassicalOp::NotEqual;
use crate::ir::circuit::expr::Angle;
use crate::support::diagnostic::{Fault, counted};
use crate::support::limits;
use crate::support::linalg::C64;

/// The bits of an `int` or a `uint` that is declared without a width.
pub(super) const MACHINE_BITS: u32 = 64;
/// The same for an `angle`. It is a little coarser than an `f64`, so that `7 * pi / 8` is exact.
const ANGLE_BITS: u32 = 48;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Scalar {
    pub base: Base,
    /// At least 1.
    pub width: Option<u32>,
}

impl Scalar {
    pub const INT: Self = Self { base: Base::Int, width: None };
    pub const BOOL: Self = Self { base: Base::Bool, width: None };
    pub const FLOAT: Self = Self { base: Base::Float, width: None };

    /// The type that holds the value as it is.
    pub fn of(value: &Value) -> Self {
        let (base, width) = match (value, value.integer_type()) {
            (Value::Variable(variable), _) => return variable.borrow().kind,
            (Value::Part(part), _) => (Base::Bit, Some(part.places.len() as u32)),
            (Value::Fixed(angle), _) => (Base::Angle, Some(angle.width)),
            (Value::Real(_) | Value::Dependent(_), _) => (Base::Float, None),
            (Value::Complex(_), _) => (Base::Complex, None),
            (Value::Duration(_), _) => (Base::Duration, None),
            (_, Some((width, signed))) => (if signed { Base::Int } else { Base::Uint }, Some(width)),
            (_, None) => (Base::Int, None),
        };
        Self { base, width }
    }

    /// How many bits it has, if it is made of bits.
    pub fn bits(self) -> Option<u32> {
        match self.base {
            Base::Bool => Some(1),
            Base::Bit => self.width.or(Some(1)),
            Base::Int | Base::Uint => self.width.or(Some(MACHINE_BITS)),
            Base::Angle => self.width.or(Some(ANGLE_BITS)),
            Base::Qubit | Base::Float | Base::Complex | Base::Duration => None,
        }
    }

    /// What a variable holds until it is given a value.
    pub fn zero(self) -> Value {
        if self.base == Base::Duration { Value::Duration(None) } else { Value::Int(0) }
    }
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
    pub(super) fn convert(&mut self, value: Value, kind: Scalar) -> Result<Value, Fault> {
        let Scalar { base, width } = kind;
        let rounded = |number: f64| if width == Some(32) { f64::from(number as f32) } else { number };
        match (base, &value) {
            (Base::Int, Value::Int(_)) if width.is_none() => Ok(value),
            (Base::Duration, Value::Duration(_)) => Ok(value),
            (Base::Duration, _) => Err(value.mismatch("a duration")),
            (Base::Qubit, _) => Err(Fault::new("a qubit cannot be given a value")),
            (Base::Bool, _) => match self.condition(value)? {
                known if !known.is_measured() => Ok(Value::word(known.holds()?.into(), Some(1))),
                lone if lone.width() == Some(1) => Ok(lone),
                other => self.integers(NotEqual, other, Value::Int(0)).and_then(|it| self.with_width(it, 1)),
            },
            (Base::Float, _) => match self.real(value)? {
                Value::Real(Angle::Constant(number)) => finite(rounded(number)).map(Value::Real),
                later => Ok(later),
            },
            (Base::Complex, _) => {
                let number = value.complex()?;
                super::operators::finite_complex(C64::new(rounded(number.re), rounded(number.im)))
            }
            (Base::Angle, _) => self.fixed_angle(value, kind.bits().unwrap_or(ANGLE_BITS), width.is_some()),
            (Base::Bit, Value::Fixed(angle)) if kind.bits() == Some(angle.width) => self.angle_bits(angle),
            (Base::Bit, Value::Fixed(angle)) => {
                let fault = format!(
                    "the angle has {}, not {}",
                    counted(angle.width as usize, "bit"),
                    width.unwrap_or(1)
                );
                Err(Fault::new(fault).hint("take a slice of it, or cast it to a narrower angle first"))
            }
            (Base::Bit, Value::Real(_) | Value::Dependent(_)) => {
                Err(Fault::new("a `float` cannot be cast to bits")
                    .hint("cast it to an `int` or an `angle` first"))
            }
            (_, Value::Real(_) | Value::Dependent(_) | Value::Fixed(_)) => {
                let whole = self.whole_part(value)?;
                self.convert(whole, kind)
            }
            (Base::Bit, _) => self.truncated(value, width.unwrap_or(1), false),
            (_, _) if width.is_some() => self.truncated(value, width.unwrap_or(1), base == Base::Int),
            (Base::Uint, _) => {
                // Registers of any width are copied into plain integers.
                let own = if value.is_measured() { value.width() } else { Some(value.big()?.bits() as u32) };
                self.truncated(value, own.unwrap_or(0).max(MACHINE_BITS), false)
            }
            _ if value.is_measured() => self.integer(value).map(|integer| Value::measured(integer, None)),
            _ => Ok(Value::word(value.big()?, None)),
        }
    }

    /// Nested lists of this shape, with what `element` makes of each element of the value.
    pub(super) fn map_array(
        &mut self,
        value: Value,
        shape: &[usize],
        element: &mut impl FnMut(&mut Self, Value) -> Result<Value, Fault>,
    ) -> Result<Value, Fault> {
        let [length, inner @ ..] = shape else { return element(self, value) };
        let items = self.row(&value, *length)?;
        Value::list(
            items.into_iter().map(|item| self.map_array(item, inner, element)).collect::<Result<_, _>>()?,
        )
    }

    /// The items of a value that is to fill an array of this length.
    pub(super) fn row(&mut self, value: &Value, length: usize) -> Result<Vec<Value>, Fault> {
        if matches!(value, Value::Int(_) | Value::Real(_) | Value::Fixed(_)) {
            return Err(value.mismatch("an array"));
        }
        match self.length(value)? {
            found if found == length as u64 => self.items(value),
            found => Err(Fault::new(format!("expected {}, found {found}", counted(length, "element")))),
        }
    }
}
