//! A NodeClaim's way down: taint, evict, then let the Node and the claim go.

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod, Taint};
use kube::api::{DeleteParams, DynamicObject, EvictParams};
use kube::{Api, ResourceExt};
use serde_json::json;

use super::cache::{annotation, is_deleting, label};
use super::conditions::Conditions;
use super::pass::Pass;
use super::shared::{Cause, Termination};
use super::{names, pods};
use crate::json::duration;

impl Pass<'_> {
    pub async fn terminate(&mut self) {
        for claim in self.cluster.our_claims() {
            let outcome = if is_deleting(&*claim) {
                self.record_termination(&claim, Cause::Deleted);
                self.finalize_claim(&claim).await
            } else if self.has_lost_node(&claim) {
                self.delete_claim(&claim, Cause::Deleted).await
            } else {
                continue;
            };
            self.check(outcome);
        }
        for node in self.cluster.nodes.all().iter().filter(|node| is_deleting(&***node)) {
            let outcome = self.finalize_node(node).await;
            self.check(outcome);
        }
    }

    pub async fn delete_claim(&self, claim: &DynamicObject, cause: Cause) -> Result<()> {
        if !is_deleting(claim) {
            self.claims().delete(claim).await?;
            self.record_termination(claim, cause);
        }
        Ok(())
    }

    pub async fn set_disrupted_taint(&self, node: &Arc<Node>, wanted: bool) -> Result<Arc<Node>> {
        let mut taints = node.spec.as_ref().and_then(|spec| spec.taints.clone()).unwrap_or_default();
        if taints.iter().any(|taint| taint.key == names::DISRUPTED_TAINT) == wanted {
            return Ok(node.clone());
        }
        taints.retain(|taint| taint.key != names::DISRUPTED_TAINT);
        taints.extend(wanted.then(disrupted_taint));
        self.nodes().patch(node, json!({"spec": {"taints": taints}})).await
    }

    pub fn record_disrupted(&self, pool: &str) {
        let leaving = self.cluster.claims_of(pool).iter().filter(|claim| self.is_leaving(claim)).count();
        let mut state = self.shared.state();
        let most = state.most_disrupted.entry(pool.to_owned()).or_default();
        *most = leaving.max(*most);
    }

    fn record_termination(&self, claim: &DynamicObject, cause: Cause) {
        let (uid, pool) = (claim.uid().unwrap_or_default(), label(claim, names::POOL));
        if self.shared.state().terminations.iter().all(|known| known.uid != uid) {
            self.record_disrupted(pool);
            self.shared.state().terminations.push(Termination {
                claim: claim.name_any(),
                uid,
                pool: pool.to_owned(),
                cause,
            });
        }
    }

    fn has_lost_node(&self, claim: &DynamicObject) -> bool {
        match self.cluster.node_of(claim) {
            Some(node) => is_deleting(&*node),
            None => {
                claim.data["status"]["nodeName"].is_string() && self.memory.instances.contains_key(&claim.name_any())
            }
        }
    }

    async fn finalize_claim(&mut self, claim: &Arc<DynamicObject>) -> Result<()> {
        let Some(node) = self.cluster.node_of(claim) else {
            if let Some(instance) = self.memory.instances.get(&claim.name_any()) {
                self.aws.end_light_instance(&instance.id);
            }
            self.claims().remove_finalizer(claim, names::FINALIZER).await?;
            self.memory.instances.remove(&claim.name_any());
            return Ok(());
        };
        let mut conditions = Conditions::of(claim);
        conditions.set("Drained", "Unknown", "Draining", "Draining");
        self.claims().set_status(claim, &claim.data["status"], json!({"conditions": conditions.into_value()})).await?;
        self.nodes().delete(&node).await
    }

    async fn finalize_node(&mut self, node: &Arc<Node>) -> Result<()> {
        if label(&**node, names::CLASS).is_empty() {
            return Ok(());
        }
        let node = self.set_disrupted_taint(node, true).await?;
        let mut remaining = self.cluster.pods_on(&node);
        remaining.retain(|pod| pods::is_drained(pod) && !pods::tolerates(pod, &disrupted_taint()));
        if remaining.is_empty() {
            return self.nodes().remove_finalizer(&node, names::FINALIZER).await;
        }
        let overdue = self.drain_deadline(&node).is_some_and(|deadline| deadline < Timestamp::now());
        for pod in remaining.iter().filter(|pod| !is_deleting(&***pod)) {
            let outcome = self.evict(pod, overdue).await;
            self.check(outcome);
        }
        Ok(())
    }

    fn drain_deadline(&self, node: &Node) -> Option<Timestamp> {
        let claim = self.cluster.claims.get(&node.owner_references().first()?.name)?;
        Some(claim.metadata.deletion_timestamp.as_ref()?.0 + duration(&claim.data["spec"]["terminationGracePeriod"])?)
    }

    async fn evict(&self, pod: &Pod, overdue: bool) -> Result<()> {
        let api: Api<Pod> = Api::namespaced(self.leader.client.clone(), &pod.namespace().unwrap_or_default());
        let protected = annotation(pod, names::DO_NOT_DISRUPT) == "true"
            || (pods::is_ready(pod) && pods::blocking_budget(pod, &self.cluster.budgets.all()).is_some());
        if overdue {
            api.delete(&pod.name_any(), &DeleteParams::default()).await?;
        } else if !protected {
            api.evict(&pod.name_any(), &EvictParams::default()).await?;
        }
        Ok(())
    }
}

fn disrupted_taint() -> Taint {
    Taint { key: names::DISRUPTED_TAINT.into(), effect: "NoSchedule".into(), ..Taint::default() }
}
