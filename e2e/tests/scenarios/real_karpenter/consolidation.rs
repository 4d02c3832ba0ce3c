//! Consolidation waits after an edit, and goes on without one.

use kfs_e2e::harness::Scenario;
use serde_json::json;

use super::setup::{NODES, approve, pending_pods_get_nodes, start_with};
use crate::consolidation::{CHEAP, CHEAP_TYPE, DEAR, NO_BUDGET, pool, stack_of, wait_pending};
use crate::support::Nodes;

#[tokio::test]
async fn a_wider_pool_keeps_its_busy_nodes_until_it_is_approved() {
    let Some(s) = start_with(stack_of([pool("default", &[DEAR])])).await else { return };
    pending_pods_get_nodes(&s).await;
    let nodes = Nodes::now(&s).await;

    s.stack().patch(stack_of([pool("default", &[DEAR, CHEAP])])).await;
    wait_pending(&s, &nodes, "default").await;
    s.wait_event("DisruptionBlocked", NO_BUDGET).await;
    nodes.assert_same(&s, "a wider pool").await;

    approve(&s, "default").await;
    s.wait_instance_types("default", CHEAP_TYPE, NODES).await;
}

#[tokio::test]
async fn with_no_edit_a_node_shrinks_and_an_empty_one_goes() {
    let Some(s) = start_with(stack_of([pool("default", &[CHEAP])])).await else { return };
    let mut large = Scenario::app("large", 1, json!({}));
    large["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "2".into();
    s.apply(large).await;
    s.wait_rolled_out("default/large").await;
    s.run_app(1).await;
    assert_eq!(s.instance_types("default").await, ["c6i.xlarge"]);

    s.delete("deployment", "default/large").await;
    s.wait_event("DisruptionTerminating", "Underutilized").await;
    s.wait_instance_types("default", CHEAP_TYPE, 1).await;

    s.delete("deployment", "default/app").await;
    s.wait_event("DisruptionTerminating", "Empty").await;
    s.wait_instance_types("default", CHEAP_TYPE, 0).await;
}
