//! The stack's pools and classes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::fields::{DNS_NAME, StringMap, is_default};
use super::strategy::{AmiPolicy, Strategy};

/// Name of the pool and the class that a stack gets when it lists none.
pub const DEFAULT_NAME: &str = "default";

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeClass {
    /// Name of the EC2NodeClass.
    #[schemars(length(max = 63), regex(pattern = DNS_NAME))]
    pub name: String,
    /// An AMI alias such as al2023@v20250915. Default: bottlerocket@latest, unless spec has
    /// amiSelectorTerms.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 30), pattern(r"^(al2|al2023|bottlerocket|windows20[0-9]{2})@[A-Za-z0-9._-]+$"))]
    pub ami: Option<String>,
    /// Whether a new release of the AMI waits for a rollout.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ami_policy: AmiPolicy,
    /// Labels on the EC2NodeClass itself.
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: StringMap,
    /// Annotations on the EC2NodeClass itself.
    #[serde(default, skip_serializing_if = "is_default")]
    pub annotations: StringMap,
    /// Any karpenter.k8s.aws/v1 EC2NodeClass spec. What it leaves out is filled in: the stack's
    /// node role and subnets, and the cluster's primary security group.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spec: Map<String, Value>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodePool {
    /// Name of the NodePool. A new name makes a new pool and retires the old one.
    #[schemars(length(max = 63), regex(pattern = DNS_NAME))]
    pub name: String,
    /// The entry of nodeClasses that its nodes use. Default: default.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), regex(pattern = DNS_NAME))]
    pub node_class: Option<String>,
    /// Default: spot and on-demand, unless spec lists requirements.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 3))]
    pub capacity_types: Option<Vec<CapacityType>>,
    /// Default: amd64, unless spec lists requirements.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 2))]
    pub architectures: Option<Vec<Architecture>>,
    /// Manual (the default) keeps drifted nodes until their rollout is in spec.approvals. Automatic
    /// needs no approval, and follows the strategy if there is one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rollout: RolloutMode,
    /// Manual keeps busy nodes from consolidation after an edit, until the pool's rollout is in
    /// spec.approvals. Automatic never holds consolidation. Default: the same as rollout.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub consolidation: Option<RolloutMode>,
    /// How its rollouts are staged. Its fields win over those of spec.rollouts.strategy.
    #[serde(default, skip_serializing_if = "is_default")]
    pub strategy: Strategy,
    /// Labels on the NodePool itself. Those for nodes go under spec.template.metadata.
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: StringMap,
    /// Annotations on the NodePool itself.
    #[serde(default, skip_serializing_if = "is_default")]
    pub annotations: StringMap,
    /// Any karpenter.sh/v1 NodePool spec. Without requirements it gets Linux, categories c, m and
    /// r, generations above 2 and, unless it is static, a limit of 1000 CPUs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spec: Map<String, Value>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum CapacityType {
    Spot,
    OnDemand,
    Reserved,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Architecture {
    Amd64,
    Arm64,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Eq, Serialize)]
pub enum RolloutMode {
    #[default]
    Manual,
    Automatic,
}
