//! A kernel's source, put together from declarations and the files in `shaders/`.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use crate::ir::job::Precision;

/// The size of the uniform binding that holds one launch's parameters.
pub(crate) const PARAMETER_BYTES: u64 = 256;
/// The size of the uniform binding that holds the values which all samples share.
pub(crate) const SHARED_VALUE_BYTES: u64 = 16 << 10;
/// The storage bindings come after those two.
pub(crate) const FIRST_STORAGE_BINDING: u32 = 2;

/// The text of a file in `shaders/`.
macro_rules! shader {
    ($name:literal) => {
        include_str!(concat!("../../../shaders/", $name, ".wgsl"))
    };
}
pub(super) use shader;

/// A compute shader whose entry point is `main`.
#[derive(Debug)]
pub(crate) struct Kernel {
    pub name: &'static str,
    pub source: String,
    pub threads: u32,
    /// The `u32` fields of the `launch` uniform.
    pub parameters: Vec<&'static str>,
    pub bindings: Vec<Binding>,
    pub uses_subgroups: bool,
    /// A hash of the source.
    pub key: u128,
}

/// A storage buffer that a kernel sees as an array.
#[derive(Debug, Clone)]
pub(crate) struct Binding {
    pub name: String,
    pub element: &'static str,
    pub writes: bool,
}

/// A kernel that is being put together.
pub(super) struct KernelSource {
    name: &'static str,
    precision: Precision,
    thread_bits: usize,
    parameters: Vec<&'static str>,
    bindings: Vec<Binding>,
    parts: Vec<String>,
    pub uses_subgroups: bool,
}

impl KernelSource {
    pub fn new(name: &'static str, precision: Precision, thread_bits: usize) -> Self {
        let (parameters, parts) = (vec!["first", "end"], vec![shader!("common").to_owned()]);
        Self { name, precision, thread_bits, parameters, bindings: Vec::new(), parts, uses_subgroups: false }
    }

    pub fn parameters(mut self, names: &[&'static str]) -> Self {
        self.parameters.extend(names);
        self
    }

    pub fn reads(self, name: &str, element: &'static str) -> Self {
        self.binds(name.to_owned(), element, false)
    }

    pub fn writes(self, name: &str, element: &'static str) -> Self {
        self.binds(name.to_owned(), element, true)
    }

    pub fn binds(mut self, name: String, element: &'static str, writes: bool) -> Self {
        self.bindings.push(Binding { name, element, writes });
        self
    }

    pub fn code(mut self, text: impl Into<String>) -> Self {
        self.parts.push(text.into());
        self
    }

    /// Binds the values that stand for angles and matrices.
    pub fn values(self) -> Self {
        self.parameters(&["own_stride", "own_at"]).reads("own_values", "complex")
    }

    pub fn finish(self) -> Arc<Kernel> {
        let (extension, real) =
            if self.precision == Precision::F32 { ("", "f32") } else { ("enable wgpu_f64;\n", "f64") };
        let shared = SHARED_VALUE_BYTES / (2 * self.precision.amplitude_bytes() as u64);
        let (thread_bits, threads) = (self.thread_bits, 1 << self.thread_bits);
        let fields: String = self.parameters.iter().map(|name| format!("    {name}: u32,\n")).collect();
        let mut source = format!(
            "{extension}alias real = {real};\nconst THREAD_BITS = {thread_bits}u;\nconst THREADS = {threads}u;\n\n\
             struct Launch {{\n{fields}}}\n\n\
             @group(0) @binding(0) var<uniform> launch: Launch;\n\
             @group(0) @binding(1) var<uniform> shared_values: array<vec4<real>, {shared}>;\n"
        );
        for (number, Binding { name, element, writes }) in (FIRST_STORAGE_BINDING..).zip(&self.bindings) {
            let access = if *writes { "read_write" } else { "read" };
            source +=
                &format!("@group(0) @binding({number}) var<storage, {access}> {name}: array<{element}>;\n");
        }
        for part in &self.parts {
            source.push('\n');
            source += part;
        }
        let half = |salt: u8| {
            let mut hasher = DefaultHasher::new();
            (salt, &source).hash(&mut hasher);
            u128::from(hasher.finish())
        };
        let key = half(0) << 64 | half(1);
        let Self { name, parameters, bindings, uses_subgroups, .. } = self;
        Arc::new(Kernel { name, source, threads, parameters, bindings, uses_subgroups, key })
    }
}
