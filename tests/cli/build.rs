use crate::sandbox::Sandbox;

#[test]
fn is_sized_for_the_distinct_keys() {
    let sandbox = Sandbox::with_store(5000);
    sandbox.ok("everbloom build b keys keys --error-rate 1e-9 --bookmark v1");
    let info = sandbox.info("b");
    assert_eq!(info["sub_filters"][0]["capacity"], 5000);
    assert_eq!(info["bookmark"], "v1");
    assert_eq!(sandbox.ok("everbloom check -c b keys"), "5000\n");
}

#[test]
fn a_capacity_leaves_room_and_never_takes_any() {
    let sandbox = Sandbox::with_store(5000);
    sandbox.ok("everbloom build roomy keys --error-rate 1e-9 --capacity 6k");
    sandbox.ok("everbloom build tight keys --error-rate 1e-9 --capacity 9");
    assert_eq!(sandbox.info("tight")["capacity"], 5000);
    let before = sandbox.info("roomy")["bytes"].clone();
    sandbox.ok("seq 1000 | everbloom add roomy");
    let after = sandbox.info("roomy");
    assert!(after["keys"] == 6000 && after["bytes"] == before);
}

#[test]
fn the_id_follows_from_the_parameters_the_bookmark_and_the_keys() {
    let sandbox = Sandbox::with_store(5000);
    sandbox.ok("sort -r keys keys >reordered; sed s/key-17$/other/ keys >changed");
    let id = |rest| {
        sandbox.ok(&format!("everbloom build b --replace {rest}"));
        sandbox.info("b")["id"].to_string()
    };
    let mut ids = [
        "keys --error-rate 1% --seed 1",
        "changed --error-rate 1% --seed 1",
        "keys --error-rate 2% --seed 1",
        "keys --error-rate 1% --seed 2",
        "keys --error-rate 1% --seed 1 --bookmark v2",
        "keys --error-rate 1% --seed 1 --capacity 6k",
        "keys --error-rate 1% --seed 1 --ignore-case",
        "keys --error-rate 1% --seed 1 --max-size 1GB",
        "keys --error-rate 1%",
        "keys --error-rate 1%",
    ]
    .map(id);
    assert_eq!(ids[0], id("reordered --error-rate 1% --seed 1"));
    ids.sort();
    assert!(ids.windows(2).all(|pair| pair[0] != pair[1]));
}

#[test]
fn empty_input_must_be_allowed() {
    let sandbox = Sandbox::new();
    sandbox.fails(
        "echo | everbloom build b --error-rate 1%",
        &["--allow-empty"],
    );
    assert!(!sandbox.path("b").exists());
    sandbox.ok("everbloom build b --error-rate 1% --allow-empty");
    assert_eq!(sandbox.info("b")["keys"], 0);
}

#[test]
fn a_failed_build_leaves_the_old_store() {
    let sandbox = Sandbox::with_store(5000);
    sandbox.ok("gzip <keys | head -c 3000 >cut.gz");
    let before = (sandbox.listing(), sandbox.info("s"));
    sandbox.fails("everbloom build s keys --error-rate 1%", &["--replace"]);
    sandbox.fails(
        "everbloom build s cut.gz --error-rate 1% --replace",
        &["cut.gz"],
    );
    sandbox.fails(
        "everbloom build keys keys --error-rate 1% --replace",
        &["keys"],
    );
    assert_eq!((sandbox.listing(), sandbox.info("s")), before);
}
