//! Instances whose claims are lost.

use kfs_e2e::harness::eventually;
use serde_json::json;

use super::setup::{lease_has_lapsed, pending_pods_get_nodes, start};
use crate::orphans::{stop_karpenter, wait_pending};
use crate::support::KARPENTER;

#[tokio::test]
async fn orphans_stay_until_that_is_approved() {
    let Some(s) = start().await else { return };
    pending_pods_get_nodes(&s).await;
    let fleet = s.running_instances().await;
    stop_karpenter(&s, async || lease_has_lapsed(&s).await).await;
    s.lose_claims().await;

    s.operator().start().await;
    let id = wait_pending(&s, &fleet).await;
    assert_eq!(s.get("deployment", KARPENTER).await["spec"]["replicas"], 0);

    s.stack().patch(json!({"approvals": [id]})).await;
    eventually("the orphans are terminated", async || s.running_instances().await.is_disjoint(&fleet)).await;
}
