//! The diff of a Kubernetes object, which all kinds share. Edits are always made in place.

use kube::api::PropagationPolicy;
use serde_json::{Value, json};

use super::Write;
use super::ownership::{self, Reach};
use crate::api::marks;
use crate::desired::Manifest;
use crate::model::kinds::{CRD, Key, NODE_CLASS, NODE_POOL};
use crate::model::{Change, Object, Problem, Reason, Result, Step, System, Verb, digest_of};

/// The stack on whose behalf objects are applied.
#[derive(Clone, Copy, Debug)]
pub struct Owner<'a> {
    pub stack: &'a str,
    pub adopt: bool,
}

impl Object {
    /// Marked as a stack's, or at least applied by kfs before someone took the mark off.
    pub fn is_ours(&self) -> bool {
        self.is_labelled() || !ownership::applied(self).is_null()
    }

    /// Whether a person said yes to deleting it with its nodes. kfs's own annotation, which gets an
    /// empty pool past the guard, says no such thing.
    pub fn may_take_nodes(&self) -> bool {
        self.annotation(marks::ALLOW_DELETE) == Some("true") && !ownership::patched_by_us(self, marks::ALLOW_DELETE)
    }
}

pub fn check_owned(key: &Key, live: &Object, owner: Owner) -> Result<()> {
    if live.is_ours() || owner.adopt {
        return Ok(());
    }
    let whose = match (live.annotation("meta.helm.sh/release-name"), live.label("app.kubernetes.io/managed-by")) {
        (Some(release), _) => format!("belongs to Helm release {release}"),
        (None, Some(manager)) => format!("is managed by {manager}"),
        (None, None) => "was not made by this stack".into(),
    };
    let fix = "set spec.adopt to true to take it over in place. For a running Karpenter, start from the stack that `kfs import` writes";
    Err(Problem::stalled(Reason::Conflict, format!("{key} exists and {whose}"), fix).at("spec.adopt"))
}

/// The write that makes the live object what the manifest says, if it is not.
pub fn diff(manifest: &Manifest, live: Option<&Object>, owner: Owner) -> Result<Option<Step<Write>>> {
    let key = manifest.key.clone();
    let plain = manifest.document(owner.stack);
    let digest = digest_of(&plain);
    let mut document = plain.clone();
    document["metadata"]["annotations"][marks::APPLIED] = json!(digest);

    let Some(live) = live else {
        let change = change(Verb::Create, &key).setting(&shown(&key, plain));
        return Ok(Some(change.by(Write::Apply { key, document, managed_fields: None })));
    };
    check_owned(&key, live, owner)?;
    if live.is_deleting() {
        return Err(Problem::waiting(
            Reason::Terminating,
            format!("{key} is being deleted, and will be made again once it has gone"),
        ));
    }

    let drifts_nodes = key.kind == NODE_POOL || key.kind == NODE_CLASS;
    let (verb, reach) = match live.is_ours() {
        false => (Verb::Adopt, Reach::Adoption),
        true => (Verb::Update, if drifts_nodes { Reach::WholeSpec } else { Reach::HandEdits }),
    };
    let ours = ownership::applied(live);
    let foreign = ownership::foreign(live, reach);
    let take_over = verb == Verb::Adopt || ownership::exceeds(&foreign, &document);
    let settled = !take_over
        && live.annotation(marks::APPLIED) == Some(&digest)
        && !ownership::exceeds(ours, &document)
        && ownership::is_intact(&document, live, ours);
    if settled {
        return Ok(None);
    }

    let before = ownership::visible(live, &plain, &ownership::union(foreign, ours));
    let change = change(verb, &key).between(&shown(&key, before), &shown(&key, plain));
    // A pool's rollout record must never be overwritten from an older read.
    if key.kind == NODE_POOL {
        document["metadata"]["resourceVersion"] = json!(live.resource_version());
    }
    let managed_fields = take_over.then(|| ownership::takeover(live, reach));
    Ok(Some(change.by(Write::Apply { key, document, managed_fields })))
}

/// A document without what would only be noise in a plan.
fn shown(key: &Key, mut document: Value) -> Value {
    let mut remove = |parent: &str, fields: &[&str]| {
        if let Some(map) = document.pointer_mut(parent).and_then(Value::as_object_mut) {
            map.retain(|field, _| !fields.contains(&field.as_str()));
        }
    };
    remove("", &["apiVersion", "kind"]);
    remove("", if key.kind == CRD { &["spec"] } else { &[] });
    remove("/metadata", &["name", "namespace"]);
    remove("/metadata/annotations", &[marks::APPLIED, "kubectl.kubernetes.io/last-applied-configuration"]);
    if let Some(metadata) = document.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|_, marks| *marks != json!({}));
    }
    document
}

pub fn change(verb: Verb, key: &Key) -> Change {
    Change::new(System::Kubernetes, verb, key.kind.name, key.path())
}

/// A merge patch that holds only if the object has not changed since it was read.
pub fn patching(key: Key, live: &Object, mut patch: Value) -> Step<Write> {
    let mut after = live.0.clone();
    json_patch::merge(&mut after, &patch);
    let change = change(Verb::Update, &key).between(live, &after);
    patch["metadata"]["resourceVersion"] = json!(live.resource_version());
    change.by(Write::Merge { key, patch })
}

/// Adds or removes kfs's finalizer, and leaves the others.
pub fn finalizing(key: Key, live: &Object, present: bool) -> Step<Write> {
    let mut finalizers: Vec<Value> =
        live.finalizers().iter().filter(|name| *name != marks::FINALIZER).cloned().collect();
    finalizers.extend(present.then(|| marks::FINALIZER.into()));
    patching(key, live, json!({"metadata": {"finalizers": finalizers}}))
}

pub fn removal(key: Key, uid: &str) -> Step<Write> {
    let propagation = PropagationPolicy::Background;
    change(Verb::Delete, &key).by(Write::Delete { key, uid: uid.into(), propagation })
}

/// Deletes an object that the guard protects. Nobody is exempt from it, kfs included.
pub fn guarded_removal(key: Key, live: &Object) -> Vec<Step<Write>> {
    let allow = json!({"metadata": {"annotations": {marks::ALLOW_DELETE: "true"}}});
    let allow = (live.annotation(marks::ALLOW_DELETE) != Some("true")).then(|| patching(key.clone(), live, allow));
    allow.into_iter().chain([removal(key, live.uid())]).collect()
}
