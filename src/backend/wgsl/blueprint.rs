//! Everything that a GPU needs to run a plan: kernels, their table and their values.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::bitwise::mask_of;
use super::kernel::Kernel;
use super::launch::{Buffer, Cost, Launch};
use super::limits::{FIXED_STAGE, Geometry, Limits, Settings};
use super::marginal::Marginal;
use super::survey::{self, Survey};
use super::sweep::Sweep;
use super::table::{self, Code, Table};
use super::tiled::{Access, Tiled};
use super::tools::Tools;
use super::values::{Block, Values};
use super::{generated, plain};
use crate::backend::Step;
use crate::compile::schedule;
use crate::ir::job::{Condition, Job, Probe};
use crate::ir::plan::{AngleId, Plan};
use crate::support::bits::move_bits;
use crate::support::error::Result;

/// Marginals of up to this many qubits become projectors, which share their sweep with the other probes.
const PROJECTED_QUBITS: usize = 4;

/// A plan, with the sizes that it was made for.
#[derive(Debug, Clone)]
pub(crate) struct Layout {
    pub plan: Arc<Plan>,
    pub(super) geometry: Geometry,
}

impl Layout {
    pub fn new(job: &Job, limits: &Limits, settings: &Settings) -> Result<Self> {
        let geometry = Geometry::new(job, limits, settings)?;
        Ok(Self { plan: Arc::new(schedule::plan(job, &geometry.target)?), geometry })
    }
}

/// A pass in one direction.
#[derive(Debug)]
pub(super) enum Routine {
    Tiled(Tiled),
    /// One gate, with the amplitudes that each of its threads covers.
    Plain(Launch, u64),
}

#[derive(Debug)]
pub(crate) struct Blueprint {
    pub plan: Arc<Plan>,
    pub(super) geometry: Geometry,
    pub(super) table: Table,
    pub(super) values: Values,
    pub(super) tools: Tools,
    pub(super) forward: Vec<Routine>,
    /// Their values, which tell the sign that the shears leave on the state.
    pub(super) forward_values: Block,
    pub(super) backward: Vec<Tiled>,
    /// Sums the norm alone, into slot 0.
    pub(super) norm: Tiled,
    pub(super) expect: Vec<Tiled>,
    pub(super) observe: Vec<Tiled>,
    pub(super) marginals: Vec<Marginal>,
    /// For each slot of the sums after the norm's: the probe's place in the readout, and its sign.
    pub(super) probes: Vec<(usize, f64)>,
    /// For each slot after those: the angle, and the factor that makes the sum its gradient.
    pub(super) gradients: Vec<(AngleId, f64)>,
}

impl Blueprint {
    /// `varying` says of each column whether it may differ between samples.
    pub fn new(layout: &Layout, varying: Vec<bool>) -> Self {
        let Layout { plan, geometry } = layout;
        let values = Values::new(varying, geometry.precision);
        // No table entry may be at 0, which stands for none.
        let mut builder =
            Builder { plan, geometry, table: vec![[0; 4]], values, kernels: FxHashMap::default() };

        let (probes, places, marginals) = readout(plan, geometry);
        let (surveys, order) = survey::surveys(&probes, geometry, &mut builder.table);
        let norm = builder.expect(&Survey { slots: 0..1, ..surveys[0].clone() });
        let expect = surveys.iter().map(|survey| builder.expect(survey)).collect();
        let observed = surveys.iter().filter(|_| plan.first_backward_pass.is_some());
        let observe = observed.map(|survey| builder.observe(survey, order.len())).collect();

        let forward: Vec<Routine> = (0..plan.passes.len()).flat_map(|index| builder.forward(index)).collect();
        let forward_values =
            Block { shared: 0..builder.values.shared.len(), own: 0..builder.values.own.len() };
        let mut gradients = Vec::new();
        let undo = |index| {
            let sweep = Sweep::new(plan, index, true, geometry, &mut builder.values);
            let first_slot = order.len() + gradients.len();
            gradients.extend(&sweep.gradients);
            builder.sweep(&sweep, Step::BackwardPass(index), first_slot)
        };
        let backward =
            (plan.first_backward_pass.unwrap_or(usize::MAX)..plan.passes.len()).rev().map(undo).collect();

        Self {
            plan: plan.clone(),
            geometry: *geometry,
            table: builder.table,
            values: builder.values,
            tools: Tools::new(geometry.precision),
            forward,
            forward_values,
            backward,
            norm,
            expect,
            observe,
            marginals,
            probes: order[1..]
                .iter()
                .map(|&number| (places[number - 1], survey::sign(&probes[number])))
                .collect(),
            gradients,
        }
    }

    /// For each column, whether it may differ between the samples of a call.
    pub fn varying(&self) -> &[bool] {
        &self.values.varying
    }

    /// How many rounded numbers its kernels multiply by.
    pub fn value_count(&self) -> usize {
        self.values.shared.len() + self.values.own.len()
    }
}

/// The identity and then the probes to sum, the readout's place for each after the first, and the large marginals.
fn readout(plan: &Plan, geometry: &Geometry) -> (Vec<Probe>, Vec<usize>, Vec<Marginal>) {
    let mut probes = [&[Probe::default()], &plan.readout.probes[..]].concat();
    let mut at = plan.readout.probes.len();
    let (mut places, mut marginals): (Vec<usize>, _) = ((0..at).collect(), Vec::new());
    for positions in &plan.readout.marginals {
        let positions: Vec<u8> = positions.iter().map(|&position| position as u8).collect();
        let outcomes = 1 << positions.len();
        if positions.len() <= PROJECTED_QUBITS {
            let projector =
                |outcome| Condition { mask: mask_of(&positions), value: move_bits(outcome, &positions) };
            probes.extend((0..outcomes as u64).map(|outcome| Probe {
                projector: projector(outcome),
                x: 0,
                z: 0,
            }));
            places.extend(at..at + outcomes);
        } else {
            marginals.push(Marginal::new(marginals.len(), at, &positions, geometry));
        }
        at += outcomes;
    }
    (probes, places, marginals)
}

/// What tells one job's fixed kernels apart. The numbers count the shards that a launch binds.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Fixed {
    Table { backward: bool, shards: usize },
    Expect(usize),
    Observe(usize),
    Plain { code: Code, has_own: bool },
}

struct Builder<'a> {
    plan: &'a Plan,
    geometry: &'a Geometry,
    table: Table,
    values: Values,
    kernels: FxHashMap<Fixed, Arc<Kernel>>,
}

impl Builder<'_> {
    fn fixed(&mut self, which: Fixed, make: impl FnOnce(&Geometry) -> Arc<Kernel>) -> Arc<Kernel> {
        self.kernels.entry(which).or_insert_with(|| make(self.geometry)).clone()
    }

    /// Points a launch at the values of its pass.
    fn reading(&self, block: &Block, launch: Launch) -> Launch {
        let shared_offset = (block.shared.start * self.geometry.precision.amplitude_bytes()) as u32;
        Launch { shared_offset, ..launch.set("own_at", block.own.start) }
    }

    fn forward(&mut self, index: usize) -> Vec<Routine> {
        let (plan, geometry, step) = (self.plan, self.geometry, Step::Pass(index));
        let is_plain = !geometry.target.optimize;
        let gates = is_plain.then(|| plain::gates(plan, &plan.passes[index], geometry, &mut self.values));
        let Some(gates) = gates.flatten() else {
            let sweep = Sweep::new(plan, index, false, geometry, &mut self.values);
            return vec![Routine::Tiled(self.sweep(&sweep, step, 0))];
        };
        let block = self.values.end_block();
        let routine = |gate: &plain::PlainGate| {
            let (code, has_own) = (gate.code, gate.slot.is_some_and(|slot| slot.is_own));
            let kernel =
                self.fixed(Fixed::Plain { code, has_own }, |geometry| plain::kernel(code, has_own, geometry));
            let launch = Launch::new(&kernel, vec![Buffer::Psi(0), Buffer::OwnValues], step);
            let launch =
                gate.parameters().into_iter().fold(launch, |launch, (name, value)| launch.set(name, value));
            Routine::Plain(
                self.reading(&block, launch.set("state_bits", geometry.width)),
                1 << gate.targets.count_ones(),
            )
        };
        gates.iter().map(routine).collect()
    }

    fn sweep(&mut self, sweep: &Sweep, step: Step, first_slot: usize) -> Tiled {
        let block = self.values.end_block();
        let amplitudes = ((sweep.states() * sweep.registers()) as u64) << sweep.tiling.team_bits;
        let mut cost = Cost { traffic: 2 * amplitudes, arithmetic: amplitudes * sweep.arithmetic() };
        let (kernel, others, parameters): (_, &[Buffer], _) = if self.geometry.generated {
            (generated::kernel(sweep, self.geometry), &[Buffer::OwnValues], Vec::new())
        } else {
            // Decoding the table costs more than the arithmetic does.
            cost.arithmetic *= 4;
            let which = Fixed::Table { backward: sweep.backward, shards: sweep.tiling.bound.len() };
            let kernel = self.fixed(which, |geometry| table::kernel(sweep, geometry));
            (kernel, &[Buffer::OwnValues, Buffer::Table], table::describe(sweep, &mut self.table))
        };
        let sums = first_slot..first_slot + sweep.gradients.len();
        let access = Access { states: sweep.states(), others, sums, cost };
        Tiled::new(&kernel, &sweep.tiling, access, step, self.geometry).with(|launch| {
            self.reading(
                &block,
                parameters.into_iter().fold(launch, |launch, (name, value)| launch.set(name, value)),
            )
        })
    }

    fn survey(&self, kernel: &Arc<Kernel>, survey: &Survey, mut access: Access<'_>) -> Tiled {
        let amplitudes = 1 << (survey.tiling.team_bits + FIXED_STAGE);
        let traffic = amplitudes * (2 * access.states as u64 - 1);
        access.cost = Cost { traffic, arithmetic: amplitudes * 24 * survey.slots.len() as u64 };
        Tiled::new(kernel, &survey.tiling, access, Step::Readout, self.geometry).with(|launch| {
            launch
                .set("columns_at", survey.columns_at)
                .set("probes_at", survey.probes_at)
                .set("probes", survey.slots.len())
        })
    }

    fn expect(&mut self, survey: &Survey) -> Tiled {
        let tiling = &survey.tiling;
        let kernel =
            self.fixed(Fixed::Expect(tiling.bound.len()), |geometry| survey::expect_kernel(tiling, geometry));
        let access =
            Access { states: 1, others: &[Buffer::Table], sums: survey.slots.clone(), cost: Cost::default() };
        self.survey(&kernel, survey, access)
    }

    fn observe(&mut self, survey: &Survey, slots: usize) -> Tiled {
        let tiling = &survey.tiling;
        let kernel = self
            .fixed(Fixed::Observe(tiling.bound.len()), |geometry| survey::observe_kernel(tiling, geometry));
        let access = Access {
            states: 2,
            others: &[Buffer::Table, Buffer::Weights],
            sums: 0..0,
            cost: Cost::default(),
        };
        self.survey(&kernel, survey, access)
            .with(|launch| launch.set("weights_at", survey.slots.start).set("weights_stride", slots))
    }
}
