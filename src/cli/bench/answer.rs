//! What a workload is asked, and whether two answers agree.

use super::workloads::Workload;
use crate::{Array, Precision, Request, Results, Samples};

/// A random circuit's expectations are all near zero, so they would hide a fault. Its likeliest states do not.
const LIKELIEST: usize = 8;
const SHOTS: u64 = 4096;

pub(super) fn request(workload: &Workload) -> Request<'_> {
    match &workload.cotangent {
        Some(cotangent) => Request::new().outputs().vjp(cotangent),
        None if workload.circuit.outputs() > 0 => Request::new().outputs(),
        None if workload.circuit.is_dynamic() => Request::new().shots(SHOTS).seed(1),
        None => Request::new().top(LIKELIEST),
    }
}

/// Whether every number that was found is the reference's, within what the precision promises.
pub(super) fn agrees(
    workload: &Workload,
    found: &Results,
    reference: &Results,
    precision: Precision,
) -> bool {
    let unit = if precision == Precision::F32 { 1e-4 } else { 1e-9 };
    let heaviest = workload.circuit.output_bound();
    let gradients = |results: &Results| -> Vec<Array> {
        results.vjp.iter().flat_map(|gradients| gradients.iter().map(|(_, array)| array.clone())).collect()
    };
    let gradient_agrees = |found: &Array, wanted: &Array| {
        let largest = wanted.data().iter().map(|x| x.abs()).fold(heaviest, f64::max);
        all_close(found.data(), wanted.data(), 10.0 * unit * largest)
    };
    pairwise(found.outputs.as_slice(), reference.outputs.as_slice(), |a, b| {
        all_close(a.data(), b.data(), unit * heaviest)
    }) && pairwise(&gradients(found), &gradients(reference), gradient_agrees)
        && pairwise(&found.top, &reference.top, |a, b| same_likeliest(a, b, 10.0 * unit))
        && pairwise(&found.samples, &reference.samples, same_frequencies)
}

fn pairwise<T>(found: &[T], wanted: &[T], agree: impl Fn(&T, &T) -> bool) -> bool {
    found.len() == wanted.len() && found.iter().zip(wanted).all(|(a, b)| agree(a, b))
}

fn all_close(found: &[f64], wanted: &[f64], tolerance: f64) -> bool {
    pairwise(found, wanted, |a, b| (a - b).abs() <= tolerance)
}

/// Ties may come in any order, and a state tied with the last may be in only one list.
pub(super) fn same_likeliest(found: &[(String, f64)], wanted: &[(String, f64)], share: f64) -> bool {
    let (Some((_, largest)), Some((_, last))) = (wanted.first(), wanted.last()) else {
        return found.is_empty();
    };
    let is_close = |a: f64, b: f64| (a - b).abs() <= share * largest;
    let expected = |bits: &String| wanted.iter().find(|(other, _)| other == bits).map_or(*last, |(_, p)| *p);
    pairwise(found, wanted, |a, b| is_close(a.1, b.1))
        && found.iter().all(|(bits, p)| is_close(*p, expected(bits)))
}

/// Devices draw different samples, so each bit's frequency is compared, within six standard deviations.
fn same_frequencies(found: &Samples, wanted: &Samples) -> bool {
    let frequencies = |samples: &Samples| {
        let mut ones = vec![0.0; samples.bits()];
        for (bits, count) in samples.counts() {
            for (one, bit) in ones.iter_mut().zip(bits.bytes().filter(u8::is_ascii_digit)) {
                *one += f64::from(bit - b'0') * count as f64 / SHOTS as f64;
            }
        }
        ones
    };
    all_close(&frequencies(found), &frequencies(wanted), 6.0 * (0.5 / SHOTS as f64).sqrt())
}
