//! What a pod asks of a node, given where the other pods are.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{Pod, PodAffinityTerm, Taint, TopologySpreadConstraint};
use serde_json::{Value, json};

use super::bin::Bin;
use super::requirements::{Layers, allows};
use super::{names, pods};
use crate::json::items;
use crate::resources::Resources;

pub struct Needs<'a> {
    pod: &'a Pod,
    pub requests: Resources,
    pub selector: Vec<Value>,
    /// The terms of its node affinity, of which one must hold.
    pub alternatives: Vec<Vec<Value>>,
    /// Label and value of each domain that anti-affinity or spread rules out.
    closed: BTreeSet<(String, String)>,
}

impl<'a> Needs<'a> {
    /// `offered` gives the domains of a topology key in which a node could be launched.
    pub fn of(pod: &'a Pod, bins: &[Bin], offered: impl Fn(&str) -> Vec<String>) -> Self {
        let spec = pod.spec.clone().unwrap_or_default();
        let affinity = spec.affinity.unwrap_or_default();
        let selector: Vec<_> = (spec.node_selector.iter().flatten())
            .map(|(key, value)| json!({"key": key, "operator": "In", "values": [value]}))
            .collect();
        let alternatives =
            (affinity.node_affinity.and_then(|node| node.required_during_scheduling_ignored_during_execution))
                .into_iter()
                .flat_map(|required| required.node_selector_terms)
                .map(|term| items(&json!(term.match_expressions)).to_vec())
                .collect();

        let mut closed = BTreeSet::new();
        let apart =
            affinity.pod_anti_affinity.and_then(|anti| anti.required_during_scheduling_ignored_during_execution);
        for term in apart.iter().flatten() {
            closed.extend(occupied(bins, pod, term).map(|domain| (term.topology_key.clone(), domain)));
        }
        let constraints = spec.topology_spread_constraints.iter().flatten();
        for constraint in constraints.filter(|constraint| constraint.when_unsatisfiable == "DoNotSchedule") {
            let counts = spread(bins, offered(&constraint.topology_key), pod, constraint, &selector);
            // A new node is always an empty hostname domain.
            let least = if constraint.topology_key == names::HOSTNAME { None } else { counts.values().min().copied() };
            let full =
                counts.into_iter().filter(|(_, count)| *count >= least.unwrap_or(0) + constraint.max_skew as usize);
            closed.extend(full.map(|(domain, _)| (constraint.topology_key.clone(), domain)));
        }
        Self { pod, requests: pods::requests(pod), selector, alternatives, closed }
    }

    pub fn tolerates(&self, taints: &[Taint]) -> bool {
        taints.iter().all(|taint| pods::tolerates(self.pod, taint))
    }

    pub fn accepts(&self, labels: Layers) -> bool {
        labels.satisfy(&self.selector)
            && (self.alternatives.is_empty() || self.alternatives.iter().any(|term| labels.satisfy(term)))
            && self.closed.iter().all(|(key, domain)| labels.get(key) != Some(domain))
    }
}

/// How many pods that `constraint` selects each of its domains has.
fn spread(
    bins: &[Bin],
    offered: Vec<String>,
    pod: &Pod,
    constraint: &TopologySpreadConstraint,
    selector: &[Value],
) -> BTreeMap<String, usize> {
    let key = &constraint.topology_key;
    let mut counts: BTreeMap<_, _> = offered.into_iter().map(|domain| (domain, 0)).collect();
    for bin in bins {
        let peers =
            bin.pods.iter().filter(|other| pods::selects(pod, constraint.label_selector.as_ref(), other)).count();
        if let Some(domain) = bin.labels.get(key).filter(|_| peers > 0) {
            *counts.entry(domain.clone()).or_default() += peers;
        }
    }
    counts.retain(|domain, _| allows(selector, key, domain));
    counts
}

/// The domains that hold a pod which `term` selects.
fn occupied(bins: &[Bin], pod: &Pod, term: &PodAffinityTerm) -> impl Iterator<Item = String> {
    bins.iter()
        .filter(|bin| bin.pods.iter().any(|other| pods::selects(pod, term.label_selector.as_ref(), other)))
        .filter_map(|bin| bin.labels.get(&term.topology_key).cloned())
}
