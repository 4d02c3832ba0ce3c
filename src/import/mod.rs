//! Writes the stack for what another tool installed: a running Karpenter, or files of pools and classes.

mod live;
mod manifests;
mod pools;

pub use live::run;
pub use manifests::{at_source, convert};
pub use pools::add_pool;
