//! Numbers at the edges, through the public API: rounding, singular points and very wide circuits.

mod gradients;
mod powers;
mod rounding;
mod wide;

use qcc::{Circuit, Kernels, Options, Precision, Program};
use rand::{RngExt, SeedableRng};

#[track_caller]
fn compile(text: &str, options: &Options) -> Program {
    Program::new(Circuit::parse(text).unwrap_or_else(|error| panic!("{error}")), options).unwrap()
}

fn in_f64() -> Options {
    Options::new().device("cpu").precision(Precision::F64).threads(1)
}

/// The CPU and both tiers of a GPU, in f32.
fn targets() -> Vec<Options> {
    let mut targets = vec![Options::new().device("cpu").threads(1)];
    if qcc::devices().iter().any(|device| device.id == "gpu:0") {
        targets.extend(
            [Kernels::Table, Kernels::Generated].map(|tier| Options::new().device("gpu:0").kernels(tier)),
        );
    } else {
        assert!(std::env::var("CI").as_deref() != Ok("true"), "CI needs a GPU adapter, such as lavapipe");
    }
    targets
}

struct Dice(rand::rngs::Xoshiro256PlusPlus);

impl Dice {
    fn new(seed: u64) -> Self {
        Self(SeedableRng::seed_from_u64(seed))
    }

    fn between(&mut self, low: f64, high: f64) -> f64 {
        self.0.random_range(low..high)
    }

    fn below(&mut self, end: usize) -> usize {
        self.0.random_range(0..end)
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}

fn distance(left: &[f64], right: &[f64]) -> f64 {
    assert_eq!(left.len(), right.len());
    left.iter().zip(right).map(|(a, b)| (a - b).abs()).max_by(f64::total_cmp).unwrap()
}
