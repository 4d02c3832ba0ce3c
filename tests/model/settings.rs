//! Small worlds, each with the states that show it to be about what it claims.

use crate::judge::Standing;
use crate::spec::Spec;
use crate::user::Allowance;
use crate::world::{Setting, Sight, State};

const FIRST: Spec = Spec::ONE_POOL;
const DRIFTING: Spec = Spec { template: 1, ..FIRST };
const WIDENING: Spec = Spec { has_high_limit: true, ..FIRST };
const RENAMED: Spec = Spec { listed: [false, true], ..FIRST };

const ALL_REPLACED: Sight = ("every node has been replaced and the hold is back", |_, state| {
    state.cluster.nodes.iter().all(|node| node.created > 0) && state.cluster.judge.lifts == [None; 2]
});
const LAPSED: Sight = ("a yes has lapsed", |_, state| has(state, Standing::Lapsed));
const CONFLICT: Sight = ("a write has met a conflict", |_, state| state.operator.has_met_a_conflict());
const WITHDRAWN: Sight = ("a rollout's id has been taken out while it runs", |_, State { cluster, .. }| {
    cluster.judge.lifts[0].is_some() && cluster.stack.approvals.is_empty()
});
const LEFT_IN_PLACE: Sight = ("a used id lies beside new drift", |world, state @ State { cluster, .. }| {
    let is_drifted = cluster.nodes.iter().any(|node| node.created > 0 && cluster.is_drifted(&world.store(), node));
    is_drifted && has(state, Standing::Used) && cluster.judge.lifts[0].is_none() && !cluster.stack.approvals.is_empty()
});
const ACCEPTED: Sight = ("a rollout has ended with its node still there", |world, state @ State { cluster, .. }| {
    let is_free = |a: crate::store::Facts| a.holds_drift && a.has_high_limit && !a.holds_consolidation;
    has(state, Standing::Used) && cluster.nodes[0].created == 0 && cluster.facts(&world.store(), 0).is_some_and(is_free)
});
const HARMED: Sight = ("the record has been harmed under a rollout", |_, state| {
    state.user.has_harmed_a_record && state.cluster.judge.lifts[0].is_some()
});
const RETIRED: Sight = ("a pool has been retired", |_, state| state.cluster.pools[0].is_none());
const HALF_STARTED: Sight = ("the operator has died with one member of a set started", |_, state| {
    let is_set = state.cluster.judge.yeses.len() > state.cluster.stack.approvals.len();
    is_set && has(state, Standing::Used) && has(state, Standing::Matched) && state.operator == Default::default()
});

fn has(state: &State, standing: Standing) -> bool {
    state.cluster.judge.yeses.iter().any(|yes| yes.standing == standing)
}

fn setting(specs: &[Spec], nodes: &'static [usize], allowance: Allowance, sights: &[Sight]) -> Setting {
    Setting { specs: specs.into(), nodes, allowance, sights: sights.into() }
}

pub fn drifting_edits() -> Setting {
    let allowance = Allowance { edits: 2, approvals: 1, ..Allowance::default() };
    setting(&[FIRST, DRIFTING, Spec { template: 2, ..FIRST }], &[0], allowance, &[ALL_REPLACED, LAPSED, CONFLICT])
}

pub fn plans() -> Setting {
    let allowance = Allowance { edits: 2, plans: 1, ..Allowance::default() };
    setting(&[FIRST, DRIFTING, WIDENING], &[0], allowance, &[ALL_REPLACED, LAPSED])
}

pub fn widening_edits() -> Setting {
    let allowance = Allowance { edits: 2, approvals: 1, withdrawals: 1, ..Allowance::default() };
    setting(&[FIRST, WIDENING], &[0], allowance, &[ALL_REPLACED, WITHDRAWN, ACCEPTED])
}

pub fn new_amis() -> Setting {
    let allowance = Allowance { amis: 2, approvals: 1, withdrawals: 1, ..Allowance::default() };
    setting(&[FIRST], &[0, 0], allowance, &[ALL_REPLACED, WITHDRAWN, LEFT_IN_PLACE])
}

pub fn reverts() -> Setting {
    let allowance = Allowance { amis: 1, approvals: 2, withdrawals: 1, reverts: 1, ..Allowance::default() };
    setting(&[FIRST], &[0], allowance, &[ALL_REPLACED, WITHDRAWN])
}

pub fn lost_records() -> Setting {
    let allowance = Allowance { edits: 1, approvals: 1, losses: 1, ..Allowance::default() };
    setting(&[FIRST, DRIFTING, WIDENING], &[0], allowance, &[ALL_REPLACED, HARMED])
}

pub fn restored_records() -> Setting {
    let allowance = Allowance { amis: 1, approvals: 1, backups: 1, restores_owners: true, ..Allowance::default() };
    setting(&[FIRST], &[0], allowance, &[HARMED, ALL_REPLACED])
}

pub fn records_restored_across_edits(restores_owners: bool) -> Setting {
    let allowance = Allowance { edits: 2, backups: 1, restores_owners, ..Allowance::default() };
    setting(&[FIRST, WIDENING, DRIFTING], &[0], allowance, &[CONFLICT])
}

pub fn renames() -> Setting {
    let allowance = Allowance { edits: 2, approvals: 1, ..Allowance::default() };
    setting(&[FIRST, RENAMED], &[0], allowance, &[RETIRED, LAPSED])
}

pub fn two_pools() -> Setting {
    let allowance = Allowance { edits: 1, approvals: 1, ..Allowance::default() };
    setting(&[Spec::TWO_POOLS, Spec { class: 1, ..Spec::TWO_POOLS }], &[0, 1], allowance, &[ALL_REPLACED, HALF_STARTED])
}

pub fn refused_writes() -> Setting {
    let allowance = Allowance { edits: 2, refusals: 1, ..Allowance::default() };
    let both = Spec::TWO_POOLS;
    setting(&[both, Spec { class: 1, ..both }, Spec { has_high_limit: true, ..both }], &[0, 1], allowance, &[CONFLICT])
}
