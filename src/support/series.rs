//! A polynomial for the exponential, and a rule for integrating its products.

use std::f64::consts::PI;

use super::linalg::C64;

/// The points at which a polynomial equals exp(-i phase x / 2), for x from -2 to 2.
///
/// They are Chebyshev's, so the polynomial is nearly the best of its degree. In Leja's order and on this interval, its
/// Newton form is stable, and takes one product and one sum for each degree.
pub(crate) struct NewtonPoints(Vec<f64>);

impl NewtonPoints {
    /// For any phase up to this size.
    pub fn new(phase: f64, tolerance: f64) -> Self {
        let count = degree(phase, tolerance) + 1;
        let point = |at: usize| 2.0 * (PI * (at as f64 + 0.5) / count as f64).cos();
        // Each with the product of its distances from those that are taken.
        let mut left: Vec<(f64, f64)> = (0..count).map(|at| (point(at), 1.0)).collect();
        let mut points = Vec::with_capacity(count);
        while let Some(at) = (0..left.len()).max_by(|a, b| left[*a].1.total_cmp(&left[*b].1)) {
            let (point, _) = left.remove(at);
            left.iter_mut().for_each(|(other, product)| *product *= (*other - point).abs());
            points.push(point);
        }
        Self(points)
    }

    pub fn points(&self) -> &[f64] {
        &self.0
    }

    /// The polynomial is c0 + (x - x0) (c1 + (x - x1) (c2 + ...)).
    pub fn coefficients(&self, phase: f64) -> Vec<C64> {
        let mut table: Vec<C64> = self.0.iter().map(|point| C64::cis(-phase * point / 2.0)).collect();
        for (done, point) in self.0.iter().enumerate() {
            let own = table[done];
            table
                .iter_mut()
                .zip(&self.0)
                .skip(done + 1)
                .for_each(|(it, other)| *it = (*it - own) / (other - point));
        }
        table
    }
}

/// The next term of the Chebyshev series is a Bessel function, which is at most (phase / 2)^k / k!.
fn degree(phase: f64, tolerance: f64) -> usize {
    let (mut degree, mut next) = (0, phase / 2.0);
    while next > tolerance / 4.0 {
        degree += 1;
        next *= phase / 2.0 / (degree + 1) as f64;
    }
    degree
}

/// Gauss's rising points from 0 to 1 with their weights, for waves that turn by at most twice this phase on the way.
pub(crate) fn quadrature(phase: f64, tolerance: f64) -> Vec<(f64, f64)> {
    let count = degree(phase, tolerance) / 2 + 1;
    // Legendre's polynomial of that degree, and its slope.
    let legendre = |x: f64| {
        let next =
            |(lower, own): (f64, f64), k: f64| (own, ((2.0 * k + 1.0) * x * own - k * lower) / (k + 1.0));
        let (lower, own) = (0..count).map(|k| k as f64).fold((0.0, 1.0), next);
        (own, count as f64 * (x * own - lower) / (x * x - 1.0))
    };
    let node = |at: usize| {
        let guess = (PI * (at as f64 + 0.75) / (count as f64 + 0.5)).cos();
        let root = (0..6).fold(guess, |x, _| x - legendre(x).0 / legendre(x).1);
        ((1.0 - root) / 2.0, ((1.0 - root * root) * legendre(root).1.powi(2)).recip())
    };
    (0..count).map(node).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_polynomial_is_the_exponential() {
        for phase in [0.25, -3.0, 32.0] {
            let newton = NewtonPoints::new(f64::abs(phase), 1e-17);
            let coefficients = newton.coefficients(phase);
            for x in (-40..=40).map(|at| f64::from(at) / 20.0) {
                let pairs = coefficients.iter().zip(newton.points()).rev();
                let found = pairs.fold(C64::ZERO, |inner, (own, point)| own + inner * (x - point));
                assert!((found - C64::cis(-phase * x / 2.0)).norm() < 1e-13, "{phase} at {x}: {found}");
            }
        }
    }

    #[test]
    fn the_rule_integrates_the_quickest_wave() {
        for phase in [0.0, 0.25, 7.0, 32.0] {
            let rule = quadrature(phase, 1e-15);
            let found: f64 = rule.iter().map(|(x, weight)| weight * (2.0 * phase * x).cos()).sum();
            let exact = if phase == 0.0 { 1.0 } else { (2.0 * phase).sin() / (2.0 * phase) };
            assert!((found - exact).abs() < 1e-13, "{phase}: {found}");
        }
    }
}
