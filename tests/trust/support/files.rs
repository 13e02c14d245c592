//! A store's files as plain bytes.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

pub const PAGE: usize = 4096;

pub type Files = BTreeMap<String, Vec<u8>>;

pub fn names(directory: &Path) -> Vec<String> {
    let entries = fs::read_dir(directory).unwrap().map(Result::unwrap);
    let mut names: Vec<_> = entries
        .map(|entry| entry.file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

pub fn paths(directory: &Path) -> impl Iterator<Item = PathBuf> {
    let names = names(directory).into_iter();
    names.map(|name| directory.join(name))
}

/// The files of a window's generations have their directory in their names.
pub fn read(store: &Path) -> Files {
    let mut files = Files::new();
    for name in names(store) {
        let path = store.join(&name);
        if path.is_dir() {
            let inside = read(&path).into_iter();
            files.extend(inside.map(|(file, bytes)| (format!("{name}/{file}"), bytes)));
        } else {
            files.insert(name, fs::read(path).unwrap());
        }
    }
    files
}

/// Makes a directory of exactly these files, in place of any at `store`.
pub fn write(store: &Path, files: &Files) {
    if store.exists() {
        fs::remove_dir_all(store).unwrap();
    }
    fs::create_dir(store).unwrap();
    for (name, bytes) in files {
        let path = store.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
}

/// Makes a new directory of these files, with a hole for each page of zeros.
pub fn write_sparse(store: &Path, files: &Files) {
    fs::create_dir(store).unwrap();
    for (name, bytes) in files {
        let file = fs::File::create(store.join(name)).unwrap();
        file.set_len(bytes.len() as u64).unwrap();
        for (page, at) in bytes.chunks(PAGE).zip((0..).step_by(PAGE)) {
            if page.iter().any(|&byte| byte != 0) {
                file.write_all_at(page, at).unwrap();
            }
        }
    }
    let sparse = fs::metadata(store.join("0000.filter")).unwrap();
    assert!(sparse.blocks() * 512 < sparse.len() / 2);
}

/// Zeroes the last pages of a file.
pub fn zero_end(file: &Path, pages: usize) {
    let file = fs::File::options().write(true).open(file).unwrap();
    let start = file.metadata().unwrap().len() - (pages * PAGE) as u64;
    file.write_all_at(&vec![0; pages * PAGE], start).unwrap();
}

pub fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

pub fn set_modes(store: &Path, directory: u32, files: u32) {
    paths(store).for_each(|file| set_mode(&file, files));
    set_mode(store, directory);
}
