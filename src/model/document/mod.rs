//! Reads manifests as people write them, to the objects that kubectl would send.

mod objects;
mod place;
mod scalars;
mod yaml;

pub use objects::{Document, parse};
pub use yaml::MOST_BYTES;
