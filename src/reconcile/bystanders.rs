//! Pools that the stack does not manage carry no hold, so a change that could drift their nodes
//! waits for an approval instead.

use serde_json::json;

use super::fleet::{Fleet, counts, is_managed};
use super::pass::Pass;
use crate::api::{PoolStatus, RolloutState, RolloutStatus};
use crate::desired::Manifest;
use crate::desired::classes::with_server_defaults;
use crate::desired::pools::class_of;
use crate::desired::versions::Version;
use crate::model::{Object, digest_of, fields, rollout};

/// `from` is unknown when their nodes were launched by a Karpenter that has since been removed.
pub fn allow_version(pass: Pass, fleet: &Fleet, from: Option<Version>, to: Version) -> bool {
    let from = from.map_or("unknown".into(), |from| from.to_string());
    allow(pass, fleet, |_| true, "KarpenterVersionChange", &format!("{from}>{to}"))
}

pub fn allow_ca_bundle(pass: Pass, fleet: &Fleet, deployment: Option<&Object>, to: Option<&str>) -> bool {
    // As with a class, the generation keeps an approval from working twice.
    let target = digest_of(&json!([deployment.map(|live| (live.uid(), live.generation())), to]));
    allow(pass, fleet, |_| true, "CaBundleChange", &target)
}

pub fn allow_class(pass: Pass, fleet: &Fleet, live: &Object, wanted: &Manifest) -> bool {
    let changes = fields::changed(&with_server_defaults(live.spec()), &with_server_defaults(wanted.spec()));
    let is_user = |pool: &Object| class_of(pool.spec()) == Some(live.name());
    // The class's generation stands in for the counter, which such a pool has no place for.
    let target = digest_of(&json!([live.uid(), live.generation(), wanted.spec()]));
    changes.iter().all(|change| change.path == "ipPrefixCount")
        || allow(pass, fleet, is_user, "NodeClassChange", &target)
}

fn allow(pass: Pass, fleet: &Fleet, is_affected: impl Fn(&Object) -> bool, cause: &str, target: &str) -> bool {
    let mut allowed = true;
    for pool in fleet.pools.iter().filter(|pool| !is_managed(pass, pool) && is_affected(pool)) {
        let counts = counts(pool.name(), pass.claims_of(pool.name()));
        let id = rollout::id(pool.name(), pool.uid(), 0, target);
        if counts.nodes == 0 {
            continue;
        }
        pass.report(|report| report.bystanders.push((pool.name().into(), id.clone())));
        if pass.approvals().contains(&id) {
            continue;
        }
        allowed = false;
        let rollout = RolloutStatus {
            id,
            state: RolloutState::Pending,
            nodes: counts.nodes,
            causes: vec![cause.into()],
            message: None,
        };
        pass.report(|report| {
            if !report.pools.iter().any(|listed| listed.name == pool.name()) {
                report.pools.push(PoolStatus { unmanaged: true, rollout: Some(rollout), ..counts });
            }
        });
    }
    allowed
}
