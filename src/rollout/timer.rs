//! The timed lift: a budget of zero that applies all year but for twenty minutes, so that a pool is held again by
//! itself if no operator renews it.

use jiff::civil::date;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::model::fields::{items, text};
use crate::model::pool::Budget;

/// Karpenter's limit for one pool.
pub const MOST_BUDGETS: usize = 50;
const LONGEST_LIFT: SignedDuration = SignedDuration::from_mins(14);
const RENEWED_WITHIN: SignedDuration = SignedDuration::from_mins(7);
/// It opens well before it is written, since Karpenter has a clock of its own.
const OPEN_MINUTES: i64 = 20;

/// When a lift is to end that `current` has ended so far, and that must not outlast `limit`.
pub(super) fn end(current: Option<Timestamp>, limit: Timestamp, now: Timestamp) -> Timestamp {
    let kept = current.filter(|end| now < renewal(*end));
    let end = kept.unwrap_or(now.saturating_add(LONGEST_LIFT).unwrap_or(now)).min(limit).as_second();
    Timestamp::from_second(end - end.rem_euclid(60)).unwrap_or(now)
}

pub(super) fn renewal(end: Timestamp) -> Timestamp {
    end.saturating_sub(RENEWED_WITHIN).unwrap_or(end)
}

/// The duration has a leading zero, by which it is told from any budget of a user's.
fn budget(reasons: &[&str], end: Timestamp) -> Value {
    let at = end.to_zoned(TimeZone::UTC).datetime();
    let same_day = |year| date(year, 1, 1).with().month(at.month()).day(at.day()).build().ok();
    let last = (at.year().saturating_sub(8).max(1)..at.year()).rev().find_map(same_day).unwrap_or(at.date());
    json!({
        "nodes": "0",
        "reasons": reasons,
        "schedule": format!("{} {} {} {} *", at.minute(), at.hour(), at.day(), at.month()),
        "duration": format!("0{}m", at.date().duration_since(last).as_mins() - OPEN_MINUTES),
    })
}

fn is_timer(budget: &Value) -> bool {
    let minutes = text(&budget["duration"]).strip_prefix('0').and_then(|rest| rest.strip_suffix('m'));
    budget["nodes"] == "0" && minutes.and_then(|minutes| minutes.parse::<i64>().ok()) > Some(364 * 24 * 60)
}

pub(super) fn taken_from(disruption: &Value) -> Value {
    let mut without = disruption.clone();
    if let Some(Value::Array(budgets)) = without.get_mut("budgets") {
        budgets.retain(|budget| !is_timer(budget));
    }
    without
}

/// A full list has no room for it.
pub(super) fn added_to(mut disruption: Value, reasons: &[&str], end: Timestamp) -> Value {
    if let Some(Value::Array(budgets)) = disruption.get_mut("budgets")
        && budgets.len() < MOST_BUDGETS
        && !reasons.is_empty()
    {
        budgets.push(budget(reasons, end));
    }
    disruption
}

/// Whether a pool's spec has a timed lift that has yet to end.
pub(super) fn is_open(spec: &Value, now: Timestamp) -> bool {
    let timers = items(&spec["disruption"]["budgets"]).iter().filter(|budget| is_timer(budget));
    timers.filter_map(|timer| Budget::deserialize(timer).ok()).any(|timer| timer.applies_until(now).is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hold_is_back_within_a_quarter_of_an_hour_on_any_day() {
        for day in ["2026-06-01", "2026-12-31", "2028-02-28", "2028-02-29", "2028-03-01", "2029-02-28"] {
            let now: Timestamp = format!("{day}T23:50:30Z").parse().unwrap();
            let own = json!({"budgets": [{"nodes": "0", "schedule": "0 0 1 1 *", "duration": "525580m"}]});
            let lifted = added_to(own.clone(), &["Drifted"], end(None, Timestamp::MAX, now));
            let is_open_after =
                |minutes| is_open(&json!({"disruption": lifted}), now + SignedDuration::from_mins(minutes));
            assert_eq!([-30, -5, 0, 13, 14, 300 * 24 * 60].map(is_open_after), [false, true, true, true, false, false]);
            assert_eq!(taken_from(&lifted), own);
        }
    }

    #[test]
    fn a_lift_is_renewed_halfway_and_never_outlasts_its_window() {
        let minute = |minute: i64| Timestamp::from_second(minute * 60).unwrap();
        assert_eq!(end(Some(minute(14)), Timestamp::MAX, minute(6)), minute(14));
        assert_eq!(end(Some(minute(14)), Timestamp::MAX, minute(7)), minute(21));
        assert_eq!(end(Some(minute(14)), minute(10), minute(1)), minute(10));
    }
}
