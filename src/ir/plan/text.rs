//! A plan as text, for people. Numbers are positions.

use std::fmt::{self, Display, Formatter};

use super::{AngleId, AngleKind, ControlledX, Linear, Op, PhaseTerm, Plan, Support};
use crate::ir::job::Condition;
use crate::support::bits::bits;
use crate::support::diagnostic::counted;

impl Display for Plan {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (index, pass) in self.passes.iter().enumerate() {
            let (tile, gates) = (list(bits(pass.tile), " "), pass.gates.len());
            let (live, gates) = (counted(pass.live, "live qubit"), counted(gates, "gate"));
            writeln!(f, "pass {}: tile [{tile}] of {live}, {gates}", index + 1)?;
            for stage in &pass.stages {
                stage.moves.iter().try_for_each(|cx| writeln!(f, "  readdress: {}", cx_text(cx)))?;
                if !stage.ops.is_empty() {
                    writeln!(f, "  stage [{}]", list(bits(stage.held), " "))?;
                }
                stage.ops.iter().try_for_each(|op| writeln!(f, "    {}", self.op_text(op)))?;
            }
            let moved = pass.store.iter().zip(0..).filter(|(to, from)| *to != from);
            let moved = list(moved.map(|(to, from)| format!("{from} -> {to}")), ", ");
            if !moved.is_empty() {
                writeln!(f, "  store {moved}")?;
            }
        }
        writeln!(f, "final position of each qubit: {}", list(self.layout.iter(), " "))
    }
}

impl Plan {
    fn op_text(&self, op: &Op) -> String {
        match op {
            Op::Rotation(rotation) => {
                let side = |name, terms: &[PhaseTerm]| match terms.len() {
                    0 => String::new(),
                    count => format!(", {} {name}", counted(count, "phase")),
                };
                let phases = side("before", &rotation.before) + &side("after", &rotation.after);
                rotation_text(&self.angle_text(rotation.angle), rotation.target, rotation.controls) + &phases
            }
            Op::ControlledX(cx) => cx_text(cx),
            Op::Phase(terms) => list(terms.iter().map(|term| self.term_text(term)), "; "),
            Op::Dense(dense) => format!("dense {}", list(dense.targets.iter(), " ")),
        }
    }

    fn term_text(&self, term: &PhaseTerm) -> String {
        let value = self.angle_text(term.angle);
        match self.angles[term.angle as usize].kind {
            AngleKind::Angle => phase_text(&value, term.support),
            AngleKind::Factor => scale_text(&value, term.support.controls),
            AngleKind::Probe => format!("probe({value}){}", condition_text(term.support.controls)),
        }
    }

    fn angle_text(&self, angle: AngleId) -> String {
        linear_text(&self.angles[angle as usize].value, Some(4))
    }
}

/// Rounded to `decimals`, or else with the digits that read back exactly. Zero has no sign.
pub(crate) fn number_text(value: f64, decimals: Option<usize>) -> String {
    let scale = decimals.map(|decimals| 10f64.powi(decimals as i32));
    (scale.map_or(value, |scale| (value * scale).round() / scale) + 0.0).to_string()
}

/// Column `i` is `a{i}`.
pub(crate) fn linear_text(Linear { constant, terms }: &Linear, decimals: Option<usize>) -> String {
    let symbols = terms.iter().map(|&(column, weight)| match weight {
        1.0 => format!("a{column}"),
        -1.0 => format!("-a{column}"),
        _ => format!("{weight} a{column}"),
    });
    let constant = (*constant != 0.0 || terms.is_empty()).then(|| number_text(*constant, decimals));
    list(symbols.chain(constant), " + ").replace("+ -", "- ")
}

pub(crate) fn rotation_text(angle: &str, target: u8, controls: Condition) -> String {
    format!("rotation({angle}) {target}{}", condition_text(controls))
}

pub(crate) fn phase_text(angle: &str, support: Support) -> String {
    let parity = match support.parity {
        0 => String::new(),
        parity => format!(" on odd {}", list(bits(parity), "^")),
    };
    format!("phase({angle}){parity}{}", condition_text(support.controls))
}

pub(crate) fn scale_text(factor: &str, controls: Condition) -> String {
    format!("scale({factor}){}", condition_text(controls))
}

pub(crate) fn cx_text(cx: &ControlledX) -> String {
    format!("x {}{}", cx.target, condition_text(cx.controls))
}

fn condition_text(condition: Condition) -> String {
    let literal = |bit: u8| format!("{}{bit}", if condition.value >> bit & 1 == 1 { "" } else { "!" });
    if condition.mask == 0 {
        String::new()
    } else {
        format!(" if {}", list(bits(condition.mask).map(literal), " & "))
    }
}

pub(crate) fn list(items: impl Iterator<Item = impl Display>, separator: &str) -> String {
    items.map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}
