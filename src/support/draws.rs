//! Draws that more than one layer makes.

use rand::{Rng, RngExt};
use rand_distr::Binomial;

/// The successes among `trials`.
pub(crate) fn binomial(trials: u64, probability: f64, generator: &mut impl Rng) -> u64 {
    match trials {
        0 => 0,
        1 => (generator.random::<f64>() < probability).into(),
        _ => Binomial::new(trials, probability.min(1.0)).map_or(0, |binomial| generator.sample(binomial)),
    }
}
