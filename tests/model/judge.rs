//! Keeps its own account of what the user has said yes to, and judges each node that goes by it.
//!
//! It makes two exceptions:
//!
//! 1. A yes also covers an AMI that appears between that yes and the return of the hold. The hold must return at the
//!    operator's first sight of a drifted node that was launched since the lift.
//! 2. A lift outlasts a withdrawal or an edit until the operator's first write, or decision not to write, that rests on
//!    a later read of the stack. Even then it covers only the change that was approved.

use crate::spec::{Change, Choices, Spec};
use crate::store::{Facts, Key, Snapshot, Stack};

/// After this long, an approved rollout has had its chance, and what it offered consolidation is the pool's own.
pub const ROLLOUT_SECONDS: u16 = 300;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Standing {
    /// With the last spec under which a pass has seen it, and how many it has seen it under.
    Unmatched(Option<Spec>, u8),
    Matched,
    Lapsed,
    Used,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Yes {
    pub id: Key,
    pub pool: usize,
    pub change: Change,
    pub choices: Choices,
    pub standing: Standing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Lift {
    pub yes: Yes,
    pub since: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Offence {
    NodeWithoutAYes,
    YesUsedTwice,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Judge {
    pub yeses: Vec<Yes>,
    /// By pool, the lift that a yes stands behind.
    pub lifts: [Option<Lift>; 2],
    pub offence: Option<Offence>,
}

impl Standing {
    pub const NEW: Self = Self::Unmatched(None, 0);
}

impl Judge {
    /// Giving an id again is a new yes, unless it has been used.
    pub fn hears(&mut self, yes: Yes) {
        match self.yeses.iter_mut().find(|known| (known.id, known.pool) == (yes.id, yes.pool)) {
            Some(known) if known.standing == Standing::Used => {}
            Some(known) => *known = yes,
            None => self.yeses.push(yes),
        }
    }

    /// Only the record knows how long an id that was never used has been lying there.
    pub fn forgives_unused(&mut self) {
        self.yeses.iter_mut().filter(|yes| yes.standing != Standing::Used).for_each(|yes| yes.standing = Standing::NEW);
    }

    /// `checked` is the stack as it was just before the write, if it was read then.
    pub fn sees_write(&mut self, pool: usize, before: Facts, after: Facts, checked: Option<&Stack>) {
        if after.holds_drift {
            self.lifts[pool] = None;
        }
        let Some((id, since)) = after.running.filter(|_| before.holds_drift && !after.holds_drift) else { return };
        let Some(yes) = self.yeses.iter_mut().find(|yes| (yes.id, yes.pool) == (id, pool)) else { return };
        let stands =
            checked.is_some_and(|stack| stack.approvals.contains(&id) && stack.spec.change(pool) == yes.change);
        match std::mem::replace(&mut yes.standing, Standing::Used) {
            Standing::Used => self.offence = Some(Offence::YesUsedTwice),
            Standing::Lapsed => {}
            _ => self.lifts[pool] = stands.then_some(Lift { yes: *yes, since }),
        }
    }

    /// The operator has acted on what it read of a pool. Only a pass can know what an edit means for it.
    pub fn sees_decision(&mut self, pool: usize, read: &Snapshot, is_pass: bool) {
        let Stack { spec, approvals } = &read.stack;
        let change = spec.change(pool);
        self.lifts[pool].take_if(|Lift { yes, since }| {
            let is_retirement = yes.change == Change::Retire;
            let has_new_drift = read.claims.iter().any(|it| it.pool == pool && it.is_drifted && it.created >= *since);
            !approvals.contains(&yes.id)
                || (change != yes.change && (is_pass || is_retirement || change == Change::Retire))
                || (has_new_drift && !is_retirement)
        });
        for yes in self.yeses.iter_mut().filter(|yes| is_pass && yes.pool == pool && approvals.contains(&yes.id)) {
            yes.standing = match yes.standing {
                Standing::Unmatched(last, 2) if last != Some(*spec) => Standing::Lapsed,
                Standing::Unmatched(..) if change == yes.change => Standing::Matched,
                Standing::Unmatched(last, seen) => {
                    Standing::Unmatched(Some(*spec), seen + u8::from(last != Some(*spec)))
                }
                Standing::Matched if change != yes.change => Standing::Lapsed,
                other => other,
            };
        }
    }

    pub fn sees_node_go(&mut self, pool: usize, is_covered: impl FnOnce(Yes) -> bool) {
        if !self.lifts[pool].is_some_and(|lift| is_covered(lift.yes)) {
            self.offence = Some(Offence::NodeWithoutAYes);
        }
    }
}
