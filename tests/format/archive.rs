//! The bytes of an export, and what an import refuses.

use std::io::{self, Read};

use everbloom::{Builder, ErrorKind, Options, ShipOptions, export_to, import_from};
use xxhash_rust::xxh3::xxh3_64;

use crate::hostile_archive::{EXPORTS, Member, import, join, split};
use crate::{copy_of, golden};

fn export(store: impl AsRef<std::path::Path>) -> Vec<u8> {
    let mut archive = Vec::new();
    export_to(store, &mut archive, |_, _| ()).unwrap();
    archive
}

#[track_caller]
fn refused(archive: &[u8], kind: ErrorKind, words: &str) {
    let error = import(archive).unwrap_err();
    assert!(
        error.kind() == kind && error.to_string().contains(words),
        "{error}"
    );
}

/// This also runs on arm64. Published digests depend on it, so it may change only with the format.
#[test]
fn a_build_with_a_seed_exports_the_same_bytes_everywhere() {
    let mut keys: Vec<_> = (0..5000).map(|number| format!("key-{number}")).collect();
    for _ in 0..2 {
        let store = tempfile::tempdir().unwrap();
        let options = Options::new().error_rate(1e-6).seed(42);
        let mut builder = Builder::new(&store, &options, &ShipOptions::new()).unwrap();
        builder.add_batch(&keys).unwrap();
        builder.set_bookmark(b"v1").unwrap();
        builder.finish(|_, _| ()).unwrap();
        let archive = export(&store);
        assert_eq!(
            (archive.len(), xxh3_64(&archive)),
            (52_224, 9_324_451_486_589_599_190)
        );
        keys.reverse();
        keys.extend_from_within(..100);
    }
}

#[test]
fn a_store_of_the_first_release_comes_back_byte_for_byte() {
    let archive = export(golden("closed"));
    let (store, replace) = (copy_of(&golden("closed")), ShipOptions::new().replace(true));
    import_from(&archive[..], &store, &replace, |_, _| ()).unwrap();
    for name in [
        "MANIFEST",
        "BOOKMARK",
        "0000.filter",
        "0001.filter",
        "0002.filter",
    ] {
        let read = |store: &std::path::Path| std::fs::read(store.join(name)).unwrap();
        assert!(read(store.path()) == read(&golden("closed")), "{name}");
    }
    assert!(export(&store) == archive);
}

#[test]
fn a_flipped_bit_or_a_cut_is_refused_wherever_it_is() {
    let mut random = fastrand::Rng::with_seed(1);
    for archive in &*EXPORTS {
        import(archive).unwrap();
        // One place in each block, and so in each header, padding and page.
        for block in (0..archive.len())
            .step_by(512)
            .step_by(1 + archive.len() / 100_000 * 2)
        {
            let (mut flipped, offset) = (archive.clone(), block + random.usize(..512));
            flipped[offset] ^= 1 << random.u8(..8);
            assert!(import(&flipped).is_err(), "a flip at {offset}");
            let end = random.choice([block, offset]).unwrap();
            assert!(import(&archive[..end]).is_err(), "a cut at {end}");
        }
    }
}

#[test]
fn only_the_files_of_the_store_are_taken() {
    use ErrorKind::{Damaged, NotAStore};
    let members = split(&EXPORTS[0]);
    let with = |extra: Member| join(&[&members[..], &[extra]].concat());
    for name in [
        "README",
        "../BOOKMARK",
        "/BOOKMARK",
        "top/BOOKMARK",
        "CLOCK",
    ] {
        refused(
            &with(Member::new(name, b'0', b"x")),
            NotAStore,
            "no part of",
        );
    }
    for kind in *b"1236S" {
        refused(
            &with(Member::new("0002.filter", kind, b"")),
            NotAStore,
            "not a plain file",
        );
    }
    refused(
        &with(Member::new("PENDING", b'0', b"")),
        NotAStore,
        "not closed",
    );
    refused(&with(members[1].clone()), Damaged, "twice");
    refused(&join(&members[1..]), NotAStore, "no MANIFEST");
    refused(&join(&members[..3]), Damaged, "0001.filter");
    refused(
        &[&EXPORTS[0][..], b"more"].concat(),
        Damaged,
        "follow its end",
    );
    refused(b"<html>Not found</html>", NotAStore, "<html>Not found");
    refused(b"", NotAStore, "empty");
}

#[test]
fn an_extended_header_can_give_the_size() {
    let mut members = split(&EXPORTS[0]);
    members[1].claim(0);
    assert!(import(&join(&members)).is_err());
    members.insert(1, Member::new("pax", b'x', b"14 size=16384\n"));
    import(&join(&members)).unwrap();
}

#[test]
fn a_size_that_the_disk_cannot_hold_and_an_endless_stream_are_refused_at_once() {
    let mut members = split(&EXPORTS[0]);
    members[2].claim(1 << 60);
    let directory = join(&[Member::new(".", b'5', b"")])[..512].repeat(1 << 13);
    for (start, kind, most) in [
        (join(&members), ErrorKind::NoSpace, 20_000),
        (EXPORTS[0].clone(), ErrorKind::Damaged, 3 << 20),
        (directory, ErrorKind::NotAStore, 3 << 20),
    ] {
        let mut input = start.as_slice().chain(io::repeat(0)).take(u64::MAX);
        let store = tempfile::tempdir().unwrap();
        let error = import_from(&mut input, &store, &ShipOptions::new(), |_, _| ()).unwrap_err();
        assert_eq!(error.kind(), kind, "{error}");
        assert!(u64::MAX - input.limit() < most);
    }
}
