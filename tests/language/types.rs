//! OpenQASM 3's integers, angles and arrays, with values that are known, bound for a run or measured in it.

use std::f64::consts::PI;

use qcc::Values;

use super::{assert_refused, assert_turns, counts, only_shot, parse, program};

/// Three ways for `k` to be 1, each with the values that it needs. The last leaves `s` at 1.
fn ways(body: &str) -> [(String, Values<'static>); 3] {
    [("const uint[1] k = 1;", None), ("input uint[1] k;", Some(1.0)), ("x s; uint[1] k = measure s;", None)]
        .map(|(start, bound)| {
            let values = bound.into_iter().fold(Values::new(), |values, k| values.with("k", k));
            (format!("OPENQASM 3; qubit q; qubit s; {start} {body}"), values)
        })
}

#[track_caller]
fn assert_angle(body: &str, angle: f64) {
    ways(body).iter().for_each(|(text, values)| assert_turns(text, values, angle));
}

#[test]
fn integers_follow_the_rules_of_c() {
    for (declarations, condition) in [
        ("uint[32] a = k - 1", "a - 1 > 5"),
        ("uint[32] a = k - 1", "a - 1 == 4294967295 && (a - 1) / 2 == 2147483647 && (a - 1) % 10 == 5"),
        ("uint a = k - 1", "a - 1 == 18446744073709551615 && ~a == a - 1"),
        ("uint[8] a = k - 1", "a - 1 == -1 && ~a == 255"),
        ("uint[8] a = 255 * k", "a + 1 == 256 && a * a == 65025 && a << 1 == 254"),
        ("uint[32] a = k; int[32] b = -k", "b > a && b / a == 4294967295 && -a == 4294967295 && a * b == -1"),
        ("uint[32] a = k; int[64] b = -k", "b < a && a * b < 0"),
        ("uint[64] a = k; int[8] b = -k", "b > a"),
        ("uint[16] a = k; int[8] b = -k", "b < a"),
        ("uint[32] a = 65536 * k", "a * a == 0 && a ** 2 == 0 && a * 4294967296 == 2 ** 48"),
        ("int[32] a = 2147483647 * k", "a + 1 < 0 && a << 1 == -2 && ~a == -2147483648"),
        (
            "int[8] a = -7 * k",
            "a / 2 == -3 && a % 2 == -1 && a >> 1 == -4 && uint[8](a) == 249 && popcount(a) == 6",
        ),
        ("int[8] a = 127 * k; a += 1", "a == -128 && a[7] && a[0:6] == 0"),
        ("uint[6] a = 37 * k", "rotl(a, 3) == 44 && popcount(a) == 3 && 2 ** a[0:2] == 32"),
        (
            "uint[6] a = 37 * k; uint n = 3 * k",
            "rotl(a, n) == 44 && rotr(a, n + 4) == 50 && rotl(a, k - 1) == a",
        ),
        ("int a = -k", "popcount(a) == 64"),
        ("uint n = 3 * k", "(-1) ** n < 0 && (-1) ** (n + 1) == 1"),
        ("uint n = k - 1; uint[4] a = 8", "a[n - 1] && !a[n - 2]"),
        ("float f = 3e10 * k", "int(f) == 30000000000 && int(-f - 0.5) == -30000000000"),
        ("angle[3] a = 3 * pi / 4; bit[3] b = 3 * k", "a == b"),
        ("float f = -2.75 * k", "int(f) == -2 && f < -2.5 && f != 0 && int(f * 4) == -11"),
    ] {
        assert_angle(&format!("{declarations}; if ({condition}) ry(1) q; if (!({condition})) ry(2) q;"), 1.0);
    }
}

#[test]
fn a_power_does_not_take_the_type_of_its_exponent() {
    assert_angle("for uint i in [0:2] ry(0.1 * (-2) ** i) q;", 0.3);
    assert_angle("int[32] n = 40; ry(1e12 / 2 ** n) q;", 1e12 / 2f64.powi(40));
}

#[test]
fn an_input_may_be_the_exponent_of_two_in_an_angle() {
    for kind in ["int", "uint", "int[32]", "uint[4]"] {
        for (expression, angle) in
            [("pi / 2 ** n", PI / 8.0), ("pi / (1 << n)", PI / 8.0), ("0.1 * (2 ** n - 1)", 0.7)]
        {
            let text = format!("OPENQASM 3; qubit q; input {kind} n; ry({expression}) q;");
            assert_turns(&text, &Values::new().with("n", 3.0), angle);
        }
    }
    assert_turns("OPENQASM 3; qubit q; input int n; ry(2 ** n) q;", &Values::new().with("n", -2.0), 0.25);
}

#[test]
fn an_unsigned_bound_below_zero_leaves_a_loop_empty() {
    assert_angle("uint n = k - 1; for uint i in [0:n - 1] ry(1) q; for int i in [n - 1:-1:0] ry(1) q;", 0.0);
}

#[test]
fn angles_wrap_as_unsigned_integers_do() {
    let start = "angle[4] a = 7 * pi / 8 * k; angle[4] b = pi / 8; angle[4] c = 5 * pi / 4; uint[4] two = 2;";
    for (expression, sixteenths) in [
        ("a / two", 3.0),
        ("a + b", 8.0),
        ("b - a", 10.0),
        ("(a + c) / 2", 0.0),
        ("(a + pi + pi) / 2", 3.0),
        ("two * c", 4.0),
        ("a * 3 / 2", 2.0),
        ("-a / 2", 4.0),
        ("c / a * b", 1.0),
        ("a << 2", 12.0),
        ("a >> 1", 3.0),
        ("~a", 8.0),
        ("a ^ c", 13.0),
        ("rotl(a, 2)", 13.0),
        ("angle[2](a)", 8.0),
        ("angle[3](a - b - b)", 4.0),
        ("angle[8](a) / 2", 3.5),
        ("a + angle[5](b) / 2", 7.5),
        ("angle[4](bit[4](a) ^ \"1001\")", 14.0),
        ("angle[4](a[{3, 2, 1, 0}])", 14.0),
        ("a * 0.5", 3.5),
        ("b * int(a < c && 2 * c < c && a == 7 * pi / 8 && a < 2 * pi && a && popcount(a) == 3)", 1.0),
    ] {
        assert_angle(&format!("{start} ry({expression}) q;"), sixteenths * PI / 8.0);
    }
    assert_angle(&format!("{start} a[3] = 1; a[0:1] = \"10\"; a /= two; ry(a) q;"), 7.0 * PI / 8.0);
    assert_angle("angle a = 3 * pi / 2 * k; ry((a + a) / 2) q;", PI / 2.0);
    // A tie goes to the even one.
    assert_angle(
        "angle[8] a = tau * (127. / 512.) * k; angle[8] b = tau * (125. / 512.) * k; ry(a - b) q;",
        PI / 64.0,
    );
    assert_refused("qubit q; angle[4] a; bit[3] b = bit[3](a);", "the angle has 4 bits, not 3");
}

#[test]
fn a_phase_is_estimated_into_an_angle_bit_by_bit() {
    let text = "OPENQASM 3; qubit q; qubit r; output angle[5] c; x r;
        for int i in [4:-1:0] {
            c >>= 1; reset q; h q; ctrl @ pow(2 ** i) @ p(tau * 11 / 32) q, r; inv @ p(c) q; h q; measure q -> c[4];
        }";
    assert_eq!(only_shot(parse(text)), "01011");
}

#[test]
fn a_run_may_decide_angles_and_exponents() {
    for (body, angle) in [
        ("int n = -3 * k; ry(n * 0.1 + 1) q;", 0.7),
        ("uint[2] n = 3 * k; U(n / 4.0, 0, 0) q;", 0.75),
        ("gate g(t, u) a { ry(t * t + u) a; } uint[2] n = 2 * k; g(n * 0.5, k - 0.25) q;", 1.75),
        ("uint[2] n = 3 * k; pow(n) @ ry(0.5) q;", 1.5),
        ("float t = 1; if (k) t = 2; if (!k) t = 3; if (k) t += 0.5; ry(t) q;", 2.5),
        ("float t = k * 0.5; float u = t; if (k) t = 2; ry(t + u) q;", 2.5),
        ("for int i in [k:k + 2] { float t = 0.1; if (i == 2) t = 1; ry(t) q; }", 1.2),
        ("for int i in [3 * k:-2:0] { if (i == 3) continue; ry(i * 0.3) q; }", 0.3),
    ] {
        assert_angle(body, angle);
    }
}

#[test]
fn arrays_change() {
    for (body, angle) in [
        ("array[float, 3] a; a[k] = 0.5; a[-1] = a[1] * 2; for float t in a ry(t) q;", 1.5),
        (
            "array[int[4], 2, 2] a = {{1, 2}, {3, 7}}; a[k, k] += 1; a[0] = a[1]; a[1][0] = 0; ry(a[0, 0] + a[0][1]) q;",
            -5.0,
        ),
        ("array[int[4], 2] a = {k, 2 * k}; a = {a[1], a[0]}; ry(a[0] - a[1]) q;", 1.0),
        (
            "array[int[4], 2] a = {k, 2}; array[int[4], 4] b = a ++ a; b[1:2] = a; a[0] = 0; ry(b[1] + b[2]) q;",
            3.0,
        ),
        ("array[uint[4], 2] a; a[k][2] = 1; if (k) a[0] = 1; ry(a[1] - a[0]) q;", 3.0),
        ("array[bit, 2] a; a[1] = measure s; a[0] = k; ry(a[0]) q;", 1.0),
        ("const array[angle[3], 2] a = {pi, pi / 2}; ry(a[k] / 2) q;", PI / 4.0),
    ] {
        assert_angle(body, angle);
    }
    assert_refused("qubit q; array[int, 2, 3] a; array[int, 2] b; a[0] = b;", "expected 3 elements, found 2");
    assert_refused("qubit q; array[int, 2, 3] a; a[0] = 1;", "expected an array");
    assert_refused("qubit q; const array[int, 1] a = {1}; a[0] = 2;", "cannot be written to");
}

#[test]
fn a_run_may_decide_an_index() {
    let start = "OPENQASM 3; qubit[2] s; qubit[4] q; bit[2] i; bit[4] c; h s; i = measure s;";
    let results = |body: &str| Vec::from_iter(counts(parse(&format!("{start} {body}")), 200).into_keys());
    assert_eq!(results("x q[i]; c = measure q;"), ["0001 00", "0010 01", "0100 10", "1000 11"]);
    assert_eq!(
        results("x q; reset q[i - 1]; cx q[i], q[i - 1]; c[i] = measure q[i - 1];"),
        results("c[i] = 1;")
    );
    for body in ["x q[i + 1];", "cx q[i], q[2];"] {
        let error =
            program(parse(&format!("{start} {body}"))).sample(&Values::new(), 200, Some(1)).unwrap_err();
        assert!(error.to_string().contains("an index is out of range, or picks a qubit"), "{error}");
    }
}

#[test]
fn outputs_hide_the_other_registers() {
    let text = "OPENQASM 3; qubit[2] q; bit[2] c; output int[4] n = 1; output bit b; output bool f;
        x q[n]; c = measure q; b = c[1]; n -= c; f = !c[0];";
    let circuit = parse(text);
    assert_eq!(Vec::from_iter(circuit.registers()), [("n", 4), ("b", 1), ("f", 1)]);
    assert_eq!(only_shot(parse(&circuit.to_string())), "1 1 1111");
    assert_eq!(only_shot(circuit), "1 1 1111");
    assert_eq!(only_shot(parse("OPENQASM 3; qubit q; x q; output array[uint[2], 2] a = {2, 1};")), "0110");
    assert_refused("qubit q; { output bit b; }", "only at the top level");
}
