//! The account's contents in a form that compares across runs.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::moto::Moto;
use super::reply::Result;
use super::request::{items, strings};
use super::xml::Element;
use super::{Aws, events, iam, iam_lookups, managed_policies, policy, sqs};

pub async fn take(aws: &Aws) -> Result<Value> {
    let moto = aws.moto();
    let mut snapshot = aws.0.home.snapshot();
    (snapshot["roles"], snapshot["serviceLinkedRoles"]) = roles(moto).await?;
    snapshot["policies"] = policies(moto).await?;
    snapshot["instanceProfiles"] = instance_profiles(moto).await?;
    snapshot["oidcProviders"] = oidc_providers(moto).await?;
    snapshot["queues"] = queues(moto).await?;
    snapshot["rules"] = rules(moto).await?;
    normalize(aws, &mut snapshot);
    Ok(snapshot)
}

/// Replaces the ids that differ between sandboxes, and sorts every list: none has a meaningful order.
fn normalize(aws: &Aws, value: &mut Value) {
    match value {
        Value::String(text) => {
            let network = aws.network();
            *text = managed_policies::reveal(aws, text)
                .replace(&network.vpc_id, "vpc")
                .replace(&network.cluster_security_group_id, "cluster-security-group");
            for subnet in network.subnets() {
                *text = text.replace(&subnet.id, subnet.name);
            }
        }
        Value::Array(list) => {
            list.iter_mut().for_each(|item| normalize(aws, item));
            list.sort_by_cached_key(Value::to_string);
        }
        Value::Object(fields) => fields.values_mut().for_each(|field| normalize(aws, field)),
        _ => {}
    }
}

fn tags(resource: &Element) -> Value {
    resource.list("Tags").iter().map(|tag| (tag.text("Key"), tag.text("Value"))).collect()
}

/// The ordinary roles, and the names of the service-linked ones.
async fn roles(moto: &Moto) -> Result<(Value, Value)> {
    let (mut roles, mut linked) = (Map::new(), BTreeSet::new());
    for listed in iam_lookups::list(moto, "ListRoles", "Roles").await? {
        let name = listed.text("RoleName");
        if listed.text("Path").starts_with(iam::SERVICE_ROLE_PATH) {
            linked.insert(name.to_owned());
            continue;
        }
        let role = moto.query("iam", "GetRole", &[("RoleName", name)]).await?;
        let attached = moto.query("iam", "ListAttachedRolePolicies", &[("RoleName", name)]).await?;
        let summary = json!({
            "path": role.text("Path"),
            "trust": policy::decode(role.text("AssumeRolePolicyDocument")),
            "inlinePolicies": iam_lookups::inline_policies(moto, name).await?,
            "attachedPolicies": attached.texts("PolicyArn"),
            "boundary": role.texts("PermissionsBoundaryArn").first(),
            "tags": tags(&role),
        });
        roles.insert(name.into(), summary);
    }
    Ok((roles.into(), json!(linked)))
}

async fn policies(moto: &Moto) -> Result<Value> {
    let mut policies = Map::new();
    for listed in iam_lookups::list(moto, "ListPolicies", "Policies").await? {
        if listed.text("Path").starts_with(managed_policies::HIDDEN_PATH) {
            continue;
        }
        let arn = ("PolicyArn", listed.text("Arn"));
        let current = [arn, ("VersionId", listed.text("DefaultVersionId"))];
        let version = moto.query("iam", "GetPolicyVersion", &current).await?;
        let summary = json!({
            "path": listed.text("Path"),
            "document": policy::decode(version.text("Document")),
            "tags": tags(&moto.query("iam", "ListPolicyTags", &[arn]).await?),
        });
        policies.insert(listed.text("PolicyName").into(), summary);
    }
    Ok(policies.into())
}

async fn instance_profiles(moto: &Moto) -> Result<Value> {
    let mut profiles = Map::new();
    for listed in iam_lookups::list(moto, "ListInstanceProfiles", "InstanceProfiles").await? {
        let name = listed.text("InstanceProfileName");
        let tagged = iam::instance_profile(moto, name).await?;
        let summary = json!({"path": listed.text("Path"), "roles": listed.texts("RoleName"), "tags": tags(&tagged)});
        profiles.insert(name.into(), summary);
    }
    Ok(profiles.into())
}

async fn oidc_providers(moto: &Moto) -> Result<Value> {
    let mut providers = Map::new();
    for arn in moto.query("iam", "ListOpenIDConnectProviders", &[]).await?.texts("Arn") {
        let provider = moto.query("iam", "GetOpenIDConnectProvider", &[("OpenIDConnectProviderArn", arn)]).await?;
        let client_ids: Vec<_> = provider.list("ClientIDList").iter().map(|id| &id.value).collect();
        providers.insert(provider.text("Url").into(), json!({"clientIds": client_ids, "tags": tags(&provider)}));
    }
    Ok(providers.into())
}

async fn queues(moto: &Moto) -> Result<Value> {
    let mut queues = Map::new();
    let listed = moto.json("sqs", "ListQueues", json!({})).await?;
    for url in strings(&listed["QueueUrls"]) {
        let mut attributes = sqs::attributes(moto, url).await?;
        let policy = events::parse(&attributes["Policy"]);
        if let Some(attributes) = attributes.as_object_mut() {
            attributes
                .retain(|name, _| name != "Policy" && !name.starts_with("Approximate") && !name.ends_with("Timestamp"));
        }
        let tagged = moto.json("sqs", "ListQueueTags", json!({"QueueUrl": url})).await?;
        let tags = tagged["Tags"].as_object().cloned().unwrap_or_default();
        queues.insert(sqs::queue_name(url).into(), json!({"attributes": attributes, "policy": policy, "tags": tags}));
    }
    Ok(queues.into())
}

async fn rules(moto: &Moto) -> Result<Value> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let mut rules = Map::new();
    for rule in events::rules(moto).await? {
        let tags = events::tags(moto, &rule["Arn"]).await?;
        let tags: Value = items(&tags).iter().map(|tag| (text(&tag["Key"]), text(&tag["Value"]))).collect();
        let summary = json!({
            "pattern": events::parse(&rule["EventPattern"]),
            "state": rule["State"],
            "description": rule["Description"],
            "targets": events::targets(moto, &rule["Name"]).await?,
            "tags": tags,
        });
        rules.insert(text(&rule["Name"]), summary);
    }
    Ok(rules.into())
}
