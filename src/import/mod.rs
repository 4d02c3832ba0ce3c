//! Writes the stack for what another tool installed: a running Karpenter, or files of pools and classes.

mod live;
mod manifests;

pub use live::run;
pub use manifests::{at_source, convert};
