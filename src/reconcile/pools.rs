//! The NodePools that the spec lists, and the start of their approved rollouts.

use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;
use serde_json::Value;

use super::Platform;
use super::checked_write::write_checked;
use super::classes::Progress;
use super::fleet::{Fleet, count, counts, is_managed, record_of};
use super::goal::Goal;
use super::obstacle::obstacle;
use super::pass::Pass;
use crate::api::{NodePool, PoolStatus, RolloutMode, RolloutState, RolloutStatus};
use crate::cluster::apply;
use crate::desired::{Manifest, pools};
use crate::model::rollout::{self, Record};
use crate::model::{Claim, Impact, Object, Problem, Reason, Result};

struct Listed<'a> {
    pool: &'a NodePool,
    live: Option<&'a Object>,
    target: String,
    /// Updated when a rollout starts.
    record: Record,
}

pub async fn run(pass: Pass<'_>, goal: &Goal, fleet: &Fleet, platform: &Platform, classes: &HashMap<String, Progress>) {
    for (pool, manifest) in &goal.pools {
        let live = fleet.pool(&pool.name);
        let mut listed =
            Listed { pool, live, target: goal.target(&pool.name), record: live.map(record_of).unwrap_or_default() };
        // In a preview the hold has not really returned.
        listed
            .record
            .running
            .take_if(|running| running.target != listed.target || !pass.approvals().contains(&running.id));
        let result = match manifest {
            _ if fleet.other_pools.contains(&pool.name) => Err(taken_by_auto_mode(&pool.name)),
            Ok(manifest) => {
                let class = pools::class_of(manifest.spec()).and_then(|class| classes.get(class)).copied();
                converge(pass, goal, platform, &mut listed, manifest, class.unwrap_or(Progress::Missing)).await
            }
            Err(problem) => Err(problem.clone()),
        };
        pass.check(result);
        if live.is_none_or(|live| is_managed(pass, live)) {
            let claims = pass.claims_of(&pool.name);
            let status =
                PoolStatus { rollout: rollout_status(pass, &listed, claims).await, ..counts(&pool.name, claims) };
            pass.report(|report| report.pools.push(status));
        }
    }
}

async fn converge(
    pass: Pass<'_>,
    goal: &Goal,
    platform: &Platform,
    listed: &mut Listed<'_>,
    manifest: &Manifest,
    class: Progress,
) -> Result<()> {
    let Listed { pool, live, .. } = *listed;
    let path = pools::path(&pool.name);
    let diff =
        |record: &Record| apply::diff(&pools::with_rollout(manifest.clone(), pool.rollout, record), live, pass.owner());
    let waiting =
        || Problem::waiting(Reason::WaitingForKarpenter, format!("Karpenter has yet to check pool {}", pool.name));

    if let Some(step) = diff(&listed.record)? {
        if class == Progress::Missing {
            return Err(Problem::waiting(
                Reason::WaitingForNodeClass,
                format!("pool {} waits for its class", pool.name),
            ));
        }
        write_checked(pass, goal, platform, &path, manifest, step).await?;
    } else if let Some(live) = live
        && let Some(id) = listed.pending_id().filter(|id| pass.approvals().contains(id))
    {
        pass.report(|report| report.poll = true);
        // Until Karpenter has seen the target, replacements would be launched from what came before.
        let seen = class == Progress::Settled && live.is_ready_now() && platform.karpenter.rolled_out;
        let now = Timestamp::now();
        if seen && rollout::can_start(pass.claims_of(&pool.name), now) {
            let started = listed.record.start(id, listed.target.clone(), Value::Null, now);
            pass.write(diff(&started)?.map(|step| step.costing(Impact::ReplacesNodes))).await?;
            listed.record = started;
        }
    }

    // The last verdict stands while Karpenter looks again, or each hold and lift would cost the stack its Ready.
    let ready = live.map(|live| live.condition("Ready")).unwrap_or_default();
    match live.and_then(|live| live.failures().find(|verdict| verdict.r#type == "ValidationSucceeded")) {
        Some(verdict) => {
            let cause = format!("Karpenter refuses it: {}", verdict.message.as_str());
            Err(Problem::invalid(path, cause, "correct the field that the message names"))
        }
        None if ready.is_true() => Ok(()),
        None => Err(waiting()),
    }
}

impl Listed<'_> {
    /// The id that would start a rollout now.
    fn pending_id(&self) -> Option<String> {
        let live = self.live.filter(|_| self.pool.rollout == RolloutMode::Manual && self.record.running.is_none())?;
        Some(rollout::id(live.name(), live.uid(), self.record.counter, &self.target))
    }
}

async fn rollout_status(pass: Pass<'_>, listed: &Listed<'_>, claims: &[&Claim]) -> Option<RolloutStatus> {
    let running = listed.record.running.as_ref();
    let drifted =
        || claims.iter().filter(|claim| claim.awaits_replacement() || (running.is_some() && claim.drift.is_some()));
    let causes: BTreeSet<String> = drifted().filter_map(|claim| claim.drift.clone()).collect();
    let (id, state, message) = match running {
        Some(running) => {
            pass.report(|report| report.poll = true);
            let obstacle = pass.check(obstacle(pass, listed.live?).await).flatten();
            (
                running.id.clone(),
                if obstacle.is_some() { RolloutState::Blocked } else { RolloutState::Rolling },
                obstacle,
            )
        }
        None if causes.is_empty() => return None,
        None => (listed.pending_id()?, RolloutState::Pending, None),
    };
    Some(RolloutStatus { id, state, nodes: count(drifted()), causes: causes.into_iter().collect(), message })
}

fn taken_by_auto_mode(name: &str) -> Problem {
    let cause = "a pool of this name uses another provider's class, as those of EKS Auto Mode do";
    Problem::stalled(Reason::Conflict, cause, "choose another name").at(pools::path(name))
}
