//! What kfs reads of an EC2NodeClass's spec.

use serde::Deserialize;
use serde_json::Value;

use super::view::or_absent;
use crate::api::StringMap;

/// Karpenter's reasons that waiting will not clear, with the field at fault and the fix.
pub const FAULTS: [(&str, &str, &str); 7] = [
    (
        "AMINotFound",
        "amiSelectorTerms",
        "select an AMI that exists for this region, architecture and Kubernetes version",
    ),
    ("UnsupportedAlias", "amiSelectorTerms", "use al2023@latest or bottlerocket@latest"),
    ("SubnetsNotFound", "subnetSelectorTerms", "select subnets that Karpenter's role can see"),
    ("SecurityGroupsNotFound", "securityGroupSelectorTerms", "select groups that Karpenter's role can see"),
    ("PlacementGroupNotFound", "placementGroupSelector", "name a placement group that exists"),
    ("TagValidationFailed", "tags", "remove the tags that Karpenter sets itself"),
    ("UserDataSizeLimitExceeded", "userData", "shorten it"),
];

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClassSpec {
    #[serde(deserialize_with = "or_absent")]
    pub role: Option<String>,
    #[serde(deserialize_with = "or_absent")]
    pub instance_profile: Option<String>,
    #[serde(deserialize_with = "or_absent")]
    pub ami_family: Option<String>,
    #[serde(deserialize_with = "or_absent")]
    pub ami_selector_terms: Vec<Term>,
    #[serde(deserialize_with = "or_absent")]
    pub subnet_selector_terms: Vec<Term>,
    #[serde(deserialize_with = "or_absent")]
    pub security_group_selector_terms: Vec<Term>,
    #[serde(deserialize_with = "or_absent")]
    pub capacity_reservation_selector_terms: Vec<Term>,
}

/// One term of any of a class's selectors.
#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
pub struct Term {
    #[serde(deserialize_with = "or_absent")]
    pub id: Option<String>,
    #[serde(deserialize_with = "or_absent")]
    pub name: Option<String>,
    #[serde(deserialize_with = "or_absent")]
    pub alias: Option<String>,
    #[serde(deserialize_with = "or_absent")]
    pub tags: Option<StringMap>,
}

impl ClassSpec {
    pub fn of(spec: &Value) -> Self {
        Self::deserialize(spec).unwrap_or_default()
    }

    /// The operating system family in lower case: the field, or else the one that the alias implies.
    pub fn family(&self) -> String {
        self.ami_family.as_deref().or(self.alias_family()).unwrap_or_default().to_lowercase()
    }

    pub fn is_windows(&self) -> bool {
        self.family().starts_with("windows")
    }

    /// The family that its AMI alias names, even if the alias lacks a version.
    pub fn alias_family(&self) -> Option<&str> {
        self.ami_selector_terms.iter().find_map(|term| term.alias.as_deref()?.split('@').next())
    }

    /// The family and the version of its AMI alias, if it has one.
    pub fn alias(&self) -> Option<(&str, &str)> {
        self.ami_selector_terms.iter().find_map(|term| term.alias.as_deref()?.split_once('@'))
    }
}
