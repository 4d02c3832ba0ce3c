//! What kfs reads of a live Deployment, and of the spec of a pod. These views borrow from the object.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

type Texts<'a> = BTreeMap<&'a str, &'a str>;

#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct DeploymentSpec<'a> {
    pub replicas: Option<i64>,
    pub selector: LabelSelector<'a>,
    pub template: PodTemplate<'a>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct LabelSelector<'a> {
    pub match_labels: Texts<'a>,
}

/// A template, or the same parts of a pod.
#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct PodTemplate<'a> {
    pub metadata: PodMetadata<'a>,
    pub spec: PodSpec<'a>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct PodMetadata<'a> {
    pub labels: Texts<'a>,
    pub annotations: Texts<'a>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct PodSpec<'a> {
    pub containers: Vec<Container<'a>>,
    pub init_containers: Vec<Container<'a>>,
    pub volumes: Vec<IgnoredAny>,
    pub image_pull_secrets: Vec<Reference<'a>>,
    pub dns_policy: Option<&'a str>,
    pub host_network: bool,
    pub scheduler_name: &'a str,
    pub node_name: Option<&'a str>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Reference<'a> {
    pub name: &'a str,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct Container<'a> {
    pub image: &'a str,
    pub args: Vec<&'a str>,
    pub env: Vec<Variable<'a>>,
    pub env_from: Vec<IgnoredAny>,
    pub resources: Resources<'a>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Variable<'a> {
    pub name: &'a str,
    pub value: Option<&'a str>,
    value_from: Option<IgnoredAny>,
}

/// The API server stores every quantity as text.
#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Resources<'a> {
    pub requests: Texts<'a>,
    pub limits: Texts<'a>,
}

impl<'a> DeploymentSpec<'a> {
    pub fn of(deployment: &'a Value) -> Self {
        Self::deserialize(&deployment["spec"]).unwrap_or_default()
    }

    pub fn is_scaled_to_zero(&self) -> bool {
        self.replicas == Some(0)
    }
}

impl<'a> PodTemplate<'a> {
    pub fn of(pod: &'a Value) -> Self {
        Self::deserialize(pod).unwrap_or_default()
    }
}

impl PodSpec<'_> {
    pub fn uses_cluster_dns(&self) -> bool {
        match self.dns_policy.unwrap_or("ClusterFirst") {
            "ClusterFirst" => !self.host_network,
            policy => policy == "ClusterFirstWithHostNet",
        }
    }
}

impl<'a> Container<'a> {
    pub fn of(container: &'a Value) -> Self {
        Self::deserialize(container).unwrap_or_default()
    }

    pub fn variable(&self, name: &str) -> Option<&Variable<'a>> {
        self.env.iter().find(|variable| variable.name == name)
    }

    /// Whether a variable may come from a ConfigMap or a Secret, which kfs does not read.
    pub fn hides(&self, name: &str) -> bool {
        self.variable(name).map_or(!self.env_from.is_empty(), Variable::is_indirect)
    }
}

impl Variable<'_> {
    /// Whether the kubelet looks its value up elsewhere.
    pub fn is_indirect(&self) -> bool {
        self.value_from.is_some()
    }
}
