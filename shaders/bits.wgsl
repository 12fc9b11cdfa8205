// Packs the bits of `index` that `mask` selects.
fn packed_bits(index: u32, mask: u32) -> u32 {
    var found = 0u;
    var place = 1u;
    for (var rest = mask; rest != 0u; rest &= rest - 1u) {
        found |= select(0u, place, (index & rest & ~(rest - 1u)) != 0u);
        place <<= 1u;
    }
    return found;
}

// Spreads the low bits of `number` over the places that `mask` selects.
fn spread_bits(number: u32, mask: u32) -> u32 {
    var found = 0u;
    var place = 1u;
    for (var rest = mask; rest != 0u; rest &= rest - 1u) {
        found |= select(0u, rest & ~(rest - 1u), (number & place) != 0u);
        place <<= 1u;
    }
    return found;
}
