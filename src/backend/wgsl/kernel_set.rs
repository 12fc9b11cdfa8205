//! Everything that a GPU needs to run a plan: kernels, their table and their values.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::entries::Entries;
use super::fusion::{self, FusedSums};
use super::kernel::Kernel;
use super::launch::{Buffer, Cost, Launch};
use super::limits::{FIXED_STAGE, Geometry, Limits, Settings};
use super::marginal::Marginal;
use super::measurement::{self, Grouping, MeasurementGroup};
use super::table::{self, Opcode, Table};
use super::thread::ThreadCode;
use super::tiled::{Access, Tiled};
use super::tools::Tools;
use super::values::{Coefficients, ValueRange};
use super::{generated, plain};
use crate::backend::Step;

use crate::ir::job::ObservableTerm;
use crate::ir::plan::{AdjointSweep, AngleId, Plan};

use crate::support::bits::bits;
use crate::support::error::{Error, Result};

/// Marginals of up to this many qubits become projectors, which share their sweep with the other terms.
pub(crate) const PROJECTED_QUBITS: usize = 4;

/// A pass in one direction.
#[derive(Debug)]
pub(super) enum Routine {
    Tiled(Tiled),
    /// One gate, with the amplitudes that each of its threads covers.
    Plain(Launch, u64),
}

#[derive(Debug)]
pub(crate) struct KernelSet {
    pub plan: Arc<Plan>,
    pub(super) geometry: Geometry,
    pub(super) table: Table,
    pub(super) values: Coefficients,
    pub(super) tools: Tools,
    pub(super) sweep: AdjointSweep,
    /// For each pass.
    pub(super) forward: Vec<Vec<Routine>>,
    /// The last of them once more, with sums that save a sweep.
    pub(super) fused: Option<(Tiled, FusedSums)>,
    /// The passes' values, which tell the sign that the shears leave on the state.
    pub(super) forward_values: ValueRange,
    /// Their sums count from the first gradient.
    pub(super) backward: Vec<Tiled>,
    /// The first also sums the norm, into slot 0.
    pub(super) expect: Vec<Tiled>,
    pub(super) observe: Vec<Tiled>,
    pub(super) marginals: Vec<Marginal>,
    pub(super) entries: Entries,
    /// For each slot of the sums after the norm's: the term's place in the readout, and its sign.
    pub(super) terms: Vec<(usize, f64)>,
    /// For each slot after those: the angle, and the factor that makes the sum its gradient.
    pub(super) gradients: Vec<(AngleId, f64)>,
}

impl KernelSet {
    /// `varying` says of each column whether it may differ between samples.
    pub fn new(plan: &Arc<Plan>, limits: &Limits, settings: &Settings, varying: Vec<bool>) -> Result<Self> {
        let geometry = &Geometry::new(plan.qubits, plan.first_backward_pass.is_some(), limits, settings)?;
        if geometry.target != plan.target {
            return Err(Error::Internal("a GPU was handed a plan that was made for other sizes".to_owned()));
        }
        let values = Coefficients::new(varying, geometry.precision);
        // No table entry may be at 0, which stands for none.
        let mut builder =
            KernelSetBuilder { plan, geometry, table: vec![[0; 4]], values, kernels: FxHashMap::default() };

        let (terms, places, marginals) = readout(plan, geometry);
        let (Grouping { groups, order }, fused_groups) =
            fusion::group_terms(plan, &terms, geometry, &mut builder.table);
        let expect = groups.iter().map(|measurement_group| builder.expect(measurement_group)).collect();
        let observed = groups.iter().filter(|_| plan.first_backward_pass.is_some());
        let observe =
            observed.map(|measurement_group| builder.observe(measurement_group, order.len())).collect();

        let plain_passes = plan.passes.len() - usize::from(geometry.target.optimize);
        let entries = Entries::new(&plan.readout.entries, geometry, &mut builder.table);
        let mut forward: Vec<_> = (0..plain_passes).map(|index| builder.forward(index)).collect();
        let mut fused = None;
        if geometry.target.optimize {
            let slots = groups[..fused_groups].iter().flat_map(|group| group.slots.clone());
            let last;
            (last, fused) = builder.last(slots.map(|slot| terms[order[slot]]).collect(), fused_groups);
            forward.push(vec![Routine::Tiled(last)]);
        }
        let forward_values =
            ValueRange { shared: 0..builder.values.shared.len(), own: 0..builder.values.own.len() };
        let mut gradients = Vec::new();
        let undo = |index| {
            let pass_code = ThreadCode::new(plan, index, true, geometry, &mut builder.values);
            let first_slot = gradients.len();
            gradients.extend(&pass_code.gradients);
            builder.pass_code(&pass_code, None, Step::BackwardPass(index), first_slot)
        };
        let backward =
            (plan.first_backward_pass.unwrap_or(usize::MAX)..plan.passes.len()).rev().map(undo).collect();

        Ok(Self {
            plan: plan.clone(),
            geometry: *geometry,
            table: builder.table,
            values: builder.values,
            tools: Tools::new(geometry.precision),
            forward,
            fused,
            forward_values,
            backward,
            expect,
            observe,
            marginals,
            entries,
            sweep: AdjointSweep::new(plan, u128::from(2 * geometry.real_bytes()) << geometry.width),
            terms: order[1..]
                .iter()
                .map(|&number| (places[number - 1], measurement::sign(&terms[number])))
                .collect(),
            gradients,
        })
    }

    /// For each column, whether it may differ between the samples of a call.
    pub fn varying(&self) -> &[bool] {
        &self.values.varying
    }

    /// Whether it can run a call whose columns differ between samples like this.
    pub fn allows(&self, varying: &[bool]) -> bool {
        varying.iter().zip(self.varying()).all(|(needed, allowed)| needed <= allowed)
    }

    /// How many of the first sweeps of the terms the last pass can stand for.
    pub(super) fn fused_groups(&self) -> usize {
        if let Some((_, FusedSums::Terms(groups))) = self.fused { groups } else { 0 }
    }

    /// How many rounded numbers its kernels multiply by.
    pub fn value_count(&self) -> usize {
        self.values.shared.len() + self.values.own.len()
    }
}

/// The identity and then the terms to sum, the readout's place for each after the first, and the large marginals.
fn readout(plan: &Plan, geometry: &Geometry) -> (Vec<ObservableTerm>, Vec<usize>, Vec<Marginal>) {
    let mut terms = [&[ObservableTerm::default()], &plan.readout.terms[..]].concat();
    let mut at = plan.readout.terms.len();
    let (mut places, mut marginals): (Vec<usize>, _) = ((0..at).collect(), Vec::new());
    for positions in &plan.readout.marginals {
        let positions: Vec<u8> = positions.iter().map(|&position| position as u8).collect();
        let outcomes = 1 << positions.len();
        if positions.len() <= PROJECTED_QUBITS {
            terms.extend(ObservableTerm::projectors(&positions));
            places.extend(at..at + outcomes);
        } else {
            marginals.push(Marginal::new(marginals.len(), at, &positions, geometry));
        }
        at += outcomes;
    }
    (terms, places, marginals)
}

/// What tells one job's fixed kernels apart. The numbers count the shards that a launch binds.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Fixed {
    Table { backward: bool, shards: usize },
    Expect(usize),
    Observe(usize),
    Plain(Opcode),
}

struct KernelSetBuilder<'a> {
    plan: &'a Plan,
    geometry: &'a Geometry,
    table: Table,
    values: Coefficients,
    kernels: FxHashMap<Fixed, Arc<Kernel>>,
}

impl KernelSetBuilder<'_> {
    fn fixed(&mut self, which: Fixed, make: impl FnOnce(&Geometry) -> Arc<Kernel>) -> Arc<Kernel> {
        self.kernels.entry(which).or_insert_with(|| make(self.geometry)).clone()
    }

    /// Points a launch at the values of its pass.
    fn reading(&self, block: &ValueRange, launch: Launch) -> Launch {
        let shared_offset = (block.shared.start * self.geometry.precision.amplitude_bytes()) as u32;
        Launch { shared_offset, ..launch.set("own_at", block.own.start) }
    }

    fn forward(&mut self, index: usize) -> Vec<Routine> {
        let (plan, geometry, step) = (self.plan, self.geometry, Step::Pass(index));
        let is_plain = !geometry.target.optimize;
        let gates = is_plain.then(|| plain::gates(plan, &plan.passes[index], geometry, &mut self.values));
        let Some(gates) = gates.flatten() else {
            let pass_code = ThreadCode::new(plan, index, false, geometry, &mut self.values);
            return vec![Routine::Tiled(self.pass_code(&pass_code, None, step, 0))];
        };
        let block = self.values.end_block();
        let routine = |gate: &plain::PlainGate| {
            let kernel = self.fixed(Fixed::Plain(gate.code), |geometry| plain::kernel(gate.code, geometry));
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

    /// The last pass without sums, and with them if it has any: the terms of the first `groups`, or else blocks.
    fn last(&mut self, mut terms: Vec<ObservableTerm>, groups: usize) -> (Tiled, Option<(Tiled, FusedSums)>) {
        let (plan, geometry, index) = (self.plan, self.geometry, self.plan.passes.len() - 1);
        let pass_code = ThreadCode::new(plan, index, false, geometry, &mut self.values);
        let blocks = fusion::blocks(plan, &pass_code, geometry);
        let fusion = blocks.map(FusedSums::Blocks).or((groups > 0).then_some(FusedSums::Terms(groups)));
        let pass = self.pass_code(&pass_code, fusion, Step::Pass(index), 0);
        let Some(fusion) = fusion else { return (pass, None) };

        let amplitudes = (pass_code.registers() as u64) << pass_code.tiling.team_bits;
        let by_tile = blocks.map(|_| Buffer::Blocks);
        // The table-driven kernel takes the blocks of a tile for projectors.
        terms.extend(blocks.iter().flat_map(|layout| {
            ObservableTerm::projectors(&Vec::from_iter(bits(layout.parts))).collect::<Vec<_>>()
        }));
        let summing = if blocks.is_some() && geometry.generated {
            pass.clone().summing(terms.len(), 4 * amplitudes, by_tile)
        } else {
            let group = fusion::group((plan, &pass_code), &terms, geometry, &mut self.table);
            let summing = pass.clone().summing(terms.len(), amplitudes * group.arithmetic(), by_tile);
            summing.with(|launch| group.describe(launch))
        };
        (pass, Some((summing, fusion)))
    }

    fn pass_code(
        &mut self,
        pass_code: &ThreadCode,
        fusion: Option<FusedSums>,
        step: Step,
        first_slot: usize,
    ) -> Tiled {
        let block = self.values.end_block();
        let amplitudes = ((pass_code.states() * pass_code.registers()) as u64) << pass_code.tiling.team_bits;
        let mut cost = Cost { traffic: 2 * amplitudes, arithmetic: amplitudes * pass_code.arithmetic() };
        let (kernel, others, parameters): (_, &[Buffer], _) = if self.geometry.generated {
            let count = 1 + usize::from(matches!(fusion, Some(FusedSums::Terms(_))));
            (
                generated::kernel(pass_code, fusion, self.geometry),
                &[Buffer::OwnValues, Buffer::Table][..count],
                Vec::new(),
            )
        } else {
            // Decoding the table costs more than the arithmetic does.
            cost.arithmetic *= 4;
            let which = Fixed::Table { backward: pass_code.backward, shards: pass_code.tiling.bound.len() };
            let kernel = self.fixed(which, |geometry| table::kernel(pass_code, geometry));
            (kernel, &[Buffer::OwnValues, Buffer::Table], table::describe(pass_code, &mut self.table))
        };
        let sums = first_slot..first_slot + pass_code.gradients.len();
        let access = Access { states: pass_code.states(), others, sums, cost };
        Tiled::new(&kernel, &pass_code.tiling, access, step, self.geometry).with(|launch| {
            self.reading(
                &block,
                parameters.into_iter().fold(launch, |launch, (name, value)| launch.set(name, value)),
            )
        })
    }

    fn measurement_group(
        &self,
        kernel: &Arc<Kernel>,
        measurement_group: &MeasurementGroup,
        mut access: Access<'_>,
    ) -> Tiled {
        let amplitudes = 1 << (measurement_group.tiling.team_bits + FIXED_STAGE);
        let traffic = amplitudes * (2 * access.states as u64 - 1);
        access.cost = Cost { traffic, arithmetic: amplitudes * measurement_group.arithmetic() };
        Tiled::new(kernel, &measurement_group.tiling, access, Step::Readout, self.geometry)
            .with(|launch| measurement_group.describe(launch))
    }

    fn expect(&mut self, measurement_group: &MeasurementGroup) -> Tiled {
        let tiling = &measurement_group.tiling;
        let kernel = self.fixed(Fixed::Expect(tiling.bound.len()), |geometry| {
            measurement::expect_kernel(tiling, geometry)
        });
        let access = Access {
            states: 1,
            others: &[Buffer::Table],
            sums: measurement_group.slots.clone(),
            cost: Cost::default(),
        };
        self.measurement_group(&kernel, measurement_group, access)
    }

    fn observe(&mut self, measurement_group: &MeasurementGroup, slots: usize) -> Tiled {
        let tiling = &measurement_group.tiling;
        let kernel = self.fixed(Fixed::Observe(tiling.bound.len()), |geometry| {
            measurement::observe_kernel(tiling, geometry)
        });
        let access = Access {
            states: 2,
            others: &[Buffer::Table, Buffer::Weights],
            sums: 0..0,
            cost: Cost::default(),
        };
        self.measurement_group(&kernel, measurement_group, access).with(|launch| {
            launch.set("weights_at", measurement_group.slots.start).set("weights_stride", slots)
        })
    }
}
