//! The SQS queue for interruption events.

use std::collections::HashMap;

use aws_sdk_sqs::types::QueueAttributeName;
use serde_json::{Value, json};

use super::tags::{check_owned, tag_change, tags_from, tags_to};
use super::{Aws, Called, Result};
use crate::api::StringMap;
use crate::desired::interruption::Queue;
use crate::desired::tags::Retag;
use crate::model::{Change, Problem, Step, Verb, policy};

pub const KIND: &str = "SQS queue";
const POLICY: &str = "Policy";
const KMS_KEY: &str = "KmsMasterKeyId";

#[derive(Clone, Debug)]
pub struct Live {
    pub url: String,
    pub attributes: StringMap,
    pub tags: StringMap,
}

#[derive(Debug)]
pub enum Write {
    Create { attributes: StringMap, tags: StringMap },
    Configure { url: String, attributes: StringMap },
    Tag { url: String, retag: Retag },
    Delete { url: String },
}

pub async fn url(aws: &Aws, name: &str) -> Result<Option<String>> {
    let fetch = async {
        let answer = aws.sqs.get_queue_url().queue_name(name).send().await.found("sqs:GetQueueUrl")?;
        Ok(answer.and_then(|answer| answer.queue_url))
    };
    aws.cache.read(KIND, name, fetch).await
}

pub async fn observe(aws: &Aws, name: &str) -> Result<Option<Live>> {
    let Some(url) = url(aws, name).await? else { return Ok(None) };
    let fetch = async {
        let attributes = aws.sqs.get_queue_attributes().queue_url(&url).attribute_names(QueueAttributeName::All).send();
        let (attributes, tags) = futures::join!(attributes, aws.sqs.list_queue_tags().queue_url(&url).send());
        let found = attributes.found("sqs:GetQueueAttributes")?.zip(tags.found("sqs:ListQueueTags")?);
        Ok(found.map(|(attributes, tags)| Live {
            url: url.clone(),
            attributes: attributes
                .attributes
                .into_iter()
                .flatten()
                .map(|(name, value)| (name.as_str().into(), value))
                .collect(),
            tags: tags_from(tags.tags()),
        }))
    };
    aws.cache.read(KIND, name, fetch).await
}

impl Live {
    pub fn kms_key(&self) -> Option<&str> {
        self.attributes.get(KMS_KEY).map(String::as_str).filter(|key| !key.is_empty())
    }

    pub fn policy(&self) -> Value {
        self.attributes.get(POLICY).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }
}

pub fn diff(queue: &Queue, tags: &StringMap, live: Option<&Live>) -> Result<Vec<Step<Write>>, Problem> {
    let mut attributes = queue.attributes();
    let mut to = json!(attributes);
    to[POLICY] = policy::normalize(&queue.policy());
    attributes.insert(POLICY.into(), queue.policy().to_string());
    let Some(live) = live else {
        let change = Change::aws(Verb::Create, KIND, &queue.name).setting(&to).setting(&json!({"tags": tags}));
        return Ok(vec![change.by(Write::Create { attributes, tags: tags.clone() })]);
    };
    check_owned(KIND, &queue.name, &live.tags, tags)?;

    // Only what kfs sets is compared: AWS changes the other defaults from time to time.
    let mut from: Value = attributes.keys().map(|name| (name.clone(), json!(live.attributes.get(name)))).collect();
    from[POLICY] = policy::normalize(&live.policy());
    if let Some(key) = live.kms_key() {
        from[KMS_KEY] = json!(key);
        attributes.insert(KMS_KEY.into(), String::new());
    }
    let url = || live.url.clone();
    let mut steps = Vec::new();
    if from != to {
        let change = Change::aws(Verb::Update, KIND, &queue.name).between(&from, &to);
        steps.push(change.by(Write::Configure { url: url(), attributes }));
    }
    let retag = tag_change(KIND, &queue.name, &live.tags, tags);
    steps.extend(retag.map(|(change, retag)| change.by(Write::Tag { url: url(), retag })));
    Ok(steps)
}

pub fn removal(name: &str, live: &Live) -> Step<Write> {
    Change::aws(Verb::Delete, KIND, name).by(Write::Delete { url: live.url.clone() })
}

impl super::Write for Write {
    async fn apply(&self, aws: &Aws, name: &str) -> Result<()> {
        let typed = |attributes: &StringMap| -> Option<HashMap<QueueAttributeName, String>> {
            Some(attributes.iter().map(|(name, value)| (name.as_str().into(), value.clone())).collect())
        };
        match self {
            Self::Create { attributes, tags } => {
                let call = aws.sqs.create_queue().queue_name(name).set_attributes(typed(attributes));
                call.set_tags(tags_to(tags)).send().await.during("sqs:CreateQueue")?;
            }
            Self::Configure { url, attributes } => {
                let call = aws.sqs.set_queue_attributes().queue_url(url).set_attributes(typed(attributes));
                call.send().await.during("sqs:SetQueueAttributes")?;
            }
            Self::Tag { url, retag: Retag { set, remove } } => {
                if !remove.is_empty() {
                    let call = aws.sqs.untag_queue().queue_url(url).set_tag_keys(Some(remove.clone()));
                    call.send().await.during("sqs:UntagQueue")?;
                }
                if !set.is_empty() {
                    aws.sqs.tag_queue().queue_url(url).set_tags(tags_to(set)).send().await.during("sqs:TagQueue")?;
                }
            }
            Self::Delete { url } => {
                aws.sqs.delete_queue().queue_url(url).send().await.found("sqs:DeleteQueue")?;
            }
        }
        Ok(())
    }
}
