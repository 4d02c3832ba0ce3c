//! A pool's requirements, evaluated as Karpenter does.

use serde_json::Value;

use super::fields::{items, text};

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

/// The label that a requirement is about.
pub fn key(requirement: &Value) -> &str {
    let key = text(&requirement["key"]);
    ALIASES.iter().find(|(old, _)| *old == key).map_or(key, |(_, current)| current)
}

/// Whether a node with this value of the label meets it. `None` for an operator that is not known.
pub fn admits(requirement: &Value, label: Option<&str>) -> Option<bool> {
    let listed = label.is_some_and(|label| items(&requirement["values"]).iter().any(|value| value == label));
    let numbers = label.and_then(|label| label.parse::<i64>().ok()).zip(text(&requirement["values"][0]).parse().ok());
    let holds = |compare: fn(&i64, &i64) -> bool| numbers.is_some_and(|(label, bound)| compare(&label, &bound));
    Some(match text(&requirement["operator"]) {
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

/// Whether `after` admits a node that `before` does not.
pub fn widened(before: &[Value], after: &[Value]) -> bool {
    before.iter().map(key).any(|label| {
        let [before, after] = [before, after].map(|all| all.iter().filter(|one| key(one) == label).collect::<Vec<_>>());
        // The two can only disagree on a value that one names, a number next to it, or any other text.
        let named = before.iter().chain(&after).flat_map(|requirement| items(&requirement["values"])).map(text);
        let beside = named.clone().filter_map(|value| value.parse::<i64>().ok());
        let beside = beside.flat_map(|number| [number.saturating_sub(1), number.saturating_add(1)]);
        let mut samples = named.chain(["?"]).map(String::from).chain(beside.map(|number| number.to_string()));
        let all_admit = |all: &[&Value], value: &str| all.iter().all(|one| admits(one, Some(value)) != Some(false));
        samples.any(|value| all_admit(&after, &value) && !all_admit(&before, &value))
    })
}
