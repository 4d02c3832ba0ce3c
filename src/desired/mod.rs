//! What a spec and the cluster's facts add up to: names, policies and manifests. No I/O.

pub mod bootstrap;
pub mod classes;
pub mod controller_policy;
pub mod crds;
pub mod defaults;
pub mod drift;
pub mod facts;
pub mod fargate_cost;
pub mod guard;
pub mod image;
pub mod import;
pub mod interruption;
pub mod karpenter;
pub mod known_fields;
mod manifest;
pub mod names;
pub mod node_fields;
pub mod pins;
pub mod pools;
pub mod profiles;
pub mod roles;
pub mod schema;
pub mod selectors;
mod shapes;
mod statements;
pub mod strategy;
pub mod subnets;
pub mod tags;
pub mod tuning;
pub mod validation;
pub mod versions;
pub mod way_back;
pub mod workloads;

pub use manifest::Manifest;
