//! Which strategies are refused, and what the others mean.

use kfs::desired::{strategy, validation};
use kfs::model::Problem;
use serde_json::{Value, json};

use crate::wanted::intent;

fn problems(general: Value, own: Value) -> Vec<Problem> {
    let pools = json!([{"name": "a", "strategy": own}, {"name": "b", "strategy": {"after": ["a"]}}]);
    let spec = json!({"clusterName": "demo", "rollouts": {"strategy": general}, "nodePools": pools});
    validation::check(&serde_json::from_value(spec).unwrap())
}

fn window(schedule: &str, duration: &str, zone: &str) -> Value {
    json!({"soak": "10m", "windows": [{"schedule": schedule, "duration": duration, "timeZone": zone}]})
}

#[test]
fn a_bad_strategy_is_refused_at_its_field_with_a_fix() {
    assert_eq!(problems(json!({"after": ["a"]}), window("0 2 * * 1-4", "11m", "Europe/Berlin")), []);
    for (own, field, cause) in [
        (json!({"steps": [2, "10%", 2]}), "steps[2]", "no more than an earlier step"),
        (json!({"steps": ["50%", "25%"]}), "steps[1]", "no more than an earlier step"),
        (json!({"steps": ["100%", 5]}), "steps[1]", "no more than an earlier step"),
        (json!({"steps": [0]}), "steps[0]", "no step"),
        (json!({"steps": [-1]}), "steps[0]", "no step"),
        (json!({"steps": ["101%"]}), "steps[0]", "no step"),
        (json!({"steps": ["half"]}), "steps[0]", "no step"),
        (json!({"timeout": "0s"}), "timeout", "fail at once"),
        (json!({"soak": "soon"}), "soak", "no time"),
        (json!({"after": ["c"]}), "after", "no pool \"c\""),
        (json!({"after": ["a"]}), "after", "wait for itself"),
        (json!({"after": ["b"]}), "after", "wait for itself"),
        (window("0 2 * *", "4h", "UTC"), "windows[0].schedule", "4 fields"),
        (window("0 2 * * *", "4h", "Berlin"), "windows[0].timeZone", "no time zone"),
        (window("0 2 * * *", "10m", "UTC"), "windows[0].duration", "shorter than a step"),
    ] {
        let problem = problems(json!({}), own).swap_remove(0);
        assert_eq!(problem.field.as_deref().unwrap(), format!("spec.nodePools[a].strategy.{field}"));
        assert!(problem.cause.contains(cause) && problem.fix.is_some(), "{problem}");
    }
}

#[test]
fn a_fault_of_the_general_strategy_is_named_once() {
    let fields = Vec::from_iter(problems(json!({"steps": [0]}), json!({})).into_iter().filter_map(|it| it.field));
    assert_eq!(fields, ["spec.rollouts.strategy.steps[0]"]);
}

#[test]
fn steps_round_up_leave_out_what_adds_nothing_and_end_with_all() {
    let own = serde_json::from_value(json!({"steps": [1, "25%", 5]})).unwrap();
    let plan = strategy::Plan::of("a", &own, &Default::default()).unwrap().unwrap();
    let expected: [&[usize]; 4] = [&[1], &[1, 4], &[1, 3, 5, 10], &[1, 25, 100]];
    assert_eq!([1, 4, 10, 100].map(|total| plan.counts(total)), expected);
}

#[test]
fn a_pools_own_fields_win_and_staging_is_no_edit() {
    let plain = json!({"clusterName": "demo", "nodePools": [{"name": "a"}]});
    let mut staged = plain.clone();
    staged["rollouts"] = json!({"concurrency": 1, "strategy": {"soak": "1m", "alarms": ["x"]}});
    staged["nodePools"][0]["strategy"] = json!({"alarms": []});
    let plan = intent(&staged).plan("a").cloned().unwrap().unwrap();
    assert_eq!((plan.soak.as_secs(), plan.alarms.len()), (60, 0));
    assert_eq!(intent(&staged).edit, intent(&plain).edit);
}
