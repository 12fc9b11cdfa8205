//! Answers the requests that need a [derived circuit](crate::compile::derive), through programs for those circuits.

mod metric;
mod outputs;
mod quadratic;
mod sampled;
mod states;
mod tangent;

use std::borrow::Cow;
use std::sync::Arc;

use self::outputs::DerivedOutputs;
use self::sampled::SampledOutputs;
use self::states::DerivedState;
use super::meter::Meter;
use super::request::{Quantity, checked_qubits, wanted_values};
use super::{Gradients, Program, Request, Results, asked};
use crate::compile::derive::{Direction, Jets};
use crate::ir::circuit::array::Array;
use crate::ir::circuit::{Circuit, Qubit};
use crate::runtime::bind::{Bound, Values};
use crate::runtime::devices::Log;
use crate::support::error::Result;
use crate::support::memory;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct DerivedKey {
    quantity: Quantity<Vec<Qubit>>,
    directions: Vec<Direction>,
    is_sampled: bool,
}

pub(super) struct Derived {
    /// It only declares the circuit's values and their tangents.
    declared: Circuit,
    way: DerivedWay,
}

enum DerivedWay {
    Outputs(Box<DerivedOutputs>),
    Sampled(Box<SampledOutputs>),
    State(Box<DerivedState>),
}

/// What the steps of one derived request share.
struct DerivedCall<'a> {
    values: &'a Values<'a>,
    /// The batch axes.
    shape: &'a [usize],
    request: &'a Request<'a>,
    /// For each value, whether its gradient is wanted now or has been announced.
    wanted: &'a [bool],
    /// The names of those.
    names: &'a [&'a str],
    meter: &'a Meter<'a>,
    log: &'a mut Log,
    /// The latest answer of a derived program, which knows the method.
    latest: &'a mut Results,
}

/// In the order of the passed values.
type NamedGradients = Vec<(String, Array)>;

impl DerivedCall<'_> {
    fn batch(&self) -> usize {
        self.shape.iter().product()
    }

    /// The batch axes, and then this one.
    fn array(&self, width: usize, data: Vec<f64>) -> Result<Array> {
        Array::new([self.shape, &[width]].concat(), data)
    }

    /// Runs a derived program, and notes its method.
    fn run(&mut self, program: &Program, values: &Values<'_>, request: &Request<'_>) -> Result<Results> {
        let mut results = program.answer_parts(values, request, self.meter, self.log)?;
        (self.latest.method, self.latest.method_reason) = (results.method, results.method_reason.take());
        self.latest.saved = results.saved.take();
        Ok(results)
    }
}

fn add_gradients(all: &mut NamedGradients, more: impl IntoIterator<Item = (String, Array)>) {
    for ((_, sum), (_, own)) in all.iter_mut().zip(more) {
        sum.data_mut().iter_mut().zip(own.data()).for_each(|(sum, own)| *sum += own);
    }
}

impl Derived {
    fn new(owner: &Program, key: &DerivedKey) -> Result<Self> {
        let circuit = match &owner.model {
            Some(model) => Cow::Owned(model.applied_to(&owner.circuit, false)?),
            None => Cow::Borrowed(&*owner.circuit),
        };
        let values = Jets::new(&circuit, &key.directions)?.values;
        let way = match &key.quantity {
            Quantity::Outputs if key.is_sampled => {
                DerivedWay::Sampled(SampledOutputs::new(owner, &circuit)?.into())
            }
            Quantity::Outputs => {
                DerivedWay::Outputs(DerivedOutputs::new(owner, &circuit, &key.directions)?.into())
            }
            Quantity::State => {
                DerivedWay::State(DerivedState::vector(owner, &circuit, &key.directions)?.into())
            }
            Quantity::DensityMatrix(qubits) => {
                DerivedWay::State(DerivedState::matrix(owner, &circuit, &key.directions, qubits)?.into())
            }
        };
        Ok(Self { declared: Circuit { values, ..Circuit::default() }, way })
    }

    fn pull_back(&self, call: &mut DerivedCall<'_>, cotangent: &[f64]) -> Result<NamedGradients> {
        match &self.way {
            DerivedWay::Outputs(outputs) => outputs.pull_back(call, cotangent),
            DerivedWay::State(state) => state.pull_back(call, cotangent),
            DerivedWay::Sampled(_) => asked(None),
        }
    }
}

impl Program {
    /// A program for a derived circuit, on the same devices. Any noise model is in the circuit already.
    fn inner(&self, circuit: Circuit) -> Self {
        Self::sharing(Arc::new(circuit), self.engine.clone(), None)
    }

    fn derived_for(&self, request: &Request<'_>) -> Result<Arc<Derived>> {
        let quantity = match request.quantity() {
            Quantity::Outputs => self.circuit.require_outputs().map(|()| Quantity::Outputs)?,
            Quantity::State => Quantity::State,
            Quantity::DensityMatrix(qubits) => {
                Quantity::DensityMatrix(checked_qubits(&self.circuit, qubits, "the density matrix")?)
            }
        };
        let named = |direction: &&[(&str, &str)]| {
            direction.iter().map(|it| (it.0.to_owned(), it.1.to_owned())).collect()
        };
        let (directions, is_sampled) =
            (request.directions.iter().map(named).collect(), request.output_shots.is_some());
        let key = DerivedKey { quantity, directions, is_sampled };
        self.derived.get(&key, || Derived::new(self, &key))
    }

    /// The program that does most of the work for a request about outputs that depend on values.
    pub(super) fn with_measuring<T>(
        &self,
        request: &Request<'_>,
        work: impl FnOnce(&Self) -> Result<T>,
    ) -> Result<T> {
        match &self.derived_for(&Request { output_shots: None, ..*request })?.way {
            DerivedWay::Outputs(outputs) => work(outputs.measuring()),
            _ => asked(None),
        }
    }

    /// The request asks about one quantity.
    pub(super) fn answer_derived(
        &self,
        values: &Values<'_>,
        request: &Request<'_>,
        meter: &Meter<'_>,
        log: &mut Log,
    ) -> Result<Results> {
        let derived = log.compiling(|| self.derived_for(request))?;
        let (declared, width) = (&derived.declared, request.quantity().width(&self.circuit)?);
        let bound = Bound::new(declared, values, None)?;
        let is_differentiated = request.wants_gradients() || request.gradients_of.is_some();
        let wanted =
            wanted_values(declared, if is_differentiated { request.gradients_of } else { Some(&[]) })?;
        let names: Vec<&str> =
            declared.values.iter().zip(&wanted).filter(|it| *it.1).map(|it| &*it.0.name).collect();
        let (mut results, mut latest) =
            (Results { batch: bound.shape().to_vec(), ..Results::default() }, Results::default());
        let (wanted, names) = (&wanted[..], &names[..]);
        let call = &mut DerivedCall {
            values,
            shape: bound.shape(),
            request,
            wanted,
            names,
            meter,
            log,
            latest: &mut latest,
        };
        match &derived.way {
            DerivedWay::Outputs(outputs) if request.outputs => {
                (results.outputs, results.standard_errors) =
                    outputs.evaluate(call).map(|it| (Some(it.0), it.1))?;
            }
            DerivedWay::Sampled(sampled) => results.outputs = Some(sampled.evaluate(call)?),
            DerivedWay::State(state) if request.state => results.state = Some(state.evaluate(call)?),
            DerivedWay::State(state) if request.density_matrix.is_some() => {
                results.density_matrix = Some(state.evaluate(call)?)
            }
            _ => {}
        }
        if let Some(cotangent) = request.cotangent {
            results.vjp =
                Some(Gradients(derived.pull_back(call, &bound.own_cotangent(values, cotangent, width)?)?));
        }
        if request.jacobian {
            // Each output becomes a sample with values of its own.
            let (values, shape) = (&bound.repeated(None, width)?, &[bound.shape(), &[width]].concat()[..]);
            let mut units = memory::filled(bound.batch().saturating_mul(width), width, 0.0, "the Jacobian")?;
            units.chunks_mut(width).enumerate().for_each(|(row, unit)| unit[row % width] = 1.0);
            let DerivedCall { log, latest, .. } = call;
            let rows = &mut DerivedCall { values, shape, request, wanted, names, meter, log, latest };
            results.jacobian = Some(Gradients(derived.pull_back(rows, &units)?));
        }
        let Results { method, method_reason, saved, .. } = latest;
        Ok(Results { method, method_reason, saved, ..results })
    }
}
