//! The first half of `Delete`: nodes, pools and classes go, while Karpenter, its IAM and DNS are
//! kept working for them.

use std::collections::BTreeSet;

use crate::api::{Placement, marks};
use crate::cluster::{Query, apply, claims, pods};
use crate::model::kinds::{NODE, NODE_CLAIM, NODE_CLASS, NODE_POOL};
use crate::model::pool::POOL_LABEL;
use crate::model::{Claim, Impact, Object, Problem, Reason, Result, listing};
use crate::reconcile::fleet::{Fleet, counts};
use crate::reconcile::goal::Goal;
use crate::reconcile::pass::Pass;
use crate::reconcile::{Stage, converge, platform};

/// Succeeds once nothing depends on Karpenter.
pub async fn run(pass: Pass<'_>, fleet: &Fleet) -> Result<()> {
    let claims = claims::all(pass.kube()).await?;
    if let Err(refusal) = check_allowed(pass, fleet, &claims) {
        // The stack may stay like this for long, and is looked after meanwhile.
        pass.note(refusal.clone());
        converge(pass.unless_suspended()).await?;
        return Err(refusal);
    }
    let classes: Vec<&Object> = fleet.classes.iter().filter(|class| class.is_labelled()).collect();
    let is_ours = |node: Object| node.label("karpenter.k8s.aws/ec2nodeclass").map(|_| ());
    let nodes = pass.kube().collect(Query::all(NODE).labels(POOL_LABEL), is_ours).await?.len();
    if fleet.pools.is_empty() && claims.is_empty() && classes.is_empty() && nodes == 0 {
        return Ok(());
    }

    let placement =
        if pass.spec().core_dns.placement == Placement::Unmanaged { Placement::Unmanaged } else { Placement::Fargate };
    let goal = pass.check(Goal::resolve(pass, fleet, placement).await);
    if let Some(goal) = &goal {
        platform(pass, goal, fleet, false).await;
    }
    let pools = fleet.pools.iter().map(|pool| counts(pool.name(), pass.claims_of(pool.name())));
    pass.report(|report| (report.pools, report.pools_counted) = (pools.collect(), true));
    let is_staying = |claim: &&Claim| !claim.deleting;
    if pass.spec().core_dns.placement == Placement::Nodes
        && claims.iter().any(|claim| is_staying(&claim))
        && (goal.is_none() || !pass.stage(Stage::CoreDns).is_clear())
    {
        return Err(Problem::waiting(Reason::MovingDns, "CoreDNS moves to Fargate before the nodes are drained"));
    }

    pass.remember(|ledger| ledger.rescued_pools.clear()).await?;
    for pool in &fleet.pools {
        delete_pool(pass, pool).await?;
    }
    // The garbage collector does not reach claims that have lost their owner.
    for pool in claims.iter().filter(is_staying).map(|claim| &claim.pool).collect::<BTreeSet<_>>() {
        let staying =
            claims::of_pool(pass.kube(), pool).await?.into_iter().filter(|claim| claim.deletion_timestamp.is_none());
        let removals = staying.filter_map(|claim| Some(apply::removal(NODE_CLAIM.named(&claim.name?), &claim.uid?)));
        pass.write(removals.map(|step| step.costing(Impact::DeletesNodes))).await?;
    }
    if !claims.is_empty() || nodes > 0 || !fleet.pools.is_empty() {
        return Err(waiting_for_nodes(pass, &claims, nodes).await?);
    }
    for class in classes.iter().filter(|class| !class.is_deleting()) {
        pass.write(apply::guarded_removal(NODE_CLASS.named(class.name()), class)).await?;
    }
    let names = listing(classes.iter().map(|class| class.name()));
    Err(Problem::waiting(Reason::RemovingClasses, format!("Karpenter is cleaning up after the classes {names}")))
}

fn check_allowed(pass: Pass, fleet: &Fleet, claims: &[Claim]) -> Result<()> {
    let retain = "or set spec.deletionPolicy to Retain, which lets the stack go and leaves everything running";
    let is_stray = |claim: &&Claim| {
        fleet.pool(&claim.pool).is_none() && !fleet.class(&claim.class).is_some_and(Object::is_labelled)
    };
    let pools = fleet.pools.iter().filter(|pool| !pool.is_labelled()).map(Object::name);
    let others: BTreeSet<&str> = pools.chain(claims.iter().filter(is_stray).map(|claim| claim.pool.as_str())).collect();
    if !others.is_empty() {
        let cause = format!("pools that the stack does not manage still need Karpenter: {}", listing(others));
        return Err(
            Problem::stalled(Reason::UnmanagedPools, cause, format!("delete them, {retain}")).at("spec.deletionPolicy")
        );
    }
    let nodes = claims.iter().filter(|claim| !claim.deleting).count();
    if nodes > 0 && !pass.stack().may_take_nodes() {
        let fix = format!("run `kubectl annotate kfs {} {}=true`, {retain}", pass.owner().stack, marks::ALLOW_DELETE);
        return Err(Problem::stalled(Reason::DeletionNotAllowed, format!("Delete would drain {nodes} nodes"), fix)
            .at("spec.deletionPolicy"));
    }
    Ok(())
}

async fn delete_pool(pass: Pass<'_>, pool: &Object) -> Result<()> {
    let key = NODE_POOL.named(pool.name());
    // The finalizer goes a pass later, once the check above has also seen any node that has just appeared.
    if pool.is_deleting() {
        return pass.write(pool.has_finalizer().then(|| apply::finalizing(key, pool, false))).await.map(drop);
    }
    pass.write(apply::guarded_removal(key, pool)).await.map(drop)
}

async fn waiting_for_nodes(pass: Pass<'_>, claims: &[Claim], nodes: usize) -> Result<Problem> {
    const NODES_LOOKED_AT: usize = 5;
    let mut left = Vec::new();
    for node in claims.iter().filter_map(|claim| claim.node.as_ref()).take(NODES_LOOKED_AT) {
        left.extend(pods::on_node(pass.kube(), node).await?.into_iter().filter(|pod| !pod.deleting));
    }
    let budgets = if left.is_empty() { Vec::new() } else { pods::budgets(pass.kube()).await? };
    let blocking: BTreeSet<String> = left.iter().flat_map(|pod| pods::exceeded_budgets(&budgets, &[pod])).collect();
    let draining = format!("waiting for Karpenter to drain {} nodes", claims.len().max(nodes));
    Ok(match blocking.is_empty() {
        true => Problem::waiting(
            Reason::DrainingNodes,
            format!("{draining}; pods annotated karpenter.sh/do-not-disrupt hold a node up"),
        ),
        false => Problem::waiting(
            Reason::DrainingNodes,
            format!("{draining}, which PodDisruptionBudget {} blocks", listing(blocking)),
        )
        .fixed_by("scale those workloads down, or delete the budget"),
    })
}
