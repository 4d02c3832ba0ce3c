//! EventBridge: moto keeps the rules, and the front adds their limits and delivers the events.

use serde_json::{Value, json};

use super::moto::{Moto, found};
use super::policy::{self, Attempt};
use super::principals::is_product;
use super::random::uuid;
use super::reply::{Error, Reply, Result};
use super::request::{Request, is_name, items};
use super::{ACCOUNT, Aws, sqs};

const TARGETS_PER_RULE: usize = 5;

pub async fn handle(aws: &Aws, mut request: Request) -> Result<Reply> {
    match request.action.as_str() {
        "PutEvents" => return put_events(aws, &request).await,
        "PutRule" => prepare_rule(aws.moto(), &mut request).await?,
        "PutTargets" => check_targets(aws.moto(), &request).await?,
        _ => {}
    }
    aws.moto().forward(&request).await
}

/// An answer to `PutTargets` or `RemoveTargets` in which every entry failed.
pub fn fail_entries(request: &Request) -> Reply {
    let ids = request.list("Targets").iter().map(|target| &target["Id"]).chain(request.list("Ids"));
    let failure = |id| {
        json!({
            "TargetId": id,
            "ErrorCode": "ConcurrentModificationException",
            "ErrorMessage": "The rule is being modified by another request.",
        })
    };
    let entries: Vec<_> = ids.map(failure).collect();
    Reply::json(&json!({"FailedEntryCount": entries.len(), "FailedEntries": entries}))
}

pub async fn rules(moto: &Moto) -> Result<Vec<Value>> {
    let answer = moto.json("events", "ListRules", json!({"Limit": 300})).await?;
    Ok(items(&answer["Rules"]).into())
}

pub async fn targets(moto: &Moto, rule: &Value) -> Result<Vec<Value>> {
    let answer = moto.json("events", "ListTargetsByRule", json!({"Rule": rule})).await?;
    Ok(items(&answer["Targets"]).into())
}

pub async fn tags(moto: &Moto, rule_arn: &Value) -> Result<Value> {
    let answer = moto.json("events", "ListTagsForResource", json!({"ResourceARN": rule_arn}));
    Ok(answer.await?["Tags"].take())
}

fn require(holds: bool, field: &str, rule: &str) -> Result<()> {
    let message = format!(
        "1 validation error detected: Value at '{field}' failed to satisfy constraint: Member must have {rule}"
    );
    holds.then_some(()).ok_or(Error::new(400, "ValidationException", message))
}

fn require_name(name: &str, field: &str) -> Result<()> {
    require(is_name(name, 64, "._-"), field, "1 to 64 characters of [A-Za-z0-9._-]")
}

async fn prepare_rule(moto: &Moto, request: &mut Request) -> Result<()> {
    require_name(request.text("Name"), "name")?;
    for (field, longest) in [("Description", 512), ("EventPattern", 2048)] {
        require(request.text(field).len() <= longest, field, &format!("at most {longest} characters"))?;
    }
    let existing = moto.json("events", "DescribeRule", json!({"Name": request.text("Name")}));
    if let Some(rule) = found(existing.await)? {
        // An update ignores the tags that it is given.
        request.set("Tags", tags(moto, &rule["Arn"]).await?);
    }
    Ok(())
}

async fn check_targets(moto: &Moto, request: &Request) -> Result<()> {
    let added = request.list("Targets");
    for target in added {
        require_name(target["Id"].as_str().unwrap_or_default(), "targets.id")?;
    }
    let existing = found(targets(moto, &request.params["Rule"]).await)?.unwrap_or_default();
    let kept = existing.iter().filter(|old| added.iter().all(|new| new["Id"] != old["Id"]));
    if kept.count() + added.len() > TARGETS_PER_RULE {
        let message = "The requested resource exceeds the maximum number allowed.";
        return Err(Error::new(400, "LimitExceededException", message));
    }
    Ok(())
}

async fn put_events(aws: &Aws, request: &Request) -> Result<Reply> {
    let mut results = Vec::new();
    let mut failed = 0;
    for entry in request.list("Entries") {
        let speaks_for_aws = entry["Source"].as_str().is_some_and(|source| source.starts_with("aws."));
        if speaks_for_aws && is_product(&request.principal) {
            failed += 1;
            results.push(json!({"ErrorCode": "NotAuthorizedForSourceException", "ErrorMessage": "Not authorized for the source."}));
            continue;
        }
        let event = json!({
            "version": "0",
            "id": uuid(),
            "detail-type": entry["DetailType"],
            "source": entry["Source"],
            "account": ACCOUNT,
            "time": format!("{:.0}", jiff::Timestamp::now()),
            "region": aws.region(),
            "resources": items(&entry["Resources"]),
            "detail": parse(&entry["Detail"]),
        });
        for rule in rules(aws.moto()).await? {
            if rule["State"] != "DISABLED" && matches(&parse(&rule["EventPattern"]), &event) {
                for target in targets(aws.moto(), &rule["Name"]).await? {
                    deliver(aws.moto(), &event, &rule, &target).await?;
                }
            }
        }
        results.push(json!({"EventId": event["id"]}));
    }
    Ok(Reply::json(&json!({"FailedEntryCount": failed, "Entries": results})))
}

/// JSON that travels inside a string.
pub fn parse(text: &Value) -> Value {
    policy::decode(text.as_str().unwrap_or_default())
}

/// Understands exact values and `prefix`.
fn matches(pattern: &Value, event: &Value) -> bool {
    match pattern {
        Value::Object(fields) => fields.iter().all(|(name, pattern)| matches(pattern, &event[name])),
        Value::Array(choices) => choices.iter().any(|choice| {
            items(event).iter().any(|value| match (choice["prefix"].as_str(), value.as_str()) {
                (Some(prefix), Some(text)) => text.starts_with(prefix),
                _ => choice == value,
            })
        }),
        _ => false,
    }
}

/// Drops the event silently if the target is not a queue that lets EventBridge in.
async fn deliver(moto: &Moto, event: &Value, rule: &Value, target: &Value) -> Result<()> {
    let queue_arn = target["Arn"].as_str().unwrap_or_default();
    let url = format!("{}/{ACCOUNT}/{}", moto.url, sqs::queue_name(queue_arn));
    let queue = found(sqs::attributes(moto, &url).await)?.unwrap_or_default();
    let attempt = Attempt {
        principal: ("Service", "events.amazonaws.com"),
        action: "sqs:SendMessage",
        resource: queue_arn,
        context: &[
            ("aws:SourceArn", rule["Arn"].as_str().unwrap_or_default()),
            ("aws:SourceAccount", ACCOUNT),
            ("aws:SecureTransport", "true"),
        ],
    };
    if queue["QueueArn"] == queue_arn
        && queue["KmsMasterKeyId"] != "alias/aws/sqs"
        && attempt.is_allowed_by(&parse(&queue["Policy"]))
    {
        let message = json!({"QueueUrl": url, "MessageBody": event.to_string()});
        moto.json("sqs", "SendMessage", message).await?;
    }
    Ok(())
}
