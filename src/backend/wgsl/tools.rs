//! The small fixed kernels that serve every job.

use std::sync::Arc;

use super::kernel::{Kernel, KernelSource, shader};
use super::launch::{Buffer, Cost, Launch};
use super::limits::Geometry;
use crate::backend::Step;
use crate::ir::job::Precision;

/// Kernels without tiles use 256 threads, which every device has.
const ITEM_THREAD_BITS: usize = 8;

pub(super) fn item_kernel(name: &'static str, precision: Precision) -> KernelSource {
    KernelSource::new(name, precision, ITEM_THREAD_BITS)
}

fn copy_kernel(precision: Precision) -> Arc<Kernel> {
    item_kernel("copy", precision)
        .parameters(&["row_bits", "original_stride", "copy_stride", "turns"])
        .reads("originals", "complex")
        .writes("copies", "complex")
        .code(shader!("copy"))
        .finish()
}

#[derive(Debug)]
pub(super) struct Tools {
    pub copy: Arc<Kernel>,
    pub entries: Arc<Kernel>,
    pub fold: Arc<Kernel>,
    pub blocks: Arc<Kernel>,
    pub pick: Arc<Kernel>,
    pub gather: Arc<Kernel>,
    pub marginal: Arc<Kernel>,
    pub weigh: Arc<Kernel>,
    pub select: Arc<Kernel>,
    pub project: Arc<Kernel>,
}

impl Tools {
    pub fn new(precision: Precision) -> Self {
        let on_psi =
            |name, parameters| item_kernel(name, precision).parameters(parameters).reads("psi", "complex");
        let lookup = |name, parameters| on_psi(name, parameters).reads("starts", "u32");
        Self {
            copy: copy_kernel(precision),
            entries: item_kernel("entries", precision)
                .parameters(&["table_at", "count", "state_bits", "row_length", "inward"])
                .reads("originals", "complex")
                .writes("copies", "complex")
                .reads("table", "vec4<u32>")
                .code(shader!("entries"))
                .finish(),
            fold: item_kernel("fold", precision)
                .parameters(&["lane_bits", "parts", "slots", "sums_at", "sums_stride"])
                .reads("partials", "real")
                .writes("sums", "real")
                .code(shader!("lanes"))
                .code(shader!("fold"))
                .finish(),
            blocks: on_psi("blocks", &["lane_bits", "block_bits", "blocks_at"])
                .writes("blocks", "vec2<real>")
                .code(shader!("lanes"))
                .code(shader!("blocks"))
                .finish(),
            pick: lookup("pick", &["block_mask"])
                .reads("rests", "real")
                .writes("found", "u32")
                .code(shader!("pick"))
                .finish(),
            gather: lookup("gather", &["block_bits"])
                .writes("found", "real")
                .code(shader!("gather"))
                .finish(),
            marginal: on_psi("marginal", &["state_bits", "kept", "looped"])
                .writes("sums", "real")
                .code(shader!("bits"))
                .code(shader!("marginal"))
                .finish(),
            weigh: on_psi("weigh", &["state_bits", "kept"])
                .writes("lambda", "complex")
                .reads("weights", "real")
                .code(shader!("bits"))
                .code(shader!("weigh"))
                .finish(),
            select: item_kernel("select", precision)
                .parameters(&["pieces_at", "steps_at", "steps", "piece_bits", "adds"])
                .reads("originals", "complex")
                .writes("psi", "complex")
                .reads("addresses", "vec4<u32>")
                .reads("factors", "complex")
                .code(shader!("select"))
                .finish(),
            project: item_kernel("project", precision)
                .parameters(&["mask", "expected"])
                .writes("psi", "complex")
                .reads("factors", "complex")
                .code(shader!("project"))
                .finish(),
        }
    }

    /// The launches that add [`Buffer::Partials`] to a buffer of sums.
    pub fn fold(&self, fold: Fold, step: Step, geometry: &Geometry) -> Vec<Launch> {
        let lane_bits = (fold.parts.ilog2() as usize).saturating_sub(3).min(ITEM_THREAD_BITS);
        let cost = Cost { traffic: 0, arithmetic: 32 * (fold.parts >> lane_bits) };
        Launch::new(&self.fold, vec![Buffer::Partials, fold.sums], step)
            .set("lane_bits", lane_bits)
            .set("parts", fold.parts)
            .set("slots", fold.slots)
            .set("sums_at", fold.sums_at)
            .set("sums_stride", fold.sums_stride)
            .for_items(0..(fold.samples * fold.slots) << lane_bits, cost, geometry)
    }
}

/// Partial sums laid out as `[samples][parts][slots]`, and where their totals go.
#[derive(Debug, Clone, Copy)]
pub(super) struct Fold {
    pub samples: u64,
    pub parts: u64,
    pub slots: u64,
    pub sums: Buffer,
    pub sums_at: u64,
    pub sums_stride: u64,
}

/// The launch that ends every submission, by adding 1 to [`Buffer::Stamps`].
pub(crate) fn stamp() -> Launch {
    let kernel =
        KernelSource::new("stamp", Precision::F32, 0).writes("stamps", "u32").code(shader!("stamp")).finish();
    Launch { workgroups: 1, ..Launch::new(&kernel, vec![Buffer::Stamps], Step::ReadBack) }
}

/// A launch that copies `2^bits` single-precision amplitudes, at most 2^23, to measure the memory's speed.
pub(crate) fn copy(original: Buffer, copy: Buffer, bits: usize) -> Launch {
    let launch = Launch::new(&copy_kernel(Precision::F32), vec![original, copy], Step::Upload);
    let (workgroups, bytes, work) =
        (1 << (bits - ITEM_THREAD_BITS), 16 << bits, super::launch::MEMORY_WORK << bits);
    Launch { workgroups, bytes, work, ..launch.set("row_bits", bits).set("end", 1u32 << bits) }
}
