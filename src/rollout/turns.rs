//! Which pools' rollouts may go on: those that come after no pool that is still busy, and no more than `concurrency`.

use super::draft::{Draft, Wait};
use super::health::Alarming;
use super::running::Running;
use crate::model::listing;
use crate::model::observed::Observed;

/// Sets what each rollout waits for. Only one loop hands out turns, the one that has `seen`, so that two cannot each
/// take the last.
pub(super) fn take(drafts: &mut [Draft], seen: Option<&Observed>) {
    let approved_at = |place: usize| drafts[place].record.running.as_ref().map(Running::approved_at);
    let mut order = Vec::from_iter((0..drafts.len()).filter_map(|place| Some((approved_at(place)?, place))));
    order.sort();
    for (_, place) in order {
        let draft = &drafts[place];
        let wait = match draft.own_wait() {
            window @ (None | Some(Wait::Window(_))) => for_others(draft, drafts).map(Wait::Turn).or(window),
            own => own,
        };
        let draft = &mut drafts[place];
        if let Some((running, seen)) = draft.record.running.as_mut().filter(|it| it.queued && wait.is_none()).zip(seen)
        {
            // Once a pin has moved, every launch is from the new release. So its alarms count before the first step.
            let plan = draft.plan.iter().flatten().find(|_| running.release.is_some());
            running.alarm = plan.and_then(|plan| Alarming::of(&plan.alarms, seen)).map(|alarming| alarming.text());
            running.queued = running.alarm.is_some();
        }
        draft.wait = wait;
    }
}

fn for_others(draft: &Draft, all: &[Draft]) -> Option<String> {
    let running = draft.record.running.as_ref().filter(|running| !running.reverts)?;
    let first = draft.plan.iter().flatten().flat_map(|plan| draft.intent.and_predecessors(&plan.after));
    let first = Vec::from_iter(first.filter_map(|name| all.iter().find(|other| other.pool.name() == name)));
    if let Some(failed) = first.iter().find(|other| other.record.failed.is_some()) {
        return Some(format!("it comes after pool {}, whose rollout has failed", failed.pool.name()));
    }
    if !running.queued {
        return None;
    }
    let busy = |other: &&Draft| {
        Some(format!("it comes after pool {}, which {}", other.pool.name(), business(other, running)?))
    };
    first.iter().find_map(busy).or_else(|| {
        let has_turn = |other: &&Draft| other.record.running.as_ref().is_some_and(|it| !it.queued && !it.reverts);
        let rolling = Vec::from_iter(all.iter().filter(has_turn).map(|other| other.pool.name()));
        let most = draft.intent.concurrency.filter(|most| rolling.len() >= *most)?;
        Some(format!("spec.rollouts.concurrency is {most}, and it waits for {}", listing(rolling)))
    })
}

/// Why a pool has not finished. A release that is only offered to it holds up no edit of a later pool.
fn business(pool: &Draft, later: &Running) -> Option<&'static str> {
    match () {
        () if pool.record.running.is_some() => Some("is still rolling"),
        () if pool.has_stake() && (pool.offer().is_none() || later.release.is_some()) => Some("waits for an approval"),
        () if pool.has_drift() => Some("still has drifted nodes"),
        () if pool.record.before.is_some() || !pool.is_ready => {
            Some("Karpenter has yet to find ready and free of drift")
        }
        () => None,
    }
}
