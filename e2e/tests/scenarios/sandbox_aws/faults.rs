use std::time::Duration;

use kfs_e2e::aws::{Call, Fault, Faults, USER};
use kfs_e2e::harness::Scenario;

use super::{assert_refused, create_role, trusting};

pub async fn faults_and_denials_hit_only_the_product(s: &Scenario) {
    let product = s.aws.sdk_config_as(USER);
    let (iam, ec2) = (aws_sdk_iam::Client::new(&product), aws_sdk_ec2::Client::new(&product));
    let own = s.iam();
    let get = |iam: &aws_sdk_iam::Client, name| iam.get_role().role_name(name).send();
    let trust = trusting("ec2.amazonaws.com.cn");

    s.aws.deny("*:Describe*");
    assert_refused(ec2.describe_subnets().send().await, "UnauthorizedOperation", "ec2:DescribeSubnets");
    s.aws.clear_denials();

    s.aws.set_faults(Faults::always(Fault::Throttle, "iam:*"));
    assert_refused(get(&iam, "late").await, "Throttling", "");
    assert_refused(get(&own, "late").await, "NoSuchEntity", "");

    s.aws.set_faults(Faults { staleness: Duration::MAX, ..Faults::always(Fault::StaleRead, "*") });
    assert_refused(get(&iam, "late").await, "NoSuchEntity", "");
    create_role(s, "late", &trust).await;
    assert_refused(get(&iam, "late").await, "NoSuchEntity", "");

    s.aws.set_faults(Faults::always(Fault::LostAnswer, "*"));
    iam.create_role().role_name("lost").assume_role_policy_document(&trust).send().await.unwrap_err();
    get(&own, "lost").await.unwrap();

    s.aws.set_faults(Faults::default());
    get(&iam, "late").await.unwrap();
}

pub async fn lists_come_in_short_pages(s: &Scenario) {
    let product = s.aws.sdk_config_as(USER);
    let (iam, ec2, eks) =
        (aws_sdk_iam::Client::new(&product), aws_sdk_ec2::Client::new(&product), aws_sdk_eks::Client::new(&product));
    let list_all = async || {
        let mark = s.aws.mark();
        let roles = iam.list_roles().into_paginator().items().send().try_collect().await.unwrap();
        let subnets = ec2.describe_subnets().into_paginator().items().send().try_collect().await.unwrap();
        let add_ons =
            eks.list_addons().cluster_name("demo").into_paginator().items().send().try_collect().await.unwrap();
        ((roles, subnets, add_ons), s.aws.calls_by(USER, mark).len())
    };
    let (whole, calls) = list_all().await;
    assert_eq!(calls, 3);
    s.aws.set_faults(Faults::always(Fault::ShortPage, "*"));
    let (paged, calls) = list_all().await;
    s.aws.set_faults(Faults::default());
    assert_eq!(paged, whole);
    assert_eq!(calls, whole.0.len() + whole.1.len() + whole.2.len());
}

pub async fn a_held_write_has_happened_but_is_not_answered(s: &Scenario) {
    let sqs = aws_sdk_sqs::Client::new(&s.aws.sdk_config_as(USER));
    let mut writes = s.aws.hold_writes();
    let create = tokio::spawn(sqs.create_queue().queue_name("held").send());
    let held = writes.recv().await.unwrap();
    assert_eq!(held.call.iam_action(), "sqs:CreateQueue");
    sqs.get_queue_url().queue_name("held").send().await.unwrap();
    assert!(!create.is_finished());
    drop(held);
    create.await.unwrap().unwrap();

    let log = std::fs::read_to_string(s.folder.root().join("aws-calls.jsonl")).unwrap();
    let calls = log.lines().map(|line| serde_json::from_str::<Call>(line).unwrap());
    let about_it = calls.filter(|call| call.params["QueueName"] == "held");
    let seen: Vec<_> = about_it.map(|call| (call.write, call.status)).collect();
    assert_eq!(seen, [(true, 200), (false, 200)]);
}
