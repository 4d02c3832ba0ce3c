//! A role's policies, and the evaluator's verdicts on them.

use std::io::{Seek, Write};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use serde_json::{Value, json};

use super::Access;
use crate::tools;

/// A role, with the documents that decide what it may do.
#[derive(Clone, Debug, Serialize)]
pub struct Identity {
    pub arn: String,
    pub policies: Vec<Value>,
    pub boundary: Option<Value>,
}

impl Identity {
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
