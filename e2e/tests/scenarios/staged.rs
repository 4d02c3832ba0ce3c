//! Rollouts in steps, beside the Karpenter stand-in.

mod canary;
mod control;
mod failures;
mod revert;
mod setup;
mod shapes;
mod turnover;
