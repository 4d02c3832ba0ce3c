//! STS: trades a service account's token for a role's keys, and says who is calling.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::moto::found;
use super::policy::Attempt;
use super::principals::SECRET_KEY;
use super::random::random_hex;
use super::reply::{Error, Reply, Result};
use super::request::{Request, strings};
use super::xml::Element;
use super::{ACCOUNT, Aws, iam_lookups};

pub async fn handle(aws: &Aws, request: &Request) -> Result<Reply> {
    match request.action.as_str() {
        "AssumeRoleWithWebIdentity" => assume_role(aws, request).await,
        "GetCallerIdentity" => Ok(caller_identity(aws, request)),
        _ => aws.moto().forward(request).await,
    }
}

/// Checks the cluster's provider and the role's trust against a token's claims.
pub async fn admit(aws: &Aws, role_arn: &str, subject: &str, audiences: &[&str]) -> Result<()> {
    let provider_arn = aws.oidc_provider_arn();
    let provider = [("OpenIDConnectProviderArn", provider_arn.as_str())];
    let provider = found(aws.moto().query("iam", "GetOpenIDConnectProvider", &provider).await)?;
    let provider = provider.ok_or_else(|| {
        invalid_token(&format!("No OpenIDConnect provider found in your account for {}", aws.oidc_issuer()))
    })?;
    let mut client_ids = provider.list("ClientIDList").iter().map(|id| id.value.as_str());
    let audience = client_ids.find(|id| audiences.contains(id));
    let audience = audience.ok_or_else(|| invalid_token("Incorrect token audience"))?;

    let role = iam_lookups::visible_role(aws, role_arn).await?;
    let issuer = aws.oidc_issuer().trim_start_matches("https://");
    let attempt = Attempt {
        principal: ("Federated", &provider_arn),
        action: "sts:AssumeRoleWithWebIdentity",
        resource: role_arn,
        context: &[(&format!("{issuer}:sub"), subject), (&format!("{issuer}:aud"), audience)],
    };
    if role.is_some_and(|role| attempt.is_allowed_by(&role.trust)) {
        return Ok(());
    }
    Err(Error::new(403, "AccessDenied", "Not authorized to perform sts:AssumeRoleWithWebIdentity"))
}

async fn assume_role(aws: &Aws, request: &Request) -> Result<Reply> {
    let claims = claims(request.text("WebIdentityToken")).unwrap_or_default();
    let subject = claims["sub"].as_str();
    let subject = subject.ok_or_else(|| invalid_token("The ID Token provided is not a valid JWT."))?;
    let role_arn = request.text("RoleArn");
    admit(aws, role_arn, subject, &strings(&claims["aud"]).collect::<Vec<_>>()).await?;

    let key = format!("ASIA{}", random_hex(16).to_uppercase());
    aws.state().sessions.insert(key.clone(), role_arn.into());
    let expiry = Timestamp::now() + SignedDuration::from_hours(1);
    let credentials = vec![
        Element::leaf("AccessKeyId", &key),
        Element::leaf("SecretAccessKey", SECRET_KEY),
        Element::leaf("SessionToken", SECRET_KEY),
        Element::leaf("Expiration", &format!("{expiry:.0}")),
    ];
    let user = vec![
        Element::leaf("Arn", &session_arn(aws, role_arn, request.text("RoleSessionName"))),
        Element::leaf("AssumedRoleId", &key),
    ];
    let result = vec![
        Element::parent("Credentials", credentials),
        Element::parent("AssumedRoleUser", user),
        Element::leaf("SubjectFromWebIdentityToken", subject),
    ];
    Ok(Reply::xml(&request.action, result))
}

fn caller_identity(aws: &Aws, request: &Request) -> Reply {
    let principal = &request.principal;
    let arn = if principal.starts_with("arn:") {
        session_arn(aws, principal, "session")
    } else {
        aws.iam_arn(&format!("user/{principal}"))
    };
    let fields = [("Account", ACCOUNT), ("Arn", &arn), ("UserId", principal)];
    Reply::xml(&request.action, fields.map(|(name, value)| Element::leaf(name, value)).into())
}

fn session_arn(aws: &Aws, role_arn: &str, session: &str) -> String {
    let role = role_arn.rsplit('/').next().unwrap_or_default();
    format!("arn:{}:sts::{ACCOUNT}:assumed-role/{role}/{session}", aws.partition())
}

/// The token's signature is not checked.
fn claims(token: &str) -> Option<Value> {
    let payload = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    serde_json::from_slice(&payload).ok()
}

fn invalid_token(message: &str) -> Error {
    Error::new(400, "InvalidIdentityToken", message)
}
