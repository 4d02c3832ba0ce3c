//! ECR's login, pointed at a registry of the sandbox.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::Aws;
use super::reply::Reply;

const LIFETIME_SECONDS: i64 = 12 * 60 * 60;

pub fn authorization_token(aws: &Aws) -> Reply {
    let login = &aws.state().ecr;
    Reply::json(&json!({"authorizationData": [{
        "authorizationToken": BASE64_STANDARD.encode(format!("AWS:{}", login.password)),
        "proxyEndpoint": login.proxy_endpoint,
        "expiresAt": jiff::Timestamp::now().as_second() + LIFETIME_SECONDS,
    }]}))
}
