//! A pass's part in keeping the nodes: holds before its writes, and lifts after them.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Value, json};

use super::holds::{Aimed, Holder, Memory};
use super::{rescue, survey};
use crate::cluster::fleet::Fleet;
use crate::desired::guard;
use crate::model::{Claims, Object, Problem, Reason, Result};
use crate::reconcile::books::Books;
use crate::reconcile::executor::Writer;
use crate::reconcile::gate::Gate;
use crate::reconcile::resolve::Goal;
use crate::rollout::{Aims, Ask, Book, Intent, Outlook, Readiness};

#[derive(Clone, Copy)]
pub struct Protector<'a> {
    pub out: Writer<'a>,
    pub books: &'a Books<'a>,
    pub memory: &'a Memory,
    pub claims: &'a Claims,
}

pub struct Protected<'a> {
    pub aims: Aims,
    pub outlook: Outlook,
    pub gate: Gate<'a>,
    asks: Vec<Ask>,
    /// As it was last read, which is later than the pass began.
    stack: (Object, Intent),
}

impl<'a> Protector<'a> {
    pub fn holder(self) -> Holder<'a> {
        Holder { out: self.out, memory: self.memory, claims: self.claims, seen: None }
    }

    pub async fn rescue_and_guard(self, fleet: &mut Fleet) {
        self.out.check(rescue::run(self.out, self.books, fleet).await);
        for manifest in guard::manifests() {
            self.out.check(self.out.ensure(&manifest).await);
        }
    }

    /// Puts every hold in place that the pass's writes will need. It starts no rollout.
    pub async fn hold(self, stack: &Object, goal: &Goal, fleet: &mut Fleet) -> Result<Protected<'a>> {
        let (intent, book) = (Intent::of(stack), self.book());
        let aims = survey::aims(self.out, &intent, goal, fleet, self.claims).await?;
        let asks = survey::asks(stack, &intent, goal, fleet, self.claims, &book);
        let now = self.out.stack_now().await?;
        let mut stack = (now.clone(), Intent::of(&now));
        let aimed = Aimed { aims: &aims, asks: &asks, book: &book };
        let outlook = self.holder().run(&mut fleet.pools, &mut stack, Some(aimed), &Readiness::default()).await?;
        self.note(&outlook).await?;
        Ok(Protected {
            gate: Gate::new(self.out, outlook.clearance(&aims, &fleet.pools), stack.0.clone()),
            aims,
            outlook,
            asks,
            stack,
        })
    }

    /// Starts the approved rollouts of the pools that are ready, and leaves word of which those are.
    pub async fn release(
        self,
        protected: &mut Protected<'_>,
        fleet: &mut Fleet,
        ready: &BTreeSet<String>,
    ) -> Result<Outlook> {
        let Protected { aims, asks, stack, .. } = protected;
        let readiness = Readiness::of(aims, fleet.pools.iter().filter(|pool| ready.contains(pool.name())));
        // A suspended stack's pass has only planned what the pools would be ready after.
        self.memory.publish(if stack.0.spec()["suspend"] == true { Readiness::default() } else { readiness.clone() });
        let aimed = Aimed { aims, asks, book: &self.book() };
        let outlook = self.holder().run(&mut fleet.pools, stack, Some(aimed), &readiness).await?;
        outlook.pools.iter().filter_map(|pool| pool.failure.clone()).for_each(|failure| self.out.note(failure));
        self.note(&outlook).await.map(|()| outlook)
    }

    fn book(self) -> Book {
        Book::deserialize(self.books.ledger().approvals).unwrap_or_default()
    }

    async fn note(self, outlook: &Outlook) -> Result<()> {
        if !outlook.is_aimed {
            return Err(Problem::waiting(Reason::Outdated, "the stack has been edited since this pass began"));
        }
        let book = if outlook.book.is_empty() { Value::Null } else { json!(outlook.book) };
        self.books.remember(|ledger| ledger.approvals = book).await
    }
}
