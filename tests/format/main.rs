//! The bytes on disk. These tests need no subprocess and no privilege, so they run under an emulator.

mod envelope;
mod fuzz;
mod golden;
mod hostile;
mod hostile_log;
mod independent_log;
mod independent_reader;
mod log;
mod versions;

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

fn golden(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/golden")
        .join(name)
}

fn copy_of(store: &Path) -> TempDir {
    let copy = tempfile::tempdir().unwrap();
    for file in fs::read_dir(store).unwrap().map(Result::unwrap) {
        let bytes = fs::read(file.path()).unwrap();
        fs::write(copy.path().join(file.file_name()), bytes).unwrap();
    }
    copy
}
