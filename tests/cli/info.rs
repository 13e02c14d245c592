use std::fs;

use everbloom::{Options, Writer};

use crate::sandbox::Sandbox;

#[test]
fn json_describes_the_chain_and_its_files() {
    let sandbox = Sandbox::with_store(3500);
    let info = sandbox.info("s");
    let chain = info["sub_filters"].as_array().unwrap();
    let column = |name| {
        chain
            .iter()
            .map(|sub| sub[name].clone())
            .collect::<Vec<_>>()
    };
    assert_eq!(column("capacity"), [1000, 2000, 4000]);
    assert_eq!(column("keys"), [1000, 2000, 500]);
    assert_eq!(info["next"]["capacity"], 8000);
    let files = fs::read_dir(sandbox.path("s")).unwrap();
    let lengths = files.map(|file| file.unwrap().metadata().unwrap().len());
    assert_eq!(info["bytes"], lengths.sum::<u64>());
    assert!(info["compound_error_rate"].as_f64().unwrap() < 1e-9);
    assert_eq!(info["kernel"], everbloom::kernel().unwrap());
}

#[test]
fn text_shows_the_bars_and_the_next_growth() {
    let text = Sandbox::with_store(2000).ok("everbloom info s");
    for part in [
        "after 1,000 more keys",
        "another 4,000",
        "█ 100%",
        "██████░░░░░░  50%",
    ] {
        assert!(text.contains(part), "no {part:?} in {text}");
    }
}

#[test]
fn a_bookmark_stays_text() {
    let sandbox = Sandbox::with_store(0);
    let writer = Writer::open(sandbox.path("s"), &Options::new()).unwrap();
    writer
        .sync_with_bookmark("é\"\x1b[2J\n".as_bytes())
        .unwrap();
    assert_eq!(sandbox.info("s")["bookmark"], "é\"\x1b[2J\n");
    assert!(
        sandbox
            .ok("everbloom info s")
            .contains(r#""é\"\u{1b}[2J\n""#)
    );

    writer.sync_with_bookmark(b"\xff\x00").unwrap();
    let info = sandbox.info("s");
    assert!(info["bookmark"].is_null() && info["bookmark_hex"] == "ff00");
    assert!(sandbox.ok("everbloom info s").contains(r#""\xff\x00""#));
}

#[test]
fn a_log_is_shown_while_it_lasts() {
    let sandbox = Sandbox::with_store(0);
    let writer = Writer::open(sandbox.path("s"), &Options::new()).unwrap();
    for key in 0..11 {
        writer.insert([key]).unwrap();
        writer.sync().unwrap();
    }
    let info = sandbox.info("s");
    let log_bytes = fs::metadata(sandbox.path("s/PENDING")).unwrap().len();
    assert_eq!(
        ["keys", "pending_keys", "log_bytes"].map(|name| &info[name]),
        [11, 3, log_bytes].map(serde_json::Value::from).each_ref()
    );
    let text = sandbox.ok("everbloom info s");
    assert!(
        text.contains("\nlog          8.00 MiB, with 3 keys not yet"),
        "{text}"
    );

    writer.close().unwrap();
    let info = sandbox.info("s");
    assert!(info["pending_keys"] == 0 && info["log_bytes"] == 0);
    assert!(!sandbox.ok("everbloom info s").contains("\nlog "));
}
