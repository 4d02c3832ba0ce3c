//! Hands out the consents of a pass. One may be asked for long after the holds were set, so what it rests on is read
//! again first.

use std::cell::Cell;
use std::time::{Duration, Instant};

use super::executor::Writer;
use crate::cluster::{claims, stacks};
use crate::model::{Object, Result};
use crate::rollout::{Clearance, Consent, Subject, Withheld};

/// No instance becomes a busy node this quickly, so a burst of writes shares one count.
const COUNT_LASTS: Duration = Duration::from_secs(2);

pub struct Gate<'a> {
    out: Writer<'a>,
    clearance: Clearance,
    /// The stack that the clearance was decided on.
    stack: Object,
    counted: Cell<Option<Instant>>,
}

impl<'a> Gate<'a> {
    pub fn new(out: Writer<'a>, clearance: Clearance, stack: Object) -> Self {
        Self { out, clearance, stack, counted: Cell::new(None) }
    }

    /// For one write of these subjects. One that changes none only repairs. It fails if a read does.
    pub async fn consent(&self, subjects: &[Subject]) -> Result<Result<Consent, Withheld>> {
        let consent = self.clearance.consent_to_all(subjects);
        if consent.is_err() {
            return Ok(consent);
        }
        if subjects.iter().any(|subject| self.clearance.rests_on_approval(subject))
            && !stacks::is_unchanged(&self.stack, &self.out.stack_now().await?)
        {
            return Ok(Err(Withheld::Outdated));
        }
        let empty =
            subjects.iter().map(|subject| self.clearance.rests_on_empty(subject)).find(|pools| !pools.is_empty());
        if let Some(pools) = empty.filter(|_| self.counted.get().is_none_or(|at| at.elapsed() > COUNT_LASTS)) {
            if claims::any_in(self.out.kube(), pools).await? {
                return Ok(Err(Withheld::Outdated));
            }
            self.counted.set(Some(Instant::now()));
        }
        Ok(consent)
    }
}
