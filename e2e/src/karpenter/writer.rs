//! Writes as Karpenter does: merge patches, under its field manager.

use std::sync::Arc;

use anyhow::{Context, Result};
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, ResourceExt};
use serde::Serialize;
use serde_json::{Value, json};

use super::cache::{Cache, Kind, annotation, is_deleting};

const FIELD_MANAGER: &str = "karpenter";

/// One cluster-scoped kind. Every write is conditional on the version that was read.
pub struct Writer<'a, K> {
    pub api: Api<K>,
    pub cache: &'a Cache<K>,
}

impl<K: Kind + Serialize> Writer<'_, K> {
    pub async fn create(&self, object: Value) -> Result<Arc<K>> {
        let created = self.api.create(&post_params(), &serde_json::from_value(object)?).await?;
        Ok(self.cache.put(created))
    }

    pub async fn patch(&self, object: &K, mut patch: Value) -> Result<Arc<K>> {
        patch["metadata"]["resourceVersion"] = object.resource_version().into();
        let name = object.name_any();
        let patched = self.api.patch(&name, &patch_params(), &Patch::Merge(patch)).await;
        Ok(self.cache.put(patched.with_context(|| format!("patching {name}"))?))
    }

    /// Writes `status`, unless the object has it already.
    pub async fn set_status(&self, object: &Arc<K>, current: &Value, status: Value) -> Result<Arc<K>> {
        let mut merged = current.clone();
        json_patch::merge(&mut merged, &status);
        if merged == *current {
            return Ok(object.clone());
        }
        let name = object.name_any();
        let patch = json!({"metadata": {"resourceVersion": object.resource_version()}, "status": status});
        let patched = self.api.patch_status(&name, &patch_params(), &Patch::Merge(patch)).await;
        Ok(self.cache.put(patched.with_context(|| format!("patching the status of {name}"))?))
    }

    pub async fn annotate(&self, object: &Arc<K>, wanted: &[(&str, &str)]) -> Result<Arc<K>> {
        if wanted.iter().all(|(key, value)| annotation(&**object, key) == *value) {
            return Ok(object.clone());
        }
        let annotations: Value = wanted.iter().copied().collect();
        self.patch(object, json!({"metadata": {"annotations": annotations}})).await
    }

    pub async fn add_finalizer(&self, object: &Arc<K>, finalizer: &str) -> Result<Arc<K>> {
        if object.finalizers().iter().any(|name| name == finalizer) {
            return Ok(object.clone());
        }
        let finalizers = [object.finalizers(), &[finalizer.to_owned()]].concat();
        self.patch(object, json!({"metadata": {"finalizers": finalizers}})).await
    }

    pub async fn remove_finalizer(&self, object: &K, finalizer: &str) -> Result<()> {
        let others: Vec<_> = object.finalizers().iter().filter(|name| *name != finalizer).collect();
        if others.len() < object.finalizers().len() {
            self.patch(object, json!({"metadata": {"finalizers": others}})).await?;
            if others.is_empty() && is_deleting(object) {
                self.cache.remove(object);
            }
        }
        Ok(())
    }

    pub async fn delete(&self, object: &K) -> Result<()> {
        if is_deleting(object) {
            return Ok(());
        }
        let params = DeleteParams::default().preconditions(Preconditions { uid: object.uid(), resource_version: None });
        match self.api.delete(&object.name_any(), &params).await?.left() {
            Some(held) if is_deleting(&held) => drop(self.cache.put(held)),
            _ => self.cache.remove(object),
        }
        Ok(())
    }
}

pub fn post_params() -> PostParams {
    PostParams { field_manager: Some(FIELD_MANAGER.into()), ..PostParams::default() }
}

pub fn patch_params() -> PatchParams {
    PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() }
}
