//! Writes that wait for a yes themselves: those under unmanaged pools, and starting Karpenter onto orphans.

use kfs::model::Object;
use kfs::rollout::{Ask, Book, Withheld};
use serde_json::json;

use crate::cluster::Cluster;

fn object(name: &str, generation: i64) -> Object {
    Object(json!({"metadata": {"name": name, "uid": name, "generation": generation}, "spec": {"role": "old"}}))
}

/// Each kind, while what it would write has this generation.
fn asks(generation: i64) -> [Ask; 5] {
    let (pool, class, deployment) =
        (object("theirs", 1), object("default", generation), object("karpenter", generation));
    [
        Ask::class(&pool, &class, &json!({"role": "new"})).unwrap(),
        Ask::version(&pool, Some(&deployment), "1.13.1>1.14.1", |_| false),
        Ask::ca_bundle(&pool, Some(&deployment), Some("bundle")),
        Ask::reserved_capacity(&pool, Some(&deployment)),
        Ask::orphans(Some(&deployment), &["i-1".into()]),
    ]
}

fn withheld(cluster: &mut Cluster, ask: &Ask) -> Option<Withheld> {
    cluster.asks = vec![ask.clone()];
    cluster.hold().2.consent(&ask.subject).err()
}

fn approved(ask: &Ask) -> Cluster {
    let mut cluster = Cluster::of(&["a"]);
    assert_eq!(withheld(&mut cluster, ask), Some(Withheld::Unapproved), "{}", ask.cause);
    let id = cluster.outlook().asks[0].id.clone();
    cluster.approve(&id);
    assert_eq!(withheld(&mut cluster, ask), None, "{}", ask.cause);
    cluster
}

#[test]
fn an_asks_id_is_spent_once_the_ask_has_gone() {
    for ask in asks(1) {
        let mut cluster = approved(&ask);
        cluster.asks.clear();
        cluster.hold();
        assert_eq!(withheld(&mut cluster, &ask), Some(Withheld::Unapproved), "{}", ask.cause);
    }
}

#[test]
fn an_asks_id_does_not_work_again_when_the_ledger_is_lost() {
    for (first, again) in asks(1).into_iter().zip(asks(3)) {
        let mut cluster = approved(&first);
        cluster.book = Book::default();
        assert_eq!(withheld(&mut cluster, &again), Some(Withheld::Unapproved), "{}", first.cause);
    }
}

#[test]
fn a_yes_to_some_orphans_is_none_to_others() {
    let mut cluster = approved(&Ask::orphans(None, &["i-1".into()]));
    let more = Ask::orphans(None, &["i-1".into(), "i-2".into()]);
    assert_eq!(withheld(&mut cluster, &more), Some(Withheld::Unapproved));
}

#[test]
fn suspending_the_stack_withdraws_the_yes() {
    let ask = Ask::orphans(None, &["i-1".into()]);
    let mut cluster = approved(&ask);
    cluster.spec["suspend"] = true.into();
    assert_eq!(withheld(&mut cluster, &ask), Some(Withheld::Unapproved));
}

#[test]
fn a_class_edit_that_drifts_nothing_asks_nothing() {
    let wanted = json!({"role": "old", "ipPrefixCount": 1});
    assert!(Ask::class(&object("theirs", 1), &object("default", 1), &wanted).is_none());
}
