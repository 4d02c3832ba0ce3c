//! A bad edit is refused where it would do harm, and undoing it heals the stack.

use kfs_e2e::Options;
use kfs_e2e::harness::{Install, Mode, Scenario, condition, eventually, text};
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn undoing_classes_that_overflow_karpenters_policy_heals_the_stack() {
    // With no permissions boundary, the roles need not be allowed first.
    let s = Scenario::start_with(Options::default(), Install { mode: Mode::Laptop, ..Install::default() }).await;
    s.stack().apply(json!({})).await.wait_ready().await;
    let mut classes = vec![json!({"name": "default"})];
    for index in 0..70 {
        let role = format!("surplus-role-{index:051}");
        s.create_service_role(&role, "ec2.amazonaws.com").await;
        classes.push(json!({"name": format!("surplus-class-{index}"), "spec": {"role": role}}));
    }
    let is_repaired = async || {
        s.delete("deployment", KARPENTER).await;
        s.wait_rolled_out(KARPENTER).await;
    };

    s.stack().apply(json!({"nodeClasses": classes})).await.wait_stalled("").await;
    is_repaired().await;

    s.stack().apply(json!({})).await.wait_ready().await;
    eventually("the ledger forgets the roles and classes", async || {
        s.stack().reconcile().await;
        !s.get("configmap", "kube-system/kfs-ledger").await["data"].to_string().contains("surplus-")
    })
    .await;
    is_repaired().await;
}

#[tokio::test]
async fn a_memory_size_beyond_32_bits_is_read() {
    let s = Scenario::start().await;
    let spec = json!({"karpenter": {"resources": {"memory": 4_294_967_296_u64}}});
    let status = s.stack().apply(spec).await.reconcile().await;
    assert_eq!(*condition(&json!({"status": status}), "Stalled"), Value::Null);
    s.stack().wait_ready().await;
    let container = s.get("deployment", KARPENTER).await["spec"]["template"]["spec"]["containers"][0].take();
    assert!(["4294967296", "4Gi"].contains(&text(&container["resources"]["limits"]["memory"])), "{container}");
}

#[tokio::test]
async fn a_deeply_nested_second_stack_stops_neither_the_operator_nor_the_commands() {
    let s = Scenario::start().await;
    s.stack().apply(json!({})).await.wait_ready().await;
    // Through kubectl, since the harness could not read the answer.
    let nested = (0..130).fold(json!(1), |inner, _| json!([inner]));
    let second = s.stack_named("second").manifest(json!({"nodePools": [{"name": "deep", "spec": {"deep": nested}}]}));
    s.kubectl("apply --server-side -f -").stdin(second.to_string()).ok().await;

    let edit = json!({"nodePools": [{"name": "default"}, {"name": "added"}]});
    assert_eq!(s.kfs("status -o json").ok().await.parse::<Value>().unwrap()["stack"], "default");
    let plan = s.kfs("plan -f -").stdin(s.stack().manifest(edit.clone()).to_string()).await;
    assert_eq!(plan.code, 2, "{plan:?}");
    assert_eq!(s.stack().apply(edit).await.wait_ready().await["pools"], 2);
    s.operator().start().await;
    s.stack().reconcile().await;
}

#[tokio::test]
async fn an_images_tag_passes_the_same_gates_as_a_version() {
    let s = Scenario::start().await;
    let image = |tag: &str| format!("registry.invalid/karpenter/controller:{tag}");
    let deployment = async || s.get("deployment", KARPENTER).await["spec"].take();
    s.stack().apply(json!({"karpenter": {"version": "1.13.1"}})).await.wait_ready().await;
    let before = deployment().await;

    let contradiction = json!({"version": "1.13.1", "image": image("1.14.1")});
    let downgrade = json!({"image": image("1.12.2")});
    for karpenter in [contradiction, downgrade] {
        s.stack().apply(json!({"karpenter": karpenter})).await.reconcile().await;
        assert_eq!(deployment().await, before, "{karpenter}");
        s.stack().wait_stalled("spec.karpenter.image").await;
    }

    let status = s.stack().apply(json!({"karpenter": {"image": image("1.14.1")}})).await.wait_ready().await;
    assert_eq!(status["karpenterVersion"], "1.14.1");
    assert_eq!(deployment().await["template"]["spec"]["containers"][0]["image"], image("1.14.1"));
    let crd = s.get("crd", "nodepools.karpenter.sh").await;
    assert_eq!(crd["metadata"]["annotations"]["karpenterfargate.dev/karpenter-version"], "1.14.1");
}

#[tokio::test]
async fn a_workload_may_not_select_karpenter_or_core_dns() {
    let s = Scenario::start().await;
    s.stack().apply(json!({})).await.wait_ready().await;
    let profiles = async || account(&s).await["fargateProfiles"].take();
    let before = profiles().await;
    let select = async |namespace: &str, labels: Value| {
        let workload = json!({"name": "mine", "namespace": namespace, "labels": labels});
        s.stack().apply(json!({"fargate": {"workloads": [workload]}})).await.reconcile().await;
    };

    for (namespace, labels) in [
        ("karpenter", json!({})),
        ("karp*", json!({"app.kubernetes.io/name": "karpenter"})),
        ("kube-system", json!({"k8s-app": "kube-dns"})),
    ] {
        select(namespace, labels).await;
        assert_eq!(profiles().await, before, "{namespace}");
        s.stack().wait_condition("Stalled", "True", "InvalidSpec", "spec.fargate.workloads[mine]").await;
    }

    select("kube-system", json!({"k8s-app": "metrics-server"})).await;
    s.stack().wait_ready().await;
    assert_ne!(profiles().await, before, "a harmless selector gets its profile");
}
