//! The Kubernetes side: reading objects, diffing them (pure), and writing them.

pub mod apply;
pub mod aws_auth;
pub mod chart;
pub mod claims;
mod client;
mod lean;
pub mod ledger;
mod object;
mod ownership;
pub mod pods;
pub mod stored_release;

pub use client::{Kube, PAGE, Query, Write, problem};
pub use object::Object;

/// Where kfs keeps its ConfigMaps: the one namespace that cannot be deleted.
pub const HOME: &str = "kube-system";
