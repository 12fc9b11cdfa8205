//! The two floating-point types of amplitudes.

use fearless_simd::SimdFloatElement;
use num_complex::Complex;

use crate::backend::Amplitudes;

pub(crate) trait Real: SimdFloatElement + bytemuck::Pod + Into<f64> + Send + Sync {
    fn narrow(value: f64) -> Self;

    fn amplitudes(values: Vec<Complex<Self>>) -> Amplitudes;
}

impl Real for f32 {
    #[inline(always)]
    fn narrow(value: f64) -> Self {
        value as f32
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

    fn amplitudes(values: Vec<Complex<Self>>) -> Amplitudes {
        Amplitudes::F64(values)
    }
}
