//! The system's SQLite as a set of keys, with a transaction for each sync.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;

use super::service::Service;
use crate::workload::{self, Key};

type Handle = *mut c_void;

#[link(name = "sqlite3")]
unsafe extern "C" {
    fn sqlite3_open(path: *const c_char, database: *mut Handle) -> c_int;
    fn sqlite3_close(database: Handle) -> c_int;
    fn sqlite3_exec(
        database: Handle,
        sql: *const c_char,
        callback: Handle,
        argument: Handle,
        error: Handle,
    ) -> c_int;
    fn sqlite3_prepare_v2(
        database: Handle,
        sql: *const c_char,
        length: c_int,
        statement: *mut Handle,
        rest: Handle,
    ) -> c_int;
    fn sqlite3_bind_blob(
        statement: Handle,
        index: c_int,
        bytes: *const u8,
        length: c_int,
        destructor: Handle,
    ) -> c_int;
    fn sqlite3_step(statement: Handle) -> c_int;
    fn sqlite3_reset(statement: Handle) -> c_int;
    fn sqlite3_finalize(statement: Handle) -> c_int;
}

const OK: c_int = 0;
const DONE: c_int = 101;

pub struct Sqlite {
    database: Handle,
    insert: Handle,
    set_bookmark: Handle,
}

impl Sqlite {
    /// The table is nothing but its index, and the cache holds all of it.
    pub fn filled(directory: &Path, keys: u64) -> Self {
        let path = CString::new(directory.join("keys.db").as_os_str().as_bytes()).unwrap();
        let mut database = null_mut();
        // SAFETY: the path is a C string, and the handle has a place to go.
        assert_eq!(
            unsafe { sqlite3_open(path.as_ptr(), &raw mut database) },
            OK
        );
        let mut filled = Self {
            database,
            insert: null_mut(),
            set_bookmark: null_mut(),
        };
        filled.execute(
            c"PRAGMA cache_size = -1048576;
              CREATE TABLE seen (key BLOB PRIMARY KEY) WITHOUT ROWID;
              CREATE TABLE bookmark (value BLOB);
              INSERT INTO bookmark VALUES (NULL);
              BEGIN",
        );
        filled.insert = filled.prepare(c"INSERT OR IGNORE INTO seen VALUES (?)");
        filled.set_bookmark = filled.prepare(c"UPDATE bookmark SET value = ?");
        // Keys in random order leave the pages as full as a service's would be.
        workload::stream(0..keys, |keys| {
            keys.iter().for_each(|key| filled.insert(key))
        });
        filled.execute(c"COMMIT; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; BEGIN");
        filled
    }

    fn execute(&self, sql: &CStr) {
        // SAFETY: the database is open, and the other pointers may be null.
        let status = unsafe {
            sqlite3_exec(
                self.database,
                sql.as_ptr(),
                null_mut(),
                null_mut(),
                null_mut(),
            )
        };
        assert_eq!(status, OK, "{sql:?}");
    }

    fn prepare(&self, sql: &CStr) -> Handle {
        let mut statement = null_mut();
        // SAFETY: the database is open, and a length of -1 means a C string.
        let status = unsafe {
            sqlite3_prepare_v2(
                self.database,
                sql.as_ptr(),
                -1,
                &raw mut statement,
                null_mut(),
            )
        };
        assert_eq!(status, OK, "{sql:?}");
        statement
    }

    fn run(&self, statement: Handle, blob: &[u8]) {
        // SAFETY: the statement is one of this database's. It reads the blob only during the step,
        // since each run binds another.
        unsafe {
            assert_eq!(
                sqlite3_bind_blob(statement, 1, blob.as_ptr(), blob.len() as c_int, null_mut()),
                OK
            );
            assert_eq!(sqlite3_step(statement), DONE);
            sqlite3_reset(statement);
        }
    }
}

impl Service for Sqlite {
    fn insert(&mut self, key: &Key) {
        self.run(self.insert, key);
    }

    fn sync(&mut self, bookmark: &[u8]) {
        self.run(self.set_bookmark, bookmark);
        self.execute(c"COMMIT; BEGIN");
    }
}

impl Drop for Sqlite {
    fn drop(&mut self) {
        // SAFETY: nothing uses the handles afterwards, and finalizing null does nothing.
        unsafe {
            sqlite3_finalize(self.insert);
            sqlite3_finalize(self.set_bookmark);
            sqlite3_close(self.database);
        }
    }
}
