//! Angles as linear forms over a job's columns.

use smallvec::SmallVec;

/// `constant` plus the sum of each column times its weight. Columns rise, and no weight is 0.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Linear {
    pub constant: f64,
    pub terms: SmallVec<[(u32, f32); 2]>,
}

impl Clone for Linear {
    /// Most angles are constants, and the derived version is slow for those.
    #[inline]
    fn clone(&self) -> Self {
        let terms = if self.terms.is_empty() { SmallVec::new() } else { SmallVec::from_slice(&self.terms) };
        Self { constant: self.constant, terms }
    }
}

impl Linear {
    pub fn constant(value: f64) -> Self {
        Self { constant: value, terms: SmallVec::new() }
    }

    pub fn column(index: u32) -> Self {
        Self { constant: 0.0, terms: smallvec::smallvec![(index, 1.0)] }
    }

    pub fn as_constant(&self) -> Option<f64> {
        self.terms.is_empty().then_some(self.constant)
    }

    /// `factor` is a power of two or its negative, so that weights stay exact in `f32`.
    #[inline]
    pub fn scaled(&self, factor: f32) -> Self {
        let mut scaled = self.clone();
        scaled.constant *= f64::from(factor);
        scaled.terms.iter_mut().for_each(|term| term.1 *= factor);
        scaled
    }

    pub fn add(&mut self, other: &Self) {
        self.constant += other.constant;
        for &(column, weight) in &other.terms {
            match self.terms.binary_search_by_key(&column, |term| term.0) {
                Ok(at) if self.terms[at].1 == -weight => drop(self.terms.remove(at)),
                Ok(at) => self.terms[at].1 += weight,
                Err(at) => self.terms.insert(at, (column, weight)),
            }
        }
    }

    pub fn evaluate(&self, column: impl Fn(u32) -> f64) -> f64 {
        self.terms.iter().fold(self.constant, |sum, &(index, weight)| sum + f64::from(weight) * column(index))
    }
}
