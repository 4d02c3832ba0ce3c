//! Judges trust policies and queue policies. Identity policies are not enforced.

use percent_encoding::percent_decode_str;
use serde_json::Value;
use wildmatch::WildMatch;

use super::request::{items, strings};

/// Something that a service or a federated identity tries to do.
pub struct Attempt<'a> {
    /// Such as `("Service", "events.amazonaws.com")`.
    pub principal: (&'a str, &'a str),
    pub action: &'a str,
    pub resource: &'a str,
    pub context: &'a [(&'a str, &'a str)],
}

impl Attempt<'_> {
    pub fn is_allowed_by(&self, policy: &Value) -> bool {
        let statements = items(&policy["Statement"]).iter();
        let effects: Vec<_> = statements.filter(|s| self.matches(s)).map(|s| &s["Effect"]).collect();
        !effects.is_empty() && effects.iter().all(|&effect| effect == "Allow")
    }

    fn matches(&self, statement: &Value) -> bool {
        let (kind, name) = self.principal;
        let principal = &statement["Principal"];
        let anyone = principal == "*" || strings(&principal["AWS"]).any(|name| name == "*");
        let resources = &statement["Resource"];
        let mut actions = strings(&statement["Action"]);
        let mut conditions = statement["Condition"].as_object().into_iter().flatten();
        (anyone || strings(&principal[kind]).any(|named| named == name))
            && actions.any(|action| WildMatch::new_case_insensitive(action).matches(self.action))
            && (resources.is_null() || strings(resources).any(|arn| WildMatch::new(arn).matches(self.resource)))
            && conditions.all(|(operator, tests)| {
                let mut tests = tests.as_object().into_iter().flatten();
                tests.all(|(key, wanted)| self.satisfies(operator, key, wanted))
            })
    }

    /// An operator that is not known here never holds.
    fn satisfies(&self, operator: &str, key: &str, wanted: &Value) -> bool {
        let operator = operator.rsplit(':').next().unwrap_or(operator);
        let given = self.context.iter().find(|(name, _)| name.eq_ignore_ascii_case(key));
        let Some(&(_, given)) = given else {
            return operator.ends_with("IfExists") || operator.contains("Not");
        };
        let mut wanted =
            items(wanted).iter().map(|value| value.as_str().map_or_else(|| value.to_string(), String::from));
        let holds = match operator.trim_end_matches("IfExists").replace("Not", "").as_str() {
            "StringEquals" | "Bool" => wanted.any(|value| value == given),
            "StringLike" | "ArnLike" | "ArnEquals" => wanted.any(|value| WildMatch::new(&value).matches(given)),
            _ => return false,
        };
        holds != operator.contains("Not")
    }
}

/// A document as IAM returns it, percent-encoded. `Null` if it is not JSON.
pub fn decode(document: &str) -> Value {
    serde_json::from_str(document)
        .or_else(|_| serde_json::from_str(&percent_decode_str(document).decode_utf8_lossy()))
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Attempt;

    #[test]
    fn a_denial_wins_only_when_its_condition_holds() {
        let policy = json!({"Statement": [
            {"Effect": "Allow", "Principal": {"Service": ["events.amazonaws.com"]}, "Action": "sqs:SendMessage"},
            {"Effect": "Deny", "Principal": "*", "Action": "sqs:*", "Condition": {"Bool": {"aws:SecureTransport": false}}},
        ]});
        let allowed = |service, secure| {
            let context = &[("aws:SecureTransport", secure)];
            let principal = ("Service", service);
            Attempt { principal, action: "sqs:SendMessage", resource: "queue", context }.is_allowed_by(&policy)
        };
        assert!(allowed("events.amazonaws.com", "true"));
        assert!(!allowed("events.amazonaws.com", "false"));
        assert!(!allowed("sns.amazonaws.com", "true"));
    }
}
