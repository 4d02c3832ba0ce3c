//! What tells whether another alias undoes the drift of a class's nodes. Without it a forecast is only less certain.

use std::collections::{BTreeMap, BTreeSet};

use super::nodes::Nodes;
use crate::aws::{Aws, images, ssm};
use crate::desired::pools::class_of;
use crate::model::ami::{Family, Image, LATEST};
use crate::model::class::ClassSpec;
use crate::reconcile::Basis;

pub struct Images {
    /// What drifted nodes run. A class's status has only what it selects now.
    pub described: Vec<Image>,
    /// For each class that goes to `@latest`, the version that this stands for.
    pub newest: BTreeMap<String, String>,
}

pub async fn read(aws: &Aws, Basis { goal, fleet, .. }: &Basis, nodes: &Nodes) -> Images {
    let (mut ids, mut newest) = (BTreeSet::new(), BTreeMap::new());
    for live in &fleet.classes {
        let before = ClassSpec::of(live.spec());
        let after = goal.class(live.name()).map(|wanted| ClassSpec::of(wanted.spec())).unwrap_or_default();
        let Some((family, version)) = after.alias().filter(|alias| before.alias() != Some(*alias)) else { continue };
        let pools = fleet.pools.iter().filter(|pool| class_of(pool.spec()) == Some(live.name()));
        let drifted = pools.flat_map(|pool| nodes.of(pool.name())).filter(|node| node.drift.is_some());
        let own = Vec::from_iter(drifted.filter_map(|node| node.claim["status"]["imageID"].as_str()));
        if version == LATEST && !own.is_empty() {
            newest.extend(newest_of(aws, family, goal.cluster.minor).await.map(|it| (live.name().into(), it)));
        }
        ids.extend(own);
    }
    Images { described: images::describe(aws, ids).await.unwrap_or_default(), newest }
}

async fn newest_of(aws: &Aws, family: &str, kubernetes: u32) -> Option<String> {
    let family: Family = family.parse().ok()?;
    family.version_in(&ssm::observe(aws, &family.newest_parameter(kubernetes)).await.ok()?.value)
}
