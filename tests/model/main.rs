//! Explores every interleaving of a user, the operator's two loops, crashes and Karpenter around the real `rollout/`.
//!
//! `world` says what must hold, and `judge` states the two exceptions. `--nocapture` shows the number of states.

mod cluster;
mod fault;
mod judge;
mod operator;
#[path = "../rollout/server.rs"]
mod server;
mod settings;
mod spec;
mod store;
mod user;
#[allow(dead_code, reason = "it has no pins")]
#[path = "../rollout/wanted.rs"]
mod wanted;
mod world;

use kfs::rollout::End;
use stateright::{Checker, HasDiscoveries, Model};

use crate::fault::Fault;
use crate::user::Deed;
use crate::world::{Action, COMES_TO_REST, NO_NODE_WITHOUT_A_YES, NO_YES_TWICE, Setting, World};

fn explore(world: World) -> impl Checker<World> {
    let checker = world.checker().finish_when(HasDiscoveries::AnyFailures).spawn_bfs().join();
    println!("{} states, {} decisions", checker.unique_state_count(), checker.model().store().decision_count());
    checker
}

fn holds(setting: Setting) {
    let sights = setting.sights.clone();
    let mut found = explore(World::new(setting, None)).discoveries();
    for property in [NO_NODE_WITHOUT_A_YES, NO_YES_TWICE, COMES_TO_REST] {
        if let Some(path) = found.remove(property) {
            let last = path.last_state().clone();
            panic!("it is false that {property}, after {:?}\n{last:?}", path.into_actions());
        }
    }
    for (sight, _) in sights {
        assert!(found.contains_key(sight), "in no state is it true that {sight}");
    }
}

/// Each setting that this is given also passes `holds`, so the fault is what is found.
fn finds(fault: Fault, setting: Setting, property: &'static str) {
    let found = explore(World::new(setting, Some((fault, property)))).discovery(property);
    assert!(found.is_some(), "with {fault:?} it still seems that {property}");
}

#[test]
fn drifting_edits_and_their_undoing() {
    holds(settings::drifting_edits());
}

#[test]
fn approvals_given_ahead_of_their_edit() {
    holds(settings::plans());
}

#[test]
fn edits_that_only_widen_consolidation() {
    holds(settings::widening_edits());
}

#[test]
fn new_amis_with_ids_withdrawn_and_left_in_place() {
    holds(settings::new_amis());
}

#[test]
fn withdrawn_ids_that_are_put_back() {
    holds(settings::reverts());
}

#[test]
fn lost_and_corrupt_records() {
    holds(settings::lost_records());
}

#[test]
fn records_restored_around_a_rollout() {
    holds(settings::restored_records());
}

#[test]
fn records_restored_across_edits() {
    holds(settings::records_restored_across_edits(false));
}

/// A known gap. While consolidation is held, a second edit changes only the record. So a copy from between the two
/// edits, put back with kfs as its owner, cannot be told from the real one, and undoing the first edit ends the hold.
#[test]
fn a_record_restored_with_its_owner_can_hide_a_second_edit() {
    let checker = explore(World::new(settings::records_restored_across_edits(true), None));
    let actions =
        checker.discovery(NO_NODE_WITHOUT_A_YES).expect("the gap is closed: let `holds` check this").into_actions();
    assert!(actions.contains(&Action::User(Deed::RestoreRecordWithItsOwner)), "{actions:?}");
    assert!(matches!(actions.last(), Some(Action::Consolidate(_))), "{actions:?}");
}

#[test]
fn a_rename_and_its_undoing() {
    holds(settings::renames());
}

#[test]
fn two_pools_and_the_id_for_both() {
    holds(settings::two_pools());
}

#[test]
fn a_pass_that_goes_on_after_a_refused_write() {
    holds(settings::refused_writes());
}

#[test]
fn finds_a_lift_without_a_fresh_read() {
    finds(Fault::LiftsOnAStaleRead, settings::new_amis(), NO_NODE_WITHOUT_A_YES);
}

#[test]
fn finds_a_write_without_the_version_check() {
    finds(Fault::WritesWithoutTheVersion, settings::drifting_edits(), NO_NODE_WITHOUT_A_YES);
}

#[test]
fn finds_an_edit_written_before_its_hold() {
    finds(Fault::EditsBeforeItHolds, settings::two_pools(), NO_NODE_WITHOUT_A_YES);
}

#[test]
fn finds_a_missing_consolidation_hold() {
    finds(Fault::DropsTheConsolidationHold, settings::widening_edits(), NO_NODE_WITHOUT_A_YES);
}

#[test]
fn finds_a_forgotten_book() {
    finds(Fault::ForgetsTheBook, settings::plans(), NO_NODE_WITHOUT_A_YES);
}

#[test]
fn finds_a_counter_that_is_reset() {
    finds(Fault::ResetsTheCounter, settings::lost_records(), NO_YES_TWICE);
}

#[test]
fn finds_a_restored_record_that_is_trusted() {
    finds(Fault::TrustsAnyRecord, settings::restored_records(), NO_YES_TWICE);
}

#[test]
fn finds_a_rollout_that_outlives_its_id() {
    finds(Fault::Overlooks(End::Withdrawn), settings::new_amis(), NO_NODE_WITHOUT_A_YES);
}

#[test]
fn finds_a_rollout_that_runs_on_into_new_drift() {
    finds(Fault::Overlooks(End::NewDrift), settings::new_amis(), NO_NODE_WITHOUT_A_YES);
}

#[test]
fn finds_a_rollout_that_never_ends() {
    finds(Fault::Overlooks(End::Finished), settings::new_amis(), COMES_TO_REST);
}
