//! Noise channels as they are written: in the language, through the builder, and as Braket's pragmas.

use num_complex::Complex64;
use qcc::{Block, Builder, Circuit, Expr, Source, Values};

use super::{assert_refused, expectations, ir, parse, read};

#[test]
fn every_channel_is_built_and_parsed_alike_and_prints_as_it_was() {
    let page = read("docs/gates.md");
    for (name, strengths, _, qubits) in Builder::channels() {
        assert!(page.contains(&format!("`{name}({})`", strengths.join(", "))), "{name} is not in the manual");
        let mut builder = Builder::new(2).unwrap();
        let mut given = builder.input("p", &[]).unwrap();
        given.extend([0.25, 0.125, 0.5].map(Expr::from));
        builder.channel(name, &given[..strengths.len()], &[1, 0][..qubits]).unwrap();
        let built = builder.to_circuit().unwrap();
        let (strengths, qubits) = (&["p", "0.25", "0.125", "0.5"][..strengths.len()], &["1", "0"][..qubits]);
        let text = format!("qubits 2\ninput p\n{name}({}) {}\n", strengths.join(", "), qubits.join(", "));
        assert_eq!(built.to_string(), text);
        assert_eq!((parse(&text), built.channels()), (built, 1));
    }
}

#[test]
fn a_range_repeats_a_channel_or_fills_its_operands() {
    assert_eq!(
        ir("qubits 2; bit_flip(0.5) 0..2; depolarize2(1) 0..2; thermal_relax(2, 1, 3) 1"),
        "bit_flip(0.5) 0; bit_flip(0.5) 1; depolarize2(1.0) 0, 1; thermal_relax(2.0, 1.0, 3.0, 0.0) 1"
    );
}

#[test]
fn a_printed_noisy_circuit_is_the_same_circuit() {
    let circuit = Builder::from(parse(&read("tests/language/samples/noise.qcc"))).to_circuit().unwrap();
    assert_eq!(Builder::from(parse(&circuit.to_string())).to_circuit().unwrap(), circuit);
    assert_eq!(circuit.channels(), 13);
}

#[test]
fn faults_name_their_channel() {
    for (statement, cause) in [
        ("depolarize(1.5) 0", "in `depolarize`, the probability `p` is 1.5"),
        ("pauli_channel(0.7, p, 0.7) 0", "in `pauli_channel`, the probabilities add up to 1.4"),
        ("thermal_relax(1, 3, p) 0", "in `thermal_relax`, `t2` is 3"),
        ("thermal_relax(1, 1) 0", "`thermal_relax` takes 3 to 4 strengths, not 2"),
        ("bit_flip 0", "`bit_flip` takes 1 strength, not 0"),
        ("depolarize2(p) 0", "`depolarize2` takes 2 qubits here, not 1"),
        ("depolarise(p) 0", "did you mean `depolarize`?"),
        ("kraus([[[1, 0], [0, 0.9]]]) 0", "`kraus` is not trace-preserving"),
        ("kraus([[[0, 0], [0, 0]]]) 0", "`kraus` is not trace-preserving"),
        ("kraus([[1, 0], [0, 1]]) 0", "`kraus` takes a list of square matrices"),
        ("kraus([]) 0", "`kraus` takes a list of square matrices"),
        ("kraus([[[1]]]) 0", "`kraus` needs at least one square matrix"),
        ("kraus([[[p, 0], [0, 1]]]) 0", "use a `const`"),
        ("bit_flip(p) 0; prepare([0, 1]) 0", "`prepare` needs fresh qubits"),
        ("measure 0 -> c; if c { readout_error(p, 0) 1 }", "`readout_error` cannot depend on a measurement"),
    ] {
        assert_refused(&format!("qubits 2; input p; bits c; {statement}"), cause);
    }
}

#[test]
fn no_modifier_takes_a_channel() {
    let cause = "`phase_damp` is noise, so it cannot stand under";
    for (modifier, control) in
        [("ctrl", " 1"), ("negctrl", " 1"), ("inv", ""), ("pow(0)", ""), ("pow(0.5)", "")]
    {
        let head = format!("qubits 2; gate noisy q {{ h q; phase_damp(0.1) q }}; {modifier} @");
        assert_refused(&format!("{head} {{ noisy 0 }}{control}"), cause);
        let comma = if control.is_empty() { "" } else { "," };
        assert_refused(&format!("{head} phase_damp(0.1){control}{comma} 0"), cause);
    }
    for block in [Block::Control(1), Block::NegControl(1), Block::Inverse, Block::Power(2.0.into())] {
        let mut builder = Builder::new(2).unwrap();
        builder.begin(block).unwrap();
        assert!(builder.channel("phase_damp", &[0.1.into()], &[0]).unwrap_err().to_string().contains(cause));
        assert!(builder.kraus(&[[1.0, 0.0, 0.0, 1.0].map(Complex64::from)], &[0]).is_err());
        builder.end().unwrap();
        assert_eq!(builder.finish().unwrap().gates(), 0);
    }
}

#[test]
fn a_condition_on_an_input_does_not_scale_a_channel() {
    let text = "qubits 1; input on; if integer(on) { amplitude_damp(0.5) 0 }";
    assert!(ir(text).ends_with("{; amplitude_damp(0.5) 0; }"), "{}", ir(text));
}

#[test]
fn kraus_operators_are_kept_but_for_rounding_and_zeros() {
    let exact = "kraus([[[1.0, 0.0], [0.0, 0.8]], [[0.0, 0.0 + 0.6j], [0.0, 0.0]]]) 0";
    assert_eq!(ir(&format!("qubits 1; {}", exact.replace("([", "([[[0, 0], [0, 0]], "))), exact);
    let rounded = parse("qubits 1; kraus([[[0.7071, 0], [0, 0.7071]], [[0, 0.7071], [0.7071, 0]]]) 0");
    assert_eq!(rounded.to_string().matches("0.70710678118654").count(), 4, "{rounded}");
    assert_eq!(parse(&rounded.to_string()), rounded);

    let mut builder = Builder::new(1).unwrap();
    let (one, zero) = (Complex64::ONE, Complex64::ZERO);
    let decay = [vec![one, zero, zero, 0.8 * one], vec![zero, 0.6 * Complex64::I, zero, zero]];
    builder.kraus(&decay, &[0]).unwrap();
    for wrong in
        [&decay[..0], &decay[..1], &[decay[0].clone(), vec![one]], &[vec![one * f64::NAN; 4]], &[vec![]]]
    {
        assert!(builder.kraus(wrong, &[0]).unwrap_err().to_string().contains("`kraus`"));
    }
    assert_eq!(builder.finish().unwrap(), parse(&format!("qubits 1; {exact}")));
}

#[test]
fn programs_keep_their_own_uses_of_the_new_names() {
    let text =
        "qubits 1; const bit_flip = 2; var named[1]; gate depolarize(a) q { rx(a) q }; gate kraus q { x q }
        gate inlined q { y q }; gate named q { z q }; depolarize(bit_flip) 0; kraus 0; inlined 0; named 0";
    assert_eq!(ir(text), "var v1[1]; rx(2.0) 0; x 0; y 0; z 0");
    assert_refused("OPENQASM 3; qubit q; bit_flip(0.1) q;", "unknown gate `bit_flip`");
}

#[test]
fn a_readout_error_that_nothing_reads_is_warned_of() {
    let warnings = |rest: &str| {
        Source::text(format!("qubits 2; bits c[1]; {rest}")).parse_with_warnings().unwrap().1.concat()
    };
    let error = "readout_error(0.1, 0) 0";
    assert!(warnings(&format!("measure 0 -> c; {error}")).contains("nothing reads qubit 0"));
    assert!(warnings(&format!("{error}; measure 1 -> c; expect Z(1)")).contains("nothing reads qubit 0"));
    for read in
        [format!("{error}; measure 0 -> c"), format!("measure 0 -> c; {error}; probs 0"), error.to_owned()]
    {
        assert_eq!(warnings(&read), "");
    }
    assert!(!parse(&format!("qubits 1; bits c[1]; measure 0 -> c; {error}; probs 0")).is_dynamic());
}

fn braket(lines: &str) -> String {
    format!("OPENQASM 3; input float p; qubit[2] q;\n{}\n", lines.replace('#', "\n#pragma braket noise "))
}

#[test]
fn brakets_pragmas_are_the_tables_channels() {
    for (pragma, channel) in [
        ("bit_flip(0.1) q[1]", "bit_flip(0.1) 1"),
        ("phase_flip(p) q", "phase_flip(p) 0; phase_flip(p) 1"),
        ("pauli_channel(0.1, 0.2, p / 2) q[0]", "pauli_channel(0.1, 0.2, p / 2.0) 0"),
        ("depolarizing(1e-2) q[0] // weak", "depolarize(0.01) 0"),
        ("two_qubit_depolarizing(0.1) q[1], q[0]", "depolarize2(0.1) 1, 0"),
        ("amplitude_damping(0.1) q[0]", "amplitude_damp(0.1) 0"),
        ("generalized_amplitude_damping(0.1, 0.75) q[0]", "generalized_amplitude_damp(0.1, 0.25) 0"),
        ("phase_damping(0.1) q[0]", "phase_damp(0.1) 0"),
    ] {
        assert_eq!(ir(&braket(&format!("#{pragma}"))), format!("input p; {channel}"));
    }
    for (pragma, cause) in [
        ("depolarising(0.1) q[0]", "did you mean `depolarizing`?"),
        ("crosstalk(0.1) q[0]", "Braket has no noise called `crosstalk`"),
        ("", "expected a channel"),
        ("bit_flip(0.1, 0.2) q[0]", "`bit_flip` takes 1 strength, not 2"),
        ("bit_flip(2) q[0]", "in `bit_flip`, the probability `p` is 2"),
        ("bit_flip(0.1)", "`bit_flip` takes 1 qubit here, not 0"),
        ("bit_flip(0.1) q[0] q[1]", "expected the end of the line"),
        ("two_qubit_dephasing(1.2) q[0], q[1]", "in `phase_flip2`, the probability `p` is 1.2"),
        ("generalized_amplitude_damping(0.1, 1.5) q[0]", "the probability is 1.5"),
        ("kraus([[1, 0], [0, 0]]) q[0]", "not trace-preserving"),
    ] {
        assert_refused(&braket(&format!("#{pragma}")), cause);
    }
}

#[test]
fn brakets_two_qubit_channels_keep_its_conventions() {
    let values = Values::new().with("p", 0.3);
    let close = |text: &str, observables: &[&str], wanted: &[f64]| {
        let found = expectations(&braket(text), observables, &values);
        assert!(found.iter().zip(wanted).all(|(a, b)| (a - b).abs() < 1e-12), "{text}: {found:?}");
    };
    for p in ["p", "0.3"] {
        let text = format!("h q; #two_qubit_dephasing({p}) q[0], q[1]");
        close(&text, &["X0", "X1", "X0 X1"], &[0.6; 3]);
    }
    // The first qubit is the most significant, so this flips `q[1]`, with the probability 0.36.
    let kraus = "#kraus([[0.8, 0, 0, 0], [0, 0.8, 0, 0], [0, 0, 0.8, 0], [0, 0, 0, 0.8]], \
        [[0, 0.6im, 0, 0], [0.6im, 0, 0, 0], [0, 0, 0, 0.6im], [0, 0, 0.6im, 0]]) q[0], q[1]";
    close(kraus, &["Z0", "Z1"], &[1.0, 0.28]);
}

#[test]
fn channels_are_drawn_apart_from_gates() {
    let circuit: Circuit = parse("qubits 2; h 0; depolarize2(0.01) 0, 1; kraus([[[0, 1], [1, 0]]]) 0");
    let (text, svg) = (circuit.draw().text(100).unwrap(), circuit.draw().svg(100).unwrap());
    assert!(text.starts_with("q0: ─┤H├─╢0: depolarize2(0.01)╟"), "{text}");
    assert!(text.contains("╢kraus[1]╟"), "{text}");
    assert_eq!((svg.matches(r#"class="noise""#).count(), svg.matches(r#"class="gate""#).count()), (3, 1));
}
