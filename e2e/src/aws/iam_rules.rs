//! What IAM refuses and moto accepts.

use serde_json::Value;

use super::managed_policies::HIDDEN_PATH;
use super::moto::{Moto, found};
use super::reply::{Error, Result};
use super::request::{Request, is_name, is_tag, items};
use super::{Aws, iam_lookups};

const TRUST_POLICY_SIZE: usize = 2048;
const MANAGED_POLICY_SIZE: usize = 6144;
const INLINE_POLICIES_SIZE: usize = 10240;
const POLICIES_PER_ROLE: usize = 10;

pub async fn check(aws: &Aws, request: &Request) -> Result<()> {
    check_text(request)?;
    check_document(request)?;
    check_against_account(aws, request).await
}

fn check_text(request: &Request) -> Result<()> {
    let invalid = |field: &str, rule: &str| {
        let message = format!("1 validation error detected: Value at '{field}' failed to satisfy constraint: {rule}");
        Err(Error::new(400, "ValidationError", message))
    };
    for (field, longest) in [("RoleName", 64), ("PolicyName", 128), ("InstanceProfileName", 128)] {
        if request.params[field].as_str().is_some_and(|name| !is_name(name, longest, "_+=,.@-")) {
            return invalid(field, &format!("Member must have 1 to {longest} characters of [\\w+=,.@-]"));
        }
    }
    let is_path = |path: &str| path.starts_with('/') && path.ends_with('/') && path.len() <= 512;
    if !request.params["Path"].as_str().is_none_or(is_path) {
        return invalid("Path", "Member must begin and end with / and have at most 512 characters");
    }
    let description = request.text("Description");
    if description.chars().count() > 1000 || description.chars().any(|c| c > '\u{ff}') {
        return invalid("Description", "Member must have at most 1000 Latin-1 characters");
    }
    if !request.form_tags().iter().all(|(key, value)| is_tag(key, value)) {
        return invalid("Tags", "Member must satisfy regular expression pattern: [\\p{L}\\p{Z}\\p{N}_.:/=+\\-@]*");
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
        "CreateRole" => ("AssumeRolePolicyDocument", "ACLSizePerRole", TRUST_POLICY_SIZE),
        "UpdateAssumeRolePolicy" => ("PolicyDocument", "ACLSizePerRole", TRUST_POLICY_SIZE),
        "CreatePolicy" | "CreatePolicyVersion" => ("PolicyDocument", "PolicySize", MANAGED_POLICY_SIZE),
        _ => return Ok(()),
    };
    let document = request.text(field);
    if size(document) > limit {
        return limit_exceeded(format!("Cannot exceed quota for {quota}: {limit}"));
    }
    if request.action == "CreateRole" && !is_trust_policy(document) {
        let message = "Each statement of a trust policy needs Effect, Principal and Action, and no Resource";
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
        && found(moto.query("iam", "GetPolicy", &[("PolicyArn", boundary)]).await)?.is_none()
    {
        let message = format!("Scope ARN: {boundary} does not exist or is not attachable.");
        return Err(Error::new(404, "NoSuchEntity", message));
    }
    let name = request.text("RoleName");
    let role = ("RoleName", name);
    match request.action.as_str() {
        "CreateRole" if aws.state().roles_created.contains_key(&name.to_lowercase()) => {
            let message = format!("Role with name {name} already exists.");
            return Err(Error::new(409, "EntityAlreadyExists", message));
        }
        "CreatePolicy" => check_policy_name(moto, request.text("PolicyName")).await?,
        "DeletePolicy" => check_not_a_boundary(moto, request.text("PolicyArn")).await?,
        "ListInstanceProfilesForRole" if iam_lookups::role(aws, name).await?.is_none() => {
            let message = format!("The role with name {name} cannot be found.");
            return Err(Error::new(404, "NoSuchEntity", message));
        }
        "AttachRolePolicy" => {
            let answer = found(moto.query("iam", "ListAttachedRolePolicies", &[role]).await)?.unwrap_or_default();
            let attached = answer.texts("PolicyArn");
            if attached.len() >= POLICIES_PER_ROLE && !attached.contains(&request.text("PolicyArn")) {
                return limit_exceeded(format!("Cannot exceed quota for PoliciesPerRole: {POLICIES_PER_ROLE}"));
            }
        }
        "PutRolePolicy" => {
            let mut total = size(request.text("PolicyDocument"));
            for (other, document) in found(iam_lookups::inline_policies(moto, name).await)?.unwrap_or_default() {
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

/// A name is taken under every path, and in every case.
async fn check_policy_name(moto: &Moto, name: &str) -> Result<()> {
    let policies = iam_lookups::list(moto, "ListPolicies", "Policies").await?;
    let mut customers = policies.iter().filter(|policy| !policy.text("Path").starts_with(HIDDEN_PATH));
    if customers.any(|policy| policy.text("PolicyName").eq_ignore_ascii_case(name)) {
        let message = format!("A policy called {name} already exists. Duplicate names are not allowed.");
        return Err(Error::new(409, "EntityAlreadyExists", message));
    }
    Ok(())
}

async fn check_not_a_boundary(moto: &Moto, policy_arn: &str) -> Result<()> {
    for listed in iam_lookups::list(moto, "ListRoles", "Roles").await? {
        let role = [("RoleName", listed.text("RoleName"))];
        let role = found(moto.query("iam", "GetRole", &role).await)?;
        if role.is_some_and(|role| role.text("PermissionsBoundaryArn") == policy_arn) {
            let message = "Cannot delete a policy attached to entities.";
            return Err(Error::new(409, "DeleteConflict", message));
        }
    }
    Ok(())
}
