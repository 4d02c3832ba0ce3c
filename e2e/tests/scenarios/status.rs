//! `kfs status` tells how things are, and not how the operator last saw them.

use std::process::Stdio;

use jiff::{SignedDuration, Timestamp};
use kfs_e2e::control_plane::ADMIN;
use kfs_e2e::harness::{Scenario, eventually, text};
use serde_json::{Value, json};

#[tokio::test]
async fn shows_the_stack_with_its_cost_and_its_next_expiry() {
    let s = Scenario::start().await;
    assert!(s.kfs("status").fails().await.contains("no KarpenterFargateStack"));
    s.stack().apply(json!({})).await.wait_ready().await;
    s.run_app(2).await;

    let now = status(&s).await;
    assert_eq!(
        [&now["state"], &now["unchecked"], &now["operator"]["running"]],
        [&json!("Ready"), &Value::Null, &json!(true)],
        "{now}"
    );
    assert_eq!(now["aws"], s.stack().status().await["aws"]);
    let created = |claim: &Value| text(&claim["metadata"]["creationTimestamp"]).parse::<Timestamp>().unwrap();
    let oldest = s.list("nodeclaim", "").await.iter().map(created).min().unwrap();
    assert_eq!(now["nodePools"][0]["nextExpiry"], json!(oldest + SignedDuration::from_hours(720)));
    // Two Karpenter pods at $36.04; two of CoreDNS and the operator at $9.01.
    assert_eq!(now["fargate"]["monthlyCost"], 99.11, "{now}");
    let tree = s.kfs("status --vcpu-price 0.1 --gb-price 0").ok().await;
    for part in
        ["default (cluster demo): Ready", "└─ default: 2 nodes", "next expiry in 29 days", "5 pods, $200.75 a month"]
    {
        assert!(tree.contains(part), "{part}:\n{tree}");
    }
}

#[tokio::test]
async fn a_watch_shows_a_new_rollout() {
    let s = start().await;
    let lines = s.write_file("watch.jsonl", "");
    let mut watch = tokio::process::Command::from(s.program("kfs", s.env()));
    watch.args(["status", "--watch", "-o", "json"]).stdin(Stdio::null()).kill_on_drop(true);
    let watch = watch.stdout(std::fs::File::create(&lines).unwrap()).spawn().unwrap();
    let watched = || std::fs::read_to_string(&lines).unwrap();
    eventually("the watch has begun", async || watched().contains('\n')).await;
    s.karpenter.publish_ami();
    let id = s.stack().wait_rollout("default", "Pending").await["id"].take();
    eventually("the watch shows the rollout", async || watched().contains(text(&id))).await;
    assert!(!watched().lines().next().unwrap().contains(text(&id)));
    drop(watch);
    assert!(s.kfs("status").ok().await.contains(&format!("waits for `kfs approve {}`", text(&id))));
}

#[tokio::test]
async fn with_no_operator_it_looks_for_itself_and_writes_nothing() {
    let s = start().await;
    s.karpenter.publish_ami();
    s.wait_drifted("AMIDrift", 2).await;
    let id = s.stack().wait_rollout("default", "Pending").await["id"].take();

    s.operator().stop().await;
    s.kfs(&format!("approve {}", text(&id))).ok().await;
    s.delete("poddisruptionbudget", "karpenter/karpenter").await;
    let (audit, calls) = (s.audit.mark(), s.aws.mark());
    let now = status(&s).await;
    assert_eq!(now["operator"], json!({"running": false, "hasSeenSpec": false}));
    assert_eq!(now["state"], "NotReady");
    assert!(now["stages"][4].to_string().contains("create PodDisruptionBudget"), "{now}");
    let pool = &now["nodePools"][0];
    assert_eq!(
        [&pool["rollout"]["state"], &pool["approved"], &pool["held"]],
        [&json!("Pending"), &json!(true), &json!(true)]
    );
    assert_eq!(s.audit.writes_since(audit, ADMIN).unwrap(), []);
    assert!(s.aws.product_writes_since(calls).is_empty());

    s.aws.deny("eks:DescribeCluster");
    let tree = s.kfs("status").ok().await;
    for part in
        ["(cluster demo): Unknown", "Operator: not running", "Stages (as the operator last reported)", "2 drifted"]
    {
        assert!(tree.contains(part), "{part}:\n{tree}");
    }
}

async fn start() -> Scenario {
    let s = Scenario::start().await;
    s.stack().apply(json!({})).await.wait_ready().await;
    s.run_app(2).await;
    s
}

async fn status(s: &Scenario) -> Value {
    s.kfs("status -o json").await.json()
}
