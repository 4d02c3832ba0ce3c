//! An upgrade of Karpenter can be taken back, or its plan says that it cannot.

use kfs_e2e::harness::{Scenario, text};
use serde_json::{Value, json};

use crate::support::*;

pub fn on(version: &str) -> Value {
    json!({"karpenter": {"version": version, "allowUntestedVersion": true}})
}

pub async fn go_to(s: &Scenario, version: &str) {
    assert_eq!(s.stack().patch(on(version)).await.wait_ready().await["karpenterVersion"], version);
    let deployment = s.get("deployment", KARPENTER).await;
    assert!(text(&deployment["spec"]["template"]["spec"]["containers"][0]["image"]).contains(version));
}

pub async fn crd_version(s: &Scenario) -> Value {
    let mut crd = s.get("crd", "nodepools.karpenter.sh").await;
    crd["metadata"]["annotations"]["karpenterfargate.dev/karpenter-version"].take()
}

#[tokio::test]
async fn a_stack_returns_to_the_minor_that_it_came_from_and_to_no_other() {
    let s = Scenario::start().await;
    let plan = async |version| s.kfs("plan -f -").stdin(s.stack().manifest(on(version)).to_string()).await;
    s.stack().apply(on("1.13.1")).await.wait_ready().await;
    s.run_app(2).await;
    let (nodes, karpenter) = (Nodes::now(&s).await, Floor::watch(&s, KARPENTER_PODS).await);
    assert!(plan("1.15.0").await.stdout.contains("cannot be taken back"));
    let upgrade = plan("1.14.1").await;
    assert!(upgrade.stdout.contains("1.14.1") && !upgrade.stdout.contains("taken back"), "{upgrade:?}");
    go_to(&s, "1.14.1").await;

    let too_far = plan("1.12.2").await;
    assert!(too_far.code == 1 && too_far.stderr.contains("last upgraded from"), "{too_far:?}");
    let back = plan("1.13.1").await;
    assert!(back.code > 1 && !back.stdout.contains("update CustomResourceDefinition"), "{back:?}");
    go_to(&s, "1.13.1").await;
    assert_eq!(crd_version(&s).await, "1.14.1");
    wait_settled(&s, "default").await;
    assert_eq!(plan("1.13.1").await.stdout, "No changes.\n");
    karpenter.assert_at_least(2);
    nodes.assert_same(&s, "an upgrade that was taken back").await;
}
