use kfs::api::{StackSpec, StackStatus};
use kfs::desired::facts::Cluster;
use serde_json::{Value, json};

const STARTED: &str = "2026-01-02T12:00:00Z";

pub fn cluster(name: &str, region: &str) -> Cluster {
    Cluster {
        name: name.into(),
        partition: if region.starts_with("cn-") { "aws-cn" } else { "aws" }.into(),
        region: region.into(),
        account: "123456789012".into(),
        minor: 34,
        issuer: format!("oidc.eks.{region}.amazonaws.com/id/0123456789ABCDEF0123456789ABCDEF"),
        security_group_id: "sg-1".into(),
        ..Cluster::default()
    }
}

pub fn demo() -> Cluster {
    cluster("demo", "us-east-1")
}

pub fn spec(mut fields: Value) -> StackSpec {
    fields["clusterName"] = "demo".into();
    serde_json::from_value(fields).unwrap()
}

/// A pool as the status has it, whose rollout has replaced 3 of 8 nodes unless it is `Pending` or `more` says otherwise.
pub fn rolling_pool(name: &str, state: &str, more: Value) -> Value {
    let mut rollout = json!({"id": format!("{name}-0123abcd"), "state": state, "nodes": 5, "causes": ["AMIDrift"]});
    if state != "Pending" {
        json_patch::merge(&mut rollout, &json!({"replaced": 3, "step": 2, "steps": 3, "startedAt": STARTED}));
    }
    json_patch::merge(&mut rollout, &more);
    json!({"name": name, "nodes": 8, "drifted": 5, "rollout": rollout})
}

/// The same pool once that rollout has ended.
pub fn rested_pool(name: &str, outcome: &str) -> Value {
    let (id, ended) = (format!("{name}-0123abcd"), "2026-01-02T12:30:00Z");
    let past = json!({"id": id, "startedAt": STARTED, "endedAt": ended, "outcome": outcome});
    json!({"name": name, "nodes": 8, "drifted": 0, "history": [past]})
}

pub fn status_with(pools: &[Value]) -> StackStatus {
    StackStatus { node_pools: serde_json::from_value(json!(pools)).unwrap(), ..StackStatus::default() }
}
