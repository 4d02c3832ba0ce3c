//! `kfs bootstrap -o terraform`

use super::earlier::{is_ours, next_profile, profiles};
use crate::aws::{Aws, oidc_provider};
use crate::desired::bootstrap::{Wanted, terraform};
use crate::desired::roles::AUDIENCE;
use crate::model::{Problem, Reason, Result};

pub async fn as_terraform(aws: &Aws, wanted: &Wanted) -> Result<String> {
    let arn = wanted.cluster.oidc_provider_arn();
    let provider = oidc_provider::observe(aws, &arn).await?;
    // One that this configuration made must stay in it.
    let with_provider = provider.as_ref().is_none_or(|provider| is_ours(&provider.tags));
    if !with_provider && oidc_provider::diff(&wanted.cluster, &wanted.tags, provider.as_ref()).is_some() {
        let cause = format!("{arn} lacks the audience {AUDIENCE}");
        return Err(Problem::stalled(Reason::OidcProviderMissing, cause, "add it where that provider is managed"));
    }
    let profile = next_profile(wanted, &profiles(aws, &wanted.cluster).await?);
    Ok(terraform::render(wanted, &profile.name, with_provider))
}
