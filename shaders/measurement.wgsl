// A tile that is closed under the bit flips of many Pauli strings, so that one sweep serves them all.
// An index is a pair: its address among the bound buffers, and its buffer's number in the state.

struct ObservableTerm {
    // XOR of a slot gives its partner's.
    partner: u32,
    // Whether the partners differ from those of the term before.
    starts_group: bool,
    // Whether it has an odd number of Ys.
    is_imaginary: bool,
    // A bit for each register.
    negative: u32,
    selected: u32,
}

var<private> indices: array<vec2<u32>, 8>;
var<private> held: array<complex, 8>;

fn load_tile() {
    var base = vec2(here.origin, 0u);
    for (var bit = 0u; bit < team_bits() + launch.outer_bits; bit++) {
        base ^= table[launch.columns_at + 8u + bit].xy * ((here.who >> bit) & 1u);
    }
    for (var index = 0u; index < 8u; index++) {
        indices[index] = base ^ table[launch.columns_at + index].xy;
        held[index] = load(0u, indices[index].x);
        amplitudes[index * THREADS + here.thread] = held[index];
    }
    workgroupBarrier();
}

fn term_at(number: u32) -> ObservableTerm {
    let head = table[launch.terms_at + 2u * number];
    let projector = table[launch.terms_at + 2u * number + 1u];
    let signs = indices[0] & head.xy;
    let negative = (head.w >> 2u) ^ select(0u, 255u, is_odd(signs.x ^ signs.y));
    var selected = 255u;
    if (projector.x | projector.y) != 0u {
        for (var index = 0u; index < 8u; index++) {
            selected ^= select(1u << index, 0u, all((indices[index] & projector.xy) == projector.zw));
        }
    }
    return ObservableTerm(head.z, (head.w & 1u) != 0u, (head.w & 2u) != 0u, negative, selected);
}

fn partner_of(term: ObservableTerm, index: u32) -> complex {
    let found = amplitudes[(index * THREADS + here.thread) ^ term.partner];
    return select(found, complex(found.y, -found.x), term.is_imaginary);
}

fn with_sign(term: ObservableTerm, index: u32, number: real) -> real {
    let rotated = select(number, -number, ((term.negative >> index) & 1u) == 1u);
    return select(real(), rotated, ((term.selected >> index) & 1u) == 1u);
}
