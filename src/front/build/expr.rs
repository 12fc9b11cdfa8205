//! The builder's symbolic angles.

use std::ops::{Add, Div, Mul, Neg, Sub};
use std::sync::{Arc, Mutex, MutexGuard};

use super::draft::{Draft, finite};
use super::functions::Function;
use crate::ir::circuit::expr::{Angle, Binary, Unary};
use crate::support::diagnostic::Fault;
use crate::support::error::Result;
use crate::support::lock;

/// The draft that a builder shares with its expressions, which add their nodes to it.
#[derive(Clone, Default)]
pub(super) struct Shared(Arc<Mutex<Draft>>);

impl Shared {
    pub fn lock(&self) -> MutexGuard<'_, Draft> {
        lock(&self.0)
    }
}

impl std::fmt::Debug for Shared {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("..")
    }
}

/// A real number for a [`Builder`](crate::Builder): a constant, or a differentiable expression over
/// that builder's inputs and params.
///
/// Arithmetic never fails. A division by zero is reported when a gate is given its result.
#[derive(Debug, Clone)]
pub struct Expr(Kind);

#[derive(Debug, Clone)]
enum Kind {
    Constant(f64),
    Symbol(Shared, u32),
    Faulty(Box<Fault>),
}

impl Expr {
    /// Applies one of the language's functions, such as `sin`, `sqrt` or `atan2`.
    pub fn call(function: &str, arguments: &[Self]) -> Result<Self> {
        let arguments: Vec<&Self> = arguments.iter().collect();
        Ok(Self::apply(Function::find(function, arguments.len())?, &arguments))
    }

    /// This number to the power of `exponent`.
    pub fn pow(&self, exponent: impl Into<Self>) -> Self {
        Self::apply(Function::Binary(Binary::Power), &[self, &exponent.into()])
    }

    pub(super) fn new(owner: &Shared, angle: Angle) -> Self {
        Self(match angle {
            Angle::Constant(value) => Kind::Constant(value),
            Angle::Symbol(node) => Kind::Symbol(owner.clone(), node),
        })
    }

    pub(super) fn angle(&self, owner: &Shared) -> Result<Angle, Fault> {
        match &self.0 {
            Kind::Constant(value) => finite(*value),
            Kind::Symbol(shared, node) if Arc::ptr_eq(&shared.0, &owner.0) => Ok(Angle::Symbol(*node)),
            Kind::Symbol(..) => Err(Fault::new("the expression uses a value of another builder")),
            Kind::Faulty(fault) => Err(Fault::clone(fault)),
        }
    }

    fn apply(function: Function, arguments: &[&Self]) -> Self {
        let owner = arguments.iter().find_map(|argument| match &argument.0 {
            Kind::Symbol(owner, _) => Some(owner.clone()),
            _ => None,
        });
        let owner = owner.unwrap_or_default();
        let angles: Result<Vec<Angle>, Fault> =
            arguments.iter().map(|argument| argument.angle(&owner)).collect();
        let result = angles.and_then(|angles| {
            let mut draft = owner.lock();
            draft.budget.grant(10, 150);
            function.apply(&mut draft, &angles)
        });
        result.map_or_else(|fault| Self(Kind::Faulty(Box::new(fault))), |angle| Self::new(&owner, angle))
    }
}

impl From<f64> for Expr {
    fn from(value: f64) -> Self {
        Self(Kind::Constant(value))
    }
}

impl From<&Expr> for Expr {
    fn from(expr: &Expr) -> Self {
        expr.clone()
    }
}

impl Neg for &Expr {
    type Output = Expr;

    fn neg(self) -> Expr {
        Expr::apply(Function::Unary(Unary::Negate), &[self])
    }
}

impl Neg for Expr {
    type Output = Self;

    fn neg(self) -> Self {
        -&self
    }
}

macro_rules! operator {
    ($name:ident, $method:ident, $op:ident) => {
        operator!($name, $method, $op, Expr, Expr, &Expr, f64);
        operator!($name, $method, $op, &Expr, Expr, &Expr, f64);
        operator!($name, $method, $op, f64, Expr, &Expr);
    };
    ($name:ident, $method:ident, $op:ident, $left:ty, $($right:ty),+) => {$(
        impl $name<$right> for $left {
            type Output = Expr;

            fn $method(self, right: $right) -> Expr {
                Expr::apply(Function::Binary(Binary::$op), &[&self.into(), &right.into()])
            }
        }
    )+};
}

operator!(Add, add, Add);
operator!(Sub, sub, Subtract);
operator!(Mul, mul, Multiply);
operator!(Div, div, Divide);
