//! Which writes wait when a pool's hold could not be set.

use kfs::rollout::{Readiness, Subject, Withheld};
use serde_json::json;

use crate::cluster::{Cluster, cpu_limit, merged, pool};

#[test]
fn an_unheld_pool_blocks_only_what_could_cost_its_nodes() {
    let taints = json!([{"key": "gpu", "effect": "NoSchedule"}]);
    let gpu = merged(pool("gpu"), &json!({"spec": {"template": {"spec": {"taints": taints}}}}));
    let mut cluster = Cluster::with(vec![pool("a"), pool("b"), gpu]);
    cluster.edit_pool("b", &cpu_limit("200"));
    cluster.edit_pool("gpu", &cpu_limit("200"));
    let (aims, outlook) = (cluster.aims(), cluster.outlook());
    cluster.write_pool(&outlook, "b");
    cluster.write_pool(&outlook, "gpu");
    let subjects = [
        (Subject::Pool("a".into()), true),
        (Subject::Pool("b".into()), true),
        (Subject::Class("default".into()), true),
        (Subject::Version, true),
        (Subject::Settings, true),
        (Subject::CaBundle, true),
        (Subject::Start, true),
        (Subject::Pool("gpu".into()), false),
        (Subject::Class("other".into()), false),
    ];
    let clearance = outlook.clearance(&aims, &cluster.pools);
    for (subject, is_blocked) in &subjects {
        assert_eq!(clearance.consent(subject).err(), is_blocked.then(|| Withheld::Unheld("a".into())), "{subject:?}");
    }
    cluster.write_pool(&outlook, "a");
    assert!(outlook.clearance(&aims, &cluster.pools).consent_to_all(&subjects.map(|(subject, _)| subject)).is_ok());
}

#[test]
fn a_hold_that_admission_strips_does_not_count() {
    let mut cluster = Cluster::of(&["a"]);
    cluster.edit_pool("a", &cpu_limit("200"));
    let (aims, outlook, _) = cluster.hold();
    cluster.patch("a", &json!({"spec": {"disruption": {"budgets": [{"nodes": "2"}]}}}), "admission");
    let withheld = outlook.clearance(&aims, &cluster.pools).consent(&Subject::Pool("a".into())).err();
    assert_eq!(withheld, Some(Withheld::Unheld("a".into())));
}

#[test]
fn aims_for_an_earlier_edit_clear_nothing() {
    let mut cluster = Cluster::of(&["a"]);
    let aims = cluster.aims();
    cluster.edit_pool("a", &cpu_limit("200"));
    let clearance = cluster.decide(Some(&aims), &Readiness::default()).clearance(&aims, &cluster.pools);
    assert_eq!(clearance.consent(&Subject::Pool("a".into())).err(), Some(Withheld::Outdated));
}
