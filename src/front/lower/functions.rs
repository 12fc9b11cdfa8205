//! Calls of functions in expressions.

use std::rc::Rc;

use smallvec::SmallVec;

use super::Lowerer;
use super::angles::FixedAngle;
use super::dependent::not_linear;
use super::eval::ALLOCATION;
use super::operators::finite_complex;
use super::value::{Bits, Value};
use crate::front::build::functions::Function;
use crate::front::syntax::ast::Infix;
use crate::ir::circuit::classical::ClassicalOp::{Add, Divide, Multiply, Place, Remainder};
use crate::ir::circuit::classical::IntegerSize;
use crate::ir::circuit::expr::{Angle, Node, Unary};
use crate::ir::circuit::observable::Polynomial;
use crate::ir::circuit::output::Factor;
use crate::support::diagnostic::{Fault, counted};
use crate::support::linalg::C64;

/// A function that is not one of real numbers.
#[derive(Clone, Copy)]
pub(super) enum Special {
    /// `None` is the identity.
    Factor(Option<Factor>),
    Length,
    LengthOfAxis,
    CountOnes,
    Rotate {
        left: bool,
    },
    Signed,
    Quotient,
    Remainder,
    Place,
    Integer,
    RealPart,
    ImaginaryPart,
}

/// Each with its number of arguments.
static QCC_FUNCTIONS: &[(&str, usize, Special)] = &[
    ("X", 1, Special::Factor(Some(Factor::X))),
    ("Y", 1, Special::Factor(Some(Factor::Y))),
    ("Z", 1, Special::Factor(Some(Factor::Z))),
    ("P0", 1, Special::Factor(Some(Factor::P0))),
    ("P1", 1, Special::Factor(Some(Factor::P1))),
    ("I", 1, Special::Factor(None)),
    ("len", 1, Special::Length),
    ("popcount", 1, Special::CountOnes),
    ("signed", 1, Special::Signed),
    ("quotient", 2, Special::Quotient),
    ("remainder", 2, Special::Remainder),
    ("place", 2, Special::Place),
    ("integer", 1, Special::Integer),
];

static QASM_FUNCTIONS: &[(&str, usize, Special)] = &[
    ("sizeof", 1, Special::Length),
    ("sizeof", 2, Special::LengthOfAxis),
    ("popcount", 1, Special::CountOnes),
    ("rotl", 2, Special::Rotate { left: true }),
    ("rotr", 2, Special::Rotate { left: false }),
    ("real", 1, Special::RealPart),
    ("imag", 1, Special::ImaginaryPart),
];

pub(super) enum Builtin {
    Real(Function),
    Special(Special),
}

impl Lowerer<'_> {
    pub(super) fn find_function(&self, name: &str, arguments: usize) -> Result<Builtin, Fault> {
        let own = if self.is_qcc() { QCC_FUNCTIONS } else { QASM_FUNCTIONS };
        let mut named = own.iter().filter(|(known, ..)| *known == name);
        if let Some((.., special)) = named.clone().find(|(_, wanted, _)| *wanted == arguments) {
            return Ok(Builtin::Special(*special));
        }
        match (named.next(), name) {
            (Some((_, wanted, _)), _) => {
                Err(Fault::new(format!("`{name}` takes {}, not {arguments}", counted(*wanted, "argument"))))
            }
            _ => Function::find(name, arguments).map(Builtin::Real).map_err(|fault| match fault.hint {
                Some(_) => fault,
                None if fault.message.starts_with("unknown") => fault
                    .hint("the usual ones are `sin`, `cos`, `exp`, `ln` and `sqrt`")
                    .suggest(name, own.iter().map(|(name, ..)| *name)),
                None => fault,
            }),
        }
    }

    pub(super) fn function(&mut self, name: &str, arguments: Vec<Value>) -> Result<Value, Fault> {
        self.draft.budget.work(ALLOCATION)?;
        let function = match self.find_function(name, arguments.len())? {
            Builtin::Real(function) => function,
            Builtin::Special(special) => return self.special(special, &arguments),
        };
        match (name, &arguments[..]) {
            ("exp", [Value::Complex(number)]) => finite_complex(number.exp()),
            ("sqrt", [Value::Complex(number)]) => finite_complex(number.sqrt()),
            ("conj", [Value::Complex(number)]) => finite_complex(number.conj()),
            ("abs", [Value::Complex(number)]) => finite_complex(number.norm().into()),
            ("pow", [a, b]) => self.binary(Infix::Power, a.clone(), b.clone()),
            ("mod", [a, b]) => self.binary(Infix::Basic(Remainder), a.clone(), b.clone()),
            (_, [array]) if array.is_array() => {
                let items = self.items(array)?.into_iter().map(|item| self.function(name, vec![item]));
                Value::list(items.collect::<Result<_, _>>()?)
            }
            _ => {
                let angles = arguments.into_iter().map(|argument| match self.real(argument)? {
                    Value::Real(angle) => Ok(angle),
                    _ => Err(not_linear()),
                });
                let angles = angles.collect::<Result<SmallVec<[_; 2]>, _>>()?;
                function.apply(&mut self.draft, &angles).map(Value::Real)
            }
        }
    }

    fn special(&mut self, special: Special, arguments: &[Value]) -> Result<Value, Fault> {
        let first = &arguments[0];
        match special {
            Special::Factor(factor) => {
                let qubit = self.numbered_qubit(first)?;
                let identity = || Polynomial::constant(C64::ONE);
                Ok(Value::Observable(Rc::new(
                    factor.map_or_else(identity, |it| Polynomial::factor(qubit, it)),
                )))
            }
            Special::Length => Ok(Value::word(self.length(first)?.into(), None)),
            Special::LengthOfAxis => {
                let length = self.shape(first)?.get(arguments[1].count()?).copied();
                length
                    .map(|length| Value::Int(length as i64))
                    .ok_or_else(|| Fault::new("the array has no such axis"))
            }
            Special::CountOnes | Special::Rotate { .. } if matches!(first, Value::Fixed(_)) => {
                let arguments = [&[self.bit_pattern(first.clone())?], &arguments[1..]].concat();
                let result = self.special(special, &arguments)?;
                Ok(if arguments.len() == 1 {
                    result
                } else {
                    FixedAngle::wrap(result, arguments[0].width().unwrap_or(1))
                })
            }
            Special::CountOnes
                if first.is_measured()
                    || first.integer_type().is_some_and(|it| it.1)
                    || (self.is_qasm3() && matches!(first, Value::Int(..0))) =>
            {
                let bits = self.indexable(first.clone()).and_then(|whole| self.items(&whole))?;
                let bits = [&[Value::Int(0)], &bits[..]].concat();
                self.balanced(&bits, &mut |this, left, right| this.integers(Add, left, right))
            }
            Special::CountOnes => match first.big()?.to_biguint() {
                Some(number) => {
                    self.draft.budget.work(number.bits() / 64)?;
                    Ok(Value::Int(number.count_ones() as i64))
                }
                None => Err(Fault::new("`popcount` needs a number that is not negative")),
            },
            Special::Rotate { left } if arguments[1].is_measured() => {
                let sign = Value::Int(if left { 1 } else { -1 });
                let distance = self.integers(Multiply, arguments[1].clone(), sign)?;
                self.rotated(first.clone(), distance)
            }
            Special::Rotate { left } => {
                let mut bits = self.items(first)?;
                let by = arguments[1].whole()?.checked_rem_euclid(bits.len() as i64).unwrap_or(0) as usize;
                // The first item is the lowest bit, so a turn to the left moves items to the right.
                if left {
                    bits.rotate_right(by)
                } else {
                    bits.rotate_left(by)
                }
                self.pack(bits)
            }
            Special::Signed => {
                let Value::Bits(bits) = first else { return Err(first.mismatch("classical bits")) };
                self.draft.budget.work(bits.bits.len() as u64)?;
                Ok(Value::Bits(Rc::new(Bits { bits: bits.bits.clone(), signed: true })))
            }
            Special::Place => self.integers(Place, first.clone(), arguments[1].clone()),
            Special::Integer => {
                let is_floor = |node: u32| {
                    matches!(self.draft.circuit.exprs.nodes()[node as usize], Node::Unary(Unary::Floor, _))
                };
                let whole = match first.angle()? {
                    Angle::Symbol(node) if is_floor(node) => Angle::Symbol(node),
                    angle => self.draft.unary(Unary::Floor, angle)?,
                };
                Ok(Value::whole_input(whole, IntegerSize { bits: 64, signed: true }, None))
            }
            Special::RealPart => Ok(Value::real(first.complex()?.re)),
            Special::ImaginaryPart => Ok(Value::real(first.complex()?.im)),
            Special::Quotient => self.integers(Divide, first.clone(), arguments[1].clone()),
            Special::Remainder => self.integers(Remainder, first.clone(), arguments[1].clone()),
        }
    }
}
