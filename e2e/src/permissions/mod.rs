//! Judges AWS calls against IAM policies. The sandbox enforces none; an evaluator that this project did
//! not write gives the verdicts afterwards.

mod accesses;
mod history;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Seek, Write};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use serde_json::{Value, json};

use self::history::History;
use crate::aws::{Aws, Mark};
use crate::tools;

/// One question that AWS asks of IAM. A call may raise several.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Access {
    pub action: String,
    pub resource: String,
    context: BTreeMap<String, Setting>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(untagged)]
enum Setting {
    One(String),
    Many(Vec<String>),
}

/// A role, with the documents that decide what it may do.
#[derive(Clone, Debug, Serialize)]
pub struct Identity {
    pub arn: String,
    pub policies: Vec<Value>,
    pub boundary: Option<Value>,
}

impl Access {
    pub fn new(action: &str, resource: &str) -> Self {
        Self { action: action.into(), resource: resource.into(), context: BTreeMap::new() }
    }

    /// Sets a condition key.
    pub fn with(mut self, key: &str, value: &str) -> Self {
        self.context.insert(key.into(), Setting::One(value.into()));
        self
    }

    /// Sets a condition key that holds a list.
    pub fn with_all(mut self, key: &str, values: impl IntoIterator<Item: Into<String>>) -> Self {
        let values = values.into_iter().map(Into::into).collect();
        self.context.insert(key.into(), Setting::Many(values));
        self
    }
}

impl Identity {
    /// A role with the inline policies and the boundary that it was last given, even if it has gone since.
    pub fn of(aws: &Aws, role_arn: &str) -> Result<Self> {
        let mut history = History::default();
        for call in aws.calls_since(Mark::default()) {
            history.note(aws, &call);
        }
        history.identity(role_arn)
    }

    /// Those of the accesses that IAM would refuse.
    pub fn denied(&self, accesses: &[Access]) -> Result<Vec<Access>> {
        self.with_verdict(accesses, false)
    }

    pub fn allowed(&self, accesses: &[Access]) -> Result<Vec<Access>> {
        self.with_verdict(accesses, true)
    }

    fn with_verdict(&self, accesses: &[Access], wanted: bool) -> Result<Vec<Access>> {
        let mut found = Vec::new();
        for (access, verdict) in accesses.iter().zip(self.verdicts(accesses)?) {
            // A misspelt action or ARN must not pass for a refusal.
            let allowed = verdict.with_context(|| format!("evaluating {access:?}"))?;
            found.extend((allowed == wanted).then(|| access.clone()));
        }
        Ok(found)
    }

    /// Whether each is allowed, or why it makes no sense.
    pub fn verdicts(&self, accesses: &[Access]) -> Result<Vec<Result<bool>>> {
        let mut input = tempfile::tempfile()?;
        let question = json!({"identity": self, "accesses": accesses});
        // The evaluator demands an account in a parameter's ARN, and AWS's public ones have none.
        let question = question.to_string().replace("::parameter/", ":000000000000:parameter/");
        input.write_all(question.as_bytes())?;
        input.rewind()?;
        let output = Command::new(tools::find("node")?)
            .arg(tools::repository().join("e2e/evaluator/evaluate.cjs"))
            .env("NODE_PATH", tools::repository().join(".tools/npm/node_modules"))
            .stdin(input)
            .output()
            .context("running the policy evaluator")?;
        let verdicts = String::from_utf8(output.stdout)?;
        ensure!(
            output.status.success() && verdicts.lines().count() == accesses.len(),
            "the policy evaluator, which `make test-tools` installs, failed: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        let read = |verdict: &str| match verdict {
            "Allowed" => Ok(true),
            "ImplicitlyDenied" | "ExplicitlyDenied" => Ok(false),
            error => bail!("{error}"),
        };
        Ok(verdicts.lines().map(read).collect())
    }
}

/// The distinct accesses that a role's calls have needed so far.
pub fn needed_by(aws: &Aws, role_arn: &str) -> Result<Vec<Access>> {
    let (mut history, mut needed) = (History::default(), BTreeSet::new());
    for call in aws.calls_since(Mark::default()) {
        if call.principal == role_arn {
            needed.extend(accesses::of(aws, &history, &call)?);
        }
        history.note(aws, &call);
    }
    Ok(needed.into_iter().collect())
}

/// What a role's calls have needed, and its policies or its boundary do not allow.
pub fn lacked_by(aws: &Aws, role_arn: &str) -> Result<Vec<Access>> {
    Identity::of(aws, role_arn)?.denied(&needed_by(aws, role_arn)?)
}
