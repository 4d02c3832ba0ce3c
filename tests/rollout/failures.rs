//! What fails a step, and what follows.

use kfs::api::RolloutOutcome as Outcome;
use kfs::api::RolloutState::{Blocked, Failed, Pending, Queued, Rolling, Soaking};
use kfs::model::observed::Alarm;
use serde_json::json;

use crate::cluster::{DRIFT_HOLD, cpu_limit, merged, node_label, pool};
use crate::fleet::{Flaw, Fleet, staged};
use crate::steps::canary;

fn failed_by(flaw: Flaw) -> Fleet {
    let mut fleet = Fleet::new(vec![staged("a", canary()), staged("b", json!({"after": ["a"]}))], 4);
    fleet.flaw = Some(flaw);
    ["a", "b"].into_iter().for_each(|pool| fleet.edit_and_approve(pool));
    fleet.run_until("a", Some(Failed));
    fleet
}

fn with_alarm(state: Alarm) -> Fleet {
    let mut fleet = Fleet::rolling(merged(canary(), &json!({"alarms": ["api"]})), 4);
    fleet.alarms.insert("api".into(), Alarm::Quiet);
    fleet.run_until("a", Some(Soaking));
    fleet.alarms.insert("api".into(), state);
    fleet
}

#[test]
fn a_bad_node_stops_the_pool_and_those_after_it_at_the_canary() {
    for (flaw, replaced, evidence) in [
        (Flaw::NeverJoins, 0, "the node of a-009 has not joined"),
        (Flaw::NotReady, 1, "node a-009 is not Ready"),
        (Flaw::DaemonCrashes, 1, "agent on node a-009"),
        (Flaw::WorkloadCrashes, 1, "app has 7 ready pod(s), and had 8"),
        (Flaw::WorkloadRestarts, 1, "pod app-a-009 keeps restarting"),
    ] {
        let mut fleet = failed_by(flaw);
        fleet.run_for(30);
        let problem = fleet.outlook().of("a").unwrap().failure.clone().unwrap();
        assert!(problem.is_stalled() && problem.cause.contains(evidence), "{problem}");
        assert!(problem.fix.unwrap().contains("change back spec.nodePools[a].spec.template.metadata.labels.team"));
        assert_eq!((fleet.count("a"), fleet.count("b"), fleet.state("b")), (replaced, 0, Some(Queued)));
        assert_eq!(
            (fleet.holds("a"), fleet.fences(), fleet.outcomes("a")),
            (DRIFT_HOLD.into(), 0, vec![Outcome::Failed])
        );
    }
}

#[test]
fn undoing_the_edit_ends_the_failure_and_the_canary_needs_a_yes() {
    let mut fleet = failed_by(Flaw::DaemonCrashes);
    fleet.edit_pool("a", &json!({"spec": {"template": null}}));
    fleet.run_for(30);
    let shown = fleet.rollout("a").unwrap();
    assert_eq!((shown.state, shown.nodes, fleet.count("a")), (Pending, 1, 1));
    fleet.approve(&shown.id);
    fleet.wait(300);
    fleet.run_until("a", None);
    assert_eq!(fleet.count("a"), 2);
}

#[test]
fn a_failure_is_retried_only_by_its_own_new_id() {
    let mut fleet = failed_by(Flaw::DaemonCrashes);
    fleet.flaw = None;
    fleet.run_for(120);
    let shown = fleet.rollout("a").unwrap();
    assert_eq!((shown.state, fleet.count("a"), fleet.outlook().approve_all_with(|_| true)), (Failed, 1, None));
    fleet.approve(&shown.retry_id.unwrap());
    fleet.run_until("a", Some(Soaking));
    assert_eq!(fleet.count("a"), 2);
}

#[test]
fn an_automatic_pool_stays_failed_until_it_is_resumed() {
    let mut fleet = Fleet::new(vec![merged(staged("a", canary()), &json!({"rollout": "Automatic"}))], 4);
    fleet.flaw = Some(Flaw::DaemonCrashes);
    fleet.edit_pool("a", &node_label("web"));
    fleet.run_until("a", Some(Failed));
    fleet.flaw = None;
    fleet.pause("a");
    fleet.resume("a");
    fleet.run_for(120);
    assert_eq!((fleet.state("a"), fleet.count("a")), (Some(Failed), 1));
    fleet.resume("a");
    fleet.run_until("a", Some(Soaking));
}

#[test]
fn an_alarm_fails_a_step_at_once_and_a_missing_one_at_the_timeout() {
    let mut fleet = with_alarm(Alarm::Firing("5xx".into()));
    fleet.tick();
    assert!(fleet.rollout("a").unwrap().message.unwrap().ends_with("alarm api is in ALARM: 5xx"));
    assert_eq!((fleet.state("a"), fleet.count("a")), (Some(Failed), 1));

    let mut fleet = with_alarm(Alarm::Missing);
    fleet.tick();
    assert_eq!(fleet.state("a"), Some(Blocked));
    fleet.run_until("a", Some(Failed));
    assert_eq!(fleet.count("a"), 1);
}

#[test]
fn an_alarm_that_cannot_be_read_passes_no_step_and_fails_none() {
    let mut fleet = with_alarm(Alarm::Unreadable("down".into()));
    fleet.run_for(200);
    assert_eq!((fleet.state("a"), fleet.count("a")), (Some(Blocked), 1));
    fleet.alarms.insert("api".into(), Alarm::Quiet);
    fleet.run_until("a", None);
    assert_eq!(fleet.count("a"), 4);
}

#[test]
fn an_alarm_from_before_the_rollout_only_keeps_it_from_beginning() {
    let mut fleet = Fleet::rolling(json!({"alarms": ["api"], "timeout": "10s"}), 2);
    fleet.alarms.insert("api".into(), Alarm::Firing("5xx".into()));
    fleet.run_for(60);
    assert_eq!((fleet.state("a"), fleet.count("a")), (Some(Blocked), 0));
    fleet.alarms.insert("api".into(), Alarm::Quiet);
    fleet.run_until("a", None);
    assert_eq!(fleet.count("a"), 2);
}

#[test]
fn the_pools_own_budget_stops_the_clock() {
    let night = json!({"nodes": "0", "schedule": "0 0 * * *", "duration": "10m"});
    let budgets = json!({"spec": {"disruption": {"budgets": [night]}}});
    let mut fleet = Fleet::new(vec![merged(staged("a", canary()), &budgets)], 2);
    fleet.edit_and_approve("a");
    fleet.run_for(200);
    assert_eq!((fleet.count("a"), fleet.outcomes("a")), (0, vec![]));
    fleet.wait(300);
    fleet.run_until("a", None);
    assert_eq!(fleet.outcomes("a"), [Outcome::Succeeded]);
}

#[test]
fn a_failed_pool_stays_held_when_its_strategy_is_taken_away() {
    let mut fleet = Fleet::new(vec![merged(staged("a", canary()), &json!({"rollout": "Automatic"}))], 4);
    fleet.flaw = Some(Flaw::DaemonCrashes);
    fleet.edit_pool("a", &node_label("web"));
    fleet.run_until("a", Some(Failed));
    fleet.edit_pool("a", &json!({"strategy": null}));
    fleet.run_for(30);
    assert_eq!((fleet.state("a"), fleet.count("a")), (Some(Failed), 1));
    fleet.resume("a");
    fleet.run_for(30);
    assert_eq!(fleet.count("a"), 4);
}

#[test]
fn a_workload_that_crashed_before_fails_no_step() {
    let mut fleet = Fleet::rolling(canary(), 2);
    fleet.old_flaw = Some(Flaw::WorkloadCrashes);
    fleet.run_until("a", None);
    assert_eq!(fleet.outcomes("a"), [Outcome::Succeeded]);
}

#[test]
fn two_blips_in_a_long_soak_are_forgiven_and_a_third_is_not() {
    let mut fleet = Fleet::rolling(json!({"steps": [1], "soak": "1h", "timeout": "30m"}), 2);
    let states = [(); 3].map(|()| {
        fleet.run_until("a", Some(Soaking));
        fleet.wait(55 * 60);
        fleet.flaw = Some(Flaw::DaemonCrashes);
        fleet.tick();
        let state = fleet.state("a").unwrap();
        fleet.flaw = None;
        state
    });
    assert_eq!(states, [Rolling, Rolling, Failed]);
}

#[test]
fn one_unanswered_call_to_cloudwatch_does_not_cost_the_soak() {
    for (seconds, is_kept) in [(5, true), (40, false)] {
        let mut fleet = Fleet::rolling(json!({"steps": [1], "soak": "1h", "alarms": ["api"]}), 2);
        fleet.alarms.insert("api".into(), Alarm::Quiet);
        let ends = fleet.run_until("a", Some(Soaking)).unwrap().next_at;
        fleet.alarms.insert("api".into(), Alarm::Unreadable("down".into()));
        fleet.run_for(seconds);
        fleet.alarms.insert("api".into(), Alarm::Quiet);
        assert_eq!(fleet.run_until("a", Some(Soaking)).unwrap().next_at == ends, is_kept);
    }
}

#[test]
fn the_timeout_adds_up_over_windows_that_are_shorter() {
    let window = json!({"schedule": "0 * * * *", "duration": "4m"});
    let mut fleet = Fleet::rolling(json!({"windows": [window], "timeout": "5m"}), 2);
    fleet.flaw = Some(Flaw::NeverJoins);
    fleet.run_for(360);
    fleet.now = fleet.run_until("a", Some(Queued)).unwrap().next_at.unwrap().0;
    fleet.run_for(220);
    assert_eq!(fleet.state("a"), Some(Failed));
}

#[test]
fn consolidation_stays_held_while_an_alarm_keeps_the_first_step_from_beginning() {
    let mut fleet = Fleet::new(vec![merged(pool("a"), &json!({"strategy": {"steps": [1], "alarms": ["api"]}}))], 3);
    fleet.alarms.insert("api".into(), Alarm::Firing("5xx".into()));
    fleet.edit_pool("a", &cpu_limit("200"));
    fleet.settle();
    let id = fleet.id("a");
    fleet.approve(&id);
    fleet.run_for(20);
    fleet.wait(600);
    fleet.run_for(20);
    assert_eq!((fleet.holds("a").len(), fleet.state("a")), (2, Some(Blocked)));
    fleet.alarms.insert("api".into(), Alarm::Quiet);
    fleet.run_for(20);
    assert_eq!((fleet.holds("a").len(), fleet.fences()), (0, 2));
}
