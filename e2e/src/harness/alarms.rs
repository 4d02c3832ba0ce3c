//! CloudWatch alarms, as a user makes them. No metric moves them: a scenario sets their state.

use aws_sdk_cloudwatch::types::{ComparisonOperator, Statistic};

use super::Scenario;
use super::must::Must;

impl Scenario {
    pub fn cloudwatch(&self) -> aws_sdk_cloudwatch::Client {
        aws_sdk_cloudwatch::Client::new(&self.aws.sdk_config())
    }

    /// A metric alarm in the state `OK`.
    pub async fn create_alarm(&self, name: &str) {
        let alarm = self.cloudwatch().put_metric_alarm().alarm_name(name).namespace("App").metric_name("Errors");
        let alarm = alarm.statistic(Statistic::Sum).period(60).evaluation_periods(1).threshold(0.5);
        alarm.comparison_operator(ComparisonOperator::GreaterThanThreshold).send().await.must("create an alarm");
    }

    /// A composite alarm in the state `OK`, with a rule such as `ALARM(errors)`.
    pub async fn create_composite_alarm(&self, name: &str, rule: &str) {
        let alarm = self.cloudwatch().put_composite_alarm().alarm_name(name).alarm_rule(rule);
        alarm.send().await.must("create a composite alarm");
    }

    /// `OK`, `ALARM` or `INSUFFICIENT_DATA`.
    pub async fn set_alarm(&self, name: &str, state: &str) {
        let call = self.cloudwatch().set_alarm_state().alarm_name(name).state_value(state.into());
        call.state_reason(format!("A scenario set it to {state}")).send().await.must("set an alarm's state");
    }

    pub async fn delete_alarm(&self, name: &str) {
        self.cloudwatch().delete_alarms().alarm_names(name).send().await.must("delete an alarm");
    }
}
