//! The order in which classes and pools are written.

use std::collections::BTreeSet;

use super::checked_write::Checked;
use super::{classes, pools, retirement, rollouts};
use crate::cluster::fleet::Fleet;
use crate::model::Claims;
use crate::reconcile::executor::Writer;
use crate::reconcile::gate::Gate;
use crate::reconcile::platform::Platform;
use crate::reconcile::resolve::Goal;
use crate::rollout::Outlook;

#[derive(Clone, Copy)]
pub struct Nodes<'a> {
    pub out: Writer<'a>,
    pub goal: &'a Goal,
    pub platform: &'a Platform,
    pub claims: &'a Claims,
}

impl Nodes<'_> {
    /// Returns the pools whose holds an approval may now lift.
    pub async fn write(self, fleet: &mut Fleet, outlook: &Outlook, gate: &Gate<'_>) -> BTreeSet<String> {
        let Self { out, goal, platform, claims } = self;
        let checked = Checked { out, goal, platform, gate };
        let classes = classes::run(checked, fleet, claims).await;
        let mut ready = pools::run(checked, fleet, outlook, &classes).await;
        // A retirement comes after the pools that are to take its pods, whether or not those could be written.
        let leaving = outlook.pools.iter().filter(|decision| goal.spec.pool_mode(&decision.pool).is_none());
        ready.extend(leaving.map(|decision| decision.pool.clone()));
        ready
    }

    /// Takes retirements a step further, and reports on every pool.
    pub async fn follow_up(self, fleet: &Fleet, outlook: &Outlook) {
        let Self { out, goal, claims, .. } = self;
        let blocked = retirement::run(retirement::Leaving { out, spec: &goal.spec, fleet, claims }, outlook).await;
        rollouts::report(out, goal, fleet, claims, outlook, blocked).await;
    }
}
