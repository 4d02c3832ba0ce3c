//! The operator's three loops, with a round of the steps cut at each of its writes.

use std::collections::VecDeque;

use jiff::Timestamp;
use kfs::model::Claim;
use kfs::model::observed::{Node, Observed};
use kfs::rollout::fences::{self, Fencing};
use kfs::rollout::{Outlook, Readiness};
use serde_json::Value;

use crate::fleet::Fleet;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    TakesTheFencesForGranted,
    TakesTheHoldForGranted,
    LiftsForGood,
    LeavesTheFences,
}

#[derive(Clone, Default)]
pub struct Operator {
    pub readiness: Readiness,
    pub round: Round,
}

#[derive(Clone, Default)]
pub enum Round {
    #[default]
    Idle,
    Observed(Vec<Claim>, Observed),
    /// Each write with the Node as it was read.
    Fencing(VecDeque<(Fencing, Node)>),
}

impl Operator {
    pub fn pass(&mut self, fleet: &mut Fleet) {
        fleet.move_pin();
        let before = (fleet.pools.clone(), fleet.classes.clone());
        fleet.pass();
        let is_ready = before.1 == fleet.classes && before.0[0].spec()["template"] == fleet.pools[0].spec()["template"];
        self.readiness = Readiness::of(&fleet.aims(), fleet.pools.iter().filter(|_| is_ready));
    }

    pub fn hold(&self, fleet: &mut Fleet) {
        let outlook = fleet.decide(None, &self.readiness);
        fleet.write(&outlook);
    }

    /// Takes the round of the steps one read or write further, and returns when time alone would change a decision.
    pub fn step(&mut self, fleet: &mut Fleet, fault: Option<Fault>) -> Option<Timestamp> {
        match std::mem::take(&mut self.round) {
            Round::Idle => self.round = Round::Observed(fleet.claims.clone(), fleet.observe()),
            Round::Observed(claims, seen) => return self.decide(fleet, claims, seen, fault),
            Round::Fencing(mut writes) => {
                let (write, read) = writes.pop_front()?;
                if fleet.nodes.get(&write.node) == Some(&read) {
                    fleet.write_node(&write);
                }
                self.fence(writes);
            }
        }
        None
    }

    /// The write names the pool's version and a lift rests on a fresh stack, so those two are as they are now.
    fn decide(
        &mut self,
        fleet: &mut Fleet,
        claims: Vec<Claim>,
        mut seen: Observed,
        fault: Option<Fault>,
    ) -> Option<Timestamp> {
        if fault == Some(Fault::TakesTheFencesForGranted) {
            seen.nodes.values_mut().for_each(|node| node.is_kept = true);
        }
        let (live, pools) = (std::mem::replace(&mut fleet.claims, claims), fleet.pools.clone());
        let mut outlook = fleet.decide_on(None, &self.readiness, Some(&seen));
        fleet.claims = live;
        fleet.write(&outlook);

        let mut writes = fences::changes(&outlook, &fleet.pools, &seen.nodes, fleet.now);
        match fault {
            Some(Fault::LeavesTheFences) => writes.retain(|write| write.consent.is_none()),
            Some(Fault::TakesTheHoldForGranted) if outlook.pools[0].ended.is_some() => fleet.pools = pools,
            Some(Fault::LiftsForGood) => {
                fleet.pools = pools;
                drop_the_timer(&mut outlook);
                fleet.write(&outlook);
            }
            _ => {}
        }
        self.fence(writes.into_iter().map(|write| (write.clone(), seen.nodes[&write.node].clone())).collect());
        outlook.pools[0].wake_at
    }

    fn fence(&mut self, writes: VecDeque<(Fencing, Node)>) {
        self.round = if writes.is_empty() { Round::Idle } else { Round::Fencing(writes) };
    }
}

fn drop_the_timer(outlook: &mut Outlook) {
    let budgets = outlook.pools[0].edit.as_mut().and_then(|edit| edit.patch.pointer_mut("/spec/disruption/budgets"));
    if let Some(Value::Array(budgets)) = budgets {
        budgets.retain(|budget| budget["schedule"].is_null());
    }
}
