//! Classes and pools: those that the spec lists, those that have left it, and what the status says of them.

mod checked_write;
mod classes;
mod pools;
mod retirement;
mod rollouts;
mod stages;
mod standstills;

pub use stages::Nodes;
