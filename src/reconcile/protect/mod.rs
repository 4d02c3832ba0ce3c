//! What comes before any write that could cost a node: rescue, the guard, and the holds.

mod holds;
mod protector;
pub mod rescue;
mod survey;

pub use holds::{Holder, Memory};
pub use protector::Protector;
