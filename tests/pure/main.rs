//! What needs no server: snapshots, properties, and parity with upstream.

mod crd;
mod fixtures;
mod parity;
mod properties;
mod rendering;
mod status;
