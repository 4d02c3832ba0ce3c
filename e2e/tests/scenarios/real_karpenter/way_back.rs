//! An upgrade and its way back, with each version's own controller.

use kfs_e2e::harness::{Scenario, eventually, name, text};
use kfs_e2e::real_karpenter::{self, NAME};
use serde_json::json;

use super::permissions::rbac_refused_it_nothing;
use super::setup::{NODES, pending_pods_get_nodes, start_with};
use crate::support::{Nodes, merged, wait_settled};
use crate::way_back::{crd_version, go_to, on};

const OLDER: &str = "1.13.1";
const NEWER: &str = "1.14.1";

#[tokio::test]
async fn the_older_controller_takes_over_again_under_the_newer_crds_and_drifts_no_node() {
    if real_karpenter::binary().and_then(|binary| real_karpenter::beside(&binary, OLDER)).is_none() {
        return eprintln!("skipped: there is no karpenter-{OLDER} beside KFS_KARPENTER_BIN");
    }
    // Consolidation would wait for a yes after each change of version, and show as a rollout.
    let pool = json!({"name": "default", "spec": {"disruption": {"consolidateAfter": "Never"}}});
    let spec = merged(on(OLDER), &json!({"karpenter": {"env": {"LOG_LEVEL": "debug"}}, "nodePools": [pool]}));
    let Some(s) = start_with(spec).await else { return };
    wait_running(&s, OLDER).await;
    pending_pods_get_nodes(&s).await;
    for (version, replicas) in [(NEWER, NODES + 1), (OLDER, NODES + 2)] {
        let before = Nodes::now(&s).await;
        go_to(&s, version).await;
        wait_running(&s, version).await;
        // A new node shows that this controller has been over the pool and the class.
        s.run_app(replicas as u32).await;
        wait_settled(&s, "default").await;
        assert!(s.claims("default").await.is_superset(&before.by_pool["default"]));
    }
    assert_eq!(crd_version(&s).await, NEWER);
    rbac_refused_it_nothing(&s, "nodeclaims");

    // Whichever version launched it, a claim has the hashes that the older one computes.
    let claims = s.list("nodeclaim", "").await;
    assert_eq!(claims.len(), NODES + 2);
    let class = s.get("ec2nodeclass", "default").await;
    let pool = s.get("nodepool", "default").await;
    for claim in &claims {
        for (owner, hash) in [(&class, "karpenter.k8s.aws/ec2nodeclass-hash"), (&pool, "karpenter.sh/nodepool-hash")] {
            let [own, wanted] = [claim, owner].map(|it| text(&it["metadata"]["annotations"][hash]));
            assert!(!own.is_empty() && own == wanted, "{hash} of {}", name(claim));
        }
    }
    s.wait_drifted("", 0).await;
}

/// At the level `debug`, the controller logs its version as it starts.
async fn wait_running(s: &Scenario, version: &str) {
    eventually(&format!("the controller of {version} runs"), async || {
        let log = std::fs::read_to_string(s.folder.logs().join(format!("{NAME}.log"))).unwrap_or_default();
        log.lines()
            .rfind(|line| line.contains("discovered karpenter version"))
            .is_some_and(|line| line.contains(version))
    })
    .await;
}
