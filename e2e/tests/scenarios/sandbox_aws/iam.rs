use aws_sdk_iam::types::Tag;
use kfs_e2e::aws::{Mark, STS_AUDIENCE};
use kfs_e2e::harness::Scenario;
use serde_json::json;

use super::{assert_refused, create_role, document, trusting};

/// A little longer than `size`.
fn policy_of(size: usize) -> String {
    document(json!({"Sid": "a".repeat(size), "Effect": "Allow", "Action": "ec2:DescribeSubnets", "Resource": "*"}))
}

pub async fn limits_hold(s: &Scenario) {
    let iam = s.iam();
    let trust = trusting("ec2.amazonaws.com.cn");
    let role = |name: &str| iam.create_role().role_name(name).assume_role_policy_document(&trust);
    let tag = |value| Tag::builder().key("team").value(value).build().unwrap();
    let policy = |name: &str, size| iam.create_policy().policy_name(name).policy_document(policy_of(size)).send();
    let boundary = s.aws.iam_arn("policy/boundary");
    assert_refused(role(&"a".repeat(65)).send().await, "ValidationError", "RoleName");
    assert_refused(role("limits").tags(tag("a,b")).send().await, "ValidationError", "Tags");
    assert_refused(role("limits").permissions_boundary(&boundary).send().await, "NoSuchEntity", "boundary");
    assert_refused(policy("boundary", 6144).await, "LimitExceeded", "PolicySize");
    policy("boundary", 1).await.unwrap();
    role("limits").permissions_boundary(&boundary).tags(tag("a")).send().await.unwrap();
    assert_refused(role("LIMITS").send().await, "EntityAlreadyExists", "");

    let inline =
        |name| iam.put_role_policy().role_name("limits").policy_name(name).policy_document(policy_of(6000)).send();
    inline("first").await.unwrap();
    inline("first").await.unwrap();
    assert_refused(inline("second").await, "LimitExceeded", "10240");

    let attach = |arn: &str| iam.attach_role_policy().role_name("limits").policy_arn(arn).send();
    let managed = "arn:aws-cn:iam::aws:policy/AmazonEKSWorkerNodePolicy";
    attach(managed).await.unwrap();
    assert_refused(attach(&managed.replace("aws-cn", "aws")).await, "NoSuchEntity", "");
    assert_refused(attach(&managed.replace("Worker", "Wroker")).await, "NoSuchEntity", "");
    let attached = iam.list_attached_role_policies().role_name("limits").send().await.unwrap();
    assert_eq!(attached.attached_policies()[0].policy_arn(), Some(managed));
    assert_eq!(iam.list_policies().send().await.unwrap().policies().len(), 1);

    let snapshot = s.aws.snapshot().await.unwrap();
    let summary = &snapshot["roles"]["limits"];
    assert_eq!(summary["attachedPolicies"], json!([managed]));
    assert_eq!(summary["boundary"], boundary);
    assert_eq!(summary["tags"], json!({"team": "a"}));
    assert_eq!(summary["trust"].to_string(), trust);
    assert_eq!(summary["inlinePolicies"]["first"].to_string(), policy_of(6000));
    assert_eq!(snapshot["policies"]["boundary"]["document"].to_string(), policy_of(1));

    for n in 2..=10 {
        attach(policy(&format!("p{n}"), 1).await.unwrap().policy().unwrap().arn().unwrap()).await.unwrap();
    }
    assert_refused(attach(&boundary).await, "LimitExceeded", "PoliciesPerRole");

    assert_refused(policy("BOUNDARY", 1).await, "EntityAlreadyExists", "");
    assert_refused(iam.delete_policy().policy_arn(&boundary).send().await, "DeleteConflict", "");

    let spot = || iam.create_service_linked_role().aws_service_name("spot.amazonaws.com").send();
    assert_eq!(spot().await.unwrap().role.unwrap().role_name, "AWSServiceRoleForEC2Spot");
    assert_refused(spot().await, "InvalidInput", "has been taken");
}

pub async fn an_instance_profiles_tags_are_not_listed_with_it(s: &Scenario) {
    let iam = s.iam();
    let tag = Tag::builder().key("owner").value("karpenter").build().unwrap();
    iam.create_instance_profile().instance_profile_name("nodes").tags(tag.clone()).send().await.unwrap();
    iam.add_role_to_instance_profile().instance_profile_name("nodes").role_name("limits").send().await.unwrap();
    let listed = iam.list_instance_profiles().send().await.unwrap();
    assert!(listed.instance_profiles[0].tags().is_empty());
    let tags = iam.list_instance_profile_tags().instance_profile_name("nodes").send().await;
    assert_eq!(tags.unwrap().tags, [tag]);
    assert_eq!(
        s.aws.snapshot().await.unwrap()["instanceProfiles"],
        json!({"nodes": {"path": "/", "roles": ["limits"], "tags": {"owner": "karpenter"}}})
    );
}

pub async fn a_role_goes_only_to_the_account_it_trusts(s: &Scenario) {
    let (iam, sts) = (s.iam(), aws_sdk_sts::Client::new(&s.aws.sdk_config()));
    let provider = s.aws.oidc_provider_arn();
    let subject = s.aws.oidc_issuer().replace("https://", "") + ":sub";
    let trust = document(json!({
        "Effect": "Allow",
        "Principal": {"Federated": provider},
        "Action": "sts:AssumeRoleWithWebIdentity",
        "Condition": {"StringEquals": {subject: "system:serviceaccount:default:default"}},
    }));
    let role = create_role(s, "irsa", &trust).await;
    let assume = async |namespace| {
        let token = s.service_account_token(namespace, "default", &[STS_AUDIENCE]).await;
        let request = sts.assume_role_with_web_identity().role_arn(&role).role_session_name("app");
        request.web_identity_token(token).send().await
    };
    assert_refused(assume("kube-system").await, "AccessDenied", "");

    let remove = iam.remove_client_id_from_open_id_connect_provider().client_id(STS_AUDIENCE);
    remove.open_id_connect_provider_arn(&provider).send().await.unwrap();
    assert_refused(assume("default").await, "InvalidIdentityToken", "audience");
    let add = iam.add_client_id_to_open_id_connect_provider().client_id(STS_AUDIENCE);
    add.open_id_connect_provider_arn(&provider).send().await.unwrap();

    let key = assume("default").await.unwrap().credentials.unwrap().access_key_id;
    let identity = aws_sdk_sts::Client::new(&s.aws.sdk_config_as(&key)).get_caller_identity().send();
    assert!(identity.await.unwrap().arn.unwrap().contains(":assumed-role/irsa/"));
    assert_eq!(s.aws.calls_by(&role, Mark::default()).len(), 1);
}
