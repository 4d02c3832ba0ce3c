//! EKS Pod Identity associations, which kfs only reads.

use super::{Aws, Called, Result};

/// The role that a service account is associated with, if any.
pub async fn role_arn(aws: &Aws, cluster: &str, namespace: &str, service_account: &str) -> Result<Option<String>> {
    let call = aws.eks.list_pod_identity_associations().cluster_name(cluster);
    let pages = call.namespace(namespace).service_account(service_account).into_paginator();
    let all: Vec<_> = pages.items().send().try_collect().await.during("eks:ListPodIdentityAssociations")?;
    let Some(id) = all.first().and_then(|association| association.association_id()) else { return Ok(None) };
    let call = aws.eks.describe_pod_identity_association().cluster_name(cluster).association_id(id);
    let answer = call.send().await.found("eks:DescribePodIdentityAssociation")?;
    Ok(answer.and_then(|answer| answer.association?.role_arn))
}
