use crate::sandbox::Sandbox;

#[test]
fn parts_that_are_created_alike_merge() {
    let sandbox = Sandbox::new();
    sandbox.ok(
        "seq 3000 | everbloom build a --error-rate 1e-9 --capacity 5k --ignore-case --bookmark v1",
    );
    sandbox.ok("everbloom create b --like a; (seq 3001 4000; echo Ant) | everbloom add b");
    sandbox.ok("everbloom merge all a b");
    assert_eq!(
        sandbox.ok("(seq 9000; echo aNT) | everbloom check -c all"),
        "4001\n"
    );
    let all = sandbox.info("all");
    assert!(all["keys"] == 4001 && all["bookmark"] == "v1" && all["key_options"] == "whole lines");

    sandbox.fails("everbloom merge a a b", &["--replace"]);
    sandbox.ok("everbloom merge a a b --replace; echo ant | everbloom check -q a");
    sandbox.ok("everbloom create c --like a; seq 5001 7000 | everbloom add c");
    sandbox.fails(
        "everbloom merge d a c",
        &["about 6001 keys", "capacity of at least 6400"],
    );
    sandbox.fails("everbloom merge d a missing", &["\"missing\""]);
    sandbox.fails("everbloom merge d a -", &["directory"]);
    assert!(!sandbox.path("d").exists());
}

#[test]
fn like_takes_no_other_parameter_and_replaces_nothing() {
    let sandbox = Sandbox::with_store(10);
    for other in [
        "--error-rate 1%",
        "--seed 2",
        "--window 1d",
        "--at 1",
        "--ignore-case",
    ] {
        sandbox.fails(&format!("everbloom create t --like s {other}"), &["--like"]);
    }
    sandbox.fails("everbloom create s --like s", &["already exists"]);
    sandbox.fails("everbloom create t", &["--error-rate"]);
    sandbox.ok("everbloom create w --error-rate 1% --window 2d; everbloom create t --like w");
    assert_eq!(sandbox.info("t")["window"]["milliseconds"], 172_800_000);
}

#[test]
fn parts_that_took_their_keys_in_different_ways_do_not_merge() {
    let sandbox = Sandbox::new();
    for (part, column) in [("a", "id"), ("b", "name")] {
        sandbox.ok(&format!(
            "printf 'id,name\\n1,x\\n' | everbloom add {part} --error-rate 1% --seed 1 --column {column}"
        ));
    }
    sandbox.fails("everbloom merge all a b", &["--column id", "--column name"]);
}
