//! Whatever befalls the operator, it ends where an undisturbed one does, and no node goes without a yes.
//!
//! `make soak` sets `KFS_SOAK`, which runs each scenario in full. `KFS_SEED` picks other dice.

mod journey;
mod meddling;
mod random_walk;
mod state;
mod steps;
mod trial;
mod wishes;

use std::time::Duration;

use fastrand::Rng;
use kfs_e2e::aws::{Fault, Faults, Mark};

use self::trial::{Blow, Trial};

fn is_soak() -> bool {
    std::env::var_os("KFS_SOAK").is_some()
}

fn seed() -> u64 {
    std::env::var("KFS_SEED").map_or(1, |seed| seed.parse().expect("KFS_SEED is a number"))
}

/// Kills the operator after this share of its writes.
fn crashes(share: f64) -> impl FnMut(&str) -> Option<Blow> {
    let mut dice = Rng::with_seed(seed());
    move |_| (dice.f64() < share).then_some(Blow::Kill)
}

#[tokio::test]
async fn a_crash_after_a_write_changes_nothing() {
    let clean = journey::clean().await;
    let mut trial = Trial::start(crashes(if is_soak() { 1.0 } else { 0.12 })).await;
    journey::compare(&mut trial, clean).await;
    let kills = trial.dealt(Blow::Kill);
    println!("{kills} kills in {} writes", trial.writes_seen());
    assert!(kills >= 5, "only {kills} kills");
}

#[tokio::test]
async fn an_unreliable_aws_changes_nothing() {
    let clean = journey::clean().await;
    let mut trial = Trial::start(|_| None).await;
    let mut kinds = Vec::from(Fault::ALL);
    // Each hang lasts until the operator gives the attempt up, which takes seconds.
    kinds.retain(|kind| *kind != Fault::Hang || is_soak());
    trial.s.aws.set_faults(Faults {
        seed: seed(),
        share: 0.3,
        kinds,
        once: vec![
            (Fault::Hang, "iam:PutRolePolicy"),
            (Fault::FailedEntries, "events:PutTargets"),
            (Fault::FailedEntries, "events:RemoveTargets"),
            (Fault::LostAnswer, "iam:CreateRole"),
            (Fault::LostAnswer, "eks:CreateFargateProfile"),
            (Fault::LostAnswer, "eks:DeleteFargateProfile"),
            (Fault::LostAnswer, "sqs:CreateQueue"),
        ],
        staleness: Duration::from_secs(5),
        ..Faults::default()
    });
    journey::compare(&mut trial, clean).await;

    let calls = trial.s.aws.product_calls_since(Mark::default());
    for kind in Fault::ALL {
        let hits = calls.iter().filter(|call| call.fault == Some(kind)).count();
        println!("{kind:?}: {hits} of {} calls", calls.len());
        assert!(hits > 0, "no call met {kind:?}");
    }
    let failed = calls.iter().filter(|call| call.fault.is_some_and(Fault::is_failure)).count();
    assert!(failed * 4 > calls.len(), "only {failed} of {} calls failed", calls.len());
}

#[tokio::test]
async fn a_lost_api_server_status_or_lease_changes_nothing() {
    let clean = journey::clean().await;
    let mut dice = Rng::with_seed(seed());
    let (mut restarted, mut claim_crds) = (false, 0);
    let mut trial = Trial::start(move |write| {
        // No profile is changing at these moments. EKS would fail one that lost the API server.
        let is_retirement = write.starts_with("DELETE") && write.ends_with("nodepools/blue");
        if (write.ends_with("/eviction") && !restarted) || (is_retirement && is_soak()) {
            restarted = true;
            return Some(Blow::RestartApiServer);
        }
        // The second is the upgrade's, whose pass has more writes lined up.
        if write.ends_with("customresourcedefinitions/nodeclaims.karpenter.sh") {
            claim_crds += 1;
            return (claim_crds == 2).then_some(Blow::Freeze);
        }
        (dice.f64() < 0.2).then_some(Blow::WipeStatus)
    })
    .await;
    journey::compare(&mut trial, clean).await;
    for blow in [Blow::RestartApiServer, Blow::Freeze, Blow::WipeStatus] {
        assert!(trial.dealt(blow) > 0, "{blow:?} never happened");
    }
    assert_eq!(trial.dealt(Blow::RestartApiServer), if is_soak() { 2 } else { 1 });
}

#[tokio::test]
async fn no_sequence_of_events_costs_a_node_without_a_yes() {
    let mut trial = Trial::start(crashes(0.05)).await;
    let (walks, steps) = if is_soak() { (4, 20) } else { (1, 12) };
    random_walk::run(&mut trial, seed()..seed() + walks, steps).await;
}
