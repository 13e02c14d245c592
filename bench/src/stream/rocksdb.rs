//! The system's RocksDB as a set of keys: a get for each, and one synced batch of the new ones.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::{null, null_mut};

use super::service::Service;
use crate::workload::{Key, stream};

type Handle = *mut c_void;
type Error = *mut *mut c_char;

#[link(name = "rocksdb")]
unsafe extern "C" {
    safe fn rocksdb_options_create() -> Handle;
    safe fn rocksdb_block_based_options_create() -> Handle;
    safe fn rocksdb_readoptions_create() -> Handle;
    safe fn rocksdb_writeoptions_create() -> Handle;
    safe fn rocksdb_writebatch_create() -> Handle;
    safe fn rocksdb_filterpolicy_create_bloom_full(bits_a_key: f64) -> Handle;
    safe fn rocksdb_cache_create_lru(bytes: usize) -> Handle;
    fn rocksdb_block_based_options_set_filter_policy(table: Handle, policy: Handle);
    fn rocksdb_block_based_options_set_block_cache(table: Handle, cache: Handle);
    fn rocksdb_options_set_block_based_table_factory(options: Handle, table: Handle);
    fn rocksdb_options_set_create_if_missing(options: Handle, create: u8);
    fn rocksdb_options_set_compression(options: Handle, kind: c_int);
    fn rocksdb_options_set_write_buffer_size(options: Handle, bytes: usize);
    fn rocksdb_options_set_memtable_prefix_bloom_size_ratio(options: Handle, ratio: f64);
    fn rocksdb_options_set_memtable_whole_key_filtering(options: Handle, filter: u8);
    fn rocksdb_writeoptions_set_sync(options: Handle, sync: u8);
    fn rocksdb_open(options: Handle, path: *const c_char, error: Error) -> Handle;
    fn rocksdb_close(database: Handle);
    fn rocksdb_get(
        database: Handle,
        options: Handle,
        key: *const u8,
        key_length: usize,
        value_length: *mut usize,
        error: Error,
    ) -> Handle;
    fn rocksdb_writebatch_put(
        batch: Handle,
        key: *const u8,
        key_length: usize,
        value: *const u8,
        value_length: usize,
    );
    fn rocksdb_writebatch_clear(batch: Handle);
    fn rocksdb_write(database: Handle, options: Handle, batch: Handle, error: Error);
    fn rocksdb_compact_range(
        database: Handle,
        start: *const u8,
        start_length: usize,
        end: *const u8,
        end_length: usize,
    );
    fn rocksdb_property_value(database: Handle, name: *const c_char) -> *mut c_char;
    fn rocksdb_free(memory: Handle);
}

const NO_COMPRESSION: c_int = 0;

fn checked<T>(call: impl FnOnce(Error) -> T) -> T {
    let mut error = null_mut();
    let result = call(&raw mut error);
    // SAFETY: the message is read only if RocksDB has set it, and then it is a C string.
    assert!(error.is_null(), "{:?}", unsafe { CStr::from_ptr(error) });
    result
}

/// The options and the batch are never freed, since the process ends after one database.
pub struct RocksDb {
    database: Handle,
    read_options: Handle,
    write_options: Handle,
    batch: Handle,
}

impl RocksDb {
    /// It has Bloom filters in its tables and memtables, and no compression, as keys are random.
    pub fn filled(directory: &Path, keys: u64, memtable_bytes: usize) -> Self {
        let path = CString::new(directory.as_os_str().as_bytes()).unwrap();
        let (options, table) = (
            rocksdb_options_create(),
            rocksdb_block_based_options_create(),
        );
        // SAFETY: each handle is live, and of the type that the call takes.
        let database = unsafe {
            rocksdb_block_based_options_set_filter_policy(
                table,
                rocksdb_filterpolicy_create_bloom_full(10.0),
            );
            rocksdb_block_based_options_set_block_cache(table, rocksdb_cache_create_lru(1 << 30));
            rocksdb_options_set_block_based_table_factory(options, table);
            rocksdb_options_set_create_if_missing(options, 1);
            rocksdb_options_set_compression(options, NO_COMPRESSION);
            rocksdb_options_set_write_buffer_size(options, memtable_bytes);
            rocksdb_options_set_memtable_prefix_bloom_size_ratio(options, 0.05);
            rocksdb_options_set_memtable_whole_key_filtering(options, 1);
            checked(|error| rocksdb_open(options, path.as_ptr(), error))
        };
        let mut filled = Self {
            database,
            read_options: rocksdb_readoptions_create(),
            write_options: rocksdb_writeoptions_create(),
            batch: rocksdb_writebatch_create(),
        };
        stream(0..keys, |keys| {
            keys.iter().for_each(|key| filled.put(key, &[]));
            filled.write();
        });
        // SAFETY: the handles are live, and null bounds mean the whole database.
        unsafe {
            rocksdb_compact_range(database, null(), 0, null(), 0);
            rocksdb_writeoptions_set_sync(filled.write_options, 1);
        }
        filled
    }

    /// The count falls when a compaction ends.
    pub fn level_zero_files(&self) -> u64 {
        // SAFETY: the property exists, so its value is a C string that the caller frees.
        unsafe {
            let text =
                rocksdb_property_value(self.database, c"rocksdb.num-files-at-level0".as_ptr());
            let files = CStr::from_ptr(text).to_str().unwrap().parse().unwrap();
            rocksdb_free(text.cast());
            files
        }
    }

    fn put(&mut self, key: &[u8], value: &[u8]) {
        // SAFETY: the batch is live, and copies both slices.
        unsafe {
            rocksdb_writebatch_put(
                self.batch,
                key.as_ptr(),
                key.len(),
                value.as_ptr(),
                value.len(),
            )
        }
    }

    fn write(&mut self) {
        // SAFETY: the handles are live.
        unsafe {
            checked(|error| rocksdb_write(self.database, self.write_options, self.batch, error));
            rocksdb_writebatch_clear(self.batch);
        }
    }
}

impl Service for RocksDb {
    fn insert(&mut self, key: &Key) {
        // SAFETY: the handles are live, and the key's pointer and length are those of one slice.
        let value = checked(|error| unsafe {
            rocksdb_get(
                self.database,
                self.read_options,
                key.as_ptr(),
                key.len(),
                &mut 0,
                error,
            )
        });
        match value.is_null() {
            true => self.put(key, &[]),
            // SAFETY: the value is a copy that the caller frees.
            false => unsafe { rocksdb_free(value) },
        }
    }

    fn sync(&mut self, bookmark: &[u8]) {
        self.put(b"bookmark", bookmark);
        self.write();
    }
}

impl Drop for RocksDb {
    fn drop(&mut self) {
        // SAFETY: nothing uses the database afterwards.
        unsafe { rocksdb_close(self.database) }
    }
}
