//! Which release a pinned class is on, and which it is offered.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use kfs::api::marks;
use kfs::desired::Manifest;
use kfs::desired::pins::{Pin, Policy, Remembered, see};
use kfs::model::Object;
use kfs::model::ami::{Family, Image, Release};
use kfs::model::kinds::NODE_CLASS;
use serde_json::json;

use crate::fixtures::spec;

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

fn class(alias: &str) -> Manifest {
    Manifest::new(NODE_CLASS.named("a"), json!({"spec": {"amiSelectorTerms": [{"alias": alias}]}}))
}

fn policy(alias: &str, minimum_age: &str) -> Policy {
    let asked = serde_json::from_value(json!({"pin": true, "minimumAge": minimum_age})).unwrap();
    Policy::of("a", &asked, class(alias).spec()).unwrap().unwrap()
}

fn release(version: &str, hours_old: i64) -> Release {
    Release { version: version.into(), released_at: Some(NOW - SignedDuration::from_hours(hours_old)) }
}

fn pin(alias: &str, minimum_age: &str, version: &str, rejected: &[&str]) -> Pin {
    let seen = [release("v1.9.0", 500), release("v1.10.0", 100), release("v1.11.0", 72), release("v1.12.0", 1)];
    let rejected = BTreeSet::from_iter(rejected.iter().map(|version| format!("bottlerocket@{version}")));
    policy(alias, minimum_age).pin(Release { version: version.into(), released_at: None }, &seen, &rejected, NOW)
}

/// The class as kfs applies it.
fn applied(alias: &str, pin: &Pin) -> Object {
    let mut manifest = class(alias);
    pin.render_into(&mut manifest);
    Object(manifest.document("default"))
}

#[test]
fn the_newest_release_that_is_old_enough_and_was_not_reverted_is_offered() {
    for (minimum_age, version, rejected, offered) in [
        ("0s", "v1.9.0", &[][..], Some("v1.12.0")),
        ("72h", "v1.9.0", &[], Some("v1.11.0")),
        ("73h", "v1.9.0", &[], Some("v1.10.0")),
        ("72h", "v1.9.0", &["v1.11.0"], Some("v1.10.0")),
        ("72h", "v1.11.0", &[], None),
        ("72h", "v1.12.0", &[], None),
        ("0s", "v1.11.0", &["v1.12.0"], None),
    ] {
        let pin = pin("bottlerocket@latest", minimum_age, version, rejected);
        assert_eq!((pin.release.version.as_str(), pin.offered.as_deref()), (version, offered), "{minimum_age}");
    }
    assert_eq!(pin("bottlerocket@v1.9.0", "0s", "v1.9.0", &[]).offered, None);
}

#[test]
fn the_status_has_the_date_and_only_those_rejections_that_still_matter() {
    let status = pin("bottlerocket@latest", "0s", "v1.11.0", &["v1.10.0", "v1.12.0"]).status("a");
    assert_eq!(status.released_at.map(|at| at.0), release("", 72).released_at);
    assert_eq!((status.pin.as_str(), status.rejected), ("bottlerocket@v1.11.0", vec!["bottlerocket@v1.12.0".into()]));
}

#[test]
fn a_new_pin_takes_the_release_that_most_nodes_run() {
    let most_used = |names: &[&str]| {
        let image = |name| Image { name: format!("amazon-eks-node-al2023-x86_64-{name}"), ..Image::default() };
        policy("al2023@latest", "0s").most_used(&Vec::from_iter(names.iter().map(image)), 34).map(|it| it.version)
    };
    let (old, new) = ("standard-1.34-v20260101", "standard-1.34-v20260201");
    assert_eq!(most_used(&[old, new, "nvidia-1.34-v20260101"]).unwrap(), "v20260101");
    assert_eq!(most_used(&[old, new]).unwrap(), "v20260201");
    assert_eq!(most_used(&["standard-1.33-v20260101"]), None);
}

#[test]
fn a_pin_outlives_the_loss_of_the_ledger_or_of_the_class_and_a_hand_edit() {
    let (latest, mut ledger) = (policy("bottlerocket@latest", "0s"), Remembered::default());
    let pin = pin("bottlerocket@latest", "0s", "v1.10.0", &[]);
    ledger.note("a", &pin);
    let (mut live, remembered) = (applied("bottlerocket@latest", &pin), ledger.pin_of("a", Family::Bottlerocket));
    assert_eq!(live.spec()["amiSelectorTerms"], json!([{"alias": "bottlerocket@v1.10.0"}]));
    live.0["spec"]["amiSelectorTerms"][0]["alias"] = "bottlerocket@v1.12.0".into();
    let outdated = release("v1.9.0", 500);
    for (live, remembered) in [(Some(&live), None), (None, remembered), (Some(&live), Some(&outdated))] {
        assert_eq!(latest.known(live, remembered).unwrap().version, "v1.10.0");
    }
    assert_eq!(policy("al2023@latest", "0s").known(Some(&live), ledger.pin_of("a", Family::Al2023)), None);
}

#[test]
fn a_version_that_the_spec_has_named_is_not_kept_once_it_says_latest_again() {
    let mut ledger = Remembered::default();
    ledger.note("a", &pin("bottlerocket@latest", "0s", "v1.10.0", &[]));
    let named = pin("bottlerocket@v1.99.0", "0s", "v1.99.0", &[]);
    ledger.note("a", &named);
    let live = applied("bottlerocket@v1.99.0", &named);
    assert_eq!(live.annotation(marks::PINNED), None);
    assert_eq!(policy("bottlerocket@latest", "0s").known(Some(&live), ledger.pin_of("a", Family::Bottlerocket)), None);
}

#[test]
fn a_release_that_aws_takes_back_is_forgotten_and_the_list_stays_short() {
    let mut seen = Vec::new();
    for (version, hours_old) in [("v1.9.0", 9), ("v1.10.0", 8), ("v1.11.0", 7), ("v1.10.0", 0)] {
        see(&mut seen, release(version, hours_old));
    }
    assert_eq!(seen, [release("v1.9.0", 9), release("v1.10.0", 8)]);
    (11..100).for_each(|minor| see(&mut seen, release(&format!("v1.{minor}.0"), 0)));
    assert_eq!((seen.len(), seen[25].version.as_str()), (26, "v1.99.0"));
}

#[test]
fn only_a_stack_with_the_new_fields_stops_the_first_release() {
    assert!(!spec(json!({"nodePools": [{"name": "a", "rollout": "Automatic"}]})).stages_rollouts());
    for fields in [
        json!({"rollouts": {"concurrency": 1}}),
        json!({"nodePools": [{"name": "a", "strategy": {"soak": "1m"}}]}),
        json!({"nodeClasses": [{"name": "a", "amiPolicy": {"pin": true}}]}),
    ] {
        assert!(spec(fields.clone()).stages_rollouts(), "{fields}");
    }
}
