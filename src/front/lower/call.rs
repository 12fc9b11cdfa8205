//! Calls of gates, with their modifiers and the broadcast of their operands.

use std::collections::BTreeSet;
use std::rc::Rc;

use smallvec::SmallVec;

use super::Lowerer;
use super::control::Flow;
use super::define::{Callable, Defined};
use super::dependent::DependentReal;
use super::report::{At, Failure, Lowered};
use super::scope::Mutability;
use super::statements::Qubits;
use super::types::Scalar;
use super::value::Value;
use crate::front::build::evolution::Hamiltonian;
use crate::front::syntax::ast::{self, Callee, Expression, ExpressionKind, GateCall, Infix, Statement};
use crate::ir::channels::Channel;
use crate::ir::circuit::classical::ClassicalOp::Divide;
use crate::ir::circuit::expr::{Angle, Binary};
use crate::ir::circuit::gate::{Control, Gate, Operator};
use crate::ir::circuit::inspect::check_distinct;
use crate::ir::circuit::named::AUXILIARY;
use crate::ir::circuit::{Bit, Qubit};
use crate::support::diagnostic::{Fault, counted};
use crate::support::limits;

#[derive(Clone)]
enum ResolvedModifier {
    Control { value: bool, count: usize },
    Inverse,
    Power(Angle),
}

/// What a call does to the operands that follow its controls.
#[derive(Clone)]
pub(super) enum CallEffect<'s, 'a> {
    Gate(Operator, SmallVec<[Angle; 4]>),
    /// The first target is the most significant.
    Reversed(Operator),
    Evolve(Angle, Rc<Hamiltonian>),
    Defined(Rc<Defined<'a>>, Vec<Value>),
    Body(&'s [Statement<'a>]),
}

/// A call with everything but its operands evaluated.
#[derive(Clone)]
struct ResolvedCall<'s, 'a> {
    span: &'a str,
    name: &'a str,
    modifiers: Vec<ResolvedModifier>,
    controls: usize,
    action: CallEffect<'s, 'a>,
    targets: usize,
    /// The numbers that measurements decide. Their constant parts stand in their places.
    open: Vec<OpenNumber>,
}

type OpenNumber = (CallSlot, Rc<DependentReal>);

/// Where a number stands in a call.
#[derive(Clone, Copy)]
enum CallSlot {
    Modifier(usize),
    Argument(usize),
}

impl<'a> Lowerer<'a> {
    pub(super) fn call(&mut self, span: &'a str, call: &GateCall<'a>) -> Lowered<'a, ()> {
        if let (Callee::Gate(name), [], []) = (&call.callee, &*call.modifiers, &*call.operands)
            && self.subroutines.contains_key(name)
        {
            return self.call_subroutine(name, &call.arguments).map(drop);
        }
        if let (Callee::Gate(name @ "overlap"), []) = (&call.callee, &*call.modifiers)
            && matches!(self.callable(name), Some(Callable::Overlap))
        {
            let state = self.state(name, span, &call.arguments, &call.operands)?;
            return self.draft.overlap(state).at(span);
        }
        let (mut modifiers, mut open) = (Vec::new(), Vec::new());
        let mut controls = 0usize;
        for modifier in &call.modifiers {
            self.draft.budget.work(4).at(span)?;
            modifiers.push(self.modifier(modifier, modifiers.len(), &mut open)?);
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
            Callee::BraketNoise(name) => (*name, self.braket_noise(name, &call.arguments)?),
            Callee::Gate(name) => (*name, self.action(name, &call.arguments, &mut operands, &mut open)?),
        };
        let ready = ResolvedCall { span, name, modifiers, controls, action, targets, open };
        if self.is_qcc() { self.spread(&ready, operands) } else { self.broadcast(&ready, operands) }
    }

    /// An angle or an exponent, or the constant part of one that measurements decide.
    #[inline]
    fn number(
        &mut self,
        expr: &Expression<'a>,
        slot: CallSlot,
        open: &mut Vec<OpenNumber>,
    ) -> Lowered<'a, Angle> {
        let value = self.eval_for(Scalar::FLOAT, expr)?;
        match self.real(value).at(expr.span)? {
            Value::Dependent(real) => {
                open.push((slot, real.clone()));
                Ok(real.constant)
            }
            real => real.angle().at(expr.span),
        }
    }

    #[inline]
    fn numbers(
        &mut self,
        arguments: &[Expression<'a>],
        open: &mut Vec<OpenNumber>,
    ) -> Lowered<'a, SmallVec<[Angle; 4]>> {
        let mut numbers = SmallVec::new();
        for argument in arguments {
            numbers.push(self.number(argument, CallSlot::Argument(numbers.len()), open)?);
        }
        Ok(numbers)
    }

    fn modifier(
        &mut self,
        modifier: &ast::Modifier<'a>,
        place: usize,
        open: &mut Vec<OpenNumber>,
    ) -> Lowered<'a, ResolvedModifier> {
        Ok(match modifier {
            ast::Modifier::Control { value, count: None } => {
                ResolvedModifier::Control { value: *value, count: 1 }
            }
            ast::Modifier::Control { value, count: Some(expr) } => match self.eval_count(expr)? {
                count if count <= limits::QUBITS => ResolvedModifier::Control { value: *value, count },
                _ => return Err(Fault::limit("too many qubits", limits::QUBITS)).at(expr.span),
            },
            ast::Modifier::Inverse => ResolvedModifier::Inverse,
            ast::Modifier::Power(expr) => ResolvedModifier::Power(match fraction(expr) {
                Some((a, b)) => {
                    let [a, b] = [a, b].map(|whole| Angle::Constant(whole as f64));
                    self.draft.binary(Binary::Divide, a, b).at(expr.span)?
                }
                None => self.number(expr, CallSlot::Modifier(place), open)?,
            }),
        })
    }

    /// The action of a named gate, and how many targets it has. `evolve` takes its last operand for itself.
    fn action<'s>(
        &mut self,
        name: &'a str,
        arguments: &[Expression<'a>],
        operands: &mut &[Expression<'a>],
        open: &mut Vec<OpenNumber>,
    ) -> Lowered<'a, (CallEffect<'s, 'a>, usize)> {
        match self.target(name, arguments.len())? {
            Callable::Standard(definition) => {
                let angles = self.numbers(arguments, open)?;
                Ok((CallEffect::Gate(Operator::Standard(definition), angles), definition.qubits))
            }
            Callable::Channel(definition) => {
                let mut strengths = self.numbers(arguments, open)?;
                strengths.resize(definition.strengths.len(), Angle::Constant(0.0));
                let operator = Operator::Channel(Channel::Standard(definition));
                Ok((CallEffect::Gate(operator, strengths), definition.qubits))
            }
            Callable::Kraus => {
                let (operator, targets) = self.kraus(&arguments[0])?;
                Ok((CallEffect::Gate(operator, SmallVec::new()), targets))
            }
            Callable::Defined(gate) => {
                let mut values = Vec::with_capacity(arguments.len());
                for argument in arguments {
                    self.draft.budget.work(2).at(argument.span)?;
                    let value = match self.is_qcc() {
                        true => self.eval(argument)?,
                        false => {
                            Value::Real(self.number(argument, CallSlot::Argument(values.len()), open)?)
                        }
                    };
                    if value.is_measured() {
                        return Err(value.mismatch("a real number")).at(argument.span);
                    }
                    values.push(value);
                }
                let targets = gate.definition.qubits.len();
                Ok((CallEffect::Defined(gate, values), targets))
            }
            Callable::Unitary => self.symbolic_unitary(arguments),
            Callable::Overlap => {
                let fault = Fault::new("`overlap` is an output, so it takes no modifiers");
                Err(fault.hint("write `overlap([1, 0, 0, 1]) 0, 1`")).at(name)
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
                let generator = self.weighted_sum(value).and_then(|sum| self.draft.generator(&sum));
                Ok((CallEffect::Evolve(angle, Rc::new(generator.at(string.span)?)), 0))
            }
        }
    }

    /// A constant matrix.
    fn unitary(&mut self, matrix: &Expression<'a>) -> Lowered<'a, (Operator, usize)> {
        let (elements, targets) = self.square(matrix)?;
        let entries = elements.iter().map(Value::complex).collect::<Result<_, _>>();
        Ok((entries.and_then(|entries| self.draft.unitary(entries)).at(matrix.span)?, targets))
    }

    /// One matrix, or its real and its imaginary part. Their entries may depend on inputs and params.
    fn symbolic_unitary<'s>(&mut self, parts: &[Expression<'a>]) -> Lowered<'a, (CallEffect<'s, 'a>, usize)> {
        let (span, (elements, targets)) = (parts[0].span, self.square(&parts[0])?);
        let angles = |elements: &[Value]| elements.iter().map(Value::angle).collect::<Result<Vec<_>, _>>();
        let split = |element: &Value| match element {
            Value::Real(angle) => Ok((*angle, Angle::Constant(0.0))),
            _ => element.complex().map(|it| (Angle::Constant(it.re), Angle::Constant(it.im))),
        };
        let (real, imaginary): (Vec<Angle>, Vec<Angle>) = match parts.get(1) {
            Some(second) => (angles(&elements).at(span)?, angles(&self.square(second)?.0).at(second.span)?),
            None => elements.iter().map(split).collect::<Result<_, Fault>>().at(span)?,
        };
        let (operator, angles) = self.draft.symbolic_unitary(&real, &imaginary).at(span)?;
        Ok((CallEffect::Gate(operator, angles.into()), targets))
    }

    /// The entries of a square matrix, and the qubits that it acts on.
    fn square(&mut self, matrix: &Expression<'a>) -> Lowered<'a, (Vec<Value>, usize)> {
        let value = self.eval(matrix)?;
        let (shape, elements) = self.rectangular(&value).at(matrix.span)?;
        if !matches!(shape[..], [rows, columns] if rows == columns) {
            let fault = Fault::new(format!("expected a square matrix, found the shape {shape:?}"));
            return Err(fault.hint("write its rows, as in `[[0, 1], [1, 0]]`")).at(matrix.span);
        }
        self.draft.budget.work(64).at(matrix.span)?;
        Ok((elements, shape[0].max(1).ilog2() as usize))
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
            self.operands(idle)?;
        }
        ready.check_operands(operands.len())?;
        let mut values = SmallVec::<[Value; 4]>::new();
        for operand in operands {
            values.push(self.eval(operand)?);
        }
        self.each_case(ready.span, &mut values, &mut |this, values| {
            this.on_registers(ready, operands, values)
        })
    }

    fn on_registers(
        &mut self,
        ready: &ResolvedCall<'_, 'a>,
        operands: &[Expression<'a>],
        values: &[Value],
    ) -> Lowered<'a, ()> {
        let mut qubits = Qubits::new();
        let mut registers: Vec<(usize, &[Qubit])> = Vec::new();
        for (operand, value) in operands.iter().zip(values) {
            match value {
                Value::Qubit(qubit) => qubits.push(*qubit),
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
            self.apply_in_cases(ready, &qubits)?;
        }
        Ok(())
    }

    /// Applies a call whose numbers measurements may decide.
    fn apply_in_cases(&mut self, ready: &ResolvedCall<'_, 'a>, qubits: &[Qubit]) -> Lowered<'a, ()> {
        let span = ready.span;
        let with = |slot: CallSlot, number: Angle| {
            let mut call = ResolvedCall { open: Vec::new(), ..ready.clone() };
            call.set(slot, number);
            call
        };
        match &ready.open[..] {
            [] => self.apply(ready, qubits),
            [(slot, real)] if ready.adds_up(*slot) => {
                // The constant part comes last, and takes a noise model's errors for the whole call.
                self.named(span, AUXILIARY, &[], true, |this| {
                    real.terms.iter().try_for_each(|(bit, weight)| {
                        this.when(span, Value::bits(vec![*bit]), |this| {
                            this.apply(&with(*slot, *weight), qubits)
                        })
                    })
                })?;
                self.apply(ready, qubits)
            }
            open => {
                let bits: BTreeSet<Bit> =
                    open.iter().flat_map(|(_, real)| real.terms.keys().copied()).collect();
                if bits.len() > limits::DECIDING_BITS {
                    let fault = Fault::limit(
                        "too many measured bits decide this gate's angles",
                        limits::DECIDING_BITS,
                    );
                    return Err(fault.hint("narrow their types, or use gates of one angle, such as `rz`"))
                        .at(span);
                }
                self.apply_by_bits(ready, &Vec::from_iter(bits), qubits)
            }
        }
    }

    /// Applies the call once for each value of these bits.
    fn apply_by_bits(
        &mut self,
        ready: &ResolvedCall<'_, 'a>,
        bits: &[Bit],
        qubits: &[Qubit],
    ) -> Lowered<'a, ()> {
        let [bit, rest @ ..] = bits else { return self.apply(ready, qubits) };
        let mut raised = ready.clone();
        for (place, (slot, real)) in ready.open.iter().enumerate() {
            let Some(weight) = real.terms.get(bit) else { continue };
            let constant = self.draft.binary(Binary::Add, real.constant, *weight).at(ready.span)?;
            Rc::make_mut(&mut raised.open[place].1).constant = constant;
            raised.set(*slot, constant);
        }
        let case = |this: &mut Self, call| this.apply_by_bits(call, rest, qubits).map(|()| Flow::Next);
        self.measured_branch(
            ready.span,
            Value::bits(vec![*bit]),
            |it| case(it, &raised),
            |it| case(it, ready),
        )
        .map(drop)
    }

    fn apply(&mut self, ready: &ResolvedCall<'_, 'a>, qubits: &[Qubit]) -> Lowered<'a, ()> {
        self.draft.budget.work(1 + qubits.len() as u64 + ready.modifiers.len() as u64).at(ready.span)?;
        check_distinct(qubits).at(ready.span)?;
        let (mut controls, targets) = qubits.split_at(ready.controls);
        if ready.modifiers.is_empty() {
            return self.act(ready, targets);
        }
        let mark = self.draft.mark();
        let shows_phase = ready.modifiers.iter().any(|it| !matches!(it, ResolvedModifier::Inverse));
        self.draft.modified += 1;
        self.phase_matters += usize::from(shows_phase);
        let acted = self.act(ready, targets);
        self.phase_matters -= usize::from(shows_phase);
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
                self.draft.gate(Gate::new(operator.clone(), angles, targets)).at(ready.span)?;
                if matches!(operator, Operator::Channel(channel) if channel.is_readout_error()) {
                    self.readout_errors.push((ready.span, targets[0], self.draft.mark() - 1));
                }
                self.specified_phase(ready.name, angles).at(ready.span)
            }
            CallEffect::Reversed(operator) => {
                let reversed: Qubits = targets.iter().rev().copied().collect();
                self.draft.gate(Gate::new(operator.clone(), &[], &reversed)).at(ready.span)
            }
            CallEffect::Evolve(angle, generator) => self.draft.evolve_under(*angle, generator).at(ready.span),
            CallEffect::Body(body) => self.outside_loops(body),
            CallEffect::Defined(gate, arguments) => {
                let definition = &gate.definition;
                let Some(body) = &definition.body else {
                    let fault = Fault::unsupported(&format!("the opaque gate `{}`", ready.name));
                    let failure = Failure::new(ready.name, fault.hint("give it a body with `gate`"));
                    return Err(failure.note("it is declared here", definition.name));
                };
                self.check_phase(definition);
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
                    this.named(ready.span, ready.name, targets, gate.whole, |this| this.outside_loops(body))
                })
                .map_err(|failure| failure.through(ready.name))
            }
        }
    }

    /// Adds the phase by which OpenQASM 3's gate differs from the built-in one, which is Qiskit's. Where no
    /// result but the state's own phase depends on it, it is left out, so that Qiskit's files give Qiskit's states.
    #[inline]
    fn specified_phase(&mut self, name: &str, angles: &[Angle]) -> Result<(), Fault> {
        if self.phase_matters == 0 || !self.is_qasm3() {
            return Ok(());
        }
        let (twice, sign) = match (name, angles) {
            ("U", [theta, _, _]) => (*theta, 1.0),
            ("u2", [phi, lambda]) | ("u3", [_, phi, lambda]) => {
                (self.draft.binary(Binary::Add, *phi, *lambda)?, -1.0)
            }
            _ => return Ok(()),
        };
        let phase = self.draft.binary(Binary::Multiply, twice, Angle::Constant(sign / 2.0))?;
        self.draft.gate(Gate::standard("gphase", &[phase], &[]))
    }

    /// Runs a block that no `break` can leave.
    pub(super) fn outside_loops(&mut self, body: &[Statement<'a>]) -> Lowered<'a, ()> {
        let loops = std::mem::take(&mut self.loops);
        let result = self.block(body);
        self.loops = loops;
        result.map(drop)
    }
}

impl<'a> ResolvedCall<'_, 'a> {
    fn set(&mut self, slot: CallSlot, number: Angle) {
        match (slot, &mut self.action) {
            (CallSlot::Modifier(place), _) => self.modifiers[place] = ResolvedModifier::Power(number),
            (CallSlot::Argument(place), CallEffect::Gate(_, angles)) => angles[place] = number,
            (CallSlot::Argument(place), CallEffect::Defined(_, values)) => {
                values[place] = Value::Real(number)
            }
            (CallSlot::Argument(_), _) => {}
        }
    }

    /// Whether the call with a sum in this slot is the same as one call for each term.
    fn adds_up(&self, slot: CallSlot) -> bool {
        let is_power = |modifier: &ResolvedModifier| matches!(modifier, ResolvedModifier::Power(_));
        match (slot, &self.action) {
            (CallSlot::Modifier(place), _) => !self.modifiers[..place].iter().any(is_power),
            (_, CallEffect::Gate(Operator::Standard(gate), _)) => {
                gate.angles == 1 && gate.steps.len() == 1 && !self.modifiers.iter().any(is_power)
            }
            _ => false,
        }
    }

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
