//! The matrices of powers, dialects' gates and unitaries, global phase included.

use std::f64::consts::{FRAC_1_SQRT_2, PI};

use num_complex::Complex64;
use qcc::Values;

use super::{assert_close, assert_refused, docs, parse, program, state};

/// Leaves no amplitude at 0 and no two alike.
const MIX: &str = "for i in 0..5 { u3(0.7 + i / 3, 0.3 + i, 0.2) i }; for i in 0..4 { crx(1.1) i, i + 1 }";

fn after(body: &str, values: &Values) -> Vec<Complex64> {
    let inputs = if body.contains("v[") { "input v[5]" } else { "" };
    state(&format!("qubits 5; {inputs}; {MIX}; {body}"), values)
}

#[track_caller]
fn assert_same(left: &str, right: &str) {
    assert_close(&after(left, &Values::new()), &after(right, &Values::new()), &format!("{left} and {right}"));
}

/// Each built-in gate as a call, with `angle(i)` for its angles.
fn calls(angle: impl Fn(usize) -> String) -> Vec<String> {
    let call = |(name, angles, qubits): (String, usize, usize)| {
        format!("{name}({}) 0..{qubits}", (0..angles).map(&angle).collect::<Vec<_>>().join(", "))
    };
    docs::gates("## Built-in gates").into_iter().map(call).collect()
}

#[test]
fn powers_take_the_principal_branch() {
    for (power, same) in [
        ("pow(0.5) @ x 0", "sx 0"),
        ("pow(0.5) @ inv @ x 0", "sx 0"),
        ("inv @ pow(0.5) @ x 0", "sxdg 0"),
        ("pow(0.25) @ z 0", "t 0"),
        ("pow(-0.5) @ cz 0, 1", "cp(-pi / 2) 0, 1"),
        ("pow(0.5) @ p(-pi) 0", "s 0"),
        ("pow(0.5) @ p(3 * pi / 2) 0", "tdg 0"),
        ("pow(0.5) @ rz(3 * pi) 0", "rz(-pi / 2) 0"),
        ("pow(0.5) @ rx(2 * pi) 0", "gphase(pi / 2)"),
        ("pow(0.5) @ pow(2) @ x 0", "id 0"),
        ("pow(0.5) @ ctrl(4) @ x 0..5", "ctrl(4) @ sx 0..5"),
        ("pow(0.5) @ iswap 0, 1", "rxx(-pi / 4) 0, 1; ryy(-pi / 4) 0, 1"),
        ("pow(10 ** 12 + 1) @ { h 0; s 1 }", "h 0; s 1"),
        ("pow(-2) @ { h 0; t 0 }", "tdg 0; h 0; tdg 0; h 0"),
    ] {
        assert_same(power, same);
    }
}

#[test]
fn three_cube_roots_make_each_gate() {
    for call in calls(|i| format!("{}", 2.9 + 1.7 * i as f64)) {
        assert_same(&format!("for i in 0..3 {{ pow(1 / 3) @ {call} }}"), &call);
    }
}

#[test]
fn symbolic_powers_match_constant_ones() {
    for angles in [
        [0.4, -1.3, 2.2, 0.9, 0.37],
        [7.0, 4.0, -5.0, 3.5, -1.6],
        [0.0, 0.0, 0.0, 0.0, 0.5],
        [PI, 0.0, PI, 0.0, 0.5],
    ] {
        let values = Values::new().with("v", angles);
        for (symbolic, constant) in
            calls(|i| format!("v[{i}]")).iter().zip(calls(|i| format!("{:?}", angles[i])))
        {
            let want = after(&format!("pow({}) @ {constant}", angles[4]), &Values::new());
            assert_close(
                &after(&format!("pow(v[4]) @ {symbolic}"), &values),
                &want,
                &format!("{symbolic} at {angles:?}"),
            );
        }
    }
    assert_refused("qubits 2; param t; pow(0.5) @ { rx(t) 0; cx 0, 1 }", "not supported");
}

#[test]
fn powers_are_differentiable() {
    let text = format!(
        "qubits 5; input v[4]; {MIX}; ctrl @ pow(v[3]) @ u3(v[0], v[1], v[2]) 0, 1; expect Y(0) * X(1)"
    );
    let (program, at) = (program(parse(&text)), [0.4, -1.3, 2.2, 0.6]);
    let jacobian = program.jacobian(&Values::new().with("v", at)).unwrap();
    for (place, got) in jacobian.get("v").unwrap().data().iter().enumerate() {
        let moved = |step: f64| {
            let mut moved = at;
            moved[place] += step;
            program.expect(&Values::new().with("v", moved)).unwrap().data()[0]
        };
        assert!((got - (moved(1e-5) - moved(-1e-5)) / 2e-5).abs() < 1e-8, "v[{place}]");
    }
}

#[test]
fn the_first_qubit_of_a_list_is_the_least_significant() {
    assert_same("unitary([[1, 0, 0, 0], [0, 0, 0, 1], [0, 0, 1, 0], [0, 1, 0, 0]]) 3, 1", "cx 3, 1");
    let (real, imaginary) = (Complex64::from(0.6), Complex64::new(0.0, 0.8));
    let zero = Complex64::ZERO;
    assert_close(
        &state("qubits 2; prepare([3, 4j]) 1, 0", &Values::new()),
        &[real, zero, imaginary, zero],
        "prepare",
    );
    let probs = program(parse("qubits 3; x 2; probs 2, 0")).expect(&Values::new()).unwrap();
    assert_eq!(probs.data(), [0.0, 1.0, 0.0, 0.0]);
}

#[test]
fn a_unitary_may_be_rounded_but_not_wrong() {
    assert_same("unitary([[0.7071, 0.7071], [0.7071, -0.7071]]) 0", "h 0");
    assert_same("unitary([[1, 0], [0, exp(1j * pi / 4)]]) 0", "t 0");
    assert_refused("qubits 1; unitary([[1, 0.1], [0, 1]]) 0", "not unitary");
}

#[test]
fn excitations_turn_as_pennylanes_do() {
    // With the first qubit on the left, 01 turns towards 10, and 0011 towards 1100.
    for (text, from, to) in
        [("2; x 1; single_excitation(1) 0, 1", 2, 1), ("4; x 2, 3; double_excitation(1) 0..4", 12, 3)]
    {
        let state = state(&format!("qubits {text}"), &Values::new());
        assert_close(&[state[from], state[to]], &[0.5f64.cos().into(), 0.5f64.sin().into()], text);
    }
}

#[test]
fn dialects_gates_have_their_makers_global_phase() {
    let (cis, i, half) = (Complex64::cis, Complex64::I, Complex64::from(FRAC_1_SQRT_2));
    // Each is one entry of the matrix, with the first qubit least significant.
    for (call, row, column, want) in [
        ("gpi(0.3) q[0]", 1, 0, cis(0.3)),
        ("gpi2(0.3) q[0]", 1, 0, -i * cis(0.3) * half),
        ("prx(1, 0.3) q[0]", 0, 1, -i * cis(-0.3) * 0.5f64.sin()),
        ("v q[0]", 0, 0, (1.0 + i) / 2.0),
        ("pswap(0.3) q[0], q[1]", 2, 1, cis(0.3)),
        ("pswap(0.3) q[0], q[1]", 3, 3, Complex64::ONE),
        ("xy(1) q[0], q[1]", 2, 1, i * 0.5f64.sin()),
        ("ms(0.1, 0.3, 1) q[0], q[1]", 3, 0, -i * cis(0.4) * 0.5f64.sin()),
        ("cphaseshift01(0.3) q[0], q[1]", 2, 2, cis(0.3)),
        ("ecr q[0], q[1]", 3, 0, -i * half),
        ("ZZ q[0], q[1]", 0, 0, cis(-PI / 4.0)),
        ("rzx(1) q[0], q[1]", 3, 1, i * 0.5f64.sin()),
        ("dcx q[0], q[1]", 2, 1, Complex64::ONE),
        ("csdg q[0], q[1]", 3, 3, -i),
    ] {
        let text = format!("qubit[2] q; for int k in [0:1] if ({column} >> k & 1) x q[k]; {call};");
        assert_close(&[state(&text, &Values::new())[row]], &[want], call);
    }
}
