//! The factor that a pass's amplitudes lack while its rotations leave out their cosines.

/// How much the amplitudes may grow. Their squares must fit f32 anyway, so they stay below 2^120.
const MOST_GROWTH: f64 = (1u64 << 56) as f64;
/// So few random angles hardly ever reach that growth, so a kernel's text does not depend on them.
const LONGEST_SERIES: usize = 32;

#[derive(Debug)]
pub(super) struct CommonScale {
    /// The product of the cosines that were left out.
    owed: f64,
    /// How many they are.
    series: usize,
    /// The rotations still to come.
    left: usize,
}

impl CommonScale {
    pub fn new(rotations: usize) -> Self {
        Self { owed: 1.0, series: 0, left: rotations }
    }

    /// `None` if the next rotation can leave out this cosine. Otherwise it must be applied in full, times
    /// the factor returned. The last always is.
    pub fn settle(&mut self, cosine: f64) -> Option<f64> {
        self.left -= 1;
        self.series += 1;
        if self.left > 0 && self.series < LONGEST_SERIES && (self.owed * cosine).abs() * MOST_GROWTH >= 1.0 {
            self.owed *= cosine;
            return None;
        }
        self.series = 0;
        Some(std::mem::replace(&mut self.owed, 1.0))
    }
}
