//! The operator's two loops, in the order of `reconcile/`, one call to the API server at a time.

use crate::cluster::Cluster;
use crate::fault::Fault;
use crate::spec::Spec;
use crate::store::{Key, Snapshot, Stack, Store};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Loop {
    Holds,
    Pass,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Call {
    /// The fresh read of the stack before a lift.
    Check(usize),
    Patch {
        pool: usize,
        patch: Key,
        is_checked: bool,
    },
    /// After a conflict: the outdated pools, then the stack.
    Reread,
    ApplyClass,
    ApplyPool(usize, [bool; 2]),
    DeleteIfEmpty(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Stage {
    /// All that the holds' own loop does.
    Look,
    Hold {
        decided: Key,
    },
    Write {
        ready: [bool; 2],
    },
    Release {
        is_aimed: bool,
    },
    Retire,
}

/// One round of a loop.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Round {
    stage: Stage,
    read: Snapshot,
    stack_generation: u8,
    /// The spec that a pass began with, and the class that it found.
    goal: (Spec, u8),
    readiness: Option<Key>,
    calls: Vec<Call>,
    outdated: [bool; 2],
}

/// All of it is lost in a crash.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Operator {
    rounds: [Option<Round>; 2],
    readiness: Option<Key>,
}

impl Operator {
    pub fn is_idle(&self) -> bool {
        self.rounds.iter().all(Option::is_none)
    }

    pub fn is_busy_with(&self, which: Loop) -> bool {
        self.rounds[which as usize].is_some()
    }

    pub fn has_met_a_conflict(&self) -> bool {
        self.rounds.iter().flatten().any(|round| round.outdated.contains(&true))
    }

    /// Makes a loop's next call, and all the decisions that follow from it.
    pub fn step(&mut self, which: Loop, cluster: &mut Cluster, store: &mut Store) {
        let round = match self.rounds[which as usize].take() {
            Some(mut round) => {
                round.call(cluster, store);
                round
            }
            None => self.begin(which, cluster, store),
        };
        self.rounds[which as usize] = self.go_on(round, cluster, store);
    }

    /// A call that is bound to fail changes nothing, whenever it is made. Making it at once saves many states.
    pub fn make_doomed_calls(&mut self, cluster: &mut Cluster, store: &mut Store) {
        for which in [Loop::Holds, Loop::Pass] {
            while self.rounds[which as usize].as_ref().is_some_and(|round| round.is_doomed(cluster, store.fault)) {
                self.step(which, cluster, store);
            }
        }
    }

    /// The pass's next write is refused, and it goes on without it.
    pub fn suffer_refusal(&mut self, cluster: &mut Cluster, store: &mut Store) -> Option<()> {
        let mut round = self.rounds[Loop::Pass as usize].take()?;
        matches!(round.calls.remove(0), Call::Patch { .. } | Call::ApplyClass | Call::ApplyPool(..)).then_some(())?;
        self.rounds[Loop::Pass as usize] = self.go_on(round, cluster, store);
        Some(())
    }

    fn begin(&self, which: Loop, cluster: &mut Cluster, store: &mut Store) -> Round {
        let mut read = cluster.read(store);
        read.aims = (which == Loop::Pass).then(|| store.survey(&read, cluster.class));
        let mut round = Round {
            stage: if which == Loop::Pass { Stage::Hold { decided: 0 } } else { Stage::Look },
            goal: if which == Loop::Pass { (read.stack.spec, cluster.class) } else { (Spec::ONE_POOL, 0) },
            read,
            stack_generation: cluster.stack_generation,
            readiness: self.readiness.filter(|_| which == Loop::Holds),
            calls: Vec::new(),
            outdated: [false; 2],
        };
        round.decide(cluster, store);
        round
    }

    fn go_on(&mut self, mut round: Round, cluster: &mut Cluster, store: &mut Store) -> Option<Round> {
        let (spec, class) = round.goal;
        while round.calls.is_empty() {
            match round.stage {
                _ if round.outdated.contains(&true) => round.prepare_to_reread(),
                Stage::Look | Stage::Retire => return None,
                Stage::Hold { decided } if store.decision(decided).outlook.is_aimed => {
                    let cleared = store.clear(decided, round.read.aims?, spec, round.read.pools);
                    round.calls.extend((cleared.class && class != spec.class).then_some(Call::ApplyClass));
                    round.calls.extend((0..2).filter_map(|pool| Some(Call::ApplyPool(pool, cleared.pools[pool]?))));
                    let ready =
                        [0, 1].map(|pool| !spec.listed[pool] || (cleared.unchanged[pool] && class == spec.class));
                    round.stage = Stage::Write { ready };
                }
                Stage::Write { ready } => {
                    let ready = [0, 1].map(|pool| round.read.pools[pool].filter(|_| ready[pool]));
                    self.readiness = Some(store.readiness(round.read.aims?, ready));
                    (round.readiness, round.stage) = (self.readiness, Stage::Release { is_aimed: true });
                    round.decide(cluster, store);
                }
                Stage::Release { is_aimed: true } => {
                    let is_empty = |pool: &usize| round.read.claims.iter().all(|claim| claim.pool != *pool);
                    let leaving = (0..2).filter(|pool| !spec.listed[*pool] && round.read.pools[*pool].is_some());
                    (round.calls, round.stage) =
                        (leaving.filter(is_empty).map(Call::DeleteIfEmpty).collect(), Stage::Retire);
                }
                Stage::Hold { .. } | Stage::Release { .. } => {
                    self.readiness = None;
                    return None;
                }
            }
        }
        Some(round)
    }
}

impl Round {
    fn is_aimed(&self) -> bool {
        self.read.aims.is_some() && self.read.stack.spec == self.goal.0
    }

    fn is_doomed(&self, cluster: &Cluster, fault: Option<Fault>) -> bool {
        match self.calls[0] {
            Call::Check(_) => {
                self.stack_generation != cluster.stack_generation && fault != Some(Fault::LiftsOnAStaleRead)
            }
            Call::Patch { pool, .. } => {
                self.read.pools[pool] != cluster.pools[pool] && fault != Some(Fault::WritesWithoutTheVersion)
            }
            _ => false,
        }
    }

    /// Forgets what will be read again, so that it tells no states apart.
    fn prepare_to_reread(&mut self) {
        (self.read.stack, self.stack_generation) = (Stack { spec: self.goal.0, approvals: Vec::new() }, 0);
        self.read.pools = [0, 1].map(|pool| self.read.pools[pool].filter(|_| !self.outdated[pool]));
        if let Stage::Hold { decided } = &mut self.stage {
            *decided = 0;
        }
        self.calls.push(Call::Reread);
    }

    fn decide(&mut self, cluster: &mut Cluster, store: &mut Store) {
        let decided = store.decide(&self.read, self.readiness, cluster.now);
        let (edits, is_aimed) = (store.decision(decided).edits, store.decision(decided).outlook.is_aimed);
        match &mut self.stage {
            Stage::Hold { decided: kept } => *kept = decided,
            Stage::Release { is_aimed: kept } => *kept = is_aimed,
            _ => {}
        }
        if store.fault == Some(Fault::EditsBeforeItHolds) && matches!(self.stage, Stage::Hold { .. }) {
            return;
        }
        let mut lifts = Vec::new();
        for (pool, edit) in edits.into_iter().enumerate() {
            match edit {
                Some((patch, true)) => lifts.extend([Call::Check(pool), Call::Patch { pool, patch, is_checked: true }]),
                Some((patch, false)) => self.calls.push(Call::Patch { pool, patch, is_checked: false }),
                None if self.read.pools[pool] == cluster.pools[pool] => {
                    cluster.judge.sees_decision(pool, &self.read, self.is_aimed());
                }
                None => {}
            }
        }
        self.calls.append(&mut lifts);
    }

    fn call(&mut self, cluster: &mut Cluster, store: &mut Store) {
        let (read, live, fault) = (self.read.pools, cluster.pools, store.fault);
        let is_current = |pool: usize| read[pool] == live[pool] || fault == Some(Fault::WritesWithoutTheVersion);
        match self.calls.remove(0) {
            // The judge is shown the stack that the read would have returned.
            Call::Check(_) if fault == Some(Fault::LiftsOnAStaleRead) => self.read.stack = cluster.stack.clone(),
            Call::Check(pool) if self.stack_generation != cluster.stack_generation => {
                self.calls.remove(0);
                self.outdated[pool] = true;
            }
            Call::Check(_) => {}
            Call::Patch { pool, patch, is_checked } => match live[pool].filter(|_| is_current(pool)) {
                Some(before) => {
                    let after = store.patch(before, patch);
                    cluster.judge.sees_decision(pool, &self.read, self.is_aimed());
                    self.write(cluster, store, pool, after, is_checked);
                }
                None => self.outdated[pool] = true,
            },
            Call::Reread => {
                let outdated = std::mem::take(&mut self.outdated);
                self.read.pools = [0, 1].map(|pool| if outdated[pool] { live[pool] } else { read[pool] });
                (self.read.stack, self.stack_generation) = (cluster.stack.clone(), cluster.stack_generation);
                self.decide(cluster, store);
            }
            Call::ApplyClass => cluster.class = self.goal.0.class,
            Call::ApplyPool(pool, holds) if is_current(pool) => {
                let after = store.apply(self.goal.0, pool, live[pool], holds, cluster.deleted_pools);
                self.write(cluster, store, pool, after, false);
            }
            Call::ApplyPool(pool, _) => {
                if let Stage::Write { ready } = &mut self.stage {
                    ready[pool] = false;
                }
            }
            Call::DeleteIfEmpty(pool) => {
                if is_current(pool) && cluster.nodes.iter().all(|node| node.pool != pool) {
                    (cluster.pools[pool], cluster.judge.lifts[pool]) = (None, None);
                    cluster.deleted_pools += 1;
                }
            }
        }
    }

    fn write(&mut self, cluster: &mut Cluster, store: &Store, pool: usize, after: Key, is_checked: bool) {
        if let Some(before) = cluster.facts(store, pool) {
            cluster.judge.sees_write(pool, before, store.facts(after), is_checked.then_some(&self.read.stack));
        }
        (cluster.pools[pool], self.read.pools[pool]) = (Some(after), Some(after));
    }
}
