//! Reads the interruption queue, and terminates the nodes that it names.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use aws_sdk_sqs::Client;
use kube::ResourceExt;
use serde_json::Value;
use tokio::sync::watch;

use super::pass::Pass;
use super::shared::{Cause, Shared};
use crate::json::{items, text};

const LONG_POLL_SECONDS: i32 = 20;

/// Follows whichever queue the leading pod names.
pub async fn listen(sqs: Client, mut queue: watch::Receiver<Option<String>>, shared: Arc<Shared>) {
    loop {
        let name = queue.borrow_and_update().clone();
        let poll = async {
            let Some(name) = name else {
                return std::future::pending().await;
            };
            loop {
                if let Err(error) = receive(&sqs, &name, &shared).await {
                    tracing::debug!("reading the queue {name}: {error:#}");
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
            }
        };
        tokio::select! {
            () = poll => {}
            changed = queue.changed() => if changed.is_err() { return },
        }
    }
}

async fn receive(sqs: &Client, name: &str, shared: &Shared) -> Result<()> {
    let url = sqs.get_queue_url().queue_name(name).send().await?.queue_url.context("the queue has no URL")?;
    let request = sqs.receive_message().queue_url(&url).max_number_of_messages(10);
    let answer = request.wait_time_seconds(LONG_POLL_SECONDS).visibility_timeout(LONG_POLL_SECONDS).send().await?;
    for message in answer.messages() {
        let event = serde_json::from_str(message.body().unwrap_or_default()).unwrap_or_default();
        shared.state().interrupted_instances.extend(doomed_instances(&event).into_iter().map(str::to_owned));
        shared.wake.notify_one();
        sqs.delete_message().queue_url(&url).set_receipt_handle(message.receipt_handle.clone()).send().await?;
    }
    Ok(())
}

fn doomed_instances(event: &Value) -> Vec<&str> {
    let detail = &event["detail"];
    let stops = ["stopping", "stopped", "shutting-down", "terminated"].contains(&text(&detail["state"]));
    let instance = vec![text(&detail["instance-id"])];
    match (text(&event["source"]), text(&event["detail-type"])) {
        (
            "aws.ec2",
            "EC2 Spot Instance Interruption Warning" | "EC2 Capacity Reservation Instance Interruption Warning",
        ) => instance,
        ("aws.ec2", "EC2 Instance State-change Notification") if stops => instance,
        ("aws.health", "AWS Health Event")
            if detail["service"] == "EC2" && detail["eventTypeCategory"] == "scheduledChange" =>
        {
            items(&detail["affectedEntities"]).iter().map(|entity| text(&entity["entityValue"])).collect()
        }
        _ => Vec::new(),
    }
}

impl Pass<'_> {
    pub async fn handle_interruptions(&mut self) {
        let interrupted = self.shared.state().interrupted_instances.clone();
        for claim in self.cluster.our_claims() {
            if self.memory.instances.get(&claim.name_any()).is_some_and(|instance| interrupted.contains(&instance.id)) {
                let outcome = self.delete_claim(&claim, Cause::Interrupted).await;
                self.check(outcome);
            }
        }
    }
}
