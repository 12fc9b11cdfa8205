//! The syntax tree that all three languages share. A span is a slice of the source text.

use crate::ir::circuit::classical::ClassicalOp;
use crate::ir::circuit::output::Factor;

pub(crate) type Statements<'a> = Box<[Statement<'a>]>;
pub(crate) type Expressions<'a> = Box<[Expression<'a>]>;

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
    Qubits(Expression<'a>),
    Declare(Box<Declaration<'a>>),
    Define(std::rc::Rc<Definition<'a>>),
    Subroutine(std::rc::Rc<Subroutine<'a>>),
    /// A gate, or a subroutine whose result is not used.
    Call(GateCall<'a>),
    Prepare {
        amplitudes: Expressions<'a>,
        qubits: Expressions<'a>,
    },
    Measure {
        qubits: Expressions<'a>,
        bits: Option<Expressions<'a>>,
    },
    Reset(Expressions<'a>),
    Postselect {
        value: Box<Expression<'a>>,
        qubits: Expressions<'a>,
    },
    /// `barrier` or `nop`: its operands are checked, and it does nothing.
    Idle(Expressions<'a>),
    /// The same, but a noise model may have errors for it.
    Delay(Expressions<'a>),
    Named(Box<NamedBlock<'a>>),
    /// `target = value`, or `target op= value`.
    Assign(Box<(Expression<'a>, Option<Infix>, Expression<'a>)>),
    /// An output of the final state.
    Output(WrittenOutput<'a>),
    Snapshot(WrittenOutput<'a>),
    Body(Statements<'a>),
    If {
        condition: Box<Expression<'a>>,
        then: Statements<'a>,
        otherwise: Statements<'a>,
    },
    For(Box<Loop<'a, Statements<'a>>>),
    While(Box<Expression<'a>>, Statements<'a>),
    /// A case with no labels is the default.
    Switch(Box<Expression<'a>>, Box<[(Expressions<'a>, Statements<'a>)]>),
    Break,
    Continue,
    Return(Option<Box<Expression<'a>>>),
    End,
}

#[derive(Debug)]
pub(crate) enum WrittenOutput<'a> {
    Expect(Expression<'a>),
    Probs(Expressions<'a>),
}

/// `named` or `inlined`: statements that a noise model may match as one operation.
#[derive(Debug)]
pub(crate) struct NamedBlock<'a> {
    pub name: &'a str,
    pub whole: bool,
    pub operands: Expressions<'a>,
    pub body: Statements<'a>,
}

#[derive(Debug)]
pub(crate) struct Loop<'a, Statements> {
    pub name: &'a str,
    pub kind: Option<Type<'a>>,
    pub over: Expression<'a>,
    pub body: Statements,
}

#[derive(Debug)]
pub(crate) struct Declaration<'a> {
    pub name: &'a str,
    pub role: Role,
    pub kind: Option<Type<'a>>,
    /// The axes of an array.
    pub shape: Expressions<'a>,
    pub value: Option<Expression<'a>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Const,
    /// Another name for a value.
    Let,
    Input,
    Param,
    Variable,
    /// A variable that samples show, to the exclusion of those that are not outputs.
    Output,
    /// Bits that samples do not show.
    Hidden,
}

#[derive(Debug)]
pub(crate) struct Type<'a> {
    pub base: Base,
    pub width: Option<Expression<'a>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Base {
    Qubit,
    Bit,
    Bool,
    Int,
    Uint,
    Float,
    Complex,
    Angle,
    Duration,
}

#[derive(Debug)]
pub(crate) struct Definition<'a> {
    pub name: &'a str,
    pub angles: Vec<&'a str>,
    pub qubits: Vec<&'a str>,
    /// An `opaque` gate has none.
    pub body: Option<Statements<'a>>,
}

#[derive(Debug)]
pub(crate) struct Subroutine<'a> {
    pub name: &'a str,
    pub parameters: Vec<Parameter<'a>>,
    pub result: Option<Type<'a>>,
    pub body: Statements<'a>,
}

#[derive(Debug)]
pub(crate) struct Parameter<'a> {
    pub name: &'a str,
    pub kind: Type<'a>,
    /// Set for an array.
    pub axes: Option<ParameterAxes<'a>>,
    pub mutable: bool,
}

#[derive(Debug)]
pub(crate) enum ParameterAxes<'a> {
    Lengths(Expressions<'a>),
    /// `#dim = 2`.
    Count(Expression<'a>),
}

/// The length of a duration.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct TimeSpan {
    pub length: f64,
    /// Whether the unit is `dt`, which only a machine knows, and not the nanosecond.
    pub in_samples: bool,
}

#[derive(Debug)]
pub(crate) struct GateCall<'a> {
    /// Outermost first.
    pub modifiers: Box<[Modifier<'a>]>,
    pub callee: Callee<'a>,
    pub arguments: Expressions<'a>,
    pub operands: Expressions<'a>,
}

#[derive(Debug)]
pub(crate) enum Callee<'a> {
    Gate(&'a str),
    Body(Statements<'a>),
    /// Braket's `unitary` pragma, whose first qubit is the most significant.
    BraketUnitary(&'a str),
    /// The channel that Braket's `noise` pragma names.
    BraketNoise(&'a str),
}

#[derive(Debug)]
pub(crate) enum Modifier<'a> {
    Control { value: bool, count: Option<Expression<'a>> },
    Inverse,
    Power(Expression<'a>),
}

#[derive(Debug)]
pub(crate) struct Expression<'a> {
    pub span: &'a str,
    pub kind: ExpressionKind<'a>,
}

#[derive(Debug)]
pub(crate) enum ExpressionKind<'a> {
    Integer(i64),
    /// An integer beyond 64 bits, or a bit string with its width.
    Wide(Box<(num_bigint::BigInt, Option<u32>)>),
    Real(f64),
    Imaginary(f64),
    /// `durationof` has no length.
    Duration(Option<TimeSpan>),
    Name(&'a str),
    /// `q[3]` as an operand, with no space in it. Most of a long file is these, so they need no allocation.
    Element(&'a str, i64),
    /// `$3`.
    Physical(usize),
    /// `Z3` in the text of an observable.
    Factor(Factor, usize),
    Prefix(Prefix, Box<Expression<'a>>),
    /// Operators that apply from left to right, kept flat so that a long sum is not a deep tree.
    Chain(Box<Expression<'a>>, Box<[(Infix, Expression<'a>)]>),
    Call(&'a str, Expressions<'a>),
    Index(Box<Expression<'a>>, Expressions<'a>),
    List(Expressions<'a>),
    Range(Box<Range<'a>>),
    Sum(Box<Loop<'a, Expression<'a>>>),
    Cast(Box<(Type<'a>, Expression<'a>)>),
    /// Only as the whole right side of an assignment, or as what is returned.
    Measure(Expressions<'a>),
}

/// The end is excluded in the qcc language and included in OpenQASM. Only a slice may leave out a bound.
#[derive(Debug)]
pub(crate) struct Range<'a> {
    pub start: Option<Expression<'a>>,
    pub step: Option<Expression<'a>>,
    pub end: Option<Expression<'a>>,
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
            | StatementKind::Call(GateCall { callee: Callee::Body(body), .. }) => vec![body],
            StatementKind::If { then, otherwise, .. } => vec![then, otherwise],
            StatementKind::For(repeated) => vec![&repeated.body],
            StatementKind::Named(block) => vec![&block.body],
            StatementKind::Switch(_, cases) => cases.iter().map(|(_, body)| &**body).collect(),
            _ => Vec::new(),
        }
    }

    pub fn declares(&self) -> bool {
        matches!(
            self.kind,
            StatementKind::Declare(_) | StatementKind::Define(_) | StatementKind::Subroutine(_)
        )
    }

    /// The expressions of an OpenQASM statement that are evaluated when it runs, apart from those in its blocks.
    pub fn expressions(&self) -> Vec<&Expression<'a>> {
        match &self.kind {
            StatementKind::Declare(declaration) => declaration.value.iter().collect(),
            StatementKind::Call(call) => {
                let exponents = call.modifiers.iter().filter_map(|modifier| match modifier {
                    Modifier::Control { count, .. } => count.as_ref(),
                    Modifier::Power(exponent) => Some(exponent),
                    Modifier::Inverse => None,
                });
                exponents.chain(&call.arguments).chain(&call.operands).collect()
            }
            StatementKind::Measure { qubits, bits } => qubits.iter().chain(bits.iter().flatten()).collect(),
            StatementKind::Reset(qubits) | StatementKind::Idle(qubits) | StatementKind::Delay(qubits) => {
                qubits.iter().collect()
            }
            StatementKind::Assign(assignment) => vec![&assignment.0, &assignment.2],
            StatementKind::If { condition: only, .. }
            | StatementKind::While(only, _)
            | StatementKind::Switch(only, _)
            | StatementKind::Return(Some(only)) => vec![only],
            StatementKind::For(repeated) => vec![&repeated.over],
            _ => Vec::new(),
        }
    }
}

impl<'a> Expression<'a> {
    /// The expressions directly inside this one.
    pub fn children(&self) -> Vec<&Self> {
        match &self.kind {
            ExpressionKind::Prefix(_, inner) => vec![inner],
            ExpressionKind::Chain(first, rest) => {
                [&**first].into_iter().chain(rest.iter().map(|it| &it.1)).collect()
            }
            ExpressionKind::Index(base, indices) => [&**base].into_iter().chain(indices).collect(),
            ExpressionKind::Call(_, items) | ExpressionKind::List(items) | ExpressionKind::Measure(items) => {
                items.iter().collect()
            }
            ExpressionKind::Range(range) => {
                [&range.start, &range.step, &range.end].into_iter().flatten().collect()
            }
            ExpressionKind::Sum(sum) => vec![&sum.over, &sum.body],
            ExpressionKind::Cast(cast) => cast.0.width.iter().chain([&cast.1]).collect(),
            _ => Vec::new(),
        }
    }

    /// The name that an assignment to this expression changes.
    pub fn root_name(&self) -> Option<&'a str> {
        match &self.kind {
            ExpressionKind::Name(name) | ExpressionKind::Element(name, _) => Some(name),
            ExpressionKind::Index(base, _) => base.root_name(),
            _ => None,
        }
    }
}
