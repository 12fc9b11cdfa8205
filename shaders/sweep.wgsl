// The start of a readout sweep, whose tile comes from memory.

var<private> held: array<complex, REGISTERS>;

fn load_tile() {
    find_indices();
    for (var index = 0u; index < REGISTERS; index++) {
        held[index] = load(0u, index_of(index).x);
    }
}
