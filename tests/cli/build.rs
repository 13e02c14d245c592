use crate::sandbox::Sandbox;

#[test]
fn is_sized_for_the_distinct_keys() {
    let sandbox = Sandbox::with_store(5000);
    sandbox.ok("everbloom build b keys keys --error-rate 1e-9 --bookmark v1");
    let info = sandbox.info("b");
    assert_eq!(info["sub_filters"][0]["capacity"], 5000);
    assert_eq!(info["bookmark"], "v1");
    assert_eq!(sandbox.ok("everbloom check -c b keys"), "5000\n");
    sandbox.fails(
        "everbloom build c keys --error-rate 1% --capacity 9",
        &["--capacity"],
    );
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
