//! The distinct channels of a circuit. A noise model repeats a few of them many times, and each is unravelled once.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::unravelling::{ChannelSlot, Unravelling};
use crate::ir::channels::{Channel, ChannelDef};
use crate::ir::circuit::expr::Angle;
use crate::support::error::Result;

pub(crate) enum NoiseSource {
    Kraus(ChannelSlot, Arc<Unravelling>),
    /// It is unravelled when its strengths are bound.
    Standard(&'static ChannelDef, Vec<Angle>),
}

#[derive(Default)]
pub(crate) struct NoiseSources {
    pub list: Vec<NoiseSource>,
    /// By the address of the operators or the definition, and the bits of the strengths.
    known: FxHashMap<(usize, Vec<(bool, u64)>), usize>,
}

impl NoiseSource {
    /// Whether each of its operators takes a basis state to at most one other.
    pub fn permutes(&self) -> bool {
        !matches!(self.slot(), ChannelSlot::Dense { .. })
    }

    pub(super) fn slot(&self) -> ChannelSlot {
        match self {
            Self::Kraus(slot, _) => *slot,
            Self::Standard(definition, _) => ChannelSlot::of(definition),
        }
    }
}

impl NoiseSources {
    /// The channel's place in the list. The channel must outlive this, so that no other gets its address.
    pub fn add(&mut self, channel: &Channel, strengths: &[Angle]) -> Result<usize> {
        let address = match channel {
            Channel::Standard(definition) => std::ptr::from_ref(*definition).addr(),
            Channel::Kraus(operators) => operators.as_ptr().addr(),
        };
        let bits = strengths.iter().map(|strength| match *strength {
            Angle::Constant(number) => (false, number.to_bits()),
            Angle::Symbol(node) => (true, node.into()),
        });
        let place = *self.known.entry((address, bits.collect())).or_insert(self.list.len());
        if place == self.list.len() {
            self.list.push(match channel {
                Channel::Standard(definition) => NoiseSource::Standard(definition, strengths.into()),
                Channel::Kraus(operators) => {
                    let (slot, unravelling) = Unravelling::kraus(operators)?;
                    NoiseSource::Kraus(slot, unravelling.into())
                }
            });
        }
        Ok(place)
    }
}
