//! Which upgrades of Karpenter can be taken back.

use kfs::cluster::ledger::Ledger;
use kfs::desired::versions::Version;
use kfs::desired::way_back;
use serde_json::json;

use crate::fixtures::spec;

fn v(minor: u32) -> Version {
    Version::v1(minor, 1)
}

#[test]
fn the_ledger_keeps_the_minor_before_the_last_upgrade_until_the_stack_has_returned() {
    let mut ledger = Ledger::default();
    let served = [v(12), v(13), Version::v1(13, 2), v(14), v(13)].map(|version| {
        ledger.note_serving(version);
        ledger.upgraded_from
    });
    assert_eq!(served, [None, Some(v(12)), Some(v(12)), Some(Version::v1(13, 2)), None]);
}

#[test]
fn a_plan_warns_where_the_way_back_is_closed_or_may_cost_nodes() {
    for (from, to) in [(13, 14), (9, 11), (14, 14), (14, 11)] {
        assert_eq!(way_back::warning(v(from), v(to)), None);
    }
    for (from, to, part) in [(8, 9, "cannot be taken back"), (14, 15, "cannot be taken back"), (11, 12, "may drift")] {
        assert!(way_back::warning(v(from), v(to)).unwrap().contains(part), "{from} to {to}");
    }
}

#[test]
fn the_first_version_that_a_stack_names_comes_with_the_one_to_go_back_to() {
    let hint = |before, to| way_back::hint(&spec(json!({"karpenter": before})).karpenter, v(13), v(to));
    assert!(hint(json!({}), 14).unwrap().contains("set spec.karpenter.version to 1.13.1"));
    assert_eq!([hint(json!({"version": "1.13.1"}), 14), hint(json!({}), 13), hint(json!({}), 15)], [None, None, None]);
}

#[test]
fn a_stack_returns_only_without_what_the_older_minor_lacks() {
    assert_eq!(way_back::check(&spec(json!({})), v(14), v(9)), Ok(()));
    let balanced = json!([{"name": "a", "spec": {"disruption": {"consolidationPolicy": "Balanced"}}}]);
    let nested = json!([{"name": "a", "spec": {"cpuOptions": {"nestedVirtualization": "enabled"}}}]);
    for (fields, installed, field) in [
        (json!({"nodePools": balanced}), 14, "spec.nodePools[a].spec.disruption.consolidationPolicy"),
        (json!({"nodeClasses": nested}), 14, "spec.nodeClasses[a].spec.cpuOptions"),
        (json!({"karpenter": {"featureGates": {"CapacityBuffer": true}}}), 14, "spec.karpenter.featureGates"),
        (json!({}), 15, "spec.karpenter.version"),
    ] {
        let problem = way_back::check(&spec(fields), v(installed), v(12)).unwrap_err();
        assert!(problem.field.as_ref().unwrap().starts_with(field) && problem.fix.is_some(), "{problem}");
    }
}
