use crate::sandbox::Sandbox;

#[test]
fn tells_sound_from_damaged_from_unreadable() {
    let sandbox = Sandbox::with_store(2000);
    assert!(sandbox.ok("everbloom verify s").contains("is sound"));
    sandbox.damage();
    assert!(
        sandbox
            .exits(1, "everbloom verify s")
            .contains("0000.filter")
    );
    sandbox.fails("everbloom verify typo", &["\"typo\""]);
    sandbox.fails("everbloom verify .", &["\".\""]);
}
