//! AWS-managed policies. Loading moto's catalogue takes seconds, so each one is made on first use as a
//! customer policy under a hidden path, and its ARN is translated both ways. Its document is a placeholder.

use super::Aws;
use super::reply::{Reply, Result};
use super::request::Request;

pub const HIDDEN_PATH: &str = "/aws-managed/";

const PLACEHOLDER: &str =
    r#"{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Action":"sts:GetCallerIdentity","Resource":"*"}]}"#;

const KNOWN: [&str; 23] = [
    "AWSXRayDaemonWriteAccess",
    "AdministratorAccess",
    "AmazonEC2ContainerRegistryPullOnly",
    "AmazonEC2ContainerRegistryReadOnly",
    "AmazonEC2ReadOnlyAccess",
    "AmazonEKSClusterPolicy",
    "AmazonEKSFargatePodExecutionRolePolicy",
    "AmazonEKSVPCResourceController",
    "AmazonEKSWorkerNodeMinimalPolicy",
    "AmazonEKSWorkerNodePolicy",
    "AmazonEKS_CNI_Policy",
    "AmazonElasticContainerRegistryPublicReadOnly",
    "AmazonRoute53FullAccess",
    "AmazonRoute53ReadOnlyAccess",
    "AmazonS3ReadOnlyAccess",
    "AmazonSSMManagedInstanceCore",
    "CloudWatchAgentServerPolicy",
    "ElasticLoadBalancingFullAccess",
    "IAMFullAccess",
    "PowerUserAccess",
    "ReadOnlyAccess",
    "service-role/AmazonEBSCSIDriverPolicy",
    "service-role/AmazonEFSCSIDriverPolicy",
];

fn public_prefix(aws: &Aws) -> String {
    format!("arn:{}:iam::aws:policy/", aws.partition())
}

fn hidden_prefix(aws: &Aws) -> String {
    aws.iam_arn(&format!("policy{HIDDEN_PATH}"))
}

/// Points a request at the hidden policies. Other ARNs stay, and moto will not find them.
pub async fn hide(aws: &Aws, request: &mut Request) -> Result<()> {
    let edits_policy = request.is_write() && !request.action.contains("Role");
    for parameter in ["PolicyArn", "PermissionsBoundary"] {
        let named = request.text(parameter).strip_prefix(&public_prefix(aws));
        let Some(known) = KNOWN.into_iter().find(|&known| Some(known) == named && !edits_policy) else {
            continue;
        };
        let full_name = format!("{HIDDEN_PATH}{known}");
        let (path, name) = full_name.split_at(full_name.rfind('/').map_or(0, |slash| slash + 1));
        let policy = [("Path", path), ("PolicyName", name), ("PolicyDocument", PLACEHOLDER)];
        match aws.moto().query("iam", "CreatePolicy", &policy).await {
            Err(error) if error.code != "EntityAlreadyExists" => return Err(error),
            _ => request.set(parameter, hidden_prefix(aws) + known),
        }
    }
    Ok(())
}

pub fn reveal(aws: &Aws, text: &str) -> String {
    text.replace(&hidden_prefix(aws), &public_prefix(aws))
}

/// Takes the hidden policies out of an answer to `ListPolicies`.
pub fn omit_from_list(reply: &mut Reply) {
    let mut answer = reply.to_xml();
    if let Some(policies) = answer.find_mut("Policies") {
        policies.children.retain(|policy| !policy.text("Path").starts_with(HIDDEN_PATH));
        reply.body = answer.to_string();
    }
}
