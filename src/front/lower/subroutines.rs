//! OpenQASM's subroutines, which are written out at each call.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::Lowerer;
use super::assign::target_type;
use super::control::Flow;
use super::report::{At, Failure, Lowered};
use super::scope::Mutability;
use super::types::Scalar;
use super::value::Value;
use super::variables::SharedVariable;
use crate::front::syntax::ast::*;
use crate::ir::circuit::inspect::check_distinct;
use crate::ir::circuit::{Bit, Instruction};
use crate::support::diagnostic::{Fault, counted};
use crate::support::limits;

/// Each subroutine, with how many names of values precede it.
pub(super) type Subroutines<'a> = FxHashMap<&'a str, (Rc<Subroutine<'a>>, usize)>;

/// The call that is being run.
#[derive(Clone)]
pub(super) struct OpenCall {
    pub result: Option<SharedVariable>,
    /// Bits from this one on are the call's own.
    first_bit: Bit,
}

impl<'a> Lowerer<'a> {
    pub(super) fn define_subroutine(&mut self, subroutine: &Rc<Subroutine<'a>>) -> Lowered<'a, ()> {
        let name = subroutine.name;
        self.require_top_level("subroutines are defined").at(name)?;
        self.require_new_definition(name)?;
        if subroutine.result.as_ref().is_some_and(|kind| kind.base == Base::Qubit) {
            let fault = Fault::new("a subroutine cannot return a qubit");
            return Err(fault.hint("it acts on the qubits that it is given")).at(name);
        }
        if subroutine.result.is_some() && !always_returns(&subroutine.body) {
            let fault =
                Fault::new(format!("`{name}` may reach its end without a `return`, and then gives 0"));
            self.warn(name, fault.hint("end it with a `return`"));
        }
        self.subroutines.insert(name, (subroutine.clone(), self.scope.len()));
        Ok(())
    }

    /// Runs a subroutine that is defined, and gives its result if it has one.
    pub(super) fn call_subroutine(
        &mut self,
        name: &'a str,
        arguments: &[Expression<'a>],
    ) -> Lowered<'a, Option<Value>> {
        let (subroutine, globals) = self.subroutines[name].clone();
        let Subroutine { parameters, result, body, .. } = &*subroutine;
        if parameters.len() != arguments.len() {
            let wanted = counted(parameters.len(), "argument");
            let fault = Fault::new(format!("`{name}` takes {wanted}, not {}", arguments.len()));
            let failure = Failure::new(name, fault.hint("its qubits go in the parentheses too"));
            return Err(failure.note("it is defined here", subroutine.name));
        }
        // Each call may stand deep in an expression, so the two depths multiply.
        if self.operator_depth > 4 * limits::NESTING {
            return Err(Fault::limit("calls in expressions nest too deeply", limits::NESTING)).at(name);
        }
        self.draft.budget.work(16 * (1 + arguments.len() as u64)).at(name)?;
        let first_bit = self.draft.circuit.bits as Bit;
        let (mut values, last_call) = (Vec::new(), self.last_call(arguments));
        for (place, (parameter, argument)) in parameters.iter().zip(arguments).enumerate() {
            let value = match (parameter.mutable, parameter.kind.base) {
                (true, _) => self.writable(argument)?,
                (_, Base::Float | Base::Angle) => self.eval_for(Scalar::FLOAT, argument)?,
                _ => self.eval(argument)?,
            };
            values.push(if place < last_call { self.before_call(value).at(name)? } else { value });
        }
        let kind =
            self.secluded(globals, |this| result.as_ref().map(|it| this.scalar_type(it)).transpose())?;
        let result = kind.map(|kind| self.new_variable(kind, kind.zero())).transpose().at(name)?;
        self.each_case(name, &mut values, &mut |this, values| {
            let qubits = values.iter().flat_map(|value| match value {
                Value::Qubit(qubit) => std::slice::from_ref(qubit),
                Value::Qubits(qubits) => qubits,
                _ => &[],
            });
            let qubits: Vec<_> = qubits.copied().collect();
            this.draft
                .budget
                .work(qubits.len() as u64 / 4)
                .and_then(|()| check_distinct(&qubits))
                .at(name)?;
            this.secluded(globals, |this| {
                for ((parameter, argument), value) in parameters.iter().zip(arguments).zip(values) {
                    this.pass(parameter, argument, value.clone())?;
                }
                let outer = this.open_call.replace(OpenCall { result: result.clone(), first_bit });
                this.calls += 1;
                let ran = this.until_return(name, body);
                this.calls -= 1;
                this.open_call = outer;
                ran.map_err(|failure| failure.through(name))
            })
        })?;
        Ok(result.map(|result| result.borrow().value.clone()))
    }

    /// Declares a parameter. Qubits and arrays are passed by reference, and the rest is copied.
    fn pass(
        &mut self,
        parameter: &Parameter<'a>,
        argument: &Expression<'a>,
        value: Value,
    ) -> Lowered<'a, ()> {
        let (kind, span) = (self.scalar_type(&parameter.kind)?, argument.span);
        let mutability = if parameter.mutable { Mutability::Variable } else { Mutability::Fixed };
        let wrong = |fault: String| {
            let fault = Fault::new(format!("`{}` {fault}", parameter.name)).hint("pass what its type says");
            Err(Failure::new(span, fault).note("it is declared here", parameter.name))
        };
        let value = match (&parameter.axes, kind.base, &value) {
            (Some(axes), ..) => {
                let found = self.shape(&value).at(span)?;
                match axes {
                    ParameterAxes::Count(count) if self.eval_count(count)? != found.len() => {
                        return wrong(format!("has another number of axes than the shape {found:?}"));
                    }
                    ParameterAxes::Lengths(lengths) => {
                        let shape =
                            lengths.iter().map(|it| self.eval_count(it)).collect::<Lowered<Vec<_>>>()?;
                        if shape != found {
                            return wrong(format!("has the shape {shape:?}, not {found:?}"));
                        }
                    }
                    ParameterAxes::Count(_) => {}
                }
                let given = target_type(&value);
                let differs = (given.base, given.bits()) != (kind.base, kind.bits());
                if differs && parameter.mutable {
                    return wrong("has elements of another type".to_owned());
                }
                match value {
                    Value::List(_) if differs => {
                        self.map_array(value, &found, &mut |this, it| this.convert(it, kind)).at(span)?
                    }
                    _ => value,
                }
            }
            (None, Base::Qubit, Value::Qubit(_) | Value::Qubits(_)) => {
                let qubits = self.all_qubits(std::slice::from_ref(&value)).at(span)?;
                match (kind.width, &qubits[..]) {
                    (None, [only]) => Value::Qubit(*only),
                    (Some(width), _) if width as usize == qubits.len() => Value::Qubits(qubits[..].into()),
                    (width, _) => {
                        let wanted = counted(width.unwrap_or(1) as usize, "qubit");
                        return wrong(format!("takes {wanted}, not {}", qubits.len()));
                    }
                }
            }
            (None, Base::Qubit, _) => return Err(value.mismatch("a qubit")).at(span),
            (None, ..) => {
                self.check_fit(kind, argument, &value);
                let copy = Value::Variable(self.new_variable(kind, value).at(span)?);
                return self.scope.declare(parameter.name, copy, Mutability::Variable);
            }
        };
        self.scope.declare(parameter.name, value, mutability)
    }

    pub(super) fn return_from_call(
        &mut self,
        span: &'a str,
        value: Option<&Expression<'a>>,
    ) -> Lowered<'a, Flow> {
        let Some(OpenCall { result, first_bit }) = self.open_call.clone() else {
            return Err(Fault::new("`return` is not inside a subroutine").hint("`end` stops the program"))
                .at(span);
        };
        match (result, value) {
            (None, None) => {}
            (None, Some(expr)) => {
                let fault = Fault::new("the subroutine has no result");
                return Err(fault.hint("give its type after the parameters, as in `-> bit`")).at(expr.span);
            }
            (Some(_), None) => return Err(Fault::new("the subroutine must return a value")).at(span),
            (Some(result), Some(expr)) => {
                let (kind, is_last) = (result.borrow().kind, !self.is_outer(&result));
                let is_own = |value: &Value| {
                    matches!(value, Value::Bits(it) if it.bits.iter().all(|bit| *bit >= first_bit))
                        && value.width() == kind.bits()
                };
                let local =
                    if let ExpressionKind::Name(name) = expr.kind { self.scope.find(name) } else { None };
                // Nothing can change the call's own register any more, so it needs no copy.
                match local
                    .map(|it| it.value.clone())
                    .filter(|it| is_last && kind.base == Base::Bit && is_own(it))
                {
                    Some(register) => result.borrow_mut().value = register,
                    None => self.assign_to(Value::Variable(result), None, expr)?,
                }
            }
        }
        self.leave_call().at(span)
    }

    /// If the latest instructions measure into `from`, which were made for a result that is only stored in `to`,
    /// measures into `to` instead. Measurements at the end of a circuit so stay its last operations.
    pub(super) fn measure_instead(&mut self, from: &[Bit], to: &[Bit], first_new: Bit) -> bool {
        let body = &mut self.draft.circuit.body;
        let Some(start) = body.len().checked_sub(from.len()).filter(|_| from.len() == to.len()) else {
            return false;
        };
        let measures = |(instruction, wanted): (&Instruction, &Bit)| matches!(instruction, Instruction::Measure { bit, .. } if bit == wanted && *bit >= first_new);
        if !body[start..].iter().zip(from).all(measures) {
            return false;
        }
        for (instruction, target) in body[start..].iter_mut().zip(to) {
            if let Instruction::Measure { bit, .. } = instruction {
                *bit = *target;
            }
        }
        true
    }

    /// Moves into bits the arrays that the statement's calls may change.
    pub(super) fn spill_passed_by(&mut self, statement: &Statement<'a>) -> Lowered<'a, ()> {
        if let StatementKind::Call(GateCall { callee: Callee::Gate(name), arguments, .. }) = &statement.kind {
            self.spill_arguments(name, arguments)?;
        }
        statement.expressions().into_iter().try_for_each(|expr| self.spill_passed_in(expr))
    }

    pub(super) fn spill_passed_in(&mut self, expr: &Expression<'a>) -> Lowered<'a, ()> {
        if self.subroutines.is_empty() {
            return Ok(());
        }
        self.draft.budget.work(2).at(expr.span)?;
        if let ExpressionKind::Call(name, arguments) = &expr.kind {
            self.spill_arguments(name, arguments)?;
        }
        expr.children().into_iter().try_for_each(|child| self.spill_passed_in(child))
    }

    fn spill_arguments(&mut self, name: &str, arguments: &[Expression<'a>]) -> Lowered<'a, ()> {
        let Some((subroutine, _)) = self.subroutines.get(name).cloned() else { return Ok(()) };
        let mut changed =
            subroutine.parameters.iter().zip(arguments).filter(|(parameter, _)| parameter.mutable);
        changed.try_for_each(|(_, argument)| self.spill_root(argument))
    }

    /// A number as it is now, since a call that follows may change the bits that it reads.
    pub(super) fn before_call(&mut self, value: Value) -> Result<Value, Fault> {
        if value.reads_bits() { self.snapshot(value) } else { Ok(value) }
    }

    /// The place of the last expression that runs a subroutine, or 0 if none does.
    pub(super) fn last_call(&self, exprs: &[Expression<'a>]) -> usize {
        exprs.iter().rposition(|expr| self.calls_subroutine(expr)).unwrap_or(0)
    }

    /// Whether evaluating the expression runs a subroutine.
    pub(super) fn calls_subroutine(&self, expr: &Expression<'a>) -> bool {
        !self.subroutines.is_empty()
            && (matches!(&expr.kind, ExpressionKind::Call(name, _) if self.subroutines.contains_key(name))
                || expr.children().into_iter().any(|child| self.calls_subroutine(child)))
    }
}

fn always_returns(body: &[Statement]) -> bool {
    body.iter().any(|statement| match &statement.kind {
        StatementKind::Return(_) | StatementKind::End => true,
        StatementKind::Body(_) | StatementKind::If { .. } => {
            statement.blocks().into_iter().all(always_returns)
        }
        StatementKind::Switch(_, cases) => {
            cases.last().is_some_and(|(labels, _)| labels.is_empty())
                && cases.iter().all(|(_, body)| always_returns(body))
        }
        StatementKind::While(condition, _) => {
            matches!(condition.kind, ExpressionKind::Name("true") | ExpressionKind::Integer(1))
        }
        _ => false,
    })
}
