//! Marks the claims that no longer match their pool or class.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::cache::{annotation, is_deleting, label};
use super::conditions::{self, Conditions};
use super::pass::Pass;
use super::requirements::Layers;
use super::{discovery, names};
use crate::json::{items, text};
use crate::labels::ARCH;

impl Pass<'_> {
    pub async fn mark_drift(&mut self) {
        for claim in self.cluster.our_claims() {
            if conditions::is_true(&claim, "Launched") && !is_deleting(&*claim) {
                let outcome = self.mark_claim(&claim).await;
                self.check(outcome);
            }
        }
    }

    async fn mark_claim(&self, claim: &Arc<DynamicObject>) -> Result<()> {
        let claim = self.restamp(claim).await?;
        let Some(pool) = self.cluster.pools.get(label(&*claim, names::POOL)) else {
            return Ok(());
        };
        let class = self.cluster.class_of(&pool);
        let reason = pool_drift(&claim, &pool).or_else(|| self.class_drift(&claim, class.as_deref()?));
        let mut conditions = Conditions::of(&claim);
        match reason {
            Some(reason) => conditions.set("Drifted", "True", reason, reason),
            // Without a resolved class there is nothing to compare with, and the mark stays as it is.
            None if !class.is_some_and(|class| conditions::is_ready(&class)) => return Ok(()),
            None => conditions.clear("Drifted"),
        }
        let status = json!({"conditions": conditions.into_value()});
        self.claims().set_status(&claim, &claim.data["status"], status).await.map(drop)
    }

    /// After an upgrade that changes how classes are hashed. A claim that keeps its old hash is drifted for good.
    async fn restamp(&self, claim: &Arc<DynamicObject>) -> Result<Arc<DynamicObject>> {
        let Some(class) = self.cluster.class_of(claim) else {
            return Ok(claim.clone());
        };
        let version = annotation(&*class, names::CLASS_HASH_VERSION);
        let stamped = annotation(&**claim, names::CLASS_HASH_VERSION);
        if stamped == version || stamped.is_empty() || version.is_empty() {
            return Ok(claim.clone());
        }
        let spared = self.shared.state().upgrade_spares_nodes && !conditions::is_true(claim, "Drifted");
        let hash = annotation(if spared { &*class } else { &**claim }, names::CLASS_HASH);
        self.claims().annotate(claim, &[(names::CLASS_HASH, hash), (names::CLASS_HASH_VERSION, version)]).await
    }

    fn class_drift(&self, claim: &DynamicObject, class: &DynamicObject) -> Option<&'static str> {
        if hashes_differ(claim, class, names::CLASS_HASH, names::CLASS_HASH_VERSION) {
            return Some("NodeClassDrift");
        }
        let status = &class.data["status"];
        let instance = self.memory.instances.get(&claim.name_any()).filter(|_| conditions::is_ready(class))?;
        let reservation = label(claim, names::RESERVATION);
        if discovery::image_for(status, label(claim, ARCH)) != Some(&instance.image) {
            Some("AMIDrift")
        } else if ids(&status["securityGroups"]) != instance.security_groups {
            Some("SecurityGroupDrift")
        } else if !ids(&status["subnets"]).contains(&instance.subnet) {
            Some("SubnetDrift")
        } else if !reservation.is_empty()
            && !ids(&class.data["spec"]["capacityReservationSelectorTerms"]).contains(reservation)
        {
            Some("CapacityReservationDrift")
        } else {
            None
        }
    }
}

fn pool_drift(claim: &DynamicObject, pool: &DynamicObject) -> Option<&'static str> {
    if hashes_differ(claim, pool, names::POOL_HASH, names::POOL_HASH_VERSION) {
        return Some("NodePoolDrifted");
    }
    let requirements = items(&pool.data["spec"]["template"]["spec"]["requirements"]);
    (!Layers(&[claim.labels()]).satisfy(requirements)).then_some("RequirementsDrifted")
}

/// Hashes of different versions are never compared.
fn hashes_differ(claim: &DynamicObject, source: &DynamicObject, hash: &str, version: &str) -> bool {
    !annotation(claim, version).is_empty()
        && annotation(claim, version) == annotation(source, version)
        && annotation(claim, hash) != annotation(source, hash)
}

pub fn ids(list: &Value) -> BTreeSet<String> {
    items(list).iter().filter(|item| item["id"].is_string()).map(|item| text(&item["id"]).to_owned()).collect()
}
