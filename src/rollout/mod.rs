//! When nodes may go: holds, ids, approvals and retirement. No I/O.
//!
//! [`decide`] is the one function that computes an id or a hold, and only this module can make a [`Consent`].
//! Safety rests on disruption budgets and not on predicting Karpenter, so it also covers what is unknown today.

mod aims;
mod asks;
mod book;
mod consent;
mod decide;
mod draft;
mod exposure;
mod holds;
pub mod id;
mod intent;
mod obstacle;
mod offer;
mod record;
pub mod retirement;
mod sources;
mod target;

pub use aims::{Aims, Readiness, Subject};
pub use asks::{Ask, Asked, ORPHANED_INSTANCES};
pub use book::Book;
pub use consent::{Clearance, Consent, Withheld};
pub use decide::{Outlook, Situation, decide};
pub use draft::{CONSOLIDATION, Decision, Edit, counts};
pub use holds::{Holds, MOST_BUDGETS};
pub use intent::Intent;
pub use obstacle::is_obstacle;
pub use record::{End, Record, Running};
pub use sources::{Karpenter, Rendered, Survey, own_spec};
pub use target::Target;
