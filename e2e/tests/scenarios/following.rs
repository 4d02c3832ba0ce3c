//! A rollout shows in the plan, the status, events, metrics and the doctor, and commands follow it.

use jiff::{SignedDuration, Timestamp};
use kfs_e2e::harness::{Output, Scenario, eventually, items, name, rollout_in, text};
use kfs_e2e::{environment, tools};
use serde_json::{Value, json};

use crate::gitops::run_lua;
use crate::support::*;

/// Each of these pools gets an app of its own name, with one pod a node.
async fn start(spec: Value, sizes: &[(&str, u32)]) -> Scenario {
    let s = Scenario::start().await;
    s.stack().apply(spec).await.wait_ready().await;
    futures::future::join_all(sizes.iter().map(|(pool, nodes)| s.run_app_on(pool, *nodes, in_pool(pool)))).await;
    s
}

async fn plan(s: &Scenario, spec: Value) -> Output {
    s.kfs("plan -f -").stdin(s.stack().manifest(spec).to_string()).await
}

fn with_budget(pool: Value, budget: Value) -> Value {
    merged(pool, &json!({"spec": {"disruption": {"budgets": [budget]}}}))
}

/// A daily schedule that began this many hours ago, and when that was.
fn daily(hours_ago: i64) -> (String, Timestamp) {
    let start = Timestamp::now() - SignedDuration::from_hours(hours_ago);
    (start.strftime("%M %H * * *").to_string(), Timestamp::from_second(start.as_second() / 60 * 60).unwrap())
}

#[track_caller]
fn assert_has(output: &str, parts: &[&str]) {
    for part in parts {
        assert!(output.contains(part), "{part:?} in:\n{output}");
    }
}

async fn wait_metric(s: &Scenario, name: &str, labels: &str, value: u32) {
    let line = format!("kfs_{name}{{stack=\"default\",{labels}}} {value}");
    eventually(&format!("there is the metric {line}"), async || {
        s.operator().http_get("/metrics").await.1.lines().any(|served| served == line)
    })
    .await;
}

async fn findings(s: &Scenario) -> Vec<String> {
    let report = s.kfs("doctor -o json").await.json();
    let ours = items(&report["findings"]).iter().filter(|it| ["stack", "rollouts"].contains(&text(&it["check"])));
    ours.map(|finding| text(&finding["reason"]).into()).collect()
}

#[tokio::test]
async fn a_plan_has_the_steps_the_order_the_window_and_what_would_block() {
    let s = start(json!({"nodePools": [pool("a", "1"), pool("b", "1")]}), &[("a", 1), ("b", 3)]).await;
    pin_app(&s, "b").await;
    let (schedule, opens) = daily(-2);
    let strategy = json!({"steps": [1, "50%"], "after": ["a"], "windows": [{"schedule": schedule, "duration": "1h"}]});
    let pools =
        [with_budget(pool("a", "2"), json!({"nodes": "0"})), merged(pool("b", "2"), &json!({"strategy": strategy}))];
    let plan = plan(&s, json!({"nodePools": pools, "rollouts": {"strategy": {"soak": "10m"}}})).await;
    assert_eq!(plan.code, 3, "{plan:?}");
    assert_has(
        &plan.stdout,
        &[
            "Steps: 1, then 2, then 3 of 3 nodes, with a soak of 10m after each",
            &format!("The next window opens at {opens}"),
            "Takes at least 10m.",
            "Order: a; then b. All of it takes at least 2h 2",
            "blocked at once: the pool's own budget",
            "blocked at once: PodDisruptionBudget default/b allows no eviction now, which keeps 3 node(s)",
        ],
    );
}

#[tokio::test]
async fn the_plan_of_an_edit_that_undoes_drift_asks_for_no_id() {
    let first = json!({"nodePools": [pool("a", "1")]});
    let s = start(first.clone(), &[("a", 2)]).await;
    let monitored = json!({"nodeClasses": [{"name": "default", "spec": {"detailedMonitoring": true}}]});
    let older = json!({"nodeClasses": [{"name": "default", "ami": "bottlerocket@v1.45.0"}]});
    for (edit, cause) in [
        (json!({"nodePools": [pool("a", "2")]}), "NodePoolDrifted"),
        (monitored, "NodeClassDrift"),
        (older, "AMIDrift"),
    ] {
        s.stack().apply(merged(first.clone(), &edit)).await;
        s.wait_drifted(cause, 2).await;
        wait_held(&s, "a", cause).await;
        let plan = plan(&s, first.clone()).await;
        assert_has(&plan.stdout, &["undoes the drift of 2 of 2 nodes", "No node is replaced"]);
        assert!(plan.code == 2 && !plan.stdout.contains("spec.approvals"), "{plan:?}");
        s.stack().apply(first.clone()).await;
        wait_settled(&s, "a").await;
    }
}

#[tokio::test]
async fn the_plan_of_an_edit_that_lets_an_offered_release_roll_counts_its_nodes() {
    let spec = |rollout, age| {
        let class = json!({"name": "default", "amiPolicy": {"pin": true, "minimumAge": age}});
        json!({"nodeClasses": [class], "nodePools": [{"name": "a", "rollout": rollout}]})
    };
    let s = start(spec("Automatic", "72h"), &[("a", 1)]).await;
    s.publish_release("bottlerocket", std::time::Duration::from_hours(24));
    for before in [spec("Automatic", "72h"), spec("Manual", "1h")] {
        s.stack().apply(before.clone()).await.wait_ready().await;
        // A pool is offered a release only once it is at rest.
        let rolling = eventually("the plan counts the node", async || {
            Some(plan(&s, spec("Automatic", "1h")).await).filter(|plan| plan.code == 3)
        });
        assert_has(&rolling.await.stdout, &["replaces 1 of 1 node", "AMIRelease"]);
        assert_eq!(plan(&s, before).await.code, 0);
    }
}

#[tokio::test]
async fn a_pool_that_waits_hides_no_other_and_a_wait_ends_with_the_last() {
    let strategy = json!({"strategy": {"steps": [1], "soak": "1h"}});
    let s =
        start(json!({"nodePools": [{"name": "a"}, {"name": "b"}], "rollouts": strategy}), &[("a", 2), ("b", 1)]).await;
    s.karpenter.publish_ami();
    s.wait_drifted("AMIDrift", 3).await;
    wait_held(&s, "a", "AMIDrift").await;
    let waiting = wait_held(&s, "b", "AMIDrift").await;

    assert_has(&s.kfs("approve a").ok().await, &["2 node(s) of pool a"]);
    s.stack().wait_rollout("a", "Soaking").await;
    s.wait_event("Soaking", "of pool a is soaking, 1 of 2, step 1 of 2").await;
    s.wait_event("AwaitingApproval", &waiting).await;
    assert_has(&s.kubectl("get kfs").ok().await, &["a soaking, 1 of 2", &waiting]);
    assert_has(&s.kfs("status").ok().await, &["soaking, 1 of 2, step 1 of 2", "soaking until", &waiting]);
    wait_metric(&s, "rollout_state", r#"pool="a",state="Soaking""#, 1).await;
    let (all, one) = tokio::join!(s.kfs("wait --timeout 3s").into_future(), s.kfs("wait b").into_future());
    assert_eq!((all.code, one.code), (4, 3), "{all:?} {one:?}");

    assert_has(&s.kfs("approve --all").ok().await, &[&waiting]);
    s.stack().patch(json!({"rollouts": {"strategy": {"soak": "0s"}}})).await;
    assert_has(&s.kfs("wait").ok().await, &["has ended: Succeeded", "No rollout is left"]);
    s.wait_drifted("", 0).await;
    s.wait_event("EndedSucceeded", &waiting).await;
    wait_metric(&s, "rollout_transitions_total", r#"pool="a",to="EndedSucceeded""#, 1).await;
    assert_eq!(s.stack().status().await["nodePools"][1]["history"][0]["approvedBy"], "kfs");
}

#[tokio::test]
async fn a_rollout_that_stands_still_is_blocked_and_says_why() {
    // Loosening a budget that binds consolidation too would need a new approval.
    let for_drift = |budget| merged(budget, &json!({"reasons": ["Drifted"]}));
    let spec = |budget| json!({"nodePools": [with_budget(json!({"name": "a"}), for_drift(budget))]});
    let (schedule, began) = daily(1);
    let s = start(spec(json!({"nodes": "0", "schedule": schedule, "duration": "3h"})), &[("a", 2)]).await;
    let (nodes, until) = (Nodes::now(&s).await, began + SignedDuration::from_hours(3));
    s.karpenter.publish_ami();
    approve(&s, &wait_held(&s, "a", "AMIDrift").await).await;
    let blocked = s.stack().wait_rollout("a", "Blocked").await;
    assert_eq!([&blocked["blockedBy"], &blocked["nextAt"]], ["Budget", &until.to_string()]);
    assert_eq!(s.wait_event("Blocked", &format!("until {until}")).await["type"], "Warning");
    wait_metric(&s, "rollout_state", r#"pool="a",state="Blocked""#, 1).await;
    assert_eq!(findings(&s).await, ["RolloutBlocked"]);

    let node = name(&s.list("node", "karpenter.sh/nodepool").await[0]);
    s.set_node_ready(&node, false).await;
    s.stack().apply(merged(spec(json!({"nodes": "1"})), &json!({"approvals": [blocked["id"]]}))).await;
    s.wait_event("Blocked", &format!("use up the pool's budget of 1: {node}")).await;
    nodes.assert_same(&s, "two standstills").await;
    s.set_node_ready(&node, true).await;
    nodes.wait_replaced(&s, "a").await;
}

#[tokio::test]
async fn a_failure_is_degraded_a_finding_and_an_exit_code_until_it_is_approved_by_name() {
    let strategy = json!({"steps": [1], "soak": "1h", "alarms": ["errors"]});
    let s = start(json!({"nodePools": [{"name": "a", "strategy": strategy}]}), &[("a", 2)]).await;
    s.create_alarm("errors").await;
    s.karpenter.publish_ami();
    s.wait_drifted("AMIDrift", 2).await;
    approve(&s, &wait_held(&s, "a", "AMIDrift").await).await;
    s.stack().wait_rollout("a", "Soaking").await;
    s.set_alarm("errors", "ALARM").await;

    let waited = s.kfs("wait").await;
    assert!(waited.code == 2 && waited.stdout.contains("errors"), "{waited:?}");
    assert_eq!(s.wait_event("Failed", "errors").await["type"], "Warning");
    wait_metric(&s, "rollout_state", r#"pool="a",state="Failed""#, 1).await;
    assert_eq!(findings(&s).await, ["RolloutFailed"]);
    let mut stack = s.stack().get().await;
    let script = std::fs::read_to_string(tools::repository().join("examples/argocd/health.lua")).unwrap();
    assert_has(&run_lua(&script, &stack).await, &["Degraded: ", "errors"]);
    // As after a pass that has ended early.
    stack["status"]["conditions"] = json!([]);
    assert_has(&run_lua(&script, &stack).await, &["Degraded: ", "errors"]);

    s.set_alarm("errors", "OK").await;
    assert_has(&s.kfs("approve a").ok().await, &[text(&rollout_in(&stack["status"], "a")["retryId"])]);
    s.stack().wait_rollout("a", "Soaking").await;
}

#[test]
fn the_chart_ships_the_dashboard_as_json_for_grafanas_sidecar() {
    let mut helm = std::process::Command::new(tools::find("helm").unwrap());
    environment::isolate(&mut helm);
    helm.args(["template", "kfs"]).arg(tools::repository().join("charts/kfs"));
    helm.args("-n kfs-system --kube-version 1.34 --set dashboard.enabled=true -s templates/dashboard.yaml".split(' '));
    helm.arg("--values").arg(tools::repository().join("e2e/fixtures/82c00c9/values.yaml"));
    let output = Output::from(helm.args(["--api-versions", "monitoring.coreos.com/v1"]).output().unwrap());
    assert_eq!(output.code, 0, "{output:?}");
    let map: Value = serde_saphyr::from_str(&output.stdout).unwrap();
    assert_eq!(map["metadata"]["labels"]["grafana_dashboard"], "1");
    let dashboard: Value = serde_json::from_str(text(&map["data"]["kfs.json"])).unwrap();
    let is_whole = |panel: &Value| panel["gridPos"]["y"].is_number() && panel["datasource"]["type"] == "prometheus";
    assert!(items(&dashboard["panels"]).len() > 3 && items(&dashboard["panels"]).iter().all(is_whole), "{dashboard}");
}
