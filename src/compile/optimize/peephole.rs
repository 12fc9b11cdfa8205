//! Cancels and merges each new element with earlier ones that it can reach by commuting.

use std::f64::consts::{FRAC_PI_2, PI, TAU};

use smallvec::SmallVec;

use super::NEGLIGIBLE;
use super::sink::Sink;
use super::subspace::Subspace;
use crate::ir::elements::{Element, Sourced};
use crate::ir::job::Condition;
use crate::ir::plan::{ControlledX, Linear, Support};
use crate::support::bits::bits;
use crate::support::error::Result;
use crate::support::linalg::C64;

/// How far back a search looks on one wire, which keeps the time linear.
const LOOK_BACK: usize = 48;
/// Elements are passed on in runs of this many, which keeps the memory bounded.
const SEGMENT: usize = 1 << 14;

pub(super) struct Peephole<S> {
    window: Vec<Option<Sourced>>,
    /// For each wire, the surviving elements that target it, in order.
    writers: Vec<Vec<usize>>,
    /// For each wire, the surviving elements that are diagonal on it, in order.
    readers: Vec<Vec<usize>>,
    next: S,
}

impl<S: Sink> Sink for Peephole<S> {
    fn push(&mut self, element: Element, gate: u32) {
        if self.window.len() >= SEGMENT {
            self.pass_on();
        }
        self.add(element, gate);
    }

    fn finish(&mut self) -> Result<()> {
        self.pass_on();
        self.next.finish()
    }
}

impl<S: Sink> Peephole<S> {
    /// It takes room for about this many `elements` at once.
    pub fn new(qubits: usize, elements: usize, next: S) -> Self {
        let elements = elements.min(SEGMENT);
        let lists = || (0..qubits).map(|_| Vec::with_capacity(elements / qubits)).collect();
        Self { window: Vec::with_capacity(elements), writers: lists(), readers: lists(), next }
    }

    fn pass_on(&mut self) {
        self.window.drain(..).flatten().for_each(|held| self.next.push(held.element, held.gate));
        self.writers.iter_mut().chain(&mut self.readers).for_each(Vec::clear);
    }

    fn add(&mut self, element: Element, gate: u32) {
        match element {
            Element::Phase { support, .. } if support.mask() == 0 => self.next.push(element, gate),
            Element::Phase { support, angle } => self.add_phase(support, angle, gate),
            Element::Rotation { target, angle, controls } => self.add_rotation(target, angle, controls, gate),
            Element::ControlledX(cx) if self.cancel_cx(cx) => {}
            Element::ControlledX(_) | Element::Dense(_) | Element::Scale { .. } => self.append(element, gate),
        }
    }

    #[inline]
    fn append(&mut self, element: Element, gate: u32) {
        let index = self.window.len();
        bits(element.targets()).for_each(|wire| self.writers[usize::from(wire)].push(index));
        bits(element.reads()).for_each(|wire| self.readers[usize::from(wire)].push(index));
        self.window.push(Some(Sourced { element, gate }));
    }

    fn remove(&mut self, index: usize) -> Option<Sourced> {
        let held = self.window[index].take()?;
        for (lists, wires) in
            [(&mut self.writers, held.element.targets()), (&mut self.readers, held.element.reads())]
        {
            for wire in bits(wires) {
                let list = &mut lists[usize::from(wire)];
                if list.last() == Some(&index) {
                    list.pop();
                } else if let Ok(place) = list.binary_search(&index) {
                    list.remove(place);
                }
            }
        }
        Some(held)
    }

    fn element(&self, index: usize) -> Option<&Element> {
        self.window[index].as_ref().map(|held| &held.element)
    }

    /// The first index after every element that targets one of these wires.
    fn settled_from(&self, wires: u64) -> usize {
        bits(wires).filter_map(|wire| self.writers[usize::from(wire)].last()).max().map_or(0, |last| last + 1)
    }

    fn readers_from(&self, wire: u8, first: usize) -> impl Iterator<Item = usize> {
        self.readers[usize::from(wire)].iter().rev().copied().take_while(move |index| *index >= first)
    }

    fn add_phase(&mut self, support: Support, mut angle: Linear, gate: u32) {
        let mask = support.mask();
        let twin = self.readers_from(mask.ilog2() as u8, self.settled_from(mask)).take(LOOK_BACK).find(
            |index| matches!(self.element(*index), Some(Element::Phase { support: other, .. }) if *other == support),
        );
        if let Some(index) = twin
            && let Some(Sourced { element: Element::Phase { angle: sum, .. }, .. }) = &mut self.window[index]
        {
            sum.add(&angle);
            if wrap_to_zero(sum, TAU) {
                self.remove(index);
            }
        } else if !wrap_to_zero(&mut angle, TAU) {
            self.append(Element::Phase { support, angle }, gate);
        }
    }

    fn add_rotation(&mut self, target: u8, mut angle: Linear, controls: Condition, gate: u32) {
        if wrap_to_zero(&mut angle, 2.0 * TAU) {
            return;
        }
        if angle.as_constant().is_some_and(|value| TAU - value.abs() < NEGLIGIBLE) {
            let subspace = Subspace::from(Support { controls, parity: 0 });
            return subspace.phase(Linear::constant(PI), |element| self.add(element, gate));
        }
        let Some((replaced, elements)) = self.merged_rotation(target, &angle, controls) else {
            return self.append(Element::Rotation { target, angle, controls }, gate);
        };
        let first = replaced.into_iter().filter_map(|index| self.remove(index)).map(|held| held.gate).min();
        elements.into_iter().for_each(|element| self.add(element, first.unwrap_or(gate)));
    }

    /// The earlier elements that a new rotation absorbs, and what stands for them all.
    fn merged_rotation(&self, target: u8, angle: &Linear, controls: Condition) -> Option<Merge> {
        let earlier = *self.writers[usize::from(target)].last()?;
        let Element::Rotation { angle: first, controls: same, .. } = self.element(earlier)? else {
            return None;
        };
        if *same != controls || self.settled_from(controls.mask) > earlier {
            return None;
        }
        let mut between = self.readers_from(target, earlier);
        let Some(middle) = between.next() else {
            let mut sum = first.clone();
            sum.add(angle);
            let rotation = Element::Rotation { target, angle: sum, controls };
            return Some((smallvec::smallvec![earlier], smallvec::smallvec![rotation]));
        };
        let Element::Phase { support, angle: phase } = self.element(middle)? else { return None };
        if between.next().is_some()
            || controls.mask != 0
            || support.controls != Condition::ones(support.mask())
            || support.mask() != 1 << target
        {
            return None;
        }
        let [global, before, angle, after] = euler(first.as_constant()?, phase, angle.as_constant()?)?;
        let elements = [
            Element::global_phase(global),
            Element::phase_on(target, before),
            Element::Rotation { target, angle, controls },
            Element::phase_on(target, after),
        ];
        Some(([earlier, middle].into(), elements.into()))
    }

    /// Removes an equal earlier controlled X, if only phases that can be rewritten stand in the way.
    fn cancel_cx(&mut self, cx: ControlledX) -> bool {
        let Some((twin, phases)) = self.cancellation(cx) else { return false };
        self.remove(twin);
        let removed: Vec<_> = phases.into_iter().map(|(index, to)| (self.remove(index), to)).collect();
        for (held, subspace) in removed.into_iter().rev() {
            if let Some(Sourced { element: Element::Phase { angle, .. }, gate }) = held {
                subspace.phase(angle, |element| self.add(element, gate));
            }
        }
        true
    }

    fn cancellation(&self, cx: ControlledX) -> Option<(usize, Vec<(usize, Subspace)>)> {
        let settled = self.settled_from(cx.controls.mask);
        let (twin, _) = (self.writers[usize::from(cx.target)].iter().rev().take(LOOK_BACK))
            .map_while(|&index| match self.element(index) {
                Some(Element::ControlledX(other)) if index >= settled => Some((index, *other)),
                _ => None,
            })
            .find(|(_, other)| *other == cx)?;
        let phases = self.readers_from(cx.target, twin).enumerate().map(|(count, index)| {
            let Element::Phase { support, .. } = self.element(index)? else { return None };
            let movable = count < LOOK_BACK && self.settled_from(support.mask()) <= index;
            Some((index, conjugated(*support, cx).filter(|_| movable)?))
        });
        Some((twin, phases.collect::<Option<_>>()?))
    }
}

type Merge = (SmallVec<[usize; 2]>, SmallVec<[Element; 4]>);

/// Brings the constant part within half a period of 0, and tells whether the whole angle is 0.
fn wrap_to_zero(angle: &mut Linear, period: f64) -> bool {
    if angle.constant.abs() > period / 2.0 {
        angle.constant -= period * (angle.constant / period).round();
    }
    angle.as_constant().is_some_and(|value| value.abs() < NEGLIGIBLE)
}

/// Where a phase that reads the target of `cx` applies, once `cx` stands on both sides of it.
fn conjugated(support: Support, cx: ControlledX) -> Option<Subspace> {
    let (bit, control) = (1 << cx.target, cx.controls.mask);
    let inverted = cx.controls.value == 0;
    if control.count_ones() > 1 {
        None
    } else if support.parity & bit != 0 {
        Some(Subspace { controls: support.controls, parity: support.parity ^ control, odd: !inverted })
    } else {
        let odd = (support.controls.value & bit != 0) ^ inverted;
        let controls = support.controls.within(!bit);
        (support.parity == 0).then_some(Subspace { controls, parity: bit | control, odd })
    }
}

/// RY(first), P(middle), RY(last) as a global phase, a phase, one rotation and a phase.
/// A symbolic `middle` allows this only between quarter turns, as in `h; rz; h` and `sx; rz; sx`.
fn euler(first: f64, middle: &Linear, last: f64) -> Option<[Linear; 4]> {
    if let Some(middle) = middle.as_constant() {
        let ((s1, c1), (s2, c2)) = ((first / 2.0).sin_cos(), (last / 2.0).sin_cos());
        let lower = C64::cis(middle) * s1;
        let (top, bottom) = (c2 * c1 - s2 * lower, s2 * c1 + c2 * lower);
        let (global, angle) = (top.arg(), 2.0 * bottom.norm_sqr().sqrt().atan2(top.norm_sqr().sqrt()));
        let after = bottom.arg() - global;
        return Some([global, middle - 2.0 * global - after, angle, after].map(Linear::constant));
    }
    if [first, last].iter().any(|angle| (angle.abs() - FRAC_PI_2).abs() >= NEGLIGIBLE) {
        return None;
    }
    let (mut global, mut angle) = (middle.scaled(0.5), middle.scaled(-first.signum() as f32));
    let mut after = -FRAC_PI_2;
    if first * last > 0.0 {
        global.constant -= FRAC_PI_2;
        angle.constant += first.signum() * PI;
        after = FRAC_PI_2;
    }
    Some([global, Linear::constant(FRAC_PI_2), angle, Linear::constant(after)])
}
