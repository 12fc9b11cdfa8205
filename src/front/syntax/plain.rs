//! Plain calls, such as `u3(0.3, -pi/2, 0) q[4];`. Exported OpenQASM is little else, so they are read without a tree.
//!
//! Nothing here is an error: whatever is not plain is left to the full parser.

use std::f64::consts::PI;

use smallvec::SmallVec;

use super::qasm::element;
use super::token::{consumed, word};
use super::{Language, Syntax};

/// Integers with no more digits than this are exact as reals.
const EXACT_DIGITS: usize = 15;

/// A gate on single qubits, whose angles are products and quotients of numbers and `pi`.
#[derive(Default)]
pub(crate) struct PlainCall<'a> {
    pub span: &'a str,
    pub name: &'a str,
    pub angles: SmallVec<[f64; 4]>,
    /// Whether the angles hold only if `pi` has its usual meaning.
    pub uses_pi: bool,
    /// Each register, with the index into it.
    pub operands: SmallVec<[(&'a str, i64); 4]>,
    /// No fewer than its syntax tree would have.
    pub nodes: u64,
}

impl<'a> Syntax<'a> {
    /// Fills `call` and returns the rest of the input, if the next statement is a plain call.
    pub fn plain_call(&self, input: &'a str, call: &mut PlainCall<'a>) -> Option<&'a str> {
        if self.language == Language::Qcc {
            return None;
        }
        let start = self.between_statements(input);
        let (mut rest, name) = word(start).ok()?;
        (call.name, call.uses_pi, call.nodes) = (name, false, 3);
        call.angles.clear();
        call.operands.clear();
        if let Some(inside) = self.after(rest, "(") {
            rest = self.after(self.plain_list(inside, |input| self.plain_angle(input, call))?, ")")?;
        }
        let operand = |input| {
            let (rest, name, index) = element(self.skip(input))?;
            call.operands.push((name, index));
            call.nodes += 4;
            Some(rest)
        };
        rest = self.after(self.plain_list(rest, operand)?, ";")?;
        call.span = consumed(start, rest);
        Some(rest)
    }

    /// No built-in gate has more than five angles or qubits.
    #[inline]
    fn plain_list(
        &self,
        mut input: &'a str,
        mut item: impl FnMut(&'a str) -> Option<&'a str>,
    ) -> Option<&'a str> {
        for _ in 0..5 {
            let rest = item(input)?;
            let Some(next) = self.after(rest, ",") else { return Some(rest) };
            input = next;
        }
        None
    }

    fn plain_angle(&self, input: &'a str, call: &mut PlainCall<'a>) -> Option<&'a str> {
        let negated = self.after(input, "-");
        let (mut rest, mut value, mut is_whole) = self.plain_factor(negated.unwrap_or(input), call)?;
        while let operator @ [b'*' | b'/', ..] = self.skip(rest).as_bytes() {
            let (after, factor, whole) = self.plain_factor(&self.skip(rest)[1..], call)?;
            // Integers have rules of their own.
            if is_whole && whole {
                return None;
            }
            value = if operator[0] == b'*' { value * factor } else { value / factor };
            (rest, is_whole) = (after, false);
            value.is_finite().then_some(())?;
        }
        // Whether 0 keeps a sign depends on its type.
        (negated.is_none() || value != 0.0).then_some(())?;
        call.angles.push(if negated.is_some() { -value } else { value });
        call.nodes += 3;
        Some(rest)
    }

    /// The rest of the input, the value, and whether it is an integer.
    #[inline]
    fn plain_factor(&self, input: &'a str, call: &mut PlainCall<'a>) -> Option<(&'a str, f64, bool)> {
        let input = self.skip(input);
        call.nodes += 1;
        if let Some(rest) = input.strip_prefix("pi") {
            call.uses_pi = true;
            return Some((rest, PI, false));
        }
        let bytes = input.as_bytes();
        let digits =
            |from: usize| from + bytes[from..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        let whole = digits(0);
        let mut end = if bytes.get(whole) == Some(&b'.') { digits(whole + 1) } else { whole };
        if let [b'e' | b'E', sign, ..] = bytes[end..] {
            end = digits(end + 1 + usize::from(matches!(sign, b'+' | b'-')));
        }
        let value: f64 = input[..end].parse().ok()?;
        (whole <= EXACT_DIGITS && value.is_finite()).then(|| (&input[end..], value, end == whole))
    }
}
