//! OpenQASM 3's `def`, `return` and `end`.

use super::{assert_refused, counts, ir, only_shot, parse};

/// `m` is measured and is 2. `out` is the only register that is shown.
#[track_caller]
fn out(body: &str) -> u64 {
    let circuit = parse(&format!(
        "OPENQASM 3; qubit[4] q; qubit[2] s; output uint[8] out; x s[1]; bit[2] m = measure s;
        def flip(qubit a) -> bit {{ x a; return measure a; }} {body}"
    ));
    let printed = only_shot(parse(&circuit.to_string()));
    assert_eq!(only_shot(circuit), printed, "{body}");
    u64::from_str_radix(&printed, 2).unwrap()
}

#[test]
fn qubits_are_passed_by_reference_and_measurements_returned() {
    let text = "OPENQASM 3.0; include \"stdgates.inc\";
        def parity(qubit[3] d, qubit a) -> bit { for int i in [0:2] { cx d[i], a; } bit b = measure a; reset a; return b; }
        def half(float t) -> float { return t / 2; }
        qubit[3] q; qubit a; bit[2] c;
        rx(half(2 * pi)) q[1]; c[0] = parity(q, a); x q[2]; c[1] = parity(q, a);";
    assert_eq!(only_shot(parse(text)), "01");
    assert_eq!(
        out("def f(qreg r[2], creg c[2]) { if (c[1]) x r[0]; } f(q[{3, 0}], m); out[0:3] = measure q;"),
        8
    );
    assert_eq!(out("flip(q[m]); out[0:3] = measure q;"), 4);
}

#[test]
fn what_is_known_stays_out_of_the_circuit() {
    let text = "qubit[7] q; bit[2] c;
        def factorial(int n) -> int { if (n == 0) return 1; return n * factorial(n - 1); }
        def first(readonly array[int, #dim = 1] a) -> int { for int i in [0:sizeof(a) - 1] if (a[i] > 0) return i; return -1; }
        def read(qubit[2] r) -> bit[2] { h r[0]; return measure r; }
        gate g(t) a { rx(t * factorial(2)) a; }
        array[int, 3] a = {0, 0, 5}; g(1) q[factorial(3)]; x q[first(a)]; c = read(q[0:1]);";
    assert_eq!(ir(text), "bits c[2]; var v1[2]; rx(2.0) 6; x 2; h 0; measure 0 -> c[0]; measure 1 -> c[1]");
    assert!(!parse(text).is_dynamic());
}

#[test]
fn classical_arguments_are_copies_and_arrays_are_not() {
    for (body, want) in [
        ("def f(bit[2] c, int n) -> int { c[0] = 1; n += c; return n; } int k = 1; out = f(m, k) + 10 * m + 100 * k;", 124),
        ("def f(uint[2] n) -> uint[2] { return n + 2; } out = f(m + 5);", 1),
        ("def bump(mutable array[int[8], #dim = 1] a) { a[1] += 1; }
          array[int[8], 2, 3] a; bump(a[1, 1:2]); if (m[1]) bump(a[0]); if (m[0]) bump(a[0]); out = a[1, 2] + 10 * a[0, 1];", 11),
        ("def bump(mutable array[int[8], 1] a) -> int { a[0] += 1; return a[0]; }
          array[int[8], 1] a; while (bump(a) < 3 + m) out += 10; out += a[0];", 45),
        ("const int n = 3; def f(int x) -> int { return x * n; } { int n = 5; out = f(n); }", 15),
    ] {
        assert_eq!(out(body), want, "{body}");
    }
}

#[test]
fn a_measurement_may_decide_a_return() {
    let find = "def find(qubit[4] r) -> int {
        for int i in [0:1] for int j in [0:1] { bit b = measure r[2 * i + j]; if (b) return 2 * i + j; x r[2 * i + j]; }
        return 9; }";
    for (flips, want) in [("", 0x9f), ("x q[0];", 0x01), ("x q[2];", 0x27)] {
        assert_eq!(
            out(&format!("{find} {flips} out[4:7] = find(q); out[0:3] = measure q;")),
            want,
            "{flips}"
        );
    }
    assert_eq!(
        out(
            "def f(bit c, qubit a) { if (c) return; x a; } f(m[0], q[0]); f(m[1], q[1]); out[0:3] = measure q;"
        ),
        1
    );
    assert_eq!(
        out("def f(bit c) -> float { if (c) return 2.5; return 1; } out = 10 * f(m[1]) + f(m[0]);"),
        26
    );
    let until = "def until(qubit a) -> int { while (true) { h a; bit b = measure a; if (b) return 7; } }";
    assert_eq!(out(&format!("{until} for int i in [1:m] out += until(q[0]);")), 14);
}

#[test]
fn a_loop_whose_rounds_a_run_decides_may_return() {
    let find =
        "def find(int n, int wanted) -> int { for int i in [0:n] if (i == wanted) return i + 1; return 9; }";
    assert_eq!(out(&format!("{find} out = 10 * find(m, 1) + find(m, 3);")), 29);
    assert_eq!(out(&format!("{find} for int j in [m:3] out = 10 * out + find(m, j);")), 39);
    let wait = "def wait(bit c) -> int { while (c) { return 4; } return 5; }";
    assert_eq!(out(&format!("{wait} out = 10 * wait(m[1]) + wait(m[0]);")), 45);
}

#[test]
fn a_call_does_not_change_what_was_read_before_it() {
    let start = "def bump(mutable array[int[8], 1] a) -> int { a[0] += 1; return 0; }
        def first(int a, int b) -> int { return a; } array[int[8], 1] a = {m};";
    for body in [
        "out = a[0] + bump(a);",
        "out = first(a[0], bump(a));",
        "array[int[8], 2] b = {a[0], bump(a)}; out = b[0];",
    ] {
        assert_eq!(out(&format!("{start} {body}")), 2, "{body}");
    }
}

#[test]
fn a_readonly_array_has_the_type_of_its_parameter() {
    let half = "def half(readonly array[float, 1] a) -> float { return a[0] / 2; }";
    assert_eq!(out(&format!("{half} array[int, 1] a = {{3}}; out = 10 * half(a);")), 15);
}

#[test]
fn a_call_in_a_condition_runs_as_often_as_the_condition() {
    for (body, want) in [
        ("if (m[0] && flip(q[0])) x q[3]; if (m[1] && flip(q[1])) x q[2];", 0b0110),
        ("if (m[1] || flip(q[0])) x q[3]; if (m[0] || !flip(q[1])) x q[2];", 0b1010),
        ("while (flip(q[0])) x q[1];", 0b0010),
        ("while (flip(q[0])) { if (m[1]) break; x q[1]; }", 0b0001),
        ("while (flip(q[0])) { if (m[1]) continue; x q[1]; }", 0b0000),
        ("switch (flip(q[0]) + flip(q[1])) { case 0 { } case 2 { x q[2]; } }", 0b0111),
        ("array[int, 2] a; a[flip(q[0])] += 1; if (a[1]) x q[1];", 0b0011),
    ] {
        assert_eq!(out(&format!("{body} out[0:3] = measure q;")), want, "{body}");
    }
}

#[test]
fn end_stops_the_program_from_anywhere() {
    for (body, want) in [
        ("out = 1; end; out = 2;", 1),
        ("for int i in [0:9] { if (i == 4) end; x q[i]; out += 1; }", 4),
        ("if (m[0]) end; out = 1; if (m[1]) { out = 2; end; out = 3; } out = 4;", 2),
        ("def f(bit c) -> int { if (c) end; return 5; } out = f(m[0]); out += f(m[1]); out = 9;", 5),
        ("while (true) { out += 1; if (out > m) end; } out = 9;", 3),
    ] {
        assert_eq!(out(body), want, "{body}");
    }
    assert_eq!(only_shot(parse("qubit q; x q; end; bit[2] c; c[0] = measure q;")), "00");
    let halves = "qubit q; bit a; bit b; h q; a = measure q; if (a) end; x q; b = measure q;";
    assert_eq!(Vec::from_iter(counts(parse(halves), 100).into_keys()), ["0 1", "1 0"]);
}

#[test]
fn faulty_subroutines_are_refused() {
    for (body, cause) in [
        ("def f(qubit a) { } f();", "takes 1 argument, not 0"),
        ("def f(qubit a) { } f q[0];", "is a subroutine, not a gate"),
        ("def f(qubit a) { } inv @ f(q[0]);", "is a subroutine, not a gate"),
        ("def f(qubit[3] a) { } f(q);", "takes 3 qubits, not 2"),
        ("def f(qubit a, qubit[2] b) { } f(q[0], q);", "twice"),
        ("def f(qubit a) { } f(1);", "expected a qubit"),
        ("def f() { } int n = f();", "has no result"),
        ("def f() { return 1; } f();", "has no result"),
        ("def f() -> int { return; } f();", "must return a value"),
        ("return;", "not inside a subroutine"),
        ("def f() { break; } for int i in [0:1] f();", "not inside a loop"),
        ("def f() { qubit r; } f();", "only at the top level"),
        ("def f() { } gate f a { }", "defined twice"),
        ("def f() { n = 1; } { int n; f(); }", "not declared"),
        ("def f(readonly array[int, 1] a) { a[0] = 1; } array[int, 1] a; f(a);", "read-only"),
        ("def f(mutable array[int, 2] a) { } array[int, 1] a; f(a);", "has the shape [2], not [1]"),
        ("def f(mutable array[int, 1] a) { } array[float, 1] a; f(a);", "another type"),
        ("def f(array[int, 1] a) { }", "`readonly` or `mutable`"),
        ("int n; def f() { n += 1; } bit c = measure q[0]; while (c) f();", "changes a global variable"),
    ] {
        assert_refused(&format!("OPENQASM 3; qubit[2] q; {body}"), cause);
    }
}
