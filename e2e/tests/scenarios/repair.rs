//! Whatever someone changes or deletes comes back.

use aws_sdk_sqs::types::QueueAttributeName;
use kfs_e2e::harness::{Scenario, eventually, items, text};
use serde_json::{Value, json};

use crate::support::*;

/// A tagged stack with a node, and its status.
async fn running() -> (Scenario, Value, Nodes) {
    let s = Scenario::start().await;
    let status = s.stack().apply(json!({"tags": {"team": "platform", "cost center": "42"}})).await.wait_ready().await;
    s.run_app(1).await;
    let nodes = Nodes::now(&s).await;
    (s, status, nodes)
}

fn roles(status: &Value) -> [&Value; 3] {
    ["controllerRoleArn", "nodeRoleArn", "podExecutionRoleArn"].map(|role| &status["aws"][role])
}

#[tokio::test]
async fn edited_and_deleted_aws_resources_are_repaired() {
    let (s, status, nodes) = running().await;
    let (iam, eks, sqs, events) = (s.iam(), s.eks(), s.sqs(), s.events());
    let ([controller, node, pods], queue, settled) =
        (roles(&status), text(&status["aws"]["queueUrl"]), account(&s).await);
    let rules: Vec<_> = settled["rules"].as_object().unwrap().keys().collect();

    s.operator().stop().await;
    let deny =
        json!({"Version": "2012-10-17", "Statement": [{"Effect": "Deny", "Action": "*", "Resource": "*"}]}).to_string();
    let trust = json!({"Version": "2012-10-17", "Statement": [
        {"Effect": "Allow", "Principal": {"Service": "lambda.amazonaws.com"}, "Action": "sts:AssumeRole"},
    ]});
    for name in ["kfs", "extra"] {
        iam.put_role_policy()
            .role_name(name_in(controller))
            .policy_name(name)
            .policy_document(&deny)
            .send()
            .await
            .unwrap();
    }
    iam.update_assume_role_policy().role_name(name_in(pods)).policy_document(trust.to_string()).send().await.unwrap();
    iam.detach_role_policy()
        .role_name(name_in(node))
        .policy_arn("arn:aws:iam::aws:policy/AmazonEKS_CNI_Policy")
        .send()
        .await
        .unwrap();
    iam.attach_role_policy()
        .role_name(name_in(node))
        .policy_arn("arn:aws:iam::aws:policy/AdministratorAccess")
        .send()
        .await
        .unwrap();
    iam.untag_role().role_name(name_in(node)).tag_keys("team").send().await.unwrap();
    let attributes =
        sqs.set_queue_attributes().queue_url(queue).attributes(QueueAttributeName::MessageRetentionPeriod, "60");
    attributes.attributes(QueueAttributeName::Policy, &deny).send().await.unwrap();
    events.put_rule().name(rules[0]).event_pattern(r#"{"source": ["aws.s3"]}"#).send().await.unwrap();
    events.remove_targets().rule(rules[0]).ids("karpenter").send().await.unwrap();
    events.disable_rule().name(rules[1]).send().await.unwrap();
    assert_ne!(account(&s).await, settled);
    s.operator().start().await;
    eventually("the edits are repaired", async || account(&s).await == settled).await;
    // The operator reads again what it has written, and must not meet the next deletions half done.
    s.stack().reconcile().await;
    s.stack().wait_ready().await;

    iam.delete_role_policy().role_name(name_in(controller)).policy_name("kfs").send().await.unwrap();
    iam.delete_role().role_name(name_in(controller)).send().await.unwrap();
    sqs.delete_queue().queue_url(queue).send().await.unwrap();
    events.remove_targets().rule(rules[1]).ids("karpenter").send().await.unwrap();
    events.delete_rule().name(rules[1]).send().await.unwrap();
    eks.delete_access_entry().cluster_name("demo").principal_arn(text(node)).send().await.unwrap();
    s.stack().reconcile().await;
    eventually("the role, queue, rule and access entry are back", async || {
        let now = account(&s).await;
        if now == settled { Ok(()) } else { Err(json!(json_patch::diff(&settled, &now))) }
    })
    .await;
    s.stack().wait_ready().await;
    s.wait_event("Repaired", "create SQS queue").await;

    nodes.assert_same(&s, "the repairs").await;
}

#[tokio::test]
async fn a_deleted_fargate_profile_or_its_role_comes_back_with_its_pods() {
    let (s, status, nodes) = running().await;
    let (iam, eks, [_, _, pods]) = (s.iam(), s.eks(), roles(&status));
    let profile = text(&status["aws"]["fargateProfiles"][0]);
    eks.delete_fargate_profile().cluster_name("demo").fargate_profile_name(profile).send().await.unwrap();
    eventually("the pods have lost their profile", async || !all_on_fargate(&s, KARPENTER_PODS).await).await;
    s.stack().reconcile().await;
    eventually("the pods are back", async || {
        all_on_fargate(&s, KARPENTER_PODS).await && all_on_fargate(&s, DNS_PODS).await
    })
    .await;
    s.stack().wait_ready().await;

    // A role made anew has another id, for which the old entry is worthless.
    let policy = "arn:aws:iam::aws:policy/AmazonEKSFargatePodExecutionRolePolicy";
    eks.delete_access_entry().cluster_name("demo").principal_arn(text(pods)).send().await.unwrap();
    s.stack().reconcile().await;
    eks.describe_access_entry().cluster_name("demo").principal_arn(text(pods)).send().await.unwrap();
    iam.detach_role_policy().role_name(name_in(pods)).policy_arn(policy).send().await.unwrap();
    iam.delete_role().role_name(name_in(pods)).send().await.unwrap();
    let mark = s.aws.mark();
    s.stack().reconcile().await;
    eventually("the entry is made anew", async || {
        s.aws.product_writes_since(mark).iter().any(|call| call.action == "CreateAccessEntry")
    })
    .await;
    assert!(s.aws.is_fargate_role_authorized(text(pods)).await.unwrap());

    nodes.assert_same(&s, "the repairs").await;
}

#[tokio::test]
async fn what_leaves_the_spec_leaves_aws() {
    let (s, status, nodes) = running().await;
    let (iam, [_, node, _]) = (s.iam(), roles(&status));
    // A tag that leaves the spec goes from every resource, and one that others added stays.
    let theirs = aws_sdk_iam::types::Tag::builder().key("scanned").value("yes").build().unwrap();
    iam.tag_role().role_name(name_in(node)).tags(theirs).send().await.unwrap();
    assert!(account(&s).await.to_string().matches("cost center").count() >= 8);
    s.stack().patch(json!({"tags": {"cost center": null}})).await.wait_ready().await;
    let after = account(&s).await;
    assert!(!after.to_string().contains("cost center"));
    assert_eq!(after["roles"][name_in(node)]["tags"]["scanned"], "yes");
    assert_eq!(s.get("ec2nodeclass", "default").await["spec"]["tags"], Value::Null, "stack tags never reach nodes");

    s.stack().patch(json!({"interruption": {"enabled": false}})).await.wait_ready().await;
    let after = account(&s).await;
    assert_eq!((&after["queues"], &after["rules"]), (&json!({}), &json!({})));
    assert!(!s.get("deployment", KARPENTER).await["spec"].to_string().contains("INTERRUPTION_QUEUE"));
    nodes.assert_same(&s, "the repairs").await;
}

fn essence(object: &Value) -> Value {
    merged(object.clone(), &json!({"metadata": null, "status": null, "spec": {"clusterIP": null, "clusterIPs": null}}))
}

#[tokio::test]
async fn deleted_objects_come_back_from_the_watch_without_the_registry() {
    let (s, _, nodes) = running().await;
    s.registry.go_down();
    s.operator().stop().await;
    s.operator().start().await;
    s.stack().reconcile().await;

    for (kind, name) in [
        ("clusterrole", "karpenter-core"),
        ("clusterrolebinding", "karpenter"),
        ("role", KARPENTER),
        ("rolebinding", "kube-system/karpenter-dns"),
        ("service", KARPENTER),
        ("poddisruptionbudget", KARPENTER),
        ("serviceaccount", KARPENTER),
        ("crd", "nodeoverlays.karpenter.sh"),
        ("validatingadmissionpolicy", "kfs-guard"),
        (GUARD_BINDING, "kfs-guard"),
        (GUARD_BINDING, "kfs-guard-holds"),
        ("deployment", KARPENTER),
    ] {
        let before = s.get(kind, name).await;
        s.delete(kind, name).await;
        let after = s.wait_for(kind, name, |after| after["metadata"]["uid"] != before["metadata"]["uid"]).await;
        assert_eq!(essence(&after), essence(&before), "{kind} {name}");
    }
    s.wait_rolled_out(KARPENTER).await;

    nodes.assert_same(&s, "the repairs").await;
}

#[tokio::test]
async fn hand_edits_are_undone_and_hold_nothing() {
    let s = Scenario::start().await;
    let karpenter =
        json!({"resources": {"cpu": "1000m", "memory": "1.5Gi"}, "env": {"LOG_LEVEL": "debug", "NOTE": "$(HOME)"}});
    s.stack().apply(json!({"karpenter": karpenter})).await.wait_ready().await;
    s.run_app(1).await;
    let nodes = Nodes::now(&s).await;
    s.kubectl("annotate nodepool default karpenterfargate.dev/allow-unhold=true").ok().await;

    for (kind, name, command) in [
        ("deployment", KARPENTER, "-n karpenter scale deployment karpenter --replicas 1"),
        ("deployment", KARPENTER, "-n karpenter set image deployment/karpenter controller=other:1.0.0"),
        ("deployment", KARPENTER, "-n karpenter set env deployment/karpenter ADDED=1 LOG_LEVEL-"),
        (
            "clusterrole",
            "karpenter",
            r#"patch clusterrole karpenter --type=json -p [{"op":"remove","path":"/rules/0"}]"#,
        ),
        ("nodepool", "default", r#"patch nodepool default --type=merge -p {"spec":{"weight":5,"limits":null}}"#),
        (
            "nodepool",
            "default",
            r#"patch nodepool default --type=merge -p {"spec":{"disruption":{"budgets":[{"nodes":"100%"}]}}}"#,
        ),
        (
            "nodepool",
            "default",
            r#"patch nodepool default --type=merge -p {"spec":{"template":{"spec":{"taints":[{"key":"a","effect":"NoSchedule"}]}}}}"#,
        ),
        ("ec2nodeclass", "default", r#"patch ec2nodeclass default --type=merge -p {"spec":{"tags":{"a":"b"}}}"#),
    ] {
        let before = s.get(kind, name).await;
        s.kubectl(command).ok().await;
        let version = &before["metadata"]["resourceVersion"];
        s.wait_for(kind, name, |after| {
            after["metadata"]["resourceVersion"] != *version && essence(after) == essence(&before)
        })
        .await;
    }

    // A restart by hand, and another controller's annotation, are not undone.
    s.kubectl("-n karpenter rollout restart deployment karpenter").ok().await;
    s.kubectl("annotate nodepool default note=mine").ok().await;
    wait_settled(&s, "default").await;
    let template = s.get("deployment", KARPENTER).await["spec"]["template"].take();
    assert!(template["metadata"]["annotations"]["kubectl.kubernetes.io/restartedAt"].is_string());
    assert!(items(&template["spec"]["containers"][0]["env"]).contains(&json!({"name": "NOTE", "value": "$$(HOME)"})));
    assert_eq!(s.get("nodepool", "default").await["metadata"]["annotations"]["note"], "mine");

    // The API server respells these quantities, which must not look like a difference.
    let mark = s.audit.mark();
    s.stack().reconcile().await;
    let writes = s.audit.writes_since(mark, s.operator().user()).unwrap();
    assert!(writes.iter().all(|write| write.resource == "karpenterfargatestacks/status"), "{writes:?}");

    s.stack().patch(json!({"karpenter": {"env": {"NOTE": null}}})).await.wait_ready().await;
    assert!(!s.get("deployment", KARPENTER).await["spec"].to_string().contains("NOTE"));
    nodes.assert_same(&s, "the repairs").await;
}
