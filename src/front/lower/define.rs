//! The names of gates: a file's own definitions, the gate table, and the dialects of OpenQASM.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::Lowerer;
use super::report::{At, Failure, Lowered};
use super::scope::Mutability;
use super::value::Value;
use crate::front::build::draft::{check_count, miscounted};
use crate::front::build::noise::check_strengths;
use crate::front::syntax::ast::*;
use crate::front::syntax::{Language, Syntax, keywords};
use crate::ir::channels::{self, CHANNELS, ChannelDef};
use crate::ir::gates::{self, ALIASES, GATES, GateDef};
use crate::support::diagnostic::Fault;

/// One definition on each line, parsed when it is first called.
const DIALECTS: &str = include_str!("dialects.inc");

/// Other tools' names for gates, each with the one to write here.
const HABITS: [(&str, &str); 6] = [
    ("cnot", "cx"),
    ("toffoli", "ccx"),
    ("ccnot", "ccx"),
    ("hadamard", "h"),
    ("fredkin", "cswap"),
    ("mcx", "ctrl(n) @ x"),
];

#[derive(Clone)]
pub(super) enum Callable<'a> {
    Standard(&'static GateDef),
    Defined(Rc<Defined<'a>>),
    Unitary,
    Evolve,
    /// An output, and no keyword, so that a gate may have the name.
    Overlap,
    Channel(&'static ChannelDef),
    Kraus,
}

/// A body sees only what precedes its definition, so no gate can reach itself.
pub(super) struct Defined<'a> {
    pub definition: Rc<Definition<'a>>,
    /// Whether a noise model sees one gate in it even if it has no errors for that gate.
    pub whole: bool,
    gates_before: usize,
    values_before: usize,
}

#[derive(Default)]
pub(super) struct Gates<'a> {
    own: FxHashMap<&'a str, Rc<Defined<'a>>>,
    /// Those that have been looked up.
    built_in: FxHashMap<&'a str, Callable<'a>>,
    /// Inside a gate's body, how many of the file's own gates are in sight.
    visible: Option<usize>,
    /// The gate whose definition is being checked.
    defining: Option<&'a str>,
}

/// The definitions of the dialects' gates, each with its name.
fn dialect_gates() -> impl Iterator<Item = (&'static str, &'static str)> {
    DIALECTS.lines().filter_map(|line| Some((line.strip_prefix("gate ")?.split(['(', ' ']).next()?, line)))
}

/// Whether Qiskit has a gate of this name, which a device may run as it is. Exporters define some of them.
fn is_native(name: &str) -> bool {
    let qiskit = ["r", "delay", "cs", "csdg", "dcx", "rzx", "ecr", "ccz"];
    qiskit.contains(&name) || gates::find(name).is_some()
}

/// Whether this is how Qiskit and `stdgates.inc` define a CX. Both leave out the phase that `U` needs there.
fn spells_cx(Definition { name, angles, qubits, body }: &Definition) -> bool {
    let (Some([only]), [], [control, target]) = (body.as_deref(), &angles[..], &qubits[..]) else {
        return false;
    };
    let text = || only.span.replace(char::is_whitespace, "").replace('π', "pi");
    name.eq_ignore_ascii_case("cx")
        && text().trim_end_matches(';') == format!("ctrl@U(pi,0,pi){control},{target}")
}

impl Callable<'_> {
    fn angles(&self) -> usize {
        match self {
            Self::Standard(definition) => definition.angles,
            Self::Defined(gate) => gate.definition.angles.len(),
            Self::Channel(definition) => definition.strengths.len(),
            Self::Unitary | Self::Evolve | Self::Kraus | Self::Overlap => 1,
        }
    }

    fn qubits(&self) -> usize {
        match self {
            Self::Standard(definition) => definition.qubits,
            Self::Defined(gate) => gate.definition.qubits.len(),
            Self::Channel(definition) => definition.qubits,
            Self::Unitary | Self::Evolve | Self::Kraus | Self::Overlap => 0,
        }
    }
}

impl<'a> Lowerer<'a> {
    /// The gate of this name, if it takes this many arguments.
    pub(super) fn target(&mut self, name: &'a str, arguments: usize) -> Lowered<'a, Callable<'a>> {
        self.draft.budget.work(1 + name.len() as u64 / 16).at(name)?;
        let target = self.callable(name).ok_or_else(|| self.unknown_gate(name))?;
        if let Callable::Channel(definition) = target {
            return check_strengths(definition, arguments).map(|()| target).at(name);
        }
        let takes_parts = matches!(target, Callable::Unitary | Callable::Overlap) && arguments == 2;
        if target.angles() == arguments || takes_parts {
            return Ok(target);
        }
        let hint = match target.angles() {
            0 => format!("write `{name}` with no parentheses"),
            _ => format!("they go in parentheses right after the name: `{name}(...)`"),
        };
        let failure =
            Failure::new(name, miscounted(name, "parameter", target.angles(), arguments).hint(hint));
        match target {
            Callable::Defined(gate) => Err(failure.note("it is defined here", gate.definition.name)),
            _ => Err(failure),
        }
    }

    #[inline]
    pub(super) fn callable(&mut self, name: &'a str) -> Option<Callable<'a>> {
        let visible = self.gates.visible.unwrap_or(usize::MAX);
        match self.gates.own.get(name).filter(|gate| gate.gates_before < visible) {
            Some(gate) => Some(Callable::Defined(gate.clone())),
            None => self.built_in(name),
        }
    }

    fn built_in(&mut self, name: &'a str) -> Option<Callable<'a>> {
        if let Some(target) = self.gates.built_in.get(name) {
            return Some(target.clone());
        }
        let target = match (gates::find(name), name) {
            (Some(definition), _) => Callable::Standard(definition),
            (None, "unitary") if self.is_qcc() => Callable::Unitary,
            (None, "evolve") if self.is_qcc() => Callable::Evolve,
            (None, "overlap") if self.is_qcc() => Callable::Overlap,
            (None, "kraus") if self.is_qcc() => Callable::Kraus,
            (None, _) if self.is_qcc() => Callable::Channel(channels::find(name)?),
            (None, _) => {
                let (_, mut line) = dialect_gates().find(|(known, _)| *known == name)?;
                let statement = Syntax::new(Language::Qasm3).next(&mut line)?.ok()?;
                let StatementKind::Define(definition) = statement.kind else { return None };
                let whole = is_native(name);
                Callable::Defined(Rc::new(Defined { definition, whole, gates_before: 0, values_before: 0 }))
            }
        };
        self.gates.built_in.insert(name, target.clone());
        Some(target)
    }

    #[cold]
    fn unknown_gate(&self, name: &'a str) -> Failure<'a> {
        if self.doubtful.contains(name) {
            return Failure::REPORTED;
        }
        if self.subroutines.contains_key(name) {
            let fault = Fault::new(format!("`{name}` is a subroutine, not a gate"));
            let hint = format!("it takes no modifiers, and its qubits go in the parentheses: `{name}(q);`");
            return Failure::new(name, fault.hint(hint));
        }
        if keywords(self.language).any(|keyword| keyword == name) {
            let fault = Fault::new(format!("`{name}` is not a gate, so it cannot be modified"));
            return Failure::new(
                name,
                fault.hint("only gates can stand under `ctrl`, `negctrl`, `inv` or `pow`"),
            );
        }
        let fault = Fault::new(format!("unknown gate `{name}`"));
        let fault = match HABITS.iter().find(|(habit, _)| habit.eq_ignore_ascii_case(name)) {
            _ if self.gates.defining == Some(name) => fault.hint("a gate cannot call itself"),
            Some((_, meant)) => fault.hint(format!("did you mean `{meant}`?")),
            None => {
                let table = GATES.iter().map(|gate| gate.name).chain(ALIASES.iter().map(|(alias, _)| *alias));
                let others: Vec<&str> = match self.language {
                    Language::Qcc => CHANNELS
                        .iter()
                        .map(|it| it.name)
                        .chain(["unitary", "evolve", "kraus", "overlap"])
                        .collect(),
                    _ => dialect_gates().map(|(name, _)| name).collect(),
                };
                let known =
                    table.chain(others).chain(self.gates.own.keys().copied()).chain(keywords(self.language));
                fault.hint("define it with `gate` before this line").suggest(name, known)
            }
        };
        Failure::new(name, fault)
    }

    /// Runs `inner` with only what the gate's body may see.
    pub(super) fn inside<T>(&mut self, gate: &Defined<'a>, inner: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.gates.visible.replace(gate.gates_before);
        self.calls += 1;
        let result = self.secluded(gate.values_before, inner);
        self.calls -= 1;
        self.gates.visible = outer;
        result
    }

    pub(super) fn require_new_definition(&self, name: &'a str) -> Lowered<'a, ()> {
        let (what, earlier) = match (self.gates.own.get(name), self.subroutines.get(name)) {
            (Some(gate), _) => ("gate", gate.definition.name),
            (_, Some((subroutine, _))) => ("subroutine", subroutine.name),
            _ => return Ok(()),
        };
        let fault = Fault::new(format!("the {what} `{name}` is defined twice")).hint("rename one of them");
        Err(Failure::new(name, fault).note("it is first defined here", earlier))
    }

    pub(super) fn define(&mut self, definition: &Rc<Definition<'a>>) -> Lowered<'a, ()> {
        let name = definition.name;
        self.require_top_level("gates are defined").at(name)?;
        self.require_new_definition(name)?;
        if self.is_qasm3() && spells_cx(definition) {
            return Ok(());
        }
        let signature = (definition.angles.len(), definition.qubits.len());
        // Exporters declare as opaque what their own machines do natively.
        if definition.body.is_none()
            && self.built_in(name).is_some_and(|it| (it.angles(), it.qubits()) == signature)
        {
            return Ok(());
        }
        let gate = Defined {
            definition: definition.clone(),
            whole: is_native(name),
            gates_before: self.gates.own.len(),
            values_before: self.scope.len(),
        };
        self.gates.defining = Some(name);
        let checked = self.inside(&gate, |this| {
            let mut names = definition.angles.iter().chain(&definition.qubits);
            names.try_for_each(|name| this.scope.declare(name, Value::Int(0), Mutability::Fixed))?;
            this.check_block(definition.body.as_deref().unwrap_or_default())
        });
        self.gates.defining = None;
        checked?;
        self.gates.own.insert(name, Rc::new(gate));
        Ok(())
    }

    /// Finds the faults of a gate's body that no argument can mend, whether or not the gate is ever called.
    fn check_block(&mut self, body: &[Statement<'a>]) -> Lowered<'a, ()> {
        self.scoped(|this| {
            let mut result = Ok(());
            for statement in body {
                if let Err(failure) = this.check_statement(statement) {
                    this.report(failure);
                    result = Err(Failure::REPORTED);
                }
                if this.errors.stopped {
                    break;
                }
            }
            result
        })
    }

    fn check_statement(&mut self, statement: &Statement<'a>) -> Lowered<'a, ()> {
        match &statement.kind {
            StatementKind::Call(call) => self.check_call(statement.span, call)?,
            StatementKind::Idle(operands)
            | StatementKind::Delay(operands)
            | StatementKind::Snapshot(WrittenOutput::Probs(operands)) => self.check_operands(operands)?,
            StatementKind::Snapshot(WrittenOutput::Expect(observable)) => self.check_names(observable)?,
            StatementKind::Postselect { value, qubits } => {
                self.check_names(value).and_then(|()| self.check_operands(qubits))?
            }
            StatementKind::Named(block) => self.check_operands(&block.operands)?,
            StatementKind::If { condition, .. }
            | StatementKind::While(condition, _)
            | StatementKind::Switch(condition, _) => {
                self.check_names(condition)?;
            }
            StatementKind::For(repeated) => {
                self.check_names(&repeated.over)?;
                return self.scoped(|this| {
                    this.scope.declare(repeated.name, Value::Int(0), Mutability::Fixed)?;
                    this.check_block(&repeated.body)
                });
            }
            StatementKind::Declare(declaration) if matches!(declaration.role, Role::Const | Role::Let) => {
                let checked = declaration.value.iter().try_for_each(|value| self.check_names(value));
                return checked.and(self.scope.declare(declaration.name, Value::Int(0), Mutability::Fixed));
            }
            StatementKind::Body(_)
            | StatementKind::Nothing
            | StatementKind::Break
            | StatementKind::Continue => {}
            _ => {
                let fault =
                    Fault::new("a gate's body can only apply gates").hint("move this out of the definition");
                return Err(fault).at(statement.span);
            }
        }
        statement.blocks().into_iter().try_for_each(|block| self.check_block(block))
    }

    fn check_call(&mut self, span: &'a str, call: &GateCall<'a>) -> Lowered<'a, ()> {
        if let Callee::Gate(name) = call.callee {
            let qubits = self.target(name, call.arguments.len())?.qubits();
            if !self.is_qcc() && call.modifiers.is_empty() && qubits > 0 {
                let hint = |fault: Fault| fault.hint("list its qubits after it, with commas between them");
                check_count(name, "qubit", qubits, call.operands.len()).map_err(hint).at(span)?;
            }
        }
        let modifiers = call.modifiers.iter().filter_map(|modifier| match modifier {
            Modifier::Control { count, .. } => count.as_ref(),
            Modifier::Power(exponent) => Some(exponent),
            Modifier::Inverse => None,
        });
        modifiers.chain(&call.arguments).try_for_each(|expr| self.check_names(expr))?;
        self.check_operands(&call.operands)
    }

    fn check_operands(&mut self, operands: &[Expression<'a>]) -> Lowered<'a, ()> {
        for operand in operands {
            self.check_names(operand)?;
            if let Some(name) =
                operand.root_name().filter(|name| !self.is_qcc() && self.scope.is_global(name))
            {
                let fault = Fault::new(format!("`{name}` is not one of this gate's qubits"));
                return Err(fault.hint("a gate acts only on the qubits that its definition lists")).at(name);
            }
        }
        Ok(())
    }

    fn check_names(&mut self, expr: &Expression<'a>) -> Lowered<'a, ()> {
        match &expr.kind {
            ExpressionKind::Name(name) | ExpressionKind::Element(name, _) => drop(self.lookup(name)?),
            ExpressionKind::Call(name, arguments) if !self.subroutines.contains_key(name) => {
                self.find_function(name, arguments.len()).map(|_| ()).at(expr.span)?
            }
            ExpressionKind::Sum(sum) => {
                self.check_names(&sum.over)?;
                return self.scoped(|this| {
                    this.scope.declare(sum.name, Value::Int(0), Mutability::Fixed)?;
                    this.check_names(&sum.body)
                });
            }
            _ => {}
        }
        expr.children().into_iter().try_for_each(|child| self.check_names(child))
    }
}
