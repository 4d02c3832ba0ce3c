//! The two ways in: a whole pass, and the holds alone.

use jiff::Timestamp;

use super::books::Books;
use super::context::Context;
use super::converge::{self, Basis};
use super::env::Env;
use super::executor::Mode;
use super::protect::Holder;
use super::report::{Report, Stage};
use super::teardown;
use crate::api::marks;
use crate::cluster::fleet::Fleet;
use crate::cluster::stacks;
use crate::model::{Claims, Object, Result};
use crate::rollout::{Intent, Readiness};

#[derive(Default)]
pub struct Pass {
    pub report: Report,
    /// `None` if the pass did not get to its end.
    pub basis: Option<Basis>,
}

/// One pass over the stack that is in charge. A suspended stack is only observed, until it is deleted.
pub async fn run(env: &Env, stack: &Object, claims: &Claims, mode: Mode) -> Pass {
    let executor = env.executor(stack, mode);
    let out = executor.writer(Stage::Cluster);
    let out = if stack.is_deleting() { out } else { out.unless_suspended() };
    let work = async {
        let (spec, books) = (stacks::spec_of(stack)?, Books::open(out).await?);
        out.report(|report| report.karpenter_version = books.ledger().karpenter_version);
        let context = Context { env, out, stack, spec: &spec, books: &books, claims };
        match stack.is_deleting() {
            true => Box::pin(teardown::run(context)).await.map(|()| None),
            false => Box::pin(converge::run(context)).await.map(Some),
        }
    };
    let basis = out.check(work.await).flatten();
    if basis.is_none() {
        env.holds.publish(Readiness::default());
    }
    Pass { report: executor.finish(), basis }
}

/// What a look at the holds has found, and when the next is due.
#[derive(Default)]
pub struct Held {
    pub has_failed: bool,
    /// A rollout has steps to take, or a stack that is going may have left fences.
    pub needs_steps: bool,
    /// A rollout runs or is about to, so that a change of a NodeClaim may matter.
    pub follows_claims: bool,
    pub wake_at: Option<Timestamp>,
}

/// Returns holds and starts approved rollouts from Kubernetes alone: it reads neither AWS nor the ledger, and needs
/// little of the spec. `is_first` says that the stack may have been edited many times since anyone looked.
pub async fn hold(env: &Env, claims: &Claims, is_first: bool) -> Result<Held> {
    let Holdable { mut pools, stack, .. } = read_holdable(env).await?;
    let Some(stack) = &stack else { return Ok(Held::default()) };
    let executor = env.executor(stack, Mode::Write);
    let holder = Holder { out: executor.writer(Stage::NodePools), memory: &env.holds, claims, seen: None };
    let intent = if is_first { Intent::after_absence(stack) } else { Intent::of(stack) };
    let outlook = holder.run(&mut pools, &mut (stack.clone(), intent), None, &env.holds.readiness()).await?;
    let report = executor.finish();
    env.holds.keep_done(report.done);
    Ok(Held {
        has_failed: !report.problems.is_empty(),
        follows_claims: outlook.pools.iter().any(|pool| pool.is_approved || pool.record.running.is_some()),
        needs_steps: stack.is_deleting() || outlook.pools.iter().any(|pool| pool.is_stepped),
        wake_at: outlook.pools.iter().filter_map(|pool| pool.wake_at).min(),
    })
}

pub(super) struct Holdable {
    /// Those that may be held without a pass.
    pub pools: Vec<Object>,
    pub other_pools: Vec<Object>,
    /// The one that is in charge, read after the pools.
    pub stack: Option<Object>,
}

pub(super) async fn read_holdable(env: &Env) -> Result<Holdable> {
    let pools = Fleet::read_pools(&env.kube).await?.0;
    let stack = stacks::in_charge(&stacks::all(&env.kube).await?).cloned();
    let may_hold = |stack: &Object, pool: &Object| {
        // Until a pass has found it to be in the right cluster, it touches only what has its name already. That is so
        // when a tool has replaced the stack, and dropped its finalizer.
        let is_checked = stack.has_finalizer() || pool.label(marks::STACK) == Some(stack.name());
        // A suspended stack keeps its own pools safe, but does not begin to adopt others.
        is_checked && (pool.is_labelled() || stack.spec()["suspend"] != true)
    };
    let (pools, other_pools) = pools.into_iter().partition(|pool| stack.as_ref().is_some_and(|it| may_hold(it, pool)));
    Ok(Holdable { pools, other_pools, stack })
}
