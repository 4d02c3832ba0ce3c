//! Whether an upgrade of Karpenter can be taken back. Its CRDs stay, as older ones would prune fields.
//!
//! Across the known minors those CRDs lose no field and default no new one, so an older controller can run under them.

use super::versions::{NEWEST, OLDEST, Since, Version};
use super::{classes, image, karpenter, node_fields, pools};
use crate::api::{Karpenter, StackSpec};
use crate::model::kinds::{NODE_CLASS, NODE_POOL};
use crate::model::{Problem, Reason, Result};

/// Why a stack that has gone from one version to the other cannot return.
fn barrier(from: Version, to: Version) -> Option<String> {
    if from.line() < OLDEST.line() {
        return Some(format!("kfs runs no Karpenter older than 1.{}", OLDEST.minor));
    }
    (to.line() > NEWEST.line()).then(|| format!("kfs does not know whether {from} can run under the CRDs of {to}"))
}

/// What the plan of an upgrade must say of the way back, unless that is open and costs no node.
pub fn warning(from: Version, to: Version) -> Option<String> {
    if to.line() <= from.line() {
        return None;
    }
    if let Some(why) = barrier(from, to) {
        return Some(format!("The upgrade from {from} to {to} cannot be taken back once it has rolled out: {why}."));
    }
    (from.has(Since::CaBundleInHash) != to.has(Since::CaBundleInHash)).then(|| {
        format!(
            "Taking the upgrade from {from} to {to} back may drift every node, as the two hash classes differently. \
             A Manual pool then waits for an approval, and an Automatic one rolls."
        )
    })
}

/// For the upgrade of a stack that has named no version, which taking the field out again would not undo.
pub fn hint(before: &Karpenter, from: Version, to: Version) -> Option<String> {
    (image::named(before).is_none() && from != to && barrier(from, to).is_none()).then(|| {
        format!(
            "To take this change back, set spec.karpenter.version to {from}. With no version, the stack stays on {to}."
        )
    })
}

/// Whether the stack may leave `installed` for `wanted`, which is of the minor that it came from.
pub fn check(spec: &StackSpec, installed: Version, wanted: Version) -> Result<()> {
    if let Some(why) = barrier(wanted, installed) {
        let cause = format!("{wanted} would downgrade the installed {installed}, and {why}");
        let fix = format!("set {installed} or later");
        return Err(Problem::stalled(Reason::UnsupportedVersion, cause, fix).at("spec.karpenter.version"));
    }
    // A class that is refused stays as it is, and the older Karpenter would hash it without its newer field.
    let fields = node_fields::passed_through;
    for class in spec.classes() {
        node_fields::check_version(&classes::path(&class.name), NODE_CLASS, &fields(&class.spec), wanted)?;
    }
    for pool in spec.pools() {
        node_fields::check_version(&pools::path(&pool.name), NODE_POOL, &fields(&pool.spec), wanted)?;
    }
    karpenter::check(&spec.karpenter, wanted)
}
