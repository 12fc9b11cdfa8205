//! How names and operators are written. The printer, the drawings and the parsers share it.

use super::circuit::classical::ClassicalOp;
use super::circuit::expr::{Binary, Unary};

pub(crate) static OPERATORS: &[(&str, ClassicalOp)] = &[
    ("+", ClassicalOp::Add),
    ("-", ClassicalOp::Subtract),
    ("*", ClassicalOp::Multiply),
    ("/", ClassicalOp::Divide),
    ("%", ClassicalOp::Remainder),
    ("&", ClassicalOp::BitAnd),
    ("|", ClassicalOp::BitOr),
    ("^", ClassicalOp::BitXor),
    ("<<", ClassicalOp::ShiftLeft),
    (">>", ClassicalOp::ShiftRight),
    ("&&", ClassicalOp::And),
    ("||", ClassicalOp::Or),
    ("==", ClassicalOp::Equal),
    ("!=", ClassicalOp::NotEqual),
    ("<", ClassicalOp::Less),
    ("<=", ClassicalOp::LessEqual),
    (">", ClassicalOp::Greater),
    (">=", ClassicalOp::GreaterEqual),
];

impl ClassicalOp {
    pub fn symbol(self) -> &'static str {
        OPERATORS.iter().find(|(_, known)| *known == self).map_or("", |(symbol, _)| symbol)
    }
}

impl Unary {
    /// The name of the function. `Negate` is written as a sign instead.
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

impl Binary {
    /// The sign between the operands, or the name of the function.
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::Power => "**",
            Self::Atan2 => "atan2",
            Self::Least => "min",
            Self::Greatest => "max",
        }
    }
}

pub(crate) fn is_name_start(c: char) -> bool {
    c == '_' || c.is_alphabetic()
}

pub(crate) fn is_name_part(c: char) -> bool {
    // macOS and mathematicians write accents as marks of their own.
    c == '_' || c.is_alphanumeric() || matches!(c, '\u{300}'..='\u{36f}')
}

/// Whether a name can be written without backquotes.
pub(crate) fn is_plain_name(name: &str) -> bool {
    name.starts_with(is_name_start) && name.chars().all(is_name_part)
}
