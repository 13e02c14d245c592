//! Input that is not plain text.

use std::fs::File;
use std::io::{Read, Write};

use flate2::write::GzEncoder;

use crate::input::{DEDUPE, gzip, printed, zstd};
use crate::sandbox::{Sandbox, lines};

fn read_all(mut encoder: impl Read) -> Vec<u8> {
    let mut packed = Vec::new();
    encoder.read_to_end(&mut packed).unwrap();
    packed
}

/// `text` in each format, with the format's usual extension.
fn packed(text: impl AsRef<[u8]>) -> [(&'static str, Vec<u8>); 4] {
    let text = text.as_ref();
    let bzip2 = bzip2::read::BzEncoder::new(text, bzip2::Compression::fast());
    [
        ("gz", gzip(text)),
        ("zst", zstd(text)),
        ("xz", read_all(liblzma::read::XzEncoder::new(text, 0))),
        ("bz2", read_all(bzip2)),
    ]
}

#[test]
fn each_format_is_known_by_its_content() {
    let sandbox = Sandbox::new();
    let text = lines(0..3000);
    for (extension, bytes) in packed(&text) {
        for name in [
            "list",
            "list.txt",
            "list.gz",
            &format!("list.{extension}.1"),
        ] {
            sandbox.write(name, &bytes);
            assert!(
                sandbox.ok(&format!("{DEDUPE} {name}")) == text,
                "{extension} {name}"
            );
        }
        for feed in ["cat list", "dd if=list bs=1 2>/dev/null"] {
            assert!(
                sandbox.ok(&format!("{feed} | ({DEDUPE})")) == text,
                "{extension}"
            );
        }
        assert!(
            sandbox.ok(&format!("{DEDUPE} <list")) == text,
            "{extension}"
        );
    }
}

#[test]
fn members_padding_and_layers_are_read_to_the_end() {
    let (front, empty, back) = (packed("a\nb"), packed(""), packed("c\nd\n"));
    for (index, (name, front)) in front.iter().enumerate() {
        let mut bytes = [&empty[index].1[..], front, &empty[index].1, &back[index].1].concat();
        if *name != "zst" {
            bytes.extend([0; 100_000]);
        }
        assert_eq!(printed(name, &bytes, "", &["a", "bc", "d"]), b"a\nbc\nd\n");
        assert_eq!(
            printed(name, &gzip(&bytes), "", &["a", "bc", "d"]),
            b"a\nbc\nd\n"
        );
        assert_eq!(printed(name, &empty[index].1, "", &[""; 0]), b"");
    }
    let deep = (0..5).fold(b"a\n".to_vec(), |bytes, _| gzip(bytes));
    let sandbox = Sandbox::new();
    sandbox.write("deep", deep);
    sandbox.fails(&format!("{DEDUPE} deep"), &["more than 4 times"]);
}

#[test]
fn zstd_may_have_skippable_frames_and_the_longest_window() {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.window_log(31).unwrap();
    encoder.write_all(b"a\n").unwrap();
    encoder.flush().unwrap();
    let skippable = [&b"\x5e\x2a\x4d\x18\x00\x10\0\0"[..], &[b'\n'; 4096]].concat();
    let bytes = [
        skippable.clone(),
        encoder.finish().unwrap(),
        skippable,
        zstd("b\n"),
    ]
    .concat();
    assert_eq!(printed("long", &bytes, "", &["a", "b"]), b"a\nb\n");
}

#[test]
fn a_cut_damaged_or_extended_file_is_an_error_and_gives_no_half_line() {
    let sandbox = Sandbox::new();
    let whole = lines(0..50_000);
    for (extension, bytes) in packed(&whole) {
        let cuts = [10, bytes.len() / 2, bytes.len() - 1].map(|length| bytes[..length].to_vec());
        let extended = [&bytes[..], b"appended as text\n"].concat();
        for bad in cuts.into_iter().chain([extended]) {
            sandbox.write("bad", bad);
            let output = sandbox.fails(&format!("{DEDUPE} bad"), &["\"bad\"", "cut short"]);
            assert!(whole.starts_with(&output), "{extension}");
        }
    }
    let mut damaged = gzip(&whole);
    *damaged.iter_mut().nth_back(5).unwrap() ^= 1;
    sandbox.write("bad", damaged);
    sandbox.fails(&format!("{DEDUPE} bad"), &["gzip", "damaged"]);
}

#[test]
fn a_compressed_name_on_text_is_an_error() {
    let sandbox = Sandbox::with_store(3);
    for name in [
        "l.gz",
        "l.GZ",
        "l.csv.zstd",
        "l.xz",
        "l.bz2",
        "l.gz.1",
        "l.zip",
    ] {
        for (text, shown) in [("<html>404</html>\n", "<html>"), ("", "is empty")] {
            sandbox.write(name, text);
            let build =
                format!("everbloom build s {name} --error-rate 1e-6 --replace --allow-empty");
            sandbox.fails(&build, &[name, shown]);
        }
    }
    assert_eq!(sandbox.info("s")["keys"], 3);
    for name in ["gz", "l.gz.txt", "l.1"] {
        printed(name, b"a\n", "", &["a"]);
    }
}

#[test]
fn archives_and_binary_tables_are_refused_by_name() {
    let sandbox = Sandbox::new();
    sandbox.write("list", lines(0..10));
    sandbox.ok("tar cf archive list");
    let tar = std::fs::read(sandbox.path("archive")).unwrap();
    let mut unsigned_tar = tar.clone();
    unsigned_tar[257..265].fill(0);
    for (name, bytes) in [
        ("tar", &tar[..]),
        ("tar", &unsigned_tar),
        ("DuckDB", b"checksumDUCK\x40\0\0\0"),
        ("HDF5", b"\x89HDF\r\n\x1a\n\0"),
        ("zip", b"PK\x03\x04\x0a\0\0\0\0\0"),
        ("7-Zip", b"7z\xbc\xaf\x27\x1c\0\x04"),
        ("LZ4", b"\x04\x22\x4d\x18\x64\x40\xa7"),
        ("LZMA", b"]\0\0\x80\0\xff\xff"),
        ("Parquet", b"PAR1\x15\x04\x15\x10"),
        ("Avro", b"Obj\x01\x04\x14avro.codec"),
        ("Arrow", b"ARROW1\0\0\xff\xff"),
        ("ORC", b"ORC\x11\0\0\n\x06"),
        ("SQLite", b"SQLite format 3\0\x10\0"),
        ("Office", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\0\0"),
    ] {
        for bytes in [bytes.to_vec(), gzip(bytes)] {
            sandbox.write("data", bytes);
            for script in [
                format!("{DEDUPE} data"),
                format!("cat data | ({DEDUPE} -z)"),
            ] {
                assert_eq!(sandbox.fails(&script, &[name, "not lines of text"]), "");
            }
        }
    }
}

#[test]
fn text_that_starts_like_a_signature_is_text() {
    let as_if_tar = format!("{}ustar", "x".repeat(257));
    for first in [
        "BZh",
        "BZh9",
        "BZh91AY",
        "PAR1",
        "PK00",
        "ORC",
        "ARROW1",
        "LZIP",
        "MZ",
        "%PDF-1",
        "!<arch>",
        "070701",
        "P*M",
        "SQLite format 3",
        "PAR1\x01x",
        &as_if_tar,
    ] {
        printed(
            "list",
            format!("{first}\nb\n").as_bytes(),
            "",
            &[first, "b"],
        );
    }
    printed("names", b"PAR1\0ORC\0", "-z", &["PAR1", "ORC"]);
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
