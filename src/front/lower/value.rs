//! What an expression stands for while a program is lowered.

use std::rc::Rc;

use num_bigint::BigInt;

use super::alternatives::Alternatives;
use super::angles::FixedAngle;
use super::assign::VariablePart;
use super::dependent::{DependentReal, not_linear};
use super::variables::SharedVariable;
use crate::front::build::integer::Integer;
use crate::front::syntax::ast::TimeSpan;
use crate::ir::circuit::classical::{Classical, IntegerSize};
use crate::ir::circuit::expr::Angle;
use crate::ir::circuit::observable::Polynomial;
use crate::ir::circuit::{Bit, Qubit};
use crate::support::diagnostic::Fault;
use crate::support::limits;
use crate::support::linalg::C64;

#[derive(Debug, Clone)]
pub(super) enum Value {
    Int(i64),
    Word(Rc<Word>),
    Real(Angle),
    Complex(C64),
    Fixed(Rc<FixedAngle>),
    Dependent(Rc<DependentReal>),
    /// A stretch has no length, and neither has what is computed from one.
    Duration(Option<TimeSpan>),
    Range(Progression),
    List(Rc<ListValue>),
    /// The part of an `input` or `param` that starts at a flat offset and has the axes from `axis` on.
    Input {
        value: u32,
        axis: u32,
        offset: u32,
    },
    /// One of OpenQASM's qubits. In the qcc language a qubit is a number.
    Qubit(Qubit),
    Qubits(Rc<[Qubit]>),
    Bits(Rc<Bits>),
    Measured(Rc<Measured>),
    Observable(Rc<Polynomial>),
    /// A reference, which is what a name or an array holds. An expression gives its value instead.
    Variable(SharedVariable),
    /// A reference too.
    Part(Rc<VariablePart>),
    Alternatives(Rc<Alternatives>),
}

/// The width of an integer, and whether it is signed.
pub(super) type IntegerType = (u32, bool);

/// A known integer that has a declared width, or that 64 bits do not hold.
#[derive(Debug)]
pub(super) struct Word {
    pub value: BigInt,
    pub width: Option<u32>,
    pub signed: bool,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Progression {
    pub start: i64,
    pub step: i64,
    pub count: u64,
}

#[derive(Debug)]
pub(super) struct ListValue {
    pub items: Vec<Value>,
    axes: usize,
}

/// Classical bits, which can be read as an integer and written.
#[derive(Debug)]
pub(super) struct Bits {
    pub bits: Vec<Bit>,
    pub signed: bool,
}

/// An integer that a run computes from its bits and its inputs.
#[derive(Debug, Clone)]
pub(super) struct Measured {
    pub integer: Integer,
    pub kind: Option<IntegerType>,
}

impl Progression {
    /// `end` is excluded.
    pub fn new(start: i64, end: i128, step: i64) -> Result<Self, Fault> {
        if step == 0 {
            return Err(Fault::new("the step of a range is 0").hint("leave the step out to count by 1"));
        }
        let distance = ((end - i128::from(start)) * i128::from(step.signum())).max(0) as u128;
        let count = distance.div_ceil(step.unsigned_abs().into());
        Ok(Self { start, step, count: count.try_into().unwrap_or(u64::MAX) })
    }

    pub fn at(self, place: u64) -> i64 {
        self.start.wrapping_add(self.step.wrapping_mul(place as i64))
    }
}

impl Value {
    pub fn real(value: f64) -> Self {
        Self::Real(Angle::Constant(value))
    }

    pub fn truth(holds: bool) -> Self {
        Self::Int(holds.into())
    }

    pub fn word(value: BigInt, width: Option<u32>) -> Self {
        match i64::try_from(&value) {
            Ok(small) if width.is_none() => Self::Int(small),
            _ => Self::Word(Rc::new(Word { value, width, signed: false })),
        }
    }

    pub fn bits(bits: Vec<Bit>) -> Self {
        Self::Bits(Rc::new(Bits { bits, signed: false }))
    }

    pub fn measured(integer: Integer, kind: Option<IntegerType>) -> Self {
        Self::Measured(Rc::new(Measured { integer, kind }))
    }

    /// An expression whose number is whole, as an integer.
    pub fn whole_input(angle: Angle, size: IntegerSize, kind: Option<IntegerType>) -> Self {
        match angle {
            Angle::Constant(number) => Self::word(super::integers::nearest_integer(number), None),
            Angle::Symbol(node) => Self::measured(Integer::leaf(Classical::Symbol { node, size }), kind),
        }
    }

    pub fn list(items: Vec<Self>) -> Result<Self, Fault> {
        let axes = |item: &Self| if let Self::List(list) = item { list.axes } else { 0 };
        let axes = 1 + items.iter().map(axes).max().unwrap_or(0);
        if axes > limits::AXES {
            return Err(Fault::limit("too many axes", limits::AXES));
        }
        Ok(Self::List(Rc::new(ListValue { items, axes })))
    }

    pub fn is_array(&self) -> bool {
        matches!(self, Self::List(_) | Self::Range(_) | Self::Input { .. })
    }

    pub fn is_integer(&self) -> bool {
        matches!(self, Self::Int(_) | Self::Word(_))
    }

    /// Whether it is an integer that only a run knows.
    pub fn is_measured(&self) -> bool {
        matches!(self, Self::Bits(_) | Self::Measured(_))
    }

    /// Whether it is a number that a later change of some bits would change.
    pub fn reads_bits(&self) -> bool {
        match self {
            Self::Bits(_) | Self::Dependent(_) => true,
            Self::Fixed(angle) => angle.value.reads_bits(),
            Self::Measured(measured) => {
                let mut reads = false;
                measured.integer.value.for_each_bit(&mut |_| reads = true);
                reads
            }
            _ => false,
        }
    }

    /// The value itself, unless a run chooses it.
    pub fn first_alternative(&self) -> &Self {
        if let Self::Alternatives(alternatives) = self {
            alternatives.items[0].first_alternative()
        } else {
            self
        }
    }

    pub fn integer_type(&self) -> Option<IntegerType> {
        match self {
            Self::Word(word) => word.width.map(|width| (width, word.signed)),
            Self::Bits(bits) => Some((bits.bits.len() as u32, bits.signed)),
            Self::Measured(measured) => measured.kind,
            _ => None,
        }
    }

    /// The width of an unsigned integer that has one.
    pub fn width(&self) -> Option<u32> {
        self.integer_type().and_then(|(width, signed)| (!signed).then_some(width))
    }

    /// The small negative number that a wide unsigned integer has wrapped around from, as `n - 1` does at 0.
    pub fn wrapped_negative(&self) -> Option<i64> {
        let Self::Word(word) = self else { return None };
        let width = self.width().filter(|width| *width >= 32 && word.value.bits() == u64::from(*width))?;
        i16::try_from(&word.value - (BigInt::from(1) << width)).ok().map(i64::from)
    }

    /// A known index, which may count from the end.
    #[inline]
    pub fn index(&self) -> Result<i64, Fault> {
        self.wrapped_negative().map_or_else(|| self.whole(), Ok)
    }

    /// A known whole number.
    #[inline]
    pub fn whole(&self) -> Result<i64, Fault> {
        match self {
            Self::Int(value) => Ok(*value),
            _ => i64::try_from(self.big()?).map_err(|_| Fault::limit("the number is too large", "2^63")),
        }
    }

    /// A known whole number of any size.
    pub fn big(&self) -> Result<BigInt, Fault> {
        match *self {
            Self::Int(value) => Ok(value.into()),
            Self::Word(ref word) => Ok(word.value.clone()),
            Self::Real(Angle::Constant(value)) if value.fract() != 0.0 => {
                Err(Fault::new(format!("expected a whole number, found {value}"))
                    .hint("round it with `floor`"))
            }
            Self::Real(Angle::Constant(value)) if value.abs() < i128::MAX as f64 => {
                Ok((value as i128).into())
            }
            Self::Real(Angle::Constant(_)) => Err(Fault::limit("the number is too large", "2^63")),
            _ => Err(self.mismatch("a whole number")),
        }
    }

    /// How many there are of something.
    pub fn count(&self) -> Result<usize, Fault> {
        let count = self.whole()?;
        usize::try_from(count).map_err(|_| Fault::new(format!("expected a count, found {count}")))
    }

    #[inline]
    pub fn angle(&self) -> Result<Angle, Fault> {
        match self {
            Self::Real(angle) => Ok(*angle),
            Self::Int(value) => Ok(Angle::Constant(*value as f64)),
            Self::Word(word) if word.value.bits() < 1024 => {
                let digits = word.value.magnitude().iter_u64_digits().rev();
                let size = digits.fold(0.0, |sum, digit| sum * 2f64.powi(64) + digit as f64);
                Ok(Angle::Constant(if word.value < BigInt::ZERO { -size } else { size }))
            }
            Self::Word(_) => Err(Fault::new("the number is too large")),
            Self::Fixed(angle) => angle.radians(),
            Self::Complex(number) if number.im == 0.0 => Ok(Angle::Constant(number.re)),
            _ => Err(self.mismatch("a real number")),
        }
    }

    /// A known real number.
    pub fn number(&self) -> Result<f64, Fault> {
        match self.angle()? {
            Angle::Constant(value) => Ok(value),
            Angle::Symbol(_) => Err(self.mismatch("a constant")),
        }
    }

    pub fn complex(&self) -> Result<C64, Fault> {
        if let Self::Complex(number) = self { Ok(*number) } else { self.number().map(C64::from) }
    }

    /// Whether a known condition holds.
    pub fn holds(&self) -> Result<bool, Fault> {
        if let Self::Word(word) = self { Ok(word.value != BigInt::ZERO) } else { Ok(self.number()? != 0.0) }
    }

    #[cold]
    pub fn mismatch(&self, wanted: &str) -> Fault {
        let fault = Fault::new(format!("expected {wanted}, found {}", self.description()));
        match self {
            Self::Real(Angle::Symbol(_)) => {
                fault.hint("inputs and params can only be angles and amplitudes; use a `const` here")
            }
            Self::Dependent(_) if wanted.contains("number") => not_linear(),
            Self::Alternatives(_) => Fault::unsupported("an index that only a run knows, in this place")
                .hint("test the index with `switch`, or fix an input with `-D`"),
            Self::Measured(_) if wanted.contains("number") && !self.reads_bits() => {
                Fault::unsupported(&format!("an integer input in place of {wanted}"))
                    .hint("fix the input when the program is read, with `-D` or `define`")
            }
            Self::Bits(_) | Self::Measured(_) if wanted.contains("number") => {
                Fault::unsupported(&format!("measured bits in place of {wanted}"))
                    .hint("test the bits with `if`")
            }
            _ if self.is_array() => fault.hint("pick one element with an index, such as `[0]`"),
            _ => fault.hint(format!("write {wanted} here")),
        }
    }

    pub fn description(&self) -> &'static str {
        match self {
            Self::Int(_) | Self::Word(_) | Self::Real(Angle::Constant(_)) => "a number",
            Self::Real(Angle::Symbol(_)) => "a number that is bound later",
            Self::Complex(_) => "a complex number",
            Self::Fixed(_) => "an angle",
            Self::Variable(_) | Self::Part(_) => "a variable",
            Self::Alternatives(alternatives) => alternatives.items[0].description(),
            Self::Duration(_) => "a duration",
            Self::Range(_) => "a range",
            Self::List(_) | Self::Input { .. } => "an array",
            Self::Qubit(_) => "a qubit",
            Self::Qubits(_) => "a register of qubits",
            Self::Bits(_) => "classical bits",
            Self::Measured(_) | Self::Dependent(_) => "a number computed from bits",
            Self::Observable(_) => "an observable",
        }
    }
}
