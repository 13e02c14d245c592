//! Keys from JSON objects.

use crate::input::{DEDUPE, printed};
use crate::sandbox::Sandbox;

#[test]
fn a_key_is_a_strings_text_or_a_number_as_written() {
    let cases: [(&str, &[u8]); 12] = [
        (r#"{"user":{"id":"plain"}}"#, b"plain"),
        (r#" { "user" : { "id" : 7 } } "#, b"7"),
        (r#"{"user":{"id":-1.50E+400}}"#, b"-1.50E+400"),
        (
            r#"{"user":{"id":123456789012345678901234567890}}"#,
            b"123456789012345678901234567890",
        ),
        (
            r#"{"user":{"id":"a\"\\\/\n\u00e9\ud834\udd1e"}}"#,
            "a\"\\/\né𝄞".as_bytes(),
        ),
        (r#"{"user":{"id":"\ud800"}}"#, b"\xed\xa0\x80"),
        (r#"{"user":{"id":"\udce9x"}}"#, b"\xed\xb3\xa9x"),
        (
            r#"{"us\u0065r":{"\u0069d":"escaped names"}}"#,
            b"escaped names",
        ),
        (r#"{"user.id":"dotted"}"#, b"dotted"),
        (r#"{"user":{"id":"twice","id":"twic\u0065"}}"#, b"twice"),
        (
            r#"{"\ud800":"\udc00","user":{"id":"beside surrogates"}}"#,
            b"beside surrogates",
        ),
        (
            r#"{"id":1,"use":{"id":2},"a":{"user":{"id":3}},"user":{"ids":4,"b":[{"id":5}],"id":6}}"#,
            b"6",
        ),
    ];
    let input = cases.map(|(line, _)| format!("{line}\r\n")).concat();
    let repeats = format!("{input} \n\n{input}{}", r#"{"user":{"id":"7"}}"#);
    let keys = cases.map(|(_, key)| key);
    let output = printed("events", repeats.as_bytes(), "--json-field user.id", &keys);
    assert_eq!(String::from_utf8(output).unwrap(), input);
}

#[test]
fn other_json_is_refused_with_its_line_and_cause() {
    let sandbox = Sandbox::new();
    for (line, cause) in [
        (r#"[{"u":{"id":1}}]"#, "jq -c '.[]'"),
        ("{\n\"u\": {\"id\": 1}\n}", "pretty-printed"),
        (r#"{"u":{"id":1},"cut":"sho"#, "cut short"),
        (r#"{"u":{"id":1}}{"u":{"id":2}}"#, "trailing characters"),
        (r#"{"u":{"id":1},}"#, "not valid JSON"),
        (r#"{"u":{"id":01}}"#, "not valid JSON"),
        ("u,id", "not a JSON object"),
        (r#"{"u":{"id":true}}"#, "a boolean"),
        (r#"{"u":{"id":[1]}}"#, "an array"),
        (r#"{"u":{"id":{}}}"#, "an object"),
        (r#"{"u":[{"id":1}]}"#, "\"u\" is an array"),
        (r#"{"u":{"id":1,"id":2}}"#, "twice"),
        (r#"{"u":{"id":1},"u.id":null}"#, "twice"),
    ] {
        sandbox.write("events", format!("{{\"u\":{{\"id\":0}}}}\n\n{line}\n"));
        let script = format!("{DEDUPE} events --json-field u.id --missing drop");
        sandbox.fails(&script, &["\"events\"", "line 3", cause]);
    }
}

#[test]
fn deep_nesting_beside_the_key_is_skipped() {
    let line = format!(
        "{{\"deep\":{}{},\"id\":1}}",
        "[".repeat(1 << 20),
        "]".repeat(1 << 20)
    );
    printed("events", line.as_bytes(), "--json-field id", &["1"]);
}
