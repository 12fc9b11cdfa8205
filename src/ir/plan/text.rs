//! A plan as text, for people. Numbers are positions.

use std::fmt::{self, Display, Formatter};

use super::{AngleId, ControlledX, Linear, Op, PhaseTerm, Plan};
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
                let (angle, controls) = (self.angle_text(rotation.angle), condition_text(rotation.controls));
                let phases = side("before", &rotation.before) + &side("after", &rotation.after);
                format!("rotation({angle}) {}{controls}{phases}", rotation.target)
            }
            Op::ControlledX(cx) => cx_text(cx),
            Op::Phase(terms) => list(terms.iter().map(|term| self.term_text(term)), "; "),
            Op::Dense(dense) => format!("dense {}", list(dense.targets.iter(), " ")),
        }
    }

    fn term_text(&self, term: &PhaseTerm) -> String {
        let parity = match term.support.parity {
            0 => String::new(),
            parity => format!(" on odd {}", list(bits(parity), "^")),
        };
        format!("phase({}){parity}{}", self.angle_text(term.angle), condition_text(term.support.controls))
    }

    fn angle_text(&self, angle: AngleId) -> String {
        let Linear { constant, terms } = &self.angles[angle as usize].value;
        let symbols = terms.iter().map(|&(column, weight)| match weight {
            1.0 => format!("a{column}"),
            _ => format!("{weight} a{column}"),
        });
        let constant = (*constant != 0.0 || terms.is_empty()).then(|| format!("{constant:.4}"));
        list(symbols.chain(constant), " + ")
    }
}

fn cx_text(cx: &ControlledX) -> String {
    format!("cx {}{}", cx.target, condition_text(cx.controls))
}

fn condition_text(condition: Condition) -> String {
    let literal = |bit: u8| format!("{}{bit}", if condition.value >> bit & 1 == 1 { "" } else { "!" });
    if condition.mask == 0 {
        String::new()
    } else {
        format!(" if {}", list(bits(condition.mask).map(literal), " & "))
    }
}

fn list(items: impl Iterator<Item = impl Display>, separator: &str) -> String {
    items.map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}
