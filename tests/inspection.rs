//! What the library tells of a circuit and of its plan without running it.

use qcc::{Circuit, Error, InspectOptions, Options, Program, Request, ShaderLanguage, Source, Values};

const WIDE: &str = "qubits 14; param t; for k in 0..3 { for i in 0..14 { ry(t + i) i; cx i, (i + 5) % 14 } }
    ry(t) 0..14; probs 0..14";

fn on_cpu(source: &str) -> Program {
    Program::new(Circuit::parse(source).unwrap(), &Options::new().device("cpu")).unwrap()
}

#[test]
fn the_plan_counts_the_passes_that_a_run_reports_and_readout_sweeps_apart() {
    let (program, cotangent) = (on_cpu(WIDE), vec![1.0; 1 << 14].into());
    let request = Request::new().vjp(&cotangent);
    let plan = program.inspect(&request, &InspectOptions::new()).unwrap();
    let passes = plan.forward_passes() + plan.backward_passes();
    assert_eq!(program.run(&Values::new().with("t", 0.3), &request).unwrap().stats.passes, passes);
    assert!(plan.backward_passes() > 0 && plan.readout_sweeps() > 0);
    assert!(plan.to_string().contains(&format!("to undo them, {} readout sweeps\n", plan.readout_sweeps())));
    let json = serde_json::to_value(&plan).unwrap();
    assert_eq!(json["passes"], passes + plan.readout_sweeps());
    assert_eq!(json["readout_passes"], plan.readout_sweeps());
    assert_eq!(json["states"][0]["schedule"].as_array().unwrap().len(), plan.forward_passes());
}

#[test]
fn a_gpu_samples_in_its_last_pass_and_ranks_in_a_sweep() {
    let program = Program::new(Circuit::parse(WIDE).unwrap(), &Options::new()).unwrap();
    let values = [Request::new().shots(10), Request::new().top(3)];
    let sweeps =
        values.map(|request| program.inspect(&request, &InspectOptions::new()).unwrap().readout_sweeps());
    assert_eq!(sweeps, [0, 1]);
}

#[test]
fn any_options_give_a_plan_or_an_error() {
    let (program, request) = (on_cpu(WIDE), Request::new().outputs());
    for batch in [0, usize::MAX] {
        assert!(program.inspect(&request, &InspectOptions::new().batch(batch)).unwrap().forward_passes() > 0);
    }
    let memory = |bytes| InspectOptions::new().workgroup_memory(bytes);
    assert!(!program.inspect(&request, &memory(1 << 10)).unwrap().is_for_gpu());
    let emit = |bytes| program.emit(&request, &memory(bytes), ShaderLanguage::Wgsl);
    assert!(emit(1 << 10).unwrap().len() > emit(32 << 10).unwrap().len());
    assert!(matches!((emit(0), emit(u32::MAX)), (Err(Error::Value(_)), Err(Error::Value(_)))));
}

#[test]
fn a_dynamic_circuit_has_a_plan_but_no_picture_of_it() {
    let program = on_cpu("qubits 2; bits c[2]; h 0; measure 0 -> c[0]; cx 0, 1; h 0; measure 0 -> c[1]");
    let plan = program.inspect(&Request::new().shots(8), &InspectOptions::new()).unwrap();
    assert!(plan.states().count() > 1);
    assert!(matches!(plan.draw(), Err(Error::Circuit(why)) if why.contains("dynamic")));
}

#[test]
fn a_circuit_read_from_a_stream_describes_its_outputs() {
    let text = "qubits 9; h 4; cx 4, 7; expect 2 * Z(4) - 0.5 * X(7); probs 7";
    let circuit = Source::read("pipe", text.as_bytes()).unwrap().parse().unwrap();
    assert_eq!((circuit.used_qubits(), circuit.output_bound()), (2, 2.5));
    assert_eq!(Vec::from_iter(circuit.output_labels()), ["<2 Z4 - 0.5 X7>", "P(q7 = 0)", "P(q7 = 1)"]);
    let endless = Source::read("pipe", std::io::repeat(b' ')).unwrap_err();
    assert!(endless.to_string().starts_with("cannot read pipe: the source is too large"));
}

#[test]
fn the_walk_through_of_the_architecture_shows_the_real_plan_and_kernel() {
    let page = std::fs::read_to_string("ARCHITECTURE.md").unwrap().replace("\r\n", "\n");
    let block =
        |language: &str| page.split_once(&format!("```{language}\n")).unwrap().1.split("```").next().unwrap();
    let program = Program::new(Circuit::parse(block("qcc")).unwrap(), &Options::new()).unwrap();
    let (request, options) = (Request::new().outputs(), InspectOptions::new());
    assert!(program.inspect(&request, &options).unwrap().to_string().contains(block("text")));
    let files = program.emit(&request, &options, ShaderLanguage::Wgsl).unwrap();
    let has_all = |bytes| block("wgsl").lines().all(|line| String::from_utf8_lossy(bytes).contains(line));
    assert!(files.iter().any(|file| has_all(&file.bytes)));
}
