//! The service-linked role for Spot. The whole account shares it, so a stack never deletes it.

use super::{Aws, Called, Result, Write};
use crate::model::{Change, Step, Verb};

const KIND: &str = "service-linked role";
const NAME: &str = "AWSServiceRoleForEC2Spot";

pub async fn exists(aws: &Aws) -> Result<bool> {
    let fetch = async { Ok(aws.iam.get_role().role_name(NAME).send().await.found("iam:GetRole")?.is_some()) };
    aws.cache.read(KIND, NAME, fetch).await
}

/// Spot launches fail without it, and Karpenter may not create it.
#[derive(Debug)]
pub struct Create;

pub fn diff(exists: bool) -> Vec<Step<Create>> {
    (!exists).then(|| Change::aws(Verb::Create, KIND, NAME).by(Create)).into_iter().collect()
}

impl Write for Create {
    async fn apply(&self, aws: &Aws, _: &str) -> Result<()> {
        let call = aws.iam.create_service_linked_role().aws_service_name("spot.amazonaws.com");
        match call.send().await.during("iam:CreateServiceLinkedRole") {
            Err(error) if !error.message.contains("has been taken") => Err(error),
            _ => Ok(()),
        }
    }
}
