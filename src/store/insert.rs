//! Adding keys. Hashing and the search of sealed sub-filters happen outside the insert lock.

use super::batch::Call;
use super::insert_lock::Inserting;
use super::lookup::Handle;
use super::sub_filter::SubFilter;
use super::sweep::Sweep;
use super::writer::Writer;
use crate::filter::hash::Hash;
use crate::filter::kernel::{Simd, with_simd};
use crate::filter::keys::Source;
use crate::{BatchError, Result};

/// Looks first, and counts only a new key.
pub const INSERT: bool = true;
/// Does not look, and counts every key.
pub const APPEND: bool = false;

impl Writer {
    /// The tail, and how many sub-filters are past taking keys.
    #[inline(always)]
    fn tail_and_finished(&self, _: &Inserting) -> (&SubFilter, usize) {
        let tail = self.chain.tail();
        (tail, tail.file.header.index + usize::from(tail.room() == 0))
    }

    /// Says whether the key was counted.
    #[inline(always)]
    pub(super) fn add<const LOOKS: bool>(&self, hash: Hash) -> Result<bool> {
        with_simd!(self.chain.kernel, move |simd, hash| {
            match self.add_the_short_way(simd, hash, LOOKS) {
                Some(counted) => Ok(counted),
                None => self.add_the_long_way(hash, LOOKS),
            }
        })
    }

    /// `None`, with nothing changed, if there is anything to check, wait for, grow or report.
    #[inline(always)]
    fn add_the_short_way(&self, simd: impl Simd, hash: Hash, looks: bool) -> Option<bool> {
        let last = self.chain.last();
        if !self.is_ready(last) {
            return None;
        }
        match looks {
            true if last.older_holds(simd, hash)? => return Some(false),
            false if !last.sub_filter.is_checked_throughout() => return None,
            _ => {}
        }
        let _briefly = self.inserts.try_briefly()?;
        // Only a full tail is sealed, so one with room is still the last.
        if last.sub_filter.room() == 0 {
            return None;
        }
        Some(last.sub_filter.set_checked(simd, hash, !looks))
    }

    #[inline(never)]
    fn add_the_long_way(&self, hash: Hash, looks: bool) -> Result<bool> {
        self.require_usable()?;
        self.chain.open_short_way();
        with_simd!(self.chain.kernel, |simd| self.add_with(simd, hash, looks))
    }

    #[inline(always)]
    fn add_with(&self, simd: impl Simd, hash: Hash, looks: bool) -> Result<bool> {
        let mut searched = self.chain.len() - 1;
        self.chain.get(searched).file.lines().prefetch_key(hash);
        if looks && self.chain.holds(simd, 0..searched, hash)? {
            return Ok(false);
        }
        let inserting = self.lock_inserts()?;
        loop {
            let (tail, finished) = self.tail_and_finished(&inserting);
            if looks && self.chain.holds(simd, searched..finished, hash)? {
                return Ok(false);
            }
            searched = finished;
            if tail.room() > 0 {
                return tail.set(simd, hash, !looks);
            }
            self.grow(&inserting)?;
        }
    }

    /// Inserts the keys and says which were `new` or, with no room for answers, appends them.
    pub(super) fn add_batch(
        &self,
        source: &dyn Source,
        new: Option<&mut [bool]>,
    ) -> Result<(), BatchError> {
        self.require_usable().map_err(|error| error.after(0))?;
        self.chain
            .run_batch(source, &mut Addition { writer: self, new })
    }
}

struct Addition<'a> {
    writer: &'a Writer,
    new: Option<&'a mut [bool]>,
}

impl Call for Addition<'_> {
    fn searches(&self) -> bool {
        self.new.is_some()
    }

    fn sweep(&mut self, first: usize, sweep: &mut Sweep) -> Result<usize> {
        let (chain, looks) = (&self.writer.chain, self.searches());
        let searched = chain.len() - 1;
        if looks {
            sweep.search(chain, 0..searched)?;
        }
        let inserting = self.writer.lock_inserts()?;
        let (tail, finished) = self.writer.tail_and_finished(&inserting);
        if looks {
            sweep.search(chain, searched..finished)?;
        }
        let settled = sweep.set_absent(tail, !looks)?;
        drop(inserting);
        if let Some(new) = &mut self.new {
            for (new, found) in new[first..][..settled].iter_mut().zip(sweep.found()) {
                *new = !found;
            }
        }
        Ok(settled)
    }

    fn single(&mut self, position: usize, hash: Hash) -> Result<()> {
        match &mut self.new {
            Some(new) => new[position] = self.writer.add::<INSERT>(hash)?,
            None => _ = self.writer.add::<APPEND>(hash)?,
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::Ordering::Relaxed;

    use crate::{Error, ErrorKind, Options, Reader, Writer};

    /// A sync can fail while an insert, already past its first check, waits for the lock.
    #[test]
    fn the_insert_lock_is_refused_after_a_failed_write() {
        let store = tempfile::tempdir().unwrap();
        let writer = Writer::create(&store, &Options::new().error_rate(0.1)).unwrap();
        let failure = Error::new(ErrorKind::Io, "a flush failed");
        writer.or_poison::<()>(Err(failure)).unwrap_err();
        let refusal = writer.lock_inserts().err().unwrap();
        assert_eq!(refusal.kind(), ErrorKind::Poisoned);
    }

    /// The file is reserved but barely touched, and the count is set rather than reached.
    #[test]
    fn counts_and_offsets_pass_32_bits() {
        // Beside the test binary, since the usual temporary directory may be in memory.
        let scratch =
            tempfile::tempdir_in(std::env::current_exe().unwrap().parent().unwrap()).unwrap();
        let capacity = (1 << 32) + 500;
        let options = Options::new()
            .error_rate(0.01)
            .capacity(capacity)
            .no_growth(true)
            .seed(1);
        let writer = Writer::create(&scratch, &options).unwrap();
        let file = &writer.chain.tail().file;
        file.count().store(capacity - 1000, Relaxed);
        let keys: Vec<_> = (0..1001_u32).map(u32::to_le_bytes).collect();
        let offset = |key: &[u8; 4]| {
            file.header
                .page_offset(file.lines().page_of(writer.chain.hash(key)) as u64)
        };
        assert!(keys.iter().filter(|key| offset(key) > 1 << 32).count() > 100);

        let failure = writer.insert_batch(&keys, &mut [false; 1001]).unwrap_err();
        assert_eq!(
            (failure.applied, failure.error.kind()),
            (1000, ErrorKind::Full)
        );
        writer.close().unwrap();

        let reader = Reader::open(&scratch).unwrap();
        assert_eq!(reader.stats().unwrap().keys, capacity);
        let mut present = [false; 1001];
        reader.contains_batch(&keys, &mut present).unwrap();
        assert_eq!(present.iter().position(|&present| !present), Some(1000));
    }
}
