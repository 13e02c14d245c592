//! Making a store that is sized for exactly its input.

use std::fmt;
use std::path::Path;

use xxhash_rust::xxh3::xxh3_128;

use super::spool::{Distinct, Spool};
use super::staging::Staging;
use crate::filter::hash::{Hash, Hashing};
use crate::filter::kernel::Kernel;
use crate::filter::keys::{Hashed, Source};
use crate::format::bookmark::Bookmark;
use crate::format::manifest::Manifest;
use crate::format::record::{Identity, StoreId};
use crate::os::access::Access;
use crate::store::progress::{Progress, ProgressReply, cancellable};
use crate::store::read::sweep::SWEEP_KEYS;
use crate::store::write::addition::Adder;
use crate::store::write::create;
use crate::store::write::open::LockedStore;
use crate::store::write::sole_writer::SoleWriter;
use crate::{Error, ErrorKind, Keys, Options, Result, ShipOptions, Stats};

/// Collects keys, then makes a store whose first sub-filter is sized for the distinct ones.
///
/// Until [`finish`](Self::finish), each key takes 16 bytes of disk beside the destination. The
/// store appears only if that succeeds, and dropping the builder leaves nothing behind.
///
/// The same seed, other parameters, bookmark and set of keys give the same files on every machine.
pub struct Builder {
    staging: Staging,
    spool: Spool,
    options: Options,
    hashing: Hashing,
    kernel: Kernel,
    /// A buffer for the hashes of the batch that is being added.
    hashes: Vec<Hash>,
    bookmark: Vec<u8>,
    key_options: Option<String>,
    allow_empty: bool,
}

impl Builder {
    /// Starts a store for `destination`. The options must give an error rate. A capacity leaves room
    /// for that many keys in all, if the input has fewer.
    pub fn new(
        destination: impl AsRef<Path>,
        options: &Options,
        ship: &ShipOptions,
    ) -> Result<Self> {
        let parameters = options.parameters(create::new_seed()?)?;
        if parameters.window.is_some() {
            return Err(Error::invalid(
                "a build makes a store that keeps its keys; create a window, and add the keys to it",
            ));
        }
        let kernel = Kernel::select()?;
        let staging = Staging::begin(destination.as_ref(), ship, Access::DEFAULT, Access::DEFAULT)?;
        Ok(Self {
            spool: Spool::new(staging.directory.scratch_file()?),
            staging,
            options: options.clone().seed(parameters.seed),
            hashing: parameters.hashing(),
            kernel,
            hashes: Vec::new(),
            bookmark: Vec::new(),
            key_options: None,
            allow_empty: false,
        })
    }

    /// How the store hashes its keys, for [`Prehashed`](crate::Prehashed).
    pub fn hashing(&self) -> Hashing {
        self.hashing
    }

    /// Adds a key. Repeats take no room in the store.
    pub fn add(&mut self, key: impl AsRef<[u8]>) -> Result<()> {
        self.add_batch(&[key])
    }

    /// Adds each key. After an error, the whole batch can be added again.
    pub fn add_batch(&mut self, keys: &(impl Keys + ?Sized)) -> Result<()> {
        self.staging
            .lock
            .owner
            .require_own(self.staging.directory.path())?;
        for first in (0..keys.len()).step_by(SWEEP_KEYS) {
            self.hashes
                .resize(SWEEP_KEYS.min(keys.len() - first), Hash::default());
            Hashed::new(keys, self.hashing, self.kernel).fill(first, &mut self.hashes);
            self.hashes
                .iter()
                .try_for_each(|&hash| self.spool.push(hash))?;
        }
        Ok(())
    }

    /// Lets [`finish`](Self::finish) make a store with no keys. By default that is an error, since
    /// an empty list is more often a failed download.
    pub fn allow_empty(&mut self) {
        self.allow_empty = true;
    }

    /// Gives the store a bookmark of up to 4 KiB, such as the version of the list.
    pub fn set_bookmark(&mut self, bookmark: &[u8]) -> Result<()> {
        Bookmark::check_length(bookmark)?;
        self.bookmark = bookmark.to_vec();
        Ok(())
    }

    /// Notes how the `everbloom` command took the keys from its input.
    #[doc(hidden)]
    pub fn set_key_options(&mut self, text: &str) -> Result<()> {
        Manifest::check_key_options(text)?;
        self.key_options = Some(text.to_owned());
        Ok(())
    }

    /// Makes the store and puts it in place. `progress` gets the keys done and the total, and may
    /// [cancel](ProgressReply). While a large build drops its repeats, the total is an upper bound.
    pub fn finish<R: ProgressReply>(self, progress: impl FnMut(u64, u64) -> R) -> Result<Stats> {
        let Self {
            staging,
            mut spool,
            options,
            bookmark,
            key_options,
            allow_empty,
            ..
        } = self;
        staging.lock.owner.require_own(staging.directory.path())?;
        let mut report = cancellable(progress);
        let distinct = spool.drop_repeats(|at_most| report(0, at_most))?;
        let keys = distinct.count;
        if keys == 0 && !allow_empty {
            let path = staging.directory.path();
            let message = format!(
                "there are no keys to build {path:?} from; check the input, or allow an empty store"
            );
            return Err(Error::new(ErrorKind::EmptyInput, message));
        }

        let capacity = keys.max(options.capacity.unwrap_or(1));
        let max_size = options.max_size.flatten();
        let parameters = options.capacity(capacity).parameters(0)?;
        let id = StoreId::default();
        let mut manifest = Manifest::new(Identity { id, parameters }, max_size);
        manifest.identity.id = derived_id(&manifest, &distinct, &bookmark);
        if let Some(text) = &key_options {
            manifest.set_key_options(text);
        }
        let manifest = create::store_with(&staging.directory, manifest)?;
        let (directory, lock) = (staging.directory.clone(), staging.lock.clone());
        let writer = SoleWriter::open(LockedStore::new(directory, lock, manifest))?;
        let mut progress = Progress::start(&mut report, keys)?;
        spool.drain(|hashes| {
            progress.advance(hashes.len() as u64)?;
            Ok(writer.add_batch(&hashes, None)?)
        })?;
        if !bookmark.is_empty() {
            writer.sync_with(Some(&bookmark))?;
        }
        let stats = writer.finish()?;
        progress.finish()?;
        staging.commit()?;
        Ok(stats)
    }
}

/// With this in place of a random id, the same input gives the same files. `blank` is a manifest that
/// has nothing but the parameters and the size cap.
fn derived_id(blank: &Manifest, keys: &Distinct, bookmark: &[u8]) -> StoreId {
    let (count, sum) = (keys.count.to_le_bytes(), keys.sum.to_le_bytes());
    let described = [&blank.encode()[..], &count, &sum, bookmark].concat();
    StoreId(xxh3_128(&described).to_be_bytes())
}

impl fmt::Debug for Builder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_tuple("Builder")
            .field(&self.staging.directory.path())
            .finish()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;
    use crate::os::seam::{Kind, unobserved, with_hook};
    use crate::{Reader, verify};

    fn build(store: &Path) {
        let replace = ShipOptions::new().replace(true);
        let mut builder = Builder::new(store, &Options::new().error_rate(0.01), &replace).unwrap();
        builder.add("key").unwrap();
        builder.finish(|_, _| ()).unwrap();
    }

    /// Runs `work` once for each of its system calls, with a whole build of `store` just before it.
    fn with_a_build_before_each_call(store: &Path, work: impl Fn()) {
        let (sender, receiver) = mpsc::channel();
        with_hook(
            Box::new(move |call, _| {
                sender.send(Kind::of(&call)).unwrap();
                Ok(call.is_flush())
            }),
            &work,
        );
        let kinds: Vec<_> = receiver.into_iter().collect();
        assert!(kinds.len() > 10, "{kinds:?}");
        for chosen in 0..kinds.len() {
            // Taking a lock holds a mutex, which the build would wait for.
            if let [Kind::Lock, ..] | [Kind::Open, Kind::Lock, ..] = kinds[chosen..] {
                continue;
            }
            let (mut calls, store) = (0.., store.to_owned());
            with_hook(
                Box::new(move |call, _| {
                    if calls.next() == Some(chosen) {
                        build(&store);
                    }
                    Ok(call.is_flush())
                }),
                &work,
            );
        }
    }

    #[test]
    fn a_store_can_be_replaced_at_any_step_of_reading_it() {
        let place = tempfile::tempdir().unwrap();
        let store = place.path().join("store");
        unobserved(|| build(&store));
        with_a_build_before_each_call(&store, || {
            assert!(Reader::open(&store).unwrap().contains("key").unwrap());
        });
        with_a_build_before_each_call(&store, || {
            assert_eq!(verify(&store, |_, _| ()).unwrap().damage, []);
        });
    }

    /// A build deletes temporary directories that look abandoned, and another build's directory looks
    /// so until it is locked.
    #[test]
    fn a_build_outlives_another_beside_it_at_any_step() {
        let place = tempfile::tempdir().unwrap();
        let [own, other] = ["own", "other"].map(|name| place.path().join(name));
        unobserved(|| [&own, &other].map(|store| build(store)));
        with_a_build_before_each_call(&other, || {
            build(&own);
            assert!(Reader::open(&own).unwrap().contains("key").unwrap());
        });
        assert_eq!(std::fs::read_dir(&place).unwrap().count(), 2);
    }
}
