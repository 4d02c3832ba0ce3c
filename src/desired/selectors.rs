//! Evaluates a class's subnet and security group selectors as EC2 would, without a call per class.

use serde_json::Value;

use super::facts::{Network, SecurityGroup, Subnet};
use crate::api::StringMap;
use crate::model::fields::{items, text};
use crate::model::words::like;
use crate::model::{Problem, Reason, Result, listing};

pub fn subnets<'a>(class_spec: &Value, network: &'a Network) -> Vec<&'a Subnet> {
    let terms = items(&class_spec["subnetSelectorTerms"]);
    let selected = |subnet: &&Subnet| terms.iter().any(|term| matches(term, &subnet.id, "", &subnet.tags));
    network.subnets.iter().filter(selected).collect()
}

pub fn security_groups<'a>(class_spec: &Value, network: &'a Network) -> Vec<&'a SecurityGroup> {
    let terms = items(&class_spec["securityGroupSelectorTerms"]);
    let selected = |group: &&SecurityGroup| terms.iter().any(|term| matches(term, &group.id, &group.name, &group.tags));
    network.security_groups.iter().filter(selected).collect()
}

/// Refuses a class from which nothing could launch, and lists what it could select.
pub fn check(path: &str, class_spec: &Value, network: &Network) -> Result<()> {
    let refuse = |field: &str, what: &str, existing: String| {
        let cause = format!("{} matches no {what} of the cluster's VPC", class_spec[field]);
        let fix = format!("remove the field to get the default, or select from {existing}");
        Err(Problem::stalled(Reason::SelectorMatchesNothing, cause, fix).at(format!("{path}.{field}")))
    };
    if subnets(class_spec, network).is_empty() {
        let existing = network.subnets.iter().map(|subnet| describe(&subnet.id, &subnet.zone, &subnet.tags));
        return refuse("subnetSelectorTerms", "subnet", listing(existing));
    }
    if security_groups(class_spec, network).is_empty() {
        let existing = network.security_groups.iter().map(|group| describe(&group.id, &group.name, &group.tags));
        return refuse("securityGroupSelectorTerms", "security group", listing(existing));
    }
    Ok(())
}

fn matches(term: &Value, id: &str, name: &str, tags: &StringMap) -> bool {
    match (term.get("id"), term.get("name"), term["tags"].as_object()) {
        (Some(wanted), _, _) => wanted == id,
        (_, Some(wanted), _) => like(text(wanted), name),
        (_, _, Some(wanted)) => {
            wanted.iter().all(|(key, value)| tags.get(key).is_some_and(|actual| like(text(value), actual)))
        }
        _ => false,
    }
}

pub fn describe(id: &str, note: &str, tags: &StringMap) -> String {
    let tags: String = tags.iter().take(4).map(|(key, value)| format!(" {key}={value}")).collect();
    format!("{id} ({note}{tags})")
}
