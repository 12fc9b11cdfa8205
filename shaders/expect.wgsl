// The expectation of each term of a measurement group, summed over a tile.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    enter(group, thread);
    load_tile();
    var density: array<real, 8>;
    for (var first = 0u; first < launch.terms; first += 16u) {
        let count = min(launch.terms - first, 16u);
        for (var number = first; number < first + count; number++) {
            let term = term_at(number);
            if term.starts_group {
                for (var index = 0u; index < 8u; index++) {
                    density[index] = overlap(held[index], partner_of(term, index));
                }
            }
            var sum = real();
            for (var index = 0u; index < 8u; index++) {
                sum += with_sign(term, index, density[index]);
            }
            keep(sum);
        }
        flush(first, count);
    }
}
