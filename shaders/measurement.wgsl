// A tile that is closed under the bit flips of many Pauli strings, so that one sweep serves them all. Each
// thread has REGISTERS of its amplitudes in `held`.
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

// The part of an index that the thread's registers share.
var<private> shared_index: vec2<u32>;

fn find_indices() {
    shared_index = vec2(here.origin, 0u);
    for (var bit = 0u; bit < team_bits() + outer_bits(); bit++) {
        shared_index ^= table[launch.columns_at + REGISTERS + bit].xy * ((here.who >> bit) & 1u);
    }
}

fn index_of(index: u32) -> vec2<u32> {
    return shared_index ^ table[launch.columns_at + index].xy;
}

// Puts the tile where `partner_of` finds it.
fn share_tile() {
    for (var index = 0u; index < REGISTERS; index++) {
        amplitudes[index * THREADS + here.thread] = held[index];
    }
    workgroupBarrier();
}

fn term_at(number: u32) -> ObservableTerm {
    let head = table[launch.terms_at + 2u * number];
    let projector = table[launch.terms_at + 2u * number + 1u];
    let signs = shared_index & head.xy;
    let negative = (head.w >> 2u) ^ select(0u, low_bits(REGISTERS), is_odd(signs.x ^ signs.y));
    var selected = low_bits(REGISTERS);
    if (projector.x | projector.y) != 0u {
        for (var index = 0u; index < REGISTERS; index++) {
            selected ^= select(1u << index, 0u, all((index_of(index) & projector.xy) == projector.zw));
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
