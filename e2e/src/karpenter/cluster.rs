//! The objects that the stand-in watches.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Api, Client};

use super::cache::{Cache, label};
use super::{names, pods};
use crate::json::text;

pub struct Cluster {
    pub pods: Cache<Pod>,
    pub nodes: Cache<Node>,
    pub budgets: Cache<PodDisruptionBudget>,
    pub pools: Cache<DynamicObject>,
    pub claims: Cache<DynamicObject>,
    pub classes: Cache<DynamicObject>,
}

impl Cluster {
    pub fn is_synced(&self) -> bool {
        self.nodes.is_synced()
            && self.budgets.is_synced()
            && [&self.pools, &self.claims, &self.classes].iter().all(|cache| cache.is_synced())
    }

    pub fn our_pools(&self) -> Vec<Arc<DynamicObject>> {
        self.pools.all().into_iter().filter(|pool| class_name(pool).is_some()).collect()
    }

    pub fn our_claims(&self) -> Vec<Arc<DynamicObject>> {
        self.claims.all().into_iter().filter(|claim| class_name(claim).is_some()).collect()
    }

    pub fn claims_of(&self, pool: &str) -> Vec<Arc<DynamicObject>> {
        self.claims.all().into_iter().filter(|claim| label(&**claim, names::POOL) == pool).collect()
    }

    pub fn class_of(&self, pool_or_claim: &DynamicObject) -> Option<Arc<DynamicObject>> {
        self.classes.get(class_name(pool_or_claim)?)
    }

    pub fn node_of(&self, claim: &DynamicObject) -> Option<Arc<Node>> {
        self.nodes.get(text(&claim.data["status"]["nodeName"]))
    }

    pub fn pods_on(&self, node: &Node) -> Vec<Arc<Pod>> {
        let name = node.metadata.name.as_deref();
        self.pods.all().into_iter().filter(|pod| pods::node_name(pod) == name).collect()
    }
}

pub fn api(client: &Client, kind: &str) -> Api<DynamicObject> {
    let group = if kind == "EC2NodeClass" { names::CLASS_GROUP } else { "karpenter.sh" };
    Api::all_with(client.clone(), &ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind)))
}

/// The class that a pool or claim names, unless it is another provider's, such as EKS Auto Mode's.
pub fn class_name(object: &DynamicObject) -> Option<&str> {
    let spec = &object.data["spec"];
    let reference = spec.get("nodeClassRef").unwrap_or(&spec["template"]["spec"]["nodeClassRef"]);
    (reference["group"] == names::CLASS_GROUP).then(|| text(&reference["name"]))
}
