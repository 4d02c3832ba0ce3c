//! Any Kubernetes object as JSON, without the cost of starting kubectl.
//!
//! A kind is given as its name or plural in any case, or as `kfs` or `crd`. A namespaced object is `namespace/name`.

use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams};
use kube::{Api, Discovery};
use serde_json::{Value, json};

use super::must::Must;
use super::{Scenario, eventually, items, text};

/// Known without discovery, since scenarios ask for them before and after their CRDs exist.
const CUSTOM_KINDS: [(&str, &str, &str); 4] = [
    ("karpenterfargate.dev", "v1alpha1", "KarpenterFargateStack"),
    ("karpenter.sh", "v1", "NodePool"),
    ("karpenter.sh", "v1", "NodeClaim"),
    ("karpenter.k8s.aws", "v1", "EC2NodeClass"),
];

impl Scenario {
    /// `None` also if the kind's CRD is not installed.
    pub async fn find(&self, kind: &str, name: &str) -> Option<Value> {
        let (api, short_name) = self.api(kind, name).await;
        match api.get(short_name).await {
            Err(kube::Error::Api(status)) if status.code == 404 => None,
            answer => Some(json!(answer.must(&format!("get {kind} {name}")))),
        }
    }

    pub async fn get(&self, kind: &str, name: &str) -> Value {
        self.find(kind, name).await.unwrap_or_else(|| panic!("{kind} {name} does not exist"))
    }

    /// From all namespaces. `labels` is a selector, and may be empty.
    pub async fn list(&self, kind: &str, labels: &str) -> Vec<Value> {
        let (api, _) = self.api(kind, "").await;
        match api.list(&ListParams::default().labels(labels)).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Vec::new(),
            answer => answer.must(&format!("list {kind}")).iter().map(|object| json!(object)).collect(),
        }
    }

    /// A forced server-side apply that refuses unknown fields. A namespaced object must name its namespace.
    pub async fn apply(&self, object: Value) -> Value {
        let action = format!("apply {} {}", object["kind"], name(&object));
        self.try_apply(object).await.map_err(anyhow::Error::msg).must(&action)
    }

    /// The error is the API server's message.
    pub async fn try_apply(&self, object: Value) -> Result<Value, String> {
        let path = name(&object);
        let (api, name) = self.api(text(&object["kind"]), &path).await;
        let parameters = PatchParams::apply("scenario").force().validation_strict();
        refusal(api.patch(name, &parameters, &Patch::Apply(&object)).await).map(|object| json!(object))
    }

    /// Applies each document.
    pub async fn apply_yaml(&self, yaml: &str) {
        let documents: Vec<Value> = serde_saphyr::from_multiple(yaml).must("read the YAML");
        for document in documents {
            self.apply(document).await;
        }
    }

    /// A JSON merge patch: `null` removes a field, and a list replaces the whole list.
    pub async fn patch(&self, kind: &str, name: &str, patch: Value) -> Value {
        self.try_patch(kind, name, patch).await.map_err(anyhow::Error::msg).must(&format!("patch {kind} {name}"))
    }

    pub async fn try_patch(&self, kind: &str, name: &str, patch: Value) -> Result<Value, String> {
        let (api, name) = self.api(kind, name).await;
        let parameters = PatchParams::default().validation_strict();
        refusal(api.patch(name, &parameters, &Patch::Merge(patch)).await).map(|object| json!(object))
    }

    /// Merges `status` into the status subresource.
    pub async fn patch_status(&self, kind: &str, name: &str, status: Value) {
        let (api, name) = self.api(kind, name).await;
        let patch = Patch::Merge(json!({"status": status}));
        api.patch_status(name, &PatchParams::default(), &patch).await.must(&format!("patch the status of {name}"));
    }

    /// Asks for a background deletion, and does not wait for it.
    pub async fn delete(&self, kind: &str, name: &str) {
        let deleted = self.try_delete(kind, name, &DeleteParams::background()).await;
        deleted.map_err(anyhow::Error::msg).must(&format!("delete {kind} {name}"));
    }

    pub async fn try_delete(&self, kind: &str, name: &str, how: &DeleteParams) -> Result<(), String> {
        let (api, name) = self.api(kind, name).await;
        refusal(api.delete(name, how).await).map(drop)
    }

    /// Waits until the object exists and `holds`, and returns it.
    pub async fn wait_for(&self, kind: &str, name: &str, holds: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("{kind} {name} is as expected"), async || {
            let mut object = self.find(kind, name).await.ok_or("it does not exist")?;
            if holds(&object) {
                return Ok(object);
            }
            object["metadata"]["managedFields"].take();
            Err(object.to_string())
        })
        .await
    }

    pub async fn wait_gone(&self, kind: &str, name: &str) {
        eventually(&format!("{kind} {name} is gone"), async || self.find(kind, name).await.is_none()).await;
    }

    /// Waits until the API server serves a CRD's kind.
    pub async fn wait_established(&self, crd: &str) {
        self.wait_for("crd", crd, |crd| condition(crd, "Established")["status"] == "True").await;
    }

    /// Waits until all of a Deployment's pods are current and ready, and returns it.
    pub async fn wait_rolled_out(&self, deployment: &str) -> Value {
        self.wait_for("deployment", deployment, |deployment| {
            let count = |field: &str| deployment["status"][field].as_u64().unwrap_or(0);
            deployment["metadata"]["generation"] == count("observedGeneration")
                && ["replicas", "updatedReplicas", "readyReplicas"]
                    .into_iter()
                    .all(|field| deployment["spec"]["replicas"] == count(field))
        })
        .await
    }

    /// Waits for an event with this reason whose message contains `part`, and returns it.
    pub async fn wait_event(&self, reason: &str, part: &str) -> Value {
        eventually(&format!("there is an event {reason} that says {part:?}"), async || {
            let mut events = self.list("event", "").await.into_iter();
            events.find(|event| event["reason"] == reason && text(&event["message"]).contains(part))
        })
        .await
    }

    async fn api<'a>(&self, kind: &str, path: &'a str) -> (Api<DynamicObject>, &'a str) {
        let (client, resource) = (self.client.clone(), self.resource(kind).await);
        match path.split_once('/') {
            Some((namespace, name)) => (Api::namespaced_with(client, namespace, &resource), name),
            None => (Api::all_with(client, &resource), path),
        }
    }

    async fn resource(&self, kind: &str) -> ApiResource {
        let key = match kind {
            "kfs" => "karpenterfargatestack".into(),
            "crd" => "customresourcedefinition".into(),
            _ => kind.to_lowercase(),
        };
        let mut kinds = self.kinds.lock().await;
        if !kinds.contains_key(&key) {
            let discovery = Discovery::new(self.client.clone()).run_aggregated().await.must("discover the API");
            // The core group sorts first, so its Event wins.
            let served = discovery.groups_alphabetical().into_iter().flat_map(|group| group.resources_by_stability());
            let custom = CUSTOM_KINDS.map(|(group, version, kind)| GroupVersionKind::gvk(group, version, kind));
            for resource in custom.iter().map(ApiResource::from_gvk).chain(served.map(|(resource, _)| resource)) {
                for key in [resource.kind.to_lowercase(), resource.plural.clone()] {
                    kinds.entry(key).or_insert_with(|| resource.clone());
                }
            }
        }
        kinds.get(&key).unwrap_or_else(|| panic!("the cluster has no kind {kind}")).clone()
    }
}

/// Tells a refusal by the API server, which a scenario may expect, from a failure to reach it.
fn refusal<T>(answer: kube::Result<T>) -> Result<T, String> {
    match answer {
        Err(kube::Error::Api(status)) => Err(status.message),
        answer => Ok(answer.must("reach the API server")),
    }
}

/// `name`, or `namespace/name`.
pub fn name(object: &Value) -> String {
    let metadata = &object["metadata"];
    match metadata["namespace"].as_str() {
        Some(namespace) => format!("{namespace}/{}", text(&metadata["name"])),
        None => text(&metadata["name"]).into(),
    }
}

/// The object's condition of this type, or `null`.
pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    let mut conditions = items(&object["status"]["conditions"]).iter();
    conditions.find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}
