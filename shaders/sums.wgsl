// Sums up to sixteen numbers at a time over a team, always in the same order.
//
// `flush(first, count)` writes the team's sums of the newest `count` numbers, oldest first, from slot `first`
// on. It uses the first eight amplitudes to a thread of workgroup memory, and whoever writes there next must
// first wait at a barrier.

// The newest number is first.
var<private> kept: array<vec2<real>, 8>;

fn keep(number: real) {
    // Mesa does not unroll a loop that counts down.
    for (var step = 0u; step < 7u; step++) {
        kept[7u - step] = vec2(kept[6u - step].y, kept[7u - step].x);
    }
    kept[0] = vec2(number, kept[0].x);
}

// Writes the team's sums of one row of `kept`.
fn write_sums(first: u32, count: u32, row: u32, sum: vec2<real>) {
    let newest = launch.sums_at + (here.tile - launch.first) * launch.sums_stride + first + count - 1u;
    sums[newest - 2u * row] = sum.x;
    if 2u * row + 1u < count {
        sums[newest - 2u * row - 1u] = sum.y;
    }
}
