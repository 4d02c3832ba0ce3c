//! Compares IAM and queue policies by meaning, since AWS hands them back rewritten.

use serde_json::{Map, Value};

/// One spelling for all documents that mean the same.
pub fn normalize(document: &Value) -> Value {
    let mut normal = node(document, false);
    if let Some(fields) = normal.as_object_mut() {
        fields.remove("Id");
        if let Some(single) = fields.get_mut("Statement").filter(|statement| statement.is_object()) {
            *single = Value::Array(vec![single.take()]);
        }
    }
    normal
}

pub fn same(a: &Value, b: &Value) -> bool {
    normalize(a) == normalize(b)
}

fn node(value: &Value, is_principal: bool) -> Value {
    match value {
        Value::Object(fields) if is_principal && fields.len() == 1 && node(&value["AWS"], false) == "*" => "*".into(),
        Value::Object(fields) => {
            let kept = fields.iter().filter(|(key, value)| *key != "Sid" || *value != "");
            let mut normal: Map<_, _> = kept
                .map(|(key, value)| (key.clone(), node(value, is_principal || key.ends_with("Principal"))))
                .collect();
            normal.sort_keys();
            normal.into()
        }
        Value::Array(items) => {
            let mut items: Vec<Value> = items.iter().map(|item| node(item, is_principal)).collect();
            items.sort_by_cached_key(Value::to_string);
            items.dedup();
            if items.len() == 1 { items.remove(0) } else { items.into() }
        }
        Value::String(text) if is_principal => account_of_root(text).unwrap_or(text).into(),
        Value::Bool(_) | Value::Number(_) => value.to_string().into(),
        Value::String(_) | Value::Null => value.clone(),
    }
}

fn account_of_root(principal: &str) -> Option<&str> {
    principal.strip_prefix("arn:")?.strip_suffix(":root")?.rsplit(':').next()
}

pub fn statements(document: &Value) -> &[Value] {
    one_or_more(&document["Statement"])
}

/// In a policy, a lone value stands for a list of one.
pub fn one_or_more(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        one => std::slice::from_ref(one),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn rewriting_by_aws_is_no_difference() {
        let ours = json!({"Statement": [{
            "Effect": "Deny", "Action": ["b", "a"], "Resource": ["x"],
            "Principal": {"AWS": "123456789012"}, "Condition": {"Bool": {"k": false}},
        }]});
        let theirs = json!({"Statement": {
            "Sid": "", "Effect": "Deny", "Action": ["a", "b"], "Resource": "x",
            "Principal": {"AWS": ["arn:aws:iam::123456789012:root"]}, "Condition": {"Bool": {"k": "false"}},
        }});
        assert!(same(&ours, &theirs));
    }

    #[test]
    fn a_missing_action_or_condition_is_a_difference() {
        let full = json!({"Statement": [{"Action": ["a", "b"], "Condition": {"Bool": {"k": true}}}]});
        assert!(!same(&full, &json!({"Statement": [{"Action": "a", "Condition": {"Bool": {"k": true}}}]})));
        assert!(!same(&full, &json!({"Statement": [{"Action": ["a", "b"]}]})));
    }
}
