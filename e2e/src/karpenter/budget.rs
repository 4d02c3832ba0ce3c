//! Disruption budgets.

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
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

/// `None` if the schedule cannot be read.
fn is_active(budget: &Value, now: Timestamp) -> Option<bool> {
    let Some(schedule) = budget["schedule"].as_str() else {
        return Some(true);
    };
    let schedule = match schedule {
        "@hourly" => "0 * * * *",
        "@daily" | "@midnight" => "0 0 * * *",
        "@weekly" => "0 0 * * 0",
        "@monthly" => "0 0 1 * *",
        "@yearly" | "@annually" => "0 0 1 1 *",
        cron => cron,
    };
    let mut schedule = schedule.to_lowercase();
    for (number, day) in ["sun", "mon", "tue", "wed", "thu", "fri", "sat"].iter().enumerate() {
        schedule = schedule.replace(day, &number.to_string());
    }
    let fields = schedule.split_whitespace().map(cron_values).collect::<Option<Vec<_>>>()?;
    let [minutes, hours, days, months, weekdays] = fields.as_slice() else {
        return None;
    };
    Some((0..duration(&budget["duration"])?.as_mins()).any(|ago| {
        let time = TimeZone::UTC.to_datetime(now - SignedDuration::from_mins(ago));
        minutes.contains(&time.minute())
            && hours.contains(&time.hour())
            && days.contains(&time.day())
            && months.contains(&time.month())
            && weekdays.contains(&time.weekday().to_sunday_zero_offset())
    }))
}

fn cron_values(field: &str) -> Option<Vec<i8>> {
    let mut values = Vec::new();
    for part in field.split(',') {
        let (range, step) = part.split_once('/').unwrap_or((part, "1"));
        let (first, last) = if range == "*" { ("0", "59") } else { range.split_once('-').unwrap_or((range, range)) };
        let step = step.parse().ok().filter(|step| *step > 0)?;
        values.extend((first.parse::<i8>().ok()?..=last.parse().ok()?).step_by(step));
    }
    Some(values)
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
}
