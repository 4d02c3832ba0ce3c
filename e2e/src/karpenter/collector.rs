//! Terminates, with no drain, the instances that have this cluster's Karpenter tags and no claim.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use aws_sdk_ec2::types::Filter;
use kube::ResourceExt;

use super::names;
use super::pass::Pass;
use crate::json::text;

/// Karpenter's pace just after it starts. Unlike it, the stand-in never slows down, and spares no young instance.
const INTERVAL: Duration = Duration::from_secs(10);

impl Pass<'_> {
    pub async fn collect_instances(&mut self) {
        if self.memory.collected_at.is_none_or(|time| time.elapsed() >= INTERVAL) {
            let outcome = self.collect().await;
            self.memory.collected_at = outcome.is_ok().then(Instant::now);
            self.check(outcome);
        }
    }

    async fn collect(&self) -> Result<()> {
        for id in self.tagged_instances().await?.difference(&self.claimed_instances()) {
            for node in self.cluster.nodes.all() {
                if node.spec.as_ref().and_then(|spec| spec.provider_id.as_deref()).map(instance_id) == Some(id.as_str())
                {
                    // Without its finalizer the node is not drained.
                    self.nodes().remove_finalizer(&node, names::FINALIZER).await?;
                    self.nodes().delete(&node).await?;
                }
            }
            // Last, so that a failure above is tried again.
            self.ec2.terminate_instances().instance_ids(id).send().await?;
            self.shared.state().collected_instances.push(id.clone());
        }
        Ok(())
    }

    async fn tagged_instances(&self) -> Result<BTreeSet<String>> {
        let filter = |name: &str, value: &str| Filter::builder().name(name).values(value).build();
        let filters = vec![
            filter(&format!("tag:{}", names::CLUSTER_TAG), self.cluster_name()),
            filter("instance-state-name", "running"),
        ];
        let answer = self.ec2.describe_instances().set_filters(Some(filters)).send().await?;
        let instances = answer.reservations().iter().flat_map(|reservation| reservation.instances());
        let tagged = instances.filter(|instance| {
            [names::POOL, names::CLASS].iter().all(|&key| instance.tags().iter().any(|tag| tag.key() == Some(key)))
        });
        Ok(tagged.filter_map(|instance| instance.instance_id.clone()).collect())
    }

    /// Karpenter goes by the provider id alone, and not by the tag that names the claim.
    fn claimed_instances(&self) -> BTreeSet<String> {
        let mut claimed = BTreeSet::new();
        for claim in self.cluster.our_claims() {
            claimed.insert(instance_id(text(&claim.data["status"]["providerID"])).to_owned());
            // A launch whose status is not written yet.
            claimed.extend(self.memory.instances.get(&claim.name_any()).map(|instance| instance.id.clone()));
        }
        claimed
    }
}

fn instance_id(provider_id: &str) -> &str {
    provider_id.rsplit('/').next().unwrap_or_default()
}
