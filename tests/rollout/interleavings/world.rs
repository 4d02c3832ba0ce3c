//! Puts the operator, Karpenter, the clock and a mishap together, and says what must hold of them.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Mutex;

use kfs::api::marks;
use kfs::model::observed::Alarm;
use kfs::rollout::Readiness;
use stateright::{Model, Property};

use super::judge::{Ending, Judge};
use super::operator::{Fault, Operator, Round};
use crate::cluster::Cluster;
use crate::fleet::Fleet;

pub const KEEPS_TO_ITS_STEP: &str = "no node goes before its step, nor while the rollout is stopped";
pub const ENDS_IN_ORDER: &str = "left alone it ends as it should, held and with no fence";

/// Far more than any run here needs, so that an operator which never stops writing fails and does not hang.
const MOST_WRITES: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    /// With its `kfs resume` at any later point.
    Pause,
    Withdrawal,
    /// A crash, and a quarter of an hour with no operator.
    Outage,
    /// Spot takes the youngest of the first nodes.
    Interruption,
    Alarm,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    Pass,
    Hold,
    Step,
    Crash,
    MarkDrift,
    Replace(String),
    Suffer(Mishap),
    Resume,
    /// Only when nobody has anything to do. The clock goes to the next moment that counts, if there is one.
    Wait,
}

#[derive(Clone)]
pub struct State {
    fleet: Fleet,
    operator: Operator,
    judge: Judge,
    has_suffered: bool,
    /// Set once nothing more happens.
    ending: Option<Option<Ending>>,
    /// Of all that a pass or the holds' loop reads.
    input: u64,
    fingerprint: u64,
}

pub struct World {
    first: Fleet,
    mishaps: Vec<Mishap>,
    /// Each must be reached, and no other.
    pub endings: Vec<Ending>,
    pub fault: Option<Fault>,
    /// What a pass or the holds' loop made of what it read. Most states differ only in what those two never read.
    outcomes: Mutex<HashMap<(bool, u64), (Cluster, Readiness)>>,
}

impl State {
    fn is_paused(&self) -> bool {
        self.fleet.live("a").annotation(marks::PAUSED).is_some()
    }

    fn has_run_away(&self) -> bool {
        self.fleet.node_writes + usize::try_from(self.fleet.live("a").generation()).unwrap() > MOST_WRITES
    }

    fn sealed(mut self) -> Self {
        let (mut hasher, fleet) = (DefaultHasher::new(), &self.fleet);
        let round = match &self.operator.round {
            Round::Idle => String::new(),
            Round::Observed(claims, seen) => {
                format!("{claims:?}{:?}{:?}", BTreeMap::from_iter(&seen.nodes), seen.alarms)
            }
            Round::Fencing(writes) => format!("{writes:?}"),
        };
        let claims = format!("{:?}", fleet.claims);
        (&fleet.spec["approvals"], &fleet.pools[0].0, fleet.alias(), &fleet.pin).hash(&mut hasher);
        (claims, fleet.now, &self.operator.readiness).hash(&mut hasher);
        self.input = hasher.finish();
        let nodes = format!("{:?}{:?}", BTreeMap::from_iter(&fleet.nodes), fleet.alarms);
        (nodes, &fleet.launched, round, &self.judge, self.has_suffered, self.ending).hash(&mut hasher);
        self.fingerprint = hasher.finish();
        self
    }
}

impl World {
    pub fn new(first: Fleet, mishaps: &[Mishap], endings: &[Ending]) -> Self {
        Self { first, mishaps: mishaps.into(), endings: endings.into(), fault: None, outcomes: Mutex::default() }
    }

    fn run_loop(&self, is_pass: bool, State { fleet, operator, input, .. }: &mut State) {
        let mut outcomes = self.outcomes.lock().unwrap();
        let outcome = outcomes.entry((is_pass, *input)).or_insert_with(|| {
            if is_pass {
                operator.pass(fleet)
            } else {
                operator.hold(fleet)
            }
            (fleet.cluster.clone(), operator.readiness.clone())
        });
        (fleet.cluster, operator.readiness) = outcome.clone();
    }

    fn is_first(&self, claim: &str) -> bool {
        self.first.nodes.contains_key(claim)
    }

    fn karpenters_moves(state: &State) -> impl Iterator<Item = Action> {
        state.fleet.replaceable().into_iter().map(|claim| Action::Replace(claim.name)).chain([Action::MarkDrift])
    }

    fn suffer(&self, mishap: Mishap, State { fleet, operator, judge, .. }: &mut State) -> Option<()> {
        match mishap {
            Mishap::Pause => fleet.pause("a"),
            Mishap::Withdrawal => {
                // Before the start there is nothing to stop.
                fleet.decide(None, &operator.readiness).pools[0]
                    .record
                    .running
                    .as_ref()
                    .filter(|_| fleet.fences() > 0)?;
                fleet.withdraw_all();
                judge.stopped_at = Some(fleet.now);
            }
            Mishap::Outage => {
                fleet.wait(15 * 60);
                fleet.mark_drift();
                (*operator, judge.is_abandoned) = (Operator::default(), true);
            }
            Mishap::Interruption => {
                // Before the start it would only make another old node.
                fleet.decide(None, &operator.readiness).pools[0].record.running.as_ref()?;
                let claim = fleet.claims.iter().rfind(|claim| self.is_first(&claim.name))?.name.clone();
                fleet.lose(&claim);
                fleet.launch("a");
                judge.sees_loss(fleet.now);
            }
            Mishap::Alarm => {
                fleet.alarms.insert("api".into(), Alarm::Firing("errors".into()));
                judge.stopped_at = Some(fleet.now);
            }
        }
        Some(())
    }

    fn wait(&self, state: &State) -> Option<State> {
        let mut next = state.clone();
        next.operator.step(&mut next.fleet, self.fault);
        let wake_at = next.operator.step(&mut next.fleet, self.fault);
        let mut others = Self::karpenters_moves(state).chain([Action::Hold, Action::Pass]);
        next = Some(next.sealed())
            .filter(|next| next == state && others.all(|it| self.next_state(state, it).is_none()))?;
        match wake_at {
            Some(at) => next.fleet.now = at,
            None if state.is_paused() => return None,
            None => next.ending = Some(Ending::of(&next.fleet)),
        }
        Some(next.sealed())
    }
}

impl Model for World {
    type State = State;
    type Action = Action;

    fn init_states(&self) -> Vec<State> {
        let (fleet, operator, judge) = (self.first.clone(), Operator::default(), Judge::default());
        vec![State { fleet, operator, judge, has_suffered: false, ending: None, input: 0, fingerprint: 0 }.sealed()]
    }

    fn actions(&self, state: &State, actions: &mut Vec<Action>) {
        if state.judge.offence.is_some() || state.ending.is_some() || state.has_run_away() {
            return;
        }
        actions.extend([Action::Pass, Action::Hold, Action::Step, Action::Crash]);
        actions.extend(Self::karpenters_moves(state));
        actions.extend(self.mishaps.iter().filter(|_| !state.has_suffered).copied().map(Action::Suffer));
        actions.extend(state.is_paused().then_some(Action::Resume));
        actions.extend(matches!(state.operator.round, Round::Idle).then_some(Action::Wait));
    }

    fn next_state(&self, state: &State, action: Action) -> Option<State> {
        let mut next = state.clone();
        let State { fleet, operator, judge, .. } = &mut next;
        judge.is_abandoned &= !matches!(action, Action::Pass | Action::Hold | Action::Step);
        match action {
            Action::Pass | Action::Hold => self.run_loop(action == Action::Pass, &mut next),
            Action::Step => drop(operator.step(fleet, self.fault)),
            Action::Crash => *operator = Operator::default(),
            Action::MarkDrift => fleet.mark_drift(),
            Action::Replace(name) => {
                fleet.replace(&fleet.claims.iter().find(|claim| claim.name == name)?.clone());
                if !fleet.nodes.contains_key(&name) {
                    judge.sees_replacement(fleet, self.is_first(&name));
                }
            }
            Action::Suffer(mishap) => {
                self.suffer(mishap, &mut next)?;
                next.has_suffered = true;
            }
            Action::Resume => fleet.resume("a"),
            Action::Wait => return self.wait(state),
        }
        Some(next.sealed()).filter(|next| next != state)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        let mut properties = vec![
            Property::<Self>::always(KEEPS_TO_ITS_STEP, |_, state| state.judge.offence.is_none()),
            Property::<Self>::always(ENDS_IN_ORDER, |world, state| {
                let is_expected = |ending: Option<Ending>| ending.is_some_and(|it| world.endings.contains(&it));
                !state.has_run_away() && state.ending.is_none_or(is_expected)
            }),
        ];
        properties.extend(self.endings.iter().map(|ending| Property::sometimes(ending.name(), reaches(*ending))));
        properties
    }
}

/// A property is a plain function, and so can capture nothing.
fn reaches(ending: Ending) -> fn(&World, &State) -> bool {
    match ending {
        Ending::Succeeded => |_, state| state.ending == Some(Some(Ending::Succeeded)),
        Ending::Failed => |_, state| state.ending == Some(Some(Ending::Failed)),
        Ending::Reverted => |_, state| state.ending == Some(Some(Ending::Reverted)),
        Ending::Withdrawn => |_, state| state.ending == Some(Some(Ending::Withdrawn)),
        Ending::NeverBegan => |_, state| state.ending == Some(Some(Ending::NeverBegan)),
    }
}

impl PartialEq for State {
    fn eq(&self, other: &Self) -> bool {
        self.fingerprint == other.fingerprint
    }
}

impl Hash for State {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.fingerprint.hash(hasher);
    }
}

impl fmt::Debug for State {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { fleet, judge, ending, .. } = self;
        write!(
            out,
            "{judge:?} {ending:?} at {}\n{:?}\n{:?}\n{}",
            fleet.now, fleet.nodes, fleet.claims, fleet.pools[0].0
        )
    }
}
