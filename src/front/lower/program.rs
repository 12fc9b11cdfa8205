//! Whole texts: a program with its includes, an observable, a constant.

use super::Lowerer;
use super::declare::Numbering;
use super::files::{Files, LIBRARIES, Shelf};
use super::report::{At, Failure, Lowered};
use super::source::Source;
use super::value::Value;
use crate::front::syntax::ast::{Callee, Expression, ExpressionKind, Statement, StatementKind};
use crate::front::syntax::{Language, PlainCall, Syntax, SyntaxError, declared_names, detect};
use crate::ir::circuit::Circuit;
use crate::ir::circuit::array::Array;
use crate::ir::circuit::observable::Observable;
use crate::support::diagnostic::{Fault, closest};
use crate::support::error::{Error, Result};
use crate::support::interrupt;

/// Holds the deepest nesting that the limits allow, even unoptimised, whatever stack the caller has.
const STACK_BYTES: usize = 32 << 20;
/// The steps that each node of a syntax tree pays for.
const STEPS_PER_NODE: u64 = 40;
/// The longest text that is tried on the caller's stack, and the most nodes in one of its statements.
const SHORT_BYTES: usize = 256 << 10;
const FEW_NODES: u64 = 128;

pub(super) fn circuit(source: &Source) -> Result<(Circuit, Vec<String>)> {
    let short = source.text.len() <= SHORT_BYTES && !source.any_size;
    match short.then(|| lowered(source, Stack::Borrowed)).flatten() {
        Some(result) => result,
        None => on_own_stack(source, |source| {
            lowered(source, Stack::Own)
                .unwrap_or_else(|| Err(Error::Internal("the parser gave up".to_owned())))
        }),
    }
}

/// Whose stack the parser runs on. Starting a thread for one of its own takes as long as reading 500 gates.
#[derive(Clone, Copy, PartialEq)]
enum Stack {
    /// The caller's, of unknown size. The parser gives up at the first statement that [is not flat](is_flat).
    Borrowed,
    Own,
}

/// Whether a statement of few nodes takes little stack, leaves nothing that could nest, and reads no file.
fn is_flat(statement: &Statement) -> bool {
    match &statement.kind {
        StatementKind::Nothing | StatementKind::Qubits(_) | StatementKind::Idle(_) => true,
        StatementKind::Measure { .. } | StatementKind::Reset(_) | StatementKind::Delay(_) => true,
        StatementKind::Include(name) => LIBRARIES.contains(name),
        StatementKind::Declare(declaration) => declaration.value.is_none(),
        StatementKind::Call(call) => call.modifiers.is_empty() && matches!(call.callee, Callee::Gate(_)),
        StatementKind::Assign(assignment) => matches!(assignment.2.kind, ExpressionKind::Measure(_)),
        _ => false,
    }
}

fn lowered(source: &Source, stack: Stack) -> Option<Result<(Circuit, Vec<String>)>> {
    let shelf = Shelf::new();
    let mut lowerer = Lowerer::new(detect(&source.text), Files::new(source, &shelf));
    lowerer.defines = source.defines.iter().collect();
    let mut syntax = Syntax::new(lowerer.language);
    syntax.any_size = source.any_size;
    if stack == Stack::Borrowed {
        syntax.keep_shallow();
    }
    lowerer.top_level(&syntax, &source.text, stack)?;
    lowerer.check_readout_errors();
    let warnings = std::mem::take(&mut lowerer.warnings).into_texts();
    Some(lowerer.finish(&source.text).map(|circuit| (circuit, warnings)))
}

pub(super) fn observable(source: &Source) -> Result<Observable> {
    expression(
        source,
        |syntax, text| syntax.whole_observable(text),
        // The text declares no values, so every weight is constant.
        |lowerer, value| {
            Ok(Observable { terms: lowerer.weighted_sum(value)?.into_iter().flat_map(|it| it.1).collect() })
        },
    )
}

pub(super) fn constant(source: &Source) -> Result<Array> {
    expression(source, |syntax, text| syntax.whole_constant(text), |lowerer, value| lowerer.array(&value))
}

fn expression<T: Send + 'static>(
    source: &Source,
    parse: impl for<'a> FnOnce(&Syntax<'a>, &'a str) -> Result<Expression<'a>, SyntaxError<'a>> + Send + 'static,
    convert: impl FnOnce(&mut Lowerer, Value) -> Result<T, Fault> + Send + 'static,
) -> Result<T> {
    on_own_stack(source, |source| {
        let shelf = Shelf::new();
        let mut lowerer = Lowerer::new(Language::Qcc, Files::new(source, &shelf));
        let syntax = Syntax::new(Language::Qcc);
        let parsed = parse(&syntax, &source.text).map_err(|error| Failure::new(error.span, error.fault));
        let result = parsed.and_then(|expr| {
            lowerer.draft.budget.grant(0, STEPS_PER_NODE * syntax.nodes.get() as u64);
            let value = lowerer.eval(&expr)?;
            convert(&mut lowerer, value).at(expr.span)
        });
        result.map_err(|failure| {
            lowerer.report(failure);
            lowerer.errors.into_error()
        })
    })
}

fn on_own_stack<T: Send + 'static>(
    source: &Source,
    work: impl FnOnce(&Source) -> Result<T> + Send + 'static,
) -> Result<T> {
    let stack = if source.any_size { 4 * STACK_BYTES } else { STACK_BYTES };
    let source = source.clone();
    interrupt::on_thread(std::thread::Builder::new().stack_size(stack), move || work(&source))
}

impl<'a> Lowerer<'a> {
    /// `None` if it gives up a borrowed stack.
    fn top_level(&mut self, syntax: &Syntax<'a>, mut input: &'a str, stack: Stack) -> Option<()> {
        let mut call = PlainCall::default();
        while !self.errors.stopped {
            if let Some(rest) = syntax.plain_call(input, &mut call)
                && let Some(gate) = self.plain_gate(&call)
            {
                interrupt::poll();
                input = rest;
                self.draft.budget.grant(call.nodes / 2, STEPS_PER_NODE * call.nodes);
                self.draft.gate(gate).at(call.span).unwrap_or_else(|failure| self.report(failure));
                continue;
            }
            let kept = syntax.nodes.get();
            let Some(parsed) = syntax.next(&mut input) else { break };
            let nodes = (syntax.nodes.get() - kept) as u64;
            if stack == Stack::Borrowed && !(nodes <= FEW_NODES && parsed.as_ref().is_ok_and(is_flat)) {
                return None;
            }
            if !matches!(
                parsed,
                Ok(Statement { kind: StatementKind::Define(_) | StatementKind::Subroutine(_), .. })
            ) {
                syntax.nodes.set(kept);
            }
            self.draft.budget.grant(nodes / 2, STEPS_PER_NODE * nodes);
            let result = match parsed {
                Ok(Statement { kind: StatementKind::Include(name), .. }) => self.include(syntax, name),
                // Samples still show the registers that are declared after the end.
                Ok(statement) if self.ending.certain_at.is_some() && !statement.declares() => Ok(()),
                Ok(statement) => self.statement(&statement).map(drop),
                Err(error) => {
                    self.doubtful.extend(declared_names(error.skipped));
                    Err(Failure::new(error.span, error.fault))
                }
            };
            if let Err(failure) = result {
                self.report(failure);
            }
        }
        Some(())
    }

    fn include(&mut self, syntax: &Syntax<'a>, name: &'a str) -> Lowered<'a, ()> {
        // Without the file, every gate that it defines would be one more error.
        let opened = self.files.open(name).map_err(|fault| Fault { fatal: true, ..fault }).at(name)?;
        if let Some(text) = opened {
            self.top_level(syntax, text, Stack::Own);
            self.files.close();
        }
        Ok(())
    }

    fn finish(mut self, text: &'a str) -> Result<Circuit> {
        if self.errors.is_empty() && self.numbering == Numbering::Undeclared {
            let example = match self.language {
                Language::Qcc => "`qubits 2`",
                Language::Qasm2 => "`qreg q[2];`",
                Language::Qasm3 => "`qubit[2] q;`",
            };
            let fault =
                Fault::new("the circuit declares no qubits").hint(format!("add a line such as {example}"));
            self.report(Failure::new(&text[..0], fault));
        }
        if !self.errors.is_empty() {
            return Err(self.errors.into_error());
        }
        self.close_circuit();
        self.draft.circuit.files.0 = self.files.paths();
        let Some((name, _)) = self.defines.first() else { return self.draft.take_circuit() };
        let constants = self.scope.constants();
        let hint = match closest(name, constants.iter().copied()) {
            _ if self.draft.circuit.values.iter().any(|value| value.name == *name) => {
                "it is bound for each run, as `--set` does".to_owned()
            }
            Some(meant) => format!("did you mean `{meant}`?"),
            None if constants.is_empty() => "it has none at all".to_owned(),
            None => format!("it has {}", constants.join(", ")),
        };
        Err(Error::Value(format!("the circuit has no `const {name}` to override; {hint}")))
    }
}
