// The gradients of the adjoint sweep. Psi is in `held[0..8]` and lambda in `held[8..16]`.

const STATES = 2u;

// The sum of the overlaps since the last KEEP.
var<private> gradient: real;

fn rotation_overlap(op: Op, bit: u32) -> real {
    var sum = real();
    for (var pair = 0u; pair < 4u; pair++) {
        let low = with_zero_at(pair, bit);
        if applies(op, low) {
            sum += overlap(held[8u + low + bit], held[low]) - overlap(held[8u + low], held[low + bit]);
        }
    }
    return sum;
}

fn differentiate(op: Op) {
    var sum = real();
    if op.code == PHASE_OVERLAP {
        for (var index = 0u; index < 8u; index++) {
            if applies(op, index) {
                sum += held[8u + index].x * held[index].y - held[8u + index].y * held[index].x;
            }
        }
    } else if op.code == ROTATION_OVERLAP {
        if op.bits == 1u {
            sum = rotation_overlap(op, 1u);
        } else if op.bits == 2u {
            sum = rotation_overlap(op, 2u);
        } else {
            sum = rotation_overlap(op, 4u);
        }
    } else if op.code == KEEP {
        keep(gradient);
        gradient = real();
    }
    gradient += select(real(), sum, op.holds);
}

fn flush_gradients(first: u32, count: u32) {
    flush(first, count);
    workgroupBarrier();
}
