//! The bytes on disk. These tests need no subprocess and no privilege, so they run under an emulator.

mod archive;
mod envelope;
mod fuzz;
mod golden;
mod hostile;
mod hostile_archive;
mod hostile_log;
mod hostile_window;
mod independent_log;
mod independent_reader;
mod independent_window;
mod log;
mod versions;
mod window;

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
    copy_into(copy.path(), store);
    copy
}

fn copy_into(directory: &Path, source: &Path) {
    for file in fs::read_dir(source).unwrap().map(Result::unwrap) {
        let (from, to) = (file.path(), directory.join(file.file_name()));
        if from.is_dir() {
            fs::create_dir(&to).unwrap();
            copy_into(&to, &from);
        } else {
            fs::write(to, fs::read(from).unwrap()).unwrap();
        }
    }
}
