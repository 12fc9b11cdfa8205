//! Contents that go to the device once, and are found there again by what they are.

use rustc_hash::FxHashMap;

use crate::backend::wgsl::ALIGNMENT;

/// The size of a buffer of constants, unless one of them is larger.
pub(super) const BYTES: u64 = 1 << 20;

/// What one buffer holds. It fills from the start, and starts afresh when it is full.
#[derive(Default)]
pub(super) struct Constants {
    offsets: FxHashMap<Vec<u32>, u64>,
    end: u64,
}

impl Constants {
    /// Gives each of these an offset in a buffer that can hold them all, and calls `send` for those that are new.
    pub fn place<'a>(
        &mut self,
        contents: &[&'a [u32]],
        buffer_bytes: u64,
        mut send: impl FnMut(u64, &'a [u32]),
    ) -> Vec<u64> {
        let padded = |words: &[u32]| (size_of_val(words) as u64).max(1).next_multiple_of(ALIGNMENT);
        let new = contents.iter().filter(|words| !self.offsets.contains_key(**words));
        if self.end + new.map(|words| padded(words)).sum::<u64>() > buffer_bytes {
            *self = Self::default();
        }
        let place = |&words: &&'a [u32]| {
            self.offsets.get(words).copied().unwrap_or_else(|| {
                let offset = self.end;
                self.end += padded(words);
                self.offsets.insert(words.to_vec(), offset);
                send(offset, words);
                offset
            })
        };
        contents.iter().map(place).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn contents_are_sent_once_until_others_have_taken_their_place() {
        let mut constants = Constants::default();
        let mut place = |contents: &[&[u32]]| {
            let mut sent = Vec::new();
            let offsets = constants.place(contents, 3 * ALIGNMENT, |_, words| sent.push(words[0]));
            (Vec::from_iter(offsets.iter().map(|offset| offset / ALIGNMENT)), sent)
        };
        assert_eq!(place(&[&[7], &[8], &[7]]), (vec![0, 1, 0], vec![7, 8]));
        assert_eq!(place(&[&[9], &[8]]), (vec![2, 1], vec![9]));
        assert_eq!(place(&[&[8], &[6]]), (vec![0, 1], vec![8, 6]));
    }
}
