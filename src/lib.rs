//! Runs Karpenter on EKS Fargate from one resource, and lets no edit cost a node without a yes.
//!
//! Imports point one way, down this list: [`cli`], [`controller`], [`stages`], [`aws`] and
//! [`cluster`], [`desired`], [`plan`], [`api`]. The last three do no I/O.

pub mod api;
pub mod aws;
pub mod cli;
pub mod cluster;
pub mod controller;
pub mod desired;
pub mod fence;
pub mod plan;
pub mod stages;
mod sync;
