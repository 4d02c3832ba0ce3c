//! Scenarios: each runs in a sandbox of its own. `docs/sandbox.md` says how to write one.

mod chart;
mod real_karpenter;
mod sandbox;
mod sandbox_aws;
mod sandbox_karpenter;
