//! Release 0.1 knows no windows, and must leave them alone.

use std::path::Path;
use std::process::Command;

use everbloom::{Options, Writer};

use crate::flushes::alone;
use crate::old::Old;
use crate::stores::{assert_has, insert, scratch};

fn checksums(directory: &Path) -> Vec<u8> {
    let mut find = Command::new("find");
    find.arg(directory)
        .args(["-print", "-type", "f", "-exec", "cksum", "{}", ";"]);
    find.output().unwrap().stdout
}

#[test]
fn it_refuses_a_window_as_too_new_and_changes_nothing() {
    for keys in [0, 50] {
        let (_alone, (directory, path)) = (alone(), scratch());
        let options = Options::new().error_rate(1e-9).window_keys(100);
        let writer = Writer::create(&path, &options).unwrap();
        insert(&writer, 0..keys);
        writer.close().unwrap();
        let (before, mut old) = (checksums(directory.path()), Old::start());
        assert!(String::from_utf8_lossy(&before).contains("GENERATIONS"));
        for command in [
            "ask", "bookmark", "verify", "write", "repair", "replace", "snapshot",
        ] {
            assert_eq!(old.call(command, 1, &path), "error TooNew", "{command}");
            assert!(checksums(directory.path()) == before, "{command}");
        }
        assert_has(&path, keys);
    }
}
