//! Two AMI releases roll in steps: a good one to its end, and a bad one to its first node and back.

use std::time::Duration;

use kfs_e2e::NodesWith;
use kfs_e2e::harness::{Scenario, eventually, rollout_in, text};
use serde_json::{Value, json};

use super::stage::{APP, POOL, heading, kfs, kubectl, wait_for_app};

const FAMILY: &str = "bottlerocket";
const NODES: usize = 3;

pub async fn run(demo: &Scenario) {
    pin(demo).await;
    let good = pass(demo).await;
    stop(demo, &good).await;
}

async fn pin(demo: &Scenario) {
    heading("Pin the AMI, and roll in steps: one node, a soak, then the rest");
    let before = demo.claims(POOL).await;
    let class = json!({"name": "default", "ami": format!("{FAMILY}@latest"), "amiPolicy": {"pin": true}});
    let strategy = json!({"steps": [1, "100%"], "soak": "10s", "timeout": "30s", "onFailure": "Revert"});
    let spec = json!({"nodeClasses": [class], "rollouts": {"strategy": strategy}});
    kubectl(demo, &format!("patch kfs default --type merge -p {}", json!({"spec": spec}))).await;
    demo.stack().wait_ready().await;
    demo.wait_for_karpenter().await;
    assert_eq!(demo.claims(POOL).await, before, "the pin has replaced a node");
    println!("No node is replaced for that. A real soak and timeout would be minutes.");
    show_releases(demo).await;
}

/// Returns the release.
async fn pass(demo: &Scenario) -> String {
    heading("A new release passes its canary");
    let old = demo.latest_release(FAMILY);
    let new = demo.publish_release(FAMILY, Duration::ZERO);
    approve_offer(demo, &new).await;
    wait_rollout(demo, "soaks", |rollout| rollout["state"] == "Soaking").await;
    demo.wait_releases(POOL, &[(&old, NODES - 1), (&new, 1)]).await;
    kubectl(demo, "get kfs").await;
    show_releases(demo).await;
    kfs(demo, "wait").await;
    wait_for_app(demo).await;
    demo.wait_releases(POOL, &[(&new, NODES)]).await;
    show_releases(demo).await;
    new
}

async fn stop(demo: &Scenario, good: &str) {
    heading("The app crashes on the next release, which gets no further than one node");
    let before = demo.claims(POOL).await;
    let bad = demo.publish_release(FAMILY, Duration::ZERO);
    demo.kubelet.crash_pods(APP, NodesWith::release(&bad));
    approve_offer(demo, &bad).await;
    wait_rollout(demo, "waits for the pod", |rollout| text(&rollout["message"]).contains("CrashLoopBackOff")).await;
    demo.wait_releases(POOL, &[(good, NODES - 1), (&bad, 1)]).await;
    kubectl(demo, &format!("get pods -l app={APP}")).await;
    show_releases(demo).await;

    println!("The step times out, and kfs puts the old release back.");
    let stall = demo.stack().wait_stalled("are back on").await;
    println!("  Stalled: {stall}");
    demo.wait_releases(POOL, &[(good, NODES)]).await;
    wait_for_app(demo).await;
    let untouched = demo.claims(POOL).await.intersection(&before).count();
    assert_eq!(untouched, NODES - 1, "the bad release has cost more than its canary");
    show_releases(demo).await;
    println!("The other {untouched} nodes were never touched.");
    kfs(demo, &format!("resume {POOL}")).await;
    demo.stack().wait_ready().await;
}

async fn approve_offer(demo: &Scenario, release: &str) {
    println!("AWS publishes {release}. It is offered, and no node gets it without a yes.");
    wait_rollout(demo, "is offered", |rollout| rollout["state"] == "Pending").await;
    kubectl(demo, "get kfs").await;
    kfs(demo, &format!("approve {POOL}")).await;
}

/// Asks for passes, since the operator would read SSM only at its next resync.
async fn wait_rollout(demo: &Scenario, what: &str, holds: impl Fn(&Value) -> bool) {
    eventually(&format!("the rollout {what}"), async || holds(rollout_in(&demo.stack().reconcile().await, POOL))).await;
}

async fn show_releases(demo: &Scenario) {
    for (release, nodes) in demo.releases(POOL).await {
        println!("  {nodes} of {NODES} nodes on {release}");
    }
}
