//! An EKS cluster in miniature on loopback, and a harness for running kfs in it. See `docs/sandbox.md`.
//!
//! Nothing here uses the product's code, so that it cannot share the product's mistakes.

pub mod audit;
pub mod aws;
pub mod control_plane;
pub mod environment;
mod folder;
pub mod karpenter;
mod pki;
pub mod port;
pub mod process;
pub mod registry;
pub mod tools;

pub use folder::Folder;
