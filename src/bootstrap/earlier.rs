//! What earlier runs have made.

use crate::api::{StringMap, marks};
use crate::aws::Aws;
use crate::aws::fargate_profile::{self, Live};
use crate::desired::bootstrap::Wanted;
use crate::desired::facts::Cluster;
use crate::desired::names::Names;
use crate::desired::profiles::Profile;
use crate::model::Result;

/// The operator's profiles, oldest first.
pub async fn profiles(aws: &Aws, cluster: &Cluster) -> Result<Vec<Live>> {
    let names = Names::of(cluster);
    let mut live = fargate_profile::observe(aws, &cluster.name, &names.operator()).await?;
    live.retain(|live| names.operator_generation(live.name()).is_some());
    live.sort_by_key(|live| names.operator_generation(live.name()));
    for profile in &live {
        fargate_profile::check_owned(profile, &mark())?;
    }
    Ok(live)
}

/// The wanted profile, under the name of the newest if that is it, or else under the next.
pub fn next_profile(wanted: &Wanted, live: &[Live]) -> Profile {
    let names = Names::of(&wanted.cluster);
    let named = |name: String| Profile { name, ..wanted.profile.clone() };
    let Some(newest) = live.iter().rfind(|live| live.status != "CREATE_FAILED") else { return wanted.profile.clone() };
    if newest.is_working() && named(newest.name().into()) == newest.profile {
        return newest.profile.clone();
    }
    named(names.operator_profile(names.operator_generation(newest.name()).unwrap_or_default().saturating_add(1)))
}

fn mark() -> StringMap {
    [(marks::BOOTSTRAP.into(), String::new())].into()
}

pub fn is_ours(tags: &StringMap) -> bool {
    tags.contains_key(marks::BOOTSTRAP)
}
