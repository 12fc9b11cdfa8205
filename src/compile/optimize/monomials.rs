//! Rewrites each two-qubit phase with products of bits, because those ride along with a rotation.

use super::sink::Sink;
use crate::ir::elements::Element;
use crate::ir::job::Condition;
use crate::ir::plan::Support;
use crate::support::bits::bits;
use crate::support::error::Result;

pub(super) struct Monomials<S>(pub S);

impl<S: Sink> Sink for Monomials<S> {
    #[inline]
    fn push(&mut self, element: Element, gate: u32) {
        let Element::Phase { support, angle } = &element else { return self.0.push(element, gate) };
        let mask = support.mask();
        if mask.count_ones() != 2 || support.controls.value == mask {
            return self.0.push(element, gate);
        }
        let at = |index| f32::from(support.holds(index));
        let mut term = |mask, weight: f32| {
            if weight != 0.0 {
                let support = Support { controls: Condition::ones(mask), parity: 0 };
                self.0.push(Element::Phase { support, angle: angle.scaled(weight) }, gate);
            }
        };
        term(0, at(0));
        bits(mask).for_each(|bit| term(1 << bit, at(1 << bit) - at(0)));
        term(mask, at(mask) + at(0) - bits(mask).map(|bit| at(1 << bit)).sum::<f32>());
    }

    fn finish(&mut self) -> Result<()> {
        self.0.finish()
    }
}
