//! In which order the pools would roll, and the least time that their soaks and windows make that take. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use crate::model::forecast::{Staging, Timetable};
use crate::rollout::Plan;

/// A pool with nodes to replace.
pub struct Entry<'a> {
    pub pool: &'a str,
    pub nodes: usize,
    pub plan: Option<Plan>,
    /// All that it comes after, however indirectly.
    pub predecessors: BTreeSet<&'a str>,
}

impl Entry<'_> {
    pub fn staging(&self, now: Timestamp) -> Option<Staging> {
        let plan = self.plan.as_ref()?;
        let open_until = plan.open_until(now).filter(|_| plan.has_windows());
        Some(Staging {
            steps: plan.counts(self.nodes),
            soak_seconds: plan.soak.as_secs(),
            after: plan.after.clone(),
            alarms: plan.alarms.clone(),
            on_failure: plan.on_failure,
            next_window: plan.next_window(open_until.unwrap_or(now)),
            window_open_until: open_until,
            least_seconds: self.end(now).duration_since(now).as_secs(),
        })
    }

    /// When it would end if nodes were replaced in no time. A step begins only within a window.
    fn end(&self, start: Timestamp) -> Timestamp {
        let Some(plan) = &self.plan else { return start };
        plan.counts(self.nodes).iter().fold(start, |at, _| {
            let begins = if plan.open_until(at).is_some() { at } else { plan.next_window(at).unwrap_or(at) };
            begins.checked_add(plan.soak).unwrap_or(begins)
        })
    }

    fn soaks(&self) -> i64 {
        let of =
            |plan: &Plan| plan.soak.as_secs().saturating_mul(plan.counts(self.nodes).len().try_into().unwrap_or(0));
        self.plan.as_ref().map_or(0, of)
    }
}

/// `None` if nothing stages them.
pub fn of(entries: &[Entry], concurrency: Option<usize>, now: Timestamp) -> Option<Timetable> {
    if entries.is_empty() || (concurrency.is_none() && entries.iter().all(|entry| entry.plan.is_none())) {
        return None;
    }
    // A pool has more predecessors than any of them has.
    let mut sorted = Vec::from_iter(entries);
    sorted.sort_by_key(|entry| (entry.predecessors.len(), entry.pool));
    let (mut placed, mut order) = (BTreeMap::<&str, (usize, Timestamp)>::new(), Vec::<Vec<String>>::new());
    for entry in sorted {
        let before = entry.predecessors.iter().filter_map(|pool| placed.get(pool));
        let (wave, start) = before.fold((0, now), |(wave, start), (its, end)| (wave.max(its + 1), start.max(*end)));
        placed.insert(entry.pool, (wave, entry.end(start)));
        order.resize(order.len().max(wave + 1), Vec::new());
        order[wave].push(entry.pool.into());
    }
    let longest_chain = placed.values().map(|(_, end)| end.duration_since(now)).max().unwrap_or(SignedDuration::ZERO);
    let all_soaks = entries.iter().map(Entry::soaks).fold(0, i64::saturating_add);
    let in_turns = concurrency.and_then(|most| all_soaks.checked_div(most.try_into().ok()?)).unwrap_or_default();
    Some(Timetable { order, concurrency, least_seconds: longest_chain.as_secs().max(in_turns) })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// A Friday noon.
    const NOW: &str = "2026-01-02T12:00:00Z";

    fn entry<'a>(pool: &'a str, nodes: usize, strategy: Value, predecessors: &[&'a str]) -> Entry<'a> {
        let plan = Plan::of(pool, &serde_json::from_value(strategy).unwrap(), &Default::default());
        Entry { pool, nodes, plan: plan.map(Result::unwrap), predecessors: predecessors.iter().copied().collect() }
    }

    #[test]
    fn soaks_add_up_along_the_order_and_under_a_concurrency() {
        let staged = || json!({"steps": [1, "25%"], "soak": "10m"});
        let entries = [
            entry("production", 8, staged(), &["staging", "idle"]),
            entry("staging", 1, staged(), &[]),
            entry("batch", 2, staged(), &[]),
            entry("plain", 5, json!({}), &[]),
        ];
        let [free, in_turns] = [None, Some(1)].map(|most| of(&entries, most, NOW.parse().unwrap()).unwrap());
        assert_eq!(free.order, [vec!["batch", "plain", "staging"], vec!["production"]]);
        assert_eq!((free.least_seconds, in_turns.least_seconds), (40 * 60, 60 * 60));
        assert_eq!(of(&entries[3..], None, NOW.parse().unwrap()), None);
    }

    #[test]
    fn a_step_that_misses_its_window_waits_for_the_next() {
        let windows = json!([{"schedule": "0 2 * * 1-4", "duration": "90m"}]);
        let pool = entry("a", 8, json!({"steps": [1, 2], "soak": "1h", "windows": windows}), &[]);
        let staging = pool.staging(NOW.parse().unwrap()).unwrap();
        assert_eq!((staging.steps, staging.next_window), (vec![1, 2, 8], "2026-01-05T02:00:00Z".parse().ok()));
        // Two steps on Monday, and the third ends on Tuesday at three.
        assert_eq!(staging.least_seconds, (3 * 24 + 15) * 3600);
    }
}
