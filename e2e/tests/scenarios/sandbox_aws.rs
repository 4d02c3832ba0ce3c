//! The sandbox's AWS is as strict as the other scenarios assume, seen through the Rust SDK.

mod alarms;
mod eks;
mod faults;
mod iam;
mod queues;
mod releases;

use std::fmt::Debug;

use aws_sdk_iam::error::ProvideErrorMetadata;
use kfs_e2e::harness::Scenario;
use kfs_e2e::{Options, aws};
use serde_json::{Value, json};

/// Runs in China, so that nothing can take the partition for granted.
#[tokio::test]
async fn the_front_adds_what_moto_lacks() {
    let aws = aws::Options { region: "cn-north-1".into(), ..aws::Options::default() };
    let s = Scenario::without_operator(Options { aws, ..Options::default() }).await;
    eks::clusters_are_described(&s).await;
    eks::profiles_are_checked_and_change_one_at_a_time(&s).await;
    eks::an_access_entry_is_bound_to_the_roles_id(&s).await;
    eks::add_ons_are_applied_and_meet_conflicts(&s).await;
    eks::pod_identities_are_recorded(&s).await;
    iam::limits_hold(&s).await;
    iam::an_instance_profiles_tags_are_not_listed_with_it(&s).await;
    iam::a_role_goes_only_to_the_account_it_trusts(&s).await;
    queues::events_need_an_enabled_rule_and_a_policy(&s).await;
    releases::ssm_and_ec2_tell_of_the_same_releases(&s).await;
    releases::a_service_that_is_down_fails_only_the_product(&s).await;
    alarms::composite_alarms_are_described_only_on_request(&s).await;
    faults::faults_and_denials_hit_only_the_product(&s).await;
    faults::lists_come_in_short_pages(&s).await;
    faults::a_held_write_has_happened_but_is_not_answered(&s).await;
}

#[tokio::test]
async fn a_bare_cluster_has_only_what_its_options_name() {
    let aws = aws::Options {
        cluster_name: "n".repeat(100),
        core_dns: aws::CoreDns::SelfManaged { ec2_annotation: false },
        vpc_cni: false,
        oidc_provider: false,
        auto_mode: true,
        ..aws::Options::default()
    };
    let s = Scenario::without_operator(Options { aws, ..Options::default() }).await;
    let eks = s.eks();
    let name = s.aws.cluster_name();
    let cluster = eks.describe_cluster().name(name).send().await.unwrap().cluster.unwrap();
    assert_eq!(cluster.compute_config.unwrap().enabled, Some(true));
    assert_eq!(eks.list_addons().cluster_name(name).send().await.unwrap().addons(), ["kube-proxy"]);
    assert_eq!(s.aws.snapshot().await.unwrap()["oidcProviders"], json!({}));
    let pods = s.get("deployment", "kube-system/coredns").await["spec"]["template"]["metadata"].take();
    assert_eq!(pods["labels"]["k8s-app"], "kube-dns");
    assert_eq!(pods["annotations"], Value::Null);
}

#[track_caller]
fn assert_refused<T: Debug, E: ProvideErrorMetadata + Debug>(result: Result<T, E>, code: &str, part: &str) {
    let error = result.expect_err(code);
    assert_eq!(error.code(), Some(code), "{error:?}");
    assert!(error.message().unwrap_or_default().contains(part), "{error:?}");
}

fn document(statement: Value) -> String {
    json!({"Version": "2012-10-17", "Statement": [statement]}).to_string()
}

fn trusting(service: &str) -> String {
    document(json!({"Effect": "Allow", "Principal": {"Service": service}, "Action": "sts:AssumeRole"}))
}

/// Returns the role's ARN.
async fn create_role(s: &Scenario, name: &str, trust: &str) -> String {
    let iam = s.iam();
    let created = iam.create_role().role_name(name).assume_role_policy_document(trust).send();
    created.await.unwrap().role.unwrap().arn
}
