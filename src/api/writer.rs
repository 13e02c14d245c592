//! The public handle that adds keys.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use crate::format::bookmark::Bookmark;
use crate::format::manifest::{Manifest, Receipt};
use crate::store::progress::{ProgressReply, cancellable};
use crate::store::read::batch::{TINY_KEYS, answering, is_tiny, one_by_one};
use crate::store::read::lookup::{self, Finder, Handle, Searchable};
use crate::store::write::addition::Adder;
use crate::store::write::any_writer::{AnyWriter, with_writer};
use crate::store::write::bulk;
use crate::store::write::open::{Intent, LockedStore};
use crate::store::write::store_writer::StoreWriter;
use crate::store::write::tail::Mode;
use crate::store::write::transaction::{self, Recorder};
use crate::window::timeline::no_event_time;
use crate::window::writer::WindowWriter;
use crate::{
    BatchError, Counters, Footprint, Hashing, KeySet, Keys, Options, Prepared, Result, Stats,
};

pub enum Target {
    Store(AnyWriter),
    Window(Arc<WindowWriter>),
}

/// Evaluates an expression with a name bound to the store's writer or the window's.
macro_rules! with_target {
    ($target:expr, |$writer:ident| $body:expr) => {
        match $target {
            Target::Store($writer) => $body,
            Target::Window($writer) => $body,
        }
    };
}

/// Evaluates an expression with a name bound to whatever answers the writer's lookups.
macro_rules! with_lookups {
    ($target:expr, |$handle:ident| $body:expr) => {
        match $target {
            Target::Store(store) => with_writer!(store, |$handle| $body),
            Target::Window(window) => {
                let $handle = &**window;
                $body
            }
        }
    };
}

/// A handle that adds keys to a store. Threads may share it. It is the store's only one, unless all
/// are opened as [`shared`](Options::shared).
///
/// Once an insert returns, every thread and process on the machine finds the key, even if this
/// process is killed. After a [`sync`](Self::sync) or a [`close`](Self::close), the key also
/// survives a power loss.
///
/// When keys come slowly or syncs come often, the writer starts a log, and a thread of its own that
/// moves the log's keys to the sub-filters. See [`Options::max_log_size`].
///
/// Dropping a writer closes it, but cannot report a failure.
pub struct Writer {
    pub(crate) inner: Target,
    is_closed: bool,
}

impl Writer {
    /// Creates a store at `path`, which must be missing or an empty directory.
    pub fn create(path: impl AsRef<Path>, options: &Options) -> Result<Self> {
        Self::start(path.as_ref(), options, Intent::Create)
    }

    /// Opens the store at `path`, and recovers it if its last writer did not close it.
    pub fn open(path: impl AsRef<Path>, options: &Options) -> Result<Self> {
        Self::start(path.as_ref(), options, Intent::Open)
    }

    /// Opens the store at `path`. If there is none and the options give an error rate, creates it.
    pub fn open_or_create(path: impl AsRef<Path>, options: &Options) -> Result<Self> {
        let intent = match options.error_rate {
            Some(_) => Intent::OpenOrCreate,
            None => Intent::Open,
        };
        Self::start(path.as_ref(), options, intent)
    }

    fn start(path: &Path, options: &Options, intent: Intent) -> Result<Self> {
        let store = LockedStore::acquire(path, options, intent)?;
        let writer = Self {
            inner: match store.manifest.identity.parameters.window {
                Some(_) => Target::Window(WindowWriter::open(store, options)?),
                None => Target::Store(AnyWriter::open(store, options)?),
            },
            is_closed: false,
        };
        if let Some(max_size) = options.max_size {
            writer.set_max_size(max_size)?;
        }
        Ok(writer)
    }

    /// For the calls that count on no one else adding keys.
    fn recorder(&self) -> Result<&dyn Recorder> {
        Ok(match &self.inner {
            Target::Store(store) => store.exclusive()?,
            Target::Window(window) => window.exclusive()?,
        })
    }

    /// The writer whose single calls serve a batch, if that is tiny. Other kinds gain from any batch.
    #[inline(always)]
    fn for_tiny_batch(&self, keys: usize, answers: usize) -> Option<&StoreWriter> {
        match &self.inner {
            Target::Store(AnyWriter::Exclusive(writer)) if is_tiny(keys, answers) => Some(writer),
            _ => None,
        }
    }

    /// Adds the key unless it is probably present, and says whether it was new. Of several threads
    /// or shared writers that insert one key, at most one is told so.
    #[inline]
    pub fn insert(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        with_lookups!(&self.inner, |writer| writer
            .add::<false>(writer.hash(key.as_ref())))
    }

    /// Adds the key without looking. That is faster, but a repeated key counts toward capacity.
    #[inline]
    pub fn append(&self, key: impl AsRef<[u8]>) -> Result<()> {
        with_lookups!(&self.inner, |writer| writer
            .add::<true>(writer.hash(key.as_ref())))
        .map(drop)
    }

    /// Whether the key is probably present. `false` is certain. This never waits.
    #[inline]
    pub fn contains(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        match &self.inner {
            Target::Store(store) => with_writer!(store, |writer| lookup::contains(
                writer,
                writer.hash(key.as_ref())
            )),
            Target::Window(window) => window.contains(key.as_ref()),
        }
    }

    /// [`insert`](Self::insert) for each key in order, with the same answers, several times
    /// faster. `new` must be as long as `keys`. A very large batch takes memory
    /// [as lookups do](crate::Reader::contains_batch).
    #[inline]
    pub fn insert_batch(
        &self,
        keys: &(impl Keys + ?Sized),
        new: &mut [bool],
    ) -> Result<(), BatchError> {
        if let Some(writer) = self.for_tiny_batch(keys.len(), new.len()) {
            return one_by_one(writer.hashed(keys), new, false, |hash| {
                writer.add::<false>(hash)
            });
        }
        answering(keys.len(), new, false, |new| {
            with_lookups!(&self.inner, |writer| writer
                .add_batch(&writer.hashed(keys), Some(new)))
        })
    }

    /// [`append`](Self::append) for each key in order.
    #[inline]
    pub fn append_batch(&self, keys: &(impl Keys + ?Sized)) -> Result<(), BatchError> {
        if let Some(writer) = self.for_tiny_batch(keys.len(), keys.len()) {
            let unused = &mut [false; TINY_KEYS][..keys.len()];
            return one_by_one(writer.hashed(keys), unused, false, |hash| {
                writer.add::<true>(hash)
            });
        }
        with_lookups!(&self.inner, |writer| writer
            .add_batch(&writer.hashed(keys), None))
    }

    /// [`contains`](Self::contains) for each key. `present` must be as long as `keys`.
    #[inline]
    pub fn contains_batch(
        &self,
        keys: &(impl Keys + ?Sized),
        present: &mut [bool],
    ) -> Result<(), BatchError> {
        if let Some(writer) = self.for_tiny_batch(keys.len(), present.len()) {
            return lookup::contains_each(writer, keys, present);
        }
        with_lookups!(&self.inner, |writer| lookup::contains_batch(
            writer,
            &writer.hashed(keys),
            present
        ))
    }

    /// Marks the keys that are absent and the first of their kind in the batch, changing nothing.
    ///
    /// Do the work for those and insert them afterwards: then a crash repeats work, and never
    /// skips it.
    pub fn preview(&self, keys: &(impl Keys + ?Sized), new: &mut [bool]) -> Result<(), BatchError> {
        with_lookups!(&self.inner, |writer| lookup::preview(
            writer,
            &writer.hashed(keys),
            new
        ))
    }

    /// Moves the time of a window that has [`event_time`](Options::event_time) forward, and forgets the
    /// keys that are then due. An earlier time changes nothing. The next sync makes the time durable.
    ///
    /// Time never goes back, so one that is over a year and over ten windows ahead is refused. See
    /// [`advance_time_confirmed`](Self::advance_time_confirmed).
    pub fn advance_time(&self, time: SystemTime) -> Result<()> {
        self.advance(time, false)
    }

    /// [`advance_time`](Self::advance_time), however far ahead the time is.
    pub fn advance_time_confirmed(&self, time: SystemTime) -> Result<()> {
        self.advance(time, true)
    }

    fn advance(&self, time: SystemTime, is_confirmed: bool) -> Result<()> {
        match &self.inner {
            Target::Window(window) => window.advance_time(time, is_confirmed),
            Target::Store(store) => Err(no_event_time(store.directory().path())),
        }
    }

    /// Makes sure that the next `keys` new keys will fit, under the size cap and on the disk. If
    /// they will not, the error is `Full` or `NoSpace`, and nothing has changed.
    ///
    /// The space is held until growth uses it or the writer closes.
    #[doc(hidden)]
    pub fn reserve(&self, keys: u64) -> Result<()> {
        self.recorder()?.reserve(keys)
    }

    /// Makes every key inserted before this call survive a power loss. Inserts go on meanwhile.
    ///
    /// If another program has replaced or deleted the store's files, the error is `Replaced`.
    pub fn sync(&self) -> Result<()> {
        with_target!(&self.inner, |writer| writer.sync_with(None))
    }

    /// Syncs, then durably stores up to 4 KiB of the caller's, such as an offset in the input.
    pub fn sync_with_bookmark(&self, bookmark: &[u8]) -> Result<()> {
        Bookmark::check_length(bookmark)?;
        with_target!(&self.inner, |writer| writer.sync_with(Some(bookmark)))
    }

    /// The latest bookmark, or no bytes if there is none.
    pub fn bookmark(&self) -> Result<Vec<u8>> {
        with_target!(&self.inner, |writer| writer.bookmark())
    }

    /// Reads and verifies the whole store in sequence, at the disk's speed, so that no later lookup
    /// waits for the disk. Other threads may use the handle meanwhile. `progress` gets the bytes
    /// done and the total, and may [cancel](ProgressReply).
    pub fn preload<R: ProgressReply>(&self, progress: impl FnMut(u64, u64) -> R) -> Result<()> {
        with_lookups!(&self.inner, |writer| writer
            .preload(&mut cancellable(progress)))
    }

    /// How the store hashes its keys, for [`Prehashed`](crate::Prehashed).
    pub fn hashing(&self) -> Hashing {
        with_target!(&self.inner, |writer| writer.identity().parameters.hashing())
    }

    /// The store's hash seed.
    pub fn seed(&self) -> u64 {
        with_target!(&self.inner, |writer| writer.identity().parameters.seed)
    }

    /// The store's figures as of now.
    pub fn stats(&self) -> Result<Stats> {
        with_target!(&self.inner, |writer| writer.stats())
    }

    /// What this writer has done since it was opened. It takes no lock, so it never waits.
    pub fn counters(&self) -> Counters {
        with_target!(&self.inner, |writer| writer.counters())
    }

    /// Durably changes the size cap, or with `None` removes it. A store never shrinks. After an
    /// error the cap is as it was, unless the message says otherwise.
    pub fn set_max_size(&self, bytes: Option<u64>) -> Result<()> {
        with_target!(&self.inner, |writer| writer.set_max_size(bytes))
    }

    /// Syncs, marks the store as cleanly closed, and lets another writer in. Of shared writers, the
    /// last one out marks it.
    pub fn close(mut self) -> Result<()> {
        self.is_closed = true;
        with_target!(&self.inner, |writer| writer.close())
    }
}

/// These serve the `everbloom` command, and may change in any release.
#[doc(hidden)]
impl Writer {
    /// Whether the store is a window in which a key that is seen again must be inserted again.
    pub fn refreshes(&self) -> bool {
        let window = with_target!(&self.inner, |writer| writer.identity().parameters.window);
        window.is_some_and(|window| window.refresh)
    }

    /// What a batch of lookups goes through.
    pub fn footprint(&self) -> Result<Footprint> {
        with_lookups!(&self.inner, |writer| Ok(writer.finder()?.footprint()))
    }

    /// What a batch of inserts goes through or, if it `appends`, one of appends.
    pub fn footprint_of_adding(&self, appends: bool) -> Result<Footprint> {
        let mode = if appends { Mode::Append } else { Mode::Insert };
        match &self.inner {
            Target::Store(AnyWriter::Exclusive(writer)) => {
                Ok(bulk::footprint(writer.chain(), mode))
            }
            _ => Ok(self.footprint()?.in_order()),
        }
    }

    /// Durably notes how the command takes this store's keys from its input.
    pub fn set_key_options(&self, text: &str) -> Result<()> {
        Manifest::check_key_options(text)?;
        let change = |manifest: &mut Manifest| manifest.set_key_options(text);
        with_target!(&self.inner, |writer| writer
            .amend_manifest("key options", change))
    }

    /// [`set_key_options`](Self::set_key_options), unless the store has some. Of shared writers that
    /// race, one has its way.
    pub fn offer_key_options(&self, text: &str) -> Result<()> {
        Manifest::check_key_options(text)?;
        let change = |manifest: &mut Manifest| {
            if manifest.key_options().is_none() {
                manifest.set_key_options(text);
            }
        };
        with_target!(&self.inner, |writer| writer
            .amend_manifest("key options", change))
    }

    /// An empty set whose scratch files are in this store's directory.
    pub fn key_set(&self) -> Result<KeySet> {
        let recorder = self.recorder()?;
        let parameters = recorder.manifest()?.identity.parameters;
        let mut keys = KeySet::within(recorder.directory().clone(), parameters.hashing())?;
        keys.lists_repeats =
            (parameters.window).is_some_and(|window| window.refresh && window.counts_keys());
        Ok(keys)
    }

    /// Appends the keys, which must be absent unless the store is a window that refreshes them, and syncs. A lack of room is found before any key
    /// is recorded.
    pub fn commit(&self, keys: KeySet, bookmark: Option<&[u8]>) -> Result<()> {
        transaction::commit(self.recorder()?, keys, bookmark)
    }

    /// Reserves room for the keys, which must be absent, and durably notes them in the store
    /// without recording any. `note` is up to 16 KiB of the caller's.
    pub fn prepare(
        &self,
        keys: KeySet,
        receipt: Receipt,
        note: &[u8],
        bookmark: Option<&[u8]>,
    ) -> Result<Prepared<'_>> {
        Prepared::create(self.recorder()?, keys, receipt, note, bookmark)
    }

    /// The transaction that an earlier writer prepared and did not finish, if there is one.
    pub fn prepared(&self) -> Result<Option<Prepared<'_>>> {
        Prepared::find(self.recorder()?)
    }

    /// Whether one of the last 256 transactions that were finished had a receipt that starts with
    /// these bytes.
    pub fn has_receipt(&self, prefix: impl AsRef<[u8]>) -> Result<bool> {
        let manifest = self.recorder()?.manifest()?;
        let mut receipts = manifest.receipts().iter();
        Ok(receipts.any(|receipt| receipt.starts_with(prefix.as_ref())))
    }
}

#[cfg(test)]
impl Writer {
    /// The inside of an exclusive writer.
    pub(crate) fn store(&self) -> &crate::store::write::store_writer::StoreWriter {
        self.any_store().exclusive().unwrap()
    }

    pub(crate) fn any_store(&self) -> &AnyWriter {
        match &self.inner {
            Target::Store(store) => store,
            Target::Window(_) => panic!("it is a window"),
        }
    }

    pub(crate) fn window(&self) -> &WindowWriter {
        match &self.inner {
            Target::Store(_) => panic!("it is no window"),
            Target::Window(window) => window,
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if !self.is_closed {
            let _ = with_target!(&self.inner, |writer| writer.close());
        }
    }
}

impl fmt::Debug for Writer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_tuple("Writer")
            .field(&with_target!(&self.inner, |writer| writer
                .directory()
                .path()))
            .finish()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::Ordering::Relaxed;

    use super::*;
    use crate::{ErrorKind, Reader};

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
        let file = &writer.store().chain().tail().file;
        file.count().store(capacity - 1000, Relaxed);
        let keys: Vec<_> = (0..1001_u32).map(u32::to_le_bytes).collect();
        let offset = |key: &[u8; 4]| {
            file.header
                .page_offset(file.lines().page_of(writer.store().hash(key)) as u64)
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
