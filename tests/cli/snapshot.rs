use crate::sandbox::Sandbox;

#[test]
fn copies_a_live_store_and_replaces_only_when_told() {
    let sandbox = Sandbox::with_store(2000);
    sandbox.ok("everbloom add s --bookmark day-1; everbloom snapshot s copy");
    let mut writer = sandbox.start("everbloom add s");
    writer.send("late\n");
    sandbox.wait_for_keys(2001);

    sandbox.fails("everbloom snapshot s copy", &["\"copy\"", "--replace"]);
    sandbox.fails("everbloom snapshot copy s --replace", &["--wait"]);
    sandbox.ok("everbloom snapshot s copy --replace");
    assert_eq!(
        sandbox.ok("echo late | everbloom check -c copy keys -"),
        "2001\n"
    );
    let copy = sandbox.info("copy");
    assert!(copy["closed"] == true && copy["bookmark"] == "day-1");
    assert_ne!(copy["id"], sandbox.info("s")["id"]);
}
