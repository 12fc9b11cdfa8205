//! Checks the strengths of channels that depend on values, also those that no result needs.

use rustc_hash::FxHashSet;

use super::Bound;
use crate::ir::channels::{Channel, ChannelDef};
use crate::ir::circuit::expr::Angle;
use crate::ir::circuit::inspect::walk;
use crate::ir::circuit::{Circuit, Instruction};
use crate::support::error::{Error, Result};
use crate::support::interrupt;

/// The distinct channels of a circuit that have a symbolic strength.
pub(crate) struct SymbolicStrengths(Vec<(&'static ChannelDef, Vec<Angle>)>);

impl SymbolicStrengths {
    pub fn of(circuit: &Circuit) -> Self {
        let (mut channels, mut known) = (Vec::new(), FxHashSet::default());
        walk(&circuit.body, &mut |instruction| {
            if let Instruction::Gate(gate) = instruction
                && let Some(Channel::Standard(definition)) = gate.channel()
                && gate.angles.iter().any(|angle| angle.constant().is_none())
                && known
                    .insert((definition.name, Vec::from_iter(gate.angles.iter().map(|angle| angle.key()))))
            {
                channels.push((*definition, gate.angles.to_vec()));
            }
        });
        Self(channels)
    }

    pub fn check(&self, bound: &Bound<'_>) -> Result<()> {
        for (definition, strengths) in &self.0 {
            let nodes = || strengths.iter().filter_map(|strength| strength.node());
            bound.check_finite(nodes())?;
            let varies = strengths.iter().any(|strength| bound.varies(*strength));
            for sample in 0..if varies { bound.batch() } else { bound.batch().min(1) } {
                interrupt::poll_at(sample);
                let numbers =
                    Vec::from_iter(strengths.iter().map(|strength| bound.number(*strength, sample)));
                definition.check(&numbers).map_err(|fault| {
                    let elements =
                        Vec::from_iter(nodes().map(|node| bound.elements_text(node, sample))).join(" and ");
                    Error::Value(format!("{fault}; {elements}{}", bound.sample_text(sample)))
                })?;
            }
        }
        Ok(())
    }
}
