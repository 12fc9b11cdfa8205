// The expectation of each term of a measurement group, summed over a tile. The diagonal terms come first.

fn sum_terms() {
    var density: array<real, REGISTERS>;
    for (var index = 0u; index < REGISTERS; index++) {
        density[index] = overlap(held[index], held[index]);
    }
    for (var first = 0u; first < launch.terms; first += 16u) {
        let count = min(launch.terms - first, 16u);
        // The tile may fill workgroup memory, so each flush overwrites it.
        if first + count > launch.diagonal_terms {
            workgroupBarrier();
            share_tile();
        }
        for (var number = first; number < first + count; number++) {
            let term = term_at(number);
            if term.starts_group && number >= launch.diagonal_terms {
                for (var index = 0u; index < REGISTERS; index++) {
                    density[index] = overlap(held[index], partner_of(term, index));
                }
            }
            var sum = real();
            for (var index = 0u; index < REGISTERS; index++) {
                sum += with_sign(term, index, density[index]);
            }
            keep(sum);
        }
        flush(first, count);
    }
}
