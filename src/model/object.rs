//! A live object of any kind.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::fields::{items, text};
use crate::api::{StringMap, marks};

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
pub struct Object(pub Value);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub observed_generation: Option<i64>,
}

impl Condition {
    pub fn is_true(&self) -> bool {
        self.status == "True"
    }

    pub fn is_false(&self) -> bool {
        self.status == "False"
    }
}

impl std::ops::Deref for Object {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

impl Object {
    pub fn name(&self) -> &str {
        text(&self["metadata"]["name"])
    }

    pub fn namespace(&self) -> &str {
        text(&self["metadata"]["namespace"])
    }

    pub fn uid(&self) -> &str {
        text(&self["metadata"]["uid"])
    }

    pub fn resource_version(&self) -> &str {
        text(&self["metadata"]["resourceVersion"])
    }

    pub fn generation(&self) -> i64 {
        self["metadata"]["generation"].as_i64().unwrap_or_default()
    }

    pub fn created(&self) -> Timestamp {
        text(&self["metadata"]["creationTimestamp"]).parse().unwrap_or_default()
    }

    pub fn spec(&self) -> &Value {
        &self["spec"]
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }

    /// The map of strings at a JSON pointer.
    pub fn strings(&self, pointer: &str) -> StringMap {
        let fields = self.pointer(pointer).and_then(Value::as_object).into_iter().flatten();
        fields.map(|(key, value)| (key.clone(), text(value).into())).collect()
    }

    pub fn is_deleting(&self) -> bool {
        !self["metadata"]["deletionTimestamp"].is_null()
    }

    pub fn is_labelled(&self) -> bool {
        self.label(marks::STACK).is_some()
    }

    fn managers(&self) -> &[Value] {
        items(&self["metadata"]["managedFields"])
    }

    /// Marked as a stack's, or at least applied by kfs before someone took the mark off.
    pub fn is_ours(&self) -> bool {
        let is_our_apply = |entry: &Value| entry["manager"] == marks::FIELD_MANAGER && entry["operation"] == "Apply";
        self.is_labelled() || self.managers().iter().any(is_our_apply)
    }

    fn owners_of(&self, annotation: &str) -> impl Iterator<Item = &Value> {
        let field = format!("f:{annotation}");
        self.managers().iter().filter(move |entry| !entry["fieldsV1"]["f:metadata"]["f:annotations"][&field].is_null())
    }

    /// The field managers that wrote an annotation's present value.
    pub fn annotators(&self, annotation: &str) -> impl Iterator<Item = &str> {
        self.owners_of(annotation).map(|entry| text(&entry["manager"]))
    }

    /// Whether a person said yes to deleting it with its nodes. kfs's own patch, which gets an empty pool past the
    /// guard, says no such thing.
    pub fn may_take_nodes(&self) -> bool {
        let is_our_patch = |entry: &Value| entry["manager"] == marks::FIELD_MANAGER && entry["operation"] == "Update";
        self.annotation(marks::ALLOW_DELETE) == Some("true") && !self.owners_of(marks::ALLOW_DELETE).any(is_our_patch)
    }

    pub fn finalizers(&self) -> &[Value] {
        items(&self["metadata"]["finalizers"])
    }

    pub fn has_finalizer(&self) -> bool {
        self.finalizers().iter().any(|finalizer| finalizer == marks::FINALIZER)
    }

    pub fn conditions(&self) -> impl Iterator<Item = Condition> {
        items(&self["status"]["conditions"]).iter().filter_map(|condition| Condition::deserialize(condition).ok())
    }

    /// All empty if there is no such condition.
    pub fn condition(&self, kind: &str) -> Condition {
        self.conditions().find(|condition| condition.r#type == kind).unwrap_or_default()
    }

    /// Whether its controller has seen this generation and found it ready.
    pub fn is_ready_now(&self) -> bool {
        let ready = self.condition("Ready");
        ready.is_true() && ready.observed_generation == Some(self.generation())
    }

    /// The false conditions that explain why this generation is not ready.
    pub fn failures(&self) -> impl Iterator<Item = Condition> {
        let is_current = |condition: &Condition| condition.observed_generation == Some(self.generation());
        self.conditions().filter(|condition| condition.is_false() && condition.r#type != "Ready").filter(is_current)
    }

    /// The 34 of a Node's kubelet 1.34.
    pub fn kubelet_minor(&self) -> Option<u32> {
        text(&self["status"]["nodeInfo"]["kubeletVersion"]).split('.').nth(1)?.parse().ok()
    }

    /// The service account of a Deployment's pods.
    pub fn service_account(&self) -> &str {
        self.spec()["template"]["spec"]["serviceAccountName"].as_str().unwrap_or("default")
    }

    /// Whether any pod of a Deployment serves.
    pub fn is_available(&self) -> bool {
        self["status"]["availableReplicas"].as_i64() > Some(0)
    }

    /// Whether every pod of a Deployment is of its current template and available.
    pub fn is_rolled_out(&self) -> bool {
        let count = |field: &str| self["status"][field].as_i64().unwrap_or_default();
        let wanted = self.spec()["replicas"].as_i64().unwrap_or(1);
        count("observedGeneration") >= self.generation()
            && ["replicas", "updatedReplicas", "availableReplicas"].iter().all(|field| count(field) == wanted)
    }
}
