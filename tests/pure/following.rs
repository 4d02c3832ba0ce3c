//! What `kfs wait` and `kfs approve` make of a stack's status.

use jiff::Timestamp;
use kfs::controller::status;
use kfs::model::{Object, Problem, Reason};
use kfs::overview::course::{Follower, Standing};
use kfs::overview::waiting;
use kfs::reconcile::{Report, Stage};
use serde_json::{Value, json};

use crate::fixtures::{rested_pool, rolling_pool, status_with};

fn pool(name: &str, state: &str) -> Value {
    rolling_pool(name, state, json!({}))
}

fn failed(name: &str) -> Value {
    rolling_pool(name, "Failed", json!({"retryId": format!("{name}-ffffffff")}))
}

/// Its pool `b` comes after `a`.
fn stack(pools: &[Value]) -> Object {
    Object(json!({
        "metadata": {"generation": 2},
        "spec": {"nodePools": [{"name": "a"}, {"name": "b", "strategy": {"after": ["a"]}}]},
        "status": {"observedGeneration": 2, "nodePools": pools},
    }))
}

/// For a wait that began while `a` rolled.
fn standing(followed: &[&str], now: &Object) -> Standing {
    let followed = followed.iter().map(ToString::to_string).collect();
    let lines = Follower::new(followed, &stack(&[pool("a", "Rolling")])).look(now).unwrap();
    lines.iter().map(|line| line.standing).max().unwrap_or(Standing::Done)
}

#[test]
fn a_wait_lasts_while_any_rollout_can_go_on_by_itself() {
    for (pools, expected) in [
        (vec![rested_pool("a", "Succeeded")], Standing::Done),
        (vec![rested_pool("a", "Withdrawn")], Standing::Failed),
        (vec![pool("a", "Pending")], Standing::AwaitsApproval),
        (vec![rolling_pool("a", "Pending", json!({"approved": true}))], Standing::UnderWay),
        (vec![pool("a", "Blocked")], Standing::UnderWay),
        (vec![pool("a", "Soaking"), failed("b")], Standing::UnderWay),
        // It is being reverted.
        (vec![pool("a", "Failed")], Standing::UnderWay),
        (vec![failed("a"), pool("b", "Queued")], Standing::Failed),
        (vec![pool("a", "Pending"), pool("b", "Queued")], Standing::AwaitsApproval),
        // An Automatic pool with no strategy has no rollout.
        (vec![json!({"name": "a", "nodes": 2, "drifted": 1})], Standing::UnderWay),
    ] {
        assert_eq!(standing(&[], &stack(&pools)), expected, "{pools:?}");
    }
}

#[test]
fn a_wait_takes_no_outdated_status_and_no_earlier_failure_for_its_answer() {
    let mut edited = stack(&[rested_pool("a", "Succeeded")]);
    edited.0["metadata"]["generation"] = 3.into();
    assert_eq!(standing(&[], &edited), Standing::UnderWay);
    let long_over = stack(&[rested_pool("a", "Reverted")]);
    assert_eq!(Follower::new(Vec::new(), &long_over).look(&long_over).unwrap(), []);
}

#[test]
fn a_wait_for_one_pool_minds_a_stall_but_not_another_pools_failure() {
    let mut now = stack(&[rested_pool("a", "Succeeded"), failed("b")]);
    now.0["status"]["conditions"] = json!([
        {"type": "Stalled", "status": "True", "reason": "Any", "message": "", "lastTransitionTime": "2026-01-02T12:00:00Z"},
    ]);
    for (reason, expected) in [("RolloutFailed", Standing::Done), ("AccessDenied", Standing::Stalled)] {
        now.0["status"]["stalledBy"] = json!([{"reason": reason, "cause": ""}]);
        assert_eq!(standing(&["a"], &now), expected);
    }
    let unknown = Follower::new(vec!["c".into()], &now).look(&now).unwrap_err();
    assert!(unknown.to_string().contains("no pool \"c\". Fix: name one of its pools (a, b)"), "{unknown}");
}

#[test]
fn a_name_stands_for_what_waits_there_and_all_never_goes_on_after_a_failure() {
    let status = status_with(&[pool("a", "Pending"), failed("b"), pool("c", "Soaking"), pool("d-20260101", "Pending")]);
    assert_eq!(waiting::all(&status), ["a-0123abcd", "d-20260101-0123abcd"]);
    assert_eq!(["a", "b"].map(|name| waiting::of_pool(name, &status).unwrap()), ["a-0123abcd", "b-ffffffff"]);
    for (name, part) in [("c", "its rollout is soaking, 3 of 8"), ("e", "no pool of the stack")] {
        assert!(waiting::of_pool(name, &status).unwrap_err().cause.contains(part));
    }
    assert!(waiting::is_id("a-0123abcd", &status) && !waiting::is_id("d-20260101", &status));
}

/// As the operator writes it, given these problems.
fn stack_with(pools: &[Value], problems: &[&Problem]) -> Object {
    let problems = problems.iter().map(|problem| (Stage::NodePools, (*problem).clone())).collect();
    let report = Report { pools: Some(status_with(pools).node_pools), problems, ..Report::default() };
    let mut stack = stack(&[]);
    stack.0["status"] = json!(status::of(&stack, &Default::default(), &report, Timestamp::UNIX_EPOCH));
    stack
}

#[test]
fn another_pools_failure_hides_no_convergence_and_keeps_no_rollout_from_starting() {
    let failure = Problem::stalled(Reason::RolloutFailed, "b has failed", "undo it");
    let converging = Problem::waiting(Reason::WaitingForKarpenter, "it has yet to check the class");
    let (rested, approved) = (rested_pool("a", "Succeeded"), rolling_pool("a", "Pending", json!({"approved": true})));
    assert_eq!(standing(&["a"], &stack_with(&[rested.clone(), failed("b")], &[&failure])), Standing::Done);
    assert_eq!(standing(&["a"], &stack_with(&[rested, failed("b")], &[&failure, &converging])), Standing::UnderWay);
    assert_eq!(standing(&["a"], &stack_with(&[approved, failed("b")], &[&failure])), Standing::UnderWay);
}

#[test]
fn a_wait_ends_where_a_stall_blocks_the_rollout_or_a_suspension_keeps_the_edit_out() {
    let denied = Problem::stalled(Reason::AccessDenied, "no alarm can be read", "run bootstrap");
    assert_eq!(standing(&[], &stack_with(&[pool("a", "Blocked")], &[&denied])), Standing::Stalled);
    let by_budget = rolling_pool("a", "Blocked", json!({"blockedBy": "Budget"}));
    assert_eq!(standing(&[], &stack_with(&[by_budget], &[&denied])), Standing::UnderWay);

    let mut suspended = stack_with(&[], &[]);
    for (ready, expected) in [("True", Standing::Done), ("False", Standing::Stalled)] {
        let condition = &mut suspended.0["status"]["conditions"][0];
        (condition["status"], condition["reason"]) = (ready.into(), "Suspended".into());
        assert_eq!(standing(&[], &suspended), expected);
    }
}

#[test]
fn that_nothing_waits_is_believed_only_once_karpenter_has_had_time_to_mark_drift() {
    let status = status_with(&[rested_pool("a", "Succeeded"), pool("b", "Pending")]);
    let seconds = |words: &[&str], takes_all, status| {
        let words = Vec::from_iter(words.iter().map(ToString::to_string));
        waiting::must_stand(&waiting::ids(&words, takes_all, status), takes_all).as_secs()
    };
    assert_eq!([["a"], ["b"], ["unknown"]].map(|words| seconds(&words, false, &status)), [15, 0, 0]);
    let at_rest = status_with(&[]);
    assert_eq!([&status, &at_rest].map(|status| seconds(&[], true, status)), [5, 15]);
}
