//! Numbers in every spelling.

use std::borrow::Cow;

use nom::Parser;
use nom::branch::alt;
use nom::bytes::complete::{take_while, take_while1};
use nom::character::complete::{char, one_of};
use nom::combinator::{not, opt, recognize};
use nom::sequence::{delimited, preceded};
use num_bigint::BigInt;

use super::ast::{ExpressionKind, TimeSpan};
use super::token::{Parsed, Problem, consumed, is_name_part, word};
use super::{Language, Syntax};
use crate::support::diagnostic::Fault;
use crate::support::limits;

/// Each with its nanoseconds, apart from `dt`.
const TIME_UNITS: [(&str, f64); 8] =
    [("dt", 1.0), ("ps", 1e-3), ("ns", 1.0), ("us", 1e3), ("µs", 1e3), ("μs", 1e3), ("ms", 1e6), ("s", 1e9)];

fn digits(input: &str) -> Parsed<'_, &str> {
    let (digits, rest) =
        input.split_at(input.bytes().take_while(|byte| byte.is_ascii_digit() || *byte == b'_').count());
    if digits.is_empty() || digits.starts_with('_') {
        return Err(nom::Err::Error(Problem::Expected(input, "a digit")));
    }
    Ok((rest, digits))
}

/// A decimal number with no sign. The `..` of a range is not its point.
pub(super) fn decimal<'a>(input: &'a str) -> Parsed<'a, ExpressionKind<'a>> {
    let fraction = (char('.'), not(char('.')), opt(digits));
    let mantissa = alt((recognize((digits, opt(fraction))), recognize((char('.'), digits))));
    let exponent = (one_of("eE"), opt(one_of("+-")), digits);
    let (rest, span) = recognize((mantissa, opt(exponent))).parse_complete(input)?;
    if let Ok(small) = span.parse() {
        return Ok((rest, ExpressionKind::Integer(small)));
    }
    let text = if span.contains('_') { Cow::Owned(span.replace('_', "")) } else { Cow::Borrowed(span) };
    if text.bytes().all(|byte| byte.is_ascii_digit()) {
        return Ok((rest, integer(span, &text, 10)?));
    }
    match text.parse::<f64>() {
        Ok(value) if value.is_finite() => Ok((rest, ExpressionKind::Real(value))),
        _ => Err(Problem::wrong(span, Fault::new("the number is too large"))),
    }
}

fn integer<'a>(span: &'a str, digits: &str, radix: u32) -> Result<ExpressionKind<'a>, nom::Err<Problem<'a>>> {
    if digits.len() > limits::DIGITS {
        return Err(Problem::wrong(span, Fault::limit("the number has too many digits", limits::DIGITS)));
    }
    let value = BigInt::parse_bytes(digits.as_bytes(), radix).ok_or_else(|| malformed(span))?;
    Ok(i64::try_from(&value)
        .map_or_else(|_| ExpressionKind::Wide(Box::new((value, None))), ExpressionKind::Integer))
}

fn malformed(span: &str) -> nom::Err<Problem<'_>> {
    let hint = "a name cannot start with a digit, and a product needs `*`";
    Problem::wrong(span, Fault::new("malformed number").hint(hint))
}

/// The number times i.
pub(super) fn imaginary<'a>(
    span: &'a str,
    number: &ExpressionKind<'a>,
) -> Result<ExpressionKind<'a>, nom::Err<Problem<'a>>> {
    match number {
        ExpressionKind::Integer(value) => Ok(ExpressionKind::Imaginary(*value as f64)),
        ExpressionKind::Real(value) => Ok(ExpressionKind::Imaginary(*value)),
        _ => Err(malformed(span)),
    }
}

/// `"0101"`, whose last digit is bit 0.
pub(super) fn bit_string<'a>(input: &'a str) -> Parsed<'a, ExpressionKind<'a>> {
    let parsed: Parsed<'a, &str> =
        delimited(char('"'), take_while1(|c| "01_".contains(c)), char('"')).parse(input);
    let (rest, span) = parsed.map_err(|_| Problem::expected(input, "a string of 0 and 1"))?;
    let digits = span.replace('_', "");
    if digits.len() > limits::BITS {
        return Err(Problem::wrong(span, Fault::limit("too many classical bits", limits::BITS)));
    }
    let value = BigInt::parse_bytes(digits.as_bytes(), 2).ok_or_else(|| malformed(span))?;
    Ok((rest, ExpressionKind::Wide(Box::new((value, Some(digits.len() as u32))))))
}

impl<'a> Syntax<'a> {
    /// A number, with its unit or imaginary mark.
    pub(super) fn number(&self, input: &'a str) -> Parsed<'a, ExpressionKind<'a>> {
        let mut prefixed = preceded(char::<_, ()>('0'), (one_of("xXoObB"), take_while(is_name_part)));
        if let Ok((rest, (mark, digits))) = prefixed.parse_complete(input) {
            let radix = match mark.to_ascii_lowercase() {
                'x' => 16,
                'o' => 8,
                _ => 2,
            };
            return Ok((rest, integer(consumed(input, rest), &digits.replace('_', ""), radix)?));
        }
        let (rest, number) = decimal(input).map_err(|error| match error {
            nom::Err::Error(_) => Problem::expected(input, "a value"),
            failure => failure,
        })?;
        let spaced = self.language == Language::Qasm3;
        let Ok((after, suffix)) = word(if spaced { rest.trim_start_matches([' ', '\t']) } else { rest })
        else {
            return Ok((rest, number));
        };
        let span = consumed(input, after);
        if let Some((_, scale)) = TIME_UNITS.iter().find(|(unit, _)| spaced && *unit == suffix) {
            let length = match number {
                ExpressionKind::Integer(count) => Some(count as f64 * scale),
                ExpressionKind::Real(count) => Some(count * scale),
                _ => None,
            };
            let time = length.map(|length| TimeSpan { length, in_samples: suffix == "dt" });
            return Ok((after, ExpressionKind::Duration(time)));
        }
        match suffix {
            "im" => Ok((after, imaginary(span, &number)?)),
            "j" if self.language == Language::Qcc => Ok((after, imaginary(span, &number)?)),
            _ if rest.starts_with(suffix) => Err(malformed(span)),
            _ => Ok((rest, number)),
        }
    }
}
