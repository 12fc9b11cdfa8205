//! The text of kernels, and its translations.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::*;
use crate::backend::wgsl::thread::ThreadCode;
use crate::backend::wgsl::values::Coefficients;
use crate::backend::wgsl::{Chunk, KernelSet, Origin, ShaderLanguage, emit, generated};
use crate::ir::circuit::expr::Angle;
use crate::ir::job::{Condition, Job, Readout};
use crate::ir::plan::{
    AngleKind, ControlledX, Linear, Op, Pass, PhaseTerm, PlanAngle, Rotation, Stage, Support,
};
use crate::support::error::Error;
use crate::testing::{Case, Random, Shape};

#[test]
fn every_kernel_is_valid_and_is_written_in_every_language() {
    let mut names = BTreeSet::new();
    for seed in 0..12 {
        let settings = Settings {
            precision: if seed % 4 == 3 { Precision::F64 } else { Precision::F32 },
            max_buffer: (seed % 5 == 1).then_some(4096),
            ..[GENERATED, TABLE, Settings { optimize: false, ..TABLE }][seed as usize % 3]
        };
        let mut job = (*Case::random(seed, 2 + seed as usize, 20).job).clone();
        job.readout.marginals.push((0..job.qubits as u32).collect());
        if !job.wants_gradients() {
            job.readout = Readout::default();
        }
        let limits = Limits { subgroups: seed % 2 == 0 || seed > 8, ..Limits::WEBGPU };
        for (language, mark) in [
            (ShaderLanguage::Wgsl, &b"@compute"[..]),
            (ShaderLanguage::Spirv, &0x0723_0203u32.to_le_bytes()),
            (ShaderLanguage::Msl, b"kernel void"),
            (ShaderLanguage::Hlsl, b"[numthreads("),
        ] {
            let files = emit(&planned(&job, &limits, &settings).0, &limits, &settings, language);
            if language == ShaderLanguage::Msl && settings.precision == Precision::F64 {
                assert!(matches!(files, Err(Error::Value(_))));
                continue;
            }
            let mut files = files.unwrap_or_else(|error| panic!("seed {seed}, {language:?}: {error}"));
            let manifest: serde_json::Value = serde_json::from_slice(&files.pop().unwrap().bytes).unwrap();
            assert!(files.iter().all(|file| file.bytes.windows(mark.len()).any(|found| found == mark)));
            let buffers = manifest["buffers"].as_array().unwrap();
            for dispatch in manifest["dispatches"].as_array().unwrap() {
                assert!(files.iter().any(|file| dispatch["kernel"] == file.name));
                let mut bound = dispatch["buffers"].as_object().unwrap().values();
                assert!(bound.all(|name| buffers.iter().any(|buffer| buffer["name"] == *name)));
            }
            names.extend(files.iter().map(|file| file.name[4..].split('.').next().unwrap().to_owned()));
        }
    }
    let expected =
        "backward blocks copy expect fold marginal observe pass pick plain table table_backward weigh";
    assert_eq!(names.into_iter().collect::<Vec<_>>().join(" "), expected);
}

#[test]
fn kernels_depend_on_structure_and_not_on_the_batch_or_the_call() {
    let job = Case::shaped(4, Shape { qubits: 13, gates: 40, batch: 1, columns: 3, initial: 0 }).job;
    let keys = |samples| {
        let kernel_set =
            KernelSet::new(&planned(&job, &LARGE, &GENERATED).0, &LARGE, &GENERATED, vec![true; 3]).unwrap();
        let chunk = Chunk {
            kernel_set: &kernel_set,
            samples,
            reads: Default::default(),
            origin: Origin::Host { shared: true },
            keeps_gradients: false,
        };
        chunk.forward().iter().map(|launch| launch.kernel.key).collect::<Vec<_>>()
    };
    assert_eq!(keys(1), keys(100));
}

#[test]
fn kernels_do_not_depend_on_ordinary_constant_angles() {
    let keys = |seed| {
        let (mut random, mut gates) = (Random::new(seed), Vec::new());
        for qubit in (0..10).cycle().take(200) {
            let mut ry = random.named("ry", &[qubit], 0);
            ry.angles[0] = Angle::Constant(3.1 * random.signed());
            gates.extend([ry, random.named("ccx", &[(qubit + 1) % 10, (qubit + 2) % 10, qubit], 0)]);
        }
        let (plan, geometry) =
            planned(&Job { qubits: 10, initial: 10, gates, ..Job::default() }, &LARGE, &GENERATED);
        let mut values = Coefficients::new(Vec::new(), Precision::F32);
        let code = |index| ThreadCode::new(&plan, index, false, &geometry, &mut values);
        (0..plan.passes.len())
            .map(code)
            .map(|code| generated::kernel(&code, None, &geometry).key)
            .collect::<Vec<_>>()
    };
    assert_eq!(keys(1), keys(2));
}

/// A pass written out by hand, so that the snapshots do not follow the scheduler's choices.
fn sample_kernel(backward: bool) -> String {
    let job = Job { qubits: 10, columns: vec![true; 2], ..Job::default() };
    let (plan, geometry) = planned(&job, &Limits { workgroup_bytes: 8 << 10, ..Limits::WEBGPU }, &GENERATED);
    let mut plan = Arc::unwrap_or_clone(plan);
    let angles = [Linear::column(0), Linear::column(1), Linear::constant(std::f64::consts::PI)];
    plan.angles = angles
        .map(|value| PlanAngle { wanted: value.as_constant().is_none(), value, kind: AngleKind::Angle })
        .to_vec();
    let term = |angle, mask, parity| PhaseTerm {
        support: Support { controls: Condition::ones(mask), parity },
        angle,
    };
    let rotation =
        Rotation { target: 5, before: Vec::new(), angle: 0, after: Vec::new(), controls: Condition::ALWAYS };
    let stages = vec![
        Stage {
            moves: Vec::new(),
            held: 0b111 << 5,
            ops: vec![Op::Rotation(rotation), Op::Phase(vec![term(1, 1 << 6, 1 << 9 | 1)])],
        },
        Stage {
            moves: vec![ControlledX { target: 8, controls: Condition::ones(1 << 5) }],
            held: 0b111 << 6,
            ops: vec![
                Op::ControlledX(ControlledX { target: 8, controls: Condition::ones(0b11 << 6) }),
                Op::Phase(vec![term(2, 0b111 << 7, 0)]),
            ],
        },
    ];
    plan.passes = vec![Pass {
        reversal: Default::default(),
        live_before: 10,
        live: 10,
        tile: 0x1ff,
        stages,
        store: (0..10).collect(),
        gates: Vec::new(),
    }];
    let pass_code = ThreadCode::new(
        &plan,
        0,
        backward,
        &geometry,
        &mut Coefficients::new(vec![false, true], Precision::F32),
    );
    generated::kernel(&pass_code, None, &geometry).source.replace("\r\n", "\n")
}

#[test]
fn generated_kernels_match_their_snapshots() {
    insta::assert_snapshot!("forward", sample_kernel(false));
    let backward = sample_kernel(true);
    insta::assert_snapshot!("backward_main", backward[backward.find("@compute").unwrap()..]);
}
