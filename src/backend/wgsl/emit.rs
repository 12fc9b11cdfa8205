//! Writes a job's kernels in a shading language, with a manifest of how to run them.

use std::sync::Arc;

use naga::back::{hlsl, msl, spv};
use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};
use serde_json::{Value as Json, json};

use super::kernel::{FIRST_STORAGE_BINDING, Kernel};
use super::kernel_set::KernelSet;
use super::launch::Launch;
use super::limits::{Limits, Settings};
use super::script::Chunk;
use crate::backend::{Reads, Rows};
use crate::ir::job::Precision;
use crate::ir::plan::Plan;
use crate::support::error::{Error, Result};

/// A language that kernels can be written in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ShaderLanguage {
    /// WebGPU's.
    Wgsl,
    /// Vulkan's, which is binary.
    Spirv,
    /// Metal's, which has no f64.
    Msl,
    /// Direct3D's.
    Hlsl,
}

/// A kernel or a manifest, from [`Program::emit`](crate::Program::emit).
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct EmittedFile {
    /// A file name, with no folder.
    pub name: String,
    /// The content, which is UTF-8 unless it is SPIR-V.
    pub bytes: Vec<u8>,
}

/// A file for each kernel that runs one sample, then `manifest.json`. A job with no readout is sampled.
pub(crate) fn emit(
    plan: &Arc<Plan>,
    limits: &Limits,
    settings: &Settings,
    language: ShaderLanguage,
) -> Result<Vec<EmittedFile>> {
    if language == ShaderLanguage::Msl && settings.precision == Precision::F64 {
        return Err(Error::Value("Metal has no f64; emit MSL in f32".to_owned()));
    }
    let kernel_set = KernelSet::new(plan, limits, settings, vec![false; plan.columns])?;
    let readout = plan.readout.width() > 0;
    let draws = (!readout).then_some(Rows { data: &[0.0], width: 1 });
    let reads =
        Reads { readout, cotangent: plan.first_backward_pass.map(|_| Rows::NONE), draws, ..Reads::default() };
    let chunk = Chunk::single(&kernel_set, reads);
    let launches = [chunk.forward(), chunk.lookups(), chunk.backward()].concat();

    let (mut kernels, mut files, mut dispatches) =
        (Vec::<&Arc<Kernel>>::new(), Vec::<EmittedFile>::new(), Vec::new());
    for launch in &launches {
        let kernel = &launch.kernel;
        let known = kernels.iter().position(|known| known.key == kernel.key);
        if known.is_none() {
            let name = format!("{:03}_{}.{}", files.len(), kernel.name, language.extension());
            files.push(EmittedFile { name, bytes: language.translate(kernel)? });
            kernels.push(kernel);
        }
        dispatches.push(describe_launch(launch, &files[known.unwrap_or(files.len() - 1)].name));
    }
    let cleared = chunk.cleared();
    let buffers = chunk.buffers().into_iter().map(
        |buffer| json!({"name": name_of(buffer.0), "bytes": buffer.1, "zeroed": cleared.contains(&buffer)}),
    );
    let manifest = json!({
        "schema": 1,
        "qubits": plan.qubits,
        "precision": if settings.precision == Precision::F32 { "f32" } else { "f64" },
        "passes": kernel_set.plan.passes.len(),
        "buffers": buffers.collect::<Json>(),
        "kernels": kernels.iter().zip(&files).map(|(kernel, file)| describe_kernel(kernel, &file.name)).collect::<Json>(),
        "dispatches": dispatches,
    });
    files.push(EmittedFile {
        name: "manifest.json".to_owned(),
        bytes: format!("{manifest:#}\n").into_bytes(),
    });
    Ok(files)
}

/// `MarginalWeights(0, 1)` becomes `marginal_weights_0_1`.
fn name_of(value: impl std::fmt::Debug) -> String {
    let mut name = String::new();
    for letter in format!("{value:?}").chars() {
        if !name.is_empty() && (letter.is_uppercase() || matches!(letter, '(' | ',')) {
            name.push('_');
        }
        name.extend(letter.is_alphanumeric().then(|| letter.to_ascii_lowercase()));
    }
    name
}

fn describe_kernel(kernel: &Kernel, file: &str) -> Json {
    let uniforms = ["launch", "shared_values"].map(|name| (name, "uniform"));
    let storage = kernel
        .bindings
        .iter()
        .map(|binding| (&*binding.name, if binding.writes { "read_write" } else { "read" }));
    let bindings = uniforms.into_iter().chain(storage).enumerate();
    let bindings =
        bindings.map(|(number, (name, access))| json!({"binding": number, "name": name, "access": access}));
    json!({"file": file, "workgroup_size": kernel.threads, "bindings": bindings.collect::<Json>()})
}

fn describe_launch(launch: &Launch, file: &str) -> Json {
    let kernel = &launch.kernel;
    let buffers =
        kernel.bindings.iter().zip(&launch.buffers).map(|(binding, buffer)| (&binding.name, name_of(buffer)));
    json!({
        "kernel": file,
        "step": name_of(launch.step),
        "workgroups": launch.workgroups,
        "launch": kernel.parameters.iter().copied().zip(launch.parameters.iter().copied()).collect::<Json>(),
        "shared_values_offset": launch.shared_offset,
        "buffers": buffers.collect::<Json>(),
    })
}

/// Parses and validates a kernel with naga.
pub(crate) fn validate(kernel: &Kernel) -> Result<(naga::Module, ModuleInfo)> {
    let source = &kernel.source;
    let module = naga::front::wgsl::parse_str(source)
        .map_err(|error| Error::Internal(error.emit_to_string(source)))?;
    let info = Validator::new(ValidationFlags::all(), Capabilities::FLOAT64 | Capabilities::SUBGROUP)
        .validate(&module);
    Ok((module, info.map_err(|error| Error::Internal(error.emit_to_string(source)))?))
}

impl ShaderLanguage {
    fn extension(self) -> &'static str {
        match self {
            Self::Wgsl => "wgsl",
            Self::Spirv => "spv",
            Self::Msl => "metal",
            Self::Hlsl => "hlsl",
        }
    }

    /// Translates as the runtime has it done: without checks, and without zeroing workgroup memory.
    fn translate(self, kernel: &Kernel) -> Result<Vec<u8>> {
        let (module, info) = validate(kernel)?;
        let failed =
            |error: &dyn std::error::Error| Error::Internal(format!("translating {}: {error}", kernel.name));
        Ok(match self {
            // The standard asks for this directive, and naga refuses it.
            Self::Wgsl if kernel.uses_subgroups => {
                format!("enable subgroups;\n{}", kernel.source).into_bytes()
            }
            Self::Wgsl => kernel.source.clone().into_bytes(),
            Self::Spirv => {
                let options = spv::Options {
                    lang_version: (1, 3),
                    flags: spv::WriterFlags::empty(),
                    zero_initialize_workgroup_memory: spv::ZeroInitializeWorkgroupMemoryMode::None,
                    force_loop_bounding: false,
                    emit_int_div_checks: false,
                    ..spv::Options::default()
                };
                let words = spv::write_vec(&module, &info, &options, None).map_err(|error| failed(&error))?;
                words.into_iter().flat_map(u32::to_le_bytes).collect()
            }
            Self::Msl => {
                let written = msl::write_string(&module, &info, &metal_options(kernel), &Default::default());
                written.map_err(|error| failed(&error))?.0.into_bytes()
            }
            Self::Hlsl => {
                let options = hlsl::Options {
                    shader_model: if kernel.uses_subgroups {
                        hlsl::ShaderModel::V6_0
                    } else {
                        hlsl::ShaderModel::V5_1
                    },
                    zero_initialize_workgroup_memory: false,
                    restrict_indexing: false,
                    force_loop_bounding: false,
                    ..hlsl::Options::default()
                };
                let mut text = String::new();
                let written =
                    hlsl::Writer::new(&mut text, &options, &Default::default()).write(&module, &info, None);
                written.map_err(|error| failed(&error))?;
                text.into_bytes()
            }
        })
    }
}

/// Binding `n` becomes `[[buffer(n)]]`, and the arrays' sizes follow the last.
fn metal_options(kernel: &Kernel) -> msl::Options {
    let count = FIRST_STORAGE_BINDING + kernel.bindings.len() as u32;
    let target = |binding: u32| {
        let storage = binding.checked_sub(FIRST_STORAGE_BINDING);
        let mutable = storage.is_some_and(|number| kernel.bindings[number as usize].writes);
        let target = msl::BindTarget { buffer: Some(binding as u8), mutable, ..Default::default() };
        (naga::ResourceBinding { group: 0, binding }, target)
    };
    let resources = (0..count).map(target).collect();
    let resources =
        msl::EntryPointResources { resources, immediates_buffer: None, sizes_buffer: Some(count as u8) };
    msl::Options {
        lang_version: if kernel.uses_subgroups { (2, 3) } else { (2, 0) },
        per_entry_point_map: [("main".to_owned(), resources)].into(),
        fake_missing_bindings: false,
        zero_initialize_workgroup_memory: false,
        force_loop_bounding: false,
        emit_int_div_checks: false,
        ..msl::Options::default()
    }
}
