//! Replaces a busy node with a cheaper one, and removes the nodes that no pod needs.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use kube::ResourceExt;
use kube::api::DynamicObject;

use super::cache::label;
use super::memory::Tenancy;
use super::pass::Pass;
use super::provisioning::replicas;
use super::scheduler::{Ceiling, Launch};
use super::shared::Cause;
use super::{conditions, names};
use crate::catalog::InstanceType;
use crate::json::duration;
use crate::labels::INSTANCE_TYPE;

/// How long a node is kept for pods that may be on their way to it.
const NOMINATION: Duration = Duration::from_secs(5);

impl Pass<'_> {
    pub async fn consolidate(&mut self) {
        let mut claims = self.cluster.our_claims();
        claims.retain(|claim| conditions::is_true(claim, "Initialized"));
        self.note_tenancies(&claims);
        claims.sort_by_key(|claim| self.memory.tenancies[&claim.name_any()].pods.len());
        for claim in claims {
            let outcome = self.consolidate_claim(&claim).await;
            self.check(outcome);
        }
    }

    fn note_tenancies(&mut self, claims: &[Arc<DynamicObject>]) {
        let mut known = std::mem::take(&mut self.memory.tenancies);
        for claim in claims {
            let pods: BTreeSet<_> = self.movable_pods(claim).iter().filter_map(|pod| pod.uid()).collect();
            let same = known.remove(&claim.name_any()).filter(|tenancy| tenancy.pods == pods);
            self.memory
                .tenancies
                .insert(claim.name_any(), same.unwrap_or_else(|| Tenancy { pods, since: Instant::now() }));
        }
    }

    async fn consolidate_claim(&mut self, claim: &Arc<DynamicObject>) -> Result<()> {
        let Some((pool, node)) = self.candidate(claim) else {
            return Ok(());
        };
        let Some((cause, launches)) = self.saving(claim, &pool) else {
            return Ok(());
        };
        if self.may_disrupt(claim, &pool, &node, cause).await? {
            self.replace(claim, &pool, &node, launches, cause).await?;
        }
        Ok(())
    }

    /// Why the cluster would be cheaper without the claim, and what to launch in its place.
    fn saving(&self, claim: &DynamicObject, pool: &DynamicObject) -> Option<(Cause, Vec<Launch>)> {
        let (disruption, pods) = (&pool.data["spec"]["disruption"], self.movable_pods(claim));
        // `Never` is no duration.
        let patience = duration(&disruption["consolidateAfter"])?.unsigned_abs();
        let quiet = self.memory.tenancies[&claim.name_any()].since.elapsed();
        let cause = if pods.is_empty() { Cause::Empty } else { Cause::Underutilized };
        if replicas(pool).is_some()
            || quiet < patience
            || (cause == Cause::Underutilized && disruption["consolidationPolicy"] == "WhenEmpty")
        {
            return None;
        }
        let mut scheduler = self.scheduler(Some(claim));
        for pod in self.homeless_pods() {
            let _stuck = scheduler.place(&pod);
        }
        // Other pods count on this node.
        if !scheduler.launches.is_empty() {
            return None;
        }
        scheduler.ceiling = Some(self.ceiling(claim)?);
        pods.iter().try_for_each(|pod| scheduler.place(pod)).ok()?;
        let saves = match scheduler.launches.len() {
            0 => self.shared.state().removes_spare_nodes && quiet >= NOMINATION,
            launches => launches == 1,
        };
        saves.then_some((cause, scheduler.launches))
    }

    fn ceiling(&self, claim: &DynamicObject) -> Option<Ceiling> {
        let capacity_type = label(claim, names::CAPACITY_TYPE);
        Some(Ceiling {
            price: InstanceType::named(label(claim, INSTANCE_TYPE))?.price(capacity_type),
            allows_spot: capacity_type != "spot" || self.leader.has_gate("SpotToSpotConsolidation"),
        })
    }
}
