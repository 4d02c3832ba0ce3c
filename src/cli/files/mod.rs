//! Reads manifests as people save them, to the objects that kubectl would send.

mod scalars;
mod yaml;

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::model::fields::{items, text};
use crate::model::{Problem, Reason, Result};

const MOST_BYTES: usize = 5 << 20;

/// One object, and where it came from.
#[derive(Debug)]
pub struct Document {
    pub object: Value,
    file: String,
    place: Place,
}

/// Where a value and its parts stand in their file. Lines and columns count from 1; 0 is unknown.
#[derive(Debug, Default)]
struct Place {
    line: usize,
    column: usize,
    /// By key, or by index.
    parts: BTreeMap<String, Place>,
}

/// The objects in these files, with each `List` unpacked. `-` is standard input.
pub fn read(paths: &[PathBuf]) -> Result<Vec<Document>> {
    let mut documents = Vec::new();
    for path in paths {
        let file = if path == Path::new("-") { "standard input".into() } else { path.display().to_string() };
        let bytes = load(path).map_err(|error| {
            Problem::stalled(
                Reason::BadFile,
                format!("cannot read {file}: {error}"),
                "name a file, or - for standard input",
            )
        })?;
        documents.extend(parse(&file, &bytes)?);
    }
    Ok(documents)
}

fn load(path: &Path) -> std::io::Result<Vec<u8>> {
    let source: Box<dyn Read> =
        if path == Path::new("-") { Box::new(std::io::stdin()) } else { Box::new(std::fs::File::open(path)?) };
    let mut bytes = Vec::new();
    source.take(MOST_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub fn parse(file: &str, bytes: &[u8]) -> Result<Vec<Document>> {
    if bytes.len() > MOST_BYTES {
        let fix = "pass only the manifests that this command needs";
        return Err(Problem::stalled(Reason::BadFile, format!("{file} is larger than 5 MiB"), fix));
    }
    let (text, intact) = decode(bytes);
    let roots = yaml::parse(&text, intact).or_else(|fault| json_stream(&text).ok_or_else(|| fault.explained_by(&text)));
    let roots =
        roots.map_err(|fault| Problem::stalled(Reason::BadFile, fault.cause, fault.fix).at(fault.place.within(file)));
    let mut documents = Vec::new();
    for (object, place) in roots?.into_iter().filter(|(object, _)| !object.is_null()) {
        unpack(Document { object, file: file.into(), place }, &mut documents)?;
    }
    Ok(documents)
}

/// The text, and whether every byte was understood. Windows PowerShell redirects output as UTF-16.
fn decode(bytes: &[u8]) -> (String, bool) {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = rest.as_chunks().0.iter().copied().map(unit).collect();
        (String::from_utf16_lossy(&units), String::from_utf16(&units).is_ok())
    };
    let (text, intact) = match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        _ => (String::from_utf8_lossy(bytes).into_owned(), str::from_utf8(bytes).is_ok()),
    };
    // Files that were joined with `cat` each keep their mark.
    (text.trim_start_matches('\u{feff}').replace("\n\u{feff}", "\n"), intact)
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
        for (field, value) in inherited.clone() {
            crate::desired::node_fields::fill(&mut object, field, value);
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

impl Place {
    fn within(&self, file: &str) -> String {
        if self.line == 0 { file.into() } else { format!("{file}:{}:{}", self.line, self.column) }
    }
}
