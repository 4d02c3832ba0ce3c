//! Requests that the policies must refuse. They are only evaluated, never sent.

use kfs_e2e::aws::ACCOUNT;
use kfs_e2e::harness::Scenario;
use kfs_e2e::permissions::{Access, Identity};
use serde_json::json;

pub struct Roles {
    pub operator: Identity,
    pub controller: Identity,
    pub node: Identity,
    pub pods: Identity,
    pub workload: Identity,
}

fn arn(s: &Scenario, service: &str, resource: &str) -> String {
    format!("arn:aws:{service}:{}:{ACCOUNT}:{resource}", s.aws.region())
}

pub fn are_denied_to_the_operator(s: &Scenario, roles: &Roles, allowed_policy: &str) {
    let [operator, controller, node, workload] =
        [&roles.operator, &roles.controller, &roles.node, &roles.workload].map(|role| role.arn.as_str());
    let boundary = operator.replace(":role/", ":policy/") + "-boundary";
    let (admin, admin_policy) = (s.aws.iam_arn("role/admin"), "arn:aws:iam::aws:policy/AdministratorAccess");
    let name = s.aws.cluster_name();
    let cluster = arn(s, "eks", &format!("cluster/{name}"));
    let entry_of = |role: &str| arn(s, "eks", &format!("access-entry/{name}/role/{ACCOUNT}/{role}/id"));
    let own_profile = format!("fargateprofile/{name}/{}/id", operator.rsplit('/').next().unwrap());
    let rule = arn(s, "events", &format!("rule/{}", node.rsplit('/').next().unwrap()));

    let new = Access::new;
    let bounded = |action, role| new(action, role).with("iam:PermissionsBoundary", &boundary);
    let attach = |role, policy| bounded("iam:AttachRolePolicy", role).with("iam:PolicyARN", policy);
    let pass = |role, service| new("iam:PassRole", role).with("iam:PassedToService", service);
    let join = |role, kind| {
        new("eks:CreateAccessEntry", &cluster).with("eks:principalArn", role).with("eks:accessEntryType", kind)
    };
    let near_misses = [
        bounded("iam:CreateRole", node),
        bounded("iam:PutRolePolicy", controller),
        attach(workload, allowed_policy),
        pass(node, "eks.amazonaws.com"),
        join(node, "EC2_LINUX"),
    ];
    assert_eq!(roles.operator.denied(&near_misses).unwrap(), []);

    let escalations = [
        // Roles without the boundary.
        new("iam:CreateRole", node),
        new("iam:CreateRole", node).with("iam:PermissionsBoundary", admin_policy),
        new("iam:PutRolePermissionsBoundary", node).with("iam:PermissionsBoundary", admin_policy),
        bounded("iam:DeleteRolePermissionsBoundary", node),
        new("iam:PutRolePolicy", controller),
        new("iam:UpdateAssumeRolePolicy", controller),
        new("iam:AttachRolePolicy", workload).with("iam:PolicyARN", allowed_policy),
        // Policies that are not allow-listed.
        attach(workload, admin_policy),
        attach(controller, allowed_policy),
        bounded("iam:PutRolePolicy", workload),
        bounded("iam:PutRolePolicy", node),
        new("iam:CreatePolicyVersion", allowed_policy),
        // Its own role, and the boundary.
        bounded("iam:PutRolePolicy", operator),
        attach(operator, allowed_policy),
        bounded("iam:UpdateAssumeRolePolicy", operator),
        new("iam:CreatePolicyVersion", &boundary),
        new("iam:SetDefaultPolicyVersion", &boundary),
        new("iam:DeletePolicy", &boundary),
        // Others' roles, and other identities.
        bounded("iam:CreateRole", &admin),
        bounded("iam:UpdateAssumeRolePolicy", &admin),
        bounded("iam:PutRolePermissionsBoundary", &admin),
        new("iam:TagRole", &admin),
        new("sts:AssumeRole", &admin),
        pass(&admin, "eks.amazonaws.com"),
        pass(operator, "eks.amazonaws.com"),
        pass(node, "lambda.amazonaws.com"),
        new("iam:CreateUser", &s.aws.iam_arn("user/new")),
        new("iam:CreateAccessKey", &s.aws.iam_arn("user/admin")),
        new("iam:DeleteOpenIDConnectProvider", &s.aws.oidc_provider_arn()),
        new("iam:RemoveRoleFromInstanceProfile", &s.aws.iam_arn("instance-profile/database")),
        // The cluster.
        join(node, "STANDARD"),
        join(&admin, "EC2_LINUX"),
        new("eks:AssociateAccessPolicy", &entry_of(node.rsplit('/').next().unwrap())),
        new("eks:DeleteAccessEntry", &entry_of("admin")),
        new("eks:CreatePodIdentityAssociation", &cluster),
        new("eks:UpdateClusterConfig", &cluster),
        new("eks:DeleteCluster", &cluster),
        new("eks:DeleteFargateProfile", &arn(s, "eks", &own_profile)),
        new("eks:CreateFargateProfile", &arn(s, "eks", "cluster/other"))
            .with("aws:RequestTag/karpenterfargate.dev/stack", "default"),
        // The rest of the account.
        new("ec2:TerminateInstances", &arn(s, "ec2", "instance/i-1")),
        new("sqs:SetQueueAttributes", &arn(s, "sqs", "orders")),
        new("events:DeleteRule", &arn(s, "events", "rule/audit")),
        new("events:PutTargets", &rule).with_all("events:TargetArn", [arn(s, "sqs", "orders")]),
        new("ecr:BatchGetImage", &arn(s, "ecr", "repository/private")),
    ];
    assert_eq!(roles.operator.allowed(&escalations).unwrap(), []);
}

/// As if the operator had given a role a policy that allows everything.
pub fn are_denied_by_the_boundary(s: &Scenario, roles: &Roles) {
    let everything = json!({"Version": "2012-10-17", "Statement": {"Effect": "Allow", "Action": "*", "Resource": "*"}});
    let unleashed = |role: &Identity| Identity { policies: vec![everything.clone()], ..role.clone() };
    let (admin, new) = (s.aws.iam_arn("role/admin"), Access::new);
    let mut escalations = vec![
        new("iam:CreateRole", &admin),
        new("iam:PutRolePolicy", &roles.operator.arn),
        new("iam:DeleteRolePermissionsBoundary", &roles.controller.arn),
        new("iam:CreateAccessKey", &s.aws.iam_arn("user/admin")),
        new("iam:PassRole", &admin).with("iam:PassedToService", "ec2.amazonaws.com"),
        new("iam:AddRoleToInstanceProfile", &s.aws.iam_arn("instance-profile/database")),
        new("sts:AssumeRole", &admin),
        new("eks:CreateAccessEntry", &arn(s, "eks", &format!("cluster/{}", s.aws.cluster_name()))),
        new("s3:ListBucket", "arn:aws:s3:::payroll"),
        new("ssm:SendCommand", &arn(s, "ec2", "instance/i-1")),
        new("sqs:ReceiveMessage", &arn(s, "sqs", "orders")),
    ];
    let unbounded = Identity { boundary: None, ..unleashed(&roles.node) };
    assert_eq!(unbounded.denied(&escalations).unwrap(), []);
    for role in [&roles.node, &roles.workload] {
        assert_eq!(unleashed(role).allowed(&escalations).unwrap(), [], "{}", role.arn);
    }

    // The roles that take inline policies get nothing from what is admitted for the others.
    let owned = format!("aws:ResourceTag/kubernetes.io/cluster/{}", s.aws.cluster_name());
    let of_node_group = |action| new(action, &arn(s, "ec2", "instance/i-1")).with(&owned, "owned");
    escalations.extend([
        of_node_group("ec2:TerminateInstances"),
        of_node_group("ec2:CreateTags").with("aws:RequestTag/karpenter.sh/nodepool", "default"),
        new("ec2:RunInstances", &arn(s, "ec2", "instance/i-1")),
        new("ec2:AuthorizeSecurityGroupIngress", &arn(s, "ec2", "security-group/sg-1")),
        new("ssm:GetParameter", &arn(s, "ssm", "parameter/password")),
    ]);
    for role in [&roles.controller, &roles.pods] {
        assert_eq!(unleashed(role).allowed(&escalations).unwrap(), [], "{}", role.arn);
    }
}
