//! The client of moto, for calls passed on and for the front's own. Its own are not logged.

use serde_json::Value;

use super::reply::{Error, Reply, Result};
use super::request::Request;
use super::xml::Element;

/// moto's environment. Its catalogues are slow to load, and the front supplies the managed policies.
pub const MOTO_ENV: [(&str, &str); 2] =
    [("MOTO_IAM_LOAD_MANAGED_POLICIES", "false"), ("MOTO_EC2_LOAD_DEFAULT_AMIS", "false")];

pub struct Moto {
    http: reqwest::Client,
    pub url: String,
    region: String,
}

impl Moto {
    pub fn new(url: &str, region: &str) -> anyhow::Result<Self> {
        Ok(Self {
            // Plain HTTP needs no trust store, and loading the machine's is slow.
            http: reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?,
            url: url.trim_end_matches('/').into(),
            region: region.into(),
        })
    }

    /// moto's answer as it is, be it an error.
    pub async fn forward(&self, request: &Request) -> Result<Reply> {
        self.send(&request.service, &request.region, &request.action, &request.params).await
    }

    /// Calls IAM or EC2.
    pub async fn query(&self, service: &str, action: &str, params: &[(&str, &str)]) -> Result<Element> {
        let params = params.iter().copied().collect();
        Ok(self.call(service, action, &params).await?.to_xml())
    }

    /// Calls SQS, EventBridge or CloudWatch.
    pub async fn json(&self, service: &str, action: &str, params: Value) -> Result<Value> {
        Ok(self.call(service, action, &params).await?.to_json())
    }

    async fn call(&self, service: &str, action: &str, params: &Value) -> Result<Reply> {
        let reply = self.send(service, &self.region, action, params).await?;
        reply.error().map_or(Ok(reply), Err)
    }

    async fn send(&self, service: &str, region: &str, action: &str, params: &Value) -> Result<Reply> {
        // moto picks its backend by the signature's scope, and checks nothing else of it.
        let signing_name = if service == "cloudwatch" { "monitoring" } else { service };
        let scope = format!(
            "AWS4-HMAC-SHA256 Credential=front/20250101/{region}/{signing_name}/aws4_request, SignedHeaders=host, Signature=0"
        );
        let post = || self.http.post(&self.url).header("authorization", &scope);
        let form = |version| {
            let mut form = form_urlencoded::Serializer::new(String::new());
            form.extend_pairs([("Action", action), ("Version", version)]);
            for (name, value) in params.as_object().into_iter().flatten() {
                form.append_pair(name, value.as_str().unwrap_or_default());
            }
            post().header("content-type", "application/x-www-form-urlencoded").body(form.finish())
        };
        let json = |target, version| {
            post()
                .header("x-amz-target", format!("{target}.{action}"))
                .header("content-type", format!("application/x-amz-json-{version}"))
                .body(params.to_string())
        };
        let request = match service {
            "iam" => form("2010-05-08"),
            "sts" => form("2011-06-15"),
            "ec2" => form("2016-11-15"),
            "sqs" => json("AmazonSQS", "1.0").header("x-amzn-query-mode", "true"),
            "events" => json("AWSEvents", "1.1"),
            "ecr" => json("AmazonEC2ContainerRegistry_V20150921", "1.1"),
            "cloudwatch" => json("GraniteServiceVersion20100801", "1.0").header("x-amzn-query-mode", "true"),
            "ssm" => json("AmazonSSM", "1.1"),
            _ => return Err(Error::unsupported(&format!("{service}:{action}"))),
        };
        let unreachable = |error| Error::internal(format!("moto did not answer {action}: {error:?}"));
        let response = request.send().await.map_err(unreachable)?;
        let kept = ["content-type", "x-amzn-errortype", "x-amzn-query-error"];
        let headers = response.headers().iter().filter(|(name, _)| kept.contains(&name.as_str()));
        Ok(Reply {
            status: response.status().as_u16(),
            headers: headers.map(|(name, value)| (name.clone(), value.clone())).collect(),
            body: response.text().await.map_err(unreachable)?,
        })
    }
}

/// Turns "no such thing" into `None`.
pub fn found<T>(result: Result<T>) -> Result<Option<T>> {
    let missing = ["NoSuchEntity", "NotFound", "NonExistent", "DoesNotExist"];
    match result {
        Err(error) if missing.iter().any(|code| error.code.contains(code)) => Ok(None),
        other => other.map(Some),
    }
}
