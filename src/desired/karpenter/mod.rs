//! Karpenter's own objects, set up for Fargate. Only the CRDs and the image come from its chart.

mod deployment;
mod rbac;
mod release;
pub mod running;
mod settings;

use serde::{Deserialize, Serialize};
use serde_json::json;

pub use deployment::{DEFAULT_CPU, DEFAULT_MEMORY};
pub use release::{DEFAULT_CHART, MOST_UNPACKED, Release};
pub use settings::{ca_bundle, check, default_gates, is_reserved};

use super::Manifest;
use super::facts::Cluster;
use super::profiles::Selector;
use super::versions::{NEWEST, Version};
use super::workloads::ROLE_ANNOTATION;
use crate::api::{Karpenter, StringMap};
use crate::model::kinds::{DEPLOYMENT, Key, LEASE, PDB, SERVICE, SERVICE_ACCOUNT};

pub const NAME_LABEL: &str = "app.kubernetes.io/name";
pub const VERSION_LABEL: &str = "app.kubernetes.io/version";
pub const LEASE_NAME: &str = "karpenter-leader-election";
pub const QUEUE_VARIABLE: &str = "INTERRUPTION_QUEUE";
/// The one setting whose change drifts nodes.
pub const CA_BUNDLE_VARIABLE: &str = "CLUSTER_CA_BUNDLE";

/// What an adopted install keeps: a selector cannot change, and a supplied role trusts one account.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    pub namespace: String,
    pub name: String,
    pub service_account: String,
    pub selector: StringMap,
}

impl Identity {
    pub fn new(namespace: &str) -> Self {
        let name = String::from("karpenter");
        let selector = [NAME_LABEL, "app.kubernetes.io/instance"].map(|key| (key.into(), name.clone())).into();
        Self { namespace: namespace.into(), service_account: name.clone(), name, selector }
    }

    pub fn deployment(&self) -> Key {
        DEPLOYMENT.within(&self.namespace, &self.name)
    }

    pub fn lease(&self) -> Key {
        LEASE.within(&self.namespace, LEASE_NAME)
    }

    /// Karpenter's objects other than its Deployment and its lease.
    pub fn companions(&self) -> Vec<Key> {
        let own = [(PDB, &self.name), (SERVICE, &self.name), (SERVICE_ACCOUNT, &self.service_account)];
        let rbac = rbac::manifests(self, NEWEST).into_iter().map(|manifest| manifest.key);
        rbac.chain(own.map(|(kind, name)| kind.within(&self.namespace, name))).collect()
    }

    pub fn pods(&self) -> Selector {
        Selector { namespace: self.namespace.clone(), labels: self.selector.clone() }
    }
}

/// Everything that Karpenter's objects depend on.
#[derive(Clone, Debug)]
pub struct Install<'a> {
    pub spec: &'a Karpenter,
    pub cluster: &'a Cluster,
    pub identity: &'a Identity,
    pub version: Version,
    pub image: String,
    pub role_arn: &'a str,
    pub queue_name: Option<&'a str>,
}

impl Install<'_> {
    /// In the order in which they are applied, the Deployment last.
    pub fn manifests(&self) -> Vec<Manifest> {
        let Identity { namespace, name, service_account, selector } = self.identity;
        let account = Manifest::new(
            SERVICE_ACCOUNT.within(namespace, service_account),
            json!({"automountServiceAccountToken": false}),
        );
        let service = json!({"spec": {
            "type": "ClusterIP",
            "selector": selector,
            "ports": [{"name": "http-metrics", "port": 8080, "targetPort": "http-metrics", "protocol": "TCP"}],
        }});
        let budget = json!({"spec": {"maxUnavailable": 1, "selector": {"matchLabels": selector}}});

        let mut all = vec![account.annotation(ROLE_ANNOTATION, self.role_arn)];
        all.extend(rbac::manifests(self.identity, self.version));
        all.push(Manifest::new(SERVICE.within(namespace, name), service));
        all.push(Manifest::new(PDB.within(namespace, name), budget));
        all.push(deployment::manifest(self).label(VERSION_LABEL, &self.version.to_string()));
        all.into_iter().map(|manifest| manifest.labels(selector).label("app.kubernetes.io/managed-by", "kfs")).collect()
    }
}
