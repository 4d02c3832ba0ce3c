//! The release takes over again from the operator under test. It runs only if `KFS_RELEASED_BIN` names that binary.

use kfs_e2e::harness::{Scenario, items};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn going_back_to_the_release_keeps_every_hold() {
    let Some(released) = std::env::var_os("KFS_RELEASED_BIN") else {
        return eprintln!("skipped: KFS_RELEASED_BIN does not name the released binary");
    };
    let s = Scenario::start().await;
    let edit = async |architectures: &[&str], edition| {
        let pools = json!([{"name": "widened", "architectures": architectures}, pool("drifted", edition)]);
        s.stack().apply(json!({"nodePools": pools})).await;
    };
    edit(&["amd64"], "1").await;
    s.stack().wait_ready().await;
    for name in ["widened", "drifted"] {
        s.run_app_on(name, 1, in_pool(name)).await;
    }
    // This leaves a used id in the spec, which the release must not take for a new one.
    let first = Nodes::now(&s).await;
    edit(&["amd64"], "2").await;
    approve(&s, &wait_held(&s, "drifted", "NodePoolDrifted").await).await;
    first.wait_replaced(&s, "drifted").await;
    wait_settled(&s, "drifted").await;
    s.wait_rolled_out("default/drifted").await;

    let nodes = Nodes::now(&s).await;
    edit(&["amd64", "arm64"], "2").await;
    wait_held(&s, "widened", "Consolidation").await;
    s.karpenter.publish_ami();
    wait_held(&s, "drifted", "AMIDrift").await;
    assert_both_are_held(&s).await;

    s.operator().stop().await;
    let link = s.folder.bin().join("kfs");
    std::fs::remove_file(&link).unwrap();
    std::os::unix::fs::symlink(std::path::absolute(released).unwrap(), link).unwrap();
    s.operator().start().await;
    // The release lifts a hold only in the pass after the one that rewrote the pool.
    for _ in 0..2 {
        s.stack().reconcile().await;
        assert_both_are_held(&s).await;
    }
    nodes.assert_same(&s, "going back to the release").await;
}

async fn assert_both_are_held(s: &Scenario) {
    let budgets = s.get("nodepool", "widened").await["spec"]["disruption"]["budgets"].take();
    assert!(items(&budgets).contains(&json!({"nodes": "0", "reasons": ["Underutilized"]})), "{budgets}");
    assert!(is_held(s, "widened").await && is_held(s, "drifted").await);
}
