//! What an expression stands for while a program is lowered.

use std::rc::Rc;

use num_bigint::BigInt;

use crate::front::build::integer::Integer;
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
    /// Its length is not kept, since time changes no state.
    Duration,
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
}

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

/// An integer that a run computes from its bits.
#[derive(Debug, Clone)]
pub(super) struct Measured {
    pub integer: Integer,
    /// Set if the integer is known to be unsigned and this wide.
    pub width: Option<u32>,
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

    /// Whether only a run knows it.
    pub fn is_measured(&self) -> bool {
        matches!(self, Self::Bits(_) | Self::Measured(_))
    }

    /// The width of an unsigned integer that has one.
    pub fn width(&self) -> Option<u32> {
        match self {
            Self::Word(word) => word.width.filter(|_| !word.signed),
            Self::Bits(bits) if !bits.signed => Some(bits.bits.len() as u32),
            Self::Measured(measured) => measured.width,
            _ => None,
        }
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
            Self::Duration => "a duration",
            Self::Range(_) => "a range",
            Self::List(_) | Self::Input { .. } => "an array",
            Self::Qubit(_) => "a qubit",
            Self::Qubits(_) => "a register of qubits",
            Self::Bits(_) => "classical bits",
            Self::Measured(_) => "a number computed from bits",
            Self::Observable(_) => "an observable",
        }
    }
}
