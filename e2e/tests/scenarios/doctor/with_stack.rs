use kfs_e2e::harness::{Scenario, condition};
use serde_json::json;

use super::*;

#[tokio::test]
async fn the_controller_reports_the_same_findings() {
    let s = Scenario::start().await;
    let stack = s.stack();
    stack.apply(json!({})).await.wait_ready().await;
    // Before it starts Karpenter, the operator looks for orphaned instances.
    let started = s.aws.mark();
    s.run_app(1).await;
    healthy(&s).await;
    let status = stack.reconcile().await;
    let stages = items(&status["conditions"]).iter().filter(|condition| condition["type"] != "Ready");
    assert!(stages.clone().count() == 7 && stages.clone().all(|stage| stage["message"] == ""), "{status}");
    let further = ["DescribeInstances", "DescribeVpcEndpoints", "ListPodIdentityAssociations"];
    let calls = s.aws.calls_since(started);
    let mut by_operator = calls.iter().filter(|call| call.principal.contains("kfs-operator")).peekable();
    assert!(by_operator.peek().is_some() && by_operator.all(|call| !further.contains(&&*call.action)));

    closed_port(&s).await;
    small_controller(&s).await;
    dying_instances(&s).await;
    supplied_role(&s).await;

    stack.patch(json!({"nodePools": [{"name": "default", "nodeClass": "misspelt"}]})).await;
    broken(&s, "StackStalled", "spec.nodePools[default].nodeClass").await;
    stack.patch(json!({"nodePools": null})).await.wait_ready().await;

    let tracked = json!({"metadata": {"annotations": {"argocd.argoproj.io/tracking-id": "apps:NodePool"}}});
    s.patch("nodepool", "default", tracked).await;
    stack.reconcile().await;
    follow(&s, &warns(&s, "NodePoolsReady", "TrackedByGitOps").await).await;

    s.operator().stop().await;
    s.delete("validatingadmissionpolicybinding", "kfs-guard").await;
    warned(&s, "GuardMissing", "kfs-guard").await;
    s.operator().start().await;
    healthy(&s).await;
}

/// The condition is false with the very words of `kfs doctor`.
async fn stalls(s: &Scenario, kind: &str, reason: &str) {
    let finding = broken(s, reason, "").await;
    let said = s.stack().wait_condition(kind, "False", reason, text(&finding["cause"])).await;
    assert!(text(&said["message"]).contains(text(&finding["fix"])), "{said}");
    s.stack().wait_stalled(text(&finding["cause"])).await;
}

async fn warns(s: &Scenario, kind: &str, reason: &str) -> Value {
    let finding = warned(s, reason, "").await;
    s.stack().wait_condition(kind, "True", reason, text(&finding["cause"])).await;
    s.stack().wait_ready().await;
    finding
}

async fn closed_port(s: &Scenario) {
    let group = create_group(s).await;
    let class = json!({"name": "default", "spec": {"securityGroupSelectorTerms": [{"id": group}]}});
    s.stack().patch(json!({"nodeClasses": [class]})).await;
    stalls(s, "CoreDNSReady", "DnsPortClosed").await;
    for protocol in ["udp", "tcp"] {
        open_dns(s, &group, protocol).await;
    }
    s.stack().reconcile().await;
    s.stack().wait_ready().await;
}

async fn small_controller(s: &Scenario) {
    s.stack().patch(json!({"karpenter": {"resources": {"cpu": "250m", "memory": "256Mi"}}})).await;
    warns(s, "KarpenterReady", "KarpenterUndersized").await;
    s.stack().patch(json!({"karpenter": null})).await.wait_ready().await;
    s.stack().wait_condition("KarpenterReady", "True", "Converged", "").await;
}

async fn dying_instances(s: &Scenario) {
    s.karpenter.set_paused(true);
    s.aws.add_dead_instance("default", "Client.InternalError", "Client error on launch");
    report_failed_registration(s).await;
    stalls(s, "NodePoolsReady", "InstancesDieAtLaunch").await;

    // What the operator may not read is skipped there, and leaves the symptom.
    s.aws.deny_to("*kfs-operator*", "ec2:DescribeInstances");
    s.stack().reconcile().await;
    s.stack().wait_condition("NodePoolsReady", "True", "NodesNotJoining", "").await;
    assert!(condition(&s.stack().get().await, "Stalled").is_null());
    s.aws.clear_denials();
    s.aws.forget_dead_instance();
    s.karpenter.set_paused(false);
}

async fn supplied_role(s: &Scenario) {
    let arn = s.create_service_role("supplied", "ec2.amazonaws.com").await;
    let all = json!({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]});
    let put = s.iam().put_role_policy().role_name("supplied").policy_name("all");
    put.policy_document(all.to_string()).send().await.unwrap();

    s.kubelet.fail_images("karpenter/controller", "CrashLoopBackOff");
    s.stack().patch(json!({"iam": {"controllerRoleArn": arn}})).await;
    eventually("the operator sees the crash", async || {
        s.stack().reconcile().await.to_string().contains("WrongIrsaTrust")
    })
    .await;
    stalls(s, "IamReady", "WrongIrsaTrust").await;
    set_trust(s, "supplied", &s.irsa_trust("karpenter", "karpenter")).await;
    s.kubelet.heal_images();
    s.stack().reconcile().await;
    s.stack().wait_ready().await;
}
