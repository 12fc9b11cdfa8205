//! The numbers that users hand to circuits and get back.

use crate::support::error::{Error, Result};

/// An owned, row-major array of `f64` with any number of axes.
///
/// ```
/// let array = qcc::Array::new([2, 3], vec![1.0, 2.0, 3.0, 4.0, 5.0, 6.0])?;
/// assert_eq!(array.shape(), [2, 3]);
/// assert_eq!(qcc::Array::from(0.5).data(), [0.5]);
/// # Ok::<(), qcc::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq)]
pub struct Array {
    shape: Vec<usize>,
    data: Vec<f64>,
}

impl Array {
    /// An array of this shape, or an error if `data` does not fill it exactly.
    pub fn new(shape: impl Into<Vec<usize>>, data: impl Into<Vec<f64>>) -> Result<Self> {
        let (shape, data) = (shape.into(), data.into());
        if element_count(&shape) != Some(data.len()) {
            return Err(Error::Value(format!("{} numbers do not fill the shape {shape:?}", data.len())));
        }
        Ok(Self { shape, data })
    }

    /// One number, with no axes.
    pub fn scalar(value: f64) -> Self {
        Self { shape: Vec::new(), data: vec![value] }
    }

    /// The length of each axis. Empty for a scalar.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The elements; the last axis varies fastest.
    pub fn data(&self) -> &[f64] {
        &self.data
    }

    pub(crate) fn data_mut(&mut self) -> &mut [f64] {
        &mut self.data
    }

    /// The elements, without a copy.
    pub fn into_data(self) -> Vec<f64> {
        self.data
    }
}

/// The product of the axes, unless it overflows.
pub(crate) fn element_count(shape: &[usize]) -> Option<usize> {
    shape.iter().try_fold(1usize, |count, axis| count.checked_mul(*axis))
}

impl From<f64> for Array {
    fn from(value: f64) -> Self {
        Self::scalar(value)
    }
}

impl From<Vec<f64>> for Array {
    fn from(data: Vec<f64>) -> Self {
        Self { shape: vec![data.len()], data }
    }
}

impl From<&[f64]> for Array {
    fn from(data: &[f64]) -> Self {
        data.to_vec().into()
    }
}

impl<const N: usize> From<[f64; N]> for Array {
    fn from(data: [f64; N]) -> Self {
        data.to_vec().into()
    }
}

impl<const ROWS: usize, const COLUMNS: usize> From<[[f64; COLUMNS]; ROWS]> for Array {
    fn from(rows: [[f64; COLUMNS]; ROWS]) -> Self {
        Self { shape: vec![ROWS, COLUMNS], data: rows.as_flattened().to_vec() }
    }
}
