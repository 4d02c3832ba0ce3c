//! Kubernetes events and log lines for what a pass did. One that cannot be published fails nothing.

use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::runtime::events::{Event, EventType, Recorder, Reporter};

use super::status::shorten;
use super::transitions::Transition;
use crate::api::{StackStatus, marks};
use crate::model::kinds::STACK;
use crate::model::{Object, Verb, digest};
use crate::reconcile::Report;
use crate::write_deadline::WriteDeadline;

/// The log has every change; a hundred pools need not be a hundred events.
const MOST_CHANGES: usize = 25;

/// An event's type, reason and message.
type Note = (EventType, String, String);

pub struct Events {
    recorder: Recorder,
    write_deadline: WriteDeadline,
}

impl Events {
    pub fn new(client: &kube::Client, write_deadline: WriteDeadline) -> Self {
        Self { recorder: Recorder::new(client.clone(), Reporter::from(marks::FIELD_MANAGER)), write_deadline }
    }

    pub async fn publish(
        &self,
        stack: &Object,
        report: &Report,
        repairing: bool,
        before: &StackStatus,
        after: &StackStatus,
    ) {
        let mut notes: Vec<Note> = Vec::new();
        for change in report.done.iter().take(MOST_CHANGES) {
            let reason = match change.verb {
                _ if repairing && change.is_repair() => "Repaired",
                Verb::Create => "Created",
                Verb::Update => "Updated",
                Verb::Adopt => "Adopted",
                Verb::Evict => "Evicted",
                Verb::Delete => "Deleted",
            };
            notes.push((EventType::Normal, reason.into(), change.to_string()));
        }
        // A stack that has been let go of has no conditions to speak of.
        for condition in after.conditions.iter().filter(|_| !report.released) {
            let known = before.conditions.iter().any(|old| {
                (&old.type_, &old.status, &old.reason) == (&condition.type_, &condition.status, &condition.reason)
            });
            let kind = match (condition.type_.as_str(), condition.status.as_str(), condition.reason.as_str()) {
                _ if known => continue,
                ("Stalled", ..) => EventType::Warning,
                ("Ready", "True", _) => EventType::Normal,
                ("Reconciling", ..) => {
                    tracing::info!(stack = stack.name(), reason = condition.reason, "{}", condition.message);
                    continue;
                }
                _ => continue,
            };
            match kind {
                EventType::Warning => {
                    tracing::warn!(stack = stack.name(), reason = condition.reason, "{}", condition.message)
                }
                EventType::Normal => {
                    tracing::info!(stack = stack.name(), reason = condition.reason, "{}", condition.message)
                }
            }
            notes.push((kind, condition.reason.clone(), condition.message.clone()));
        }
        if !report.released {
            self.send(stack, notes).await;
        }
    }

    pub async fn announce(&self, stack: &Object, transitions: Vec<Transition>) {
        let note = |Transition { pool, to, message }| {
            let reason = to.reason();
            if to.is_trouble() {
                tracing::warn!(stack = stack.name(), pool, reason, "{message}");
                (EventType::Warning, reason, message)
            } else {
                tracing::info!(stack = stack.name(), pool, reason, "{message}");
                (EventType::Normal, reason, message)
            }
        };
        self.send(stack, transitions.into_iter().map(note).collect()).await;
    }

    async fn send(&self, stack: &Object, notes: Vec<Note>) {
        if !self.write_deadline.is_open() {
            return;
        }
        let regarding = ObjectReference {
            api_version: Some(STACK.api_version.into()),
            kind: Some(STACK.name.into()),
            name: Some(stack.name().into()),
            uid: Some(stack.uid().into()),
            ..ObjectReference::default()
        };
        let publish = async |(type_, reason, note): Note| {
            // The recorder merges events whose reason and action are equal, whatever their notes say.
            let action = format!("Reconcile-{}", digest(&note, 8));
            let event = Event { type_, reason, action, note: Some(shorten(&note, 1000)), secondary: None };
            if let Err(error) = self.recorder.publish(&event, &regarding).await {
                tracing::debug!(%error, "could not publish an event");
            }
        };
        let all = futures::stream::iter(notes).for_each_concurrent(MOST_CHANGES, publish);
        let _ = tokio::time::timeout(Duration::from_secs(5), all).await;
    }
}
