//! What holds an approved rollout or retirement up.

use jiff::{SignedDuration, Timestamp};

use super::pass::Pass;
use crate::cluster::Query;
use crate::model::fields::text;
use crate::model::kinds::EVENT;
use crate::model::{Object, Result, rollout};

/// Karpenter's own words for why it is leaving this pool's drifted nodes alone.
pub async fn obstacle(pass: Pass<'_>, pool: &Object) -> Result<Option<String>> {
    // Karpenter repeats an event only every few minutes, so the latest may be older than the rollout.
    const STILL_TRUE: SignedDuration = SignedDuration::from_mins(5);
    let claims = pass.claims_of(pool.name());
    if claims.iter().any(|claim| claim.deleting || claim.chosen) {
        return Ok(None);
    }
    let query = Query::all(EVENT).within("default").fields("reason=DisruptionBlocked,involvedObject.kind=NodeClaim");
    let ours = |event: Object| {
        let seen: Timestamp = text(&event["lastTimestamp"]).parse().unwrap_or(event.created());
        let claim =
            claims.iter().find(|claim| claim.drift.is_some() && event["involvedObject"]["name"] == claim.name)?;
        let message = text(&event["message"]);
        (Timestamp::now().duration_since(seen) < STILL_TRUE && rollout::is_obstacle(message))
            .then(|| (seen, format!("Karpenter cannot remove {}: {message}", claim.name)))
    };
    Ok(pass.kube().collect(query, ours).await?.into_iter().max().map(|(_, why)| why))
}
