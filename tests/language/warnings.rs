//! OpenQASM that is accepted, but is almost surely a mistake.

use qcc::Source;

use super::files;

fn warnings(body: &str) -> Vec<String> {
    let text = format!("OPENQASM 3; qubit[4] q; const int n = 3; bit[2] c;\n{body}");
    Source::text(text).parse_with_warnings().unwrap_or_else(|error| panic!("{error}")).1
}

#[test]
fn each_likely_mistake_is_warned_of_once_at_its_line() {
    for (body, cause) in [
        ("x q[3:0];", "the range is empty"),
        ("c[1:0] = 1;", "the range is empty"),
        ("for int i in [n:0] x q[i];", "the range is empty"),
        ("for int i in [0:-1:3] x q[i];", "the range is empty"),
        ("bit[2] d = \"1110\";", "4 bits are stored in 2"),
        ("c = \"0\";", "1 bit is stored in 2"),
        ("const bit[3] d = \"0000\";", "4 bits are stored in 3"),
        ("bit d = c;", "2 bits are stored in 1"),
        ("def f(bit d) { } f(c);", "2 bits are stored in 1"),
        ("c = 4;", "does not fit in 2 bits"),
        ("array[int[4], 2] a = {1, 8};", "does not fit in 4 bits"),
        ("int k = 2.5;", "drops the fraction"),
        ("if (c == 10) x q;", "can never equal"),
        ("if (0 < c < 2) x q;", "the second comparison"),
        ("pow(1 / n) @ x q;", "drops the remainder"),
        ("for int i in [2:9] rx(1 / i * pi) q;", "drops the remainder"),
        ("float t = arccos(3 / 5);", "drops the remainder"),
        ("input int k; pow(1 / k) @ x q;", "drops the remainder"),
        ("def f(angle t) { } f(1 / 2);", "drops the remainder"),
        ("rx(pi / (2 ^ n)) q;", "exclusive or"),
        ("uint k = 1; rx(-k * pi) q;", "huge instead of -1"),
        ("let a = q ++ q[0]; x a;", "a qubit twice"),
        ("x q[{1, 1}];", "a qubit twice"),
        ("def f(int k) -> int { if (k) return 1; }", "without a `return`"),
        ("gate x a { U(pi, 0, pi) a; } ctrl @ x q[0], q[1];", "by a phase"),
    ] {
        let found = warnings(body);
        assert!(
            matches!(&found[..], [only] if only.starts_with("<source>:2:") && only.contains(cause)),
            "{body} {found:?}"
        );
    }
}

#[test]
fn sound_programs_get_none() {
    let text = "x q[3:-1:0]; for int i in [0:n - 4] { } c = \"01\"; uint[2] k = -1; int[4] j = 7; x q[n / 2];
        rx(int(n / 2) * pi + floor(n / 2) + 6 / n + c[n / 2]) q; pow(1 / 2) @ x q; uint[32] a = 0; if (a - 1 > 5) x q;";
    assert_eq!(warnings(text), [""; 0]);
    for path in files("tests/language/corpus", &["qasm"]).iter().filter(|it| !it.ends_with("precedence.qasm"))
    {
        assert_eq!(Source::file(path).unwrap().parse_with_warnings().unwrap().1, [""; 0]);
    }
}
