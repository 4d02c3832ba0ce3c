//! The long-running operator. Two loops follow the watches: one runs whole passes, and one only keeps the holds.

mod events;
mod holds;
mod leader;
mod metrics;
mod passes;
mod process;
mod schedule;
mod server;
pub mod status;
mod steps;
mod watches;

pub use leader::Election;
pub use process::{Options, run};
