//! Why something is not as it should be.

use std::fmt::{self, Display};

use serde::Serialize;

use super::reason::Reason;

pub type Result<T, E = Problem> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Clears by itself.
    Waiting,
    /// Needs a person.
    Stalled,
}

#[derive(Clone, Debug, PartialEq, Serialize, thiserror::Error)]
pub struct Problem {
    pub severity: Severity,
    pub reason: Reason,
    /// The field of the stack that is at fault, if one is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    pub cause: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
    /// The code of the AWS error behind it, such as `ResourceInUseException`.
    #[serde(skip)]
    pub aws_code: Option<String>,
    /// The cause without its promise of a retry, if it makes one.
    #[serde(skip)]
    pub failure: Option<Box<str>>,
}

impl Problem {
    pub fn waiting(reason: Reason, cause: impl Into<String>) -> Self {
        Self {
            severity: Severity::Waiting,
            reason,
            field: None,
            cause: cause.into(),
            fix: None,
            aws_code: None,
            failure: None,
        }
    }

    pub fn stalled(reason: Reason, cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { severity: Severity::Stalled, ..Self::waiting(reason, cause).fixed_by(fix) }
    }

    /// `cause` says that kfs will try again. `failure` says only what went wrong.
    pub fn retrying(cause: impl Into<String>, failure: impl Into<Box<str>>) -> Self {
        Self { failure: Some(failure.into()), ..Self::waiting(Reason::Retrying, cause) }
    }

    /// A mistake in the spec.
    pub fn invalid(field: impl Into<String>, cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::stalled(Reason::InvalidSpec, cause, fix).at(field)
    }

    pub fn at(mut self, field: impl Into<String>) -> Self {
        self.field = Some(field.into());
        self
    }

    pub fn fixed_by(mut self, fix: impl Into<String>) -> Self {
        self.fix = Some(fix.into());
        self
    }

    /// As worded by a command that will not try again.
    pub fn given_up(mut self) -> Self {
        self.cause = self.failure.take().map_or(self.cause, Into::into);
        self
    }

    pub fn has_aws_code(&self, code: &str) -> bool {
        self.aws_code.as_deref() == Some(code)
    }

    pub fn is_stalled(&self) -> bool {
        self.severity == Severity::Stalled
    }
}

impl Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(field) = &self.field {
            write!(f, "{field}: ")?;
        }
        write!(f, "{}.", self.cause.trim_end_matches('.'))?;
        match &self.fix {
            Some(fix) => write!(f, " Fix: {fix}."),
            None => Ok(()),
        }
    }
}

/// Names items in a message, without letting a long list take it over.
pub fn listing<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 10;
    let mut items = items.into_iter();
    let shown: Vec<String> = items.by_ref().take(SHOWN).map(|item| item.to_string()).collect();
    match (shown.is_empty(), items.count()) {
        (true, _) => "none".into(),
        (false, 0) => shown.join(", "),
        (false, more) => format!("{} and {more} more", shown.join(", ")),
    }
}
