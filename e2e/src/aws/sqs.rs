//! SQS: moto's, with real limits and the wait before a name can be used again.

use std::time::Instant;

use serde_json::{Value, json};

use super::Aws;
use super::moto::{Moto, found};
use super::reply::{Error, Reply, Result};
use super::request::{Request, is_name, items};

pub async fn handle(aws: &Aws, mut request: Request) -> Result<Reply> {
    check_attributes(&request.params["Attributes"])?;
    if request.action == "CreateQueue" {
        check_name(aws, request.text("QueueName"))?;
        let lookup = json!({"QueueName": request.text("QueueName")});
        if found(aws.moto().json("sqs", "GetQueueUrl", lookup).await)?.is_some() {
            // Creating a queue that exists succeeds, but does not tag it.
            request.remove("tags");
        }
    }
    if request.action == "SetQueueAttributes" && request.params["Attributes"]["Policy"].is_null() {
        // moto drops the policy when another attribute is set alone.
        let before = attributes(aws.moto(), request.text("QueueUrl")).await?;
        let mut changed = request.params["Attributes"].clone();
        json_patch::merge(&mut changed, &json!({"Policy": before["Policy"]}));
        request.set("Attributes", changed);
    }
    let mut reply = aws.moto().forward(&request).await?;
    if request.action == "DeleteQueue" && reply.is_success() {
        let name = queue_name(request.text("QueueUrl"));
        aws.state().queues_deleted.insert(name.into(), Instant::now());
    }
    // Queue URLs must lead back to the front.
    if request.action != "ReceiveMessage" {
        reply.body = reply.body.replace(&aws.moto().url, aws.url());
    }
    Ok(reply)
}

/// The name at the end of a queue's URL or ARN.
pub fn queue_name(url_or_arn: &str) -> &str {
    url_or_arn.rsplit(['/', ':']).next().unwrap_or_default()
}

pub async fn attributes(moto: &Moto, url: &str) -> Result<Value> {
    let all = json!({"QueueUrl": url, "AttributeNames": ["All"]});
    Ok(moto.json("sqs", "GetQueueAttributes", all).await?["Attributes"].take())
}

fn check_name(aws: &Aws, name: &str) -> Result<()> {
    if name.len() > 80 || !is_name(name.trim_end_matches(".fifo"), 80, "_-") {
        let message = "Can only include alphanumeric characters, hyphens, or underscores. 1 to 80 in length";
        return Err(Error::new(400, "InvalidParameterValue", message));
    }
    let state = aws.state();
    if state.queues_deleted.get(name).is_some_and(|at| at.elapsed() < state.delays.queue_reuse) {
        let message =
            "You must wait 60 seconds after deleting a queue before you can create another with the same name.";
        return Err(Error::new(400, "QueueDeletedRecently", message));
    }
    Ok(())
}

fn check_attributes(attributes: &Value) -> Result<()> {
    let check = |name: &str, is_valid: fn(&str) -> bool| match attributes[name].as_str() {
        Some(value) if !is_valid(value) => {
            Err(Error::new(400, "InvalidAttributeValue", format!("Invalid value for the parameter {name}.")))
        }
        _ => Ok(()),
    };
    check("MessageRetentionPeriod", |seconds| {
        seconds.parse().is_ok_and(|seconds: u32| (60..=1_209_600).contains(&seconds))
    })?;
    check("Policy", |text| {
        let policy: Value = serde_json::from_str(text).unwrap_or_default();
        text.is_empty() || !items(&policy["Statement"]).is_empty()
    })
}
