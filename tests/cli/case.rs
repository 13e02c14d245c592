//! `--ignore-case`.

use crate::sandbox::Sandbox;

#[test]
fn every_way_to_dedupe_keeps_the_first_spelling_as_it_came() {
    for store in [
        "",
        "--window 7d",
        "--window-keys 100",
        "--window-keys 100 --refresh",
    ] {
        for run in [
            "everbloom dedupe s in",
            "everbloom dedupe s in > out && cat out",
            "everbloom dedupe s in --output out && cat out",
            "everbloom dedupe s in --dry-run && everbloom add s in",
        ] {
            let sandbox = Sandbox::new();
            sandbox.write("in", "OLD\nNew\nNEW\nnew\nÉ\né\n");
            sandbox.ok(&format!(
                "echo oLd | everbloom add s --error-rate 1e-9 --ignore-case {store}"
            ));
            assert_eq!(sandbox.ok(run), "New\nÉ\né\n", "{store}: {run}");
            assert_eq!(sandbox.ok("echo nEW | everbloom check s"), "nEW\n");
        }
    }
}

#[test]
fn a_dry_run_without_a_store_ignores_case_as_the_real_one_would() {
    let script = r"printf 'a\nA\n' | everbloom dedupe s -n --error-rate 1e-9 --ignore-case";
    assert_eq!(Sandbox::new().ok(script), "a\n");
}

#[test]
fn keys_from_fields_are_folded_but_the_names_of_fields_are_not() {
    let sandbox = Sandbox::new();
    sandbox.write("list", "ID,id\nABC,other\nAbc,other\n");
    sandbox.write("events", "{\"id\": \"a\\u0042c\"}\n{\"id\": \"other\"}\n");
    sandbox.ok("everbloom build s list --column ID --error-rate 1e-9 --ignore-case");
    assert_eq!(sandbox.keys(), 1);
    let found = sandbox.ok("everbloom check s events --json-field id");
    assert_eq!(found, "{\"id\": \"a\\u0042c\"}\n");
}

#[test]
fn it_is_shown_and_cannot_be_added_later() {
    let sandbox = Sandbox::with_store(1);
    assert_eq!(sandbox.info("s")["ignore_case"], false);
    for command in ["add", "dedupe", "dedupe -n"] {
        let script = format!("everbloom {command} s keys --ignore-case");
        sandbox.fails(&script, &["ignore case", "new store"]);
    }
    sandbox.ok("everbloom create t --error-rate 1% --ignore-case");
    assert_eq!(sandbox.info("t")["ignore_case"], true);
    assert!(sandbox.ok("everbloom info t").contains("ignoring case"));
    let plan = sandbox.ok("everbloom plan --error-rate 1% --keys 1 --ignore-case --json");
    assert!(plan.contains(r#""ignore_case":true"#), "{plan}");
}

#[test]
fn check_follows_a_replacement_that_has_the_same_seed_and_ignores_case() {
    let sandbox = Sandbox::with_store(1);
    let mut check = sandbox.start("everbloom check s");
    check.send("KEY-0\nkey-0\n");
    assert_eq!(check.line().unwrap(), "key-0");
    sandbox.ok("everbloom build s keys --error-rate 1e-9 --seed 1 --ignore-case --replace");
    check.send("KEY-0\nkey-0\n");
    assert_eq!(check.line().unwrap(), "KEY-0");
}
