//! The checks on noise channels that every language shares.

use rustc_hash::FxHashMap;

use super::draft::{Draft, check_count};
use crate::ir::channels::{Channel, ChannelDef};
use crate::ir::circuit::expr::Angle;
use crate::support::diagnostic::Fault;
use crate::support::linalg::{C64, Matrix};

/// The channel of each set of Kraus operators, by their size and the bits of their entries. What is worked
/// out for one application of a set so serves all of them.
pub(super) type KrausSets = FxHashMap<(usize, Vec<[u64; 2]>), Channel>;

impl Draft {
    /// The channel of row-major operators of this size, which preserve the trace to the digits that people type.
    pub fn kraus(&mut self, size: usize, entries: &[C64]) -> Result<Channel, Fault> {
        self.budget.work(entries.len() as u64 / 4)?;
        let key = (size, entries.iter().map(|entry| [entry.re.to_bits(), entry.im.to_bits()]).collect());
        if let Some(known) = self.kraus_sets.get(&key) {
            return Ok(known.clone());
        }
        self.budget.store(entries.len() as u64 / 3)?;
        self.budget.work((entries.len() * size / 8) as u64)?;
        let matrices = entries.chunks((size * size).max(1)).map(|it| Matrix { size, entries: it.to_vec() });
        let channel = Channel::kraus(matrices.collect())?;
        self.kraus_sets.insert(key, channel.clone());
        Ok(channel)
    }

    /// Checks that the channel may stand here, and that the strengths which are known lie in their ranges.
    pub(super) fn check_channel(&self, channel: &Channel, strengths: &[Angle]) -> Result<(), Fault> {
        if self.modified > 0 {
            let name = channel.name();
            let fault =
                format!("`{name}` is noise, so it cannot stand under `ctrl`, `negctrl`, `inv` or `pow`");
            return Err(Fault::new(fault).hint("apply the noise after the modified gates"));
        }
        if self.branches > 0 && channel.is_readout_error() {
            let fault = Fault::new("`readout_error` cannot depend on a measurement");
            return Err(fault.hint("it holds for every later reading, so move it out of the block"));
        }
        let Channel::Standard(definition) = channel else { return Ok(()) };
        let known = strengths.iter().map(|strength| match strength {
            Angle::Constant(value) => *value,
            Angle::Symbol(_) => f64::NAN,
        });
        definition.check(&known.collect::<Vec<_>>()).map_err(Fault::new)
    }
}

/// Checks that a channel is given a number of strengths that it takes.
pub(crate) fn check_strengths(definition: &ChannelDef, given: usize) -> Result<(), Fault> {
    let ChannelDef { name, strengths, required, .. } = *definition;
    let counted = match strengths.len() {
        most if most == required => check_count(name, "strength", required, given),
        most if (required..=most).contains(&given) => Ok(()),
        most => Err(Fault::new(format!("`{name}` takes {required} to {most} strengths, not {given}"))),
    };
    counted.map_err(|fault| fault.hint(format!("write `{name}({})`", strengths.join(", "))))
}
