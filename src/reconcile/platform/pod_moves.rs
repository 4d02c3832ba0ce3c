//! Fargate places a pod only when it is created, so moving one means making it anew.

use std::collections::{BTreeMap, HashSet};

use serde_json::json;

use crate::api::marks;
use crate::cluster::pods::{self, Pod};
use crate::cluster::{Query, apply};
use crate::desired::karpenter::NAME_LABEL;
use crate::desired::profiles::{COMPUTE_TYPE, Selector};
use crate::model::kinds::NODE;
use crate::model::{Impact, Object, Problem, Reason, Result, listing};
use crate::reconcile::executor::Writer;
use crate::reconcile::resolve::Goal;

/// Deletes the Pending pods that came before their profile. They serve nothing, so no budget applies.
pub async fn recreate_passed_over(out: Writer<'_>, selector: &Selector) -> Result<()> {
    let mut pods = pods::passed_over(out.kube(), selector).await?;
    pods.retain(Pod::is_replaceable);
    if pods.is_empty() {
        return Ok(());
    }
    // Fargate's webhook can lag behind an active profile, and then the new pods are passed over too.
    if out.is_due(&format!("recreate {selector:?}")) {
        out.write(pods.iter().map(|pod| apply::removal(pod.key(), &pod.uid).costing(Impact::RestartsPods))).await?;
    }
    let cause =
        format!("pods in {} were created before their Fargate profile, and are being recreated", selector.namespace);
    Err(Problem::waiting(Reason::RecreatingPods, cause))
}

/// Moves the running pods of Karpenter or CoreDNS that are on other nodes.
pub async fn onto_fargate(out: Writer<'_>, goal: &Goal, pods: &[Pod]) -> Result<()> {
    let astray: Vec<&Pod> = pods.iter().filter(|pod| !pod.on_fargate && !pod.wants_ec2 && pod.node.is_some()).collect();
    evict_with_backoff(out, goal, &astray, pods, "onto Fargate").await
}

/// After a control plane upgrade a Fargate pod keeps its kubelet, which in time blocks the next upgrade.
pub async fn off_old_kubelets(out: Writer<'_>, goal: &Goal, mut pods: Vec<Pod>) -> Result<()> {
    // Looking has the API server sift every node, so it is done less and less often while there is nothing to do.
    let look = format!("look for kubelets older than 1.{}", goal.cluster.minor);
    if !out.is_due(&look) {
        return Ok(());
    }
    let is_old = |node: Object| (node.kubelet_minor()? < goal.cluster.minor).then(|| node.name().to_owned());
    let old = out.kube().collect(Query::all(NODE).labels(&format!("{COMPUTE_TYPE}=fargate")), is_old).await?;
    let old: HashSet<String> = old.into_iter().collect();
    if old.is_empty() {
        return Ok(());
    }
    let is_outdated = |pod: &&Pod| pod.is_replaceable() && pod.node.as_ref().is_some_and(|node| old.contains(node));
    // The operator goes last, as it is the one doing the moving.
    if !pods.iter().any(|pod| is_outdated(&pod)) {
        pods = pods::labelled(out.kube(), &format!("{NAME_LABEL}=kfs")).await?;
        pods.retain(|pod| pod.profile().is_some_and(|name| goal.names.operator_generation(name).is_some()));
    }
    let outdated: Vec<&Pod> = pods.iter().filter(is_outdated).collect();
    if !outdated.is_empty() {
        out.attempts().clear(&look);
    }
    evict_with_backoff(out, goal, &outdated, &pods, "onto the cluster's new Kubernetes version").await
}

/// For moves whose replacements may land where the old pods were, which must not go round for ever.
async fn evict_with_backoff(out: Writer<'_>, goal: &Goal, moving: &[&Pod], all: &[Pod], whither: &str) -> Result<()> {
    if moving.is_empty() {
        return Ok(());
    }
    // Progress starts the pauses afresh.
    let is_due = || out.is_due(&format!("move {} pods like {:?} {whither}", moving.len(), moving[0].owner));
    evict(out, goal, moving, all, whither, is_due).await
}

/// Evicts at most one pod of each controller. Always ends in a wait, as pods are still on the move.
pub async fn evict_next(out: Writer<'_>, goal: &Goal, moving: &[&Pod], all: &[Pod], whither: &str) -> Result<()> {
    evict(out, goal, moving, all, whither, || true).await
}

async fn evict(
    out: Writer<'_>,
    goal: &Goal,
    moving: &[&Pod],
    all: &[Pod],
    whither: &str,
    is_due: impl Fn() -> bool,
) -> Result<()> {
    let mut groups = BTreeMap::<_, Vec<&Pod>>::new();
    for pod in moving {
        groups.entry((&pod.namespace, &pod.owner)).or_default().push(pod);
    }
    let mut due = None;
    for group in groups.values() {
        let next = next_of(out, goal, group, all).await;
        let evictions = group.iter().filter(|pod| !pod.deleting).map(|pod| pod.eviction());
        if next.is_ok() && out.foresees(evictions) {
            continue;
        }
        if let Some(next) = out.check(next).flatten().filter(|_| *due.get_or_insert_with(&is_due)) {
            out.check(replace(out, goal, next).await);
        }
    }
    let owners =
        groups.keys().map(|(namespace, owner)| format!("{namespace}/{}", owner.as_ref().map_or("", |(_, name)| name)));
    Err(Problem::waiting(
        Reason::MovingPods,
        format!("moving the pods of {} {whither}, one at a time", listing(owners)),
    ))
}

enum Next<'a> {
    Evict(&'a Pod),
    /// Karpenter's only pod, whose Deployment starts the successor first.
    Surge(&'a Pod, &'a Object),
}

async fn next_of<'a>(out: Writer<'_>, goal: &'a Goal, group: &[&'a Pod], all: &[Pod]) -> Result<Option<Next<'a>>> {
    let Some(pod) = group.iter().copied().min_by_key(|pod| pod.ready) else { return Ok(None) };
    let karpenter = goal.install.identity.pods();
    let vital = [karpenter.clone(), Selector::core_dns()]
        .into_iter()
        .find(|selector| selector.matches(&pod.namespace, &pod.labels));
    let peers = match &vital {
        Some(selector) => pods::selected(out.kube(), selector).await?,
        None => {
            all.iter().filter(|peer| (&peer.namespace, &peer.owner) == (&pod.namespace, &pod.owner)).cloned().collect()
        }
    };
    let is_moving = |peer: &Pod| group.iter().any(|pod| pod.uid == peer.uid);
    if pod.deleting || (pod.ready && peers.iter().any(|peer| peer.deleting || (!peer.ready && !is_moving(peer)))) {
        return Ok(None);
    }
    if vital.is_none() || !pod.ready || peers.iter().any(|peer| peer.is_serving() && peer.uid != pod.uid) {
        return Ok(Some(Next::Evict(pod)));
    }
    match &goal.install.deployment {
        Some(deployment) if vital == Some(karpenter) => {
            Ok((deployment.spec()["replicas"] == 1).then_some(Next::Surge(pod, deployment)))
        }
        _ => Err(Problem::waiting(Reason::MovingPods, "CoreDNS has only one ready pod, which is not moved")
            .fixed_by("give it two replicas, or run `kubectl -n kube-system rollout restart deployment coredns`")),
    }
}

async fn replace(out: Writer<'_>, goal: &Goal, next: Next<'_>) -> Result<()> {
    let step = match next {
        Next::Evict(pod) => pod.eviction(),
        Next::Surge(pod, deployment) => {
            let patch = json!({"spec": {"template": {"metadata": {"annotations": {marks::REPLACES: pod.uid}}}}});
            apply::patching(goal.install.identity.deployment(), deployment, patch).costing(Impact::RestartsPods)
        }
    };
    out.write((!step.change.fields.is_empty() || matches!(next, Next::Evict(_))).then_some(step)).await.map(drop)
}
