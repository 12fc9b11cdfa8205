//! The amplitudes of `prepare`: padded, normalised, multiplied together, and differentiated.

use super::{Adjoints, Bound};
use crate::ir::circuit::expr::Angle;
use crate::ir::circuit::{Instruction, Prepare};
use crate::support::error::{Error, Result};
use crate::support::linalg::C64;
use crate::support::{interrupt, memory};

impl<'a> Bound<'a> {
    /// The `prepare`s at these indices of the circuit's body.
    fn prepares<'p>(&self, indices: &'p [usize]) -> impl Iterator<Item = &'a Prepare> + use<'a, 'p> {
        let body = &self.circuit.body;
        indices.iter().filter_map(move |index| match &body[*index] {
            Instruction::Prepare(prepare) => Some(&**prepare),
            _ => None,
        })
    }

    /// Whether the amplitudes of these `prepare`s differ between samples.
    pub fn prepares_vary(&self, indices: &[usize]) -> bool {
        self.prepares(indices).any(|prepare| angles(prepare).any(|angle| self.varies(angle)))
    }

    /// The nodes that these `prepare`s read.
    pub fn prepared_nodes(&self, indices: &[usize]) -> impl Iterator<Item = u32> {
        self.prepares(indices).flat_map(angles).filter_map(Angle::node)
    }

    /// Refuses `prepare`s that give no state in some sample.
    pub fn check_prepares(&self, indices: &[usize]) -> Result<()> {
        for prepare in self.prepares(indices) {
            self.check_finite(angles(prepare).filter_map(Angle::node))?;
            let is_zero = |sample: &usize| angles(prepare).all(|angle| self.number(angle, *sample) == 0.0);
            if let Some(sample) = (0..self.batch()).find(is_zero) {
                let cause = match angles(prepare).find_map(Angle::node) {
                    Some(node) => format!(" ({}, and so on)", self.elements_text(node, sample)),
                    None => String::new(),
                };
                return Err(Error::Value(format!(
                    "`prepare` is given a zero vector{}{cause}, which cannot be normalised",
                    self.sample_text(sample)
                )));
            }
        }
        Ok(())
    }

    /// The state that checked `prepare`s give each of these samples, or just one state if all get the same.
    pub fn prepared_states(
        &self,
        indices: &[usize],
        samples: impl ExactSizeIterator<Item = usize>,
    ) -> Result<Vec<C64>> {
        let qubits: usize = self.prepares(indices).map(|prepare| prepare.qubits.len()).sum();
        let rows = if self.prepares_vary(indices) { samples.len() } else { 1 };
        memory::check(memory::state_bytes(rows + 1, qubits, size_of::<C64>()), "the prepared states")?;
        let mut amplitudes = Vec::with_capacity(rows << qubits);
        samples.take(rows).for_each(|sample| self.push_prepared(indices, sample, &mut amplitudes));
        Ok(amplitudes)
    }

    /// Appends the tensor product of checked `prepare`s; the first is the least significant.
    pub fn push_prepared(&self, indices: &[usize], sample: usize, amplitudes: &mut Vec<C64>) {
        let first = amplitudes.len();
        amplitudes.push(C64::ONE);
        for prepare in self.prepares(indices) {
            let (factor, _) = self.normalised(prepare, sample);
            let lower = amplitudes.split_off(first);
            for high in &factor {
                interrupt::poll_at(amplitudes.len() / lower.len());
                amplitudes.extend(lower.iter().map(|low| low * high));
            }
        }
    }

    /// The amplitudes, and the norm that they were divided by.
    fn normalised(&self, prepare: &Prepare, sample: usize) -> (Vec<C64>, f64) {
        let mut amplitudes = vec![C64::ZERO; 1 << prepare.qubits.len()];
        amplitudes.iter_mut().zip(&prepare.real).for_each(|(to, angle)| to.re = self.number(*angle, sample));
        amplitudes
            .iter_mut()
            .zip(&prepare.imaginary)
            .for_each(|(to, angle)| to.im = self.number(*angle, sample));
        // Scaled first, so that squares neither overflow nor vanish.
        let largest =
            amplitudes.iter().fold(f64::MIN_POSITIVE, |largest, a| largest.max(a.re.abs()).max(a.im.abs()));
        amplitudes.iter_mut().for_each(|amplitude| *amplitude /= largest);
        let norm = amplitudes.iter().map(C64::norm_sqr).sum::<f64>().sqrt();
        amplitudes.iter_mut().for_each(|amplitude| *amplitude *= norm.recip());
        (amplitudes, largest * norm)
    }
}

impl Adjoints<'_, '_> {
    /// Adds the gradient of the amplitudes that [`Bound::push_prepared`] gave.
    pub fn add_prepared(&mut self, indices: &[usize], row: usize, gradient: &[C64]) {
        let (bound, sample) = (self.bound(), self.sink.sample(row));
        for (place, prepare) in bound.prepares(indices).enumerate() {
            let [lower, higher] = [&indices[..place], &indices[place + 1..]].map(|others| {
                let mut amplitudes = Vec::new();
                bound.push_prepared(others, sample, &mut amplitudes);
                amplitudes
            });
            let (own, norm) = bound.normalised(prepare, sample);
            let mut by_own = vec![C64::ZERO; own.len()];
            for (block, high) in gradient.chunks(lower.len() * own.len()).zip(&higher) {
                for (run, sum) in block.chunks(lower.len()).zip(&mut by_own) {
                    *sum +=
                        high.conj() * run.iter().zip(&lower).map(|(by, low)| by * low.conj()).sum::<C64>();
                }
            }
            // Normalising removes the part along the vector itself.
            let along: f64 = own.iter().zip(&by_own).map(|(a, by)| a.re * by.re + a.im * by.im).sum();
            for (at, real) in prepare.real.iter().enumerate() {
                interrupt::poll_at(at);
                let by_number = (by_own[at] - own[at] * along) / norm;
                self.add(*real, row, by_number.re);
                if let Some(imaginary) = prepare.imaginary.get(at) {
                    self.add(*imaginary, row, by_number.im);
                }
            }
        }
    }
}

fn angles(prepare: &Prepare) -> impl Iterator<Item = crate::ir::circuit::expr::Angle> + '_ {
    prepare.real.iter().chain(&prepare.imaginary).copied()
}
