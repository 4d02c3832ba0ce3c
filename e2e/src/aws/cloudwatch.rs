//! Alarms. moto keeps them and their states; it lacks composite ones, and ignores `AlarmTypes`.

use serde_json::{Value, json};

use super::Aws;
use super::reply::{Error, Reply, Result};
use super::request::{Request, items, strings};

const MOST_NAMES: usize = 100;

pub async fn handle(aws: &Aws, request: &Request) -> Result<Reply> {
    match request.action.as_str() {
        "PutCompositeAlarm" => put_composite(aws, request).await,
        "DescribeAlarms" => describe(aws, request).await,
        "DeleteAlarms" => {
            for name in strings(&request.params["AlarmNames"]) {
                aws.state().alarm_rules.remove(name);
            }
            aws.moto().forward(request).await
        }
        _ => aws.moto().forward(request).await,
    }
}

/// Its rule is never evaluated: only `SetAlarmState` changes its state.
async fn put_composite(aws: &Aws, request: &Request) -> Result<Reply> {
    let name = request.text("AlarmName");
    aws.state().alarm_rules.insert(name.into(), request.text("AlarmRule").into());
    Ok(Reply::json(&aws.moto().json("cloudwatch", "PutMetricAlarm", json!({"AlarmName": name})).await?))
}

async fn describe(aws: &Aws, request: &Request) -> Result<Reply> {
    if request.list("AlarmNames").len() > MOST_NAMES {
        return Err(Error::new(400, "ValidationError", format!("AlarmNames may have {MOST_NAMES} members")));
    }
    let stored = aws.moto().json("cloudwatch", "DescribeAlarms", request.params.clone()).await?;
    let types = request.list("AlarmTypes");
    let is_wanted = |kind: &str| types.contains(&kind.into()) || (types.is_empty() && kind == "MetricAlarm");
    let rules = aws.state().alarm_rules.clone();
    let (mut metric, mut composite) = (Vec::new(), Vec::new());
    for alarm in items(&stored["MetricAlarms"]) {
        if !request.text("StateValue").is_empty() && alarm["StateValue"] != request.text("StateValue") {
            continue;
        }
        match alarm["AlarmName"].as_str().and_then(|name| rules.get(name)) {
            Some(rule) if is_wanted("CompositeAlarm") => composite.push(as_composite(alarm, rule)),
            None if is_wanted("MetricAlarm") => metric.push(alarm),
            _ => {}
        }
    }
    Ok(Reply::json(&json!({"MetricAlarms": metric, "CompositeAlarms": composite})))
}

fn as_composite(alarm: &Value, rule: &str) -> Value {
    let kept = ["AlarmName", "AlarmArn", "StateValue", "StateReason", "StateUpdatedTimestamp"];
    kept.map(|field| (field, alarm[field].clone())).into_iter().chain([("AlarmRule", rule.into())]).collect()
}
