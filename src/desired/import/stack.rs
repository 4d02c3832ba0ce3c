//! The stack that an import builds up, and its pools and classes.

use serde_json::{Map, Value};

use crate::api::{NodeClass, NodePool, RolloutMode, StackSpec, StringMap};
use crate::desired::node_fields::{fill, is_karpenters_hash, passed_through};
use crate::desired::pools::class_of;
use crate::model::kinds::NODE_CLASS;
use crate::model::metadata::Metadata;
use crate::model::pool::PoolSpec;

/// Labels and annotations by which a tool claims an object, or in which a controller keeps its records.
const FOREIGN_KEYS: [&str; 3] =
    ["app.kubernetes.io/instance", "app.kubernetes.io/managed-by", "app.kubernetes.io/version"];
const FOREIGN_DOMAINS: [&str; 11] = [
    "applyset.kubernetes.io",
    "argocd.argoproj.io",
    "config.k8s.io",
    "config.kubernetes.io",
    "fluxcd.io",
    "helm.sh",
    "kapp.k14s.io",
    "karpenterfargate.dev",
    "kubectl.kubernetes.io",
    "objectset.rio.cattle.io",
    "pulumi.com",
];

#[derive(Debug)]
pub struct Import {
    pub spec: StackSpec,
    /// What the user must know or do, in the order in which to read it.
    pub notes: Vec<String>,
}

impl Import {
    /// A stack with no pool and no class. Leaving the lists out would ask for the default ones.
    pub fn new(cluster: &str) -> Self {
        let (node_classes, node_pools) = (Some(Vec::new()), Some(Vec::new()));
        let spec = StackSpec { cluster_name: cluster.into(), node_classes, node_pools, ..StackSpec::default() };
        Self { spec, notes: Vec::new() }
    }

    pub fn add_class(&mut self, class: &Value) {
        let Metadata { name, labels, annotations, .. } = Metadata::of(class);
        self.spec.node_classes.get_or_insert_default().push(NodeClass {
            ami_policy: Default::default(),
            name,
            ami: None,
            labels: own_marks(&labels),
            annotations: own_marks(&annotations),
            spec: fields(&spec_of(class)),
        });
    }

    pub fn add_pool(&mut self, pool: &Value, rollout: RolloutMode) {
        let (metadata, mut spec) = (Metadata::of(pool), spec_of(pool));
        let group = PoolSpec::of(&spec).template.spec.node_class_ref.group;
        if !group.is_empty() && group != NODE_CLASS.group() {
            return self.leave_other_providers(&metadata.name);
        }
        let node_class = class_of(&spec).map(String::from);
        if let Some(node) = spec.pointer_mut("/template/spec") {
            // Without the field, the pool would get the stack's default requirements and limit.
            fill(node, "requirements", Value::Array(Vec::new()));
            if let Some(node) = node.as_object_mut().filter(|_| node_class.is_some()) {
                node.remove("nodeClassRef");
            }
        }
        if spec.get("replicas").is_some() {
            self.spec.karpenter.feature_gates.insert("StaticCapacity".into(), true);
        }
        self.spec.node_pools.get_or_insert_default().push(NodePool {
            name: metadata.name,
            node_class,
            rollout,
            labels: own_marks(&metadata.labels),
            annotations: own_marks(&metadata.annotations),
            spec: fields(&spec),
            ..NodePool::default()
        });
    }

    /// Puts first what changes for the pools that are there by now.
    pub fn note_approvals(&mut self) {
        if self.spec.pools().iter().any(|pool| pool.rollout == RolloutMode::Manual) {
            let note = "From now on drifted nodes, as after a new AMI, wait for an approval. For a pool to replace them \
                        by itself as before, give it `rollout: Automatic`.";
            self.notes.insert(0, note.into());
        }
    }

    pub fn leave_other_providers(&mut self, pool: &str) {
        self.leave_pool(pool, "it uses another provider's class, as the pools of EKS Auto Mode do");
    }

    pub fn leave_pool(&mut self, name: &str, why: &str) {
        self.notes.push(format!("Pool {name} is left out, and kfs leaves it alone: {why}."));
    }
}

fn spec_of(object: &Value) -> Value {
    passed_through(&fields(&object["spec"]))
}

fn fields(map: &Value) -> Map<String, Value> {
    map.as_object().cloned().unwrap_or_default()
}

fn own_marks(marks: &Map<String, Value>) -> StringMap {
    let all = marks.iter().filter(|(key, value)| !is_foreign(key) && !value.is_null());
    all.map(|(key, value)| (key.clone(), value.as_str().map_or_else(|| value.to_string(), Into::into))).collect()
}

pub(super) fn is_foreign(key: &str) -> bool {
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    let is_within =
        |foreign: &&str| domain.strip_suffix(foreign).is_some_and(|sub| sub.is_empty() || sub.ends_with('.'));
    FOREIGN_KEYS.contains(&key)
        || FOREIGN_DOMAINS.iter().any(is_within)
        || (!domain.is_empty() && is_karpenters_hash(key))
}
