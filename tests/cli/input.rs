//! What counts as a key.

use std::fs::File;
use std::io::Write;

use everbloom::Reader;
use flate2::write::GzEncoder;

use crate::sandbox::{Sandbox, lines};

const DEDUPE: &str = "rm -rf s; everbloom dedupe s --error-rate 1e-12 --capacity 1k";

fn gzip(text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_ref()).unwrap();
    encoder.finish().unwrap()
}

fn zstd(text: impl AsRef<[u8]>) -> Vec<u8> {
    zstd::encode_all(text.as_ref(), 1).unwrap()
}

fn utf16(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
    let marked = format!("\u{feff}{text}");
    marked.encode_utf16().flat_map(order).collect()
}

/// Dedupes `input` into a fresh store, which must then have just `keys`. Gives the output.
#[track_caller]
fn printed(name: &str, input: &[u8], flags: &str, keys: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let sandbox = Sandbox::new();
    sandbox.write(name, input);
    let output = sandbox.run(&format!("{DEDUPE} {name} {flags}"));
    assert!(output.status.success(), "{name}: {output:?}");
    let reader = Reader::open(sandbox.path("s")).unwrap();
    assert_eq!(reader.stats().unwrap().keys, keys.len() as u64, "{name}");
    assert!(
        keys.iter().all(|key| reader.contains(key).unwrap()),
        "{name}"
    );
    output.stdout
}

#[test]
fn every_way_of_saving_a_list_gives_the_same_keys() {
    let clean = format!("é 𝄞\n{}", lines(0..40_000));
    let keys: Vec<_> = clean.lines().collect();
    let crlf = clean.replace('\n', "\r\n");
    let (front, back) = clean.as_bytes().split_at(100_001);
    for (name, input, output) in [
        ("clean", clean.clone().into_bytes(), &clean),
        ("crlf", crlf.clone().into(), &crlf),
        ("unended", clean.trim_end().into(), &clean),
        ("gaps", clean.replace('\n', "\n\n\r\n").into(), &clean),
        ("bom", format!("\u{feff}{clean}").into(), &clean),
        ("utf16le", utf16(&crlf, u16::to_le_bytes), &crlf),
        ("utf16be", utf16(&clean, u16::to_be_bytes), &clean),
        ("utf16.GZ", gzip(utf16(&clean, u16::to_le_bytes)), &clean),
        ("members.gz", [gzip(front), gzip(back)].concat(), &clean),
        ("frames.zst", [zstd(front), zstd(back)].concat(), &clean),
    ] {
        assert!(
            printed(name, &input, "", &keys) == output.as_bytes(),
            "{name}"
        );
    }
}

#[test]
fn other_bytes_pass_through() {
    let keys: [&[u8]; 6] = [
        b"\xef\xbbx",
        b"a\0b",
        b"\xff\xfe",
        b" a ",
        b"a\rb",
        b"\xef\xbb\xbfa",
    ];
    let input = [keys.join(&b'\n'), b"\n".into()].concat();
    assert_eq!(printed("raw", &input, "", &keys), input);
    assert_eq!(printed("short", b"\xef", "", &[b"\xef"]), b"\xef\n");
}

#[test]
fn nul_terminated_keys_are_taken_as_they_are() {
    let keys: [&[u8]; 3] = [b"\xff\xfea\nb", b"c\r", b"c"];
    let output = printed("names", b"\xff\xfea\nb\0c\r\0\0c\r\0c", "-z", &keys);
    assert_eq!(output, b"\xff\xfea\nb\0c\r\0c\0");
}

#[test]
fn a_field_is_the_key_and_the_whole_line_is_printed() {
    let csv = b"1,a,x\n2,b\r\n3,a,y\n4,,z\n5,\n6,b,w\n";
    let output = printed("csv", csv, "-f2 -d,", &["a", "b", ""]);
    assert_eq!(output, b"1,a,x\n2,b\r\n4,,z\n");
    assert_eq!(
        printed("tsv", b"a\t1\na\nb", "-f1", &["a", "b"]),
        b"a\t1\nb\n"
    );
}

#[test]
fn a_missing_field_stops_the_run() {
    let sandbox = Sandbox::new();
    sandbox.write("rows", "1\ta\n\n2,b\n3\tc\n");
    let words = ["\"rows\"", "line 3", "--delimiter"];
    assert_eq!(
        sandbox.fails(&format!("{DEDUPE} rows -f2"), &words),
        "1\ta\n"
    );
}

#[test]
fn files_do_not_run_into_each_other() {
    let sandbox = Sandbox::new();
    sandbox.write("one", "a\nb");
    sandbox.write("two", "\u{feff}c\nb");
    assert_eq!(sandbox.ok(&format!("{DEDUPE} one - two <two")), "a\nb\nc\n");
}

#[test]
fn a_line_may_have_16_mib_and_no_more() {
    let sandbox = Sandbox::new();
    let longest = "x".repeat(16 << 20);
    sandbox.write("long", format!("a\n{longest}\r\n\n{longest}x\nb\n"));
    let output = sandbox.fails(&format!("{DEDUPE} long"), &["line 4", "16 MiB"]);
    assert!(output == format!("a\n{longest}\r\n"));
    sandbox.fails(&format!("{DEDUPE} /dev/zero"), &["line 1", "16 MiB"]);
}

#[test]
fn a_truncated_archive_is_an_error_and_gives_no_half_line() {
    let sandbox = Sandbox::new();
    let whole = lines(0..100_000);
    for (name, archive) in [("cut.gz", gzip(&whole)), ("cut.zst", zstd(&whole))] {
        for length in [0, 5, archive.len() / 2, archive.len() - 1] {
            sandbox.write(name, &archive[..length]);
            let output = sandbox.fails(&format!("{DEDUPE} {name}"), &[name]);
            assert!(whole.starts_with(&output));
        }
    }
}

#[test]
fn the_output_and_directories_are_refused_as_input() {
    let sandbox = Sandbox::with_store(5);
    for command in ["check s keys", "check s <keys", "dedupe s ./keys"] {
        sandbox.fails(&format!("everbloom {command} >>keys"), &["also the output"]);
    }
    assert_eq!(sandbox.read("keys"), lines(0..5));
    sandbox.fails("everbloom check keys s", &["\"s\"", "directory"]);
}

#[test]
fn a_whole_line_never_waits_for_more_input() {
    let sandbox = Sandbox::new();
    for (sent, line) in [
        (b"a\n".to_vec(), "a"),
        (b"a\nunfinished".to_vec(), "a"),
        ("\u{feff}a\n".into(), "a"),
        (utf16("é\n", u16::to_le_bytes), "é"),
    ] {
        let mut dedupe = sandbox.start("everbloom dedupe s -n --error-rate 1% --capacity 9");
        dedupe.send(sent);
        assert_eq!(dedupe.line().unwrap(), line);
    }
}

#[test]
fn compressed_fifos_stream() {
    let sandbox = Sandbox::with_store(0);
    sandbox.ok("mkfifo live.gz live.zst");
    let mut dedupe = sandbox.start("everbloom dedupe s live.gz live.zst");
    let mut stream = |encoder: &mut dyn Write, lines: [&str; 2]| {
        for line in lines {
            writeln!(encoder, "{line}").unwrap();
            encoder.flush().unwrap();
            assert_eq!(dedupe.line().unwrap(), line);
        }
    };
    let fifo = |name| File::create(sandbox.path(name)).unwrap();
    stream(
        &mut GzEncoder::new(fifo("live.gz"), <_>::default()),
        ["a", "b"],
    );
    stream(
        &mut zstd::Encoder::new(fifo("live.zst"), 1)
            .unwrap()
            .auto_finish(),
        ["c", "d"],
    );
    assert!(dedupe.finish().success());
}

#[test]
fn lines_that_end_with_cr_alone_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("list", "a\rb\r");
    assert_eq!(
        sandbox.fails(&format!("{DEDUPE} list"), &["\"list\"", "CR alone"]),
        ""
    );
    assert_eq!(printed("one", b"a\r", "", &["a"]), b"a\r\n");
}
