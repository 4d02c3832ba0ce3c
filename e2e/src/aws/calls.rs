//! The log of calls, on disk and in memory, and the holding of writes.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::Mutex;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use super::Fault;
use super::lock::lock;
use super::principals::is_product;
use super::reply::Reply;
use super::request::Request;

/// One line of `aws-calls.jsonl`.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Call {
    pub time: jiff::Timestamp,
    /// As in IAM actions: `eks`, `iam`, `sqs`, `events`, `ec2`, `sts`, `ecr`, `ssm`, `cloudwatch`, `pricing`.
    pub service: String,
    pub action: String,
    pub write: bool,
    /// The HTTP status.
    pub status: u16,
    /// A role's ARN, the name of static keys, or `anonymous` for a call that needs no signature.
    pub principal: String,
    pub region: String,
    pub path: String,
    /// The form's fields or the JSON body, and for EKS also what the path and the query carry.
    pub params: Value,
    /// The error's code.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault: Option<Fault>,
}

impl Call {
    pub(super) fn new(mut request: Request, reply: &Reply, fault: Option<Fault>) -> Self {
        request.remove("WebIdentityToken");
        Self {
            time: jiff::Timestamp::now(),
            write: request.is_write(),
            status: reply.status,
            error: reply.error().map(|error| error.code),
            fault,
            service: request.service,
            action: request.action,
            principal: request.principal,
            region: request.region,
            path: request.path,
            params: request.params,
        }
    }

    /// Such as `iam:CreateRole`.
    pub fn iam_action(&self) -> String {
        format!("{}:{}", self.service, self.action)
    }

    /// A text parameter, empty when absent.
    pub fn text(&self, name: &str) -> &str {
        self.params[name].as_str().unwrap_or_default()
    }

    pub fn succeeded(&self) -> bool {
        self.status < 300
    }

    /// Made by neither a test nor a stand-in.
    pub fn is_by_product(&self) -> bool {
        is_product(&self.principal)
    }
}

/// A place in the log.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mark(usize);

/// A write that has taken effect. Its caller gets the answer when this is dropped.
#[derive(Debug)]
pub struct HeldWrite {
    pub call: Call,
    _release: oneshot::Sender<()>,
}

pub struct Log {
    calls: Mutex<(File, Vec<Call>)>,
    holder: Mutex<Option<mpsc::UnboundedSender<HeldWrite>>>,
}

impl Log {
    pub fn create(path: &Path) -> Result<Self> {
        // Appending lets a person empty the file between two experiments.
        let file = File::create(path)
            .and_then(|_| File::options().append(true).open(path))
            .with_context(|| format!("creating {}", path.display()))?;
        Ok(Self { calls: Mutex::new((file, Vec::new())), holder: Mutex::default() })
    }

    /// Returns once the call may be answered.
    pub async fn record(&self, call: Call) {
        self.append(&call);
        let holder = lock(&self.holder).clone();
        if let Some(holder) = holder
            && call.write
            && call.succeeded()
            && call.is_by_product()
        {
            let (release, released) = oneshot::channel();
            // Either fails only by the write being let go.
            holder.send(HeldWrite { call, _release: release }).ok();
            released.await.ok();
        }
    }

    fn append(&self, call: &Call) {
        let (file, calls) = &mut *lock(&self.calls);
        let line = format!("{}\n", serde_json::json!(call));
        if let Err(error) = file.write_all(line.as_bytes()) {
            tracing::warn!(%error, "cannot write to the log of AWS calls");
        }
        calls.push(call.clone());
    }

    pub fn hold_writes(&self) -> mpsc::UnboundedReceiver<HeldWrite> {
        let (sender, receiver) = mpsc::unbounded_channel();
        *lock(&self.holder) = Some(sender);
        receiver
    }

    pub fn mark(&self) -> Mark {
        Mark(lock(&self.calls).1.len())
    }

    pub fn since(&self, mark: Mark, wanted: impl Fn(&Call) -> bool) -> Vec<Call> {
        let calls = &lock(&self.calls).1;
        calls.iter().skip(mark.0).filter(|call| wanted(call)).cloned().collect()
    }
}
