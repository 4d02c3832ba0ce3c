//! Scenarios: each runs in a sandbox of its own. `docs/sandbox.md` says how to write one.

mod bootstrap;
mod chart;
mod doctor;
mod examples;
mod faults;
mod gitops;
mod private_cluster;
mod privilege;
mod real_karpenter;
mod runtime;
mod sandbox;
mod sandbox_aws;
mod sandbox_karpenter;
mod workloads;
