// Ends each submission. Some drivers report success for work that they cut short, so the host counts too.

@compute @workgroup_size(1)
fn main() {
    stamps[0] += 1u;
}
