//! IAM: moto's, with the limits and the calls that it lacks.

use std::collections::BTreeMap;
use std::time::Instant;

use serde_json::{Value, json};

use super::moto::{Moto, found};
use super::reply::{Error, Reply, Result};
use super::request::{Request, is_name, is_tag, items};
use super::{Aws, STS_AUDIENCE, managed_policies, policy};

pub const SERVICE_ROLE_PATH: &str = "/aws-service-role/";

const TRUST_POLICY_SIZE: usize = 2048;
const MANAGED_POLICY_SIZE: usize = 6144;
const INLINE_POLICIES_SIZE: usize = 10240;
const POLICIES_PER_ROLE: usize = 10;

#[derive(Default)]
pub struct Memory {
    /// When each role was made, by its name in lower case.
    created: BTreeMap<String, Instant>,
}

pub struct Role {
    pub id: String,
    pub arn: String,
    pub trust: Value,
    /// Whether other services know of it yet.
    pub propagated: bool,
}

/// The role with this name, or with the name that this ARN ends in.
pub async fn role(aws: &Aws, name_or_arn: &str) -> Result<Option<Role>> {
    let name = name_or_arn.rsplit('/').next().unwrap_or_default();
    let answer = found(
        aws.moto()
            .query("iam", "GetRole", &[("RoleName", name)])
            .await,
    )?;
    let state = aws.state();
    let created = state.iam.created.get(&name.to_lowercase());
    Ok(answer.map(|role| Role {
        id: role.text("RoleId").into(),
        arn: role.text("Arn").into(),
        trust: policy::decode(role.text("AssumeRolePolicyDocument")),
        propagated: created.is_none_or(|at| at.elapsed() >= state.delays.iam_propagation),
    }))
}

/// The role with exactly this ARN, as other services see it.
pub async fn visible_role(aws: &Aws, arn: &str) -> Result<Option<Role>> {
    Ok(role(aws, arn)
        .await?
        .filter(|role| role.propagated && role.arn == arn))
}

pub async fn create_oidc_provider(moto: &Moto, issuer: &str) -> Result<()> {
    let provider = [("Url", issuer), ("ClientIDList.member.1", STS_AUDIENCE)];
    moto.query("iam", "CreateOpenIDConnectProvider", &provider)
        .await
        .map(drop)
}

pub async fn handle(aws: &Aws, mut request: Request) -> Result<Reply> {
    check_text(&request)?;
    check_document(&request)?;
    managed_policies::hide(aws, &mut request).await?;
    check_against_account(aws, &request).await?;
    let mut reply = match request.action.as_str() {
        "CreateServiceLinkedRole" => {
            create_service_linked_role(aws, request.text("AWSServiceName")).await?
        }
        "AddClientIDToOpenIDConnectProvider" | "RemoveClientIDFromOpenIDConnectProvider" => {
            edit_client_ids(aws.moto(), &request).await?
        }
        _ => aws.moto().forward(&request).await?,
    };
    let role_name = request.text("RoleName").to_lowercase();
    match request.action.as_str() {
        _ if !reply.is_success() => {}
        "CreateRole" => drop(aws.state().iam.created.insert(role_name, Instant::now())),
        "DeleteRole" => drop(aws.state().iam.created.remove(&role_name)),
        "ListPolicies" => managed_policies::omit_from_list(&mut reply),
        _ => {}
    }
    reply.body = managed_policies::reveal(aws, &reply.body);
    Ok(reply)
}

fn check_text(request: &Request) -> Result<()> {
    let invalid = |field: &str, rule: &str| {
        let message = format!(
            "1 validation error detected: Value at '{field}' failed to satisfy constraint: {rule}"
        );
        Err(Error::new(400, "ValidationError", message))
    };
    for (field, longest) in [
        ("RoleName", 64),
        ("PolicyName", 128),
        ("InstanceProfileName", 128),
    ] {
        if request.params[field]
            .as_str()
            .is_some_and(|name| !is_name(name, longest, "_+=,.@-"))
        {
            return invalid(
                field,
                &format!("Member must have 1 to {longest} characters of [\\w+=,.@-]"),
            );
        }
    }
    let is_path = |path: &str| path.starts_with('/') && path.ends_with('/') && path.len() <= 512;
    if !request.params["Path"].as_str().is_none_or(is_path) {
        return invalid(
            "Path",
            "Member must begin and end with / and have at most 512 characters",
        );
    }
    let description = request.text("Description");
    if description.chars().count() > 1000 || description.chars().any(|c| c > '\u{ff}') {
        return invalid(
            "Description",
            "Member must have at most 1000 Latin-1 characters",
        );
    }
    if !request
        .form_tags()
        .iter()
        .all(|(key, value)| is_tag(key, value))
    {
        return invalid(
            "Tags",
            "Member must satisfy regular expression pattern: [\\p{L}\\p{Z}\\p{N}_.:/=+\\-@]*",
        );
    }
    Ok(())
}

fn size(document: &str) -> usize {
    document.chars().filter(|c| !c.is_whitespace()).count()
}

fn limit_exceeded(message: String) -> Result<()> {
    Err(Error::new(409, "LimitExceeded", message))
}

fn check_document(request: &Request) -> Result<()> {
    let (field, quota, limit) = match request.action.as_str() {
        "CreateRole" => (
            "AssumeRolePolicyDocument",
            "ACLSizePerRole",
            TRUST_POLICY_SIZE,
        ),
        "UpdateAssumeRolePolicy" => ("PolicyDocument", "ACLSizePerRole", TRUST_POLICY_SIZE),
        "CreatePolicy" | "CreatePolicyVersion" => {
            ("PolicyDocument", "PolicySize", MANAGED_POLICY_SIZE)
        }
        _ => return Ok(()),
    };
    let document = request.text(field);
    if size(document) > limit {
        return limit_exceeded(format!("Cannot exceed quota for {quota}: {limit}"));
    }
    if request.action == "CreateRole" && !is_trust_policy(document) {
        let message =
            "Each statement of a trust policy needs Effect, Principal and Action, and no Resource";
        return Err(Error::new(400, "MalformedPolicyDocument", message));
    }
    Ok(())
}

fn is_trust_policy(document: &str) -> bool {
    let policy: Value = serde_json::from_str(document).unwrap_or_default();
    let statements = items(&policy["Statement"]);
    let is_complete = |statement: &Value| {
        let has = |field| !statement[field].is_null();
        has("Effect") && has("Principal") && has("Action") && !has("Resource")
    };
    !statements.is_empty() && statements.iter().all(is_complete)
}

async fn check_against_account(aws: &Aws, request: &Request) -> Result<()> {
    let moto = aws.moto();
    if let Some(boundary) = request.params["PermissionsBoundary"].as_str()
        && found(
            moto.query("iam", "GetPolicy", &[("PolicyArn", boundary)])
                .await,
        )?
        .is_none()
    {
        let message = format!("Scope ARN: {boundary} does not exist or is not attachable.");
        return Err(Error::new(404, "NoSuchEntity", message));
    }
    let name = request.text("RoleName");
    let role = ("RoleName", name);
    match request.action.as_str() {
        "CreateRole" if aws.state().iam.created.contains_key(&name.to_lowercase()) => {
            let message = format!("Role with name {name} already exists.");
            return Err(Error::new(409, "EntityAlreadyExists", message));
        }
        "AttachRolePolicy" => {
            let answer = found(moto.query("iam", "ListAttachedRolePolicies", &[role]).await)?
                .unwrap_or_default();
            let attached = answer.texts("PolicyArn");
            if attached.len() >= POLICIES_PER_ROLE && !attached.contains(&request.text("PolicyArn"))
            {
                return limit_exceeded(format!(
                    "Cannot exceed quota for PoliciesPerRole: {POLICIES_PER_ROLE}"
                ));
            }
        }
        "PutRolePolicy" => {
            let mut total = size(request.text("PolicyDocument"));
            for (other, document) in found(inline_policies(moto, name).await)?.unwrap_or_default() {
                if other != request.text("PolicyName") {
                    total += size(&document.to_string());
                }
            }
            if total > INLINE_POLICIES_SIZE {
                return limit_exceeded(format!(
                    "Maximum policy size of {INLINE_POLICIES_SIZE} bytes exceeded for role {name}"
                ));
            }
        }
        _ => {}
    }
    Ok(())
}

pub async fn inline_policies(moto: &Moto, role: &str) -> Result<BTreeMap<String, Value>> {
    let role = ("RoleName", role);
    let mut policies = BTreeMap::new();
    for name in moto
        .query("iam", "ListRolePolicies", &[role])
        .await?
        .texts("member")
    {
        let answer = moto
            .query("iam", "GetRolePolicy", &[role, ("PolicyName", name)])
            .await?;
        policies.insert(name.into(), policy::decode(answer.text("PolicyDocument")));
    }
    Ok(policies)
}

pub async fn create_service_linked_role(aws: &Aws, service: &str) -> Result<Reply> {
    let invalid = |message| Err(Error::new(400, "InvalidInput", message));
    let name = match service {
        "spot.amazonaws.com" => "AWSServiceRoleForEC2Spot",
        "ec2fleet.amazonaws.com" => "AWSServiceRoleForEC2Fleet",
        "eks-fargate.amazonaws.com" => "AWSServiceRoleForAmazonEKSForFargate",
        _ => {
            return invalid(format!(
                "Cannot find Service Linked Role template for {service}"
            ));
        }
    };
    let trust = json!({"Version": "2012-10-17", "Statement": [
        {"Effect": "Allow", "Principal": {"Service": service}, "Action": "sts:AssumeRole"},
    ]});
    let role = [
        ("RoleName", name),
        ("Path", &format!("{SERVICE_ROLE_PATH}{service}/")),
        ("AssumeRolePolicyDocument", &trust.to_string()),
    ];
    match aws.moto().query("iam", "CreateRole", &role).await {
        Err(error) if error.code == "EntityAlreadyExists" => invalid(format!(
            "Service role name {name} has been taken in this account, please try a different suffix."
        )),
        created => Ok(Reply::xml(
            "CreateServiceLinkedRole",
            created?.list("CreateRoleResult").into(),
        )),
    }
}

/// moto cannot edit a provider, so it is made again.
async fn edit_client_ids(moto: &Moto, request: &Request) -> Result<Reply> {
    let arn = [(
        "OpenIDConnectProviderArn",
        request.text("OpenIDConnectProviderArn"),
    )];
    let provider = moto.query("iam", "GetOpenIDConnectProvider", &arn).await?;
    let members = |list| {
        provider
            .list(list)
            .iter()
            .map(|member| member.value.as_str())
    };
    let edited = request.text("ClientID");
    let added = request.action.starts_with("Add").then_some(edited);
    let client_ids = members("ClientIDList")
        .filter(|&id| id != edited)
        .chain(added);

    let url = format!("https://{}", provider.text("Url"));
    let mut fields = vec![("Url".to_owned(), url.as_str())];
    fields.extend(
        client_ids
            .zip(1..)
            .map(|(id, n)| (format!("ClientIDList.member.{n}"), id)),
    );
    fields.extend(
        members("ThumbprintList")
            .zip(1..)
            .map(|(print, n)| (format!("ThumbprintList.member.{n}"), print)),
    );
    for (tag, n) in provider.list("Tags").iter().zip(1..) {
        fields.extend(
            ["Key", "Value"].map(|part| (format!("Tags.member.{n}.{part}"), tag.text(part))),
        );
    }
    let fields: Vec<_> = fields
        .iter()
        .map(|(name, value)| (name.as_str(), *value))
        .collect();
    moto.query("iam", "DeleteOpenIDConnectProvider", &arn)
        .await?;
    moto.query("iam", "CreateOpenIDConnectProvider", &fields)
        .await?;
    Ok(Reply::xml(&request.action, Vec::new()))
}
