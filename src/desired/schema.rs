//! Judges a value by a CRD's schema, as the API server would.

use std::collections::BTreeSet;

use jsonschema::error::ValidationErrorKind as Broken;
use kube::core::cel;
use serde_json::{Map, Value};

use crate::api;
use crate::model::fields::{child, items, text};
use crate::model::{Problem, Reason, Result, listing};

/// `before` is the stored value, for the rules about what may not change.
pub fn check(path: &str, value: &Value, schema: &Value, before: Option<&Value>) -> Vec<Problem> {
    let mut problems: Vec<Problem> = check_known(path, value, schema).err().into_iter().collect();
    let value = &cel::apply_defaults(schema, value);
    // A schema that only the API server can compile is left to it.
    if let Ok(validator) = jsonschema::draft4::new(schema) {
        // A misspelt field is also a missing one.
        let is_news = |kind: &Broken| problems.is_empty() || !matches!(kind, Broken::Required { .. });
        let broken = validator.iter_errors(value).filter(|error| is_news(error.kind()));
        let broken: Vec<Problem> = broken.map(|error| explain(path, value, &error)).collect();
        problems.extend(broken);
    }
    repeated_keys(path, value, schema, &mut problems);
    if problems.is_empty()
        && let Err(errors) = cel::Validator::new().validate(schema, value, before)
    {
        let refused = errors.into_iter().filter(|error| error.kind == cel::ErrorKind::ValidationFailure);
        problems.extend(refused.map(|error| {
            let field = [path, &error.field_path].join(".");
            let (cause, fix) = error.message.rsplit_once(": ").unwrap_or((&error.message, "correct it"));
            let field = Some(field.trim_matches('.').to_owned()).filter(|field| !field.is_empty());
            Problem { field, ..Problem::invalid("", cause, fix) }
        }));
    }
    problems
}

fn explain(path: &str, root: &Value, error: &jsonschema::ValidationError) -> Problem {
    let (mut field, mut value) = (path.to_owned(), root);
    for step in error.instance_path().to_string().split('/').skip(1) {
        let step = step.replace("~1", "/").replace("~0", "~");
        (field, value) = match step.parse::<usize>().ok().and_then(|index| value.get(index)) {
            Some(item) => (format!("{field}[{}]", item["name"].as_str().unwrap_or(&step)), item),
            None => (child(&field, &step), &value[&step]),
        };
    }
    let shown = match value {
        Value::Object(_) => "this map".into(),
        Value::Array(_) => "this list".into(),
        Value::String(text) if text.len() > 80 => "this text".into(),
        scalar => scalar.to_string(),
    };
    let cause = error.masked_with(&shown).to_string();
    let fix = match error.kind() {
        Broken::Required { property } => {
            return Problem::invalid(child(&field, text(property)), "it is missing", "set it");
        }
        Broken::Enum { options } => {
            let fix = format!("write one of {}", listing(items(options).iter().filter_map(Value::as_str)));
            return Problem::invalid(field, format!("{shown} is not allowed"), fix);
        }
        Broken::Type { .. } if cause.ends_with("\"string\"") && (value.is_number() || value.is_boolean()) => {
            "put it in quotes; without them YAML reads digits as a number, and yes, no, on and off as true or false"
        }
        Broken::Type { .. } if value.is_string() && !cause.ends_with("\"array\"") && !cause.ends_with("\"object\"") => {
            "write a value of that type, without quotes"
        }
        Broken::Type { .. } => "write a value of that type, and check the indentation",
        Broken::Pattern { pattern } if pattern == api::DURATION => {
            let fix = "write hours, minutes and seconds, such as 10m or 1h30m; a day is 24h";
            return Problem::invalid(field, format!("{shown} is no time"), fix);
        }
        Broken::Pattern { pattern } if pattern.starts_with("^[a-z0-9]([-a-z0-9") => {
            "use lower-case letters, digits and -, and begin and end with a letter or a digit"
        }
        _ => "correct it",
    };
    Problem::invalid(field, cause, fix)
}

fn repeated_keys(path: &str, value: &Value, schema: &Value, problems: &mut Vec<Problem>) {
    if let Some(key) = schema["x-kubernetes-list-map-keys"][0].as_str() {
        let mut seen = BTreeSet::new();
        for (index, item) in items(value).iter().enumerate() {
            if item[key].as_str().is_some_and(|name| !seen.insert(name)) {
                let cause = format!("another entry has the {key} {}", item[key]);
                problems.push(Problem::invalid(format!("{path}[{index}].{key}"), cause, "rename or remove one"));
            }
        }
    }
    for (name, field) in value.as_object().into_iter().flatten() {
        if let Some(schema) = schema["properties"].get(name) {
            repeated_keys(&child(path, name), field, schema, problems);
        }
    }
}

/// Finds a field that an OpenAPI schema lacks, and says what was probably meant.
pub fn check_known(path: &str, value: &Value, schema: &Value) -> Result<()> {
    for (index, item) in items(value).iter().enumerate() {
        check_known(&format!("{path}[{index}]"), item, &schema["items"])?;
    }
    for (key, field) in value.as_object().into_iter().flatten() {
        let path = child(path, key);
        match schema["properties"].as_object() {
            None => check_known(&path, field, &schema["additionalProperties"])?,
            Some(known) => match known.get(key) {
                Some(schema) => check_known(&path, field, schema)?,
                None if schema["x-kubernetes-preserve-unknown-fields"] == true => {}
                None => return Err(unknown_field(path, key, known)),
            },
        }
    }
    Ok(())
}

fn unknown_field(path: String, key: &str, known: &Map<String, Value>) -> Problem {
    let distance = |candidate: &&String| strsim::damerau_levenshtein(&key.to_lowercase(), &candidate.to_lowercase());
    let fix = match known.keys().min_by_key(distance).filter(|nearest| distance(nearest) <= key.len().div_ceil(4)) {
        Some(nearest) => format!("write {nearest}"),
        None => format!("remove or move it. The fields here are {}", listing(known.keys())),
    };
    Problem::stalled(Reason::UnknownField, "there is no such field", fix).at(path)
}

/// The schema of a CRD's `spec`, in the version that it stores.
pub fn spec_schema(crd: &Value) -> &Value {
    let stored = items(&crd["spec"]["versions"]).iter().find(|version| version["storage"] == true);
    &stored.unwrap_or(&Value::Null)["schema"]["openAPIV3Schema"]["properties"]["spec"]
}
