//! Who asked the API server for what, read from its audit log.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value, json};

pub struct AuditLog(pub(crate) PathBuf);

/// A place in the log. The default is its beginning.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mark(u64);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pub user: String,
    pub verb: String,
    /// The plural, with any subresource: `nodepools`, `pods/eviction`.
    pub resource: String,
    pub namespace: String,
    pub name: String,
    pub dry_run: bool,
    /// The HTTP status of the answer.
    pub code: u64,
    pub received: jiff::Timestamp,
}

impl AuditLog {
    pub fn mark(&self) -> Mark {
        Mark(fs::metadata(&self.0).map_or(0, |file| file.len()))
    }

    /// Everyone's finished requests, oldest first.
    pub fn requests_since(&self, mark: Mark) -> Result<Vec<Request>> {
        let mut file = File::open(&self.0)?;
        file.seek(SeekFrom::Start(mark.0))?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        // The first and the last line may have been cut while they were being written.
        let events = bytes.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok());
        Ok(events.map(|event| Request::from_event(&event)).collect())
    }

    /// What `user` tried to change, refused or not. See [`Request::is_write`].
    pub fn writes_since(&self, mark: Mark, user: &str) -> Result<Vec<Request>> {
        let mut requests = self.requests_since(mark)?;
        requests.retain(|request| request.user == user && request.is_write());
        Ok(requests)
    }
}

impl Request {
    /// Leaves out dry runs and access reviews, which store nothing, and leases, which a leader must renew.
    pub fn is_write(&self) -> bool {
        matches!(self.verb.as_str(), "create" | "update" | "patch" | "delete" | "deletecollection")
            && !self.dry_run
            && self.resource != "leases"
            && !self.resource.ends_with("reviews")
    }

    fn from_event(event: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let object = &event["objectRef"];
        Self {
            user: text(&event["user"]["username"]),
            verb: text(&event["verb"]),
            resource: match object["subresource"].as_str() {
                Some(subresource) => format!("{}/{subresource}", text(&object["resource"])),
                None => text(&object["resource"]),
            },
            namespace: text(&object["namespace"]),
            name: text(&object["name"]),
            dry_run: text(&event["requestURI"]).contains("dryRun=All"),
            code: event["responseStatus"]["code"].as_u64().unwrap_or_default(),
            received: text(&event["requestReceivedTimestamp"]).parse().unwrap_or_default(),
        }
    }
}

/// Everything but the API server's own requests and the control plane's reads.
pub(crate) fn policy() -> Value {
    let components = ["system:kube-controller-manager", "system:kube-scheduler"];
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived", "ResponseStarted"],
        "rules": [
            {"level": "None", "users": ["system:apiserver"]},
            {"level": "None", "users": components, "verbs": ["get", "list", "watch"]},
            {"level": "Metadata"},
        ],
    })
}
