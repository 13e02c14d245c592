//! Tables: quotes, headers, and what is refused.

use std::collections::HashSet;

use crate::input::{DEDUPE, printed, utf16};
use crate::sandbox::Sandbox;

/// Dedupes the file `rows`, which must fail with all of `words`.
#[track_caller]
fn refused(rows: impl AsRef<[u8]>, flags: &str, words: &[&str]) {
    let sandbox = Sandbox::new();
    sandbox.write("rows", rows);
    sandbox.fails(
        &format!("{DEDUPE} rows {flags}"),
        &[&["\"rows\""], words].concat(),
    );
}

#[test]
fn a_comma_or_a_semicolon_means_csv_and_other_delimiters_split_as_cut_does() {
    let rows = "A,\"Austin, TX\",1\nB,\"Dallas, TX\",2\n";
    let with = |delimiter| rows.replace(',', delimiter).into_bytes();
    for (delimiter, flags) in [(",", "-d,"), (";", "-d';'"), ("\t", "--quotes")] {
        let rows = with(delimiter);
        assert_eq!(
            printed("rows", &rows, &format!("-f3 {flags}"), &["1", "2"]),
            rows
        );
    }
    for (delimiter, flags) in [(",", "-d, --no-quotes"), ("\t", ""), ("|", "-d'|'")] {
        printed(
            "rows",
            &with(delimiter),
            &format!("-f3 {flags}"),
            &[" TX\""],
        );
    }
}

#[test]
fn random_tables_give_the_rows_that_a_set_does() {
    let mut random = fastrand::Rng::with_seed(7);
    let pieces = [
        "a", "b", "é", "\"", ",", ";", "\t", "\n", "\r\n", "\r", " ", "\u{feff}",
    ];
    for (delimiter, line_end) in [(",", "\n"), (";", "\r\n"), ("\t", "\n"), (",", "\r\r\n")] {
        let mut input = ["n", "\"the\nkey\"", "last"].join(delimiter) + line_end;
        let mut expected = input.clone();
        let mut keys = HashSet::new();
        for _ in 0..30_000 {
            let fields = [0, 1, 0].map(|least| {
                let length = if random.u32(..3000) == 0 {
                    3000
                } else {
                    random.usize(least..5)
                };
                String::from_iter((0..length).map(|_| random.choice(pieces).unwrap()))
            });
            let written = fields.each_ref().map(|field| {
                let is_plain = !field.contains(['"', '\n', '\r']) && !field.contains(delimiter);
                match is_plain && random.bool() {
                    true => field.clone(),
                    false => format!("\"{}\"", field.replace('"', "\"\"")),
                }
            });
            let record = written.join(delimiter) + line_end;
            input += &record;
            input += &line_end.repeat((random.u32(..50) == 0).into());
            if keys.insert(fields[1].clone()) {
                expected += &record;
            }
        }
        let flags = format!("--column 'the\nkey' -d '{delimiter}'");
        let keys = Vec::from_iter(keys);
        assert!(printed("rows", input.as_bytes(), &flags, &keys) == expected.as_bytes());
        let sandbox = Sandbox::new();
        sandbox.write("rows", &input);
        sandbox.ok(&format!("cat rows | ({DEDUPE} {flags}) >out"));
        assert!(sandbox.read("out") == expected);
    }
}

#[test]
fn every_way_of_saving_a_table_gives_the_same_keys() {
    let keys = ["5\" nail", "é"];
    let clean = "n,id\n1,5\" nail\n2,é\n";
    for (input, flags) in [
        (clean.into(), ""),
        (clean.trim_end().into(), ""),
        (format!("\n\r\n{clean}\n").into(), ""),
        (clean.replace('\n', "\r\n").into(), ""),
        (clean.replace('\n', "\n  \n").into(), ""),
        (clean.replace('\n', ",\n").into(), ""),
        (clean.replace("nail", "nail,,").into(), ""),
        (clean.replace("id", "id,more").into(), ""),
        (clean.replace("id", "id,n").into(), ""),
        (clean.replace('\n', "\0").into(), "-z"),
        (
            "\u{feff}\"n\",\"id\"\r\n1,\"5\"\" nail\"\r\n2,\"é\"".into(),
            "",
        ),
        (format!("sep=;\r\n{}", clean.replace(',', ";")).into(), ""),
        (
            utf16(&clean.replace(',', "\t"), u16::to_le_bytes),
            r"-d '\t'",
        ),
    ] {
        let input: Vec<u8> = input;
        printed("rows", &input, &format!("--column id {flags}"), &keys);
    }
    printed("rows", b"\"a,b\",c\n1,2\n", r"--column 'a\,b'", &["1"]);
    let wide = format!("{0}id\n{0}\"k\"\n", "x,".repeat(5000));
    printed("rows", wide.as_bytes(), "--column id", &["k"]);
    printed(
        "rows",
        "a,1\n\u{feff}b,\"2\"\n".as_bytes(),
        "-f1 -d,",
        &["a", "\u{feff}b"],
    );
}

#[test]
fn the_header_is_printed_once_a_run_and_never_stored() {
    let sandbox = Sandbox::new();
    sandbox.write("one", "id,n\na,1\n");
    sandbox.write("two", "\u{feff}\"id\",n\r\na,2\r\nid,3\r\n");
    sandbox.write("bare", "id,n");
    sandbox.write("empty", "");
    for flags in ["--column id", "--header -f1 -d,"] {
        assert_eq!(
            sandbox.ok(&format!("{DEDUPE} {flags} empty bare one")),
            "id,n\na,1\n"
        );
        let again = format!("everbloom dedupe s {flags}");
        assert_eq!(sandbox.ok(&format!("{again} one two")), "id,n\nid,3\r\n");
        assert_eq!(sandbox.ok(&format!("{again} bare")), "id,n\n");
        sandbox.ok(&format!(
            "rm -f all; {DEDUPE} {flags} one >>all; {again} two >>all"
        ));
        assert_eq!(sandbox.read("all"), "id,n\na,1\nid,3\r\n");
    }
    let summary =
        sandbox.ok("everbloom build b one one --column id --error-rate 1e-9 --summary 2>&1");
    assert!(summary.starts_with("2 lines read"), "{summary}");
}

#[test]
fn a_header_alone_makes_each_whole_record_a_key() {
    let rows = b"a,b\n1,\"x\ny\"\n2,\"x\ny\"\n1,\"x\ny\"\n";
    let output = printed("rows", rows, "--header", &["1,\"x\ny\"", "2,\"x\ny\""]);
    assert_eq!(output, b"a,b\n1,\"x\ny\"\n2,\"x\ny\"\n");
}

#[test]
fn files_may_not_disagree_on_the_header() {
    let sandbox = Sandbox::new();
    sandbox.write("one", "id,n\n");
    for other in ["n,id\n", "id,n,more\n", "a,1\n", "sep=;\nid;n\n"] {
        sandbox.write("two", other);
        let words = ["\"two\"", "earlier file's has \"id\", \"n\""];
        sandbox.fails(&format!("{DEDUPE} --column id one two"), &words);
    }
}

#[test]
fn a_header_that_does_not_fit_is_shown() {
    refused(
        "a,b\n",
        "--column id",
        &["line 1", "no column \"id\"", "\"a\", \"b\""],
    );
    refused("id;n\n", "--column id", &["\"id;n\"", "--delimiter ';'"]);
    refused("id,n\n", "--header -f1", &["\"id,n\"", "--delimiter ','"]);
    refused("a,b\n", "--header -f3 -d,", &["no field 3", "\"a\", \"b\""]);
    refused("n, id\n", "--column id", &["\" id\"", "--trim"]);
    refused("n,ID\n", "--column id", &["\"ID\"", "case"]);
    refused("Sales\nid,n\n", "--column id", &["\"Sales\"", "title"]);
    refused("Sales\nid,n\n", "--header -f1 -d,", &["line 2", "title"]);
    refused("id,n,id\n", "--column id", &["twice", "1 and 3"]);
    refused("sep=;\nid;n\n", "--column id -d,", &["delimiter is ';'"]);
    refused("\x1b[2J\n", "--column id", &[r"\u{1b}[2J"]);
}

#[test]
fn what_would_have_to_be_guessed_is_refused_with_its_line() {
    for (record, word) in [
        ("3,\"open\n4,x\n", "never closed"),
        ("3,\"open\"\"", "never closed"),
        ("3,\"a\"b\n", "after its closing quote"),
        ("\"a\"b\"\",\"\",\n", "after its closing quote"),
        ("3,\"a\" \n", "after its closing quote"),
        ("3,\"open\n4,\"x\"\n", "to line 6"),
        ("3, \"a, b\"\n", "space before"),
        ("3,a\r4,b\n", "CR alone"),
        ("3,\"a\"\r4,b\n", "CR alone"),
    ] {
        for flags in ["--column id", "-f1 -d,"] {
            refused(
                format!("id,n\n1,\"two\nlines\"\n\n{record}"),
                flags,
                &["line 5", word],
            );
        }
    }
    refused(
        "city,id\nAustin, TX,1\n",
        "--column id",
        &["line 2", "3 fields"],
    );
    refused("id,n\r1,\"a\nb\"\r", "--column id", &["CR alone"]);
    refused(
        "id\tn\r1\ta\r",
        "--column id -d'\t' --no-quotes",
        &["CR alone"],
    );
}

#[test]
fn an_open_quote_is_given_up_after_16_mib() {
    let script = format!(r#"(printf 'a,1\nb,"'; yes) | ({DEDUPE} -f1 -d,)"#);
    Sandbox::new().fails(&script, &["line 2", "16 MiB", "never closed"]);
}

#[test]
fn a_record_on_a_pipe_is_answered_when_its_quote_closes() {
    let sandbox = Sandbox::new();
    let mut dedupe = sandbox.start("everbloom dedupe s --error-rate 1e-9 --capacity 9 --column a");
    dedupe.send("a\n\"x\n");
    assert_eq!(dedupe.line().unwrap(), "a");
    dedupe.send("y\"\n");
    assert_eq!(
        [dedupe.line().unwrap(), dedupe.line().unwrap()],
        ["\"x", "y\""]
    );
}
