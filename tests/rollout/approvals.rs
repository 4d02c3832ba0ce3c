//! What a pool's id is made of, and how long it is good for.

use kfs::model::{digest, digest_of};
use serde_json::json;

use crate::cluster::{BOTH_HOLDS, Cluster, DRIFT_HOLD, NO_HOLD, cpu_limit, node_label};

/// The first release's formula, from what is live.
pub fn first_release_id(cluster: &Cluster, pool: &str, counter: u64) -> String {
    let live = cluster.live(pool);
    let target = digest_of(&json!([live.spec()["template"], cluster.classes[0].spec(), cluster.karpenter.version]));
    format!("{pool}-{}", digest(&format!("{}/{counter}/{target}", live.uid()), 8))
}

#[test]
fn an_edit_of_the_own_template_or_class_keeps_the_first_releases_id() {
    let mut cluster = Cluster::of(&["a"]);
    cluster.edit_pool("a", &node_label("web"));
    cluster.settle();
    assert_eq!(cluster.id("a"), first_release_id(&cluster, "a", 0));
    cluster.edit_class(&json!({"spec": {"tags": {"team": "web"}}}));
    cluster.settle();
    assert_eq!(cluster.id("a"), first_release_id(&cluster, "a", 0));
}

#[test]
fn an_edit_that_drifts_nothing_has_an_id_of_its_own() {
    let cluster = Cluster::of(&["a"]);
    let [same, higher, highest] = ["100", "200", "300"].map(|cpu| cluster.planned_id("a", &cpu_limit(cpu)));
    assert!(same != higher && higher != highest && same != highest);
}

#[test]
fn a_plans_id_is_good_for_the_edit_that_it_comes_with_or_the_next() {
    for (edits_ahead, holds) in [(0, NO_HOLD), (1, NO_HOLD), (2, BOTH_HOLDS)] {
        let mut cluster = Cluster::of(&["a"]);
        let id = cluster.planned_id("a", &node_label("web"));
        cluster.approve(&id);
        for edit in 0..edits_ahead {
            cluster.edit_pool("a", &json!({"labels": {"edit": edit.to_string()}}));
            cluster.settle();
        }
        cluster.edit_pool("a", &node_label("web"));
        cluster.settle();
        assert_eq!(cluster.holds("a"), holds, "{edits_ahead} edits ahead");
        assert_eq!(cluster.rollout("a").unwrap().id == id, holds == NO_HOLD);
    }
}

#[test]
fn an_id_whose_edit_was_undone_before_it_began_is_spent() {
    let mut cluster = Cluster::of(&["a"]);
    let (before, id) = (cluster.spec["nodePools"].clone(), cluster.planned_id("a", &node_label("web")));
    cluster.edit_pool("a", &node_label("web"));
    cluster.approve(&id);
    cluster.hold();
    cluster.spec["nodePools"] = before;
    cluster.settle();
    cluster.edit_pool("a", &node_label("web"));
    cluster.settle();
    assert_eq!(cluster.holds("a"), BOTH_HOLDS);
    assert_ne!(cluster.start_rollout("a"), id);
}

#[test]
fn an_id_that_is_left_in_place_does_nothing_for_later_drift() {
    let mut cluster = Cluster::of(&["a"]);
    cluster.drift("a");
    let used = cluster.start_rollout("a");
    cluster.replace_nodes("a");
    cluster.settle();
    cluster.drift("a");
    cluster.settle();
    assert_eq!(cluster.holds("a"), DRIFT_HOLD);
    assert_ne!(cluster.start_rollout("a"), used);
}

#[test]
fn taking_an_id_out_returns_both_holds_though_the_spec_cannot_be_decoded() {
    let mut cluster = Cluster::of(&["a"]);
    cluster.edit_pool("a", &cpu_limit("200"));
    cluster.start_rollout("a");
    cluster.spec["karpenter"] = json!(["not", "a", "map"]);
    cluster.look();
    assert_eq!(cluster.holds("a"), NO_HOLD);
    cluster.withdraw_all();
    cluster.look();
    assert_eq!(cluster.holds("a"), BOTH_HOLDS);
}

#[test]
fn a_second_edit_stops_a_rollout_before_it_is_written() {
    for edit in [node_label("web"), cpu_limit("200")] {
        let mut cluster = Cluster::of(&["a"]);
        cluster.drift("a");
        cluster.start_rollout("a");
        cluster.edit_pool("a", &edit);
        cluster.hold();
        assert_eq!(cluster.holds("a"), BOTH_HOLDS, "{edit}");
    }
}
