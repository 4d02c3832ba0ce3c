//! The one place where a planned step becomes a write, or stays a plan.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use serde_json::json;

use super::{Env, Report, Stage};
use crate::api::StackSpec;
use crate::aws::{self, Aws};
use crate::cluster::apply::{self, Owner};
use crate::cluster::ledger::Ledger;
use crate::cluster::{self, Kube, Write};
use crate::desired::Manifest;
use crate::model::kinds::{CRD, Key, NAMESPACE};
use crate::model::{Change, Claim, Object, Problem, Reason, Result, Step, Verb};
use crate::sync::lock;

/// How long a new role may take to become known to other services.
const PROPAGATION: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Write,
    /// Nothing is written, and the pass goes on as if each step had worked.
    Preview,
}

/// What all stages of one pass share.
pub struct Run<'a> {
    env: &'a Env,
    stack: &'a Object,
    spec: StackSpec,
    mode: Mode,
    claims: &'a [Claim],
    claims_by_pool: HashMap<&'a str, Vec<&'a Claim>>,
    report: Mutex<Report>,
    ledger: Mutex<Ledger>,
    /// Held while the ledger is written, as stages run together.
    stored_ledger: tokio::sync::Mutex<Option<Object>>,
}

/// One stage's view of the pass.
#[derive(Clone, Copy)]
pub struct Pass<'a> {
    run: &'a Run<'a>,
    stage: Stage,
    mode: Mode,
}

impl<'a> Run<'a> {
    pub async fn begin(env: &'a Env, stack: &'a Object, claims: &'a [Claim], mode: Mode) -> Result<Self> {
        let spec = serde_path_to_error::deserialize(stack.spec()).map_err(|error| {
            let fix = "correct it, and check that the CRD is the one that `kfs crd` prints";
            Problem::invalid(format!("spec.{}", error.path()), error.inner().to_string(), fix)
        })?;
        let stored = env.kube.get(&Ledger::key()).await?;
        let mut claims_by_pool = HashMap::<_, Vec<_>>::new();
        for claim in claims {
            claims_by_pool.entry(claim.pool.as_str()).or_default().push(claim);
        }
        let ledger = Ledger::read(stored.as_ref())?;
        let report = Mutex::new(Report { karpenter_version: ledger.karpenter_version, ..Report::default() });
        Ok(Self {
            env,
            stack,
            spec,
            mode,
            claims,
            claims_by_pool,
            report,
            ledger: ledger.into(),
            stored_ledger: stored.into(),
        })
    }

    /// A suspended stack is only observed, until it is deleted.
    pub fn pass(&self) -> Pass<'_> {
        let suspended = self.spec.suspend && !self.stack.is_deleting();
        Pass { run: self, stage: Stage::Cluster, mode: if suspended { Mode::Preview } else { self.mode } }
            .stage(Stage::Cluster)
    }

    pub fn finish(self) -> Report {
        let mut report = std::mem::take(&mut *lock(&self.report));
        // Stages run together, and the status must not depend on which answered first.
        report.problems.sort_by_key(|(stage, _)| *stage);
        report.planned.sort_by_key(|(stage, _)| *stage);
        report.pools.sort_by(|a, b| a.name.cmp(&b.name));
        report
    }
}

impl<'a> Pass<'a> {
    pub fn stage(self, stage: Stage) -> Self {
        self.report(|report| report.reached.insert(stage));
        Self { stage, ..self }
    }

    /// For returning a hold, the one write that a suspended stack makes.
    pub fn even_if_suspended(self) -> Self {
        Self { mode: self.run.mode, ..self }
    }

    /// For looking after a stack whose deletion is refused.
    pub fn unless_suspended(self) -> Self {
        Self { mode: if self.spec().suspend { Mode::Preview } else { self.mode }, ..self }
    }

    pub fn is_preview(self) -> bool {
        self.mode == Mode::Preview
    }

    pub fn env(self) -> &'a Env {
        self.run.env
    }

    pub fn kube(self) -> &'a Kube {
        &self.run.env.kube
    }

    pub fn aws(self) -> &'a Aws {
        &self.run.env.aws
    }

    pub fn stack(self) -> &'a Object {
        self.run.stack
    }

    pub fn spec(self) -> &'a StackSpec {
        &self.run.spec
    }

    pub fn owner(self) -> Owner<'a> {
        Owner { stack: self.run.stack.name(), adopt: self.run.spec.adopt }
    }

    /// Suspending or deleting a stack withdraws its approvals.
    pub fn approvals(self) -> &'a [String] {
        if self.spec().suspend || self.stack().is_deleting() { &[] } else { &self.spec().approvals }
    }

    pub fn claims(self) -> &'a [Claim] {
        self.run.claims
    }

    pub fn claims_of(self, pool: &str) -> &'a [&'a Claim] {
        self.run.claims_by_pool.get(pool).map_or(&[], Vec::as_slice)
    }

    pub fn report<T>(self, with: impl FnOnce(&mut Report) -> T) -> T {
        with(&mut lock(&self.run.report))
    }

    pub fn note(self, problem: Problem) {
        let entry = (self.stage, problem);
        self.report(|report| {
            if !report.problems.contains(&entry) {
                report.problems.push(entry);
            }
        });
    }

    pub fn wait(self, reason: Reason, cause: impl Into<String>) {
        self.note(Problem::waiting(reason, cause));
    }

    /// Notes a failure and lets the stage go on.
    pub fn check<T>(self, result: Result<T>) -> Option<T> {
        result.map_err(|problem| self.note(problem)).ok()
    }

    /// A preview looks past what time will clear.
    pub fn is_clear(self) -> bool {
        self.report(|report| !report.problems_of(self.stage).any(|problem| problem.is_stalled() || !self.is_preview()))
    }

    pub fn all_clear(self) -> bool {
        Stage::ALL.into_iter().all(|stage| Self { stage, ..self }.is_clear())
    }

    /// Whether something that is retried with growing pauses is due.
    pub fn is_due(self, key: &str) -> bool {
        self.is_preview() || self.env().attempts.take(key)
    }

    /// Makes the steps in order, and stops at the first that fails.
    pub async fn write_aws<W: aws::Write>(self, steps: impl IntoIterator<Item = Step<W>>) -> Result<()> {
        for Step { change, write } in steps {
            if !self.is_preview() {
                let (attempts, key) = (&self.env().attempts, change.to_string());
                match Box::pin(self.aws().execute(&change, &write)).await {
                    Ok(()) => attempts.clear(&key),
                    Err(error) if error.may_be_propagation() && attempts.failed(&key) > PROPAGATION => {
                        let fix = "check that the role exists, and that its trust policy names the right service";
                        return Err(Problem::stalled(Reason::RoleNotUsable, format!("cannot {change}: {error}"), fix));
                    }
                    Err(error) => {
                        let mut problem = Problem::from(error);
                        problem.cause = format!("{} {}: {}", change.kind, change.name, problem.cause);
                        return Err(problem);
                    }
                }
            }
            self.record(change);
        }
        Ok(())
    }

    /// Makes the steps in order, and returns the object as the last one stored it.
    pub async fn write(self, steps: impl IntoIterator<Item = Step<Write>>) -> Result<Option<Object>> {
        let mut stored = None;
        for step in steps {
            let change = step.change.clone();
            stored = self.keep_books(step).await?;
            // After a hold, the next apply only renews kfs's own marks. A CRD's fields are never listed.
            if change.verb != Verb::Update || !change.fields.is_empty() || change.kind == CRD.name {
                self.record(change);
            }
        }
        Ok(stored)
    }

    /// A write of kfs's own records, which no plan or event mentions.
    pub async fn keep_books(self, Step { change, write }: Step<Write>) -> Result<Option<Object>> {
        if self.is_preview() {
            return Ok(None);
        }
        let what = || format!("{} {} {}", change.verb.as_str(), change.kind, change.name);
        self.kube().execute(&write).await.map_err(|error| cluster::problem(&what(), &error))
    }

    fn record(self, change: Change) {
        self.report(|report| match self.mode {
            Mode::Preview => report.planned.push((self.stage, change)),
            Mode::Write => {
                tracing::info!(stack = self.stack().name(), "{change}");
                report.done.push(change);
            }
        });
    }

    pub async fn ensure(self, manifest: &Manifest) -> Result<()> {
        let live = self.kube().get(&manifest.key).await?;
        self.write(apply::diff(manifest, live.as_ref(), self.owner())?).await.map(drop)
    }

    /// A namespace is created if missing, but never taken over or deleted: it may hold anything.
    pub async fn ensure_namespace(self, name: &str) -> Result<()> {
        let manifest = Manifest::new(NAMESPACE.named(name), json!({}));
        let live = self.kube().get(&manifest.key).await?;
        if live.as_ref().is_none_or(|live| live.is_deleting() || live.is_ours()) {
            self.write(apply::diff(&manifest, live.as_ref(), Owner { adopt: true, ..self.owner() })?).await?;
        }
        Ok(())
    }

    /// Deletes an object if it is the stack's.
    pub async fn remove(self, key: Key) -> Result<()> {
        let live = self.kube().get(&key).await?.filter(|live| live.is_labelled() && !live.is_deleting());
        self.write(live.map(|live| apply::removal(key, live.uid()))).await.map(drop)
    }

    pub fn ledger(self) -> Ledger {
        lock(&self.run.ledger).clone()
    }

    /// Edits the ledger, and has stored it by the time this returns.
    pub async fn remember(self, edit: impl FnOnce(&mut Ledger)) -> Result<()> {
        let mut stored = self.run.stored_ledger.lock().await;
        let mut ledger = self.ledger();
        edit(&mut ledger);
        // A teardown that is cut short after removing the ledger must not bring an empty one back.
        if (stored.is_some() || ledger != Ledger::default())
            && let Some(step) = apply::diff(&ledger.manifest(), stored.as_ref(), self.owner())?
            && let Some(written) = self.keep_books(step).await?
        {
            *stored = Some(written);
        }
        *lock(&self.run.ledger) = ledger;
        Ok(())
    }
}
