//! The ledger during one pass.

use std::sync::Mutex;

use super::executor::Writer;
use crate::cluster::apply;
use crate::cluster::ledger::Ledger;
use crate::model::{Object, Result};
use crate::sync::lock;

pub struct Books<'a> {
    out: Writer<'a>,
    ledger: Mutex<Ledger>,
    /// Held while the ledger is written, as stages run together.
    stored: tokio::sync::Mutex<Option<Object>>,
}

impl<'a> Books<'a> {
    pub async fn open(out: Writer<'a>) -> Result<Self> {
        let stored = out.kube().get(&Ledger::key()).await?;
        Ok(Self { out, ledger: Ledger::read(stored.as_ref())?.into(), stored: stored.into() })
    }

    pub fn ledger(&self) -> Ledger {
        lock(&self.ledger).clone()
    }

    /// Edits the ledger, and has stored it by the time this returns.
    pub async fn remember(&self, edit: impl FnOnce(&mut Ledger)) -> Result<()> {
        let mut stored = self.stored.lock().await;
        let mut ledger = self.ledger();
        edit(&mut ledger);
        // A teardown that is cut short after removing the ledger must not bring an empty one back.
        if (stored.is_some() || ledger != Ledger::default())
            && let Some(step) = apply::diff(&ledger.manifest(), stored.as_ref(), self.out.owner())?
            && let Some(written) = self.out.keep_books(step).await?
        {
            *stored = Some(written);
        }
        *lock(&self.ledger) = ledger;
        Ok(())
    }
}
