//! The Kubernetes objects in a text.

use serde_json::Value;

use super::place::Place;
use super::yaml;
use crate::model::fields::{items, text};
use crate::model::{Problem, Reason, Result};

/// One object, and where it came from.
#[derive(Debug)]
pub struct Document {
    pub object: Value,
    file: String,
    place: Place,
}

/// The objects in a file's text, with each `List` unpacked. Unless the text is `intact`, a replacement character
/// stands for bytes that could not be decoded.
pub fn parse(file: &str, text: &str, intact: bool) -> Result<Vec<Document>> {
    // Files that were joined with `cat` each keep their byte order mark.
    let text = text.trim_start_matches('\u{feff}').replace("\n\u{feff}", "\n");
    let roots = yaml::parse(&text, intact).or_else(|fault| json_stream(&text).ok_or_else(|| fault.explained_by(&text)));
    let roots =
        roots.map_err(|fault| Problem::stalled(Reason::BadFile, fault.cause, fault.fix).at(fault.place.within(file)));
    let mut documents = Vec::new();
    for (object, place) in roots?.into_iter().filter(|(object, _)| !object.is_null()) {
        unpack(Document { object, file: file.into(), place }, &mut documents)?;
    }
    Ok(documents)
}

/// JSON objects one after another, as `jq` prints them, are the one form that is not also YAML.
fn json_stream(text: &str) -> Option<Vec<(Value, Place)>> {
    let values: Vec<Value> = serde_json::Deserializer::from_str(text).into_iter().collect::<Result<_, _>>().ok()?;
    (values.len() > 1).then(|| values.into_iter().map(|value| (value, Place::default())).collect())
}

fn unpack(mut document: Document, documents: &mut Vec<Document>) -> Result<()> {
    if document.kind().is_empty() || !document.object["apiVersion"].is_string() {
        let fix = "give it apiVersion and kind, and check the indentation and the --- lines around it";
        return Err(Problem::stalled(Reason::BadFile, "this is not a Kubernetes object", fix).at(document.locate("")));
    }
    let Some(item_kind) = document.kind().strip_suffix("List").filter(|_| document.object.get("items").is_some())
    else {
        documents.push(document);
        return Ok(());
    };
    let inherited = [("kind", item_kind.into()), ("apiVersion", document.object["apiVersion"].clone())];
    let mut places = document.place.parts.remove("items").unwrap_or_default().parts;
    for (index, item) in items(&document.object["items"]).iter().enumerate() {
        let mut object = item.clone();
        // The API server leaves both out of the items of a typed list.
        if let Some(fields) = object.as_object_mut() {
            for (field, value) in inherited.clone() {
                fields.entry(field).or_insert(value);
            }
        }
        let place = places.remove(&index.to_string()).unwrap_or_default();
        unpack(Document { object, file: document.file.clone(), place }, documents)?;
    }
    Ok(())
}

impl Document {
    pub fn kind(&self) -> &str {
        text(&self.object["kind"])
    }

    pub fn name(&self) -> &str {
        text(&self.object["metadata"]["name"])
    }

    /// `file:line:column` of a field such as `spec.nodePools[web].ami`, or of its nearest parent that is there.
    pub fn locate(&self, field: &str) -> String {
        let (mut value, mut place, mut rest) = (&self.object, &self.place, field);
        while !rest.is_empty() {
            let (step, after) = match rest.strip_prefix('[') {
                Some(inner) => inner.split_once(']').unwrap_or((inner, "")),
                None => rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len())),
            };
            let index = value.as_array().and_then(|list| {
                list.iter().position(|item| item["name"] == step).or_else(|| step.parse::<usize>().ok())
            });
            let (key, part) = index.map_or((step.into(), &value[step]), |index| (index.to_string(), &value[index]));
            let Some(inner) = place.parts.get(&key) else { break };
            (value, place, rest) = (part, inner, after.strip_prefix('.').unwrap_or(after));
        }
        place.within(&self.file)
    }
}
