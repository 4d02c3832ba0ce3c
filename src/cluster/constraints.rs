//! Reads, of very many pods, only what rules nodes out for them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Deserialize;

use super::client::{Kube, Query};
use super::pods::{FARGATE_SCHEDULER, UNFINISHED};
use crate::api::StringMap;
use crate::model::kinds::POD;
use crate::model::pod::{Constraints, Toleration};
use crate::model::{Claim, Result};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Pod {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    namespace: String,
    name: String,
    owner_references: Vec<Owner>,
}

#[derive(Deserialize)]
struct Owner {
    kind: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: String,
    node_selector: StringMap,
    tolerations: Vec<Toleration>,
}

impl Pod {
    /// A DaemonSet's pod and a static pod go with their node.
    fn can_move(&self) -> bool {
        !self.metadata.owner_references.iter().any(|owner| owner.kind == "DaemonSet" || owner.kind == "Node")
    }

    fn constraints(self) -> Constraints {
        Constraints { node_selector: self.spec.node_selector, tolerations: self.spec.tolerations }
    }
}

/// The distinct constraints of the pods that run on each pool's nodes. One page of pods is in memory at a time.
pub async fn by_pool(
    kube: &Kube,
    claims: impl Iterator<Item = &Claim>,
) -> Result<BTreeMap<String, BTreeSet<Constraints>>> {
    let pools: HashMap<&str, &String> =
        claims.filter_map(|claim| Some((claim.node.as_deref()?, &claim.pool))).collect();
    let mut found = BTreeMap::<String, BTreeSet<_>>::new();
    let note = |pod: Pod| {
        let pool = *pools.get(pod.spec.node_name.as_str()).filter(|_| pod.can_move())?;
        found.entry(pool.clone()).or_default().insert(pod.constraints());
        None::<()>
    };
    kube.collect(Query::all(POD).fields(UNFINISHED), note).await?;
    Ok(found)
}

/// The pods that wait for a node, as `namespace/name`.
pub async fn unscheduled(kube: &Kube) -> Result<Vec<(String, Constraints)>> {
    let query = Query::all(POD).fields(&format!("{UNFINISHED},spec.nodeName=,spec.schedulerName!={FARGATE_SCHEDULER}"));
    let named = |pod: Pod| (format!("{}/{}", pod.metadata.namespace, pod.metadata.name), pod.constraints());
    kube.collect(query, |pod: Pod| pod.can_move().then(|| named(pod))).await
}
