//! Calls of gates, with their modifiers and the broadcast of their operands.

use std::rc::Rc;

use smallvec::SmallVec;

use super::Lowerer;
use super::define::{Callable, Defined};
use super::report::{At, Failure, Lowered};
use super::scope::Mutability;
use super::statements::Qubits;
use super::value::Value;
use crate::front::syntax::ast::{self, Callee, Expression, ExpressionKind, GateCall, Infix, Statement};
use crate::ir::circuit::Qubit;
use crate::ir::circuit::classical::ClassicalOp::Divide;
use crate::ir::circuit::expr::{Angle, Binary};
use crate::ir::circuit::gate::{Control, Gate, Operator};
use crate::ir::circuit::inspect::check_distinct;
use crate::ir::circuit::output::Factor;
use crate::support::diagnostic::{Fault, counted};
use crate::support::limits;

enum ResolvedModifier {
    Control { value: bool, count: usize },
    Inverse,
    Power(Angle),
}

/// What a call does to the operands that follow its controls.
enum CallEffect<'s, 'a> {
    Gate(Operator, SmallVec<[Angle; 4]>),
    /// The first target is the most significant.
    Reversed(Operator),
    Evolve(Angle, Vec<(Qubit, Factor)>),
    Defined(Rc<Defined<'a>>, Vec<Value>),
    Body(&'s [Statement<'a>]),
}

/// A call with everything but its operands evaluated.
struct ResolvedCall<'s, 'a> {
    span: &'a str,
    name: &'a str,
    modifiers: Vec<ResolvedModifier>,
    controls: usize,
    action: CallEffect<'s, 'a>,
    targets: usize,
}

impl<'a> Lowerer<'a> {
    pub(super) fn call(&mut self, span: &'a str, call: &GateCall<'a>) -> Lowered<'a, ()> {
        let mut modifiers = Vec::new();
        let mut controls = 0usize;
        for modifier in &call.modifiers {
            self.draft.budget.work(4).at(span)?;
            modifiers.push(self.modifier(modifier)?);
            if let Some(ResolvedModifier::Control { count, .. }) = modifiers.last() {
                controls += count;
            }
        }
        let mut operands = &call.operands[..];
        let (name, (action, targets)) = match &call.callee {
            Callee::Body(body) => ("{...}", (CallEffect::Body(body), 0)),
            Callee::BraketUnitary(name) => {
                let (operator, targets) = self.unitary(&call.arguments[0])?;
                (*name, (CallEffect::Reversed(operator), targets))
            }
            Callee::Gate(name) => (*name, self.action(name, &call.arguments, &mut operands)?),
        };
        let ready = ResolvedCall { span, name, modifiers, controls, action, targets };
        if self.is_qcc() { self.spread(&ready, operands) } else { self.broadcast(&ready, operands) }
    }

    fn modifier(&mut self, modifier: &ast::Modifier<'a>) -> Lowered<'a, ResolvedModifier> {
        Ok(match modifier {
            ast::Modifier::Control { value, count: None } => {
                ResolvedModifier::Control { value: *value, count: 1 }
            }
            ast::Modifier::Control { value, count: Some(expr) } => match self.eval_count(expr)? {
                count if count <= limits::QUBITS => ResolvedModifier::Control { value: *value, count },
                _ => return Err(Fault::limit("too many qubits", limits::QUBITS)).at(expr.span),
            },
            ast::Modifier::Inverse => ResolvedModifier::Inverse,
            ast::Modifier::Power(expr) => {
                let exponent = match fraction(expr) {
                    Some((a, b)) => {
                        self.reals(Infix::Basic(Divide), Value::Int(a), Value::Int(b)).at(expr.span)?
                    }
                    None => self.eval(expr)?,
                };
                ResolvedModifier::Power(exponent.angle().at(expr.span)?)
            }
        })
    }

    /// The action of a named gate, and how many targets it has. `evolve` takes its last operand for itself.
    fn action<'s>(
        &mut self,
        name: &'a str,
        arguments: &[Expression<'a>],
        operands: &mut &[Expression<'a>],
    ) -> Lowered<'a, (CallEffect<'s, 'a>, usize)> {
        match self.target(name, arguments.len())? {
            Callable::Standard(definition) => {
                let mut angles = SmallVec::new();
                for argument in arguments {
                    angles.push(self.eval(argument)?.angle().at(argument.span)?);
                }
                Ok((CallEffect::Gate(Operator::Standard(definition), angles), definition.qubits))
            }
            Callable::Defined(gate) => {
                let mut values = self.eval_all(arguments)?;
                for (value, argument) in values.iter_mut().zip(arguments) {
                    if !self.is_qcc() || value.is_measured() {
                        *value = Value::Real(value.angle().at(argument.span)?);
                    }
                }
                let targets = gate.definition.qubits.len();
                Ok((CallEffect::Defined(gate, values), targets))
            }
            Callable::Unitary => {
                let (operator, targets) = self.unitary(&arguments[0])?;
                Ok((CallEffect::Gate(operator, SmallVec::new()), targets))
            }
            Callable::Evolve => {
                let angle = self.eval(&arguments[0])?.angle().at(arguments[0].span)?;
                let missing =
                    || Fault::new("`evolve` needs a Pauli string").hint("write `evolve(t) X(0) * Y(1)`");
                let string = operands.split_off_last().ok_or_else(missing).at(name)?;
                let value = self.eval(string)?;
                if !matches!(value, Value::Observable(_)) {
                    return Err(missing()).at(string.span);
                }
                Ok((self.evolution(angle, value).at(string.span)?, 0))
            }
        }
    }

    fn evolution<'s>(&mut self, angle: Angle, string: Value) -> Result<CallEffect<'s, 'a>, Fault> {
        let Ok([term]) = <[_; 1]>::try_from(self.polynomial(string)?.into_terms()?) else {
            let fault = Fault::new("`evolve` takes one Pauli string, not a sum");
            return Err(fault.hint("give each term its own `evolve`, which makes a Trotter step"));
        };
        let angle = self.draft.binary(Binary::Multiply, angle, Angle::Constant(term.weight))?;
        Ok(CallEffect::Evolve(angle, term.factors))
    }

    fn unitary(&mut self, matrix: &Expression<'a>) -> Lowered<'a, (Operator, usize)> {
        let value = self.eval(matrix)?;
        let (shape, elements) = self.rectangular(&value).at(matrix.span)?;
        if !matches!(shape[..], [rows, columns] if rows == columns) {
            let fault = Fault::new(format!("expected a square matrix, found the shape {shape:?}"));
            return Err(fault.hint("write its rows, as in `[[0, 1], [1, 0]]`")).at(matrix.span);
        }
        self.draft.budget.work(64).at(matrix.span)?;
        let entries = elements.iter().map(Value::complex).collect::<Result<_, _>>();
        let operator = entries.and_then(|entries| self.draft.unitary(entries)).at(matrix.span)?;
        Ok((operator, shape[0].ilog2() as usize))
    }

    /// In the qcc language, ranges and arrays fill several operands, or repeat a one-qubit gate.
    fn spread(&mut self, ready: &ResolvedCall<'_, 'a>, operands: &[Expression<'a>]) -> Lowered<'a, ()> {
        let qubits = self.qubits(operands)?;
        if (ready.controls, ready.targets) == (0, 1) && !operands.is_empty() {
            return qubits.iter().try_for_each(|qubit| self.apply(ready, &[*qubit]));
        }
        ready.check_operands(qubits.len())?;
        self.apply(ready, &qubits)
    }

    /// In OpenQASM, registers of one size repeat the gate for each of their places.
    fn broadcast(
        &mut self,
        ready: &ResolvedCall<'_, 'a>,
        mut operands: &[Expression<'a>],
    ) -> Lowered<'a, ()> {
        // A global phase may name the qubits that it is thought to act on.
        let is_phase = matches!(ready.action, CallEffect::Gate(..)) && ready.targets == 0;
        if is_phase && let Some(idle) = operands.split_off(ready.controls..) {
            self.qubits(idle)?;
        }
        ready.check_operands(operands.len())?;
        let mut qubits = Qubits::new();
        let mut registers: Vec<(usize, Rc<[Qubit]>)> = Vec::new();
        for operand in operands {
            match self.eval(operand)? {
                Value::Qubit(qubit) => qubits.push(qubit),
                Value::Qubits(register) => {
                    if let Some((_, first)) =
                        registers.first().filter(|(_, first)| first.len() != register.len())
                    {
                        let fault =
                            format!("the registers differ in size: {} and {}", first.len(), register.len());
                        return Err(Fault::new(fault).hint("index one of them, or use equal sizes"))
                            .at(operand.span);
                    }
                    registers.push((qubits.len(), register));
                    qubits.push(0);
                }
                other => return Err(other.mismatch("a qubit")).at(operand.span),
            }
        }
        for round in 0..registers.first().map_or(1, |(_, register)| register.len()) {
            registers.iter().for_each(|(place, register)| qubits[*place] = register[round]);
            self.apply(ready, &qubits)?;
        }
        Ok(())
    }

    fn apply(&mut self, ready: &ResolvedCall<'_, 'a>, qubits: &[Qubit]) -> Lowered<'a, ()> {
        self.draft.budget.work(1 + qubits.len() as u64 + ready.modifiers.len() as u64).at(ready.span)?;
        check_distinct(qubits).at(ready.span)?;
        let (mut controls, targets) = qubits.split_at(ready.controls);
        if ready.modifiers.is_empty() {
            return self.act(ready, targets);
        }
        let mark = self.draft.mark();
        self.draft.modified += 1;
        let acted = self.act(ready, targets);
        self.draft.modified -= 1;
        acted?;
        for modifier in ready.modifiers.iter().rev() {
            match *modifier {
                ResolvedModifier::Inverse => self.draft.invert(mark),
                ResolvedModifier::Power(exponent) => self.draft.power(mark, exponent),
                ResolvedModifier::Control { value, count } => {
                    let own;
                    (controls, own) = controls.split_at(controls.len() - count);
                    let own: SmallVec<[Control; 4]> =
                        own.iter().map(|&qubit| Control { qubit, value }).collect();
                    self.draft.control(mark, &own)
                }
            }
            .at(ready.span)?;
        }
        Ok(())
    }

    fn act(&mut self, ready: &ResolvedCall<'_, 'a>, targets: &[Qubit]) -> Lowered<'a, ()> {
        match &ready.action {
            CallEffect::Gate(operator, angles) => {
                self.draft.gate(Gate::new(operator.clone(), angles, targets)).at(ready.span)
            }
            CallEffect::Reversed(operator) => {
                let reversed: Qubits = targets.iter().rev().copied().collect();
                self.draft.gate(Gate::new(operator.clone(), &[], &reversed)).at(ready.span)
            }
            CallEffect::Evolve(angle, factors) => self.draft.evolve(*angle, factors).at(ready.span),
            CallEffect::Body(body) => self.outside_loops(body),
            CallEffect::Defined(gate, arguments) => {
                let definition = &gate.definition;
                let Some(body) = &definition.body else {
                    let fault = Fault::unsupported(&format!("the opaque gate `{}`", ready.name));
                    let failure = Failure::new(ready.name, fault.hint("give it a body with `gate`"));
                    return Err(failure.note("it is declared here", definition.name));
                };
                let names = definition.angles.iter().chain(&definition.qubits);
                let cost = names.clone().map(|name| 5 + name.len() as u64 / 16).sum();
                self.draft.budget.work(cost).at(ready.span)?;
                let numbered = self.is_qcc();
                let qubit =
                    |qubit: &Qubit| if numbered { Value::Int((*qubit).into()) } else { Value::Qubit(*qubit) };
                self.inside(gate, |this| {
                    for (name, value) in names.zip(arguments.iter().cloned().chain(targets.iter().map(qubit)))
                    {
                        this.scope.declare(name, value, Mutability::Fixed)?;
                    }
                    this.outside_loops(body)
                })
                .map_err(|failure| failure.through(ready.name))
            }
        }
    }

    /// Runs a block that no `break` can leave.
    fn outside_loops(&mut self, body: &[Statement<'a>]) -> Lowered<'a, ()> {
        let loops = std::mem::take(&mut self.loops);
        let result = self.block(body);
        self.loops = loops;
        result.map(drop)
    }
}

impl<'a> ResolvedCall<'_, 'a> {
    fn check_operands(&self, given: usize) -> Lowered<'a, ()> {
        let wanted = self.controls + self.targets;
        if given == wanted {
            return Ok(());
        }
        let fault =
            Fault::new(format!("`{}` takes {} here, not {given}", self.name, counted(wanted, "qubit")));
        let failure = Failure::new(
            self.span,
            match self.controls {
                0 => fault.hint("list its qubits after it, with commas between them"),
                controls => fault.hint(format!(
                    "that is {} and {}",
                    counted(controls, "control"),
                    counted(self.targets, "target")
                )),
            },
        );
        match &self.action {
            CallEffect::Defined(gate, _) => Err(failure.note("it is defined here", gate.definition.name)),
            _ => Err(failure),
        }
    }
}

/// The two integers of `pow(1/2)`, which asks for a root even where `/` divides integers.
fn fraction(expr: &Expression) -> Option<(i64, i64)> {
    let ExpressionKind::Chain(first, links) = &expr.kind else { return None };
    let [(Infix::Basic(Divide), Expression { kind: ExpressionKind::Integer(divisor), .. })] = links[..]
    else {
        return None;
    };
    match &first.kind {
        ExpressionKind::Integer(dividend) => Some((*dividend, divisor)),
        ExpressionKind::Prefix(ast::Prefix::Negate, inner) => match inner.kind {
            ExpressionKind::Integer(dividend) => Some((-dividend, divisor)),
            _ => None,
        },
        _ => None,
    }
}
