//! What a pass has to say of the stack's strategies, whether or not a rollout runs.

use std::collections::BTreeSet;

use crate::api::StackSpec;
use crate::aws::{Aws, alarms};
use crate::desired::strategy;
use crate::model::{Problem, Reason, listing};
use crate::reconcile::executor::Writer;

pub async fn check(out: Writer<'_>, aws: &Aws, spec: &StackSpec) {
    strategy::check(spec).into_iter().for_each(|problem| out.note(problem));
    let of_pools = spec.pools().into_iter().filter_map(|pool| pool.strategy.or(&spec.rollouts.strategy).alarms);
    let names: BTreeSet<String> = of_pools.flatten().collect();
    if names.is_empty() {
        return;
    }
    match out.excuse("whether the strategies' alarms exist", alarms::missing(aws, &names).await.map_err(Problem::from))
    {
        Ok(Some(missing)) if !missing.is_empty() => {
            let cause = format!("no step will pass while CloudWatch has no alarm {}", listing(missing));
            out.warn(
                Problem::waiting(Reason::AlarmNotFound, cause).fixed_by("create it, or take it out of the strategy"),
            );
        }
        Ok(_) => {}
        Err(problem) if problem.is_stalled() => out.note(problem),
        Err(problem) => out.warn(problem),
    }
}
