//! Disruption budgets.

use croner::parser::{CronParser, Seconds, Year};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::Value;

use crate::json::{duration, items, text};

/// How many of a pool's `nodes` may be disrupted for `reason` at `now`. With no matching budget, all.
pub fn allowed(budgets: &Value, reason: &str, nodes: usize, now: Timestamp) -> usize {
    items(budgets)
        .iter()
        .filter(|budget| budget["reasons"].is_null() || items(&budget["reasons"]).contains(&reason.into()))
        .map(|budget| match is_active(budget, now) {
            Some(true) => size(text(&budget["nodes"]), nodes).unwrap_or(0),
            Some(false) => usize::MAX,
            None => 0,
        })
        .min()
        .unwrap_or(usize::MAX)
}

fn size(budget: &str, nodes: usize) -> Option<usize> {
    match budget.strip_suffix('%') {
        Some(percent) => Some((percent.parse::<usize>().ok()? * nodes).div_ceil(100)),
        None => budget.parse().ok(),
    }
}

/// Whether the schedule fired within the last `duration`. `None` if either cannot be read.
pub fn is_active(budget: &Value, now: Timestamp) -> Option<bool> {
    let Some(schedule) = budget["schedule"].as_str() else {
        return Some(true);
    };
    let since = Timestamp::from_second(now.as_second()).ok()?.checked_sub(duration(&budget["duration"])?).ok()?;
    let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).sloppy_ranges(true).build();
    let cron = parser.parse(&schedule.replace("@midnight", "@daily").replace('?', "*")).ok()?;
    Some(cron.find_next_occurrence(&since.to_zoned(TimeZone::UTC), false).ok()?.timestamp() <= now)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_smallest_active_budget_for_drift_wins() {
        let monday_noon = "2026-01-05T12:00:00Z".parse().unwrap();
        let allowed = |budgets| allowed(&budgets, "Drifted", 11, monday_noon);
        let frozen = |schedule| json!([{"nodes": "3"}, {"nodes": "0", "schedule": schedule, "duration": "8h"}]);
        assert_eq!(allowed(json!([{"nodes": "10%"}])), 2);
        assert_eq!(allowed(json!([{"nodes": "5"}, {"nodes": "0", "reasons": ["Drifted"]}])), 0);
        assert_eq!(allowed(json!([{"nodes": "0", "reasons": ["Empty"]}])), usize::MAX);
        assert_eq!(allowed(frozen("0 9 * * mon-fri")), 0);
        assert_eq!(allowed(frozen("@daily")), 3);
        assert_eq!(allowed(frozen("now and then")), 0);
    }

    #[test]
    fn a_yearly_budget_leaves_a_gap_before_it_fires() {
        let budget = json!({"nodes": "0", "schedule": "41 7 26 12 *", "duration": "0525581m"});
        let at = |time: &str| is_active(&budget, format!("2026-12-26T{time}Z").parse().unwrap()).unwrap();
        assert_eq!(["07:21:59", "07:22:00", "07:40:59", "07:41:00"].map(at), [true, false, false, true]);
    }

    #[test]
    fn a_day_of_the_month_and_a_day_of_the_week_are_alternatives() {
        let monday_noon = "2026-01-05T12:00:00Z".parse().unwrap();
        let at = |schedule| is_active(&json!({"schedule": schedule, "duration": "1h"}), monday_noon).unwrap();
        assert_eq!(
            ["0 12 9 jan mon", "0 12 5 * fri", "0 12 9 * *", "0 12 ? * fri"].map(at),
            [true, true, false, false]
        );
    }
}
