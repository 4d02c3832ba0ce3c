//! Karpenter's settings, as far as they may change what consolidation does.

use std::collections::BTreeMap;

use serde_json::json;

use super::import::CHART_DEFAULTS;
use super::karpenter::{self, CA_BUNDLE_VARIABLE};
use super::versions::NEWEST;
use crate::api::{Karpenter, StringMap};
use crate::model::digest_of;

/// The beginnings of the names that say only how Karpenter logs and connects.
const HARMLESS: [&str; 11] = [
    "AWS_",
    "CLUSTER_ENDPOINT",
    "EKS_CONTROL_PLANE",
    "ENABLE_PROFILING",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "KARPENTER_SERVICE",
    "KUBE",
    "LOG_",
    "NO_PROXY",
    CA_BUNDLE_VARIABLE,
];

/// Only what differs from Karpenter's defaults, so that taking over a chart's Deployment changes nothing.
#[derive(Clone, Debug, PartialEq)]
pub struct Tuning {
    gates: BTreeMap<String, bool>,
    isolated_vpc: bool,
    others: StringMap,
}

impl Tuning {
    pub fn wanted(spec: &Karpenter) -> Self {
        Self::new(spec.feature_gates.clone(), spec.isolated_vpc, spec.env.clone())
    }

    /// From the settings of a running controller.
    pub fn found(settings: StringMap) -> Self {
        let is_true = |value: &str| value.trim().eq_ignore_ascii_case("true");
        let gates = settings.get("FEATURE_GATES").into_iter().flat_map(|gates| gates.split(','));
        let gates = gates.filter_map(|gate| gate.split_once('=')).map(|(gate, on)| (gate.trim().into(), is_true(on)));
        Self::new(gates.collect(), settings.get("ISOLATED_VPC").is_some_and(|value| is_true(value)), settings)
    }

    fn new(mut gates: BTreeMap<String, bool>, isolated_vpc: bool, mut others: StringMap) -> Self {
        let defaults = NEWEST.default_gates();
        gates.retain(|gate, on| defaults.get(gate.as_str()) != Some(on));
        others.retain(|name, value| {
            let is_default = value.is_empty() || CHART_DEFAULTS.contains(&(name, value));
            !is_default
                && !karpenter::is_reserved(name)
                && !HARMLESS.iter().any(|start| name.to_uppercase().starts_with(start))
        });
        Self { gates, isolated_vpc, others }
    }

    /// Settings may hold secrets, so only this is stored.
    pub fn digest(&self) -> String {
        digest_of(&json!([self.gates, self.isolated_vpc, self.others]))
    }

    /// Whether going from `before` to this drifts the nodes in capacity reservations.
    pub fn drops_reserved_capacity(&self, before: Option<&Self>) -> bool {
        let is_off = |tuning: &Self| tuning.gates.get("ReservedCapacity") == Some(&false);
        is_off(self) && !before.is_some_and(is_off)
    }

    /// Whether Karpenter ends unhealthy nodes, whatever the budgets.
    pub fn repairs_nodes(&self) -> bool {
        self.gates.get("NodeRepair") == Some(&true)
    }
}
