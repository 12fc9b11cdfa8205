//! The builder's expressions over measured bits.

use std::str::FromStr;

use num_bigint::BigInt;

use super::draft::classical_weight;
use crate::ir::circuit::Bit;
use crate::ir::circuit::classical::{Classical, ClassicalOp};
use crate::ir::spelling::OPERATORS;
use crate::support::diagnostic::Fault;
use crate::support::error::{Error, Result};
use crate::support::limits;

/// An integer of any width that a dynamic circuit computes from its bits. As a condition it holds unless it is 0.
///
/// It is made from an `i64`, from decimal text or from [`Integer::bits`].
#[derive(Debug, Clone)]
pub struct Integer {
    pub(crate) value: Classical,
    depth: usize,
    size: u64,
}

impl Integer {
    /// The unsigned number that these bits hold, the first least significant.
    pub fn bits(bits: &[usize]) -> Self {
        let bits = bits.iter().map(|bit| Bit::try_from(*bit).unwrap_or(Bit::MAX)).collect();
        Self::leaf(Classical::Bits { bits, signed: false })
    }

    /// Joins two integers by one of `+ - * / % & | ^ << >> && || == != < <= > >=`, which mean what they do in C.
    pub fn apply(self, operator: &str, right: impl Into<Self>) -> Result<Self> {
        let op = OPERATORS.iter().find(|(symbol, _)| *symbol == operator);
        let (_, op) = op.ok_or_else(|| Fault::new(format!("`{operator}` is not an operator on integers")))?;
        let right = right.into();
        // Operands are copied, so one that is used twice in each round of a loop would grow exponentially.
        if self.size + right.size > limits::CONDITION_SIZE {
            let cause = "the expression on bits is too large: assign a part of it to a variable";
            return Err(Fault::limit(cause, limits::CONDITION_SIZE).into());
        }
        Ok(self.join(*op, right)?)
    }

    pub(crate) fn leaf(value: Classical) -> Self {
        Self { size: classical_weight(&value), value, depth: 0 }
    }

    pub(crate) fn join(self, op: ClassicalOp, right: Self) -> Result<Self, Fault> {
        let (depth, size) = (self.depth.max(right.depth) + 1, self.size + right.size);
        // The parity of a wide register is a chain with one level for each bit.
        if depth > limits::CONDITION_NESTING {
            return Err(Fault::limit("the expression on bits nests too deeply", limits::CONDITION_NESTING));
        }
        Ok(Self { value: Classical::Binary(op, Box::new(self.value), Box::new(right.value)), depth, size })
    }
}

impl From<i64> for Integer {
    fn from(value: i64) -> Self {
        Self::leaf(Classical::Constant(value.into()))
    }
}

impl FromStr for Integer {
    type Err = Error;

    fn from_str(decimal: &str) -> Result<Self> {
        let value: BigInt =
            decimal.parse().map_err(|_| Error::Value(format!("`{decimal}` is not an integer")))?;
        Ok(Self::leaf(Classical::Constant(value)))
    }
}
