//! What happens when the stack is deleted. Each pass works out from the cluster how far it has
//! come, so a restart loses nothing.

mod dismantle;
mod drain;

use super::fleet::Fleet;
use super::pass::Pass;
use super::{Stage, holds, rescue};
use crate::api::DeletionPolicy;
use crate::cluster::apply;
use crate::desired::guard;
use crate::model::kinds::{CRD, NODE_POOL, STACK};
use crate::model::{Problem, Reason, Result};

pub async fn run(pass: Pass<'_>) -> Result<()> {
    let mut fleet = Fleet::read(pass.kube()).await?;
    match pass.spec().deletion_policy {
        DeletionPolicy::Retain => retain(pass.stage(Stage::NodePools), &mut fleet).await?,
        DeletionPolicy::Delete => {
            Box::pin(drain::run(pass, &fleet)).await?;
            Box::pin(dismantle::run(pass)).await?;
        }
    }
    for manifest in guard::manifests().into_iter().rev() {
        pass.remove(manifest.key).await?;
    }
    pass.keep_books(apply::finalizing(STACK.named(pass.owner().stack), pass.stack(), false)).await?;
    pass.report(|report| report.released = true);
    Ok(())
}

/// Leaves everything running and held, with no finalizer that would need an operator.
async fn retain(pass: Pass<'_>, fleet: &mut Fleet) -> Result<()> {
    rescue::run(pass, fleet).await?;
    let held = holds::run(pass, fleet, None).await;
    // With its CRD gone a pool cannot be made again; the ledger keeps it for the next stack.
    let rescuing =
        !pass.ledger().rescued_pools.is_empty() && pass.kube().get(&CRD.named(&NODE_POOL.crd_name())).await?.is_some();
    if !held || rescuing || fleet.pools.iter().any(|pool| pool.is_deleting() && pool.has_finalizer()) {
        return Err(Problem::waiting(
            Reason::Releasing,
            "the pools are being made safe before the stack lets go of them",
        ));
    }
    let finalized = fleet.pools.iter().filter(|pool| pool.has_finalizer());
    pass.write(finalized.map(|pool| apply::finalizing(NODE_POOL.named(pool.name()), pool, false))).await.map(drop)
}
