//! Chooses the subnets for Fargate and for nodes.

use super::facts::{Cluster, Network, Reach};
use crate::model::{Problem, Reason, Result, listing};

const FIELD: &str = "spec.subnetIds";

/// Sorted, so that the order in which they were listed changes nothing.
pub fn choose(listed: &[String], cluster: &Cluster, network: &Network) -> Result<Vec<String>> {
    let usable = || {
        let private = network.subnets.iter().filter(|subnet| subnet.reach == Reach::Private);
        listing(private.map(|subnet| format!("{} ({})", subnet.id, subnet.zone)))
    };
    let refuse = |reason, cause: String, fix: &str| {
        let fix = format!("{fix}. The private subnets of {} with a way out: {}", cluster.vpc_id, usable());
        Err(Problem::stalled(reason, cause, fix).at(FIELD))
    };

    for id in listed {
        match network.reach(id) {
            None => {
                return refuse(
                    Reason::SubnetNotFound,
                    format!("{id} is not a subnet of the cluster's VPC"),
                    "correct or remove it",
                );
            }
            Some(Reach::Public) => {
                let cause =
                    format!("{id} is public (it routes to an internet gateway), and Fargate needs private subnets");
                return refuse(Reason::SubnetPublic, cause, "remove it");
            }
            // Whoever lists a subnet with no default route may well have VPC endpoints.
            Some(Reach::Private | Reach::Isolated) => {}
        }
    }
    let mut chosen = listed.to_vec();
    if chosen.is_empty() {
        chosen.extend(cluster.subnet_ids.iter().filter(|id| network.reach(id) == Some(Reach::Private)).cloned());
    }
    if chosen.is_empty() {
        let cause = format!(
            "none of the cluster's subnets ({}) is private and has a way out, so no image could be pulled",
            listing(&cluster.subnet_ids)
        );
        return refuse(Reason::NoUsableSubnet, cause, "list private subnets that have a NAT gateway or VPC endpoints");
    }
    chosen.sort();
    chosen.dedup();
    Ok(chosen)
}
