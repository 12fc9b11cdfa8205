//! The short way for [plain calls](PlainCall) of built-in gates at the top level.

use smallvec::SmallVec;

use super::Lowerer;
use super::define::Callable;
use super::value::Value;
use crate::front::syntax::PlainCall;
use crate::ir::circuit::expr::Angle;
use crate::ir::circuit::gate::{Gate, Operator};
use crate::ir::circuit::inspect::check_distinct;

impl<'a> Lowerer<'a> {
    /// The gate of a call. Where there is anything more to do or to report, it gives `None`.
    #[inline]
    pub(super) fn plain_gate(&mut self, call: &PlainCall<'a>) -> Option<Gate> {
        if self.ending.certain_at.is_some() || call.uses_pi && self.scope.find("pi").is_some() {
            return None;
        }
        let Callable::Standard(definition) = self.callable(call.name)? else { return None };
        if (definition.angles, definition.qubits) != (call.angles.len(), call.operands.len()) {
            return None;
        }
        let mut gate = Gate::new(Operator::Standard(definition), &[], &[]);
        gate.angles = SmallVec::with_capacity(call.angles.len());
        call.angles.iter().for_each(|angle| gate.angles.push(Angle::Constant(*angle)));
        for (name, index) in &call.operands {
            let Value::Qubits(register) = &self.scope.find(name)?.value else { return None };
            gate.targets.push(*register.get(usize::try_from(*index).ok()?)?);
        }
        check_distinct(&gate.targets).is_ok().then_some(gate)
    }
}
