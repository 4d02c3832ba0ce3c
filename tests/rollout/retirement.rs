//! Pools that have left the spec.

use kfs::api::marks;
use kfs::model::pod::Constraints;
use kfs::rollout::Consent;
use kfs::rollout::retirement::why_not_shrink;
use serde_json::{Value, json};

use crate::cluster::{Cluster, DRIFT_HOLD, NO_HOLD, merged, node_label, pool};
use crate::wanted::intent;

fn static_pool() -> Value {
    json!({"name": "old", "spec": {"replicas": 3}})
}

/// The pool `old` has been removed, and its retirement approved.
fn retiring(old: Value) -> Cluster {
    let mut cluster = Cluster::with(vec![pool("a"), old]);
    cluster.listed().pop();
    cluster.settle();
    let rollout = cluster.rollout("old").unwrap();
    assert_eq!((rollout.causes, cluster.holds("old")), (vec!["Retirement".into()], DRIFT_HOLD.into()));
    assert!(!may_shrink(&cluster));
    cluster.approve(&rollout.id);
    cluster.settle();
    cluster
}

fn may_shrink(cluster: &Cluster) -> bool {
    Consent::of_retirement(cluster.live("old"), &intent(&cluster.spec)).is_some()
}

#[test]
fn calling_a_retirement_off_leaves_the_pool_as_it_was() {
    let mut cluster = retiring(pool("old"));
    assert_eq!((cluster.holds("old"), &cluster.live("old").spec()["limits"]["cpu"]), (NO_HOLD.into(), &json!("0")));
    cluster.withdraw_all();
    cluster.look();
    assert_eq!(cluster.live("old").spec(), Cluster::of(&["old"]).live("old").spec());
}

#[test]
fn a_static_pool_stays_held_and_gets_its_replicas_back() {
    let ways: [fn(&mut Cluster); 2] = [Cluster::withdraw_all, |it| it.listed().push(static_pool())];
    for call_off in ways {
        let mut cluster = retiring(static_pool());
        for replicas in [2, 1] {
            assert!(may_shrink(&cluster));
            cluster.patch("old", &json!({"spec": {"replicas": replicas}}), marks::FIELD_MANAGER);
            cluster.settle();
        }
        assert_eq!(cluster.holds("old"), DRIFT_HOLD);
        call_off(&mut cluster);
        assert!(!may_shrink(&cluster));
        cluster.look();
        assert_eq!(cluster.live("old").spec()["replicas"], 3);
    }
}

#[test]
fn a_static_pool_shrinks_only_while_its_pods_have_somewhere_to_go() {
    let cluster = Cluster::with(vec![merged(pool("a"), &node_label("web")), static_pool()]);
    let (old, other) = (cluster.live("old"), [cluster.live("a")]);
    let needs =
        |team: &str| Constraints { node_selector: [("team".into(), team.into())].into(), ..Constraints::default() };
    let waiting = |pod: Constraints| vec![("default/app".to_owned(), pod)];
    for (pod, unscheduled, others, why) in [
        (needs("web"), vec![], &other[..], None),
        (needs("web"), waiting(needs("ml")), &other[..], None),
        (needs("web"), vec![], &[][..], Some("no other pool")),
        (needs("ml"), vec![], &other[..], Some(r#"{"team":"ml"}"#)),
        (needs("web"), waiting(Constraints::default()), &other[..], Some("default/app")),
    ] {
        let found = why_not_shrink(old, [&pod].into_iter(), &unscheduled, others);
        assert_eq!(found.is_some(), why.is_some(), "{found:?}");
        assert!(found.as_ref().zip(why).is_none_or(|(found, why)| found.contains(why)), "{found:?}");
    }
}

#[test]
fn an_id_is_spent_once_its_pool_is_back_even_if_no_pass_gets_through() {
    let mut cluster = Cluster::of(&["a", "old"]);
    cluster.listed().pop();
    let id = cluster.id("old");
    cluster.approve(&id);
    cluster.look();
    cluster.listed().push(pool("old"));
    cluster.look();
    cluster.listed().pop();
    cluster.settle();
    assert_eq!(cluster.holds("old"), DRIFT_HOLD);
    let next = cluster.id("old");
    assert_ne!(next, id);
    cluster.approve(&next);
    cluster.settle();
    assert_eq!(cluster.holds("old"), NO_HOLD);
}
