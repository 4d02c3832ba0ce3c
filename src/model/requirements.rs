//! A pool's requirements, evaluated as Karpenter does.

use serde::Deserialize;

pub const ZONE: &str = "topology.kubernetes.io/zone";

/// Older names that Karpenter reads as the current ones.
const ALIASES: [(&str, &str); 6] = [
    ("beta.kubernetes.io/arch", "kubernetes.io/arch"),
    ("beta.kubernetes.io/instance-type", "node.kubernetes.io/instance-type"),
    ("beta.kubernetes.io/os", "kubernetes.io/os"),
    ("failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"),
    ("failure-domain.beta.kubernetes.io/zone", ZONE),
    ("topology.ebs.csi.aws.com/zone", ZONE),
];

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
pub struct Requirement {
    key: String,
    operator: String,
    values: Vec<String>,
}

/// A label's current name.
pub fn current_name(label: &str) -> &str {
    ALIASES.iter().find(|(old, _)| *old == label).map_or(label, |(_, current)| current)
}

impl Requirement {
    /// The label that it is about.
    pub fn key(&self) -> &str {
        current_name(&self.key)
    }

    /// Whether a node with this value of the label meets it. `None` for an operator that is not known.
    pub fn admits(&self, label: Option<&str>) -> Option<bool> {
        let listed = label.is_some_and(|label| self.values.iter().any(|value| value == label));
        let bound = self.values.first().and_then(|bound| bound.parse().ok());
        let numbers = label.and_then(|label| label.parse::<i64>().ok()).zip(bound);
        let holds = |compare: fn(&i64, &i64) -> bool| numbers.is_some_and(|(label, bound)| compare(&label, &bound));
        Some(match self.operator.as_str() {
            "In" => listed,
            "NotIn" => !listed,
            "Exists" => label.is_some(),
            "DoesNotExist" => label.is_none(),
            "Gt" => holds(i64::gt),
            "Gte" => holds(i64::ge),
            "Lt" => holds(i64::lt),
            "Lte" => holds(i64::le),
            _ => return None,
        })
    }
}
