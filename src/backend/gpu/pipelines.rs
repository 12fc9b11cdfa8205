//! Compiled kernels, kept by their source for the life of the device, and on disk where the driver allows.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, Weak};

use rustc_hash::{FxHashMap, FxHashSet};

use super::adapter::Gpu;
use super::device::OpenDevice;
use super::lock;
use crate::backend::wgsl::{FIRST_STORAGE_BINDING, Kernel, validate};
use crate::support::error::Result;

/// Past this many, the pipelines that no job uses any more are dropped.
const MOST_IDLE: usize = 2048;
/// A cache on disk that has grown past this starts afresh.
const MOST_CACHE_BYTES: usize = 64 << 20;
const MOST_BUILDERS: usize = 8;

pub(super) struct Pipeline {
    pub raw: wgpu::ComputePipeline,
    pub layout: wgpu::BindGroupLayout,
    /// Equal for pipelines that take the same bind groups.
    pub signature: u32,
    pub has_run: AtomicBool,
}

pub(super) struct Pipelines {
    built: Mutex<Built>,
    checked: bool,
    cache: Option<(wgpu::PipelineCache, PathBuf)>,
}

#[derive(Default)]
struct Built {
    /// With the kernel that asked for it last.
    by_key: FxHashMap<u128, (Arc<Pipeline>, Weak<Kernel>)>,
    /// How many were left after the idle ones were last dropped.
    in_use: usize,
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// The data of a cache file whose checksum holds. Drivers trust what they are given.
fn read_cache(path: &Path) -> Option<Vec<u8>> {
    let file = std::fs::read(path).ok()?;
    let (checksum, data) = file.split_first_chunk()?;
    (data.len() <= MOST_CACHE_BYTES && u64::from_le_bytes(*checksum) == hash(data)).then(|| data.to_vec())
}

/// It writes in place, so that no signal leaves a temporary file. A torn one fails its checksum.
fn write_cache(path: &Path, data: &[u8]) -> std::io::Result<()> {
    std::fs::create_dir_all(path.parent().unwrap_or(path))?;
    std::fs::write(path, [&hash(data).to_le_bytes(), data].concat())
}

impl Pipelines {
    pub fn new(device: &wgpu::Device, adapter: &Gpu, folder: Option<&Path>) -> Self {
        let cache =
            folder.filter(|_| device.features().contains(wgpu::Features::PIPELINE_CACHE)).map(|folder| {
                let identity = (
                    &adapter.name,
                    adapter.vendor,
                    adapter.device,
                    &adapter.driver,
                    env!("CARGO_PKG_VERSION"),
                );
                let path = folder.join(format!("pipelines-{:016x}.bin", hash(identity)));
                let data = read_cache(&path);
                let descriptor =
                    wgpu::PipelineCacheDescriptor { label: None, data: data.as_deref(), fallback: true };
                // SAFETY: the checksum shows that the data is what `save` got from `get_data`.
                (unsafe { device.create_pipeline_cache(&descriptor) }, path)
            });
        Self { built: Mutex::default(), checked: adapter.checked, cache }
    }

    fn find(&self, kernel: &Arc<Kernel>) -> Option<Arc<Pipeline>> {
        let mut built = lock(&self.built);
        let (pipeline, user) = built.by_key.get_mut(&kernel.key)?;
        if user.strong_count() == 0 {
            *user = Arc::downgrade(kernel);
        }
        Some(pipeline.clone())
    }

    pub fn get(&self, device: &OpenDevice, kernel: &Arc<Kernel>) -> Result<Arc<Pipeline>> {
        if let Some(pipeline) = self.find(kernel) {
            return Ok(pipeline);
        }
        #[cfg(test)]
        if std::thread::current().name() != Some("qcc-kernels") {
            device.faults.builds.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        }
        // wgpu does not say what is wrong with a source, and naga does.
        let explained = |error| validate(kernel).err().unwrap_or(error);
        let pipeline = Arc::new(device.guarded(|| self.build(&device.raw, kernel)).map_err(explained)?);
        let mut built = lock(&self.built);
        if built.by_key.len() >= built.in_use + MOST_IDLE {
            built.by_key.retain(|_, (_, user)| user.strong_count() > 0);
            built.in_use = built.by_key.len();
        }
        built.by_key.insert(kernel.key, (pipeline.clone(), Arc::downgrade(kernel)));
        Ok(pipeline)
    }

    /// Those of these kernels that are not built yet, each once.
    pub fn missing<'a>(&self, kernels: impl IntoIterator<Item = &'a Arc<Kernel>>) -> Vec<&'a Arc<Kernel>> {
        let mut seen = FxHashSet::default();
        kernels.into_iter().filter(|kernel| self.find(kernel).is_none() && seen.insert(kernel.key)).collect()
    }

    /// Builds kernels on several threads. An error from `go_on`, which is asked between them, stops it.
    pub fn build_all(
        &self,
        device: &OpenDevice,
        kernels: &[&Arc<Kernel>],
        go_on: impl Fn() -> Result<()>,
    ) -> Result<()> {
        let waiting = Mutex::new(kernels.iter());
        let work = |go_on: &dyn Fn() -> Result<()>| -> Result<()> {
            let mut next = std::iter::from_fn(|| lock(&waiting).next());
            let outcome =
                next.try_for_each(|kernel| go_on().and_then(|()| self.get(device, kernel).map(drop)));
            // After an error the other threads find nothing left.
            next.for_each(drop);
            outcome
        };
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_BUILDERS);
        std::thread::scope(|scope| {
            // A kernel that fails on a helper fails again, with its error, when it is launched.
            for _ in 1..threads.min(kernels.len()) {
                drop(std::thread::Builder::new().spawn_scoped(scope, || work(&|| Ok(()))));
            }
            work(&go_on)
        })?;
        self.save();
        Ok(())
    }

    /// A cache that cannot be written costs only time.
    pub fn save(&self) {
        if let Some((data, path)) =
            self.cache.as_ref().and_then(|(cache, path)| Some((cache.get_data()?, path)))
        {
            drop(write_cache(path, &data));
        }
    }

    fn build(&self, device: &wgpu::Device, kernel: &Kernel) -> Pipeline {
        let label = Some(kernel.name);
        let checks = if self.checked {
            wgpu::ShaderRuntimeChecks::checked()
        } else {
            wgpu::ShaderRuntimeChecks::unchecked()
        };
        let descriptor =
            wgpu::ShaderModuleDescriptor { label, source: wgpu::ShaderSource::Wgsl((&kernel.source).into()) };
        // SAFETY: every loop of a kernel is bounded, no divisor is 0, and its indices follow from a
        // verified plan and stay within the sizes of `Chunk::buffers`.
        let module = unsafe { device.create_shader_module_trusted(descriptor, checks) };

        let uniforms = (0..FIRST_STORAGE_BINDING).map(|_| wgpu::BufferBindingType::Uniform);
        let storage = kernel
            .bindings
            .iter()
            .map(|binding| wgpu::BufferBindingType::Storage { read_only: !binding.writes });
        let entry = |(binding, ty)| wgpu::BindGroupLayoutEntry {
            binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer {
                ty,
                has_dynamic_offset: binding < FIRST_STORAGE_BINDING,
                min_binding_size: None,
            },
            count: None,
        };
        let entries: Vec<_> = (0..).zip(uniforms.chain(storage)).map(entry).collect();
        let layout =
            device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label, entries: &entries });
        let layouts =
            wgpu::PipelineLayoutDescriptor { label, bind_group_layouts: &[Some(&layout)], immediate_size: 0 };
        let raw = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label,
            layout: Some(&device.create_pipeline_layout(&layouts)),
            module: &module,
            entry_point: Some("main"),
            // Kernels write workgroup memory before they read it, and some drivers zero it slowly or wrongly.
            compilation_options: wgpu::PipelineCompilationOptions {
                constants: &[],
                zero_initialize_workgroup_memory: false,
            },
            cache: self.cache.as_ref().map(|cache| &cache.0),
        });
        let signature = kernel.bindings.iter().fold(1, |bits, binding| bits << 1 | u32::from(binding.writes));
        Pipeline { raw, layout, signature, has_run: AtomicBool::new(false) }
    }
}
