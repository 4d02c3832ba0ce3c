//! Makes and removes what the operator needs before it can start. Like a stack's pass, each one here
//! works out from AWS how far things have come, and ends with a waiting problem rather than wait.

mod converge;
mod earlier;
mod patience;
mod removal;
mod request;
mod terraform;

pub use converge::Bootstrap;
pub use patience::{for_a_person, persist};
pub use request::{Request, resolve};
pub use terraform::as_terraform;
