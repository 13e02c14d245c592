use rustix::process::Signal;

use crate::sandbox::{Sandbox, wait_until};

#[test]
fn a_file_and_a_pipe_carry_the_same_plain_tar() {
    let sandbox = Sandbox::with_store(2000);
    sandbox.ok("everbloom export s s.tar; everbloom export s - | cmp - s.tar");
    sandbox.ok("TMPDIR= everbloom export s /dev/stdout | cmp - s.tar");
    // The caller's descriptor must get the bytes, and not just the name that it was opened by.
    sandbox
        .ok("exec 3>held 4<held; ln -s /dev/fd/3 link; everbloom export s link; cmp - s.tar <&4");
    let listing =
        sandbox.ok("TZ=UTC tar --numeric-owner -tvf s.tar | awk '{print $1, $2, $4, $6}'");
    let expected = ["MANIFEST", "BOOKMARK", "0000.filter", "0001.filter"];
    assert_eq!(
        listing,
        expected
            .map(|name| format!("-rw-r--r-- 0/0 1970-01-01 {name}\n"))
            .concat()
    );
    sandbox.ok("mkdir by-hand; tar -xmf s.tar -C by-hand; diff -r s by-hand");
    for packer in ["cat", "gzip", "zstd -q", "xz", "bzip2"] {
        sandbox.ok(&format!(
            "{packer} <s.tar >packed; everbloom import packed a --replace"
        ));
        sandbox.ok("cat packed | everbloom import - b --replace; diff -r s a; diff -r s b");
    }
    assert_eq!(sandbox.ok("ls -A tmp"), "");
}

#[test]
fn takes_what_tar_made_of_a_closed_store_only() {
    let sandbox = Sandbox::with_store(2000);
    for arguments in ["s", "-C s .", "--format=pax ./s/", "--format=v7 s"] {
        sandbox.ok(&format!(
            "tar -c {arguments} | everbloom import - t --replace; diff -r s t"
        ));
    }
    let long = "x".repeat(120);
    sandbox.ok(&format!("cp -r s {long}"));
    for format in ["gnu", "pax"] {
        sandbox.ok(&format!(
            "tar -c --format={format} {long} | everbloom import - {format}"
        ));
    }
    let mut writer = sandbox.start("everbloom add s --max-log-size 0");
    writer.send("late\n");
    sandbox.wait_for_keys(2001);
    sandbox.fails(
        "tar -c s 2>/dev/null | everbloom import - u",
        &["not closed"],
    );
    sandbox.ok("everbloom export s - | everbloom import - u; echo late | everbloom check -q u");
}

#[test]
fn a_bad_download_leaves_the_old_store() {
    let sandbox = Sandbox::with_store(2000);
    sandbox.ok("everbloom export s s.tar; gzip -k s.tar; everbloom import s.tar served");
    let before = (sandbox.listing(), sandbox.info("served"));
    for (download, words) in [
        ("true", "empty"),
        ("echo '<html>404'", "<html>404"),
        ("head -c 30000 s.tar", "cut short"),
        ("head -c -1 s.tar", "cut short"),
        ("head -c -4 s.tar.gz", "gzip"),
        ("cat s.tar s.tar", "follow"),
        ("tar -c keys", "\"keys\""),
    ] {
        let script = format!("{download} 2>/dev/null | everbloom import - served --replace");
        let output = sandbox.run(&script);
        assert!(!String::from_utf8_lossy(&output.stderr).contains("repair"));
        sandbox.fails(&script, &["standard input", words]);
    }
    sandbox.fails("everbloom import s.tar served", &["--replace"]);
    sandbox.fails(
        "everbloom import missing.tar served --replace",
        &["missing.tar"],
    );
    sandbox.fails("everbloom import s other", &["snapshot"]);
    sandbox.fails("everbloom import s.tar -", &["directory"]);
    assert_eq!((sandbox.listing(), sandbox.info("served")), before);
}

#[test]
fn an_export_replaces_only_an_earlier_one_unless_told() {
    let sandbox = Sandbox::with_store(10);
    sandbox.ok("touch s.tar; everbloom export s s.tar; everbloom export s s.tar");
    sandbox.fails("everbloom export s keys", &["\"keys\"", "--replace"]);
    sandbox.ok("echo other >MANIFEST; tar -cf other.tar MANIFEST keys; ln -s nothing link");
    sandbox.fails("everbloom export s other.tar", &["--replace"]);
    sandbox.fails("everbloom export s link", &["link to nothing"]);
    sandbox.fails("everbloom export s new/", &["is a directory"]);
    sandbox.fails("everbloom export s tmp --replace", &["is a directory"]);
    sandbox.fails(
        "everbloom export s s/MANIFEST --replace",
        &["inside the store"],
    );
    sandbox.fails(
        "TMPDIR=nowhere everbloom export s -",
        &["nowhere", "TMPDIR"],
    );
    sandbox.fails(
        "everbloom export s - >/dev/full",
        &["standard output", "No space"],
    );
    sandbox.ok("everbloom check -q s keys; everbloom export s keys --replace; cmp keys s.tar");
}

#[test]
fn a_running_check_moves_to_each_import() {
    let sandbox = Sandbox::with_store(10);
    sandbox.ok("everbloom export s - | everbloom import - served");
    let mut check = sandbox.start("everbloom check served");
    check.send("key-1\n");
    assert_eq!(check.line().unwrap(), "key-1");
    sandbox.ok(
        "echo late | everbloom add s; everbloom export s - | everbloom import - served --replace",
    );
    wait_until("the new key is found", || {
        check.send("late\nkey-1\n");
        check.line().unwrap() == "late"
    });
}

#[test]
fn a_signal_ends_a_stalled_pipe_and_leaves_nothing() {
    let sandbox = Sandbox::new();
    sandbox.ok("everbloom create s --error-rate 1%; everbloom export s s.tar");
    let before = sandbox.listing();
    let mut import = sandbox.start("everbloom import - copy");
    import.send(&std::fs::read(sandbox.path("s.tar")).unwrap()[..1_500_000]);
    wait_until("it has begun", || {
        sandbox.ok("find . -mindepth 2 -name BOOKMARK | wc -l") == "2\n"
    });
    import.stop(Signal::TERM);

    for file in ["-", "/dev/stdout"] {
        let mut export = sandbox.start(&format!("everbloom export s {file}"));
        export.first_byte();
        export.stop(Signal::TERM);
    }
    assert_eq!(sandbox.ok("everbloom export s - | head -c 8"), "MANIFEST");
    assert_eq!(sandbox.listing(), before);
}
