//! One change to one resource, as data.

use std::fmt;

use serde::Serialize;
use serde_json::Value;

use super::fields::{self, FieldChange};
use super::problem::listing;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum System {
    Aws,
    Kubernetes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    Create,
    Update,
    Adopt,
    Evict,
    Delete,
}

/// What a change costs, least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Impact {
    None,
    RestartsPods,
    ReplacesNodes,
    DeletesNodes,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Change {
    pub system: System,
    pub verb: Verb,
    pub kind: &'static str,
    pub name: String,
    pub fields: Vec<FieldChange>,
    pub impact: Impact,
    /// It is a step of a rollout.
    #[serde(skip)]
    pub is_rollout: bool,
}

/// A change together with the write that makes it.
#[derive(Clone, Debug)]
pub struct Step<W> {
    pub change: Change,
    pub write: W,
}

impl Change {
    pub fn new(system: System, verb: Verb, kind: &'static str, name: impl Into<String>) -> Self {
        Self { system, verb, kind, name: name.into(), fields: Vec::new(), impact: Impact::None, is_rollout: false }
    }

    pub fn aws(verb: Verb, kind: &'static str, name: impl Into<String>) -> Self {
        Self::new(System::Aws, verb, kind, name)
    }

    /// Lists the fields in which two documents differ.
    pub fn between(mut self, from: &Value, to: &Value) -> Self {
        self.fields.extend(fields::changed(from, to));
        self
    }

    /// Lists the fields of a document that did not exist before.
    pub fn setting(self, to: &Value) -> Self {
        self.between(&Value::Null, to)
    }

    pub fn is(&self, verb: Verb, kind: &str, name: &str) -> bool {
        self.verb == verb && self.kind == kind && self.name == name
    }

    pub fn costs_nodes(&self) -> bool {
        self.impact >= Impact::ReplacesNodes
    }

    /// Whether this, made to a settled stack, undoes what someone else did. Rollouts and the
    /// clean-up after them are the stack's own doing.
    pub fn is_repair(&self) -> bool {
        let is_deletion = self
            .fields
            .iter()
            .any(|field| field.path.contains(crate::api::marks::ALLOW_DELETE) || field.path == "metadata.finalizers");
        matches!(self.verb, Verb::Create | Verb::Update)
            && self.impact <= Impact::RestartsPods
            && !self.is_rollout
            && !is_deletion
    }

    pub fn by<W>(self, write: W) -> Step<W> {
        Step { change: self, write }
    }
}

impl<W> Step<W> {
    pub fn costing(mut self, impact: Impact) -> Self {
        self.change.impact = impact;
        self
    }
}

impl Verb {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::Adopt => "adopt",
            Self::Evict => "evict",
            Self::Delete => "delete",
        }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.verb.as_str(), self.kind, self.name)?;
        if self.verb == Verb::Update && !self.fields.is_empty() {
            write!(f, " ({})", listing(self.fields.iter().map(|field| &field.path)))?;
        }
        Ok(())
    }
}
