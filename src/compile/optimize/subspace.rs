//! The one form in which phases are written.

use crate::ir::elements::Element;
use crate::ir::job::Condition;
use crate::ir::plan::{Linear, Support};
use crate::support::bits::odd;

/// The basis states where `controls` hold and the bits of `parity` have the parity `odd`.
#[derive(Debug, Clone, Copy)]
pub(super) struct Subspace {
    pub controls: Condition,
    pub parity: u64,
    pub odd: bool,
}

impl From<Support> for Subspace {
    fn from(Support { controls, parity }: Support) -> Self {
        Self { controls, parity, odd: parity != 0 }
    }
}

impl Subspace {
    /// Spells a phase on these states with at most two terms, in the one form in which equal terms meet.
    #[inline]
    pub fn phase(self, angle: Linear, mut emit: impl FnMut(Element)) {
        let Self { mut controls, mut parity, odd: mut wanted } = self;
        wanted ^= odd(parity & controls.value);
        parity &= !controls.mask;
        if parity == 0 && wanted {
            return;
        }
        if parity.count_ones() == 1 {
            controls = controls.and(Condition { mask: parity, value: if wanted { parity } else { 0 } });
            parity = 0;
        }
        let mut term = |controls, parity, angle| {
            emit(Element::Phase { support: Support { controls, parity }, angle });
        };
        if parity != 0 && !wanted {
            term(controls, parity, angle.scaled(-1.0));
            term(controls, 0, angle);
        } else if parity == 0 && controls.mask.count_ones() == 1 && controls.value == 0 {
            term(Condition::ones(controls.mask), 0, angle.scaled(-1.0));
            term(Condition::ALWAYS, 0, angle);
        } else {
            term(controls, parity, angle);
        }
    }
}
