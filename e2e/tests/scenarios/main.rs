//! Scenarios: each runs in a sandbox of its own. `docs/sandbox.md` says how to write one.

mod bad_input;
mod bootstrap;
mod chart;
mod converge;
mod deletion;
mod doctor;
mod examples;
mod faults;
mod gitops;
mod holds;
mod import;
mod plan;
mod private_cluster;
mod privilege;
mod profiles;
mod real_karpenter;
mod repair;
mod retirement;
mod runtime;
mod sandbox;
mod sandbox_aws;
mod sandbox_karpenter;
mod status;
mod support;
mod upgrade;
mod workloads;
