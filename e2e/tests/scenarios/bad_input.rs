//! A mistake is refused at apply, or stalls the stack with its field, cause and fix, and loses nothing.

use kfs_e2e::aws::Mark;
use kfs_e2e::harness::{Scenario, condition, text};
use serde_json::{Value, json};

use crate::support::*;

/// Applies the spec, and checks that the stall says each of these things.
async fn stalls(s: &Scenario, spec: Value, parts: &[&str]) {
    let message = s.stack().apply(spec).await.wait_stalled(parts[0]).await;
    for part in parts.iter().chain(&["Fix: "]) {
        assert!(message.contains(part), "{part:?} is not in: {message}");
    }
    let stack = s.stack().get().await;
    assert_eq!(
        (&condition(&stack, "Ready")["status"], condition(&stack, "Reconciling")),
        (&json!("False"), &Value::Null)
    );
}

#[tokio::test]
async fn mistakes_in_a_running_stack_lose_nothing_and_leave_other_pools_converging() {
    let s = Scenario::start().await;
    let base = |weight: usize| {
        json!({
            "karpenter": {"version": "1.12.2"},
            "nodeClasses": [{"name": "default"}, {"name": "good"}],
            "nodePools": [{"name": "default"}, {"name": "good", "nodeClass": "good", "spec": {"weight": weight}}],
        })
    };
    s.stack().apply(base(1)).await.wait_ready().await;
    s.run_app_on("app", 1, in_pool("default")).await;
    let nodes = Nodes::now(&s).await;
    the_schema_refuses_what_it_can_see(&s).await;

    let network = s.aws.network();
    let in_pool = |spec: Value| ("/nodePools/0", json!({"spec": spec}));
    let in_class = |spec: Value| ("/nodeClasses/0", json!({"spec": spec}));
    let cases = [
        (("", json!({"subnetIds": [network.public.id]})), vec!["spec.subnetIds", "is public", &network.spare.id]),
        (("", json!({"subnetIds": ["subnet-0bad"]})), vec!["spec.subnetIds: subnet-0bad is not a subnet"]),
        (("", json!({"karpenter": {"version": "1.11.3"}})), vec!["spec.karpenter.version", "downgrade"]),
        (("", json!({"karpenter": {"version": "1.15.0"}})), vec!["spec.karpenter.version", "allowUntestedVersion"]),
        (("", json!({"karpenter": {"version": "1.12.99"}})), vec!["spec.karpenter.chart", "1.12.99"]),
        (("", json!({"karpenter": {"env": {"CLUSTER_NAME": "x"}}})), vec!["spec.karpenter.env[CLUSTER_NAME]"]),
        (
            ("", json!({"karpenter": {"featureGates": {"SpotToSpot": true}}})),
            vec!["featureGates[SpotToSpot]", "SpotToSpotConsolidation"],
        ),
        (("", json!({"tags": {"a,b": "c"}})), vec!["spec.tags[a,b]", "only letters"]),
        (
            in_class(json!({"subnetSelectorTerms": [{"tags": {"karpenter.sh/discovery": "demo"}}]})),
            vec!["spec.nodeClasses[default].spec.subnetSelectorTerms", "matches no subnet", &network.private[0].id],
        ),
        (
            in_class(json!({"securityGroupSelectorTerms": [{"name": "nope-*"}]})),
            vec!["spec.nodeClasses[default].spec.securityGroupSelectorTerms", &network.cluster_security_group_id],
        ),
        (
            in_class(json!({"cpuOptions": {"nestedVirtualization": "enabled"}})),
            vec!["spec.cpuOptions", "1.12.2 lacks", "1.13"],
        ),
        (in_class(json!({"amiFamily": "AL2023"})), vec!["spec.nodeClasses[default].spec.amiFamily", "al2023@latest"]),
        (
            in_class(json!({"kubelet": {"maxPod": 50}})),
            vec!["spec.nodeClasses[default].spec.kubelet.maxPod", "write maxPods"],
        ),
        (("/nodeClasses/0", json!({"ami": "al2@latest"})), vec!["spec.nodeClasses[default].ami", "1.32", "al2023"]),
        (
            ("/nodePools/0", json!({"nodeClass": "gpu"})),
            vec!["spec.nodePools[default].nodeClass", "no class \"gpu\"", "default, good"],
        ),
        (
            in_pool(json!({"disruption": {"expireAfter": "Never"}})),
            vec!["spec.disruption.expireAfter", "spec.template.spec.expireAfter"],
        ),
        (
            in_pool(json!({"disruption": {"consolidationPolicy": "WhenUnderutilized"}})),
            vec!["WhenEmptyOrUnderutilized"],
        ),
        (
            in_pool(json!({"template": {"spec": {"kubelet": {}}}})),
            vec!["template.spec.kubelet", "spec.kubelet of the pool's class"],
        ),
        (in_pool(json!({"limts": {"cpu": 5}})), vec!["spec.nodePools[default].spec.limts", "write limits"]),
        (in_pool(json!({"weight": 500})), vec!["spec.nodePools[default]", "spec.weight", "100"]),
        (in_pool(json!({"weight": "heavy"})), vec!["spec.nodePools[default]", "weight"]),
        (in_pool(json!({"template": "x"})), vec!["spec.nodePools[default].spec.template", "not a map"]),
    ];
    // An edit that only the API server refuses has had consolidation held for it by then.
    let untouched = async || {
        let mut pool = s.get("nodepool", "default").await["spec"].take();
        let hold = json!({"nodes": "0", "reasons": ["Underutilized"]});
        pool["disruption"]["budgets"].as_array_mut().unwrap().retain(|budget| *budget != hold);
        (pool, s.get("ec2nodeclass", "default").await["spec"].take())
    };
    let before = untouched().await;
    for (index, ((pointer, patch), parts)) in cases.iter().enumerate() {
        let mut spec = base(index + 2);
        json_patch::merge(spec.pointer_mut(pointer).unwrap(), patch);
        stalls(&s, spec, parts).await;
        s.wait_for("nodepool", "good", |pool| pool["spec"]["weight"] == index + 2).await;
        assert_eq!(untouched().await, before, "{patch}");
    }
    s.wait_event("UnknownField", "write limits").await;
    s.stack().apply(base(1)).await;
    wait_settled(&s, "default").await;

    s.aws.set_kubernetes_version("1.36");
    stalls(&s, base(2), &["supports Kubernetes 1.26 to 1.35", "set 1.14.1"]).await;
    nodes.assert_same(&s, "every mistake").await;
}

async fn the_schema_refuses_what_it_can_see(s: &Scenario) {
    let many = |count: usize| (0..count).map(|index| json!({"name": format!("n{index}")})).collect::<Value>();
    let role = "arn:aws:iam::123456789012:role/a";
    for (spec, part) in [
        (json!({"clusterName": "other"}), "clusterName is immutable"),
        (json!({"karpenter": {"namespace": "other"}}), "karpenter.namespace is immutable"),
        (json!({"karpenter": {"version": "latest"}}), "spec.karpenter.version"),
        (json!({"karpenter": {"resources": {"memory": "lots"}}}), "spec.karpenter.resources.memory"),
        (json!({"karpenter": {"replicas": 0}}), "spec.karpenter.replicas"),
        (json!({"nodePool": []}), "nodePool"),
        (json!({"nodePools": many(101)}), "at most 100"),
        (json!({"nodeClasses": many(101)}), "at most 100"),
        (json!({"nodePools": [{"name": "a"}, {"name": "a"}]}), "uplicate"),
        (json!({"nodePools": [{"name": "Not_A_Name"}]}), "name"),
        (json!({"nodePools": [{"name": "a", "capacityTypes": ["cheap"]}]}), "on-demand"),
        (json!({"deletionPolicy": "Orphan"}), "Retain"),
        (json!({"interruption": {"enabled": false, "queueName": "q"}}), "queueName has no effect"),
        (json!({"iam": {"instanceProfile": "p"}}), "instanceProfile needs nodeRoleArn"),
        (json!({"iam": {"nodeRoleArn": "my-role"}}), "spec.iam.nodeRoleArn"),
        (json!({"iam": {"nodeRoleArn": role, "podExecutionRoleArn": role}}), "use two roles"),
        (
            json!({"iam": {"nodeRoleArn": role, "nodePolicyArns": ["arn:aws:iam::aws:policy/a"]}}),
            "attach them yourself",
        ),
        (json!({"fargate": {"logging": {"logGroup": "g", "retentionDays": 2}}}), "no such retention"),
        (json!({"fargate": {"logging": {"logGroup": "g\n[INPUT]"}}}), "logGroup"),
    ] {
        let refusal = s.stack().try_apply(spec.clone()).await.expect_err(&spec.to_string());
        assert!(refusal.contains(part), "{part:?} is not in: {refusal}");
    }
    assert!(s.stack_named(&"n".repeat(64)).try_apply(json!({})).await.unwrap_err().contains("63 characters"));
}

#[tokio::test]
async fn what_is_someone_elses_is_left_alone() {
    let s = Scenario::start().await;
    let (stack, mark) = (s.stack(), s.aws.mark());
    let touched_nothing = async |since: Mark| {
        assert!(s.aws.product_writes_since(since).is_empty());
        assert!(stack.get().await["metadata"]["finalizers"].is_null());
        s.delete("kfs", "default").await;
    };
    stalls(&s, json!({"clusterName": "nowhere"}), &["spec.clusterName", "no EKS cluster nowhere"]).await;
    touched_nothing(mark).await;
    s.aws.add_cluster("staging").unwrap();
    stalls(&s, json!({"clusterName": "staging"}), &["spec.clusterName", "not the cluster that kfs is connected to"])
        .await;
    touched_nothing(mark).await;

    // No label gives this one away, only its image.
    let mut rival = Scenario::app("autoscaler", 0, json!({}));
    rival["metadata"]["namespace"] = json!("kube-system");
    rival["spec"]["template"]["spec"]["containers"][0]["image"] = json!("public.ecr.aws/karpenter/controller:1.14.1");
    s.apply(rival).await;
    stalls(&s, json!({}), &["kube-system/autoscaler is a Karpenter too", "kfs import"]).await;
    touched_nothing(mark).await;
    s.delete("deployment", "kube-system/autoscaler").await;

    let helms = |name: &str, namespace: Option<&str>| json!({"name": name, "namespace": namespace, "annotations": {"meta.helm.sh/release-name": "old"}});
    s.kubectl("create namespace karpenter").ok().await;
    s.apply(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": helms("karpenter", Some("karpenter"))}))
        .await;
    let version =
        json!({"name": "v1alpha1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    s.apply(json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": merged(json!({}), &helms("nodeoverlays.karpenter.sh", None)),
        "spec": {"group": "karpenter.sh", "scope": "Cluster", "names": {"kind": "NodeOverlay", "plural": "nodeoverlays"}, "versions": [version]},
    }))
    .await;
    let (iam, sqs, events) = (s.iam(), s.sqs(), s.events());
    let (role, queue, rule) = ("kfs-demo-76f38e59-node", "kfs-demo-76f38e59-interruption", "kfs-demo-76f38e59-health");
    s.create_service_role(role, "lambda.amazonaws.com").await;
    let url = sqs.create_queue().queue_name(queue).send().await.unwrap().queue_url.unwrap();
    events.put_rule().name(rule).event_pattern(r#"{"source": ["aws.s3"]}"#).send().await.unwrap();
    let network = s.aws.network();
    s.aws.set_cluster_subnets(&[&network.public.id, &network.isolated.id]);
    let before = account(&s).await;

    stalls(&s, json!({}), &["spec.subnetIds: none of the cluster's subnets", "way out", &network.spare.id]).await;
    stack.wait_condition("IamReady", "False", "Conflict", &format!("IAM role {role} exists without the tag")).await;
    stack.wait_condition("InterruptionReady", "False", "Conflict", &format!("SQS queue {queue}")).await;
    let conflict = stack
        .wait_condition(
            "KarpenterReady",
            "False",
            "Conflict",
            "ServiceAccount karpenter/karpenter exists and belongs to Helm release old",
        )
        .await;
    assert!(
        text(&conflict["message"]).contains("nodeoverlays.karpenter.sh")
            && text(&conflict["message"]).contains("spec.adopt")
    );
    assert_eq!(s.find("crd", "nodepools.karpenter.sh").await, None);
    let after = account(&s).await;
    assert_eq!((&after["roles"][role], &after["queues"]), (&before["roles"][role], &before["queues"]));
    assert!(!after["accessEntries"].to_string().contains(role));

    sqs.delete_queue().queue_url(url).send().await.unwrap();
    iam.delete_role().role_name(role).send().await.unwrap();
    let fixed = json!({"subnetIds": [network.spare.id], "adopt": true});
    stalls(&s, fixed.clone(), &[&format!("EventBridge rule {rule} exists without the tag")]).await;
    assert_eq!(account(&s).await["rules"][rule], before["rules"][rule]);
    events.delete_rule().name(rule).send().await.unwrap();
    stack.reconcile().await;
    stack.wait_ready().await;

    let mark = s.aws.mark();
    s.stack_named("another")
        .apply(json!({"tags": {"a": "b"}, "nodePools": []}))
        .await
        .wait_stalled("stack default already manages")
        .await;
    assert!(s.aws.product_writes_since(mark).is_empty());
    s.get("nodepool", "default").await;
    s.delete("kfs", "another").await;
    s.wait_gone("kfs", "another").await;

    iam.delete_open_id_connect_provider().open_id_connect_provider_arn(s.aws.oidc_provider_arn()).send().await.unwrap();
    stack.reconcile().await;
    stack.wait_condition("ClusterReady", "False", "OidcProviderMissing", "kfs bootstrap --cluster demo").await;
}

#[tokio::test]
async fn a_hundred_pools_and_classes_converge() {
    let s = Scenario::start().await;
    let names = || (0..100).map(|index| format!("n{index}"));
    let classes: Value = names().map(|name| json!({"name": name})).collect();
    let pools: Value = names().map(|name| json!({"name": name, "nodeClass": name})).collect();
    let status = s.stack().apply(json!({"nodeClasses": classes, "nodePools": pools})).await.wait_ready().await;
    assert_eq!(status["pools"], 100);
    assert_eq!(
        (s.list("nodepool", STACK_LABEL).await.len(), s.list("ec2nodeclass", STACK_LABEL).await.len()),
        (100, 100)
    );
}
