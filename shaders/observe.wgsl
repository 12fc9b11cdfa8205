// Adds the weighted terms of a measurement group, applied to psi, to lambda. The first measurement group starts lambda,
// unless the launch adds.

fn observe_terms() {
    share_tile();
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
            if launch.weights_at != 0u || launch.adds != 0u {
                total[index] += load(1u, index_of(index).x);
            }
            store(1u, index_of(index).x, total[index]);
        }
    }
}
