//! The guard: admission policies against what would cost nodes. They need no pod.

mod deletions;
mod edits;
mod holds;
mod policy;

use super::Manifest;

pub fn manifests() -> Vec<Manifest> {
    [deletions::manifests(), holds::manifests(), edits::manifests()].concat()
}
