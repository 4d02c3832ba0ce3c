//! What scenarios are written with. Its methods panic rather than return errors, and a scenario that panics
//! prints the stacks' status and the operator's log, and keeps its folder. At its end, each scenario checks
//! that the operator's role allows every AWS call that the operator made.

mod account;
mod command;
mod helm_karpenter;
mod install;
mod nodes;
mod objects;
mod operator;
mod operator_role;
mod stack;
mod wait;
mod writes;

use std::ops::Deref;
use std::sync::{Arc, Mutex, PoisonError};

pub use command::{Output, Run};
pub use helm_karpenter::{HelmKarpenter, Host, Installed};
pub use install::{Install, Mode};
pub use objects::{condition, name};
pub use operator::Operator;
pub use stack::{Stack, rollout_in};
pub use wait::{Check, eventually, timeout};
pub use writes::{Write, Writes};

pub use crate::json::{items, text};
use crate::process::tail;
use crate::{Options, Sandbox};

/// A [`Sandbox`], whose fields and methods it has, and the operators that run in it.
pub struct Scenario {
    operators: Mutex<Vec<Arc<Operator>>>,
    kinds: objects::Kinds,
    /// Off for the demo, which should need no policy evaluator.
    checks_permissions: bool,
    sandbox: Sandbox,
}

impl Scenario {
    /// The default cluster with the operator running, and no stack.
    pub async fn start() -> Self {
        Self::start_with(Options::default(), Install::default()).await
    }

    pub async fn start_with(options: Options, install: Install) -> Self {
        let scenario = Self::without_operator(options).await;
        scenario.install(install).await;
        scenario
    }

    pub async fn without_operator(options: Options) -> Self {
        let mut scenario = Self::from(Sandbox::start(options).await.must("start the sandbox"));
        scenario.checks_permissions = true;
        scenario
    }

    /// The first replica.
    pub fn operator(&self) -> Arc<Operator> {
        self.operators().first().expect("no operator is installed").clone()
    }

    fn operators(&self) -> Vec<Arc<Operator>> {
        self.operators.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn print_post_mortem(&self) {
        for (title, query) in [
            ("status of the stacks", r#"kfs --output=jsonpath-as-json={.items[*].status}"#),
            ("pods and nodes", "pods,nodes --all-namespaces --output=wide"),
        ] {
            let mut kubectl = self.program("kubectl", self.env());
            if let Ok(output) = kubectl.args(["get", "--request-timeout=20s"]).args(query.split(' ')).output() {
                let output = Output::from(output);
                eprintln!("--- {title}\n{}{}", output.stdout, output.stderr);
            }
        }
        for operator in self.operators() {
            eprintln!("--- end of the log of {}\n{}", operator.name(), tail(&operator.log(), 40));
        }
        eprintln!("--- logs are kept in {}", self.folder.root().display());
    }
}

impl From<Sandbox> for Scenario {
    fn from(sandbox: Sandbox) -> Self {
        Self { operators: Mutex::default(), kinds: objects::Kinds::default(), checks_permissions: false, sandbox }
    }
}

impl Deref for Scenario {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Drop for Scenario {
    fn drop(&mut self) {
        let is_due = self.checks_permissions && !std::thread::panicking();
        let mut verdict = if is_due { self.check_operator_permissions() } else { Ok(()) };
        // A panic in a task leaves a debug build running, and would end a release build.
        if !std::thread::panicking() && self.operators().iter().any(|operator| operator.log().contains("panicked")) {
            verdict = Err(anyhow::anyhow!("it has panicked"));
        }
        if std::thread::panicking() || verdict.is_err() {
            self.print_post_mortem();
            self.sandbox.folder.keep();
        }
        // A scenario may still hold a handle.
        for operator in self.operators() {
            operator.kill();
        }
        verdict.must("confirm that the operator behaved");
    }
}

/// `expect`, with the error's causes on one readable line.
trait Must<T> {
    fn must(self, action: &str) -> T;
}

impl<T, E: Into<anyhow::Error>> Must<T> for Result<T, E> {
    #[track_caller]
    fn must(self, action: &str) -> T {
        match self {
            Ok(value) => value,
            Err(error) => panic!("cannot {action}: {:#}", error.into()),
        }
    }
}
