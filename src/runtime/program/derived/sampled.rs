//! Outputs as the means of shots.

use rand::RngExt;
use rand_distr::{Binomial, Distribution};

use super::DerivedCall;
use super::outputs::DerivedOutputs;
use super::tangent::without_extra;
use crate::compile::derive::{ShotSetting, settings};
use crate::ir::circuit::Circuit;
use crate::ir::circuit::array::Array;
use crate::ir::circuit::output::{Factor, PartForm};
use crate::runtime::program::{Program, Request, Samples, generator};
use crate::support::error::{Error, Result};
use crate::support::{interrupt, limits, memory};

pub(super) struct SampledOutputs {
    /// It weighs what the settings measure. Overlaps are left out of it.
    weighted: DerivedOutputs,
    settings: Vec<(Program, ShotSetting)>,
    /// The exact overlaps, and their places among the numbers of the outputs.
    overlaps: Option<(DerivedOutputs, Vec<usize>)>,
}

impl SampledOutputs {
    pub fn new(owner: &Program, circuit: &Circuit) -> Result<Self> {
        let mut without = circuit.clone();
        let overlaps = without.parts.extract_if(.., |part| matches!(part.form, PartForm::Overlap(_)));
        let places: Vec<usize> = overlaps
            .map(|part| circuit.outputs[..part.output as usize].iter().map(|it| it.width()).sum())
            .collect();
        let exact = (!places.is_empty()).then(|| DerivedOutputs::new(owner, circuit, &[])).transpose()?;
        let weighted = DerivedOutputs::new(owner, &without, &[])?;
        let compiled =
            |mut setting: ShotSetting| (owner.inner(std::mem::take(&mut setting.circuit)), setting);
        let settings = settings(&weighted.measuring().circuit).into_iter().map(compiled).collect();
        Ok(Self { weighted, settings, overlaps: exact.map(|exact| (exact, places)) })
    }

    pub fn evaluate(&self, call: &mut DerivedCall<'_>) -> Result<Array> {
        let shots = call.request.output_shots.filter(|shots| (1..=limits::SHOTS).contains(shots));
        let shots =
            shots.ok_or_else(|| Error::Value(format!("outputs take from 1 to {} shots", limits::SHOTS)))?;
        let (width, mut generator) =
            (self.weighted.measuring().circuit.outputs(), generator(call.request.seed)?);
        let mut means = memory::filled(call.batch(), width, 0.0, "the outputs")?;
        for (program, setting) in &self.settings {
            // Constant terms need no shots.
            if program.circuit.registers[0].width == 0 {
                means
                    .chunks_mut(width)
                    .for_each(|row| setting.terms.iter().for_each(|term| row[term.0] += term.1));
                continue;
            }
            let request = Request::new().shots(shots).seed(generator.random());
            let found = call.run(program, &without_extra(call.values), &request)?;
            found
                .samples
                .iter()
                .zip(means.chunks_mut(width))
                .for_each(|(samples, row)| add_means(setting, samples, row));
        }
        let mut outputs = self.weighted.combine(call, call.array(width, means)?)?;
        if let Some((exact, places)) = &self.overlaps {
            let (exact, width) = (exact.evaluate(call)?.0, outputs.shape()[call.shape.len()]);
            for at in
                (0..call.batch()).flat_map(|sample| places.iter().map(move |place| sample * width + place))
            {
                let hits = Binomial::new(shots, exact.data()[at].clamp(0.0, 1.0))
                    .map_err(|it| Error::Internal(it.to_string()))?;
                outputs.data_mut()[at] = hits.sample(&mut generator) as f64 / shots as f64;
            }
        }
        Ok(outputs)
    }
}

fn add_means(setting: &ShotSetting, samples: &Samples, means: &mut [f64]) {
    let shots = samples.shots() as f64;
    for (outcome, count) in samples.outcomes() {
        interrupt::poll();
        let (is_one, share) = (|bit: usize| outcome[bit / 8] >> (bit % 8) & 1 == 1, count as f64 / shots);
        for (place, weight, factors) in &setting.terms {
            let eigenvalue = |&(bit, factor): &(usize, Factor)| match factor {
                Factor::P0 | Factor::P1 => f64::from(is_one(bit) == (factor == Factor::P1)),
                _ => 1.0 - 2.0 * f64::from(is_one(bit)),
            };
            means[*place] += share * weight * factors.iter().map(eigenvalue).product::<f64>();
        }
        for (first, bits) in &setting.marginals {
            means[first
                + bits
                    .iter()
                    .enumerate()
                    .map(|(place, bit)| usize::from(is_one(*bit)) << place)
                    .sum::<usize>()] += share;
        }
    }
}
