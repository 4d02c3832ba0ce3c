//! Puts the user, the operator and Karpenter together, and says what must hold of them.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard};

use stateright::{Model, Property};

use crate::cluster::Cluster;
use crate::fault::Fault;
use crate::judge::Offence;
use crate::operator::{Loop, Operator};
use crate::spec::Spec;
use crate::store::Store;
use crate::user::{Allowance, Deed, User};

pub const NO_NODE_WITHOUT_A_YES: &str = "no node goes without a yes to that very change";
pub const NO_YES_TWICE: &str = "no yes works twice";
pub const COMES_TO_REST: &str = "left alone, an approved rollout ends and the hold is back";

/// Far more than any run here needs, so that an operator which never stops writing fails and does not hang.
const MOST_ROUNDS: usize = 20;
const MOST_GENERATIONS: i64 = 40;

pub type Sight = (&'static str, fn(&World, &State) -> bool);

#[derive(Clone)]
pub struct Setting {
    /// The first is the one that has been running.
    pub specs: Vec<Spec>,
    /// The pool of each node.
    pub nodes: &'static [usize],
    pub allowance: Allowance,
    /// States that must be reached.
    pub sights: Vec<Sight>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct State {
    pub cluster: Cluster,
    pub operator: Operator,
    pub user: User,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    User(Deed),
    Step(Loop),
    Refuse,
    Crash,
    ReplaceDrifted(usize),
    Consolidate(usize),
    Wait,
}

pub struct World {
    setting: Setting,
    /// A planted fault, and the one property that is to find it.
    planted: Option<(Fault, &'static str)>,
    store: Mutex<Store>,
    rests: Mutex<HashMap<State, bool>>,
}

impl World {
    pub fn new(setting: Setting, planted: Option<(Fault, &'static str)>) -> Self {
        let store = Store::new(planted.map(|(fault, _)| fault)).into();
        Self { setting, planted, store, rests: Mutex::default() }
    }

    pub fn store(&self) -> MutexGuard<'_, Store> {
        self.store.lock().unwrap()
    }

    /// A whole round of each loop, and one move of Karpenter's or else of the clock.
    fn round(&self, mut state: State) -> State {
        let before = state.clone();
        for which in [Loop::Holds, Loop::Pass] {
            let store = &mut self.store();
            state.operator.step(which, &mut state.cluster, store);
            while state.operator.is_busy_with(which) {
                state.operator.step(which, &mut state.cluster, store);
            }
        }
        let drift = (0..state.cluster.nodes.len()).map(Action::ReplaceDrifted);
        let mut moves = drift.chain((state == before).then_some(Action::Wait));
        moves.find_map(|action| self.next_state(&state, action)).unwrap_or(state)
    }

    /// The graph has cycles, on which stateright's `eventually` is unsound. So a fair run is played out from each
    /// state in which the operator is idle, and a crash leads to one of those from every other.
    fn comes_to_rest(&self, state: &State, rounds: usize) -> bool {
        if let Some(known) = self.rests.lock().unwrap().get(state) {
            return *known;
        }
        let next = self.round(state.clone());
        let rests =
            if next == *state { self.is_in_order(state) } else { rounds > 0 && self.comes_to_rest(&next, rounds - 1) };
        self.rests.lock().unwrap().insert(state.clone(), rests);
        rests
    }

    fn is_in_order(&self, State { cluster, user, .. }: &State) -> bool {
        let (store, spec) = (&self.store(), cluster.stack.spec);
        let is_written =
            (0..2).filter(|pool| spec.listed[*pool]).all(|pool| cluster.live(store).change(pool) == spec.change(pool));
        let is_undone = spec == self.setting.specs[0] && cluster.judge.yeses.is_empty() && !user.has_harmed_a_record;
        let mut pools = (0..2).filter_map(|pool| cluster.facts(store, pool));
        let mut expected = cluster.judge.yeses.iter().filter(|yes| user.expects == Some((yes.id, spec)));
        is_written
            && pools.all(|pool| pool.holds_drift && !pool.is_retiring && !(is_undone && pool.holds_consolidation))
            && expected.all(|yes| {
                let mut nodes = cluster.nodes.iter().filter(|node| node.pool == yes.pool);
                nodes.all(|node| spec.listed[yes.pool] && !cluster.is_drifted(store, node))
                    && cluster.facts(store, yes.pool).is_none_or(|pool| !pool.holds_consolidation)
            })
    }

    fn has_run_away(&self, state: &State) -> bool {
        let store = self.store();
        state.cluster.pools.iter().flatten().any(|pool| store.facts(*pool).generation > MOST_GENERATIONS)
    }
}

impl Model for World {
    type State = State;
    type Action = Action;

    fn init_states(&self) -> Vec<State> {
        let Setting { specs, nodes, allowance, .. } = &self.setting;
        let cluster = Cluster::new(&mut self.store(), specs[0], nodes);
        vec![self.round(State { cluster, operator: Operator::default(), user: User::new(*allowance) })]
    }

    fn actions(&self, state: &State, actions: &mut Vec<Action>) {
        if state.cluster.judge.offence.is_some() || self.has_run_away(state) {
            return;
        }
        actions.extend([Action::Step(Loop::Holds), Action::Step(Loop::Pass), Action::Crash, Action::Wait]);
        actions.extend((state.user.left.refusals > 0).then_some(Action::Refuse));
        for node in 0..state.cluster.nodes.len() {
            actions.extend([Action::ReplaceDrifted(node), Action::Consolidate(node)]);
        }
        actions.extend(state.user.deeds(&state.cluster, &self.setting.specs).into_iter().map(Action::User));
    }

    fn next_state(&self, state: &State, action: Action) -> Option<State> {
        let (store, mut next) = (&mut self.store(), state.clone());
        let State { cluster, operator, user } = &mut next;
        match action {
            Action::User(deed) => {
                user.act(deed, cluster, store)?;
                // A round that began before a record was harmed may rebuild it so that another id is asked for.
                user.expects = user.expects.filter(|_| !user.has_harmed_a_record || operator.is_idle());
            }
            Action::Step(which) => operator.step(which, cluster, store),
            Action::Refuse => {
                user.left.refusals -= 1;
                operator.suffer_refusal(cluster, store)?;
            }
            Action::Crash => *operator = Operator::default(),
            Action::ReplaceDrifted(node) => cluster.replace_drifted(store, node)?,
            Action::Consolidate(node) => cluster.consolidate(store, node)?,
            Action::Wait => {
                cluster.wait_for_a_deadline()?;
                // A round that outlasts the deadline may go by claims from before the drift, and hold again early.
                user.expects = user.expects.filter(|_| operator.is_idle());
            }
        }
        operator.make_doomed_calls(cluster, store);
        cluster.accept_choices_of_old_lifts();
        (next != *state).then_some(next)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        let mut properties = vec![
            Property::<Self>::always(NO_NODE_WITHOUT_A_YES, |_, state| {
                state.cluster.judge.offence != Some(Offence::NodeWithoutAYes)
            }),
            Property::<Self>::always(NO_YES_TWICE, |_, state| {
                state.cluster.judge.offence != Some(Offence::YesUsedTwice)
            }),
            Property::<Self>::always(COMES_TO_REST, |world, state| {
                let is_checked = state.operator.is_idle() && state.cluster.judge.offence.is_none();
                !world.has_run_away(state) && (!is_checked || world.comes_to_rest(state, MOST_ROUNDS))
            }),
        ];
        properties.extend(self.setting.sights.iter().map(|(name, is_seen)| Property::sometimes(name, *is_seen)));
        properties.retain(|property| self.planted.is_none_or(|(_, name)| property.name == name));
        properties
    }
}
