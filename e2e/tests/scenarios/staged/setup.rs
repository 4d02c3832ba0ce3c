//! A stack whose rollouts stop after each step until the scenario lets them go on, so that none depends on timing.

use std::time::Duration;

use kfs_e2e::harness::{Scenario, eventually, items, name, rollout_in, text};
use serde_json::{Value, json};

use crate::support::*;

pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
pub const FAMILY: &str = "bottlerocket";

/// Its budget lets all nodes go at once, so that only a hold or a fence keeps one.
pub fn unlimited(name: &str) -> Value {
    json!({"name": name, "spec": {"disruption": {"budgets": [{"nodes": "100%"}]}}})
}

pub fn web_then_later() -> Value {
    json!([unlimited("web"), merged(unlimited("later"), &json!({"strategy": {"after": ["web"]}}))])
}

/// A canary, then all the rest, with `changes` to that strategy.
pub fn spec(pools: Value, changes: Value) -> Value {
    json!({"nodePools": pools, "rollouts": {"strategy": merged(json!({"steps": [1], "soak": "1h"}), &changes)}})
}

/// Each of these pools gets an app of its own name, with one pod a node.
pub async fn start(spec: Value, sizes: &[(&str, u32)]) -> Scenario {
    let s = Scenario::start().await;
    s.stack().apply(spec).await.wait_ready().await;
    futures::future::join_all(sizes.iter().map(|(pool, nodes)| s.run_app_on(pool, *nodes, in_pool(pool)))).await;
    s
}

/// The pool `web` alone.
pub async fn start_web(nodes: u32, strategy: Value) -> Scenario {
    start(spec(json!([unlimited("web")]), strategy), &[("web", nodes)]).await
}

/// Publishes a release and waits until every node has drifted. Returns the old alias and the new one.
pub async fn drift(s: &Scenario) -> (String, String) {
    let nodes = s.list("nodeclaim", "").await.len();
    let releases = (s.latest_release(FAMILY), s.publish_release(FAMILY, Duration::ZERO));
    s.wait_drifted("AMIDrift", nodes).await;
    releases
}

/// Returns the rollout's id.
pub async fn approve_pool(s: &Scenario, pool: &str) -> String {
    let rollout = wait_rollout(s, pool, "pending", |rollout| rollout["state"] == "Pending").await;
    approve(s, text(&rollout["id"])).await;
    text(&rollout["id"]).into()
}

/// An edit of the strategy neither restarts a rollout nor needs a new approval.
pub async fn set_strategy(s: &Scenario, changes: Value) {
    s.stack().patch(json!({"rollouts": {"strategy": changes}})).await;
}

pub async fn wait_rollout(s: &Scenario, pool: &str, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
    let what = format!("the rollout of {pool} is {what}");
    rollout_in(&wait_fresh(s, &what, |status| holds(rollout_in(status, pool))).await, pool).clone()
}

pub async fn wait_soaking(s: &Scenario, pool: &str, replaced: usize) -> Value {
    let what = format!("soaking with {replaced} replaced");
    wait_rollout(s, pool, &what, |rollout| rollout["state"] == "Soaking" && rollout["replaced"] == replaced).await
}

pub async fn wait_lifted(s: &Scenario, pool: &str) {
    eventually(&format!("the hold of {pool} is lifted"), async || !is_held(s, pool).await).await;
}

/// Ends every soak, and waits until these pools' rollouts have succeeded and left nothing behind.
pub async fn finish(s: &Scenario, pools: &[&str]) {
    set_strategy(s, json!({"soak": "0s"})).await;
    for pool in pools {
        wait_settled(s, pool).await;
        assert_eq!(outcomes(s, pool).await, ["Succeeded"]);
        assert!(is_held(s, pool).await);
    }
    wait_no_fence(s).await;
    assert_eq!(kept_nodes(s).await, [""; 0]);
}

pub async fn history(s: &Scenario, pool: &str) -> Vec<Value> {
    let status = s.stack().status().await;
    items(&items(&status["nodePools"]).iter().find(|entry| entry["name"] == pool).unwrap()["history"]).to_vec()
}

/// The latest first.
pub async fn outcomes(s: &Scenario, pool: &str) -> Vec<String> {
    history(s, pool).await.iter().map(|past| text(&past["outcome"]).into()).collect()
}

pub async fn wait_no_fence(s: &Scenario) {
    eventually("no node has a fence", async || fenced_nodes(s).await.is_empty()).await;
}

/// Those that anyone keeps Karpenter from.
pub async fn kept_nodes(s: &Scenario) -> Vec<String> {
    let nodes = s.list("node", "").await;
    nodes.iter().filter(|node| node["metadata"]["annotations"][DO_NOT_DISRUPT] == "true").map(name).collect()
}

/// Has a user keep Karpenter from the node of the oldest claim, which a step would take first. Returns its name.
pub async fn keep_oldest_node(s: &Scenario) -> String {
    let claims = s.list("nodeclaim", "").await;
    let oldest = claims.iter().min_by_key(|claim| text(&claim["metadata"]["creationTimestamp"])).unwrap();
    let node = text(&oldest["status"]["nodeName"]);
    s.patch("node", node, json!({"metadata": {"annotations": {DO_NOT_DISRUPT: "true"}}})).await;
    node.into()
}

pub async fn claim_on(s: &Scenario, release: &str) -> Value {
    s.list("nodeclaim", "").await.into_iter().find(|claim| s.release_of(claim) == release).unwrap()
}

/// Gives Karpenter its chance to take more, and checks how many nodes have gone in all.
pub async fn assert_gone(s: &Scenario, nodes: usize) {
    for _ in 0..3 {
        s.wait_for_karpenter().await;
    }
    assert_eq!(s.karpenter.terminations().len(), nodes, "{:?}", s.karpenter.terminations());
}

/// Returns after a whole round of the steps' loop that began after the call. Each round lists the StatefulSets once.
pub async fn wait_for_steps(s: &Scenario) {
    let mark = s.audit.mark();
    eventually("the steps have been checked", async || {
        let requests = s.audit.requests_since(mark).unwrap();
        let lists = requests.iter().filter(|it| it.user == s.operator().user() && it.resource == "statefulsets");
        lists.count() > 2
    })
    .await;
}
