//! Classical code gives the same answer whether its inputs are known to the compiler, bound for a run or measured in it.

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::{counts, only_shot, parse};

struct Writer {
    random: SmallRng,
    counters: usize,
}

impl Writer {
    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices.choose(&mut self.random).unwrap()
    }

    fn expression(&mut self, depth: u32) -> String {
        if depth == 0 {
            return self
                .pick(&[
                    "m", "m", "m[0]", "m[2]", "m[1:2]", "a", "b", "b[1]", "f", "1", "2", "5", "w", "t[1]",
                    "t[m[0]]",
                ])
                .to_owned();
        }
        let (left, right) = (self.expression(depth - 1), self.expression(depth - 1));
        match self.random.random_range(0..6) {
            0 => format!(
                "{}({left})",
                self.pick(&[
                    "-", "!", "int[3]", "uint[2]", "bool", "~bit[3]", "~", "~int[4]", "~!", "uint[32]",
                    "int[32]", "uint", "step"
                ])
            ),
            1 => format!("({left} {})", self.pick(&["/ 2", "% 3", ">> 1", "<< 1", "/ -3"])),
            2 => format!("(uint[3]({left}) << 1)"),
            _ => format!(
                "({left} {} {right})",
                self.pick(&["+", "-", "*", "&", "|", "^", "==", "<", ">=", "&&", "||"])
            ),
        }
    }

    fn block(&mut self, depth: u32, in_loop: bool) -> String {
        let statements = (0..self.random.random_range(1..4)).map(|_| self.statement(depth, in_loop));
        format!("{{ {} }}", statements.collect::<Vec<_>>().join(" "))
    }

    fn statement(&mut self, depth: u32, in_loop: bool) -> String {
        let nesting = self.random.random_range(0..3);
        let value = self.expression(nesting);
        match self.random.random_range(0..if depth == 0 { 3 } else { 8 }) {
            0 if in_loop => {
                format!("if ({value}) {};", self.pick(&["break", "continue", "break", "continue", "return"]))
            }
            1 => format!(
                "{} {value};",
                self.pick(&["w -=", "t[0] +=", "t[m[1]] =", "t[1][0:1] =", "b[m[0]] ="])
            ),
            0..3 => format!("{} {value};", self.pick(&["a =", "a +=", "a -=", "b =", "b ^=", "b +=", "f ="])),
            3 => format!(
                "if ({value}) {} else {}",
                self.block(depth - 1, in_loop),
                self.block(depth - 1, in_loop)
            ),
            4 => format!("for int i in [0:2] {{ a += i; {} b += 1; }}", self.block(depth - 1, true)),
            5 => {
                self.counters += 1;
                let (n, body) = (format!("n{}", self.counters), self.block(depth - 1, true));
                format!("int {n}; while ({n} < 3 && ({value} || {n} == 0)) {{ {n} += 1; {body} a += 1; }}")
            }
            6 => format!(
                "for int i in [0:1] {{ int[4] u = i; {} u += m; a += u; }}",
                self.block(depth - 1, true)
            ),
            _ => {
                let [first, second, rest] = [(); 3].map(|()| self.block(depth - 1, in_loop));
                format!("switch ({value}) {{ case 0, 3 {first} case 1 {second} default {rest} }}")
            }
        }
    }
}

#[test]
fn random_programs_agree_known_and_measured() {
    for seed in 0..250 {
        let mut writer = Writer { random: SmallRng::seed_from_u64(seed), counters: 0 };
        let (input, code) = (seed % 8, writer.block(3, false));
        let code = format!(
            "def step(int[5] n) -> int[5] {{ for int i in [0:2] if (n > i) return n - i; return 7; }}
            def run(mutable array[int[4], 2] t) {{ {code} }} run(t);"
        );
        let whole = |start: String| {
            let end = "out[0:5] = a; out[6:9] = b; out[10] = f; out[11] = measure q[3];
                out[12:15] = t[0]; out[16:19] = t[1]; out[20:51] = w;";
            parse(&format!(
                "qubit[4] q; bit[52] out; {start} int[6] a = -3; uint[4] b = 9; bool f; uint[32] w = 1;
                array[int[4], 2] t = {{2, -1}}; {code} {end}"
            ))
        };
        let known = whole(format!("const uint[3] m = {input};"));
        assert!(!known.to_string().contains("var"), "{code}");
        let values = qcc::Values::new().with("m", input as f64);
        let bound = super::program(whole("input uint[3] m;".to_owned())).sample(&values, 1, None).unwrap();
        let measured =
            whole(format!("for int i in [0:2] if ({input} >> i & 1) x q[i]; uint[3] m = measure q[0:2];"));
        let want = only_shot(known);
        assert_eq!(only_shot(parse(&measured.to_string())), want, "printed, with m = {input}: {code}");
        assert_eq!(
            Vec::from_iter(bound[0].counts().into_keys()),
            [&*want],
            "bound, with m = {input}: {code}"
        );
        assert_eq!(only_shot(measured), want, "with m = {input}: {code}");
    }
}

#[test]
fn the_qcc_languages_division_rounds_down_on_bits_too() {
    let text = "qubits 2; bits c[2]; bits out[8]; x 0..2; measure 0..2 -> c
        out[0..4] = (c - 10) // 2; out[4..6] = (c - 10) % -c; out[6..8] = ~c + popcount(c)";
    assert_eq!(only_shot(parse(text)), "10101100 11");
}

#[test]
fn a_loop_that_only_a_measurement_ends_runs_in_the_circuit() {
    let text = "qubit q; bit c; while (true) { h q; c = measure q; if (c) break; }";
    assert_eq!(counts(parse(text), 100).into_keys().collect::<Vec<_>>(), ["1"]);
}

#[test]
fn conditions_read_registers_of_any_width() {
    let text = format!(
        "qubit[2] q; bit[100] c; bit out; x q[0]; c[99] = measure q[0]; int copy = c;
        if (c == {0}) switch (copy) {{ case {0} {{ x q[1]; }} }} out = measure q[1];",
        1u128 << 99
    );
    assert!(only_shot(parse(&text)).starts_with("1 10"));
}
