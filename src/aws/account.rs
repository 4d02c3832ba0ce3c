//! What the whole account shares, and so a stack never deletes.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Aws, Called, Result, Write, owned};
use crate::plan::{Change, Step, Verb};

const SPOT_KIND: &str = "service-linked role";
const SPOT_ROLE: &str = "AWSServiceRoleForEC2Spot";
pub const OIDC_KIND: &str = "OIDC provider";
pub const POLICY_KIND: &str = "IAM policy";

/// The audiences of an OIDC provider, if it exists.
pub async fn oidc_audiences(aws: &Aws, arn: &str) -> Result<Option<Vec<String>>> {
    Ok(super::oidc_provider::observe(aws, arn).await?.map(|provider| provider.audiences))
}

pub async fn policy_exists(aws: &Aws, arn: &str) -> Result<bool> {
    let fetch = async { Ok(aws.iam.get_policy().policy_arn(arn).send().await.found("iam:GetPolicy")?.is_some()) };
    aws.cache.read(POLICY_KIND, arn, fetch).await
}

pub async fn has_spot_role(aws: &Aws) -> Result<bool> {
    let fetch = async { Ok(aws.iam.get_role().role_name(SPOT_ROLE).send().await.found("iam:GetRole")?.is_some()) };
    aws.cache.read(SPOT_KIND, SPOT_ROLE, fetch).await
}

/// Spot launches fail without it, and Karpenter may not create it.
#[derive(Debug)]
pub struct CreateSpotRole;

pub fn diff_spot_role(exists: bool) -> Vec<Step<CreateSpotRole>> {
    (!exists).then(|| Change::aws(Verb::Create, SPOT_KIND, SPOT_ROLE).by(CreateSpotRole)).into_iter().collect()
}

impl Write for CreateSpotRole {
    async fn apply(&self, aws: &Aws, _: &str) -> Result<()> {
        let call = aws.iam.create_service_linked_role().aws_service_name("spot.amazonaws.com");
        match call.send().await.during("iam:CreateServiceLinkedRole") {
            Err(error) if !error.message.contains("has been taken") => Err(error),
            _ => Ok(()),
        }
    }
}

/// A login for private ECR, good for each registry that the caller may read.
pub struct EcrLogin {
    /// Host of the caller's own registry.
    pub registry: String,
    pub user: String,
    pub password: String,
}

pub async fn ecr_login(aws: &Aws, region: Option<&str>) -> Result<Option<EcrLogin>> {
    let region = aws_config::Region::new(region.unwrap_or(&aws.region).to_owned());
    let call =
        aws.ecr.get_authorization_token().customize().config_override(aws_sdk_ecr::Config::builder().region(region));
    let answer = call.send().await.during("ecr:GetAuthorizationToken")?;
    Ok(answer.authorization_data().first().and_then(|data| {
        let token = String::from_utf8(BASE64_STANDARD.decode(data.authorization_token()?).ok()?).ok()?;
        let (user, password) = token.split_once(':')?;
        let registry = owned(data.proxy_endpoint()?.rsplit("//").next());
        Some(EcrLogin { registry, user: user.into(), password: password.into() })
    }))
}
