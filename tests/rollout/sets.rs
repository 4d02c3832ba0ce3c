//! The one id for all that waits.

use kfs::rollout::{Ask, Readiness, Subject, Withheld};

use crate::cluster::{Cluster, DRIFT_HOLD, NO_HOLD};

fn with_two_of_three_drifted() -> Cluster {
    let mut cluster = Cluster::of(&["a", "b", "c"]);
    cluster.drift("a");
    cluster.drift("c");
    cluster
}

fn approve_all(cluster: &mut Cluster) -> String {
    let id = cluster.outlook().approve_all().unwrap();
    cluster.approve(&id);
    id
}

fn holds(cluster: &Cluster) -> [Vec<&str>; 3] {
    ["a", "b", "c"].map(|pool| cluster.holds(pool))
}

#[test]
fn a_single_rollout_gets_no_set() {
    let mut cluster = Cluster::of(&["a", "b"]);
    cluster.drift("a");
    assert_eq!(cluster.outlook().approve_all(), None);
}

#[test]
fn a_set_approves_each_member_once_and_no_other_pool() {
    let mut cluster = with_two_of_three_drifted();
    let used = approve_all(&mut cluster);
    cluster.drift("b");
    cluster.settle();
    assert_eq!(holds(&cluster), [NO_HOLD, DRIFT_HOLD, NO_HOLD]);
    ["a", "b", "c"].into_iter().for_each(|pool| cluster.replace_nodes(pool));
    cluster.settle();
    ["a", "c"].into_iter().for_each(|pool| cluster.drift(pool));
    cluster.settle();
    assert_eq!(holds(&cluster), [DRIFT_HOLD; 3]);
    assert_ne!(cluster.outlook().approve_all().unwrap(), used);
}

#[test]
fn a_set_reaches_every_member_whichever_write_a_crash_follows() {
    for (first, was_noted) in [("a", false), ("c", false), ("a", true), ("c", true)] {
        let mut cluster = with_two_of_three_drifted();
        approve_all(&mut cluster);
        if was_noted {
            cluster.hold();
        }
        let aims = cluster.aims();
        let outlook = cluster.decide(Some(&aims), &Readiness::of(&aims, &cluster.pools));
        cluster.write_pool(&outlook, first);
        assert_eq!(cluster.holds(first).is_empty(), was_noted, "none starts before all know");
        cluster.look();
        cluster.settle();
        assert_eq!(holds(&cluster), [NO_HOLD, DRIFT_HOLD, NO_HOLD], "{first} {was_noted}");
    }
}

#[test]
fn taking_a_set_out_holds_every_member() {
    let mut cluster = with_two_of_three_drifted();
    approve_all(&mut cluster);
    cluster.settle();
    cluster.withdraw_all();
    cluster.look();
    assert_eq!(holds(&cluster), [DRIFT_HOLD; 3]);
}

#[test]
fn a_set_also_approves_an_ask_once_though_a_crash_kept_that_from_the_ledger() {
    let mut cluster = with_two_of_three_drifted();
    let ask = Ask::orphans(None, &["i-1".into()]);
    cluster.asks = vec![ask.clone()];
    approve_all(&mut cluster);
    let unwritten = cluster.book.clone();
    cluster.hold();
    cluster.book = unwritten;
    cluster.settle();
    assert_eq!(holds(&cluster), [NO_HOLD, DRIFT_HOLD, NO_HOLD]);
    assert!(cluster.hold().2.consent(&Subject::Start).is_ok());

    cluster.asks.clear();
    cluster.settle();
    cluster.asks = vec![ask];
    assert_eq!(cluster.hold().2.consent(&Subject::Start).err(), Some(Withheld::Unapproved));
}
