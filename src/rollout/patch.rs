//! The one write that brings a pool to what has been decided.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::consent::Consent;
use super::decision::Edit;
use super::draft::Draft;
use super::holds::{self, Holds};
use super::record::Record;
use super::running::End;
use super::{retirement, timer};
use crate::api::marks;
use crate::model::Impact;

impl Draft<'_> {
    /// The holds of the pool while no lift is open.
    fn holds_at_rest(&self) -> Holds {
        // A pool that has become Automatic keeps its hold until it would roll to what the spec says.
        let drift = self.modes.drift || (self.found.holds.drift && !self.is_ready);
        Holds { drift, consolidation: !self.record.consolidation.is_empty() }
    }

    /// The holds that are lifted, and until when. A static pool is retired by scaling it down, and stays held.
    pub fn timer(&self) -> Option<(Holds, Timestamp)> {
        let running = self.record.running.as_ref().filter(|running| !(running.is_retirement() && self.is_static()))?;
        let holds = Holds { drift: self.modes.drift, consolidation: !self.record.consolidation.is_empty() };
        Some((holds, running.until?))
    }

    /// The merge patch of the pool's spec, and whether the pool had the holds that it is to have.
    fn spec_patch(&mut self, after: Holds) -> (Value, bool) {
        let (live, before, timer) = (self.pool.spec(), self.found.holds, self.timer());
        let (is_intact, untimed) = (after.are_in(live), timer::taken_from(&live["disruption"]));
        let mut patch = self.undoing.take();
        let mut disruption = untimed.clone();
        if timer.is_some() && !self.is_listed() && (self.starts || before != after || !retirement::is_marked(live)) {
            patch = retirement::draining();
            disruption = holds::lifted_for_good(before, &untimed);
        } else if !is_intact || (before != after && !(after.lacks_one_of(before) && holds::is_full(&untimed))) {
            // From a full list only the next apply can take a hold, as it has the budget that made room for it.
            disruption = after.added_to(&before.taken_from(&untimed));
        }
        if let Some((lifted, end)) = timer {
            disruption = timer::added_to(disruption, &lifted.reasons(), end);
        }
        if disruption != live["disruption"] {
            patch["disruption"] = disruption;
        }
        (patch, is_intact)
    }

    pub fn edit(&mut self) -> Option<Edit> {
        let (live, before) = (self.pool.spec(), self.found.holds);
        let after = if self.timer().is_some() { Holds::default() } else { self.holds_at_rest() };
        let (patch, is_intact) = self.spec_patch(after);
        let mut spec = live.clone();
        json_patch::merge(&mut spec, &patch);

        self.record.holds = after;
        self.record.generation = self.pool.generation().saturating_add((spec != *live).into());
        let annotation = self.record.annotation();
        // kfs opened the guard for an empty pool, and a node came before the pool went.
        let closes_guard = self.pool.annotation(marks::ALLOW_DELETE) == Some("true")
            && !self.pool.may_take_nodes()
            && !self.intent.takes_nodes
            && self.claims.iter().any(|claim| !claim.deleting);
        if spec == *live && !closes_guard && self.pool.annotation(marks::ROLLOUT) == Some(&annotation) {
            return None;
        }
        // A new pool gets its first record from the pass that knows its target.
        let is_new =
            self.pool.generation() == 1 && self.claims.is_empty() && self.pool.annotation(marks::ROLLOUT).is_none();
        if is_new && self.record.target.is_none() && spec == *live {
            return None;
        }

        let mut patch = if spec == *live { json!({}) } else { json!({"spec": patch}) };
        patch["metadata"]["annotations"][marks::ROLLOUT] = annotation.into();
        if closes_guard {
            patch["metadata"]["annotations"][marks::ALLOW_DELETE] = Value::Null;
        }
        let [was, is] = [&self.found, &self.record].map(|record| {
            record.running.as_ref().and_then(|it| Some((it.until?, it.steps.as_ref().map(|it| it.quota))))
        });
        let opens = is.is_some() && (self.starts || after.lacks_one_of(before));
        let impact = match (opens, self.is_listed()) {
            (false, _) => Impact::None,
            (true, true) => Impact::ReplacesNodes,
            (true, false) => Impact::DeletesNodes,
        };
        let is_repair = !is_intact && self.ended.is_none() && !Record::holds_of(self.pool).are_in(live);
        // Finishing leaves consolidation free for good, which a withdrawal must still be able to prevent.
        let frees = matches!(self.ended, Some((_, End::Finished))) && !self.found.consolidation.is_empty();
        let lifts = self.starts || frees || after.lacks_one_of(before) || (is.is_some() && is != was);
        Some(Edit { patch, lifts, is_repair, impact, consent: Consent::new() })
    }
}
