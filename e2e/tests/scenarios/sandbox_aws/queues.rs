use std::time::Duration;

use aws_sdk_eventbridge::types::{RuleState, Tag, Target};
use aws_sdk_sqs::types::QueueAttributeName;
use kfs_e2e::aws::{Delays, Fault, Faults, USER};
use kfs_e2e::harness::Scenario;
use serde_json::{Value, json};

use super::{assert_refused, document};

pub async fn events_need_an_enabled_rule_and_a_policy(s: &Scenario) {
    let sqs = s.sqs();
    let events = aws_sdk_eventbridge::Client::new(&s.aws.sdk_config_as(USER));
    let create = |name: &str| sqs.create_queue().queue_name(name).send();
    assert_refused(create(&"a".repeat(81)).await, "InvalidParameterValue", "1 to 80");
    let url = create("spot").await.unwrap().queue_url.unwrap();
    assert!(url.starts_with(s.aws.url()), "{url}");
    sqs.create_queue().queue_name("spot").tags("owner", "second").send().await.unwrap();
    let arn = "arn:aws-cn:sqs:cn-north-1:123456789012:spot";

    let put_rule = |name: &str, state, owner| {
        let tag = Tag::builder().key("owner").value(owner).build().unwrap();
        let rule = events.put_rule().name(name).event_pattern(r#"{"source": ["aws.ec2"]}"#);
        rule.state(state).tags(tag).send()
    };
    assert_refused(put_rule(&"a".repeat(65), RuleState::Enabled, "first").await, "ValidationException", "64");
    put_rule("spot", RuleState::Enabled, "first").await.unwrap();
    let target = Target::builder().id("queue").arn(arn).build().unwrap();
    let put_target = || events.put_targets().rule("spot").targets(target.clone()).send();
    s.aws.set_faults(Faults::always(Fault::FailedEntries, "*"));
    assert_eq!(put_target().await.unwrap().failed_entry_count, 1);
    s.aws.set_faults(Faults::default());
    assert_eq!(put_target().await.unwrap().failed_entry_count, 0);

    s.aws.send_spot_interruption("i-no-policy").await.unwrap();
    let policy = document(json!({
        "Effect": "Allow",
        "Principal": {"Service": "events.amazonaws.com"},
        "Action": "sqs:SendMessage",
        "Resource": arn,
    }));
    sqs.set_queue_attributes().queue_url(&url).attributes(QueueAttributeName::Policy, &policy).send().await.unwrap();
    s.aws.send_spot_interruption("i-delivered").await.unwrap();
    put_rule("spot", RuleState::Disabled, "second").await.unwrap();
    s.aws.send_spot_interruption("i-disabled").await.unwrap();
    let received = sqs.receive_message().queue_url(&url).max_number_of_messages(10).send().await.unwrap();
    let bodies =
        received.messages().iter().map(|message| serde_json::from_str::<Value>(message.body().unwrap()).unwrap());
    let instances: Vec<_> = bodies.map(|mut event| event["detail"]["instance-id"].take()).collect();
    assert_eq!(instances, ["i-delivered"]);

    let snapshot = s.aws.snapshot().await.unwrap();
    assert_eq!(snapshot["rules"]["spot"]["tags"], json!({"owner": "first"}));
    assert_eq!(snapshot["rules"]["spot"]["targets"][0]["Arn"], arn);
    assert_eq!(snapshot["queues"]["spot"]["tags"], json!({}));
    assert_eq!(snapshot["queues"]["spot"]["policy"].to_string(), policy);

    sqs.delete_queue().queue_url(&url).send().await.unwrap();
    assert_refused(sqs.get_queue_url().queue_name("spot").send().await, "AWS.SimpleQueueService.NonExistentQueue", "");
    s.aws.send_spot_interruption("i-no-queue").await.unwrap();
    s.aws.set_delays(Delays { queue_reuse: Duration::MAX, ..Delays::default() });
    let error = create("spot").await.unwrap_err().into_service_error();
    assert!(error.is_queue_deleted_recently(), "{error:?}");
    s.aws.set_delays(Delays::default());
    create("spot").await.unwrap();
}
