//! The order in which a gradient visits a plan's passes, when some of them cannot be undone.
//!
//! Going back through such a pass applies its adjoint, which is right for lambda and spoils psi. So psi is fetched
//! again at each *stop*: the end of a pass that gathers gradients and would otherwise find it spoilt. The stops
//! form groups of the square root of their number. The forward run saves the first of each group, and the others
//! are computed again when their group's turn comes.

use std::ops::Range;

use super::{Plan, Reversal};

/// Every stop is saved at once if that takes no more than this for one state.
const SMALL_BYTES: u128 = 8 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum SweepStep {
    /// Applies a pass to psi.
    Apply(usize),
    /// Goes back through a pass on both states, and gathers its gradients.
    Undo(usize),
    /// Copies psi, which has this many live positions, to a checkpoint.
    Save { checkpoint: usize, live: usize },
    /// Copies it back, times -i if a pass of probes follows.
    Restore { checkpoint: usize, live: usize, for_probes: bool },
}

#[derive(Debug, Clone, Default)]
pub(crate) struct AdjointSweep {
    pub forward: Vec<SweepStep>,
    pub backward: Vec<SweepStep>,
    pub checkpoints: usize,
}

impl AdjointSweep {
    pub fn new(plan: &Plan, state_bytes: u128) -> Self {
        let first = plan.first_backward_pass.unwrap_or(plan.passes.len());
        Self::through(first..plan.passes.len(), &pass_stops(plan), |pass| plan.passes[pass].live, state_bytes)
    }

    /// The same for any steps that are like passes. These last ones are `undone`.
    pub fn through(
        undone: Range<usize>,
        stops: &[(usize, Reversal)],
        live: impl Fn(usize) -> usize,
        state_bytes: u128,
    ) -> Self {
        let is_small = state_bytes.saturating_mul(stops.len() as u128) <= SMALL_BYTES;
        let size = if is_small { stops.len() } else { stops.len().isqrt() }.max(1);
        let groups: Vec<&[(usize, Reversal)]> = stops.rchunks(size).collect();
        // Each group's first stop has a checkpoint of its own, and the others take turns.
        let checkpoint =
            |group: usize, place: usize| if place == 0 { group } else { groups.len() + place - 1 };

        let save = |group: usize, place: usize| SweepStep::Save {
            checkpoint: checkpoint(group, place),
            live: live(groups[group][place].0),
        };
        let restore = |group: usize, place: usize, for_probes| SweepStep::Restore {
            checkpoint: checkpoint(group, place),
            live: live(groups[group][place].0),
            for_probes,
        };
        let find = |pass: usize| {
            let later = stops
                .binary_search_by_key(&pass, |stop| stop.0)
                .ok()
                .map(|earlier| stops.len() - 1 - earlier)?;
            Some((later / size, groups[later / size].len() - 1 - later % size))
        };

        let mut sweep = Self { checkpoints: groups.len() + size - 1, ..Self::default() };
        for pass in 0..undone.end {
            sweep.forward.push(SweepStep::Apply(pass));
            let saved = find(pass).filter(|(group, place)| *group == 0 || *place == 0);
            sweep.forward.extend(saved.map(|(group, place)| save(group, place)));
        }
        for pass in undone.rev() {
            if let Some((group, place)) = find(pass) {
                if group > 0 && place > 0 && place + 1 == groups[group].len() {
                    sweep.backward.push(restore(group, 0, false));
                    for again in groups[group][0].0 + 1..=pass {
                        sweep.backward.push(SweepStep::Apply(again));
                        sweep.backward.extend(find(again).map(|(group, place)| save(group, place)));
                    }
                }
                sweep.backward.push(restore(group, place, groups[group][place].1 == Reversal::Probes));
            }
            sweep.backward.push(SweepStep::Undo(pass));
        }
        sweep
    }
}

fn pass_stops(plan: &Plan) -> Vec<(usize, Reversal)> {
    let undone = plan.passes.len() - plan.backward_passes()..plan.passes.len();
    stops(undone, |pass| plan.passes[pass].reversal, |pass| plan.gathers_gradients(&plan.passes[pass]))
}

/// The rising stops among these steps, each with its kind.
pub(crate) fn stops(
    undone: Range<usize>,
    reversal: impl Fn(usize) -> Reversal,
    gathers_gradients: impl Fn(usize) -> bool,
) -> Vec<(usize, Reversal)> {
    // The kind of step that psi is fit for.
    let (mut stops, mut suits) = (Vec::new(), Reversal::Inverse);
    for (step, reversal) in undone.rev().map(|step| (step, reversal(step))) {
        if reversal == Reversal::Adjoint {
            suits = Reversal::Adjoint;
        } else if suits != reversal && gathers_gradients(step) {
            stops.push((step, reversal));
            suits = reversal;
        }
    }
    stops.reverse();
    stops
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::plan::{AngleKind, Linear, Op, Pass, PhaseTerm, PlanAngle, Stage};
    use crate::testing::Random;

    /// Follows psi as the number of passes that it has been through, and whether it is turned.
    fn follow(plan: &Plan, sweep: &AdjointSweep) -> usize {
        let (mut psi, mut saved) = (Some((0, false)), vec![None; sweep.checkpoints]);
        let (mut lambda, mut applied) = (plan.passes.len(), 0);
        for step in sweep.forward.iter().chain(&sweep.backward) {
            match *step {
                SweepStep::Apply(pass) => {
                    assert_eq!(psi.replace((pass + 1, false)), Some((pass, false)));
                    applied += 1;
                }
                SweepStep::Undo(pass) => {
                    let own = &plan.passes[pass];
                    let suits = psi == Some((pass + 1, own.reversal == Reversal::Probes));
                    assert!(lambda == pass + 1 && (suits || !plan.gathers_gradients(own)));
                    psi = psi.filter(|_| own.reversal != Reversal::Adjoint).map(|(_, turned)| (pass, turned));
                    lambda = pass;
                }
                SweepStep::Save { checkpoint, .. } => saved[checkpoint] = psi,
                SweepStep::Restore { checkpoint, for_probes, .. } => {
                    psi = saved[checkpoint].map(|(passes, _)| (passes, for_probes));
                }
            }
        }
        assert_eq!(Some(lambda), plan.first_backward_pass);
        applied
    }

    #[test]
    fn every_gradient_meets_its_state_from_about_the_root_of_the_stops() {
        let mut plan = crate::testing::empty_plan();
        plan.angles = vec![PlanAngle { value: Linear::column(0), wanted: true, kind: AngleKind::Angle }];
        let (empty, term) = (plan.passes[0].clone(), PhaseTerm { support: Default::default(), angle: 0 });
        for seed in 0..300 {
            let mut random = Random::new(seed);
            let pass = |_| {
                let reversal = random.pick(&[Reversal::Inverse, Reversal::Adjoint, Reversal::Probes]);
                let gathers = reversal != Reversal::Adjoint && random.chance(0.8);
                let stage = Stage { moves: Vec::new(), held: 0, ops: vec![Op::Phase(vec![term])] };
                Pass { reversal, stages: Vec::from_iter(gathers.then_some(stage)), ..empty.clone() }
            };
            plan.passes = (0..=seed).map(pass).collect();
            plan.first_backward_pass = Some(random.below(plan.passes.len()) / 4);
            let (small, large) = (AdjointSweep::new(&plan, 8), AdjointSweep::new(&plan, 1 << 30));
            assert_eq!(follow(&plan, &small), plan.passes.len());
            assert!(follow(&plan, &large) < 2 * plan.passes.len());
            assert!(large.checkpoints <= 2 * pass_stops(&plan).len().isqrt() + 1);
        }
    }
}
