//! The release's fixtures, in which a placeholder stands for whatever differs between sandboxes.

use std::path::PathBuf;

use kfs_e2e::harness::{Scenario, items, text};
use kfs_e2e::tools;
use serde_json::{Value, json};

const RELEASE: &str = "82c00c9";

pub fn path(name: &str) -> PathBuf {
    tools::repository().join("e2e/fixtures").join(RELEASE).join(name)
}

pub fn read(name: &str) -> Value {
    serde_json::from_str(&std::fs::read_to_string(path(name)).unwrap()).unwrap()
}

/// One line for each value that lies `depth` levels down, which keeps a file short and its diff readable.
pub fn write(name: &str, value: &Value, depth: usize) {
    std::fs::write(path(name), layout(value, depth, "") + "\n").unwrap();
}

fn layout(value: &Value, depth: usize, indent: &str) -> String {
    let inner = format!("{indent}  ");
    let nested = |value| layout(value, depth - 1, &inner);
    let (open, parts, close): (_, Vec<_>, _) = match value {
        Value::Array(list) if depth > 0 && !list.is_empty() => ('[', list.iter().map(nested).collect(), ']'),
        Value::Object(fields) if depth > 0 && !fields.is_empty() => {
            ('{', fields.iter().map(|(key, value)| format!("{}: {}", json!(key), nested(value))).collect(), '}')
        }
        _ => return value.to_string(),
    };
    format!("{open}\n{inner}{}\n{indent}{close}", parts.join(&format!(",\n{inner}")))
}

/// Each placeholder, with its value in one sandbox.
pub struct Placeholders(Vec<(String, String)>);

impl Placeholders {
    pub async fn of(s: &Scenario) -> Self {
        let network = s.aws.network();
        let fixed = [
            ("api-server", s.control_plane.access.url.as_str()),
            ("aws", s.aws.url()),
            ("registry", s.registry.host()),
            ("vpc", &network.vpc_id),
            ("cluster-security-group", &network.cluster_security_group_id),
        ];
        let subnets = network.subnets().map(|subnet| (subnet.name, subnet.id.as_str()));
        let known = fixed.into_iter().chain(subnets).map(|(name, value)| (format!("<{name}>"), value.to_owned()));
        let roles = s.iam().list_roles().send().await.unwrap().roles;
        let role_ids = roles.into_iter().map(|role| (format!("<id of {}>", role.role_name), role.role_id));
        Self(known.chain(role_ids).collect())
    }

    pub fn hide(&self, value: &Value) -> Value {
        let hidden = self.0.iter().fold(value.to_string(), |all, (name, value)| all.replace(value, name));
        serde_json::from_str(&hidden).unwrap()
    }

    pub fn fill(&self, value: &Value) -> Value {
        let filled = self.0.iter().fold(value.to_string(), |all, (name, value)| all.replace(name, value));
        let mut filled = serde_json::from_str(&filled).unwrap();
        sort_subnets(&mut filled);
        filled
    }
}

/// The release orders subnets by their ids, which are random.
fn sort_subnets(value: &mut Value) {
    let is_subnet = |term: &Value| text(&term["id"]).starts_with("subnet-");
    let lists_subnets = items(value).iter().all(is_subnet);
    match value {
        Value::Array(terms) if lists_subnets => terms.sort_by_cached_key(Value::to_string),
        Value::Array(list) => list.iter_mut().for_each(sort_subnets),
        Value::Object(fields) => fields.values_mut().for_each(sort_subnets),
        _ => {}
    }
}
