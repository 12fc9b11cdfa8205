//! The stated bounds on rounding, and the sums of probabilities.

use qcc::{Array, Options, Program, Request, Values};

use super::{Dice, compile, distance, in_f64, targets};

/// The bound on an expectation in f32 that `docs/accuracy.md` states.
fn bound(gates: usize) -> f64 {
    1e-5 + 3e-7 * gates as f64
}

/// The largest error of each sample, for a block that repeats on a random state.
fn errors(block: &str, rounds: usize, angles: &[f64], options: &Options) -> Vec<f64> {
    let text = format!(
        "qubits 2; input t; input a[2]; ry(a[0]) 0; rz(a[1]) 0; ry(2) 1; for i in 0..{rounds} {{ {block} }}
         expect X(0); expect Y(0); expect Z(0)"
    );
    let mut dice = Dice::new(1);
    let starts: Vec<f64> = (0..2 * angles.len()).map(|_| dice.between(0.0, 6.3)).collect();
    let values =
        Values::new().with("t", angles.to_vec()).with("a", Array::new([angles.len(), 2], starts).unwrap());
    let [found, exact] = [options, &in_f64()].map(|options| compile(&text, options).expect(&values).unwrap());
    found.data().chunks(3).zip(exact.data().chunks(3)).map(|(a, b)| distance(a, b)).collect()
}

/// The worst angles are so small that a gate changes an amplitude by less than its last bit.
#[test]
fn the_worst_circuits_that_are_known_keep_the_bound() {
    let mut dice = Dice::new(0);
    let angles: Vec<f64> = (0..128).map(|at| 10f64.powf(dice.between(-7.5, [-6.5, 0.5][at % 2]))).collect();
    for (options, rounds) in targets().into_iter().zip([10_000, 1000, 40]) {
        for block in ["u3(t, t, t) 0", "cu(t, t, t, t) 1, 0"] {
            let worst = errors(block, rounds, &angles, &options).into_iter().max_by(f64::total_cmp).unwrap();
            assert!(worst < bound(rounds + 3), "{block}: {worst} with {options:?}");
        }
    }
}

/// Rounding each cosine to its nearest f32 leaves errors above 1e-4 here.
#[test]
fn the_errors_of_a_repeated_gate_cancel() {
    for (options, most) in targets().iter().zip([1e-5, 1e-4]) {
        for angles in [&[2.76e-4][..], &[2.76e-4, 3.9e-4, 1e-3, 0.01, 0.3, 1.0, 2.0, 3.0].repeat(4)] {
            let found = errors("rx(t) 0; rz(t) 0", 4995, angles, options);
            assert!(found.iter().all(|error| *error < most), "{found:?} with {options:?}");
        }
    }
}

#[track_caller]
fn assert_distribution(probabilities: &[f64]) {
    assert!((probabilities.iter().sum::<f64>() - 1.0).abs() < 1e-14, "{probabilities:?}");
    assert!(probabilities.iter().all(|probability| *probability >= 0.0), "{probabilities:?}");
}

#[test]
fn probabilities_sum_to_one_in_f64() {
    let layer = "for i in 0..6 { u3(x[i], x[i] * 3, 1) i }";
    let linked = format!("{layer}; for i in 0..5 {{ crx(1) i, i + 1 }}");
    let dynamic = format!("bits c[1]; {linked}; measure 0 -> c[0]; if c[0] {{ h 1 }}; reset 2; {layer}");
    let mut dice = Dice::new(2);
    let inputs: Vec<f64> = (0..48).map(|_| dice.between(-3.0, 3.0)).collect();
    let values = Values::new().with("x", Array::new([8, 6], inputs).unwrap());
    for options in targets() {
        for body in [layer, &linked, &dynamic] {
            let text = format!("qubits 7; input x[6]; {body}; expect Z(0); probs 4, 1; probs 0..7");
            let program: Program = compile(&text, &options);
            let results = program.run(&values, &Request::new().outputs().probabilities(&[5, 0, 3])).unwrap();
            for row in results.outputs.unwrap().data().chunks(133) {
                assert_distribution(&row[1..5]);
                assert_distribution(&row[5..]);
            }
            results.probabilities.unwrap().data().chunks(8).for_each(assert_distribution);
            program.probabilities(&values, &[2, 1]).unwrap().data().chunks(4).for_each(assert_distribution);
        }
    }
}
