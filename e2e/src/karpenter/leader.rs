//! The Karpenter pod that the stand-in plays, and its lease.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DynamicObject, Patch};
use kube::{Api, Client, Config, ResourceExt};
use serde_json::json;

use super::cache::{is_deleting, label};
use super::writer::{patch_params, post_params};
use super::{hash, pods};

const LEASE: &str = "karpenter-leader-election";
pub const LEASE_RENEWAL: Duration = Duration::from_secs(5);

pub struct Leader {
    /// Acts as the pod's service account.
    pub client: Client,
    pod: Arc<Pod>,
    minor: u32,
    settings: BTreeMap<String, String>,
    renewed: Option<Instant>,
}

/// The oldest ready Karpenter pod. So during an upgrade the old version leads until it is stopped.
pub fn elect(pods: &[Arc<Pod>], sitting: Option<&Pod>) -> Option<Arc<Pod>> {
    pods.iter()
        .filter(|pod| label(&***pod, "app.kubernetes.io/name") == "karpenter")
        .filter(|pod| pods::is_ready(pod) && !is_deleting(&***pod))
        .min_by_key(|pod| (sitting.is_none_or(|sitting| sitting.uid() != pod.uid()), pod.creation_timestamp()))
        .cloned()
}

impl Leader {
    pub fn new(pod: Arc<Pod>, admin: &Config) -> Result<Self> {
        let spec = pod.spec.as_ref().context("the pod has no spec")?;
        let container = spec.containers.first().context("the pod has no container")?;
        let settings =
            container.env.iter().flatten().filter_map(|var| Some((var.name.clone(), var.value.clone()?))).collect();
        let image = container.image.as_deref().unwrap_or_default();
        let tag = image.split('@').next().and_then(|name| name.rsplit(':').next()).unwrap_or_default();
        let minor = [tag, label(&*pod, "app.kubernetes.io/version")]
            .iter()
            .find_map(|version| version.split('.').nth(1)?.parse().ok())
            .with_context(|| format!("no version in the image {image}"))?;

        let account = spec.service_account_name.as_deref().unwrap_or("default");
        let mut config = admin.clone();
        config.default_namespace = pod.namespace().unwrap_or_default();
        config.auth_info.impersonate = Some(format!("system:serviceaccount:{}:{account}", config.default_namespace));
        // A refused eviction is a 429, which the client would sit and retry.
        config.default_retry = false;
        Ok(Self { client: Client::try_from(config)?, pod, minor, settings, renewed: None })
    }

    pub fn pod(&self) -> &Pod {
        &self.pod
    }

    pub fn setting(&self, name: &str) -> Option<&str> {
        self.settings.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn has_gate(&self, gate: &str) -> bool {
        let gates = self.setting("FEATURE_GATES").unwrap_or_default();
        gates.split(',').any(|entry| entry.trim().split_once('=') == Some((gate, "true")))
    }

    pub fn class_hash_version(&self) -> &'static str {
        if self.minor >= 12 { "v5" } else { "v4" }
    }

    /// From 1.12 on, a class's hash covers the CA bundle too.
    pub fn class_hash(&self, class: &DynamicObject) -> String {
        let bundle = self.setting("CLUSTER_CA_BUNDLE").filter(|_| self.minor >= 12);
        hash::of_class(class, self.class_hash_version(), bundle)
    }

    pub async fn hold_lease(&mut self) -> Result<()> {
        if self.renewed.is_some_and(|renewed| renewed.elapsed() < LEASE_RENEWAL) {
            return Ok(());
        }
        let name = self.setting("LEADER_ELECTION_NAME").unwrap_or(LEASE);
        let lease = json!({
            "metadata": {"name": name},
            "spec": {
                "holderIdentity": format!("{}_{}", self.pod.name_any(), self.pod.uid().unwrap_or_default()),
                "leaseDurationSeconds": 15,
                "renewTime": format!("{:.6}", Timestamp::now()),
            },
        });
        let leases: Api<Lease> = Api::default_namespaced(self.client.clone());
        match leases.patch(name, &patch_params(), &Patch::Merge(&lease)).await {
            Err(kube::Error::Api(status)) if status.code == 404 => {
                leases.create(&post_params(), &serde_json::from_value(lease)?).await
            }
            outcome => outcome,
        }
        .context("holding the lease")?;
        self.renewed = Some(Instant::now());
        Ok(())
    }
}
