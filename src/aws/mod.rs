//! AWS, one file a resource: observe it, diff it (pure), and apply a write.

pub mod access_entry;
pub mod account;
pub mod addon;
mod cache;
mod calls;
pub mod cluster;
mod error;
pub mod fargate_profile;
pub mod firewall;
pub mod instance_profile;
pub mod instances;
pub mod managed_policy;
pub mod network;
pub mod oidc_provider;
pub mod pod_identity;
pub mod queue;
pub mod role;
pub mod role_policies;
pub mod rule;

use std::collections::HashMap;
use std::time::Duration;

use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use serde_json::json;

pub use cache::Cache;
pub use calls::{CallCount, Calls};
pub use error::{Called, Error, Result};

use crate::api::{StringMap, marks};
use crate::desired::tags::{Retag, retag};
use crate::fence::Fence;
use crate::plan::{Change, Problem, Verb};

pub struct Aws {
    pub ec2: aws_sdk_ec2::Client,
    pub ecr: aws_sdk_ecr::Client,
    pub eks: aws_sdk_eks::Client,
    pub events: aws_sdk_eventbridge::Client,
    pub iam: aws_sdk_iam::Client,
    pub sqs: aws_sdk_sqs::Client,
    pub sts: aws_sdk_sts::Client,
    pub region: String,
    pub cache: Cache,
    pub calls: Calls,
}

/// One write to one resource.
pub trait Write {
    fn apply(&self, aws: &Aws, name: &str) -> impl Future<Output = Result<()>>;
}

impl Aws {
    /// Follows the SDK's usual settings.
    pub async fn from_env(fence: Fence) -> Result<Self, Problem> {
        let timeouts = TimeoutConfig::builder()
            .operation_attempt_timeout(Duration::from_secs(8))
            .operation_timeout(Duration::from_secs(20))
            .build();
        let config = aws_config::defaults(BehaviorVersion::latest()).timeout_config(timeouts).load().await;
        match config.region().map(Region::to_string) {
            Some(region) => Ok(Self::new(&config, region, fence)),
            None => Err(Problem::stalled("NoRegion", "no AWS region is set", "set AWS_REGION to the cluster's region")),
        }
    }

    fn new(config: &SdkConfig, region: String, fence: Fence) -> Self {
        let calls = Calls::new(fence);
        macro_rules! client {
            ($sdk:ident) => {
                $sdk::Client::from_conf($sdk::config::Builder::from(config).interceptor(calls.clone()).build())
            };
        }
        Self {
            ec2: client!(aws_sdk_ec2),
            ecr: client!(aws_sdk_ecr),
            eks: client!(aws_sdk_eks),
            events: client!(aws_sdk_eventbridge),
            iam: client!(aws_sdk_iam),
            sqs: client!(aws_sdk_sqs),
            sts: client!(aws_sdk_sts),
            region,
            cache: Cache::default(),
            calls,
        }
    }

    /// Makes a planned write. What was read of the resource is forgotten first, since even a write
    /// that seems to fail may have happened.
    pub async fn execute(&self, change: &Change, write: &impl Write) -> Result<()> {
        self.cache.forget(change.kind, &change.name);
        write.apply(self, &change.name).await
    }
}

pub fn is_ours(tags: &StringMap) -> bool {
    tags.contains_key(marks::STACK)
}

/// Refuses a resource that has our name and lacks the mark that `wanted` carries.
fn check_owned(kind: &str, name: &str, live: &StringMap, wanted: &StringMap) -> Result<(), Problem> {
    let mark = wanted.keys().find(|key| key.starts_with("karpenterfargate.dev/") && *key != marks::TAG_KEYS);
    match mark.filter(|mark| !live.contains_key(*mark)) {
        None => Ok(()),
        Some(mark) => Err(Problem::stalled(
            "Conflict",
            format!("{kind} {name} exists without the tag {mark}, so it is someone else's and is left alone"),
            "delete it, or add that tag to hand it over",
        )),
    }
}

/// The change that brings a resource's tags in line, if they are not.
fn tag_change(kind: &'static str, name: &str, live: &StringMap, wanted: &StringMap) -> Option<(Change, Retag)> {
    let retag = retag(live, wanted);
    let mut after = live.clone();
    after.retain(|key, _| !retag.remove.contains(key));
    after.extend(retag.set.clone());
    let change = Change::aws(Verb::Update, kind, name).between(&json!({"tags": live}), &json!({"tags": after}));
    (after != *live).then_some((change, retag))
}

fn tags_from(map: Option<&HashMap<String, String>>) -> StringMap {
    map.cloned().unwrap_or_default().into_iter().collect()
}

fn tags_to(tags: &StringMap) -> Option<HashMap<String, String>> {
    (!tags.is_empty()).then(|| tags.clone().into_iter().collect())
}

/// EKS tags all its resources through one pair of calls.
async fn retag_eks(aws: &Aws, arn: &str, retag: &Retag) -> Result<()> {
    if !retag.remove.is_empty() {
        let call = aws.eks.untag_resource().resource_arn(arn).set_tag_keys(Some(retag.remove.clone()));
        call.send().await.during("eks:UntagResource")?;
    }
    if !retag.set.is_empty() {
        let call = aws.eks.tag_resource().resource_arn(arn).set_tags(tags_to(&retag.set));
        call.send().await.during("eks:TagResource")?;
    }
    Ok(())
}

fn owned(text: Option<&str>) -> String {
    text.unwrap_or_default().into()
}
