//! What happens when the stack is deleted. Each pass works out from the cluster how far it has come, so a restart
//! loses nothing.

mod deletion;
mod dismantle;
mod drain;

pub use deletion::run;
