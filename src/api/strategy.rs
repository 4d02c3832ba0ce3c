//! How rollouts are staged, and how a class is kept on one AMI release.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::fields::{DNS_NAME, Quantity, is_default};

pub const DURATION: &str = r"^([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,7}s)?$";

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct Rollouts {
    /// How many pools may roll at once. Omitted: no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 100))]
    pub concurrency: Option<i64>,
    /// The strategy of every pool. A pool's own fields win.
    #[serde(default, skip_serializing_if = "is_default")]
    pub strategy: Strategy,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Strategy {
    /// How many of the old nodes have been replaced after each step, such as [1, 25%, 100%]. The
    /// last step is always all of them. Default: one step.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Vec<IntOrString>>", length(max = 20))]
    pub steps: Option<Vec<Quantity>>,
    /// How long all must stay healthy after each step, such as 10m. Default: 0s.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 2), regex(pattern = DURATION))]
    pub soak: Option<String>,
    /// A step fails if it is not healthy this long after it began or last replaced a node.
    /// Default: 30m.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 2), regex(pattern = DURATION))]
    pub timeout: Option<String>,
    /// When nodes may be replaced. Omitted: at any time.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 20))]
    pub windows: Option<Vec<Window>>,
    /// The pools that must have finished first.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 100), inner(length(max = 63), regex(pattern = DNS_NAME)))]
    pub after: Option<Vec<String>>,
    /// Names of CloudWatch alarms. One in ALARM fails the rollout, and one that cannot be read
    /// lets no step pass.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 20), inner(length(min = 1, max = 255)))]
    pub alarms: Option<Vec<String>>,
    /// Stop (the default) holds the pool. Revert also puts a pinned AMI back, and rolls the new
    /// nodes onto it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_failure: Option<OnFailure>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Window {
    /// When it opens, as a cron line such as "0 2 * * 1-4".
    #[schemars(length(min = 1, max = 100))]
    pub schedule: String,
    /// How long it stays open, such as 4h.
    #[schemars(length(min = 2), regex(pattern = DURATION))]
    pub duration: String,
    /// The schedule's zone, such as Europe/Berlin. Default: UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64))]
    pub time_zone: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Eq, Serialize)]
pub enum OnFailure {
    #[default]
    Stop,
    Revert,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AmiPolicy {
    /// Keep the class on the release that its nodes run. A newer one is a pending rollout.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pin: bool,
    /// Ignore releases younger than this, such as 72h. Default: 0s.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 2), regex(pattern = DURATION))]
    pub minimum_age: Option<String>,
}

impl Strategy {
    /// Its own fields, and `general`'s where it has none.
    pub fn or(&self, general: &Self) -> Self {
        let (own, general) = (self.clone(), general.clone());
        Self {
            steps: own.steps.or(general.steps),
            soak: own.soak.or(general.soak),
            timeout: own.timeout.or(general.timeout),
            windows: own.windows.or(general.windows),
            after: own.after.or(general.after),
            alarms: own.alarms.or(general.alarms),
            on_failure: own.on_failure.or(general.on_failure),
        }
    }
}
