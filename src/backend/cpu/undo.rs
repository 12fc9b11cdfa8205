//! The adjoint method on two states that stay in their handles.

use super::angles::Angles;
use super::arrangement::Prepared;
use super::passes::Passes;
use super::readout::Final;
use super::real::Real;
use super::select::CpuStorage;
use super::simd::SimdKernels;
use super::threads::ThreadPool;
use crate::backend::{Answer, Call, Monitor, States};
use crate::support::error::Result;

pub(super) fn undo<T: Real>(
    (prepared, kernels): (&Prepared, &dyn SimdKernels<T>),
    [psi, lambda]: [&mut States; 2],
    call: &Call<'_>,
    (pool, timer): (&ThreadPool<'_>, Option<&dyn Monitor>),
) -> Result<Answer> {
    let (plan, geometry) = (&*prepared.plan, prepared.geometry);
    let psi = &mut *psi.storage_mut::<CpuStorage<T>>()?.numbers;
    let lambda = &mut *lambda.storage_mut::<CpuStorage<T>>()?.numbers;
    let angles = Angles { plan, columns: call.columns, first_sample: 0, per_lane: geometry.lane_qubits == 0 };
    if let Some(cotangent) = call.reads.cotangent.filter(|rows| rows.width > 0) {
        let last = Final::unweighed(plan, geometry, kernels, psi);
        last.observe(&prepared.terms, (cotangent, true), (0..1, &angles), pool, lambda)?;
    }
    let (mut passes, mut columns) =
        (Passes::new(prepared, kernels, false), vec![0.0; plan.columns * geometry.lanes]);
    for pass in (0..plan.passes.len()).rev().take(plan.backward_passes()) {
        passes.backward(pass, &angles, [psi, lambda], (pool, timer), &mut columns)?;
    }
    let column_gradients =
        columns.chunks_exact(geometry.lanes).map(|lanes| geometry.total(lanes, 0)).collect();
    Ok(Answer { column_gradients, ..Answer::default() })
}
