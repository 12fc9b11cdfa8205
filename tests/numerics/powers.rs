//! Fractional powers of random blocks whose angles are bound later.

use std::f64::consts::{FRAC_PI_2, PI, TAU};

use qcc::{Amplitudes, Program, Values};

use super::{Dice, compile, distance, in_f64};

/// Qubit 2 controls the power, so that its global phase shows in the outputs.
fn circuit(block: &str, exponent: &str) -> Program {
    let outputs = "expect X(2); expect Y(2) * Z(0); expect X(0); expect Y(0) * X(1); expect Z(0)";
    let text = format!(
        "qubits 3; input v[4]; u3(0.7, 0.3, 0) 0; u3(1.9, 1, 0) 1; h 2; crx(1.1) 0, 1
         ctrl @ pow({exponent}) @ {{ {block} }} 2; {outputs}"
    );
    compile(&text, &in_f64())
}

fn state(program: &Program, at: [f64; 4]) -> Vec<f64> {
    let Amplitudes::F64(state) = program.state(&Values::new().with("v", at)).unwrap().amplitudes else {
        panic!("not f64")
    };
    state.iter().flat_map(|amplitude| [amplitude.re, amplitude.im]).collect()
}

/// Compares with the constant block and with difference quotients. Returns how many derivatives were compared,
/// which leaves out those across the branch cut, where the power jumps.
fn check(block: &str, at: [f64; 4]) -> usize {
    let constant =
        (0..3).fold(block.to_owned(), |text, i| text.replace(&format!("v[{i}]"), &format!("({:?})", at[i])));
    let (program, what) = (circuit(block, "v[3]"), format!("{block} at {at:?}"));
    let want = state(&circuit(&constant, &format!("{:?}", at[3])), at);
    assert!(distance(&state(&program, at), &want) < 1e-9, "{what}");
    let jacobian =
        program.jacobian(&Values::new().with("v", at)).unwrap_or_else(|error| panic!("{what}: {error}"));
    let compare = |place: &usize| {
        let [down, here, up] = [-1e-6, 0.0, 1e-6].map(|step| {
            let mut moved = at;
            moved[*place] += step;
            program.expect(&Values::new().with("v", moved)).unwrap().into_data()
        });
        let quotients: Vec<f64> = up.iter().zip(&down).map(|(up, down)| (up - down) / 2e-6).collect();
        let found: Vec<f64> =
            jacobian.get("v").unwrap().data().iter().skip(*place).step_by(4).copied().collect();
        let is_smooth = distance(&up, &here).max(distance(&down, &here)) < 1e-4;
        assert!(
            !is_smooth || distance(&found, &quotients) < 1e-6,
            "v[{place}] of {what}: {found:?}, {quotients:?}"
        );
        is_smooth
    };
    (0..4).filter(compare).count()
}

#[test]
fn blocks_that_are_multiples_of_the_identity_have_their_gradients() {
    for (block, angle) in [
        ("rx(v[0]) 0; x 0", PI),
        ("u3(v[0], pi, pi) 0", 0.0),
        ("u3(v[0], pi / 2, -pi / 2) 0", 0.0),
        ("ry(v[0]) 0; gphase(2)", TAU),
        ("p(2) 0; p(v[0]) 0", 0.5),
        ("gphase(-2) ; gphase(v[0])", 0.5),
    ] {
        assert_eq!(check(block, [angle, 0.0, 0.0, 0.5]), 4, "{block}");
    }
}

#[test]
fn random_blocks_agree_with_constant_ones_and_with_difference_quotients() {
    const TRIALS: usize = 400;
    let gates = [
        "rx(#) 0",
        "ry(#) 0",
        "rz(#) 0",
        "p(#) 0",
        "p(#) 0",
        "gphase(#)",
        "u3(#, #, #) 0",
        "rot(#, #, #) 0",
        "u2(#, #) 0",
        "x 0",
        "y 0",
        "z 0",
        "h 0",
        "s 0",
        "sx 0",
        "negctrl @ gphase(#) 0",
        "evolve(#) Y(0)",
    ];
    let mut compared = 0;
    for seed in 0..TRIALS {
        let mut dice = Dice::new(seed as u64);
        let angle = |dice: &mut Dice| match seed % 2 {
            0 => dice.between(-8.0, 8.0),
            _ => dice.pick(&[0.0, 0.0, PI, -PI, FRAC_PI_2, -FRAC_PI_2, TAU, 3.0 * PI, 2.0, -2.0]),
        };
        let mut block = Vec::new();
        for _ in 0..=dice.below(4) {
            let mut gate = format!("{}{}", dice.pick(&["", "", "inv @ "]), dice.pick(&gates));
            while gate.contains('#') {
                let number = format!("{:?}", angle(&mut dice));
                gate = gate.replacen('#', dice.pick(&["v[0]", "v[1]", "v[2]", "-v[0]", &number]), 1);
            }
            block.push(gate);
        }
        let mut block = block.join("; ");
        match dice.below(4) {
            0 => block = format!("negctrl @ {{ {block} }} 1"),
            1 => block = format!("cx 0, 1; {block}; cx 0, 1"),
            _ => {}
        }
        let exponent = dice.pick(&[0.5, 0.5, -0.5, 0.37, -1.6, 2.5]);
        compared += check(&block, [angle(&mut dice), angle(&mut dice), angle(&mut dice), exponent]);
    }
    assert!(compared > 3 * TRIALS, "only {compared} derivatives were compared");
}
