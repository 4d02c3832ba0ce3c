//! The interruption queue and the rules that feed it.

use serde_json::{Value, json};

use super::facts::Cluster;
use super::names::Names;
use super::statements::document;
use super::versions::Version;
use crate::api::{Interruption, StringMap};

#[derive(Clone, Debug, PartialEq)]
pub struct Queue {
    pub name: String,
    pub arn: String,
    pub owned: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    pub name: String,
    pub pattern: Value,
    pub queue_arn: String,
}

/// `None` when interruption handling is off.
pub fn queue(spec: &Interruption, cluster: &Cluster) -> Option<Queue> {
    let name = spec.queue_name.clone().unwrap_or_else(|| Names::of(cluster).queue());
    let queue = Queue { arn: cluster.arn("sqs", &name), name, owned: spec.queue_name.is_none() };
    spec.enabled.unwrap_or(true).then_some(queue)
}

impl Queue {
    /// A warning is useless after a few minutes. Events cannot enter a queue under the account's KMS key.
    pub fn attributes(&self) -> StringMap {
        [("MessageRetentionPeriod", "300"), ("SqsManagedSseEnabled", "true")]
            .map(|(name, value)| (name.into(), value.into()))
            .into()
    }

    pub fn policy(&self) -> Value {
        document([
            json!({
                "Sid": "AcceptEvents",
                "Effect": "Allow",
                "Principal": {"Service": ["events.amazonaws.com", "sqs.amazonaws.com"]},
                "Action": "sqs:SendMessage",
                "Resource": self.arn,
            }),
            json!({
                "Sid": "RequireTls",
                "Effect": "Deny",
                "Principal": "*",
                "Action": "sqs:*",
                "Resource": self.arn,
                "Condition": {"Bool": {"aws:SecureTransport": "false"}},
            }),
        ])
    }
}

/// The events that Karpenter acts on: each source, with its detail types.
pub fn events(version: Version) -> [(&'static str, Vec<&'static str>); 2] {
    let mut ec2 = vec![
        "EC2 Instance Rebalance Recommendation",
        "EC2 Instance State-change Notification",
        "EC2 Spot Instance Interruption Warning",
    ];
    ec2.extend(version.history().flat_map(|minor| minor.ec2_events));
    [("aws.ec2", ec2), ("aws.health", vec!["AWS Health Event"])]
}

/// One rule per event source, since an event bus holds only 300.
pub fn rules(cluster: &Cluster, version: Version, queue_arn: &str) -> [Rule; 2] {
    events(version).map(|(source, types)| Rule {
        name: Names::of(cluster).rule(source),
        pattern: json!({"source": [source], "detail-type": types}),
        queue_arn: queue_arn.into(),
    })
}
