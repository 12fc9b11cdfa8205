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
    /// The number of a node of the circuit's expressions, which is whole.
    Symbol {
        node: u32,
        size: IntegerSize,
    },
    Binary(ClassicalOp, Box<Classical>, Box<Classical>),
}

/// An integer is less than 2^`bits`. It is at least -2^`bits` if `signed`, and otherwise at least 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct IntegerSize {
    pub bits: u32,
    pub signed: bool,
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
    /// The place of an index in something of a given length. A negative index counts from the end.
    Place,
}

/// Keeps a shift by a measured amount from exhausting memory.
const LONGEST_SHIFT: u32 = 1 << 20;

impl Classical {
    /// The value for these bits and these numbers of nodes, or why there is none.
    pub fn evaluate(
        &self,
        bit: &impl Fn(Bit) -> bool,
        number: &impl Fn(u32) -> f64,
    ) -> Result<BigInt, &'static str> {
        match self {
            Self::Symbol { node, .. } => match number(*node) {
                number if number.abs() < 2f64.powi(64) => Ok((number as i128).into()),
                _ => Err("an input gives no integer of 64 bits"),
            },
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
                let left = left.evaluate(bit, number)?;
                match (op, left != BigInt::ZERO) {
                    (ClassicalOp::And, false) => Ok(0.into()),
                    (ClassicalOp::Or, true) => Ok(1.into()),
                    _ => op.apply(left, right.evaluate(bit, number)?),
                }
            }
        }
    }

    /// Calls `visit` with every bit that the expression reads.
    pub fn for_each_bit(&self, visit: &mut impl FnMut(Bit)) {
        match self {
            Self::Constant(_) | Self::Symbol { .. } => {}
            Self::Bits { bits, .. } => bits.iter().copied().for_each(visit),
            Self::Binary(_, left, right) => {
                left.for_each_bit(visit);
                right.for_each_bit(visit);
            }
        }
    }

    /// Calls `visit` with every node that the expression reads.
    pub fn for_each_node(&self, visit: &mut impl FnMut(u32)) {
        match self {
            Self::Constant(_) | Self::Bits { .. } => {}
            Self::Symbol { node, .. } => visit(*node),
            Self::Binary(_, left, right) => {
                left.for_each_node(visit);
                right.for_each_node(visit);
            }
        }
    }

    /// A bound on its value, whatever the bits and the inputs are.
    pub fn size(&self) -> IntegerSize {
        match self {
            Self::Constant(value) if *value < BigInt::ZERO => {
                IntegerSize { bits: (!value).bits() as u32, signed: true }
            }
            Self::Constant(value) => IntegerSize { bits: value.bits() as u32, signed: false },
            Self::Bits { bits, signed } => {
                IntegerSize { bits: (bits.len() as u32).saturating_sub((*signed).into()), signed: *signed }
            }
            Self::Symbol { size, .. } => *size,
            Self::Binary(op, left, right) => op.size(left.size(), right.size(), right.constant()),
        }
    }

    /// The value of a small constant that is not negative.
    pub fn constant(&self) -> Option<u32> {
        if let Self::Constant(value) = self { value.try_into().ok() } else { None }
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

    /// The size of the result, from those of the operands and from the right one if it is a constant.
    pub fn size(self, left: IntegerSize, right: IntegerSize, constant: Option<u32>) -> IntegerSize {
        let (wider, signed) = (left.bits.max(right.bits), left.signed || right.signed);
        // The product or quotient of two negative numbers may reach the bound.
        let reaches = u32::from(left.signed && right.signed);
        let (bits, signed) = match self {
            Self::Add => (wider.saturating_add(1), signed),
            Self::Subtract => (wider.saturating_add(signed.into()), true),
            Self::Multiply => (left.bits.saturating_add(right.bits).saturating_add(reaches), signed),
            Self::Divide => (left.bits.saturating_add(reaches), signed),
            Self::Remainder => (left.bits.min(right.bits), left.signed),
            Self::BitAnd if !signed => (left.bits.min(right.bits), false),
            Self::BitAnd if !left.signed => (left.bits, false),
            Self::BitAnd if !right.signed => (right.bits, false),
            Self::BitAnd | Self::BitOr | Self::BitXor => (wider, signed),
            Self::ShiftLeft => {
                let most = constant.unwrap_or((1 << right.bits.min(31)) - 1);
                (left.bits.saturating_add(most), left.signed)
            }
            Self::ShiftRight => (left.bits.saturating_sub(constant.unwrap_or(0)), left.signed),
            Self::Place => (right.bits, false),
            _ => (1, false),
        };
        IntegerSize { bits, signed }
    }

    pub fn apply(self, left: BigInt, right: BigInt) -> Result<BigInt, &'static str> {
        let shift =
            || u32::try_from(&right).ok().filter(|by| *by <= LONGEST_SHIFT).ok_or("a shift is out of range");
        let truth = |holds: bool| BigInt::from(u8::from(holds));
        Ok(match self {
            Self::Divide | Self::Remainder if right == BigInt::ZERO => return Err("division by zero"),
            Self::Place if left >= right || -&left > right => {
                return Err("an index is out of range, or picks a qubit that its operation has already");
            }
            Self::Place => (left + &right) % right,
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
