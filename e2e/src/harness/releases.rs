//! Publishing AMI releases, and telling which one each node runs.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;

use super::must::Must;
use super::{Scenario, eventually, text};

impl Scenario {
    /// Makes the next version of `bottlerocket`, `al2023` or `al2` the newest, as of `age` ago, and returns its alias.
    pub fn publish_release(&self, family: &str, age: Duration) -> String {
        let alias = self.aws.publish_release(family, age).must("publish a release");
        self.karpenter.request_pass();
        alias
    }

    /// Such as `bottlerocket@v1.46.0`.
    pub fn latest_release(&self, family: &str) -> String {
        self.aws.latest_release(family).unwrap_or_else(|| panic!("{family} has no release"))
    }

    /// The alias of the release that a NodeClaim runs. Empty until it is launched.
    pub fn release_of(&self, claim: &Value) -> String {
        self.aws.release_of_image(text(&claim["status"]["imageID"])).unwrap_or_default()
    }

    /// How many of the pool's NodeClaims run each release, those that are being deleted too.
    pub async fn releases(&self, pool: &str) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        for claim in self.list("nodeclaim", &format!("karpenter.sh/nodepool={pool}")).await {
            *counts.entry(self.release_of(&claim)).or_default() += 1;
        }
        counts
    }

    /// Waits until the pool has exactly these numbers of NodeClaims of each release.
    pub async fn wait_releases(&self, pool: &str, wanted: &[(&str, usize)]) {
        let wanted: BTreeMap<_, _> = wanted.iter().map(|(alias, count)| (alias.to_string(), *count)).collect();
        eventually(&format!("{pool} runs {wanted:?}"), async || {
            let found = self.releases(pool).await;
            if found == wanted { Ok(()) } else { Err(format!("{found:?}")) }
        })
        .await;
    }
}
