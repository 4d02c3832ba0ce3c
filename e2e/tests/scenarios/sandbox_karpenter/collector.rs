//! The stand-in terminates the instances that have no claim.

use std::collections::BTreeSet;

use kfs_e2e::harness::{eventually, name};
use serde_json::json;

use super::setup::{CLASS, pool, start};
use crate::support::pin_app;

#[tokio::test]
async fn only_this_clusters_instances_with_no_claim_are_terminated_and_undrained() {
    let s = start().await;
    s.apply(pool("main")).await;
    s.run_app_on("app", 1, json!({CLASS: "main"})).await;
    pin_app(&s, "app").await;
    let (claimed, node) = (s.running_instances().await, name(&s.list("node", CLASS).await[0]));
    assert_eq!(claimed.len(), 1);

    let foreign = s.launch_as_karpenter("another").await;
    let stray = s.launch_as_karpenter(s.aws.cluster_name()).await;
    eventually("the stray is collected", async || s.karpenter.collected_instances() == [stray.as_str()]).await;
    assert_eq!(s.running_instances().await, &claimed | &BTreeSet::from([foreign]));

    s.karpenter.set_paused(true);
    eventually("Karpenter has stopped", async || !s.karpenter.is_leading()).await;
    s.lose_claims().await;
    assert!(s.running_instances().await.is_superset(&claimed));
    s.karpenter.set_paused(false);
    // The pod's budget would have stopped a drain.
    s.wait_gone("node", &node).await;
    eventually("its instance is terminated", async || s.running_instances().await.is_disjoint(&claimed)).await;
}
