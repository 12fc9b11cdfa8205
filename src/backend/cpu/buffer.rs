//! Aligned memory for states and scratch space, on huge pages where the system has them.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::Mutex;

use memmap2::MmapMut;

use super::real::Real;
use crate::support::error::Result;
use crate::support::memory;

const CACHE_LINE: usize = 64;
/// Up to this size, the allocator is quicker than the list of freed memory, and wastes no part of a page.
const MOST_HEAP_BYTES: usize = 8 << 10;
const HUGE_PAGE: usize = 2 << 20;
/// From this size on, contiguous physical memory pays: it spreads evenly over the second-level cache.
const HUGE_FROM: usize = 128 << 10;
/// How much freed memory is kept, so that repeated calls neither allocate nor fault pages in again.
const KEPT_BYTES: usize = 160 << 20;

/// Only ever tried, never waited for: a forked child may inherit it locked.
static KEPT: Mutex<Vec<MmapMut>> = Mutex::new(Vec::new());

/// Its numbers start out arbitrary.
pub(crate) struct AlignedBuffer<T> {
    /// Without it, the numbers lie in `heap`.
    map: Option<MmapMut>,
    heap: Vec<u8>,
    bytes: std::ops::Range<usize>,
    numbers: PhantomData<T>,
}

impl<T: Real> AlignedBuffer<T> {
    pub fn new(len: usize) -> Result<Self> {
        let bytes = len * size_of::<T>();
        if bytes <= MOST_HEAP_BYTES {
            let heap = vec![0; bytes + CACHE_LINE];
            let start = heap.as_ptr().align_offset(CACHE_LINE);
            return Ok(Self { map: None, heap, bytes: start..start + bytes, numbers: PhantomData });
        }
        let huge = bytes >= HUGE_FROM;
        let size = if huge { bytes.next_multiple_of(HUGE_PAGE) + HUGE_PAGE } else { HUGE_FROM };
        let kept = KEPT.try_lock().ok().and_then(|mut kept| {
            let at = kept.iter().rposition(|map| map.len() == size)?;
            Some(kept.remove(at))
        });
        let map = kept.map_or_else(|| allocate(size, huge), Ok)?;
        let start = if huge { map.as_ptr().align_offset(HUGE_PAGE) } else { 0 };
        Ok(Self { map: Some(map), heap: Vec::new(), bytes: start..start + bytes, numbers: PhantomData })
    }
}

fn allocate(size: usize, huge: bool) -> Result<MmapMut> {
    let mut map = MmapMut::map_anon(size)
        .map_err(|_| memory::refusal("the state", size as u128, memory::available()))?;
    if huge {
        prefer_huge_pages(&mut map);
    }
    Ok(map)
}

/// Asks for huge pages where they fit in this memory: one page fault then does for 512. A refusal only costs time.
pub(super) fn prefer_huge_pages<T>(memory: &mut [T]) {
    let (start, bytes) = (memory.as_mut_ptr().cast::<u8>(), size_of_val(memory));
    let skipped = start.align_offset(HUGE_PAGE);
    let length = bytes.saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if length > 0 {
        #[cfg(target_os = "linux")]
        // SAFETY: the range lies inside the borrowed memory, and this advice changes none of its bytes.
        unsafe {
            libc::madvise(start.add(skipped).cast(), length, libc::MADV_HUGEPAGE);
        }
    }
}

impl<T> Drop for AlignedBuffer<T> {
    fn drop(&mut self) {
        if let Some(map) = self.map.take().filter(|map| map.len() <= KEPT_BYTES)
            && let Ok(mut kept) = KEPT.try_lock()
        {
            kept.push(map);
            while kept.iter().map(|map| map.len()).sum::<usize>() > KEPT_BYTES {
                kept.remove(0);
            }
        }
    }
}

impl<T: Real> Deref for AlignedBuffer<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.map.as_deref().unwrap_or(&self.heap)[self.bytes.clone()])
    }
}

impl<T: Real> DerefMut for AlignedBuffer<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.map.as_deref_mut().unwrap_or(&mut self.heap)[self.bytes.clone()])
    }
}

/// A slice whose disjoint parts several threads use at once.
#[derive(Clone, Copy)]
pub(crate) struct SharedSlice<'a, T> {
    start: *mut T,
    len: usize,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: the only access is `part`, whose callers promise that no two threads touch one element.
unsafe impl<T: Send> Sync for SharedSlice<'_, T> {}

impl<'a, T> SharedSlice<'a, T> {
    pub fn new(slice: &'a mut [T]) -> Self {
        Self { start: slice.as_mut_ptr(), len: slice.len(), borrow: PhantomData }
    }

    /// The `index`th run of `len` elements.
    ///
    /// # Safety
    /// Nothing else may use these elements while the result lives.
    #[inline(always)]
    pub unsafe fn part(self, index: usize, len: usize) -> &'a mut [T] {
        assert!(index < self.len / len);
        // SAFETY: the run lies inside the borrowed slice, and the caller has it to itself.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(index * len), len) }
    }

    /// Asks for the element's cache line to be brought near, without waiting for it.
    #[inline(always)]
    pub fn prefetch(self, element: usize) {
        let address = self.start.wrapping_add(element);
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch accesses no memory as far as the program can tell, and SSE is part of x86-64.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
        }
        #[cfg(not(target_arch = "x86_64"))]
        let _ = address;
    }
}
