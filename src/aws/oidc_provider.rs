//! The cluster's OIDC provider. Every role for a service account depends on it, so it is never deleted.

use serde_json::json;

use super::iam::{from_iam_tags, iam_tags};
use super::{Aws, Called, Result};
use crate::api::StringMap;
use crate::desired::facts::Cluster;
use crate::desired::roles::AUDIENCE;
use crate::model::{Change, Step, Verb};

const KIND: &str = "OIDC provider";

#[derive(Clone, Debug)]
pub struct Live {
    /// Whether it accepts the tokens that IRSA hands out.
    pub has_audience: bool,
    pub tags: StringMap,
}

#[derive(Debug)]
pub enum Write {
    Create { url: String, tags: StringMap },
    AddAudience,
}

pub async fn observe(aws: &Aws, arn: &str) -> Result<Option<Live>> {
    let fetch = async {
        let call = aws.iam.get_open_id_connect_provider().open_id_connect_provider_arn(arn);
        Ok(call.send().await.found("iam:GetOpenIDConnectProvider")?.map(|provider| Live {
            has_audience: provider.client_id_list().iter().any(|audience| audience == AUDIENCE),
            tags: from_iam_tags(provider.tags()),
        }))
    };
    aws.cache.read(KIND, arn, fetch).await
}

pub fn diff(cluster: &Cluster, tags: &StringMap, live: Option<&Live>) -> Option<Step<Write>> {
    let change = |verb| Change::aws(verb, KIND, cluster.oidc_provider_arn()).setting(&json!({"audience": AUDIENCE}));
    match live {
        None => {
            let create = Write::Create { url: format!("https://{}", cluster.issuer), tags: tags.clone() };
            Some(change(Verb::Create).by(create))
        }
        Some(live) if live.has_audience => None,
        Some(_) => Some(change(Verb::Update).by(Write::AddAudience)),
    }
}

impl super::Write for Write {
    async fn apply(&self, aws: &Aws, arn: &str) -> Result<()> {
        match self {
            // IAM finds the thumbprint itself.
            Self::Create { url, tags } => {
                let call = aws.iam.create_open_id_connect_provider().url(url).client_id_list(AUDIENCE);
                call.set_tags(Some(iam_tags(tags)?)).send().await.during("iam:CreateOpenIDConnectProvider")?;
            }
            Self::AddAudience => {
                let call = aws.iam.add_client_id_to_open_id_connect_provider().open_id_connect_provider_arn(arn);
                call.client_id(AUDIENCE).send().await.during("iam:AddClientIDToOpenIDConnectProvider")?;
            }
        }
        Ok(())
    }
}
