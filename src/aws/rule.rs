//! An EventBridge rule on the default bus, with its targets.

use aws_sdk_eventbridge::types::{RuleState, Tag, Target};
use serde_json::{Value, json};

use super::tags::{check_owned, tag_change};
use super::{Aws, Called, Error, Result, owned};
use crate::api::StringMap;
use crate::desired::interruption::Rule;
use crate::desired::tags::Retag;
use crate::model::fields::items;
use crate::model::{Change, Problem, Step, Verb};

pub const KIND: &str = "EventBridge rule";
const TARGET_ID: &str = "karpenter";

#[derive(Clone, Debug)]
pub struct Live {
    pub arn: String,
    pub pattern: Value,
    pub enabled: bool,
    pub tags: StringMap,
    pub targets: Vec<Target>,
}

#[derive(Debug)]
pub enum Write {
    /// Tags count only when the rule is new.
    Put {
        pattern: Value,
        tags: StringMap,
    },
    Tag {
        arn: String,
        retag: Retag,
    },
    PutTarget {
        queue_arn: String,
    },
    RemoveTargets(Vec<String>),
    Delete,
}

pub async fn observe(aws: &Aws, name: &str) -> Result<Option<Live>> {
    let fetch = async {
        let Some(rule) = aws.events.describe_rule().name(name).send().await.found("events:DescribeRule")? else {
            return Ok(None);
        };
        let arn = owned(rule.arn());
        let (tags, targets) =
            futures::join!(aws.events.list_tags_for_resource().resource_arn(&arn).send(), targets(aws, name));
        let Some(tags) = tags.found("events:ListTagsForResource")? else { return Ok(None) };
        Ok(Some(Live {
            pattern: serde_json::from_str(rule.event_pattern().unwrap_or_default()).unwrap_or_default(),
            enabled: rule.state() != Some(&RuleState::Disabled),
            tags: tags.tags().iter().map(|tag| (tag.key().into(), tag.value().into())).collect(),
            targets: targets?,
            arn,
        }))
    };
    aws.cache.read(KIND, name, fetch).await
}

async fn targets(aws: &Aws, rule: &str) -> Result<Vec<Target>> {
    let (mut targets, mut token) = (Vec::new(), None);
    loop {
        let call = aws.events.list_targets_by_rule().rule(rule).set_next_token(token);
        let page = call.send().await.during("events:ListTargetsByRule")?;
        targets.extend_from_slice(page.targets());
        token = page.next_token.filter(|token| !token.is_empty());
        if token.is_none() {
            return Ok(targets);
        }
    }
}

/// The names of the rules that have this target, sorted.
pub async fn names_targeting(aws: &Aws, arn: &str) -> Result<Vec<String>> {
    let (mut names, mut token) = (Vec::new(), None);
    loop {
        let call = aws.events.list_rule_names_by_target().target_arn(arn).set_next_token(token);
        let page = call.send().await.during("events:ListRuleNamesByTarget")?;
        names.extend_from_slice(page.rule_names());
        token = page.next_token.filter(|token| !token.is_empty());
        if token.is_none() {
            names.sort();
            names.dedup();
            return Ok(names);
        }
    }
}

impl Live {
    pub fn selects(&self, source: &str, detail_type: &str) -> bool {
        self.pattern.is_object()
            && admits(&self.pattern["source"], source)
            && admits(&self.pattern["detail-type"], detail_type)
    }

    /// Whether what it selects reaches a queue in a form that Karpenter can read.
    pub fn delivers_to(&self, queue_arn: &str) -> bool {
        self.enabled && self.targets.iter().any(|target| target.arn() == queue_arn && !rewrites_event(target))
    }
}

/// A matcher other than a literal or a prefix gets the benefit of the doubt.
fn admits(matchers: &Value, value: &str) -> bool {
    let matches = |matcher: &Value| match (matcher.as_str(), matcher["prefix"].as_str()) {
        (Some(literal), _) => literal == value,
        (_, prefix) => prefix.is_none_or(|prefix| value.starts_with(prefix)),
    };
    matchers.is_null() || items(matchers).iter().any(matches)
}

/// Karpenter needs the event as it is.
fn rewrites_event(target: &Target) -> bool {
    target.input().is_some() || target.input_path().is_some() || target.input_transformer().is_some()
}

/// Targets that others added are left alone.
pub fn diff(rule: &Rule, tags: &StringMap, live: Option<&Live>) -> Result<Vec<Step<Write>>, Problem> {
    let put = Write::Put { pattern: rule.pattern.clone(), tags: tags.clone() };
    let to = json!({"pattern": sorted(&rule.pattern), "enabled": true});
    let mut steps = Vec::new();
    match live {
        None => steps.push(Change::aws(Verb::Create, KIND, &rule.name).setting(&to).by(put)),
        Some(live) => {
            check_owned(KIND, &rule.name, &live.tags, tags)?;
            let from = json!({"pattern": sorted(&live.pattern), "enabled": live.enabled});
            if from != to {
                steps.push(Change::aws(Verb::Update, KIND, &rule.name).between(&from, &to).by(put));
            }
            let retag = tag_change(KIND, &rule.name, &live.tags, tags);
            steps.extend(retag.map(|(change, retag)| change.by(Write::Tag { arn: live.arn.clone(), retag })));
        }
    }
    let target = live.and_then(|live| live.targets.iter().find(|target| target.id() == TARGET_ID));
    let from = target.map(|target| json!({"target": {"arn": target.arn(), "rewritesEvent": rewrites_event(target)}}));
    let to = json!({"target": {"arn": rule.queue_arn, "rewritesEvent": false}});
    if from.as_ref() != Some(&to) {
        let change = Change::aws(Verb::Update, KIND, &rule.name).between(&json!(from), &to);
        steps.push(change.by(Write::PutTarget { queue_arn: rule.queue_arn.clone() }));
    }
    Ok(steps)
}

/// A pattern's lists are sets.
fn sorted(pattern: &Value) -> Value {
    let mut pattern = pattern.clone();
    for list in
        pattern.as_object_mut().into_iter().flat_map(|fields| fields.values_mut()).filter_map(Value::as_array_mut)
    {
        list.sort_by_cached_key(Value::to_string);
    }
    pattern
}

pub fn removal(name: &str, live: &Live) -> Vec<Step<Write>> {
    let ids: Vec<String> = live.targets.iter().map(|target| target.id().into()).collect();
    let detach = Change::aws(Verb::Update, KIND, name).between(&json!({"targets": ids}), &json!({}));
    let detach = (!ids.is_empty()).then(|| detach.by(Write::RemoveTargets(ids)));
    detach.into_iter().chain([Change::aws(Verb::Delete, KIND, name).by(Write::Delete)]).collect()
}

impl super::Write for Write {
    async fn apply(&self, aws: &Aws, name: &str) -> Result<()> {
        let typed = |tags: &StringMap| -> Result<Vec<Tag>> {
            tags.iter().map(|(key, value)| Ok(Tag::builder().key(key).value(value).build()?)).collect()
        };
        match self {
            Self::Put { pattern, tags } => {
                let call =
                    aws.events.put_rule().name(name).event_pattern(pattern.to_string()).state(RuleState::Enabled);
                let call = call.description("Warns Karpenter before EC2 takes a node away");
                call.set_tags(Some(typed(tags)?)).send().await.during("events:PutRule")?;
            }
            Self::Tag { arn, retag: Retag { set, remove } } => {
                if !remove.is_empty() {
                    let call = aws.events.untag_resource().resource_arn(arn).set_tag_keys(Some(remove.clone()));
                    call.send().await.during("events:UntagResource")?;
                }
                if !set.is_empty() {
                    let call = aws.events.tag_resource().resource_arn(arn).set_tags(Some(typed(set)?));
                    call.send().await.during("events:TagResource")?;
                }
            }
            Self::PutTarget { queue_arn } => {
                let target = Target::builder().id(TARGET_ID).arn(queue_arn).build()?;
                let answer =
                    aws.events.put_targets().rule(name).targets(target).send().await.during("events:PutTargets")?;
                if let Some(entry) = answer.failed_entries().first() {
                    return Err(failed_entry("events:PutTargets", entry.error_code(), entry.error_message()));
                }
            }
            Self::RemoveTargets(ids) => {
                let call = aws.events.remove_targets().rule(name).set_ids(Some(ids.clone()));
                let answer = call.send().await.found("events:RemoveTargets")?;
                if let Some(entry) = answer.as_ref().and_then(|answer| answer.failed_entries().first()) {
                    return Err(failed_entry("events:RemoveTargets", entry.error_code(), entry.error_message()));
                }
            }
            Self::Delete => {
                aws.events.delete_rule().name(name).send().await.found("events:DeleteRule")?;
            }
        }
        Ok(())
    }
}

/// Calls on targets can fail inside an HTTP 200.
fn failed_entry(action: &'static str, code: Option<&str>, message: Option<&str>) -> Error {
    Error { action, code: owned(code), message: owned(message), unavailable: true }
}
