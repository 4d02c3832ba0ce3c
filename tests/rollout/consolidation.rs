//! Which edits make consolidation wait for a yes.

use kfs::rollout::CONSOLIDATION;
use serde_json::{Value, json};

use crate::cluster::{BOTH_HOLDS, Cluster, DRIFT_HOLD, NO_HOLD, cpu_limit, merged, node_label, pool};

type Edit = (&'static str, fn(&mut Cluster));

fn disruption(fields: Value) -> Value {
    json!({"spec": {"disruption": fields}})
}

fn tainted(name: &str) -> Value {
    merged(pool(name), &json!({"spec": {"template": {"spec": {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}}}}))
}

const HARMLESS: &[Edit] = &[
    ("the pool's own labels", |it| it.edit_pool("a", &json!({"labels": {"team": "web"}}))),
    ("the class's own labels", |it| it.edit_class(&json!({"labels": {"team": "web"}}))),
    ("a lower limit", |it| it.edit_pool("a", &cpu_limit("50"))),
    ("the same limit in other units", |it| it.edit_pool("a", &cpu_limit("100000m"))),
    ("one more limit", |it| it.edit_pool("a", &json!({"spec": {"limits": {"memory": "1Ti"}}}))),
    ("a stricter budget", |it| it.edit_pool("a", &disruption(json!({"budgets": [{"nodes": "1"}]})))),
    ("more patience", |it| it.edit_pool("a", &disruption(json!({"consolidateAfter": "1h"})))),
    ("only empty nodes", |it| it.edit_pool("a", &disruption(json!({"consolidationPolicy": "WhenEmpty"})))),
    ("another version of the AMI", |it| it.edit_class(&json!({"ami": "al2023@v20250202"}))),
    ("a tainted new pool", |it| it.listed().push(tainted("gpu"))),
    ("the repair of a hand edit", |it| it.patch("a", &cpu_limit("1"), "kubectl")),
];

/// Those that taking the spec back undoes.
const WIDENING: &[Edit] = &[
    ("wider requirements", |it| it.edit_pool("a", &json!({"architectures": ["amd64", "arm64"]}))),
    ("narrower requirements", |it| it.edit_pool("a", &json!({"capacityTypes": ["spot"]}))),
    ("a label on the nodes", |it| it.edit_pool("a", &node_label("web"))),
    ("a higher limit", |it| it.edit_pool("a", &cpu_limit("200"))),
    ("a weight", |it| it.edit_pool("a", &json!({"spec": {"weight": 10}}))),
    ("a looser budget", |it| it.edit_pool("a", &disruption(json!({"budgets": [{"nodes": "3"}]})))),
    ("a field of the class", |it| it.edit_class(&json!({"spec": {"kubelet": {"maxPods": 200}}}))),
    ("another family of AMIs", |it| it.edit_class(&json!({"ami": "bottlerocket@latest"}))),
    ("Karpenter's settings", |it| (it.karpenter.settings, it.karpenter.is_settled) = ("spot-to-spot".into(), false)),
    ("Karpenter's version", |it| (it.karpenter.version, it.karpenter.is_settled) = ("1.14.1".into(), false)),
];
const NEW_POOL: Edit = ("a new pool", |it| it.listed().push(pool("b")));

#[test]
fn a_harmless_edit_never_holds_consolidation() {
    let settled = Cluster::of(&["a"]);
    for (name, edit) in HARMLESS {
        let mut cluster = settled.clone();
        edit(&mut cluster);
        cluster.hold();
        assert_eq!(cluster.holds("a"), DRIFT_HOLD, "{name}");
        cluster.settle();
        assert_eq!((cluster.holds("a"), cluster.rollout("a")), (DRIFT_HOLD.into(), None), "{name}");
    }
}

#[test]
fn any_other_edit_holds_consolidation_before_it_is_written_and_keeps_its_id_after() {
    let settled = Cluster::of(&["a"]);
    for (name, edit) in WIDENING.iter().chain([&NEW_POOL]) {
        let mut cluster = settled.clone();
        edit(&mut cluster);
        let planned = cluster.id("a");
        cluster.hold();
        assert_eq!(cluster.holds("a"), BOTH_HOLDS, "{name}");
        cluster.settle();
        let rollout = cluster.rollout("a").unwrap();
        assert_eq!(cluster.holds("a"), BOTH_HOLDS, "{name}");
        assert_eq!((rollout.id, rollout.causes), (planned, vec![CONSOLIDATION.into()]), "{name}");
    }
}

#[test]
fn undoing_an_edit_ends_the_hold_once_that_is_written() {
    let settled = Cluster::of(&["a"]);
    for (name, edit) in WIDENING {
        let mut cluster = settled.clone();
        edit(&mut cluster);
        cluster.settle();
        cluster.spec = settled.spec.clone();
        cluster.karpenter.is_settled = cluster.karpenter.version == settled.karpenter.version
            && cluster.karpenter.settings == settled.karpenter.settings;
        cluster.karpenter.version.clone_from(&settled.karpenter.version);
        cluster.karpenter.settings.clone_from(&settled.karpenter.settings);
        cluster.hold();
        assert_eq!(cluster.holds("a"), BOTH_HOLDS, "{name}");
        cluster.settle();
        assert_eq!((cluster.holds("a"), cluster.rollout("a")), (DRIFT_HOLD.into(), None), "{name}");
    }
}

#[test]
fn a_new_pool_that_is_taken_out_holds_the_others_until_it_has_gone() {
    let mut cluster = Cluster::of(&["a"]);
    cluster.listed().push(pool("b"));
    cluster.settle();
    cluster.listed().pop();
    cluster.settle();
    assert_eq!(cluster.holds("a"), BOTH_HOLDS);
    cluster.pools.retain(|pool| pool.name() == "a");
    cluster.settle();
    assert_eq!(cluster.holds("a"), DRIFT_HOLD);
}

#[test]
fn another_pool_is_held_only_if_its_pods_could_move_to_the_edited_one() {
    let mut cluster = Cluster::with(vec![tainted("gpu"), pool("plain"), pool("tolerant")]);
    let tolerant = serde_json::from_value(json!({"tolerations": [{"key": "gpu", "operator": "Exists"}]})).unwrap();
    cluster.pods.insert("tolerant".into(), [tolerant].into());
    cluster.edit_pool("gpu", &cpu_limit("200"));
    cluster.settle();
    assert_eq!(["gpu", "plain", "tolerant"].map(|pool| cluster.holds(pool)), [BOTH_HOLDS, DRIFT_HOLD, BOTH_HOLDS]);
}

#[test]
fn each_mode_holds_what_it_names() {
    for (modes, holds) in [
        (json!({"consolidation": "Automatic"}), DRIFT_HOLD),
        (json!({"rollout": "Automatic"}), NO_HOLD),
        (json!({"rollout": "Automatic", "consolidation": "Manual"}), &["Underutilized"][..]),
    ] {
        let mut cluster = Cluster::with(vec![merged(pool("a"), &modes)]);
        cluster.edit_pool("a", &cpu_limit("200"));
        cluster.settle();
        assert_eq!(cluster.holds("a"), holds, "{modes}");
    }
}

#[test]
fn opting_out_ends_a_hold_that_is_there() {
    let mut cluster = Cluster::of(&["a"]);
    cluster.edit_pool("a", &cpu_limit("200"));
    cluster.settle();
    cluster.edit_pool("a", &json!({"consolidation": "Automatic"}));
    cluster.settle();
    assert_eq!((cluster.holds("a"), cluster.rollout("a")), (DRIFT_HOLD.into(), None));
}

#[test]
fn a_new_ami_leaves_consolidation_alone() {
    let mut cluster = Cluster::of(&["a"]);
    cluster.drift("a");
    cluster.settle();
    assert_eq!(cluster.holds("a"), DRIFT_HOLD);
    assert_eq!(cluster.rollout("a").unwrap().causes, ["AMIDrift"]);
}

#[test]
fn one_id_lifts_both_holds_and_only_the_drift_hold_returns() {
    let mut cluster = Cluster::of(&["a"]);
    cluster.edit_pool("a", &cpu_limit("200"));
    cluster.start_rollout("a");
    cluster.wait(300);
    cluster.settle();
    assert_eq!((cluster.holds("a"), cluster.rollout("a")), (DRIFT_HOLD.into(), None));
}

#[test]
fn the_end_that_frees_consolidation_for_good_needs_a_fresh_read_of_the_stack() {
    for (cpu, needs_it) in [("100", false), ("200", true)] {
        let mut cluster = Cluster::of(&["a"]);
        cluster.edit_pool("a", &cpu_limit(cpu));
        cluster.drift("a");
        cluster.start_rollout("a");
        cluster.claims[0].drift = None;
        cluster.wait(300);
        assert_eq!(cluster.outlook().of("a").unwrap().edit.as_ref().unwrap().lifts, needs_it);
    }
}

#[test]
fn a_hand_edit_that_stops_consolidation_for_a_moment_ends_no_hold() {
    for disruption in [json!({"budgets": [{"nodes": "0"}]}), json!({"consolidationPolicy": "WhenEmpty"})] {
        let mut cluster = Cluster::of(&["a"]);
        cluster.edit_pool("a", &cpu_limit("200"));
        cluster.settle();
        let readiness = kfs::rollout::Readiness::of(&cluster.aims(), &cluster.pools);
        cluster.patch("a", &json!({"spec": {"disruption": disruption}}), "kubectl");
        for aims in [None, Some(cluster.aims())] {
            let outlook = cluster.decide(aims.as_ref(), &readiness);
            cluster.write(&outlook);
        }
        cluster.settle();
        assert_eq!(cluster.holds("a"), BOTH_HOLDS, "{disruption}");
    }
}
