//! What comes before any write that could cost a node: rescue, the guard, and the holds.

mod holds;
mod protector;
pub mod rescue;
pub mod steps;
pub mod strategies;
mod survey;

pub use holds::{Holder, Memory};
pub use protector::Protector;
