//! The operator as a process: leader election, shutdown, logs, health, metrics and events.

use std::collections::BTreeMap;

use kfs_e2e::Options;
use kfs_e2e::harness::{Install, Operator, Scenario, eventually, text};
use serde_json::{Value, json};

const LEASE: &str = "kfs-system/kfs-leader";
const SERVICE: &str = "karpenter/karpenter";

#[tokio::test]
async fn one_replica_leads_and_hands_over() {
    let s = Scenario::start().await;
    let first = s.operator();
    wait_leading(&s, &first).await;
    assert_eq!(first.stop().await.code(), Some(0));
    assert_eq!(holder(&s).await, "");

    give_lease_to_another(&s).await;
    first.start().await;
    let second = s.start_replica(&Install::default()).await;
    nobody_writes_while_another_holds_the_lease(&s, [&first, &second]).await;

    s.patch("lease", LEASE, json!({"spec": {"holderIdentity": null}})).await;
    s.stack().wait_ready().await;
    let (leader, other) = match holder(&s).await == first.name() {
        true => (&first, &second),
        false => (&second, &first),
    };
    assert!(total(leader, "kfs_changes_total").await > 0.0);
    assert_stood_by(other).await;

    sigterm_hands_over_at_once(&s, leader, other).await;
    leader.start().await;
    let (leader, other) = (other, leader);
    a_leader_that_cannot_renew_stops_before_the_next_starts(&s, leader, other).await;

    give_lease_to_another(&s).await;
    assert_eq!(other.wait_exit().await.code(), Some(1));
    assert_eq!(holder(&s).await, "another");
}

async fn nobody_writes_while_another_holds_the_lease(s: &Scenario, replicas: [&Operator; 2]) {
    s.stack().apply(json!({})).await;
    let (user, mark) = (replicas[0].user(), s.audit.mark());
    eventually("the replicas have read the lease again and again", async || {
        let requests = s.audit.requests_since(mark).unwrap();
        requests.iter().filter(|request| request.user == user && request.resource == "leases").count() >= 6
    })
    .await;
    assert_eq!(s.stack().status().await, json!({"observedGeneration": -1}));
    assert_eq!(s.audit.writes_since(mark, user).unwrap(), []);
    for replica in replicas {
        assert_stood_by(replica).await;
    }
}

async fn sigterm_hands_over_at_once(s: &Scenario, leader: &Operator, next: &Operator) {
    assert_eq!(leader.stop().await.code(), Some(0));
    assert_ne!(holder(s).await, leader.name(), "the lease is released, not left to run out");
    wait_leading(s, next).await;
    repairs_the_service(s, next).await;
}

async fn a_leader_that_cannot_renew_stops_before_the_next_starts(s: &Scenario, leader: &Operator, next: &Operator) {
    let rule = json!({"apiGroups": ["coordination.k8s.io"], "apiVersions": ["v1"], "resources": ["leases"], "operations": ["UPDATE"]});
    let refusal = format!("object.metadata.name != 'kfs-leader' || object.spec.holderIdentity != '{}'", leader.name());
    for (kind, spec) in [
        (
            "ValidatingAdmissionPolicy",
            json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": refusal}]}),
        ),
        ("ValidatingAdmissionPolicyBinding", json!({"policyName": "no-renewal", "validationActions": ["Deny"]})),
    ] {
        let metadata = json!({"name": "no-renewal"});
        s.apply(
            json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": metadata, "spec": spec}),
        )
        .await;
    }
    assert_eq!(leader.wait_exit().await.code(), Some(1));
    let last = log(leader).pop().unwrap();
    assert_eq!((text(&last["level"]), text(&last["reason"])), ("ERROR", "LeaseLost"));

    wait_leading(s, next).await;
    let started = log(next).into_iter().rfind(|line| line["message"] == "started").unwrap();
    assert!(time(&last) < time(&started), "{last} is not before {started}");
    repairs_the_service(s, next).await;
}

#[tokio::test]
async fn logs_metrics_and_events_tell_what_happened() {
    let s = Scenario::without_operator(Options::default()).await;
    let refusal = s.kfs("run --lease-namespace nowhere").fails().await;
    assert!(refusal.contains("--lease-namespace: cannot use Lease nowhere/kfs-leader"), "{refusal}");
    let refusal = s.kfs("run --resync 0s").fails().await;
    assert!(refusal.contains("from 100ms to 24h"), "{refusal}");

    let operator = s.install(Install::default()).await;
    let refusal = s.kfs("run --listen").arg(operator.url("").trim_start_matches("http://")).fails().await;
    assert!(refusal.contains("--listen: cannot listen"), "{refusal}");
    s.stack().apply(json!({})).await.wait_ready().await;
    assert_eq!(operator.http_get("/healthz").await, (200, "ok\n".into()));
    assert_eq!(operator.http_get("/readyz").await, (200, "ok\n".into()));
    s.wait_event("Created", "create NodePool default").await;
    s.wait_event("Converged", "Karpenter is running").await;
    wait_metric(&operator, &condition("Ready"), 1.0).await;
    wait_metric(&operator, r#"kfs_changes_total{kind="NodePool",verb="create"}"#, 1.0).await;
    assert_eq!(total(&operator, "kfs_repairs_total").await, 0.0);

    aws_calls_are_counted_as_aws_saw_them(&s, &operator).await;
    passes_are_counted(&s, &operator).await;
    repairs_the_service(&s, &operator).await;
    s.wait_event("Repaired", "Service karpenter/karpenter").await;
    nodes_are_counted_until_approved(&s, &operator).await;
    assert_eq!(total(&operator, "kfs_repairs_total").await, 1.0, "a rollout is no repair");
    a_stall_shows_everywhere(&s, &operator).await;

    s.delete("kfs", "default").await;
    eventually("the stack's gauges have gone with it", async || {
        metrics(&operator).await.keys().all(|series| !series.contains("stack="))
    })
    .await;
}

async fn aws_calls_are_counted_as_aws_saw_them(s: &Scenario, operator: &Operator) {
    eventually("the counters agree with AWS's log", async || {
        let mut seen = BTreeMap::new();
        // The SDK fetches credentials with a client of its own, and bootstrap calls with the user's keys.
        for call in
            s.aws.product_calls_since(Default::default()).iter().filter(|call| call.principal.starts_with("arn:"))
        {
            let service = call.service.replace("events", "eventbridge");
            let labels = format!(r#"service="{service}",action="{}",status="{}""#, call.action, call.status);
            *seen.entry(format!("kfs_aws_calls_total{{{labels}}}")).or_insert(0.0) += 1.0;
        }
        let mut counted = metrics(operator).await;
        counted.retain(|series, _| series.starts_with("kfs_aws_calls_total"));
        if counted == seen && !seen.is_empty() { Ok(()) } else { Err(format!("{counted:#?} and {seen:#?}")) }
    })
    .await;
}

async fn passes_are_counted(s: &Scenario, operator: &Operator) {
    let settled = r#"kfs_passes_total{outcome="settled"}"#;
    let before = total(operator, settled).await;
    s.stack().reconcile().await;
    eventually("another settled pass is counted and timed", async || {
        let all = metrics(operator).await;
        sum(&all, settled) > before && sum(&all, "kfs_passes_total") == all["kfs_pass_duration_seconds_count"]
    })
    .await;
}

async fn nodes_are_counted_until_approved(s: &Scenario, operator: &Operator) {
    let awaiting = r#"kfs_nodes_awaiting_approval{stack="default",pool="default"}"#;
    s.run_app(2).await;
    wait_metric(operator, r#"kfs_nodes{stack="default",pool="default"}"#, 2.0).await;
    wait_metric(operator, awaiting, 0.0).await;

    s.karpenter.publish_ami();
    wait_metric(operator, awaiting, 2.0).await;
    wait_metric(operator, &condition("RolloutPending"), 1.0).await;
    let id = s.stack().wait_rollout("default", "Pending").await["id"].take();
    s.wait_event("AwaitingApproval", text(&id)).await;

    s.stack().patch(json!({"approvals": [id]})).await.wait_no_rollout("default").await;
    wait_metric(operator, awaiting, 0.0).await;
}

async fn a_stall_shows_everywhere(s: &Scenario, operator: &Operator) {
    s.stack().patch(json!({"nodePools": [{"name": "default", "nodeClass": "missing"}]})).await;
    wait_metric(operator, &condition("Stalled"), 1.0).await;
    wait_metric(operator, &condition("Ready"), 0.0).await;
    wait_metric(operator, &condition("KarpenterReady"), 1.0).await;
    assert_eq!(s.wait_event("NodeClassNotFound", "missing").await["type"], "Warning");
    let line = log(operator).into_iter().find(|line| line["reason"] == "NodeClassNotFound").unwrap();
    assert_eq!((text(&line["level"]), text(&line["stack"])), ("WARN", "default"));
    // A restart would not mend a spec.
    assert_eq!(operator.http_get("/healthz").await.0, 200);
}

async fn repairs_the_service(s: &Scenario, operator: &Operator) {
    s.stack().reconcile().await;
    s.stack().wait_ready().await;
    s.delete("service", SERVICE).await;
    s.wait_for("service", SERVICE, |_| true).await;
    wait_metric(operator, r#"kfs_repairs_total{kind="Service"}"#, 1.0).await;
}

async fn assert_stood_by(replica: &Operator) {
    for metric in ["kfs_leader", "kfs_passes_total", "kfs_aws_calls_total", "kfs_changes_total"] {
        assert_eq!(total(replica, metric).await, 0.0, "{metric} of {}", replica.name());
    }
    eventually("a replica that stands by is ready", async || replica.http_get("/readyz").await.0 == 200).await;
    assert_eq!(replica.http_get("/healthz").await.0, 200);
}

async fn give_lease_to_another(s: &Scenario) {
    s.patch("lease", LEASE, json!({"spec": {"holderIdentity": "another", "leaseDurationSeconds": 3600}})).await;
}

async fn holder(s: &Scenario) -> String {
    text(&s.get("lease", LEASE).await["spec"]["holderIdentity"]).into()
}

async fn wait_leading(s: &Scenario, replica: &Operator) {
    wait_metric(replica, "kfs_leader", 1.0).await;
    // The log goes on across restarts.
    eventually("it says that it has started", async || {
        let log = replica.log();
        log.rfind(r#""message":"started""#) > log.rfind("waiting to lead")
    })
    .await;
    assert_eq!(holder(s).await, replica.name());
}

/// Every whole line of the log, each of which must be JSON.
fn log(replica: &Operator) -> Vec<Value> {
    let log = replica.log();
    let lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    lines.map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"))).collect()
}

fn time(line: &Value) -> jiff::Timestamp {
    text(&line["timestamp"]).parse().unwrap()
}

fn condition(kind: &str) -> String {
    format!(r#"kfs_condition{{stack="default",type="{kind}"}}"#)
}

async fn metrics(replica: &Operator) -> BTreeMap<String, f64> {
    let (status, page) = replica.http_get("/metrics").await;
    assert!(status == 200 && page.ends_with("# EOF\n"), "{status}: {page}");
    let samples = page.lines().filter(|line| !line.starts_with('#')).map(|line| line.rsplit_once(' ').unwrap());
    samples.map(|(series, value)| (series.into(), value.parse().unwrap())).collect()
}

fn sum(metrics: &BTreeMap<String, f64>, prefix: &str) -> f64 {
    metrics.iter().filter(|(series, _)| series.starts_with(prefix)).map(|(_, value)| value).sum()
}

async fn total(replica: &Operator, prefix: &str) -> f64 {
    sum(&metrics(replica).await, prefix)
}

async fn wait_metric(replica: &Operator, series: &str, value: f64) {
    eventually(&format!("{series} is {value}"), async || {
        let seen = metrics(replica).await.remove(series);
        if seen == Some(value) { Ok(()) } else { Err(format!("{seen:?}")) }
    })
    .await;
}
