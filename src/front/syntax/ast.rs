//! The syntax tree that all three languages share. A span is a slice of the source text.

use crate::ir::circuit::classical::ClassicalOp;
use crate::ir::circuit::output::Factor;

pub(crate) type Body<'a> = Box<[Statement<'a>]>;
pub(crate) type Exprs<'a> = Box<[Expr<'a>]>;

#[derive(Debug)]
pub(crate) struct Statement<'a> {
    pub span: &'a str,
    pub kind: StatementKind<'a>,
}

#[derive(Debug)]
pub(crate) enum StatementKind<'a> {
    /// A version line, or a pragma or annotation that changes no answer.
    Nothing,
    Include(&'a str),
    /// `qubits n`.
    Qubits(Expr<'a>),
    Declare(Box<Declaration<'a>>),
    Define(std::rc::Rc<Definition<'a>>),
    Call(Call<'a>),
    Prepare {
        amplitudes: Exprs<'a>,
        qubits: Exprs<'a>,
    },
    Measure {
        qubits: Exprs<'a>,
        bits: Option<Exprs<'a>>,
    },
    Reset(Exprs<'a>),
    /// `barrier` or `delay`: its operands are checked, and it does nothing.
    Idle(Exprs<'a>),
    /// `target = value`, or `target op= value`.
    Assign(Box<(Expr<'a>, Option<Infix>, Expr<'a>)>),
    Expect(Expr<'a>),
    Probs(Exprs<'a>),
    Body(Body<'a>),
    If {
        condition: Box<Expr<'a>>,
        then: Body<'a>,
        otherwise: Body<'a>,
    },
    For(Box<Loop<'a, Body<'a>>>),
    While(Box<Expr<'a>>, Body<'a>),
    /// A case with no labels is the default.
    Switch(Box<Expr<'a>>, Box<[(Exprs<'a>, Body<'a>)]>),
    Break,
    Continue,
}

#[derive(Debug)]
pub(crate) struct Loop<'a, Body> {
    pub name: &'a str,
    pub kind: Option<Type<'a>>,
    pub over: Expr<'a>,
    pub body: Body,
}

#[derive(Debug)]
pub(crate) struct Declaration<'a> {
    pub name: &'a str,
    pub role: Role,
    pub kind: Option<Type<'a>>,
    /// The axes of an array.
    pub shape: Exprs<'a>,
    pub value: Option<Expr<'a>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Const,
    /// Another name for a value.
    Let,
    Input,
    Param,
    Variable,
    /// Bits that samples do not show.
    Hidden,
}

#[derive(Debug)]
pub(crate) struct Type<'a> {
    pub base: Base,
    pub width: Option<Expr<'a>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Base {
    Qubit,
    Bit,
    Bool,
    Int,
    Uint,
    Float,
    Angle,
    Duration,
}

#[derive(Debug)]
pub(crate) struct Definition<'a> {
    pub name: &'a str,
    pub angles: Vec<&'a str>,
    pub qubits: Vec<&'a str>,
    /// An `opaque` gate has none.
    pub body: Option<Body<'a>>,
}

#[derive(Debug)]
pub(crate) struct Call<'a> {
    /// Outermost first.
    pub modifiers: Box<[Modifier<'a>]>,
    pub callee: Callee<'a>,
    pub arguments: Exprs<'a>,
    pub operands: Exprs<'a>,
}

#[derive(Debug)]
pub(crate) enum Callee<'a> {
    Gate(&'a str),
    Body(Body<'a>),
    /// Braket's `unitary` pragma, whose first qubit is the most significant.
    BraketUnitary(&'a str),
}

#[derive(Debug)]
pub(crate) enum Modifier<'a> {
    Control { value: bool, count: Option<Expr<'a>> },
    Inverse,
    Power(Expr<'a>),
}

#[derive(Debug)]
pub(crate) struct Expr<'a> {
    pub span: &'a str,
    pub kind: ExprKind<'a>,
}

#[derive(Debug)]
pub(crate) enum ExprKind<'a> {
    Integer(i64),
    /// An integer beyond 64 bits, or a bit string with its width.
    Wide(Box<(num_bigint::BigInt, Option<u32>)>),
    Real(f64),
    Imaginary(f64),
    Duration,
    Name(&'a str),
    /// `q[3]` as an operand, with no space in it. Most of a long file is these, so they need no allocation.
    Element(&'a str, i64),
    /// `$3`.
    Physical(usize),
    /// `Z3` in the text of an observable.
    Factor(Factor, usize),
    Prefix(Prefix, Box<Expr<'a>>),
    /// Operators that apply from left to right, kept flat so that a long sum is not a deep tree.
    Chain(Box<Expr<'a>>, Box<[(Infix, Expr<'a>)]>),
    Call(&'a str, Exprs<'a>),
    Index(Box<Expr<'a>>, Exprs<'a>),
    List(Exprs<'a>),
    Range(Box<Range<'a>>),
    Sum(Box<Loop<'a, Expr<'a>>>),
    Cast(Box<(Type<'a>, Expr<'a>)>),
    /// Only as the whole right side of an assignment.
    Measure(Exprs<'a>),
}

/// The end is excluded in the qcc language and included in OpenQASM. Only a slice may leave out a bound.
#[derive(Debug)]
pub(crate) struct Range<'a> {
    pub start: Option<Expr<'a>>,
    pub step: Option<Expr<'a>>,
    pub end: Option<Expr<'a>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Prefix {
    Negate,
    Not,
    Complement,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Infix {
    /// One that integers have too. What `/` and `%` do depends on the language.
    Basic(ClassicalOp),
    FloorDivide,
    Power,
    Concatenate,
}

impl<'a> Statement<'a> {
    /// The blocks directly inside the statement.
    pub fn blocks(&self) -> Vec<&[Self]> {
        match &self.kind {
            StatementKind::Body(body)
            | StatementKind::While(_, body)
            | StatementKind::Call(Call { callee: Callee::Body(body), .. }) => vec![body],
            StatementKind::If { then, otherwise, .. } => vec![then, otherwise],
            StatementKind::For(repeated) => vec![&repeated.body],
            StatementKind::Switch(_, cases) => cases.iter().map(|(_, body)| &**body).collect(),
            _ => Vec::new(),
        }
    }
}

impl<'a> Expr<'a> {
    /// The expressions directly inside this one.
    pub fn children(&self) -> Vec<&Self> {
        match &self.kind {
            ExprKind::Prefix(_, inner) => vec![inner],
            ExprKind::Chain(first, rest) => {
                [&**first].into_iter().chain(rest.iter().map(|it| &it.1)).collect()
            }
            ExprKind::Index(base, indices) => [&**base].into_iter().chain(indices).collect(),
            ExprKind::Call(_, items) | ExprKind::List(items) | ExprKind::Measure(items) => {
                items.iter().collect()
            }
            ExprKind::Range(range) => [&range.start, &range.step, &range.end].into_iter().flatten().collect(),
            ExprKind::Sum(sum) => vec![&sum.over, &sum.body],
            ExprKind::Cast(cast) => cast.0.width.iter().chain([&cast.1]).collect(),
            _ => Vec::new(),
        }
    }

    /// The name that an assignment to this expression changes.
    pub fn root_name(&self) -> Option<&'a str> {
        match &self.kind {
            ExprKind::Name(name) | ExprKind::Element(name, _) => Some(name),
            ExprKind::Index(base, _) => base.root_name(),
            _ => None,
        }
    }
}
