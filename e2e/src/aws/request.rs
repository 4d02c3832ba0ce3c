//! A call, taken out of whichever wire protocol it came in.

use std::collections::BTreeMap;

use axum::http::request::Parts;
use serde_json::{Map, Value};

use super::{cbor, eks_routes};

#[derive(Clone, Debug)]
pub struct Request {
    /// The service's prefix in IAM actions.
    pub service: String,
    pub action: String,
    pub region: String,
    pub principal: String,
    pub path: String,
    /// An object: the form's fields or the JSON body, and for EKS also what the path and the query carry.
    pub params: Value,
    pub is_cbor: bool,
}

impl Request {
    /// `principal` is still the access key's id, or `anonymous`.
    pub fn parse(head: &Parts, body: &[u8], default_region: &str) -> Self {
        let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok());
        let credential = header("authorization").and_then(|value| value.split_once("Credential="));
        let scope: Vec<&str> = credential.map_or_else(Vec::new, |(_, rest)| rest.split('/').collect());
        let (principal, region, service) = match scope[..] {
            [key, _date, region, "monitoring", ..] => (key, region, "cloudwatch"),
            [key, _date, region, service, ..] => (key, region, service),
            _ => ("anonymous", default_region, "sts"),
        };
        let is_cbor = header("smithy-protocol") == Some("rpc-v2-cbor");
        let mut params: Map<String, Value> = if is_cbor {
            cbor::decode(body).and_then(|params| params.as_object().cloned()).unwrap_or_default()
        } else if speaks_xml(service) {
            fields(body).collect()
        } else {
            serde_json::from_slice(body).unwrap_or_default()
        };
        for (name, value) in fields(head.uri.query().unwrap_or_default().as_bytes()) {
            match params.entry(&name) {
                repeated if name == "tagKeys" => {
                    let keys = repeated.or_insert(Value::Array(Vec::new())).as_array_mut();
                    keys.into_iter().for_each(|keys| keys.push(value.clone()));
                }
                single => drop(single.or_insert(value)),
            }
        }
        let action = if service == "eks" {
            eks_routes::route(head.method.as_str(), head.uri.path(), &mut params)
        } else if is_cbor {
            head.uri.path().rsplit('/').next().unwrap_or_default().into()
        } else if speaks_xml(service) {
            params.remove("Version");
            let action = params.remove("Action").unwrap_or_default();
            action.as_str().unwrap_or_default().into()
        } else {
            let target = header("x-amz-target").and_then(|target| target.rsplit('.').next());
            target.unwrap_or_default().into()
        };
        Self {
            service: service.into(),
            action,
            region: region.into(),
            principal: principal.into(),
            path: head.uri.path().into(),
            params: params.into(),
            is_cbor,
        }
    }

    /// A text parameter, empty when absent.
    pub fn text(&self, name: &str) -> &str {
        self.params[name].as_str().unwrap_or_default()
    }

    /// The items of a JSON list parameter.
    pub fn list(&self, name: &str) -> &[Value] {
        items(&self.params[name])
    }

    pub fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.params[name] = value.into();
    }

    pub fn remove(&mut self, name: &str) -> Option<Value> {
        self.params.as_object_mut()?.remove(name)
    }

    /// IAM's `Tags.member.N`.
    pub fn form_tags(&self) -> BTreeMap<&str, &str> {
        let field = |n, part| self.params[format!("Tags.member.{n}.{part}")].as_str();
        (1..).map_while(|n| Some((field(n, "Key")?, field(n, "Value").unwrap_or_default()))).collect()
    }

    pub fn iam_action(&self) -> String {
        format!("{}:{}", self.service, self.action)
    }

    /// Whether the call can change anything. Taking a role or reading a queue does not count.
    pub fn is_write(&self) -> bool {
        let reads = ["Describe", "Get", "List", "Assume", "Receive", "Simulate", "Test"];
        !reads.iter().any(|verb| self.action.starts_with(verb)) && self.text("DryRun") != "true"
    }
}

pub fn speaks_xml(service: &str) -> bool {
    matches!(service, "iam" | "sts" | "ec2")
}

/// Unlike [`crate::json::items`], takes a lone value for a list of one, as a policy does.
pub fn items(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        lone => std::slice::from_ref(lone),
    }
}

pub fn strings(value: &Value) -> impl Iterator<Item = &str> {
    items(value).iter().filter_map(Value::as_str)
}

/// Whether `name` has 1 to `longest` characters, each a letter, a digit or one of `punctuation`.
pub fn is_name(name: &str, longest: usize, punctuation: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || punctuation.contains(c);
    (1..=longest).contains(&name.len()) && name.chars().all(allowed)
}

/// The rules for tags that IAM and EKS share.
pub fn is_tag(key: &str, value: &str) -> bool {
    let allowed = |c: char| c.is_alphanumeric() || " _.:/=+-@".contains(c);
    (1..=128).contains(&key.chars().count())
        && value.chars().count() <= 256
        && !key.to_lowercase().starts_with("aws:")
        && key.chars().chain(value.chars()).all(allowed)
}

fn fields(form: &[u8]) -> impl Iterator<Item = (String, Value)> {
    form_urlencoded::parse(form).map(|(name, value)| (name.into(), value.into()))
}
