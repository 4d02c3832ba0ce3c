//! A hold cannot be edited away, and counts only once the API server has stored it.

use std::net::TcpListener;

use axum::routing::post;
use axum::{Json, Router};
use axum_server::tls_rustls::RustlsConfig;
use base64::prelude::{BASE64_STANDARD, Engine};
use kfs_e2e::harness::{Run, Scenario, eventually, items};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::support::*;

#[tokio::test]
async fn another_tool_cannot_apply_a_hold_away() {
    let s = Scenario::start().await;
    s.stack().apply(json!({"nodePools": [pool("default", "1")]})).await.wait_ready().await;
    s.run_app(1).await;
    s.stack().patch(json!({"nodePools": [pool("default", "2")]})).await;
    wait_held(&s, "default", "NodePoolDrifted").await;
    let nodes = Nodes::now(&s).await;
    let own = json!({"nodes": "10%"});
    let unhold = || apply_budgets(&s, json!([own]));
    let reweigh = || s.kubectl(r#"patch nodepool default --type merge --patch {"spec":{"weight":7}}"#);
    wait_until_it_acts("kfs-guard-holds", unhold).await;
    wait_until_it_acts("kfs-guard-edits", reweigh).await;
    assert!(s.find(GUARD_BINDING, "kfs-guard-holds").await.is_some());

    // The guard needs no operator, and none undoes the edits below.
    s.operator().stop().await;
    assert!(unhold().fails().await.contains("allow-unhold"));
    assert!(is_held(&s, "default").await);

    let edited = reweigh().await;
    assert!(
        edited.code == 0 && edited.stderr.contains("Warning") && edited.stderr.contains("spec.suspend"),
        "{edited:?}"
    );
    apply_budgets(&s, json!([own, {"nodes": "0", "reasons": ["Drifted"]}, {"nodes": "0"}])).ok().await;
    nodes.assert_same(&s, "edits that keep the hold").await;

    s.kubectl("annotate nodepool default karpenterfargate.dev/allow-unhold=true").ok().await;
    unhold().ok().await;
    nodes.wait_replaced(&s, "default").await;
}

#[tokio::test]
async fn a_hold_that_admission_drops_stalls_the_edit() {
    let s = Scenario::start().await;
    let automatic = merged(pool("default", "1"), &json!({"rollout": "Automatic"}));
    s.stack().apply(json!({"nodePools": [automatic]})).await.wait_ready().await;
    s.run_app(1).await;
    let nodes = Nodes::now(&s).await;
    let template = async || s.get("nodepool", "default").await["spec"]["template"].take();
    let before = template().await;
    let _webhook = drop_zero_budgets(&s).await;

    s.stack().patch(json!({"nodePools": [pool("default", "2")]})).await.reconcile().await;
    assert_eq!(template().await, before, "the edit was written with no hold in place");
    s.stack().wait_condition("Stalled", "True", "HoldRefused", "").await;

    // Each pass may try again, but no try may set off the next.
    let (mark, passes) = (s.audit.mark(), 3);
    for _ in 0..passes {
        s.stack().reconcile().await;
    }
    let writes = s.audit.writes_since(mark, s.operator().user()).unwrap();
    let tries = writes.iter().filter(|write| write.resource == "nodepools").count();
    assert!(tries <= 4 * passes, "{tries} writes to the pool in {passes} passes");
    assert_eq!(template().await, before);
    nodes.assert_same(&s, "a hold that was dropped").await;

    s.delete("mutatingwebhookconfiguration", "no-zero-budgets").await;
    approve(&s, &wait_held(&s, "default", "NodePoolDrifted").await).await;
    nodes.wait_replaced(&s, "default").await;
}

fn apply_budgets(s: &Scenario, budgets: Value) -> Run {
    let pool = json!({
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodePool",
        "metadata": {"name": "default"},
        "spec": {"disruption": {"budgets": budgets}},
    });
    s.kubectl("apply --server-side --force-conflicts --field-manager another-tool -f -").stdin(pool.to_string())
}

/// The API server takes a moment to load a policy, and names it in each refusal and warning.
async fn wait_until_it_acts(policy: &str, edit: impl Fn() -> Run) {
    eventually(&format!("{policy} acts"), async || edit().args("--dry-run=server").await.stderr.contains(policy)).await;
}

/// A mutating webhook on pools, which serves until the result is dropped.
async fn drop_zero_budgets(s: &Scenario) -> JoinSet<()> {
    let access = &s.control_plane.access;
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let url = format!("https://{}/", listener.local_addr().unwrap());
    let tls = RustlsConfig::from_pem(access.pki.certificate.clone().into(), access.pki.key.clone().into()).await;
    let server = axum_server::from_tcp_rustls(listener, tls.unwrap()).unwrap();
    let mut task = JoinSet::new();
    task.spawn(async { server.serve(Router::new().route("/", post(review)).into_make_service()).await.unwrap() });

    let pools = json!({"operations": ["UPDATE"], "apiGroups": ["karpenter.sh"], "apiVersions": ["v1"], "resources": ["nodepools"]});
    s.apply(json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": "no-zero-budgets"},
        "webhooks": [{
            "name": "no-zero-budgets.example.com",
            "clientConfig": {"url": url, "caBundle": access.ca_base64()},
            "rules": [pools],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
        }],
    }))
    .await;
    eventually("the webhook acts", async || {
        let tried = apply_budgets(s, json!([{"nodes": "7"}, {"nodes": "0"}])).args("--dry-run=server -o json").await;
        tried.code == 0 && tried.json()["spec"]["disruption"]["budgets"] == json!([{"nodes": "7"}])
    })
    .await;
    task
}

async fn review(Json(review): Json<Value>) -> Json<Value> {
    let (request, mut kept) = (&review["request"], review["request"]["object"].clone());
    if let Some(budgets) = kept.pointer_mut("/spec/disruption/budgets") {
        *budgets = items(budgets).iter().filter(|budget| budget["nodes"] != "0").cloned().collect();
    }
    let patch = BASE64_STANDARD.encode(json_patch::diff(&request["object"], &kept).to_string());
    let response = json!({"uid": request["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch});
    Json(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
}
