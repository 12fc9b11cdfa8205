//! The Fubini-Study metric. Each of its rows is the gradient of the state's overlap with one of its derivatives.

use super::states::DerivedState;
use super::{DerivedCall, DerivedWay};
use crate::ir::circuit::array::Array;
use crate::runtime::bind::{Bound, Values, unknown_name};
use crate::runtime::devices::Log;
use crate::runtime::program::meter::Meter;
use crate::runtime::program::{Program, Request, Results, asked};
use crate::support::error::Result;
use crate::support::linalg::C64;
use crate::support::memory;

/// About what the states of the rows that are found together take on the host.
const ROWS_BYTES: u128 = 64 << 20;
const TANGENT: &str = "the tangent of the metric";

impl Program {
    pub(in crate::runtime::program) fn answer_metric(
        &self,
        values: &Values<'_>,
        name: &str,
        meter: &Meter<'_>,
        log: &mut Log,
    ) -> Result<Results> {
        let declared = self.circuit.values.iter().find(|value| value.name == name);
        let declared = &declared.ok_or_else(|| unknown_name(&self.circuit, name))?.shape;
        let (size, bound) = (declared.iter().product(), Bound::new(&self.circuit, values, None)?);
        let request = Request::new().state();
        let derived = log.compiling(|| self.derived_for(&request.along(&[&[(name, TANGENT)]])))?;
        let DerivedWay::State(state) = &derived.way else { return asked(None) };
        let DerivedState::Vector(moving) = &**state else { return asked(None) };
        let mut metric = memory::filled(bound.batch().saturating_mul(size), size, 0.0, "the metric tensor")?;
        let together =
            (ROWS_BYTES / memory::state_bytes(2, self.circuit.qubits, size_of::<C64>())).max(1) as usize;
        let (together, latest) = (together.min(size).max(1), &mut Results::default());
        for (sample, metric) in metric.chunks_mut((size * size).max(1)).enumerate() {
            for (first, rows) in (0..).step_by(together).zip(metric.chunks_mut(together * size)) {
                let (count, mut units) = (rows.len() / size, vec![0.0; rows.len()]);
                units.chunks_mut(size).zip(first..).for_each(|(unit, place)| unit[place] = 1.0);
                let own = bound
                    .repeated(Some(sample), 1)?
                    .with(TANGENT, Array::new([&[count], &declared[..]].concat(), units)?);
                let (values, shape, request) = (&own, &[count][..], &request);
                let jets = moving.states(&mut DerivedCall {
                    values,
                    shape,
                    request,
                    wanted: &[],
                    names: &[],
                    meter,
                    log,
                    latest,
                })?;
                let across: Vec<C64> = jets.chunks(jets.len() / count).flat_map(across_the_state).collect();
                let cotangent = Array::new([count, 2 * across.len() / count], bytemuck::cast_slice(&across))?;
                let names = [name];
                let request = Request::new().state_vjp(&cotangent).gradients_of(&names);
                let found = asked(
                    self.answer_parts(&bound.repeated(Some(sample), count)?, &request, meter, log)?.vjp,
                )?;
                rows.copy_from_slice(asked(found.get(name))?.data());
            }
            for (row, column) in (0..size).flat_map(|row| (0..row).map(move |column| (row, column))) {
                let mean = (metric[row * size + column] + metric[column * size + row]) / 2.0;
                (metric[row * size + column], metric[column * size + row]) = (mean, mean);
            }
        }
        let metric_tensor = Some(Array::new([bound.shape(), &[size, size]].concat(), metric)?);
        Ok(Results { batch: bound.shape().to_vec(), metric_tensor, ..Results::default() })
    }
}

/// A state's derivative, which follows the state, without the part that only changes its phase.
fn across_the_state(jet: &[C64]) -> impl Iterator<Item = C64> {
    let (state, derivative) = jet.split_at(jet.len() / 2);
    let along: C64 = state.iter().zip(derivative).map(|(a, b)| a.conj() * b).sum();
    state.iter().zip(derivative).map(move |(a, b)| b - a * along)
}
