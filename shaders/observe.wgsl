// Adds the weighted terms of a measurement group, applied to psi, to lambda. The first measurement group starts lambda.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    enter(group, thread);
    load_tile();
    var partners: array<complex, 8>;
    var total: array<complex, 8>;
    for (var number = 0u; number < launch.terms; number++) {
        let term = term_at(number);
        if term.starts_group {
            for (var index = 0u; index < 8u; index++) {
                partners[index] = partner_of(term, index);
            }
        }
        let weight = weights[here.sample * launch.weights_stride + launch.weights_at + number];
        for (var index = 0u; index < 8u; index++) {
            total[index] += with_sign(term, index, weight) * partners[index];
        }
    }
    if here.stores {
        for (var index = 0u; index < 8u; index++) {
            if launch.weights_at != 0u {
                total[index] += load(1u, indices[index].x);
            }
            store(1u, indices[index].x, total[index]);
        }
    }
}
