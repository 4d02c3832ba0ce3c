use aws_sdk_cloudwatch::types::{AlarmType, StateValue};
use kfs_e2e::aws::Mark;
use kfs_e2e::harness::Scenario;
use serde_json::json;

use super::assert_refused;

pub async fn composite_alarms_are_described_only_on_request(s: &Scenario) {
    s.create_alarm("errors").await;
    s.create_composite_alarm("site", "ALARM(errors)").await;
    s.set_alarm("site", "ALARM").await;
    let names = ["errors", "site", "missing"];
    let describe = s.cloudwatch().describe_alarms().set_alarm_names(Some(names.map(String::from).into()));

    let plain = describe.clone().send().await.unwrap();
    let [metric] = plain.metric_alarms() else { panic!("{plain:?}") };
    assert_eq!((metric.state_value(), metric.threshold()), (Some(&StateValue::Ok), Some(0.5)));
    assert_eq!(plain.composite_alarms(), []);

    let both =
        describe.alarm_types(AlarmType::MetricAlarm).alarm_types(AlarmType::CompositeAlarm).send().await.unwrap();
    let [composite] = both.composite_alarms() else { panic!("{both:?}") };
    assert_eq!((composite.state_value(), both.metric_alarms().len()), (Some(&StateValue::Alarm), 1));
    assert!(composite.state_updated_timestamp() >= metric.state_updated_timestamp());
    let logged = s.aws.calls_since(Mark::default()).pop().unwrap();
    assert_eq!((&*logged.iam_action(), &logged.params["AlarmNames"]), ("cloudwatch:DescribeAlarms", &json!(names)));

    s.aws.deny("cloudwatch:*");
    let product = aws_sdk_cloudwatch::Client::new(&s.aws.sdk_config_as("product"));
    assert_refused(product.describe_alarms().send().await, "AccessDenied", "cloudwatch:DescribeAlarms");
    s.aws.clear_denials();
}
