//! What is converged, and in which order.
//!
//! A pass never waits for AWS: it starts what it can, reports, and is called again. The controller
//! and the read-only commands run the same pass; only its [`Mode`] differs.

mod access;
mod addons;
mod attempts;
mod bystanders;
mod checked_write;
mod classes;
pub mod core_dns;
mod crds;
mod env;
mod fargate;
pub mod fleet;
pub mod goal;
mod holds;
pub mod iam;
pub mod install;
mod interruption;
mod karpenter;
mod leftovers;
mod node_roles;
mod obstacle;
pub mod pass;
mod pod_moves;
mod pools;
pub mod releases;
mod report;
mod rescue;
mod retirement;
mod teardown;
mod workloads;

pub use env::Env;
pub use pass::Mode;
pub use report::{Report, Stage};

use self::fleet::Fleet;
use self::goal::Goal;
use self::pass::{Pass, Run};
use crate::api::Placement;
use crate::cluster::apply;
use crate::desired::guard;
use crate::model::kinds::STACK;
use crate::model::{Claim, Object, Result};

/// One pass over the stack that is in charge.
pub async fn run(env: &Env, stack: &Object, claims: &[Claim], mode: Mode) -> Report {
    let run = match Run::begin(env, stack, claims, mode).await {
        Ok(run) => run,
        Err(problem) => return Report::stopped_by(problem),
    };
    let pass = run.pass();
    let result = if stack.is_deleting() { Box::pin(teardown::run(pass)).await } else { Box::pin(converge(pass)).await };
    pass.check(result);
    run.finish()
}

async fn converge(pass: Pass<'_>) -> Result<()> {
    let mut fleet = Fleet::read(pass.kube()).await?;
    let goal = Goal::resolve(pass, &fleet, pass.spec().core_dns.placement).await;
    // A stack that is in the wrong cluster, or would start a second Karpenter, touches nothing.
    if !pass.stack().has_finalizer() {
        goal.as_ref().map_err(Clone::clone)?;
        pass.keep_books(apply::finalizing(STACK.named(pass.owner().stack), pass.stack(), true)).await?;
    }

    // Nodes stay protected even while AWS cannot be read.
    let held = protect(pass.stage(Stage::NodePools), &mut fleet, goal.as_ref().ok()).await;
    let goal = goal?;
    let platform = platform(pass, &goal, &fleet, held).await;
    if held {
        Box::pin(nodes(pass.stage(Stage::NodePools), &goal, &fleet, &platform)).await;
    }
    if pass.all_clear() {
        let pass = pass.stage(Stage::Iam);
        pass.check(Box::pin(leftovers::run(pass, &goal, &fleet, &platform.iam)).await);
    }
    // A plan shows changes, and leaves findings to `kfs doctor`.
    if !pass.even_if_suspended().is_preview() || pass.env().findings_in_preview {
        Box::pin(crate::doctor::in_pass::run(pass, &goal, &fleet)).await;
    }
    pass.report(|report| report.basis = Some((goal, fleet)));
    Ok(())
}

/// Returns whether every hold is in place, so that changes which may drift nodes can follow.
async fn protect(pass: Pass<'_>, fleet: &mut Fleet, goal: Option<&Goal>) -> bool {
    pass.check(rescue::run(pass, fleet).await);
    let held = holds::run(pass, fleet, goal).await;
    for manifest in guard::manifests() {
        pass.check(pass.ensure(&manifest).await);
    }
    held
}

/// What the pools and classes stand on.
struct Platform {
    iam: iam::Outcome,
    karpenter: karpenter::Outcome,
}

/// Everything but the pools and classes. A stage that is blocked stops only what needs it.
async fn platform(pass: Pass<'_>, goal: &Goal, fleet: &Fleet, held: bool) -> Platform {
    let iam_and_fargate = async {
        let iam = Box::pin(iam::run(pass.stage(Stage::Iam), goal, fleet)).await;
        let hosting = Box::pin(fargate::run(pass.stage(Stage::Fargate), goal, iam.pod_execution)).await;
        (iam, hosting)
    };
    let ((iam, hosting), queue) =
        futures::join!(iam_and_fargate, Box::pin(interruption::run(pass.stage(Stage::Interruption), goal)));

    let needs = karpenter::Needs { held, role: iam.controller, queue, profile: hosting.karpenter };
    let dns = pass.stage(Stage::CoreDns);
    let (karpenter, (), ()) = futures::join!(
        Box::pin(karpenter::run(pass.stage(Stage::Karpenter), goal, needs)),
        Box::pin(async {
            if goal.core_dns != Placement::Unmanaged {
                dns.check(core_dns::run(dns, goal, hosting.core_dns).await);
            }
        }),
        Box::pin(addons::run(pass.stage(Stage::NodePools), goal)),
    );
    Platform { iam, karpenter }
}

async fn nodes(pass: Pass<'_>, goal: &Goal, fleet: &Fleet, platform: &Platform) {
    let classes = classes::run(pass, goal, fleet, platform).await;
    pools::run(pass, goal, fleet, platform, &classes).await;
    retirement::run(pass, goal, fleet).await;
    pass.report(|report| report.pools_counted = true);
}
