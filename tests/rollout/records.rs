//! Records from the first release, and those that have been lost, corrupted or restored.

use kfs::api::{RolloutState, marks};
use kfs::model::digest_of;
use kfs::rollout::Readiness;
use serde_json::{Value, json};

use crate::approvals::first_release_id;
use crate::cluster::{BOTH_HOLDS, Cluster, DRIFT_HOLD, NO_HOLD, cpu_limit};
use crate::server::with_record;

fn record(cluster: &Cluster) -> Option<String> {
    cluster.live("a").annotation(marks::ROLLOUT).map(Into::into)
}

fn set_record(cluster: &mut Cluster, record: Option<&str>, manager: &str) {
    cluster.store(with_record(cluster.live("a"), record, manager));
}

/// What can be put in a record's place, and by whom.
fn harms(backup: Option<&str>) -> [(Option<&str>, &'static str); 5] {
    let by_hand = [None, Some("{"), Some(r#"{"counter":0}"#), backup].map(|record| (record, "kubectl"));
    let [lost, corrupt, reset, restored] = by_hand;
    [lost, corrupt, reset, restored, (backup, marks::HOLDS_MANAGER)]
}

fn own_budgets() -> Value {
    json!({"spec": {"disruption": {"budgets": [{"nodes": "2"}]}}})
}

#[test]
fn a_first_release_record_keeps_its_waiting_id() {
    let mut cluster = Cluster::of(&["a"]);
    set_record(&mut cluster, Some(r#"{"counter":3}"#), marks::FIELD_MANAGER);
    cluster.drift("a");
    cluster.look();
    assert_eq!(cluster.start_rollout("a"), first_release_id(&cluster, "a", 3));
}

#[test]
fn a_first_release_rollout_runs_on_to_its_end() {
    let mut cluster = Cluster::of(&["a"]);
    let id = first_release_id(&cluster, "a", 0);
    let target =
        digest_of(&json!([cluster.live("a").spec()["template"], cluster.classes[0].spec(), cluster.karpenter.version]));
    let record = json!({"counter": 1, "running": {"id": id, "target": target, "started": "2026-01-01T00:00:30Z"}});
    cluster.patch("a", &own_budgets(), marks::FIELD_MANAGER);
    set_record(&mut cluster, Some(&record.to_string()), marks::FIELD_MANAGER);
    cluster.drift("a");
    cluster.approve(&id);
    cluster.look();
    cluster.settle();
    let rollout = cluster.rollout("a").unwrap();
    assert_eq!((rollout.id, rollout.state, cluster.holds("a")), (id, RolloutState::Rolling, NO_HOLD.into()));
    cluster.replace_nodes("a");
    cluster.settle();
    assert_eq!((cluster.holds("a"), cluster.id("a")), (DRIFT_HOLD.into(), first_release_id(&cluster, "a", 1)));
}

#[test]
fn no_harm_to_the_record_makes_a_used_id_work_again() {
    let mut finished = Cluster::of(&["a"]);
    let backup = record(&finished);
    finished.drift("a");
    let used = finished.start_rollout("a");
    finished.replace_nodes("a");
    finished.settle();
    finished.drift("a");
    for (record, manager) in harms(backup.as_deref()) {
        let mut cluster = finished.clone();
        set_record(&mut cluster, record, manager);
        cluster.settle();
        assert_eq!(cluster.holds("a"), DRIFT_HOLD, "{record:?} by {manager}");
        assert_ne!(cluster.start_rollout("a"), used);
    }
}

#[test]
fn no_harm_to_the_record_frees_consolidation_whether_it_waits_or_rolls() {
    let mut waiting = Cluster::of(&["a"]);
    let backup = record(&waiting);
    waiting.edit_pool("a", &cpu_limit("200"));
    waiting.settle();
    let mut rolling = waiting.clone();
    rolling.start_rollout("a");
    for (state, before) in [("waiting", waiting), ("rolling", rolling)] {
        for (record, manager) in harms(backup.as_deref()) {
            let mut cluster = before.clone();
            set_record(&mut cluster, record, manager);
            cluster.look();
            cluster.settle();
            assert_eq!(cluster.holds("a"), BOTH_HOLDS, "{state}: {record:?} by {manager}");
        }
    }
}

#[test]
fn holds_that_are_edited_away_come_back_as_they_were() {
    for (cpu, holds) in [("100", DRIFT_HOLD), ("200", BOTH_HOLDS)] {
        let mut cluster = Cluster::of(&["a"]);
        cluster.edit_pool("a", &cpu_limit(cpu));
        cluster.settle();
        cluster.patch("a", &own_budgets(), "kubectl");
        cluster.look();
        assert_eq!(cluster.holds("a"), holds);
        cluster.edit_pool("a", &cpu_limit("100"));
        cluster.settle();
        assert_eq!(cluster.holds("a"), DRIFT_HOLD, "undoing the edit still ends its hold");
    }
}

#[test]
fn a_hold_that_a_harmed_record_does_not_name_is_not_taken_for_the_authors_own() {
    let mut waiting = Cluster::of(&["a"]);
    let backup = record(&waiting);
    waiting.edit_pool("a", &cpu_limit("200"));
    waiting.settle();
    let readiness = Readiness::of(&waiting.aims(), &waiting.pools);
    for (record, manager) in harms(backup.as_deref()) {
        let mut cluster = waiting.clone();
        set_record(&mut cluster, record, manager);
        cluster.write_pool(&cluster.decide(Some(&cluster.aims()), &readiness), "a");
        assert_eq!(cluster.holds("a"), BOTH_HOLDS, "{record:?} by {manager}");
    }
}

#[test]
fn an_id_that_is_planned_while_the_record_is_missing_stays_good() {
    let mut cluster = Cluster::of(&["a"]);
    cluster.edit_pool("a", &cpu_limit("200"));
    cluster.settle();
    set_record(&mut cluster, None, "kubectl");
    let planned = cluster.id("a");
    cluster.look();
    assert_eq!(cluster.start_rollout("a"), planned);
}
