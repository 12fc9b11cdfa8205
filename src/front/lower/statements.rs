//! Statements, and those of them that act on qubits or add outputs.

use smallvec::SmallVec;

use super::Lowerer;
use super::control::Flow;
use super::declare::Numbering;
use super::report::{At, Lowered};
use super::value::Value;
use crate::front::build::draft::Draft;
use crate::front::syntax::ast::{Expression, Statement, StatementKind, WrittenOutput};
use crate::ir::circuit::expr::{Angle, Node};
use crate::ir::circuit::inspect::check_amplitude_qubits;
use crate::ir::circuit::output::Output;
use crate::ir::circuit::{Bit, Prepare, Qubit};
use crate::support::diagnostic::{Fault, counted};
use crate::support::{interrupt, limits, memory};

pub(super) type Qubits = SmallVec<[Qubit; 8]>;

impl<'a> Lowerer<'a> {
    pub(super) fn statement(&mut self, statement: &Statement<'a>) -> Lowered<'a, Flow> {
        interrupt::poll();
        self.draft.budget.work(3).at(statement.span)?;
        let flow = self.deeper(statement.span, |this| this.dispatch(statement));
        if flow.is_err() {
            self.doubtful.extend(match &statement.kind {
                StatementKind::Declare(declaration) => Some(declaration.name),
                StatementKind::Define(definition) => Some(definition.name),
                StatementKind::Subroutine(subroutine) => Some(subroutine.name),
                StatementKind::Qubits(_) => Some("qubits"),
                _ => None,
            });
        }
        // Without the count of qubits, little that follows can be checked.
        if self.numbering == Numbering::Undeclared && self.is_qcc() && self.doubtful.contains("qubits") {
            self.errors.stopped = true;
        }
        flow
    }

    #[inline]
    pub(super) fn deeper<T>(
        &mut self,
        span: &'a str,
        inner: impl FnOnce(&mut Self) -> Lowered<'a, T>,
    ) -> Lowered<'a, T> {
        // The top level is inside nothing.
        if self.depth > limits::NESTING {
            return Err(Fault::limit("blocks and gate calls nest too deeply", limits::NESTING)).at(span);
        }
        self.depth += 1;
        let result = inner(self);
        self.depth -= 1;
        result
    }

    fn dispatch(&mut self, Statement { span, kind }: &Statement<'a>) -> Lowered<'a, Flow> {
        match kind {
            StatementKind::Call(call) => self.call(span, call)?,
            StatementKind::Body(body) => return self.block(body),
            StatementKind::If { condition, then, otherwise } => {
                return self.branch(condition, then, otherwise);
            }
            StatementKind::Switch(subject, cases) => return self.switch(subject, cases),
            StatementKind::Break => return self.jump(true).at(span),
            StatementKind::Continue => return self.jump(false).at(span),
            StatementKind::For(repeated) => return self.for_loop(repeated),
            StatementKind::While(condition, body) => return self.while_loop(condition, body),
            StatementKind::Return(value) => return self.return_from_call(span, value.as_deref()),
            StatementKind::End => self.end(span)?,
            StatementKind::Subroutine(subroutine) => self.define_subroutine(subroutine)?,
            StatementKind::Nothing => {}
            StatementKind::Include(_) => self.require_top_level("a file is included").at(span)?,
            StatementKind::Qubits(count) => self.qubit_count(span, count)?,
            StatementKind::Declare(declaration) => self.declare(declaration)?,
            StatementKind::Define(definition) => self.define(definition)?,
            StatementKind::Assign(assignment) => self.assign(&assignment.0, assignment.1, &assignment.2)?,
            StatementKind::Prepare { amplitudes, qubits } => {
                let state = self.state("prepare", span, amplitudes, qubits)?;
                self.draft.prepare(state).at(span)?;
            }
            StatementKind::Measure { qubits, bits } => {
                let qubits = self.operands(qubits)?;
                let targets = bits.as_ref().map(|bits| bits.iter().map(|it| self.writable(it)).collect());
                self.measure(span, qubits, targets.transpose()?)?;
            }
            StatementKind::Reset(qubits) => self.on_each_qubit(span, qubits, Draft::reset)?,
            StatementKind::Postselect { value, qubits } => {
                let value = self.kept_value(value)?;
                self.on_each_qubit(span, qubits, |draft, qubit| draft.postselect(qubit, value))?;
            }
            StatementKind::Idle(qubits) => drop(self.operands(qubits)?),
            StatementKind::Delay(qubits) => self.delay(span, qubits)?,
            StatementKind::Named(block) => self.named_block(span, block)?,
            StatementKind::Output(written) => {
                self.require_unconditional(written).at(span)?;
                self.output(span, written, false)?;
            }
            StatementKind::Snapshot(written) => self.output(span, written, true)?,
        }
        Ok(Flow::Next)
    }

    fn require_unconditional(&self, output: &WrittenOutput<'a>) -> Result<(), Fault> {
        if self.draft.branches + self.draft.modified == 0 {
            return Ok(());
        }
        let keyword = if matches!(output, WrittenOutput::Expect(_)) { "expect" } else { "probs" };
        let fault = Fault::new(format!("`{keyword}` cannot be modified, or depend on a measurement"));
        Err(fault.hint("it reads the final state, so move it out of the block"))
    }

    fn output(&mut self, span: &'a str, written: &WrittenOutput<'a>, is_snapshot: bool) -> Lowered<'a, ()> {
        match written {
            WrittenOutput::Expect(observable) => {
                let value = self.eval(observable)?;
                let sum = self.weighted_sum(value).at(observable.span)?;
                self.draft.budget.store(1).at(span)?;
                self.draft.expect(sum, is_snapshot).at(span)
            }
            WrittenOutput::Probs(qubits) => {
                let qubits = self.qubits(qubits)?.to_vec();
                self.draft
                    .budget
                    .store(2)
                    .and_then(|()| check_amplitude_qubits(&qubits, "probs"))
                    .at(span)?;
                self.draft.output(Output::Probs(qubits), Vec::new(), is_snapshot).at(span)
            }
        }
    }

    /// Does something to each qubit that the operands name.
    fn on_each_qubit(
        &mut self,
        span: &'a str,
        operands: &[Expression<'a>],
        act: impl Fn(&mut Draft, Qubit) -> Result<(), Fault>,
    ) -> Lowered<'a, ()> {
        let mut operands = self.operands(operands)?;
        self.each_case(span, &mut operands, &mut |this, operands| {
            let qubits = this.all_qubits(operands).at(span)?;
            qubits.into_iter().try_for_each(|qubit| act(&mut this.draft, qubit)).at(span)
        })
    }

    /// The value that a `postselect` keeps.
    fn kept_value(&mut self, expr: &Expression<'a>) -> Lowered<'a, bool> {
        match self.eval(expr)?.whole().at(expr.span)? {
            value @ (0 | 1) => Ok(value == 1),
            value => {
                let fault =
                    Fault::new(format!("a qubit reads 0 or 1, so it cannot be postselected on {value}"));
                Err(fault.hint("the value comes first and the qubits after it, as in `postselect(0) 3`"))
                    .at(expr.span)
            }
        }
    }

    /// Every qubit that the operands name, in order.
    pub(super) fn qubits(&mut self, operands: &[Expression<'a>]) -> Lowered<'a, Qubits> {
        let mut qubits = Qubits::new();
        for operand in operands {
            let value = self.eval(operand)?;
            self.push_qubits(&value, &mut qubits).at(operand.span)?;
        }
        Ok(qubits)
    }

    /// The values of operands, which name qubits once a run has chosen among their alternatives.
    pub(super) fn operands(&mut self, operands: &[Expression<'a>]) -> Lowered<'a, Vec<Value>> {
        let checked = |operand: &Expression<'a>| {
            let value = self.eval(operand)?;
            self.push_qubits(value.first_alternative(), &mut Qubits::new()).at(operand.span).map(|()| value)
        };
        operands.iter().map(checked).collect()
    }

    pub(super) fn all_qubits(&mut self, values: &[Value]) -> Result<Qubits, Fault> {
        let mut qubits = Qubits::new();
        values.iter().try_for_each(|value| self.push_qubits(value, &mut qubits)).map(|()| qubits)
    }

    #[inline]
    fn push_qubits(&mut self, value: &Value, qubits: &mut Qubits) -> Result<(), Fault> {
        self.flatten(value, &mut |this, value| {
            match value {
                Value::Qubit(qubit) => qubits.push(*qubit),
                Value::Qubits(register) => {
                    this.draft.budget.work(1 + register.len() as u64 / 4)?;
                    qubits.extend_from_slice(register);
                }
                Value::Int(_) | Value::Word(_) | Value::Real(_) if this.is_qcc() => {
                    qubits.push(this.numbered_qubit(value)?);
                }
                _ => return Err(value.mismatch("a qubit")),
            }
            Ok(())
        })
    }

    /// With no targets given, the results go to hidden bits.
    pub(super) fn measure(
        &mut self,
        span: &'a str,
        mut values: Vec<Value>,
        targets: Option<Vec<Value>>,
    ) -> Lowered<'a, ()> {
        let (operands, is_kept) = (values.len(), targets.is_some());
        values.extend(targets.into_iter().flatten());
        self.each_case(span, &mut values, &mut |this, values| {
            let (operands, targets) = values.split_at(operands);
            let qubits = this.all_qubits(operands).at(span)?;
            let mut bits = Vec::<Bit>::new();
            for target in targets {
                bits.extend(this.target_bits(target).at(span)?);
            }
            if !is_kept {
                bits.extend(this.draft.add_bits(None, qubits.len()).at(span)?);
            }
            if bits.len() != qubits.len() {
                let fault = format!(
                    "cannot measure {} into {}",
                    counted(qubits.len(), "qubit"),
                    counted(bits.len(), "bit")
                );
                return Err(Fault::new(fault).hint("give one bit for each qubit")).at(span);
            }
            qubits.into_iter().zip(bits).try_for_each(|(qubit, bit)| this.draft.measure(qubit, bit)).at(span)
        })
    }

    /// The operands of `prepare` and `overlap`.
    pub(super) fn state(
        &mut self,
        statement: &str,
        span: &'a str,
        parts: &[Expression<'a>],
        qubits: &[Expression<'a>],
    ) -> Lowered<'a, Prepare> {
        let ((real, mut imaginary), second) = match parts {
            [only] => (self.amplitudes(only)?, None),
            [first, second] => (self.amplitudes(first)?, Some(self.amplitudes(second)?)),
            _ => {
                let fault = Fault::new(format!(
                    "`{statement}` takes an array of amplitudes, or their real and imaginary parts"
                ));
                return Err(fault.hint(format!("write `{statement}([1, 0, 0, 1]) 0, 1`"))).at(span);
            }
        };
        if let Some((given, excess)) = second {
            if !imaginary.is_empty() || !excess.is_empty() {
                return Err(Fault::new("the real and imaginary parts must both be real")).at(span);
            }
            imaginary = given;
        }
        let qubits = self.qubits(qubits)?.to_vec();
        Ok(Prepare { qubits, real, imaginary })
    }

    /// The real parts of an array's elements, and the imaginary parts unless all are 0.
    fn amplitudes(&mut self, expr: &Expression<'a>) -> Lowered<'a, (Vec<Angle>, Vec<Angle>)> {
        let value = self.eval(expr)?;
        if let Value::Input { value, axis, offset } = value {
            return self.input_amplitudes(value, axis, offset).map(|real| (real, Vec::new())).at(expr.span);
        }
        let (mut real, mut imaginary) = (Vec::new(), Vec::new());
        self.flatten(&value, &mut |this, element| {
            this.draft.budget.work(2)?;
            match element {
                Value::Complex(number) if number.im != 0.0 => {
                    imaginary.resize(real.len(), Angle::Constant(0.0));
                    imaginary.push(Angle::Constant(number.im));
                    real.push(Angle::Constant(number.re));
                }
                _ => real.push(element.angle()?),
            }
            Ok(())
        })
        .at(expr.span)?;
        if !imaginary.is_empty() {
            imaginary.resize(real.len(), Angle::Constant(0.0));
        }
        Ok((real, imaginary))
    }

    /// The elements of an input's part. They count as written out, so only memory limits them.
    fn input_amplitudes(&mut self, value: u32, axis: u32, offset: u32) -> Result<Vec<Angle>, Fault> {
        let count: usize = self.draft.circuit.values[value as usize].shape[axis as usize..].iter().product();
        let refusal = |why: String| Fault { fatal: true, ..Fault::new(why) };
        let bytes = (count * (size_of::<Node>() + size_of::<Angle>())) as u128;
        memory::check(bytes, "the amplitudes of `prepare`").map_err(|error| refusal(error.to_string()))?;
        let nodes = self.draft.circuit.exprs.add_elements(value, offset..offset + count as u32);
        self.draft.budget.grant(count as u64 / 6 + 1, 0);
        Ok(nodes
            .ok_or_else(|| refusal("the amplitudes do not fit in memory".to_owned()))?
            .map(Angle::Symbol)
            .collect())
    }
}
