//! NodePools: hash, conditions and counters.

use std::sync::Arc;

use anyhow::Result;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::json;

use super::cache::is_deleting;
use super::conditions::{self, Conditions};
use super::pass::Pass;
use super::{hash, names};
use crate::json::text;
use crate::resources::Resources;

impl Pass<'_> {
    pub async fn reconcile_pools(&mut self) {
        for pool in self.cluster.our_pools() {
            let outcome = self.reconcile_pool(&pool).await;
            self.check(outcome);
        }
    }

    async fn reconcile_pool(&self, pool: &Arc<DynamicObject>) -> Result<()> {
        let stamp = [(names::POOL_HASH, &*hash::of_pool(pool)), (names::POOL_HASH_VERSION, hash::POOL_VERSION)];
        let pool = self.pools().annotate(pool, &stamp).await?;
        let class = self.cluster.class_of(&pool);
        let claims = self.live_claims(&pool.name_any());

        let mut conditions = Conditions::of(&pool);
        conditions.set_true("ValidationSucceeded");
        match class_problem(class.as_deref()) {
            Some((reason, message)) => conditions.set("NodeClassReady", "False", reason, message),
            None => conditions.set_true("NodeClassReady"),
        }
        let health = "NodeRegistrationHealthy";
        if conditions::is_true(&pool, health) || claims.iter().any(|claim| conditions::is_true(claim, "Registered")) {
            conditions.set_true(health);
        } else {
            conditions.set(health, "Unknown", "AwaitingReconciliation", "object is awaiting reconciliation");
        }
        conditions.summarize(&["ValidationSucceeded", "NodeClassReady"]);

        let mut resources = self.capacity_of(&claims).to_value();
        resources["nodes"] = claims.len().to_string().into();
        let status = json!({
            "conditions": conditions.into_value(),
            "nodes": claims.len(),
            "resources": resources,
            "nodeClassObservedGeneration": class.and_then(|class| class.metadata.generation),
        });
        self.pools().set_status(&pool, &pool.data["status"], status).await.map(drop)
    }

    /// The pool's claims, less those on their way out.
    pub fn live_claims(&self, pool: &str) -> Vec<Arc<DynamicObject>> {
        self.cluster.claims_of(pool).into_iter().filter(|claim| !self.is_leaving(claim)).collect()
    }

    pub fn capacity_of(&self, claims: &[Arc<DynamicObject>]) -> Resources {
        claims.iter().fold(Resources::default(), |sum, claim| {
            sum + match self.memory.instances.get(&claim.name_any()) {
                Some(instance) => instance.capacity,
                None => Resources::parse(&claim.data["status"]["capacity"]),
            }
        })
    }
}

fn class_problem(class: Option<&DynamicObject>) -> Option<(&str, &str)> {
    let Some(class) = class else {
        return Some(("NodeClassNotFound", "NodeClass not found on cluster"));
    };
    if is_deleting(class) {
        return Some(("NodeClassTerminating", "NodeClass is Terminating"));
    }
    let ready = conditions::find(class, "Ready");
    match text(&ready["status"]) {
        "True" => None,
        "False" => Some((text(&ready["reason"]), text(&ready["message"]))),
        _ => Some(("NodeClassReadinessUnknown", "Node Class Readiness Unknown")),
    }
}
