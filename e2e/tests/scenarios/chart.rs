//! The operator's Helm chart.

use std::collections::BTreeMap;

use kfs_e2e::harness::{Install, Scenario, name, text};
use kfs_e2e::{Options, audit, tools};
use serde_json::{Value, json};

const CRD: &str = "karpenterfargatestacks.karpenterfargate.dev";

#[tokio::test]
async fn installs_upgrades_and_uninstalls_without_touching_a_node() {
    let s = Scenario::without_operator(Options::default()).await;
    s.kubectl("create namespace kfs-system").ok().await;
    s.kubectl("label namespace kfs-system pod-security.kubernetes.io/enforce=restricted").ok().await;
    s.install(Install::default()).await;
    s.stack().apply(json!({})).await.wait_ready().await;
    s.run_app(2).await;
    let before = nodes_and_their_makers(&s).await;

    the_pod_suits_fargate(&s).await;
    the_rules_are_enough_and_no_more(&s).await;
    bad_values_are_refused(&s).await;
    monitoring_names_what_the_operator_serves(&s).await;

    let mark = s.aws.mark();
    an_upgrade_renews_the_crd_and_adds_a_replica(&s).await;
    assert_eq!(nodes_and_their_makers(&s).await, before);
    assert_eq!(s.aws.product_writes_since(mark).len(), 0);

    s.wait_for_garbage_collector().await;
    s.helm("uninstall kfs -n kfs-system").ok().await;
    s.wait_gone("deployment", "kfs-system/kfs").await;
    s.wait_gone("clusterrole", "kfs").await;
    s.delete("namespace", "kfs-system").await;
    s.wait_gone("namespace", "kfs-system").await;
    assert_eq!(nodes_and_their_makers(&s).await, before);

    // Karpenter needs no operator.
    s.run_app(3).await;
    assert_eq!(s.claims("default").await.len(), 3);
    s.helm_chart("install", "--create-namespace").ok().await;
    s.start_replica(&Install::default()).await;
    s.stack().reconcile().await;
    s.stack().wait_ready().await;
    assert_eq!(s.aws.product_writes_since(mark).len(), 0);
}

/// UIDs by name, of what is not being deleted.
async fn nodes_and_their_makers(s: &Scenario) -> BTreeMap<String, String> {
    let mut uids = BTreeMap::new();
    for (kind, labels) in [
        ("kfs", ""),
        ("nodepool", ""),
        ("nodeclaim", ""),
        ("node", "karpenter.sh/nodepool"),
        ("pod", "app.kubernetes.io/name=karpenter"),
        ("validatingadmissionpolicy", ""),
    ] {
        let objects = s.list(kind, labels).await;
        assert!(!objects.is_empty(), "there is no {kind}");
        for object in objects {
            assert_eq!(object["metadata"]["deletionTimestamp"], Value::Null);
            let uid = text(&object["metadata"]["uid"]).into();
            uids.insert(format!("{kind} {}", name(&object)), uid);
        }
    }
    uids
}

async fn the_pod_suits_fargate(s: &Scenario) {
    let pod = &s.list("pod", "app.kubernetes.io/name=kfs").await[0];
    assert_eq!(pod["metadata"]["annotations"]["CapacityProvisioned"], "0.25vCPU 0.5GB");
    assert_eq!(pod["spec"]["dnsPolicy"], "Default");
    for probe in ["livenessProbe", "readinessProbe"] {
        let path = text(&pod["spec"]["containers"][0][probe]["httpGet"]["path"]);
        assert_eq!(s.operator().http_get(path).await.0, 200, "{probe}");
    }
    for line in s.operator().log().lines() {
        assert!(serde_json::from_str::<Value>(line).is_ok(), "{line}");
    }
}

async fn the_rules_are_enough_and_no_more(s: &Scenario) {
    let operator = s.operator();
    let mut requests = s.audit.requests_since(audit::Mark::default()).unwrap();
    requests.retain(|request| request.user == operator.user());
    assert!(!requests.is_empty());
    requests.retain(|request| request.code == 403);
    assert_eq!(requests, []);

    for kind in ["clusterrole", "role"] {
        let roles = s.list(kind, "app.kubernetes.io/name=kfs").await;
        assert!(!roles.is_empty(), "the chart has no {kind}");
        for role in roles {
            let rules = role["rules"].to_string();
            for word in ["*", "escalate", "bind", "impersonate"] {
                assert!(!rules.contains(&format!("\"{word}\"")), "{rules}");
            }
        }
    }
    assert!(may(s, "patch crd/nodepools.karpenter.sh").await);
    for request in [
        "get secret/login -n kfs-system",
        "create pods -n default",
        "patch configmap/coredns -n kube-system",
        "delete crd/nodepools.karpenter.sh",
        "delete namespaces",
        "delete kfs",
    ] {
        assert!(!may(s, request).await, "{request}");
    }
}

async fn may(s: &Scenario, request: &str) -> bool {
    let command = format!("auth can-i {request} --as {}", s.operator().user());
    let answer = s.kubectl(&command).await;
    assert!(matches!(answer.stdout.trim(), "yes" | "no"), "{answer:?}");
    answer.code == 0
}

async fn bad_values_are_refused(s: &Scenario) {
    for (arguments, part) in [
        ("--set image.repository=", "image.repository is not set"),
        ("--set image.repository=kfs:1", "/image/repository"),
        ("--set bootstrap.roleArn=", "run `kfs bootstrap"),
        ("-n elsewhere", "namespace kfs-system, not elsewhere"),
        ("--set replicaCount=2", "replicaCount"),
        ("--set resync=often", "/resync"),
    ] {
        let error = s.helm_chart("template", arguments).fails().await;
        assert!(error.contains(part), "{arguments}: {error}");
    }
}

async fn monitoring_names_what_the_operator_serves(s: &Scenario) {
    // The counter of repairs appears with the first.
    s.stack().reconcile().await;
    s.delete("service", "karpenter/karpenter").await;
    s.wait_event("Repaired", "Service").await;

    let enabled = "--set serviceMonitor.enabled=true,alerts.enabled=true";
    let rendered = s.helm_chart("template", enabled).ok().await;
    let objects: Vec<Value> = serde_saphyr::from_multiple(&rendered).unwrap();
    let of_kind = |kind: &str| objects.iter().find(|one| one["kind"] == kind).unwrap();
    let endpoint = &of_kind("ServiceMonitor")["spec"]["endpoints"][0];
    assert_eq!(endpoint["port"], of_kind("Service")["spec"]["ports"][0]["name"]);
    let (_, metrics) = s.operator().http_get(text(&endpoint["path"])).await;
    let rules = of_kind("PrometheusRule")["spec"].to_string();
    let names = regex::Regex::new("kfs_[a-z_]+").unwrap();
    assert!(names.is_match(&rules));
    for metric in names.find_iter(&rules).map(|name| name.as_str()) {
        let is_served = |line: &str| line.split(['{', ' ']).next() == Some(metric);
        assert!(metrics.lines().any(is_served), "{metric} in {metrics}");
    }
}

async fn an_upgrade_renews_the_crd_and_adds_a_replica(s: &Scenario) {
    // What an older release left behind.
    let older = json!({"spec": {"names": {"shortNames": ["kfs", "older"]}}});
    s.kubectl(&format!("patch crd {CRD} --type merge --field-manager helm -p {older}")).ok().await;
    let values = "--set replicas=2,image.tag=next,chartPullSecrets={login} --force-conflicts";
    s.helm_chart("upgrade", values).ok().await;
    let crd = s.get("crd", CRD).await;
    assert_eq!(crd["spec"]["names"]["shortNames"], json!(["kfs"]));

    assert!(s.operator().stop().await.success());
    let successor = s.start_replica(&Install::default()).await;
    s.stack().reconcile().await;
    s.stack().wait_ready().await;
    s.wait_for("poddisruptionbudget", "kfs-system/kfs", |budget| {
        budget["status"]["currentHealthy"] == 2 && budget["status"]["disruptionsAllowed"] == 1
    })
    .await;
    assert!(may(s, "get secret/login -n kfs-system").await);
    assert!(!may(s, "get secret/other -n kfs-system").await);
    assert!(successor.stop().await.success());
}

#[test]
fn carries_the_crd_and_the_version_of_the_binary() {
    let kfs = |argument| {
        let mut command = std::process::Command::new(tools::kfs().unwrap());
        String::from_utf8(command.arg(argument).output().unwrap().stdout).unwrap()
    };
    let file = |name| std::fs::read_to_string(tools::repository().join("charts/kfs").join(name)).unwrap();
    assert!(file("crd.yaml") == kfs("crd"), "run `make crd`");
    let chart: Value = serde_saphyr::from_str(&file("Chart.yaml")).unwrap();
    for field in ["version", "appVersion"] {
        assert_eq!(format!("kfs {}\n", text(&chart[field])), kfs("--version"));
    }
}
