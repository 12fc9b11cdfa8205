//! Computes a pass's coefficients from the values of its angles.
//!
//! A rotation that all lanes share leaves its cosine out and takes half the arithmetic. The product of the
//! missing cosines is the state's *scale*, which the next table or the store multiplies back in.

use super::floats::{Floats, Simd};
use super::vector::{Complex, Vector, is_wide, lanes, splat, upper_lanes};
use super::{BoundPass, Setting};
use crate::backend::cpu::angles::Angles;
use crate::backend::cpu::circle::cosines_and_sines;
use crate::backend::cpu::code::{BlockLoop, DenseForm, Lanes, LoopAction, MOST_LANES, PassCode};
use crate::backend::cpu::real::Real;
use crate::ir::plan::{AngleId, AngleKind, three_products};
use crate::support::bits::{bits, low_bits};
use crate::support::linalg::C64;

/// Amplitudes grow by the inverse of the scale, and a gradient by its square, which must fit `f32`.
const LEAST_SCALE: f64 = 1.0 / (1u64 << 30) as f64;

/// If `bound` holds settings, they come from other samples of this call, and only what varies is redone.
#[inline(always)]
pub(super) fn bind<S: Simd, T: Real>(
    simd: S,
    code: &PassCode,
    angles: &Angles<'_>,
    bound: &mut BoundPass<'_, T>,
) {
    let (count, again) = (code.loops.len(), !bound.settings.is_empty());
    bound.settings.resize(count, Setting::default());
    let mut scale = 1.0;
    for step in 0..count {
        let index = if bound.backward { count - 1 - step } else { step };
        let (block_loop, setting) = (&code.loops[index], &mut bound.settings[index]);
        if !again || setting.varies {
            let (slots, size) = (block_loop.coefficients(), 2 * lanes::<S, T>());
            let coefficients = &mut bound.coefficients[slots.start * size..slots.end * size];
            let binder = Binder { simd, block_loop, angles, backward: bound.backward };
            *setting = binder.block_loop(scale, coefficients);
        }
        scale = setting.scale_after;
    }
}

struct Binder<'a, S> {
    simd: S,
    block_loop: &'a BlockLoop,
    angles: &'a Angles<'a>,
    backward: bool,
}

impl<S: Simd> Binder<'_, S> {
    #[inline(always)]
    fn block_loop<T: Real>(&self, scale: f64, coefficients: &mut [T]) -> Setting {
        let mut setting = Setting { scale_after: scale, ..Setting::default() };
        let (action, table) = coefficients.split_at_mut(2 * lanes::<S, T>() * self.block_loop.action_size);
        match &self.block_loop.action {
            LoopAction::ControlledX => {
                let (stay, go) = (!self.block_loop.lanes, self.block_loop.lanes);
                Complex::<S, T> {
                    re: lane_marks::<S, T>(self.simd, stay),
                    im: lane_marks::<S, T>(self.simd, go),
                }
                .write(action, 0);
            }
            LoopAction::Permutation(sources) => {
                let (bytes, size): (&mut [u8], _) = (bytemuck::cast_slice_mut(action), size_of::<T>());
                for (lane, source) in sources.iter().enumerate().take(lanes::<S, T>()) {
                    let (from, to) = if self.backward {
                        (lane, usize::from(*source))
                    } else {
                        (usize::from(*source), lane)
                    };
                    (0..size).for_each(|byte| bytes[to * size + byte] = (from * size + byte) as u8);
                }
            }
            LoopAction::Dense(matrix, form) => self.dense(matrix, form, action),
            LoopAction::Rotations(rotations) => {
                for step in 0..2 {
                    if (step == 0) == (self.backward != self.block_loop.table_is_last) {
                        setting.rotation_scale = setting.scale_after;
                        self.rotations(rotations, &mut setting, action);
                    } else if !table.is_empty() {
                        self.table(&mut setting, table);
                        setting.table_scale = setting.scale_after;
                    }
                }
            }
        }
        setting
    }

    /// exp(i factor angle), the other way round when undoing, or what else the angle stands for.
    #[inline(always)]
    fn phasor<T: Real>(&self, angle: AngleId, factor: f64, setting: &mut Setting) -> Complex<S, T> {
        let factor = if self.backward { -factor } else { factor };
        let kind = self.angles.plan.angles[angle as usize].kind;
        let factor = if kind == AngleKind::Angle { factor } else { 1.0 };
        if !self.angles.varies(angle) {
            let C64 { re: cos, im: sin } = kind.multiplier(factor * self.angles.value(angle));
            return Complex::splat(self.simd, T::rounded(cos, angle), T::rounded(sin, angle));
        }
        setting.varies = true;
        let (mut numbers, lanes) = ([T::default(); 2 * MOST_LANES], lanes::<S, T>());
        let (mut values, mut parts) = ([0.0; MOST_LANES], [0.0; 2 * MOST_LANES]);
        let (values, (real, imaginary)) = (&mut values[..lanes], parts[..2 * lanes].split_at_mut(lanes));
        self.angles.in_lanes(&self.angles.plan.angles[angle as usize].value, values);
        if kind == AngleKind::Angle {
            values.iter_mut().for_each(|value| *value *= factor);
            cosines_and_sines(values, real, imaginary);
        } else {
            real.iter_mut().zip(values).for_each(|(real, value)| *real = kind.multiplier(*value).re);
        }
        for (number, part) in numbers.iter_mut().zip(&parts[..2 * lanes]) {
            *number = T::narrow(T::rounded(*part, angle));
        }
        Complex::read(self.simd, &numbers, 0)
    }

    /// `value` in these lanes, and 1 in the others.
    #[inline(always)]
    fn only_in<T: Real>(&self, chosen: Lanes, value: Complex<S, T>) -> Complex<S, T> {
        if chosen == low_bits(lanes::<S, T>()) as Lanes {
            return value;
        }
        let one = Complex::<S, T>::splat(self.simd, 1.0, 0.0);
        Complex {
            re: Floats::select(self.simd, chosen, value.re, one.re),
            im: Floats::select(self.simd, chosen, value.im, one.im),
        }
    }

    /// Takes the scale, if this loop can multiply it in.
    fn absorb(&self, setting: &mut Setting) -> f64 {
        if self.block_loop.complete { std::mem::replace(&mut setting.scale_after, 1.0) } else { 1.0 }
    }

    #[inline(always)]
    fn table<T: Real>(&self, setting: &mut Setting, table: &mut [T]) {
        let start = Complex::<S, T>::splat(self.simd, self.absorb(setting), 0.0);
        for entry in 0..self.block_loop.table_size() {
            start.write(table, entry);
        }
        for patch in &self.block_loop.patches {
            let factor = self.only_in::<T>(patch.lanes, self.phasor(patch.angle, 1.0, setting));
            for entry in bits(patch.entries) {
                Complex::read(self.simd, table, entry.into()).times(factor).write(table, entry.into());
            }
        }
    }

    #[inline(always)]
    fn rotations<T: Real>(&self, rotations: &[AngleId], setting: &mut Setting, coefficients: &mut [T]) {
        let (block_loop, simd) = (self.block_loop, self.simd);
        let uniform = block_loop.complete && block_loop.lanes == low_bits(lanes::<S, T>()) as Lanes;
        let (mut tangents, mut scale) = ([0.0; 8], setting.scale_after);
        for (tangent, angle) in tangents.iter_mut().zip(rotations) {
            setting.full |= !uniform || self.angles.varies(*angle);
            if !setting.full {
                let (sin, cos) = (self.angles.value(*angle) / 2.0).sin_cos();
                *tangent = T::rounded(if self.backward { -sin } else { sin } / cos, *angle);
                scale *= cos;
            }
        }
        setting.full |= scale.abs() < LEAST_SCALE;
        if !setting.full {
            setting.scale_after = scale;
        }
        for (place, angle) in rotations.iter().enumerate() {
            let mut coefficient = Complex::<S, T>::splat(simd, 1.0, tangents[place]);
            if setting.full {
                let circle = self.only_in::<T>(block_loop.lanes, self.phasor(*angle, 0.5, setting));
                coefficient = circle.scaled(splat::<S, T>(simd, self.absorb(setting)));
            }
            if let Some(lane_rotation) = place.checked_sub(block_loop.axes) {
                coefficient.im =
                    coefficient.im * lane_signs::<S, T>(simd, block_loop.lane_targets[lane_rotation]);
            }
            coefficient.write(coefficients, place);
        }
    }

    /// Three numbers for each entry, row by row: its parts where registers can hold those, or else its three products.
    #[inline(always)]
    fn dense<T: Real>(&self, matrix: &[[C64; 4]; 4], form: &DenseForm, coefficients: &mut [T]) {
        let mut places = coefficients.iter_mut();
        let mut push = |numbers: [f64; 3]| {
            numbers.into_iter().zip(&mut places).for_each(|(number, place)| *place = T::narrow(number));
        };
        let numbers =
            |entry: C64| if is_wide::<S, T>() { [entry.re, entry.im, 0.0] } else { three_products(entry) };
        match form {
            _ if self.backward => (0..16).for_each(|at| push(numbers(matrix[at % 4][at / 4].conj()))),
            DenseForm::Complex | DenseForm::Real => {
                matrix.as_flattened().iter().for_each(|entry| push(numbers(*entry)))
            }
            DenseForm::Factored(factors) => {
                let (matrix, rotation) = (&factors.matrix, &factors.rotation);
                matrix.as_flattened().iter().map(|entry| numbers(*entry)).chain([*rotation]).for_each(push);
            }
        }
    }
}

/// 1 in these lanes, and 0 in the others.
#[inline(always)]
pub(super) fn lane_marks<S: Simd, T: Real>(simd: S, chosen: Lanes) -> Vector<S, T> {
    Floats::select(simd, chosen, splat::<S, T>(simd, 1.0), splat::<S, T>(simd, 0.0))
}

/// 1 in the lanes where a lane qubit is 1, and -1 in the others.
#[inline(always)]
pub(super) fn lane_signs<S: Simd, T: Real>(simd: S, qubit_mask: u8) -> Vector<S, T> {
    Floats::select(simd, upper_lanes(qubit_mask), splat::<S, T>(simd, 1.0), splat::<S, T>(simd, -1.0))
}
