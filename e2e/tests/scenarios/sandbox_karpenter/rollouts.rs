//! What a staged rollout counts on in Karpenter, and the ways in which a scenario can make one fail.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use kfs_e2e::NodesWith;
use kfs_e2e::harness::{Scenario, condition, eventually, name, text};
use kfs_e2e::karpenter::Cause;
use serde_json::{Value, json};

use super::setup::{CLASS, pool, start, wait_reason};

#[tokio::test]
async fn annotations_schedules_and_unready_nodes_hold_drifted_nodes_back() {
    let (s, old, new) = start_drifted(3).await;
    let nodes: Vec<_> = s.list("node", CLASS).await.iter().map(name).collect();
    for node in &nodes[1..] {
        set_do_not_disrupt(&s, node, json!("true")).await;
    }
    set_budget(&s, json!([{"nodes": "1"}, back_in(10)])).await;
    s.wait_releases("main", &[(&old, 2), (&new, 1)]).await;
    s.wait_event("DisruptionBlocked", "karpenter.sh/do-not-disrupt").await;
    assert_nothing_more_goes(&s, 1).await;

    set_budget(&s, json!([{"nodes": "1"}, back_in(-1)])).await;
    set_do_not_disrupt(&s, &nodes[1], Value::Null).await;
    assert_nothing_more_goes(&s, 1).await;

    s.set_node_ready(&nodes[2], false).await;
    s.wait_for_karpenter().await;
    set_budget(&s, json!([{"nodes": "1"}])).await;
    assert_nothing_more_goes(&s, 1).await;
    s.set_node_ready(&nodes[2], true).await;
    s.wait_releases("main", &[(&old, 1), (&new, 2)]).await;

    let last = s.list("nodeclaim", "").await.into_iter().find(|claim| s.release_of(claim) == old).unwrap();
    s.expire(&last).await;
    assert_eq!(s.karpenter.terminations().pop().unwrap().cause, Cause::Expired);
}

#[tokio::test]
async fn an_old_node_outlasts_a_replacement_that_never_joins_but_not_one_whose_pods_crash() {
    let (s, old, new) = start_drifted(1).await;
    s.run_daemon_set("agent").await;
    s.kubelet.keep_from_joining(NodesWith::release(&new));
    set_budget(&s, json!([{"nodes": "1"}])).await;
    s.wait_releases("main", &[(&old, 1), (&new, 1)]).await;
    assert_nothing_more_goes(&s, 0).await;
    let stuck = s.list("nodeclaim", "").await.into_iter().find(|claim| s.release_of(claim) == new).unwrap();
    let states = ["Launched", "Registered", "Initialized"].map(|kind| text(&condition(&stuck, kind)["status"]));
    assert_eq!(states, ["True", "Unknown", "Unknown"]);
    s.expire(&stuck).await;
    s.wait_releases("main", &[(&old, 1), (&new, 1)]).await;

    s.kubelet.heal_nodes();
    s.kubelet.crash_pods("agent", NodesWith::release(&new));
    s.wait_releases("main", &[(&new, 1)]).await;
    let agent = async |holds: fn(&Value) -> bool| {
        eventually("the agent is as expected", async || s.list("pod", "app=agent").await.into_iter().find(holds)).await
    };
    let crashing = agent(|pod| pod["status"]["containerStatuses"][0]["restartCount"].as_u64() > Some(1)).await;
    assert_eq!(crashing["status"]["containerStatuses"][0]["state"]["waiting"]["reason"], "CrashLoopBackOff");
    assert_eq!(condition(&crashing, "Ready")["status"], "False");
    s.wait_rolled_out("default/app").await;
    s.kubelet.heal_nodes();
    agent(|pod| condition(pod, "Ready")["status"] == "True").await;
}

/// A held pool whose nodes are one release behind, and the aliases of both releases.
async fn start_drifted(nodes: usize) -> (Scenario, String, String) {
    let s = start().await;
    s.apply(pool("main")).await;
    s.run_app_on("app", nodes as u32, json!({CLASS: "main"})).await;
    let old = s.latest_release("al2023");
    let select = async |alias: &str, reason| {
        s.patch("ec2nodeclass", "main", json!({"spec": {"amiSelectorTerms": [{"alias": alias}]}})).await;
        wait_reason(&s, "ec2nodeclass", "main", "AMIsReady", reason).await;
    };
    select("al2023@v19990101", "AMINotFound").await;
    select(&old, "AMIsReady").await;
    let new = s.publish_release("al2023", Duration::ZERO);
    s.wait_for_karpenter().await;
    s.wait_drifted("", 0).await;
    select("al2023@latest", "AMIsReady").await;
    s.wait_drifted("AMIDrift", nodes).await;
    (s, old, new)
}

/// A zero budget that is in force all year, but for the 20 minutes that end so many minutes from now.
fn back_in(minutes: i64) -> Value {
    let at = Timestamp::now() + SignedDuration::from_mins(minutes);
    let at = at.to_zoned(jiff::tz::TimeZone::UTC);
    // On a leap day, the line last fired four years ago.
    let years = if (at.month(), at.day()) == (2, 29) { 4 } else { 1 };
    let period = at.duration_since(&at.checked_sub(jiff::Span::new().years(years)).unwrap());
    let schedule = at.strftime("%-M %-H %-d %-m *").to_string();
    json!({"nodes": "0", "reasons": ["Drifted"], "schedule": schedule, "duration": format!("0{}m", period.as_mins() - 20)})
}

async fn set_budget(s: &Scenario, budgets: Value) {
    s.patch("nodepool", "main", json!({"spec": {"disruption": {"budgets": budgets}}})).await;
    wait_reason(s, "nodepool", "main", "Ready", "Ready").await;
}

async fn set_do_not_disrupt(s: &Scenario, node: &str, value: Value) {
    s.patch("node", node, json!({"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": value}}})).await;
}

async fn assert_nothing_more_goes(s: &Scenario, gone: usize) {
    for _ in 0..3 {
        s.wait_for_karpenter().await;
    }
    assert_eq!(s.karpenter.terminations().len(), gone);
}
