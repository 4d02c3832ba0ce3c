//! Evaluates a class's subnet and security group selectors as EC2 would, without a call per class.

use serde_json::Value;

use super::facts::{Network, SecurityGroup, Subnet};
use crate::api::StringMap;
use crate::model::class::{ClassSpec, Term};
use crate::model::words::like;
use crate::model::{Problem, Reason, Result, listing};

pub fn subnets<'a>(class_spec: &Value, network: &'a Network) -> Vec<&'a Subnet> {
    let terms = ClassSpec::of(class_spec).subnet_selector_terms;
    let selected = |subnet: &&Subnet| terms.iter().any(|term| matches(term, &subnet.id, "", &subnet.tags));
    network.subnets.iter().filter(selected).collect()
}

pub fn security_groups<'a>(class_spec: &Value, network: &'a Network) -> Vec<&'a SecurityGroup> {
    let terms = ClassSpec::of(class_spec).security_group_selector_terms;
    let selected = |group: &&SecurityGroup| terms.iter().any(|term| matches(term, &group.id, &group.name, &group.tags));
    network.security_groups.iter().filter(selected).collect()
}

/// A selector of a class that matches nothing.
pub struct Unmatched {
    /// What Karpenter would report.
    pub reason: Reason,
    pub field: &'static str,
    noun: &'static str,
    /// What there is to select, for a message.
    pub existing: String,
}

pub fn unmatched(class_spec: &Value, network: &Network) -> Vec<Unmatched> {
    let subnets = subnets(class_spec, network).is_empty().then(|| Unmatched {
        reason: Reason::SubnetsNotFound,
        field: "subnetSelectorTerms",
        noun: "subnet",
        existing: listing(network.subnets.iter().map(|subnet| describe(&subnet.id, &subnet.zone, &subnet.tags))),
    });
    let groups = security_groups(class_spec, network).is_empty().then(|| Unmatched {
        reason: Reason::SecurityGroupsNotFound,
        field: "securityGroupSelectorTerms",
        noun: "security group",
        existing: listing(network.security_groups.iter().map(|group| describe(&group.id, &group.name, &group.tags))),
    });
    subnets.into_iter().chain(groups).collect()
}

/// Refuses a class from which nothing could launch, and lists what it could select.
pub fn check(path: &str, class_spec: &Value, network: &Network) -> Result<()> {
    let Some(Unmatched { field, noun, existing, .. }) = unmatched(class_spec, network).into_iter().next() else {
        return Ok(());
    };
    let cause = format!("{} matches no {noun} of the cluster's VPC", class_spec[field]);
    let fix = format!("remove the field to get the default, or select from {existing}");
    Err(Problem::stalled(Reason::SelectorMatchesNothing, cause, fix).at(format!("{path}.{field}")))
}

fn matches(term: &Term, id: &str, name: &str, tags: &StringMap) -> bool {
    match (&term.id, &term.name, &term.tags) {
        (Some(wanted), _, _) => wanted == id,
        (_, Some(wanted), _) => like(wanted, name),
        (_, _, Some(wanted)) => {
            wanted.iter().all(|(key, value)| tags.get(key).is_some_and(|actual| like(value, actual)))
        }
        _ => false,
    }
}

fn describe(id: &str, note: &str, tags: &StringMap) -> String {
    let tags: String = tags.iter().take(4).map(|(key, value)| format!(" {key}={value}")).collect();
    format!("{id} ({note}{tags})")
}
