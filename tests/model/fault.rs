//! Faults to plant in the operator, so that the model shows that it can fail.

use kfs::api::marks;
use kfs::model::Object;
use kfs::rollout::{Decision, End};
use serde_json::{Value, json};

use crate::server::with_record;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    LiftsOnAStaleRead,
    WritesWithoutTheVersion,
    EditsBeforeItHolds,
    DropsTheConsolidationHold,
    ForgetsTheBook,
    ResetsTheCounter,
    TrustsAnyRecord,
    Overlooks(End),
}

impl Fault {
    /// The pool that `decide` is shown.
    pub fn misread(self, pool: &Object) -> Object {
        let stored = pool.annotation(marks::ROLLOUT).and_then(|record| serde_json::from_str::<Value>(record).ok());
        let record = match (self, stored) {
            (Self::ResetsTheCounter, None) => json!({"counter": 0}),
            (Self::ForgetsTheBook, Some(mut record)) => {
                record["approvals"] = json!({});
                record
            }
            (Self::TrustsAnyRecord, Some(mut record)) => {
                record["generation"] = pool.generation().into();
                record
            }
            _ => return pool.clone(),
        };
        with_record(&with_record(pool, None, ""), Some(&record.to_string()), marks::HOLDS_MANAGER)
    }

    pub fn skips(self, decision: &Decision) -> bool {
        decision.ended.as_ref().is_some_and(|(_, end)| self == Self::Overlooks(*end))
    }
}
