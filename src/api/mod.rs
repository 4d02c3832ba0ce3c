//! The `KarpenterFargateStack` resource.

mod crd;
mod fields;
pub mod marks;
mod nodes;
mod spec;
mod status;

pub use crd::crd;
pub use fields::StringMap;
pub use nodes::*;
pub use spec::*;
pub use status::*;
