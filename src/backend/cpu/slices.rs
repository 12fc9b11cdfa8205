//! Copies parts of a held state to and from the host's plain complex numbers.

use num_complex::Complex;

use super::code::{LaneLayout, MOST_LANES};
use super::real::Real;
use super::select::CpuStorage;
use crate::backend::{Slice, Storage, Traffic};
use crate::support::bits::move_bits;
use crate::support::error::Result;
use crate::support::linalg::C64;

/// The offsets of this many of a slice's positions come from a table.
const TABLED: usize = 6;

/// Where a slice lies in memory: in *runs* of groups of neighbouring lanes.
struct Runs<'a> {
    geometry: LaneLayout,
    /// The amplitudes in a group, as a power of two.
    group_bits: usize,
    /// From the first real part of a run to that of each of its groups.
    offsets: Vec<usize>,
    /// The first amplitude of each run.
    firsts: Slice<'a>,
}

impl<'a> Runs<'a> {
    fn new(slice: Slice<'a>, geometry: LaneLayout) -> Self {
        let lanes = slice.positions.iter().zip(0..geometry.lane_qubits as u8);
        let group_bits = lanes.take_while(|(position, lane)| *position == lane).count();
        let (near, far) =
            slice.positions[group_bits..].split_at(TABLED.min(slice.positions.len() - group_bits));
        let offsets =
            (0..1 << near.len()).map(|count| geometry.offset(move_bits(count, near) as usize, 0)).collect();
        Self { geometry, group_bits, offsets, firsts: Slice { positions: far, ..slice } }
    }

    fn length(&self) -> usize {
        self.offsets.len() << self.group_bits
    }

    fn first(&self, run: usize) -> usize {
        self.geometry.offset((self.firsts.start | move_bits(run as u64, self.firsts.positions)) as usize, 0)
    }

    fn read<T: Real, const GROUP: usize>(&self, numbers: &[T], run: &mut [Complex<T>]) {
        for (group, at) in run.as_chunks_mut::<GROUP>().0.iter_mut().zip(&self.offsets) {
            let [re, im] = [*at, at + self.geometry.lanes].map(|at| &numbers[at..][..GROUP]);
            *group = std::array::from_fn(|lane| Complex::new(re[lane], im[lane]));
        }
    }

    fn write<T: Real, const GROUP: usize>(&self, numbers: &mut [T], run: &[Complex<T>]) {
        for (group, at) in run.as_chunks::<GROUP>().0.iter().zip(&self.offsets) {
            numbers[*at..][..GROUP].copy_from_slice(&group.map(|amplitude| amplitude.re));
            numbers[at + self.geometry.lanes..][..GROUP]
                .copy_from_slice(&group.map(|amplitude| amplitude.im));
        }
    }

    /// With the length of a group known, the compiler vectorises them.
    fn loops<T: Real>(&self) -> (ReadRun<'a, T>, WriteRun<'a, T>) {
        match self.group_bits {
            0 => (Self::read::<T, 1>, Self::write::<T, 1>),
            1 => (Self::read::<T, 2>, Self::write::<T, 2>),
            2 => (Self::read::<T, 4>, Self::write::<T, 4>),
            3 => (Self::read::<T, 8>, Self::write::<T, 8>),
            _ => (Self::read::<T, MOST_LANES>, Self::write::<T, MOST_LANES>),
        }
    }
}

type ReadRun<'a, T> = fn(&Runs<'a>, &[T], &mut [Complex<T>]);
type WriteRun<'a, T> = fn(&Runs<'a>, &mut [T], &[Complex<T>]);

fn widen<T: Real>(amplitude: Complex<T>) -> C64 {
    C64::new(amplitude.re.into(), amplitude.im.into())
}

fn narrow<T: Real>(amplitude: C64) -> Complex<T> {
    Complex::new(T::narrow(amplitude.re), T::narrow(amplitude.im))
}

impl<T: Real> Storage for CpuStorage<T> {
    fn read(&self, slice: Slice<'_>, factor: C64, words: &mut [u64]) -> Result<Traffic> {
        let (runs, numbers) = (Runs::new(slice, self.geometry), &*self.numbers);
        let (read, _) = runs.loops();
        for (number, run) in bytemuck::cast_slice_mut(words).chunks_mut(runs.length()).enumerate() {
            read(&runs, &numbers[runs.first(number)..], run);
            if factor != C64::ONE {
                run.iter_mut().for_each(|amplitude| *amplitude = narrow(widen(*amplitude) * factor));
            }
        }
        Ok(Traffic::default())
    }

    fn write(&mut self, slice: Slice<'_>, factor: C64, adds: bool, words: &[u64]) -> Result<Traffic> {
        let (runs, numbers) = (Runs::new(slice, self.geometry), &mut *self.numbers);
        let ((read, write), mut sums) = (runs.loops(), vec![narrow(C64::ZERO); runs.length()]);
        for (number, mut run) in bytemuck::cast_slice(words).chunks(runs.length()).enumerate() {
            let numbers = &mut numbers[runs.first(number)..];
            if adds {
                read(&runs, numbers, &mut sums);
            }
            if adds || factor != C64::ONE {
                let earlier = |sum| if adds { widen(sum) } else { C64::ZERO };
                sums.iter_mut()
                    .zip(run)
                    .for_each(|(sum, own)| *sum = narrow(earlier(*sum) + widen(*own) * factor));
                run = &sums;
            }
            write(&runs, numbers, run);
        }
        Ok(Traffic::default())
    }
}
