//! Nothing is written through a name that another store, or another file, may share.

use std::path::Path;
use std::{fs, io};

use everbloom::{ErrorKind, Options, RepairOptions, Writer, repair};

use crate::support::*;

type Link = fn(&Path, &Path) -> io::Result<()>;

const LINKS: [Link; 2] = [
    |original, link| fs::hard_link(original, link),
    |original, link| std::os::unix::fs::symlink(original, link),
];

fn link_files(link: Link, store: &Path, twin: &Path) {
    fs::create_dir(twin).unwrap();
    for name in files::names(store) {
        link(&store.join(&name), &twin.join(&name)).unwrap();
    }
}

fn unshare(file: &Path) {
    fs::copy(file, file.with_extension("copy")).unwrap();
    fs::rename(file.with_extension("copy"), file).unwrap();
}

#[test]
fn a_writer_refuses_each_shared_file_that_it_would_change() {
    for link in LINKS {
        let (place, store) = scratch();
        let twin = place.path().join("twin");
        drop(store_with(&store, &options(1e-9, 100), 0..150));
        link_files(link, &store, &twin);
        let before = files::read(&store);
        assert_whole(&twin, 0..150);
        for name in ["0001.filter", "BOOKMARK"] {
            let refusal = format!("{name}\" is a hard or symbolic link");
            assert_fails(
                Writer::open(&twin, &Options::new()),
                ErrorKind::InvalidArgument,
                &refusal,
            );
            unshare(&twin.join(name));
        }
        // A sealed file may stay shared.
        insert_all(&open_writer(&twin), 150..1000);
        assert_whole(&twin, 0..1000);
        assert!(files::read(&store) == before);
    }
}

#[test]
fn a_repair_refuses_before_it_writes_anything() {
    for link in LINKS {
        let (place, store) = scratch();
        let twin = place.path().join("twin");
        drop(store_with(&store, &options(1e-9, 100), 0..150));
        files::zero_end(&store.join("0000.filter"), 1);
        link_files(link, &store, &twin);
        let before = files::read(&store);
        let run = || repair(&twin, &RepairOptions::new().accept_rate(true), |_, _| ());
        for name in ["0000.filter", "0001.filter", "BOOKMARK"] {
            assert_fails(run(), ErrorKind::InvalidArgument, name);
            assert!(files::read(&twin) == before);
            unshare(&twin.join(name));
        }
        run().unwrap();
        assert_whole(&twin, 0..150);
        assert!(files::read(&store) == before);
    }
}

#[test]
fn a_link_to_an_unrelated_file_is_a_loss() {
    for link in LINKS {
        let (place, store) = scratch();
        let (letter, text) = (place.path().join("letter"), "Dear all,".repeat(9000));
        drop(store_with(&store, &options(1e-9, 100), 0..150));
        fs::write(&letter, &text).unwrap();
        fs::remove_file(store.join("0000.filter")).unwrap();
        link(&letter, &store.join("0000.filter")).unwrap();
        let repaired = repair(&store, &RepairOptions::new().accept_rate(true), |_, _| ());
        assert_fails(repaired, ErrorKind::KeysLost, "it is a link");
        assert!(fs::read_to_string(&letter).unwrap() == text);
    }
}
