//! A rollout that stands still is Blocked, and says why.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kfs::api::{Blocker, RolloutState, RolloutStatus};
use kfs::model::Claim;
use kfs::model::pool::PoolSpec;
use kfs::rollout::standstill::{Rolling, Signs};
use serde_json::{Value, json};

/// A Friday noon.
fn ago(minutes: i64) -> Timestamp {
    "2026-01-02T12:00:00Z".parse::<Timestamp>().unwrap() - SignedDuration::from_mins(minutes)
}

/// Two drifted nodes that may go.
struct Case {
    spec: Value,
    claims: Vec<Claim>,
    may_go: Option<BTreeSet<String>>,
    signs: Signs,
    before: RolloutStatus,
}

impl Case {
    fn still_for(minutes: i64) -> Self {
        let old = |name: &str| Claim {
            name: name.into(),
            node: Some(format!("node-{name}")),
            drift: Some("AMIDrift".into()),
            initialized: true,
            ..Claim::default()
        };
        let before = RolloutStatus { progressed_at: Some(Time(ago(minutes))), ..rolling() };
        Self { spec: json!({}), claims: vec![old("a"), old("b")], may_go: None, signs: Signs::default(), before }
    }

    fn with_budget(budget: Value) -> Self {
        Self { spec: json!({"disruption": {"budgets": [budget]}}), ..Self::still_for(0) }
    }

    fn judge(&self) -> RolloutStatus {
        let pool = Rolling {
            name: "web",
            spec: &PoolSpec::of(&self.spec),
            claims: &self.claims,
            is_lifted: true,
            may_go: self.may_go.as_ref(),
            fails_to_register: false,
            rollout: &rolling(),
            before: Some(&self.before),
            now: ago(0),
        };
        pool.judge(&self.signs)
    }

    #[track_caller]
    fn assert_rolling(&self) {
        assert_eq!(self.judge().state, RolloutState::Rolling, "{:?}", self.judge());
    }

    #[track_caller]
    fn assert_blocked(&self, by: Blocker, part: &str) {
        let shown = self.judge();
        assert_eq!((shown.state, shown.blocked_by), (RolloutState::Blocked, Some(by)));
        assert!(shown.message.as_ref().unwrap().contains(part) && shown.fix.is_some(), "{shown:?}");
    }
}

fn rolling() -> RolloutStatus {
    RolloutStatus { state: RolloutState::Rolling, nodes: 2, replaced: Some(0), ..RolloutStatus::default() }
}

#[test]
fn a_zero_budget_of_the_users_blocks_and_a_scheduled_one_says_until_when() {
    Case::with_budget(json!({"nodes": "0%"})).assert_blocked(Blocker::Budget, "own budget");
    Case::with_budget(json!({"nodes": "0", "reasons": ["Empty"]})).assert_rolling();
    Case::with_budget(json!({"nodes": "0", "schedule": "0 8 * * sat", "duration": "10h"})).assert_rolling();
    let office_hours = Case::with_budget(json!({"nodes": "0", "schedule": "0 8 * * mon-fri", "duration": "10h"}));
    office_hours.assert_blocked(Blocker::Budget, "until 2026-01-02T18:00:00Z");
    assert_eq!(office_hours.judge().next_at, Some(Time(ago(-360))));
}

#[test]
fn nodes_that_are_not_ready_block_once_they_use_the_budget_up() {
    let mut case = Case::with_budget(json!({"nodes": "2"}));
    case.signs.not_ready.insert("node-a".into());
    case.assert_rolling();
    // Karpenter's default is a tenth.
    case.spec = json!({});
    case.assert_blocked(Blocker::NotReadyNodes, "budget of 1: node-a");
}

#[test]
fn a_static_pool_needs_room_under_its_limit() {
    let with_limit = |nodes| Case { spec: json!({"replicas": 2, "limits": {"nodes": nodes}}), ..Case::still_for(0) };
    with_limit(json!("3")).assert_rolling();
    for limit in [json!("2"), json!(2)] {
        with_limit(limit).assert_blocked(Blocker::NodeLimit, "limit of 2 nodes");
    }
}

#[test]
fn a_drain_blocks_after_ten_minutes_unless_other_nodes_go() {
    let draining = |minutes, still_for| {
        let mut case = Case::still_for(still_for);
        (case.claims[0].deleting, case.claims[0].deleted_at) = (true, Some(ago(minutes)));
        case
    };
    draining(9, 9).assert_rolling();
    draining(10, 1).assert_rolling();
    draining(10, 10).assert_blocked(Blocker::Drain, "node node-a has been draining since");
}

#[test]
fn a_replacement_blocks_if_it_has_not_initialised_in_five_minutes() {
    let launching = |minutes, node: Option<&str>| {
        let mut case = Case::still_for(minutes);
        case.claims[0].chosen = true;
        let (created, node) = (ago(minutes), node.map(Into::into));
        case.claims.push(Claim { name: "new".into(), created, node, ..Claim::default() });
        case
    };
    launching(4, None).assert_rolling();
    launching(5, None).assert_blocked(Blocker::Replacement, "has not joined");
    launching(5, Some("node-new")).assert_blocked(Blocker::Replacement, "does not initialise");
}

#[test]
fn a_replacement_that_is_given_up_and_tried_again_keeps_blocking_until_one_initialises() {
    let mut case = Case::still_for(11);
    case.before.blocked_by = Some(Blocker::Replacement);
    case.assert_blocked(Blocker::Replacement, "keeps trying");
    case.claims.push(Claim { name: "next".into(), created: ago(0), ..Claim::default() });
    case.before = case.judge();
    case.assert_blocked(Blocker::Replacement, "since 2026-01-02T11:49:00Z");
    case.claims[2].initialized = true;
    case.assert_rolling();
}

#[test]
fn karpenters_remark_blocks_only_while_a_freed_node_stays_and_none_is_leaving() {
    let mut case = Case::still_for(0);
    case.signs.obstacle = Some(("a".into(), "Pdb prevents pod evictions".into()));
    case.assert_blocked(Blocker::Eviction, "cannot remove a: Pdb");
    case.may_go = Some(BTreeSet::new());
    case.assert_rolling();
    (case.may_go, case.claims[1].chosen) = (None, true);
    case.assert_rolling();
}

#[test]
fn a_quarter_of_an_hour_without_progress_blocks_whatever_the_cause() {
    Case::still_for(14).assert_rolling();
    let mut case = Case::still_for(15);
    case.assert_blocked(Blocker::NoProgress, "since 2026-01-02T11:45:00Z");
    case.before = case.judge();
    assert_eq!(case.judge(), case.before);

    case.before.blocked_by = Some(Blocker::Budget);
    case.assert_rolling();
    case.before = RolloutStatus { nodes: 3, ..Case::still_for(15).before };
    case.assert_rolling();
}
