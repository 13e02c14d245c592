use crate::sandbox::Sandbox;

#[test]
fn stores_every_parameter_as_typed() {
    let sandbox = Sandbox::new();
    sandbox.ok(
        "everbloom create s --error-rate 0.1% --capacity 1.5k --growth 4 \
        --tightening 90% --max-size 2GiB --seed 0xffffffffffffffff",
    );
    let info = sandbox.info("s");
    assert_eq!(info["error_rate"], 0.001);
    assert_eq!(info["capacity"], 1500);
    assert_eq!(info["growth"], 4.0);
    assert_eq!(info["tightening"], 0.9);
    assert_eq!(info["max_size"], 2u64 << 30);
    assert_eq!(info["seed"], u64::MAX.to_string());
    sandbox.ok("everbloom add s --error-rate 0.001 --capacity 1_500");
}

#[test]
fn never_replaces_anything() {
    let sandbox = Sandbox::with_store(3);
    sandbox.fails("everbloom create s --error-rate 1%", &["\"s\""]);
    sandbox.fails("everbloom create keys --error-rate 1%", &["\"keys\""]);
    assert_eq!(sandbox.ok("everbloom check -c s keys"), "3\n");
}

#[test]
fn refuses_bad_parameters_and_makes_nothing() {
    let sandbox = Sandbox::new();
    for (parameters, named) in [
        ("", "--error-rate"),
        ("--error-rate 1", "0.5"),
        ("--error-rate often", "1%"),
        ("--error-rate 1% --capacity 0", "capacity"),
        ("--error-rate 1% --capacity 2.5", "whole number"),
        ("--error-rate 1% --max-size 1k", "cap"),
    ] {
        sandbox.fails(&format!("everbloom create s {parameters}"), &[named]);
        assert!(!sandbox.path("s").exists());
    }
}

#[test]
fn no_command_takes_a_dash_for_a_store() {
    let sandbox = Sandbox::with_store(3);
    let before = sandbox.listing();
    for arguments in [
        "create - --error-rate 1%",
        "add - keys --error-rate 1%",
        "dedupe - keys --error-rate 1%",
        "build - keys --error-rate 1%",
        "snapshot s -",
        "snapshot - copy",
        "check - keys",
        "info -",
        "verify -",
        "repair -",
    ] {
        sandbox.fails(&format!("everbloom {arguments}"), &["directory", "./-"]);
        assert_eq!(sandbox.listing(), before, "{arguments}");
    }
    let script = "everbloom snapshot s ./- && everbloom check -c ./- - < keys";
    assert_eq!(sandbox.ok(script), "3\n");
}
