//! A managed IAM policy.

use serde_json::{Value, json};

use super::iam::{decode, from_iam_tags, iam_tags};
use super::tags::{check_owned, tag_change};
use super::{Aws, Called, Result, owned};
use crate::api::StringMap;
use crate::desired::bootstrap::Policy;
use crate::model::{Change, Problem, Step, Verb, policy};

const KIND: &str = "IAM policy";
const MOST_VERSIONS: usize = 5;

#[derive(Clone, Debug)]
pub struct Live {
    /// Of the default version.
    pub document: Value,
    pub tags: StringMap,
}

#[derive(Debug)]
pub enum Write {
    Create { policy: Policy, tags: StringMap },
    Revise(Value),
    Tag(StringMap),
    Delete,
}

pub async fn exists(aws: &Aws, arn: &str) -> Result<bool> {
    let fetch = async { Ok(aws.iam.get_policy().policy_arn(arn).send().await.found("iam:GetPolicy")?.is_some()) };
    aws.cache.read(KIND, arn, fetch).await
}

pub async fn observe(aws: &Aws, arn: &str) -> Result<Option<Live>> {
    let fetch = async {
        let answer = aws.iam.get_policy().policy_arn(arn).send().await.found("iam:GetPolicy")?;
        let Some(head) = answer.and_then(|answer| answer.policy) else { return Ok(None) };
        let call = aws.iam.get_policy_version().policy_arn(arn).version_id(owned(head.default_version_id()));
        let version = call.send().await.during("iam:GetPolicyVersion")?.policy_version;
        Ok(Some(Live {
            document: decode(&version.and_then(|version| version.document).unwrap_or_default()),
            tags: from_iam_tags(head.tags()),
        }))
    };
    aws.cache.read(KIND, arn, fetch).await
}

pub fn diff(wanted: &Policy, tags: &StringMap, live: Option<&Live>) -> Result<Vec<Step<Write>>, Problem> {
    let to = json!({"document": policy::normalize(&wanted.document)});
    let Some(live) = live else {
        let change = Change::aws(Verb::Create, KIND, &wanted.arn).setting(&to).setting(&json!({"tags": tags}));
        return Ok(vec![change.by(Write::Create { policy: wanted.clone(), tags: tags.clone() })]);
    };
    check_owned(KIND, &wanted.arn, &live.tags, tags)?;
    let from = json!({"document": policy::normalize(&live.document)});
    let revise = Change::aws(Verb::Update, KIND, &wanted.arn).between(&from, &to);
    let revise = (from != to).then(|| revise.by(Write::Revise(wanted.document.clone())));
    let retag = tag_change(KIND, &wanted.arn, &live.tags, tags).map(|(change, retag)| change.by(Write::Tag(retag.set)));
    Ok(revise.into_iter().chain(retag).collect())
}

/// The caller has checked whose it is.
pub fn removal(arn: &str) -> Step<Write> {
    Change::aws(Verb::Delete, KIND, arn).by(Write::Delete)
}

impl super::Write for Write {
    async fn apply(&self, aws: &Aws, arn: &str) -> Result<()> {
        match self {
            Self::Create { policy, tags } => {
                let call = aws.iam.create_policy().policy_name(&policy.name).description(&policy.description);
                let call = call.policy_document(policy.document.to_string()).set_tags(Some(iam_tags(tags)?));
                call.send().await.during("iam:CreatePolicy")?;
            }
            Self::Revise(document) => {
                // Leaves room beside the default version for the new one.
                drop_old_versions(aws, arn, MOST_VERSIONS - 2).await?;
                let call = aws.iam.create_policy_version().policy_arn(arn).policy_document(document.to_string());
                call.set_as_default(true).send().await.during("iam:CreatePolicyVersion")?;
            }
            Self::Tag(tags) => {
                let call = aws.iam.tag_policy().policy_arn(arn).set_tags(Some(iam_tags(tags)?));
                call.send().await.during("iam:TagPolicy")?;
            }
            Self::Delete => {
                drop_old_versions(aws, arn, 0).await?;
                aws.iam.delete_policy().policy_arn(arn).send().await.found("iam:DeletePolicy")?;
            }
        }
        Ok(())
    }
}

/// Deletes all but the default version and the `keep` newest others.
async fn drop_old_versions(aws: &Aws, arn: &str, keep: usize) -> Result<()> {
    let pages = aws.iam.list_policy_versions().policy_arn(arn).into_paginator();
    let mut versions: Vec<_> = pages.items().send().try_collect().await.during("iam:ListPolicyVersions")?;
    versions.retain(|version| !version.is_default_version());
    versions.sort_by_key(|version| version.create_date().copied());
    for version in versions.into_iter().rev().skip(keep) {
        let call = aws.iam.delete_policy_version().policy_arn(arn).set_version_id(version.version_id);
        call.send().await.found("iam:DeletePolicyVersion")?;
    }
    Ok(())
}
