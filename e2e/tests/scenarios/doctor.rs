//! `kfs doctor`. Each step breaks the sandbox in one way, sees exactly that finding, and mends it.
//! The next step's "exactly" shows that the mending worked.

mod limits;
mod on_fargate;
mod on_nodes;
mod with_stack;

use aws_sdk_ec2::types::{IpPermission, Tag, UserIdGroupPair};
use aws_sdk_eks::types::FargateProfileSelector;
use kfs_e2e::harness::{Scenario, eventually, items, text};
use serde_json::{Value, json};

use crate::support::{KARPENTER, KARPENTER_PODS};

fn checks_with<'a>(report: &'a Value, status: &str) -> Vec<&'a str> {
    let checks = items(&report["checks"]).iter();
    checks.filter(|check| check["status"] == status).map(|check| text(&check["name"])).collect()
}

/// Waits until every check is made and the findings are exactly these. Returns the first.
async fn finds(s: &Scenario, reasons: &[&str], code: i32) -> Value {
    let output = eventually(&format!("the findings are {reasons:?}"), async || {
        let output = s.kfs("doctor -o json").await;
        let report = output.json();
        let found: Vec<_> = items(&report["findings"]).iter().map(|finding| text(&finding["reason"])).collect();
        match found == reasons && checks_with(&report, "unchecked").is_empty() && output.code == code {
            true => Ok(output),
            false => Err(format!("exit code {}: {report}", output.code)),
        }
    })
    .await;
    output.json()["findings"][0].clone()
}

async fn healthy(s: &Scenario) {
    finds(s, &[], 0).await;
}

/// `part` must be in the cause or the fix.
async fn broken(s: &Scenario, reason: &str, part: &str) -> Value {
    saying(finds(s, &[reason], 2).await, part)
}

async fn warned(s: &Scenario, reason: &str, part: &str) -> Value {
    saying(finds(s, &[reason], 0).await, part)
}

fn saying(finding: Value, part: &str) -> Value {
    let (cause, fix) = (text(&finding["cause"]), text(&finding["fix"]));
    assert!(
        !cause.is_empty() && !fix.is_empty() && format!("{cause} {fix}").contains(part),
        "{part:?} is not in {finding}"
    );
    finding
}

/// Pastes the first kubectl command of a finding's fix into a shell.
async fn follow(s: &Scenario, finding: &Value) {
    let mut commands = text(&finding["fix"]).split('`').skip(1).step_by(2);
    let line = commands.find(|line| line.starts_with("kubectl ")).expect("the fix has a kubectl command");
    let mut shell = tokio::process::Command::new("/bin/sh");
    shell.args(["-c", line]).env_clear().envs(s.env()).env("PATH", s.folder.bin());
    let output = shell.output().await.unwrap();
    assert!(output.status.success(), "{line}: {output:?}");
}

async fn tag(s: &Scenario, id: &str, key: &str, value: &str) {
    let tag = Tag::builder().key(key).value(value).build();
    s.ec2().create_tags().resources(id).tags(tag).send().await.unwrap();
}

/// A group that lets nothing in.
async fn create_group(s: &Scenario) -> String {
    let create = s.ec2().create_security_group().group_name("nodes").description("Nodes");
    create.vpc_id(&s.aws.network().vpc_id).send().await.unwrap().group_id.unwrap()
}

/// Lets a group's members reach port 53 on Fargate.
async fn open_dns(s: &Scenario, from: &str, protocol: &str) {
    let rule = IpPermission::builder().ip_protocol(protocol).from_port(53).to_port(53);
    let rule = rule.user_id_group_pairs(UserIdGroupPair::builder().group_id(from).build());
    let call = s.ec2().authorize_security_group_ingress().group_id(&s.aws.network().cluster_security_group_id);
    call.ip_permissions(rule.build()).send().await.unwrap();
}

async fn create_profile(s: &Scenario, name: &str, namespace: &str, role: &str, subnet: &str) {
    let create = s.eks().create_fargate_profile().cluster_name(s.aws.cluster_name()).fargate_profile_name(name);
    let create = create.pod_execution_role_arn(s.aws.iam_arn(&format!("role/{role}"))).subnets(subnet);
    let create = create.selectors(FargateProfileSelector::builder().namespace(namespace).build());
    eventually("EKS takes the profile", async || create.clone().send().await).await;
}

/// `None` deletes the role's access entry.
async fn set_access_entry(s: &Scenario, role: &str, entry_type: Option<&str>) {
    let (cluster, arn) = (s.aws.cluster_name(), s.aws.iam_arn(&format!("role/{role}")));
    s.eks().delete_access_entry().cluster_name(cluster).principal_arn(&arn).send().await.ok();
    if let Some(entry_type) = entry_type {
        let create = s.eks().create_access_entry().cluster_name(cluster).principal_arn(arn);
        create.r#type(entry_type).send().await.unwrap();
    }
}

async fn set_trust(s: &Scenario, role: &str, trust: &Value) {
    let call = s.iam().update_assume_role_policy().role_name(role);
    call.policy_document(trust.to_string()).send().await.unwrap();
}

async fn set_env(s: &Scenario, settings: &str) {
    s.kubectl(&format!("-n karpenter set env deployment/karpenter {settings}")).ok().await;
    s.wait_rolled_out(KARPENTER).await;
}

async fn patch_class(s: &Scenario, spec: Value) {
    s.patch("ec2nodeclass", "default", json!({"spec": spec})).await;
}

async fn karpenter_pods(s: &Scenario) -> Vec<Value> {
    s.list("pod", KARPENTER_PODS).await
}

/// Until the kubelet stand-in heals images.
async fn crash_karpenter(s: &Scenario) {
    s.kubelet.fail_images("karpenter/controller", "CrashLoopBackOff");
    for pod in karpenter_pods(s).await {
        s.delete("pod", &kfs_e2e::harness::name(&pod)).await;
    }
}

/// As Karpenter does once launches have timed out. The stand-in must be paused.
async fn report_failed_registration(s: &Scenario) {
    let mut conditions = s.get("nodepool", "default").await["status"]["conditions"].take();
    let mut all = conditions.as_array_mut().into_iter().flatten();
    let health = all.find(|condition| condition["type"] == "NodeRegistrationHealthy").unwrap();
    json_patch::merge(
        health,
        &json!({"status": "False", "reason": "RegistrationFailed", "message": "Failed to register node"}),
    );
    s.patch_status("nodepool", "default", json!({"conditions": conditions})).await;
}
