//! The order of the platform's stages. One that is blocked stops only what needs it.

use super::crds::SettledCrds;
use super::infra::Infra;
use super::{addons, core_dns, fargate, iam, interruption, karpenter};
use crate::api::Placement;
use crate::cluster::fleet::Fleet;
use crate::model::Claims;
use crate::reconcile::gate::Gate;
use crate::reconcile::report::Stage;
use crate::reconcile::resolve::Goal;

pub struct Stages<'a> {
    pub infra: Infra<'a>,
    pub claims: &'a Claims,
    pub settled_crds: &'a SettledCrds,
}

pub struct Platform {
    pub iam: iam::Outcome,
    pub karpenter: karpenter::Outcome,
}

impl Stages<'_> {
    pub async fn run(self, goal: &Goal, fleet: &Fleet, gate: &Gate<'_>) -> Platform {
        let Self { infra, claims, settled_crds } = self;
        let iam_and_fargate = async {
            let iam = Box::pin(iam::run(infra.stage(Stage::Iam), goal, fleet, claims)).await;
            let hosting = Box::pin(fargate::run(infra.stage(Stage::Fargate), goal, iam.pod_execution)).await;
            (iam, hosting)
        };
        let ((iam, hosting), queue) =
            futures::join!(iam_and_fargate, Box::pin(interruption::run(infra.stage(Stage::Interruption), goal)));

        let needs = karpenter::Needs {
            gate,
            role: iam.controller,
            role_exists: iam.controller_exists,
            queue,
            profile: hosting.karpenter,
            has_nodes: !claims.is_empty(),
        };
        let dns = infra.stage(Stage::CoreDns);
        let (karpenter, (), ()) = futures::join!(
            Box::pin(karpenter::run(infra.stage(Stage::Karpenter), goal, needs, settled_crds)),
            Box::pin(async {
                if goal.core_dns != Placement::Unmanaged {
                    dns.out.check(core_dns::run(dns, goal, hosting.core_dns).await);
                }
            }),
            Box::pin(addons::run(infra.stage(Stage::NodePools), goal)),
        );
        Platform { iam, karpenter }
    }
}
