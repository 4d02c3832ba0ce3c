//! What the status says of a pool's rollout.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::decision::count;
use super::draft::{Draft, Wait};
use super::intent::is_paused;
use super::nodes::Way;
use super::running::Running;
use super::steps::Steps;
use crate::api::{RolloutState, RolloutStatus};
use crate::desired::pools;
use crate::model::{Claim, Problem, Reason};

pub const CONSOLIDATION: &str = "Consolidation";
pub const AMI_RELEASE: &str = "AMIRelease";
pub const RETIREMENT: &str = "Retirement";

impl Draft<'_> {
    /// The nodes that are still to go, and why.
    pub fn stake(&self) -> (i64, BTreeSet<String>) {
        let running = self.record.running.as_ref();
        if self.offer().is_some() || running.is_some_and(|running| running.release.is_some() && !running.reverts) {
            return (count(self.claims.len()), [AMI_RELEASE.into()].into());
        }
        let is_drifted = |claim: &Claim| match running {
            Some(_) => claim.drift.is_some(),
            None => claim.awaits_replacement() && self.modes.drift,
        };
        let is_exposed = |claim: &Claim| {
            self.record.consolidation.waits() && !claim.deleting && running.is_none_or(|running| running.is_old(claim))
        };
        let (mut causes, mut nodes) = (BTreeSet::new(), 0);
        for claim in self.claims {
            let own = match self.is_listed() {
                true => {
                    [claim.drift.as_deref().filter(|_| is_drifted(claim)), is_exposed(claim).then_some(CONSOLIDATION)]
                }
                false => [Some(RETIREMENT), None],
            };
            nodes += i64::from(own != [None, None]);
            causes.extend(own.into_iter().flatten());
        }
        (nodes, causes.into_iter().map(Into::into).collect())
    }

    pub fn rollout(&self, is_approved: bool) -> Option<RolloutStatus> {
        if let Some(failed) = &self.record.failed {
            let message = self.failure().map(|problem| problem.cause);
            let (state, nodes, retry_id) = (RolloutState::Failed, self.stake().0, self.pending().map(Into::into));
            return Some(RolloutStatus { state, nodes, message, retry_id, ..failed.rollout.clone() });
        }
        if let Some(running) = &self.record.running {
            return Some(self.shown(running));
        }
        let id = self.pending().filter(|_| self.has_stake())?.into();
        let message = match self.offer() {
            _ if is_approved => Some(
                "approved; it starts once Karpenter is up to date and has found the pool and its class ready".into(),
            ),
            _ if is_paused(self.pool) => Some(self.resume_hint()),
            offer => offer.map(|offer| format!("{} is offered", offer.alias)),
        };
        // Nobody needs to approve it, so it must not count as waiting for that.
        let state = if self.approves_itself() { RolloutState::Queued } else { RolloutState::Pending };
        let (nodes, causes) = self.stake();
        Some(RolloutStatus {
            id,
            state,
            nodes,
            causes: causes.into_iter().collect(),
            message,
            ..RolloutStatus::default()
        })
    }

    /// Its failure, with the evidence, and the ways on from there.
    pub fn failure(&self) -> Option<Problem> {
        let (failed, pool) = (self.record.failed.as_ref()?, self.pool.name());
        let RolloutStatus { id, step, steps, message, .. } = &failed.rollout;
        let (step, steps) = (step.unwrap_or(1), steps.unwrap_or(1));
        let cause =
            format!("rollout {id} has failed at step {step} of {steps}: {}", message.as_deref().unwrap_or_default());
        let (cause, fix) = match (&failed.reverted_to, self.pending()) {
            (Some(alias), pending) => (
                format!("{cause}. Its nodes are back on {alias}, and the release that failed is not offered again"),
                match self.offer().zip(pending) {
                    Some((offer, id)) => {
                        format!("run `kfs resume {pool}` to clear this, or approve {id} for {}", offer.alias)
                    }
                    None => format!("run `kfs resume {pool}` to clear this, or wait for a newer release"),
                },
            ),
            (None, None) => {
                let waits_for = self.record.running.as_ref().and_then(|it| it.steps.as_ref()?.waits_for.as_ref());
                let why = waits_for.map(|why| format!(", but {why}")).unwrap_or_default();
                (format!("{cause}. It is being reverted{why}"), "wait until that has ended".into())
            }
            (None, Some(retry)) => {
                let go_on = format!("to go on, approve {retry}");
                (cause, failed.way_back.as_ref().map_or(go_on.clone(), |back| format!("{back}; or, {go_on}")))
            }
        };
        Some(Problem::stalled(Reason::RolloutFailed, cause, fix).at(pools::path(pool)))
    }

    fn resume_hint(&self) -> String {
        format!("the pool is paused until `kfs resume {}`", self.pool.name())
    }

    pub fn shown(&self, running: &Running) -> RolloutStatus {
        let (plan, not_begun) = (self.plan.as_ref().and_then(|plan| plan.as_ref().ok()), Steps::default());
        let (steps, mut nodes) = (running.steps.as_ref().unwrap_or(&not_begun), self.nodes(running));
        if running.release.is_some() {
            nodes.way = Way::DriftOrConsolidation;
        }
        let soak_ends = plan.and_then(|plan| steps.soak_ends(plan)).filter(|end| *end > self.now);
        let (state, message, next_at) = match (&self.wait, &running.release) {
            (Some(Wait::Paused), _) => (RolloutState::Paused, Some(self.resume_hint()), None),
            (Some(Wait::Invalid(why)), _) => (RolloutState::Blocked, Some(why.clone()), None),
            (Some(Wait::Turn(why)), _) => (RolloutState::Queued, Some(why.clone()), None),
            _ if steps.is_stuck => (RolloutState::Blocked, steps.waits_for.clone(), None),
            _ if soak_ends.is_some() => {
                (RolloutState::Soaking, soak_ends.map(|end| format!("healthy, and soaking until {end}")), soak_ends)
            }
            (Some(Wait::Window(next)), _) if steps.is_replacing() || steps.waits_for.is_none() => {
                let opens = next.map(|next| format!(", which opens at {next}")).unwrap_or_default();
                (RolloutState::Queued, Some(format!("it waits for its next window{opens}")), *next)
            }
            _ if running.alarm.is_some() => (RolloutState::Blocked, running.alarm.clone(), None),
            _ if running.queued => (RolloutState::Queued, Some("it is about to get its turn".into()), None),
            (_, Some(release)) => {
                let why = format!("class {} is moving to {}, for which SSM must answer", release.class, release.to);
                (RolloutState::Queued, Some(why), None)
            }
            _ => {
                let replacing = (steps.has_begun() && steps.is_replacing())
                    .then(|| "Karpenter is replacing the step's nodes".into());
                (RolloutState::Rolling, steps.waits_for.clone().or(replacing), None)
            }
        };
        let ((step, of), (left, causes)) = (plan.map_or((1, 1), |plan| steps.place(&nodes, plan)), self.stake());
        RolloutStatus {
            id: running.id.clone(),
            state,
            nodes: left,
            causes: Vec::from_iter(if causes.is_empty() { running.origin.causes.clone() } else { causes }),
            message,
            step: Some(count(step)),
            steps: Some(count(of)),
            replaced: Some(count(nodes.replaced)),
            started_at: Some(Time(running.approved_at())),
            next_at: next_at.map(Time),
            ..RolloutStatus::default()
        }
    }
}
