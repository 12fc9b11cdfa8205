// The expectation of each probe of a survey, summed over a tile.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    enter(group, thread);
    load_tile();
    var density: array<real, 8>;
    for (var first = 0u; first < launch.probes; first += 16u) {
        let count = min(launch.probes - first, 16u);
        for (var number = first; number < first + count; number++) {
            let probe = probe_at(number);
            if probe.starts_group {
                for (var index = 0u; index < 8u; index++) {
                    density[index] = overlap(held[index], partner_of(probe, index));
                }
            }
            var sum = real();
            for (var index = 0u; index < 8u; index++) {
                sum += with_sign(probe, index, density[index]);
            }
            keep(sum);
        }
        flush(first, count);
    }
}
