//! Calls of functions in expressions.

use std::rc::Rc;

use smallvec::SmallVec;

use super::Lowerer;
use super::eval::ALLOCATION;
use super::index::word_of;
use super::operators::finite_complex;
use super::value::{Bits, Value};
use crate::front::build::functions::Function;
use crate::front::syntax::ast::Infix;
use crate::ir::circuit::classical::ClassicalOp::{Add, Divide, Remainder};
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
];

static QASM_FUNCTIONS: &[(&str, usize, Special)] = &[
    ("sizeof", 1, Special::Length),
    ("sizeof", 2, Special::LengthOfAxis),
    ("popcount", 1, Special::CountOnes),
    ("rotl", 2, Special::Rotate { left: true }),
    ("rotr", 2, Special::Rotate { left: false }),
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
            (None, "real" | "imag") if !self.is_qcc() => {
                Err(Fault::unsupported(&format!("the function `{name}`")))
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
                let angles = arguments.iter().map(Value::angle).collect::<Result<SmallVec<[_; 2]>, _>>()?;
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
                let length = self.rectangular(first)?.0.get(arguments[1].count()?).copied();
                length
                    .map(|length| Value::Int(length as i64))
                    .ok_or_else(|| Fault::new("the array has no such axis"))
            }
            Special::CountOnes if first.is_measured() => self
                .items(first)?
                .into_iter()
                .try_fold(Value::Int(0), |sum, bit| self.integers(Add, sum, bit)),
            Special::CountOnes => match first.big()?.to_biguint() {
                Some(number) => {
                    self.draft.budget.work(number.bits() / 64)?;
                    Ok(Value::Int(number.count_ones() as i64))
                }
                None => Err(Fault::new("`popcount` needs a number that is not negative")),
            },
            Special::Rotate { left } => {
                let mut bits = self.items(first)?;
                let by = arguments[1].whole()?.checked_rem_euclid(bits.len() as i64).unwrap_or(0) as usize;
                // The first item is the lowest bit, so a turn to the left moves items to the right.
                if left {
                    bits.rotate_right(by)
                } else {
                    bits.rotate_left(by)
                }
                if first.is_measured() { self.gather(bits) } else { word_of(&bits) }
            }
            Special::Signed => {
                let Value::Bits(bits) = first else { return Err(first.mismatch("classical bits")) };
                self.draft.budget.work(bits.bits.len() as u64)?;
                Ok(Value::Bits(Rc::new(Bits { bits: bits.bits.clone(), signed: true })))
            }
            Special::Quotient => self.integers(Divide, first.clone(), arguments[1].clone()),
            Special::Remainder => self.integers(Remainder, first.clone(), arguments[1].clone()),
        }
    }
}
