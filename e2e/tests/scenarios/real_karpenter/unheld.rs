//! What ends a node with no approval: fewer replicas in a static pool, and expiry.

use kfs_e2e::harness::{Scenario, condition, eventually, name};
use serde_json::{Value, json};

use super::setup::{POOL, approve, start_with};
use crate::support::{Nodes, is_held};

#[tokio::test]
async fn a_static_pool_holds_a_drift_and_follows_its_replicas() {
    let spec = |replicas: usize, edition: &str| {
        let template = json!({"metadata": {"labels": {"edition": edition}}});
        json!({
            "karpenter": {"featureGates": {"StaticCapacity": true}},
            "nodePools": [{"name": "fixed", "spec": {"replicas": replicas, "template": template}}],
        })
    };
    let Some(s) = start_with(spec(2, "1")).await else { return };
    wait_ready_claims(&s, "fixed", 2).await;
    s.stack().patch(spec(1, "1")).await;
    wait_ready_claims(&s, "fixed", 1).await;
    let nodes = Nodes::now(&s).await;

    s.stack().patch(spec(1, "2")).await;
    s.wait_drifted("NodePoolDrifted", 1).await;
    s.wait_event("DisruptionBlocked", "No allowed disruptions for disruption reason Drifted").await;
    nodes.assert_same(&s, "an edit").await;
    approve(&s, "fixed").await;
    nodes.wait_replaced(&s, "fixed").await;
    wait_ready_claims(&s, "fixed", 1).await;
}

#[tokio::test]
async fn a_node_expires_under_the_hold() {
    let pool = json!({"disruption": {"consolidateAfter": "Never"}, "template": {"spec": {"expireAfter": "40s"}}});
    let Some(s) = start_with(json!({"nodePools": [{"name": "default", "spec": pool}]})).await else { return };
    s.run_app(1).await;
    let first = wait_ready_claims(&s, "default", 1).await.remove(0);
    assert!(is_held(&s, "default").await);

    s.wait_gone("nodeclaim", &name(&first)).await;
    wait_ready_claims(&s, "default", 1).await;
    assert!(is_held(&s, "default").await);
}

async fn wait_ready_claims(s: &Scenario, pool: &str, count: usize) -> Vec<Value> {
    eventually(&format!("{pool} has {count} ready claims"), async || {
        let claims = s.list("nodeclaim", &format!("{POOL}={pool}")).await;
        let are_ready = claims.iter().all(|claim| condition(claim, "Ready")["status"] == "True");
        (claims.len() == count && are_ready).then_some(claims)
    })
    .await
}
