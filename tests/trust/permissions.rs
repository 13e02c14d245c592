//! Readers need no right to write, a missing right is named, and new files get the right modes.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;

use everbloom::{
    Builder, ErrorKind, Options, Reader, RepairOptions, ShipOptions, Writer, repair, snapshot,
    verify,
};
use rustix::fs::{Mode, XattrFlags};

use crate::support::disk::Disk;
use crate::support::process::{Child, Fork, NOBODY, SharedNumber, alone, play, unprivileged};
use crate::support::*;

fn set_umask(mask: u32) {
    rustix::process::umask(Mode::from_raw_mode(mask));
}

fn assert_cannot_write(store: &Path, cause: &str) {
    let (beside, denied) = (store.with_file_name("new"), ErrorKind::PermissionDenied);
    assert_fails(Writer::open(store, &Options::new()), denied, cause);
    assert_fails(Writer::create(&beside, &options(0.01, 10)), denied, cause);
    assert_fails(
        snapshot(store, &beside, &ShipOptions::new(), |_, _| ()),
        denied,
        cause,
    );
}

#[test]
fn another_user_follows_a_writer_through_a_read_only_mount() {
    Disk::with(|disk| {
        set_umask(0o022);
        let (store, view) = (disk.path("store"), disk.read_only_view().join("store"));
        let writer = store_with(&store, &options(0.01, 100), 0..10);
        let [acknowledged, found] =
            ["acknowledged", "found"].map(|name| SharedNumber::at(&disk.path(name)));
        let ends = (1..=8).map(|step| 100 << step);
        let reading = Fork::run(|| {
            unprivileged(|| {
                let reader = Reader::open(&view).unwrap();
                for end in ends.clone() {
                    wait_until(|| acknowledged.load(SeqCst) == end);
                    assert_has(&reader, 0..end);
                    assert_eq!(reader.bookmark().unwrap(), key(end));
                    assert_whole(&view, 0..end);
                    found.store(end, SeqCst);
                }
            });
        });
        // Later files copy the first one's mode, whatever the umask is by then.
        set_umask(0o077);
        for end in ends {
            insert_all(&writer, 0..end);
            writer.sync_with_bookmark(&key(end)).unwrap();
            acknowledged.store(end, SeqCst);
            wait_until(|| found.load(SeqCst) == end);
        }
        reading.finish();
        writer.close().unwrap();

        assert_cannot_write(&view, "Read-only file system");
        files::zero_end(&store.join("0000.filter"), 1);
        let options = RepairOptions::new().accept_rate(true);
        assert_fails(
            repair(&view, &options, |_, _| ()),
            ErrorKind::PermissionDenied,
            "Read-only",
        );
        assert_eq!(
            repair(&view, &options.dry_run(true), |_, _| ())
                .unwrap()
                .filled_pages,
            1
        );
    });
}

#[test]
fn a_wrong_permission_is_named_and_is_not_damage() {
    alone(|place| {
        let (store, cause) = (place.join("store"), "Permission denied");
        let denied = ErrorKind::PermissionDenied;
        drop(store_with(&store, &options(1e-9, 100), 0..300));
        let before = files::read(&store);
        files::set_modes(&store, 0o555, 0o444);
        files::set_mode(place, 0o555);
        unprivileged(|| {
            assert_whole(&store, 0..300);
            assert_cannot_write(&store, cause);
        });
        for (unreadable, mode) in files::paths(&store)
            .map(|file| (file, 0o444))
            .chain([(store.clone(), 0o555)])
        {
            files::set_mode(&unreadable, 0);
            unprivileged(|| {
                let read = Reader::open(&store).and_then(|reader| reader.bookmark());
                assert_fails(read, denied, &format!("{unreadable:?}: {cause}"));
                assert_fails(verify(&store, |_, _| ()), denied, cause);
                assert_fails(
                    Writer::open_or_create(&store, &options(1e-9, 100)),
                    denied,
                    cause,
                );
            });
            files::set_mode(&unreadable, mode);
        }
        assert!(files::read(&store) == before);

        // The files can be written, but none can be added.
        files::set_modes(&store, 0o555, 0o666);
        unprivileged(|| {
            let writer = open_writer(&store);
            assert_fails(writer.insert(key(300)), denied, cause);
            writer.sync().unwrap();
            assert_fails(writer.close(), denied, cause);
        });
        assert_whole(&store, 0..300);
        files::set_mode(place, 0o755);
        files::set_mode(&store, 0o755);
    });
}

#[track_caller]
fn assert_access(store: &Path, directory_mode: u32, owner: (u32, u32)) {
    let access = |path: &Path| {
        let found = fs::metadata(path).unwrap();
        (found.mode() & 0o777, (found.uid(), found.gid()))
    };
    assert_eq!(access(store), (directory_mode, owner));
    for file in files::paths(store) {
        assert_eq!(access(&file), (directory_mode & 0o666, owner), "{file:?}");
    }
}

#[test]
fn the_umask_decides_first_and_then_the_store_does() {
    alone(|place| {
        let [store, copy, built] = ["store", "copy", "built"].map(|name| place.join(name));
        let replace = ShipOptions::new().replace(true);
        let build = |destination| {
            let mut builder =
                Builder::new(destination, &Options::new().error_rate(0.01), &replace).unwrap();
            builder.add("key").unwrap();
            builder.finish(|_, _| ()).unwrap();
        };
        let own = fs::metadata(place)
            .map(|own| (own.uid(), own.gid()))
            .unwrap();
        set_umask(0o027);
        drop(store_with(&store, &options(0.01, 100), 0..10));
        build(&built);
        assert_access(&store, 0o750, own);
        assert_access(&built, 0o750, own);

        // A copy is no more open than its original.
        set_umask(0);
        snapshot(&store, &copy, &ShipOptions::new(), |_, _| ()).unwrap();
        assert_access(&copy, 0o750, own);

        // Root's work on a service's store leaves it the service's.
        let owner = if own.0 == 0 { (NOBODY, NOBODY) } else { own };
        for path in files::paths(&store).chain([store.clone()]) {
            std::os::unix::fs::chown(path, Some(owner.0), Some(owner.1)).unwrap();
        }
        for umask in [0, 0o077] {
            set_umask(umask);
            insert_all(&open_writer(&store), 0..1000);
            assert_access(&store, 0o750, owner);
            fs::remove_file(store.join("MANIFEST")).unwrap();
            fs::remove_file(store.join("BOOKMARK")).unwrap();
            repair(&store, &RepairOptions::new(), |_, _| ()).unwrap();
            assert_access(&store, 0o750, owner);
            snapshot(&copy, &store, &replace, |_, _| ()).unwrap();
            assert_access(&store, 0o750, owner);
            build(&store);
            assert_access(&store, 0o750, owner);
        }
    });
}

const ACL: &str = "system.posix_acl_access";

/// A list that lets `reader` read and the owning group do `group`, under a mask of read and write.
fn acl(reader: u32, group: u16) -> Vec<u8> {
    let entries = [(1, 6), (2, 4), (4, group), (0x10, 6), (0x20, 0)];
    let mut bytes = 2_u32.to_le_bytes().to_vec();
    for (tag, rights) in entries {
        bytes.extend([tag, rights].map(u16::to_le_bytes).concat());
        bytes.extend(if tag == 2 { reader } else { u32::MAX }.to_le_bytes());
    }
    bytes
}

fn set_acl(path: &Path, name: &str, acl: &[u8]) {
    rustix::fs::setxattr(path, name, acl, XattrFlags::empty()).unwrap();
}

fn acl_of(path: &Path) -> Option<Vec<u8>> {
    let mut bytes = [0; 100];
    let length = rustix::fs::getxattr(path, ACL, &mut bytes).ok()?;
    Some(bytes[..length].to_vec())
}

#[test]
fn later_files_have_the_first_ones_access_control_list_and_no_other() {
    let (_scratch, store) = scratch();
    drop(store_with(&store, &options(0.01, 100), 0..10));
    set_acl(&store, "system.posix_acl_default", &acl(NOBODY - 1, 6));
    insert_all(&open_writer(&store), 0..200);
    assert_eq!(acl_of(&store.join("0001.filter")), None);

    set_acl(&store.join("0000.filter"), ACL, &acl(NOBODY, 0));
    insert_all(&open_writer(&store), 0..500);
    for name in ["MANIFEST", "0002.filter"] {
        assert_eq!(acl_of(&store.join(name)), Some(acl(NOBODY, 0)), "{name}");
    }
}

#[test]
fn a_replacement_keeps_the_directorys_sticky_bit_and_list() {
    let (place, store) = scratch();
    let copy = place.path().join("copy");
    drop(store_with(&store, &options(0.01, 100), 0..10));
    fs::create_dir(&copy).unwrap();
    set_acl(&copy, ACL, &acl(NOBODY, 0));
    files::set_mode(&copy, 0o1750);
    let before = acl_of(&copy).unwrap();
    for _ in 0..2 {
        snapshot(&store, &copy, &ShipOptions::new().replace(true), |_, _| ()).unwrap();
        assert_eq!(fs::metadata(&copy).unwrap().mode() & 0o7777, 0o1750);
        assert_eq!(acl_of(&copy).unwrap(), before);
    }
}

#[test]
fn a_group_that_cannot_be_set_does_not_pass_its_rights_to_another() {
    play("writer", |store| open_writer(store).close().unwrap());
    let (_scratch, store) = scratch();
    let (first, manifest) = (store.join("0000.filter"), store.join("MANIFEST"));
    // In this namespace, the user has a name and no group has.
    let write = || Child::start(&["unshare", "--map-user=1"], "writer", &store).finish();
    let mode = || fs::metadata(&manifest).unwrap().mode() & 0o777;
    drop(store_with(&store, &options(0.01, 100), 0..10));
    files::set_mode(&first, 0o664);
    write();
    assert_eq!(mode(), 0o644);

    let user = rustix::process::geteuid().as_raw();
    set_acl(&first, ACL, &acl(user, 6));
    write();
    assert_eq!(acl_of(&manifest), Some(acl(user, 0)));

    // Nor does a list that cannot be set pass its mask to the group.
    set_acl(&first, ACL, &acl(user + 1, 0));
    write();
    assert_eq!((mode(), acl_of(&manifest)), (0o600, None));
}
