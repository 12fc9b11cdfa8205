//! Phases in a thread's registers: where in a stage they are applied, and as which factors.
//!
//! Multiplying a register costs the same for one term as for many, so generated kernels gather them.

use super::ops::{PhaseFactor, RegisterOp, RegisterSet, Test, entry, narrowed};
use super::values::{Coefficient, Coefficients, TermProduct};
use crate::ir::job::Condition;
use crate::ir::plan::{Op, PhaseTerm};
use crate::support::bits::bits;

/// Terms that are applied together, before the operation with this index.
pub(super) struct PhaseList {
    pub before: usize,
    pub terms: Vec<PhaseTerm>,
}

/// All the terms of a stage, in order. Those that `may_move` are gathered in as few lists as can be.
pub(super) fn lists(ops: &[&Op], backward: bool, may_move: impl Fn(&PhaseTerm) -> bool) -> Vec<PhaseList> {
    let (mut lists, mut moving) = (Vec::new(), Vec::new());
    let mut add = |before: usize, terms: &[PhaseTerm], within: Condition| {
        let narrow = |term: &PhaseTerm| Some(PhaseTerm { support: narrowed(term.support, within)?, ..*term });
        let mut terms: Vec<PhaseTerm> = terms.iter().filter_map(narrow).collect();
        for term in terms.extract_if(.., |term| may_move(term)) {
            let stops = |op: &&Op| op.targets() & term.support.mask() != 0;
            let earliest = ops[..before].iter().rposition(stops).map_or(0, |at| at + 1);
            let latest = ops[before..].iter().position(stops).map_or(ops.len(), |at| before + at);
            moving.push((earliest, latest, term));
        }
        lists.extend((!terms.is_empty()).then_some(PhaseList { before, terms }));
    };
    for (index, op) in ops.iter().enumerate() {
        match op {
            Op::Phase(terms) => add(index, terms, Condition::ALWAYS),
            Op::Rotation(rotation) => {
                let half = rotation.controls.and(Condition::ones(1 << rotation.target));
                add(index + usize::from(backward), &rotation.before, half);
                add(index + usize::from(!backward), &rotation.after, half);
            }
            Op::ControlledX(_) | Op::Dense(_) => {}
        }
    }
    // Each list comes as late as its most urgent term allows.
    moving.sort_by_key(|&(_, latest, _)| latest);
    let fixed = lists.len();
    for (earliest, latest, term) in moving {
        match lists[fixed..].last_mut() {
            Some(list) if earliest <= list.before => list.terms.push(term),
            _ => lists.push(PhaseList { before: latest, terms: vec![term] }),
        }
    }
    lists.sort_by_key(|list| list.before);
    lists
}

/// The operations that multiply each of these sets, out of `count` registers, by its product.
pub(super) fn lowered(
    terms: &[(TermProduct, RegisterSet)],
    count: usize,
    generated: bool,
    values: &mut Coefficients,
) -> impl Iterator<Item = RegisterOp> + use<> {
    let mut groups: Vec<(u32, Vec<(Test, TermProduct)>)> = Vec::new();
    for (product, on) in terms.iter().filter(|term| !term.1.test.always()) {
        entry(entry(&mut groups, on.registers), on.test).multiply(product);
    }
    // Terms that are the same in every thread add up on the host, to one angle for each register. Where
    // threads compute a complex factor of the same registers anyway, joining it takes fewer products.
    let mut totals = vec![TermProduct::default(); count];
    let is_complex = |part: &(Test, TermProduct)| !matches!(part.1.quarter_turns(), Some(0 | 2));
    for (product, on) in terms.iter().filter(|term| term.1.test.always()) {
        match groups.iter_mut().find(|group| group.0 == on.registers) {
            Some((_, parts)) if parts.iter().any(is_complex) => entry(parts, on.test).multiply(product),
            _ => {
                bits(on.registers.into()).for_each(|register| totals[usize::from(register)].multiply(product))
            }
        }
    }
    let (mut classes, mut times_i, mut negated) = (Vec::<(TermProduct, u32)>::new(), 0, 0);
    for (register, total) in totals.into_iter().enumerate() {
        match total.quarter_turns().filter(|_| generated) {
            Some(turns) => {
                times_i |= u32::from(turns & 1) << register;
                negated |= u32::from(turns >> 1) << register;
            }
            None => *entry(&mut classes, total) |= 1 << register,
        }
    }
    for (product, registers) in classes {
        entry(&mut groups, registers).push((Test::default(), product));
    }

    // With the widest factors first, registers share the most partial products.
    groups.sort_by_key(|group| std::cmp::Reverse(group.0.count_ones()));
    let mut part = |(test, product): (Test, TermProduct)| match product.quarter_turns() {
        Some(0) => None,
        Some(2) if generated => Some((test, None)),
        _ => Some((test, Some(values.push(&[Coefficient::Product(product)])))),
    };
    let factor = |(registers, parts): (u32, Vec<_>)| PhaseFactor {
        registers,
        parts: parts.into_iter().filter_map(&mut part).collect(),
    };
    let factors: Vec<_> = groups.into_iter().map(factor).filter(|factor| !factor.parts.is_empty()).collect();
    let turns = (times_i | negated != 0).then_some(RegisterOp::QuarterTurns { times_i, negated });
    (!factors.is_empty()).then_some(RegisterOp::Phase(factors)).into_iter().chain(turns)
}
