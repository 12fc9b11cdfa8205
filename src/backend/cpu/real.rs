//! The two floating-point types of amplitudes.

use fearless_simd::SimdFloatElement;
use num_complex::Complex;

use crate::backend::Amplitudes;
use crate::support::dither::dithered;

pub(crate) trait Real: SimdFloatElement + bytemuck::Pod + Into<f64> + Send + Sync {
    fn narrow(value: f64) -> Self;

    /// A coefficient, rounded to this type in the way that belongs to its place in the plan.
    fn rounded(value: f64, place: u32) -> f64;

    fn amplitudes(values: Vec<Complex<Self>>) -> Amplitudes;
}

impl Real for f32 {
    #[inline(always)]
    fn narrow(value: f64) -> Self {
        value as f32
    }

    #[inline(always)]
    fn rounded(value: f64, place: u32) -> f64 {
        dithered(value, place)
    }

    fn amplitudes(values: Vec<Complex<Self>>) -> Amplitudes {
        Amplitudes::F32(values)
    }
}

impl Real for f64 {
    #[inline(always)]
    fn narrow(value: f64) -> Self {
        value
    }

    #[inline(always)]
    fn rounded(value: f64, _: u32) -> f64 {
        value
    }

    fn amplitudes(values: Vec<Complex<Self>>) -> Amplitudes {
        Amplitudes::F64(values)
    }
}
