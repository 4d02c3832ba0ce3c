//! What can happen in a random walk. A number is a team, unless it is said to be a choice.

use fastrand::Rng;

use super::meddling::{Meddling, Way};
use super::wishes::{Pace, TEAMS};

#[derive(Clone, Copy, Debug)]
pub enum Step {
    /// A team's pool takes the other of two templates, so every second edit is a revert.
    EditPool(usize),
    EditClass,
    /// A team's pool may launch a cheaper family than ever before, so that Karpenter wants to consolidate.
    Widen(usize),
    /// A team's pool loses its cheapest family.
    Narrow(usize),
    /// A team's pool takes the other of two names, which retires it or calls its retirement off.
    Rename(usize),
    ScaleUp(usize),
    /// Approves a choice among the waiting rollouts, and goes on as soon as it has begun.
    Approve(usize),
    /// Edits a team's pool, and in the same write approves the id that `kfs plan` gives.
    EditAndApprove(usize),
    SetPace(Pace),
    /// Pauses every pool, until the walk next settles.
    Pause,
    Withdraw,
    /// Puts back every id that was ever given.
    Replay,
    /// Edits a team's live pool, or its class.
    Meddle(usize, Meddling, Way),
    /// A default subnet loses its route, or gets it back.
    FlipRoute,
    PublishAmi,
    Crash,
    Settle,
}

/// What a short walk must not leave to the dice. It ends with something to approve in every pool.
pub const OPENING: [Step; 15] = [
    Step::Widen(0),
    Step::Meddle(0, Meddling::StricterBudgets, Way::Patch),
    Step::Meddle(0, Meddling::LooserBudgets, Way::Apply),
    Step::Meddle(0, Meddling::RemoveRecord, Way::Patch),
    Step::FlipRoute,
    Step::Approve(0),
    Step::Meddle(1, Meddling::Template, Way::Patch),
    Step::Meddle(1, Meddling::Class, Way::Apply),
    Step::FlipRoute,
    Step::SetPace(Pace::CanaryOnly),
    Step::EditPool(0),
    Step::Approve(0),
    Step::Settle,
    Step::EditClass,
    Step::Meddle(0, Meddling::RestoreRecord(0), Way::Apply),
];

impl Step {
    pub fn random(dice: &mut Rng) -> Self {
        let team = dice.usize(..TEAMS.len());
        let way = if dice.bool() { Way::Patch } else { Way::Apply };
        match dice.u8(..34) {
            0..3 => Self::EditPool(team),
            3 => Self::EditClass,
            4..6 => Self::Widen(team),
            6 => Self::Narrow(team),
            7..9 => Self::Rename(team),
            9 => Self::ScaleUp(team),
            10..16 => Self::Approve(dice.usize(..4)),
            16 => Self::EditAndApprove(team),
            17..19 => Self::Withdraw,
            19 => Self::Replay,
            20 => Self::Meddle(team, Meddling::LooserBudgets, way),
            21 => Self::Meddle(team, Meddling::StricterBudgets, way),
            22 => Self::Meddle(team, Meddling::Template, way),
            23 => Self::Meddle(team, Meddling::Class, way),
            // An apply removes only what its manager had set.
            24 => Self::Meddle(team, Meddling::RemoveRecord, Way::Patch),
            25 => Self::Meddle(team, Meddling::RestoreRecord(dice.usize(..16)), way),
            26 => Self::FlipRoute,
            27 => Self::PublishAmi,
            28 => Self::Crash,
            29 => Self::SetPace(Pace::AllAtOnce),
            30 => Self::SetPace(Pace::CanaryFirst),
            31 => Self::SetPace(Pace::CanaryOnly),
            32 => Self::Pause,
            _ => Self::Settle,
        }
    }
}
