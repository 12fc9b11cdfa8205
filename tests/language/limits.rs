//! Input past a limit is refused with the limit's name, and input just short of one works.

use super::{assert_refused, parse};

fn doubling(body: &str) -> String {
    let gates: String = (1..=60).map(|i| format!("gate g{i} a {{ g{0} a; g{0} a; }}\n", i - 1)).collect();
    format!("OPENQASM 2.0; qreg q[1]; gate g0 a {{ {body} }}\n{gates} g60 q[0];")
}

#[test]
fn unrolling_stops() {
    assert_refused(&doubling(""), "too many steps");
    assert_refused("qubits 1; for i in 0..10 ** 12 { h 0 }", "too many steps");
    assert_refused("qubit q; for int i in [0:1000000000000] { }", "too many steps");
    assert_refused("qubits 8; pow(10 ** 12) @ { h 0..8 }", "too many operations");
    assert_refused("qubits 1; expect sum i in 0..10 ** 12 { Z(0) }", "too many steps");
    assert_refused("qubits 100000; for i in 0..999 { ctrl(99999) @ x 0..100000 }", "the limit is");
}

#[test]
fn sizes_are_bounded() {
    for (text, cause) in [
        ("qubits 100001", "too many qubits"),
        ("x $100000;", "too many qubits"),
        ("qreg q[1]; creg c[1000001];", "too many classical bits"),
        ("qubits 1; param w[100000, 100000]", "too many elements"),
        ("qubits 31; probs 0..31", "too many qubits in `probs`"),
        ("qubits 2 ** 10 ** 9", "too many bits"),
        ("qubits 1 << 10 ** 9", "out of range"),
        ("qubits 1e300", "too large"),
        (&format!("qubits {}", "9".repeat(10_001)), "too many digits"),
        (&format!("qubits 1; input {}", "n".repeat(513)), "too many bytes"),
        (
            &format!("qubits 1; let a = 1; {}{}", "{ let a = [a]; ".repeat(33), "}".repeat(33)),
            "too many axes",
        ),
    ] {
        assert_refused(text, cause);
    }
}

#[test]
fn nesting_never_overflows_the_stack() {
    let programs = |depth: usize| {
        let nested = |open: &str, inner: &str, close: &str| {
            format!("{}{inner}{}", open.repeat(depth), close.repeat(depth))
        };
        let chain: String = (0..depth).map(|i| format!("gate g{} a {{ inv @ g{i} a }}\n", i + 1)).collect();
        [
            format!("qubits 1; rx({}) 0", nested("(", "1", ")")),
            format!("qubits 1; rx({}) 0", nested("sin(", "1", ")")),
            format!("qubits 1; rx({}) 0", nested("-", "1", "")),
            format!("qubits 1; rx({}) 0", nested("1 ** ", "1", "")),
            format!("qubits 1; {}", nested("inv @ {", "h 0", "}")),
            format!("qubits 1; bits c; {}", nested("while c {", "h 0", "}")),
            format!("qubit q; bit c; {}", nested("if (c) x q; else ", "h q;", "")),
            format!("qubits 1; gate g0 a {{ h a }}\n{chain} g{depth} 0"),
            format!("qubits 1; bits c; if c{} {{ x 0 }}", " ^ c".repeat(4 * depth)),
        ]
    };
    let small_stack = std::thread::Builder::new().stack_size(1 << 20).spawn(move || {
        programs(240).iter().for_each(|text| assert!(parse(&parse(text).to_string()).gates() > 0));
        programs(20_000).iter().for_each(|text| assert_refused(text, "too deep"));
    });
    small_stack.unwrap().join().unwrap();
}

#[test]
fn no_nesting_makes_parsing_exponential() {
    assert_refused(
        &format!("qubit q; {}x q;{}", "a[durationof({".repeat(60), "})] = 1;".repeat(60)),
        "not supported",
    );
}

#[test]
fn long_sums_and_files_are_not_deep() {
    assert_eq!(parse(&format!("qubits 2; expect Z(0){}", " + 0.5 * X(1)".repeat(20_000))).outputs(), 1);
    assert_eq!(parse(&format!("qreg q[2]; {}", "cx q[0], q[1];\n".repeat(50_000))).gates(), 50_000);
}

#[test]
fn long_products_and_concatenations_take_no_more_steps_than_their_length_grants() {
    let string =
        |qubits: &mut dyn Iterator<Item = usize>| qubits.map(|i| format!("Z{i} ")).collect::<String>();
    let falling: qcc::Observable = string(&mut (0..100_000).rev()).parse().unwrap();
    let mut built = qcc::Observable::new();
    built.add_term(1.0, &"Z".repeat(100_000), &Vec::from_iter(0..100_000)).unwrap();
    assert_eq!(falling, built);
    assert_eq!(
        format!("({0}) ({0})", string(&mut (0..20_000))).parse::<qcc::Observable>().unwrap(),
        "1".parse().unwrap()
    );
    let parts: Vec<String> = (0..20_000).map(|i| format!("q[{i}]")).collect();
    assert_eq!(parse(&format!("qubit[20000] q; let a = {}; x a;", parts.join(" ++ "))).gates(), 20_000);
    parse("qubit q; bit[5000] c; if (popcount(c) > 1) x q;");
    parse("qubit q; array[int, 20000, 2] a; for int i in [1:19999] a[i, 0] = a[i - 1, 0] + sizeof(a, 1);");
}

#[test]
fn an_input_of_any_size_can_be_prepared() {
    assert_eq!(parse("qubits 22; input x[2 ** 22]; prepare(x) 0..22").qubits(), 22);
    let values = qcc::Values::new().with("x", [[1.0, 0.0], [3.0, 4.0]]);
    let text = "qubits 1; input x[2, 2]; prepare(x[1]) 0; ry(x[1, 0]) 0";
    super::assert_turns(text, &values, 2.0 * 4f64.atan2(3.0) + 3.0);
    assert_refused(
        "qubits 2; ctrl @ prepare([1, 1]) 0, 1",
        "`prepare` is not a gate, so it cannot be modified",
    );
}

#[test]
fn subroutines_never_overflow_the_stack() {
    assert_refused("qubit q; def f() { f(); } f();", "too deep");
    let deep = format!("{}f(n){}", "-sin(".repeat(60), ")".repeat(60));
    assert_refused(&format!("qubit q; def f(int n) -> int {{ return {deep}; }} f(1);"), "too deep");
    assert_refused("qubit q; array[int, 100000, 100000] a;", "too many steps");
    assert_refused("qubit q; uint[13] n; n[0] = measure q; U(n, 0, 0) q;", "too many measured bits");
}
