//! A quick, seeded stand-in for the fuzzers, and the inputs that they have found.

#[path = "../../fuzz/src/lib.rs"]
mod checks;

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::files;

const EDGES: [&[u8]; 8] =
    [b"0", b"-1", b"1e308", b"9223372036854775807", b"[]", b"\xff", b"\n", "θ".as_bytes()];

/// Deletes a stretch, or puts in its place another one or an awkward value.
fn mutate(text: &mut Vec<u8>, random: &mut SmallRng) {
    let mut stretch = || {
        let start = random.random_range(0..text.len());
        start..text.len().min(start + random.random_range(0..8))
    };
    let (old, copied) = (stretch(), text[stretch()].to_vec());
    let new = [&copied[..], b"", EDGES.choose(random).unwrap()][random.random_range(0..3)];
    text.splice(old, new.iter().copied());
}

fn survives(extensions: &[&str], check: fn(&[u8]) -> bool) {
    const ROUNDS: usize = 800;
    let mut random = SmallRng::seed_from_u64(1);
    for path in files("tests/language/samples", extensions) {
        let sample = std::fs::read(&path).unwrap();
        let accepted = (0..ROUNDS).filter(|round| {
            let mut text = sample.clone();
            (0..=round % 3).for_each(|_| mutate(&mut text, &mut random));
            std::panic::catch_unwind(|| check(&text))
                .unwrap_or_else(|_| panic!("on\n{}", String::from_utf8_lossy(&text)))
        });
        assert!((ROUNDS / 50..ROUNDS).contains(&accepted.count()), "{}", path.display());
    }
}

#[test]
fn mutated_circuits() {
    survives(&["qcc", "qasm"], checks::check_circuit);
}

#[test]
fn mutated_observables() {
    survives(&["txt"], checks::check_observable);
}

#[test]
fn mutated_noise_models() {
    survives(&["json"], checks::check_noise_model);
}
