//! What the operator and its roles may do in AWS, as judged by a policy evaluator.

mod escalations;
mod probes;

use kfs_e2e::Options;
use kfs_e2e::aws::Mark;
use kfs_e2e::harness::{Install, Scenario, text};
use kfs_e2e::permissions::{self, Identity};
use serde_json::{Value, json};

use crate::support::delete_everything;

/// With the longest names, for which the boundary has least room.
#[tokio::test]
async fn the_operator_has_what_it_needs_and_cannot_gain_more() {
    let mut options = Options::default();
    options.aws.cluster_name = "c".repeat(100);
    options.aws.region = "ap-southeast-2".into();
    let s = Scenario::without_operator(options).await;
    let balancer = json!([
        {"Effect": "Allow", "Action": ["ec2:CreateSecurityGroup", "elasticloadbalancing:CreateLoadBalancer"], "Resource": "*"},
        {"Effect": "Allow", "Action": ["acm:ListCertificates", "iam:CreateServiceLinkedRole"], "Resource": "*"},
    ]);
    let bucket = "arn:aws:s3:::settings";
    let settings = json!([{"Effect": "Allow", "Action": ["s3:ListBucket"], "Resource": bucket}]);
    let balancer_arn = s.create_policy("balancer", balancer.clone()).await;
    let settings_arn = s.create_policy("settings", settings.clone()).await;
    let bootstrap_flags = format!("--allow-policy {balancer_arn} --allow-controller-policy {settings_arn}");
    s.install(Install { bootstrap_flags, ..Install::default() }).await;

    let account = json!({"name": "balancer", "policyArns": [balancer_arn]});
    let spec = json!({
        "tags": {"team": "web"},
        "iam": {"controllerPolicyArns": [settings_arn]},
        "fargate": {
            "logging": {"logGroup": "/eks/pods"},
            "workloads": [{"name": "balancer", "namespace": "ingress", "serviceAccount": account}],
        },
    });
    let status = s.stack().apply(spec).await.wait_ready().await;
    s.run_app(1).await;
    s.stack().patch(json!({"tags": {"team": null, "owner": "web"}})).await.wait_ready().await;

    let role = |arn: &Value, attached: Vec<Value>| {
        let mut identity = Identity::of(&s.aws, text(arn)).unwrap();
        identity.policies.extend(attached);
        identity
    };
    let document = |statements| vec![json!({"Version": "2012-10-17", "Statement": statements})];
    let (aws, made) = (&status["aws"], s.aws.snapshot().await.unwrap());
    let with_amazons = |arn: &Value| {
        let attached = &made["roles"][text(arn).rsplit('/').next().unwrap()]["attachedPolicies"];
        role(arn, probes::aws_managed_policies(attached))
    };
    let roles = escalations::Roles {
        operator: Identity::of(&s.aws, s.operator_roles().first().unwrap()).unwrap(),
        controller: role(&aws["controllerRoleArn"], document(settings)),
        node: with_amazons(&aws["nodeRoleArn"]),
        pods: with_amazons(&aws["podExecutionRoleArn"]),
        workload: role(&aws["workloadRoleArns"]["balancer"], document(balancer)),
    };
    for role in [&roles.controller, &roles.node, &roles.pods, &roles.workload] {
        assert_eq!(probes::cut_off_by_boundary(role), [], "{}", role.arn);
    }
    escalations::are_denied_to_the_operator(&s, &roles, &balancer_arn);
    escalations::are_denied_by_the_boundary(&s, &roles);

    delete_everything(&s).await;
    let needed = permissions::needed_by(&s.aws, &roles.operator.arn).unwrap();
    for action in ["iam:AttachRolePolicy", "iam:PassRole", "iam:DeleteRole", "eks:UntagResource"] {
        assert!(needed.iter().any(|access| access.action == action), "{action}");
    }
}

#[tokio::test]
async fn bootstrap_allows_a_role_and_takes_back_nothing_that_is_in_use() {
    let s = Scenario::without_operator(Options::default()).await;
    let policy =
        s.create_policy("list", json!([{"Effect": "Allow", "Action": "acm:ListCertificates", "Resource": "*"}])).await;
    s.install(Install { bootstrap_flags: format!("--allow-policy {policy}"), ..Install::default() }).await;
    let account = json!({"name": "balancer", "policyArns": [policy]});
    let workload = json!({"name": "balancer", "namespace": "ingress", "serviceAccount": account});
    s.stack().apply(json!({"fargate": {"workloads": [workload]}})).await.wait_ready().await;
    s.run_app(1).await;

    let nodes = s.create_service_role("nodes", "ec2.amazonaws.com").await;
    s.stack().patch(json!({"iam": {"nodeRoleArn": nodes}})).await;
    s.stack().wait_stalled(&format!("--allow-node-role {nodes}")).await;
    s.bootstrap(&format!("--allow-node-role {nodes}")).await;
    s.stack().reconcile().await;
    s.stack().wait_ready().await;

    // What running nodes and pods depend on is not taken from under them.
    let bootstrap = format!("bootstrap --cluster {}", s.aws.cluster_name());
    for in_use in [&policy, &nodes] {
        let error = s.kfs(&bootstrap).args("--remove").arg(in_use).fails().await;
        assert!(error.contains("would not admit"), "{error}");
    }
    let error = s.kfs(&bootstrap).args("--delete").fails().await;
    assert!(error.contains("still carry the boundary"), "{error}");

    delete_everything(&s).await;
    s.kfs(&bootstrap).args("--delete").ok().await;
    let left = s.aws.snapshot().await.unwrap();
    assert_eq!(Vec::from_iter(left["roles"].as_object().unwrap().keys()), ["nodes"]);
}

#[tokio::test]
async fn with_every_role_supplied_iam_is_never_called() {
    let s = Scenario::without_operator(Options::default()).await;
    let controller = s.create_role("karpenter", &s.irsa_trust("karpenter", "karpenter")).await;
    let nodes = s.create_service_role("nodes", "ec2.amazonaws.com").await;
    let pods = s.create_service_role("pods", "eks-fargate-pods.amazonaws.com").await;
    s.install(Install::default()).await;
    let iam = json!({"controllerRoleArn": controller, "nodeRoleArn": nodes, "podExecutionRoleArn": pods});
    s.stack().apply(json!({"iam": iam})).await.wait_ready().await;

    // The sandbox let through what AWS would not have, until the roles are allowed.
    let operator = s.operator_roles().pop_first().unwrap();
    let lacked = permissions::lacked_by(&s.aws, &operator).unwrap();
    for role in [&nodes, &pods] {
        assert!(lacked.iter().any(|access| access.resource == *role), "{lacked:?}");
    }
    s.bootstrap(&format!("--allow-node-role {nodes} --allow-pod-execution-role {pods}")).await;

    s.run_app(1).await;
    delete_everything(&s).await;
    let mut calls = s.aws.calls_by(&operator, Mark::default());
    assert!(calls.iter().any(|call| call.action == "DeleteFargateProfile"));
    calls.retain(|call| call.service == "iam");
    assert!(calls.is_empty(), "{calls:#?}");
}
