//! The ids that `kfs approve` takes a pool's name, or `--all`, to stand for. No I/O.

use crate::api::{RolloutState, RolloutStatus, StackStatus};
use crate::model::{Problem, Reason, Result, listing, progress};
use crate::rollout::id;

/// Every rollout that waits for a yes. A failure is gone on from only by name.
pub fn all(status: &StackStatus) -> Vec<String> {
    let rollouts = status.node_pools.iter().filter_map(|pool| pool.rollout.as_ref()).chain(&status.orphaned_instances);
    let waits = |rollout: &&RolloutStatus| rollout.state == RolloutState::Pending && !rollout.approved;
    rollouts.filter(waits).map(|rollout| rollout.id.clone()).collect()
}

/// Whether a word is taken as it is. A pool may have a name that looks like an id.
pub fn is_id(word: &str, status: &StackStatus) -> bool {
    (id::pool_of(word).is_some() || id::is_set(word)) && !status.node_pools.iter().any(|pool| pool.name == word)
}

/// The id that lets a pool's rollout start, or go on after a failure.
pub fn of_pool(name: &str, status: &StackStatus) -> Result<String> {
    let Some(pool) = status.node_pools.iter().find(|pool| pool.name == name) else {
        let pools = listing(status.node_pools.iter().map(|pool| &pool.name));
        let fix = format!("name a pool ({pools}), or give an id, which is a pool's name and 8 hex digits");
        return Err(Problem::stalled(
            Reason::NodePoolNotFound,
            format!("{name:?} is no pool of the stack, and no id"),
            fix,
        ));
    };
    let nothing = |why: String| {
        Problem::stalled(
            Reason::NothingToApprove,
            format!("pool {name} waits for no approval: {why}"),
            "see `kfs status`",
        )
    };
    match pool.rollout.as_ref().ok_or_else(|| nothing("it has no rollout".into()))? {
        RolloutStatus { retry_id: Some(id), .. } | RolloutStatus { id, state: RolloutState::Pending, .. } => {
            Ok(id.clone())
        }
        other => Err(nothing(format!("its rollout is {}", progress::brief(other)))),
    }
}
