//! Plain calls take a short way through the parser, which must agree with the long one.

use qcc::Circuit;

use super::ir;

/// The circuit's text, or the message of its error.
fn outcome(text: &str) -> String {
    Circuit::parse(text).map_or_else(
        |error| error.to_string().lines().next().unwrap().split("error: ").last().unwrap().to_owned(),
        |it| it.to_string(),
    )
}

#[test]
fn a_plain_call_means_what_it_does_with_a_spaced_operand() {
    let factors = [
        "0",
        "3",
        "0.0",
        "0.25",
        ".5",
        "7.",
        "1e3",
        "2E-2",
        "1.5e+1",
        "1e400",
        "1e",
        "pi",
        "pi2",
        "tau",
        "0x10",
        "1_0",
        "2im",
        "3ns",
        "007",
        "9007199254740993",
        "123456789012345678901",
        "-1",
        "",
        ".",
    ];
    let mut calls: Vec<String> =
        ["h Q[2]", "h Q[-1]", "cx Q[0],Q[0]", "cx Q[0]", "h c[0]", "h() Q[0]", "rx Q[0]", "nope Q[0]"]
            .into_iter()
            .chain([
                "cx Q[1], /* */ Q[0],",
                "u3(1,-2 , pi)Q[1]",
                "gphase(1) Q[0]",
                "reset Q[0]",
                "own Q[0]",
                "s Q[0]",
            ])
            .map(str::to_owned)
            .collect();
    for first in factors {
        calls.extend(["", "-"].map(|sign| format!("rx({sign}{first}) Q[0]")));
        for second in factors {
            let rests = [
                format!("*{second}"),
                format!(" / {second}"),
                format!("/{second}*pi"),
                format!("**{second}"),
            ];
            calls.extend(rests.map(|rest| format!("rx(-{first}{rest}) Q[0]")));
        }
    }
    for head in [
        "OPENQASM 2.0; qreg p[1]; qreg q[2]; creg c[1];",
        "OPENQASM 3.0; qubit[2] q; bit[1] c; gate own a { x a; } gate s a { y a; }",
        "OPENQASM 3.0; qubit[3] p; let q = p[1:2]; const float pi = 3;",
        "OPENQASM 3.0; qubit[2] q; end;",
    ] {
        for call in &calls {
            let [plain, spaced] =
                ["q", "q "].map(|name| outcome(&format!("{head}\n{};", call.replace('Q', name))));
            assert_eq!(plain, spaced, "{head} {call}");
        }
    }
}

#[test]
fn nesting_after_plain_calls_needs_no_stack_of_the_caller() {
    let deep = format!("{}1{}", "(".repeat(200), ")".repeat(200));
    let text = format!("OPENQASM 2.0; qreg q[1]; h q[0]; rx({deep}) q[0]; x q[0];");
    let small = std::thread::Builder::new().stack_size(128 << 10);
    assert_eq!(small.spawn(move || ir(&text)).unwrap().join().unwrap(), "h 0; rx(1.0) 0; x 0");
}
