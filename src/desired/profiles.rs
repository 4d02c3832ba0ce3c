//! Which Fargate profiles there should be, given those that there are.
//!
//! Profiles are immutable, so a live one is either kept as it is or replaced by a successor.

use std::collections::BTreeSet;

use serde::Serialize;

use super::names::Names;
use crate::api::{StringMap, Workload};
use crate::model::words::like;

/// The label with which EKS marks each pod that it places on Fargate.
pub const PROFILE_LABEL: &str = "eks.amazonaws.com/fargate-profile";
/// On a pod, `ec2` keeps it off Fargate. On a node, `fargate` marks a Fargate node.
pub const COMPUTE_TYPE: &str = "eks.amazonaws.com/compute-type";

pub const SELECTORS_PER_PROFILE: usize = 5;
const FIRST_SERIAL: u32 = 99_999;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Selector {
    pub namespace: String,
    #[serde(skip_serializing_if = "StringMap::is_empty")]
    pub labels: StringMap,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Profile {
    #[serde(skip)]
    pub name: String,
    pub pod_execution_role_arn: String,
    pub subnets: BTreeSet<String>,
    pub selectors: BTreeSet<Selector>,
}

/// What all of the stack's profiles must add up to.
#[derive(Clone, Debug)]
pub struct Wanted {
    pub role_arn: String,
    pub subnets: BTreeSet<String>,
    /// Karpenter and CoreDNS, which share a profile.
    pub system: BTreeSet<Selector>,
    /// `None` leaves the workloads' profiles as they are.
    pub workloads: Option<BTreeSet<Selector>>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Layout {
    pub keep: Vec<String>,
    /// In the order of creation.
    pub create: Vec<Profile>,
    pub retire: Vec<String>,
}

impl Selector {
    pub fn core_dns() -> Self {
        Self { namespace: "kube-system".into(), labels: [("k8s-app".into(), "kube-dns".into())].into() }
    }

    pub fn of(workload: &Workload) -> Self {
        Self { namespace: workload.namespace.clone(), labels: workload.labels.clone() }
    }

    pub fn covers_namespace(&self, namespace: &str) -> bool {
        like(&self.namespace, namespace)
    }

    pub fn covers_all_of(&self, namespace: &str) -> bool {
        let only_wildcards = |text: &String| text.contains('*') && text.chars().all(|c| c == '*' || c == '?');
        self.covers_namespace(namespace)
            && self.labels.iter().all(|(key, value)| only_wildcards(key) && only_wildcards(value))
    }

    pub fn matches(&self, namespace: &str, labels: &StringMap) -> bool {
        let has = |(key, value): (&String, &String)| labels.iter().any(|(k, v)| like(key, k) && like(value, v));
        self.covers_namespace(namespace) && self.labels.iter().all(has)
    }
}

impl Profile {
    pub fn matches(&self, namespace: &str, labels: &StringMap) -> bool {
        self.selectors.iter().any(|selector| selector.matches(namespace, labels))
    }
}

pub fn has_wildcard(text: &str) -> bool {
    text.contains(['*', '?'])
}

/// `live` holds the stack's own working profiles. `taken` is every name in use, so that no new name
/// collides with a failed or vanishing profile, or sorts behind one.
pub fn layout(names: &Names, wanted: &Wanted, live: &[&Profile], taken: &[String]) -> Layout {
    let mut live = live.to_vec();
    live.sort_by_key(|profile| &profile.name);
    let mut system = Some(wanted.system.clone());
    let mut workloads = wanted.workloads.clone().unwrap_or_default();
    let mut layout = Layout::default();
    let mut outdated: Vec<&Profile> = Vec::new();

    for profile in live {
        let is_system = profile.name.ends_with("-system");
        // An outdated profile that sorts first would take back each pod moved off it, as after a revert.
        let shadowed = outdated.iter().any(|earlier| !earlier.selectors.is_disjoint(&profile.selectors));
        let sound = !shadowed && profile.pod_execution_role_arn == wanted.role_arn && profile.subnets == wanted.subnets;
        let keep = match is_system {
            true => sound && system.take_if(|selectors| *selectors == profile.selectors).is_some(),
            false if wanted.workloads.is_none() => true,
            false => {
                // Only the last profile may have room to spare, so that there are as few as fit.
                let remaining = workloads.len().saturating_sub(profile.selectors.len());
                let as_few =
                    remaining.div_ceil(SELECTORS_PER_PROFILE) < workloads.len().div_ceil(SELECTORS_PER_PROFILE);
                let keep = sound && as_few && profile.selectors.is_subset(&workloads);
                workloads.retain(|selector| !(keep && profile.selectors.contains(selector)));
                keep
            }
        };
        if keep {
            layout.keep.push(profile.name.clone());
        } else {
            layout.retire.push(profile.name.clone());
            outdated.push(profile);
        }
    }

    let workloads: Vec<Selector> = workloads.into_iter().collect();
    let packed = workloads.chunks(SELECTORS_PER_PROFILE).map(|chunk| ("workloads", chunk.iter().cloned().collect()));
    let mut serial = taken.iter().filter_map(|name| names.serial_of(name)).min().unwrap_or(FIRST_SERIAL + 1);
    for (purpose, selectors) in system.map(|selectors| ("system", selectors)).into_iter().chain(packed) {
        serial = serial.saturating_sub(1);
        layout.create.push(Profile {
            name: names.profile(serial, purpose),
            pod_execution_role_arn: wanted.role_arn.clone(),
            subnets: wanted.subnets.clone(),
            selectors,
        });
    }
    layout
}
