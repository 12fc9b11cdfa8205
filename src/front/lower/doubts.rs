//! Warnings about OpenQASM that runs, but almost surely does not say what its writer meant.

use num_bigint::BigInt;

use super::Lowerer;
use super::report::Lowered;
use super::types::Scalar;
use super::value::Value;
use crate::front::syntax::Language;
use crate::front::syntax::ast::{
    Base, Callee, Definition, Expression, ExpressionKind, Infix, Statement, StatementKind,
};
use crate::ir::circuit::classical::ClassicalOp::{BitXor, Divide, Equal, NotEqual};
use crate::ir::circuit::inspect::check_distinct;
use crate::support::diagnostic::{Fault, counted};

/// An operation on integers that is a mistake if its result is wanted as a real number.
#[derive(Clone, Copy)]
pub(super) struct Doubt<'a> {
    span: &'a str,
    message: &'static str,
    hint: &'static str,
}

impl<'a> Lowerer<'a> {
    /// Evaluates what is to be stored in this type.
    #[inline]
    pub(super) fn eval_for(&mut self, kind: Scalar, expr: &Expression<'a>) -> Lowered<'a, Value> {
        let outer = self.doubt.take();
        let value = self.eval(expr)?;
        let doubt = std::mem::replace(&mut self.doubt, outer);
        if matches!(kind.base, Base::Float | Base::Angle | Base::Complex) {
            doubt.into_iter().for_each(|it| self.warn(it.span, Fault::new(it.message).hint(it.hint)));
        }
        self.check_fit(kind, expr, &value);
        Ok(value)
    }

    /// Runs `inner`, whose result is meant to be whole.
    pub(super) fn without_doubt<T>(&mut self, inner: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.doubt;
        let result = inner(self);
        self.doubt = outer;
        result
    }

    /// Warns if the type cannot hold a literal or a register.
    pub(super) fn check_fit(&mut self, kind: Scalar, expr: &Expression<'a>, value: &Value) {
        if self.is_qcc() {
            return;
        }
        if kind.base == Base::Float {
            return self.check_sign(expr.span, value);
        }
        let Some(width) = kind.bits() else { return };
        let is_integer = matches!(kind.base, Base::Int | Base::Uint);
        let is_register = kind.base == Base::Bit && expr.root_name().is_some();
        let fault = match (&expr.kind, value) {
            (ExpressionKind::List(items), Value::List(list)) => {
                return items
                    .iter()
                    .zip(&list.items)
                    .for_each(|(expr, item)| self.check_fit(kind, expr, item));
            }
            (ExpressionKind::Wide(_), _) if value.width().is_some() && !is_integer => {
                value.width().filter(|own| *own != width).map(|own| other_width(own, width))
            }
            (_, Value::Bits(bits)) if is_register && bits.bits.len() != width as usize => {
                (bits.bits.len() > width as usize).then(|| other_width(bits.bits.len() as u32, width))
            }
            (ExpressionKind::Integer(_) | ExpressionKind::Wide(_), _)
                if kind.base == Base::Bit || (is_integer && kind.width.is_some()) =>
            {
                let sign = u64::from(kind.base == Base::Int && value.width().is_none());
                value.big().is_ok_and(|number| number.bits() + sign > width.into()).then(|| {
                    Fault::new(format!("the number does not fit in {}", counted(width as usize, "bit")))
                        .hint("only its lowest bits are kept, so widen the type")
                })
            }
            (ExpressionKind::Real(number), _) if is_integer && number.fract() != 0.0 => Some(
                Fault::new("an integer drops the fraction of this number")
                    .hint("declare a `float` to keep it"),
            ),
            _ => None,
        };
        fault.into_iter().for_each(|fault| self.warn(expr.span, fault));
    }

    fn check_sign(&mut self, span: &'a str, value: &Value) {
        if let Some(meant) = value.wrapped_negative() {
            let fault = Fault::new(format!(
                "this unsigned integer has wrapped around, and is huge instead of {meant}"
            ));
            self.warn(span, fault.hint("use an `int`, which can be negative"));
        }
    }

    /// Looks at an operator before it is applied. `written` is the text of its right operand.
    pub(super) fn check_operator(
        &mut self,
        span: &'a str,
        op: Infix,
        left: &Value,
        right: &Value,
        written: &Expression,
    ) {
        let Infix::Basic(op) = op else { return };
        if let (Value::Real(_), whole) | (whole, Value::Real(_)) = (left, right) {
            return self.check_sign(span, whole);
        }
        let is_three = self.language == Language::Qasm3;
        match op {
            Divide if is_three && left.is_integer() => {
                let inexact = match (left.big(), right.big()) {
                    (Ok(a), Ok(b)) => b != BigInt::ZERO && a % b != BigInt::ZERO,
                    _ => right.is_measured(),
                };
                let (message, hint) = (
                    "`/` between integers drops the remainder",
                    "write one of them as a real, such as `1.0`, or cast the quotient to `int`",
                );
                self.doubt = inexact.then_some(Doubt { span, message, hint }).or(self.doubt);
            }
            BitXor if is_three && matches!(left, Value::Int(2 | 10)) => {
                self.doubt = Some(Doubt { span, message: "`^` is exclusive or", hint: "a power is `**`" });
            }
            Equal | NotEqual
                if matches!(written.kind, ExpressionKind::Integer(_) | ExpressionKind::Wide(_)) =>
            {
                if let (Some(width), Ok(number)) = (left.width(), right.big())
                    && number.bits() > width.into()
                {
                    let fault = format!("{} can never equal this number", counted(width as usize, "bit"));
                    self.warn(
                        span,
                        Fault::new(fault).hint("the number is decimal, unless it starts with `0b`"),
                    );
                }
            }
            _ => {}
        }
    }

    /// Warns of `a < b < c`.
    pub(super) fn check_chain(&mut self, span: &'a str, links: &[(Infix, Expression<'a>)]) {
        let orders = |link: &(Infix, _)| matches!(link.0, Infix::Basic(op) if op.compares() && !matches!(op, Equal | NotEqual));
        if links.windows(2).any(|pair| pair.iter().all(orders)) {
            let fault = Fault::new("the second comparison tests the first one's result, which is 0 or 1");
            self.warn(span, fault.hint("write `a < b && b < c`"));
        }
    }

    /// Warns of a standard gate that is defined as `U` alone, as early versions of `stdgates.inc` had it.
    pub(super) fn check_phase(&mut self, definition: &Definition<'a>) {
        if let Some([Statement { kind: StatementKind::Call(call), .. }]) = definition.body.as_deref()
            && self.phase_matters > 0
            && self.is_qasm3()
            && matches!(call.callee, Callee::Gate("U"))
            && matches!(definition.name, "x" | "y" | "h" | "rx" | "ry")
        {
            let fault =
                Fault::new("under `ctrl` or `pow`, this gate differs from the standard one by a phase");
            self.warn(definition.name, fault.hint("follow `U(θ, φ, λ)` with `gphase(-θ / 2)`"));
        }
    }

    /// Warns of a register that names a qubit twice.
    pub(super) fn check_register(&mut self, span: &'a str, value: &Value) {
        if matches!(value, Value::Qubits(qubits) if check_distinct(qubits).is_err()) {
            self.warn(
                span,
                Fault::new("the register has a qubit twice")
                    .hint("a gate on it is applied twice to that qubit"),
            );
        }
    }

    /// Warns of a slice, or of a loop between literals, that has nothing in it.
    pub(super) fn warn_of_empty_range(&mut self, span: &'a str) {
        let fault = Fault::new("the range is empty");
        self.warn(span, fault.hint("to count down, give a step between the bounds, as in `3:-1:0`"));
    }
}

fn other_width(own: u32, wanted: u32) -> Fault {
    let fault = Fault::new(
        format!("{} are stored in {wanted}", counted(own as usize, "bit")).replace("bit are", "bit is"),
    );
    fault.hint(if own > wanted { "the leftmost are dropped" } else { "zeros are added on the left" })
}
