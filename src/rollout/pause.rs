//! Pausing and resuming a pool, each as one write that needs no operator.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::aims::Readiness;
use super::book::Book;
use super::decide::{Situation, decide};
use super::intent::Intent;
use super::record::Record;
use crate::api::marks;
use crate::model::{Claims, Object};

/// The merge patch that marks a pool as paused and holds it. It must be written as [`marks::HOLDS_MANAGER`].
pub fn pausing(pool: &Object, claims: &Claims, intent: &Intent, now: Timestamp) -> Value {
    let mut patch = json!({"metadata": {"annotations": {marks::PAUSED: "true"}}});
    let mut paused = pool.clone();
    json_patch::merge(&mut paused.0, &patch);
    let (pools, readiness, book) = (&[paused], &Readiness::default(), &Book::default());
    let outlook = decide(Situation { intent, pools, claims, aims: None, readiness, asks: &[], book, seen: None, now });
    if let Some(edit) = outlook.pools.into_iter().find_map(|decision| decision.edit) {
        let mark = std::mem::replace(&mut patch, edit.patch);
        json_patch::merge(&mut patch, &mark);
    }
    patch
}

/// The merge patch that takes the mark off, and whether it also clears a failure. It lifts nothing: that is left to
/// the operator. A pool that is paused keeps its failure, so that undoing a pause never retries one.
pub fn resuming(pool: &Object, intent: &Intent) -> (Value, bool) {
    let (mut record, is_stored) = Record::of(pool, intent.modes(pool.name()), true);
    let may_clear = is_stored && record.running.is_none() && pool.annotation(marks::PAUSED).is_none();
    match record.failed.take().filter(|_| may_clear) {
        Some(_) => (json!({"metadata": {"annotations": {marks::ROLLOUT: record.annotation()}}}), true),
        None => (json!({"metadata": {"annotations": {marks::PAUSED: null}}}), false),
    }
}
