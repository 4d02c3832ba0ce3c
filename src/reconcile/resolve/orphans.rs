//! Instances with the cluster's Karpenter tags and no NodeClaim. Karpenter terminates them, undrained, as it starts.

use std::collections::HashSet;

use crate::aws::{Aws, instances};
use crate::cluster::{Kube, claims};
use crate::model::Result;

/// What a preview that may not look for them has not checked.
pub const CHECK: &str = "whether Karpenter would terminate instances that have no NodeClaim";
const KIND: &str = "EC2 instance";

/// Their ids, in order.
pub async fn find(kube: &Kube, aws: &Aws, cluster: &str) -> Result<Vec<String>> {
    let read = async {
        let all = instances::of_karpenter(aws, cluster, &["pending", "running", "stopping", "stopped"]).await?;
        Ok(Vec::from_iter(all.into_iter().filter(|instance| !instance.pool.is_empty()).map(|instance| instance.id)))
    };
    let mut ids = aws.cache.read(KIND, cluster, read).await?;
    if !ids.is_empty() {
        let claimed: HashSet<String> = claims::instances(kube).await?.into_iter().collect();
        ids.retain(|id| !claimed.contains(id));
    }
    Ok(ids)
}

/// The same, from no earlier answer.
pub async fn find_afresh(kube: &Kube, aws: &Aws, cluster: &str) -> Result<Vec<String>> {
    aws.cache.forget(KIND, cluster);
    find(kube, aws, cluster).await
}
