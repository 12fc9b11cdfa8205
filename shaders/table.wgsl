// One pass over the state, read from a table. Each thread holds eight amplitudes of each state.

struct Op {
    code: u32,
    // The register bits that it targets.
    bits: u32,
    // Bit r is set if it applies to register r.
    registers: u32,
    slot: u32,
    // Whether the conditions on the bits outside the registers hold for this thread.
    holds: bool,
}

// Register r is at `base`, XOR the columns of r's bits.
struct Addresses {
    base: u32,
    columns: vec3<u32>,
}

const ENDS_DENSE = 8u;
const ENDS_FLUSHED = 16u;

var<private> held: array<complex, 8u * STATES>;
// The product of the FACTOR operations since the last PHASE.
var<private> factor: complex;

fn op_at(at: u32) -> Op {
    let entry = table[at];
    let holds = ((here.who & entry.x) == entry.y) & (is_odd(here.who & entry.z) == ((entry.w & 8u) != 0u));
    return Op((entry.w >> 4u) & 15u, entry.w & 7u, entry.w >> 8u, entry.w >> 16u, holds);
}

fn applies(op: Op, index: u32) -> bool {
    return ((op.registers >> (index & 7u)) & 1u) == 1u;
}

fn addresses_at(at: u32, origin: u32) -> Addresses {
    let head = table[at];
    var parts = vec4(origin, table[at + 1u].x, 0u, 0u);
    for (var quad = 0u; quad < head.w; quad++) {
        let bits = (vec4(here.who >> (4u * quad)) >> vec4(0u, 1u, 2u, 3u)) & vec4(1u);
        parts ^= bits * table[at + 2u + quad];
    }
    return Addresses(parts.x ^ parts.y ^ parts.z ^ parts.w, head.xyz);
}

fn address_of(addresses: Addresses, index: u32) -> u32 {
    let parts = addresses.columns * vec3(index & 1u, (index >> 1u) & 1u, (index >> 2u) & 1u);
    return addresses.base ^ parts.x ^ parts.y ^ parts.z;
}

// Callers pass `bit` as a constant, so that `held` can live in registers.
fn mix_pairs(op: Op, bit: u32, top: complex, bottom: complex) {
    for (var pair = 0u; pair < 4u * STATES; pair++) {
        let low = with_zero_at(pair, bit);
        if applies(op, low) {
            let a = held[low];
            let b = held[low + bit];
            held[low] = top.x * a + top.y * b;
            held[low + bit] = bottom.x * a + bottom.y * b;
        }
    }
}

// A rotation or a controlled X: a real matrix.
fn mix_real(op: Op, value: complex) {
    let is_cx = op.code == CONTROLLED_X;
    let top = select(complex(value.x, -value.y), complex(0.0, 1.0), is_cx);
    let bottom = select(value.yx, complex(1.0, 0.0), is_cx);
    if op.bits == 1u {
        mix_pairs(op, 1u, top, bottom);
    } else if op.bits == 2u {
        mix_pairs(op, 2u, top, bottom);
    } else {
        mix_pairs(op, 4u, top, bottom);
    }
}

// Exchanges register bit 2 with a lower one.
fn swap_with_top(bit: u32) {
    for (var pair = 0u; pair < 2u * STATES; pair++) {
        let base = with_zero_at(with_zero_at(pair, bit), 4u);
        let moved = held[base + bit];
        held[base + bit] = held[base + 4u];
        held[base + 4u] = moved;
    }
}

// Brings two register bits to places 0 and 1, in either order, or back.
fn gather_bits(bits: u32) {
    if bits == 5u {
        swap_with_top(2u);
    } else if bits == 6u {
        swap_with_top(1u);
    }
}

// `rows` is 4, or 0 to do nothing. A software driver runs both sides of every branch, but such a loop once.
fn mix_dense(bits: u32, first_slot: u32, rows: u32) {
    gather_bits(bits);
    let old = held;
    for (var row = 0u; row < rows; row++) {
        let slot = first_slot + 8u * row;
        let a = value_in(slot, here.sample);
        let b = value_in(slot + 2u, here.sample);
        let c = value_in(slot + 4u, here.sample);
        let d = value_in(slot + 6u, here.sample);
        // Results shift in from the top, so that no index depends on `row`.
        for (var at = 0u; at < 8u * STATES; at += 4u) {
            held[at] = held[at + 1u];
            held[at + 1u] = held[at + 2u];
            held[at + 2u] = held[at + 3u];
            held[at + 3u] = times(a, old[at]) + times(b, old[at + 1u])
                + times(c, old[at + 2u]) + times(d, old[at + 3u]);
        }
    }
    gather_bits(bits);
}

fn apply(op: Op) {
    let value = value_in(op.slot, here.sample);
    if op.code == FACTOR || op.code == PHASE {
        factor = select(factor, times(factor, value), op.holds);
    }
    if op.code == PHASE {
        for (var index = 0u; index < 8u * STATES; index++) {
            if applies(op, index) {
                held[index] = times(held[index], factor);
            }
        }
        factor = complex(1.0, 0.0);
    } else if op.code == ROTATION || op.code == CONTROLLED_X {
        if op.holds {
            mix_real(op, value);
        }
    } else {
        differentiate(op);
    }
}

// Exchanges as many states as workgroup memory holds, from this register on.
fn exchange_from(first: u32, old: Addresses, next: Addresses) {
    for (var index = 0u; index < 8u * STATES_AT_ONCE; index++) {
        amplitudes[(index >> 3u) * 8u * THREADS + address_of(old, index)] = held[first + index];
    }
    workgroupBarrier();
    for (var index = 0u; index < 8u * STATES_AT_ONCE; index++) {
        held[first + index] = amplitudes[(index >> 3u) * 8u * THREADS + address_of(next, index)];
    }
}

fn exchange(old: Addresses, next: Addresses) {
    exchange_from(0u, old, next);
    if STATES_AT_ONCE < STATES {
        workgroupBarrier();
        exchange_from(8u * (STATES - 1u), old, next);
    }
}

fn run_pass() {
    factor = complex(1.0, 0.0);
    let loads = addresses_at(launch.load_at, here.origin);
    for (var index = 0u; index < 8u * STATES; index++) {
        let at = address_of(loads, index);
        if (at & launch.unread) == 0u {
            held[index] = load(index >> 3u, at);
        }
    }
    // Threads may store where others have loaded.
    storageBarrier();

    var slots = addresses_at(launch.slots_at, here.local_tile);
    for (var at = launch.segments_at; at < launch.segments_end; at++) {
        // Its operations, the dense one or the flush that ends it, and the next stage's slots, if any.
        let segment = table[at];
        for (var op = segment.x; op < segment.y; op++) {
            apply(op_at(op));
        }
        mix_dense(segment.z & 7u, segment.z >> 8u, select(0u, 4u, (segment.z & ENDS_DENSE) != 0u));
        if (segment.z & ENDS_FLUSHED) != 0u {
            flush_gradients(segment.z >> 16u, (segment.z >> 8u) & 255u);
        }
        if segment.w != 0u {
            let next = addresses_at(segment.w, here.local_tile);
            exchange(slots, next);
            slots = next;
        }
    }

    let stores = addresses_at(launch.store_at, here.origin);
    for (var index = 0u; index < 8u * STATES; index++) {
        let at = address_of(stores, index);
        if here.stores && (at & launch.unwritten) == 0u {
            store(index >> 3u, at, held[index]);
        }
    }
}
