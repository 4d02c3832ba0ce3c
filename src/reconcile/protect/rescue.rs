//! Saves the nodes of a pool that was deleted in the background while the guard was missing.
//!
//! The pool's finalizer keeps the garbage collector off its NodeClaims, but a pool with a deletion
//! timestamp launches nothing, and the timestamp cannot be undone. So: save the pool, detach its
//! claims, let it go, create it again, attach them. Each step can be repeated after a crash.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};

use crate::api::marks;
use crate::cluster::fleet::Fleet;
use crate::cluster::{Write, apply, claims};
use crate::model::kinds::{NODE_CLAIM, NODE_POOL};
use crate::model::{Object, Reason, Result, Step, Verb};
use crate::reconcile::books::Books;
use crate::reconcile::executor::Writer;
use crate::rollout::{Consent, Record, Withheld, is_paused, retirement};

pub async fn run(out: Writer<'_>, books: &Books<'_>, fleet: &mut Fleet) -> Result<()> {
    let caught: Vec<&Object> = fleet.pools.iter().filter(|pool| pool.is_deleting() && pool.has_finalizer()).collect();
    if caught.is_empty() && books.ledger().rescued_pools.is_empty() {
        return Ok(());
    }
    for pool in caught {
        out.check(let_go(out, books, pool).await);
    }
    for (name, saved) in books.ledger().rescued_pools {
        out.check(bring_back(out, books, &name, saved).await);
    }
    *fleet = Fleet::read(out.kube()).await?;
    Ok(())
}

async fn let_go(out: Writer<'_>, books: &Books<'_>, pool: &Object) -> Result<()> {
    let mut claims = claims::of_pool(out.kube(), pool.name()).await?;
    claims.retain(|claim| claim.deletion_timestamp.is_none());
    if pool.is_labelled() && !pool.may_take_nodes() && !claims.is_empty() {
        books.remember(|ledger| drop(ledger.rescued_pools.insert(pool.name().into(), saved(pool)))).await?;
        out.write(claims.iter().filter_map(|claim| owning(claim, None))).await?;
    }
    out.write([apply::finalizing(NODE_POOL.named(pool.name()), pool, false)]).await.map(drop)
}

async fn bring_back(out: Writer<'_>, books: &Books<'_>, name: &str, mut document: Value) -> Result<()> {
    let key = NODE_POOL.named(name);
    // As part of an apply, the mark would go with the next one.
    let paused =
        document.pointer_mut("/metadata/annotations").and_then(|all| all.as_object_mut()?.remove(marks::PAUSED));
    let pool = match out.kube().get(&key).await? {
        Some(live) => Some(live),
        None => {
            let consent =
                Consent::of_rescue(&document["spec"]).ok_or_else(|| Withheld::Unheld(name.into()).delays(&key))?;
            let creation = apply::change(Verb::Create, &key).by(Write::Apply { key, document, managed_fields: None });
            out.write_with(&consent, [creation]).await?
        }
    };
    let Some(pool) = pool.filter(|pool| !pool.is_deleting()) else {
        out.wait(
            Reason::Rescuing,
            format!("pool {name} was deleted; its nodes are safe, and it is made again once it has gone"),
        );
        return Ok(());
    };
    out.write(paused.map(|mark| apply::holding(&pool, json!({"metadata": {"annotations": {marks::PAUSED: mark}}}))))
        .await?;
    let claims = claims::of_pool(out.kube(), name).await?;
    out.write(claims.iter().filter_map(|claim| owning(claim, Some(&pool)))).await?;
    books.remember(|ledger| drop(ledger.rescued_pools.remove(name))).await
}

/// The pool as it is made again: held, with no rollout under way, and paused if one was stopped.
fn saved(pool: &Object) -> Value {
    let mut annotations = pool.strings("/metadata/annotations");
    annotations.retain(|key, _| !key.starts_with("karpenter") && !key.starts_with("kubectl."));
    if is_paused(pool) || Record::stored(pool).is_some_and(|record| record.has_failed()) {
        annotations.insert(marks::PAUSED.into(), "true".into());
    }
    json!({
        "apiVersion": NODE_POOL.api_version,
        "kind": NODE_POOL.name,
        "metadata": {"name": pool.name(), "labels": pool["metadata"]["labels"], "annotations": annotations, "finalizers": [marks::FINALIZER]},
        "spec": retirement::at_rest(pool),
    })
}

/// Makes a pool, or no pool, the owner of a claim.
fn owning(claim: &ObjectMeta, pool: Option<&Object>) -> Option<Step<Write>> {
    let (pools, others): (Vec<_>, Vec<_>) =
        claim.owner_references.iter().flatten().partition(|owner| owner.kind == NODE_POOL.name);
    if pools.iter().map(|owner| owner.uid.as_str()).eq(pool.map(Object::uid)) {
        return None;
    }
    let reference = pool.map(|pool| {
        json!({"apiVersion": NODE_POOL.api_version, "kind": NODE_POOL.name, "name": pool.name(), "uid": pool.uid(), "blockOwnerDeletion": true})
    });
    let owners: Value = others.iter().map(|owner| json!(owner)).chain(reference).collect();
    let key = NODE_CLAIM.named(claim.name.as_deref()?);
    // No resourceVersion: Karpenter updates claims all the time, but never their owners.
    let patch = json!({"metadata": {"ownerReferences": owners}});
    let before = json!({"metadata": {"ownerReferences": claim.owner_references}});
    Some(apply::change(Verb::Update, &key).between(&before, &patch).by(Write::Merge { key, patch }))
}
