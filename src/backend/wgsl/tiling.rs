//! How tiles are dealt out to workgroups, and which buffers of a split state a launch binds.

use std::sync::Arc;

use super::bitwise::spread;
use super::kernel::{Kernel, KernelSource, shader};
use super::limits::Geometry;

/// The names of the bindings of the first and the second state.
pub(super) const STATE_NAMES: [&str; 2] = ["psi", "lambda"];

#[derive(Debug, Clone)]
pub(super) struct Tiling {
    /// A team of `2^team_bits` threads shares a tile.
    pub team_bits: usize,
    /// A workgroup holds `2^local_tile_bits` teams.
    pub local_tile_bits: usize,
    /// A sample has `2^outer_bits` tiles.
    pub outer_bits: usize,
    /// The bits of a shard's number that are the same throughout a tile. They are the top bits of the
    /// tile's number, and a launch stays within one setting of them: a group.
    pub outer_shards: u64,
    /// A launch binds the group's shard, XOR each of these.
    pub bound: Vec<u64>,
}

impl Tiling {
    /// `outer` has the positions that number the tiles.
    pub fn new(geometry: &Geometry, team_bits: usize, outer: u64, bound: Vec<u64>) -> Self {
        Self {
            team_bits,
            local_tile_bits: geometry.full_workgroup.saturating_sub(team_bits),
            outer_bits: outer.count_ones() as usize,
            outer_shards: outer >> geometry.shard_bits(),
            bound,
        }
    }

    pub fn thread_bits(&self) -> usize {
        self.team_bits + self.local_tile_bits
    }

    pub fn group_bits(&self) -> usize {
        self.outer_shards.count_ones() as usize
    }

    pub fn shards(&self, group: u64) -> impl Iterator<Item = u32> {
        let first = spread(group, self.outer_shards);
        self.bound.iter().map(move |offset| (first ^ offset) as u32)
    }

    /// Starts a kernel that works on these tiles, with `amplitudes` of workgroup memory to a thread.
    /// `writes` says of psi, and of lambda if there is one, whether the kernel changes it.
    pub fn draft(
        &self,
        name: &'static str,
        geometry: &Geometry,
        writes: &[bool],
        amplitudes: usize,
    ) -> KernelSource {
        let mut draft = KernelSource::new(name, geometry.precision, self.thread_bits())
            .parameters(&["outer_bits", "state_bits", "team_bits"])
            .code(format!(
                "var<workgroup> amplitudes: array<complex, {}>;\n",
                amplitudes << self.thread_bits()
            ));
        let (mut loads, mut stores) = (Vec::new(), Vec::new());
        for (state, &writes) in STATE_NAMES.iter().zip(writes) {
            for binding in 0..self.bound.len() {
                let case = loads.len();
                draft = draft.binds(format!("{state}{binding}"), "complex", writes);
                loads.push((case, format!("amplitude = {state}{binding}[offset];")));
                stores.extend(writes.then(|| (case, format!("{state}{binding}[offset] = amplitude;"))));
            }
        }
        // Bindings cannot be indexed, so the bits above a shard's own pick one in a branch.
        let (shard_bits, count) = (geometry.shard_bits(), self.bound.len());
        let decode = match count {
            1 => "    let binding = state;\n    let offset = at;\n".to_owned(),
            _ => format!(
                "    let binding = state * {count}u + (at >> {shard_bits}u);\n    \
                 let offset = at & low_bits({shard_bits}u);\n"
            ),
        };
        let branches = |cases: Vec<(usize, String)>| -> String {
            cases.iter().map(|(case, line)| format!("    if binding == {case}u {{ {line} }}\n")).collect()
        };
        let (loads, stores) = (branches(loads), branches(stores));
        draft.code(shader!("tile")).code(format!(
            "fn load(state: u32, at: u32) -> complex {{\n{decode}    var amplitude: complex;\n{loads}    \
             return amplitude;\n}}\n\nfn store(state: u32, at: u32, amplitude: complex) {{\n{decode}{stores}}}\n"
        ))
    }
}

impl KernelSource {
    /// For fixed kernels, which serve any tiling.
    pub fn any_tiling(self) -> Self {
        self.sizes("launch.team_bits", "launch.outer_bits")
    }

    pub fn only_tiling(self, tiling: &Tiling) -> Self {
        self.sizes(&format!("{}u", tiling.team_bits), &format!("{}u", tiling.outer_bits))
    }

    fn sizes(self, team_bits: &str, outer_bits: &str) -> Self {
        let function = |name, value| format!("fn {name}() -> u32 {{\n    return {value};\n}}\n");
        self.code(function("team_bits", team_bits)).code(function("outer_bits", outer_bits))
    }

    /// Adds `keep` and `flush`. The binding of the sums must be the last.
    pub fn sums(mut self, tiling: &Tiling, geometry: &Geometry) -> Self {
        // Smaller teams may share a workgroup, and so a subgroup. Their few threads wait little for each other.
        self.uses_subgroups = geometry.subgroups && tiling.team_bits > geometry.full_workgroup;
        let flush = if self.uses_subgroups { shader!("flush_subgroups") } else { shader!("flush") };
        self.parameters(&["sums_at", "sums_stride"]).writes("sums", "real").code(shader!("sums")).code(flush)
    }

    /// Ends a tiled kernel with the entry point, which runs these lines.
    pub fn main(self, lines: &str) -> Arc<Kernel> {
        let (inputs, kept) = match self.uses_subgroups {
            true => (
                ",\n        @builtin(subgroup_id) number: u32, @builtin(num_subgroups) count: u32",
                "    subgroup = number;\n    subgroup_count = count;\n",
            ),
            false => ("", ""),
        };
        self.code(format!(
            "@compute @workgroup_size(THREADS)\n\
             fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32{inputs}) {{\n\
             {kept}    enter(group, thread);\n{lines}}}\n"
        ))
        .finish()
    }
}
