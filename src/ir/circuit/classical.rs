//! Integer expressions over classical bits, evaluated while a dynamic circuit runs.

use num_bigint::BigInt;

use super::Bit;

/// An integer of any width. As a condition it holds when it is not 0; comparisons give 0 or 1.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Classical {
    Constant(BigInt),
    /// Least significant first; in two's complement when `signed`.
    Bits {
        bits: Vec<Bit>,
        signed: bool,
    },
    Binary(ClassicalOp, Box<Classical>, Box<Classical>),
}

/// Negation and the two complements are spelled with `Subtract`, `Equal` and `BitXor`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ClassicalOp {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    BitAnd,
    BitOr,
    BitXor,
    ShiftLeft,
    ShiftRight,
    And,
    Or,
    Equal,
    NotEqual,
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
}

/// Keeps a shift by a measured amount from exhausting memory.
const LONGEST_SHIFT: u32 = 1 << 20;

impl Classical {
    /// The value for these bits, or why there is none.
    pub fn evaluate(&self, bit: &impl Fn(Bit) -> bool) -> Result<BigInt, &'static str> {
        match self {
            Self::Constant(value) => Ok(value.clone()),
            Self::Bits { bits, signed } => {
                let mut value = BigInt::ZERO;
                for (place, _) in bits.iter().enumerate().filter(|(_, index)| bit(**index)) {
                    value.set_bit(place as u64, true);
                }
                if *signed && bits.last().is_some_and(|top| bit(*top)) {
                    value -= BigInt::from(1) << bits.len();
                }
                Ok(value)
            }
            Self::Binary(op, left, right) => {
                let left = left.evaluate(bit)?;
                match (op, left != BigInt::ZERO) {
                    (ClassicalOp::And, false) => Ok(0.into()),
                    (ClassicalOp::Or, true) => Ok(1.into()),
                    _ => op.apply(left, right.evaluate(bit)?),
                }
            }
        }
    }

    /// Calls `visit` with every bit that the expression reads.
    pub fn for_each_bit(&self, visit: &mut impl FnMut(Bit)) {
        match self {
            Self::Constant(_) => {}
            Self::Bits { bits, .. } => bits.iter().copied().for_each(visit),
            Self::Binary(_, left, right) => {
                left.for_each_bit(visit);
                right.for_each_bit(visit);
            }
        }
    }
}

impl ClassicalOp {
    pub fn compares(self) -> bool {
        matches!(
            self,
            Self::Equal | Self::NotEqual | Self::Less | Self::LessEqual | Self::Greater | Self::GreaterEqual
        )
    }

    /// Whether the result is always 0 or 1.
    pub fn gives_truth(self) -> bool {
        self.compares() || matches!(self, Self::And | Self::Or)
    }

    pub fn apply(self, left: BigInt, right: BigInt) -> Result<BigInt, &'static str> {
        let shift =
            || u32::try_from(&right).ok().filter(|by| *by <= LONGEST_SHIFT).ok_or("a shift is out of range");
        let truth = |holds: bool| BigInt::from(u8::from(holds));
        Ok(match self {
            Self::Divide | Self::Remainder if right == BigInt::ZERO => return Err("division by zero"),
            Self::Add => left + right,
            Self::Subtract => left - right,
            Self::Multiply => left * right,
            Self::Divide => left / right,
            Self::Remainder => left % right,
            Self::BitAnd => left & right,
            Self::BitOr => left | right,
            Self::BitXor => left ^ right,
            Self::ShiftLeft => left << shift()?,
            Self::ShiftRight => left >> shift()?,
            Self::And => truth(left != BigInt::ZERO && right != BigInt::ZERO),
            Self::Or => truth(left != BigInt::ZERO || right != BigInt::ZERO),
            Self::Equal => truth(left == right),
            Self::NotEqual => truth(left != right),
            Self::Less => truth(left < right),
            Self::LessEqual => truth(left <= right),
            Self::Greater => truth(left > right),
            Self::GreaterEqual => truth(left >= right),
        })
    }
}
