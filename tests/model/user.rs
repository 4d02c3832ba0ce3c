//! What people and their tools do. Each kind of deed has an allowance, which keeps the model finite.

use kfs::api::marks;

use crate::cluster::Cluster;
use crate::judge::{Standing, Yes};
use crate::spec::Spec;
use crate::store::{Key, Store};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Allowance {
    pub edits: u8,
    pub approvals: u8,
    /// Approvals of the id that a plan gives for an edit that is yet to be made.
    pub plans: u8,
    pub withdrawals: u8,
    /// Putting a withdrawn id back, as a revert in Git does.
    pub reverts: u8,
    pub amis: u8,
    pub losses: u8,
    pub backups: u8,
    /// Whether a backup can come back with its `managedFields`, and so pass for kfs's own write.
    pub restores_owners: bool,
    pub refusals: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deed {
    Edit(Spec),
    /// The id of one pool, or with `None` the one for all.
    ApproveFromStatus(Option<usize>),
    ApproveFromPlan(Option<usize>, Spec),
    Withdraw,
    Revert,
    PublishAmi,
    LoseRecord,
    CorruptRecord,
    BackUpRecord,
    RestoreRecord,
    RestoreRecordWithItsOwner,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct User {
    pub left: Allowance,
    backup: Option<Key>,
    /// An id that must lead to a whole rollout under this spec, because nothing has got in its way.
    pub expects: Option<(Key, Spec)>,
    pub has_harmed_a_record: bool,
}

impl User {
    pub fn new(left: Allowance) -> Self {
        Self { left, backup: None, expects: None, has_harmed_a_record: false }
    }

    pub fn deeds(&self, cluster: &Cluster, specs: &[Spec]) -> Vec<Deed> {
        let (left, mut deeds) = (self.left, Vec::new());
        let edits = specs.iter().copied().filter(|spec| left.edits > 0 && *spec != cluster.stack.spec);
        // The two new templates are alike, so one order of them is enough.
        let edits = edits.filter(|spec| spec.template <= cluster.stack.spec.template + 1);
        deeds.extend(edits.clone().map(Deed::Edit));
        for whom in [Some(0), Some(1), None] {
            deeds.extend((left.approvals > 0).then_some(Deed::ApproveFromStatus(whom)));
            deeds.extend(edits.clone().filter(|_| left.plans > 0).map(|spec| Deed::ApproveFromPlan(whom, spec)));
        }
        let others = [
            (left.withdrawals > 0 && !cluster.stack.approvals.is_empty(), Deed::Withdraw),
            (left.reverts > 0 && !cluster.judge.yeses.is_empty(), Deed::Revert),
            (left.amis > 0, Deed::PublishAmi),
            (left.losses > 0, Deed::LoseRecord),
            (left.losses > 0, Deed::CorruptRecord),
            (left.backups > 0, Deed::BackUpRecord),
            (self.backup.is_some(), Deed::RestoreRecord),
            (self.backup.is_some() && left.restores_owners, Deed::RestoreRecordWithItsOwner),
        ];
        deeds.extend(others.into_iter().filter_map(|(may, deed)| may.then_some(deed)));
        deeds
    }

    /// `None` if it would change nothing.
    pub fn act(&mut self, deed: Deed, cluster: &mut Cluster, store: &mut Store) -> Option<()> {
        let (stack, expected) = (cluster.stack.clone(), self.expects.take());
        match deed {
            Deed::Edit(spec) => {
                self.left.edits -= 1;
                cluster.stack.spec = spec;
                self.expects = expected.filter(|(_, planned)| *planned == spec);
            }
            Deed::ApproveFromStatus(whom) => {
                self.left.approvals -= 1;
                self.approve(whom, stack.spec, cluster, store)?;
            }
            Deed::ApproveFromPlan(whom, spec) => {
                self.left.plans -= 1;
                self.approve(whom, spec, cluster, store)?;
            }
            Deed::Withdraw => {
                self.left.withdrawals -= 1;
                cluster.stack.approvals.clear();
            }
            Deed::Revert => {
                self.left.reverts -= 1;
                let yes = *cluster.judge.yeses.iter().find(|yes| !stack.approvals.contains(&yes.id))?;
                cluster.stack.approvals.push(yes.id);
                cluster.judge.hears(Yes { standing: Standing::NEW, ..yes });
            }
            Deed::PublishAmi => {
                self.left.amis -= 1;
                cluster.ami += 1;
            }
            Deed::LoseRecord | Deed::CorruptRecord => {
                self.left.losses -= 1;
                let record = (deed == Deed::CorruptRecord).then(|| store.record("{\"counter\":"));
                self.overwrite(record, "kubectl", cluster, store)?;
            }
            Deed::BackUpRecord => {
                self.left.backups -= 1;
                (self.backup, self.expects) = (Some(store.record_of(cluster.pools[0]?)?), expected);
            }
            Deed::RestoreRecord | Deed::RestoreRecordWithItsOwner => {
                let (record, manager) =
                    (self.backup.take(), if deed == Deed::RestoreRecord { "kubectl" } else { marks::HOLDS_MANAGER });
                self.overwrite(record, manager, cluster, store)?;
            }
        }
        cluster.stack_generation += u8::from(cluster.stack != stack);
        Some(())
    }

    fn approve(&mut self, whom: Option<usize>, spec: Spec, cluster: &mut Cluster, store: &mut Store) -> Option<()> {
        let (is_plan, mut read) = (spec != cluster.stack.spec, cluster.read(store));
        read.stack.spec = spec;
        read.aims = Some(store.survey(&read, cluster.class));
        let decided = store.decide(&read, None, cluster.now);
        let id = match whom {
            Some(pool) => store.offered_id(decided, pool, is_plan),
            None => store.offered_set(decided, is_plan),
        };
        let id = id.filter(|id| !cluster.stack.approvals.contains(id))?;
        let is_alone =
            cluster.judge.lifts == [None; 2] && cluster.judge.yeses.iter().all(|yes| yes.standing == Standing::Used);
        self.expects = is_alone.then_some((id, spec));
        // A pool that has left the spec takes pods for as long as it is there.
        let choices = Spec { listed: [true, spec.listed[1] || cluster.pools[1].is_some()], ..spec }.choices();
        for pool in (0..2).filter(|pool| whom.is_none_or(|named| named == *pool)) {
            cluster.judge.hears(Yes { id, pool, change: spec.change(pool), choices, standing: Standing::NEW });
        }
        cluster.stack.approvals.push(id);
        Some(())
    }

    fn overwrite(
        &mut self,
        record: Option<Key>,
        by: &'static str,
        cluster: &mut Cluster,
        store: &mut Store,
    ) -> Option<()> {
        let before = cluster.pools[0]?;
        cluster.pools[0] = Some(store.set_record(before, record, by)).filter(|after| *after != before);
        cluster.judge.forgives_unused();
        self.has_harmed_a_record = true;
        cluster.pools[0].map(drop)
    }
}
