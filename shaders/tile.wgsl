// A team of threads works on one tile of one sample. When tiles are small, a workgroup has seats for
// several teams.

struct Place {
    thread: u32,
    seat: u32,
    // The thread's number in its team.
    member: u32,
    // Counts the tiles of all samples.
    tile: u32,
    // The bits of an amplitude's index that all the thread's registers share: `member`, then the
    // tile's number in its sample.
    who: u32,
    sample: u32,
    // Where the sample's state starts.
    origin: u32,
    // A team past the last tile repeats it, to reach every barrier, and stores nothing.
    stores: bool,
}

var<private> here: Place;

fn seat_bits() -> u32 {
    return THREAD_BITS - team_bits();
}

fn enter(group: vec3<u32>, thread: u32) {
    let seat = thread & low_bits(seat_bits());
    let member = thread >> seat_bits();
    let wanted = launch.first + (group.x << seat_bits()) + seat;
    let tile = min(wanted, launch.end - 1u);
    let who = member | ((tile & low_bits(launch.outer_bits)) << team_bits());
    let sample = tile >> launch.outer_bits;
    let stores = seat_bits() == 0u || wanted < launch.end;
    here = Place(thread, seat, member, tile, who, sample, sample << launch.state_bits, stores);
}
