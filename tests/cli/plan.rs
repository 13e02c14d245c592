use serde_json::Value;

use crate::sandbox::Sandbox;

fn plans(sandbox: &Sandbox, arguments: &str) -> Vec<Value> {
    let printed = sandbox.ok(&format!("everbloom plan --json {arguments}"));
    let objects = printed.lines().map(serde_json::from_str);
    objects.collect::<Result<_, _>>().unwrap()
}

#[test]
fn prints_an_object_for_each_size() {
    let arguments = "--error-rate 1% --capacity 10M --keys 10M,1e8,1B";
    let plans = plans(&Sandbox::new(), arguments);
    let length = |plan: &Value| plan["sub_filters"].as_array().unwrap().len();
    assert_eq!(plans.iter().map(length).collect::<Vec<_>>(), [1, 4, 7]);
    assert_eq!(plans[2]["keys"], 1_000_000_000);
    assert!(plans[2]["single_filter_bytes"].as_u64() < plans[2]["bytes"].as_u64());
}

#[test]
fn matches_a_real_store() {
    let sandbox = Sandbox::with_store(3500);
    let plan = &plans(&sandbox, "--error-rate 1e-9 --capacity 1000 --keys 3500")[0];
    let info = sandbox.info("s");
    for field in ["keys", "compound_error_rate", "sub_filters"] {
        assert_eq!(plan[field], info[field], "{field}");
    }
    // A plan knows nothing of the key options, which the manifest keeps after a tag and a length.
    let note = 8 + info["key_options"].as_str().unwrap().len() as u64;
    assert_eq!(info["bytes"], plan["bytes"].as_u64().unwrap() + note);
}

#[test]
fn refuses_what_cannot_be_planned() {
    let sandbox = Sandbox::new();
    sandbox.fails(
        "everbloom plan --error-rate 1% --keys 1,000,000",
        &["commas"],
    );
    sandbox.fails(
        "everbloom plan --error-rate 1% --keys 2M --no-growth",
        &["--capacity"],
    );
}
