//! What counts as a key.

use std::io::Write;

use everbloom::Reader;
use flate2::write::GzEncoder;

use crate::sandbox::{Sandbox, lines};

pub const DEDUPE: &str = "rm -rf s; everbloom dedupe s --error-rate 1e-12 --capacity 1k";

pub fn gzip(text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_ref()).unwrap();
    encoder.finish().unwrap()
}

pub fn zstd(text: impl AsRef<[u8]>) -> Vec<u8> {
    zstd::encode_all(text.as_ref(), 1).unwrap()
}

pub fn utf16(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
    let marked = format!("\u{feff}{text}");
    marked.encode_utf16().flat_map(order).collect()
}

/// Dedupes `input` into a fresh store, which must then have just `keys`. Gives the output.
#[track_caller]
pub fn printed(name: &str, input: &[u8], flags: &str, keys: &[impl AsRef<[u8]>]) -> Vec<u8> {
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
    let csv = b"1,a,x\n2,b\r\n3,a,y\n6,b,w\n";
    let output = printed("csv", csv, "-f2 -d,", &["a", "b"]);
    assert_eq!(output, b"1,a,x\n2,b\r\n");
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
        (b"BZh\n".to_vec(), "BZh"),
        (b"\x1f\n".to_vec(), "\x1f"),
        ("\u{feff}a\n".into(), "a"),
        (utf16("é\n", u16::to_le_bytes), "é"),
    ] {
        let mut dedupe = sandbox.start("everbloom dedupe s -n --error-rate 1% --capacity 9");
        dedupe.send(sent);
        assert_eq!(dedupe.line().unwrap(), line);
    }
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

#[test]
fn trim_ignores_the_spaces_around_a_key() {
    let list = b"oak \n\toak\n  \noak\n o k \n";
    let all = ["oak ", "\toak", "  ", "oak", " o k "];
    assert_eq!(printed("list", list, "", &all), list);
    assert_eq!(
        printed("list", list, "--trim", &["oak", "o k"]),
        b"oak \n o k \n"
    );
    let csv = b"n, id\n1, oak\n2,\"oak \"\n";
    assert_eq!(
        printed("csv", csv, "--column id --trim", &["oak"]),
        b"n, id\n1, oak\n"
    );
    let json = br#"{"a": " oak\n", "b": "x "}"#;
    printed("json", json, "--json-field a,b --trim", &["3:oak,1:x,"]);
}

/// Stores hold these bytes, and programs make them, so they must never change.
#[test]
fn several_parts_are_joined_as_netstrings() {
    let keys = [
        "2:ab,1:c,",
        "1:a,2:bc,",
        "0:,2:é,",
        "2:é,0:,",
        "12:1:a,2:bc,abc,1:7,",
    ];
    let csv = "b,a\nc,ab\nbc,a\né,\n,é\n7,\"1:a,2:bc,abc\"\n";
    printed("csv", csv.as_bytes(), "--column a,b", &keys);
    printed("csv", csv.as_bytes(), "--header -d, -f2,1", &keys);
    let json = r#"{"b":"c","a":"ab"}
        {"a":"a","b":"bc"}
        {"a":null,"b":"é"}
        {"a":"é","b":""}
        {"a":"1:a,2:bc,abc","b":7}"#;
    printed("json", json.as_bytes(), "--json-field a,b", &keys);
}

#[test]
fn a_record_without_a_key_stops_the_run_or_passes_or_is_dropped() {
    let sandbox = Sandbox::new();
    for (flags, header, keyed, keyless) in [
        ("-f2", "", "1\ta\n", "2\t\n"),
        ("-f2", "", "1\ta\n", "2\n"),
        ("-f2 --trim", "", "1\ta\n", "2\t \n"),
        ("--column id", "n,id\n", "1,a\n", "2,\"\"\n"),
        ("--column n,id", "n,id\n", "1,a\n", ",\n"),
        ("--column n,id", "n,id\n", "1,a\n", "2\n"),
        (
            "--json-field u.id",
            "",
            "{\"u\":{\"id\":1}}\n",
            "{\"u\":{\"id\":null}}\n",
        ),
        (
            "--json-field u.id",
            "",
            "{\"u\":{\"id\":1}}\n",
            "{\"u\":{\"id\":\"\"}}\n",
        ),
        (
            "--json-field u.id",
            "",
            "{\"u\":{\"id\":1}}\n",
            "{\"u\":null,\"id\":2}\n",
        ),
        ("--json-field a,b", "", "{\"a\":1,\"b\":2}\n", "{\"a\":3}\n"),
    ] {
        sandbox.write(
            "rows",
            [header, keyless, keyed, keyless, keyed, keyless].concat(),
        );
        let line = format!("line {}", 1 + header.lines().count());
        sandbox.fails(
            &format!("{DEDUPE} rows {flags}"),
            &["\"rows\"", &line, "--missing"],
        );
        let run = |command: &str, action| {
            sandbox.ok(&format!("{command} rows {flags} --missing {action}"))
        };
        assert_eq!(run(DEDUPE, "drop"), [header, keyed].concat());
        assert_eq!(
            run(DEDUPE, "pass"),
            [header, keyless, keyed, keyless, keyless].concat()
        );
        let all_keyless = [header, &keyless.repeat(3)].concat();
        assert_eq!(run("everbloom dedupe s", "pass"), all_keyless);
        assert_eq!(run("everbloom check s -v", "pass"), all_keyless);
        assert_eq!(run("everbloom check s -vc", "pass"), "3\n");
        assert_eq!(
            run("everbloom check s", "pass"),
            [header, keyed, keyed].concat()
        );
        assert_eq!(run("! everbloom check s -vc", "drop"), "0\n");
        run("everbloom add s", "pass");
        assert_eq!(sandbox.info("s")["keys"], 1);
    }
}

#[test]
fn dropping_every_record_is_worth_a_warning() {
    let script =
        format!(r#"echo '{{"id":1}}' >in; {DEDUPE} in --json-field ID --missing drop 2>&1"#);
    assert!(
        Sandbox::new()
            .ok(&script)
            .starts_with("warning: no record has a key")
    );
}

#[test]
fn options_that_contradict_each_other_are_refused() {
    let sandbox = Sandbox::new();
    for flags in [
        "--column a -f1",
        "--column a --json-field a",
        "--json-field a --header",
        "--json-field a -d,",
        "-f1 --quotes --no-quotes",
        "-d,",
        "--no-quotes",
        "--column a,,b",
        "--column a,a",
        "--column a -d '\"'",
    ] {
        sandbox.fails(&format!("{DEDUPE} {flags}"), &["error"]);
        assert!(!sandbox.path("s").exists(), "{flags}");
    }
}

/// JSON is parsed on several threads, a batch each.
#[test]
fn json_lines_keep_their_order_and_their_numbers_across_batches() {
    let sandbox = Sandbox::new();
    let rows: String = (0..200_000)
        .map(|id| format!("{{\"id\": {id}}}\n"))
        .collect();
    sandbox.write(
        "rows",
        format!("{rows}\n{{\"id\": true}}\n{}", rows.replace(": ", ": -")),
    );
    let words = ["\"rows\"", "line 200002", "boolean"];
    assert!(sandbox.fails(&format!("{DEDUPE} rows --json-field id"), &words) == rows);
}
