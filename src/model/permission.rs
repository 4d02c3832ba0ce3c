//! Tells whether a policy can allow a request. It errs towards yes: a condition on something that the
//! request does not state is taken to let it through, so that a no can be relied on.

use serde_json::Value;

use super::fields::text;
use super::policy::{self, one_or_more};
use super::words::like;

#[derive(Clone, Debug, Default)]
pub struct Request {
    action: String,
    /// Its kind, such as `Service`, and its name.
    principal: Option<(&'static str, String)>,
    resource: Option<String>,
    context: Vec<(String, String)>,
}

impl Request {
    pub fn to(action: &str) -> Self {
        Self { action: action.to_lowercase(), ..Self::default() }
    }

    pub fn by(self, kind: &'static str, principal: &str) -> Self {
        Self { principal: Some((kind, principal.into())), ..self }
    }

    pub fn on(self, resource: &str) -> Self {
        Self { resource: Some(resource.into()), ..self }
    }

    pub fn with(mut self, key: &str, value: &str) -> Self {
        self.context.push((key.to_lowercase(), value.into()));
        self
    }

    pub fn is_allowed_by<'a>(&self, documents: impl IntoIterator<Item = &'a Value>) -> bool {
        let statements: Vec<_> = documents.into_iter().flat_map(policy::statements).collect();
        let applies = |effect: &str, in_doubt: bool| {
            let mut of_effect = statements.iter().filter(|statement| statement["Effect"] == effect);
            of_effect.any(|statement| self.tests(statement).all(|holds| holds.unwrap_or(in_doubt)))
        };
        applies("Allow", true) && !applies("Deny", false)
    }

    /// Whether each part of a statement fits, or `None` where the request does not say.
    fn tests(&self, statement: &Value) -> impl Iterator<Item = Option<bool>> {
        let fits = |field: &str, matches: &dyn Fn(&str) -> bool| match statement.get(format!("Not{field}")) {
            Some(excluded) => !one_or_more(excluded).iter().any(|pattern| matches(text(pattern))),
            None => one_or_more(&statement[field]).iter().any(|pattern| matches(text(pattern))),
        };
        let action = fits("Action", &|pattern| like(&pattern.to_lowercase(), &self.action));
        let resource = match &self.resource {
            Some(resource) => Some(fits("Resource", &|pattern| pattern.contains("${") || like(pattern, resource))),
            None if self.principal.is_some() || one_or_more(&statement["Resource"]) == ["*"] => Some(true),
            None => None,
        };
        let principal = match (&self.principal, statement.get("Principal")) {
            (None, _) => Some(true),
            (Some(_), None) => None,
            (Some((kind, name)), Some(listed)) => {
                Some(listed == "*" || listed["AWS"] == "*" || one_or_more(&listed[kind]).iter().any(|one| one == name))
            }
        };
        let conditions = statement["Condition"].as_object().into_iter().flatten().flat_map(move |(operator, tests)| {
            tests.as_object().into_iter().flatten().map(move |(key, values)| self.meets(operator, key, values))
        });
        [Some(action), resource, principal].into_iter().chain(conditions)
    }

    fn meets(&self, operator: &str, key: &str, values: &Value) -> Option<bool> {
        let key = key.to_lowercase();
        let test = operator.rsplit(':').next().unwrap_or(operator).trim_end_matches("IfExists");
        let Some((_, actual)) = self.context.iter().find(|(known, _)| *known == key) else {
            // The same claim under another issuer, or under a provider's ARN, is one that no token has.
            let is_absent = self.context.iter().any(|(known, _)| known.rsplit(':').next() == key.rsplit(':').next());
            let tolerates =
                operator.ends_with("IfExists") || operator.starts_with("ForAllValues") || test.contains("Not");
            return (is_absent && test != "Null").then_some(tolerates);
        };
        let matches = |value: &Value| {
            let value = value.as_str().map_or_else(|| value.to_string(), Into::into);
            match test.replace("Not", "").as_str() {
                "StringEquals" => Some(value == *actual),
                "StringEqualsIgnoreCase" | "Bool" => Some(value.eq_ignore_ascii_case(actual)),
                "StringLike" | "ArnLike" | "ArnEquals" => Some(like(&value, actual)),
                _ => None,
            }
        };
        let matched = one_or_more(values).iter().map(matches).collect::<Option<Vec<bool>>>()?;
        Some(matched.contains(&true) != test.contains("Not"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_trust_policy_must_name_the_issuer_and_the_subject() {
        let request = Request::to("sts:Assume").by("Federated", "provider").with("issuer:sub", "system:a:b");
        for (condition, allowed) in [
            (json!({"StringEquals": {"issuer:sub": "system:a:b"}}), true),
            (json!({"StringLike": {"issuer:sub": ["other", "system:a:*"]}}), true),
            (json!({"StringEquals": {"aws:SourceVpc": "vpc-1"}}), true),
            (json!({"StringEquals": {"issuer:sub": "system:a:*"}}), false),
            (json!({"StringNotEquals": {"issuer:sub": "system:a:b"}}), false),
            (json!({"StringEquals": {"arn:aws:iam::1:oidc-provider/issuer:sub": "system:a:b"}}), false),
        ] {
            let statement = json!({"Effect": "Allow", "Action": "STS:*", "Principal": {"Federated": "provider"}, "Condition": condition});
            let policy = json!({"Statement": statement});
            assert_eq!(request.is_allowed_by([&policy]), allowed, "{condition}");
            assert!(!request.clone().by("Federated", "another").is_allowed_by([&policy]));
        }
    }

    #[test]
    fn a_deny_counts_only_where_it_surely_applies() {
        let all = json!({"Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]});
        for (mut deny, allowed) in [
            (json!({"Action": "ec2:Run*", "Resource": "*"}), false),
            (json!({"NotAction": "iam:*", "Resource": ["*"]}), false),
            (json!({"Action": "ec2:*", "Resource": "arn:one"}), true),
            (json!({"Action": "ec2:*", "NotResource": "arn:one"}), true),
            (json!({"Action": "*", "Resource": "*", "Condition": {"Bool": {"aws:SecureTransport": false}}}), true),
        ] {
            deny["Effect"] = "Deny".into();
            let documents = [&all, &json!({"Statement": [deny]})];
            assert_eq!(Request::to("ec2:RunInstances").is_allowed_by(documents), allowed, "{deny}");
        }
        assert!(!Request::to("ec2:RunInstances").is_allowed_by([&json!("no policy")]));
    }
}
