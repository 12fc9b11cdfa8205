use std::time::Duration;

use super::every_device;
use crate::testing::Trial;
use crate::{Array, DeviceKind, Program, Request};

#[test]
fn a_profile_lists_each_step_and_its_trace_is_a_timeline() {
    let trial = Trial::entangled(8, 14, 1);
    let cotangent = Array::from(vec![1.0; trial.circuit.outputs()]);
    for options in every_device() {
        let program = Program::new(trial.circuit.clone(), &options.threads(1)).unwrap();
        let mut profile =
            program.run(&trial.values(), &Request::new().vjp(&cotangent).profile()).unwrap().profile.unwrap();
        profile.set_parse_time(Duration::from_millis(2));
        let (load, table) = (&profile.devices[0], profile.to_string());
        let transfers = if load.device.kind == DeviceKind::Cpu { &[][..] } else { &["upload", "read-back"] };
        for name in ["parse", "compile", "pass 1", "backward pass 1"].iter().chain(transfers) {
            assert!(profile.steps.iter().any(|step| step.name == *name), "no {name} in\n{table}");
        }
        assert!(profile.steps.iter().any(|step| step.copy_share.is_some_and(|share| share > 0.0)), "{table}");
        assert!(
            load.busy_share > 0.0
                && load.busy_share <= 1.0
                && table.lines().last().unwrap().starts_with("advice"),
            "{table}"
        );

        let trace: serde_json::Value = serde_json::from_str(&profile.trace()).unwrap();
        let spans = trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == "X");
        assert_eq!(spans.count(), profile.steps.iter().map(|step| step.count).sum::<usize>());
    }
}
