//! What others do behind the stack's back: to a live pool, a live class or the network.

use std::collections::BTreeMap;

use aws_sdk_ec2::types::Filter;
use kfs_e2e::harness::{Scenario, name};
use serde_json::{Value, json};

use crate::support::merged;

pub const RECORD: &str = "karpenterfargate.dev/rollout";

#[derive(Clone, Copy, Debug)]
pub enum Meddling {
    LooserBudgets,
    StricterBudgets,
    Template,
    Class,
    RemoveRecord,
    /// A choice among the records that the pool has had, the latest first.
    RestoreRecord(usize),
}

#[derive(Clone, Copy, Debug)]
pub enum Way {
    /// By hand.
    Patch,
    /// As another field manager, with force.
    Apply,
}

#[derive(Default)]
pub struct Meddler {
    /// By the pool's name, so some are a namesake's.
    records: BTreeMap<String, Vec<Value>>,
    pub refusals: usize,
}

impl Meddling {
    pub fn drifts_nodes(self) -> bool {
        matches!(self, Self::Template | Self::Class)
    }

    /// Where it leaves a mark that kfs must take off again.
    pub fn trace(self) -> Option<&'static str> {
        match self {
            Self::StricterBudgets => Some("/spec/disruption/budgets"),
            Self::Template => Some("/spec/template/metadata/labels/edited"),
            Self::Class => Some("/spec/tags/edited"),
            Self::LooserBudgets | Self::RemoveRecord | Self::RestoreRecord(_) => None,
        }
    }
}

impl Meddler {
    pub async fn back_up_records(&mut self, s: &Scenario) {
        for pool in s.list("nodepool", "").await {
            let (known, record) = (self.records.entry(name(&pool)).or_default(), record_of(&pool));
            if record.is_string() && !known.contains(record) {
                known.push(record.clone());
            }
        }
    }

    /// Returns the object as it was written, unless the guard refused.
    pub async fn meddle(&mut self, s: &Scenario, pool: &str, meddling: Meddling, way: Way) -> Option<Value> {
        let (kind, name) = match meddling {
            Meddling::Class => ("ec2nodeclass", "default"),
            _ => ("nodepool", pool),
        };
        let live = s.find(kind, name).await?;
        let budgets = |nodes: &str| json!({"spec": {"disruption": {"budgets": [{"nodes": nodes}]}}});
        let record = |record: Option<&Value>| json!({"metadata": {"annotations": {RECORD: record}}});
        let edit = match meddling {
            Meddling::LooserBudgets => budgets("100%"),
            Meddling::StricterBudgets => budgets("0"),
            Meddling::Template => json!({"spec": {"template": {"metadata": {"labels": {"edited": "by-others"}}}}}),
            Meddling::Class => json!({"spec": {"tags": {"edited": "by-others"}}}),
            Meddling::RemoveRecord => record(None),
            Meddling::RestoreRecord(choice) => {
                let earlier = self.records.get(pool)?.iter().rev().filter(|known| *known != record_of(&live));
                record(Some(earlier.cycle().nth(choice)?))
            }
        };
        let identity = json!({"apiVersion": live["apiVersion"], "kind": live["kind"], "metadata": {"name": name}});
        let written = match way {
            Way::Patch => s.try_patch(kind, name, edit).await,
            Way::Apply => s.try_apply(merged(identity, &edit)).await,
        };
        if let Err(refusal) = &written {
            let is_guarded = matches!(meddling, Meddling::LooserBudgets) && refusal.contains("kfs-guard-holds");
            assert!(is_guarded || s.find(kind, name).await.is_none(), "{meddling:?} failed: {refusal}");
            self.refusals += usize::from(is_guarded);
        }
        written.ok()
    }
}

pub fn record_of(pool: &Value) -> &Value {
    &pool["metadata"]["annotations"][RECORD]
}

/// Moves the first default subnet between its NAT route table and the VPC's main one, which has no way out.
/// Returns the subnet if it is now cut off.
pub async fn flip_route(s: &Scenario) -> Option<String> {
    let (ec2, [subnet, other]) = (s.ec2(), &s.aws.network().private);
    let of_other = Filter::builder().name("association.subnet-id").values(&other.id).build();
    let tables = ec2.describe_route_tables().filters(of_other).send().await.unwrap();
    let nat = &tables.route_tables()[0];
    match nat.associations().iter().find(|association| association.subnet_id() == Some(&subnet.id)) {
        Some(association) => {
            let id = association.route_table_association_id.clone();
            ec2.disassociate_route_table().set_association_id(id).send().await.unwrap();
            Some(subnet.id.clone())
        }
        None => {
            let associate = ec2.associate_route_table().set_route_table_id(nat.route_table_id.clone());
            associate.subnet_id(&subnet.id).send().await.unwrap();
            None
        }
    }
}
