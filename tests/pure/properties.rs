use std::collections::BTreeSet;

use kfs::api::StringMap;
use kfs::desired::names::Names;
use kfs::desired::profiles::{self, Profile, Selector, Wanted};
use kfs::desired::versions::NEWEST;
use kfs::desired::{classes, controller_policy, pools, roles, tags};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::fixtures::{cluster, demo, spec};

/// Any JSON, with keys from which rendering takes its turns.
fn any_spec() -> impl Strategy<Value = Value> {
    let keys = "template|spec|requirements|nodeClassRef|name|disruption|budgets|key|values|replicas|limits|role|amiFamily|amiSelectorTerms|alias";
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i8>().prop_map(Value::from),
        "default|@|.{0,4}".prop_map(Value::from)
    ];
    let map = move |inner| prop::collection::btree_map(keys, inner, 0..4).prop_map(|fields| json!(fields));
    map(leaf.prop_recursive(4, 24, 4, move |inner| prop_oneof![1 => prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from), 3 => map(inner)]).boxed())
}

fn selector(index: u8) -> Selector {
    Selector { namespace: format!("n{index}"), labels: StringMap::new() }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_passed_through_spec_renders_or_names_its_field(passed in any_spec()) {
        let stack = spec(json!({"nodePools": [{"name": "p", "spec": passed}], "nodeClasses": [{"name": "default", "spec": passed}]}));
        let defaults = classes::Defaults {
            role_name: "node", instance_profile: None, subnet_ids: &Ok(vec![]), security_group_id: "sg-1", version: NEWEST, kubernetes: None,
        };
        match pools::render(&stack.pools()[0], &stack, NEWEST) {
            Ok(pool) => {
                // A budget of the wrong shape is left for the API server to refuse.
                let held = kfs::rollout::Holds::BOTH.on(pool, true);
                let last = held.spec()["disruption"]["budgets"].as_array().and_then(|budgets| budgets.last());
                prop_assert_eq!(last, Some(&json!({"nodes": "0", "reasons": ["Drifted"]})));
            }
            Err(problem) => prop_assert!(problem.field.unwrap().starts_with("spec.nodePools[p]") && problem.fix.is_some()),
        }
        if let Err(problem) = classes::render(&stack.classes()[0], &defaults) {
            prop_assert!(problem.field.unwrap().starts_with("spec.nodeClasses[default]") && problem.fix.is_some());
        }
    }

    #[test]
    fn names_and_policies_fit_their_services(name in "[0-9A-Za-z][A-Za-z0-9_-]{0,99}|eks-[a-z]{96}", workload in "[a-z]{1,63}") {
        let cluster = cluster(&name, "cn-northwest-1");
        let names = Names::of(&cluster);
        for name in [names.controller_role(), names.workload_role(&workload), names.rule("aws.health"), names.queue(), names.profile(99_999, "workloads")] {
            prop_assert!(name.len() <= 64 && name.starts_with("kfs-"), "{name}");
        }
        prop_assert!(names.profile(99_999, "workloads").len() <= 63, "a profile's name becomes a label value");
        prop_assert!(!names.operator().starts_with(&names.prefix()));
        let node_roles = vec![cluster.role_arn(&"r".repeat(64)); 10];
        let policy = controller_policy::policy(&cluster, NEWEST, &node_roles, &[cluster.arn("sqs", &names.queue())]);
        prop_assert!(policy.to_string().len() <= 10_240);
        prop_assert!(roles::irsa_trust(&cluster, &"n".repeat(63), &"s".repeat(253)).to_string().len() <= 2048);

        // IAM is global and ignores case.
        let prefix = |name: &str, region| Names::of(&self::cluster(name, region)).prefix().to_lowercase();
        let others = [prefix(&name, "us-east-1"), prefix(&format!("{name}x"), "cn-northwest-1"), prefix(&name.to_uppercase(), "cn-northwest-1")];
        let same = others.iter().filter(|other| **other == names.prefix().to_lowercase()).count();
        prop_assert_eq!(same, usize::from(name == name.to_uppercase()));
    }

    #[test]
    fn retagging_removes_what_left_the_spec_and_keeps_what_others_added(
        before in prop::collection::btree_map("[a-f]", "[xy]", 0..4),
        after in prop::collection::btree_map("[a-f]", "[xy]", 0..4),
    ) {
        let theirs = StringMap::from([("scanned".into(), "yes".into())]);
        let mut live: StringMap = tags::of_stack("old", &before).into_iter().chain(theirs.clone()).collect();
        let wanted = tags::of_stack("new", &after);
        let retag = tags::retag(&live, &wanted);
        live.retain(|key, _| !retag.remove.contains(key));
        live.extend(retag.set);
        prop_assert_eq!(live, wanted.into_iter().chain(theirs).collect::<StringMap>());
    }

    /// Each edit gets only some of its operations done before the next arrives.
    #[test]
    fn profiles_settle_on_as_few_as_fit(edits in prop::collection::vec((prop::collection::btree_set(0..14_u8, 0..14), 0..2_u8, 0..4_usize), 1..6)) {
        let names = Names::of(&demo());
        let mut live: Vec<Profile> = Vec::new();
        for (index, (workloads, subnet, operations)) in edits.iter().enumerate() {
            let wanted = Wanted {
                role_arn: "role".into(),
                subnets: [subnet.to_string()].into(),
                system: [Selector::core_dns()].into(),
                workloads: Some(workloads.iter().copied().map(selector).collect()),
            };
            let is_last = index + 1 == edits.len();
            let mut settled = false;
            for _ in 0..if is_last { 40 } else { *operations } {
                let taken: Vec<String> = live.iter().map(|profile| profile.name.clone()).collect();
                let layout = profiles::layout(&names, &wanted, &live.iter().collect::<Vec<_>>(), &taken);
                match (layout.create.first(), layout.retire.first()) {
                    (Some(next), _) => {
                        prop_assert!(taken.iter().all(|name| next.name < *name), "a successor must sort first");
                        live.push(next.clone());
                    }
                    (None, Some(old)) => live.retain(|profile| profile.name != *old),
                    (None, None) => settled = true,
                }
            }
            if is_last {
                prop_assert!(settled);
                prop_assert_eq!(live.len(), 1 + workloads.len().div_ceil(5));
                let selected: BTreeSet<_> = live.iter().flat_map(|profile| profile.selectors.clone()).collect();
                prop_assert_eq!(selected, &wanted.system | &wanted.workloads.unwrap());
            }
        }
    }
}
