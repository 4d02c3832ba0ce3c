//! Writes what `rollout::decide` says, and checks that it has taken effect. It is given no way to AWS.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use futures::StreamExt;
use jiff::Timestamp;

use crate::cluster::{apply, stacks};
use crate::model::kinds::NODE_POOL;
use crate::model::observed::Observed;
use crate::model::{Change, Claims, Object, Problem, Reason, Result, digest_of};
use crate::reconcile::executor::Writer;
use crate::rollout::{self, Aims, Ask, Book, Decision, Edit, Intent, Outlook, Readiness, Situation};
use crate::sync::lock;

/// Karpenter writes a pool's status all the time, which outdates a read.
const TRIES: usize = 5;
const AT_ONCE: usize = 8;
/// Before a write that admission has refused or undone is tried again.
const REFUSAL_PAUSE: Duration = Duration::from_secs(15);

/// Changes that wait for a pass to publish them. The log has them all.
const MOST_KEPT: usize = 1000;

/// What the three loops share.
#[derive(Default)]
pub struct Memory {
    readiness: Mutex<Readiness>,
    done: Mutex<Vec<Change>>,
    /// By pool: a digest of the patch, when it was refused, and how.
    refusals: Mutex<HashMap<String, (String, Instant, Problem)>>,
}

impl Memory {
    pub fn readiness(&self) -> Readiness {
        lock(&self.readiness).clone()
    }

    pub fn publish(&self, readiness: Readiness) {
        *lock(&self.readiness) = readiness;
    }

    pub fn keep_done(&self, changes: Vec<Change>) {
        let mut done = lock(&self.done);
        done.extend(changes);
        done.truncate(MOST_KEPT);
    }

    pub fn take_done(&self) -> Vec<Change> {
        std::mem::take(&mut lock(&self.done))
    }
}

/// What only a whole pass knows.
#[derive(Clone, Copy)]
pub struct Aimed<'a> {
    pub aims: &'a Aims,
    pub asks: &'a [Ask],
    pub book: &'a Book,
}

#[derive(Clone, Copy)]
pub struct Holder<'a> {
    pub out: Writer<'a>,
    pub memory: &'a Memory,
    pub claims: &'a Claims,
    pub seen: Option<&'a Observed>,
}

impl Holder<'_> {
    pub fn decide(self, pools: &[Object], intent: &Intent, aimed: Option<Aimed>, readiness: &Readiness) -> Outlook {
        rollout::decide(Situation {
            intent,
            pools,
            claims: self.claims,
            aims: aimed.map(|aimed| aimed.aims),
            readiness,
            asks: aimed.map_or(&[], |aimed| aimed.asks),
            book: aimed.map_or(&Book::default(), |aimed| aimed.book),
            seen: self.seen,
            now: Timestamp::now(),
        })
    }

    /// The pools must have been read before the stack. Both are kept up to date.
    pub async fn run(
        self,
        pools: &mut Vec<Object>,
        (stack, intent): &mut (Object, Intent),
        aimed: Option<Aimed<'_>>,
        readiness: &Readiness,
    ) -> Result<Outlook> {
        let mut tries = 1;
        loop {
            let outlook = self.decide(pools, intent, aimed, readiness);
            let (outdated, failed): (Vec<_>, Vec<_>) = self
                .write_all(pools, stack, &outlook)
                .await
                .into_iter()
                .partition(|(_, it)| it.reason == Reason::Outdated);
            if outdated.is_empty() || tries == TRIES {
                failed.into_iter().chain(outdated).for_each(|(_, problem)| self.out.note(problem));
                return Ok(outlook);
            }
            tries += 1;
            for (name, _) in outdated {
                let now = self.out.kube().get(&NODE_POOL.named(&name)).await?;
                pools.retain(|pool| pool.name() != name);
                pools.extend(now);
            }
            pools.sort_by(|a, b| a.name().cmp(b.name()));
            let now = self.out.stack_now().await?;
            if !stacks::is_unchanged(stack, &now) {
                (*intent, *stack) = (Intent::of(&now), now);
            }
        }
    }

    /// Returns the pools that could not be written. Budgets that hold go first, and those that lift last.
    async fn write_all(self, pools: &mut [Object], stack: &Object, outlook: &Outlook) -> Vec<(String, Problem)> {
        let edited = pools.iter_mut().filter_map(|pool| {
            let decision = outlook.of(pool.name())?;
            Some((pool, decision, decision.edit.as_ref()?))
        });
        let (lifts, mut holds): (Vec<_>, Vec<_>) = edited.partition(|(.., edit)| edit.lifts);
        holds.sort_by_key(|(.., edit)| edit.patch["spec"].is_null());
        let hold = async |(pool, decision, edit): (&mut Object, &Decision, &Edit)| {
            Some((decision.pool.clone(), self.write(pool, decision, edit).await.err()?))
        };
        let held: Vec<_> = futures::stream::iter(holds).map(hold).buffer_unordered(AT_ONCE).collect().await;
        let mut failures: Vec<_> = held.into_iter().flatten().collect();
        for (pool, decision, edit) in lifts {
            let lift = async {
                if !stacks::is_unchanged(stack, &self.out.stack_now().await?) {
                    return Err(Problem::waiting(
                        Reason::Outdated,
                        "the stack has changed just before a hold was lifted",
                    ));
                }
                self.write(pool, decision, edit).await
            };
            failures.extend(lift.await.err().map(|problem| (decision.pool.clone(), problem)));
        }
        failures.sort_by(|a, b| a.0.cmp(&b.0));
        failures
    }

    async fn write(self, pool: &mut Object, decision: &Decision, edit: &Edit) -> Result<()> {
        let (name, attempt) = (&decision.pool, digest_of(&edit.patch));
        let last = lock(&self.memory.refusals).remove(name);
        if let Some((same, at, problem)) = last.filter(|(same, at, _)| *same == attempt && at.elapsed() < REFUSAL_PAUSE)
        {
            lock(&self.memory.refusals).insert(name.clone(), (same, at, problem.clone()));
            return Err(problem);
        }
        let mut step = apply::holding(pool, edit.patch.clone()).costing(edit.impact);
        step.change.is_rollout = !edit.is_repair;
        let why = match self.out.edit(&edit.consent, pool, step).await {
            Ok(()) if decision.is_in_effect(pool) => {
                decision.ended.iter().for_each(|(id, end)| tracing::debug!(rollout = id, ?end, "the hold returns"));
                return Ok(());
            }
            Ok(()) => "the API server stored something else".into(),
            Err(problem) if problem.is_stalled() => problem.cause,
            Err(problem) => return Err(problem),
        };
        let problem = decision.record.holds.refused(name, &why);
        lock(&self.memory.refusals).insert(name.clone(), (attempt, Instant::now(), problem.clone()));
        Err(problem)
    }
}
