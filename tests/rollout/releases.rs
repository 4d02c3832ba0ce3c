//! A newer release under a pin: its offer, its rollout and its revert.

use kfs::api::RolloutOutcome as Outcome;
use kfs::api::RolloutState::{Blocked, Failed, Pending, Queued, Soaking};
use kfs::model::observed::Alarm;
use kfs::rollout::Moves;
use serde_json::{Value, json};

use crate::cluster::{DRIFT_HOLD, merged, node_label};
use crate::fleet::{Flaw, Fleet, NEW, OLD, staged};
use crate::steps::canary;
use crate::wanted::intent;

fn reverting(name: &str, fields: &Value) -> Value {
    merged(staged(name, merged(canary(), &json!({"onFailure": "Revert"}))), fields)
}

fn approve_offer(fleet: &mut Fleet, pool: &str) {
    let shown = fleet.run_until(pool, Some(Pending)).unwrap();
    assert_eq!(shown.causes, ["AMIRelease"]);
    fleet.approve(&shown.id);
}

#[test]
fn the_pin_moves_only_when_the_approved_rollout_gets_its_turn() {
    let mut fleet = Fleet::pinned(vec![staged("a", canary())], 4);
    fleet.pause("a");
    approve_offer(&mut fleet, "a");
    fleet.run_for(30);
    fleet.launch("a");
    assert_eq!(fleet.amis(), [OLD; 5]);
    fleet.resume("a");
    fleet.run_until("a", Some(Soaking));
    assert_eq!(fleet.amis(), [OLD, OLD, OLD, OLD, NEW]);
    fleet.run_until("a", None);
    assert_eq!((fleet.amis(), fleet.outcomes("a")), (vec![NEW; 5], vec![Outcome::Succeeded]));
}

#[test]
fn an_offers_id_holds_when_another_pool_moves_the_pin() {
    let mut fleet = Fleet::pinned(vec![staged("a", json!({})), staged("b", json!({}))], 2);
    let id = fleet.run_until("b", Some(Pending)).unwrap().id;
    approve_offer(&mut fleet, "a");
    fleet.run_until("a", None);
    assert_eq!((fleet.count("a"), fleet.count("b"), fleet.id("b")), (2, 0, id));
}

#[test]
fn an_approved_release_stays_the_one_when_a_newer_comes() {
    let mut fleet = Fleet::pinned(vec![staged("a", json!({}))], 1);
    fleet.pause("a");
    approve_offer(&mut fleet, "a");
    fleet.tick();
    fleet.pin = Some((OLD.into(), Some("v20250301".into())));
    fleet.resume("a");
    fleet.run_for(40);
    assert_eq!((fleet.amis(), fleet.state("a")), (vec![NEW], Some(Pending)));
}

#[test]
fn a_pool_with_no_node_still_moves_its_pin_by_a_yes() {
    let mut fleet = Fleet::pinned(vec![staged("a", canary())], 0);
    approve_offer(&mut fleet, "a");
    fleet.run_until("a", None);
    assert_eq!(fleet.alias(), format!("al2023@{NEW}"));
}

#[test]
fn a_revert_ends_with_every_node_on_the_old_release_and_touches_no_other() {
    let mut fleet = Fleet::pinned(vec![reverting("a", &json!({})), staged("b", json!({"after": ["a"]}))], 3);
    fleet.flaw = Some(Flaw::DaemonCrashes);
    approve_offer(&mut fleet, "b");
    approve_offer(&mut fleet, "a");
    fleet.run_until("a", Some(Failed));
    fleet.launch("a");
    fleet.run_for(60);
    assert_eq!((fleet.amis(), fleet.count("a"), fleet.count("b")), (vec![OLD; 7], 3, 0));
    assert_eq!(fleet.outcomes("a"), [Outcome::Reverted, Outcome::Failed]);
    assert_eq!((fleet.holds("a"), fleet.fences(), fleet.state("b")), (DRIFT_HOLD.into(), 0, None));
    assert!(fleet.rollout("a").unwrap().message.unwrap().contains(&format!("back on al2023@{OLD}")));

    fleet.resume("a");
    fleet.pin = Some((OLD.into(), Some(NEW.into())));
    fleet.run_for(30);
    assert_eq!(fleet.state("a"), None);
}

#[test]
fn without_revert_the_failure_names_the_release_to_go_back_to() {
    let mut fleet = Fleet::pinned(vec![staged("a", canary())], 2);
    fleet.flaw = Some(Flaw::NotReady);
    approve_offer(&mut fleet, "a");
    fleet.run_until("a", Some(Failed));
    let fix = fleet.outlook().of("a").unwrap().failure.clone().unwrap().fix.unwrap();
    assert!(fix.starts_with(&format!("set spec.nodeClasses[default].ami to al2023@{OLD}")), "{fix}");
}

#[test]
fn an_automatic_pool_patches_itself_and_goes_on_after_a_revert_with_the_next_release() {
    let mut fleet = Fleet::pinned(vec![reverting("a", &json!({"rollout": "Automatic"}))], 2);
    fleet.flaw = Some(Flaw::DaemonCrashes);
    fleet.run_until("a", Some(Queued));
    fleet.run_until("a", Some(Failed));
    fleet.run_for(60);
    assert_eq!((fleet.amis(), fleet.state("a")), (vec![OLD; 2], Some(Failed)));
    fleet.flaw = None;
    fleet.pin = Some((OLD.into(), Some("v20250301".into())));
    fleet.run_until("a", None);
    assert_eq!(fleet.amis(), ["v20250301"; 2]);
}

#[test]
fn a_revert_deletes_the_nodes_that_karpenter_would_never_replace() {
    for flaw in [Flaw::NeverJoins, Flaw::NotReady] {
        let mut fleet = Fleet::pinned(vec![reverting("a", &json!({}))], 3);
        fleet.flaw = Some(flaw);
        approve_offer(&mut fleet, "a");
        fleet.run_until("a", Some(Failed));
        fleet.run_for(60);
        assert_eq!((fleet.amis(), fleet.outcomes("a")), (vec![OLD; 3], vec![Outcome::Reverted, Outcome::Failed]));
        assert!(["a-002", "a-003"].iter().all(|node| fleet.nodes.contains_key(*node)));
    }
}

#[test]
fn a_node_that_cannot_be_drained_stops_a_good_release_and_does_not_revert_it() {
    let mut fleet = Fleet::pinned(vec![reverting("a", &json!({}))], 3);
    let node = fleet.nodes.get_mut("a-001").unwrap();
    (node.is_kept, node.is_kept_by_user) = (true, true);
    approve_offer(&mut fleet, "a");
    fleet.run_until("a", Some(Failed));
    fleet.run_for(60);
    assert_eq!((fleet.amis(), fleet.outcomes("a")), (vec![OLD, NEW, NEW], vec![Outcome::Failed]));
}

#[test]
fn no_pin_moves_while_an_alarm_is_not_known_to_be_quiet() {
    let mut fleet = Fleet::pinned(vec![staged("a", json!({"alarms": ["api"]}))], 1);
    approve_offer(&mut fleet, "a");
    for alarm in [Alarm::Firing("5xx".into()), Alarm::Missing, Alarm::Unreadable("down".into())] {
        fleet.alarms.insert("api".into(), alarm);
        fleet.run_for(20);
        assert_eq!((fleet.state("a"), fleet.alias()), (Some(Blocked), format!("al2023@{OLD}").as_str()));
    }
    fleet.alarms.insert("api".into(), Alarm::Quiet);
    fleet.run_until("a", None);
    assert_eq!(fleet.amis(), [NEW]);
}

#[test]
fn a_release_that_is_taken_back_by_hand_is_rejected() {
    let mut fleet = Fleet::pinned(vec![staged("a", canary())], 2);
    fleet.flaw = Some(Flaw::DaemonCrashes);
    approve_offer(&mut fleet, "a");
    fleet.run_until("a", Some(Failed));
    let rejected = |fleet: &Fleet| Vec::from_iter(Moves::of(&fleet.pools, &intent(&fleet.spec)).rejected().clone());
    assert!(rejected(&fleet).is_empty());
    fleet.pin = Some((OLD.into(), None));
    fleet.run_until("a", Some(Pending));
    assert_eq!(rejected(&fleet), [format!("al2023@{NEW}")]);
}

#[test]
fn an_edit_that_fails_does_not_revert_the_release_that_came_meanwhile() {
    let mut fleet = Fleet::pinned(vec![staged("a", json!({})), reverting("b", &json!({}))], 2);
    fleet.tick();
    fleet.edit_pool("b", &node_label("web"));
    approve_offer(&mut fleet, "a");
    fleet.run_until("a", None);
    fleet.flaw = Some(Flaw::DaemonCrashes);
    let id = fleet.id("b");
    fleet.approve(&id);
    fleet.run_until("b", Some(Failed));
    fleet.run_for(30);
    assert_eq!((fleet.alias(), fleet.outcomes("b")), (format!("al2023@{NEW}").as_str(), vec![Outcome::Failed]));
}

#[test]
fn a_revert_that_cannot_drain_a_node_stops_and_names_it() {
    let mut fleet = Fleet::pinned(vec![reverting("a", &json!({}))], 2);
    fleet.flaw = Some(Flaw::DaemonCrashes);
    approve_offer(&mut fleet, "a");
    fleet.run_until("a", Some(Failed));
    let canary = fleet.nodes.get_mut("a-003").unwrap();
    (canary.is_kept, canary.is_kept_by_user) = (true, true);
    fleet.run_for(100);
    assert_eq!(fleet.rollout("a").unwrap().retry_id, None);
    for _ in 0..6 {
        fleet.wait(300);
        fleet.tick();
    }
    let shown = fleet.rollout("a").unwrap();
    assert!(shown.message.unwrap().contains("the revert has stopped: a-003 has not gone"));
    assert_eq!((shown.state, shown.retry_id.is_some(), fleet.fences()), (Failed, true, 0));
    assert_eq!((fleet.holds("a"), fleet.alias()), (DRIFT_HOLD.into(), format!("al2023@{OLD}").as_str()));
}
