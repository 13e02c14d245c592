use crate::sandbox::Sandbox;

#[test]
fn a_worse_rate_must_be_accepted() {
    let sandbox = Sandbox::with_store(2000);
    assert!(
        sandbox
            .ok("everbloom repair s")
            .contains("nothing to repair")
    );
    sandbox.damage();
    let before = sandbox.ok("cksum s/*");
    assert!(
        sandbox
            .ok("everbloom repair s --dry-run")
            .contains("--accept-rate")
    );
    sandbox.fails("everbloom repair s", &["--accept-rate"]);
    assert_eq!(sandbox.ok("cksum s/*"), before);

    assert!(
        sandbox
            .ok("everbloom repair s --accept-rate")
            .contains("was repaired")
    );
    assert!(
        sandbox
            .ok("everbloom verify s; everbloom info s")
            .contains("1 page filled")
    );
    assert_eq!(sandbox.ok("everbloom check -c s keys"), "2000\n");
}

#[test]
fn lost_keys_are_refused() {
    let sandbox = Sandbox::with_store(2000);
    sandbox.fails(
        "rm s/0000.filter; everbloom repair s --accept-rate",
        &["0000.filter"],
    );
}
