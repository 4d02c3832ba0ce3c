//! The model check of staged rollouts: every order of the operator's writes, crashes, Karpenter's moves and one mishap.
//!
//! `tests/model/` explores ids, approvals and edits. Here the approval is given, and the steps are explored.

mod judge;
mod operator;
mod world;

use serde_json::{Value, json};
use stateright::{Checker, HasDiscoveries, Model};

use self::judge::{Ending, SOAK_SECONDS};
use self::operator::Fault;
use self::world::{ENDS_IN_ORDER, KEEPS_TO_ITS_STEP, Mishap, World};
use crate::cluster::merged;
use crate::fleet::{Flaw, Fleet, staged};

fn strategy(more: &Value) -> Value {
    merged(json!({"steps": [1], "soak": format!("{SOAK_SECONDS}s"), "timeout": "2m"}), more)
}

/// Three nodes whose edit has been approved: a canary, and then the other two.
fn edited(mishaps: &[Mishap], endings: &[Ending]) -> World {
    World::new(Fleet::rolling(strategy(&json!({})), 3), mishaps, endings)
}

fn flawed(flaw: Flaw) -> World {
    let mut fleet = Fleet::rolling(strategy(&json!({})), 2);
    fleet.flaw = Some(flaw);
    World::new(fleet, &[], &[Ending::Failed])
}

fn explore(world: World) -> impl Checker<World> {
    let checker = world.checker().finish_when(HasDiscoveries::AnyFailures).spawn_dfs().join();
    println!("{} states", checker.unique_state_count());
    checker
}

fn holds(world: World) {
    let endings = world.endings.clone();
    let mut found = explore(world).discoveries();
    for property in [KEEPS_TO_ITS_STEP, ENDS_IN_ORDER] {
        if let Some(path) = found.remove(property) {
            let last = path.last_state().clone();
            panic!("it is false that {property}, after {:?}\n{last:?}", path.into_actions());
        }
    }
    endings.iter().for_each(|ending| assert!(found.contains_key(ending.name()), "it never {}", ending.name()));
}

/// Each world that this is given also passes `holds`, so the fault is what is found.
fn finds(fault: Fault, mut world: World, property: &'static str) {
    world.fault = Some(fault);
    assert!(explore(world).discovery(property).is_some(), "with {fault:?} it still seems that {property}");
}

fn paused() -> World {
    World::new(Fleet::rolling(strategy(&json!({})), 2), &[Mishap::Pause], &[Ending::Succeeded])
}

fn withdrawn() -> World {
    edited(&[Mishap::Withdrawal], &[Ending::Succeeded, Ending::Withdrawn])
}

fn abandoned() -> World {
    let outlasts_the_outage = strategy(&json!({"timeout": "1h"}));
    World::new(Fleet::rolling(outlasts_the_outage, 2), &[Mishap::Outage], &[Ending::Succeeded])
}

#[test]
fn a_pause_at_any_point() {
    holds(paused());
}

#[test]
fn a_withdrawal_at_any_point() {
    holds(withdrawn());
}

#[test]
fn an_outage_of_the_operator_at_any_point() {
    holds(abandoned());
}

#[test]
fn an_interruption_at_any_point() {
    holds(edited(&[Mishap::Interruption], &[Ending::Succeeded]));
}

#[test]
fn an_alarm_at_any_point() {
    let mut fleet = Fleet::rolling(strategy(&json!({"alarms": ["api"]})), 2);
    fleet.alarms.insert("api".into(), kfs::model::observed::Alarm::Quiet);
    holds(World::new(fleet, &[Mishap::Alarm], &[Ending::Succeeded, Ending::Failed, Ending::NeverBegan]));
}

#[test]
fn a_canary_that_fails() {
    holds(flawed(Flaw::NeverJoins));
    holds(flawed(Flaw::WorkloadCrashes));
}

#[test]
fn a_bad_release_that_is_reverted() {
    let pool = merged(staged("a", strategy(&json!({"onFailure": "Revert"}))), &json!({"rollout": "Automatic"}));
    let mut fleet = Fleet::pinned(vec![pool], 2);
    fleet.flaw = Some(Flaw::DaemonCrashes);
    holds(World::new(fleet, &[], &[Ending::Reverted]));
}

#[test]
fn it_finds_a_lift_that_comes_before_the_fences() {
    finds(Fault::TakesTheFencesForGranted, flawed(Flaw::WorkloadCrashes), KEEPS_TO_ITS_STEP);
}

#[test]
fn it_finds_fences_that_go_before_the_hold_is_back() {
    finds(Fault::TakesTheHoldForGranted, withdrawn(), KEEPS_TO_ITS_STEP);
}

#[test]
fn it_finds_a_lift_with_no_end() {
    finds(Fault::LiftsForGood, abandoned(), KEEPS_TO_ITS_STEP);
}

#[test]
fn it_finds_fences_that_are_left() {
    finds(Fault::LeavesTheFences, flawed(Flaw::WorkloadCrashes), ENDS_IN_ORDER);
}
