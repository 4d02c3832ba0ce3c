//! The interruption queue and its rules.

use super::infra::Infra;
use crate::aws::{self, queue, rule};
use crate::desired::facts::Cluster;
use crate::desired::interruption::{Queue, rules};
use crate::desired::names::Names;
use crate::desired::versions::NEWEST;
use crate::model::{Problem, Reason, Result};
use crate::reconcile::resolve::Goal;

/// Whether Karpenter may be pointed at the queue. It deletes what it reads, so never at someone else's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Ready,
    /// The queue is there, but not every event reaches it yet.
    Unwired,
    NotYet,
    Refused,
}

pub async fn run(infra: Infra<'_>, goal: &Goal) -> Outcome {
    let Some(wanted) = &goal.queue else { return Outcome::Ready };
    if let Err(problem) = ensure_queue(infra, goal, wanted).await {
        let outcome = if problem.is_stalled() { Outcome::Refused } else { Outcome::NotYet };
        infra.out.note(problem);
        return outcome;
    }
    if wanted.owned {
        for rule in rules(&goal.cluster, goal.newest_version(), &wanted.arn) {
            let ensure = async {
                let live = rule::observe(infra.aws, &rule.name).await?;
                infra.out.write_aws(rule::diff(&rule, &goal.tags, live.as_ref())?).await
            };
            infra.out.check(ensure.await);
        }
    }
    if infra.out.is_clear() { Outcome::Ready } else { Outcome::Unwired }
}

async fn ensure_queue(infra: Infra<'_>, goal: &Goal, wanted: &Queue) -> Result<()> {
    infra.out.report(|report| report.aws.queue_name = Some(wanted.name.clone()));
    if wanted.owned {
        infra.books.remember(|ledger| ledger.queue = true).await?;
        let live = queue::observe(infra.aws, &wanted.name).await?;
        infra.out.write_aws(queue::diff(wanted, &goal.tags, live.as_ref())?).await?;
    }
    let url = queue::url(infra.aws, &wanted.name).await?;
    if url.is_none() && !wanted.owned {
        let cause = format!("there is no queue {} in {}", wanted.name, goal.cluster.region);
        return Err(Problem::stalled(Reason::QueueNotFound, cause, "create it, or remove the field")
            .at("spec.interruption.queueName"));
    }
    infra.out.report(|report| report.aws.queue_url = url);
    Ok(())
}

/// Removes the stack's own rules and queue.
pub async fn remove(infra: Infra<'_>, cluster: &Cluster) -> Result<()> {
    for rule in rules(cluster, NEWEST, "") {
        if let Some(live) = rule::observe(infra.aws, &rule.name).await?.filter(|live| aws::is_ours(&live.tags)) {
            infra.out.write_aws(rule::removal(&rule.name, &live)).await?;
        }
    }
    let name = Names::of(cluster).queue();
    let live = queue::observe(infra.aws, &name).await?.filter(|live| aws::is_ours(&live.tags));
    infra.out.write_aws(live.map(|live| queue::removal(&name, &live))).await?;
    infra.books.remember(|ledger| ledger.queue = false).await
}
