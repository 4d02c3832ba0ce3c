use jiff::Timestamp;
use kfs::api::StackStatus;
use kfs::controller::status;
use kfs::model::{Object, Problem, Reason};
use kfs::reconcile::{Report, Stage};
use serde_json::json;

fn after(before: &StackStatus, problems: Vec<(Stage, Problem)>, second: i64) -> StackStatus {
    let report = Report { problems, reached: Stage::ALL.into(), ..Report::default() };
    status::of(
        &Object(json!({"metadata": {"generation": 3}})),
        before,
        &report,
        Timestamp::from_second(second).unwrap(),
    )
}

fn progress(status: &StackStatus) -> [bool; 3] {
    ["Ready", "Reconciling", "Stalled"].map(|kind| status::is_true(status, kind))
}

#[test]
fn exactly_one_of_ready_reconciling_and_stalled_is_true() {
    let waiting = || (Stage::Iam, Problem::waiting(Reason::Retrying, "throttled"));
    let stalled = || (Stage::NodePools, Problem::invalid("spec.a", "it is wrong", "change it"));
    let of = |problems| after(&StackStatus::default(), problems, 0);
    assert_eq!(progress(&of(vec![])), [true, false, false]);
    assert_eq!(progress(&of(vec![waiting()])), [false, true, false]);
    let both = of(vec![waiting(), stalled()]);
    assert_eq!((progress(&both), both.observed_generation), ([false, false, true], 3));
    assert_eq!(both.conditions[0].message, "spec.a: it is wrong. Fix: change it.");
}

#[test]
fn a_transition_time_moves_only_with_the_status() {
    let ready = after(&StackStatus::default(), vec![], 10);
    assert_eq!(after(&ready, vec![], 20), ready);
    let waiting = after(&ready, vec![(Stage::Iam, Problem::waiting(Reason::Retrying, "throttled"))], 30);
    let moved = waiting.conditions.iter().filter(|condition| condition.last_transition_time.0.as_second() == 30);
    assert_eq!(
        moved.map(|condition| condition.type_.as_str()).collect::<Vec<_>>(),
        ["Ready", "Reconciling", "IamReady"]
    );
}

#[test]
fn any_number_of_long_problems_fits_a_condition() {
    let problems =
        (0..100).map(|index| (Stage::NodePools, Problem::invalid(index.to_string(), "é".repeat(50_000), "")));
    let status = after(&StackStatus::default(), problems.collect(), 0);
    assert!(status.conditions.iter().all(|condition| condition.message.len() < 32_768));
    assert!(status.conditions[0].message.ends_with("And 95 more."));
}
